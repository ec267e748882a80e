"""From evidence to a verdict, and from an inconclusive verdict to the sample that would decide."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.intervals import Interval, confidence_interval
from ksigma.errors import NoResultError
from ksigma.studies.hypotheses.hypothesis import Evidence, Hypothesis, Rule, Verdict, known

if TYPE_CHECKING:
    from ksigma.studies.hypotheses.data import StudyData

LARGEST_SAMPLE = 10_000
"""A claim that this many units would not decide lies on the edge of its rule."""


@dataclass(frozen=True)
class Judgement:
    """The outcome for one hypothesis.

    `reason` says why there is no verdict either way. `needed` is about how many units in all
    would decide an inconclusive claim, and `command` is the call that would test it.
    """

    hypothesis: Hypothesis
    rule: Rule
    verdict: Verdict
    reason: str = ""
    evidence: Evidence | None = None
    interval: Interval | None = None
    controls: Mapping[str, Interval] = field(default_factory=dict)
    count: int = 0
    needed: int | None = None
    command: str = ""


def gather(tested: Hypothesis, data: StudyData) -> Evidence | str:
    """The evidence, or the reason why there is none."""
    try:
        gathered = tested.gather(data)
    except NoResultError as reason:
        return str(reason)
    return gathered if isinstance(gathered, Evidence) else Evidence(gathered)


def judge(tested: Hypothesis, rule: Rule, evidence: Evidence | str, confidence: float) -> Judgement:
    """Apply the rule to what `gather` returned."""
    if isinstance(evidence, str):
        return Judgement(tested, rule, "not tested", evidence)
    try:
        interval = evidence.interval(confidence)
    except NoResultError as missing:
        return Judgement(tested, rule, "not tested", str(missing))
    controls = {}
    for name in evidence.controls:
        with suppress(NoResultError):
            controls[name] = evidence.interval(confidence, name)
    count = len(known(evidence.values))
    verdict, reason, needed = rule.decide(interval, count), "", None
    if verdict == "inconclusive":
        needed = _units_needed(rule, evidence, interval, confidence)
        reason = _why_undecided(rule, evidence.unit, interval, count, needed)
    return Judgement(tested, rule, verdict, reason, evidence, interval, controls, count, needed)


def _why_undecided(
    rule: Rule, unit: str, interval: Interval, count: int, needed: int | None
) -> str:
    few = count < rule.fewest or (interval.low, interval.high) == (-math.inf, math.inf)
    cause = (
        f"there are too few {unit} ({count})"
        if few
        else "the interval reaches both inside and outside the claim's region"
    )
    if needed is None:
        return (
            f"{cause}; the estimate is so near the edge of the region that even "
            f"{LARGEST_SAMPLE:,} {unit} like these would not decide it"
        )
    more = f"{needed - count} more {unit.removesuffix('s') if needed - count == 1 else unit}"
    return f"{cause}; about {more} like these would decide it"


def _units_needed(
    rule: Rule, evidence: Evidence, interval: Interval, confidence: float
) -> int | None:
    """The smallest sample that gives a verdict, if it is distributed exactly as this one is.

    A real sample of that size falls on either side, so it decides in about half of all studies.
    """
    values = np.sort(known(evidence.values))
    size = len(values)
    while (size := max(math.ceil(1.08 * size), rule.fewest)) <= LARGEST_SAMPLE:
        if callable(evidence.statistic):  # only its width is known, which falls as 1/√n
            estimate, shrink = interval.estimate, math.sqrt(len(values) / size)
            larger = Interval(*(estimate + (end - estimate) * shrink for end in interval))
        else:
            alike = values[((np.arange(size) + 0.5) * len(values) / size).astype(int)]
            larger = confidence_interval(alike, evidence.statistic, confidence)
        if rule.decide(larger, size) != "inconclusive":
            return size
    return None
