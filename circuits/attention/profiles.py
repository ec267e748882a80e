"""Stimulus drives and attention fields along one axis, θ or x, and their pooled products.

A scene's *sources* are its stimuli, then a constant 1, then its attention fields. The constant is
both the last term of the drive D, where it carries the baseline, and the first term of the
attention field A. A source's *shape* is its centre, its width, whether it wraps or is a cross, and
its peak. Its *profile* is its factor of D or A along the axis.
"""

import math
from typing import TypeVar

import numpy as np

from ksigma.arrays import MAX_VALUES, Floats
from ksigma.circuits.attention.grid import REACH, Axis
from ksigma.errors import InputError
from ksigma.fast.kernels import inlined, kernel, vector_kernel

Term = TypeVar("Term", float, Floats)

ATTENTION, STIMULATION, SUPPRESSION, GAIN, EXPONENT, MIXTURE = range(6)
"""Places in `now`, the parameters of an axis: three widths, A's peak, n, and the shares of D."""

OWN = -1.0
"""As the width or the gain of attention, it leaves each field its own."""

_DENSITY = 1 / math.sqrt(2 * math.pi)
_RESOLVED = 1.4  # samples of a Gaussian this many steps wide add up to its integral, to 1e-16
_SERIES = tuple(1 / math.factorial(power) for power in range(15, -1, -1))
_TOO_FINE = "the stimulation field is so narrow that a stimulus is past the limit on samples"


def rise_factors(peak: float, cross: bool, over_theta: Term, over_x: Term) -> tuple[Term, Term]:
    """The two factors of A − 1 for one attention field, from its Gaussians of peak 1."""
    rise = peak - 1
    if cross:
        return rise * (1 + rise * over_theta), 1 + rise * over_x
    return rise * over_theta, over_x


_rise_factors = inlined(rise_factors)


@vector_kernel
def gaussian(out: Floats, first: float, axis: Axis, width: float, peak: float) -> None:
    """`peak` times `Axis.bump` at the offsets first + i·step, to 1e-13."""
    period = axis.step * axis.count
    turns = 1 / period if axis.wraps else 0.0
    for i in range(len(out)):
        offset = first + i * axis.step
        scaled = (offset - period * np.rint(offset * turns)) / width
        # exp(y) = exp(y/128)¹²⁸ by Taylor's series, since a call of exp does not vectorize.
        small, value = -scaled * scaled / 256, 0.0
        for coefficient in _SERIES:
            value = value * small + coefficient
        for _ in range(7):
            value *= value
        out[i] = peak * value if abs(scaled) <= REACH else 0.0


@kernel
def blur(
    out: Floats, first: float, axis: Axis, centre: float, width: float, wrap: float, field: float
) -> None:
    """A Gaussian patch under a stimulation field, at the coordinates first + i·step.

    The patch is sampled on the axis, subdivided if it is too coarse for the patch or the field.
    If it is also clear of the axis's ends, the sum is one wider Gaussian.
    """
    parts, both = np.ceil(axis.step / min(width, field) - 1e-9), math.hypot(width, field)
    fine, count = axis.step / parts, parts * axis.count
    middle = (centre - axis.start + (axis.step - fine) / 2) / fine
    reach = min(REACH * width / fine, count / 2 if wrap else np.inf)
    low, high = np.ceil(middle - reach), np.ceil(middle + reach)
    if not axis.wraps and low >= 0 and high <= count and width * field > _RESOLVED * fine * both:
        gaussian(out, first - centre, axis, both, width / both)
        return
    if not wrap:
        low, high = max(low, 0.0), min(high, count)
    if (high - low) * len(out) > MAX_VALUES:
        raise InputError(_TOO_FINE)
    patch = np.empty(int(max(high - low, 0.0)))
    gaussian(patch, fine * (low - middle), Axis(0.0, fine, 1, False), width, fine)
    # Samples that are a whole step apart meet the same weights, shifted.
    run = len(patch) if parts == 1 and len(patch) else 1
    weights = np.empty(len(out) + run - 1)
    out.fill(0.0)
    for last in range(run - 1, len(patch), run):
        lag = first - centre - fine * (low + last - middle)
        gaussian(weights, lag, axis, field, _DENSITY / field)
        for shift in range(run):
            height, shifted = patch[last - shift], weights[shift:]
            for i in range(len(out)):
                out[i] += height * shifted[i]


@kernel
def profile(out: Floats, first: float, axis: Axis, shape: Floats, role: int, now: Floats) -> None:
    """One source at first + i·step. The `role` is below 0 for a stimulus, and above for a field."""
    centre, width, flag, peak = shape[0], shape[1], shape[2], shape[3]
    if role < 0:
        blur(out, first, axis, centre, width, flag, now[STIMULATION])
        return
    if now[ATTENTION] != OWN and width < np.inf:
        width = now[ATTENTION]
    gaussian(out, first - centre, axis, width, 1.0)
    if role > 0:
        peak = peak if now[GAIN] == OWN else now[GAIN]
        for i in range(len(out)):
            over_theta, over_x = _rise_factors(peak, flag != 0, out[i], out[i])
            out[i] = over_theta if axis.wraps else over_x


@kernel
def pool(axis: Axis, sites: Floats, shapes: Floats, now: Floats, kept: tuple[Floats, ...]) -> None:
    """Fill in each profile as [site, source], and the sums as [site, term of Dⁿ, term of A].

    Those are the first two arrays that are `kept`. The third holds the whole profiles, then the
    pool's weights and Dⁿ, and the last says what they were computed from, to do it only once.
    """
    (at_sites, sums, rows, keys), count, step = kept, axis.count, axis.step
    sources, stimuli, linear = len(shapes), len(now) - MIXTURE, now[EXPONENT] == 1
    for k in range(sources):
        width, gain = (now[ATTENTION], now[GAIN]) if k > stimuli else (now[STIMULATION], 0.0)
        if renew(keys, k, (shapes[k, 0], shapes[k, 1], shapes[k, 2], shapes[k, 3], width, gain)):
            profile(rows[k][:count], axis.start, axis, shapes[k], k - stimuli, now)
    weights, power, width = rows[sources][: 2 * count], rows[sources + 1], now[SUPPRESSION]
    for i in range(0 if linear else count):
        drive = 0.0
        for k in range(stimuli):
            drive += now[MIXTURE + k] * rows[k, i]
        power[i] = drive ** now[EXPONENT]

    for i in range(len(sites)):
        sample = int(min(max(np.rint((sites[i] - axis.start) / step), 0.0), count - 1.0))
        past = sites[i] - (axis.start + step * sample)
        past = past if abs(past) > 1e-12 * step else 0.0
        for k in range(sources):
            at_sites[i, k] = rows[k, sample]
            if past:
                profile(at_sites[i][k : k + 1], sites[i], axis, shapes[k], k - stimuli, now)
        # Sites that lie equally far past a sample have the same weights, shifted.
        if renew(keys, sources, (past, width, 0.0, 0.0, 0.0, 0.0)):
            gaussian(weights, -step * count - past, axis, width, step * _DENSITY / width)
        around = weights[count - sample : 2 * count - sample]
        for k in range(stimuli + 1 if linear else 1):
            for term in range(sources - stimuli):
                drives, gains = rows[k] if linear else power, rows[stimuli + term]
                sums[i, k, term] = _sum_of_products(around, drives, gains)


@inlined
def renew(keys: Floats, row: int, key: Floats | tuple[float, ...]) -> bool:
    """Keep a new key in one row, and say whether it differs from the one that was there."""
    differs = False
    for k in range(len(key)):
        differs |= keys[row, k] != key[k]
        keys[row, k] = key[k]
    return differs


@vector_kernel
def _sum_of_products(weights: Floats, drive: Floats, gain: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * drive[i] * gain[i]
    return total
