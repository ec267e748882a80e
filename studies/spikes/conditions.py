"""The measures of each condition, where a recording has trials."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ksigma.analysis.criticality.activity import bin_count, bin_of
from ksigma.analysis.criticality.branching import branching_ratio
from ksigma.analysis.criticality.verdict import Criticality
from ksigma.analysis.responses import FEWEST_RESPONSES, scale_units
from ksigma.arrays import Floats, Ints
from ksigma.errors import InputError, NoResultError
from ksigma.io.cells import name_key
from ksigma.io.recordings.recording import number_units
from ksigma.runner.rows import Row
from ksigma.signals import SpikeTrains
from ksigma.studies.spikes.responses import Windows, pooled_shape

_USUAL = re.compile(r"condition|stim(ulus)?(_name|_type|_id)?")
_FEWEST_TRIALS = 4


@dataclass(frozen=True)
class Conditions:
    """The trials' conditions: each trial's `kind` indexes `names`, which came from `column`."""

    column: str | None
    kind: Ints
    names: tuple[str, ...]

    @classmethod
    def of(cls, spikes: SpikeTrains, wanted: str | None) -> "Conditions | None":
        """From the column that is `wanted`, or the usual one; None if there are no trials."""
        if spikes.trials is None or not len(spikes.trials["start"]):
            if wanted is not None:
                raise InputError(f"there are no whole trials to have a {wanted!r}; give trials")
            return None
        columns = {name_key(name): name for name in spikes.trials}
        if wanted is not None and name_key(wanted) not in columns:
            listing = ", ".join(map(repr, spikes.trials))
            raise InputError(f"the trials have no column {wanted!r}; their columns are {listing}")
        key = name_key(wanted) if wanted else min(filter(_USUAL.fullmatch, columns), default=None)
        if key is None:
            return cls(None, np.zeros(len(spikes.trials["start"]), np.int32), ("all trials",))
        labels: NDArray[np.str_] = spikes.trials[columns[key]].astype(str)
        return cls(columns[key], *number_units(labels))

    def trials(self, kind: int) -> Ints:
        """The trials of one condition."""
        return np.flatnonzero(self.kind == kind)


def condition_shapes(
    spikes: SpikeTrains, conditions: Conditions, windows: Windows, counts: Floats
) -> list[Row]:
    """The shape of each condition's responses, with each neuron scaled by its σ over them all."""
    assert spikes.trials is not None
    starts, stops = spikes.trials["start"], spikes.trials["stop"]
    kinds = conditions.kind
    if not windows.are_trials:  # a window counts for the trial that holds all of it
        trial = np.maximum(np.searchsorted(starts, windows.starts + 1e-9) - 1, 0)
        inside = (windows.starts >= starts[trial] - 1e-9) & (windows.stops <= stops[trial] + 1e-9)
        kinds = np.where(inside, kinds[trial], -1)
    values = scale_units(counts) if len(counts) >= FEWEST_RESPONSES else counts
    return [pooled_shape(values, np.flatnonzero(kinds == k)) for k in range(len(conditions.names))]


def condition_rows(
    spikes: SpikeTrains,
    conditions: Conditions,
    shapes: Mapping[str, list[Row]],
    criticality: Criticality | None,
) -> list[Row]:
    """For each condition: its rate, its responses beside the controls', and its branching ratio.

    The first of `shapes` is the record's own.
    """
    assert spikes.trials is not None
    starts, stops = spikes.trials["start"], spikes.trials["stop"]
    fired = np.searchsorted(spikes.times, stops) - np.searchsorted(spikes.times, starts)
    (_, own), *controls = shapes.items()
    rows = []
    for kind, name in enumerate(conditions.names):
        chosen = conditions.trials(kind)
        rate = fired[chosen].sum() / (stops - starts)[chosen].sum() / spikes.size
        row: Row = {"condition": name, "trials": len(chosen), "rate": float(rate), **own[kind]}
        row |= {
            f"{control}_tail_index".lower(): x[kind].get("tail_index") for control, x in controls
        }
        if criticality is not None and len(chosen) >= _FEWEST_TRIALS:
            row |= _branching(criticality, starts[chosen], stops[chosen])
        rows.append(row)
    return rows


def _branching(criticality: Criticality, starts: Floats, stops: Floats) -> Row:
    """Within these trials, cut to the shortest, and without the mean response."""
    length = bin_count(float((stops - starts).min()), criticality.bin)
    first = bin_of(starts, criticality.start, criticality.bin)
    first = first[(first >= 0) & (first + length <= len(criticality.activity))]
    with suppress(NoResultError, InputError):  # trials that are too short
        found = branching_ratio(criticality.activity[first[:, None] + np.arange(length)])
        return {name: x for name, x in found.as_row().items() if name.startswith("branching")}
    return {}
