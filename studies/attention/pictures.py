"""What normalization and attention do to an image's responses, their tail and their threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, model_validator

from ksigma.analysis.saliency.threshold import DEFAULT_K, Saliency, saliency_threshold
from ksigma.analysis.tails.heaviness import skewness_and_kurtosis
from ksigma.arrays import Floats, check_size
from ksigma.circuits.attention.images import (
    ImageAttention,
    ImageNormalization,
    image_attention,
    map_attention,
    normalize_energy,
)
from ksigma.circuits.attention.normalization import Stages
from ksigma.circuits.attention.scene import Gain
from ksigma.circuits.frontends.energy import Filters, orientation_channels
from ksigma.errors import InputError, ParameterError
from ksigma.io.images import read_image
from ksigma.io.regions import Region, counted, unmask
from ksigma.parameters import InputPath, Parameters, Positive
from ksigma.results import Result, axes_or_new
from ksigma.runner.figures import shrink
from ksigma.runner.rows import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MapField(Parameters):
    """How a map becomes an attention field.

    Attributes
    ----------
    peak
        The gain where the map is greatest.
    width
        The standard deviation, in pixels, of a blur that is applied first.
    """

    peak: Gain = 2.0
    width: Annotated[float, Field(ge=0, le=1e6)] = 0.0


class MapFile(MapField):
    """An attention field from a file. Its other fields are those of `MapField`.

    Attributes
    ----------
    file
        A picture or array of the image's size, which is greatest where attention is.
    """

    file: InputPath


def _steady(attention: ImageAttention) -> ImageAttention:
    if attention.onset or attention.offset or attention.frequency:
        raise ValueError("an image has no time: leave out onset, offset and frequency")
    return attention


class Viewing(Parameters):
    """How an image is filtered, attended, normalized and thresholded.

    Attributes
    ----------
    filters
        The V1 filters that give the stimulus drive.
    model
        The pools and constants of the normalization.
    attention, map, salient
        Attention to places or orientations, to a given map, and to the pixels whose energy is
        above kσ. Their gains multiply.
    k
        The threshold θ = kσ of each map.
    """

    filters: Filters = Filters()
    model: ImageNormalization = ImageNormalization()
    attention: tuple[Annotated[ImageAttention, AfterValidator(_steady)], ...] = ()
    map: MapFile | None = None
    salient: MapField | None = None
    k: Positive = DEFAULT_K

    @model_validator(mode="after")
    def _check_pooling(self) -> Self:
        if self.filters.pooling != "sum":
            raise ValueError("filters.pooling must be 'sum': responses are summed over orientation")
        return self


@dataclass(frozen=True)
class ImageEffect(Result):
    """An image's ``energy``, its ``normalized`` response and, under attention, the ``attended``.

    Attributes
    ----------
    maps
        Each of those summed over orientation, in the image's shape.
    saliency
        The threshold, tail and crossings of each.
    stages
        The model's stages for the last of them, by orientation and without any border.
    region
        The part of the image that counts. The maps are 0 and masked outside it.
    """

    maps: dict[str, Floats] = field(repr=False)
    saliency: dict[str, Saliency] = field(repr=False)
    stages: Stages = field(repr=False)
    region: Region = field(repr=False)

    def measures(self) -> dict[str, Row]:
        """For each map: σ, θ, the tail's exponent and excess kurtosis, and L2/σ."""
        measures = {}
        for name, found in self.saliency.items():
            values = counted(self.maps[name])
            measures[name] = found.as_row() | {
                "l2_over_sigma": found.empirical and found.empirical.l2 / found.sigma,
                "kurtosis": skewness_and_kurtosis(values)[1] if np.ptp(values) else None,
                "salient_fraction": found.salient(values).mean(),
            }
        return measures

    def columns(self) -> list[Row]:
        """The `measures`, with a row for each map."""
        return list(self.measures().values())

    def index(self) -> list[str]:
        """The names of the maps."""
        return list(self.maps)

    def plot(self, ax: Axes | None = None, *, name: str | None = None) -> Axes:
        """Draw one of the maps, from 0 to four times its σ.

        Parameters
        ----------
        ax
            Where to draw; by default in a new figure.
        name
            Which of the `maps`; by default the last.

        Returns
        -------
        Axes
            The axes that were drawn in.
        """
        name = name or list(self.maps)[-1]
        if name not in self.maps:
            raise ParameterError(f"name must be one of {', '.join(self.maps)}, not {name!r}")
        ax, values = axes_or_new(ax), np.asarray(self.maps[name])
        ax.imshow(shrink(values), cmap="magma", vmin=0, vmax=4 * self.saliency[name].sigma)
        ax.set_title(f"{name.capitalize()}, 0 to 4σ")
        ax.set_axis_off()
        return ax


def image_effect(image: ArrayLike, viewing: Viewing | None = None) -> ImageEffect:
    """Filter an image, normalize its energy without attention and with it, and threshold each.

    Parameters
    ----------
    image
        Luminance, indexed [y, x]. What `ksigma.stimuli.read_image` has masked is left out.
    viewing
        The filters, the model, where attention is, and k. Places are in the whole image's pixels.

    Returns
    -------
    ImageEffect
        The maps and their thresholds.
    """
    viewing, (region, inside) = viewing or Viewing(), unmask(image)
    shape = (viewing.filters.orientations, *np.shape(image))
    check_size(math.prod(shape), "the image's energy by orientation")
    energy = orientation_channels(inside, viewing.filters)
    stages = normalize_energy(energy, model=viewing.model)
    maps = {"energy": energy.sum(axis=0), "normalized": stages.response.sum(axis=0)}

    def threshold(name: str) -> Saliency:
        return saliency_threshold(region.select(maps[name]), k=viewing.k)

    saliency = {name: threshold(name) for name in maps}
    if viewing.attention or viewing.map or viewing.salient:
        del stages  # three arrays as large as the energy
        gain = image_attention(viewing.attention, shape)
        if given := viewing.map:
            weights = _read_map(given.file, shape[1:])
            gain *= map_attention(weights, peak=given.peak, width=given.width)
        if own := viewing.salient:
            mask = region.expand(saliency["energy"].salient(maps["energy"]))
            gain *= map_attention(mask, peak=own.peak, width=own.width)
        stages = normalize_energy(energy, region.crop(gain), model=viewing.model)
        maps["attended"] = stages.response.sum(axis=0)
        saliency["attended"] = threshold("attended")
    whole = {name: region.masked(values) for name, values in maps.items()}
    return ImageEffect(whole, saliency, stages, region)


def _read_map(path: Path, shape: tuple[int, ...]) -> Floats:
    """Where a map is transparent, there is no attention."""
    weights = np.ma.filled(read_image(path, keep_border=True), 0)
    if weights.shape != shape:
        raise InputError(
            f"{path} has shape {weights.shape}, but the image has {shape}; resize the map"
        )
    if weights.min() < 0 or not weights.any():
        raise InputError(
            f"{path} runs from {weights.min():g} to {weights.max():g}; a map of attention is "
            "bright on black, with nothing below 0"
        )
    return weights
