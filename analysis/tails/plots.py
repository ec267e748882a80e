"""The plots of a power law's fit to a tail."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.tails.heaviness import hill_curve
from ksigma.analysis.tails.power_law import PowerLawFit, Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_survival(ax: Axes, fit: PowerLawFit, tally: Tally) -> Axes:
    """The share of the values that are at least x, with the fit."""
    values, counts = tally.values, tally.counts
    above = np.cumsum(counts[::-1])[::-1] / counts.sum()
    by_rank = len(values) - np.geomspace(1, len(values), 300).astype(np.intp)
    by_size = np.searchsorted(values, np.geomspace(values[0], values[-1], 200)[:-1])
    shown = np.union1d(by_rank, by_size)
    ax.loglog(values[shown], above[shown], "o", color="0.2", markersize=2, label="data")
    shares = np.geomspace(1, 0.5 / fit.tail_count, 200)
    line = shares * fit.tail_count / counts.sum()
    ax.plot(fit.inverse_survival(shares), line, color="C1", label=_fit_label(fit))
    ax.set(xlabel="value", ylabel="share of positive values at least this large")
    return _mark_xmin(ax, fit)


def draw_density(ax: Axes, fit: PowerLawFit, tally: Tally, bins: int) -> Axes:
    """The density in logarithmic bins, with the fit."""
    values, counts = tally.values, tally.counts
    edges = np.geomspace(values[0], values[-1], bins + 1)
    if fit.discrete:  # each bin holds a whole number of steps
        steps = fit.grid.snap(edges)
        edges = fit.grid.to_values(np.append(np.unique(steps[:-1]), steps[-1] + 1) - 0.5)
        edges[0] = max(edges[0], values[0] / 100)  # bins' centres begin half a step from 0
    density = np.histogram(values, edges, weights=counts, density=True)[0]
    centres = np.sqrt(edges[:-1]) * np.sqrt(edges[1:])
    ax.loglog(centres[density > 0], density[density > 0], "o", color="0.2", markersize=3)
    ends = np.array([fit.xmin, values[-1]])
    line = np.exp(fit.log_density(ends)) * fit.tail_count / counts.sum()
    line /= fit.step
    ax.plot(ends, line, color="C1", label=_fit_label(fit))
    ax.set(xlabel="value", ylabel="probability density")
    return _mark_xmin(ax, fit)


def draw_hill(ax: Axes, fit: PowerLawFit, tally: Tally, low: float, high: float) -> Axes:
    """Hill's estimates, with the fit's exponent and its interval from `low` to `high`."""
    steps = fit.grid.to_steps(tally.values)
    curve = hill_curve(Tally(steps, np.log(steps), tally.counts), fit.discrete)
    ax.semilogx(*curve, color="0.2", label="Hill's estimate")
    high = min(high, max(2 * fit.exponent, ax.get_ylim()[1]))
    ax.axhspan(low, high, color="C1", alpha=0.15, label="95% interval")
    ax.plot(fit.tail_count, fit.exponent, "o", color="C1", label=_fit_label(fit))
    ax.set(xlabel="number of largest values", ylabel="exponent α")
    ax.legend()
    return ax


def _fit_label(fit: PowerLawFit) -> str:
    return f"power law, α = {fit.exponent:.2f}"


def _mark_xmin(ax: Axes, fit: PowerLawFit) -> Axes:
    ax.axvline(fit.xmin, color="C1", linewidth=0.8, linestyle=":", label="start of the fit")
    ax.legend(loc="lower left", frameon=True, edgecolor="none", framealpha=0.9)
    return ax
