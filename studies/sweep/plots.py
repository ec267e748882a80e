"""A sweep's results against its first setting, with a line for each value of its second."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from operator import itemgetter
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.runner.figures import GREY, Picture, plain, plain_log_ticks, render
from ksigma.runner.report import display
from ksigma.runner.rows import Row, columns_of
from ksigma.words import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panels = dict[str, list[str]]

_MOST_PANELS, _MOST_LINES, _MOST_FIGURES = 6, 12, 12
_LEGEND_WIDTH, _KEY_WIDTH = 60, 8  # in characters


def choose_panels(rows: list[Row], varied: list[str], wanted: Sequence[str]) -> Panels:
    """The results that each panel shows: those that `wanted` matches, or else some that vary."""
    results = _results(rows, varied)
    varying = [name for name in results if len({row.get(name) for row in rows} - {None}) > 1]
    matches = {
        pattern: [name for name in results if fnmatchcase(name, pattern.replace("[", "[[]"))]
        for pattern in wanted or varying[:_MOST_PANELS]
    }
    return {pattern: names for pattern, names in matches.items() if names}


def plot_sweep(
    rows: list[Row],
    axes: list[str],
    panels: Panels,
    wanted: Sequence[str],
    labels: Mapping[str, str],
) -> tuple[str, list[Picture]]:
    """How to read the figure, and the figure. Further settings get a figure a combination."""
    text = "" if panels else "Nothing to plot."
    if panels and "seed" not in axes and len({row["seed"] for row in rows}) > 1:
        text = "Points are means over the seeds, and bars their range."
    if panels and any(row["status"] != "ok" for row in rows):
        text += " Open markers leave out failed runs, so they may look better than they are."
    if panels and any(row.get("unconverged") for row in rows):
        text += " Where a circuit did not converge, the value that it ended on is counted."
    if unknown := [name for name in wanted if name not in panels]:
        text += f" No run has {', '.join(unknown)}; they have {', '.join(_results(rows, axes))}."
    figures = _split(rows, axes[2:], labels) if panels else {}
    if len(figures) > _MOST_FIGURES or len(_split(rows, axes[1:2], labels)) > _MOST_LINES:
        text += f" Only the first {_MOST_LINES} lines and {_MOST_FIGURES} figures are drawn."
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    pictures = [
        render(
            partial(_draw, some, axes, panels, labels, columns),
            f"plot-{place}",
            f"The results against {labels.get(axes[0], axes[0])}"
            + f", with {title}" * bool(title)
            + ".",
            size=(min(5.5 * columns, 11), 0.4 + 2.8 * -(-len(panels) // columns)),
        )
        for place, (title, some) in enumerate(list(figures.items())[:_MOST_FIGURES], start=1)
    ]
    return text.strip(), pictures


def describe_ranges(rows: list[Row], axis: str, panels: Panels, labels: Mapping[str, str]) -> str:
    """A sentence on where each result of the first panel was least and greatest."""
    if not panels:
        return ""
    (pattern, names), ranges = next(iter(panels.items())), []
    for name in names:
        known = sorted((row for row in rows if _is_number(row.get(name))), key=itemgetter(name))
        low, high = (
            f"{number(r[name], '.3g')} (at {display(r[axis])})" for r in (known[0], known[-1])
        )
        whose = _starred(name, pattern)
        ranges.append(f"from {low} to {high}" + f" for {whose}" * bool(whose))
    return (
        f" The {labels.get(pattern, pattern)} ranged {'; '.join(ranges)}. The brackets give the "
        f"{labels.get(axis, axis)}."
    )


def heading(name: str, panels: Panels, labels: Mapping[str, str]) -> str:
    """A setting or a plotted result in the words of its label."""
    pattern = next((pattern for pattern, names in panels.items() if name in names), name)
    words = [labels[pattern], _starred(name, pattern)] if pattern in labels else [name]
    return ", ".join(filter(None, words))


def _starred(name: str, pattern: str) -> str:
    """The part of a name that a pattern's star stands for."""
    before, _, after = pattern.partition("*")
    return name.removeprefix(before).removesuffix(after)


def _results(rows: list[Row], varied: list[str]) -> list[str]:
    names = (name for name in columns_of(rows) if name not in ("cell", "seed", *varied))
    return [name for name in names if any(_is_number(row.get(name)) for row in rows)]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _split(rows: list[Row], names: list[str], labels: Mapping[str, str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(f"{labels.get(name, name)} = {row[name]}" for name in names)].append(row)
    return groups


def _draw(
    rows: list[Row],
    axes: list[str],
    panels: Panels,
    labels: Mapping[str, str],
    columns: int,
    figure: Figure,
) -> None:
    grid = figure.subplots(-(-len(panels) // columns), columns, squeeze=False)
    for ax in grid.flat[len(panels) :]:
        ax.set_axis_off()
    steps = list(dict.fromkeys(row[axes[0]] for row in rows))
    numeric = all(map(_is_number, steps))
    places = (
        {step: step for step in sorted(steps)} if numeric else {s: n for n, s in enumerate(steps)}
    )
    explained: list[str] = []
    for ax, (pattern, names) in zip(grid.flat, panels.items(), strict=False):
        lines = [
            (
                name,
                ", ".join(filter(None, [_starred(name, pattern), label])),
                line,
            )
            for name in names
            for label, line in _split(rows, axes[1:2], labels).items()
        ][:_MOST_LINES]
        for index, (name, label, line) in enumerate(lines):
            shift = 0 if numeric else 0.1 * (index - (len(lines) - 1) / 2)
            where = {step: place + shift for step, place in places.items()}
            _draw_line(ax, line, axes[0], where, name, plain(label), "o-" if numeric else "o")
        if not numeric:
            words = [fill(plain(display(step))[:30], 12) for step in steps]
            ax.set_xticks(range(len(steps)), words, rotation=25 * (len(steps) > 5))
        elif min(steps) > 0 and max(steps) >= 20 * min(steps):
            ax.set_xscale("log")
        ax.set(
            xlabel=plain(labels.get(axes[0], axes[0])), ylabel=plain(labels.get(pattern, pattern))
        )
        _scale_results(ax, [row[n] for row in rows for n in names if _is_number(row.get(n))])
        plain_log_ticks(ax)
        if len(lines) > 1 and (entries := [line[1] for line in lines]) != explained:
            explained = entries
            _draw_legend(ax, entries, labels.get(axes[1], axes[1]) if axes[1:] else "")


def _draw_legend(ax: Axes, entries: list[str], setting: str) -> None:
    """Name the setting once, since a legend that is wider than its panel squeezes the panels."""
    short = [entry.replace(f"{setting} = ", "") for entry in entries]
    columns = max(1, _LEGEND_WIDTH // (max(map(len, short)) + _KEY_WIDTH))
    ax.legend(
        ax.containers,
        [plain(entry) for entry in short],
        title=plain(setting),
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=min(columns, len(entries)),
    )


def _draw_line(
    ax: Axes,
    rows: list[Row],
    axis: str,
    places: dict[Any, float],
    name: str,
    label: str,
    style: str,
) -> None:
    values = defaultdict(list)
    for row in (row for row in rows if _is_number(row.get(name))):
        values[row[axis]].append(row[name])
    x = np.array(list(places.values()), dtype=np.float64)
    mean, low, high = (
        np.array([reduce(values.get(step, [np.nan])) for step in places])
        for reduce in (np.mean, np.min, np.max)
    )
    bars = np.maximum([mean - low, high - mean], 0)
    ax.errorbar(x, mean, bars, fmt=style, markersize=5, linewidth=1, label=label)
    if failed := [list(places).index(row[axis]) for row in rows if row["status"] != "ok"]:
        ax.plot(x[failed], mean[failed], "o", color="white", markersize=3, zorder=3)


def _scale_results(ax: Axes, values: list[float]) -> None:
    """A few huge values would flatten the rest, so then the axis is logarithmic on both sides."""
    sizes = np.abs(values)
    typical = np.median(sizes) if len(sizes) else 0
    if 0 < 20 * typical < sizes.max(initial=0):
        linear = 10 ** np.round(np.log10(typical))
        ax.set_yscale("symlog", linthresh=linear)
        ax.autoscale(axis="y")
        ax.set_ylabel(f"{ax.get_ylabel()}\n(logarithmic beyond {linear:g})")
        ax.yaxis.set_major_formatter("{x:g}")
    if min(values, default=0) < 0 < max(values):
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
