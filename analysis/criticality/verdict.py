"""Is a record near-critical? The branching ratio, with every check that could unmask a fake.

A slow decay of correlations also comes from a drifting rate, a rhythm, a repeated stimulus, or
neurons that each burst on their own. A record is called near-critical only if none of those
explains it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ksigma.analysis.criticality.activity import (
    DEFAULT_BIN,
    bin_of,
    population_activity,
    without_evoked,
)
from ksigma.analysis.criticality.branching import Branching, branching_ratio
from ksigma.analysis.criticality.controls import CONTROLS, SHUFFLED
from ksigma.analysis.criticality.stationarity import Stationarity, check_stationarity
from ksigma.arrays import Floats, Rng
from ksigma.errors import InputError
from ksigma.results import Result
from ksigma.signals import SpikeTrains

NEAR_CRITICAL = 0.9
"""Above this m, one spike leads to ten or more. The limit is ksigma's own."""

FEWEST_TIMESCALES = 200
"""In a record shorter than this many decay times, m comes out low and its interval too narrow."""

LARGEST_MISFIT = 0.15

Regime = Literal[
    "near-critical",
    "subcritical",
    "undecided",
    "uncorrelated",
    "not stationary",
    "too short",
    "not exponential",
    "single neurons",
]
TRUSTED: tuple[Regime, ...] = ("near-critical", "subcritical", "undecided", "uncorrelated")
"""The regimes in which no check failed, so that the interval for m can be believed."""


@dataclass(frozen=True)
class Criticality(Result):
    """The outcome of `assess_criticality`.

    Attributes
    ----------
    branching
        The branching ratio of the record.
    stationarity
        The test for drift.
    controls
        The branching ratios of the ``"shuffled"`` and the ``"Poisson"`` spikes.
    bin, start
        The width of a bin and the start of the first, in seconds.
    activity
        What was analysed: spikes in each bin, less the mean response if there were trials.
    """

    branching: Branching
    stationarity: Stationarity
    controls: Mapping[str, Branching]
    bin: float
    start: float
    activity: Floats = field(repr=False)

    @property
    def timescale(self) -> float:
        """The time in which a fluctuation decays to 1/e of its size, in seconds."""
        return self.branching.timescale * self.bin

    @property
    def beyond_single_neurons(self) -> bool:
        """Whether the slopes within one decay time exceed the shuffled ones, at the 1% level."""
        (slope, error), (shuffled, its_error) = self._early_slopes()
        needed = special.stdtrit(len(self.branching.left_out) - 1, 0.99)
        return bool(slope - shuffled > needed * math.hypot(error, its_error))

    @property
    def regime(self) -> Regime:
        """The first check that fails; or else where the interval for m lies beside 0.9."""
        found = self.branching
        if not self.stationarity.stationary:
            return "not stationary"
        if not found.correlated:
            return "uncorrelated"
        if found.bins < FEWEST_TIMESCALES * found.timescale:
            return "too short"
        if found.misfit > LARGEST_MISFIT:
            return "not exponential"
        if found.high < NEAR_CRITICAL:
            return "subcritical"
        if not self.beyond_single_neurons:
            return "single neurons"
        return "near-critical" if found.low > NEAR_CRITICAL else "undecided"

    @property
    def verdict(self) -> str:
        """The regime in plain words."""
        found = self.branching
        m = f"m = {found.ratio:.3f} (95% interval {found.low:.3f} to {found.high:.3f})"
        return {
            "near-critical": f"Near-critical: {m} in bins of {1000 * self.bin:g} ms, so "
            f"fluctuations last about {1000 * self.timescale:.0f} ms. No drift was found, and "
            f"shuffling leaves only {self._left_by_shuffling():.0%} of the correlation.",
            "subcritical": f"Well below critical: {m} in bins of {1000 * self.bin:g} ms.",
            "undecided": f"Undecided: {m} lies on both sides of {NEAR_CRITICAL}.",
            "uncorrelated": "No sign of branching: more spikes now do not predict more later. "
            "Either m is near 0, or too few spikes were recorded to show it.",
            "not stationary": "No verdict on criticality, because the rate drifts "
            f"(p = {self.stationarity.p:.2g}), and drift pushes m toward 1. {self._advice()}",
            "too short": f"No verdict on criticality: the fit gives {m}, but the record is "
            f"shorter than {FEWEST_TIMESCALES} times the decay that this implies, so a slow "
            "change of rate would look the same.",
            "not exponential": f"No verdict on criticality: the fit gives {m}, but the "
            "correlation does not decay as one exponential. A rhythm, a stimulus or a slow "
            "change of rate has this effect.",
            "single neurons": f"No verdict on criticality: the fit gives {m}, but shuffled "
            "spikes are about as correlated, so it may come from each neuron's own firing.",
        }[self.regime]

    def as_row(self) -> dict[str, object]:
        """The regime, the branching ratio, the test for drift and the verdict."""
        return {
            "regime": self.regime,
            **self.branching.as_row(),
            "bin": self.bin,
            "timescale": self.timescale,
            **self.stationarity.as_row(),
            "verdict": self.verdict,
        }

    def _early_slopes(self) -> list[tuple[float, float]]:
        """The mean slope within one decay time and its error: the record's, then the shuffled."""
        lags = max(round(min(self.branching.timescale, self.branching.lags)), 1)
        return [one.mean_slope(lags) for one in (self.branching, self.controls[SHUFFLED])]

    def _left_by_shuffling(self) -> float:
        (slope, _), (shuffled, _) = self._early_slopes()
        return max(shuffled / slope, 0) if slope > 0 else 1

    def _advice(self) -> str:
        if self.stationarity.steady is None:
            return "No long stretch of the record is steady."
        first, end = (self.start + self.bin * edge for edge in self.stationarity.steady)
        return f"The longest steady stretch is from {first:.4g} to {end:.4g} s."


def assess_criticality(
    spikes: SpikeTrains,
    *,
    bin: float = DEFAULT_BIN,
    lags: int | None = None,
    conditions: ArrayLike | None = None,
    rng: Rng = 0,
) -> Criticality:
    """Estimate the branching ratio, and decide whether it shows a near-critical network.

    Parameters
    ----------
    spikes
        A recording or a simulation. If it has trials, the mean response to them is taken out.
    bin
        The width of a bin in seconds. The ratio m is for a step of this length.
    lags
        As in `branching_ratio`.
    conditions
        A label for each trial, so that each condition has its own mean response taken out.
    rng
        A seed or generator, for the controls.

    Returns
    -------
    Criticality
        The estimate, its controls, the `regime` and the `verdict` in words.

    Raises
    ------
    NoResultError
        If there are fewer than 100 bins, or hardly any spikes.

    Examples
    --------
    >>> from ksigma.analysis.criticality.process import simulate_branching, spikes_from_activity
    >>> seen = simulate_branching(0.98, 100_000, drive=2, observed=0.01)
    >>> assess_criticality(spikes_from_activity(seen)).regime
    'near-critical'
    """
    activity = _spontaneous(spikes, bin, conditions)
    branching = branching_ratio(activity, lags=lags)
    generator = np.random.default_rng(rng)
    controls = {
        name: branching_ratio(_spontaneous(make(spikes, generator), bin, conditions), lags=lags)
        for name, make in CONTROLS.items()
    }
    stationarity = check_stationarity(activity)
    return Criticality(branching, stationarity, controls, bin, spikes.start, activity)


def _spontaneous(spikes: SpikeTrains, bin: float, conditions: ArrayLike | None) -> Floats:
    activity = population_activity(spikes, bin)
    if spikes.trials is None or not len(starts := spikes.trials["start"]):
        return activity.astype(np.float64)
    labels = np.zeros(len(starts)) if conditions is None else np.asarray(conditions)
    if labels.shape != starts.shape:
        raise InputError(f"there are {len(starts)} trials, but {labels.size} conditions")
    order = np.argsort(starts)
    kinds = np.unique(labels, return_inverse=True)[1]
    return without_evoked(activity, bin_of(starts[order], spikes.start, bin), kinds[order])
