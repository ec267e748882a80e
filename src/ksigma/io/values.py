"""Numbers that were computed or recorded elsewhere: an array, a table's column, or a map."""

import math
import re
from pathlib import Path

import numpy as np

from ksigma.arrays import Floats, finite_array
from ksigma.errors import InputError
from ksigma.io.array_files import ARRAY_SUFFIXES, open_array
from ksigma.io.cells import Decimal, is_number
from ksigma.io.headers import is_even
from ksigma.io.images import IMAGE_SUFFIXES, Limit, admit, read_samples
from ksigma.io.regions import Region
from ksigma.io.stored import reading
from ksigma.io.tables import Table, read_table
from ksigma.parameters import Parameters
from ksigma.words import counted

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx")

_NARROWEST_MAP = 16
# A number, or the name that R, MATLAB or ImageJ makes up for a column.
_NUMBERED = re.compile(r"(V|X|Var|Column ?)?[-+]?\d[-+\d.,eE]*")


class Selection(Parameters):
    """Which numbers to take from a file that holds several sets.

    Attributes
    ----------
    variable
        The array to take from a ``.npz`` or ``.mat`` file.
    column
        The name of a table's column, or its number if the table has no header.
    sheet
        A workbook's sheet.
    decimal
        The decimal mark, where a table's numbers do not show it.
    header
        Whether a table's first row of numbers names its columns, where it may or may not. With
        False, a map's first column is data too, even if it counts the rows.
    """

    variable: str | None = None
    column: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    header: bool | None = None

    def read_table(self, path: str | Path) -> Table:
        """Read a table with these options.

        Parameters
        ----------
        path
            The file.

        Returns
        -------
        Table
            All of its columns.
        """
        return read_table(path, sheet=self.sheet, decimal=self.decimal, header=self.header)


def read_values(path: str | Path, selection: Selection | None = None) -> tuple[Floats, int]:
    """Read a file's numbers, unscaled.

    Parameters
    ----------
    path
        An array, a picture or a table. A picture gives the numbers that it stores. A table of 16
        or more columns without names is a map.
    selection
        Which numbers to take, if the file holds several sets.

    Returns
    -------
    values : ndarray
        The numbers, in their own shape if none is missing, and otherwise flat.
    skipped : int
        How many were missing: empty cells, ``NA`` and the like, or transparent pixels.
    """
    values, region = read_responses(path, selection)
    return values, region.hidden


def read_responses(
    path: str | Path, selection: Selection | None = None, *, limit: Limit | None = None
) -> tuple[Floats, Region]:
    """`read_values`, with the region that puts a result back into the file's shape."""
    path, selection = Path(path), selection or Selection()
    if selection.column and path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{path.name} is no table, so it has no column; save that column alone")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        with reading(path), open_array(path, selection.variable) as stored:
            admit(math.prod(stored.shape), path.name, limit)
            return finite_array(stored.values, path.name), Region(stored.shape)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        values, what, totals = read_samples(path, limit), "transparent pixel", []
    else:
        table = selection.read_table(path)
        columns = _map_columns(table, selection) if selection.column is None else []
        values = _finite(table, columns or [_only_column(table, selection.column)])
        values, what = values if columns else values[:, 0], "missing value"
        totals = [f"the total in line {line}" for line in table.totals[:5]]
    known = ~np.isnan(values)
    missing = known.size - int(np.count_nonzero(known))
    if missing == known.size:
        raise InputError(f"{path.name} holds only missing values")
    said = [counted(missing, what)] * bool(missing) + totals
    region = Region(values.shape, (0, 0, 0, 0), known if missing else None, missing, tuple(said))
    return finite_array(region.select(values), path.name), region


def _only_column(table: Table, column: str | None) -> str:
    named = [name for name in table.columns if name != table.index]
    if column is None and len(named) > 1:
        names = table.describe_columns()
        raise InputError(f"{table.path} has several columns; name one of {names} as the column")
    return column or named[0]


def _map_columns(table: Table, selection: Selection) -> list[str]:
    """The columns of a map, without a first one that labels its rows; none if it is no map."""
    first, *columns = table.columns
    if len(columns) + 1 < _NARROWEST_MAP or not all(map(_NUMBERED.fullmatch, columns)):
        return []
    labelled = first == table.index or not _NUMBERED.fullmatch(first)
    if not labelled and selection.header is not False:
        try:
            down = table.numbers(first)
        except InputError:
            if any(map(is_number, table.labels(first))):
                raise
            return columns
        counts = len(down) >= 5 or (len(down) >= 3 and down[0] in (0, 1) and down[1] == down[0] + 1)
        labelled = counts and is_even(down) and not is_even(table.numbers(columns[0]))
    return columns if labelled else [first, *columns]


def _finite(table: Table, columns: list[str]) -> Floats:
    """The numbers as [row, column], with NaN where one is missing."""
    values = np.column_stack([table.numbers(column) for column in columns])
    if (infinite := np.isinf(values)).any():
        row, place = np.argwhere(infinite)[0]
        raise InputError(
            f"{table.path}, line {table.lines[row]}, column {columns[place]!r} is infinite "
            f"({infinite.sum():,} such cells); write NA there to leave it out"
        )
    return values
