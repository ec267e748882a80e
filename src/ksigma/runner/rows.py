"""Tables as lists of rows, which is how a run holds them: select, summarize and relabel them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ksigma.arrays import Floats

Row = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]


def columns_of(rows: Rows) -> list[str]:
    """Every column that any row has, in order of first use."""
    return list(dict.fromkeys(name for row in rows for name in row))


def column(rows: Rows, name: str) -> Floats:
    """A column as numbers, with NaN where a row has none."""
    return np.array([row.get(name) for row in rows], dtype=np.float64)


def known_values(rows: Rows, name: str) -> Floats:
    """A column's finite numbers alone."""
    values = column(rows, name)
    return np.asarray(values[np.isfinite(values)])


def median_of(rows: Rows, name: str) -> float | None:
    """The median of a column over the rows that have it."""
    return float(np.median(values)) if len(values := known_values(rows, name)) else None


def mean_of(rows: Rows, name: str) -> float | None:
    """The mean of a column over the rows that have it."""
    return float(np.mean(values)) if len(values := known_values(rows, name)) else None


def where(rows: Sequence[Row], **values: object) -> list[Row]:
    """The rows that have these values."""
    return [row for row in rows if values.items() <= row.items()]


def headed(rows: Rows, headings: Mapping[str, str] | None = None) -> list[Row]:
    """These columns under these headings, for a report. By default, all under their names."""
    headings = headings or {name: name.replace("_", " ") for name in columns_of(rows)}
    return [{heading: row.get(name) for name, heading in headings.items()} for row in rows]


def rounded(rows: Rows) -> list[Row]:
    """The rows with three significant digits, or as whole numbers if they are larger."""

    def short(value: object) -> object:
        if not isinstance(value, float):
            return value
        return float(format(value, ".0f" if abs(value) >= 1000 else ".3g"))

    return [{name: short(value) for name, value in row.items()} for row in rows]
