"""Convolve a whole [feature, space] sheet with a Gaussian field, to rounding error."""

from functools import lru_cache

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.attention.gaussian import SHEET, passes
from ksigma.circuits.attention.grid import Axis, Grid, Pool


def pool_sheet(values: Floats, pool: Pool, grid: Grid) -> Floats:
    """``theta.weights(...) @ values @ x.weights(...)``, without the work that adds nothing."""
    gather, *spread = passes(grid.positions, pool.space / grid.x.step, SHEET, np.float64)
    mixing, halves = _feature_weights(grid.theta, pool.feature)
    used = values.any(axis=1)
    coarse: Floats
    if not used.all():  # most stimuli have few features
        coarse = mixing[:, used] @ gather.across(values[used])
    elif halves is None:
        coarse = mixing @ gather.across(values)
    else:
        coarse = gather.across(values)
        top, bottom = coarse[: halves.shape[1]], coarse[::-1][: halves.shape[1]]
        even, odd = halves[0] @ (top + bottom), halves[1] @ (top - bottom)
        np.add(even, odd, out=top)
        np.subtract(even, odd, out=bottom)
    return spread[0].across(coarse) if spread else coarse


@lru_cache(maxsize=4)
def _feature_weights(theta: Axis, width: float) -> tuple[Floats, Floats | None]:
    """The weights, and what they do to the parts of a sheet that are even and odd in θ.

    Those two take half the work. They subtract, so they serve only where no weight is faint.
    """
    weights, half = theta.weights(theta.points, width), (theta.count + 1) // 2
    if weights.min() < 1e-3 * weights.max():
        return weights, None
    near, far = weights[:half, :half], weights[:half, ::-1][:, :half]
    halves = np.array([near + far, near - far]) / 2
    halves[:, :, theta.count // 2 :] /= 2  # a middle sample is its own mirror image
    return weights, halves
