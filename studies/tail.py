"""``ksigma tail``: whether a file's tail is heavy, and whether it is a power law."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from ksigma.analysis.tails.assess import TailTest, assess_tail, resample_count
from ksigma.analysis.tails.result import BEATEN_BELOW, REJECT_BELOW, TailAssessment
from ksigma.arrays import Floats
from ksigma.circuits.frontends.energy import Filters, orientation_energy
from ksigma.errors import InputError, ParameterError, naming
from ksigma.io.array_files import ARRAY_SUFFIXES
from ksigma.io.images import IMAGE_SUFFIXES, read_picture
from ksigma.io.regions import Region
from ksigma.io.values import Selection, read_responses
from ksigma.parameters import InputPath, Seed
from ksigma.runner.executor import Workers
from ksigma.runner.figures import GREY, RED, plain, plain_log_ticks, render
from ksigma.runner.progress import progress_bar
from ksigma.runner.report import Section
from ksigma.runner.runs import Run, start_run
from ksigma.studies.terms import TERMS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

_SUMMARY = ("heavy_tailed", "power_law", "xmin", "exponent", "exponent_low", "exponent_high", "p")
_PICTURE_OPTIONS = {"variable", "linearize", "keep_border"}
_TERMS = {
    "exponent α": "The power law's density falls as the value to the power of −α.",
    "start of the fit": "xmin: the smallest value that the power law is meant to describe.",
    "tail index ξ": TERMS["tail index ξ"] + " A power law has 1/(α − 1).",
    "distance from the fit": "The Kolmogorov–Smirnov distance: the largest gap between the share "
    "of the fitted values below some size, and the power law's share.",
    "decades": "How many powers of ten lie between the start of the fit and the largest value.",
    "excess kurtosis": "The fourth moment of all the values, less a Gaussian's.",
}
_COMPARISON_TERMS = {
    "log-likelihood ratio": "Above 0, the power law fits these values better. At 0, the best law "
    "of that family is a power law itself.",
    "p": f"The chance of such a ratio if neither law were better. One is called better at p < "
    f"{BEATEN_BELOW}. The test is Vuong's, or by resampling for the truncated power law.",
}


class TailSettings(Selection, TailTest):
    """The settings of `run_tail`: those of `Selection` and `TailTest`, and these.

    Attributes
    ----------
    file
        A table, an array or a picture.
    group
        A table's column that labels independent parts, such as neurons, to resample whole.
    front_end
        ``"energy"`` tests the file's V1 energy map, and ``"none"`` its values as they are. By
        default a picture gets the first, and an array or table the second.
    filters, linearize
        The filters of the energy, and whether a picture's sRGB gamma is undone before them.
    keep_border
        Count a constant frame or margin as part of the picture.
    seed
        Decides the resamples.
    """

    file: InputPath
    group: str | None = None
    front_end: Literal["auto", "energy", "none"] = "auto"
    linearize: bool = False
    keep_border: bool = False
    filters: Filters = Filters()
    seed: Seed = 0


def run_tail(
    settings: TailSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Test one file's tail, and write the run folder.

    Parameters
    ----------
    settings
        The file, and how to test it.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        Unused, since the resamples run on threads in this process.

    Returns
    -------
    Run
        Its one row has every number and the verdict; the table ``comparisons`` has the other laws.
    """
    values, groups, region, what = _read(settings)
    name = settings.file.name
    with start_run("tail", settings, out, [settings.file]) as run:
        count = resample_count(settings, np.ma.count(values))
        with naming(name), progress_bar("Resampling", count) as advance:
            tail = assess_tail(
                values, settings, groups=groups, rng=settings.seed, on_resample=advance
            )
        row = {"source": name, **tail.as_row(), "empty_cells": region.hidden, "note": region.note}
        comparisons = [
            {"law": c.law, "log_likelihood_ratio": c.ratio, "p": c.p, "favours": c.favours}
            | {"test": "nested, by resampling" if c.nested else "Vuong"}
            for c in tail.comparisons
        ]
        run.save_table("comparisons", comparisons)
        run.save_arrays("null", ks_distance=tail.goodness.null_distribution)
        opening = (
            f"This report asks two questions of the {tail.fit.count:,} {what} in {name}: whether "
            "very large ones are common, which is called a heavy tail, and whether they follow a "
            f"power law.{f' It {region.note}.' if region.note else ''}"
        )
        opening = "\n\n".join([opening, *tail.answers])
        counts = ("tail_count", "count", "zeros", "negatives", "empty_cells", "resampled")
        names = (*_SUMMARY, "p_error", "tail_index", *counts, *["note"] * bool(region.note))
        summary = {name: row[name] for name in (*names, "verdict")}
        quantity = settings.column or settings.variable or f"value in {name}"
        sections = _sections(tail, quantity if what == "values" else "orientation energy")
        return run.finish(f"The tail of {name}", [row], summary, sections, opening=opening)


def _read(settings: TailSettings) -> tuple[Floats, ArrayLike | None, Region, str]:
    """The values in their places, their groups, what was left out, and what they are."""
    suffix = settings.file.suffix.lower()
    picture = suffix in IMAGE_SUFFIXES and suffix not in ARRAY_SUFFIXES
    if settings.front_end == "energy" or (settings.front_end == "auto" and picture):
        if settings.group is not None:
            raise ParameterError("group names a table's column, so it does not apply to a picture")
        read = read_picture(settings.file, **settings.model_dump(include=_PICTURE_OPTIONS))
        energy = orientation_energy(read.image, settings.filters)
        return read.region.masked(energy), None, read.region, "orientation energies"
    if settings.linearize:
        raise ParameterError("linearize applies to pictures before the energy front end")
    values, region = read_responses(settings.file, settings)
    if settings.group is None:
        return region.masked(values), None, region, "values"
    table = settings.read_table(settings.file)
    labels, lines = (region.select(x) for x in (table.labels(settings.group), table.lines))
    if (labels == "").any():
        line = lines[labels == ""][0]
        raise InputError(f"{settings.file}, line {line} has no {settings.group}; fill it in")
    return values, labels, region, "values"


def _sections(tail: TailAssessment, quantity: str) -> list[Section]:
    caption = (
        "Above: the distribution and the density on logarithmic axes, where a power law is a "
        "straight line. Below left: the exponent that the largest values give (Hill's estimate), "
        "which stays level for a power law. Below right: the data's distance from their fit, among "
        "those of true power laws."
    )
    picture = render(partial(_draw, tail, quantity), "tail", caption, size=(10, 7), layout="none")
    comparisons = [
        {"other law": c.law, "better fit": c.favours, "log-likelihood ratio": c.ratio, "p": c.p}
        for c in tail.comparisons
    ]
    comparing = (
        f"Each law was fitted to the same {tail.fit.tail_count:,} values as the power law. A "
        "short range seldom tells two laws apart, even where the tail index does. Where the best "
        "Gaussian's tail is an exponential, those two rows are equal."
    )
    return [
        Section("What was tested", _method(tail), pictures=[picture]),
        Section("Estimates", rows=_estimates(tail), terms=_TERMS),
        Section("Other laws", comparing, comparisons, terms=_COMPARISON_TERMS),
    ]


def _method(tail: TailAssessment) -> str:
    fit, goodness = tail.fit, tail.goodness
    grid = f" They lie on a grid with a step of {fit.step:g}, so the law is discrete."
    skipped = fit.zeros + fit.negatives
    notes = (
        grid * fit.discrete
        + f" Both tests leave out the {skipped:,} values at or below zero." * bool(skipped)
    )
    failed = f" Another {goodness.failed} had no fit." if goodness.failed else ""
    units = (
        "Resampling drew single values, which treats them as independent."
        if tail.independent
        else f"To keep the dependence among the values, resampling drew {tail.resampled}. The "
        f"fitted values amount to {tail.tail_units:,.0f} independent ones of these."
    )
    return (
        f"The tail index looks at {tail.tail_index_values}. The power law is "
        f"fitted to a range of its own, which holds {fit.tail_count:,} values.{notes}\n\n"
        f"p = {goodness.p:.3g} ± {goodness.error:.2g} is the share of "
        f"{len(goodness.null_distribution):,} true power laws that lay as far from their own fit "
        f"as the data do, and p < {REJECT_BELOW} rules a power law out.{failed} {units}"
    )


def _estimates(tail: TailAssessment) -> list[dict[str, object]]:
    intervals = {
        "exponent α": (tail.fit.exponent, tail.exponent_interval),
        "start of the fit": (tail.fit.xmin, tail.xmin_interval),
        "tail index ξ": (tail.tail_index, tail.tail_index_interval),
    }
    rows: list[dict[str, object]] = [
        {
            "quantity": name,
            "estimate": value,
            "95% interval from": interval.low,
            "to": interval.high,
        }
        for name, (value, interval) in intervals.items()
    ]
    others = {
        "distance from the fit": tail.fit.ks_distance,
        "decades": tail.decades,
        "skewness": tail.skewness,
        "excess kurtosis": tail.kurtosis,
    }
    return rows + [{"quantity": name, "estimate": value} for name, value in others.items()]


def _draw(tail: TailAssessment, quantity: str, figure: Figure) -> None:
    margins = {"left": 0.08, "right": 0.98, "bottom": 0.08, "top": 0.97, "hspace": 0.25}
    survival, density, hill, null = figure.subplots(2, 2, gridspec_kw=margins).flat
    for ax in (tail.plot(survival), tail.plot_density(density), tail.plot_hill(hill)):
        plain_log_ticks(ax)
    for ax in (survival, density):
        ax.set_xlabel(plain(quantity))
    null.hist(tail.goodness.null_distribution, 30, color=GREY, label="resampled power laws")
    null.axvline(tail.fit.ks_distance, color=RED, label=f"the data: p = {tail.goodness.p:.3g}")
    null.set(xlabel="Kolmogorov–Smirnov distance from the fit", ylabel="resamples")
    null.locator_params("x", nbins=5)
    null.legend(loc="upper right", frameon=True, edgecolor="none")
