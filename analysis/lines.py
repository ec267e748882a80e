"""Straight lines through points, and what is left when one is taken away."""

from typing import NamedTuple

import numpy as np

from ksigma.arrays import Floats
from ksigma.errors import NoResultError


class Line(NamedTuple):
    """The least-squares line y = slope·x + intercept, Pearson's r, and how many points it has."""

    slope: float
    intercept: float
    r: float
    points: int


def fit_line(x: Floats, y: Floats) -> Line:
    """The line through the points that have both numbers."""
    both = np.isfinite(x) & np.isfinite(y)
    x, y = x[both], y[both]
    if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
        raise NoResultError(f"a line needs three or more images that differ; {len(x)} were usable")
    (spread, shared), (_, variance) = np.cov(x, y)
    slope, r = shared / spread, shared / np.sqrt(spread) / np.sqrt(variance)
    return Line(float(slope), float(y.mean() - slope * x.mean()), float(np.clip(r, -1, 1)), len(x))


def residual(y: Floats, x: Floats) -> Floats:
    """What is left of y when its least-squares line on x is taken away."""
    y, x = y - y.mean(), x - x.mean()
    return np.asarray(y - x * (x @ y) / max(float(x @ x), 1e-300))


def unit_length(values: Floats) -> Floats:
    """Centred and of length 1 along the last axis, so that a dot product is a correlation."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-300))
