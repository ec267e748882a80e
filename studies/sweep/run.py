"""``ksigma sweep``: any command over a grid of settings and seeds, as one tidy table."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.parameters import InputPath, Parameters, Seed
from ksigma.runner.executor import Workers
from ksigma.runner.report import Link, Section, display, flatten
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, open_run, start_run
from ksigma.runner.storage import to_json
from ksigma.studies.commands import find_command
from ksigma.studies.sweep.plots import choose_panels, describe_ranges, heading, plot_sweep
from ksigma.words import counted

MAX_CELLS = 100_000


class SweepSettings(Parameters):
    """The settings of `run_sweep`.

    Attributes
    ----------
    command
        Such as ``"threshold"`` or ``"attention run"``.
    settings
        That command's settings, the same in every run.
    grid
        A list of values for each setting that varies, by its dotted name; a number picks an
        item of a list, as in ``scene.stimuli.0.width``. Every combination is run. The name
        ``case`` sets nothing: as the first, its values are names for the steps of `linked`.
    linked
        Further settings that change in step with the grid's first, each with as many values.
    seeds
        Each combination runs once for each.
    plot
        The entries of the command's summary to plot; by default up to six that vary. A name
        with a star, such as ``"*_bias"``, draws all that match in one panel.
    labels
        The words on an axis, by the name of its setting or its entry in `plot`.
    folder
        Where relative paths start; by default the working directory.
    """

    command: str
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    linked: dict[str, list[Any]] = Field(default_factory=dict)
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0,)
    plot: tuple[str, ...] = ()
    labels: dict[str, str] = Field(default_factory=dict)
    folder: InputPath = Field(default_factory=Path.cwd)

    @field_validator("grid", "linked", "labels", mode="before")
    @classmethod
    def _join_dotted_names(cls, grid: Any) -> Any:
        """TOML reads ``a.b = [1]`` as a table within a table."""
        return dict(flatten(grid)) if isinstance(grid, Mapping) else grid

    def cells(self) -> list[tuple[Row, Parameters]]:
        """Each run's varied values and its settings, all checked before anything runs."""
        kind = find_command(self.command)[0]
        if kind is SweepSettings:
            raise ParameterError("a sweep cannot sweep sweeps; add to its grid")
        if "seed" in self.grid | self.linked | self.settings:
            raise ParameterError("give a sweep's seeds as `seeds`, a list at the top of its config")
        steps = len(next(iter(self.grid.values()), ()))
        for name, values in self.linked.items():
            if len(values) != steps or name in self.grid:
                raise ParameterError(
                    f"linked.{name} must be a setting outside the grid, with as many values as "
                    f"the grid's first has ({steps})"
                )
        axes = self.grid | {"seed": list(self.seeds)}
        if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
            raise ParameterError(f"the grid has {count:,} cells, past the limit of {MAX_CELLS:,}")
        cells = []
        for place in itertools.product(*(range(len(values)) for values in axes.values())):
            varied = {name: axes[name][index] for name, index in zip(axes, place, strict=True)}
            varied |= {name: values[place[0]] for name, values in self.linked.items()}
            fields = copy.deepcopy(self.settings)
            for name, value in varied.items():
                if name != "case":
                    _set(fields, name, value)
            with chdir(self.folder):
                cells.append((varied, kind(**fields)))
        return cells


def run_sweep(
    settings: SweepSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Run a command once for each point of the grid and each seed, and gather the summaries.

    Each run keeps its own folder under ``cells/``, so a stopped sweep resumes. A circuit that
    does not converge is a result of the experiment, and not a failure of the sweep.

    Parameters
    ----------
    settings
        The command, its settings, and the grid.
    out, workers
        As in `run_threshold`. Each worker does one run at a time.

    Returns
    -------
    Run
        The finished sweep, whose table ``results`` has a row for each run.
    """
    cells = settings.cells()
    inputs = dict.fromkeys(path for _, cell in cells for path in _paths(cell.model_dump()))
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist")
    with start_run("sweep", settings, out, inputs) as run:
        items = [(run.folder / "cells" / f"{n:05d}", cell) for n, (_, cell) in enumerate(cells)]
        outcomes = run.map(
            partial(_run_cell, settings.command),
            items,
            workers,
            "Runs",
            failed=lambda _, reason: {"status": reason},
        )
        rows = []
        for number, ((varied, _), outcome) in enumerate(zip(cells, outcomes, strict=True)):
            plain = {n: to_json(x) if isinstance(x, list | dict) else x for n, x in varied.items()}
            measured = {f"{n}_result" if n in plain else n: x for n, x in outcome.items()}
            rows.append({"cell": number, **plain, **measured})
        failures = sum(row["status"] != "ok" for row in rows)
        summary = {"command": settings.command, "cells": len(rows), "ok": len(rows) - failures}
        title, opening, sections = _report(settings, rows, run.folder)
        return run.finish(title, rows, summary, sections, opening=opening, failures=failures)


def _report(
    settings: SweepSettings, rows: list[Row], folder: Path
) -> tuple[str, str, list[Section]]:
    """The title, the opening and the sections."""
    axes, labels = list(settings.grid) or ["seed"], settings.labels
    panels = choose_panels(rows, [*axes, *settings.linked], settings.plot)
    varied = " and ".join(f"the {labels[name]}" if name in labels else name for name in axes)
    opening = (
        f"This sweep ran `ksigma {settings.command}` {counted(len(rows), 'time')}, varying "
        f"{varied}, with {counted(len(settings.seeds), 'seed')} at each point."
        + describe_ranges(rows, axes[0], panels, labels)
    )
    if failures := sum(row["status"] != "ok" for row in rows):
        opening += f" Something failed in {counted(failures, 'run')}."
    worst = max(rows, key=lambda row: row.get("unconverged") or 0)
    if worst.get("unconverged"):
        opening += (
            f" Circuits converged least often at {display(worst[axes[0]])}, where one or more did "
            f"not on {worst['unconverged']} of {counted(worst['images'], 'input')}."
        )
    text, pictures = plot_sweep(rows, axes, panels, settings.plot, labels)
    names = [*axes, "seed", "status", *itertools.chain(*panels.values())]
    shown = [
        {"run": _link(folder, row["cell"])}
        | {heading(n, panels, labels): row.get(n) for n in names}
        for row in rows
    ]
    note = "Each run's number links to its own report. `results.csv` has all of its summary."
    sections = [Section("Plots", text, pictures=pictures), Section("Runs", note, shown)]
    return f"A sweep of {labels.get(axes[0], settings.command)}", opening, sections


def _link(folder: Path, number: int) -> Link | int:
    report = f"cells/{number:05d}/report.html"
    return Link(str(number), report) if (folder / report).exists() else number


def _run_cell(command: str, item: tuple[Path, Parameters]) -> Row:
    folder, settings = item
    try:
        run = open_run(folder) if (folder / "run.json").exists() else None
        if run is None or not run.finished:
            run = find_command(command)[1](settings, out=folder, workers=1)
    except (InputError, NoResultError, ParameterError) as reason:
        return {"status": str(reason)}
    summary = {n: x for n, x in flatten(run.summary) if not isinstance(x, list) and n != "seed"}
    failed = run.failures - run.summary.get("unconverged", 0)  # those count in the summary
    return {"status": "", **summary} | {
        "status": f"{counted(failed, 'item')} failed" if failed else "ok"
    }


def _set(fields: Any, name: str, value: Any) -> None:
    *sections, last = parts = name.split(".")
    try:
        for part in sections:
            fields = fields[int(part)] if isinstance(fields, list) else fields.setdefault(part, {})
        fields[int(last) if isinstance(fields, list) else last] = copy.deepcopy(value)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise ParameterError(
            f"grid.{name}: the settings have no such place under {parts[0]}"
        ) from None


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths(item)
