"""One clip at one level, set beside the formula frame by frame: the work that a worker does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ksigma.analysis.saliency.threshold import overlap
from ksigma.circuits.inset import Inset
from ksigma.circuits.simulation import Reading, Records
from ksigma.circuits.stage import Level
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.io.recordings.simulations import save_spikes
from ksigma.runner.figures import encoded, shrink
from ksigma.runner.rows import Row
from ksigma.runner.storage import write_arrays, write_whole
from ksigma.signals import Frame, Signal
from ksigma.studies.simulate.settings import Clip, SimulateSettings

COLUMNS = (
    *("source", "level", "frame", "time", "status", "theta", "theta_formula", "iou"),
    *("error", "iou_picture", "sigma", "salient_fraction", "duration", "note"),
)
ONSET = 0.2
"""The seconds that a spiking network may need to rise from rest."""

_RISING = "the network is still rising from rest"
_FILM_FRAMES, _FILM_SIDE = 75, 320
_TRACE_POINTS = 4000


@dataclass(frozen=True)
class Task:
    """A clip, its place in the batch, the level to run, and whether it gets figures."""

    number: int
    clip: Clip
    level: Level
    pictured: bool

    @property
    def arrays(self) -> str:
        """The name in the run folder of what is kept for the figures."""
        return f"arrays/input-{self.number + 1:04d}-{self.level}"


def measure(settings: SimulateSettings, folder: Path, task: Task) -> Row:
    """Run the task. Its ``"rows"`` end with the reason if the clip could not be shown in full."""
    source = task.clip.source
    named = _blank_row(task)
    rows: list[Row] = []

    def compare(reading: Reading) -> None:
        formula = reading
        if task.level != "formula" and "formula" in model.levels:
            formula = model.read(reading.stimulus, reading.index, signal.step)
        rows.append(named | reading.as_row())
        if "formula" in model.levels:
            rows[-1] |= _agreement(reading, formula)
        reading = inset.expand(reading)
        if task.pictured:
            album.add(reading)
        if settings.masks and reading.decision:
            path = folder / "masks" / source.label / task.level / f"{reading.index:06d}.png"
            write_whole(path, encoded(reading.decision.values[0], "png"))

    try:
        inset = Inset(settings.model.stages, settings.signal(task.clip))
        model, signal = settings.model.replace(stages=inset.stages), inset.signal
        named["duration"] = signal.step
        named["note"] = inset.region.note or "left out transparent pixels" * (
            not inset.region.is_whole
        )
        album, seed = _Album(signal), source.seed(settings.seed)
        records = model.watch(signal, compare, level=task.level, seed=seed, target=settings.target)
    except (InputError, NoResultError, ParameterError) as reason:
        return {"rows": [*rows, named | {"status": str(reason)}]}
    if task.pictured:
        write_arrays(folder / f"{task.arrays}.npz", album.arrays(records))
        if records.spikes:
            save_spikes(folder, source.label, records.spikes)
    for row in rows:
        rising = _RISING * (task.level == "spiking" and is_early(row))
        row["note"] = "; ".join(filter(None, (rising, row["note"], *records.notes)))
    return {"rows": rows, "step": signal.step}


def is_early(row: Row) -> bool:
    """Whether a frame ends within `ONSET` of the start."""
    return bool(row["time"] + row["duration"] < ONSET + 1e-9)


def failed(task: Task, reason: str) -> Row:
    """What stands for a task that ran out of memory."""
    return {"rows": [_blank_row(task) | {"status": reason}]}


def _blank_row(task: Task) -> Row:
    named = {"source": task.clip.source.label, "level": task.level, "note": ""}
    return dict.fromkeys(COLUMNS) | named


def _agreement(reading: Reading, formula: Reading) -> Row:
    """How far a level lies from the formula: in θ, or in the last stage's output if it has none."""
    ours, exact = reading.decision, formula.decision
    if ours and exact:
        row: Row = {"theta_formula": float(np.mean(exact.theta)), "iou": 1.0, "error": 0.0}
        if reading is not formula:
            theta, live = np.asarray(exact.theta), np.asarray(exact.theta) > 0
            errors = np.asarray(ours.theta)[live] / theta[live] - 1
            error = np.median(np.abs(errors) if theta.ndim else errors) if live.any() else None
            row |= {"iou": overlap(ours.values, exact.values), "error": error}
            if places := ours.sampled:
                at_cells = overlap(ours.values[0][places], exact.values[0][places])
                row |= {"iou": at_cells, "iou_picture": row["iou"]}
        return row
    if reading.status == formula.status == "ok":
        values, wanted = reading.outputs[-1].values, formula.outputs[-1].values
        if values.shape == wanted.shape and wanted.any():
            return {"error": float(np.abs(values - wanted).max() / np.abs(wanted).max())}
    return {}


class _Album:
    """Small copies of one frame at every stage, and of the first frames for an animation."""

    def __init__(self, signal: Signal) -> None:
        self._still = min(signal.length or 1, _FILM_FRAMES) // 2
        self._maps: dict[str, Any] = {}
        self._film: list[Any] = []

    def add(self, reading: Reading) -> None:
        if reading.index == self._still:
            frames = (reading.stimulus, *reading.outputs)
            self._maps = {f"map_{n}": shrink(_flat(frame)) for n, frame in enumerate(frames)}
        if reading.index < _FILM_FRAMES and reading.decision:
            shown = (_flat(reading.stimulus), reading.decision.values[0])
            grey, salient = (shrink(values, _FILM_SIDE) for values in shown)
            salient = np.asarray(Image.fromarray(salient).resize(grey.shape[::-1]))
            self._film.append(np.stack([grey, salient]).astype(np.float32))

    def arrays(self, records: Records) -> dict[str, Any]:
        arrays = self._maps | {"still": self._still}
        if len(self._film) > 1:
            arrays["film"] = np.frombuffer(_film_strip(np.array(self._film)), np.uint8)
            arrays["film_shape"] = (len(self._film), *self._film[0].shape[1:])
        if (sigma := records.traces.get("sigma")) is not None:
            kept = np.arange(0, len(sigma), -(-len(sigma) // _TRACE_POINTS))
            arrays |= {"trace_time": (kept + 1) * records.dt, "trace_sigma": sigma[kept]}
        for name, (times, potentials) in records.voltages.items():
            arrays |= {f"time of {name}": times, f"millivolts of {name}": potentials}
        return arrays | {"populations": np.array(list(records.spikes), str)}


def _flat(frame: Frame) -> Any:
    return frame.values.mean(axis=0)


def _film_strip(film: Any) -> bytes:
    """The frames one below another as a JPEG, dimmed, with the salient pixels in orange."""
    grey, salient = (film[:, part].reshape(-1, film.shape[3], 1) for part in (0, 1))
    grey = (grey - grey.min()) / (np.ptp(grey) or 1)
    share = np.clip(salient, 0, 1)
    tinted = 190 * grey * (1 - share) + np.array([255, 160, 0], np.float32) * share
    return encoded(tinted.astype(np.uint8), "jpeg")
