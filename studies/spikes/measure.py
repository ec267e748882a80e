"""Every measure of one recording, and the same measures of its two controls."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ksigma.analysis.criticality.activity import DEFAULT_BIN
from ksigma.analysis.criticality.controls import CONTROLS, POISSON, SHUFFLED
from ksigma.analysis.criticality.verdict import Criticality, assess_criticality
from ksigma.arrays import Floats
from ksigma.errors import NoResultError
from ksigma.runner.rows import Row
from ksigma.signals import SpikeTrains
from ksigma.studies.spikes.avalanches import AvalancheTests, measure_avalanches, over_bins
from ksigma.studies.spikes.conditions import Conditions, condition_rows, condition_shapes
from ksigma.studies.spikes.responses import (
    PooledResponses,
    Windows,
    control_counts,
    measure_population,
    measure_units,
)
from ksigma.studies.spikes.settings import SpikesSettings

ACTUAL = "actual"
STEPS = 4
"""How many times `measure_spikes` and `measure_counts` report progress, at most."""


@dataclass
class Findings:
    """What was measured. Each mapping has the ``"actual"`` data first, and then the controls."""

    responses: int
    populations: dict[str, PooledResponses] = field(default_factory=dict)
    units: dict[str, list[Row]] = field(default_factory=dict)
    spikes: SpikeTrains | None = None
    windows: Windows | None = None
    criticality: Criticality | None = None
    no_criticality: str = ""
    avalanches: dict[str, AvalancheTests] = field(default_factory=dict)
    bins: list[Row] = field(default_factory=list)
    conditions: Conditions | None = None
    by_condition: list[Row] = field(default_factory=list)

    @property
    def beyond_poisson(self) -> bool | None:
        """Whether the tail index is above the Poisson control's, given the error of both.

        One spike of a quiet neuron is many times its σ, so scaled counts can be heavy-tailed
        with no structure at all.
        """
        tail, control = self.populations[ACTUAL].tail, self.populations.get(POISSON)
        if tail is None or control is None or control.tail is None:
            return None
        errors = (
            tail.tail_index - tail.tail_index_interval.low,
            control.tail.tail_index_interval.high - control.tail.tail_index,
        )
        return tail.tail_index - control.tail.tail_index > math.hypot(*errors)

    def add_responses(self, name: str, counts: Floats, settings: SpikesSettings) -> None:
        """Measure responses indexed [window, neuron]. A control's may all be zero."""
        if name == ACTUAL and not counts.any():
            raise NoResultError("every response is zero: no spike falls in a trial or a window")
        if name != SHUFFLED:  # which leaves each neuron's own responses as they were
            self.units[name] = measure_units(counts, settings.k)
        if counts.any():
            self.populations[name] = measure_population(counts, settings)


def measure_counts(
    counts: Floats, settings: SpikesSettings, advance: Callable[[], None]
) -> Findings:
    """Of responses indexed [stimulus, neuron], which have no times."""
    found = Findings(len(counts))
    found.add_responses(ACTUAL, counts, settings)
    for name, control in control_counts(counts, settings.seed):
        advance()
        found.add_responses(name, control, settings)
    return found


def measure_spikes(
    spikes: SpikeTrains, settings: SpikesSettings, advance: Callable[[], None]
) -> Findings:
    """Of spike trains. One control is held in memory at a time."""
    conditions = Conditions.of(spikes, settings.condition)
    windows = Windows.of(spikes, settings.window)
    found = Findings(len(windows.starts), spikes=spikes, windows=windows, conditions=conditions)
    try:
        found.criticality = assess_criticality(
            spikes,
            bin=settings.bin or DEFAULT_BIN,
            lags=settings.lags,
            conditions=conditions.kind if conditions else None,
            rng=settings.seed,
        )
    except NoResultError as reason:
        found.no_criticality = str(reason)
    bin, shapes = settings.bin, {}
    for name, version in _with_controls(spikes, settings.seed):
        advance()
        counts = windows.count(version)
        found.add_responses(name, counts, settings)
        if conditions is not None:
            with suppress(NoResultError):
                shapes[name] = condition_shapes(spikes, conditions, windows, counts)
        found.avalanches[name] = measure_avalanches(version, bin, settings)
        bin = found.avalanches[ACTUAL].tested.bin
        del version, counts
    found.bins = over_bins(spikes, found.avalanches[ACTUAL].tested.bin)
    if conditions is not None:
        found.by_condition = condition_rows(spikes, conditions, shapes, found.criticality)
    return found


def _with_controls(spikes: SpikeTrains, seed: int) -> Iterator[tuple[str, SpikeTrains]]:
    yield ACTUAL, spikes
    generator = np.random.default_rng(seed)
    for name, make in CONTROLS.items():
        yield name, make(spikes, generator)
