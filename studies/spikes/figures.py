"""The figures of ``ksigma spikes``. The data are black, and each control keeps one colour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.criticality.activity import population_activity
from ksigma.analysis.criticality.controls import POISSON, SHUFFLED
from ksigma.arrays import Floats, Ints
from ksigma.runner.figures import BLUE, GREEN, ORANGE, PURPLE, RED, plain, plain_log_ticks
from ksigma.runner.report import spread_evenly
from ksigma.runner.rows import Row, column
from ksigma.signals import SpikeTrains
from ksigma.studies.spikes.conditions import Conditions
from ksigma.studies.spikes.measure import ACTUAL, Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CONDITIONS = 4

_COLOURS = {ACTUAL: "0.15", SHUFFLED: ORANGE, POISSON: PURPLE}
_RASTER_UNITS, _RASTER_SPIKES, _RASTER_TRIALS = 60, 5000, 40


def draw_activity(found: Findings, figure: Figure) -> None:
    """The rate through the record, a raster from its middle, and the spread of the rates."""
    spikes = found.spikes
    assert spikes is not None
    axes = figure.subplot_mosaic([["rate", "rate"], ["raster", "spread"]], width_ratios=(2.4, 1))
    bin = spikes.duration / 200
    rate = population_activity(spikes, bin) / bin / spikes.size
    times = spikes.start + (np.arange(len(rate)) + 0.5) * bin
    axes["rate"].plot(times, rate, color=_COLOURS[ACTUAL], linewidth=1, label="_ mean rate")
    axes["rate"].set(xlabel="time (s)", ylabel="mean rate of a neuron (Hz)", ylim=(0, None))
    drift = found.criticality and found.criticality.stationarity
    if found.criticality and drift and not drift.stationary and drift.steady:
        first, end = (spikes.start + found.criticality.bin * edge for edge in drift.steady)
        axes["rate"].axvspan(first, end, color=GREEN, alpha=0.12, label="_ longest steady stretch")

    rates = spikes.rates[spikes.rates > 0]
    length = min(
        spikes.duration, 10, _RASTER_SPIKES / rates.mean() / min(len(rates), _RASTER_UNITS)
    )
    middle = spikes.times[len(spikes.times) // 2]
    first = float(np.clip(middle - length / 2, spikes.start, spikes.stop - length))
    spikes.between(first, first + length).plot(axes["raster"], units=_RASTER_UNITS)
    axes["raster"].set_ylabel("neurons, in order")

    edges = np.geomspace(rates.min() / 1.1, rates.max() * 1.1, 21)
    axes["spread"].hist(rates, edges.tolist(), color=BLUE, label="_ neurons")
    axes["spread"].set(xscale="log", xlabel="firing rate (Hz)", ylabel="neurons that fired")
    plain_log_ticks(axes["spread"])


def draw_responses(found: Findings, figure: Figure) -> None:
    """The histogram with its crossings, the tails beside the controls', and each neuron."""
    population = found.populations[ACTUAL]
    histogram, survival, *units = figure.subplots(1, 3 if population.scaled else 2)
    population.shape.saliency.plot(histogram)
    for name, one in found.populations.items():
        saliency = one.shape.saliency
        counts = saliency.histogram.counts
        above = np.cumsum(counts[::-1])[::-1] / saliency.histogram.total
        edges = saliency.histogram.edges[:-1] / saliency.sigma
        _line(survival, edges[edges > 0.2], above[edges > 0.2], name)
    survival.set(xscale="log", yscale="log", xlabel="response / σ", ylabel="share that is larger")
    survival.legend(loc="lower left")
    for ax in units:
        for name in (POISSON, ACTUAL):
            mean, sparse = (column(found.units[name], x) for x in ("mean", "sparseness"))
            ax.plot(mean, sparse, "o", markersize=3, color=_COLOURS[name], alpha=0.7, label=name)
        ax.set(xscale="log", xlabel="a neuron's mean response", ylabel="its lifetime sparseness")
        ax.legend(loc="lower left")
    for ax in (histogram, survival, *units):
        plain_log_ticks(ax)


def draw_branching(found: Findings, figure: Figure) -> None:
    """The slopes against the lag with the fit, and the controls' slopes."""
    critical = found.criticality
    assert critical is not None
    ax, fit = figure.subplots(), critical.branching
    lags = np.arange(1, len(fit.slopes) + 1)
    milliseconds = 1000 * critical.bin * lags
    for name, branching in {ACTUAL: fit, **critical.controls}.items():
        _line(ax, milliseconds, branching.slopes, name)
    if fit.correlated:
        curve, label = fit.amplitude * fit.ratio ** lags[: fit.lags], f"fit, m = {fit.ratio:.3f}"
        ax.plot(milliseconds[: fit.lags], curve, color=RED, label=label, zorder=4)
    ax.axhline(0, color="0.7", linewidth=0.6, zorder=0)
    ax.set(xlabel="lag (ms)", ylabel="slope of later on earlier activity")
    ax.legend(loc="upper right")


def draw_avalanches(found: Findings, figure: Figure) -> None:
    """Sizes and durations beside the controls', size against duration, and the bin's effect."""
    sizes, durations, relation, bins = figure.subplots(2, 2).flat
    actual = found.avalanches[ACTUAL]
    for ax, what, unit in ((sizes, "size", "spikes"), (durations, "duration", "bins")):
        for name, tests in found.avalanches.items():
            _line(ax, *_survival(getattr(tests.tested, f"{what}s")), name)
        if tail := getattr(actual, f"{what}s"):
            shares, fit = np.geomspace(1, 1 / tail.fit.tail_count, 100), tail.fit
            line = shares * fit.tail_count / fit.count
            label = f"power law, α = {fit.exponent:.2f}"
            ax.plot(fit.inverse_survival(shares), line, color=RED, label=label, zorder=4)
        ax.set(
            xscale="log", yscale="log", xlabel=f"{what} ({unit})", ylabel="share at least as large"
        )
        ax.legend(loc="lower left")
    actual.tested.plot(relation)
    if scaling := actual.scaling:
        long = actual.tested.durations >= scaling.shortest
        x, y = (
            np.exp(np.log(v[long]).mean()) for v in (actual.tested.durations, actual.tested.sizes)
        )
        ends = np.array([scaling.shortest, actual.tested.durations.max()])
        for name, slope, style in (
            ("fitted", scaling.measured, "-"),
            ("predicted", scaling.predicted, "--"),
        ):
            label = f"{name} γ = {slope.estimate:.2f}"
            relation.plot(ends, y * (ends / x) ** slope.estimate, style, color=RED, label=label)
    relation.legend(loc="upper left")
    _draw_bins(found.bins, bins)
    for ax in (sizes, durations, relation, bins):
        plain_log_ticks(ax)


def draw_conditions(spikes: SpikeTrains, conditions: Conditions, figure: Figure) -> None:
    """For a few conditions, the busiest neuron's raster over trials, and the mean response."""
    assert spikes.trials is not None
    starts, stops = spikes.trials["start"], spikes.trials["stop"]
    shown = spread_evenly(range(len(conditions.names)), MOST_CONDITIONS)
    rasters, means = figure.subplots(2, len(shown), sharex="col", sharey="row", squeeze=False)
    busiest = int(spikes.rates.argmax())
    own = spikes.times[spikes.units == busiest]
    for kind, raster, mean in zip(shown, rasters, means, strict=True):
        chosen = conditions.trials(kind)
        edges = np.linspace(0, (stops - starts)[chosen].min(), 41)
        trains = [
            own[slice(*np.searchsorted(own, start + edges[[0, -1]]))] - start
            for start in starts[chosen[:_RASTER_TRIALS]]
        ]
        rows = np.repeat(np.arange(len(trains)) + 1, list(map(len, trains)))
        raster.plot(
            np.concatenate(trains), rows, "|", markersize=3, label="_ spikes", rasterized=True
        )
        raster.set_title(plain(conditions.names[kind][:30]))
        counts = np.diff(np.searchsorted(spikes.times, starts[chosen, None] + edges)).mean(axis=0)
        rate = counts / edges[1] / spikes.size
        mean.plot(edges[1:] - edges[1] / 2, rate, color=_COLOURS[ACTUAL], label="_ mean rate")
        mean.set_xlabel("time in the trial (s)")
    name = spikes.names[busiest] if spikes.names else str(busiest)
    rasters[0].set_ylabel(f"trials of unit {plain(name[:20])}")
    means[0].set(ylabel="mean rate of a neuron (Hz)", ylim=(0, None))


def _draw_bins(rows: Sequence[Row], ax: Axes) -> None:
    milliseconds = 1000 * column(rows, "bin")
    for name, label, colour in (
        ("size_exponent", "size exponent", BLUE),
        ("duration_exponent", "duration exponent", GREEN),
        ("gamma", "fitted γ", RED),
    ):
        ax.plot(milliseconds, column(rows, name), "o-", markersize=4, color=colour, label=label)
    ax.set(xscale="log", xlim=(milliseconds[0] / 1.3, milliseconds[-1] * 1.3))
    ax.set(xlabel="bin (ms)", ylabel="exponent")
    ax.legend()


def _line(ax: Axes, x: Floats | Ints, y: Floats, name: str) -> None:
    ax.plot(
        x, y, color=_COLOURS[name], linewidth=1.2, label=name, zorder=3 if name == ACTUAL else 2
    )


def _survival(values: Ints) -> tuple[Ints, Floats]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct, np.cumsum(counts[::-1])[::-1] / max(len(values), 1)
