"""An experiment on attention: what each condition showed, and where attention was.

Any number in it may instead be the name of a column of the experiment's table, so that one
condition stands for a whole contrast response, tuning curve or set of stimulus pairs.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from ksigma.circuits.attention.grid import Grid
from ksigma.circuits.attention.normalization import Normalization
from ksigma.circuits.attention.scene import Attention, Scene, Stimulus
from ksigma.errors import InputError, ParameterError
from ksigma.parameters import Parameters


def _as_fields(part: Any) -> Any:
    return part.model_dump(exclude_defaults=True) if isinstance(part, Parameters) else part


Fields = Annotated[dict[str, bool | float | str], BeforeValidator(_as_fields)]
"""Those of a `Stimulus` or an `Attention`. Text in place of a number names a column."""


def columns_of(fields: Mapping[str, object]) -> dict[str, str]:
    """The column of each field that is taken from one."""
    return {k: v for k, v in fields.items() if isinstance(v, str) and k not in ("shape", "wrap")}


class Recorded(NamedTuple):
    """A scene, and the preferred feature and place of the neuron that is recorded in it."""

    scene: Scene
    theta: float
    x: float


class Condition(Parameters):
    """One condition of a `Design`.

    Attributes
    ----------
    stimuli
        The fields of each `Stimulus`; by default the design's.
    attention
        The fields of each `Attention`; by default attention is nowhere.
    """

    stimuli: tuple[Fields, ...] = ()
    attention: tuple[Fields, ...] = ()


class Design(Parameters):
    """The conditions of an experiment, and the neuron that is recorded or read out.

    Attributes
    ----------
    conditions
        Each `Condition`, by the name that it has in the table, in any letter case.
    stimuli
        Those of each condition that lists none. For choices, the first stimulus is the target.
    x, theta
        The neuron's place and preferred feature. By default they are the first stimulus's place,
        and 0.
    model
        The pools and constants, as far as a fit does not change them.
    grid
        The sheet of neurons. By default it is the published one, which a fit thins if it has to
        compute whole sheets.

    Examples
    --------
    >>> design = Design(
    ...     stimuli=[{"x": 100, "contrast": "contrast"}],
    ...     conditions={"away": {}, "attended": {"attention": [{"x": 100}]}},
    ... )
    >>> design.scene("attended", contrast=0.2).stimuli[0].contrast
    0.2
    """

    conditions: dict[str, Condition]
    stimuli: tuple[Fields, ...] = ()
    x: float | str | None = None
    theta: float | str = 0.0
    model: Normalization = Normalization()
    grid: Grid | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.conditions:
            raise ValueError("conditions is empty; describe at least one")
        if len({name.casefold() for name in self.conditions}) < len(self.conditions):
            raise ValueError("two conditions differ only in letter case")
        for name in self.conditions:
            if not self.shown(name):
                raise ValueError(f"condition {name!r} has no stimuli, and the design has none")
            for kind, fields in self._parts(name):
                try:
                    kind(**fields | dict.fromkeys(columns_of(fields), 1.0))
                except ParameterError as error:
                    raise ValueError(f"in condition {name!r}, {error}") from None
        return self

    def shown(self, condition: str) -> tuple[Fields, ...]:
        """The fields of a condition's stimuli.

        Parameters
        ----------
        condition
            Its name.

        Returns
        -------
        tuple of dict
            Its own stimuli, or else the design's.
        """
        return self._condition(condition).stimuli or self.stimuli

    def columns(self, condition: str | None = None, *, contrasts: bool = True) -> list[str]:
        """The columns that the design takes from the table.

        Parameters
        ----------
        condition
            Only those of this condition; by default those of all.
        contrasts
            Whether to include a column that gives nothing but contrasts.

        Returns
        -------
        list of str
            Their names, each once.
        """
        parts = [{"x": self.x, "theta": self.theta}]
        for name in self.conditions if condition is None else [condition]:
            parts += [dict(fields) for _, fields in self._parts(name)]
        used = (pair for fields in parts for pair in columns_of(fields).items())
        return list(dict.fromkeys(name for key, name in used if contrasts or key != "contrast"))

    def scene(self, condition: str, /, **columns: float) -> Scene:
        """The scene of one row of the table.

        Parameters
        ----------
        condition
            Its name.
        **columns
            The row's value in each column that the condition uses.

        Returns
        -------
        Scene
            With the design's model and grid.
        """
        return self.recorded(condition, **columns).scene

    def recorded(self, condition: str, /, **columns: float) -> Recorded:
        """The scene of one row of the table, and the neuron that is recorded in it.

        Parameters
        ----------
        condition, **columns
            As in `scene`.

        Returns
        -------
        Recorded
            The `scene`, and the neuron's `theta` and `x`.
        """
        if missing := [name for name in self.columns(condition) if name not in columns]:
            raise ParameterError(f"condition {condition!r} needs a value for {missing[0]!r}")

        def filled(fields: Mapping[str, Any]) -> dict[str, Any]:
            return {**fields, **{key: columns[name] for key, name in columns_of(fields).items()}}

        described: dict[str, Any] = {
            "stimuli": [filled(fields) for fields in self.shown(condition)],
            "attention": [filled(fields) for fields in self._condition(condition).attention],
        }
        try:
            scene = Scene(**described, model=self.model, grid=self.grid or Grid())
        except ParameterError as error:
            raise InputError(f"in condition {condition!r}, {error}") from None
        site = filled({"theta": self.theta, "x": scene.stimuli[0].x if self.x is None else self.x})
        if not scene.grid.x.covers(site["x"]):
            raise InputError(f"the neuron's x ({site['x']:g}) is off the grid")
        return Recorded(scene, float(site["theta"]), float(site["x"]))

    def _condition(self, name: str) -> Condition:
        for own, condition in self.conditions.items():
            if own.casefold() == name.casefold():
                return condition
        raise InputError(
            f"the design does not describe the condition {name!r}; it has {list(self.conditions)}"
        )

    def _parts(self, condition: str) -> Iterator[tuple[type[Parameters], Fields]]:
        yield from ((Stimulus, fields) for fields in self.shown(condition))
        yield from ((Attention, fields) for fields in self._condition(condition).attention)
