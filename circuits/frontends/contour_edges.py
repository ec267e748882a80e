"""Edge cells on colour-opponent and texture channels, normalized by their surround and thinned.

Cones compress light by a square root. Four channels I_c follow: luminance, red − green,
yellow − blue, and texture, the mean over orientations of the log V1 amplitude. An odd cell
at scale s is a Gaussian derivative, so two of them steer to every orientation::

    g_cs = s · ∇(G_s ∗ I_c)
    n_cs = g_cs / (semisaturation + pool(|g_c1|))
    J    = Σ w_cs · n_cs n_csᵀ

The pool is the attention model's suppressive field; texture, already a logarithm, needs
none. The energy at orientation u is uᵀJu. Opposite orientations inhibit each other, which
leaves the edge response √(λ₁ − λ₂). A unit survives if it beats both neighbours across it.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from ksigma.analysis.boundaries.matching import thin
from ksigma.arrays import Floats, Ints, Mask, finite_array
from ksigma.circuits.attention.surround import blur
from ksigma.circuits.frontends.energy import Filters, orientation_channels
from ksigma.errors import InputError
from ksigma.fast.kernels import kernel
from ksigma.parameters import Parameters
from ksigma.signals import channels_first

MAX_PIXELS = 60_000_000
"""The largest image whose contours are found; each pixel takes about 180 bytes."""

TEXTURE_FILTERS = Filters(orientations=4, envelope=1.0, wavelength=3.5, prefilter=False)
_TEXTURE_FLOOR = 0.004  # the V1 amplitude of sensor and JPEG noise
_TEXTURE_SCALE = 3.0
_DARK_LIGHT = 0.02  # keeps the slope of the square root finite at black
_OPPONENTS = np.array([[0.3, 0.59, 0.11], [0.6, -0.6, 0], [0.3, 0.3, -0.6]], np.float32)
_LEAST_RESPONSE = 0.5  # weaker ridges are noise, and would only dilute the contours they touch

Width = Annotated[float, Field(ge=0.5, le=100)]
Gain = Annotated[float, Field(ge=0, le=100)]


class EdgeCells(Parameters):
    """The first stage of the contour model. Lengths are in pixels.

    Attributes
    ----------
    scales
        Pairs of a scale s and its weight.
    colour, texture
        The gains of those channels, against 1 for luminance; 0 removes one.
    semisaturation
        The contrast at which the surround halves a response.
    surround
        The width of the suppressive pool; 0 removes it.
    """

    scales: Annotated[tuple[tuple[Width, Gain], ...], Field(min_length=1, max_length=8)] = (
        (1.0, 1.0),
        (2.0, 1.0),
        (4.0, 0.6),
    )
    colour: Gain = 2.0
    texture: Gain = 3.0
    semisaturation: Annotated[float, Field(ge=1e-6, le=1)] = 0.02
    surround: Annotated[float, Field(ge=0, le=1000)] = 8.0


@dataclass(frozen=True)
class Planes:
    """Three opponent planes; V1 amplitude by orientation; and its logarithm, `texture`."""

    opponent: Floats
    amplitude: Floats
    texture: Floats

    @classmethod
    def of(cls, image: ArrayLike, colour: float) -> "Planes":
        """From grey [y, x] or [y, x, RGB] values in any unit; the brightest counts as white."""
        pixels = _checked(image)
        cones = np.sqrt((pixels / (pixels.max() or 1)).astype(np.float32) + _DARK_LIGHT)
        mixing = _OPPONENTS * np.array([[1], [colour], [colour]], np.float32)
        opponent = np.tensordot(mixing, cones, axes=(1, 2))
        amplitude = np.sqrt(orientation_channels(opponent[0], TEXTURE_FILTERS))
        return cls(opponent, amplitude, np.log(amplitude + _TEXTURE_FLOOR))


@dataclass(frozen=True)
class Units:
    """The edge cells that survive thinning, in raster order.

    `normal` is the angle across each edge in radians, from the x axis towards later rows.
    """

    shape: tuple[int, ...]
    y: Ints
    x: Ints
    normal: Floats
    response: Floats

    def sample(self, plane: Floats, across: float = 0.0) -> Floats:
        """A plane's values at each unit, or this many pixels to one side of it."""
        if not across:
            return plane[self.y, self.x]
        return _sample(
            plane, self.y + across * np.sin(self.normal), self.x + across * np.cos(self.normal)
        )

    def odd_cells(self, plane: Floats, scale: float) -> tuple[Floats, Floats]:
        """The odd responses to a plane at each unit: across its edge, and along it."""
        smooth, (height, width) = blur(plane, scale), self.shape
        y, x = self.y, self.x
        gy = smooth[np.minimum(y + 1, height - 1), x] - smooth[np.maximum(y - 1, 0), x]
        gx = smooth[y, np.minimum(x + 1, width - 1)] - smooth[y, np.maximum(x - 1, 0)]
        cos, sin = scale / 2 * np.cos(self.normal), scale / 2 * np.sin(self.normal)
        return gx * cos + gy * sin, gy * cos - gx * sin

    def draw(self, values: Floats) -> Floats:
        """A map with these values at the units, and zero elsewhere."""
        picture = np.zeros(self.shape, np.float32)
        picture[self.y, self.x] = values
        return picture


def odd_cells(plane: Floats, scale: float) -> Floats:
    """The odd cells s · ∇(G_s ∗ plane), indexed [along y or along x, y, x]."""
    return _gradient(blur(plane, scale), scale / 2)


def edge_response(channels: Planes, cells: EdgeCells) -> tuple[Floats, Floats]:
    """The edge response at every pixel, and the angle across the edge."""
    tensor = np.zeros((3, *channels.opponent.shape[1:]), np.float32)
    for plane in channels.opponent:
        fine = odd_cells(plane, 1.0)
        divisor = np.full_like(plane, cells.semisaturation)
        if cells.surround:
            divisor += blur(magnitude(fine), cells.surround)
        gain = divisor**-2
        for scale, weight in cells.scales:
            _add_energy(tensor, fine if scale == 1 else odd_cells(plane, scale), weight * gain)
    texture = odd_cells(channels.texture.mean(axis=0), _TEXTURE_SCALE)
    _add_energy(tensor, texture, np.full_like(gain, cells.texture**2))
    opposed = np.stack([blur(tensor[1] - tensor[0], 0.7), 2 * blur(tensor[2], 0.7)])
    return np.sqrt(magnitude(opposed)), np.arctan2(opposed[1], opposed[0]) / 2


def thin_edges(response: Floats, normal: Floats) -> Units:
    """The units on the ridges of an edge response, as lines one pixel wide."""
    y, x = np.nonzero(thin(ridges(response, normal) & (response > _LEAST_RESPONSE)))
    return Units(response.shape, y, x, normal[y, x], response[y, x])


def ridges(response: Floats, normal: Floats) -> Mask:
    """Where a response beats its neighbours one pixel to either side along `normal`."""
    return _ridges(response, np.sin(normal), np.cos(normal))


def magnitude(vectors: Floats) -> Floats:
    """The length of vectors whose components run along the first axis."""
    length: Floats = np.sqrt(np.einsum("i...,i...", vectors, vectors))
    return length


def check_pixels(shape: tuple[int, ...]) -> None:
    """Refuse an image past `MAX_PIXELS`; call it before allocating."""
    if (pixels := math.prod(shape[:2])) > MAX_PIXELS:
        raise InputError(
            f"the image has {pixels:,} pixels, past the limit of {MAX_PIXELS:,} for contours; "
            "shrink it, best to about 500 pixels across"
        )


def _checked(image: ArrayLike) -> Floats:
    pixels = np.asanyarray(image)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(f"the image must be [y, x] or [y, x, RGB], but has shape {pixels.shape}")
    check_pixels(pixels.shape)
    planes = [finite_array(p, "the image") for p in channels_first(pixels)]
    if min(plane.min() for plane in planes) < 0:
        raise InputError("the image has negative values, but light has none; add its mean level")
    return np.broadcast_to(np.atleast_3d(np.asarray(pixels)), (*pixels.shape[:2], 3))


@kernel
def _gradient(smooth: Floats, gain: float) -> Floats:
    height, width = smooth.shape
    g = np.empty((2, height, width), np.float32)
    for y in range(height):
        above, row, below = smooth[max(y - 1, 0)], smooth[y], smooth[min(y + 1, height - 1)]
        for x in range(width):
            g[0, y, x] = gain * (below[x] - above[x])
        for x in range(width - 2):
            g[1, y, x + 1] = gain * (row[x + 2] - row[x])
        g[1, y, 0], g[1, y, -1] = gain * (row[1] - row[0]), gain * (row[-1] - row[-2])
    return g


@kernel
def _add_energy(tensor: Floats, g: Floats, gain: Floats) -> None:
    for y in range(gain.shape[0]):
        for part, (i, j) in enumerate(((0, 0), (1, 1), (0, 1))):
            for x in range(gain.shape[1]):
                tensor[part, y, x] += gain[y, x] * g[i, y, x] * g[j, y, x]


@kernel
def _between_pixels(plane: Floats, y: float, x: float) -> float:
    """Bilinear interpolation; places outside take the nearest edge's value."""
    height, width = plane.shape
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    i, j = min(math.floor(y), height - 2), min(math.floor(x), width - 2)
    upper = plane[i, j] + (x - j) * (plane[i, j + 1] - plane[i, j])
    lower = plane[i + 1, j] + (x - j) * (plane[i + 1, j + 1] - plane[i + 1, j])
    value: float = upper + (y - i) * (lower - upper)
    return value


@kernel
def _sample(plane: Floats, y: Floats, x: Floats) -> Floats:
    values = np.empty(y.size, np.float32)
    for i in range(y.size):
        values[i] = _between_pixels(plane, y[i], x[i])
    return values


@kernel
def _ridges(response: Floats, dy: Floats, dx: Floats) -> Mask:
    height, width = response.shape
    peak = np.zeros((height, width), np.bool_)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            ahead = _between_pixels(response, y + dy[y, x], x + dx[y, x])
            behind = _between_pixels(response, y - dy[y, x], x - dx[y, x])
            peak[y, x] = (response[y, x] > ahead) & (response[y, x] >= behind)
    return peak
