"""Normalization and attention in spikes: R = A·D / (S + σ), where S pools A·D.

Input cells
    Excitatory, with thresholds spread over decades, so that their summed output is A·D.
Pool cells
    Inhibitory, and a ladder too. They sample the input cells over the suppressive field.
Principal cells
    Linear cells that D drives. The pool's spikes shunt their dendrites, which divides.
Top-down cells
    They fire in proportion to A − 1, and raise the dendritic gain of input and principal cells.

This module has the parts that scenes and pictures share, and the circuit for pictures.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ksigma.arrays import Floats, Ints
from ksigma.circuits.attention.images import ImageNormalization
from ksigma.circuits.attention.scene import Attention
from ksigma.circuits.cortex.codes import LINEAR_TIME, Ladder, Tissue
from ksigma.circuits.cortex.network import SpikingNetwork
from ksigma.circuits.cortex.sheet import Lattice, Sheet
from ksigma.circuits.kernels import Listed, Pooled, interpolation, spread_points
from ksigma.circuits.populations import Population, Projection
from ksigma.errors import ParameterError
from ksigma.parameters import Count, Positive
from ksigma.signals import Shape

Tables = tuple[Floats | None, Floats | None, Floats | None]

_TOP_DOWN_RATE = 100.0  # hertz, at the attention field's highest gain
_LOWEST_GAIN = 0.05
_POOL_TIME, _SHUNT_TIME = 10e-3, 20e-3
_GOLDEN = (math.sqrt(5) - 1) / 2

# On pictures: the fewest cells in all and at each site of the pool's lattice.
_CELLS = {"inputs": (40_000, 160), "background": (12_000, 1), "pool": (400, 24)}


@dataclass(frozen=True)
class Field:
    """The attention field A, as the top-down cells are given it.

    Attributes
    ----------
    parts
        The fields that add up to it.
    gain
        A at a given time, as [channel, row, column].
    """

    parts: Sequence[Attention]
    gain: Callable[[float], Floats]

    @property
    def bounds(self) -> tuple[float, float]:
        """The gain without top-down spikes, and the highest gain that the parts can give.

        The first is below 1 only if some part suppresses.
        """
        corners, lowest, highest = np.array([0.0, 1.0]), 1.0, 1.0
        for part in self.parts:
            strongest = 1 + part.depth * bool(part.frequency)
            rises = strongest * np.outer(*part.combine(corners, corners))
            lowest, highest = lowest + min(rises.min(), 0), highest + max(rises.max(), 0)
        return max(lowest, _LOWEST_GAIN), highest

    def version(self, time: float) -> Hashable:
        """A value that changes whenever A does."""
        return tuple(float(part.course(np.array(time))) for part in self.parts)


@dataclass(frozen=True)
class Normalizer:
    """Adds the populations and projections of the circuit to a network, one part at a time."""

    network: SpikingNetwork
    tissue: Tissue

    def ladder(
        self, name: str, shape: Shape, span: tuple[float, float], *, groups: int = 1, pool: bool
    ) -> Ladder:
        """A ladder along the channel axis, for each of `groups` and at each place.

        Each place has its rungs at other heights, so that neighbours fill in the steps.
        """
        rungs = shape[0] // groups
        shifts = (_GOLDEN * np.arange(groups * shape[1] * shape[2]) + 0.5) % 1
        heights = (np.arange(rungs)[:, None, None] + shifts.reshape(groups, 1, *shape[1:])) / rungs
        codes, receptor = self.network.codes(self.tissue), "g_e" if pool else "drive"
        name = self.network.name(name)
        return codes.ladder(name, heights.reshape(shape), span, receptor, inhibitory=pool)

    def excite(self, inputs: Ladder, pool: Ladder, kernel: Pooled, weight: float = 1.0) -> None:
        """Make the pool's value `weight` times the kernel's mean of the inputs' values."""
        gains = {"source_gain": inputs.output_gain, "target_gain": pool.input_gain}
        options = {"decay": _POOL_TIME, **gains, **self.tissue.synapses}
        self.network.add(Projection(inputs.cells, pool.cells, "g_e", kernel, weight, **options))

    def shunt(self, pool: Ladder, cells: Population, kernel: Pooled, weight: float) -> None:
        """Make the cells' shunt `weight` times the pool's value."""
        options = {"decay": _SHUNT_TIME, "source_gain": pool.output_gain, **self.tissue.synapses}
        self.network.add(Projection(pool.cells, cells, "g_shunt", kernel, weight, **options))

    def attend(self, field: Field, copies: int, targets: dict[Population, Tables]) -> None:
        """Multiply each target's drive by A over its lower bound.

        Each value of A has `copies` cells. A target's tables say where in the field its cells lie.
        """
        network, (floor, highest) = self.network, field.bounds
        if highest == floor:
            return
        depth, height, width = shape = field.gain(0.0).shape
        afferent = network.timed(
            "attention", shape, lambda time: np.maximum(field.gain(time) - floor, 0), field.version
        )
        codes, hertz = network.codes(self.tissue), _TOP_DOWN_RATE / (highest - floor)
        cells = codes.linear(network.name("top_down"), (depth * copies, height, width))
        own = np.repeat(np.arange(math.prod(shape)).reshape(shape), copies, axis=0)
        kernel = Listed(own.reshape(-1, 1))
        network.add(Projection(afferent, cells, "drive", kernel, hertz * codes.slope))
        options = {"decay": LINEAR_TIME, **self.tissue.synapses}
        for target, (channels, rows, columns) in targets.items():
            table = None if channels is None else _copied(channels, copies)
            sample = Pooled(min(4 * copies, 16), table, rows, columns)
            network.add(Projection(cells, target, "g_gate", sample, 1 / (hertz * floor), **options))


class CorticalAttention(Tissue):
    """The spiking form of the attention stage. See `Tissue` for the cells and synapses.

    Attributes
    ----------
    sheet
        The most places that have principal cells, one for each channel. A larger picture is
        sampled evenly.
    hertz
        A principal cell's rate for a response of 1, if the model adapts. If it does not, the
        rate is raised to suit the responses that its sigma would give to typical energy.
    """

    sheet: Count = 17_200
    hertz: Positive = 15.0

    def wire(
        self,
        network: SpikingNetwork,
        source: Sheet,
        model: ImageNormalization,
        mixing: Floats,
        field: Field,
    ) -> Sheet:
        """Add the circuit, where `mixing` is the pool's weight for each [channel, channel]."""
        if model.adapt and (model.exponent != 1 or model.modulated_baseline):
            raise ParameterError(
                "at the spiking level, an adapting model must have an exponent of 1 and no "
                "modulated baseline; set adapt = false to use them"
            )
        if model.exponent != 1 or model.modulated_baseline:
            source = network.filtered(
                source, lambda x: (x.values + model.modulated_baseline) ** model.exponent
            )
        parts, depth = Normalizer(network, self), source.source.shape[0]
        sheet, floor = source.lattice.thinned(self.sheet), field.bounds[0]
        # The mean drive of a channel in a typical picture, for which the ladders are built.
        mean = (0.45 * source.typical / depth + model.modulated_baseline) ** model.exponent
        constant = model.sigma * mean if model.adapt else model.semi_saturation
        least = min(mean, constant) / 50

        sites = sheet.spaced(model.suppression.space)
        inputs, channels = self._inputs(parts, source, sites, (least, 1300 * mean), floor)
        groups = 1 if mixing.min() > 0.9 * mixing.max() else depth
        rungs = _per_site(_CELLS["pool"], sites)
        span = least, 100 * (mean + constant * model.adapt)
        pool = parts.ladder("pool", (groups * rungs, *sites.shape), span, groups=groups, pool=True)
        weights = mixing[:, channels] * depth / len(channels)
        table: Floats | None = None if groups == 1 else np.repeat(weights, rungs, axis=0)
        fields = [_gaussian(sites, axis, model.suppression.space) for axis in (0, 1)]
        parts.excite(inputs, pool, Pooled(600, table, *fields))
        # Where the model adapts, the constant in the denominator is σ times the mean drive, which
        # cells without attention measure. The dendrite's own leak must then be negligible.
        leak = least if model.adapt else constant
        if model.adapt:
            whole, span = Lattice(source.picture, (1, 1)), (least, 1300 * mean)
            background, _ = self._inputs(parts, source, whole, span, 1.0, "background")
            parts.excite(background, pool, Pooled(300), model.sigma)

        typical = mean / (mean + constant)
        hertz = self.hertz / (2 * typical)
        output = network.cells(
            source,
            "principal",
            hertz=hertz,
            lattice=sheet,
            tissue=self,
            resting=model.unmodulated_baseline,
            gain=floor / leak,
        )
        principal = output.cells
        table = None if groups == 1 else _copied(np.eye(depth), rungs)
        parts.shunt(pool, principal, Pooled(64, table, *_between(sheet, sites)), 1 / leak)
        if field.parts:
            targets = {principal: (sheet, np.arange(depth)), inputs.cells: (sites, channels)}
            _attend(parts, field, sheet, targets)
        if sheet.shape != source.picture:
            network.notes.append(sheet.note("attention stage's responses"))
        return replace(output, typical=depth * (1.5 * typical + model.unmodulated_baseline))

    def _inputs(
        self,
        parts: Normalizer,
        source: Sheet,
        sites: Lattice,
        span: tuple[float, float],
        floor: float,
        name: str = "inputs",
    ) -> tuple[Ladder, Ints]:
        """A ladder at each site, whose cells share out the site's pixels and the channels."""
        depth = source.source.shape[0]
        count = depth * math.ceil(_per_site(_CELLS[name], sites) / depth)
        ladder = parts.ladder(name, (count, *sites.shape), span, pool=False)
        rng = np.random.default_rng(parts.network.wiring_seed)
        shifts = rng.random((2, 1, *sites.shape))
        offsets = (spread_points(count, rng)[..., None, None] + shifts) % 1 - 0.5
        rows = sites.places(0)[:, None] + offsets[0] * sites.spacing(0)
        columns = sites.places(1) + offsets[1] * sites.spacing(1)
        channels = np.arange(count) % depth
        options = {"target_gain": ladder.input_gain, "delay": self.delay}
        parts.network.add(
            source.drive(
                ladder.cells, rows, columns, floor, channels=channels[:, None, None], **options
            )
        )
        return ladder, channels


def _attend(
    parts: Normalizer, field: Field, sheet: Lattice, targets: dict[Population, tuple[Lattice, Ints]]
) -> None:
    """Put top-down cells on the sheet. Each target has its lattice, and each cell's channel."""
    depth = len(field.gain(0.0))
    coarse = replace(field, gain=lambda time: sheet.pixels.resample(field.gain(time), sheet))
    tables: dict[Population, Tables] = {}
    for cells, (lattice, channels) in targets.items():
        rows, columns = _covering(lattice, sheet)
        tables[cells] = np.eye(depth)[channels] if depth > 1 else None, rows, columns
    parts.attend(coarse, 2, tables)


def _copied(table: Floats, copies: int) -> Floats:
    """The table for a source that has this many cells for each of its channels."""
    return np.repeat(table, copies, axis=1) / copies


def _per_site(fewest: tuple[int, int], sites: Lattice) -> int:
    return max(fewest[0] // math.prod(sites.shape), fewest[1])


def _gaussian(sites: Lattice, axis: int, width: float) -> Floats:
    """The suppressive field between sites, reflected at the edges.

    It is narrowed by the blur that a site's own area and the interpolation between sites add.
    """
    places, length = sites.places(axis) + 0.5, sites.picture[axis]
    variance = max(width**2 - sites.spacing(axis) ** 2 / 4, 1e-3)
    images = np.stack([places, -places, 2 * length - places])[:, None]
    table = np.exp(-0.5 * (places[:, None] - images) ** 2 / variance).sum(axis=0)
    return np.asarray(table / table.sum(axis=1, keepdims=True))


def _between(targets: Lattice, sources: Lattice) -> list[Floats]:
    return [interpolation(targets.places(axis), sources.places(axis)) for axis in (0, 1)]


def _covering(targets: Lattice, sources: Lattice) -> list[Floats]:
    """Each target takes the mean of the sources that lie in its area."""
    owners = [targets.nearest(axis, sources.places(axis)) for axis in (0, 1)]
    tables = [np.arange(n)[:, None] == own for n, own in zip(targets.shape, owners, strict=True)]
    return [table / table.sum(axis=1, keepdims=True) for table in tables]
