"""Score contour maps against people's boundaries by the BSDS500 protocol.

At each threshold the map is cut and thinned, and its pixels are matched one to one with each
person's, within 0.0075 of the image's diagonal (Arbeláez, Maire, Fowlkes & Malik 2011)::

    recall    = people's pixels matched / people's pixels, both summed over people
    precision = map pixels that anyone matches / map pixels
    F         = 2 · precision · recall / (precision + recall)

ODS is the best F with one threshold for all images, OIS the F with each image's own best,
and AP the area under the precision-recall curve. As in the official code, 0/0 is 0.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ksigma.analysis.boundaries.matching import Matcher, thin
from ksigma.arrays import Floats, Ints, Mask, Rng, finite_array
from ksigma.errors import InputError, ParameterError, naming
from ksigma.fast.kernels import thread_map
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TOLERANCE = 0.0075
MAX_THRESHOLDS = 10_000
MAX_REACH = 1_000_000_000
"""The most of one person's pixels, times the pixels within the tolerance of each."""

RESAMPLES = 2000


class Point(NamedTuple):
    """A place on a precision-recall curve."""

    threshold: float
    recall: float
    precision: float
    f: float


def rates(counts: Floats | Ints) -> tuple[Floats, Floats, Floats]:
    """Recall, precision and F from counts whose last axis is that of `Matches.counts`."""
    recall, precision = (counts[..., i] / np.maximum(counts[..., i + 1], 1e-300) for i in (0, 2))
    return recall, precision, _f_measure(recall, precision)


@dataclass(frozen=True)
class Matches(Result):
    """The pixel counts of one image, or of several summed, at rising thresholds.

    Attributes
    ----------
    thresholds
        The levels at which the map was cut.
    counts
        A row for each threshold. Its columns are people's pixels matched, people's pixels, map
        pixels matched and map pixels.
    """

    thresholds: Floats = field(repr=False)
    counts: Ints = field(repr=False)

    @property
    def best(self) -> Point:
        """The point of greatest F, on straight lines between the thresholds."""
        recall, precision, _ = rates(self.counts)
        knots = np.arange(len(self.thresholds))
        steps = np.arange(99 * knots[-1] + 1) / 99  # the official code's subdivision
        fine = [np.interp(steps, knots, y) for y in (self.thresholds, recall, precision)]
        fine.append(_f_measure(fine[1], fine[2]))
        return Point(*(float(y[fine[3].argmax()]) for y in fine))

    @property
    def best_counts(self) -> Ints:
        """The counts at the threshold of greatest F; of equals, the one that marks least."""
        counts: Ints = self.counts[::-1][rates(self.counts[::-1])[2].argmax()]
        return counts

    def at(self, thresholds: ArrayLike) -> Floats:
        """The counts at any thresholds: exact at those measured, interpolated between them.

        Parameters
        ----------
        thresholds
            One level, or an array of them.

        Returns
        -------
        ndarray
            The four columns of `counts`, along a new last axis.
        """
        levels = np.asarray(thresholds, dtype=np.float64)
        return np.stack([np.interp(levels, self.thresholds, y) for y in self.counts.T], axis=-1)

    def as_row(self) -> dict[str, object]:
        """The best point."""
        return {f"best_{name}": value for name, value in self.best._asdict().items()}

    def plot(self, ax: Axes | None = None, *, label: str = "") -> Axes:
        """The precision-recall curve with its best point, over lines of equal F.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        label
            The curve's name in the legend.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax, best = axes_or_new(ax), self.best
        if not ax.has_data():
            r, p = np.meshgrid(*[np.linspace(0, 1, 101)] * 2)
            lines = ax.contour(r, p, _f_measure(r, p), np.arange(2, 10) / 10, colors="0.88")
            lines.set_label("_ equal F")
            ax.clabel(lines, fontsize=7, colors="0.6")
        recall, precision, _ = rates(self.counts[self.counts[:, 3] > 0])
        (line,) = ax.plot(recall, precision, label=f"{label or 'F'} {best.f:.3f}")
        ax.plot(best.recall, best.precision, "o", color=line.get_color(), label="_ best F")
        ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1), aspect=1)
        ax.legend(loc="lower left")
        return ax


@dataclass(frozen=True)
class BoundaryScores(Result):
    """How well a set of contour maps finds people's boundaries. Each score runs from 0 to 1.

    Attributes
    ----------
    images
        The pixel counts of each image.
    ods
        The best F with one threshold for all images ("optimal dataset scale"). F is the harmonic
        mean of precision and recall.
    ois
        F with each image at its own best threshold ("optimal image scale").
    ap
        The average precision, which is the area under the precision-recall curve.
    """

    images: tuple[Matches, ...] = field(repr=False)
    ods: float
    ois: float
    ap: float

    @classmethod
    def of(cls, images: Sequence[Matches]) -> BoundaryScores:
        """Pool images that were matched at the same thresholds.

        Parameters
        ----------
        images
            Each image's pixel counts, from `match_boundaries`.

        Returns
        -------
        BoundaryScores
            The scores of them all.
        """
        total = _summed(images)
        recall, precision, _ = rates(total.counts)
        levels, first = np.unique(recall, return_index=True)
        curve = np.interp(np.arange(101) / 100, levels, precision[first], left=0, right=0)
        ois = rates(np.sum([image.best_counts for image in images], axis=0))[2]
        area = curve.sum() / 100 if len(levels) > 1 else 0.0
        return cls(tuple(images), total.best.f, float(ois), float(area))

    @property
    def total(self) -> Matches:
        """The counts of all images together; its `best` is the ODS point."""
        return _summed(self.images)

    def curve(self) -> list[dict[str, float]]:
        """The threshold, recall, precision and F at each threshold."""
        total = self.total
        table = np.column_stack([total.thresholds, *rates(total.counts)])
        return [Point(*row)._asdict() for row in table.tolist()]

    def resample_ods(self, *, rng: Rng = 0) -> Floats:
        """ODS of bootstrap samples of the images.

        Parameters
        ----------
        rng
            A seed or a generator. The same seed pairs the samples of two models.

        Returns
        -------
        ndarray
            The ODS of each of 2,000 samples.
        """
        counts = np.stack([image.counts for image in self.images])
        best: Floats = rates(resample_sums(counts, rng))[2].max(axis=1)
        return best

    def as_row(self) -> dict[str, object]:
        """The three scores, and the threshold, recall and precision of ODS."""
        point = {f"ods_{name}": x for name, x in self.total.best._asdict().items() if name != "f"}
        return {"ods": self.ods, "ois": self.ois, "ap": self.ap, **point}

    def plot(self, ax: Axes | None = None, *, label: str = "") -> Axes:
        """The precision-recall curve with its ODS point, over lines of equal F.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        label
            The curve's name in the legend.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        return self.total.plot(ax, label=f"{label} ODS".strip())


def match_boundaries(
    contours: ArrayLike,
    truth: ArrayLike,
    *,
    thresholds: int | ArrayLike = 99,
    tolerance: float = TOLERANCE,
) -> Matches:
    """Match one contour map with people's boundaries at each threshold.

    Parameters
    ----------
    contours
        The strength of the contour at each pixel. A pixel is marked if it reaches the threshold.
    truth
        One person's mask [y, x], or several [person, y, x]. Thick lines are thinned.
    thresholds
        The levels; or how many to space evenly between 0 and 1, for a map in that range.
    tolerance
        How far apart matched pixels may lie, as a share of the diagonal.

    Returns
    -------
    Matches
        The counts of matched and unmatched pixels at each threshold.
    """
    strength = finite_array(contours, "the contour map", ndim=2)
    levels = _levels(thresholds, strength)
    people = thin_truth(truth, strength.shape, tolerance)
    match = Matcher(people, tolerance * math.hypot(*strength.shape))
    drawn = np.count_nonzero(people)

    def count(level: np.float64) -> tuple[int, ...]:
        pairs, votes = match(thin(strength >= level))
        return pairs, int(drawn), int(np.count_nonzero(votes)), votes.size

    # Thresholds with no value between them cut the same mask.
    below = np.searchsorted(np.sort(strength[strength >= levels[0]]), levels)
    _, first, same = np.unique(below, return_index=True, return_inverse=True)
    return Matches(levels, np.array(thread_map(count, levels[first]))[same])


def score_boundaries(
    maps: Iterable[ArrayLike],
    truths: Iterable[ArrayLike],
    *,
    thresholds: int | ArrayLike = 99,
    tolerance: float = TOLERANCE,
) -> BoundaryScores:
    """Score contour maps against the boundaries that people drew, by the BSDS500 protocol.

    Parameters
    ----------
    maps
        For each image, the strength of the contour at each pixel.
    truths
        For each image, one person's mask [y, x], or several [person, y, x].
    thresholds
        The levels; or how many to space evenly between 0 and 1, for maps in that range.
    tolerance
        How far apart matched pixels may lie, as a share of the diagonal.

    Returns
    -------
    BoundaryScores
        ODS, OIS and AP, and each image's counts.

    Examples
    --------
    A map that finds half of a line has a recall of 1/2 and a precision of 1, so F is 2/3.

    >>> line, found = np.zeros((2, 40, 40))
    >>> line[20, :] = 1
    >>> found[20, :20] = 0.9
    >>> round(score_boundaries([found], [line]).ods, 3)
    0.667
    """
    maps, truths = list(maps), list(truths)
    if len(maps) != len(truths):
        raise InputError(f"there are {len(maps)} maps but {len(truths)} truths; give one for each")
    images = []
    for number, pair in enumerate(zip(maps, truths, strict=True)):
        with naming(f"image {number}"):
            images.append(match_boundaries(*pair, thresholds=thresholds, tolerance=tolerance))
    return BoundaryScores.of(images)


def even_thresholds(count: int) -> Floats:
    """Thresholds between 0 and 1, rounded like the official code's: 8-bit levels may equal one."""
    return np.linspace(1 / (count + 1), 1 - 1 / (count + 1), count)


def thin_truth(truth: ArrayLike, shape: tuple[int, ...], tolerance: float) -> Mask:
    """People's boundaries as thin lines [person, y, x], checked against an image's shape."""
    if not 0 < tolerance <= 0.1:
        raise ParameterError(f"tolerance must be above 0 and at most 0.1, not {tolerance}")
    masks = np.asarray(truth)
    masks = masks[None] if masks.ndim == 2 else masks
    if masks.ndim != 3 or not len(masks):
        raise InputError(f"the truth must be [y, x] or [person, y, x], not {masks.shape}")
    if masks.shape[1:] != shape:
        raise InputError(
            f"the image is {shape[1]}×{shape[0]} but its truth is {masks.shape[2]}×{masks.shape[1]}"
        )
    radius = tolerance * math.hypot(*shape)
    return np.stack([_thin_person(mask, radius) for mask in masks])


def resample_sums(counts: Floats | Ints, rng: Rng) -> Floats:
    """Sums over the first axis, the images, for each of `RESAMPLES` bootstrap samples."""
    size = len(counts)
    weights = np.random.default_rng(rng).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    return np.tensordot(weights.astype(np.float64), counts, axes=1)


def _thin_person(values: ArrayLike, radius: float) -> Mask:
    levels = finite_array(values, "the truth")
    mask = levels != 0
    if mask.any() and np.ptp(levels[mask]):
        raise InputError("the truth has several levels; mark boundaries by one value on 0")
    lines = thin(mask)
    area, length = np.count_nonzero(mask), np.count_nonzero(lines)
    if 2 * area > mask.size or area > max(2 * radius + 1, 4) * length:
        raise InputError("the truth has filled regions; draw their outlines in white on black")
    if length * math.pi * radius**2 > MAX_REACH:
        raise InputError(
            f"the truth's {length:,} pixels are too many to match within {radius:.0f} pixels; "
            "lower the tolerance, or use smaller images"
        )
    return lines


def _levels(thresholds: int | ArrayLike, strength: Floats) -> Floats:
    count = thresholds if isinstance(thresholds, int | np.integer) else np.size(thresholds)
    if not 1 <= count <= MAX_THRESHOLDS:
        raise ParameterError(f"thresholds must number from 1 to {MAX_THRESHOLDS:,}, not {count}")
    if not isinstance(thresholds, int | np.integer):
        return np.unique(finite_array(thresholds, "thresholds").astype(np.float64))
    if strength.min() < 0 or strength.max() > 1:
        raise InputError(
            f"the contour map runs from {strength.min():.3g} to {strength.max():.3g}; scale it "
            "to lie between 0 and 1, or list the thresholds"
        )
    return even_thresholds(int(count))


def _summed(images: Sequence[Matches]) -> Matches:
    if not images:
        raise InputError("there are no images to score")
    if not all(np.array_equal(image.thresholds, images[0].thresholds) for image in images):
        raise InputError("the images were matched at different thresholds; use one list for all")
    return Matches(images[0].thresholds, np.sum([image.counts for image in images], axis=0))


def _f_measure(recall: Floats, precision: Floats) -> Floats:
    return np.asarray(2 * recall * precision / np.maximum(recall + precision, 1e-300))
