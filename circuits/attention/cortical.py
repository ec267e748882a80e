"""Run a scene on ordinary spiking cells. The circuit's parts are in `cortical_wiring`."""

from __future__ import annotations

from math import ceil, prod
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from ksigma.arrays import Floats
from ksigma.circuits.attention.circuit import (
    Activity,
    SceneCircuit,
    circuit_grid,
    hertz_per_response,
)
from ksigma.circuits.attention.cortical_wiring import Field, Normalizer
from ksigma.circuits.attention.probe import contrast_table, probe_shape, recording_sites
from ksigma.circuits.attention.scene import Scene
from ksigma.circuits.cortex.codes import Tissue
from ksigma.circuits.cortex.network import TICK, SpikingNetwork
from ksigma.circuits.cortex.synapses import check_size_of
from ksigma.circuits.kernels import Listed, Pooled, interpolation
from ksigma.circuits.populations import Population, Projection
from ksigma.errors import NoResultError
from ksigma.parameters import Count, NonNegative, Positive, Seed
from ksigma.signals import Frame

_LOWEST = 0.02  # the bottom of both ladders, in units of σⁿ
_REACH = 4.0  # widths of the suppressive field, beyond which there are no input cells
_INPUT_RUNGS, _POOL_RUNGS = 32, 200


class CorticalNormalization(SceneCircuit, Tissue):
    """Normalization and attention in integrate-and-fire cells that talk only through spikes.

    Inhibitory cells carry the suppressive drive, and attention is the spikes of top-down cells.
    See `SceneCircuit` for the methods, and `Tissue` for the cells and synapses.

    Attributes
    ----------
    settle
        Spikes before this time are left out of the steady response.
    rate
        The firing rate, in hertz, for the response that the pools' widths alone would give to a
        point of light. Cells are linear up to about 180 Hz.
    cells
        The number of cells whose mean rate is one recorded neuron's response.
    decades
        How many powers of ten the drive may rise above σⁿ.
    seed, wiring_seed
        Of the membrane noise, and of the synapses.

    Examples
    --------
    >>> from ksigma.circuits.attention.scene import Stimulus
    >>> scene = Scene(stimuli=[Stimulus(x=100, contrast=0.01)])
    >>> bool(14 < CorticalNormalization().probe(scene, x=100) < 17.5)  # the formula gives 15.8
    True
    """

    duration: Positive = 0.6
    settle: NonNegative = 0.2
    rate: Positive = 80.0
    cells: Count = 16
    decades: Annotated[float, pydantic.Field(ge=1, le=12)] = 6.0
    seed: Seed = 0
    wiring_seed: Seed = 0

    @pydantic.model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.settle + 2 * TICK > self.duration:
            raise ValueError(f"settle ({self.settle:g}) must be below duration ({self.duration:g})")
        return self

    def brian_objects(
        self, scene: Scene, *, x: ArrayLike, theta: ArrayLike = 0.0, prefix: str = ""
    ) -> dict[str, Any]:
        """The circuit as ordinary Brian2 objects, with every stimulus and field left on.

        Parameters
        ----------
        scene, x, theta
            As in `run`.
        prefix
            Goes before each object's Brian2 name, to keep two circuits apart.

        Returns
        -------
        dict
            The groups ``"inputs"``, ``"pool"``, ``"principal"`` and ``"top_down"``, and their
            synapses.
        """
        contrasts = contrast_table(scene, None)[0]
        return self._build(scene.steady(), contrasts, theta, x).brian_objects(prefix)

    def _run(self, scene: Scene, contrasts: Floats, theta: ArrayLike, x: ArrayLike) -> Activity:
        network = self._build(scene, contrasts, theta, x)
        ticks, count = round(self.duration / TICK), np.size(theta) * np.size(x)
        train = network.run((), ticks * TICK, lambda _: None, record=np.inf)[0]["principal"]
        neurons, bins = train.units % count, (train.times / TICK + 1e-6).astype(int)
        counts = np.bincount(bins * count + neurons, minlength=ticks * count)
        time = TICK * np.arange(1.0, ticks + 1)
        scale = TICK * self.cells * hertz_per_response(scene, self.rate)
        response = counts.reshape(probe_shape(theta, x, time)) / scale
        steady = response[round(self.settle / TICK) :].mean(axis=0)
        if steady.max() * hertz_per_response(scene, self.rate) > 190:
            raise NoResultError("a recorded neuron fires as fast as it can; lower rate")
        return Activity(time, response, steady, train.times, neurons)

    def _build(
        self, scene: Scene, contrasts: Floats, theta: ArrayLike, x: ArrayLike
    ) -> SpikingNetwork:
        recorded = at_theta, at_x = recording_sites(scene, theta, x)
        scene = scene.replace(grid=self.grid or circuit_grid(scene))
        grid, wide, span = scene.grid, scene.model.suppression, (_LOWEST, 10**self.decades)
        near = np.abs(grid.x.points[:, None] - at_x).min(axis=1) <= _REACH * wide.space
        sheet = grid.theta.points, grid.x.points[near]
        sites = (
            _sites(at_theta, min(wide.feature / 3, grid.period / 8)),
            _sites(at_x, wide.space / 3),
        )
        check_size_of(
            prod(map(len, sheet)) * _INPUT_RUNGS, prod(map(len, sites)) * _POOL_RUNGS * 2000
        )
        seeds = {"seed": self.seed, "wiring_seed": self.wiring_seed}
        network = SpikingNetwork(Frame(np.zeros((1, 1, 1))), target=self.target, **seeds)
        parts, codes, hertz = (
            Normalizer(network, self),
            network.codes(self),
            hertz_per_response(scene, self.rate),
        )

        inputs = parts.ladder(
            "inputs", (_INPUT_RUNGS, len(sheet[0]), len(sheet[1])), span, pool=False
        )
        pool = parts.ladder("pool", (_POOL_RUNGS, len(sites[0]), len(sites[1])), span, pool=True)
        shape = self.cells, len(at_theta), len(at_x)
        principal = codes.linear(
            "principal", shape, resting=hertz * scene.model.unmodulated_baseline
        )
        features = grid.theta.weights(sites[0], wide.feature)
        places = grid.x.weights(sites[1], wide.space)[:, near]
        parts.excite(inputs, pool, Pooled(2000, None, features, places))
        between = map(interpolation, recorded, sites)
        parts.shunt(pool, principal, Pooled(_POOL_RUNGS, None, *between), 1.0)
        _feed(parts, scene, contrasts, principal, recorded, hertz * codes.slope, copies=16)
        if (
            _feed(parts, scene, contrasts, inputs.cells, sheet, inputs.input_gain, copies=2)
            > span[1]
        ):
            raise NoResultError("the drive is above the top of the ladder; raise decades or sigma")
        return network


def _feed(
    parts: Normalizer,
    scene: Scene,
    contrasts: Floats,
    cells: Population,
    where: tuple[Floats, Floats],
    millivolts: Floats | float,
    *,
    copies: int,
) -> float:
    """Give cells at these features and places their drive and attention; return A·Dⁿ at most."""
    model, count = scene.model, len(scene.stimuli)
    drives, gains = (
        np.einsum("kf,kx->kfx", *terms(*where)) for terms in (scene.drives, scene.gains)
    )

    def courses(time: float) -> Floats:
        return np.asarray(scene.courses(np.array([time]))[0])

    def drive(strengths: Floats) -> Floats:
        total = np.tensordot(contrasts * strengths, drives, 1) + model.modulated_baseline
        return np.asarray((total[None] / model.sigma) ** model.exponent)

    field = Field(
        scene.attention, lambda t: np.tensordot(np.r_[1, courses(t)[count:]], gains, 1)[None]
    )
    afferent = parts.network.timed(
        "drive",
        (1, *cells.shape[1:]),
        lambda time: drive(courses(time)[:count]),
        lambda time: courses(time)[:count].tobytes(),
    )
    own = Listed(np.arange(cells.size)[:, None] % prod(afferent.shape))
    floor, highest = field.bounds
    parts.network.add(Projection(afferent, cells, "drive", own, floor, target_gain=millivolts))
    parts.attend(field, copies, {cells: (None, np.eye(cells.shape[1]), np.eye(cells.shape[2]))})
    return float(highest * drive(np.ones(count)).max())


def _sites(recorded: Floats, spacing: float) -> Floats:
    """Evenly spaced places for the pool cells, over the range of the recorded ones."""
    return np.linspace(recorded.min(), recorded.max(), ceil(np.ptp(recorded) / spacing) + 1)
