"""The report of ``ksigma attention fit``: its opening, figures and table."""

from __future__ import annotations

from collections import Counter
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.gain.curve import FULLEST, MAX_GAIN
from ksigma.analysis.gain.likelihood import MISFIT_LEVEL
from ksigma.analysis.gain.results import GAIN_LEVEL, GainFit
from ksigma.runner.figures import GREY, RED, Picture, plain, plain_log_ticks, render
from ksigma.runner.report import Badge, Section
from ksigma.runner.rows import Row
from ksigma.studies.attention.table import Group, GroupedTable
from ksigma.words import listed, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PER_PAGE, MAX_PAGES = 24, 20

FINDINGS = {
    "none": "no model fits",
    "neither": "no effect shown",
    "undecided": "gain or baseline, undecided",
    "baseline": "baseline shift",
    "contrast": "contrast gain",
    "response": "response gain",
    "both": "both gains",
    "contrast+baseline": "contrast gain and shift",
    "response+baseline": "response gain and shift",
    "both+baseline": "both gains and shift",
}
"""Each value of `best`, in words."""

P_FIT = (
    "The chance of so large a misfit if the model were true. Below "
    f"{MISFIT_LEVEL:g} the model does not fit. A dash means that the data cannot test it."
)

_COLUMNS = 6
_NOISE = {
    "binomial": "independent choices",
    "poisson": "Poisson counts",
    "quasi-poisson": "responses whose variance grows with their mean",
    "gaussian": "responses of constant variance",
}
_EFFECTS = {
    "contrast_gain": "The factor by which c50, the contrast of half the greatest response, falls. "
    "1 is no change.",
    "response_gain": "The factor by which the greatest response rises. 1 is no change.",
    "baseline_shift": "What is added at every contrast, in the units of the response, or in d′ "
    "for choices. 0 is no change.",
}


def limits(low: float, high: float) -> str:
    """An interval, for a report."""
    return f"{number(low, '.3g')} to {number(high, '.3g')}"


def p_text(p_value: float | None) -> str | None:
    """A p-value, for a report's table."""
    return None if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def in_order(done: str, found: str, misfits: int) -> str:
    """An opening says what was done and then what was found, after a warning of any misfit."""
    warning = "The best model does not fit all of these data.\n\n" * bool(misfits)
    return f"{warning}{done}\n\n{found}"


def group_name(key: dict[str, str]) -> str:
    """A group as people would name it."""
    return ", ".join(f"{column} {value}" for column, value in key.items())


def verdict(groups: list[tuple[Group, Row]], reference: str) -> str:
    """What came out, with any misfit first. Each group comes with its first row of results."""
    if len(groups) == 1:
        return str(groups[0][1]["verdict"])
    counts, count = Counter(row["best"] for _, row in groups), len(groups)
    found = [
        f"“{words}” in {counts[n]}" for n, words in FINDINGS.items() if counts[n] and n != "none"
    ]
    text = "If the table mixes stimuli or sessions, separate them with `--by`."
    if found:
        text = f"Relative to “{reference}”, the finding is {listed(found)} of {count} groups."
    if flat := sum(not row["responsive"] for _, row in groups):
        text += f" In {flat} of them, the response does not rise with contrast."
    if not counts["none"]:
        return text
    group, row = min((each for each in groups if each[1]["best"] == "none"), key=_p_fit)
    relation = "" if row["p_fit"] < 0.001 else "= "
    return (
        f"The best model does not fit in {counts['none']} of {count} groups, and no gain is "
        f"claimed for them; by chance alone, about {MISFIT_LEVEL * count:.1g} would fail. The "
        f"worst is {group_name(group.key)} (p {relation}{p_text(row['p_fit'])}). {text}"
    )


def _p_fit(entry: tuple[Group, Row]) -> float:
    return float(entry[1]["p_fit"])


def fitted_to(table: GroupedTable, likelihood: str) -> str:
    """The end of a sentence on what was fitted, and one on the rows that were left out."""
    noise = " or ".join(_NOISE[name] for name in likelihood.split(" or "))
    text = f"fitted to {table.rows:,} rows of {table.name}, which were taken to be {noise}. "
    if table.totals:
        lines = ", ".join(map(str, table.totals))
        text += f"Sums or means of the other rows were left out, on these lines: {lines}. "
    return text + f"{table.skipped:,} rows with an empty cell were skipped. " * bool(table.skipped)


def opening(table: GroupedTable, summary: Row) -> str:
    """What was fitted to what, and the verdict."""
    done = (
        "Contrast-response functions were "
        + fitted_to(table, summary["likelihood"])
        + "Eight models were compared. They let attention move the curve along the contrast axis "
        "(contrast gain), scale it (response gain) and raise it as a whole (baseline shift), in "
        "every combination."
    )
    if columns := list(table.groups[0].key):
        done += f" A group is one combination of {', '.join(columns)}, and is fitted on its own."
    text, across = summary["verdict"], summary["across_groups"]
    if summary["groups"] > 1 and across["p_any_gain"] is not None:
        shown = "show a" if across["p_any_gain"] < GAIN_LEVEL else "show no"
        text += (
            "\n\nTaken together by Fisher's method, the groups that fit {shown} gain beyond a "
            "baseline shift (p = {p_any_gain:.2g}). With the other effects left free, p is "
            "{p_contrast_gain:.2g} for contrast gain, {p_response_gain:.2g} for response gain and "
            "{p_baseline_shift:.2g} for a baseline shift."
        ).format(shown=shown, **across)
    return in_order(done, text, summary["misfits"])


def sections(
    results: list[tuple[Group, Row]], pages: list[Picture], reference: str, level: float
) -> list[Section]:
    """The table of effects, the gains across groups if there are several, and the curves."""
    text = (
        f"Every effect is relative to the reference condition, “{reference}”. The three effects "
        f"come from the model that frees them all, with {100 * level:g}% profile-likelihood "
        "intervals in brackets; 0 or ∞ is an end that the data leave open. “No effect shown” "
        "does not mean that there is none. Groups that no model fits are listed first."
    )
    ordered = sorted(results, key=lambda each: each[1].get("best") != "none")
    terms = {"p of fit": P_FIT} | {_heading(name): meaning for name, meaning in _EFFECTS.items()}
    parts = [Section("Effects of attention", text, [_entry(*e) for e in ordered], terms=terms)]
    measured = [row for _, row in results if row.get("responsive") and row["status"] == "ok"]
    if len(measured) > 1:
        parts.insert(0, Section("Gains across groups", pictures=[_draw_gains(measured, reference)]))
    limit = f"These are the first {MAX_PAGES * PER_PAGE} groups." if len(pages) == MAX_PAGES else ""
    curves = Section("Data and fits", limit, pictures=pages)
    return [*parts, curves] if len(results) <= PER_PAGE else [*parts[:-1], curves, parts[-1]]


def _heading(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _entry(group: Group, row: Row) -> Row:
    entry: Row = {"Group": ", ".join(group.key.values())} if group.key else {}
    if "best" not in row:
        return entry | {"Finding": Badge(row["status"], "none")}
    best = row["best"]
    unsure = best in ("neither", "undecided")
    badge = Badge(FINDINGS[best], "no" if best == "none" else "unsure" if unsure else "yes")
    entry |= {"Finding": badge, "p of fit": p_text(row["p_fit"]), "Comparison": row["comparison"]}
    for name in _EFFECTS if best != "none" else ():
        bounds = limits(row[f"{name}_low"], row[f"{name}_high"])
        entry[_heading(name)] = f"{row[name]:.3g} ({bounds})"
    return entry


def draw_page(page: int, groups: list[Group], fits: list[GainFit | str], condition: str) -> Picture:
    """A panel for each group. The legend is headed by the `condition` column's name."""
    columns = min(len(groups), _COLUMNS if len(groups) > 9 else 3)
    rows, (wide, tall) = ceil(len(groups) / columns), (2.1, 2.0) if columns > 3 else (3.9, 3.2)
    width, height = columns * wide + 0.3, rows * tall + 0.2

    def draw(figure: Figure) -> None:
        legends = set()
        for index, (group, fit) in enumerate(zip(groups, fits, strict=True)):
            row, column = divmod(index, columns)
            box = 0.7 + column * wide, 0.5 + (rows - 1 - row) * tall, wide - 0.5, tall - 0.75
            ax = figure.add_axes(tuple(np.divide(box, (width, height, width, height))))
            title = plain(", ".join(group.key.values())[: round(14 * wide)])
            if isinstance(fit, str):
                ax.set_axis_off()
                ax.set_title(f"{title}\nno fit", fontsize=8, y=1)
                continue
            fit.plot(ax, model=FULLEST, legend=fit.conditions not in legends)
            if legend := ax.get_legend():
                legend.set_title(plain(condition[:20]))
                legend.get_title().set_fontsize(8)
            legends.add(fit.conditions)
            plain_log_ticks(ax)
            ax.locator_params(axis="y", nbins=3)
            flat = fit.best == "neither" and not fit.responsive
            finding = "no rise with contrast" if flat else FINDINGS[fit.best]
            colour = RED if fit.best == "none" else "black"
            ax.set_title(f"{title}\n{finding}".strip(), fontsize=8, y=1, color=colour)
            # Labels left to place themselves measure every tick, on each of the two renderings.
            ax.xaxis.set_label_coords(0.5, -0.27 / box[3])
            ax.yaxis.set_label_coords(-0.45 / box[2], 0.5)
            ax.set_xlabel(ax.get_xlabel() if index + columns >= len(groups) else "")
            ax.set_ylabel(ax.get_ylabel() if column == 0 else "")

    by = f" Titles give {', '.join(groups[0].key)}." if groups[0].key else ""
    caption = f"Means with standard errors, and the model that frees all three effects.{by}"
    if any((group.numbers["contrast"] == 0).any() for group in groups):
        caption += " Squares are at zero contrast, and are drawn left of the lowest other."
    return render(draw, f"fits-{page}", caption, size=(width, height), layout="none")


def _draw_gains(rows: list[Row], reference: str) -> Picture:
    def draw(figure: Figure) -> None:
        ax = figure.add_axes((0.12, 0.13, 0.84, 0.83))
        for model, words in FINDINGS.items():
            own = [row for row in rows if row["best"] == model]
            gains = ([row[gain] for row in own] for gain in ("contrast_gain", "response_gain"))
            if own:
                ax.plot(*gains, "o", markersize=4, label=f"{words} ({len(own)})")
        ax.update_datalim([(0.5, 0.5), (2, 2)])  # small gains should look small
        ax.axhline(1, color=GREY, lw=0.5)
        ax.axvline(1, color=GREY, lw=0.5)
        ax.set(xscale="log", yscale="log", xlabel="Contrast gain", ylabel="Response gain")
        ax.legend(title="Finding")
        plain_log_ticks(ax)

    caption = (
        f"The two gains, relative to “{reference}”, of each group that responds to contrast and "
        "that a model fits. Their errors are opposed, so noise alone spreads the points along a "
        f"falling line. A gain of {MAX_GAIN:g} is at the end of the range that was searched."
    )
    return render(draw, "gains", caption, size=(5.5, 4.2), layout="none")
