"""``ksigma attention plan``: simulate a design, and find how many trials tell two variants apart.

A rival that is fitted to the noiseless truth leaves a misfit that grows in proportion to the
trials. That gives a first guess. Experiments of about that size are then simulated, and each is
analysed as `fit_normalization` would analyse it.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import special

from ksigma.analysis.gain.likelihood import Cells, Likelihood
from ksigma.analysis.gain.search import ROUGH, Optimum
from ksigma.analysis.intervals import confidence_interval
from ksigma.arrays import Floats, Mask, check_size
from ksigma.circuits.attention.design import Design
from ksigma.parameters import Count, Parameters, Positive, Seed
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, start_run
from ksigma.studies.attention.model import plan_report
from ksigma.studies.attention.model.compare import separating_columns, solve_variants
from ksigma.studies.attention.model.layout import Layout
from ksigma.studies.attention.model.run import Folds
from ksigma.studies.attention.model.space import Space
from ksigma.studies.attention.model.validation import APART, Rows, cross_validate, split
from ksigma.studies.attention.model.variant import Columns, Predictor, Values, Variant
from ksigma.studies.attention.table import Probability

MAX_TRIALS = 20_000
"""The most trials of each cell that are simulated."""

_MAX_CELLS = 5000
_LADDER = (0.5, 0.75, 1.0, 1.25)  # times the first guess
_RUNG = 1.25  # from the last number of trials to the next, while the power falls short
_SHARE = 50  # simulations in one worker's task


class AttentionPlanSettings(Parameters):
    """A planned experiment, what is supposed to be true, and the rival to be ruled out.

    Attributes
    ----------
    design, neuron, folds
        As in `fit_normalization`.
    levels
        The values of each column that the design or a variant names. Every combination of them is
        shown in every condition, and is called a data point.
    variants
        Two of them. The first generates the data, and the second is its rival.
    truth
        The true values of the first variant's fitted parameters, where they are not the design's.
    data
        What a trial gives: a Poisson spike count, a rate with normal noise, or a choice.
    duration, noise, chance
        For those in turn: the seconds in a trial, the noise's standard deviation, and the
        proportion correct by guessing.
    power
        The share of experiments that should tell the variants apart.
    trials
        The numbers of trials of each point to simulate. By default they are searched for.
    simulations, seed
        The experiments that are simulated at each number of trials, and their seed.
    """

    design: Design
    levels: dict[str, Annotated[tuple[int | float | str, ...], Field(min_length=1)]] = {}  # noqa: RUF012
    variants: Annotated[dict[str, Variant], Field(min_length=2, max_length=2)]
    truth: Values = {}  # noqa: RUF012
    neuron: Columns = ()
    data: Literal["counts", "rates", "choices"] = "counts"
    duration: Positive = 1.0
    noise: Positive | None = None
    chance: Probability = 0.5
    power: Probability = 0.9
    trials: tuple[Annotated[int, Field(ge=1, le=MAX_TRIALS)], ...] = ()
    simulations: Count = 200
    folds: Folds = 5
    seed: Seed = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.data == "rates") != (self.noise is not None):
            raise ValueError('noise, the standard deviation of a rate, goes with data = "rates"')
        name, generating = next(iter(self.variants.items()))
        fitted = {
            *generating.free,
            *generating.separate,
            *{"scale", "lapse"} - set(generating.values),
        }
        if held := [parameter for parameter in self.truth if parameter not in fitted]:
            raise ValueError(f"truth.{held[0]} is not fitted by the first variant, {name!r}")
        generating.replace(values=generating.values | self.truth)
        given = {column.casefold() for column in ("condition", *self.levels)}
        if missing := [column for column in self.columns if column.casefold() not in given]:
            raise ValueError(f"levels has no values for the column {missing[0]!r}")
        if unused := given - {column.casefold() for column in ("condition", *self.columns)}:
            raise ValueError(f"levels.{min(unused)} is named by neither the design nor a variant")
        if len(self.design.conditions) * math.prod(map(len, self.levels.values())) > _MAX_CELLS:
            raise ValueError(f"levels and conditions make more than {_MAX_CELLS:,} data points")
        return self

    @property
    def columns(self) -> list[str]:
        """The columns of the simulated table that the design, the variants or `neuron` name."""
        named = *self.design.columns(), *self.neuron, *separating_columns(self.variants)
        return [column for column in dict.fromkeys(named) if column != "condition"]


@dataclass(frozen=True)
class _Experiment:
    """The planned cells, their true means, and both variants fitted to those."""

    settings: AttentionPlanSettings

    @cached_property
    def layout(self) -> Layout:
        settings = self.settings
        levels = {column.casefold(): values for column, values in settings.levels.items()}
        crossed = itertools.product(
            settings.design.conditions, *(levels[column.casefold()] for column in settings.columns)
        )
        columns = map(np.array, zip(*crossed, strict=True))
        data = dict(zip(("condition", *settings.columns), columns, strict=True))
        others = separating_columns(settings.variants)
        return Layout.of(settings.design, data, "condition", settings.neuron, others)[0]

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        chance = self.settings.chance if self.settings.data == "choices" else None
        variants = self.settings.variants.items()
        return {name: Predictor(self.layout, variant, chance) for name, variant in variants}

    @cached_property
    def means(self) -> Floats:
        first = next(iter(self.predictors.values()))
        variant = first.variant.replace(
            separate=first.fitted, values=first.variant.values | self.settings.truth
        )
        true = replace(first, variant=variant)
        return np.asarray(true.means(true.given[None])[0])

    @cached_property
    def noiseless(self) -> Cells:
        """The true means, as if from one trial of each cell."""
        kinds: dict[str, Likelihood] = {"counts": "poisson", "rates": "gaussian"}
        count, likelihood = len(self.means), kinds.get(self.settings.data, "binomial")
        cells = Cells.pool(np.arange(count), self.means, np.full(count, self.exposure), likelihood)
        return replace(cells, rows=cells.rows * MAX_TRIALS)  # enough for any number of parameters

    @cached_property
    def fits(self) -> dict[str, tuple[Space, Optimum]]:
        return solve_variants(self.predictors, self.noiseless)

    @property
    def exposure(self) -> float:
        return self.settings.duration if self.settings.data == "counts" else 1.0

    @property
    def misfit(self) -> float:
        """The χ² that each trial of every cell adds to the rival's misfit."""
        (_, true), (_, rival) = self.fits.values()
        scale, noise = self.noiseless.scale, self.settings.noise
        return max(rival.deviance - true.deviance, 0.0) * ((scale / noise) ** 2 if noise else scale)

    def draw(self, trials: int, rng: np.random.Generator) -> Rows:
        """One experiment, with a row for each trial."""
        check_size(trials * len(self.means), "the simulated experiment")
        cell = np.repeat(np.arange(len(self.means)), trials)
        means, settings = self.means[cell], self.settings
        response: Floats
        if settings.noise:
            response = rng.normal(means, settings.noise)
        elif settings.data == "counts":
            response = rng.poisson(means * settings.duration) / settings.duration
        else:
            response = 1.0 * (rng.random(len(cell)) < means)
        return Rows(cell, response, np.full(len(cell), self.exposure))

    def analyse(self, rows: Rows, rng: np.random.Generator) -> tuple[bool, bool]:
        """Whether the true variant is picked, and whether its rival is also shown to be worse."""
        unit = self.noiseless
        cells = Cells.pool(rows.cell, rows.response, rows.weight, unit.likelihood, unit.scale)
        fits = {
            name: (space, space.refit(cells, optimum.values, ROUGH))
            for name, (space, optimum) in self.fits.items()
        }
        best, scores = cross_validate(fits, split(rows, cells, self.settings.folds, rng))
        true, rival = fits
        return best == true, best == true and scores[rival].worse


def run_attention_plan(
    settings: AttentionPlanSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Find by simulation how many trials an experiment needs to tell two variants apart.

    Parameters
    ----------
    settings
        The design, the two variants and the truth.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        The number of processes, or a Dask scheduler's address; by default one process a core.

    Returns
    -------
    Run
        Its summary has `trials_per_point`, which is None if no simulated number was enough.
        ``results.csv`` has the power at each number, and ``simulated.csv`` one experiment that
        ``ksigma attention fit-model`` can read.
    """
    experiment = _Experiment(settings)
    (true, (space, _)), (rival, (other, closest)) = experiment.fits.items()
    # The rival trails by about λ ± 2√λ for a misfit λ, less 1 for each parameter that it lacks.
    z, spared = special.ndtri(settings.power), max(len(space.names) - len(other.names), 0)
    needed = (z + math.sqrt(z**2 + APART + spared)) ** 2
    guess = needed / max(experiment.misfit, 1e-300)
    ladder = sorted(set(settings.trials))
    if not ladder and guess * _LADDER[-1] <= MAX_TRIALS:
        ladder = sorted({max(2, round(guess * step)) for step in _LADDER})

    with start_run("attention plan", settings, out) as run:
        rows = _simulate(experiment, ladder, workers)
        while rows and not settings.trials and rows[-1]["power"] < settings.power:
            more = math.ceil(_RUNG * rows[-1]["trials_per_point"])
            if more > min(MAX_TRIALS, 10 * max(guess, 5)):
                break
            rows += _simulate(experiment, [more], workers)
        enough = list(itertools.takewhile(lambda r: r["power"] >= settings.power, reversed(rows)))
        trials, cells = enough[-1]["trials_per_point"] if enough else None, len(experiment.means)
        run.save_table("simulated", _table(experiment, min(trials or 20, 1_000_000 // cells)))
        summary: Row = {
            "trials_per_point": trials,
            "points": cells,
            "trials_in_all": trials and trials * cells,
            "power": enough[-1]["power"] if enough else None,
            "misfit_per_trial": experiment.misfit,
        }
        verdict = plan_report.verdict(true, rival, summary, rows, settings.power, MAX_TRIALS)
        predictors = experiment.predictors
        means = {true: experiment.means, rival: experiment.noiseless.scale * closest.means}
        return run.finish(
            "How many trials tell two variants apart?",
            rows,
            {"verdict": verdict} | summary,
            plan_report.sections(predictors[true], means, rows, settings.power),
            opening=plan_report.opening(
                verdict, settings.variants, settings.data, settings.simulations
            ),
        )


def _simulate(experiment: _Experiment, ladder: list[int], workers: Workers) -> list[Row]:
    """A row for each number of trials."""
    count = experiment.settings.simulations
    shares = [range(start, min(start + _SHARE, count)) for start in range(0, count, _SHARE)]
    tasks = list(itertools.product(ladder, shares))
    outcomes = (
        map_items(partial(_repeat, experiment), tasks, workers, "Simulating") if tasks else []
    )
    rows = []
    for index, trials in enumerate(ladder):
        picked, apart = np.concatenate(outcomes[index * len(shares) :][: len(shares)]).T
        power = confidence_interval(apart, "proportion", 0.95)
        rows.append(
            {"trials_per_point": trials, "trials_in_all": trials * len(experiment.means)}
            | dict(zip(("power", "power_low", "power_high"), power, strict=True))
            | {"truth_picked": float(picked.mean())}
        )
    return rows


def _repeat(experiment: _Experiment, task: tuple[int, range]) -> Mask:
    trials, numbers = task
    rngs = (np.random.default_rng([experiment.settings.seed, trials, n]) for n in numbers)
    return np.array([experiment.analyse(experiment.draw(trials, rng), rng) for rng in rngs])


def _table(experiment: _Experiment, trials: int) -> list[Row]:
    """One simulated experiment, as a lab would record it."""
    settings, layout = experiment.settings, experiment.layout
    rows = experiment.draw(trials, np.random.default_rng(settings.seed))
    values = rows.response if settings.noise else (rows.response * rows.weight).round().astype(int)
    cells = [layout.row(cell) for cell in range(len(layout))]
    extra = {"duration": settings.duration} if settings.data == "counts" else {}
    pairs = zip(rows.cell.tolist(), values.tolist(), strict=True)
    return [cells[cell] | {"response": value} | extra for cell, value in pairs]
