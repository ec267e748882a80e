"""The measurements of one lateral network: over its loops, and over its gain as a rate network."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from statistics import median

import numpy as np

from ksigma.analysis.responses import response_shape, scale_units
from ksigma.analysis.tails.assess import assess_heaviness
from ksigma.analysis.tails.heaviness import tail_index
from ksigma.arrays import Floats
from ksigma.circuits.lateral.convolution import Convolution, rates_by_convolution
from ksigma.circuits.lateral.network import LateralNetwork, Lesion
from ksigma.circuits.lateral.stability import (
    follow_loops,
    leading_eigenvalue,
    stable_step,
)
from ksigma.errors import InputError, NoResultError
from ksigma.runner.rows import Row
from ksigma.studies.criticality.subjects import Subject

EIGENVALUE_IMAGES = 5
"""Eigenvalues are dear, and differ little between images, so only the first few get one."""

_FEWEST_ACTIVE = 100
_AT_REST = 1e-3  # the largest |τr′|, as a share of the largest rate

CONDITIONS = {
    "trained": ("network", "pictures"),
    "shown noise": ("network", "noise"),
    "untrained": ("untrained", "pictures"),
}
"""The weights and the stimulus of the claim, and of its two controls."""


def over_loops(subject: Subject, condition: str, seed: int) -> list[Row]:
    """A row for each loop: the medians over images of its stability, and the activity's shape."""
    weights, stimulus = CONDITIONS[condition]
    courses = [
        follow_loops(getattr(subject, weights), image, step=subject.step, rng=seed + number)
        for number, image in enumerate(subject.stimuli[stimulus])
    ]
    rows = []
    for loop, states in enumerate(islice(zip(*courses, strict=True), subject.loops + 1)):
        row: Row = {"network": subject.name, "condition": condition, "loop": loop}
        eigenvalues = [state.eigenvalue for state in states[:EIGENVALUE_IMAGES]]
        row["eigenvalue"] = median(eigenvalues)
        if condition == "trained":
            row["multiplier"] = median(state.multiplier for state in states[:EIGENVALUE_IMAGES])
        for name in ("growth", "active"):
            row[name] = median(getattr(state, name) for state in states)
        row |= {"eigenvalue_least": min(eigenvalues), "eigenvalue_most": max(eigenvalues)}
        rows.append(row | activity_shape(np.array([state.activity for state in states]), seed))
    return rows


def at_gain(network: LateralNetwork, images: Floats, gain: float, time: float, seed: int) -> Row:
    """The rate network after `time` time constants, or once it rests, with its weights scaled."""
    shape, drive = (images.shape[2], images.shape[3]), network.drive(images)
    scaled, step = network.lesioned(Lesion(scale=gain)), stable_step(network, shape, gain)
    convolve, shares = Convolution(scaled.lateral, shape), np.full(network.channels, step)
    rates, resting = np.zeros_like(drive), np.zeros(len(drive), bool)
    for now in rates_by_convolution(convolve, drive, shares, round(time / step)):
        resting = np.abs(now - rates).max((1, 2, 3)) <= _AT_REST * step * now.max((1, 2, 3))
        rates = now
        if resting.all() or rates.max() > 1e100:
            break
    rates = np.maximum(drive + convolve(rates), 0)  # a rate decays, but never reaches zero
    eigenvalues = [leading_eigenvalue(scaled, own > 0) for own in rates[:EIGENVALUE_IMAGES]]
    afferent = np.linalg.norm(np.maximum(drive, 0))
    return {
        "eigenvalue": median(eigenvalues),
        "at_rest": float(resting.mean()),
        "amplification": float(np.linalg.norm(rates) / afferent) if afferent else None,
        "active": float((rates > 0).mean()),
    } | activity_shape(rates, seed)


def activity_shape(activity: Floats, seed: int) -> Row:
    """The tail, sparseness and L2/σ of activity [image, channel, row, column].

    Channels of unequal size make a heavy tail when they are pooled, and so do images. So the
    index is also given for the median channel, and for the median channel within one image. The
    ``scaled`` measures are those that a recording gets, with each channel taken as one neuron.
    """
    row: Row = {}
    with suppress(InputError, NoResultError):  # hardly any unit is active
        images = np.arange(len(activity))[:, None, None, None]
        row |= assess_heaviness(activity, groups=images, resamples=100, rng=seed).as_row()
        del row["resampled"]
        row["tail_index_channel"] = _median_index(activity.swapaxes(0, 1))
        row["tail_index_within"] = _median_index(activity.reshape(-1, *activity.shape[2:]))
        by_channel = np.moveaxis(activity / activity.max(), 1, -1).reshape(-1, activity.shape[1])
        scaled = response_shape(scale_units(by_channel)).as_row()
        row |= {f"scaled_{name}": scaled[name] for name in ("tail_index", "l2_over_sigma")}
        row["scaled_sparseness"] = scaled["sparseness"]
    return row


def _median_index(parts: Iterable[Floats]) -> float | None:
    indices = [tail_index(part) for part in parts if np.count_nonzero(part) >= _FEWEST_ACTIVE]
    return median(indices) if indices else None
