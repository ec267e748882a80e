"""The threshold report's tables, and how far each circuit is from the formula over the batch."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ksigma.runner.report import Section
from ksigma.runner.rows import Row, column, headed
from ksigma.runner.words import counted
from ksigma.studies.terms import defined

_THEORY = {"exponent": "exponent", "l2_empirical": "L2, histogram", "l2_lambert": "L2, Lambert W"}
_SAMPLED = re.compile(r"(; )?\w+ circuit: .*")
_TERMS = defined("σ", "θ", "overlap", "exponent", "L2")
_TERMS["θ"] += " A dash means that the circuit did not converge."
_TERMS["overlap"] += (
    " Only pixels that have a detector count, so for a sampled map the explorer's is lower."
)


def accuracy(rows: list[Row], circuits: Sequence[str]) -> dict[str, Any]:
    """Each circuit's signed bias, spread and share of unconverged runs, which count as well."""
    measured = [row for row in rows if row["sigma"] is not None]
    summary: dict[str, Any] = {}
    for name in circuits if measured else ():
        errors = column(measured, f"end_error_{name}")
        summary[f"{name}_bias"] = errors.mean()
        summary[f"{name}_spread"] = errors.std(ddof=1) if len(errors) > 1 else None
        summary[f"{name}_unconverged"] = np.isnan(column(measured, f"theta_{name}")).mean()
    if circuits:
        summary["unconverged"] = sum(row["status"] != "ok" for row in measured)
    return summary


def caveats(rows: list[Row], circuits: Sequence[str]) -> str:
    """Sentences for the report's opening, on circuits that sampled a map or did not converge."""
    measured, text = [row for row in rows if row["sigma"] is not None], ""
    for name in circuits:
        if failed := sum(row[f"theta_{name}"] is None for row in measured):
            text += (
                f" The {name} circuit did not converge on {counted(failed, 'input')}; its figures "
                "here include the values that it ended on."
            )
        if sampled := sum(f"{name} circuit: " in row["note"] for row in measured):
            text += f" The {name} circuit saw only a sample of {counted(sampled, 'map')}."
    return text


def tables(rows: list[Row], circuits: Sequence[str]) -> list[Section]:
    """The inputs that failed, and the thresholds of those that were measured."""
    rows = [row | {"note": _SAMPLED.sub("", row["note"])} for row in rows]  # the opening says it
    headings = {"source": "input", "sigma": "σ", "theta": "θ"}
    headings |= {f"theta_{name}": f"θ, {name}" for name in circuits}
    headings |= {f"iou_{name}": f"overlap, {name}" for name in circuits}
    headings |= _THEORY | {"note": "note"}
    used = {key: heading for key, heading in headings.items() if any(row[key] for row in rows)}
    measured, order = [row for row in rows if row["sigma"] is not None], ""
    if circuits and len(measured) > 1:
        measured.sort(key=lambda row: -max(abs(row[f"end_error_{name}"]) for name in circuits))
        order = "The inputs on which a circuit was furthest from the formula come first."
    good = headed(measured, used)
    bad = [{"input": r["source"], "reason": r["status"]} for r in rows if r["status"] != "ok"]
    terms = {term: x for term, x in _TERMS.items() if any(term in h for h in used.values())}
    both = Section("Inputs that failed", rows=bad), Section("Thresholds", order, good, terms=terms)
    return [table for table in both if table.rows]
