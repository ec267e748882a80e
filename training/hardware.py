"""Where to train, and in which precision."""

import torch
from llvmlite.binding import get_host_cpu_features

from ksigma.errors import ParameterError
from ksigma.training.settings import Schedule


def choose_device(schedule: Schedule) -> torch.device:
    """The device that `schedule` asks for."""
    if schedule.device == "cuda" and not torch.cuda.is_available():
        raise ParameterError("device is 'cuda', but torch finds none; use 'cpu' or 'auto'")
    return torch.device("cuda" if schedule.device != "cpu" and torch.cuda.is_available() else "cpu")


def choose_precision(schedule: Schedule, device: torch.device) -> str:
    """The name of the type that activity is held in; weights always stay in float32."""
    if schedule.precision != "auto":
        return schedule.precision
    return "bfloat16" if has_bfloat16(device) else "float32"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 itself; emulated, it is slower than float32.

    The hardware is asked and not timed, so that a busy machine cannot change a seed's result.
    """
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(get_host_cpu_features().get("avx512bf16"))
