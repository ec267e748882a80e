"""The words, tables and figure of the report on people's thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.intervals import Interval
from ksigma.analysis.saliency.observers import LEVEL_NAMES, ObserverFit
from ksigma.analysis.saliency.published import PERCENTILES, published_thresholds
from ksigma.runner.figures import plain_log_ticks, render
from ksigma.runner.report import Section
from ksigma.runner.rows import Row
from ksigma.studies.terms import defined
from ksigma.words import bracketed, counted, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TERMS = defined("σ", "L2") | {
    "ratio": "The threshold divided by the predictor, as a geometric mean over images.",
    "scatter": "The standard deviation of that ratio's natural log; 0.1 is about 10%.",
    "correlation": "Between the logs of the threshold and the predictor.",
    "shuffled": "The correlation that contrast alone gives: the median and central 95% when "
    "predictor / σ is shuffled among the images.",
    "partial": "The correlation that is left when σ is held fixed. There is none for a predictor "
    "that is a multiple of σ.",
    "p": "The share of shuffles that give a partial correlation at least as high.",
}
_STATISTICS = {
    "k": "k, the threshold / σ",
    "slope": "slope of the threshold on σ",
    "linear_r": "r of that straight line",
} | {f"partial_{name}": f"partial correlation with {shown}" for name, shown in LEVEL_NAMES.items()}


def opening(fit: ObserverFit, sources: Sequence[str], summary: Row, guessing: list[Row]) -> str:
    """Who chose what, their k, whether L2 adds to σ, and the image that fits worst."""
    who = ("simulated observer",) if summary["simulated"] else ("person", "people")
    task = "one of three percentile maps" if guessing else "a threshold"
    text = (
        f"{counted(summary['observers'], *who)} chose {task} for "
        f"{counted(summary['images'], 'image')}, in {counted(summary['choices'], 'answer')}."
    )
    if summary["repeated"]:
        text += f" Left out as saved twice or later redone: {counted(summary['repeated'], 'row')}."
    if summary["skipped"]:
        text += f" Left out as incomplete: {counted(summary['skipped'], 'row')}."

    sigma, paper = fit.predictors["sigma"], published_thresholds()
    k, ratios = fit.agreements["sigma"].ratio, fit.consensus / sigma
    worst = int(np.nanargmax(np.abs(np.log(ratios / k.estimate))))
    text += (
        f" Their threshold is {k.estimate:.2f} times σ, the size of a typical response (a "
        f"geometric mean; 95% interval {k.low:.2f} to {k.high:.2f}). The image that departs most "
        f"is {sources[worst]}, at {ratios[worst]:.2f} σ. The people in Alvarez, Park & Choe (2025) "
        f"chose a median of {paper.theta_over_sigma:.2f} σ."
    )
    chance = {row["statistic"]: row for row in guessing}
    if own := chance.get("k"):
        text += (
            f" Choosing among the maps at random gives {own['random']:.2f} σ (95% range "
            f"{own['random_low']:.2f} to {own['random_high']:.2f})."
        )
    if (l2 := fit.agreements.get("l2_empirical")) and l2.partial:
        text += (
            "\n\nL2 is a different quantity, computed from the image alone: the level beyond which "
            "responses are more common than a Gaussian predicts. Its median here is "
            f"{np.nanmedian((fit.predictors['l2_empirical'] / sigma)[ratios > 0]):.2f} σ. "
        )
        if own := chance.get("partial_l2_empirical"):
            follows = own["p"] < 0.05 and own["people"] > own["random"]
            claim = "higher maps were chosen where L2 is higher"
            figures = f"{number(own['people'])}, against {_spell(_range(own))} by chance"
        else:
            follows = l2.partial.low > 0
            claim, figures = "the chosen threshold rises with L2", _spell(l2.partial)
        doubt = "" if follows else "these answers do not show that "
        text += f"Among images of equal σ, {doubt}{claim} (partial correlation {figures})."
    return text


def agreement_section(fit: ObserverFit, subject: str) -> Section:
    """The fit in words, a table and a figure. `subject` names the thresholds, in the plural."""
    own = fit.agreements["sigma"]
    sign = "−" if own.intercept < 0 else "+"
    text = (
        f"{subject} are {_spell(own.ratio)} times σ, and grow as σ to the power "
        f"{_spell(own.exponent)}. Brackets hold 95% intervals. The best straight line is "
        f"threshold = {own.slope:.3g} σ {sign} {abs(own.intercept):.3g}, with r = "
        f"{own.linear_r:.2f}.\n\nEvery level grows with the image's contrast, so a high "
        "correlation proves little. Only the partial correlation can show that a predictor "
        "tells more than σ does."
    )
    rows: list[Row] = [
        {"predictor": LEVEL_NAMES.get(name, name), "ratio": _spell(agreement.ratio)}
        | {"scatter": round(agreement.scatter, 2), "correlation": _spell(agreement.correlation)}
        | {"shuffled": _spell(agreement.partial and agreement.shuffled)}
        | {"partial": _spell(agreement.partial), "p": agreement.p_partial}
        | {"images": agreement.images}
        for name, agreement in fit.agreements.items()
    ]
    panels, caption = [("sigma", True)], f"{subject}, with one point for each image."
    if "l2_empirical" in fit.agreements:
        panels += [("l2_empirical", True), ("l2_empirical", False)]
        caption += (
            " The last panel divides both axes by σ: if the thresholds followed L2, its points "
            "would rise along the line."
        )
    picture = render(
        partial(_draw, fit, panels), "agreement", caption, size=(3.6 * len(panels), 3.3)
    )
    return Section(subject, text, rows, [picture], terms=_TERMS)


def guessing_section(guessing: list[Row]) -> Section:
    """People who chose among three maps, beside simulated people who never look."""
    text = (
        "The three maps of an image were cut at percentiles of its own responses, so their "
        "thresholds follow σ whichever is chosen. The study was therefore simulated 999 times "
        "with every answer drawn at random. A value within the random range says nothing about "
        "people. For the partial correlations, each simulated observer picks each map as often "
        "as the real one did, so that a mere liking for one percentile does not count."
    )
    rows = [
        {
            "statistic": _STATISTICS[row["statistic"]],
            "chosen": number(row["people"]),
            "at random": _spell(_range(row)),
            "p": row["p"],
        }
        for row in guessing
    ]
    terms = {
        "at random": "The median of the simulated studies, and the range of the central 95%.",
        "p": "How often a simulated study is as extreme as the real one, on either side.",
    }
    return Section("Against choosing at random", text, rows, terms=terms)


def people_section(people: list[Row]) -> Section:
    """Each observer's factor, and the maps that they chose."""
    headings = {f"chose_{p}": f"{p}th" for p in PERCENTILES}
    rows = [{headings.get(name, name): x for name, x in person.items()} for person in people]
    terms = {"factor": "The observer's threshold as a multiple of everybody's consensus."}
    if headings.keys() <= people[0].keys():
        terms[", ".join(headings.values())] = "How often they chose the map of that percentile."
    return Section("Observers", rows=rows, terms=terms)


def _draw(fit: ObserverFit, panels: list[tuple[str, bool]], figure: Figure) -> None:
    for place, (name, scale) in enumerate(panels, start=1):
        ax = figure.add_subplot(1, len(panels), place)
        plain_log_ticks(fit.plot(ax, predictor=name, scale=scale))


def _range(row: Row) -> Interval:
    return Interval(row["random"], row["random_low"], row["random_high"])


def _spell(value: Interval | None) -> str:
    """Two decimals, or as many more as a small ratio needs."""
    if not value:
        return "–"
    return bracketed(*value, "#.3g" if value.low > 0 and value.high < 0.2 else ".2f")
