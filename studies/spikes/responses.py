"""Each neuron's responses, as counts in trials or windows, and the shape of their distribution."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ksigma.analysis.criticality.activity import bin_count
from ksigma.analysis.criticality.controls import POISSON, SHUFFLED
from ksigma.analysis.responses import (
    FEWEST_RESPONSES,
    ResponseShape,
    response_shape,
    scale_units,
    sparseness,
)
from ksigma.analysis.tails.assess import TailTest, assess_tail
from ksigma.analysis.tails.result import TailAssessment
from ksigma.arrays import Floats, Ints, Rng, check_size
from ksigma.errors import InputError, NoResultError
from ksigma.results import Result
from ksigma.runner.rows import Row
from ksigma.signals import SpikeTrains
from ksigma.studies.spikes.settings import SpikesSettings

DEFAULT_WINDOW = 0.2
"""Seconds. About as long as the eyes rest on one place."""

MOST_RESPONSES = 10_000_000
MOST_TESTED = 200_000
"""The tail test refits its sample hundreds of times, so it takes at most this many values."""


@dataclass(frozen=True)
class Windows:
    """The stretches of time in which spikes are counted: `available` ones, or an even choice."""

    starts: Floats
    stops: Floats
    are_trials: bool
    available: int

    @classmethod
    def of(cls, spikes: SpikeTrains, window: float | None) -> "Windows":
        """The trials, if there are enough and no `window` is given; or else equal windows."""
        trials = spikes.trials
        if window is None and trials is not None and len(trials["start"]) >= FEWEST_RESPONSES:
            return cls(trials["start"], trials["stop"], True, len(trials["start"]))
        width = window or min(DEFAULT_WINDOW, spikes.duration)
        if not (count := bin_count(spikes.duration, width)):
            raise InputError(f"a window of {width:g} s is longer than the {spikes.duration:g} s")
        check_size(count, f"a record of {spikes.duration:g} s in windows of {width:g} s")
        chosen = np.arange(0, count, _stride(count, spikes.size, MOST_RESPONSES))
        return cls(spikes.start + chosen * width, spikes.start + (chosen + 1) * width, False, count)

    @property
    def length(self) -> float:
        """The median length, in seconds."""
        return float(np.median(self.stops - self.starts))

    def count(self, spikes: SpikeTrains) -> Floats:
        """Spike counts as [window, neuron]. Unequal trials are scaled to the median length."""
        check_size(len(self.starts) * spikes.size, "the table of trials by neurons")
        counts = np.empty((len(self.starts), spikes.size))
        # A spike on an edge belongs to the later window, whichever way its time was rounded.
        ends = np.searchsorted(spikes.times, np.array([self.starts, self.stops]) - 1e-9)
        for row, first, end in zip(counts, *ends, strict=True):
            row[:] = np.bincount(spikes.units[first:end], minlength=spikes.size)
        lengths = (self.stops - self.starts) / self.length
        return counts if np.ptp(lengths) < 0.02 else counts / lengths[:, None]


@dataclass(frozen=True)
class PooledResponses(Result):
    """The responses of all neurons together.

    Attributes
    ----------
    shape, tail
        Of the responses, with each neuron `scaled` by its σ if it has enough. `reason` says why
        there is no tail test.
    unscaled
        Of the responses pooled as they are.
    """

    shape: ResponseShape
    unscaled: ResponseShape
    scaled: bool
    tail: TailAssessment | None
    reason: str
    salient_fraction: float
    population_sparseness: float | None

    def as_row(self) -> Row:
        """Every number. The tail index is that of the test, so that it goes with its interval."""
        row: Row = self.shape.as_row()
        row |= {"salient_fraction": self.salient_fraction}
        row |= {"population_sparseness": self.population_sparseness}
        if self.tail is not None:
            tested = self.tail.as_row()
            names = ("tail_index", "tail_index_low", "tail_index_high", "heavy_tailed", "power_law")
            row |= {name: tested[name] for name in names}
        return row | {"unscaled_tail_index": self.unscaled.tail_index}


def measure_population(counts: Floats, settings: SpikesSettings) -> PooledResponses:
    """The shape of responses indexed [window, neuron], and the test of their tail."""
    unscaled = response_shape(counts, k=settings.k)
    scaled = len(counts) >= FEWEST_RESPONSES
    values = scale_units(counts) if scaled else counts
    shape = response_shape(values, k=settings.k) if scaled else unscaled
    tested = values[:: _stride(len(values), values.shape[1], MOST_TESTED)]
    tail, reason = None, ""
    try:
        tail = assess_tail(tested, TailTest(resamples=settings.resamples), rng=settings.seed)
    except (InputError, NoResultError) as error:
        reason = str(error)
    salient = float(np.mean(values > shape.saliency.theta))
    across = float(np.nanmedian(sparseness(counts, axis=1))) if counts.shape[1] > 1 else None
    return PooledResponses(shape, unscaled, scaled, tail, reason, salient, across)


def measure_units(counts: Floats, k: float) -> list[Row]:
    """A row for each neuron: its σ and θ, and with enough responses, their shape."""
    sigmas = np.sqrt(np.einsum("wn,wn->n", counts, counts) / len(counts))
    rows: list[Row] = [
        {"mean": mean, "sigma": sigma, "theta": k * sigma}
        for mean, sigma in zip(counts.mean(axis=0).tolist(), sigmas.tolist(), strict=True)
    ]
    if len(counts) >= FEWEST_RESPONSES:
        for row, responses in zip(rows, counts.T, strict=True):
            with suppress(NoResultError):  # a silent neuron
                row |= response_shape(np.ascontiguousarray(responses)).as_row()
    return rows


def control_counts(counts: Floats, rng: Rng) -> Iterator[tuple[str, Floats]]:
    """For responses with no spike times: each neuron's shuffled, and Poisson with its mean.

    Responses that are not whole counts have an unknown unit. A neuron's events are then given
    the size that matches its variance too, so that the control does not depend on that unit.
    """
    generator = np.random.default_rng(rng)
    yield SHUFFLED, generator.permuted(counts, axis=0)
    means, variances = counts.mean(axis=0, dtype=np.float64), counts.var(axis=0, dtype=np.float64)
    sizes = np.ones(len(means))
    if not np.array_equal(counts, np.rint(counts)):
        np.divide(variances, means, out=sizes, where=variances > 0)
    yield POISSON, sizes * generator.poisson(np.minimum(means / sizes, 1e15), counts.shape)


def pooled_shape(scaled: Floats, chosen: Ints) -> Row:
    """The shape of some rows of responses, or nothing if they are all zero."""
    with suppress(NoResultError, InputError):
        return response_shape(scaled[chosen]).as_row()
    return {}


def _stride(rows: int, columns: int, most: int) -> int:
    """Keep every so many rows, for at most `most` values, but never too few rows to scale by."""
    return max(min(math.ceil(rows * columns / most), rows // FEWEST_RESPONSES), 1)
