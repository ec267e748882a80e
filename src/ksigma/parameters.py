"""Frozen, range-checked parameters: the base of every model description and run setting."""

import math
from collections.abc import Mapping
from os.path import expanduser  # Path's own raises on a name such as ~$book.xlsx
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ksigma.errors import ParameterError

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]
InputPath = Annotated[Path, AfterValidator(lambda path: Path(expanduser(path)).absolute())]  # noqa: PTH111
"""Absolute, so that a worker or a rerun finds it from any folder."""


class Parameters(BaseModel):
    """Keyword-only fields that are checked once and never change. Times are in seconds.

    An unknown field or a value out of range raises a `ParameterError` that names it. A
    nested description may be given as a dictionary, as it is in a TOML file.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # type checkers keep the signature that the fields give

        def __init__(self, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise ParameterError(_describe(error)) from None

        # Nested descriptions skip this __init__, so that one error holds their whole path.
        __init__.__pydantic_base_init__ = True

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})


def check_positive(**arguments: float) -> None:
    """Refuse a function's argument, by name, unless it is positive and finite."""
    for name, value in arguments.items():
        if not 0 < value < math.inf:
            raise ParameterError(f"{name} must be positive and finite, not {value}")


def _describe(error: ValidationError) -> str:
    def line(problem: Mapping[str, Any]) -> str:
        field = ".".join(map(str, (error.title, *problem["loc"])))
        if problem["type"] == "extra_forbidden":
            return f"{field}: no such setting; check its spelling and its section"
        if problem["type"] == "missing":
            return f"{field}: a value is needed"
        if problem["type"] == "value_error":
            return f"{field}: {problem['ctx']['error']}"
        return f"{field}: {problem['msg']}, not {problem['input']!r:.60}"

    return "\n".join(map(line, error.errors()))
