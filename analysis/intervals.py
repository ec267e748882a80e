"""Confidence intervals that keep their level with a handful of images or seeds.

A bootstrap cannot reach the 99.8% that a study's correction asks for from a dozen values. The
median's and the proportion's intervals here are exact, whatever the distribution.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from ksigma.arrays import Floats
from ksigma.errors import InputError, ParameterError

Statistic = Literal["median", "mean", "proportion"]


class Interval(NamedTuple):
    """An estimate and its confidence limits."""

    estimate: float
    low: float
    high: float


def confidence_interval(values: Floats, statistic: Statistic, confidence: float) -> Interval:
    """Of one or more independent values. With too few for this confidence, it is unbounded.

    The median's is between two order statistics, the mean's is Student's, and that of a
    proportion of true values is Clopper and Pearson's.
    """
    count, tail = len(values), (1 - confidence) / 2
    if statistic == "median":
        outside = np.count_nonzero(special.bdtr(np.arange(count), count, 0.5) <= tail)
        ends = np.concatenate([[-math.inf], np.sort(values), [math.inf]])
        return Interval(float(np.median(values)), float(ends[outside]), float(ends[-1 - outside]))
    if statistic == "mean":
        if not np.isfinite(values).all():
            raise InputError("a mean needs finite values; use the median")
        mean = float(values.mean())
        if count < 2:
            return Interval(mean, -math.inf, math.inf)
        margin = float(special.stdtrit(count - 1, 1 - tail) * values.std(ddof=1)) / math.sqrt(count)
        return Interval(mean, mean - margin, mean + margin)
    if statistic != "proportion":
        raise ParameterError(f"statistic must be median, mean or proportion, not {statistic!r}")
    if not np.isin(values, (0, 1)).all():
        raise InputError("a proportion needs values that are true or false")
    hits = int(values.sum())
    low = special.betaincinv(hits, count - hits + 1, tail) if hits else 0
    high = special.betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1
    return Interval(hits / count, float(low), float(high))
