"""The report of ``ksigma attention fit-model``."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil
from typing import TYPE_CHECKING

from ksigma.runner.figures import Picture, plain, render
from ksigma.runner.report import Badge, Link, Section
from ksigma.runner.rows import Row
from ksigma.studies.attention.fit_report import P_FIT, fitted_to, in_order, limits, p_text
from ksigma.studies.attention.model.compare import ModelComparison
from ksigma.studies.attention.model.curves import panels
from ksigma.studies.attention.model.validation import APART
from ksigma.studies.attention.model.variant import Variant
from ksigma.studies.attention.table import GroupedTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEANINGS = {
    "attention_gain": "The gain at the centre of the attention field; 1 is no attention.",
    "attention_width": "The standard deviation of the attention field over space.",
    "attention_feature_width": "The standard deviation of the attention field over the feature.",
    "stimulation_width": "The standard deviation of the receptive field over space.",
    "stimulation_feature_width": "The standard deviation of the neuron's tuning to the feature.",
    "suppression_width": "The standard deviation of the suppressive pool over space.",
    "suppression_feature_width": "The standard deviation of the suppressive pool over the feature.",
    "sigma": "The semi-saturation constant σ, in the units of the stimulus drive.",
    "exponent": "The power to which the stimulus drive is raised.",
    "modulated_baseline": "What is added to the stimulus drive, where attention scales it.",
    "unmodulated_baseline": "What is added to the model's response.",
    "scale": "The rate, or the d′, for each unit of the model's response.",
    "lapse": "The share of choices that are guesses whatever the stimulus.",
}

_PANELS, _COLUMNS = 12, 4


def tally(best: Mapping[str, int], misfits: int) -> str:
    """The verdict on several groups, with any misfit first."""
    count = misfits + sum(best.values())
    wins = " and ".join(f"“{name}” in {n}" for name, n in best.items() if n)
    failed = (
        f"The best variant does not fit in {misfits} of {count} groups, and nothing is claimed "
    )
    sentences = (
        [failed + "there."] if misfits else [f"None of the {count} groups rejects the model."]
    )
    return " ".join([*sentences, *([f"The best variant is {wins}."] if wins else [])])


def opening(table: GroupedTable, summary: Row, abridged: bool) -> str:
    """What was fitted to what, and the verdict."""
    done = (
        "Reynolds and Heeger's normalization model of attention was "
        + fitted_to(table, summary["likelihood"])
        + "A variant is one choice of the parameters that are free, and of the conditions or "
        "neurons that share them."
        + " Only the first groups are shown in detail; the tables have them all."
        * abridged
    )
    return in_order(done, summary["verdict"], summary["misfits"])


def describe(variants: Mapping[str, Variant]) -> str:
    """A paragraph for each variant, on what it fits and what it holds."""
    paragraphs = []
    for name, variant in variants.items():
        parts = [f"`{each}`" for each in variant.free if each not in variant.separate]
        parts += [f"`{each}` by {' and '.join(by)}" for each, by in variant.separate.items() if by]
        fitted = {*variant.free, *variant.separate}
        held = [f"`{each}` at {v:g}" for each, v in variant.values.items() if each not in fitted]
        holds = f"; it holds {', '.join(held)}" if held else ""
        paragraphs.append(f"“{name}” frees {', '.join(parts) or 'only the scale'}{holds}.")
    return "\n\n".join(paragraphs)


def comparison(results: list[Row], variants: Mapping[str, Variant], folds: int) -> Section:
    """Each variant's goodness of fit and cross-validated score."""
    rows = []
    for row in results:
        entry: Row = {"Group": row["group"]} if "group" in row else {}
        entry |= {"Variant": row.get("variant"), "Finding": _finding(row)}
        entry |= {"p of fit": p_text(row.get("p_fit")), "Parameters": row.get("parameters")}
        if "excess" in row:
            entry["Held-out deviance"] = f"{row['held_out_deviance']:.1f}"
            entry["Excess"] = f"{row['excess']:.1f}"
        rows.append(entry)
    if not any("excess" in row for row in results):
        return Section("Goodness of fit", describe(variants), rows, terms={"p of fit": P_FIT})
    text = (
        f"{describe(variants)}\n\n"
        f"The data were dealt into {folds} parts, and each part was predicted from a fit to the "
        f"others. Two variants are told apart if their held-out deviances differ by more than "
        f"{APART:g}. The best is the simplest one that is not told apart from the lowest."
    )
    terms = {
        "p of fit": P_FIT,
        "Held-out deviance": "The misfit to the data that were left out. Lower is better.",
        "Excess": "The held-out deviance less the best variant's.",
    }
    return Section("The variants compared", text, rows, terms=terms)


def _finding(row: Row) -> Badge:
    if row["status"] != "ok":
        return Badge(row["status"], "no" if "variant" in row else "none")
    if row["best"]:
        return Badge("best" if "excess" in row else "not rejected", "yes")
    return Badge("worse", "no") if row["told_apart"] else Badge("not told apart", "unsure")


def group_sections(
    group: str, verdict: str, rows: list[Row], picture: Picture, level: float
) -> list[Section]:
    """One group's figure, and the estimates of its closest variant."""
    table = [
        {
            "Parameter": row["parameter"],
            "Estimate": row["estimate"],
            "Interval": limits(row["ci_low"], row["ci_high"]),
            "Not pinned down, because": row["undetermined"] or None,
        }
        for row in rows
    ]
    used = {row["parameter"].partition("[")[0] for row in rows}
    terms = {name: meaning for name, meaning in MEANINGS.items() if name in used}
    text = (
        f"The intervals have a level of {100 * level:g}%; 0 or ∞ is an end that the data leave "
        "open. Do not report an estimate that is not pinned down. `parameters.csv` also has the "
        "other variants."
    )
    ending = f": {group}" if group else ""
    return [
        Section(f"Data and fits{ending}", verdict if group else "", pictures=[picture]),
        Section(f"Estimates{ending}", text, table, terms=terms),
    ]


def circuits(count: int) -> Section:
    """How to run the fitted model as a circuit."""
    return Section(
        "The fitted model as a circuit",
        "Each file holds the best variant in one condition. `ksigma attention run "
        "scenes/scene-1.toml` runs it in closed form, as rate units and as spiking neurons.",
        links=[Link(f"scene-{n}.toml", f"scenes/scene-{n}.toml") for n in range(1, count + 1)],
    )


def draw(result: ModelComparison, name: str, response: str) -> Picture:
    """Every variant for one neuron, or the closest variant for each of the first neurons.

    `response` labels the axis of responses, unless it is empty.
    """
    count = len(panels(result.fit.layout)[0])
    shown = [(each, 0) for each in result.fits] if count == 1 else []
    shown = (shown or [(result.closest, panel) for panel in range(count)])[:_PANELS]
    columns = min(len(shown), _COLUMNS if len(shown) > 6 else 3)
    rows, (wide, tall) = ceil(len(shown) / columns), (3.0, 3.4) if columns > 3 else (4.0, 4.2)
    width, height = columns * wide + 0.15, rows * tall

    def draw(figure: Figure) -> None:
        for index, (variant, panel) in enumerate(shown):
            row, column = divmod(index, columns)
            left, bottom = 0.7 + column * wide, 0.5 + (rows - 1 - row) * tall
            top, below = (
                figure.add_axes((left / width, y / height, (wide - 0.8) / width, size / height))
                for y, size in ((bottom + 0.85, tall - 1.85), (bottom, 0.75))
            )
            fit = result.fits[variant]
            fit.plot(top, panel=panel)
            fit.plot(below, panel=panel, residuals=True)
            below.set_xlim(top.get_xlim())
            top.set_xlabel(top.get_xlabel(), visible=False)
            top.set_ylabel(plain(response) or top.get_ylabel())
            top.tick_params(labelbottom=False)
            title = plain(variant) + " (does not fit)" * fit.misfits
            top.set_title("\n".join(filter(None, [title, top.get_title()])), fontsize=9, y=1)
            if index and (legend := top.get_legend()):
                legend.remove()

    caption = (
        "Above are the means with their standard errors, and the fit. Below are the residuals, in "
        "standard deviations; about 95% lie in the grey band if the model is true. On a "
        "logarithmic axis, zero contrast is drawn left of the lowest other."
    )
    more = f" These are the first {_PANELS} of {count} panels." if count > _PANELS else ""
    return render(draw, name, caption + more, size=(width, height), layout="none")
