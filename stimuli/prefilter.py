"""The retinal prefilter: a difference of two Gaussians, each of unit sum."""

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from ksigma.arrays import Floats, finite_array
from ksigma.io.regions import unmask
from ksigma.parameters import Parameters

Width = Annotated[float, Field(gt=0, le=100)]


class DifferenceOfGaussians(Parameters):
    """Centre minus surround; widths are standard deviations in pixels.

    Attributes
    ----------
    centre, surround
        The widths of the narrow Gaussian, and of the wide one that is taken from it.
    """

    centre: Width = 1.0
    surround: Width = 2.0

    @model_validator(mode="after")
    def _surround_is_wider(self) -> Self:
        if self.surround <= self.centre:
            raise ValueError("surround must be wider than centre")
        return self

    def taps(self) -> tuple[Floats, Floats]:
        """The centre's and the surround's 1-D kernels, both cut at three surround widths."""
        radius = math.ceil(3 * self.surround)
        return gaussian_taps(self.centre, radius), gaussian_taps(self.surround, radius)

    def __call__(self, images: ArrayLike) -> Floats:
        """Filter the last two axes, with the edges mirrored (``d c b a | a b c d``)."""
        from scipy.ndimage import correlate1d

        region, inside = unmask(images)
        pixels = finite_array(inside, "images")
        centre, surround = (
            correlate1d(correlate1d(pixels, taps, axis=-1), taps, axis=-2) for taps in self.taps()
        )
        return region.masked(centre - surround)


def gaussian_taps(width: float, radius: int) -> Floats:
    """A Gaussian of unit sum, sampled at −radius … radius."""
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return np.asarray(taps / taps.sum())
