"""``ksigma lateral train``: train an LC-CNN, and its baselines, into a run folder."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import model_validator

from ksigma.circuits.lateral.network import Dynamics, LateralNetwork
from ksigma.errors import InputError
from ksigma.io.array_files import read_array
from ksigma.io.config import merge
from ksigma.io.datasets import Data, Dataset, Split, load_dataset
from ksigma.io.sources import bundled_photographs
from ksigma.parameters import Parameters, Seed
from ksigma.runner.executor import Workers
from ksigma.runner.figures import render
from ksigma.runner.progress import progress_bar
from ksigma.runner.report import Section
from ksigma.runner.rows import Row, headed
from ksigma.runner.runs import Run, RunWriter, open_run, start_run
from ksigma.studies.lateral.pictures import draw_curves, kernel_pictures
from ksigma.training.presets import PRESETS, Preset
from ksigma.training.settings import Architecture, Schedule
from ksigma.words import counted

if TYPE_CHECKING:
    from ksigma.training.checkpoint import Checkpoint
    from ksigma.training.model import LateralCNN
    from ksigma.training.trainer import Trainer

TEST_SAMPLE = "test_images"
"""The run keeps its first test images under this name, so that mapping it needs no data set."""

_PARTS = ("train", "validation", "test")
_KEPT_PIXELS = 2**22
_SECONDS_BETWEEN_CHECKPOINTS = 2.0
_TERMS = {
    "network": "Loop-N passes its activity through the lateral connections N times, and a "
    "stable network first makes up to `lead_in` more loops that it does not learn from. Loop-0 has "
    "none, and the feed-forward net spends the same weights on a second layer.",
    "parameters": "How many weights and biases it learns.",
    "validation accuracy": "The share classified correctly of the images that are held out to "
    "follow the training. The test images are used only once, at the end.",
    "test loss": "The mean cross-entropy on the test images; lower is better.",
}


class LateralTrainSettings(Parameters):
    """Everything that decides a training.

    Attributes
    ----------
    preset
        A named recipe that fills in whatever the other settings leave out: ``"paper"`` or
        ``"paper-activity"``, the authors' network with its L1 penalty on weights or on activity.
    data, architecture, schedule
        The images, the network, and how it is trained.
    baselines
        Also train Loop-0 and the feed-forward net of equal size, in the same way.
    seed
        Decides the first weights and the order of the images.
    """

    preset: Preset | None = None
    data: Data = Data()
    architecture: Architecture = Architecture()
    schedule: Schedule = Schedule()
    baselines: bool = False
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _over_the_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("preset") not in tuple(PRESETS):
            return given
        sections = {
            name: x.model_dump(exclude_unset=True) if isinstance(x, Parameters) else x
            for name, x in given.items()
        }
        return merge(PRESETS[given["preset"]], sections)

    @model_validator(mode="after")
    def _baselines_differ(self) -> Self:
        if self.baselines and not self.architecture.recurrent:
            raise ValueError("baselines are for a network with loops; this one is a baseline")
        return self


def run_lateral_train(
    settings: LateralTrainSettings | None = None,
    *,
    out: str | Path | None = None,
    workers: Workers = None,
) -> Run:
    """Train an LC-CNN, test it, and write the run folder.

    Parameters
    ----------
    settings
        The images, the network and its training.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        Unused, since the work runs on threads in this process.

    Returns
    -------
    Run
        It has a row for each network. Its folder holds ``checkpoint.npz``, and the weights as plain
        arrays in ``network.npz``.
    """
    settings = settings or LateralTrainSettings()
    with start_run("lateral train", settings, out, data_files(settings.data)) as run:
        dataset = load_dataset(settings.data)
        architectures = {"checkpoint": settings.architecture}
        if settings.baselines:
            architectures["checkpoint_loop_0"] = settings.architecture.replace(loops=0, dale=False)
            architectures["checkpoint_feedforward"] = settings.architecture.replace(
                recipe="feedforward", dale=False
            )
        trainers = [
            _train(run, name, dataset, architecture, settings)
            for name, architecture in architectures.items()
        ]
        sample = dataset.test[: max(1, _KEPT_PIXELS // dataset.test.images[0].size)]
        run.save_arrays(TEST_SAMPLE, images=sample.images, labels=sample.labels)
        run.save_table("epochs", [row for trainer in trainers for row in _epochs(trainer)])
        rows = [_result(trainer) for trainer in trainers]
        summary = {name: rows[0][name] for name in ("test_accuracy", "validation_accuracy")} | {
            "chance": np.bincount(dataset.test.labels).max() / len(dataset.test),
            "precision": trainers[0].precision,
            "device": trainers[0].device.type,
        }
        if settings.architecture.recipe != "feedforward":
            model = trainers[0].model
            save_network(run, model, LateralNetwork(**model.export()), Dynamics())
        sections = _sections(trainers, rows, settings)
        opening = _opening(trainers, rows, summary, settings.data)
        return run.finish("Training an LC-CNN", rows, summary, sections, opening=opening)


def save_network(
    run: RunWriter, model: LateralCNN, network: LateralNetwork, dynamics: Dynamics
) -> None:
    """Write ``network.npz``: the rate network, and how `model` prepares images, without torch."""
    run.save_arrays(
        "network",
        **asdict(network),
        tau=network.time_constants(dynamics),
        prefilter=model.architecture.prefilter,
        mean=model.mean.item(),
        deviation=model.deviation.item(),
    )


def data_files(data: Data) -> list[Path]:
    """The files whose contents decide the data set."""
    return [data.path] if data.path else bundled_photographs()


def trained_files(folder: Path) -> list[Path]:
    """The files of a training's run that `open_trained` reads."""
    return [folder / f"{name}.npz" for name in ("checkpoint", TEST_SAMPLE)]


def name_among(folder: Path, folders: Sequence[Path]) -> str:
    """A run's path from the folder that all of these runs share."""
    return os.path.relpath(folder, os.path.commonpath([each.parent for each in folders]))


def open_recurrent(folder: Path) -> tuple[Run, Checkpoint, Split]:
    """`open_trained`, for a study of what the loops do."""
    run, checkpoint, test = open_trained(folder)
    if not checkpoint.header.architecture.recurrent:
        raise InputError(f"{folder} holds a network without loops; train one that has them")
    return run, checkpoint, test


def open_trained(folder: Path) -> tuple[Run, Checkpoint, Split]:
    """A finished training's run, its checkpoint, and the test images that it keeps."""
    from ksigma.training.checkpoint import read_checkpoint

    run = open_run(folder)
    if run.manifest["command"] != "lateral train" or not run.finished:
        raise InputError(f"{folder} is not a finished run of ksigma lateral train")
    checkpoint, sample = read_checkpoint(run.folder), run.folder / f"{TEST_SAMPLE}.npz"
    test = Split(*(read_array(sample, variable=name) for name in ("images", "labels")))
    if test.images.shape != (len(test), *checkpoint.header.image_shape):
        raise InputError(
            f"{checkpoint.path} is for images of shape {checkpoint.header.image_shape}, but "
            f"{sample.name} has {test.images.shape[1:]}; they are not of the same run"
        )
    return run, checkpoint, test


def _train(
    run: RunWriter,
    name: str,
    dataset: Dataset,
    architecture: Architecture,
    settings: LateralTrainSettings,
) -> Trainer:
    from ksigma.training.checkpoint import read_checkpoint, snapshot
    from ksigma.training.trainer import Trainer

    trainer = Trainer(dataset, architecture, settings.schedule, settings.seed)
    if (path := run.folder / f"{name}.npz").exists():
        read_checkpoint(path).resume(trainer)
    saved, remaining = -_SECONDS_BETWEEN_CHECKPOINTS, trainer.total_steps - len(trainer.curve)
    with progress_bar(f"Training {architecture.label}", remaining) as advance:
        for _ in trainer:
            due = time.monotonic() - saved >= _SECONDS_BETWEEN_CHECKPOINTS
            if due or trainer.finished:
                run.save_arrays(name, **snapshot(trainer))
                saved = time.monotonic()
            advance()
    return trainer


def _result(trainer: Trainer) -> Row:
    from ksigma.training.inference import evaluate

    test = evaluate(trainer.model, trainer.dataset.test)
    return {
        "network": trainer.model.architecture.label,
        "parameters": sum(weights.numel() for weights in trainer.model.parameters()),
        "validation_accuracy": trainer.validation[-1].accuracy,
        "test_accuracy": test.accuracy,
        "test_loss": test.loss,
    }


def _epochs(trainer: Trainer) -> list[Row]:
    rows, steps = [], trainer.steps_per_epoch
    for epoch, validation in enumerate(trainer.validation):
        batches = trainer.curve[epoch * steps : (epoch + 1) * steps]
        row: dict[str, Any] = {"network": trainer.model.architecture.label, "epoch": epoch + 1}
        for measure in ("loss", "accuracy"):
            row[f"training_{measure}"] = sum(getattr(b, measure) for b in batches) / steps
            row[f"validation_{measure}"] = getattr(validation, measure)
        rows.append(row)
    return rows


def _opening(trainers: list[Trainer], rows: list[Row], summary: Row, data: Data) -> str:
    trainer, epochs = trainers[0], len(trainers[0].validation)
    images = data.path.name if data.path else "patches of the bundled photographs"
    text = (
        f"A laterally connected convolutional network (LC-CNN) was trained for "
        f"{counted(epochs, 'epoch')} to tell apart the {len(trainer.dataset.classes)} classes of "
        f"{images}. It gets {summary['test_accuracy']:.1%} of the test images right, where always "
        f"guessing the largest class gets {summary['chance']:.1%}."
    )
    if epochs < trainer.schedule.epochs:
        text += " Training stopped early, because the validation loss no longer fell."
    if baselines := [f"{row['test_accuracy']:.1%} ({row['network']})" for row in rows[1:]]:
        text += f" The baselines without lateral loops get {' and '.join(baselines)}."
    return text


def _sections(
    trainers: list[Trainer], rows: list[Row], settings: LateralTrainSettings
) -> list[Section]:
    dataset, model = trainers[0].dataset, trainers[0].model
    _, _, height, width = dataset.train.images.shape
    text = (
        f"{len(dataset.classes)} classes of {width}×{height} images: {len(dataset.train):,} for "
        f"training, {len(dataset.validation):,} for validation and {len(dataset.test):,} for "
        "the test. The weights are those after the last update."
    )
    if settings.data.path is None:
        text += (
            "\n\nThe task is to tell which bundled photograph a patch comes from. The three splits "
            "take their patches from separate tiles of each photograph."
        )
    curves = render(
        partial(draw_curves, trainers),
        "learning_curves",
        "Lines follow the training batches, smoothed; points are the validation split.",
        size=(10, 3.4),
    )
    counts = [
        {"class": name} | {part: np.sum(getattr(dataset, part).labels == label) for part in _PARTS}
        for label, name in enumerate(dataset.classes)
    ]
    return [
        Section("Accuracy", text, headed(rows), [curves], terms=_TERMS),
        Section(
            "Kernels",
            "Afferent kernels filter the image, and lateral ones connect the channels.",
            pictures=kernel_pictures(model),
        ),
        Section("Classes", "Chance is the largest class's share of the test.", counts),
    ]
