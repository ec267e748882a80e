"""Made stimuli: gratings, white noise, and the controls that keep one property of an image."""

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats, Rng, finite_array
from ksigma.io.regions import unmask
from ksigma.parameters import check_positive


def grating(
    shape: tuple[int, int],
    *,
    wavelength: float = 6.0,
    orientation: float = 0.0,
    phase: float = 0.0,
    contrast: float = 1.0,
) -> Floats:
    """A sinusoid around 0.5 with this Michelson contrast.

    Parameters
    ----------
    shape
        The rows and columns.
    wavelength
        In pixels.
    orientation
        The direction in degrees along which luminance varies, turning from the x axis towards
        increasing rows, so that 0 gives vertical stripes. The Gabor filters count alike.
    phase
        In degrees, at the top left pixel.
    contrast
        From 0 for plain grey to 1 for black and white.

    Returns
    -------
    numpy.ndarray
        The picture [y, x].

    Examples
    --------
    >>> grating((1, 4), wavelength=4).round(2)
    array([[1. , 0.5, 0. , 0.5]])
    """
    check_positive(wavelength=wavelength)
    y, x = np.indices(shape, sparse=True)
    angle = np.radians(orientation)
    cycles = (x * np.cos(angle) + y * np.sin(angle)) / wavelength
    return np.asarray(0.5 + 0.5 * contrast * np.cos(2 * np.pi * cycles + np.radians(phase)))


def white_noise(shape: tuple[int, ...], *, deviation: float = 0.1, rng: Rng = None) -> Floats:
    """Independent Gaussian pixels around 0.5, not clipped.

    Parameters
    ----------
    shape
        That of the result.
    deviation
        The pixels' standard deviation.
    rng
        A seed or a generator.

    Returns
    -------
    numpy.ndarray
        The noise.
    """
    return np.random.default_rng(rng).normal(0.5, deviation, shape)


def phase_scramble(image: ArrayLike, *, rng: Rng = None) -> Floats:
    """A Gaussian field with the image's mean and amplitude spectrum, and random phases.

    Parameters
    ----------
    image
        A grey picture [y, x].
    rng
        A seed or a generator.

    Returns
    -------
    numpy.ndarray
        A picture of the same shape, with no edges.
    """
    region, inside = unmask(image)
    pixels = finite_array(inside, "image", ndim=2)
    # The phases of real noise have the symmetry that keeps the result real.
    phases = np.angle(np.fft.rfft2(np.random.default_rng(rng).normal(size=pixels.shape)))
    phases[0, 0] = 0
    return region.masked(np.fft.irfft2(np.fft.rfft2(pixels) * np.exp(1j * phases), s=pixels.shape))
