"""A record's avalanches through the tail test and the scaling relation, at several bins."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ksigma.analysis.criticality.avalanches import (
    FEWEST_AVALANCHES,
    Avalanches,
    Scaling,
    find_avalanches,
)
from ksigma.analysis.tails.assess import TailTest, assess_tail
from ksigma.analysis.tails.result import TailAssessment
from ksigma.arrays import Ints
from ksigma.errors import InputError, NoResultError
from ksigma.results import Result
from ksigma.runner.rows import Row
from ksigma.signals import SpikeTrains
from ksigma.studies.spikes.responses import MOST_TESTED
from ksigma.studies.spikes.settings import SpikesSettings

BIN_FACTORS = (0.5, 1, 2, 4, 8)

_STRETCHES = 20


@dataclass(frozen=True)
class AvalancheTests(Result):
    """The tests of the avalanches that were `tested`; `found` describes all that there were."""

    found: Row
    tested: Avalanches
    sizes: TailAssessment | None
    durations: TailAssessment | None
    scaling: Scaling | None

    @property
    def relation_holds(self) -> bool:
        """Whether the interval for the measured γ less the predicted one holds 0."""
        scaling = self.scaling
        return scaling is not None and scaling.difference.low <= 0 <= scaling.difference.high

    def as_row(self) -> Row:
        """The count, each tail's verdict and exponent, and the scaling relation."""
        row = self.found | (self.scaling.as_row() if self.scaling else {})
        names = ("power_law", "exponent", "exponent_low", "exponent_high", "xmin", "p", "decades")
        for what, tail in (("size", self.sizes), ("duration", self.durations)):
            if tail is not None:
                tested = tail.as_row()
                row |= {f"{what}_{name}": tested[name] for name in (*names, "tail_index")}
        return row


def measure_avalanches(
    spikes: SpikeTrains, bin: float | None, settings: SpikesSettings
) -> AvalancheTests:
    """Find the avalanches in bins of this width, and test their sizes and durations."""
    found = find_avalanches(spikes, bin)
    tested = _thinned(found)

    def tail(values: Ints) -> TailAssessment | None:
        with suppress(InputError, NoResultError):  # too few distinct values
            if len(values) >= FEWEST_AVALANCHES:
                test = TailTest(discrete=True, resamples=settings.resamples)
                return assess_tail(values, test, rng=settings.seed)
        return None

    return AvalancheTests(
        found.as_row(), tested, tail(tested.sizes), tail(tested.durations), _scaling(tested)
    )


def over_bins(spikes: SpikeTrains, bin: float) -> list[Row]:
    """The exponents at narrower and wider bins. A true critical point's would hardly change."""
    rows = {}
    for factor in BIN_FACTORS:
        found = find_avalanches(spikes, factor * bin)
        scaling = _scaling(_thinned(found))
        rows[found.bin] = found.as_row() | (scaling.as_row() if scaling else {})
    return list(rows.values())


def _scaling(avalanches: Avalanches) -> Scaling | None:
    with suppress(NoResultError):
        return avalanches.scaling()
    return None


def _thinned(found: Avalanches) -> Avalanches:
    """At most `MOST_TESTED`, in unbroken stretches, which keep the neighbours' dependence."""
    if len(found) <= MOST_TESTED:
        return found
    firsts = np.arange(_STRETCHES) * len(found) // _STRETCHES
    kept = (firsts[:, None] + np.arange(MOST_TESTED // _STRETCHES)).ravel()
    return replace(found, sizes=found.sizes[kept], durations=found.durations[kept])
