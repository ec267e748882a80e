"""``ksigma boundaries``: contours scored against people's, and the threshold rules compared."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ksigma.analysis.boundaries.rules import Levels, compare_rules
from ksigma.analysis.boundaries.scores import (
    TOLERANCE,
    BoundaryScores,
    Matches,
    even_thresholds,
    match_boundaries,
    rates,
    thin_truth,
)
from ksigma.analysis.saliency.observers import relate_thresholds
from ksigma.analysis.saliency.threshold import DEFAULT_K
from ksigma.arrays import Floats, root_mean_square
from ksigma.circuits.frontends.contour_baselines import Canny, canny_contours, energy_contours
from ksigma.circuits.frontends.contour_edges import MAX_PIXELS, check_pixels
from ksigma.circuits.frontends.contours import ContourModel, find_contours
from ksigma.circuits.frontends.energy import Filters
from ksigma.circuits.frontends.ridges import response_contours
from ksigma.circuits.model import V1
from ksigma.errors import InputError, NoResultError, RunError, naming
from ksigma.io.images import open_stack
from ksigma.io.sources import Source, find_images
from ksigma.io.truth import pair_truth, read_truth
from ksigma.parameters import InputPath, Parameters, Positive, Seed
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.report import Section, spread_evenly
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, start_run
from ksigma.studies.boundaries.report import (
    Example,
    examples_section,
    images_section,
    opening,
    rules_section,
    scores_section,
)
from ksigma.studies.observers.report import agreement_section

_NAMES = {"contour": "contour model", "canny": "Canny", "energy": "orientation energy"}
_ENERGY_RANGE = (1e-4, 10.0)  # of photographs whose white is 1
_LISTED = 10
_LIMIT = (MAX_PIXELS, "a search for contours")


class BoundarySettings(Parameters):
    """The settings of `run_boundaries`.

    Attributes
    ----------
    images, truth
        A file or a folder each; `ksigma.io.truth.pair_truth` says how they are paired.
    maps
        The images are ready contour maps, from 0 (none) to 1 or white (strongest).
    detector
        Otherwise, what finds the contours: the contour model, Canny's detector, or the ridges
        of the published orientation energy.
    model
        A `V1` or a front end of your own, in place of a detector. Its responses are thinned to
        their ridges.
    thresholds
        How many to sweep: evenly between 0 and 1, or for the energy or a model evenly in the log.
    tolerance
        How far apart matched pixels may lie, as a share of the diagonal.
    k
        θ = kσ; by default the contour model's or the `model`'s own k, and 1 for any other map.
    pictured
        How many images are shown, spread evenly from the best scored to the worst.
    variable, keep_border
        As for `read_image`.
    seed
        Of the resampling that gives the intervals.
    contour, canny, filters
        The settings of the three detectors.
    """

    images: InputPath
    truth: InputPath
    maps: bool = False
    detector: Literal["contour", "canny", "energy"] = "contour"
    model: V1 | None = None
    thresholds: Annotated[int, Field(ge=1, le=1000)] = 99
    tolerance: Annotated[float, Field(gt=0, le=0.1)] = TOLERANCE
    k: Positive | None = None
    pictured: Annotated[int, Field(ge=0, le=24)] = 5
    variable: str | None = None
    keep_border: bool = False
    seed: Seed = 0
    contour: ContourModel = ContourModel()
    canny: Canny = Canny()
    filters: Filters = Filters()

    @model_validator(mode="after")
    def _one_source_of_maps(self) -> Self:
        if self.maps + (self.detector != "contour") + (self.model is not None) > 1:
            raise ValueError("give only one of ready maps, a detector and a model")
        if self.model and self.model.threshold and self.model.threshold.pool_width:
            raise ValueError(
                "the rules compare one threshold for each image, so leave out pool_width"
            )
        return self

    @property
    def factor(self) -> float:
        """The k that is used."""
        if self.model:
            return self.k or (self.model.threshold.k if self.model.threshold else DEFAULT_K)
        own = self.detector == "contour" and not self.maps
        return self.k or (self.contour.k if own else DEFAULT_K)

    @property
    def in_file_units(self) -> bool:
        """Whether the thresholds are shares of white, so that a dark file scores lower."""
        return self.maps or self.detector == "energy"


def _detect(settings: BoundarySettings, source: Source) -> tuple[Floats, Floats, str]:
    """The responses that the rules read, the contour map that they cut, and what was left out."""
    if settings.maps:
        return (given := np.asarray(source.read())), given, ""
    model, detector = settings.model, settings.detector
    colour = model.takes_colour if model else detector == "contour"
    picture = source.picture(colour=colour, keep_border=settings.keep_border, limit=_LIMIT)
    if model:
        responses, contours = response_contours(model.respond(picture.image))
        if responses.shape != picture.image.shape[:2]:
            raise InputError("the model must give maps of the picture's size")
    elif detector == "energy":
        responses, contours = energy_contours(picture.image, settings.filters)
    elif detector == "canny":
        responses = contours = canny_contours(picture.image, settings.canny)
    else:
        responses = contours = find_contours(picture.image, settings.contour).response
    return picture.region.select(responses), picture.region.expand(contours), picture.region.note


def _sweep(settings: BoundarySettings, sources: list[Source]) -> Floats:
    """The thresholds. A model's unit is unknown, so they span four decades around its σ."""
    shares = even_thresholds(settings.thresholds)
    if settings.model:
        sample = (_detect(settings, source)[0] for source in spread_evenly(sources, 3))
        sigma = np.mean([root_mean_square(responses) for responses in sample]) or 1
        return np.asarray(sigma * 1e4 ** (shares - 0.5))
    low, high = _ENERGY_RANGE
    return low * (high / low) ** shares if settings.detector == "energy" else shares


@dataclass(frozen=True)
class _Pair:
    source: Source
    truth: tuple[Path, ...]


def run_boundaries(
    settings: BoundarySettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Score contours against people's boundaries by the BSDS500 protocol.

    A score of only some images would mislead, so every pair is checked first, and any that is
    unusable is named in an `InputError`.

    Parameters
    ----------
    settings
        The images, their truth, and what finds the contours.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    Run
        ``results.csv`` has a row for each image, ``curve.csv`` the precision-recall curve, and
        ``rules.csv`` the threshold rules.
    """
    sources = find_images([settings.images], variable=settings.variable)
    pairs = list(map(_Pair, sources, pair_truth(sources, settings.truth)))
    checked = map_items(partial(_check, settings), pairs, workers, "Checking")
    if problems := [problem for problem in checked if isinstance(problem, str)]:
        more = [f"and {len(problems) - _LISTED} more"] if len(problems) > _LISTED else []
        raise InputError("\n".join(problems[:_LISTED] + more))
    settings, sweep = settings.replace(k=settings.factor), _sweep(settings, sources)
    if settings.maps and 0 < (peak := max(map(float, checked))) < sweep[0]:
        raise InputError(
            f"{settings.images}: the maps reach only {peak:.3g} of white, below the lowest "
            "threshold; scale them so that the strongest contour is white"
        )
    inputs = (path for pair in pairs for path in (pair.source.path, *pair.truth))
    with start_run("boundaries", settings, out, inputs) as run:
        measure = partial(_measure, settings, sweep)
        measured = run.map(measure, pairs, workers, "Matching", failed=_stop)
        matches = [Matches(np.array(m["thresholds"]), np.array(m["counts"])) for m in measured]
        levels = [Levels(**m["levels"]) for m in measured]
        scores = BoundaryScores.of([Matches(sweep, m.at(sweep).astype(int)) for m in matches])
        rules = compare_rules(matches, levels, k=settings.factor, rng=settings.seed)
        rows = list(map(partial(_row, settings.factor), sources, matches, scores.images, levels))
        rows = [row | {"note": m["note"]} for row, m in zip(rows, measured, strict=True)]
        run.save_table("curve", scores.curve())
        run.save_table("rules", [asdict(rule) for rule in rules.rules])
        run.save_arrays("counts", thresholds=sweep, counts=[m.counts for m in scores.images])

        summary = {"images": len(rows), **scores.as_row()}
        if len(rows) > 1:
            interval = np.percentile(scores.resample_ods(rng=settings.seed), [2.5, 97.5])
            summary |= zip(("ods_low", "ods_high"), interval, strict=True)
        summary |= {"k": settings.factor, "f_at_theta": rules.rules[0].f}
        f = rates(scores.total.counts)[2]
        if settings.in_file_units and len(f) > 9 and f[0] > f[1:].max():
            warnings.warn("F is greatest at the lowest threshold: scale the files up", stacklevel=2)
        name = "given maps" if settings.maps else _NAMES[settings.detector]
        if settings.model:
            name = " → ".join(stage.name for stage in settings.model.stages)
        sections = [
            scores_section(name, scores, summary),
            rules_section(rules),
            *_best_thresholds(rows, settings.seed),
            *_examples(settings, pairs, rows, workers),
            images_section(rows),
        ]
        title, words = "Contours against people's boundaries", opening(name, rows, summary, rules)
        return run.finish(title, rows, summary, sections, opening=words)


def _check(settings: BoundarySettings, pair: _Pair) -> str | float:
    """What is wrong with the pair, or else the image's greatest value."""
    try:
        if not settings.maps:
            check_pixels(open_stack(pair.source.path, variable=settings.variable).shape)
        image = np.asarray(pair.source.read())
        thin_truth(read_truth(*pair.truth), image.shape, settings.tolerance)
        low, high = image.min(), image.max()
        if settings.in_file_units and (low < 0 or high > 1):
            raise InputError(f"it runs from {low:.3g} to {high:.3g}; scale it to lie in [0, 1]")
        if settings.maps and image.mean() > 0.5:
            raise InputError("it is mostly bright; a map shows contours bright on dark")
    except InputError as error:
        return f"{pair.source.label}: {error}"
    return float(high)


def _measure(settings: BoundarySettings, sweep: Floats, pair: _Pair) -> Row:
    with naming(pair.source.label):
        responses, contours, note = _detect(settings, pair.source)
    levels = Levels.of(responses)
    own = [level for level in levels.fixed_rules(settings.factor).values() if level]
    matches = match_boundaries(
        contours,
        read_truth(*pair.truth),
        thresholds=[*sweep, *own],
        tolerance=settings.tolerance,
    )
    return asdict(matches) | {"levels": asdict(levels), "note": note}


def _stop(pair: _Pair, reason: str) -> Row:
    """A score of the other images alone would mislead. They are kept, for the run to resume."""
    raise RunError(f"{pair.source.label} {reason}")


def _row(k: float, source: Source, matches: Matches, swept: Matches, levels: Levels) -> Row:
    """An image with nothing to match at any threshold has no best one."""
    best, theta = swept.best, k * levels.sigma
    recall, precision, f = map(float, rates(matches.at(theta)))
    return {
        "source": source.label,
        "best_threshold": best.threshold if best.f else None,
        "best_recall": best.recall,
        "best_precision": best.precision,
        "best_f": best.f,
        "sigma": levels.sigma,
        "theta": theta,
        "recall": recall,
        "precision": precision,
        "f": f,
        "l2_empirical": levels.l2_empirical,
        "l2_lambert": levels.l2_lambert,
        "otsu": levels.otsu,
    }


def _best_thresholds(rows: list[Row], seed: int) -> list[Section]:
    """The truth as an observer; too few images give no section."""
    best, sigma, l2, lambert = (
        np.array([row[name] or None for row in rows], np.float64)
        for name in ("best_threshold", "sigma", "l2_empirical", "l2_lambert")
    )
    with suppress(NoResultError):
        fit = relate_thresholds(best, sigma, {"l2_empirical": l2, "l2_lambert": lambert}, rng=seed)
        return [agreement_section(fit, "The images' best thresholds")]
    return []


def _examples(
    settings: BoundarySettings, pairs: list[_Pair], rows: list[Row], workers: Workers
) -> list[Section]:
    ranked = sorted(zip(pairs, rows, strict=True), key=lambda item: -item[1]["f"])
    chosen = spread_evenly(ranked, settings.pictured)
    examples = map_items(partial(_example, settings), chosen, workers, "Figures")
    return [examples_section(examples)] if examples else []


def _example(settings: BoundarySettings, item: tuple[_Pair, Row]) -> Example:
    pair, row = item
    image = None if settings.maps else pair.source.read_colour()
    return Example.of(row, image, _detect(settings, pair.source)[1], read_truth(*pair.truth))
