"""Salient contours: edge cells, their context, facilitation along the contour, then θ = kσ.

`contour_edges` turns an image into thin lines of units, and `contour_cues` gives each its
context c_i. `contour_facilitation` averages that along the contour, ⟨·⟩, and measures the
contour's smooth length ℓ. A unit's response is::

    R = 1 / (1 + exp(−(bias + Σ w_i ⟨c_i⟩ + w_ℓ log ℓ)))

and it is salient if R ≥ kσ, where σ is the root mean square of R over all pixels.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from ksigma.arrays import Floats, Mask, root_mean_square
from ksigma.circuits.frontends.contour_cues import context_cues
from ksigma.circuits.frontends.contour_edges import (
    EdgeCells,
    Planes,
    Units,
    edge_response,
    thin_edges,
)
from ksigma.circuits.frontends.contour_facilitation import ContourLinks
from ksigma.io.regions import unmask_picture
from ksigma.parameters import NonNegative, Parameters, Positive
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRAIGHT = 8.0  # length counts only the smooth part: its links are this much stiffer


class CueWeights(Parameters):
    """The weight of each cue in a contour unit's response.

    A positive weight makes a contour more likely where the cue is strong, and a negative one less
    likely. ``benchmarks/tune_contours.py`` fits them to the first 100 BSDS500 training images.

    Attributes
    ----------
    edge
        The unit's own edge response.
    image_sigma
        The root mean square of the edge response over the image.
    inset
        The distance from the image's border, up to 12 pixels.
    sharp, blurred
        The step in luminance across the edge, at scales of 0.7 and 3 pixels.
    luminance_corner, colour_corner
        The change along the edge, at a scale of 3 pixels.
    region, wide_region
        The step in luminance and colour together, at scales of 6 and 12 pixels.
    texture
        The step in the amount of texture, at a scale of 12 pixels.
    grain, wide_grain
        How unequal that step is across orientations, at scales of 3.2 and 12 pixels.
    parallel_surround, crossed_surround
        The texture around the unit, at its own orientation and across it.
    busier_flank
        The contrast on whichever side of the edge has more.
    quieter_flank
        The colour contrast on whichever side has less.
    length
        The log of the length of smooth contour through the unit.
    bias
        The constant that is added to the weighted cues.
    """

    edge: float = 2.81
    image_sigma: float = -2.28
    inset: float = 0.83
    sharp: float = 0.68
    blurred: float = -0.71
    luminance_corner: float = 0.41
    colour_corner: float = 0.67
    region: float = 0.56
    wide_region: float = 0.36
    texture: float = 0.32
    grain: float = 0.67
    wide_grain: float = 0.4
    parallel_surround: float = -1.19
    crossed_surround: float = 0.91
    busier_flank: float = -0.52
    quieter_flank: float = -0.66
    length: float = 0.43
    bias: float = -7.07


class ContourModel(Parameters):
    """The contour model. Its defaults suit sRGB photographs about 500 pixels across.

    Attributes
    ----------
    edges
        The edge cells of the first stage.
    reach
        The distance, in pixels, over which facilitation along a straight line falls by e.
    stiffness
        How fast it falls with the turning of the contour.
    weights
        How much each cue counts.
    k
        A pixel is salient if its response reaches θ = kσ.
    """

    edges: EdgeCells = EdgeCells()
    reach: Annotated[float, Field(gt=0, le=10_000)] = 40.0
    stiffness: NonNegative = 1.0
    weights: CueWeights = CueWeights()
    k: Positive = 3.0


@dataclass(frozen=True)
class Contours(Result):
    """The contours of one image.

    Attributes
    ----------
    response
        The response R at each pixel: from 0 to 1 on thin lines, and 0 elsewhere.
    sigma
        The root mean square of R over all pixels.
    theta
        The threshold, k times `sigma`.
    """

    response: Floats = field(repr=False)
    sigma: float
    theta: float

    @property
    def salient(self) -> Mask:
        """Where R reaches θ; nowhere in a blank image."""
        response = np.asarray(self.response)
        return (response >= np.float64(self.theta)) & (response > 0)

    def as_row(self) -> dict[str, object]:
        """σ, θ and the number of salient pixels."""
        return {"sigma": self.sigma, "theta": self.theta, "salient": int(self.salient.sum())}

    def plot(self, ax: Axes | None = None) -> Axes:
        """The salient contours, darker where R is larger.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax = axes_or_new(ax)
        ax.imshow(self.response * self.salient, cmap="gray_r", vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[])
        return ax


def find_contours(image: ArrayLike, model: ContourModel | None = None) -> Contours:
    """Find the salient contours of an image.

    Parameters
    ----------
    image
        Grey [y, x] or colour [y, x, RGB] values, in any unit but not negative. Pixels that
        `read_image` or `read_colour` has masked are left out.
    model
        The model's settings. The defaults suit photographs about 500 pixels across.

    Returns
    -------
    Contours
        The response at each pixel, its threshold, and the pixels that are salient.

    Examples
    --------
    >>> y, x = np.indices((100, 100))
    >>> radius = np.hypot(y - 50, x - 50)
    >>> contours = find_contours(0.2 + 0.5 * (radius < 30))
    >>> round(float(radius[contours.salient].mean()))
    30
    """
    model, (region, inside) = model or ContourModel(), unmask_picture(image)
    units, cues, lateral = _context(inside, model)
    drive = sum(getattr(model.weights, name) * cue for name, cue in cues.items())
    mean, log_length = _facilitate(lateral, [np.asarray(drive)], model)
    total = model.weights.bias + mean + model.weights.length * log_length
    response = units.draw((1 + np.tanh(total / 2)) / 2)  # the logistic, without overflow
    sigma = root_mean_square(region.select(response))
    return Contours(region.masked(response), sigma, model.k * sigma)


def contour_features(image: ArrayLike, model: ContourModel) -> tuple[Units, dict[str, Floats]]:
    """The units, and the term that each of `CueWeights` multiplies: what a refit needs."""
    units, cues, lateral = _context(image, model)
    terms = dict(zip([*cues, "length"], _facilitate(lateral, [*cues.values()], model), strict=True))
    return units, terms | {"bias": np.ones(units.y.size)}


def _context(
    image: ArrayLike, model: ContourModel
) -> tuple[Units, dict[str, Floats], ContourLinks]:
    channels = Planes.of(image, model.edges.colour)
    units = thin_edges(*edge_response(channels, model.edges))
    return units, context_cues(channels, units), ContourLinks(units)


def _facilitate(lateral: ContourLinks, drives: list[Floats], model: ContourModel) -> list[Floats]:
    """The mean of each drive along the contour, and then log ℓ."""
    ones = np.ones_like(drives[0])
    total = lateral.gather(ones, model.reach, model.stiffness)
    means = [lateral.gather(drive, model.reach, model.stiffness) / total for drive in drives]
    return [*means, np.log(lateral.gather(ones, model.reach, _STRAIGHT * model.stiffness))]
