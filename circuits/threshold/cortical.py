"""θ = kσ from ordinary excitatory and inhibitory neurons. The wiring is in `cortical_wiring`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from ksigma.analysis.saliency.threshold import DEFAULT_K
from ksigma.arrays import Floats, finite_array, root_mean_square
from ksigma.circuits.cortex.detectors import Detection, Detectors
from ksigma.circuits.cortex.network import TICK, SpikingNetwork, Window
from ksigma.circuits.cortex.sheet import ENERGY, Lattice
from ksigma.circuits.cortex.simulator import Simulator
from ksigma.circuits.engine import Target
from ksigma.circuits.threshold.circuit import counted_maps
from ksigma.circuits.threshold.cortical_wiring import TOP_RATIO, CorticalDesign
from ksigma.circuits.threshold.result import CircuitResult
from ksigma.errors import InputError
from ksigma.io.regions import Region, counted
from ksigma.parameters import Positive, Seed
from ksigma.signals import Frame

_MOST_CLIPPED = 0.15  # of the mean square, which makes σ 8% too low
_SETTLING = 0.2  # seconds for which inhibition overshoots or lags after the map changes
_MOST_DRIFT = 0.25  # of σ, between the two halves of the window


@dataclass(frozen=True)
class CorticalResult(CircuitResult):
    """What the cortical circuit made of one map. See `CircuitResult` for the shared fields.

    With local pools, `sigma` and `theta` are their means over the map.

    Attributes
    ----------
    theta_map
        θ at each pixel, in the map's shape. It is the same everywhere unless the pools are local.
    region, lattice
        The part of the map that counts, and where the detectors lie in that part.
    """

    theta_map: Floats = field(repr=False, kw_only=True)
    region: Region = field(repr=False, kw_only=True)
    lattice: Lattice = field(repr=False, kw_only=True)

    @property
    def sheet(self) -> tuple[int, int]:
        """The rows and columns of detectors."""
        return self.lattice.shape

    @property
    def sampled(self) -> bool:
        """Whether the map has more pixels than there are detectors."""
        return self.lattice.shape != self.lattice.picture

    def on_sheet(self, values: ArrayLike) -> NDArray[Any]:
        """Pick out the pixels that have a detector, for a fair comparison with a formula.

        Parameters
        ----------
        values
            An array in the map's shape.

        Returns
        -------
        numpy.ndarray
            Its values as [row, column] of the sheet.
        """
        pixels, counted = (
            self.lattice.pixels,
            self.region.select(self.region.crop(np.asarray(values))),
        )
        return pixels.resample(counted.reshape(pixels.shape), self.lattice)


class CorticalCircuit(CorticalDesign):
    """σ and θ = kσ from integrate-and-fire cells that talk only through spikes.

    σ is the root mean square of the map, and may lie between 0.002 and 0.8, which covers the
    orientation energy of photographs. See `CorticalDesign` for the cells and synapses.

    Attributes
    ----------
    duration, window
        The seconds for which a map is shown, and the last of them, in which detectors are read.
    pool_width
        The standard deviation in pixels of the neighbourhood over which σ is taken. By default
        there is one σ for the whole map.
    wiring_seed
        Of the synapses, which are drawn once and kept for later runs. The `seed` of a run sets
        only its noise.

    Examples
    --------
    >>> energy = np.random.default_rng(0).exponential(0.03, (60, 80))
    >>> result = CorticalCircuit().run(energy, k=1)
    >>> result.status, bool(abs(result.theta / np.sqrt(np.mean(energy**2)) - 1) < 0.1)
    ('ok', True)
    """

    duration: Annotated[float, Field(ge=2 * TICK, le=1000)] = 0.4
    window: Annotated[Positive, Field(ge=2 * TICK)] = 0.1
    pool_width: Annotated[float, Field(ge=1, le=1e6)] | None = None
    wiring_seed: Seed = 0

    @model_validator(mode="after")
    def _window_fits(self) -> Self:
        if self.window > self.duration:
            raise ValueError(
                f"window ({self.window:g}) must not exceed duration ({self.duration:g})"
            )
        return self

    def run(
        self,
        responses: ArrayLike,
        *,
        k: float = DEFAULT_K,
        seed: int = 0,
        record: bool = False,
        target: Target = "auto",
    ) -> CorticalResult:
        """Show the circuit one map, from rest.

        Parameters
        ----------
        responses
            A map such as orientation energy. The sign of a response is ignored.
        k
            The threshold in units of σ.
        seed
            Of the membrane noise.
        record
            Whether to keep every spike, and the potentials of a few cells of each population.
        target
            Brian2's: compiled where there is a compiler.

        Returns
        -------
        CorticalResult
            θ, and which responses are salient.
        """
        return self.run_sequence([responses], k=k, seed=seed, record=record, target=target)[0]

    def run_sequence(
        self,
        maps: Iterable[ArrayLike],
        *,
        k: float = DEFAULT_K,
        seed: int = 0,
        record: bool = False,
        target: Target = "auto",
    ) -> list[CorticalResult]:
        """Show it maps in turn, each for `duration`. No cell is told when the map changes.

        Parameters
        ----------
        maps
            Of one shape.
        k, seed, record, target
            As in `run`.

        Returns
        -------
        list of CorticalResult
            One for each map.
        """
        regions, signed = counted_maps(maps)
        frames = [np.abs(frame) for frame in signed]
        network, detectors = self._build(frames[0], k, seed, target)
        results: list[CorticalResult] = []

        def read(window: Window) -> None:
            region, frame, found = regions[len(results)], frames[0], detectors.read(window)
            trace = np.array(network.traces["sigma"])
            network.traces["sigma"].clear()
            last = window.simulator.steps // round(TICK / window.simulator.dt)
            spikes, voltages = window.simulator.take_recording()
            result = CorticalResult(
                status=self._status(frames[: len(results) + 1], found, trace),
                k=k,
                estimate=float(np.mean(found.theta)) / k,
                detected=region.expand(found.salient.reshape(frame.shape)),
                times=TICK * np.arange(last - len(trace) + 1.0, last + 1),
                traces={"s": trace},
                target=window.simulator.target,
                spikes=spikes,
                voltages=voltages,
                notes=tuple(network.notes),
                theta_map=region.expand(np.broadcast_to(found.theta, frame.shape), np.nan),
                region=region,
                lattice=detectors.sheet,
            )
            results.append(result)

        later = (_as_frame(frame) for frame in frames[1:])
        network.run(later, self.duration, read, window=self.window, record=np.inf if record else 0)
        return results

    def brian_objects(
        self, responses: ArrayLike, *, k: float = DEFAULT_K, seed: int = 0, prefix: str = ""
    ) -> dict[str, Any]:
        """The circuit as ordinary Brian2 objects on your device, for a `Network` of your own.

        Parameters
        ----------
        responses
            The map on show. It sets the ``stimulus`` of the quadratic cells and the detectors.
        k, seed
            As in `run`.
        prefix
            Goes before each object's Brian2 name, to keep two circuits apart.

        Returns
        -------
        dict
            The groups ``"quadratic"``, ``"roots"``, ``"gain"`` and ``"detectors"``, and synapses
            with names such as ``"roots_to_detectors"``.
        """
        frame = np.abs(finite_array(counted(responses), "responses"))
        return self._build(frame, k, seed, "auto")[0].brian_objects(prefix)

    def transfer(
        self, levels: ArrayLike = (0.7, 1.0, 1.4, 2.0), *, seed: int = 0, target: Target = "auto"
    ) -> tuple[Floats, Floats]:
        """Measure the square and the root with the loops opened, on a map of exponential noise.

        The shunt is clamped at the value that it takes for a σ of 0.04. For the first result, the
        inhibition of the quadratic cells is clamped as well.

        Parameters
        ----------
        levels
            The map's σ, as multiples of 0.04.
        seed, target
            As in `run`.

        Returns
        -------
        pool
            The quadratic cells' excitation of the root cells. It should grow as level².
        roots
            The root cells' rate in hertz, with their own loop closed. It should grow as √pool.
        """
        energy = np.random.default_rng(seed).exponential(ENERGY / np.sqrt(2), (1, 107, 160))
        network, _ = self.replace(sheet=1, pool_width=None)._build(energy[0], 1, seed, target)
        seeds = {"seed": seed, "wiring_seed": self.wiring_seed}
        with Simulator(network.projections, target=target, **seeds) as simulator:
            simulator.show("stimulus", energy)
            simulator.run(0.5)
            resting = {g: simulator.state("quadratic", g).copy() for g in ("g_shunt", "g_i")}

        def measure(level: float, *clamped: Any) -> tuple[float, float]:
            cut = [
                p
                for p in network.projections
                if (p.target.name, p.receptor) not in {("quadratic", g) for g in clamped}
            ]
            with Simulator(cut, target=target, **seeds) as simulator:
                simulator.show("stimulus", level * energy)
                for receptor in clamped:
                    simulator.hold("quadratic", receptor, resting[receptor])
                simulator.run(0.3)
                before, pool = simulator.counts("roots").mean(), []
                for _ in range(60):
                    simulator.run(TICK)
                    pool.append(simulator.state("roots", "g_e").mean())
                return float(np.mean(pool)), (simulator.counts("roots").mean() - before) / (
                    60 * TICK
                )

        sizes = finite_array(levels, "levels", ndim=1)
        pool = np.array([measure(level, "g_shunt", "g_i")[0] for level in sizes])
        return pool, np.array([measure(level, "g_shunt")[1] for level in sizes])

    def exponents(self, *, seed: int = 0, target: Target = "auto") -> tuple[float, float]:
        """The log–log slopes of the two curves of `transfer`.

        Parameters
        ----------
        seed, target
            As in `run`.

        Returns
        -------
        square, root
            Of the pool against the level, and of the root cells' rate against the pool. They
            should be 2 and ½.
        """
        levels = np.array([0.7, 1.0, 1.4, 2.0])
        pool, roots = np.log(np.maximum(self.transfer(levels, seed=seed, target=target), 1e-9))
        return float(np.polyfit(np.log(levels), pool, 1)[0]), float(np.polyfit(pool, roots, 1)[0])

    def _build(
        self, frame: Floats, k: float, seed: int, target: Target
    ) -> tuple[SpikingNetwork, Detectors]:
        if self.pool_width and frame.ndim != 2:
            raise InputError(f"local pools need a map [y, x], not one of shape {frame.shape}")
        first = Frame(_as_frame(frame))
        network = SpikingNetwork(first, seed=seed, wiring_seed=self.wiring_seed, target=target)
        return network, self.wire(network, network.stimulus, k, self.pool_width)

    def _status(self, shown: list[Floats], found: Detection, trace: Floats) -> str:
        """The input is judged here only to say whether the circuit is built for it."""
        if found.fault:
            reason = "the map is blank" if found.fault == "blank" else found.fault
            return f"the cortical circuit has no σ: {reason}"
        frame, needed = shown[-1], math.ceil((_SETTLING + self.window) / self.duration - 1e-9)
        if len(shown) < needed or any(not np.array_equal(frame, x) for x in shown[-needed:-1]):
            return (
                f"the cortical circuit did not converge: it needs {_SETTLING:g} s with a new map "
                "before its window; use a longer duration"
            )
        sigma = root_mean_square(frame)
        clipped = np.sum((frame[frame > TOP_RATIO * sigma] / sigma - TOP_RATIO) ** 2)
        if clipped > _MOST_CLIPPED * frame.size:
            return (
                f"the cortical circuit's σ is too low: a few responses are far above "
                f"{TOP_RATIO:g}σ, where they recruit every quadratic cell"
            )
        early, late = map(np.mean, np.array_split(trace[-round(self.window / TICK) :], 2))
        if not abs(early - late) < _MOST_DRIFT * late:
            return "the cortical circuit did not converge: its inhibition is absent or not settled"
        return "ok"


def _as_frame(responses: Floats) -> Floats:
    """A map of any shape, as [1, row, column]."""
    return responses.reshape(1, -1, responses.shape[-1] if responses.ndim else 1)
