"""What a worker measures for one image or one seed of a study.

A row always has all its columns, with None where there is no number, so that a name which is no
column can only be a misspelling.
"""

from contextlib import suppress

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from ksigma.analysis.saliency.threshold import measure_sigma, saliency_threshold
from ksigma.analysis.tails.heaviness import skewness_and_kurtosis, tail_index
from ksigma.arrays import Floats, root_mean_square
from ksigma.circuits.attention.circuit import RateNormalization, SpikingNormalization
from ksigma.circuits.attention.probe import probe
from ksigma.circuits.frontends.energy import simple_cells
from ksigma.errors import InputError, NoResultError
from ksigma.io.images import Picture
from ksigma.io.regions import Region
from ksigma.io.sources import Source
from ksigma.runner.rows import Row
from ksigma.signals import channels_first
from ksigma.stimuli.synthetic import phase_scramble, white_noise
from ksigma.studies.attention.pictures import MapField, Viewing, image_effect
from ksigma.studies.attention.regimes import gain_regime
from ksigma.studies.hypotheses.settings import StudySettings
from ksigma.studies.responses import (
    NOISE_SHAPE,
    as_picture,
    describe_responses,
    failed_row,
    power_law_verdicts,
)

TIME_WINDOWS = 6
CROP = 48
POPULATIONS = CROP**2 * 4 ** np.arange(4)

_MOMENTS = ("linear_skewness", "linear_kurtosis", "energy_skewness", "energy_kurtosis")


def measure_image(settings: StudySettings, source: Source) -> Row:
    """The image's responses, and those to a copy with its phases scrambled."""
    seed = source.seed(settings.seed)
    try:
        picture = settings.read(source)
        row = _describe(settings, picture, seed)
    except (InputError, NoResultError) as reason:
        return failed_row(source, reason)
    control = dict.fromkeys(row)
    if settings.takes_pictures:
        with suppress(NoResultError):  # a user's model may not respond to it
            control = _describe(settings, _scrambled(picture.image, seed), seed)
    names = {"source": source.label, "status": "ok", "note": picture.region.note}
    return names | row | _prefixed("scrambled", control)


def measure_tails(settings: StudySettings, source: Source) -> Row:
    """Whether the image's responses pass as a power law."""
    verdicts = power_law_verdicts(settings.responses(source), source.seed(settings.seed))
    return {"source": source.label, **verdicts}


def measure_attended(settings: StudySettings, source: Source) -> Row:
    """The image's responses before normalization, after it, and with attention."""
    return {"source": source.label, **_attended(settings, settings.read(source))}


def measure_noise(settings: StudySettings, number: int) -> Row:
    """All of the above for white noise; and the tail tests on a field that is a power law.

    With ready responses there is no front end to show the noise to, so its columns are empty.
    """
    rng = np.random.default_rng([settings.seed, 1, number])
    noise, seed = as_picture(white_noise(NOISE_SHAPE, rng=rng)), int(rng.integers(2**32))
    row = _describe(settings, noise, seed) | power_law_verdicts(settings.respond(noise), seed)
    if settings.is_energy:
        row |= _attended(settings, noise)
    row = row if settings.takes_pictures else dict.fromkeys(row)
    control = power_law_verdicts(power_law_field(rng), seed)
    return {"seed": number, **row, **_prefixed("pareto", control)}


def power_law_field(rng: np.random.Generator) -> Floats:
    """A map as smooth as energy is, whose values follow a power law of exponent 3.5 exactly."""
    smooth = gaussian_filter(rng.normal(size=NOISE_SHAPE), 2, mode="wrap") * 4 * np.sqrt(np.pi)
    return np.asarray(ndtr(smooth) ** -0.4)


def measure_circuits(settings: StudySettings, source: Source) -> Row:
    """Each circuit's σ, and its RMS log error in equal spans of time. Unconverged is None."""
    energy = settings.responses(source)
    row: Row = {"source": source.label, "sigma": measure_sigma(energy)}
    for name, circuit in (("rate", settings.rate), ("spiking", settings.spiking)):
        sigma, seed = measure_sigma(energy, circuit.deviation), source.seed(settings.seed)
        result = circuit.run(energy, k=settings.k, seed=seed, target=settings.target)
        row[f"{name}_ratio"] = result.sigma and result.sigma / sigma
        spans = np.array_split(np.log(result.traces["s"] / sigma), TIME_WINDOWS)
        row |= {f"{name}_error_{i}": root_mean_square(span) for i, span in enumerate(spans)}
    return row


def measure_populations(settings: StudySettings, item: tuple[Source, int]) -> Row:
    """The spiking circuit's error on a random crop, for ever more encoders.

    It is the error of the value that the run ends on, whether or not that counts as converged.
    """
    source, number = item
    rng = np.random.default_rng([settings.seed, 2, number])
    energy = settings.responses(source)
    energy = energy if energy.ndim == 2 else energy.ravel()
    side = CROP if energy.ndim == 2 else CROP**2
    corner = [rng.integers(max(size - side, 0) + 1) for size in energy.shape]
    crop = energy[tuple(slice(start, start + side) for start in corner)]
    errors = dict.fromkeys(POPULATIONS.tolist())
    with suppress(NoResultError):  # a blank crop has no σ to miss
        sigma = measure_sigma(crop, settings.spiking.deviation)
        for count in errors:
            circuit, seed = settings.spiking.replace(encoders=count), int(rng.integers(2**32))
            found = circuit.run(crop, k=settings.k, seed=seed, target=settings.target)
            errors[count] = abs(np.nan_to_num(found.estimate) / sigma - 1)
    return {"seed": number, "source": source.label} | {f"error_{n}": x for n, x in errors.items()}


def measure_regimes(settings: StudySettings, item: tuple[str, int]) -> Row:
    """In one form of the model, response gain's share under a large and under a small field.

    Widths are drawn within a fifth of the published 5 (stimulus), 30 and 3.3 (fields).
    """
    form, number = item
    rng = np.random.default_rng([settings.seed, 3, number])
    stimulus, large, small = np.array([5, 30, 3.3]) * rng.uniform(0.8, 1.2, 3)
    respond = {
        "formula": probe,
        "rate": RateNormalization(target=settings.target).probe,
        "spiking": SpikingNormalization(
            target=settings.target, seed=int(rng.integers(2**32))
        ).probe,
    }[form]
    row: Row = {"form": form, "seed": number, "stimulus_width": stimulus}
    for size, width in (("large", large), ("small", small)):
        regime = gain_regime(stimulus, width, respond=respond)
        row |= {f"{size}_width": width, f"{size}_share": regime.response_share}
    return row


def _prefixed(prefix: str, row: Row) -> Row:
    return {f"{prefix}_{name}": value for name, value in row.items()}


def _scrambled(image: Floats, seed: int) -> Picture:
    """Each colour gets the same random phases."""
    planes = [phase_scramble(plane, rng=seed) for plane in channels_first(image)]
    return Picture(np.dstack(planes).reshape(image.shape), Region(image.shape[:2]))


def _describe(settings: StudySettings, picture: Picture, seed: int) -> Row:
    """`describe_responses`, and the moments of the responses and of the linear filters."""
    maps = {"energy": settings.respond(picture)}
    row = describe_responses(settings, maps["energy"], seed) | dict.fromkeys(_MOMENTS)
    if settings.is_energy:
        even = simple_cells(picture.image, settings.filters.replace(orientations=1))[0, 0]
        maps["linear"] = picture.region.select(even)
        if picture.region.counted is None:  # mirrored edges vary more
            margin = min(settings.filters.radius, (min(even.shape) - 3) // 2)
            maps = {name: x[margin:-margin, margin:-margin] for name, x in maps.items()}
    for name, responses in maps.items():
        with suppress(InputError):  # constant inside the margin
            row[f"{name}_skewness"], row[f"{name}_kurtosis"] = skewness_and_kurtosis(responses)
    return row


def _attended(settings: StudySettings, picture: Picture) -> Row:
    filters = settings.filters.replace(pooling="sum")
    effect = image_effect(picture.image, Viewing(filters=filters, salient=MapField(), k=settings.k))
    row: Row = {}
    for stage, whole in effect.maps.items():
        responses = picture.region.select(whole)
        theory = saliency_threshold(responses, theory=settings.theory)
        row[f"{stage}_index"] = tail_index(responses)
        row[f"{stage}_ratio"] = theory.empirical and theory.empirical.l2 / theory.sigma
    return row
