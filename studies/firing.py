"""The report's section on how a spiking network fires, for any command that simulates one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.firing import USUAL_RANGES, Firing, describe_firing
from ksigma.arrays import Floats
from ksigma.runner.figures import BLUE, plain, render
from ksigma.runner.report import Badge, Section
from ksigma.runner.rows import Row
from ksigma.signals import SpikeTrains

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Voltages = Mapping[str, tuple[Floats, Floats]]

_NAMES = {
    "mean_rate": ("mean rate", " Hz", "The mean over all of the population's neurons."),
    "highest_rate": ("top rate", " Hz", "The rate of its fastest neuron."),
    "interval_cv": (
        "interval CV",
        "",
        "The standard deviation of a neuron's intervals between spikes over their mean, pooled "
        "over the neurons: 0 for a clock, and 1 for a Poisson process.",
    ),
    "fano_factor": (
        "Fano factor",
        "",
        "The variance of a neuron's spike count in 50 ms windows over its mean, pooled likewise.",
    ),
}
_RATE_WINDOW = 10e-3
_MOST_RATE_WINDOWS = 200
_SHOWN_NEURONS = 40
_FASTEST = USUAL_RANGES["highest_rate"][1]


def firing_section(
    title: str,
    subject: str,
    name: str,
    spikes: Mapping[str, SpikeTrains],
    voltages: Voltages,
) -> tuple[Section, list[Row]]:
    """Rasters, rates, voltages and firing statistics, and which are unusual for cortex.

    Parameters
    ----------
    title, subject
        The heading, and what was simulated, such as ``"The cortical circuit on a.png"``.
    name
        The stem of the figure's files.
    spikes
        Of each population.
    voltages
        For the populations that have them, times in seconds and millivolts [time, neuron].

    Returns
    -------
    section, rows
        The section, and a row of statistics for each population, to save as a table.
    """
    middle = (min(s.start for s in spikes.values()) + max(s.stop for s in spikes.values())) / 2
    firing = {
        n: describe_firing(s.between(max(s.start, middle), s.stop)) for n, s in spikes.items()
    }
    odd = [f"The {_cells(n)} have {_oddities(f, 'a ')}." for n, f in firing.items() if f.unusual]
    text = f"{subject}. The statistics leave out the first half of the run.\n\n" + (
        "Some populations lie outside the usual range of cortex. " + " ".join(odd)
        if odd
        else "Every population lies within the usual range of cortex."
    )
    peaks = {n: _rate(trains)[0].max() for n, trains in spikes.items()}
    if bursts := [f"the {_cells(n)} reach {x:.0f} Hz" for n, x in peaks.items() if x > _FASTEST]:
        text += f" With the onset included, as a mean over the population, {' and '.join(bursts)}."
    if late := [_cells(n) for n, trains in spikes.items() if trains.start > middle]:
        text += f" The {' and '.join(late)} are simulated only at the end."
    terms = {"active (%)": "The share of neurons that fired."} | {
        _heading(key): f"{meaning} Usual in cortex, as a rule of thumb: {low:g} to {high:g}{unit}."
        for key, (_, unit, meaning) in _NAMES.items()
        for low, high in [USUAL_RANGES[key]]
    }
    caption = (
        f"For each population, the spikes of up to {_SHOWN_NEURONS} of the neurons that fired in "
        "the second half, and the mean rate of all its neurons"
        + (". On the right are a few membrane potentials." if voltages else ".")
    )
    size = 11, 0.6 + 1.5 * len(spikes)
    picture = render(partial(_draw, spikes, voltages), name, caption, size=size, layout="none")
    shown = [_readable(population, f) for population, f in firing.items()]
    rows = [{"population": n, **f.as_row(), "unusual": _oddities(f)} for n, f in firing.items()]
    return Section(title, text, shown, [picture], terms=terms), rows


def _cells(population: str) -> str:
    return population if population.endswith("rs") else f"{population.removesuffix('s')} cells"


def _oddities(firing: Firing, article: str = "") -> str:
    faults = [f"{article}{side} {_NAMES[key][0]}" for key, side in firing.unusual.items()]
    return " and ".join(faults)


def _readable(population: str, firing: Firing) -> Row:
    verdict = Badge(_oddities(firing), "unsure") if firing.unusual else Badge("usual", "yes")
    row = {"population": population, "for cortex": verdict, "neurons": firing.neurons}
    numbers = {_heading(key): getattr(firing, key) for key in _NAMES}
    return row | {"active (%)": 100 * firing.active} | numbers


def _heading(key: str) -> str:
    label, unit, _ = _NAMES[key]
    return f"{label} ({unit.strip()})" if unit else label


def _draw(spikes: Mapping[str, SpikeTrains], voltages: Voltages, figure: Figure) -> None:
    height = figure.get_figheight()
    margins = {"left": 0.06, "right": 0.98, "bottom": 0.45 / height, "top": 1 - 0.3 / height}
    grid = figure.subplots(
        len(spikes),
        2 + bool(voltages),
        sharex=True,
        squeeze=False,
        gridspec_kw=margins | {"wspace": 0.22, "hspace": 0.35},
    )
    for axes, (population, trains) in zip(grid, spikes.items(), strict=True):
        _of_late_neurons(trains).plot(axes[0], units=_SHOWN_NEURONS)
        axes[0].set(xlabel="", title=plain(population))
        _draw_rate(trains, axes[1])
        if population in voltages:
            axes[2].plot(voltages[population][0], voltages[population][1][:, :3], linewidth=0.6)
            axes[2].set_ylabel("potential (mV)")
    for ax in grid[-1]:
        ax.set_xlabel("time (s)")
    start, stop = min(s.start for s in spikes.values()), max(s.stop for s in spikes.values())
    grid[0, 0].set_xlim(start, stop)


def _of_late_neurons(trains: SpikeTrains) -> SpikeTrains:
    """Nearly every neuron fires at an onset, so a raster of those would be almost empty."""
    late = trains.between(trains.start + trains.duration / 2, trains.stop).rates > 0
    kept = late[trains.units] if late.any() else slice(None)
    return replace(trains, times=trains.times[kept], units=trains.units[kept])


def _rate(trains: SpikeTrains) -> tuple[Floats, Floats]:
    """The population's mean rate in short windows, and their edges."""
    windows = min(max(round(trains.duration / _RATE_WINDOW), 1), _MOST_RATE_WINDOWS)
    # Spikes lie on the simulation's steps, so they are nudged off the windows' edges.
    counts, edges = np.histogram(trains.times + 1e-7, windows, (trains.start, trains.stop))
    return counts / trains.size / np.diff(edges), edges


def _draw_rate(trains: SpikeTrains, ax: Axes) -> None:
    rates, edges = _rate(trains)
    ax.stairs(rates, edges, color=BLUE, baseline=None)
    if rates.max() > 5 * rates[len(rates) // 2 :].max():  # the onset would flatten the rest
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set(ylabel="mean rate (Hz)", ylim=(0, 1.1 * rates.max() or 1))
