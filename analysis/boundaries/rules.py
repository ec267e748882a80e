"""Which rule picks the best threshold for a contour map? All are judged on the same maps.

A rule with a free number (k, the percentile, the global value) gives each image the number
that is best on all the *other* images. F pools the pixel counts of all images, as ODS does.
Intervals resample images, the same ones for every rule, so that differences are paired.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ksigma.analysis.boundaries.scores import Matches, rates, resample_sums
from ksigma.analysis.saliency.threshold import DEFAULT_K, saliency_threshold
from ksigma.arrays import Floats, Rng, finite_array
from ksigma.errors import InputError, NoResultError
from ksigma.io.regions import counted
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KS = np.geomspace(0.02, 20, 140)
_PERCENTILES = 100 - np.geomspace(60, 0.1, 130)


@dataclass(frozen=True)
class Levels:
    """What the threshold rules read from one map; None where it has no such level.

    Attributes
    ----------
    sigma
        The root mean square of the responses.
    l2_empirical, l2_lambert
        Where the responses become more common than a Gaussian of that σ predicts: by their
        histogram, and by a fitted power law.
    otsu
        Otsu's threshold of the responses that are not 0.
    percentiles
        The responses at 130 percentiles from the 40th to the 99.9th, among which one is fitted.
    """

    sigma: float
    l2_empirical: float | None
    l2_lambert: float | None
    otsu: float | None
    percentiles: Sequence[float] = field(repr=False)

    @classmethod
    def of(cls, responses: ArrayLike) -> Levels:
        """Measure the levels of a map.

        Parameters
        ----------
        responses
            The map, of any shape.

        Returns
        -------
        Levels
            Its levels. A blank map has a σ of 0 and no others.
        """
        from skimage.filters import threshold_otsu

        values = finite_array(counted(responses), "responses").ravel()
        try:
            found = saliency_threshold(values)
        except NoResultError:
            return cls(0.0, None, None, None, [0.0] * len(_PERCENTILES))
        return cls(
            found.sigma,
            found.empirical.l2 if found.empirical else None,
            found.lambert.l2 if found.lambert else None,
            float(threshold_otsu(values[values != 0])),
            np.percentile(np.sort(values), _PERCENTILES).tolist(),
        )

    def fixed_rules(self, k: float) -> dict[str, float | None]:
        """Apply the rules that have nothing to fit.

        Parameters
        ----------
        k
            The first rule is kσ. The rule with k = 1 is always included.

        Returns
        -------
        dict
            Each rule's threshold by its name, or None if it has none.
        """
        return {
            **{f"kσ, k = {value:g}": value * self.sigma or None for value in (k, DEFAULT_K)},
            "L2, histogram": self.l2_empirical,
            "L2, Lambert W": self.l2_lambert,
            "Otsu": self.otsu,
        }


@dataclass(frozen=True)
class RuleScore:
    """One rule, with 95% intervals; `gain` is its F less that of the first rule.

    `fitted` is the median of its free number. An image for which it has no threshold counts
    as `unanswered`, and has nothing marked.
    """

    rule: str
    fitted: float | None
    unanswered: int
    recall: float
    precision: float
    f: float
    f_low: float | None
    f_high: float | None
    gain: float
    gain_low: float | None
    gain_high: float | None


@dataclass(frozen=True)
class RuleComparison(Result):
    """How well each threshold rule finds people's boundaries.

    Attributes
    ----------
    rules
        Each rule's recall, precision and F, and its gain in F over the first, with 95% intervals.
        The last is the ceiling: each image's best threshold, read from its truth.
    """

    rules: tuple[RuleScore, ...]

    def as_row(self) -> dict[str, object]:
        """Each rule's F."""
        return {rule.rule: rule.f for rule in self.rules}

    def columns(self) -> list[dict[str, Any]]:
        """A row for each rule."""
        return [asdict(rule) for rule in self.rules]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each rule's gain in F over the first, with its paired interval.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax = axes_or_new(ax)
        gains, low, high = np.array(
            [(r.gain, r.gain_low, r.gain_high) for r in self.rules], float
        ).T
        ax.plot(gains, range(len(gains)), "o", color="C0", label="_ gain")
        ax.hlines(range(len(gains)), low, high, color="C0", label="_ 95% interval")
        ax.axvline(0, color="0.6", linewidth=0.8, label="_ no gain")
        ax.set_yticks(range(len(self.rules)), [rule.rule for rule in self.rules])
        ax.set(
            xlabel=f"gain in F over the first rule ({self.rules[0].rule})",
            ylim=(len(self.rules) - 0.5, -0.5),
        )
        return ax


def compare_rules(
    matches: Sequence[Matches], levels: Sequence[Levels], *, k: float = DEFAULT_K, rng: Rng = 0
) -> RuleComparison:
    """Score every rule, from each image's `Matches` and the `Levels` of its map.

    Counts between matched thresholds are interpolated; match at `Levels.fixed_rules` too, to
    make those rules exact. One image has neither fitted rules nor intervals.

    Parameters
    ----------
    matches
        Each image's pixel counts, from `match_boundaries`.
    levels
        The levels of each image's map, from `Levels.of`.
    k
        The first rule, with which the others are compared, is kσ.
    rng
        A seed or a generator, for resampling the images.

    Returns
    -------
    RuleComparison
        The score of each rule.
    """
    if not matches or len(matches) != len(levels):
        raise InputError(f"{len(matches)} images were matched and {len(levels)} have levels")
    fixed = [image.fixed_rules(k) for image in levels]
    counts: dict[str, Floats] = {}
    for name in fixed[0]:
        pairs = zip(matches, fixed, strict=True)
        counts[name] = np.array([_counts_at(image, rules[name]) for image, rules in pairs])

    shared = matches[0].thresholds
    for image in matches:
        shared = np.intersect1d(shared, image.thresholds)
    families: dict[str, tuple[Floats, Sequence[ArrayLike]]] = {
        "kσ, k fitted": (_KS, [_KS * image.sigma for image in levels]),
        "percentile, fitted": (_PERCENTILES, [image.percentiles for image in levels]),
        "global value, fitted": (shared, [shared] * len(levels)),
    }
    fitted: dict[str, float] = {}
    for name, (numbers, thresholds) in families.items():
        if len(matches) > 1 and len(numbers):
            table = np.array([m.at(t) for m, t in zip(matches, thresholds, strict=True)])
            choice = rates(table.sum(axis=0) - table)[2].argmax(axis=1)
            counts[name] = table[np.arange(len(table)), choice]
            fitted[name] = float(np.median(numbers[choice]))
    counts["each image's best"] = np.array([image.best_counts for image in matches], np.float64)

    stacked = np.stack(list(counts.values()), axis=1)
    recall, precision, f = rates(stacked.sum(axis=0))
    samples = rates(resample_sums(stacked, rng))[2]

    def interval(values: Floats) -> tuple[float | None, float | None]:
        low, high = np.percentile(values, [2.5, 97.5]).tolist()
        return (low, high) if len(matches) > 1 else (None, None)

    return RuleComparison(
        tuple(
            RuleScore(
                name,
                fitted.get(name),
                sum(rules.get(name, math.nan) is None for rules in fixed),
                float(recall[i]),
                float(precision[i]),
                float(f[i]),
                *interval(samples[:, i]),
                float(f[i] - f[0]),
                *interval(samples[:, i] - samples[:, 0]),
            )
            for i, name in enumerate(counts)
        )
    )


def _counts_at(image: Matches, threshold: float | None) -> Floats:
    return np.array([0.0, image.counts[0, 1], 0, 0]) if threshold is None else image.at(threshold)
