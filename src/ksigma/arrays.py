"""Array types, the check that every array from a user passes, and two small measures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksigma.errors import InputError

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]
Rng = np.random.Generator | np.random.SeedSequence | int | None

MAX_VALUES = 150_000_000
"""The most pixels in an image, or values in an array."""


class PartlyCounted(np.ma.MaskedArray):
    """A picture or a map whose border or transparent pixels are masked, since they do not count.

    Unlike in other masked arrays, the values under the mask are finite and harmless.
    """


def check_size(count: int, name: str) -> None:
    """Refuse a size past `MAX_VALUES`; call it before allocating."""
    if count > MAX_VALUES:
        raise InputError(
            f"{name} has {count:,} values, past the limit of {MAX_VALUES:,}; crop or subsample it"
        )


def finite_array(values: ArrayLike, name: str, *, ndim: int | None = None) -> Floats:
    """`values` as a non-empty, finite, real array: float32 stays, all else becomes float64."""
    if np.ma.is_masked(values) and not isinstance(values, PartlyCounted):
        raise InputError(f"{name} has masked values; fill them in or leave them out")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if ndim is not None and array.ndim != ndim:
        raise InputError(f"{name} must have {ndim} dimensions, but has shape {array.shape}")
    if array.size == 0:
        raise InputError(f"{name} is empty")
    check_size(array.size, name)
    floats: Floats = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if not np.isfinite(floats).all():
        nan, infinite = np.isnan(floats).sum(), np.isinf(floats).sum()
        raise InputError(
            f"{name} has {nan:,} NaN and {infinite:,} infinite values; fill them in or remove them"
        )
    return floats


def root_mean_square(values: Floats) -> float:
    """σ as the formula has it, summed in double precision. It is 0 for a blank."""
    return math.sqrt(np.mean(np.square(values, dtype=np.float64)))


def central(values: Floats, shape: Sequence[int]) -> Floats:
    """The middle of the last axes, cut to `shape` wherever they are longer than that."""
    lengths = values.shape[values.ndim - len(shape) :]
    starts = (max(length - size, 0) // 2 for length, size in zip(lengths, shape, strict=True))
    box: list[Any] = [slice(a, a + size) for a, size in zip(starts, shape, strict=True)]
    return np.asarray(values[..., *box])
