"""How sparse and how heavy-tailed one snapshot of a network's activity is.

Pooling can fake a heavy tail, since a mixture of Gaussians of unequal variance has one. So
each snapshot is measured in three scopes: each *channel* over all images; all channels
*pooled*; and pooled after each image's active units in each channel are *equalized* in RMS.

Rectification can fake one too: the active part of a Gaussian has an excess kurtosis of 0.87 when
half is cut off, and nearly 6 when almost all is. `gaussian_kurtosis` is that control.
"""

from collections.abc import Iterable
from contextlib import suppress
from statistics import NormalDist, median
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ksigma.analysis.saliency.loglog import LogLogHistogram, log_log_histogram
from ksigma.analysis.saliency.threshold import DEFAULT_K, saliency_threshold
from ksigma.analysis.tails.assess import TailTest, assess_tail
from ksigma.analysis.tails.heaviness import skewness_and_kurtosis, tail_index
from ksigma.arrays import Floats, Rng, finite_array, root_mean_square
from ksigma.circuits.engine import Target
from ksigma.circuits.threshold.rate import RateCircuit
from ksigma.errors import KsigmaError, NoResultError
from ksigma.parameters import Parameters, Positive
from ksigma.runner.rows import Row

SILENT_BELOW = 0.01
"""A unit is silent below this share of the layer's RMS: rates decay, but never reach zero."""

FIGURE_BINS = 100
"""The bins of one panel of the paper's Figure 3, as far as its axes show."""

_FEWEST_ACTIVE = 100


class Measures(Parameters):
    """Which of the costlier measures are taken, of the first and last snapshots.

    Attributes
    ----------
    verdicts
        The scopes that get the tail verdict; ``"pooled"`` leaves out the single channels.
    verdict_values, resamples
        A verdict rests on at most this many active values, and resamples whole images.
    circuit, k, target
        Whether the rate σ circuit computes θ = kσ of the pooled activity, and in which Brian2.
    """

    verdicts: Literal["all", "pooled", "none"] = "all"
    verdict_values: Annotated[int, Field(ge=_FEWEST_ACTIVE)] = 4000
    resamples: Annotated[int, Field(ge=20)] = 100
    circuit: bool = True
    k: Positive = DEFAULT_K
    target: Target = "auto"


def measure_activity(activity: Floats, measures: Measures | None = None, rng: Rng = 0) -> list[Row]:
    """Measure how sparse and how heavy-tailed a network's activity is.

    Parameters
    ----------
    activity
        One snapshot, indexed [image, channel, row, column].
    measures
        The costlier measures to take. Without it, there is no tail verdict and no circuit.
    rng
        A seed or generator for the verdict's resampling.

    Returns
    -------
    list of dict
        A row for the pooled activity, one for the equalized, and one for each channel.
    """
    activity = finite_array(activity, "activity (of the images that settled)", ndim=4)
    generator = np.random.default_rng(rng)
    activity = np.where(activity > SILENT_BELOW * root_mean_square(activity), activity, 0.0).astype(
        np.float64
    )
    counts = np.count_nonzero(activity, axis=(2, 3), keepdims=True)
    scale = np.sqrt(np.sum(activity**2, axis=(2, 3), keepdims=True) / np.maximum(counts, 1))
    scopes: list[tuple[str, int | None, Floats]] = [("pooled", None, activity)]
    scopes += [("equalized", None, activity / np.where(scale, scale, 1))]
    scopes += [("channel", number, own) for number, own in enumerate(activity.swapaxes(0, 1))]
    rows = []
    for scope, channel, values in scopes:
        active = values[values > 0]
        row: Row = {"scope": scope, "channel": channel, "status": "ok"}
        row |= {"silent": 1 - active.size / values.size, "sigma": root_mean_square(values)}
        if active.size < _FEWEST_ACTIVE or active.min() == active.max():
            row["status"] = "too little activity"
        else:
            row |= _shape(values, active)
            if measures and measures.verdicts in ("all", "pooled" if channel is None else "all"):
                row |= _verdict(values, measures, generator)
            if measures and measures.circuit and scope == "pooled":
                result = RateCircuit().run(values, k=measures.k, target=measures.target)
                row |= {"theta": measures.k * row["sigma"], "theta_circuit": result.theta}
        rows.append(row)
    return rows


def image_histograms(activity: Floats, bins: int = FIGURE_BINS) -> list[LogLogHistogram | None]:
    """As in the paper's Figure 3: for each image, the positive activity of all channels pooled.

    An image that leaves the network silent has None.
    """
    histograms: list[LogLogHistogram | None] = [None] * len(activity)
    for number, own in enumerate(activity):
        with suppress(NoResultError):
            histograms[number] = log_log_histogram(own, bins=bins)
    return histograms


def typical_look(histograms: Iterable[LogLogHistogram | None]) -> Row:
    """The median over images of how power-law-like and how Gaussian-like the activity looks."""
    seen = [histogram for histogram in histograms if histogram]
    return {
        name: median(getattr(histogram, name) for histogram in seen) if seen else None
        for name in ("straightness", "gaussian_distance")
    }


def gaussian_kurtosis(silent: float) -> float:
    """The excess kurtosis of a Gaussian once its lowest `silent` share is cut off."""
    if silent <= 0:
        return 0.0
    cut = NormalDist().inv_cdf(silent)
    hazard = NormalDist().pdf(cut) / (1 - silent)
    m1, m2 = hazard, 1 + cut * hazard  # mₙ = (n − 1)·mₙ₋₂ + cutⁿ⁻¹·hazard
    m3, m4 = 2 * m1 + cut**2 * hazard, 3 * m2 + cut**3 * hazard
    return (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / (m2 - m1**2) ** 2 - 3


def _shape(values: Floats, active: Floats) -> Row:
    saliency = saliency_threshold(values)
    return {
        "kurtosis": skewness_and_kurtosis(active)[1],
        "gaussian_kurtosis": gaussian_kurtosis(1 - active.size / values.size),
        "tail_index": tail_index(active),
        "l2": saliency.empirical and saliency.empirical.l2,
        "l2_over_sigma": saliency.empirical and saliency.empirical.l2 / saliency.sigma,
    }


def _verdict(values: Floats, measures: Measures, rng: np.random.Generator) -> Row:
    by_image = values.reshape(len(values), -1)
    images, places = np.nonzero(by_image)
    chosen = rng.choice(len(images), min(len(images), measures.verdict_values), replace=False)
    sample, test = by_image[images[chosen], places[chosen]], TailTest(resamples=measures.resamples)
    try:
        tail = assess_tail(sample, test, groups=images[chosen], rng=rng)
    except KsigmaError as reason:
        return {"status": f"no verdict: {reason}"}
    return {
        "heavy_tailed": tail.heavy_tailed,
        "power_law": tail.power_law,
        "exponent": tail.fit.exponent,
        "decades": tail.decades,
    }
