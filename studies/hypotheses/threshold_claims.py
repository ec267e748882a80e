"""The claims about the crossing L2, and about the threshold θ that people choose.

The paper keeps the two apart: its L2 is about 2.6σ, and its line 1.37σ − 2176.69 is people's θ.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.intervals import Interval
from ksigma.analysis.lines import fit_line
from ksigma.analysis.saliency.observers import relate_thresholds
from ksigma.analysis.saliency.published import choose_at_random, given_sigma, published_thresholds
from ksigma.arrays import Floats
from ksigma.errors import NoResultError
from ksigma.runner.figures import GREY
from ksigma.studies.hypotheses.data import Columns, StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis
from ksigma.studies.hypotheses.image_claims import ALVAREZ, STRICTER, departure, image_controls
from ksigma.studies.observers.choices import read_choices
from ksigma.studies.responses import OFFERED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGE = 0.5  # Cohen's (1988) convention for a large correlation
_CONTRAST = "Every level of a map grows with the image's contrast, so r stays high"
_CHOOSER = (
    "The paper offered people the 85th, 90th and 95th percentile of the energy. The random chooser "
    "picks one of them for each image of this study, without looking."
)


@hypothesis("The crossing L2 is linearly correlated with σ", source=ALVAREZ, above=_LARGE)
def l2_follows_sigma(data: StudyData) -> Evidence:
    """As in the paper's Figure 2."""
    sigma, l2 = data.images["sigma"], data.images["l2_empirical"]
    controls = {
        "L2/σ shuffled among images": (sigma, _shuffled(data, l2, sigma)),
        "phase-scrambled": (data.images["scrambled_sigma"], data.images["scrambled_l2_empirical"]),
    }
    note = f"{_CONTRAST} when L2/σ is shuffled. The spread of L2/σ is the stricter test."
    return _correlation(sigma, l2, ("σ", "L2"), controls, "images", note)


@hypothesis("L2/σ is the same in every image, within 10%", source=STRICTER, below=0.1)
def ratio_constant(data: StudyData) -> Evidence:
    """The spread of the ratio, which contrast does not affect."""
    return Evidence(
        departure(_ratio(data.images, "")),
        "L2/σ's relative departure from the other images' median",
        controls=image_controls(data, lambda table, prefix: departure(_ratio(table, prefix))),
    )


@hypothesis(
    "L2/σ is the 2.63 of the authors' images, within 10%",
    source=f"The median of Figure 2 in {ALVAREZ}",
    above=2.367,
    below=2.893,
)
def ratio_published(data: StudyData) -> Evidence:
    """The ratio has no unit, so it can be compared across front ends."""
    paper = published_thresholds()
    controls = {"the paper's 31 images": paper.l2 / paper.sigma, **image_controls(data, _ratio)}
    return Evidence(_ratio(data.images, ""), "L2/σ", controls=controls)


@hypothesis("The Lambert W function predicts the histogram's L2", source=ALVAREZ, below=0.05)
def lambert_predicts(data: StudyData) -> Evidence:
    """An image with an L2 but no solution counts as a miss."""

    def error(predicted: Floats, found: Floats) -> Floats:
        return np.abs(np.nan_to_num(predicted, nan=np.inf) / found - 1)

    found, predicted = _ratio(data.images, ""), data.images["l2_lambert"] / data.images["sigma"]
    scrambled = data.images["scrambled_l2_lambert"], data.images["scrambled_l2_empirical"]

    def draw(ax: Axes) -> None:
        ax.plot(found, predicted, "o", markersize=3, label="_ images")
        ax.axline((2.6, 2.6), slope=1, color=GREY, linewidth=1)
        ax.set(xlabel="L2/σ of the histogram", ylabel="L2/σ by Lambert W")

    controls = {
        "another image's prediction": error(np.roll(predicted, 1), found),
        "phase-scrambled": error(*scrambled),
    }
    return Evidence(error(predicted, found), "relative error of L2", controls=controls, draw=draw)


@hypothesis(
    "The threshold that people choose is linearly correlated with σ", source=ALVAREZ, above=_LARGE
)
def people_follow_sigma(data: StudyData) -> Evidence:
    """The paper's θ = 1.37σ − 2176.69."""
    sigma, _, theta, note = _people(data)
    controls = {"a random chooser": (data.images["sigma"], _chosen_at_random(data))}
    note += (
        f" {_CHOOSER} Its r is the higher the more σ varies; `ksigma replicate` allows for that."
    )
    return _correlation(sigma, theta, ("σ", "people's θ"), controls, "rated images", note)


@hypothesis(
    "The threshold that people choose is linearly correlated with L2", source=ALVAREZ, above=_LARGE
)
def people_follow_l2(data: StudyData) -> Evidence:
    """As in the paper's Figure 2."""
    sigma, l2, theta, note = _people(data)
    controls = {"L2/σ shuffled among images": (_shuffled(data, l2, sigma), theta)}
    note += f" {_CONTRAST} when L2/σ is shuffled."
    return _correlation(l2, theta, ("L2", "people's θ"), controls, "rated images", note)


@hypothesis("L2 tells more about people's threshold than σ alone does", source=STRICTER, above=0)
def people_track_l2(data: StudyData) -> Evidence:
    """Both grow with contrast, so the claim is about their correlation at a given σ."""
    sigma, l2, theta, note = _people(data)

    def correlation(theta: Floats, sigma: Floats, l2: Floats, confidence: float) -> Interval:
        fit = relate_thresholds(theta, sigma, {"L2": l2}, confidence=confidence)
        if "L2" not in fit.agreements or (found := fit.agreements["L2"].partial) is None:
            raise NoResultError("too few images have an L2 and a threshold that σ does not fix")
        return Interval(*found)

    def draw(ax: Axes) -> None:
        ax.plot(
            given_sigma(l2, sigma), given_sigma(theta, sigma), "o", markersize=3, label="_ images"
        )
        ax.set(xlabel="L2 / its prediction from σ", ylabel="θ / its prediction from σ")

    chooser = _chosen_at_random(data), data.images["sigma"], data.images["l2_empirical"]
    controls = {
        "L2/σ shuffled among images": partial(
            correlation, theta, sigma, _shuffled(data, l2, sigma)
        ),
        "a random chooser": partial(correlation, *chooser),
    }
    note += (
        f" {_CHOOSER} If its correlation is negative, a choice among percentiles can hardly show a "
        "positive one, and freely set thresholds are the better test."
    )
    return Evidence(
        theta / l2,
        "partial correlation of log θ with log L2, given log σ",
        partial(correlation, theta, sigma, l2),
        controls,
        "rated images",
        note,
        draw=draw,
    )


CLAIMS = (
    l2_follows_sigma,
    ratio_constant,
    ratio_published,
    lambert_predicts,
    people_follow_sigma,
    people_follow_l2,
    people_track_l2,
)


def _ratio(table: Columns, prefix: str) -> Floats:
    return np.asarray(table[f"{prefix}l2_empirical"] / table[f"{prefix}sigma"])


def _shuffled(data: StudyData, level: Floats, sigma: Floats) -> Floats:
    """Levels that keep each image's contrast, and take their ratio to σ from another image."""
    return np.asarray(sigma * np.random.default_rng(data.settings.seed).permutation(level / sigma))


def _chosen_at_random(data: StudyData) -> Floats:
    offered = np.column_stack([data.images[name] for name in OFFERED])
    return choose_at_random(offered, data.settings.seed)


def _people(data: StudyData) -> tuple[Floats, Floats, Floats, str]:
    """σ, L2 and people's θ, and a sentence that says whose they are."""
    if data.settings.people is None:
        paper = published_thresholds()
        note = (
            "These are the paper's own 31 images, so this checks its analysis and does not repeat "
            "its experiment. `ksigma threshold IMAGES --blind` collects thresholds for yours, "
            "and `--people` gives them to the study."
        )
        return paper.sigma, paper.l2, paper.human_theta, note
    sigma, labels = data.images["sigma"], data.images.text("source").tolist()
    choices = read_choices(data.settings.people, labels, sigma)
    note = "θ is the consensus of your observers."
    theta = relate_thresholds(choices.thresholds, sigma).consensus
    return sigma, data.images["l2_empirical"], theta, note


def _pearson(x: Floats, y: Floats, confidence: float) -> Interval:
    from scipy.stats import pearsonr

    r, both = fit_line(x, y).r, np.isfinite(x + y)
    return Interval(r, *pearsonr(x[both], y[both]).confidence_interval(confidence))


def _correlation(
    x: Floats,
    y: Floats,
    names: tuple[str, str],
    controls: dict[str, tuple[Floats, Floats]],
    unit: str,
    note: str,
) -> Evidence:
    line = fit_line(x, y)

    def draw(ax: Axes) -> None:
        ends = np.array([np.nanmin(x), np.nanmax(x)])
        ax.plot(x, y, "o", markersize=3, label="_ images")
        ax.plot(ends, line.slope * ends + line.intercept, color=GREY, label="_ fitted line")
        ax.set(xlabel=names[0], ylabel=names[1])
        ax.locator_params(nbins=5)

    equation = f"{names[1]} = {line.slope:.3f} {names[0]} {line.intercept:+.4g}"
    return Evidence(
        y / x,
        f"Pearson's r of {names[1]} with {names[0]}",
        partial(_pearson, x, y),
        {name: partial(_pearson, *pair) for name, pair in controls.items()},
        unit,
        f"The fitted line is {equation.replace(' -', ' − ').replace(' +', ' + ')}. {note}",
        draw=draw,
    )
