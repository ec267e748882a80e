"""What the contour model is compared with: Canny's detector, and the published energy."""

from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from ksigma.arrays import Floats, check_size, finite_array
from ksigma.circuits.frontends.contour_edges import Width, check_pixels, ridges
from ksigma.circuits.frontends.energy import Filters, orientation_channels, orientation_energy
from ksigma.io.regions import unmask
from ksigma.parameters import Parameters


class Canny(Parameters):
    """The settings of Canny's edge detector.

    The defaults were the best of those tried on the images that tuned the contour model.

    Attributes
    ----------
    sigma
        The standard deviation of the blur, in pixels.
    low
        The lower hysteresis threshold, as a share of the upper one.
    """

    sigma: Width = 3.0
    low: Annotated[float, Field(ge=0.01, le=1)] = 0.6


def canny_contours(image: ArrayLike, canny: Canny | None = None) -> Floats:
    """For each pixel, the highest upper threshold at which Canny's detector marks it.

    Thresholds are shares of the strongest edge, so cutting the map at t is the detector with
    the thresholds t and `low` · t. The edges are scikit-image's.

    Parameters
    ----------
    image
        A grey image [y, x].
    canny
        The detector's settings.

    Returns
    -------
    ndarray
        A contour map of the image's shape, from 0 to 1.
    """
    from scipy import ndimage
    from skimage import feature, morphology

    check_pixels(np.shape(image))
    canny, (region, inside) = canny or Canny(), unmask(image)
    grey = finite_array(inside, "the image", ndim=2)
    smooth = ndimage.gaussian_filter(grey, canny.sigma)
    gradient = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
    edges = gradient * feature.canny(grey, canny.sigma, 0, 0, mode="reflect")
    strength: Floats = morphology.reconstruction(edges, edges / canny.low)
    return region.masked(strength / (edges.max() or 1))


def energy_contours(image: ArrayLike, filters: Filters | None = None) -> tuple[Floats, Floats]:
    """The orientation energy, and the same kept only on its ridges."""
    filters, (region, inside) = filters or Filters(), unmask(image)
    check_pixels(np.shape(image))
    check_size(np.size(image) * filters.orientations, "the image's energy by orientation")
    energy = orientation_energy(inside, filters)
    doubled = np.exp(2j * np.radians(filters.angles))
    normal = np.angle(np.tensordot(doubled, orientation_channels(inside, filters), axes=1)) / 2
    return region.masked(energy), region.masked(energy * ridges(energy, normal))
