"""Across the images of a threshold run: the summary, the report's opening and its first figure."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.analysis.saliency.published import published_thresholds
from ksigma.arrays import Floats
from ksigma.runner.figures import GREY, RED, plain_log_ticks, render
from ksigma.runner.report import Section
from ksigma.runner.rows import Row, column, columns_of
from ksigma.studies.terms import defined
from ksigma.studies.threshold.looks import COLOURS, spelled
from ksigma.words import counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def summarize(rows: list[Row]) -> dict[str, Any]:
    """Medians over the images that have each number, and each circuit's worst error."""
    sigma, l2, lambert = (column(rows, name) for name in ("sigma", "l2_empirical", "l2_lambert"))
    summary: Row = {
        "images": len(rows),
        "ok": sum(row["status"] == "ok" for row in rows),
        "k": _median(column(rows, "k")),
        "salient_fraction": _median(column(rows, "salient_fraction")),
        "l2_over_sigma": _median(l2 / sigma),
        "lambert_solved": np.count_nonzero(np.isfinite(lambert)),
        "lambert_error": _median(np.abs(lambert / l2 - 1)),
    }
    for name, errors in _circuit_errors(rows).items():
        summary[f"{name}_error"] = _median(np.abs(errors))
        summary[f"{name}_worst_error"] = np.nanmax(np.abs(errors))
        summary[f"{name}_iou"] = _median(column(rows, f"end_iou_{name}"))
    return summary


def opening(rows: list[Row], summary: dict[str, Any], sigma: str) -> str:
    """What was measured, on what, and what came out. `sigma` says what σ is."""
    count, typical = summary["images"], " in the median input" * (summary["images"] > 1)
    text = (
        f"This run measured the saliency threshold θ = kσ of {counted(count, 'input')}, "
        f"where σ is {sigma}. A response above θ is called salient."
    )
    if failed := count - summary["ok"]:
        text += (
            f" For {counted(failed, 'input')} a result is missing; “Inputs that failed” says why."
        )
    if summary["salient_fraction"] is not None:
        share = summary["salient_fraction"]
        text += f" With k = {summary['k']:.3g}, {share:.1%} of the responses are salient{typical}."
    text += "\n\n" * bool(_circuit_errors(rows))
    for name, errors in _circuit_errors(rows).items():
        median, worst = summary[f"{name}_error"], summary[f"{name}_worst_error"]
        text += f" The {spelled(name)} circuit's σ differs from the formula's by "
        if worst < 1e-6:
            text += "less than 0.0001%."
        elif count == 1:
            text += f"{worst:.2%}."
        else:
            source = rows[int(np.nanargmax(np.abs(errors)))]["source"]
            text += f"{median:.2%} at the median, and by {worst:.2%} at worst, for {source}."
    return text


def overview(rows: list[Row], summary: dict[str, Any]) -> Section:
    """The run beside the paper's numbers and, with two or more images, the figure."""
    paper, typical = published_thresholds(), " at the median" * (summary["images"] > 1)
    text = "No histogram of responses rises through the Gaussian of the same σ, so there is no L2."
    if summary["l2_over_sigma"]:
        text = (
            "The histogram of responses rises through the Gaussian of the same σ at L2, which is "
            f"{summary['l2_over_sigma']:.2f}σ{typical}. In the 31 images of Alvarez, Park & Choe "
            f"(2025), the median L2 is {paper.l2_over_sigma:.2f}σ. The threshold "
            "that people chose for those images is another, lower level, with a median of "
            f"{paper.theta_over_sigma:.2f}σ."
        )
    if summary["lambert_error"] is not None:
        text += (
            f" Lambert W has a solution for {summary['lambert_solved']} of the inputs, which "
            f"differs from the histogram's L2 by {summary['lambert_error']:.1%}{typical}."
        )
    if circuits := _circuit_errors(rows):
        overlaps = (
            f"{summary[f'{name}_iou']:.3f} for the {spelled(name)} circuit" for name in circuits
        )
        text += (
            "\n\nThe overlap of a circuit's salient map with the formula's (their intersection "
            f"over their union) is{typical} {listed(overlaps)}."
        )
    if np.count_nonzero(np.isfinite(column(rows, "l2_empirical"))) < 2:
        return Section("Overview", text, terms=defined("σ", "θ", "L2"))
    caption = (
        "Each point is an image. The paper's points are scaled so that their median σ is this "
        "run's. L2 and σ both grow with contrast, so the first panel would show a line whatever "
        "their relation; the second shows how much L2/σ varies."
    )
    picture = render(partial(_draw, rows), "overview", caption, size=(11, 3.4), layout="none")
    return Section("Overview", text, pictures=[picture], terms=defined("σ", "θ", "L2"))


def _median(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else None


def _circuit_errors(rows: list[Row]) -> dict[str, Floats]:
    """The relative error of σ that each circuit ended on, in each image, converged or not."""
    names = (name for name in columns_of(rows) if name.startswith("end_error_"))
    errors = {name.removeprefix("end_error_"): column(rows, name) for name in names}
    return {name: values for name, values in errors.items() if np.isfinite(values).any()}


def _draw(rows: list[Row], figure: Figure) -> None:
    sigma, l2, lambert = (column(rows, name) for name in ("sigma", "l2_empirical", "l2_lambert"))
    circuits = _circuit_errors(rows)
    margins = {"left": 0.07, "right": 0.985, "bottom": 0.15, "top": 0.91, "wspace": 0.3}
    axes = figure.subplots(1, 2 + bool(circuits), gridspec_kw=margins)
    dots: dict[str, Any] = {
        "markersize": 5 if len(rows) < 50 else 3,
        "markeredgewidth": 0,
        "rasterized": len(rows) > 1000,
    }
    ratio = np.nanmedian(l2 / sigma)
    axes[0].loglog(sigma, l2, "o", color="0.55", label=f"L2, these images: {ratio:.2f}σ", **dots)
    _draw_paper(axes[0], float(np.nanmedian(sigma)))

    axes[1].plot(l2 / sigma, lambert / sigma, "o", color="0.3", label="_ images", **dots)
    axes[1].axline((ratio, ratio), slope=1, color=GREY, linewidth=1, label="equal")
    axes[1].set(xlabel="L2 / σ of the histogram", ylabel="L2 / σ by Lambert W")
    axes[1].set_title("The prediction against the histogram")
    axes[1].legend(loc="upper left")

    if circuits:
        axes[2].set(xlim=(np.nanmin(sigma) / 1.3, np.nanmax(sigma) * 1.3), xscale="log")
        for name, errors in circuits.items():
            axes[2].plot(sigma, 100 * errors, "o", color=COLOURS[name], label=spelled(name), **dots)
        axes[2].axhline(0, color=GREY, linewidth=1, zorder=0)
        reach = max(1, 1.5 * np.abs(axes[2].get_ylim()).max())
        axes[2].set(xlabel="σ of the formula", ylabel="error of the circuit's σ (%)")
        axes[2].set(ylim=(-reach, reach), title="Circuits against the formula")
        axes[2].legend(loc="upper left", ncols=2)
    for ax in axes:
        plain_log_ticks(ax)


def _draw_paper(ax: Axes, median_sigma: float) -> None:
    paper = published_thresholds()
    scale = median_sigma / np.median(paper.sigma)
    for name, level, marker, colour in (
        ("L2", paper.l2, "+", "k"),
        ("people's θ", paper.human_theta, "x", RED),
    ):
        label = f"{name}, the paper: {np.median(level / paper.sigma):.2f}σ"
        ax.plot(scale * paper.sigma, scale * level, marker, color=colour, ms=4, label=label)
    ax.set(xlabel="σ", ylabel="response", title="L2 and people's threshold θ against σ")
    ax.legend(loc="upper left", handletextpad=0.2, borderaxespad=0)
