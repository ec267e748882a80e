"""Where the neurons of the normalization model lie, and the Gaussian weights between them.

A weight is a normal density times the grid's step, and is not renormalized. On the published
grid, with steps of 1, that is the authors' convention; on any other it approximates the same
integral. Space is padded with zeros and the feature axis wraps.
"""

from math import sqrt
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from ksigma.arrays import Floats, check_size
from ksigma.parameters import Parameters, Positive

Width = Annotated[float, Field(gt=0, le=1e6)]

MAX_FEATURES = 4096

# Gaussians end here, at 2e-37 of their peak: subnormal products would slow BLAS many times.
REACH = 13.0


class Axis(NamedTuple):
    """`count` evenly spaced samples of space, or of a feature that wraps after the last."""

    start: float
    step: float
    count: int  # type: ignore[assignment]
    wraps: bool

    @property
    def points(self) -> Floats:
        """The coordinate of each sample."""
        return self.start + self.step * np.arange(self.count, dtype=np.float64)

    def covers(self, coordinate: float) -> bool:
        """Whether `coordinate` lies within half a step of some sample."""
        return -0.5 - 1e-9 <= (coordinate - self.start) / self.step <= self.count - 0.5 + 1e-9

    def bump(self, offsets: Floats, width: float) -> Floats:
        """A Gaussian of peak 1 at `offsets`, each taken the short way round if the axis wraps."""
        if self.wraps:
            period = self.step * self.count
            offsets = offsets - period * np.round(offsets / period)
        scaled = np.minimum(np.abs(offsets), 2 * REACH * width) / width
        return np.where(scaled <= REACH, np.exp(-0.5 * scaled**2), 0.0)

    def density(self, offsets: Floats, width: float) -> Floats:
        """The normal density at `offsets`."""
        return self.bump(offsets, width) / (width * sqrt(2 * np.pi))

    def weights(self, targets: ArrayLike, width: float) -> Floats:
        """The weight of each sample in a pool around each target, as [target, sample]."""
        check_size(np.size(targets) * self.count, "the table of pool weights")
        return self.step * self.density(np.subtract.outer(targets, self.points), width)


class Pool(Parameters):
    """A Gaussian field over which drive is pooled.

    Attributes
    ----------
    space, feature
        Its standard deviations over space and over the feature.
    """

    space: Width
    feature: Width


class Grid(Parameters):
    """A sheet of neurons over space x and feature θ. The default is the published one.

    Attributes
    ----------
    x_min, x_max, positions
        The first and last receptive-field centres, and how many there are.
    features
        How many preferred features there are, evenly spaced around 0.
    period
        Where θ wraps. The authors' 361 samples, from −180 to 180, wrap at 361.
    """

    x_min: float = -200.0
    x_max: float = 200.0
    positions: Annotated[int, Field(ge=2)] = 401
    features: Annotated[int, Field(ge=1, le=MAX_FEATURES)] = 361
    period: Positive = 361.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.x_max <= self.x_min:
            raise ValueError(f"x_max ({self.x_max:g}) must be above x_min ({self.x_min:g})")
        check_size(self.positions * self.features, "positions × features")
        return self

    @property
    def x(self) -> Axis:
        """The spatial axis."""
        step = (self.x_max - self.x_min) / (self.positions - 1)
        return Axis(self.x_min, step, self.positions, wraps=False)

    @property
    def theta(self) -> Axis:
        """The feature axis."""
        step = self.period / self.features
        return Axis((step - self.period) / 2, step, self.features, wraps=True)
