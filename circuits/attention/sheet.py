"""Convolve a whole [feature, space] sheet with a Gaussian field, to rounding error.

Across space, a Gaussian of width w is two of width w/√2. The first is evaluated only on a coarse
lattice, the feature is pooled there, and the second spreads the result back. No weight is
negative, so faint parts of the sheet keep their relative precision, as they would not by FFT.
"""

from functools import lru_cache
from math import ceil, floor

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.attention.grid import REACH, Axis, Grid, Pool

_SAMPLES_PER_WIDTH = 2.75  # a lattice this fine aliases by 2·exp(−π²·2.75²/2) = 1e-16
_MARGIN = 4.25  # widths past each end; the two halves' product is below 1e-15 there
_BLOCK = 32  # columns in each product with the band of weights


def pool_sheet(values: Floats, pool: Pool, grid: Grid) -> Floats:
    """``theta.weights(...) @ values @ x.weights(...)``, without the work that adds nothing."""
    x, spacing = grid.x, pool.space / _SAMPLES_PER_WIDTH
    mixing, used = _feature_weights(grid.theta, pool.feature), values.any(axis=1)
    if not used.all():  # most stimuli have few features
        mixing, values = mixing[:, used], values[used]
    if spacing < 1.5 * x.step:
        return mixing @ _resample(values, x, x, pool.space)
    margin, half = _MARGIN * pool.space, pool.space / 2**0.5
    count = ceil((grid.x_max - grid.x_min + 2 * margin) / spacing) + 1
    lattice = Axis(x.start - margin, spacing, count, wraps=False)
    return _resample(mixing @ _resample(values, x, lattice, half), lattice, x, half)


def _resample(values: Floats, source: Axis, target: Axis, width: float) -> Floats:
    pooled = np.empty((len(values), target.count))
    for taken, given, weights in _blocks(source, target, width):
        np.matmul(values[:, taken], weights, out=pooled[:, given])
    return pooled


@lru_cache(maxsize=4)
def _feature_weights(theta: Axis, width: float) -> Floats:
    return theta.weights(theta.points, width)


@lru_cache(maxsize=8)
def _blocks(source: Axis, target: Axis, width: float) -> list[tuple[slice, slice, Floats]]:
    """The band of weights from `source` to `target`, cut into dense blocks."""
    sources, targets, blocks = source.points, target.points, []
    for first in range(0, target.count, _BLOCK):
        given = slice(first, first + _BLOCK)
        low, high = (targets[given][[0, -1]] - source.start) / source.step
        reach = REACH * width / source.step
        taken = slice(max(0, floor(low - reach)), max(0, ceil(high + reach) + 1))
        offsets = np.subtract.outer(sources[taken], targets[given])
        blocks.append((taken, given, source.step * source.density(offsets, width)))
    return blocks
