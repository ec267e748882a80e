"""Run populations and projections, a few milliseconds or a whole movie at a time.

Brian2's compiled code moves the cells (`cells`), and spikes cross the synapses in `delivery`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksigma.arrays import Floats, Ints
from ksigma.circuits.cortex.cells import NOISE_OFFSETS, OPTIONAL, Cells
from ksigma.circuits.cortex.export import DT, afferent_matrix, checked, first_state
from ksigma.circuits.cortex.synapses import draw_network, efficacy
from ksigma.circuits.engine import Target
from ksigma.circuits.neurons import Receptor
from ksigma.circuits.populations import Afferent, Population, Projection, populations_of
from ksigma.errors import ParameterError
from ksigma.signals import SpikeTrains

TRACED_CELLS = 4
"""How many cells of each population have their potential recorded."""

Recorded = tuple[dict[str, SpikeTrains], dict[str, tuple[Floats, Floats]]]


class Simulator:
    """A running network, whose state carries over from each call of `run` to the next.

    Use it in a ``with`` block: its compiled cells then pass to the next simulator of that size.

    Parameters
    ----------
    projections
        The network. Its populations are those that the projections join.
    dt
        The time step in seconds.
    seed, wiring_seed
        Of the noise and the first potentials, and of the synapses.
    record
        For how many seconds from the start to keep every spike, and the potentials of a few
        cells of each population. It may be infinite.
    target
        Compiled code where there is a compiler, or Brian2's slower ``"numpy"`` target.

    Examples
    --------
    >>> from ksigma.circuits.kernels import Listed
    >>> light, cells = Afferent("light", (1, 1, 2)), Population("cells", (1, 1, 2), noise=0)
    >>> wire = Projection(light, cells, "drive", Listed(np.array([[0], [1]])), strength=20.0)
    >>> with Simulator([wire], target="numpy") as simulator:
    ...     simulator.show("light", [0.5, 1.0])
    ...     simulator.run(0.1)
    ...     simulator.counts("cells").ravel().tolist()
    [0, 4]
    """

    def __init__(
        self,
        projections: Sequence[Projection],
        *,
        dt: float = DT,
        seed: int = 0,
        wiring_seed: int = 0,
        record: float = 0.0,
        target: Target = "auto",
    ) -> None:
        drawn = draw_network(projections, dt, wiring_seed)
        self.dt, self.steps, self._record, self._taken = dt, 0, record / dt - 0.5, 0
        self.populations = {each.name: each for each in populations_of(projections)}
        self._rng = np.random.default_rng(seed)
        spiking = [each for each in projections if isinstance(each.source, Population)]
        plain = not any(each.receptor in OPTIONAL for each in spiking)
        depth = max(each.shortest + each.delays for each in drawn)

        self._groups: list[Cells] = []
        self._places: dict[str, tuple[Cells, slice]] = {}
        for neuron in dict.fromkeys(each.neuron for each in self.populations.values()):
            members = [each for each in self.populations.values() if each.neuron == neuron]
            ends = np.cumsum([0, *(each.size for each in members)]).tolist()
            cells = Cells.take(neuron, ends[-1], dt, target, plain=plain, depth=depth)
            self._groups.append(cells)
            for member, start, stop in zip(members, ends, ends[1:], strict=False):
                self._places[member.name] = cells, slice(start, stop)
        self.target = cells.target
        for population in self.populations.values():
            for name, values in first_state(population, projections, dt, self._rng).items():
                self.state(population.name, name).ravel()[:] = values

        self._afferents: list[tuple[Afferent, Population, Any]] = []
        self._shown: dict[str, Floats] = {}
        self._deliveries = []
        for projection, each in zip(projections, drawn, strict=True):
            source, target_cells = projection.source, projection.target
            if isinstance(source, Afferent):
                self._afferents.append((source, target_cells, afferent_matrix(projection, each)))
                continue
            cells, place = self._places[source.name]
            receptor = self.state(target_cells.name, projection.receptor).ravel()
            gains = efficacy(projection)
            self._deliveries.append(each.delivery(cells.history, place.start, gains, receptor))
        self._traces: dict[str, list[Floats]] = {name: [] for name in self.populations}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        Cells.give_back(self._groups)
        self._groups, self._places, self._deliveries = [], {}, []

    @property
    def time(self) -> float:
        """The seconds simulated so far."""
        return self.steps * self.dt

    def show(self, name: str, values: ArrayLike) -> None:
        """Set the values of an `Afferent`. They hold until they are set again.

        Parameters
        ----------
        name
            The afferent's name.
        values
            In its shape.
        """
        reached = [(source, target) for source, target, _ in self._afferents if source.name == name]
        if not reached:
            raise ParameterError(f"the network has no afferent named {name!r}")
        self._shown[name] = checked(reached[0][0], values)
        for _, population in reached:
            self.state(population.name, "stimulus").ravel()[:] = sum(
                matrix @ self._shown[source.name]
                for source, target, matrix in self._afferents
                if target is population and source.name in self._shown
            )

    def run(self, duration: float) -> None:
        """Advance the network.

        Parameters
        ----------
        duration
            In seconds. It is rounded to whole steps.
        """
        steps = range(self.steps, self.steps + round(duration / self.dt))
        traced = [
            (self._traces[name], self.state(name, "v").ravel(), self._traced(name))
            for name in self.populations
            if self.steps < self._record
        ]
        offsets = (self._rng.random(len(steps)) * NOISE_OFFSETS).astype(int).tolist()
        for step, offset in zip(steps, offsets, strict=True):
            recording = step < self._record
            for cells in self._groups:
                cells.advance(step, offset, recording)
            for deliver, arguments in self._deliveries:
                deliver(step, *arguments)
            for trace, potentials, chosen in traced if recording else ():
                trace.append(potentials[chosen])
        self.steps = steps.stop

    def rates(self, duration: float) -> dict[str, Floats]:
        """Advance the network, and measure its firing rates meanwhile.

        Parameters
        ----------
        duration
            In seconds.

        Returns
        -------
        dict
            For each population, its cells' rates in hertz.
        """
        before = {name: self.counts(name) for name in self.populations}
        self.run(duration)
        return {name: (self.counts(name) - counts) / duration for name, counts in before.items()}

    def hold(self, population: str, receptor: Receptor, values: ArrayLike) -> None:
        """Set a synaptic variable and stop its decay, as a dynamic clamp does.

        Parameters
        ----------
        population, receptor
            Their names.
        values
            They broadcast to the population's shape.
        """
        self.state(population, receptor)[...] = values
        self.state(population, f"tau_{receptor}")[...] = 1e30

    def state(self, population: str, variable: str) -> NDArray[Any]:
        """A live view of one variable, to read or to change.

        Parameters
        ----------
        population, variable
            Their names, such as ``"roots"`` and ``"v"``.

        Returns
        -------
        numpy.ndarray
            In the population's shape, and in volts and seconds.
        """
        cells, place = self._places[population]
        return np.reshape(cells.arrays[variable][place], self.populations[population].shape)

    def counts(self, population: str) -> Ints:
        """How many spikes each cell has fired so far.

        Parameters
        ----------
        population
            Its name.

        Returns
        -------
        numpy.ndarray
            In the population's shape.
        """
        return self.state(population, "counts").copy()

    def _traced(self, population: str) -> Ints:
        """The numbers of the cells whose potential is recorded."""
        size = self.populations[population].size
        return np.unique(((np.arange(TRACED_CELLS) + 0.5) / TRACED_CELLS * size).astype(int))

    def take_recording(self) -> Recorded:
        """What was recorded since the last call, which the simulator then forgets.

        Returns
        -------
        spikes
            The spike trains of each population.
        voltages
            For each population, the times in seconds, and the potentials [time, cell] in mV.
        """
        if not (length := len(self._groups[0].raster)):
            return {}, {}
        times = self.dt * np.arange(self._taken, self._taken + length)
        self._taken += length
        spikes, voltages = {}, {}
        for cells in self._groups:
            units = np.concatenate(cells.raster)
            when = np.repeat(times, [len(fired) for fired in cells.raster])
            cells.raster.clear()
            for name, (owner, place) in self._places.items():
                if owner is cells:
                    own = (units >= place.start) & (units < place.stop)
                    size, span = place.stop - place.start, length * self.dt
                    spikes[name] = SpikeTrains(
                        when[own], units[own] - place.start, size, span, float(times[0])
                    )
                    voltages[name] = times, 1e3 * np.array(self._traces[name])
                    self._traces[name].clear()
        return spikes, voltages
