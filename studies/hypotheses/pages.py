"""The study's report and ``results.csv``: the table of verdicts, and a section for each claim."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.intervals import Interval
from ksigma.arrays import Floats
from ksigma.runner.figures import BLUE, GREEN, GREY, plain, plain_log_ticks, render
from ksigma.runner.report import Badge, Link, Section
from ksigma.runner.rows import Row
from ksigma.studies.hypotheses.catalogue import TOPICS
from ksigma.studies.hypotheses.hypothesis import Evidence, Hypothesis, known
from ksigma.studies.hypotheses.image_claims import ALVAREZ, STRICTER
from ksigma.studies.hypotheses.settings import StudySettings
from ksigma.studies.hypotheses.verdicts import Judgement
from ksigma.studies.terms import defined
from ksigma.words import bracketed, counted, listed, number, sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BADGES = {
    "supported": Badge("supported", "yes"),
    "not supported": Badge("not supported", "no"),
    "inconclusive": Badge("inconclusive", "unsure"),
    "not tested": Badge("not tested", "none"),
}
_TERMS = defined("σ", "L2", "tail index ξ") | {
    "θ": "A threshold above which a response is salient. People's θ is the one that they chose.",
    "estimate": "The measured quantity, with its confidence interval in brackets.",
    "phase-scrambled": "A control in the sections below: the image with its spectrum kept and its "
    "edges destroyed.",
    "rule": "Where the quantity has to lie for the claim to hold.",
    "sample": "How many independent images, seeds, scenes or networks the estimate rests on.",
}


def as_row(judged: Judgement) -> Row:
    """An unbounded end of an interval is left empty."""
    ends = judged.interval or [np.nan] * 3
    estimate, low, high = (x if np.isfinite(x) else None for x in ends)
    return {
        "hypothesis": judged.hypothesis.name,
        "verdict": judged.verdict,
        "estimate": estimate,
        "ci_low": low,
        "ci_high": high,
        "rule": str(judged.rule),
        "n": judged.count,
        "unit": judged.evidence.unit if judged.evidence else "",
        "quantity": _quantity(judged.evidence) if judged.evidence else "",
        "controls": "; ".join(f"{name}: {spell(x)}" for name, x in judged.controls.items()),
        "reason": judged.reason,
        "more_needed": judged.needed and judged.needed - judged.count if judged.reason else 0,
        "command": judged.command,
        "claim": judged.hypothesis.claim,
        "source": judged.hypothesis.source,
    }


def spell(interval: Interval) -> str:
    """An estimate with its interval in brackets."""
    if np.isinf(interval[1:]).all():
        return f"{number(interval.estimate, '.3g')} (too few for an interval)"
    return bracketed(*interval, ".3g")


def opening(judgements: Sequence[Judgement], settings: StudySettings, inputs: int) -> str:
    """What was tested, on what, and how it came out."""
    kind = "images" if settings.takes_pictures else "maps of responses"
    given = f"{inputs} {kind if settings.inputs else 'bundled photographs'}"
    claims = "one claim" if len(judgements) == 1 else f"{len(judgements)} claims"
    text = f"This study looked at {claims}, with {given} as its input: {_tally(judgements)}."
    stated = [judged for judged in judgements if judged.hypothesis.source == ALVAREZ]
    stricter = [judged for judged in judgements if judged.hypothesis.source == STRICTER]
    if stated and stricter:
        text += (
            f" Of {len(stated)} claims of {ALVAREZ}, as they state them, {_tally(stated)}. Of "
            f"{len(stricter)} stricter versions that ksigma adds, {_tally(stricter)}."
        )
    if failed := [f"“{j.hypothesis.claim}”" for j in judgements if j.verdict == "not supported"]:
        text += f"\n\nNot supported: {'; '.join(failed)}."
    if any(judged.verdict == "inconclusive" and judged.command for judged in judgements):
        text += " An inconclusive claim's section says how much more data would decide it."
    return text


def overview(judgements: Sequence[Judgement], error_rate: float, level: float) -> list[Section]:
    """How to read the verdicts, and then a table of them for each topic."""
    topics = {claim.name: topic for topic, claims in TOPICS.items() for claim in claims}
    tables: dict[str, list[Row]] = {}
    for judged in judgements:
        tested, badge = judged.hypothesis, _BADGES[judged.verdict]
        tables.setdefault(topics.get(tested.name, "Your own claims"), []).append(
            {
                "claim": Link(sentence(tested.claim), f"#{_anchor(tested)}"),
                "verdict": Badge(badge.text, badge.tone, f"#{_anchor(tested)}"),
                "whose claim": tested.source.partition(";")[0],
                "estimate": spell(judged.interval) if judged.interval else "",
                "rule": str(judged.rule),
                "quantity": _quantity(judged.evidence) if judged.evidence else "",
                "sample": f"{judged.count} {judged.evidence.unit}" if judged.evidence else "",
            }
        )
    text = (
        "Each claim puts one quantity in a region, which the run recorded before it read any data. "
        "The claim is supported if the quantity's confidence interval lies inside that region, "
        "and not supported if it lies outside. It is inconclusive if the interval crosses the "
        "edge, and not tested if there were no data for it.\n\n"
        f"Intervals are at {level:.2%}, so that the chance of any wrong verdict in the study is at "
        f"most {100 * error_rate:g}% (Bonferroni's correction). A verdict holds for these inputs "
        "and settings. Where they differ from the authors', it does not disprove their claim."
    )
    sections = [Section(topic, rows=rows) for topic, rows in tables.items()]
    return [Section("How to read the verdicts", text, terms=_TERMS), *sections]


def as_section(judged: Judgement, confidence: float) -> Section:
    """The claim, the rule, the estimate, the controls and the figure."""
    tested, evidence = judged.hypothesis, judged.evidence
    section = partial(
        Section,
        tested.claim,
        label=tested.name,
        anchor=_anchor(tested),
        badge=_BADGES[judged.verdict],
    )
    paragraphs = []
    if evidence and judged.interval:
        paragraphs += [_measured(judged, evidence, judged.interval), evidence.note]
    if judged.reason:
        paragraphs.append(sentence(f"It is {judged.verdict}: {judged.reason}"))
    if judged.command:
        paragraphs.append(f"To test it{' further' if evidence else ''}, run `{judged.command}`")
    source = f" Source: {tested.source}." if tested.source else ""
    text = "\n\n".join(
        [*paragraphs, f"In configs and results.csv it is called `{tested.name}`.{source}"]
    )
    if evidence is None or judged.interval is None:
        return section(text)
    caption = f"The claim's region is shaded, and bars are {confidence:.2%} confidence intervals."
    if evidence.statistic in ("mean", "median"):
        caption += f" Diamonds are the {evidence.statistic}, and dots are single {evidence.unit}."
    size = 10, 2.9 if evidence.draw else 1.1 + 0.45 * (1 + len(judged.controls))
    draw = partial(_draw, judged, evidence, judged.interval)
    picture = render(draw, tested.name, caption, size=size, layout="none")
    return section(text, evidence.rows, [picture])


def _anchor(tested: Hypothesis) -> str:
    return f"claim-{tested.name}"


def _tally(judgements: Sequence[Judgement]) -> str:
    counts: Counter[str] = Counter(judged.verdict for judged in judgements)
    return listed(
        f"{counted(counts[verdict], 'is', 'are')} {verdict}"
        for verdict in _BADGES
        if counts[verdict]
    )


def _measured(judged: Judgement, evidence: Evidence, interval: Interval) -> str:
    text = (
        f"Measured: {_quantity(evidence)}. The claim needs it {judged.rule}. Over "
        f"{judged.count} {evidence.unit} it is {spell(interval)}."
    )
    if missing := np.size(evidence.values) - judged.count:
        text += f" {missing} more gave no value."
    if judged.controls:
        controls = "; ".join(f"{name}, {spell(x)}" for name, x in judged.controls.items())
        text += f" For comparison: {controls}."
    return text


def _quantity(evidence: Evidence) -> str:
    if evidence.statistic == "proportion":
        return f"share of {evidence.unit} in which {evidence.quantity}"
    return (
        evidence.quantity
        if callable(evidence.statistic)
        else f"{evidence.quantity}, {evidence.statistic} over {evidence.unit}"
    )


def _draw(judged: Judgement, evidence: Evidence, interval: Interval, figure: Figure) -> None:
    bottom = 0.55 / figure.get_figheight()
    ax = figure.add_axes((0.16, bottom, 0.43 if evidence.draw else 0.81, 0.97 - bottom))
    rows = [(None, interval), *judged.controls.items()]
    shown = [end for end in judged.rule.region if np.isfinite(end)]
    for place, (name, (estimate, low, high)) in enumerate(rows):
        colour, label = (BLUE, "measured") if name is None else (GREY, plain(name))
        if evidence.statistic in ("mean", "median"):
            values = known(evidence.values if name is None else evidence.controls[name])[:500]
            jitter = np.random.default_rng(0).uniform(0.12, 0.34, len(values))
            dots: Row = {
                "alpha": 0.5,
                "markersize": 3,
                "mew": 0,
                "label": f"_ {label}: {evidence.unit}",
            }
            ax.plot(values, place + jitter, "o", color=colour, **dots)
            shown += values.tolist()
        ax.plot(
            [low, high], [place, place], color=colour, linewidth=2, label=f"_ {label}: interval"
        )
        ax.plot(estimate, place, "D", color=colour, markersize=5, label=f"_ {label}: estimate")
        shown += [estimate, low, high]
    _scale(ax, np.array(shown), judged.rule.region)
    names = ["measured", *(textwrap.fill(plain(name), 22) for name in judged.controls)]
    ax.set_yticks(range(len(rows)), names)
    ax.set(ylim=(len(rows) - 0.45, -0.4), xlabel=plain(evidence.quantity))
    if evidence.draw:
        evidence.draw(figure.add_axes((0.68, bottom, 0.3, 0.97 - bottom)))


def _scale(ax: Axes, shown: Floats, region: tuple[float, float]) -> None:
    """Take in the data and the rule, on a log axis if they span decades; shade the region."""
    shown = shown[np.isfinite(shown)]
    positive = shown[shown > 0]
    if (
        shown.min() >= 0
        and positive.size
        and region[0] != 0 != region[1]
        and positive.max() > 50 * np.quantile(positive, 0.2)
    ):
        ax.set_xscale("log")
        low, high = positive.min() / 2, positive.max() * 2
    else:
        margin = 0.06 * (np.ptp(shown) or 1)
        low, high = shown.min() - margin, shown.max() + margin
    ax.axvspan(max(region[0], low), min(region[1], high), color=GREEN, alpha=0.13, linewidth=0)
    ax.set_xlim(low, high)
    plain_log_ticks(ax)
