"""Relate the thresholds that people choose to σ, L2 and the circuits' θ.

Observer j's threshold for image i is taken as log h_ij = log h_i + offset_j + noise, and the
consensus h_i is set against each predictor x_i.

Every level of a map grows with the image's contrast, so h and x correlate whatever their
relation. Two controls remove that shared scale. The correlation is computed again with x/σ
shuffled among the images. And log h is correlated with log x after log σ is regressed out of
both: only that partial correlation shows that x knows something that σ does not.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ksigma.analysis.intervals import Interval
from ksigma.analysis.lines import fit_line, residual, unit_length
from ksigma.arrays import Floats, Mask, Rng, check_size
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_IMAGES = 6
LEVEL_NAMES = {
    "sigma": "σ",
    "l2_empirical": "L2 of the histogram",
    "l2_lambert": "L2 by Lambert W",
    "theta_rate": "θ of the rate circuit",
    "theta_spiking": "θ of the spiking circuit",
    "theta_feedforward": "θ of the feed-forward circuit",
    "theta_cortical": "θ of the cortical circuit",
}
"""The columns of a threshold run that serve as predictors, and what a reader is shown."""

_SHUFFLES = 1999
_SAME = 1e-4  # logs that vary by less than this are constant, but for rounding


@dataclass(frozen=True)
class Agreement(Result):
    """The consensus h against one predictor x, on the images that have both.

    Attributes
    ----------
    images
        How many images have both.
    ratio
        The geometric mean of h/x. Its interval allows for other images and other observers;
        the rest, for other images shown to the same observers.
    scatter
        The standard deviation of log(h/x).
    exponent
        The slope of log h on log x; 1 if they are proportional.
    correlation
        Of log h with log x.
    shuffled
        That correlation with x/σ shuffled among the images: its median and central range.
    partial, p_partial
        The correlation given log σ, and its one-sided permutation p. None where x or h is a
        power of σ, as a settled circuit's θ is.
    slope, intercept, linear_r
        The straight line of h on x, in the published form.
    """

    images: int
    ratio: Interval
    scatter: float
    exponent: Interval
    correlation: Interval
    shuffled: Interval
    partial: Interval | None
    p_partial: float | None
    slope: float
    intercept: float
    linear_r: float

    def as_row(self) -> dict[str, object]:
        """The numbers by name.

        Returns
        -------
        dict
            Every number, with ``_low`` and ``_high`` after each that has an interval.
        """
        row: dict[str, object] = {}
        for name, value in vars(self).items():
            if isinstance(value, Interval) or name == "partial":
                names = name, f"{name}_low", f"{name}_high"
                row |= zip(names, value or [None] * 3, strict=True)
            else:
                row[name] = value
        return row


@dataclass(frozen=True)
class ObserverFit(Result):
    """People's thresholds against each predictor.

    Attributes
    ----------
    agreements
        By predictor, starting with ``"sigma"``. One known for too few images is left out.
    consensus, offsets
        h for each image, and each observer's factor on it; NaN where there were no choices.
    predictors
        The value of σ and of each other predictor, for each image.
    """

    agreements: dict[str, Agreement]
    consensus: Floats = field(repr=False)
    offsets: Floats = field(repr=False)
    predictors: dict[str, Floats] = field(repr=False)

    def rows(self) -> list[dict[str, object]]:
        """The agreements as a table.

        Returns
        -------
        list of dict
            A row for each predictor, with the fields of its `Agreement`.
        """
        return [{"predictor": name, **fit.as_row()} for name, fit in self.agreements.items()]

    def columns(self) -> list[dict[str, Any]]:
        """The same as `rows`."""
        return self.rows()

    def as_row(self) -> dict[str, object]:
        """The headline numbers.

        Returns
        -------
        dict
            ``k``, the ratio to σ, and the partial correlation of each predictor that has one.
        """
        partials = {f"partial_{name}": fit.partial for name, fit in self.agreements.items()}
        row: dict[str, object] = {"k": self.agreements["sigma"].ratio.estimate}
        return row | {name: partial.estimate for name, partial in partials.items() if partial}

    def plot(self, ax: Axes | None = None, *, predictor: str = "sigma", scale: bool = True) -> Axes:
        """Draw the consensus against a predictor, with one point for each image.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        predictor
            One of the keys of `agreements`.
        scale
            If false, both are divided by σ, which removes the contrast that they share.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        if predictor not in self.agreements:
            raise ParameterError(f"predictor must be one of {', '.join(self.agreements)}")
        ax, unit = axes_or_new(ax), 1 if scale else self.predictors["sigma"]
        x, h = self.predictors[predictor] / unit, self.consensus / unit
        ends = np.array([np.nanmin(x[h > 0]), np.nanmax(x[h > 0])])
        ratio = self.agreements[predictor].ratio.estimate
        ax.loglog(x, h, "o", color="0.2", markersize=3, label="_ images")
        ax.plot(ends, ratio * ends, label=f"a fixed ratio of {ratio:.3g}")
        per = "" if scale else " / σ"
        name = LEVEL_NAMES.get(predictor, predictor).replace("$", r"\$")
        ax.set(xlabel=name + per, ylabel="threshold" + per)
        ax.legend(loc="best")
        return ax


def relate_thresholds(
    chosen: ArrayLike,
    sigma: ArrayLike,
    predictors: Mapping[str, ArrayLike] | None = None,
    *,
    confidence: float = 0.95,
    rng: Rng = 0,
) -> ObserverFit:
    """Relate chosen thresholds to σ and to other levels of the same maps, in the same units.

    Parameters
    ----------
    chosen
        The thresholds, as [image] or [image, observer]; NaN where an observer did not see an
        image. At least 6 images are needed.
    sigma
        Each image's σ; NaN where it has none.
    predictors
        Other levels by name, such as L2, each with one value for each image.
    confidence
        The coverage of the intervals.
    rng
        A seed or a generator, for the shuffles.

    Returns
    -------
    ObserverFit
        The observers' consensus for each image, and its agreement with σ and each predictor.

    Examples
    --------
    >>> sigma = np.geomspace(0.01, 1, 30)
    >>> fit = relate_thresholds(simulate_observers(2 * sigma, bias=0), sigma)
    >>> round(fit.agreements["sigma"].ratio.estimate, 1)
    2.0
    """
    if not 0.5 <= confidence < 1:
        raise ParameterError(f"confidence must be at least 0.5 and below 1, not {confidence}")
    choices = _positive(chosen, "chosen")
    named = {**(predictors or {}), "sigma": sigma}
    levels = {name: _positive(named[name], name) for name in ("sigma", *named)}
    for name, values in levels.items():
        if choices.ndim not in (1, 2) or values.shape != choices.shape[:1]:
            raise InputError(
                f"{name} has shape {values.shape} and chosen has {choices.shape}; they must be "
                "[image] and [image] or [image, observer]"
            )
    consensus, offsets = _two_way(np.log(choices if choices.ndim == 2 else choices[:, None]))
    agreements = {}
    for name, values in levels.items():
        logs = np.stack([consensus, np.log(values), np.log(levels["sigma"])])
        h, x, scale = logs[:, np.isfinite(logs).all(axis=0)]
        if len(h) >= MIN_IMAGES and min(h.std(), x.std()) > _SAME:
            agreements[name] = _agree(h, x, scale, offsets, confidence, np.random.default_rng(rng))
        elif name == "sigma":
            raise NoResultError(
                f"relating thresholds needs {MIN_IMAGES} or more images that differ in σ and in "
                f"their chosen threshold; {len(h)} have both numbers"
            )
    return ObserverFit(agreements, np.exp(consensus), np.exp(offsets), levels)


def simulate_observers(
    levels: ArrayLike, observers: int = 5, *, bias: float = 0.2, noise: float = 0.15, rng: Rng = 0
) -> Floats:
    """Simulate people who aim at given thresholds, to plan a study or to test its analysis.

    Parameters
    ----------
    levels
        The threshold that everybody aims at, for each image.
    observers
        How many people to simulate.
    bias
        The standard deviation between observers, in the natural log of the threshold.
    noise
        The standard deviation between one observer's trials, in the same units.
    rng
        A seed or a generator.

    Returns
    -------
    ndarray
        The chosen thresholds, as [image, observer].
    """
    aims, generator = _positive(levels, "levels").reshape(-1, 1), np.random.default_rng(rng)
    if observers < 1 or not (0 <= bias <= 10 and 0 <= noise <= 10):
        raise ParameterError("observers must be at least 1, and bias and noise from 0 to 10")
    check_size(aims.size * observers, "the simulation")
    errors = generator.normal(0, noise, (aims.size, observers))
    return np.asarray(aims * np.exp(generator.normal(0, bias, observers) + errors))


def _positive(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(values.mask, np.nan, array)
    if (array <= 0).any() or np.isinf(array).any():
        raise InputError(f"{name} must be positive and finite, or NaN where there is none")
    return array


def _two_way(logs: Floats) -> tuple[Floats, Floats]:
    """Least-squares image and observer effects; the observers' average to zero.

    Groups of observers with no image in common cannot be compared, and each averages to zero.
    """
    seen = np.isfinite(logs)
    known = np.where(seen, logs, 0)
    consensus, offsets = two_way_effects(
        seen, known.sum(axis=1)[:, None], known.sum(axis=0)[:, None]
    )
    return (
        np.where(seen.any(axis=1), consensus[:, 0], np.nan),
        np.where(seen.any(axis=0), offsets[:, 0], np.nan),
    )


def two_way_effects(seen: Mask, by_image: Floats, by_observer: Floats) -> tuple[Floats, Floats]:
    """`_two_way` from the sums of the logs, for many studies of one design: a column each."""
    views = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    share = seen / views
    normal = np.diag(seen.sum(axis=0)) - seen.T @ share
    offsets = np.linalg.lstsq(normal, by_observer - share.T @ by_image, 1e-10)[0]
    return by_image / views - share @ offsets, offsets


def _agree(
    h: Floats, x: Floats, scale: Floats, offsets: Floats, level: float, rng: np.random.Generator
) -> Agreement:
    n, tail = len(h), (1 + level) / 2
    h_rest, x_rest = residual(h, scale), residual(x, scale)
    orders = rng.permuted(np.tile(np.arange(n), (_SHUFFLES, 1)), axis=1)
    shuffled, null = (
        unit_length(scale + (x - scale)[orders]) @ unit_length(h),
        x_rest[orders] @ h_rest,
    )
    partial = p_partial = None
    if min(h_rest.std(), x_rest.std()) > _SAME:
        partial = _fisher(_correlation(h_rest, x_rest), n - 4, tail)
        p_partial = float((np.sum(null >= h_rest @ x_rest) + 1) / (_SHUFFLES + 1))
    exponent = fit_line(x, h).slope
    margin = special.stdtrit(n - 2, tail) * residual(h, x).std() / x.std() / math.sqrt(n - 2)
    plain = fit_line(np.exp(x), np.exp(h))
    return Agreement(
        n,
        _ratio(h - x, offsets[np.isfinite(offsets)], tail),
        float(np.std(h - x, ddof=1)),
        Interval(exponent, float(exponent - margin), float(exponent + margin)),
        _fisher(_correlation(h, x), n - 3, tail),
        Interval(*np.quantile(shuffled, [0.5, 1 - tail, tail]).tolist()),
        partial,
        p_partial,
        plain.slope,
        plain.intercept,
        plain.r,
    )


def _ratio(logs: Floats, offsets: Floats, tail: float) -> Interval:
    """Student's interval with the variance of images and of observers, by Satterthwaite."""
    parts = [(v.var(ddof=1) / len(v) + 1e-100, len(v) - 1) for v in (logs, offsets) if len(v) > 1]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / df for part, df in parts)
    margin = special.stdtrit(freedom, tail) * math.sqrt(variance)
    return Interval(*np.exp(logs.mean() + np.array([0, -margin, margin])).tolist())


def _correlation(a: Floats, b: Floats) -> float:
    return float(unit_length(a) @ unit_length(b))


def _fisher(r: float, freedom: int, tail: float) -> Interval:
    r = min(max(r, -1 + 1e-15), 1 - 1e-15)
    z, margin = math.atanh(r), special.ndtri(tail) / math.sqrt(freedom)
    return Interval(r, math.tanh(z - margin), math.tanh(z + margin))
