"""``ksigma lateral experiment``: the heavy-tail experiment as a run folder, with its figures."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.io.sources import find_images
from ksigma.runner.executor import Workers
from ksigma.runner.figures import BLUE, GREEN, GREY, RED, render
from ksigma.runner.report import Section
from ksigma.runner.rows import Row, mean_of, where
from ksigma.runner.runs import Run, start_run
from ksigma.studies.lateral.experiment import (
    SURVIVAL_SHARES,
    LateralExperimentSettings,
    loop_effects,
    plan,
    typical,
)
from ksigma.studies.lateral.training import data_files
from ksigma.studies.terms import TERMS
from ksigma.words import counted, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {
    ("trained", "natural"): RED,
    ("trained", "noise"): GREEN,
    ("untrained", "natural"): BLUE,
    ("untrained", "noise"): GREY,
}
_PANELS = (
    ("channel", "silent", "silent share, per channel"),
    ("channel", "kurtosis", "kurtosis, per channel"),
    ("channel", "tail_index", "tail index ξ, per channel"),
    ("pooled", "tail_index", "tail index ξ, pooled"),
    ("equalized", "tail_index", "tail index ξ, equalized"),
)
_COLUMNS = {
    "silent": "silent",
    "kurtosis": "kurtosis",
    "gaussian_kurtosis": "if Gaussian",
    "tail_index": "ξ",
    "heavy": "heavy",
    "power_law": "power law",
    "l2_over_sigma": "L2/σ",
}
_KEY = (
    "Each entry gives the value at loop 0, and after the arrow the value at the last loop. It is "
    "the mean over networks of the median over channels."
)
_TERMS = {
    "loop": TERMS["loop"],
    "equalized": "Pooled after each image and channel is scaled to the same root mean square.",
    "prefilter": "Whether the images first pass through a difference of Gaussians.",
    "silent": "The share of units whose activity is below 1% of the layer's root mean square, σ.",
    "kurtosis": "The excess kurtosis of the active units.",
    "if Gaussian": "The kurtosis of a rectified Gaussian with as many silent units.",
    "ξ": "The tail index. " + TERMS["tail index ξ"],
    "heavy": "The share of tail tests that found a heavy tail.",
    "power law": "The share of them that found a power law plausible.",
    "L2/σ": TERMS["L2/σ"],
}


def run_lateral_experiment(
    settings: LateralExperimentSettings | None = None,
    *,
    out: str | Path | None = None,
    workers: Workers = None,
) -> Run:
    """Test whether loops make activity heavy-tailed, and write the run folder.

    Parameters
    ----------
    settings
        The networks, and what is measured.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    Run
        It has a row for each snapshot, and the changes over the loops in the table ``effects``.
    """
    settings = settings or LateralExperimentSettings()
    inputs = [run / "checkpoint.npz" for run in settings.runs] or data_files(settings.data)
    inputs += (
        [source.path for source in find_images(settings.pictures)] if settings.pictures else []
    )
    with start_run("lateral experiment", settings, out, inputs) as run:
        measure, networks = plan(settings)
        results = run.map(measure, networks, workers, "Training and measuring", name="networks")
        rows = [row for result in results for row in result["rows"]]
        effects = loop_effects(rows)
        run.save_table("effects", effects)
        summary: Row = {"test_accuracy": np.mean([result["test_accuracy"] for result in results])}
        findings = []
        for prefilter in sorted({row["prefilter"] for row in rows}):
            own = where(effects, prefilter=prefilter, weights="trained", stimulus="natural")
            own = where(own, system="torch", scope="channel")
            names = "silent_first", "silent_last", "tail_index_first", "tail_index_last"
            means = {name: mean_of(own, name) for name in (*names, "heavy_last", "power_law_last")}
            summary["with_prefilter" if prefilter else "no_prefilter"] = means
            findings.append(_finding(prefilter, own))
        survival = [curve for result in results for curve in result["survival"]]
        opening = (
            f"This follows {counted(len(results), 'trained network')} with lateral connections "
            "(LC-CNNs) over their loops, with untrained weights and white noise as controls. The "
            "tail index ξ is above 0 if a tail is heavier than an exponential's. The prefilter is "
            "a difference of Gaussians that the images may pass through first."
        )
        title, sections = "Do loops make activity heavy-tailed?", _sections(rows, effects, survival)
        return run.finish(title, rows, summary, sections, opening="\n\n".join([opening, *findings]))


def _arrow(rows: Sequence[Row], name: str, arrow: str = " → ") -> str:
    return arrow.join(number(mean_of(rows, f"{name}_{end}")) for end in ("first", "last"))


def _finding(prefilter: bool, effects: Sequence[Row]) -> str:
    heavy = sum((effect["tail_index_last"] or 0) > 0 for effect in effects)
    rose = sum((effect["tail_index_change"] or 0) > 0 for effect in effects)
    both = sum(min(e["tail_index_last"] or 0, e["tail_index_change"] or 0) > 0 for e in effects)
    answer = f"did so in {both} of {counted(len(effects), 'network')}" if both else "did not"
    text = (
        f"Did the loops make a trained network's median channel heavy-tailed on natural images? "
        f"{_title(prefilter).capitalize()}, they {answer}. Its ξ ends above 0 in {heavy} of "
        f"{counted(len(effects), 'network')}, and rises over the loops in {rose}. "
        f"On average ξ goes from {_arrow(effects, 'tail_index', ' to ')}, and "
        f"the share of silent units from {_arrow(effects, 'silent', ' to ')}."
    )
    if (judged := mean_of(effects, "heavy_last")) is None:
        return text
    return (
        f"{text} At the last loop, a test finds {judged:.0%} of the channels heavy-tailed, and a "
        f"power law plausible in {mean_of(effects, 'power_law_last'):.0%}."
    )


def _title(prefilter: bool) -> str:
    return "with the prefilter" if prefilter else "without the prefilter"


def _table(effects: Sequence[Row], system: str, scope: str) -> list[Row]:
    table = []
    for prefilter, (weights, stimulus) in itertools.product((False, True), _COLOURS):
        condition = {"prefilter": prefilter, "weights": weights, "stimulus": stimulus}
        if own := where(effects, system=system, scope=scope, **condition):
            table.append(condition | {head: _arrow(own, name) for name, head in _COLUMNS.items()})
    return table


def _sections(rows: list[Row], effects: list[Row], survival: list[Row]) -> list[Section]:
    size = (10, 0.6 + 2.3 * len({row["prefilter"] for row in rows}))
    caption = "Lines are means over networks, and bands their range."
    loops = render(partial(_draw_course, rows, "torch"), "over_loops", caption, size=size)
    caption += " Points on the right are the steady state."
    times = render(partial(_draw_course, rows, "rate"), "over_time", caption, size=size)
    caption = "Pooled activity, with a line for each network. A power law would be straight."
    tails = render(partial(_draw_survival, survival), "survival", caption, size=size)
    rests = where(rows, system="rate", stage="last")
    settled = sum(row["images"] for row in where(rests, scope="pooled"))
    shown = sum(row["images"] for row in where(rows, system="torch", stage="first", scope="pooled"))
    text = (
        f"The rate networks settled on {settled:,} of {shown:,} showings. Any others are left "
        "out, since runaway activity would fake a heavy tail. The table is per channel."
    )
    sections = [
        Section("Over the loops", pictures=[loops, tails], terms=_TERMS),
        Section("Per channel", _KEY, _table(effects, "torch", "channel")),
        Section(
            "Pooled over channels",
            "Pooling channels or images of unequal variance can fake a heavy tail.",
            rows=_table(effects, "torch", "pooled"),
        ),
        Section(
            "Pooled, with each image and channel equalized",
            "Each image's activity in each channel is first scaled to the same root mean square.",
            rows=_table(effects, "torch", "equalized"),
        ),
        Section("In the rate network", text, _table(effects, "rate", "channel"), [times]),
    ]
    if circuit := [row for row in rows if row.get("theta_circuit")]:
        error = max(abs(row["theta_circuit"] / row["theta"] - 1) for row in circuit)
        ratios = [row["l2_over_sigma"] for row in circuit if row.get("l2")] or [np.nan]
        text = (
            f"On {len(circuit)} snapshots of pooled activity, the rate circuit's θ is within "
            f"{error:.1e} of kσ, relatively. L2 lies at {min(ratios):.2f}σ to {max(ratios):.2f}σ."
        )
        sections.append(Section("The σ circuit's threshold", text))
    return sections


def _draw_course(rows: list[Row], system: str, figure: Figure) -> None:
    prefilters, clock = sorted({row["prefilter"] for row in rows}), "loop"
    if system == "rate":
        clock = "time"
    axes = figure.subplots(len(prefilters), len(_PANELS), sharex=True, squeeze=False)
    rows = where(rows, system=system)
    at_rest = 1.3 * max((row[clock] or 0 for row in rows), default=0) or 1
    for prefilter, panels in zip(prefilters, axes, strict=True):
        for (weights, stimulus), colour in _COLOURS.items():
            own = where(rows, prefilter=prefilter, weights=weights, stimulus=stimulus)
            for ax, (scope, name, title) in zip(panels, _PANELS, strict=True):
                course = _course(where(own, scope=scope), clock, name)
                if rest := course.pop(None, None):
                    ax.plot([at_rest] * len(rest), rest, "o", color=colour, markersize=3)
                x, label = sorted(course), f"{weights}, {stimulus}"
                ax.plot(x, [np.mean(course[t]) for t in x], color=colour, label=label)
                ends = ([end(course[t]) for t in x] for end in (min, max))
                ax.fill_between(x, *ends, color=colour, alpha=0.15, linewidth=0)
                ax.set_title(title if prefilter == prefilters[0] else "", fontsize=9)
        for ax in panels[2:]:
            ax.axhline(0, color="0.2", linewidth=0.6, linestyle=":")
        panels[0].set_ylabel(_title(prefilter))
    for ax in axes[-1]:
        ax.set_xlabel("loop" if system == "torch" else "time (s)")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)


def _course(rows: Sequence[Row], clock: str, name: str) -> dict[Any, list[float]]:
    """Each network's typical value at each loop or time."""
    course: dict[Any, list[float]] = {}
    for (_, _, moment), own in itertools.groupby(
        rows, lambda row: (row["network"], row["seed"], row[clock])
    ):
        if (value := typical(list(own))[name]) is not None:
            course.setdefault(moment, []).append(value)
    return course


def _draw_survival(curves: list[Row], figure: Figure) -> None:
    prefilters = sorted({curve["prefilter"] for curve in curves}) or [False]
    axes = figure.subplots(len(prefilters), 4, sharex=True, sharey=True, squeeze=False)
    for prefilter, panels in zip(prefilters, axes, strict=True):
        for ax, ((weights, stimulus), colour) in zip(panels, _COLOURS.items(), strict=True):
            for curve in where(curves, prefilter=prefilter, weights=weights, stimulus=stimulus):
                style = "-" if curve["stage"] == "last" else "--"
                ax.plot(
                    curve["levels"],
                    SURVIVAL_SHARES,
                    style,
                    color=colour,
                    linewidth=0.9,
                    label=f"_ seed {curve['seed']}, {curve['stage']} loop",
                )
            ax.set(xscale="log", yscale="log", xlim=(0.1, 100))
            ax.set_title(f"{weights}, {stimulus}" if prefilter == prefilters[0] else "", fontsize=9)
        panels[0].set_ylabel(f"share of units above\n{_title(prefilter)}")
    for style, label in (("--", "loop 0"), ("-", "last loop")):
        axes[0, 0].plot([], [], style, color="0.2", linewidth=0.9, label=label)
    axes[0, 0].legend(loc="lower left")
    figure.supxlabel("activity / σ", fontsize=9)
