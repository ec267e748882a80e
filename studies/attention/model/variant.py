"""A variant of the full model: which parameters are free, who shares them, and what it predicts.

With R the response of the recorded neuron in the closed form::

    rate = scale · R
    d′   = scale · (R − R₀)        R₀ is the response with the first stimulus, the target, left out
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from ksigma.analysis.gain.likelihood import proportion_correct
from ksigma.arrays import Floats, Ints
from ksigma.circuits.attention.batch import (
    FIELD_PARAMETERS,
    PARAMETERS,
    SceneBatch,
    SceneParameter,
    parameters_of,
    with_parameters,
)
from ksigma.circuits.attention.grid import Grid
from ksigma.errors import ParameterError
from ksigma.parameters import NonNegative, Parameters
from ksigma.studies.attention.model.layout import Layout, distinct_rows

Name = Literal[SceneParameter, "scale", "lapse"]
Columns = Annotated[tuple[str, ...], BeforeValidator(lambda c: (c,) if isinstance(c, str) else c)]
Values = dict[Name, NonNegative | dict[str, NonNegative]]

MAX_PARAMETERS = 1000
THIN_GRID = Grid(positions=201, features=45)
"""For a variant whose exponent makes every cell cost a whole sheet."""


class Variant(Parameters):
    """Which parameters of the full model are fitted, and which conditions or neurons share them.

    The parameters are `attention_gain`, `attention_width`, `attention_feature_width`,
    `stimulation_width`, `stimulation_feature_width`, `suppression_width`,
    `suppression_feature_width`, `sigma`, `exponent`, `modulated_baseline`, `unmodulated_baseline`,
    `scale` and `lapse`. The last two are fitted for each neuron or observer unless they are named
    here, and any other that is not named keeps the value that the design gives it.

    Attributes
    ----------
    free
        The parameters that are fitted, with one value for all the data.
    separate
        The parameters that are fitted with several values, each with the column or columns by
        which it varies, such as ``{"sigma": "neuron", "attention_gain": "condition"}``.
    values
        Where a parameter is held or, if it is fitted, where its search starts. One that is
        separate may have a value for each label.

    Examples
    --------
    >>> Variant(free=["attention_gain"], separate={"sigma": "neuron"}).separate
    {'sigma': ('neuron',)}
    """

    free: tuple[Name, ...] = ()
    separate: dict[Name, Columns] = {}  # noqa: RUF012
    values: Values = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, value in self.values.items():
            if isinstance(value, dict) and name not in self.separate:
                raise ValueError(f"values.{name} has several values, so name it in separate too")
            numbers = value.values() if isinstance(value, dict) else [value]
            if name == "scale" and 0 in numbers:
                raise ValueError("values.scale must be above 0")
            if name == "lapse" and max(numbers, default=0) >= 1:
                raise ValueError("values.lapse must be below 1")
        return self


@dataclass(frozen=True)
class Slots:
    """One parameter's values: their labels, their `place` in a vector, and each cell's `group`."""

    keys: list[tuple[str, ...]]
    place: slice
    group: Ints

    @cached_property
    def index(self) -> Ints:
        """Where in the vector each cell's value lies."""
        return np.asarray(self.place.start + self.group)


@dataclass(frozen=True)
class Predictor:
    """A variant on the cells of an experiment. `chance` is that of choices, and None for rates.

    All its parameters' values lie in one vector, with the fitted ones first. Its methods take
    several such vectors at once, as [trial, value].
    """

    layout: Layout
    variant: Variant
    chance: float | None

    @cached_property
    def fitted(self) -> dict[str, tuple[str, ...]]:
        """The columns by which each fitted parameter varies."""
        variant, choices = self.variant, self.chance is not None
        fitted: dict[str, tuple[str, ...]] = dict.fromkeys(variant.free, ())
        fitted.update(variant.separate.items())
        unused = "unmodulated_baseline" if choices else "lapse"
        if unused in fitted or unused in variant.values:
            raise ParameterError(f"{unused} has no effect on {'choices' if choices else 'rates'}")
        for name in ("scale", "lapse") if choices else ("scale",):
            if name not in variant.values:
                fitted.setdefault(name, self.layout.neuron)
        return fitted

    @cached_property
    def slots(self) -> dict[str, Slots]:
        """Where the values of each parameter lie in the vector."""
        slots, stop, shared = {}, 0, self.layout.groups(())
        for name in dict.fromkeys([*self.fitted, *self.variant.values, *PARAMETERS]):
            columns = self.fitted.get(name)
            keys, group = self.layout.groups(columns) if columns else shared
            slots[name] = Slots(keys, slice(stop, stop + len(keys)), group)
            stop += len(keys)
        if (count := sum(len(slots[name].keys) for name in self.fitted)) > MAX_PARAMETERS:
            raise ParameterError(
                f"the variant has {count:,} parameters, past the limit of {MAX_PARAMETERS:,}; "
                "fit groups of neurons apart"
            )
        return slots

    @cached_property
    def given(self) -> Floats:
        """The vector, as the variant or else the design gives it."""
        scenes = [each.scene for each in self.layout.scenes[0]]
        fields = [field for scene in scenes for field in scene.attention]
        own = parameters_of(self.layout.design.model) | {"scale": 1.0, "lapse": 0.0}
        for name, key in FIELD_PARAMETERS.items():
            if name not in {*self.fitted, *self.variant.values}:
                continue
            if not fields:
                raise ParameterError(f"{name} is named, but no condition has an attention field")
            own[name] = median(getattr(field, key) for field in fields)
        stated: dict[str, float | dict[str, float]] = {**own, **dict(self.variant.values.items())}
        given = {name: _spread(name, stated[name], each.keys) for name, each in self.slots.items()}
        for extreme in (min, max) if self.variant.values else ():  # the scene checks each range
            with_parameters(scenes[0], {name: extreme(each) for name, each in given.items()})
        return np.array([value for each in given.values() for value in each])

    @cached_property
    def grid(self) -> Grid:
        """The design's, or the published one; thinned if the exponent calls for whole sheets."""
        design, scenes = self.layout.design, [each.scene for each in self.layout.scenes[0]]
        if design.grid:
            return design.grid

        def alike(*keys: str) -> bool:
            seen = ({tuple(getattr(s, k) for k in keys) for s in each.stimuli} for each in scenes)
            return all(len(kinds) == 1 for kinds in seen)

        separable = alike("x", "width") or alike("theta", "feature_width", "wrap")
        plain = separable and not self._moved("modulated_baseline", 0)
        return THIN_GRID if self._moved("exponent", 1) and not plain else Grid()

    def stages(self, values: Floats) -> Floats:
        """D, A, S and R as [stage, trial, cell]. For choices, the cells without targets follow."""
        batch, index = self._batch
        return batch.stages(values, index)[..., 0, 0]

    def signal(self, values: Floats) -> Floats:
        """What `scale` multiplies, as [trial, cell]."""
        response: Floats = self.stages(values)[-1]
        if self.chance is None:
            return response
        cells = len(self.layout)
        return response[:, :cells] - response[:, cells:]

    def means(self, values: Floats) -> Floats:
        """The rate or proportion correct, as [trial, cell]."""
        scaled = self.signal(values) * values.take(self.slots["scale"].index, axis=1)
        if self.chance is None:
            return scaled
        return proportion_correct(scaled, self.chance, values[:, self.slots["lapse"].index])

    def _moved(self, name: Name, plain: float) -> bool:
        held = self.variant.values.get(name, getattr(self.layout.design.model, name))
        return name in self.fitted or held != plain

    @cached_property
    def _batch(self) -> tuple[SceneBatch, Ints]:
        recorded, scene, contrasts = self.layout.scenes
        index = np.array([self.slots[name].index for name in PARAMETERS]).T.copy()
        if self.chance is not None:
            blank = contrasts * (np.arange(contrasts.shape[1]) > 0)
            scene, contrasts = np.tile(scene, 2), np.concatenate([contrasts, blank])
            index = np.tile(index, (2, 1))
        # The batch keeps its sums by scene, so cells that cannot share them get a copy of it.
        keys = [scene, *index.T[: PARAMETERS.index("modulated_baseline")]]
        if self._moved("exponent", 1):
            keys += [*contrasts.T / np.maximum(contrasts.sum(axis=1), 1e-300)]
        copy, first = distinct_rows(keys)
        scenes, *sites = zip(*(recorded[number] for number in scene[first]), strict=True)
        theta, x = np.array(sites)[..., None]
        return SceneBatch(scenes, self.grid, theta, x, copy, contrasts), index


def _spread(name: str, value: float | dict[str, float], keys: list[tuple[str, ...]]) -> list[float]:
    """One value for each of `keys`. Labels in several columns are joined by a comma and a space."""
    if not isinstance(value, dict):
        return [float(value)] * len(keys)
    folded, labels = {k.casefold(): v for k, v in value.items()}, [", ".join(key) for key in keys]
    if missing := [label for label in labels if label.casefold() not in folded]:
        raise ParameterError(f"{name} has no value for {missing[0]!r}; it needs one for {labels}")
    return [folded[label.casefold()] for label in labels]
