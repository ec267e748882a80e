"""The threshold report's tables, and how far each circuit is from the formula over the batch."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ksigma.runner.report import Section
from ksigma.runner.rows import Row, column, headed
from ksigma.studies.terms import defined
from ksigma.studies.threshold.looks import spelled
from ksigma.words import counted

_THEORY = {
    "sigma": "σ",
    "theta": "θ",
    "exponent": "exponent",
    "l2_empirical": "L2, histogram",
    "l2_lambert": "L2, Lambert W",
    "note": "note",
}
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
                f" The {spelled(name)} circuit did not converge on {counted(failed, 'input')}; its "
                "figures here include the values that it ended on."
            )
        if sampled := sum(f"{name} circuit: " in row["note"] for row in measured):
            text += (
                f" In {counted(sampled, 'map')}, the {spelled(name)} circuit had fewer cells than "
                "there are pixels, and saw an even sample of them."
            )
    return text


def tables(rows: list[Row], circuits: Sequence[str]) -> list[Section]:
    """The inputs that failed, and the thresholds of those that were measured."""
    rows = [row | {"note": _SAMPLED.sub("", row["note"])} for row in rows]  # the opening says it
    measured, order = [row for row in rows if row["sigma"] is not None], ""
    if circuits and len(measured) > 1:
        measured.sort(key=lambda row: -max(abs(row[f"end_error_{name}"]) for name in circuits))
        order = "The inputs on which a circuit was furthest from the formula come first."

    def table(title: str, text: str, headings: dict[str, str]) -> Section:
        used = {key: heading for key, heading in headings.items() if any(r[key] for r in rows)}
        terms = {term: x for term, x in _TERMS.items() if any(term in h for h in used.values())}
        return Section(title, text, headed(measured, {"source": "input"} | used), terms=terms)

    bad = [{"input": r["source"], "reason": r["status"]} for r in rows if r["status"] != "ok"]
    sections = [Section("Inputs that failed", rows=bad)]
    if circuits:
        headings = {"theta": "θ, formula"} | {
            f"{key}_{name}": f"{heading}, {spelled(name)}"
            for key, heading in (("theta", "θ"), ("iou", "overlap"))
            for name in circuits
        }
        sections.append(table("The circuits' thresholds", order, headings))
    sections.append(table("Thresholds", "", _THEORY))
    return [section for section in sections if section.rows]
