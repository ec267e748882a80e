"""What a tail test found, in numbers and in plain words."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ksigma.analysis.tails.heaviness import top_count
from ksigma.analysis.tails.plots import draw_density, draw_hill, draw_survival
from ksigma.analysis.tails.power_law import PowerLawFit, Tally
from ksigma.arrays import Floats
from ksigma.results import Result, axes_or_new
from ksigma.words import listed, number, sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REJECT_BELOW = 0.1
"""Clauset's level for ruling a power law out."""
BEATEN_BELOW = 0.01
"""The level at which another law is said to fit better: 5% shared among the five."""

_NEAR_LIMIT = 0.97  # the tail index cannot pass 1, however heavy the tail
_FEWEST_VALUES, _FEWEST_UNITS, _FEWEST_DECADES = 50, 10, 1.0


@dataclass(frozen=True)
class BootstrapInterval:
    """A 95% bootstrap interval.

    Attributes
    ----------
    low, high
        Its limits. `high` is infinite if the data set no upper limit.
    failed
        How many resamples had no fit.
    """

    low: float
    high: float
    failed: int = 0


@dataclass(frozen=True)
class MonteCarloP:
    """A p-value from samples that obey the null hypothesis.

    Attributes
    ----------
    p, error
        (b + 1) / (m + 1), where b of m samples were as extreme as the data, and its standard error.
    failed
        How many more samples had no fit.
    null_distribution
        The statistic of each of the m samples.
    """

    p: float
    error: float
    failed: int
    null_distribution: Floats = field(repr=False)


@dataclass(frozen=True)
class Comparison:
    """The power law against another law, on the values in the fitted range.

    Attributes
    ----------
    law
        The other law's name.
    ratio, p
        The log-likelihood ratio, which is positive if it favours the power law, and its p-value.
    nested
        Whether the power law is a special case of the other law.
    """

    law: str
    ratio: float
    p: float
    nested: bool

    @property
    def favours(self) -> str:
        """The better law, or ``"neither"``."""
        if self.p >= BEATEN_BELOW:
            return "neither"
        return "power law" if self.ratio > 0 else self.law


@dataclass(frozen=True)
class Heaviness(Result):
    """The outcome of `assess_heaviness`.

    Attributes
    ----------
    tail_index, interval
        ξ, as `tail_index` defines it, and its 95% interval.
    tail_units
        How many independent values, blocks or groups the largest tenth amounts to.
    resampled
        What was resampled, in words.
    """

    tail_index: float
    interval: BootstrapInterval
    tail_units: float
    resampled: str

    @property
    def heavy_tailed(self) -> Literal["yes", "no", "undecided"]:
        """Whether the interval lies above 0, below it, or across it."""
        return _heavy(self.interval)

    def as_row(self) -> dict[str, object]:
        """The answer and the index with its limits, named as in a `TailAssessment`."""
        return {
            "heavy_tailed": self.heavy_tailed,
            "tail_index": self.tail_index,
            "tail_index_low": self.interval.low,
            "tail_index_high": self.interval.high,
            "resampled": self.resampled,
        }


@dataclass(frozen=True)
class TailAssessment(Result):
    """The outcome of `assess_tail`.

    Attributes
    ----------
    fit, goodness
        The best power law, and the test of it; a small p rules it out.
    exponent_interval, xmin_interval
        The 95% intervals of the fit's exponent and lower end.
    comparisons
        The power law against each of five other laws.
    tail_index, tail_index_interval
        ξ, as `tail_index` defines it, and its 95% interval.
    skewness, kurtosis
        Of all the values; the kurtosis is the excess over a Gaussian's.
    tail_units
        How many independent values, blocks or groups the tail amounts to.
    block
        The height and width of the blocks, if blocks were resampled.
    independent, resampled
        Whether single values were resampled, and what was, in words.
    tally
        The distinct positive values up to xmax, and their counts.
    """

    fit: PowerLawFit
    goodness: MonteCarloP
    exponent_interval: BootstrapInterval
    xmin_interval: BootstrapInterval
    comparisons: tuple[Comparison, ...]
    tail_index: float
    tail_index_interval: BootstrapInterval
    skewness: float
    kurtosis: float
    tail_units: float
    block: tuple[int, int] | None
    independent: bool
    resampled: str
    tally: Tally = field(repr=False)

    @property
    def decades(self) -> float:
        """The span of the fitted tail, from xmin to the largest value."""
        return math.log10(self.tally.values[-1] / self.fit.xmin)

    @property
    def heavy_tailed(self) -> Literal["yes", "no", "undecided"]:
        """Whether the tail index's interval lies above 0, below it, or across it."""
        return _heavy(self.tail_index_interval)

    @property
    def tail_index_range(self) -> str:
        """The tail index's interval, in words."""
        low, high = self.tail_index_interval.low, self.tail_index_interval.high
        return f"{number(low)} to {'1 or more' if high > _NEAR_LIMIT else number(high)}"

    @property
    def tail_index_values(self) -> str:
        """Which values the tail index looks at, in words."""
        positives = self.fit.count - self.fit.zeros - self.fit.negatives
        top = top_count(positives)
        return "the largest " + (
            "tenth of the values" if top == round(positives / 10) else f"{top} values"
        )

    @property
    def power_law(self) -> Literal["plausible", "ruled out", "beaten", "undecided"]:
        """Ruled out by its own test; beaten by another law; or standing, on enough data or not."""
        if self.goodness.p < REJECT_BELOW:
            return "ruled out"
        if self._better_laws():
            return "beaten"
        return "undecided" if self._shortfall() else "plausible"

    @property
    def verdict(self) -> str:
        """Both `answers` as one text."""
        return " ".join(self.answers)

    @property
    def answers(self) -> tuple[str, str]:
        """Whether it is heavy, and whether a power law; each names the values that it rests on."""
        return self._weight_verdict(), self._law_verdict()

    def as_row(self) -> dict[str, object]:
        """Every number, with the two answers and the verdict."""
        row = {"heavy_tailed": self.heavy_tailed, "power_law": self.power_law, **self.fit.as_row()}
        row |= {"p": self.goodness.p, "p_error": self.goodness.error}
        row |= {"failed_resamples": self.goodness.failed + self.exponent_interval.failed}
        row |= {"tail_index": self.tail_index}
        for name in ("exponent", "xmin", "tail_index"):
            interval = getattr(self, f"{name}_interval")
            row |= {f"{name}_low": interval.low, f"{name}_high": interval.high}
        for name in ("skewness", "kurtosis", "decades", "tail_units", "resampled", "verdict"):
            row[name] = getattr(self, name)
        return row

    def plot(self, ax: Axes | None = None) -> Axes:
        """The complementary distribution function, P(X ≥ x), with the fit.

        Parameters
        ----------
        ax
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        return draw_survival(axes_or_new(ax), self.fit, self.tally)

    def plot_density(self, ax: Axes | None = None, *, bins: int = 40) -> Axes:
        """The density in logarithmic bins, with the fit.

        Parameters
        ----------
        ax
            The axes to draw on; by default those of a new figure.
        bins
            How many bins to count the values in.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        return draw_density(axes_or_new(ax), self.fit, self.tally, bins)

    def plot_hill(self, ax: Axes | None = None) -> Axes:
        """The exponent from the largest values, against their number; a power law is level.

        Parameters
        ----------
        ax
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        low, high = self.exponent_interval.low, self.exponent_interval.high
        return draw_hill(axes_or_new(ax), self.fit, self.tally, low, high)

    def _weight_verdict(self) -> str:
        answer, finding = {
            "yes": ("Heavy-tailed", "falls off more slowly than"),
            "no": ("Not heavy-tailed", "falls off faster than"),
            "undecided": ("Not shown to be heavy-tailed", "may fall off faster or slower than"),
        }[self.heavy_tailed]
        return (
            f"{answer}: the tail, taken as {self.tail_index_values}, {finding} an exponential "
            f"(tail index {number(self.tail_index)}, 95% interval {self.tail_index_range}; "
            "an exponential has 0)."
        )

    def _law_verdict(self) -> str:
        fit, p = self.fit, f"p = {self.goodness.p:.2g}"
        span = f"from {_size(fit.xmin)} " + (
            "up" if fit.xmax == math.inf else f"to {_size(fit.xmax)}"
        )
        values = f"the {fit.tail_count:,} values {span}"
        better = " or ".join(_a(law) for law in self._better_laws())
        if self.power_law == "ruled out":
            instead = f", and {better} fits them better" if better else ""
            return f"Not a power law: its best fit, to {values}, is ruled out ({p}){instead}."
        if self.power_law == "beaten":
            return (
                f"Probably not a power law: its best fit, to {values}, is not ruled out ({p}), but "
                f"{better} fits them better."
            )
        if self.power_law == "undecided":
            return (
                f"Too little data to say whether it is a power law: its best fit, to {values}, is "
                f"not ruled out ({p}), but {self._shortfall()}."
            )
        low, high = self.exponent_interval.low, self.exponent_interval.high
        return (
            f"A power law is plausible for {values}, which span a factor of "
            f"{10**self.decades:,.0f} ({p}; exponent {fit.exponent:.2f}, 95% interval {low:.2f} to "
            f"{high:.2f}).{self._rivals()}"
        )

    def _better_laws(self) -> list[str]:
        """Of the laws that fit significantly better, the two best."""
        better = (c for c in self.comparisons if c.favours == c.law)
        return [c.law for c in sorted(better, key=lambda c: c.ratio)[:2]]

    def _rivals(self) -> str:
        """The laws that are left standing. A light one that the tail index rejects is not."""
        level = [c.law for c in self.comparisons if c.favours == "neither" and not c.nested]
        if self.heavy_tailed == "yes":
            level = [law for law in level if law not in ("exponential", "Gaussian")]
        caveat = ""
        if level:
            caveat = " " + sentence(
                f"{listed(map(_a, level), 'or')} fits those values about as well"
            )
        if self.heavy_tailed == "yes":
            return caveat
        if self.fit.xmax < math.inf:
            return f"{caveat} A power law with an upper end need not be heavy-tailed."
        return f"{caveat} The two tests look at different values, so they need not agree."

    def _shortfall(self) -> str:
        if self.fit.tail_count < _FEWEST_VALUES:
            return f"the test needs {_FEWEST_VALUES} values"
        if self.decades < _FEWEST_DECADES:
            return f"they span only a factor of {10**self.decades:.2g} in size, and 10 is needed"
        if self.tail_units < _FEWEST_UNITS:
            return (
                f"they amount to only about {self.tail_units:.0f} of the {_FEWEST_UNITS} "
                "independent parts that are needed"
            )
        return ""


def _heavy(interval: BootstrapInterval) -> Literal["yes", "no", "undecided"]:
    if interval.low > 0:
        return "yes"
    return "no" if interval.high < 0 else "undecided"


def _a(law: str) -> str:
    return f"an {law}" if law == "exponential" else f"a {law}"


def _size(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.3g}"
