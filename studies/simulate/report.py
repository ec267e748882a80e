"""The report of a simulation: each level against the formula, the stages, and an animation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from ksigma.circuits.frontends.stages import EnergyStage
from ksigma.circuits.simulation import BLANK
from ksigma.io.recordings.recording import Recording
from ksigma.io.recordings.simulations import read_simulation
from ksigma.runner.figures import BLUE, RED, plain, plain_log_ticks, render
from ksigma.runner.report import Section, render_template
from ksigma.runner.rows import Row, column, known_values, where
from ksigma.studies.firing import firing_section
from ksigma.studies.simulate.measure import ONSET, Task, is_early
from ksigma.studies.simulate.settings import SimulateSettings
from ksigma.studies.terms import TERMS, defined
from ksigma.words import counted, sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PLAYER = Path(__file__).with_name("player.html")
_COLOURS = {"formula": "0.15", "rate": BLUE, "spiking": RED}
_TERMS = {
    "level": "The formula gives each frame's steady state. The rate and the spiking network run "
    "from rest through all frames, are never told when a frame changes, and are read as each ends.",
    **defined("σ", "θ"),
    "error": "How far a level's θ lies from the formula's on the same frame. With local pools it "
    "is the median over the pixels, and with no threshold stage it is the largest difference in "
    "the last stage's output, as a share of that output's peak.",
    "overlap": TERMS["overlap"] + " It is `iou` in results.csv. On a large picture the spiking "
    "level has fewer cells than pixels, and the overlap is taken where the cells are; "
    "`iou_picture` is that over all pixels.",
}


def summarize(settings: SimulateSettings, rows: Sequence[Row]) -> dict[str, Any]:
    """The number of inputs, and each level's frames and its agreement with the formula."""
    summary: dict[str, Any] = {"sources": len({row["source"] for row in rows})}
    for level in settings.levels:
        own = where(rows, level=level)
        summary[level] = {"frames": sum(row["status"] in ("ok", BLANK) for row in own)}
        errors, overlaps = (known_values(own, name) for name in ("error", "iou"))
        if level != "formula" and len(errors):
            summary[level] |= {
                "median_error": np.median(np.abs(errors)),
                "error_95": np.percentile(np.abs(errors), 95),
                "worst_error": np.abs(errors).max(),
                "median_iou": np.median(overlaps) if len(overlaps) else None,
            }
    return summary


def opening(settings: SimulateSettings, rows: Sequence[Row], summary: dict[str, Any]) -> str:
    """What was run, on what, and what came out."""
    first, count = summary[settings.levels[0]]["frames"], summary["sources"]
    inputs = rows[0]["source"] if count == 1 else f"{count} inputs"
    inputs = "eye movements over " * bool(settings.eye_movements) + inputs
    stages = f"`{' → '.join(stage.name for stage in settings.model.stages)}`"
    frames = counted(first, "frame")
    text = f"A model of V1 with the stages {stages} was shown {inputs}, {frames} in all."
    if any(isinstance(stage, EnergyStage) for stage in settings.model.stages):
        text += " The energy is the squared output of oriented edge filters."
    if len(shares := known_values(where(rows, level=settings.levels[0]), "salient_fraction")):
        assert settings.model.threshold
        local = " around that pixel" * bool(settings.model.threshold.pool_width)
        text += (
            " The model marks a pixel as salient if its response is above the threshold θ = "
            f"{settings.model.threshold.k:g}σ, where σ is the root mean square of the responses"
            f"{local}. In the median frame, {np.median(shares):.0%} of the pixels were salient.\n\n"
        )
    what = "θ" if settings.model.threshold else "output"
    for level in settings.levels:
        if "median_error" in summary[level]:
            worst = _worst(where(rows, level=level))
            text += (
                f" The {level} network's {what} differed from the formula's by "
                f"{_percent(summary[level]['median_error'])} at the median, and at worst by "
                f"{_departure(worst['error'])}, on {_place(worst)}."
            )
            later = [row for row in where(rows, level=level) if row["error"] and not is_early(row)]
            if is_early(worst) and later:
                text += (
                    f" That was while it rose from rest; after the first {ONSET:g} s of a movie, "
                    f"the worst was {_percent(abs(_worst(later)['error']))}."
                )
    if failed := _failed(rows):
        text += f" There is no result for {len(failed):,} of the rows; the reasons are below."
    return text


def agreement(
    settings: SimulateSettings, rows: Sequence[Row], summary: dict[str, Any]
) -> list[Section]:
    """The table and the figure of all inputs together, and the rows that failed."""
    compared = [level for level in settings.levels if "median_error" in summary[level]]
    table = [
        {
            "level": level,
            "frames": summary[level]["frames"],
            "median error": _percent(summary[level]["median_error"]),
            "95th percentile": _percent(summary[level]["error_95"]),
            "worst": _percent(summary[level]["worst_error"]),
            "median overlap": summary[level]["median_iou"],
        }
        for level in compared
    ]
    pictures = []
    if compared and settings.model.threshold and len(where(rows, level=compared[0])) > 1:
        caption = (
            "Each point is one frame. On the grey line a network equals the formula. Open markers "
            f"are frames of the first {ONSET:g} s, in which the network rises from rest."
        )
        draw = partial(_draw_agreement, {level: where(rows, level=level) for level in compared})
        pictures.append(render(draw, "agreement", caption, size=(10, 3.2)))
    failed = [{n: row[n] for n in ("source", "level", "frame", "status")} for row in _failed(rows)]
    sections = [
        Section("The networks against the formula", "", table, pictures, terms=_TERMS),
        Section("Rows with no result", rows=failed),
    ]
    return [section for section in sections if section.rows]


def portrait(settings: SimulateSettings, done: list[tuple[Task, Row]], folder: Path) -> Section:
    """One input: what each stage does to it, θ over time, and the animation."""
    arrays = {}
    for task, _ in done:
        with np.load(folder / f"{task.arrays}.npz") as stored:
            arrays[task.level] = dict(stored)
    task, result = done[0]
    movie, first = len(result["rows"]) > 1, arrays[task.level]
    shape = first["map_0"].shape
    columns = len(settings.model.stages) + 1
    height = len(done) * (min(10 / columns * shape[0] / shape[1], 2.6) + 0.3)
    timed = settings.model.threshold and (movie or len(done) > 1 or task.level != "formula")

    def draw(figure: Figure) -> None:
        grid = figure.add_gridspec(1 + bool(timed), height_ratios=[height, *[2.2] * bool(timed)])
        maps = grid[0].subgridspec(len(done), columns).subplots(squeeze=False)
        for axes, (level, own) in zip(maps, arrays.items(), strict=True):
            _draw_stages(axes, settings, level, own)
        if timed:
            _draw_course(figure.add_subplot(grid[1]), settings, done, arrays)

    shown = f"frame {first['still']}" if movie else "the picture"
    caption = (
        f"What each stage makes of {shown}. "
        "Responses are averaged over their channels, and shown from 0 (black) to their 99.5th "
        "percentile."
        + " In the salient map, salient pixels are black."
        * bool(settings.model.threshold)
    ) + " Below is the threshold over time." * bool(timed)
    size = (10, height + 2.4 * bool(timed))
    picture = render(draw, f"input-{task.number + 1:04d}", caption, size=size)
    films = {level: own for level, own in arrays.items() if "film" in own}
    player = render_template(_PLAYER, films=films, step=result["step"]) if films else Markup()
    note = max((result["rows"][-1]["note"] for _, result in done), key=len)
    text = "Each row of the figure follows the stimulus through the stages at one level."
    text += note and f" {sentence(note)}"
    return Section(task.clip.source.label, text, pictures=[picture], html=player)


def firing(task: Task, folder: Path) -> tuple[Section, list[Row]]:
    """How each population fired in one task of the spiking level, and the table of that."""
    label = task.clip.source.label
    with np.load(folder / f"{task.arrays}.npz") as stored:
        names = stored["populations"].tolist()
        probed = (name for name in names if f"time of {name}" in stored)
        voltages = {n: (stored[f"time of {n}"], stored[f"millivolts of {n}"]) for n in probed}
    spikes = {
        name: read_simulation(Recording(file=folder, source=label, population=name), folder)
        for name in names
    }
    subject = f"These are the cells of the spiking level, shown {label} for up to a second"
    return firing_section("How the cells fire", subject, "firing", spikes, voltages)


def _draw_stages(axes: Any, settings: SimulateSettings, level: str, arrays: dict[str, Any]) -> None:
    names = ["stimulus", *(stage.name for stage in settings.model.stages)]
    for number, (ax, name) in enumerate(zip(axes, names, strict=True)):
        if (values := arrays.get(f"map_{number}")) is None:  # the stage gave no result
            ax.set_axis_off()
            continue
        if number == 0:
            ax.imshow(values, cmap="gray")
        elif number == len(names) - 1 and settings.model.threshold:
            ax.imshow(values, cmap="gray_r", vmin=0, vmax=1)
            name = "salient map"
        else:
            top = np.percentile(np.nan_to_num(values), 99.5)
            ax.imshow(values, cmap="magma", vmin=0, vmax=max(top, 1e-30))
        ax.set(xticks=[], yticks=[], ylabel="" if number else level)
        ax.spines[:].set(visible=True, color="0.8")
        if ax.get_subplotspec().is_first_row():
            ax.set_title(plain(name))


def _draw_course(
    ax: Axes, settings: SimulateSettings, done: list[tuple[Task, Row]], arrays: dict[Any, Any]
) -> None:
    assert settings.model.threshold
    rows, step = done[0][1]["rows"], done[0][1]["step"]
    if np.isfinite(exact := column(rows, "theta_formula")).any():
        edges = step * np.arange(len(rows) + 1)
        ax.stairs(exact, edges, baseline=None, color=_COLOURS["formula"], label="formula", zorder=3)
    for task, result in done:
        style: dict[str, Any] = {"color": _COLOURS[task.level], "label": task.level}
        own, rows = arrays[task.level], result["rows"]
        if "trace_sigma" in own and len(rows) <= 500:
            ax.plot(own["trace_time"], settings.model.threshold.k * own["trace_sigma"], **style)
        elif task.level != "formula":
            marker = "o" if len(rows) < 100 else ""
            times, thetas = column(rows, "time") + step, column(rows, "theta")
            ax.plot(times, thetas, marker=marker, markersize=3, linewidth=1, **style)
    top = ax.get_ylim()[1]
    if np.nan_to_num(exact).any() and top > 2.5 * np.nanmax(exact):
        ax.set_title(f"An overshoot to {ax.dataLim.y1:.2g} is cut off.", loc="left", fontsize=8)
        top = 2.5 * float(np.nanmax(exact))
    label = "mean " * bool(settings.model.threshold.pool_width) + "threshold θ"
    ax.set(xlabel="time (s)", ylabel=label, ylim=(0, top))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _draw_agreement(levels: dict[Any, list[Row]], figure: Figure) -> None:
    left, middle, right = figure.subplots(1, 3)
    for (level, rows), early in product(reversed(levels.items()), (True, False)):
        rows = [
            row for row in rows if row["theta_formula"] and row["theta"] and is_early(row) == early
        ]
        exact, style = column(rows, "theta_formula"), {"markersize": 3.5, "alpha": 0.7}
        marks: dict[str, Any] = style | {"color": _COLOURS[level], "label": level}
        if early:
            marks |= {"fillstyle": "none", "label": f"_ {level}, from rest"}
        left.loglog(exact, column(rows, "theta"), "o", **marks)
        middle.semilogx(exact, 100 * column(rows, "error"), "o", **marks)
        right.semilogx(exact, column(rows, "iou"), "o", **marks)
    if max(map(abs, middle.get_ylim())) > 50:
        middle.set_yscale("symlog", linthresh=10, linscale=2)
        middle.yaxis.set_major_formatter("{x:g}")
    ends = left.get_xlim()
    names = "the network's θ", "error of θ (%)", "overlap of the salient maps"
    for ax, line, name in zip((left, middle, right), (ends, (0, 0), (1, 1)), names, strict=True):
        ax.plot(ends, line, color="0.6", linewidth=0.8, zorder=0, label="_ equality")
        ax.set(xlabel="the formula's θ", ylabel=name)
        plain_log_ticks(ax)
    left.legend()


def _failed(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["status"] not in ("ok", BLANK)]


def _worst(rows: Sequence[Row]) -> Row:
    return rows[int(np.nanargmax(np.abs(column(rows, "error"))))]


def _place(row: Row) -> str:
    named = row["frame"] or is_early(row)
    return f"frame {row['frame']} of {row['source']}" if named else str(row["source"])


def _departure(error: float) -> str:
    return f"a factor of {1 + error:.2g}" if error >= 1 else _percent(abs(error))


def _percent(share: float) -> str:
    return "under 0.001%" if share < 1e-5 else f"{100 * share:.{2 if share < 1 else 4}g}%"
