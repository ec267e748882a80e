"""From a user's inputs to maps of responses, and the numbers that the paper takes from a map."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ksigma.analysis.saliency.loglog import log_log_histogram, matched_lognormal
from ksigma.analysis.saliency.published import PERCENTILES
from ksigma.analysis.saliency.threshold import DEFAULT_K, Theory, measure_sigma, saliency_threshold
from ksigma.analysis.tails.assess import assess_quickly
from ksigma.analysis.tails.heaviness import tail_index
from ksigma.arrays import Floats, Rng
from ksigma.circuits.frontends.energy import Filters, orientation_energy
from ksigma.circuits.model import V1
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.io.images import IMAGE_SUFFIXES, Limit, Picture
from ksigma.io.regions import Region
from ksigma.io.sources import Source, find_files, find_images
from ksigma.io.values import TABLE_SUFFIXES, Selection, read_responses
from ksigma.parameters import InputPath, Positive, Seed
from ksigma.runner.rows import Row

NOISE_SHAPE = (256, 256)
OFFERED = tuple(f"percentile_{share}" for share in PERCENTILES)
"""The columns of the three thresholds that the paper offered to people."""

_LOOKS = ("loglog_exponent", "straightness", "gaussian_distance", "lognormal_straightness")


class ResponseSettings(Selection):
    """Which inputs are measured, and how they become responses.

    Attributes
    ----------
    inputs
        Files and folders of images; with none, the bundled photographs.
    front_end
        What turns an input into responses: V1 ``"energy"``, or ``"none"`` if each file is a map
        of responses already.
    filters
        The filters of the energy.
    model
        Your own `V1`, list of stages or front-end function, in place of the energy. The
        responses are its steady output before any threshold stage, summed over channels.
    linearize
        Undo the sRGB curve of each picture.
    keep_border
        Count a constant frame or margin as part of the picture.
    k, theory
        A response is salient above θ = kσ; and how the histogram is drawn and fitted for L2.
    seed
        Decides everything random.
    """

    inputs: tuple[InputPath, ...] = ()
    front_end: Literal["energy", "none"] = "energy"
    filters: Filters = Filters()
    model: V1 | None = None
    linearize: bool = False
    keep_border: bool = False
    k: Positive = DEFAULT_K
    theory: Theory = Theory()
    seed: Seed = 0

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if not self.takes_pictures and (self.linearize or self.model):
            raise ValueError("linearize and model apply to pictures, and not to ready responses")
        if self.model and self.filters != Filters():
            raise ValueError("a model has its own filters; set them in its energy stage")
        return self

    @property
    def takes_pictures(self) -> bool:
        """Whether the inputs are pictures, and not maps of responses."""
        return self.front_end != "none"

    @property
    def is_energy(self) -> bool:
        """Whether the responses are the orientation energy of `filters`."""
        return self.takes_pictures and self.model is None

    @property
    def _in_colour(self) -> bool:
        return bool(self.model and self.model.takes_colour)

    @property
    def _limit(self) -> Limit | None:
        """Past this, an input is refused unread."""
        return None

    def sources(self) -> list[Source]:
        """Find the inputs.

        Returns
        -------
        list of Source
            The pictures, or the files of responses.
        """
        if self.takes_pictures:
            return find_images(self.inputs, variable=self.variable)
        if not self.inputs:
            raise ParameterError("front_end 'none' needs files of responses as inputs")
        files = find_files(self.inputs, (*IMAGE_SUFFIXES, *TABLE_SUFFIXES))
        return [Source(path, label) for path, label in files.items()]

    def read(self, source: Source) -> Picture:
        """Read one input.

        Parameters
        ----------
        source
            One of `sources`.

        Returns
        -------
        Picture
            The picture, in colour if the model takes that; or the ready responses as stored.
        """
        if not self.takes_pictures:
            return Picture(*read_responses(source.path, self, limit=self._limit))
        return source.picture(
            linearize=self.linearize,
            colour=self._in_colour,
            keep_border=self.keep_border,
            limit=self._limit,
        )

    def respond(self, picture: Picture) -> Floats:
        """Apply the front end.

        Parameters
        ----------
        picture
            What `read` gave.

        Returns
        -------
        ndarray
            The responses where the picture counts: a map, or a flat array if it has holes.
        """
        if not self.takes_pictures:
            return picture.whole
        if self.model is None:
            return picture.region.select(orientation_energy(picture.image, self.filters))
        image = picture.image
        if self.model.takes_colour and image.ndim == 2:
            image = np.dstack(3 * [image])
        responses = self.model.respond(image).values.sum(axis=0)
        if picture.region.counted is not None and responses.shape != image.shape[:2]:
            raise InputError("the model changes the picture's size, so it cannot have holes")
        return picture.region.select(responses)

    def responses(self, source: Source) -> Floats:
        """Read one input, and apply the front end.

        Parameters
        ----------
        source
            One of `sources`.

        Returns
        -------
        ndarray
            What `respond` gives.
        """
        return self.respond(self.read(source))


def as_picture(values: Floats) -> Picture:
    """A made image or a ready map, in which every value counts."""
    return Picture(values, Region(values.shape))


def failed_row(source: Source, reason: object) -> Row:
    """The row of an input that could not be measured."""
    return {"source": source.label, "status": str(reason)}


def describe_responses(settings: ResponseSettings, responses: Floats, rng: Rng) -> Row:
    """The threshold, the crossings and the shape of one map. A missing number is None."""
    theory = saliency_threshold(responses, k=settings.k, theory=settings.theory)
    sizes, row = np.abs(responses), {n: x for n, x in theory.as_row().items() if n != "note"}
    row |= {"tail_index": tail_index(sizes), "salient_fraction": theory.salient(sizes).mean()}
    row |= zip(OFFERED, np.percentile(sizes, PERCENTILES), strict=True)
    row |= dict.fromkeys(_LOOKS)
    with suppress(NoResultError):
        row |= log_log_histogram(sizes).as_row()
        lognormal = matched_lognormal(sizes, rng)
        row["lognormal_straightness"] = log_log_histogram(lognormal).straightness
    return row


def power_law_verdicts(
    responses: Floats, seed: int, tests: Iterable[str] = ("from_sigma", "searched")
) -> Row:
    """From σ up, as the theory needs; and from the best xmin, over at least a decade."""
    sizes, row = np.abs(responses), dict.fromkeys(tests)
    for name in row:
        xmin = measure_sigma(sizes) if name == "from_sigma" else None
        with suppress(InputError, NoResultError):
            row[name] = assess_quickly(sizes, xmin=xmin, rng=seed).power_law
    return row
