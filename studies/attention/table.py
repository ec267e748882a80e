"""Read a lab's table of responses, and split it into the groups that are fitted apart."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ksigma.analysis.gain.data import choose_likelihood, label, row_weights
from ksigma.analysis.gain.likelihood import Likelihood
from ksigma.arrays import Floats, Ints
from ksigma.errors import InputError, naming
from ksigma.io.cells import Decimal
from ksigma.io.tables import Table, read_table
from ksigma.parameters import InputPath, Parameters, Seed

Probability = Annotated[float, Field(gt=0, lt=1)]

_SIGNED = ("response", "design")  # the roles whose numbers may be negative


class TableSettings(Parameters):
    """A table of responses, and what every fit needs to know of it.

    Attributes
    ----------
    table
        A CSV, TSV or .xlsx file with a row for each trial, or for each mean or count.
    condition, response
        The columns that say where attention was, and that hold a rate, a count or a choice.
    trials, duration
        The column of trials if the response counts correct ones, or of seconds if it counts spikes.
    by
        Columns whose every combination is fitted on its own, such as the neuron or observer.
    likelihood, chance, level
        As in `ksigma.analysis.fit_gain`.
    sheet, decimal
        Needed only where the file leaves them in doubt.
    seed
        Of the folds of a cross-validation. Nothing else in a fit is random.
    """

    table: InputPath
    condition: str = "condition"
    response: str = "response"
    trials: str | None = None
    duration: str | None = None
    by: tuple[str, ...] = ()
    likelihood: Likelihood | Literal["auto"] = "auto"
    chance: Probability = 0.5
    level: Probability = 0.95
    sheet: str | None = None
    decimal: Decimal | None = None
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        named = [*self.numeric_columns.values(), self.condition, *self.by]
        folded = [name.casefold() for name in named]
        for name in named:
            if folded.count(name.casefold()) > 1:
                raise ValueError(f"the column {name!r} is named twice; give each column one role")
        return self

    @property
    def numeric_columns(self) -> dict[str, str]:
        """The column for each numeric role that is in use."""
        roles = ("contrast", "response", "trials", "duration")
        return {role: getattr(self, role) for role in roles if getattr(self, role, None)}


class AttentionFitSettings(TableSettings):
    """A table of contrast responses, and how to fit it. See `TableSettings` for the rest.

    Attributes
    ----------
    contrast
        The column of contrasts.
    reference, lapse
        As in `ksigma.analysis.fit_gain`.
    intervals
        Which models have intervals in ``parameters.csv``: the fullest and the closest, or all.
    """

    contrast: str = "contrast"
    reference: str | int | None = None
    lapse: Annotated[float, Field(ge=0, lt=1)] | Literal["fit"] = "fit"
    intervals: Literal["reported", "all"] = "reported"


@dataclass(frozen=True)
class Group:
    """The rows of one neuron or observer.

    `key` is its value in each of the `by` columns. `numbers` are by role, and `others` by column.
    """

    key: dict[str, str]
    condition: NDArray[np.str_]
    numbers: dict[str, Floats]
    others: dict[str, Floats | NDArray[np.str_]]


@dataclass(frozen=True)
class GroupedTable:
    """The groups, the rows skipped, the lines of totals, and what must hold across groups."""

    name: str
    groups: list[Group]
    rows: int
    skipped: int
    totals: list[int]
    conditions: list[str]
    likelihood: Likelihood | None

    def likelihood_of(self, group: Group) -> Likelihood | Literal["auto"]:
        """A quiet neuron's counts of 0 and 1, in a table of other counts, are not choices."""
        quiet = np.isin(group.numbers["response"], (0, 1)).all()
        return self.likelihood or ("quasi-poisson" if quiet else "auto")


def read_groups(
    settings: TableSettings, numeric: Iterable[str] = (), labelled: Iterable[str] = ()
) -> GroupedTable:
    """The table's complete rows, by group, with any other `numeric` and `labelled` columns.

    A row with an empty needed cell is skipped.
    """
    table = read_table(settings.table, sheet=settings.sheet, decimal=settings.decimal)
    roles, numeric = settings.numeric_columns, list(numeric)
    counted = [*roles.items(), *(("design", column) for column in numeric)]
    named = [("condition", settings.condition), *(("by", column) for column in settings.by)]
    named += [("design", column) for column in labelled if column not in numeric]
    for role, column in counted + named:
        if column not in table:
            remedy = "the design must name" if role == "design" else f"set {role} (--{role}) to"
            raise InputError(
                f"{table.path} has no column {column!r}; {remedy} one of {table.describe_columns()}"
            )
    numbers = {column: table.numbers(column) for _, column in counted}
    factors = {
        column: _factor(table, column, any_case=column == settings.condition) for _, column in named
    }
    filled = {column: codes >= 0 for column, (_, codes) in factors.items()}
    filled |= {column: ~np.isnan(values) for column, values in numbers.items()}
    complete = np.all(list(filled.values()), axis=0)
    if not complete.any():
        emptiest = min(filled, key=lambda column: filled[column].sum())
        raise InputError(f"{table.path}: no row has every needed cell; see column {emptiest!r}")
    for role, column in counted:
        values = numbers[column]
        wrong = complete & (np.isinf(values) | ((values < 0) & (role not in _SIGNED)))
        if wrong.any():
            raise InputError(
                f"{table.path}, line {table.lines[wrong.argmax()]}, column {column!r}: "
                f"{values[wrong][0]:g} is negative or infinite; mend it or leave the cell empty"
            )

    kept = {role: numbers[column][complete] for role, column in roles.items()}
    likelihood = settings.likelihood if settings.likelihood != "auto" else None
    likelihood = likelihood or choose_likelihood(
        kept["response"], trials="trials" in kept, duration="duration" in kept
    )
    with naming(settings.table):
        row_weights(kept["response"], likelihood, kept.get("trials"), kept.get("duration"))

    def labels(column: str, rows: Ints) -> NDArray[np.str_]:
        names, codes = factors[column]
        return names[codes[rows]]

    used = np.flatnonzero(complete)
    keys = np.array([factors[column][1][used] for column in settings.by] or [0 * used])
    order = np.lexsort(keys[::-1])
    starts = 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0))
    groups = [
        Group(
            {column: str(labels(column, rows[0])) for column in settings.by},
            labels(settings.condition, rows),
            {role: numbers[column][rows] for role, column in roles.items()},
            {c: labels(c, rows) for role, c in named if role == "design"}
            | {column: numbers[column][rows] for column in numeric},
        )
        for rows in np.split(used[order], starts)
    ]
    conditions = np.unique(labels(settings.condition, used)).tolist()
    return GroupedTable(
        table.path.name,
        groups,
        len(used),
        len(table) - len(used),
        list(table.totals),
        conditions,
        likelihood,
    )


def _factor(table: Table, column: str, *, any_case: bool) -> tuple[NDArray[np.str_], Ints]:
    """A column's distinct labels, in order, and each row's place among them; −1 if it is empty.

    Numbers go in numerical order and in one spelling, unless that would alter identifiers such
    as ``007`` and ``TRUE``, or merge ``1.1`` with ``1.10``.
    """
    cells = table.labels(column)
    spellings, spelling = np.unique(cells, return_inverse=True)
    normal = np.array([unicodedata.normalize("NFKC", text) for text in spellings.tolist()])
    folded, key = np.unique(np.strings.lower(normal), return_inverse=True)
    _, first, codes = np.unique(key[spelling], return_index=True, return_inverse=True)
    texts, filled = normal[spelling[first]], folded != ""
    other_case = (normal != texts[key]) & filled[key]
    if other_case.any() and not any_case:
        raise InputError(
            f"{table.path}, column {column!r}: {str(normal[other_case][0])!r} and "
            f"{str(texts[key][other_case][0])!r} differ only in case; make them alike or distinct"
        )
    try:
        values = table.numbers(column)[first]
    except InputError:
        values = np.full(len(texts), np.nan)
    numeric = np.isfinite(values[filled]).all() and len(set(values[filled])) == filled.sum()
    if numeric and not any(re.match(r"0\d|[^\W\d]|.{16}", text) for text in texts[filled]):
        order = np.argsort(values)
        texts, filled = np.array([label(value) for value in values[order]]), filled[order]
        codes = np.argsort(order)[codes]
    return texts, np.where(filled[codes], codes, -1)
