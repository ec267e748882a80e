"""The spiking level: the one network to which every stage adds its populations."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats
from ksigma.circuits.cortex.codes import LINEAR_TIME, Codes, Tissue, measure_codes
from ksigma.circuits.cortex.export import DT, brian_objects
from ksigma.circuits.cortex.sheet import TYPICAL_RATE, Lattice, Sheet
from ksigma.circuits.cortex.simulator import Recorded, Simulator
from ksigma.circuits.engine import Target
from ksigma.circuits.populations import Afferent, Projection, populations_of
from ksigma.errors import ParameterError
from ksigma.signals import Frame, Shape

TICK = 5e-3
"""Seconds between the samples of a trace, and between the changes of a timed input."""

_SHORTEST_WINDOW, _PICTURE_WINDOW = 0.04, 0.1


@dataclass(frozen=True)
class Window:
    """What the cells did in the last moments of a frame.

    Attributes
    ----------
    simulator
        The running network.
    duration
        The window's length in seconds.
    rates
        The rates of each population over it, in hertz.
    """

    simulator: Simulator
    duration: float
    rates: dict[str, Floats]


class SpikingNetwork:
    """The network that a `Stage` adds its cells to. `V1` makes and runs it.

    Parameters
    ----------
    first
        The first frame of the stimulus.
    seed, wiring_seed
        Of the noise, and of the synapses.
    target
        Brian2's.

    Attributes
    ----------
    stimulus
        The sheet that holds the frame on show.
    projections
        The network so far.
    traces
        The values, one for each `TICK`, of each function that was given to `trace`.
    notes
        Sentences that belong with the results.
    """

    def __init__(
        self, first: Frame, *, seed: int = 0, wiring_seed: int = 0, target: Target = "auto"
    ) -> None:
        self.seed, self.wiring_seed, self.target = seed, wiring_seed, target
        self.projections: list[Projection] = []
        self.traces: dict[str, list[float]] = {}
        self.notes: list[str] = []
        self._frames: dict[str, Frame] = {}
        self._filters: dict[str, tuple[str, Callable[[Frame], Frame | Floats]]] = {}
        self._timed: dict[
            str, tuple[Callable[[float], ArrayLike], Callable[[float], Hashable]]
        ] = {}
        self._probes: dict[str, Callable[[Simulator], float]] = {}
        self._names: list[str] = []
        self.stimulus = self._graded("stimulus", first)

    def name(self, stem: str) -> str:
        """A name that no other part of this network has: `stem`, if that is free."""
        self._names.append(stem)
        return stem + "_" * (self._names.count(stem) - 1)

    def add(self, *projections: Projection) -> None:
        """Add projections, and with them the populations that they join."""
        self.projections += projections

    def codes(self, tissue: Tissue | None = None) -> Codes:
        """The maker of linear cells and ladders, for the default cells or those of `tissue`."""
        tissue = tissue or Tissue()
        return measure_codes(tissue.model, tissue.noise, self.target)

    def cells(
        self,
        source: Sheet,
        name: str = "cells",
        *,
        hertz: float | None = None,
        lattice: Lattice | None = None,
        tissue: Tissue | None = None,
        resting: float = 0.0,
        gain: float = 1.0,
    ) -> Sheet:
        """Add a linear cell for each channel and place of `source`, driven by the response there.

        Add projections onto the new sheet's ``source`` to make the cells do more than relay.

        Parameters
        ----------
        source
            The responses.
        name
            Of the population.
        hertz
            The rate that stands for a response of 1. By default a typical response is 60 Hz.
        lattice
            Where the cells lie; by default where those of `source` do.
        tissue
            The neuron model, the noise and the delay.
        resting, gain
            The cells stand for `resting` plus `gain` times the response.

        Returns
        -------
        Sheet
            The new cells.
        """
        tissue, lattice = tissue or Tissue(), lattice or source.lattice
        codes, depth = self.codes(tissue), source.source.shape[0]
        hertz = hertz or TYPICAL_RATE / source.typical
        cells = codes.linear(self.name(name), (depth, *lattice.shape), resting=resting * hertz)
        places = lattice.places(0)[:, None], lattice.places(1)
        own = np.arange(depth)[:, None, None]
        millivolts = gain * hertz * codes.slope
        self.add(source.drive(cells, *places, millivolts, channels=own, delay=tissue.delay))
        return replace(source, source=cells, hertz=hertz, decay=LINEAR_TIME)

    def filtered(self, source: Sheet, function: Callable[[Frame], Frame | Floats]) -> Sheet:
        """A function of a graded sheet that acts with no delay, such as a bank of filters."""
        if not isinstance(source.source, Afferent):
            raise ParameterError(
                "at the spiking level only spikes pass between stages, so a filter or a power "
                "must come before the first stage that has cells"
            )
        sheet = self._graded("filtered", self._frames[source.source.name].then(function))
        self._filters[sheet.source.name] = source.source.name, function
        return sheet

    def timed(
        self,
        name: str,
        shape: Shape,
        values: Callable[[float], ArrayLike],
        version: Callable[[float], Hashable],
    ) -> Afferent:
        """An afferent with `values` at each time. They are renewed whenever `version` changes."""
        afferent = Afferent(self.name(name), shape)
        self._timed[afferent.name] = values, version
        return afferent

    def trace(self, name: str, probe: Callable[[Simulator], float]) -> None:
        """Record what `probe` reads from the simulator, at every `TICK`."""
        self._probes[name], self.traces[name] = probe, []

    def frame(self, sheet: Sheet, window: Window | None = None) -> Frame:
        """The responses of a sheet at every pixel. Those of cells are their rates in `window`."""
        if isinstance(sheet.source, Afferent):
            return self._frames[sheet.source.name]
        rates = window.rates[sheet.source.name] if window else np.zeros(sheet.source.shape)
        values = sheet.lattice.resample(
            (rates / sheet.hertz).astype(np.float32), sheet.lattice.pixels
        )
        return Frame(values, sheet.channels, window.simulator.time if window else 0.0)

    def brian_objects(self, prefix: str = "") -> dict[str, Any]:
        """The network as ordinary Brian2 objects, showing its first frame."""
        inputs: dict[str, ArrayLike] = {name: each.values for name, each in self._frames.items()}
        inputs |= {name: values(0.0) for name, (values, _) in self._timed.items()}
        seeds = {"seed": self.seed, "wiring_seed": self.wiring_seed}
        return brian_objects(self.projections, inputs, prefix=prefix, **seeds)

    def run(
        self,
        frames: Iterable[Floats],
        step: float,
        read: Callable[[Window], None],
        *,
        window: float | None = None,
        record: float = 0.0,
    ) -> Recorded:
        """Show the first frame and then each of `frames` for `step` seconds, and `read` each.

        No cell is told when a frame changes. The window is by default the last quarter of a
        frame, or its last 100 ms if that is longer. For frames shorter than 40 ms, it is 40 ms.
        The result is what was recorded in the first `record` seconds, unless `read` took it.
        """
        span = round((window or _default_window(step)) / DT)
        seeds = {"seed": self.seed, "wiring_seed": self.wiring_seed}
        used = {projection.source.name for projection in self.projections}
        names = [population.name for population in populations_of(self.projections)]
        with Simulator(self.projections, record=record, target=self.target, **seeds) as simulator:
            versions: dict[str, Hashable] = {}

            def count() -> tuple[int, dict[str, Any]]:
                return simulator.steps, {name: simulator.counts(name) for name in names}

            earlier = deque([count()])
            for index, values in enumerate(chain([None], frames)):
                if values is not None:
                    self._next(values, simulator.time)
                for name in used & self._frames.keys():
                    simulator.show(name, self._frames[name].values)
                end = max(round((index + 1) * step / DT), simulator.steps + 1)
                for stop in (end - span, end):
                    if stop > simulator.steps:
                        self._advance(simulator, stop, versions)
                        earlier.append(count())
                while earlier[1][0] <= end - span:
                    earlier.popleft()
                (start, before), (_, after) = earlier[0], earlier[-1]
                duration = (end - start) * DT
                rates = {name: (after[name] - before[name]) / duration for name in names}
                read(Window(simulator, duration, rates))
            return simulator.take_recording()

    def _advance(self, simulator: Simulator, stop: int, versions: dict[str, Hashable]) -> None:
        tick = round(TICK / DT)
        while simulator.steps < stop:
            steps = min(tick - simulator.steps % tick, stop - simulator.steps)
            middle = simulator.time + steps * DT / 2
            for name, (values, version) in self._timed.items():
                if (now := version(middle)) != versions.get(name, math.nan):
                    simulator.show(name, values(middle))
                    versions[name] = now
            simulator.run(steps * DT)
            if simulator.steps % tick == 0:
                for name, probe in self._probes.items():
                    self.traces[name].append(probe(simulator))

    def _next(self, values: Floats, time: float) -> None:
        name = self.stimulus.source.name
        self._frames[name] = Frame(values, self.stimulus.channels, time)
        for name, (parent, function) in self._filters.items():
            self._frames[name] = self._frames[parent].then(function)

    def _graded(self, stem: str, frame: Frame) -> Sheet:
        depth, height, width = frame.values.shape
        afferent = Afferent(self.name(stem), (depth, height, width))
        self._frames[afferent.name] = frame
        return Sheet(afferent, (height, width), frame.channels)


def _default_window(step: float) -> float:
    return max(min(step, _PICTURE_WINDOW), step / 4, _SHORTEST_WINDOW)
