"""``ksigma attention fit``: contrast gain, response gain or a baseline shift, group by group."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

from ksigma.analysis.gain.curve import EFFECTS, FULLEST, SHARED
from ksigma.analysis.gain.data import label, order_conditions
from ksigma.analysis.gain.fit import fit_gain
from ksigma.analysis.gain.results import GainFit
from ksigma.errors import InputError, NoResultError, naming
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.figures import Picture
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, start_run
from ksigma.studies.attention import fit_report
from ksigma.studies.attention.fit_report import FINDINGS, MAX_PAGES, PER_PAGE
from ksigma.studies.attention.table import AttentionFitSettings, GroupedTable, read_groups

_ALONE = {"contrast_gain_alone": "contrast", "response_gain_alone": "response"}
_TESTS = ("p_contrast_gain", "p_response_gain", "p_any_gain", "p_baseline_shift")
_SCORES = ("parameters", "deviance", "aic", "bic", "criterion", "p_fit")
_RESERVED = {
    *("status", "condition", "comparison", "best", "closest", "responsive", "verdict"),
    *(effect + end for effect in (*EFFECTS, *_ALONE) for end in ("", "_low", "_high")),
    *(*_TESTS, *SHARED, *_SCORES, "observations", "likelihood", "dispersion"),
    *("model", "parameter", "estimate", "ci_low", "ci_high"),
}


@dataclass(frozen=True)
class _Page:
    """Some groups' rows of each table, and their plots."""

    tables: list[dict[str, list[Row]]]
    picture: Picture | None


def run_attention_fit(
    settings: AttentionFitSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Fit contrast gain, response gain and a baseline shift to each group of a table.

    Parameters
    ----------
    settings
        The table, its columns, and the options of the fit.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        The number of processes, or a Dask scheduler's address; by default one process a core.

    Returns
    -------
    Run
        Its ``results.csv`` has a row for each group and condition. ``models.csv`` compares the
        models, and ``parameters.csv`` has every estimate.
    """
    table = read_groups(settings)
    given = None if settings.reference is None else label(settings.reference)
    with naming(settings.table):
        reference = order_conditions(table.conditions, given)[0]
    batches = [
        (number, replace(table, groups=table.groups[start : start + PER_PAGE]))
        for number, start in enumerate(range(0, len(table.groups), PER_PAGE), 1)
    ]
    with start_run("attention fit", settings, out, [settings.table]) as run:
        fit_page = partial(_fit_page, settings.replace(reference=reference))
        pages = map_items(fit_page, batches, workers, "Fitting")
        groups = list(zip(table.groups, (t for page in pages for t in page.tables), strict=True))
        fitted = [(group, own["results"][0]) for group, own in groups if "models" in own]
        if not fitted:
            reason = groups[0][1]["results"][0]["status"]
            raise NoResultError(f"{settings.table}: nothing could be fitted; {reason}")

        def keyed(name: str) -> list[Row]:
            return [
                {group_column(column): value for column, value in group.key.items()} | row
                for group, own in groups
                for row in own.get(name, ())
            ]

        run.save_table("models", keyed("models"))
        run.save_table("parameters", keyed("parameters"))
        results = [(group, row) for group, own in groups for row in own["results"]]
        summary = {"verdict": fit_report.verdict(fitted, reference)} | _summary(
            table, reference, [row for _, row in fitted], [row for _, row in results]
        )
        pictures = [page.picture for page in pages if page.picture]
        return run.finish(
            "Contrast gain, response gain or a baseline shift?",
            keyed("results"),
            summary,
            fit_report.sections(results, pictures, reference, settings.level),
            opening=fit_report.opening(table, summary),
            failures=len(groups) - len(fitted),
        )


def group_column(name: str) -> str:
    """What the results call a `by` column: ``group_<name>`` if a result has that name."""
    return f"group_{name}" if name in _RESERVED else name


def _summary(table: GroupedTable, reference: str, groups: list[Row], results: list[Row]) -> Row:
    """`groups` has one row of each fitted group. No median or test takes in one that misfits."""
    best, sound = Counter(row["best"] for row in groups), [r for r in groups if r["status"] == "ok"]
    measured = [row for row in results if row["status"] == "ok" and row["responsive"]]
    summary: Row = {
        "misfits": best["none"],
        "groups": len(table.groups),
        "rows_used": table.rows,
        "rows_skipped": table.skipped,
        "reference": reference,
        "likelihood": " or ".join(sorted({row["likelihood"] for row in groups})),
        "unresponsive": sum(not row["responsive"] for row in groups),
        "best": {name: best[name] for name in FINDINGS},
    }
    for name in (*EFFECTS, *_ALONE):
        values = [row[name] for row in measured if row[name] is not None]
        summary[f"median_{name}"] = np.median(values) if values else None
    across = {test: _combine([row[test] for row in sound]) if sound else None for test in _TESTS}
    return summary | {"across_groups": across}


def _combine(p_values: list[float]) -> float:
    """Fisher's combined test: evidence too weak in each group may add up across them."""
    statistic = -2 * np.log(np.maximum(p_values, 1e-300)).sum()
    return float(special.chdtrc(2 * len(p_values), statistic))


def _fit_page(settings: AttentionFitSettings, batch: tuple[int, GroupedTable]) -> _Page:
    number, table = batch
    fits: list[GainFit | str] = []
    for group in table.groups:
        try:
            fit = fit_gain(
                group.numbers["contrast"],
                group.condition,
                group.numbers["response"],
                trials=group.numbers.get("trials"),
                duration=group.numbers.get("duration"),
                likelihood=table.likelihood_of(group),
                reference=settings.reference,
                chance=settings.chance,
                lapse=settings.lapse,
                level=settings.level,
            )
            fits.append(fit)
        except (InputError, NoResultError) as error:
            fits.append(str(error))
    picture = None
    if number <= MAX_PAGES:
        picture = fit_report.draw_page(number, table.groups, fits, settings.condition)
    return _Page([_tables(fit, settings.intervals == "all") for fit in fits], picture)


def _tables(fit: GainFit | str, all_intervals: bool) -> dict[str, list[Row]]:
    if isinstance(fit, str):
        return {"results": [{"status": fit}]}
    return {
        "results": [_result(fit, condition) for condition in fit.conditions[1:]],
        "models": [
            {"model": name, "best": name == fit.best} | {k: getattr(model, k) for k in _SCORES}
            for name, model in fit.models.items()
        ],
        "parameters": fit.estimates(fit.models if all_intervals else (FULLEST, fit.closest)),
    }


def _result(fit: GainFit, condition: str) -> Row:
    """A group that no model fits has no effects and no tests."""
    row: Row = {
        "status": "does not fit" if fit.best == "none" else "ok",
        "condition": condition,
        "comparison": f"{condition} relative to {fit.conditions[0]}",
    }
    row |= {name: getattr(fit, name) for name in ("best", "p_fit", "closest", "responsive")}
    effects = {name: fit.fullest.interval(name, condition) for name in EFFECTS}
    for name, model in _ALONE.items():
        effects[name] = fit.models[model].interval(name.removesuffix("_alone"), condition)
    numbers: Row = {
        name + end: value
        for name, interval in effects.items()
        for end, value in zip(("", "_low", "_high"), interval, strict=True)
    }
    if fit.best == "undecided" or fit.best.endswith("baseline"):  # no gain is then alone
        numbers |= {key: None for key in numbers if "_alone" in key}
    numbers |= {test: getattr(fit, test) for test in _TESTS}
    numbers |= {name: fit.fullest.estimate(name) for name in SHARED}
    row |= dict.fromkeys(numbers) if fit.best == "none" else numbers
    rest = ("observations", "likelihood", "dispersion", "verdict")
    return row | {name: getattr(fit, name) for name in rest}
