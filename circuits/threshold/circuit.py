"""What the idealized σ circuits share: their settings, their inputs, and how they are run.

Each has the same four stages. Encoders square the responses, a pool averages the squares, a
root stage sets s to the pool's square root, and one detector a pixel compares its response
with k·s. Nothing in a circuit is told σ, the largest response, or when a map begins.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from ksigma.analysis.saliency.threshold import DEFAULT_K, Deviation, measure_sigma
from ksigma.arrays import Floats, Ints, Mask, finite_array
from ksigma.circuits.engine import Arrays, Target, assign, resolve_target
from ksigma.circuits.threshold.network import (
    SigmaModel,
    Values,
    Wiring,
    show_by_restarts,
    show_without_stopping,
)
from ksigma.circuits.threshold.result import CircuitResult
from ksigma.errors import InputError
from ksigma.io.regions import Region, counted, unmask
from ksigma.parameters import Fraction, NonNegative, Parameters, Positive, check_positive
from ksigma.signals import SpikeTrains

MAX_CELLS = 60_000_000
MAX_STEPS = 1_000_000

_MISSED = (
    "the circuit did not converge: its encoders sample so large a map, and miss its few largest "
    "responses; set `encoders` to the number of responses"
)


class Outcome(NamedTuple):
    """What `SigmaCircuit.read` makes of one map's simulation.

    Attributes
    ----------
    status
        ``"ok"``, or why the circuit has not converged.
    traces
        The course of the estimate ``"s"``, and of any other variables.
    detected
        Which detectors were active in the end, as a flat mask.
    """

    status: str
    traces: dict[str, Floats]
    detected: Mask


class SigmaCircuit(Parameters):
    """The settings and methods of the idealized σ circuits. Times are in seconds.

    To add a circuit, subclass this and write `wire` and `read`, as `RateCircuit` does. It then
    has sequences, noise, lesions and `brian_objects`.

    Attributes
    ----------
    deviation
        Which σ to compute: the root mean square, or the centred standard deviation.
    duration, dt
        How long each map is shown, and the simulation's time step.
    encoders
        The size of the quadratic stage. By default every pixel has one encoder, or several in
        a small map. With fewer encoders than pixels, they sample the map at random.
    noise, noise_time
        Each encoder's drive is multiplied by 1 + noise · η, where η is its own
        Ornstein–Uhlenbeck process of unit variance and this correlation time.
    heterogeneity
        The coefficient of variation of the encoders' gains, which are lognormal with mean 1.
    lesion
        The share of encoders that is silenced; the pool's weights do not make up for it.
    detector_time, detector_window
        The detectors' time constant, and the span at the end in which they are read.
    """

    enough_encoders: ClassVar[int] = 1
    """By default, a smaller map gets several encoders a pixel, up to this many in all."""
    most_encoders: ClassVar[int] = MAX_CELLS
    """By default, a larger map is sampled by this many encoders."""

    deviation: Deviation = "rms"
    duration: Positive
    dt: Positive = 1e-3
    encoders: Annotated[int, Field(ge=1, le=MAX_CELLS)] | None = None
    noise: NonNegative = 0.0
    noise_time: Positive = 10e-3
    heterogeneity: NonNegative = 0.0
    lesion: Fraction = 0.0
    detector_time: Positive = 2e-3
    detector_window: Positive = 20e-3

    @model_validator(mode="after")
    def _steps_are_fine_enough(self) -> Self:
        for name, value in self:
            if name.endswith("_time") and value is not None and value < 2 * self.dt:
                raise ValueError(f"{name} must be at least twice dt; make dt smaller")
        if not self.detector_window < self.duration <= MAX_STEPS * self.dt:
            raise ValueError(f"duration must be between detector_window and {MAX_STEPS:,} steps")
        return self

    def wire(self, layout: SigmaModel, rng: np.random.Generator) -> Wiring:
        """Describe the network.

        Parameters
        ----------
        layout
            The fields for the circuit's own model, such as the number of encoders, `cells`.
        rng
            The source of anything random in the wiring or the initial state.

        Returns
        -------
        Wiring
            The model, its values, and which variables to read and to carry over.
        """
        raise NotImplementedError

    def read(self, arrays: Arrays, encoded: Floats) -> Outcome:
        """Interpret one map's simulation.

        Parameters
        ----------
        arrays
            The variables that `Wiring.outputs` names.
        encoded
            Each encoder's response. It may decide the status, but never the estimate.

        Returns
        -------
        Outcome
            The status, the traces with the estimate ``"s"``, and the active detectors.
        """
        raise NotImplementedError

    def run(
        self,
        responses: ArrayLike,
        *,
        k: float = DEFAULT_K,
        seed: int = 0,
        record: bool = False,
        target: Target = "auto",
    ) -> CircuitResult:
        """Show the circuit one map.

        Parameters
        ----------
        responses
            An array of any shape, such as an energy map.
        k
            The threshold is θ = kσ.
        seed
            Fixes the wiring, the noise and the spikes.
        record
            Whether to keep the spikes.
        target
            Where Brian2 runs it; ``"auto"`` is C++ if there is a compiler.

        Returns
        -------
        CircuitResult
            σ, θ and the salient map, if the circuit converged.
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
    ) -> list[CircuitResult]:
        """Show the circuit several maps in turn, and watch θ adapt.

        Every cell keeps its state from one map to the next, and none is told of the change.
        With synaptic delays, a sequence always runs on Brian2's slower NumPy target.

        Parameters
        ----------
        maps
            Arrays of one shape. Each is shown for `duration`.
        k, seed, record, target
            As in `run`.

        Returns
        -------
        list of CircuitResult
            One for each map.
        """
        regions, frames = counted_maps(maps)
        rng = np.random.default_rng(seed)
        wiring, sample = self._prepare(frames[0].size, k, rng)
        duration, recorded = wiring.model.duration, wiring.populations if record else {}
        read = [*wiring.outputs, "trace.t", *(f"{n}_spikes.{x}" for n in recorded for x in "ti")]
        inputs = [_inputs(frame, sample, wiring.model) for frame in frames]
        results = []
        stream, unbroken = int(rng.integers(2**32)), wiring.delayed and len(frames) > 1
        where = resolve_target("numpy" if unbroken else target)
        shown = (
            show_without_stopping(wiring, inputs, read, stream)
            if unbroken
            else show_by_restarts(wiring, inputs, read, stream, where)
        )
        for index, (frame, arrays) in enumerate(zip(frames, shown, strict=True)):
            encoded, onset = frame.ravel()[sample], index * duration
            status, traces, detected = self.read(arrays, encoded)
            notes: tuple[str, ...] = ()
            if len(encoded) < frame.size:
                notes = (f"{len(encoded):,} encoders sampled the {frame.size:,} responses.",)
                if not self.encoders and not _represents(encoded, frame):
                    status = _MISSED
            spikes = {name: _spikes(arrays, name, wiring, onset) for name in recorded}
            detected = regions[index].expand(detected.reshape(frame.shape))
            end, times = (status, k, float(traces["s"][-1]), detected), arrays["trace.t"] + onset
            results.append(CircuitResult(*end, times, traces, where, spikes, notes=notes))
        return results

    def model(self) -> SigmaModel:
        """The structure that is compiled for this circuit, whatever the map."""
        return self._prepare(1, DEFAULT_K, np.random.default_rng(0))[0].model

    def brian_objects(
        self, responses: ArrayLike, *, k: float = DEFAULT_K, seed: int = 0, prefix: str = ""
    ) -> dict[str, Any]:
        """The circuit as live Brian2 objects on your device, for a `Network` of your own.

        Parameters
        ----------
        responses, k, seed
            As in `run`. To show a new map later, set ``encoders.E`` and ``detectors.E``.
        prefix
            Goes before each object's name, to keep two circuits apart.

        Returns
        -------
        dict
            The objects by name. They include ``"encoders"``, ``"pool"``, ``"detectors"`` and
            the monitor ``"trace"``. The estimate of σ is ``pool.s``.
        """
        frame = finite_array(counted(responses), "responses")
        rng = np.random.default_rng(seed)
        wiring, sample = self._prepare(frame.size, k, rng)
        objects = wiring.model.replace(prefix=prefix).build()
        values = wiring.values | _inputs(frame, sample, wiring.model)
        assign(objects, {prefix + name: value for name, value in values.items()})
        return {part.name.removeprefix(prefix): part for part in objects}

    def _prepare(
        self, pixels: int, k: float, rng: np.random.Generator
    ) -> tuple[Wiring, Ints | slice]:
        """The wiring, with every value but the responses, and each encoder's pixel."""
        check_positive(k=k)
        if pixels > MAX_CELLS:
            raise InputError(f"a circuit takes up to {MAX_CELLS:,} responses, not {pixels:,}")
        count = self.encoders or min(
            pixels * max(self.enough_encoders // pixels, 1), self.most_encoders
        )
        sample: Ints | slice = slice(None)
        if count != pixels:
            rest = np.sort(rng.choice(pixels, count % pixels, replace=False))
            sample = np.concatenate([np.tile(np.arange(pixels), count // pixels), rest])
        settling = self.detector_window + 5 * self.detector_time
        layout = SigmaModel(
            cells=count,
            pixels=pixels,
            centred=self.deviation == "centred",
            varied=self.heterogeneity > 0 or self.lesion > 0,
            noisy=self.noise > 0,
            dt=self.dt,
            duration=_whole_steps(self.duration, self.dt),
            detecting=_whole_steps(min(settling, self.duration), self.dt),
        )
        wiring = self.wire(layout, rng)
        values = wiring.values | {"detectors.k": k, "detectors.tau": self.detector_time}
        if wiring.model.varied:
            gain = lognormal(self.heterogeneity, count, rng)
            gain[rng.choice(count, round(self.lesion * count), replace=False)] = 0
            values["encoders.gain"] = gain
        if wiring.model.noisy:
            values["encoders.eta"] = rng.standard_normal(count)
            values |= {"encoders.noise": self.noise, "encoders.tau_noise": self.noise_time}
            wiring = replace(wiring, state=[*wiring.state, "encoders.eta"])
        return replace(wiring, values=values), sample


def counted_maps(maps: Iterable[ArrayLike]) -> tuple[list[Region], list[Floats]]:
    """Each map's region, and its responses without any that a mask leaves out."""
    unmasked = [unmask(each) for each in maps]
    frames = [finite_array(region.select(inside), "responses") for region, inside in unmasked]
    if len(shapes := {frame.shape for frame in frames}) != 1:
        raise InputError(f"a sequence needs maps of one shape, not {sorted(shapes) or 'none'}")
    return [region for region, _ in unmasked], frames


def lognormal(variation: float, count: int, rng: np.random.Generator) -> Floats:
    """Positive factors with a mean of 1 and this coefficient of variation."""
    spread = math.sqrt(math.log1p(variation**2))
    return rng.lognormal(-(spread**2) / 2, spread, count)


def _inputs(frame: Floats, sample: Ints | slice, model: SigmaModel) -> Values:
    flat = frame.ravel()
    if model.single_precision:
        flat = np.clip(flat, -1e20, 1e20).astype(np.float32)  # far past where it can converge
    return {"encoders.E": flat[sample], "detectors.E": flat}


def _spikes(arrays: Arrays, name: str, wiring: Wiring, onset: float) -> SpikeTrains:
    model = wiring.model
    times, cells = arrays[f"{name}_spikes.t"] + onset, arrays[f"{name}_spikes.i"]
    spikes = SpikeTrains(times, cells, wiring.populations[name], model.duration, onset)
    if name == "detectors":  # they are simulated only in the end
        return spikes.between(spikes.stop - model.detecting - 1e-9, spikes.stop)
    return spikes


def _represents(sample: Floats, frame: Floats) -> bool:
    return (
        bool(abs(measure_sigma(sample) / measure_sigma(frame) - 1) < 0.02)
        if sample.any()
        else False
    )


def _whole_steps(span: float, dt: float) -> float:
    return round(span / dt) * dt
