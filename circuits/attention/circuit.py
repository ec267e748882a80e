"""Run a scene on the rate or the spiking normalization circuit. The two share one interface.

The circuit is given the stimulus drive and the attention field of each unit, and its own
synapses pool the suppressive drive. The equations are in `network`.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, hypot
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from ksigma.arrays import Floats, Ints, check_size
from ksigma.circuits.attention.grid import Grid
from ksigma.circuits.attention.network import ShuntedRates, ShuntedSpikes
from ksigma.circuits.attention.probe import contrast_table, probe_shape, recording_sites
from ksigma.circuits.attention.scene import Scene
from ksigma.circuits.engine import Target, simulate
from ksigma.errors import NoResultError, ParameterError
from ksigma.parameters import NonNegative, Parameters, Positive, Seed
from ksigma.results import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

MAX_SYNAPSES = 20_000_000

_LOWEST_RUNG = 0.02  # the first interneuron's range of S, in units of σⁿ
_RUNG_RATIO = 1.35  # each further one ends this many times higher
_INTERNEURON_RATE = 500.0  # Hz


@dataclass(frozen=True)
class Activity:
    """What the recorded neurons did, in the units of the closed form.

    Attributes
    ----------
    time, response
        The trace, as [time, theta, x]; that of spikes is from their `firing_rate`.
    steady
        The last value of the rate circuit, or the spiking one's mean once it has settled.
    spike_times, spike_neurons
        Each spike, with its neuron's index in the flattened [theta, x]; empty for rates.
    """

    time: Floats
    response: Floats
    steady: Floats
    spike_times: Floats
    spike_neurons: Ints

    def to_dataframe(self) -> DataFrame:
        """The trace by time, with a column for each neuron of the flattened [theta, x]."""
        import pandas as pd

        traces = self.response.reshape(len(self.time), -1)
        return pd.DataFrame(traces, pd.Index(self.time, name="time")).rename_axis(columns="neuron")

    def _repr_html_(self) -> str:
        return self.to_dataframe().to_html(max_rows=10, max_cols=10)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each neuron's response against time."""
        ax = axes_or_new(ax)
        ax.plot(self.time, self.response.reshape(len(self.time), -1))
        ax.set(xlabel="Time (s)", ylabel="Response")
        return ax


def circuit_grid(scene: Scene) -> Grid:
    """The scene's grid, thinned as far as its pools and attention fields allow.

    The published pools give 81 positions × 19 features.
    """
    model, grid = scene.model, scene.grid
    sharpening = max(model.exponent, 1) ** 0.5

    def intervals(extent: float, step: float, fields: list[float]) -> int:
        count = ceil(extent / step - 1e-9)
        while fields and extent / count > 2 * min(fields):  # doubling lets scenes share a build
            count *= 2
        return count

    positions = 1 + intervals(
        grid.x_max - grid.x_min,
        min(model.stimulation.space / sharpening, model.suppression.space),
        [field.width for field in scene.attention if field.x is not None],
    )
    # A wrapped Gaussian has a corner opposite its peak, and needs more samples than a smooth one.
    features = intervals(
        grid.period,
        min(model.stimulation.feature / sharpening, model.suppression.feature) / 3,
        [field.feature_width for field in scene.attention if field.theta is not None],
    )
    return grid.replace(
        positions=min(positions, grid.positions), features=min(features, grid.features)
    )


def hertz_per_response(scene: Scene, rate: float) -> float:
    """Hertz for each unit of response, so that a point of light would give about `rate`."""
    narrow, wide = scene.model.stimulation, scene.model.suppression
    spread = hypot(1, wide.space / narrow.space) * hypot(1, wide.feature / narrow.feature)
    return rate / spread


class SceneCircuit(Parameters):
    """What every circuit that takes a `Scene` has in common.

    Attributes
    ----------
    duration
        The seconds for which it runs.
    grid
        The sheet of input units; by default `circuit_grid` of the scene.
    target
        Compiled code, or Brian2's slower NumPy target.
    """

    duration: Positive = 0.5
    grid: Grid | None = None
    target: Target = "auto"

    def run(self, scene: Scene, *, x: ArrayLike, theta: ArrayLike = 0.0) -> Activity:
        """Show the scene, from rest, and record some neurons.

        Parameters
        ----------
        scene
            The stimuli and attention fields, with their timing.
        x, theta
            The places and preferred features of the recorded neurons: a number or a list each.

        Returns
        -------
        Activity
            Their responses over time, and their steady responses.
        """
        return self._run(scene, contrast_table(scene, None)[0], theta, x)

    def probe(
        self,
        scene: Scene,
        *,
        x: ArrayLike,
        theta: ArrayLike = 0.0,
        contrasts: ArrayLike | None = None,
    ) -> Floats:
        """The steady response with everything left on, as the closed form's `probe` gives it.

        Parameters
        ----------
        scene
            The stimuli and attention fields. Their timing is ignored.
        x, theta
            The places and preferred features of the recorded neurons: a number or a list each.
        contrasts
            In place of the stimuli's own: a list that all follow, or [condition, stimulus].

        Returns
        -------
        numpy.ndarray
            Indexed [condition, theta, x], without each axis that was a number or left out.
        """
        scene, table = scene.steady(), contrast_table(scene, contrasts)
        steady = [self._run(scene, row, theta, x).steady for row in table]
        return np.reshape(steady, probe_shape(theta, x, contrasts))

    def _run(self, scene: Scene, contrasts: Floats, theta: ArrayLike, x: ArrayLike) -> Activity:
        raise NotImplementedError


class NormalizationCircuit(SceneCircuit):
    """What the rate and the idealized spiking circuit share. See also `SceneCircuit`.

    Attributes
    ----------
    tau, tau_synapse
        The time constants of the neuron with its shunt closed, and of the synapses.
    dt
        The time step.
    """

    tau: Positive = 0.02
    tau_synapse: Positive = 0.005
    dt: Annotated[float, Field(gt=0, le=1e-3)] = 5e-4

    @property
    def time(self) -> Floats:
        """The end of each step."""
        steps = max(1, round(self.duration / self.dt))
        check_size(steps, "duration / dt")
        return self.dt * np.arange(1.0, steps + 1)

    def _wire(
        self, scene: Scene, contrasts: Floats, theta: ArrayLike, x: ArrayLike
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The network's structure, and the values of its shared parts."""
        at_theta, at_x = recording_sites(scene, theta, x)
        scene = scene.replace(grid=self.grid or circuit_grid(scene))
        model, grid, time = scene.model, scene.grid, self.time
        synapses = grid.features * len(at_x) * (grid.positions + len(at_theta))
        if synapses > MAX_SYNAPSES:
            raise ParameterError(
                f"the circuit would have {synapses:,} synapses, past the limit of "
                f"{MAX_SYNAPSES:,}; record fewer x, or give it a coarser grid"
            )
        check_size(len(time) * len(at_theta) * len(at_x), "time steps × recorded neurons")
        # Spare inputs let most scenes share one compiled network.
        shown, attended = len(scene.stimuli), len(scene.attention)
        stimuli, fields = 4 * ceil(shown / 4), 2 * max(1, ceil(attended / 2))
        course = np.zeros((len(time), stimuli + fields))
        used = [*range(shown), *range(stimuli, stimuli + attended)]
        course[:, used] = scene.courses(time - self.dt / 2)

        space = grid.x.weights(at_x, model.suppression.space)
        feature = grid.theta.weights(at_theta, model.suppression.feature)
        values = {
            "course.values": course,
            "space.w": np.tile(space.T, (grid.features, 1)),
            "feature.w": np.repeat(feature.T, len(at_x), axis=0),
            "neurons.tau": self.tau,
        }
        places = {"inputs": (grid.theta.points, grid.x.points), "neurons": (at_theta, at_x)}
        for group, place in places.items():
            values[f"{group}.tau_s"], values[f"{group}.n"] = self.tau_synapse, model.exponent
            values[f"{group}.baseline"] = model.modulated_baseline / model.sigma
            for k, profiles in enumerate(zip(*scene.drives(*place), strict=True)):
                values[f"{group}.d{k}"] = np.outer(*profiles) * (contrasts[k] / model.sigma)
            for k, field in enumerate(scene.attention):
                values[f"{group}.a{k}"] = np.outer(*field.rise(grid, *place))
        structure = {
            "sheet": (grid.features, grid.positions),
            "recorded": (len(at_theta), len(at_x)),
            "stimuli": stimuli,
            "fields": fields,
            "powered": model.exponent != 1,
            "steps": len(time),
            "dt": self.dt,
        }
        return structure, values


class RateNormalization(NormalizationCircuit):
    """Shunting inhibition in rates: τ·R′ = E − (1 + S)·R. See `NormalizationCircuit`."""

    def _run(self, scene: Scene, contrasts: Floats, theta: ArrayLike, x: ArrayLike) -> Activity:
        structure, values = self._wire(scene, contrasts, theta, x)
        trace = simulate(ShuntedRates(**structure), values, ["trace.R"], target=self.target)
        time = self.time
        response = trace["trace.R"].reshape(probe_shape(theta, x, time))
        response = response + scene.model.unmodulated_baseline
        return Activity(time, response, response[-1], np.empty(0), np.empty(0, dtype=int))


class SpikingNormalization(NormalizationCircuit):
    """A dendrite shunted by interneurons' spikes, and a soma that integrates and fires.

    Attributes
    ----------
    settle
        Spikes before this time are left out of the steady response.
    rate
        The firing rate, in hertz, for the response that the pools' widths alone would give to
        a point of light. It sets the resolution of a spike count.
    interneurons
        For each recorded neuron; 64 carry a suppressive drive of up to 2 million σⁿ.
    seed
        Of the membrane potentials at the start. See `NormalizationCircuit` for the rest.
    """

    duration: Positive = 1.0
    settle: NonNegative = 0.1
    rate: Positive = 150.0
    interneurons: Annotated[int, Field(ge=2, le=1024)] = 64
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.settle + self.dt > self.duration:
            raise ValueError(f"settle ({self.settle:g}) must be below duration ({self.duration:g})")
        return self

    def _run(self, scene: Scene, contrasts: Floats, theta: ArrayLike, x: ArrayLike) -> Activity:
        structure, values = self._wire(scene, contrasts, theta, x)
        count, time = np.size(theta) * np.size(x), self.time
        values |= self._spiking_values(scene, count)
        result = simulate(
            ShuntedSpikes(**structure, rungs=self.interneurons),
            values,
            ["spikes.t", "spikes.i", "interneurons.fired", "neurons.v"],
            target=self.target,
        )
        if result["interneurons.fired"].reshape(count, -1)[:, -1].any():
            raise NoResultError(
                "the suppressive drive recruited the last interneuron; raise interneurons or sigma"
            )
        if result["neurons.v"].max() > 2:
            raise NoResultError("a neuron was driven past one spike a step; lower rate or dt")

        times, neurons = result["spikes.t"] + self.dt, result["spikes.i"]
        order = np.argsort(neurons, kind="stable")
        trains = np.split(times[order], np.cumsum(np.bincount(neurons, minlength=count))[:-1])
        rates = np.column_stack([firing_rate(train, np.r_[0, time]) for train in trains])
        response = rates.reshape(probe_shape(theta, x, time)) / hertz_per_response(scene, self.rate)
        steady = response[round(self.settle / self.dt) :].mean(axis=0)
        return Activity(time, response, steady, times, neurons)

    def _spiking_values(self, scene: Scene, count: int) -> dict[str, Any]:
        check_size(count * self.interneurons, "recorded neurons × interneurons")
        edges = np.r_[0, _LOWEST_RUNG * _RUNG_RATIO ** np.arange(self.interneurons)]
        # At its top rate, an interneuron's mean conductance equals the range that it spans.
        per_spike = -np.expm1(-self.dt / self.tau_synapse) / (self.dt * _INTERNEURON_RATE)
        rng = np.random.default_rng(self.seed)
        return {
            "interneurons.rheobase": np.tile(edges[:-1], count),
            "interneurons.span": np.tile(np.diff(edges), count),
            "interneurons.top_rate": _INTERNEURON_RATE,
            "interneurons.v": rng.random(count * self.interneurons),
            "shunt.w": np.tile(np.diff(edges) * per_spike, count),
            "neurons.gain": hertz_per_response(scene, self.rate),
            "neurons.resting": scene.model.unmodulated_baseline,
            "neurons.v": rng.random(count),
        }


def firing_rate(train: Floats, edges: Floats) -> Floats:
    """The rate between `edges`: one over the interval between the spikes on either side.

    The first and last intervals are repeated once outward. The rate's integral stays within one
    spike of a plain count, and has none of the count's rounding error.
    """
    knots = np.r_[edges[0], train]
    if len(train) > 1:
        knots = np.r_[2 * train[0] - train[1], train, 2 * train[-1] - train[-2]]
    return np.diff(np.interp(edges, knots, np.arange(len(knots)))) / np.diff(edges)
