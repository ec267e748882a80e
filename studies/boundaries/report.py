"""The words, tables and figures of the boundaries report."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ksigma.analysis.boundaries.rules import RuleComparison
from ksigma.analysis.boundaries.scores import BoundaryScores
from ksigma.arrays import Floats, Mask
from ksigma.runner.figures import plain, render, shrink
from ksigma.runner.report import Section
from ksigma.runner.rows import Row, headed
from ksigma.studies.terms import TERMS
from ksigma.words import bracketed, counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RATES = {
    "recall": "The share of the boundary pixels that people drew which the map finds.",
    "precision": "The share of the map's marked pixels that lie on somebody's boundary.",
    "F": "The harmonic mean of recall and precision. It is 1 for a perfect map.",
}
_IMAGE_COLUMNS = {
    "source": "image",
    "f": "F at θ",
    "recall": "recall at θ",
    "precision": "precision at θ",
    "best_f": "best F",
    "best_threshold": "best threshold",
    "theta": "θ",
    "sigma": "σ",
    "l2_empirical": "L2",
}


@dataclass(frozen=True)
class Example:
    """One image's titled panels, small enough to send from a worker."""

    panels: list[tuple[str, Floats]]

    @classmethod
    def of(cls, row: Row, image: Floats | None, contours: Floats, truth: Mask) -> Example:
        """The image, its contour map, what θ keeps of it, and people's boundaries."""
        salient = (contours >= row["theta"]) & (contours > 0)
        maps = {
            "contour map": contours,
            f"kept by θ: F = {row['f']:.2f}": salient,
            f"drawn by {counted(len(truth), 'person', 'people')}": np.sqrt(truth.mean(axis=0)),
        }
        width = max(round(max(contours.shape) / 250), 1)  # lines stay visible in a small panel
        panels = [
            (title, _unit(shrink(ndimage.maximum_filter(values.astype(np.float32), width))))
            for title, values in maps.items()
        ]
        if image is not None:
            panels.insert(0, ("", _unit(np.dstack([shrink(image[..., i]) for i in range(3)]))))
        label = row["source"] if len(row["source"]) < 36 else "…" + row["source"][-34:]
        return cls([(plain(label), panels[0][1]), *panels[1:]])


def opening(name: str, rows: list[Row], summary: Row, comparison: RuleComparison) -> str:
    """What was scored, how well it did, the worst image, and the best threshold rule."""
    worst = min(rows, key=lambda row: row["f"])
    text = (
        f"Contour maps of {counted(len(rows), 'image')} ({name}) were compared with the boundaries "
        "that people drew. The score is F, which runs from 0 for no agreement to 1 for a perfect "
        f"map. At the best single threshold, F is {summary['ods']:.3f}. At θ = {summary['k']:g} σ, "
        "where σ is each map's root mean square, F is "
        f"{summary['f_at_theta']:.3f}; this rule needs no knowledge of people's boundaries."
    )
    if len(rows) > 1:
        text += (
            f" Both figures pool the pixels of all images. At θ the median image has F = "
            f"{np.median([row['f'] for row in rows]):.3f}, and the worst is {worst['source']}, "
            f"with {worst['f']:.3f}."
        )
        best = max(comparison.rules[1:-1], key=lambda rule: rule.f)
        text += (
            f"\n\nThe best of the other rules for choosing a threshold is “{best.rule}”. Its F is "
            f"{best.f:.3f}, which differs from that at θ by {best.gain:+.3f} (95% interval "
            f"{best.gain_low:+.3f} to {best.gain_high:+.3f})."
        )
    return text


def scores_section(name: str, scores: BoundaryScores, summary: Row) -> Section:
    """ODS, OIS and AP, and the precision-recall curve."""
    text = (
        "Each map is cut at a range of thresholds and thinned to lines, whose pixels are matched "
        "one to one with nearby pixels of each person's drawing. This is the protocol of the "
        "BSDS500 benchmark. Brackets hold a 95% interval over images."
    )
    ods = bracketed(scores.ods, summary.get("ods_low"), summary.get("ods_high"), ".3f")
    meanings = (
        ("ODS", ods, "The best F with one threshold for all images."),
        ("OIS", f"{scores.ois:.3f}", "F with each image at its own best threshold."),
        ("AP", f"{scores.ap:.3f}", "Average precision: the area under the curve below."),
    )
    rows = [dict(zip(("score", "value", "meaning"), row, strict=True)) for row in meanings]
    caption = (
        "Precision against recall as the threshold varies. The dot is the best threshold, and "
        "each grey line joins points of equal F."
    )

    def draw(figure: Figure) -> None:
        scores.plot(figure.add_subplot(), label=f"{name}:")

    picture = render(draw, "curve", caption, size=(4.6, 4.4))
    return Section("Scores", text, rows, [picture], terms=_RATES)


def rules_section(comparison: RuleComparison) -> Section:
    """The table of threshold rules, and their paired differences."""
    text = (
        "Each rule chooses a threshold for each of the same maps. A fitted rule gives an image "
        "the number that is best on all the other images. The last row looks at people's "
        "boundaries, so it is a ceiling and not a usable rule. Brackets hold 95% intervals over "
        "images."
    )
    rows = [
        {
            "rule": rule.rule,
            "F": bracketed(rule.f, rule.f_low, rule.f_high, ".3f"),
            "gain": bracketed(rule.gain, rule.gain_low, rule.gain_high, "+.3f") if place else None,
            "recall": f"{rule.recall:.3f}",
            "precision": f"{rule.precision:.3f}",
            "fitted": rule.fitted and float(f"{rule.fitted:.3g}"),
            "unanswered": rule.unanswered,
        }
        for place, rule in enumerate(comparison.rules)
    ]
    terms = {
        "kσ": "k times the map's root mean square, σ.",
        "L2": TERMS["L2"],
        "Otsu": "The threshold that best splits the pixels that respond into two groups.",
        "gain": "The rule's F minus the first rule's, on the same images.",
        "fitted": "The median of the fitted k, percentile or value.",
        "unanswered": "On how many images the rule gave no threshold, and so marked nothing.",
    }
    caption = (
        "Each rule's gain over the first. Where its 95% interval crosses 0, chance may explain it."
    )
    picture = render(lambda f: comparison.plot(f.add_subplot()), "rules", caption, size=(7, 3))
    return Section("Threshold rules", text, rows, [picture], terms=terms)


def images_section(rows: list[Row]) -> Section:
    """Each image's scores, the worst first."""
    ranked = sorted(rows, key=lambda row: row["f"])
    shown = headed(ranked, _IMAGE_COLUMNS)
    terms = {"best threshold": "The threshold at which this image alone has its best F."}
    return Section("Images", "The images are listed from the worst F at θ.", shown, terms=terms)


def examples_section(examples: list[Example]) -> Section:
    """A row of panels for each example."""
    size = (2.75 * len(examples[0].panels), 2.2 * len(examples))
    caption = "Examples, spread evenly from the best F at θ (top) to the worst. Darker is stronger."
    picture = render(partial(_draw, examples), "examples", caption, size=size, layout="none")
    return Section("Examples", pictures=[picture])


def _unit(values: Floats) -> Floats:
    return np.clip(values / (max(values.max(), 0) or 1), 0, 1)


def _draw(examples: list[Example], figure: Figure) -> None:
    height = 1 / len(examples)
    for row, example in enumerate(examples, start=1):
        width = 1 / len(example.panels)
        for column, (title, values) in enumerate(example.panels):
            place = (column + 0.02) * width, 1 - (row - 0.02) * height, 0.96 * width, 0.85 * height
            ax = figure.add_axes(place)
            ax.imshow(values, cmap="gray_r", vmin=0, vmax=0.8)
            ax.set_title(title, y=1.0)
            ax.set_axis_off()
