"""The context of each edge unit: what lies around it at coarser scales, and in its surround.

Each cue is a non-negative response r with a floor f, below which it counts for little. It
enters the unit's drive as log(1 + r / f), so a positive weight multiplies the unit's gain
and a negative one divides it, as in normalization.
"""

from collections.abc import Iterator

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.attention.grid import Pool
from ksigma.circuits.attention.surround import blur, pool_surround
from ksigma.circuits.frontends.contour_edges import (
    TEXTURE_FILTERS,
    Planes,
    Units,
    magnitude,
    odd_cells,
)

Cue = tuple[str, Floats, float]
"""A name, its response at each unit, and its floor: about 0.3 of its mean in photographs."""

_NOISE = np.diag([3e-6, 1.5e-5, 1.5e-5])  # keeps adaptation from amplifying a channel's noise
_FLANK = 8.0  # pixels from an edge to the centre of the pool on either side
_MARGIN = 12  # pixels; the mirror image beyond the border makes false context within this


def context_cues(channels: Planes, units: Units) -> dict[str, Floats]:
    """log(1 + r / f) of every cue, at every unit."""
    gradients = np.stack([odd_cells(plane, 1.5) for plane in channels.opponent])
    adapt = _adaptation(gradients)
    cues = (
        *_own(units),
        *_scales(channels, units, adapt),
        *_texture(channels, units),
        *_surround(channels, units, gradients, adapt),
    )
    return {name: np.log1p(response / floor) for name, response, floor in cues}


def _adaptation(gradients: Floats) -> Floats:
    """The mixing that decorrelates this image's opponent channels, and evens out their power."""
    flat = gradients.reshape(3, -1)
    covariance = 2 * np.einsum("ik,jk", flat, flat, dtype=np.float64) / flat.shape[1]
    return np.linalg.inv(np.linalg.cholesky(covariance + _NOISE)).astype(np.float32)


def _own(units: Units) -> Iterator[Cue]:
    height, width = units.shape
    sigma = np.sqrt(np.sum(units.response**2) / (height * width))
    inset = np.min([units.y, units.x, height - 1 - units.y, width - 1 - units.x], axis=0)
    yield "edge", units.response, 0.5
    yield "image_sigma", np.full_like(units.response, sigma), 0.2
    yield "inset", np.minimum(inset, _MARGIN).astype(np.float32), 3.0


def _scales(channels: Planes, units: Units, adapt: Floats) -> Iterator[Cue]:
    def cells(scale: float) -> Floats:
        """[across or along, channel, unit]."""
        return np.stack([units.odd_cells(plane, scale) for plane in channels.opponent], axis=1)

    across, along = cells(3.0)
    yield "sharp", np.abs(units.odd_cells(channels.opponent[0], 0.7)[0]), 0.01
    yield "blurred", np.abs(across[0]), 0.01
    yield "luminance_corner", np.abs(along[0]), 0.0015
    yield "colour_corner", magnitude(along[1:]), 0.0015
    yield "region", magnitude(adapt @ cells(6.0)[0]), 0.5
    yield "wide_region", magnitude(adapt @ cells(12.0)[0]), 0.5


def _texture(channels: Planes, units: Units) -> Iterator[Cue]:
    """Filter, rectify, filter: odd cells on the log amplitude of each orientation."""
    near, wide = (
        np.stack([units.odd_cells(plane, scale)[0] for plane in channels.texture])
        for scale in (3.2, 12.0)
    )
    yield "texture", np.abs(wide.mean(axis=0)), 0.03
    yield "grain", near.std(axis=0), 0.02
    yield "wide_grain", wide.std(axis=0), 0.02


def _surround(channels: Planes, units: Units, gradients: Floats, adapt: Floats) -> Iterator[Cue]:
    def flanks(planes: Floats) -> Floats:
        pooled = blur(magnitude(planes.reshape(-1, *units.shape)), 3.2)
        return np.stack([units.sample(pooled, side) for side in (-_FLANK, _FLANK)])

    pools = pool_surround(channels.amplitude, Pool(space=10, feature=1))[:, units.y, units.x]
    likeness = np.cos(2 * (np.radians(TEXTURE_FILTERS.angles)[:, None] - units.normal))
    yield "parallel_surround", (pools * np.maximum(likeness, 0) ** 2).sum(axis=0), 0.015
    yield "crossed_surround", (pools * np.minimum(likeness, 0) ** 2).sum(axis=0), 0.015
    yield "busier_flank", flanks(np.tensordot(adapt, gradients, axes=1)).max(axis=0), 0.5
    yield "quieter_flank", flanks(gradients[1:]).min(axis=0), 0.003
