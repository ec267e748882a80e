"""The words, tables and figures of ``ksigma lateral criticality``."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.analysis.criticality.verdict import TRUSTED
from ksigma.runner.figures import GREY, plain, plain_log_ticks, render
from ksigma.runner.report import Badge, Section
from ksigma.runner.rows import Row, column, headed, rounded, where
from ksigma.studies.criticality.measures import CONDITIONS, EIGENVALUE_IMAGES
from ksigma.studies.criticality.settings import CriticalitySettings
from ksigma.studies.criticality.subjects import CONSTRUCTED
from ksigma.studies.terms import TERMS
from ksigma.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For each column of the CSV tables that the report shows: its heading, and what it means.
_COLUMNS = {
    "loop": ("loop", TERMS["loop"]),
    "gain_over_critical": (
        "gain / critical",
        "The factor on all lateral weights, in units of the critical gain, at which activity first "
        "sustains itself without input.",
    ),
    "heavy_tailed": (
        "heavy-tailed",
        "Whether the 95% interval of the pooled tail index lies above 0. Whole images are "
        "resampled.",
    ),
    "eigenvalue": (
        "eigenvalue",
        "The largest real part among the eigenvalues of the weights between active units; the "
        f"median over up to {EIGENVALUE_IMAGES} images. A rate network is critical at 1.",
    ),
    "multiplier": (
        "multiplier",
        "The most by which this loop, if it were repeated with the same active units, would "
        "multiply a perturbation each time; the median over those images. Loops are critical at 1.",
    ),
    "growth": (
        "perturbation",
        "The size of a small random perturbation of loop 0, as a multiple of its size there; the "
        "median over images.",
    ),
    "active": ("active", "The share of units whose input is positive, or of cells that fired."),
    "at_rest": ("at rest", "The share of images for which the rates had stopped changing."),
    "amplification": ("amplification", "The size of the activity over that with no lateral input."),
    "tail_index": (
        "ξ, pooled",
        "The tail index of all active units together: 0 for an exponential, −0.15 for a "
        "half-normal, and above 0 for a heavy tail.",
    ),
    "tail_index_channel": ("ξ, channel", "The median tail index of one channel over all images."),
    "tail_index_within": (
        "ξ, one image",
        "The median tail index of one channel in one image, among those with 100 active units.",
    ),
    "mean_rate": ("rate (Hz)", "The excitatory cells' mean firing rate under the pictures."),
    "lasting_rate": (
        "after a blank (Hz)",
        "The mean rate once the picture has been taken away. It rises where the spiking network "
        "begins to sustain its own activity, which is its critical point.",
    ),
    "branching_shuffled": (
        "m, shuffled",
        "The same with each cell's spikes shifted by a random time. If it is as high, m comes "
        "from single cells, and not from the network.",
    ),
    "saturated": ("saturated", "The share of cells above 150 Hz; none can pass 200 Hz."),
    "branching_ratio": (
        "m",
        "The branching ratio under flickering noise: the share of a fluctuation in the spike count "
        "that is left after 0.1 s. It is 1 at the critical point, and 0 if no correlation shows.",
    ),
    "regime": ("regime", "What m shows, or which check of it failed, as in `ksigma spikes`."),
    "avalanches_power_law": (
        "avalanches: power law",
        "The tail test's answer for the sizes of avalanches among 50 of the cells.",
    ),
}
_LOOPS = "loop", "eigenvalue", "multiplier", "growth", "active", "tail_index", "tail_index_channel"
_GAIN = "gain_over_critical", "heavy_tailed", "tail_index", "tail_index_channel"
_RATE = *_GAIN, "tail_index_within", "eigenvalue", "at_rest", "amplification"
_SPIKING = (
    *(*_GAIN, "mean_rate", "lasting_rate", "saturated"),
    *("branching_ratio", "branching_shuffled", "regime", "avalanches_power_law"),
)
_NEAR, _SWING = 0.1, 0.3  # differences between eigenvalues that count as small, and as large
_LEVELS = {
    "rate network": {"level": "rate", "stimulus": "pictures"},
    "rate network under noise": {"level": "rate", "stimulus": "noise"},
    "spiking network": {"level": "spiking", "stimulus": "pictures"},
}


def describe(
    settings: CriticalitySettings,
    rows: list[Row],
    loops: list[Row],
    sweep: list[Row],
    checks: list[Row],
) -> tuple[str, list[Section]]:
    """The report's opening and its sections, from the run's four tables."""
    failed = [row["check"] for row in checks if not row["passed"]]
    opening = [
        "A network is critical when a small perturbation neither dies out nor grows, which is when "
        "the leading eigenvalue of the weights among its active units is 1. This report measures "
        f"that loop by loop in {counted(len(rows), 'LC-CNN')}. It then scales the lateral weights "
        "through the critical gain, the factor at which activity first sustains itself without "
        "input, and asks whether activity becomes heavy-tailed there. Under input, the eigenvalue "
        "may reach 1 at a lower gain, and the rates then oscillate.",
        *(f"{_loop_finding(row)} {_gain_finding(row, sweep)}" for row in rows),
        *[f"Do not trust these figures: a check failed ({'; '.join(failed)})."] * bool(failed),
    ]
    shown = [
        row | {"passed": Badge("yes", "yes") if row["passed"] else Badge("no", "no")}
        for row in checks
    ]
    checking = (
        "Each measurement was first tried on a system whose answer is known exactly. In the "
        "critical network, every unit excites itself and its eight neighbours."
    )
    sections = []
    for number, name in enumerate([*(row["network"] for row in rows), CONSTRUCTED], 1):
        if number <= len(rows):
            sections.append(_loop_section(name, number, where(loops, network=name)))
        if own := where(sweep, network=name):
            sections += _sweep_sections(name, number, own, settings)
    return "\n\n".join(opening), [*sections, Section("Checks of the tools", checking, shown)]


def _loop_finding(row: Row) -> str:
    first, before, last = (row[f"eigenvalue_{when}"] for when in ("first", "before", "last"))
    ends = f"{first:.2f} at loop 0 to {last:.2f} at loop {row['loops']}"
    if abs(before - last) > _SWING:
        course = f"swings from loop to loop, and ends with {before:.2f} and then {last:.2f}"
    elif abs(first - last) < _NEAR:
        course = f"stays about the same, from {ends}"
    else:
        course = (
            f"moves {'toward' if abs(last - 1) < abs(first - 1) else 'away from'} 1, from {ends}"
        )
    critical = max(abs(before - 1), abs(last - 1)) < _NEAR
    return (
        f"The network “{row['network']}” {'ends' if critical else 'does not end'} near its "
        f"critical point. Its median eigenvalue {course}. A perturbation ends at "
        f"{row['growth']:.2g} times its first size."
    )


def _gain_finding(row: Row, sweep: list[Row]) -> str:
    if row["critical_gain"] is None:
        return "No gain makes its activity last, so it has no critical gain."
    text = f"Its critical gain is {row['critical_gain']:.2f}; the gains below are in units of that."
    for title, values in _LEVELS.items():
        if own := where(sweep, network=row["network"], **values):
            heavy = [x["gain_over_critical"] for x in own if x.get("heavy_tailed") == "yes"]
            if not heavy:
                text += f" The {title} is not shown to be heavy-tailed at any gain."
            elif (
                len(heavy) > 1
                and heavy == column(own, "gain_over_critical")[-len(heavy) :].tolist()
            ):
                text += f" The {title} is heavy-tailed from {heavy[0]:g} up."
            else:
                text += f" The {title} is heavy-tailed at {', '.join(f'{x:g}' for x in heavy)}."
    pictures = where(sweep, network=row["network"], **_LEVELS["rate network"])
    if moving := [x["gain_over_critical"] for x in pictures if x["at_rest"] < 0.5]:
        text += f" From a gain of {moving[0]:g} up, the rates do not come to rest on most pictures."
    return text


def _loop_section(name: str, number: int, rows: list[Row]) -> Section:
    caption = (
        "Medians over images. The band spans the least and the greatest of their eigenvalues, "
        "and the dashed line marks the critical value."
    )
    picture = render(partial(_draw_loops, rows), f"loops-{number}", caption, size=(11, 3.2))
    text = (
        "The table is of the trained network on pictures. The figure adds two controls: the same "
        "network shown white noise, and the network before it was trained."
    )
    table, terms = _table(where(rows, condition="trained"), _LOOPS)
    return Section(f"{name}: loop by loop", text, table, [picture], terms=terms)


def _sweep_sections(
    name: str, number: int, rows: list[Row], settings: CriticalitySettings
) -> list[Section]:
    caption = (
        "Bars are 95% intervals. The dashed lines mark the critical gain, an exponential's tail "
        "and the critical value. An open marker is a branching ratio that failed one of its checks."
    )
    picture = render(partial(_draw_sweep, name, rows), f"gain-{number}", caption, size=(11, 3.2))
    text = (
        f"The rates after {settings.rate_time:g} time constants. Past the critical gain they are "
        "still growing, so their tail is that of a passing state."
    )
    if name == CONSTRUCTED:
        text = f"This network only excites, and its critical gain is 1 by construction. {text}"
    table, terms = _table(where(rows, **_LEVELS["rate network"]), _RATE)
    sections = [Section(f"{name}: the rate network's gain", text, table, [picture], terms=terms)]
    if settings.spiking:
        text = (
            "The same weights between spiking cells. Gains are in units of the rate network's "
            "critical gain. The cells saturate, so past their own critical point the fastest "
            "stop at a ceiling."
        )
        table, terms = _table(where(rows, level="spiking"), _SPIKING)
        sections.append(Section(f"{name}: the spiking network's gain", text, table, terms=terms))
    return sections


def _table(rows: list[Row], names: Sequence[str]) -> tuple[list[Row], dict[str, str]]:
    table = rounded(headed(rows, {name: _COLUMNS[name][0] for name in names}))
    return table, dict(_COLUMNS[name] for name in names)


def _draw_loops(rows: list[Row], figure: Figure) -> None:
    from matplotlib.ticker import MaxNLocator

    labels = {
        "eigenvalue": "leading eigenvalue",
        "growth": "size of a perturbation",
        "tail_index_channel": "tail index ξ of the median channel",
    }
    axes = figure.subplots(1, 3)
    for ax, (name, label) in zip(axes, labels.items(), strict=True):
        for colour, condition in enumerate(CONDITIONS):
            own = where(rows, condition=condition)
            loops = column(own, "loop")
            ax.plot(loops, column(own, name), "o-", color=f"C{colour}", ms=3, label=condition)
            if name == "eigenvalue" and condition == "trained":
                ends = column(own, "eigenvalue_least"), column(own, "eigenvalue_most")
                ax.fill_between(loops, *ends, color="C0", alpha=0.15, linewidth=0)
        _mark(ax, 0 if name == "tail_index_channel" else 1)
        ax.set(xlabel="loop", ylabel=label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[1].set_yscale("log")
    plain_log_ticks(axes[1])
    axes[1].legend()


def _draw_sweep(name: str, rows: list[Row], figure: Figure) -> None:
    panels = [
        ("tail index ξ, pooled", "tail_index", ("tail_index_low", "tail_index_high"), 0),
        ("leading eigenvalue", "eigenvalue", None, 1),
        ("branching ratio m over 0.1 s", "branching_ratio", ("branching_low", "branching_high"), 1),
    ]
    panels = [panel for panel in panels if any(panel[1] in row for row in rows)]
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for ax, (label, measure, limits, level) in zip(axes, panels, strict=True):
        for colour, (title, values) in enumerate(_LEVELS.items()):
            if own := [row for row in where(rows, **values) if measure in row]:
                gains, y = column(own, "gain_over_critical"), column(own, measure)
                ax.plot(gains, y, "o-", color=f"C{colour}", ms=4, label=title)
                if measure == "branching_ratio":
                    failed = [row["regime"] not in TRUSTED for row in own]
                    style: dict[str, Any] = {
                        "color": f"C{colour}",
                        "mfc": "white",
                        "label": "_ a check failed",
                    }
                    ax.plot(gains[failed], y[failed], "o", ms=4, **style)
                if limits:
                    ends = (column(own, limit) for limit in limits)
                    beside = np.add(gains, 0.006 * (colour - 1))
                    ax.vlines(beside, *ends, color=f"C{colour}", alpha=0.45, linewidth=1)
        _mark(ax, level)
        ax.axvline(1, color=GREY, linestyle="--", linewidth=0.8, zorder=0)
        ax.set(xlabel="lateral gain / critical gain", ylabel=label)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    axes[0].set_title(plain(name), loc="left")


def _mark(ax: Axes, level: float) -> None:
    ax.axhline(level, color=GREY, linestyle="--", linewidth=0.8, zorder=0)
