"""A Gaussian blur along one axis, which costs no more when it is wide than when it is narrow.

A Gaussian of width w is two of width w/√2. The first is evaluated only on a coarse lattice, and
the second spreads that back. No weight is negative, so faint parts keep their relative precision,
as they would not by Fourier transform.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, pi, sqrt

import numpy as np
from numpy.typing import DTypeLike

from ksigma.arrays import Floats
from ksigma.circuits.attention.grid import REACH

# Columns of a band that are multiplied at once: fewer starve BLAS, and more are mostly zeros.
_BLOCK = 24


@dataclass(frozen=True)
class Precision:
    """How a blur is sampled, with lengths in widths, and what lies past the ends.

    A lattice of n `samples` to a width aliases by 2·exp(−π²n²/2). It runs `margin` past each end,
    and each Gaussian is cut at `reach`. With `reflect`, the ends are mirrors and the weights sum
    to one. Without it, zeros lie past them and the weights are a normal density.
    """

    samples: float
    margin: float
    reach: float
    reflect: bool


SHEET = Precision(samples=2.75, margin=4.25, reach=REACH, reflect=False)
"""Reynolds and Heeger's convention, to rounding error."""

PICTURE = Precision(samples=1.6, margin=4.5, reach=4.5, reflect=True)
"""Within 1e-4 of the full convolution, relative to its peak."""


@dataclass(frozen=True)
class Band:
    """A banded matrix from one row of samples to `count` others, cut into dense blocks."""

    count: int
    blocks: list[tuple[slice, slice, Floats]]

    def across(self, values: Floats) -> Floats:
        """Apply it along the last axis."""
        rows = values.reshape(-1, values.shape[-1])
        result = np.empty((len(rows), self.count), values.dtype)
        for taken, given, weights in self.blocks:
            np.matmul(rows[:, taken], weights, out=result[:, given])
        return result.reshape(*values.shape[:-1], self.count)

    def down(self, values: Floats) -> Floats:
        """Apply it along the last axis but one."""
        result = np.empty((*values.shape[:-2], self.count, values.shape[-1]), values.dtype)
        for taken, given, weights in self.blocks:
            np.matmul(weights.T, values[..., taken, :], out=result[..., given, :])
        return result


@lru_cache(maxsize=32)
def passes(length: int, width: float, precision: Precision, dtype: DTypeLike) -> tuple[Band, ...]:
    """What blurs `length` samples: one pass if `width` is small, or else to a lattice and back."""
    samples, spacing = np.arange(length, dtype=np.float64), width / precision.samples
    if spacing < 1.5:
        return (_band(samples, width, length, precision, dtype),)
    half, margin = width / sqrt(2), precision.margin * width
    lattice = spacing * np.arange(ceil((length - 1 + 2 * margin) / spacing) + 1) - margin
    return (
        _band(lattice, half, length, precision, dtype),
        _band((samples + margin) / spacing, half / spacing, len(lattice), precision, dtype),
    )


def _band(
    centres: Floats, width: float, length: int, precision: Precision, dtype: DTypeLike
) -> Band:
    """A Gaussian around each centre, over `length` samples."""
    reach, blocks = int(precision.reach * width + 0.5), []
    for first in range(0, len(centres), _BLOCK):
        own = centres[first : first + _BLOCK]
        if precision.reflect:
            taps = np.round(own).astype(int) + np.arange(-reach, reach + 1)[:, None]
        else:
            ends = np.clip([own[0] - reach - 1, own[-1] + reach + 1], 0, length - 1).astype(int)
            taps = np.arange(ends[0], ends[1] + 1)[:, None]
        distance = np.minimum(np.abs(taps - own) / width, 2 * REACH)
        weights = np.where(distance <= REACH, np.exp(-0.5 * distance**2), 0)
        weights /= weights.sum(axis=0) if precision.reflect else width * sqrt(2 * pi)
        folded = np.minimum(taps % (2 * length), (-1 - taps) % (2 * length))
        low, high = folded.min(), folded.max() + 1
        block = np.zeros((high - low, len(own)))
        np.add.at(block, (folded - low, np.arange(len(own))), weights)
        blocks.append((slice(low, high), slice(first, first + _BLOCK), block.astype(dtype)))
    return Band(len(centres), blocks)
