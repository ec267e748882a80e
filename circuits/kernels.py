"""Kernels: which cells of a source each cell of a target listens to, and how strongly.

Cells lie on a lattice [channel, row, column], and are numbered in that order.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Floats, Ints
from ksigma.errors import ParameterError
from ksigma.fast.kernels import inlined, kernel
from ksigma.signals import Shape

Inputs = tuple[NDArray[np.int32], NDArray[np.float32]]

# Multiples of these two numbers cover a square more evenly than random points do. They are the
# inverse powers of the real root of x³ = x + 1.
_ROW_STEP, _COLUMN_STEP = 0.7548776662466927, 0.5698402909980532


class Kernel(ABC):
    """The pattern of a projection. Its `inputs` is the most synapses that a target cell gets."""

    inputs: int

    @abstractmethod
    def draw(self, source: Shape, target: Shape, rng: np.random.Generator) -> Inputs:
        """Choose every synapse between two populations.

        Parameters
        ----------
        source, target
            Their shapes.
        rng
            For a kernel that is random.

        Returns
        -------
        tuple
            The source cell and the weight of each synapse, both as [target cell, input].
        """


@dataclass(frozen=True, eq=False)
class Pooled(Kernel):
    """Sparse random wiring: each cell samples a few cells of a pool, and takes their mean.

    The pool is a product of one table for each axis, indexed [target, source]. A source is
    chosen in proportion to its entry, and a cell's weights add up to the sum of its entries.
    A missing table means that every source along that axis is equally likely.

    Attributes
    ----------
    inputs
        The number of synapses on each target cell.
    channels, rows, columns
        The three tables.
    """

    inputs: int
    channels: Floats | None = None
    rows: Floats | None = None
    columns: Floats | None = None

    def draw(self, source: Shape, target: Shape, rng: np.random.Generator) -> Inputs:
        """The sample is stratified: each cell's inputs are spread over the whole pool."""
        tables = [
            np.full((1, length), 1 / length) if table is None else table
            for table, length in zip((self.channels, self.rows, self.columns), source, strict=True)
        ]
        for table, rows, length in zip(tables, target, source, strict=True):
            if table.shape not in ((rows, length), (1, length)) or table.min() < 0:
                raise ParameterError(
                    f"a table of shape {table.shape} does not fit the shapes {source} and "
                    f"{target}; it is indexed [target, source], and has no negative entry"
                )
        sums = [table.sum(axis=1) for table in tables]
        mass = np.broadcast_to(np.einsum("i,j,k->ijk", *sums), target)
        shares = tuple(
            np.cumsum(table, axis=1) / np.maximum(total, 1e-300)[:, None]
            for table, total in zip(tables, sums, strict=True)
        )
        chosen = np.empty((prod(target), self.inputs), np.int32)
        _sample(chosen, target, shares, int(rng.integers(2**62)))
        weights = (mass.reshape(-1, 1) / self.inputs).astype(np.float32)
        return chosen, np.broadcast_to(weights, chosen.shape)


@dataclass(frozen=True, eq=False)
class Listed(Kernel):
    """Each target cell adds up the source cells that are listed for it.

    Attributes
    ----------
    sources
        Cell numbers, as [target cell, input].
    """

    sources: Ints

    @property
    def inputs(self) -> int:  # type: ignore[override]
        """The number of synapses on each target cell."""
        return len(self.sources[0])

    def draw(self, source: Shape, target: Shape, rng: np.random.Generator) -> Inputs:
        """Nothing is random."""
        return self.sources.astype(np.int32), np.broadcast_to(np.float32(1), self.sources.shape)


@dataclass(frozen=True, eq=False)
class Convolved(Kernel):
    """The same weights around every place, as in a convolutional network with zero padding.

    Attributes
    ----------
    weights
        As [target channel, source channel, row, column], of an odd size, and not negative.
    """

    weights: Floats

    @property
    def inputs(self) -> int:  # type: ignore[override]
        """The most synapses on a target cell."""
        return max(int((self.weights > 0).sum(axis=(1, 2, 3)).max()), 1)

    def draw(self, source: Shape, target: Shape, rng: np.random.Generator) -> Inputs:
        """Places off the sheet get a weight of zero, which makes no synapse."""
        channels, height, width = target
        if source[1:] != target[1:] or self.weights.shape[:2] != (channels, source[0]):
            raise ParameterError(
                f"a kernel of shape {self.weights.shape} does not fit {source} and {target}"
            )
        flat = self.weights.reshape(channels, -1)
        taps = np.argsort(-flat, axis=1, kind="stable")[:, : self.inputs]
        channel, down, across = (
            index.astype(np.int32)[:, None, None]
            for index in np.unravel_index(taps, self.weights.shape[1:])
        )
        reach = self.weights.shape[2] // 2
        row = np.arange(height, dtype=np.int32)[:, None, None] + down - reach
        column = np.arange(width, dtype=np.int32)[:, None] + across - reach
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        weights = np.take_along_axis(flat, taps, 1).astype(np.float32)[:, None, None] * inside
        cells = ((channel * height + row) * width + column) * inside
        return cells.reshape(-1, self.inputs), weights.reshape(-1, self.inputs)


def spread_points(count: int, rng: np.random.Generator) -> Floats:
    """`count` points of the unit square, as [2, point], of which every stretch is evenly spread."""
    return (rng.random((2, 1)) + np.outer([_ROW_STEP, _COLUMN_STEP], np.arange(count))) % 1


def interpolation(targets: Floats, sources: Floats) -> Floats:
    """The table [target, source] that interpolates linearly between evenly spaced `sources`."""
    if len(sources) == 1:
        return np.ones((len(targets), 1))
    inside = np.clip(targets, sources[0], sources[-1])
    steps: Floats = np.abs(inside[:, None] - sources) / (sources[1] - sources[0])
    return np.maximum(1 - steps, 0)


@inlined
def uniform(seed: int, index: int) -> float:
    """Number `index` of a stream of uniform numbers in [0, 1), by the SplitMix64 hash."""
    z = np.uint64(seed) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(z >> np.uint64(11)) / 2.0**53


@inlined
def _pick(shares: Floats, target: int, share: float) -> int:
    """The first source whose cumulative share exceeds `share`."""
    row, low, high = min(target, len(shares) - 1), 0, shares.shape[1] - 1
    while low < high:
        middle = (low + high) // 2
        if shares[row, middle] > share:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _sample(chosen: Ints, target: Shape, shares: tuple[Floats, ...], seed: int) -> None:
    cells, inputs = chosen.shape
    channels, rows, columns = shares
    for cell in range(cells):
        place, x = divmod(cell, target[2])
        c, y = divmod(place, target[1])
        first = cell * (inputs + 2)
        down, across = uniform(seed, first + inputs), uniform(seed, first + inputs + 1)
        channel, own = 0, min(c, len(channels) - 1)
        for index in range(inputs):
            share = (index + uniform(seed, first + index)) / inputs
            while channel < channels.shape[1] - 1 and channels[own, channel] <= share:
                channel += 1
            down += _ROW_STEP - (down + _ROW_STEP >= 1)
            across += _COLUMN_STEP - (across + _COLUMN_STEP >= 1)
            row = channel * rows.shape[1] + _pick(rows, y, down)
            chosen[cell, index] = row * columns.shape[1] + _pick(columns, x, across)
