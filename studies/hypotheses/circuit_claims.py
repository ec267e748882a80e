"""The claims that circuits compute the analytic threshold."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ksigma.analysis.intervals import Statistic
from ksigma.arrays import Floats
from ksigma.runner.figures import GREY, plain_log_ticks
from ksigma.studies.hypotheses.data import StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis
from ksigma.studies.hypotheses.image_claims import ALVAREZ
from ksigma.studies.hypotheses.measures import CROP, POPULATIONS, TIME_WINDOWS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PROPOSED = f"ksigma's circuit; {ALVAREZ} propose that neurons could compute σ"
_AVERAGING = "Expected of any circuit that averages over spikes"


@hypothesis("The rate circuit's threshold equals the analytic one", source=PROPOSED, below=1e-4)
def rate_equals_theory(data: StudyData) -> Evidence:
    """θ = kσ in both, so their σ are compared."""
    return _agreement(data, "rate")


@hypothesis("The spiking circuit's threshold equals the analytic one", source=PROPOSED, below=0.05)
def spiking_equals_theory(data: StudyData) -> Evidence:
    """θ = kσ in both, so their σ are compared."""
    return _agreement(data, "spiking")


@hypothesis("The spiking circuit's error falls with time", source=_AVERAGING, below=0)
def error_falls_with_time(data: StudyData) -> Evidence:
    """Over equal spans of one run."""
    spans = np.arange(TIME_WINDOWS)
    errors, rate_errors = (
        np.column_stack([data.circuits[f"{name}_error_{i}"] for i in spans])
        for name in ("spiking", "rate")
    )
    middles = (spans + 0.5) / TIME_WINDOWS * 1e3
    times = middles * data.settings.spiking.duration

    def draw(ax: Axes) -> None:
        ax.semilogy(times, errors[:30].T, color=GREY, linewidth=0.4)
        ax.plot(times, np.median(errors, axis=0), "o-", label="spiking, median")
        rate = np.maximum(np.median(rate_errors, axis=0), 1e-6)
        ax.plot(middles * data.settings.rate.duration, rate, "o-", label="rate, floored at 10⁻⁶")
        ax.set(xlabel="time (ms)", ylabel="RMS error of log σ")
        ax.legend()
        plain_log_ticks(ax)

    return _slopes(data, times, errors, "time", "median", "images", draw)


@hypothesis("The spiking circuit's error falls with more neurons", source=_AVERAGING, below=0)
def error_falls_with_neurons(data: StudyData) -> Evidence:
    """On small crops, where even the smallest population sees every pixel."""
    errors = np.column_stack([data.populations[f"error_{count}"] for count in POPULATIONS])
    errors = errors[np.isfinite(errors).all(axis=1)]

    def draw(ax: Axes) -> None:
        ax.loglog(POPULATIONS, errors.T, color=GREY, linewidth=0.4)
        ax.plot(POPULATIONS, np.median(errors, axis=0), "o-", label="median")
        ax.set(xlabel=f"encoders on a {CROP}×{CROP} crop", ylabel="relative error of σ")
        ax.legend()
        plain_log_ticks(ax)

    return _slopes(data, POPULATIONS, errors, "encoders", "mean", "seeds", draw)


CLAIMS = rate_equals_theory, spiking_equals_theory, error_falls_with_time, error_falls_with_neurons


def _agreement(data: StudyData, name: str) -> Evidence:
    ratio, sigma = data.circuits[f"{name}_ratio"], data.circuits["sigma"]
    missed = np.count_nonzero(np.isnan(ratio))
    ratio = np.nan_to_num(ratio, nan=np.inf)
    worst = np.abs(ratio - 1).argmax()
    note = f"{missed} runs did not converge, and count as misses."
    if not missed:
        source = data.circuits.text("source")[worst]
        note = f"The largest error is {abs(ratio[worst] - 1):.2g}, for {source}."
    return Evidence(
        np.abs(ratio - 1),
        "relative error of θ",
        controls={"against another image's θ": np.abs(ratio * sigma / np.roll(sigma, 1) - 1)},
        note=note,
    )


def _slopes(
    data: StudyData,
    x: ArrayLike,
    errors: Floats,
    name: str,
    statistic: Statistic,
    unit: str,
    draw: Callable[[Axes], None],
) -> Evidence:
    centred = np.log(x) - np.log(x).mean()
    logs, weights = np.log(np.maximum(errors, 1e-16)), centred / (centred @ centred)
    shuffled = np.random.default_rng(data.settings.seed).permuted(logs, axis=1)
    quantity = f"slope of log error on log {name}"
    controls = {f"{name} shuffled": shuffled @ weights}
    return Evidence(logs @ weights, quantity, statistic, controls, unit, draw=draw)
