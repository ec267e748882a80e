"""The normalization model on images, over (orientation, y, x).

The Gabor filters are the stimulation field, so orientation energy is the stimulus drive D. The
rest is as on a sheet of neurons::

    E = A · Dⁿ        S = E ∗ suppressive field        R = E / (S + σⁿ)

Distances are in pixels, from the top left, and orientations in degrees.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats, check_size
from ksigma.circuits.attention.grid import Axis
from ksigma.circuits.attention.normalization import (
    NormalizationParameters,
    Stages,
    non_negative,
    stages_from_drive,
)
from ksigma.circuits.attention.scene import Attention, check_gain, spotlight
from ksigma.circuits.attention.surround import (
    Orientations,
    blur,
    even_orientations,
    likeness,
    pool_surround,
)
from ksigma.errors import ParameterError
from ksigma.io.regions import unmask
from ksigma.parameters import Positive


class ImageNormalization(NormalizationParameters):
    """The pools and constants of the model on images, with those of `NormalizationParameters`.

    Attributes
    ----------
    adapt
        Whether the drive is first divided by its mean, so that `sigma` and the modulated
        baseline are in units of mean energy and the response ignores the image's contrast.
    """

    sigma: Positive = 1.0
    adapt: bool = True


class ImageAttention(Attention):
    """An attention field on a picture. Its other fields are those of `Attention`.

    Attributes
    ----------
    y
        The row that is attended. On a picture, `x` is a column and `theta` an orientation.
    """

    y: float | None = None


def normalize_energy(
    energy: ArrayLike,
    attention: ArrayLike = 1.0,
    *,
    model: ImageNormalization | None = None,
    orientations: Orientations | None = None,
) -> Stages:
    """Every stage of the model, for the orientation energy of an image.

    Parameters
    ----------
    energy
        As [orientation, y, x].
    attention
        The gain: anything that broadcasts to the energy, such as `image_attention` or a map
        of the image's shape.
    model
        The suppressive field and the constants.
    orientations
        What each channel prefers, in degrees. By default they are evenly spaced over 180°.

    Returns
    -------
    Stages
        ``response.sum(axis=0)`` is a map that the threshold circuits take.
    """
    model, (region, inside) = model or ImageNormalization(), unmask(energy)
    drive = non_negative(inside, "energy", ndim=3)
    mean = region.select(drive).mean(dtype=np.float64)
    if np.shape(attention)[-2:] == region.shape:
        attention = region.crop(np.asarray(attention))
    if model.adapt and mean > 0:
        drive = drive / drive.dtype.type(mean)
    if model.semi_saturation < 1e-30 or model.exponent > 4:  # past the range of float32
        drive = drive.astype(np.float64)
    stages = stages_from_drive(
        drive, attention, model, lambda x: pool_surround(x, model.suppression, orientations)
    )
    return Stages(*map(region.masked, vars(stages).values()))


def image_attention(fields: Sequence[ImageAttention], shape: tuple[int, ...]) -> Floats:
    """The steady gain that some attention fields give together.

    Parameters
    ----------
    fields
        The fields. To let one change in time, give it to an `AttentionStage`.
    shape
        That of the energy, [orientation, y, x], with orientations evenly spaced over 180°.

    Returns
    -------
    numpy.ndarray
        The gain at each [orientation, y, x].
    """
    if any(field.onset or field.offset or field.frequency for field in fields):
        raise ParameterError("an image has no time: leave out onset, offset and frequency")
    try:
        check_gain(tuple(fields))
    except ValueError as error:
        raise ParameterError(str(error)) from None
    check_size(prod(shape), "the attention field")
    gain = attention_field(fields, shape[1:], even_orientations(shape[0]), [1.0] * len(fields))
    return np.broadcast_to(gain, shape).copy()


def attention_field(
    fields: Sequence[ImageAttention],
    shape: tuple[int, ...],
    orientations: Orientations,
    strengths: Sequence[float],
) -> Floats:
    """The gain of fields at these strengths, which broadcasts to [channel, *shape].

    Attention to an orientation does not reach a channel that prefers none.
    """
    y, x = (Axis(0, 1, count, wraps=False) for count in shape)
    tuned = any(field.theta is not None for field in fields)
    gain = np.ones((len(orientations) if tuned else 1, *(shape if fields else (1, 1))), np.float32)
    for index, (field, strength) in enumerate(zip(fields, strengths, strict=True)):
        for name, axis, centre in (("x", x, field.x), ("y", y, field.y)):
            if centre is not None and not axis.covers(centre):
                raise ParameterError(
                    f"attention.{index}.{name} ({centre:g}) is outside the image, whose {name} "
                    f"runs from 0 to {axis.count - 1}"
                )
        if not strength:
            continue
        over_theta, over_space = field.combine(
            np.ones(len(gain))
            if field.theta is None
            else np.nan_to_num(likeness(orientations, field.theta, field.feature_width)),
            np.outer(
                spotlight(y, y.points, field.y, field.width),
                spotlight(x, x.points, field.x, field.width),
            ),
        )
        for channel, factor in zip(gain, over_theta, strict=True):
            channel += strength * factor * over_space
    return np.maximum(gain, 0, out=gain)


def map_attention(weights: ArrayLike, *, peak: float = 2.0, width: float = 0.0) -> Floats:
    """An attention field from a map, such as the salient pixels: 1 at 0, `peak` at its maximum.

    Parameters
    ----------
    weights
        A mask or a non-negative map, as [y, x].
    peak
        The gain where the map is greatest.
    width
        The standard deviation, in pixels, of a blur applied to the map first.

    Returns
    -------
    numpy.ndarray
        The gain at each [y, x].
    """
    field = Attention(peak=peak, width=width or 1)  # checks both, by name
    spread = non_negative(weights, "the attention map", ndim=2)
    if width:
        spread = blur(spread, field.width)
    top = spread.max()
    gain: Floats = 1 + (field.peak - 1) * (spread / top if top > 0 else spread)
    return gain
