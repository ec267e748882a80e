"""Fit variants of the full model to an experiment, and say which the data favour."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ksigma.analysis.gain.data import check_options, choose_likelihood, numeric_column, row_weights
from ksigma.analysis.gain.likelihood import Cells, Likelihood
from ksigma.analysis.gain.search import Optimum
from ksigma.arrays import Floats, Ints
from ksigma.circuits.attention.design import Design
from ksigma.errors import NoResultError, ParameterError
from ksigma.results import Result
from ksigma.studies.attention.model.fit import ModelFit
from ksigma.studies.attention.model.layout import Data, Layout, column_of
from ksigma.studies.attention.model.space import Space
from ksigma.studies.attention.model.validation import Rows, Score, cross_validate, split
from ksigma.studies.attention.model.variant import Predictor, Variant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OWN_NOISE = 30  # repeated rows that each neuron needs for a dispersion of its own


@dataclass(frozen=True)
class ModelComparison(Result):
    """Variants of the full model, fitted and compared. Its table has a row for each.

    Attributes
    ----------
    closest
        The variant that cross-validation favours, whether or not it fits.
    fits
        Each variant's `ModelFit`, by name.
    scores
        Each variant's held-out `deviance`, and its `excess` over the closest one's. It is empty if
        there is only one variant.
    """

    closest: str
    fits: dict[str, ModelFit]
    scores: dict[str, Score] = field(repr=False)

    @property
    def fit(self) -> ModelFit:
        """The fit of the `closest` variant."""
        return self.fits[self.closest]

    @property
    def best(self) -> str:
        """The name of the `closest` variant, or ``none`` if it does not fit."""
        return "none" if self.fit.misfits else self.closest

    @property
    def verdict(self) -> str:
        """What the data show, in words. A misfit comes first."""
        fit, name = self.fit, f"“{self.closest}”"
        subject = f"The best variant, {name}," if self.scores else f"The variant {name}"
        if fit.misfits:
            return f"{subject} does not fit (p = {fit.p_fit:.2g}), so nothing is claimed from it."
        tested = "cannot be tested for fit"
        if fit.p_fit is not None:
            tested = f"is not rejected by the data (p = {fit.p_fit:.2g})"
        sentences = [f"{subject} {tested}."]
        for worse, words in (
            (True, "It predicts better than"),
            (False, "It is not told apart from"),
        ):
            names = [n for n, s in self.scores.items() if n != self.closest and s.worse == worse]
            if names:
                sentences.append(f"{words} {' and '.join(f'“{each}”' for each in names)}.")
        if (
            gain := fit.estimates.get("attention_gain")
        ) and "attention_gain" not in fit.undetermined:
            size = "In it, attention multiplies the drive by {:.3g} ({:.3g} to {:.3g})."
            sentences.append(size.format(*gain))
        if loose := list(fit.undetermined):
            more = f" and {len(loose) - 6} more" if len(loose) > 6 else ""
            sentences.append(f"The data do not pin down {', '.join(loose[:6])}{more}.")
        return " ".join(sentences)

    def columns(self) -> list[dict[str, Any]]:
        """A row for each variant: its goodness of fit and its score."""
        rows = []
        for name, fit in self.fits.items():
            row = {"variant": name, "status": "does not fit" if fit.misfits else "ok"}
            numbers = {"best": name == self.best, "p_fit": fit.p_fit, "parameters": fit.parameters}
            if score := self.scores.get(name):
                keys = "held_out_deviance", "excess", "told_apart"
                numbers |= zip(keys, (*score, score.worse), strict=True)
            rows.append(row | numbers)
        return rows

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the first neuron's data, and the fit of the `closest` variant.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
            Those that were drawn on.
        """
        return self.fit.plot(ax)


def fit_normalization(
    data: Data,
    design: Design,
    variants: Variant | Mapping[str, Variant],
    *,
    condition: str = "condition",
    response: str = "response",
    trials: str | None = None,
    duration: str | None = None,
    neuron: str | Sequence[str] = (),
    likelihood: Likelihood | Literal["auto"] = "auto",
    chance: float = 0.5,
    level: float = 0.95,
    folds: int = 5,
    seed: int = 0,
) -> ModelComparison:
    """Fit Reynolds and Heeger's full model to firing rates, spike counts or choices.

    Parameters
    ----------
    data
        Columns by name, as a dictionary or a pandas table, with a row for each trial or mean.
    design
        The stimuli and attention fields of each condition.
    variants
        The parameters to fit; or several such choices by name, to compare by cross-validation.
    condition, response, trials, duration
        The columns that hold these arguments of `ksigma.analysis.fit_gain`.
    neuron
        The column or columns that tell neurons or observers apart. Each has its own `scale`.
    likelihood, chance, level
        As in `ksigma.analysis.fit_gain`.
    folds, seed
        The number of folds of the cross-validation, and the seed by which rows are dealt to them.

    Returns
    -------
    ModelComparison
        The verdict, and each variant's estimates and scenes.

    Examples
    --------
    >>> from ksigma.circuits.attention.published import published_figures
    >>> curves = published_figures()["2B"].to_dataframe()
    >>> design = Design(
    ...     stimuli=[{"x": 100, "contrast": "x"}, {"x": -100, "contrast": "x"}],
    ...     conditions={
    ...         "away": {"attention": [{"x": -100}]},
    ...         "attended": {"attention": [{"x": 100}]},
    ...     },
    ... )
    >>> variant = Variant(free=["attention_width", "attention_gain", "sigma"])
    >>> round(fit_normalization(curves, design, variant).fit.value("attention_width"), 3)
    3.0
    """
    check_options(likelihood, chance, level)
    named = {"model": variants} if isinstance(variants, Variant) else dict(variants)
    if not named or folds < 2:
        raise ParameterError("give at least one variant, and at least two folds")
    neurons = (neuron,) if isinstance(neuron, str) else tuple(neuron)
    layout, cell = Layout.of(design, data, condition, neurons, separating_columns(named))
    values = numeric_column(column_of(data, response), response, len(cell))
    counts, seconds = (
        None if name is None else column_of(data, name) for name in (trials, duration)
    )
    implied = choose_likelihood(values, trials=trials is not None, duration=duration is not None)
    chosen = implied if likelihood == "auto" else likelihood
    weight = row_weights(values, chosen, counts, seconds)
    rows = Rows(cell, values / weight, weight)
    if np.ptp(rows.response) == 0:
        raise NoResultError(f"the response is {rows.response[0]:g} in every row: it has no curve")

    guessing = chance if chosen == "binomial" else None
    predictors = {name: Predictor(layout, each, guessing) for name, each in named.items()}
    chosen = chosen or _suitable_likelihood(predictors, rows)
    rows = _weighed_by_noise(rows, chosen, layout.groups(neurons)[1])
    cells = Cells.pool(cell, rows.response, rows.weight, chosen)
    solved = solve_variants(predictors, cells)
    fits = {name: ModelFit(*each, level) for name, each in solved.items()}
    if len(fits) == 1:
        return ModelComparison(next(iter(fits)), fits, {})
    best, scores = cross_validate(solved, split(rows, cells, folds, np.random.default_rng(seed)))
    return ModelComparison(best, fits, scores)


def separating_columns(variants: Mapping[str, Variant]) -> list[str]:
    """The columns by which any parameter of any variant is separate."""
    every = (c for each in variants.values() for columns in each.separate.values() for c in columns)
    return list(dict.fromkeys(every))


def solve_variants(
    predictors: Mapping[str, Predictor], cells: Cells
) -> dict[str, tuple[Space, Optimum]]:
    """Each variant's optimum. The larger ones start also from those of the smaller."""
    spaces = {name: Space(predictor, cells) for name, predictor in predictors.items()}
    optima = {}
    found: list[dict[str, Floats]] = []
    for name, space in sorted(spaces.items(), key=lambda each: len(each[1].names)):
        count, predictor = len(space.names), space.predictor
        if cells.likelihood in ("quasi-poisson", "gaussian") and cells.observations <= count:
            raise NoResultError(
                f"{cells.observations} rows are too few for the {count} parameters of {name!r}"
            )
        optima[name] = space.solve(found)
        values = space.decode(optima[name].values)[0]
        found.append({key: values[slots.index] for key, slots in predictor.slots.items()})
    return {name: (space, optima[name]) for name, space in spaces.items()}


def _suitable_likelihood(predictors: Mapping[str, Predictor], rows: Rows) -> Likelihood:
    """Whether the variance of rates is constant or follows the mean."""
    steady = Cells.pool(rows.cell, rows.response, rows.weight, "gaussian")
    means, count = steady.mean, len(steady.mean)
    if steady.observations < 3 * count:  # too few repeats to show the noise without a model
        optima = (optimum for _, optimum in solve_variants(predictors, steady).values())
        closest = min(optima, key=lambda optimum: optimum.deviance)
        means, count = closest.means, len(closest.values)
    candidates = replace(steady, likelihood="quasi-poisson"), steady
    return min(candidates, key=lambda cells: cells.noise(means, count).misfit).likelihood


def _weighed_by_noise(rows: Rows, likelihood: Likelihood, neuron: Ints) -> Rows:
    """A noisy neuron's rows count for less, if every neuron has the repeats to measure that."""
    if likelihood in ("binomial", "poisson") or not neuron.any():
        return rows
    cells = Cells.pool(rows.cell, rows.response, rows.weight, likelihood)
    freedom = np.bincount(neuron, (cells.rows - 1) * (cells.scatter > 0))
    if freedom.min() < _OWN_NOISE:
        return rows
    noise = np.bincount(neuron, cells.scatter / cells.variance(cells.mean)) / freedom
    return replace(rows, weight=rows.weight * (noise.mean() / noise)[neuron[rows.cell]])
