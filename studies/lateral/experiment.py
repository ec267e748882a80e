"""Do loops make activity heavy-tailed? The experiment, as plain functions that write nothing.

The paper's claim: in a trained network on natural images, activity goes from Gaussian-like to
power-law-like over the loops, while untrained networks and white noise stay Gaussian-like. Each
network is measured trained and untrained, on natural images and on noise, loop by loop in torch
and over time as a rate network.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from ksigma.arrays import Floats, Rng, central, check_size
from ksigma.circuits.lateral.network import Dynamics, LateralNetwork
from ksigma.circuits.lateral.settling import rates_over_time, settle
from ksigma.errors import InputError, ParameterError
from ksigma.io.datasets import Data, Dataset, load_dataset
from ksigma.io.sources import find_images
from ksigma.parameters import Count, InputPath, Parameters, Positive, Seed
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.rows import Row, median_of
from ksigma.signals import channels_first
from ksigma.stimuli.synthetic import white_noise
from ksigma.studies.lateral.measures import (
    Measures,
    image_histograms,
    measure_activity,
    typical_look,
)
from ksigma.studies.lateral.training import name_among, open_recurrent
from ksigma.training.settings import Architecture, Schedule

if TYPE_CHECKING:
    from ksigma.training.model import LateralCNN

CONDITION = ("network", "seed", "prefilter", "weights", "stimulus")
"""The columns that name one network under one condition."""

MEASURES = (
    "silent",
    "kurtosis",
    "gaussian_kurtosis",
    "tail_index",
    "sigma",
    "l2_over_sigma",
    "straightness",
    "gaussian_distance",
)
SURVIVAL_SHARES = np.geomspace(1, 1e-5, 41)

_MOST_SEEDS = 1000


class LateralExperimentSettings(Parameters):
    """Everything that decides the experiment.

    Attributes
    ----------
    data, architecture, schedule
        What is trained. The architecture's own `prefilter` gives way to `prefilters`.
    seed, seeds, prefilters
        One network is trained for each of `seeds` seeds from `seed` on, and each prefilter.
    runs
        Folders of ``ksigma lateral train`` to measure, in place of training any.
    images
        How many natural images, and how many of noise, are shown.
    keep_border
        Whether a constant frame or margin counts as part of each of the `pictures`.
    pictures, crop
        Files or folders whose central squares, `crop` pixels wide, replace the test images.
    dynamics, times
        The rate network, and the seconds at which it is measured on its way to rest.
    twins
        How many untrained networks are measured beside each trained one. The first has that
        network's own first weights.
    brief
        Measure only what the study needs: the first and last loop, no noise in the untrained
        network, and no controls in the rate network.
    measures
        Which of the costlier measures are taken.
    """

    data: Data = Data()
    architecture: Architecture = Architecture()
    schedule: Schedule = Schedule()
    seed: Seed = 0
    seeds: Annotated[int, Field(ge=1, le=_MOST_SEEDS)] = 3
    prefilters: Annotated[tuple[bool, ...], Field(min_length=1, max_length=2)] = (False, True)
    runs: tuple[InputPath, ...] = ()
    images: Count = 64
    pictures: tuple[InputPath, ...] = ()
    keep_border: bool = False
    crop: Count = 128
    dynamics: Dynamics = Dynamics(dt=0.0025)
    times: tuple[Positive, ...] = (0.005, 0.01, 0.02, 0.04)
    twins: Annotated[int, Field(ge=1, le=100)] = 1
    brief: bool = False
    measures: Measures = Measures()

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        if not self.architecture.recurrent:
            raise ValueError("the experiment needs a network with loops")
        trains = (self.data, self.architecture, self.schedule) != (
            Data(),
            Architecture(),
            Schedule(),
        )
        if self.runs and trains:
            raise ValueError("runs are trained already; leave out data, architecture and schedule")
        if max(self.times, default=0) > self.dynamics.duration:
            raise ValueError("times must lie within dynamics.duration")
        return self


def measure_lateral_tails(
    settings: LateralExperimentSettings | None = None, *, workers: Workers = None
) -> list[Row]:
    """Train the networks and measure their activity, without writing anything.

    Parameters
    ----------
    settings
        The networks, and what is measured.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    list of dict
        One row for each condition, snapshot and scope. `loop_effects` reduces them to one change
        for each seed and condition.
    """
    measure, networks = plan(settings or LateralExperimentSettings())
    results = map_items(measure, networks, workers, "Training and measuring")
    return [row for result in results for row in result["rows"]]


def plan(settings: LateralExperimentSettings) -> tuple[Callable[[Any], Row], Sequence[Any]]:
    """A function that measures one network, as `measure_network` does, and its arguments."""
    if settings.pictures:
        _crops(settings, colour=False)  # a fault should show before any training
    if settings.runs:
        return partial(_measure_run, settings), settings.runs
    seeds = range(settings.seed, settings.seed + settings.seeds)
    networks = [(seed, prefilter) for prefilter in settings.prefilters for seed in seeds]
    dataset = load_dataset(settings.data)
    side = settings.crop if settings.pictures else min(dataset.test.images.shape[2:])
    _margin(settings.architecture, side)
    return partial(_train_and_measure, settings, dataset), networks


def _margin(architecture: Architecture, side: int) -> int:
    """The pixels left out on each side, where zero padding makes false edges."""
    if side < architecture.afferent_size:
        raise ParameterError("the images are narrower than afferent_size; raise size or crop")
    return architecture.afferent_size // 2


def _train_and_measure(
    settings: LateralExperimentSettings, dataset: Dataset, network: tuple[int, bool]
) -> Row:
    from ksigma.training.inference import evaluate
    from ksigma.training.trainer import train

    seed, prefilter = network
    architecture = settings.architecture.replace(prefilter=prefilter)
    model = train(dataset, architecture, settings.schedule, seed=seed)
    result = measure_network(model, dataset.test.images, settings, seed, architecture.label)
    return result | {"test_accuracy": evaluate(model, dataset.test).accuracy}


def _measure_run(settings: LateralExperimentSettings, folder: Path) -> Row:
    run, checkpoint, test = open_recurrent(folder)
    model, seed = checkpoint.model(), checkpoint.header.seed
    result = measure_network(model, test.images, settings, seed, name_among(folder, settings.runs))
    return result | {"test_accuracy": run.summary["test_accuracy"]}


def measure_network(
    model: LateralCNN, images: Floats, settings: LateralExperimentSettings, seed: int, name: str
) -> Row:
    """Measure `model`, and itself before training, on raw `images` and on noise.

    Returns ``rows``, and under ``survival`` the pooled activity, in units of its RMS, that
    `SURVIVAL_SHARES` of the units exceed at the first and the last loop.
    """
    natural = _crops(settings, images.shape[1] == 3) if settings.pictures else images
    natural, rng = natural[: settings.images], np.random.default_rng([seed, 3])
    check_size(natural[:, 0].size * len(model.afferent), "the activity for these images")
    noise = noise_like(natural, rng)
    margin = _margin(model.architecture, min(natural.shape[2:]))
    inside = ..., slice(margin, -margin or None), slice(margin, -margin or None)
    rows, survival = [], []
    networks = [("trained", seed, model)]
    for twin in range(seed, seed + settings.twins * _MOST_SEEDS, _MOST_SEEDS):
        networks.append(("untrained", twin, model.untrained(twin)))
    stimuli = {"natural": natural, "noise": noise}
    for (weights, own_seed, network), stimulus in product(networks, stimuli):
        names = name, own_seed, model.architecture.prefilter, weights, stimulus
        condition = dict(zip(CONDITION, names, strict=True))
        shown = network.standardized(stimuli[stimulus]).numpy()
        snapshots = _over_loops(network, shown, between=not settings.brief)
        if not settings.brief or (weights, stimulus) == ("trained", "natural"):
            snapshots = chain(snapshots, _over_time(network, shown, settings))
        elif (weights, stimulus) == ("untrained", "noise"):
            continue
        for stage, activity in snapshots:
            if not len(activity):
                rows.append(condition | stage | {"status": "no image settled"})
                continue
            ends = stage["stage"] != "between"
            own = measure_activity(activity[inside], settings.measures if ends else None, rng)
            if stage["system"] == "torch":
                own[0] |= typical_look(image_histograms(activity))
            rows += [condition | stage | {"images": len(activity)} | row for row in own]
            if ends and stage["system"] == "torch" and own[0]["sigma"]:
                levels = np.quantile(activity[inside], 1 - SURVIVAL_SHARES) / own[0]["sigma"]
                survival.append(condition | stage | {"levels": levels})
    return {"rows": rows, "survival": survival}


def noise_like(images: Floats, rng: Rng) -> Floats:
    """White noise with the shape, the mean and the standard deviation of these images."""
    return np.asarray(
        white_noise(images.shape, deviation=images.std(), rng=rng) - 0.5 + images.mean()
    )


def _crops(settings: LateralExperimentSettings, colour: bool) -> Floats:
    crops, side = [], settings.crop
    for source in find_images(settings.pictures)[: settings.images]:
        picture = source.picture(colour=colour, keep_border=settings.keep_border)
        if min(picture.image.shape[:2]) < side:
            raise InputError(f"{source.label} is smaller than the crop of {side} pixels; lower it")
        crops.append(central(channels_first(picture.image), (side, side)).astype(np.float32))
    return np.array(crops)


def activity_at(
    model: LateralCNN, images: Floats, loops: Sequence[int]
) -> Iterator[tuple[int, Floats]]:
    """Each of these rising `loops`, with its activity on standardized images.

    At loop 0 that is the drive at full size, whatever the length of the recipe's first step.
    """
    from ksigma.training.inference import loop_activity

    for loop, activity in enumerate(islice(loop_activity(model, images), loops[-1] + 1)):
        if loop in loops:
            yield loop, activity if loop else activity / model.architecture.step


def _over_loops(model: LateralCNN, images: Floats, between: bool) -> Iterator[tuple[Row, Floats]]:
    """Activity at loop 0 and at the last loop, and at the powers of two `between` them."""
    last = model.architecture.test_loops
    powers = [loop for loop in range(last) if between and loop.bit_count() == 1]
    for loop, activity in activity_at(model, images, [0, *powers, last]):
        stage = {0: "first", last: "last"}.get(loop, "between")
        yield {"system": "torch", "stage": stage, "loop": loop, "time": None}, activity


def _over_time(
    model: LateralCNN, images: Floats, settings: LateralExperimentSettings
) -> Iterator[tuple[Row, Floats]]:
    """The rate network's activity at the start, at each of the settings' times, and at rest."""
    network, dynamics = LateralNetwork(**model.export()), settings.dynamics
    states = settle(network, images, dynamics)
    rate: Row = {"system": "rate", "stage": "between", "loop": None}
    steps = {max(1, round(time / dynamics.time_step)) for time in settings.times}
    if states.settled.any():  # runaway activity would fake a heavy tail
        yield rate | {"stage": "first", "time": 0.0}, network.drive(images[states.settled]).clip(0)
        course = rates_over_time(network, images[states.settled], dynamics)
        for step, rates in enumerate(islice(course, max(steps, default=0)), 1):
            if step in steps:
                yield rate | {"time": step * dynamics.time_step}, rates
    yield rate | {"stage": "last", "time": None}, states.rates[states.settled]


def loop_effects(rows: Iterable[Row]) -> list[Row]:
    """What the loops changed: one row for each network, condition, system and scope.

    Each measure comes as ``NAME_first`` (loop 0), ``NAME_last`` (the last loop for the system
    ``"torch"``, the steady state for ``"rate"``) and ``NAME_change``; both ends of
    ``"rate"`` are of the images that settled. In the scope ``"channel"``
    these are medians over channels. ``heavy`` and ``power_law`` are the shares of the verdicts
    that were "yes" and "plausible". A measure that could not be taken is None.

    Parameters
    ----------
    rows
        The rows of `measure_lateral_tails`.

    Returns
    -------
    list of dict
        One row for each network, condition, system and scope.
    """
    groups = defaultdict(list)
    for row in rows:
        if row["stage"] != "between" and "scope" in row:
            condition = tuple(row[name] for name in CONDITION)
            groups[condition, row["system"], row["scope"], row["stage"]].append(row)
    effects = []
    for (condition, system, scope, stage), own in groups.items():
        if stage == "last":
            first, last = typical(groups.get((condition, system, scope, "first"), ())), typical(own)
            effect = dict(zip(CONDITION, condition, strict=True))
            effect |= {"system": system, "scope": scope, "images": own[0]["images"]}
            for name, before in first.items():
                after = last[name]
                effect |= {f"{name}_first": before, f"{name}_last": after}
                effect[f"{name}_change"] = (
                    None if before is None or after is None else after - before
                )
            effects.append(effect)
    return effects


def typical(rows: Sequence[Row]) -> dict[str, float | None]:
    """The median of each measure over the rows that have it, and the shares of the verdicts."""

    def share(column: str, answer: str) -> float | None:
        answers = [row[column] for row in rows if row.get(column) is not None]
        return answers.count(answer) / len(answers) if answers else None

    shares = {"heavy": share("heavy_tailed", "yes"), "power_law": share("power_law", "plausible")}
    return {name: median_of(rows, name) for name in MEASURES} | shares
