"""The report of ``ksigma attention plan``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ksigma.arrays import Floats
from ksigma.runner.figures import GREY, Picture, plain, render
from ksigma.runner.report import Link, Section
from ksigma.runner.rows import Row
from ksigma.studies.attention.model.curves import draw_curves
from ksigma.studies.attention.model.report import describe
from ksigma.studies.attention.model.validation import APART
from ksigma.studies.attention.model.variant import Predictor, Variant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KINDS = {
    "counts": "Poisson spike counts",
    "rates": "rates with normal noise",
    "choices": "choices",
}


def verdict(true: str, rival: str, summary: Row, rows: list[Row], power: float, most: int) -> str:
    """How many trials are enough, or why none are."""
    if summary["trials_per_point"]:
        return (
            "{trials_per_point:,} trials of each of the {points} data points, {trials_in_all:,} in "
            "all, tell “{true}” from “{rival}” in {power:.0%} of the simulated experiments, where "
            "{asked:.0%} was asked for."
        ).format(asked=power, true=true, rival=rival, **summary)
    if rows:
        return (
            f"No simulated number of trials tells “{true}” from “{rival}” in {power:.0%} of the "
            f"experiments; {rows[-1]['trials_per_point']:,} of each point do so in "
            f"{rows[-1]['power']:.0%}."
        )
    return (
        f"This design cannot tell “{true}” from “{rival}”: the rival imitates the truth so closely "
        f"that about {most:,} trials of each point would be too few. Change the design or, if the "
        "rival contains the truth as a special case, let the larger variant generate the data."
    )


def opening(verdict: str, variants: Mapping[str, Variant], data: str, simulations: int) -> str:
    """What was simulated, and the verdict."""
    return (
        f"Two variants of the normalization model of attention were compared on {_KINDS[data]} "
        f"that the first one generated. {' '.join(describe(variants).split())} A data point is "
        f"one stimulus in one condition. At each number of trials, {simulations} experiments were "
        f"simulated, and the variants were compared by cross-validation.\n\n{verdict} Real data "
        "are usually noisier, so take any such number as a minimum."
    )


def sections(
    predictor: Predictor, means: Mapping[str, Floats], rows: list[Row], power: float
) -> list[Section]:
    """The power at each number of trials, and where the two variants differ."""
    differences = Section(
        "Where the variants differ",
        "Trials are best spent on the points where the rival's best imitation is furthest off.",
        pictures=[_draw_difference(predictor, means)],
        links=[Link("One simulated experiment", "simulated.csv")],
    )
    if not rows:
        return [differences]
    table = [
        {
            "Trials of each point": row["trials_per_point"],
            "Told apart": "{power:.0%} ({power_low:.0%} to {power_high:.0%})".format(**row),
            "Truth picked": f"{row['truth_picked']:.0%}",
            "Trials in all": row["trials_in_all"],
        }
        for row in rows
    ]
    terms = {
        "Told apart": "The share of experiments in which the true variant predicted held-out data "
        f"better by more than {APART:g} in deviance, with its 95% interval. This is the power.",
        "Truth picked": "The share in which it was named the best, by any margin.",
    }
    return [Section("Power", "", table, [_draw_power(rows, power)], terms=terms), differences]


def _draw_power(rows: list[Row], power: float) -> Picture:
    keys = "trials_per_point", "power", "power_low", "power_high", "truth_picked"
    trials, apart, low, high, picked = np.array([[row[key] for key in keys] for row in rows]).T

    def draw(figure: Figure) -> None:
        ax = figure.add_axes((0.13, 0.14, 0.84, 0.82))
        ax.plot(trials, apart, "o-", label="told apart")
        ax.vlines(trials, low, high, lw=0.8)
        ax.plot(trials, picked, "s--", label="truth picked")
        ax.axhline(power, color=GREY, lw=0.6, label="power asked for")
        ax.set(xlabel="Trials of each data point", ylabel="Share of experiments", ylim=(0, 1.03))
        ax.set_xlim(left=0)
        ax.legend(loc="lower right")

    caption = "Power against the number of trials, with 95% intervals."
    return render(draw, "power", caption, size=(5.5, 3.6), layout="none")


def _draw_difference(predictor: Predictor, means: Mapping[str, Floats]) -> Picture:
    (true, truth), (rival, imitation) = means.items()
    cells = [
        predictor.layout.row(cell)
        | {"observed": truth[cell], "standard_error": 0, "fitted": imitation[cell], "residual": 0}
        for cell in range(len(truth))
    ]

    def draw(figure: Figure) -> None:
        ax = figure.add_axes((0.13, 0.14, 0.84, 0.74))
        draw_curves(ax, predictor, cells, None, 0, residuals=False)
        title = plain(f"Points: {true}. Lines: {rival}.")
        ax.set_title(f"{title}\n{ax.get_title()}".strip())

    caption = (
        "The true means, and the rival as it is fitted to them without noise. Any zero contrast "
        "is drawn left of the lowest other."
    )
    return render(draw, "difference", caption, size=(5.5, 3.9), layout="none")
