"""Where to train, and in which precision."""

import timeit
from functools import cache

import torch

from ksigma.errors import ParameterError
from ksigma.training.settings import Schedule

_CLEAR_GAIN = 1.5  # well past timing noise, so that one machine always makes the same choice


def choose_device(schedule: Schedule) -> torch.device:
    """The device that `schedule` asks for."""
    if schedule.device == "cuda" and not torch.cuda.is_available():
        raise ParameterError("device is 'cuda', but torch finds none; use 'cpu' or 'auto'")
    return torch.device("cuda" if schedule.device != "cpu" and torch.cuda.is_available() else "cpu")


def choose_precision(schedule: Schedule, device: torch.device) -> str:
    """The name of the type that activity is held in; weights always stay in float32."""
    if schedule.precision != "auto":
        return schedule.precision
    return "bfloat16" if bfloat16_gain(device) > _CLEAR_GAIN else "float32"


@cache
def bfloat16_gain(device: torch.device) -> float:
    """How many times faster a matrix product is in bfloat16: below 1 where it is emulated."""
    side = 2048 if device.type == "cuda" else 192

    def seconds(dtype: torch.dtype) -> float:
        matrix = torch.ones(side, side, dtype=dtype, device=device)
        # Reading one entry waits for the device.
        return min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), repeat=20, number=1))

    return seconds(torch.float32) / seconds(torch.bfloat16)
