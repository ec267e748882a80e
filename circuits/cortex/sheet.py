"""A sheet: the cells, or the graded input, that carry a stage's responses to the next stage."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksigma.arrays import Floats, Ints
from ksigma.circuits.kernels import Listed
from ksigma.circuits.populations import Afferent, Population, Projection
from ksigma.errors import ParameterError
from ksigma.signals import Channels

ENERGY = 0.04
"""The σ of responses for which a circuit's input is scaled: the middle of 0.004 to 0.4."""

TYPICAL_RATE = 60.0
"""The summed rate in hertz, over a place's channels, with which linear cells carry that σ."""


@dataclass(frozen=True)
class Lattice:
    """Evenly spaced places in a picture.

    Attributes
    ----------
    picture, shape
        The rows and columns of the picture, and of the lattice.
    """

    picture: tuple[int, int]
    shape: tuple[int, int]

    def thinned(self, most: int) -> Lattice:
        """A lattice over the same picture with at most `most` places, and no finer than this."""
        rows, columns = self.shape
        if rows * columns <= most:
            return self
        rows = min(max(int(rows * math.sqrt(most / (rows * columns))), 1), most)
        return Lattice(self.picture, (rows, min(most // rows, columns)))

    def spaced(self, pixels: float) -> Lattice:
        """A lattice over the same picture with places this far apart, and no finer than this."""
        rows, columns = (max(math.ceil(length / pixels), 1) for length in self.picture)
        return Lattice(self.picture, (min(rows, self.shape[0]), min(columns, self.shape[1])))

    def spacing(self, axis: int) -> float:
        """The pixels from one row (axis 0) or column (axis 1) to the next."""
        return self.picture[axis] / self.shape[axis]

    def places(self, axis: int) -> Floats:
        """Where each row (axis 0) or column (axis 1) lies, in pixels of the picture."""
        return (np.arange(self.shape[axis]) + 0.5) * self.spacing(axis) - 0.5

    def nearest(self, axis: int, places: ArrayLike) -> Ints:
        """The row or column that is nearest to each of these places in the picture."""
        count = self.shape[axis]
        index = (np.asarray(places) + 0.5) * count / self.picture[axis]
        return np.asarray(np.clip(index, 0, count - 1), np.intp)

    def index(self, other: Lattice) -> tuple[Ints, ...]:
        """The index [row, column] of this lattice's nearest place to each place of `other`."""
        return np.ix_(*(self.nearest(axis, other.places(axis)) for axis in (0, 1)))

    def resample(self, values: NDArray[Any], onto: Lattice) -> NDArray[Any]:
        """Values [..., row, column] on this lattice, at the nearest place to each of `onto`."""
        if onto.shape == self.shape:
            return values
        rows, columns = self.index(onto)
        return values[..., rows, columns]

    def note(self, what: str) -> str:
        """The sentence that says that `what` is known only on this lattice."""
        (height, width), (rows, columns) = self.picture, self.shape
        return (
            f"The {what} were sampled from the {width}×{height} picture onto a {columns}×{rows} "
            "sheet, and each pixel shows its nearest cell."
        )

    @property
    def pixels(self) -> Lattice:
        """The lattice of every pixel."""
        return Lattice(self.picture, self.picture)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Responses over [channel, row, column], as firing rates or as a graded input.

    Attributes
    ----------
    source
        The excitatory cells whose rates are the responses, or the afferent that holds them.
    picture
        The rows and columns of the picture, which the source may sample more coarsely.
    channels
        What the channels mean.
    hertz
        The cells' rate for a response of 1.
    typical
        The root mean square of the responses, summed over channels, that the next stage should
        be built for. It is a property of the stage, and never of the input.
    decay
        The time constant of the synapses that read the cells.
    """

    source: Population | Afferent
    picture: tuple[int, int]
    channels: Channels = field(default_factory=Channels)
    hertz: float = 1.0
    typical: float = ENERGY
    decay: float = 50e-3

    @property
    def cells(self) -> Population:
        """The source, which must be a population."""
        if not isinstance(self.source, Population):
            raise ParameterError("this sheet is a graded input; make cells with network.cells")
        return self.source

    @property
    def lattice(self) -> Lattice:
        """Where the source's cells lie."""
        return Lattice(self.picture, self.source.shape[1:])

    def drive(
        self,
        target: Population,
        rows: ArrayLike,
        columns: ArrayLike,
        millivolts: float,
        *,
        channels: ArrayLike | None = None,
        **options: Any,
    ) -> Projection:
        """A projection that drives each target cell with the response at one place.

        Parameters
        ----------
        target
            The cells to drive.
        rows, columns
            Each cell's place, in pixels of the picture. They broadcast to the target's shape.
        millivolts
            The drive for a response of 1.
        channels
            Each cell's channel. By default a cell takes the sum of all channels.
        **options
            Further fields of the `Projection`.

        Returns
        -------
        Projection
            Onto the target's ``drive``.
        """
        depth, height, width = self.source.shape
        place = self.lattice.nearest(0, rows) * width + self.lattice.nearest(1, columns)
        channel = np.arange(depth) if channels is None else np.asarray(channels)[..., None]
        cells = channel * height * width + np.broadcast_to(place, target.shape)[..., None]
        kernel = Listed(cells.reshape(target.size, -1).astype(np.int32))
        strength = millivolts / self.hertz
        return Projection(
            self.source, target, "drive", kernel, strength, decay=self.decay, **options
        )
