"""``ksigma attention fit-model``: the full model's variants, fitted to each group of a table."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ksigma.circuits.attention.design import Design
from ksigma.errors import InputError, NoResultError
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.figures import Picture, printable
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, start_run
from ksigma.runner.storage import write_whole
from ksigma.studies.attention.fit_report import group_name
from ksigma.studies.attention.model import report
from ksigma.studies.attention.model.compare import (
    ModelComparison,
    fit_normalization,
    separating_columns,
)
from ksigma.studies.attention.model.variant import Columns, Variant
from ksigma.studies.attention.table import GroupedTable, TableSettings, read_groups

Folds = Annotated[int, Field(ge=2, le=50)]
Variants = Annotated[dict[str, Variant], Field(min_length=1)]

_DRAWN = 12  # groups that have figures and scene files


class AttentionModelSettings(TableSettings):
    """A table, its experiment, and the variants to fit. See `TableSettings` for the rest.

    Attributes
    ----------
    design, variants, neuron, folds
        As in `fit_normalization`. Groups that `by` sets apart share nothing, whereas the neurons
        of one group share every parameter that is not separate.
    """

    design: Design
    variants: Variants
    neuron: Columns = ()
    folds: Folds = 5


@dataclass(frozen=True)
class _Outcome:
    """One group's rows of each table, its verdict, its figure and the text of its scene files."""

    tables: dict[str, list[Row]]
    verdict: str = ""
    likelihood: str = ""
    picture: Picture | None = None
    scenes: tuple[str, ...] = ()


def run_attention_model(
    settings: AttentionModelSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Fit variants of the full normalization model to a table, and compare them.

    Parameters
    ----------
    settings
        The table, the design and the variants.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        The number of processes, or a Dask scheduler's address; by default one process a core.

    Returns
    -------
    Run
        Its ``results.csv`` has a row for each group and variant, ``parameters.csv`` the estimates,
        and ``fits.csv`` the means, fits and residuals. ``scenes/`` has the best variant as files
        for ``ksigma attention run``.
    """
    labelled = dict.fromkeys([*settings.neuron, *separating_columns(settings.variants)])
    table = read_groups(settings, settings.design.columns(), labelled)
    seen = {name.casefold() for name in table.conditions}
    if lost := [name for name in settings.design.conditions if name.casefold() not in seen]:
        raise InputError(
            f"{settings.table} has no complete row of the condition {lost[0]!r}, only of "
            f"{table.conditions}; fill in its empty cells, or take it out of the design"
        )
    items = list(enumerate((replace(table, groups=[group]) for group in table.groups), 1))
    with start_run("attention fit-model", settings, out, [settings.table]) as run:
        outcomes = map_items(partial(_fit_group, settings), items, workers, "Fitting")
        groups = list(zip(table.groups, outcomes, strict=True))
        fitted = [(group, each) for group, each in groups if each.verdict]
        if not fitted:
            reason = outcomes[0].tables["results"][0]["status"]
            raise NoResultError(f"{settings.table}: nothing could be fitted; {reason}")

        def keyed(name: str) -> list[Row]:
            return [
                ({"group": group_name(group.key)} if group.key else {}) | row
                for group, each in groups
                for row in each.tables.get(name, ())
            ]

        run.save_table("parameters", keyed("parameters"))
        run.save_table("fits", keyed("fits"))
        scenes = [text for each in outcomes for text in each.scenes]
        for number, text in enumerate(scenes, 1):
            write_whole(run.folder / "scenes" / f"scene-{number}.toml", text)

        results = keyed("results")
        best = {
            name: sum(row.get("best", False) for row in results if row.get("variant") == name)
            for name in settings.variants
        }
        misfits = len(fitted) - sum(best.values())
        summary: Row = {
            "verdict": fitted[0][1].verdict if len(groups) == 1 else report.tally(best, misfits),
            "misfits": misfits,
            "groups": len(groups),
            "rows_used": table.rows,
            "rows_skipped": table.skipped,
            "likelihood": " or ".join(sorted({each.likelihood for _, each in fitted})),
            "best": best,
        }
        sections = [report.comparison(results, settings.variants, settings.folds)]
        for group, each in fitted:
            if each.picture:
                shown = group_name(group.key), each.verdict, each.tables["closest"], each.picture
                sections += report.group_sections(*shown, settings.level)
        return run.finish(
            "The full normalization model, fitted",
            results,
            summary,
            [*sections, *([report.circuits(len(scenes))] if scenes else [])],
            opening=report.opening(table, summary, len(groups) > _DRAWN),
            failures=len(groups) - len(fitted),
        )


def _fit_group(settings: AttentionModelSettings, item: tuple[int, GroupedTable]) -> _Outcome:
    number, table = item
    (group,), roles = table.groups, settings.numeric_columns
    data = {roles[role]: values for role, values in group.numbers.items()}
    try:
        result = fit_normalization(
            {**data, **group.others, settings.condition: group.condition},
            settings.design,
            settings.variants,
            condition=settings.condition,
            response=settings.response,
            trials=settings.trials,
            duration=settings.duration,
            neuron=settings.neuron,
            likelihood=table.likelihood_of(group),
            chance=settings.chance,
            level=settings.level,
            folds=settings.folds,
            seed=settings.seed,
        )
    except (InputError, NoResultError) as error:
        return _Outcome({"results": [{"status": str(error)}]})
    fits = result.fits.items()
    tables = {
        "results": result.columns(),
        "closest": result.fit.columns(),
        "parameters": [{"variant": name} | row for name, fit in fits for row in fit.columns()],
        "fits": [{"variant": name} | row for name, fit in fits for row in fit.points()],
    }
    outcome = _Outcome(tables, result.verdict, result.fit.likelihood)
    if number > _DRAWN:
        return outcome
    scenes = () if result.fit.misfits else _scene_files(settings, result, group_name(group.key))
    label = f"{settings.response} a second" if settings.duration else settings.response
    picture = report.draw(result, f"fits-{number}", label * (outcome.likelihood != "binomial"))
    return replace(outcome, picture=picture, scenes=scenes)


def _scene_files(
    settings: AttentionModelSettings, result: ModelComparison, group: str
) -> tuple[str, ...]:
    """For each condition, a config of `attention run` for the cell with the greatest response."""
    fit, layout, files = result.fit, result.fit.layout, []
    ranked = sorted(fit.points(), key=lambda cell: cell["fitted"])
    for condition, cell in sorted({cell[settings.condition]: cell for cell in ranked}.items()):
        row = {name: cell[name] for name in layout.labels | layout.numbers}
        scene, (_, theta, x) = fit.scene(condition, **row), layout.design.recorded(condition, **row)
        lines = [
            "# ksigma attention run FILE",
            f"# {printable(', '.join(filter(None, [result.closest, group, group_name(row)])))}",
            f"# The fit is {fit.value('scale', **row):.6g} times this neuron's response.",
            f"record = {_toml({'x': x, 'theta': theta})}\n\n[scene]",
        ]
        described = scene.model_dump(exclude_none=True)
        files.append("\n".join([*lines, *(f"{k} = {_toml(v)}" for k, v in described.items()), ""]))
    return tuple(files)


def _toml(value: object) -> str:
    """A scene's part as inline TOML, whose numbers, truth values and plain words are JSON's."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, tuple):
        return "[" + "".join(f"\n  {_toml(item)}," for item in value) + "\n]"
    return json.dumps(value)
