"""Tables as spreadsheets save them: any usual separator, decimal commas, titles, ``.xlsx``.

What can be read two ways is refused with its line and the mend, never guessed.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Floats, Ints
from ksigma.errors import InputError
from ksigma.stimuli.config import read_text

Decimal = Literal[".", ","]
Cells = NDArray[Any]

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", ".")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_SPOILT = re.compile(r"^#\S+[!?]$|^\W*\d|\d\W\d+$")  # such as #DIV/0!, >100 or about 3.5
_SAMPLE_ROWS = 200


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’\u00a0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


_NUMBER: dict[Decimal, re.Pattern[str]] = {
    ".": _number_pattern(".", ","),
    ",": _number_pattern(",", "."),
}


@dataclass(frozen=True)
class Table:
    """Named columns of text cells. Names match whatever their case and spacing.

    A table without a header has the columns ``"1"``, ``"2"`` and so on. `lines` gives each
    row's line in the file.
    """

    path: Path
    columns: tuple[str, ...]
    cells: Cells = field(repr=False)
    lines: Ints = field(repr=False)
    separator: str = ","
    decimal: Decimal | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, name: str) -> bool:
        return _key(name) in map(_key, self.columns)

    def labels(self, name: str) -> NDArray[np.str_]:
        """A column as text; an empty cell is ``""``."""
        return np.array(self._column(name).tolist(), dtype=str)

    def numbers(self, name: str) -> Floats:
        """A column as numbers; an empty cell, ``NA`` and the like are NaN."""
        cells = self._column(name)
        if self.decimal != "," and self.separator != ";" and "_" not in "".join(cells):
            try:
                return cells.astype(np.float64)
            except (ValueError, TypeError):
                pass  # not all plain numbers: look at each
        texts = cells.tolist()
        distinct = [text for text in dict.fromkeys(texts) if text.lower() not in _MISSING]
        decimal = self.decimal or _decimal_shown(distinct) or _decimal_shown(self.cells.flat)
        values = {text: self._parse(text, decimal, name, texts) for text in distinct}
        return np.array([values.get(text, np.nan) for text in texts], dtype=np.float64)

    def _parse(self, text: str, decimal: Decimal | None, name: str, column: list[str]) -> float:
        if text.lower() in ("true", "false"):
            return float(text.lower() == "true")
        if text.lower().lstrip("+-") in ("inf", "infinity"):
            return float(text)
        if not _NUMBER[decimal or "."].fullmatch(text):
            problem = "is not a number" + (f" with the decimal mark {decimal!r}" if decimal else "")
        elif decimal is None and ("," in text or ("." in text and self.separator == ";")):
            problem = "may have a decimal mark or a thousands mark; set decimal to '.' or ','"
        else:
            digits = re.sub(rf"[^-+\deE{decimal or '.'}]", "", text.replace("−", "-"))
            return float(digits.replace(",", "."))
        line = self.lines[column.index(text)]
        raise InputError(f"{self.path}, line {line}, column {name!r}: {text[:40]!r} {problem}")

    def _column(self, name: str) -> Cells:
        matches = [i for i, column in enumerate(self.columns) if _key(column) == _key(name)]
        if len(matches) != 1:
            problem = "several columns called" if matches else "no column"
            names = ", ".join(map(repr, self.columns[:30]))
            raise InputError(f"{self.path} has {problem} {name!r}; its columns are {names}")
        return self.cells[:, matches[0]]


def read_table(
    path: str | Path, *, sheet: str | None = None, decimal: Decimal | None = None
) -> Table:
    """Read a CSV, TSV, plain-text or ``.xlsx`` table.

    `sheet` is needed when several hold data, and `decimal` when the numbers do not show it.
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this spreadsheet format is not read; save it as .xlsx or .csv")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        cells, separator = _workbook_cells(path, sheet), ","
    else:
        cells, separator = _text_cells(path, decimal)

    filled = cells != ""
    lines = np.flatnonzero(filled.any(axis=1))
    if not lines.size:
        raise InputError(f"{path} is empty")
    header, first = _find_header(cells[lines[:_SAMPLE_ROWS]])
    body = lines[first:]
    if not body.size:
        raise InputError(f"{path} has a header but no rows")
    names = cells[lines[header]] if header is not None else np.full(cells.shape[1], "")
    used = np.flatnonzero(filled[body].any(axis=0) | (names != ""))
    columns = tuple(names[i] or str(number) for number, i in enumerate(used, start=1))

    stray = filled[body][:, np.max(np.flatnonzero(names != ""), initial=-1) + 1 :].any(axis=1)
    if header is not None and stray.any():
        raise InputError(
            f"{path}, line {body[stray.argmax()] + 1} has more cells than the header; quote any "
            f"cell that holds a {separator!r}, or name every column"
        )
    if any(_TOTALS.fullmatch(c) and (cells[body] == c).sum() == 1 for c in cells[body[-1]]):
        raise InputError(f"{path}, line {body[-1] + 1} is a total, not data; delete it")
    return Table(path, columns, cells[np.ix_(body, used)], body + 1, separator, decimal)


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def _decimal_shown(texts: Iterable[str]) -> Decimal | None:
    """The mark of the first number that can be read only one way."""
    for text in texts:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    return None


def _find_header(rows: Cells) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data.

    The header is the last row of text that spans the table before the numbers begin; only
    its first cell may be empty, as over an index column. Narrower rows above it are titles.
    """
    filled = rows != ""
    numeric = [any(map(_is_number, row)) for row in rows]
    body = filled[len(rows) // 2 :]
    used = np.flatnonzero(2 * body.sum(axis=0) > len(body))
    spans = filled[:, used[1:] if len(used) > 1 else used].all(axis=1)
    header = None
    for index, row in enumerate(rows):
        if numeric[index] and (spans[index] or header is not None or _is_number(row[0])):
            if header is None and index and filled[index - 1].sum() > 1 and not numeric[index - 1]:
                header = index - 1  # too short for its rows, which the caller reports
            return header, index if header is None else header + 1
        if header is not None and header == index - 1 and any(map(_SPOILT.search, row)):
            break  # a spoilt first value, not a second header
        names = any(cell.lower() not in _MISSING for cell in row)
        if spans[index] and names and (header is None or any(numeric)):
            header = index
    return header, 0 if header is None else header + 1


def _separator(lines: list[str], path: Path, decimal: Decimal | None) -> str:
    """The first usual separator that splits most lines; a newline for a single column."""
    body = lines[len(lines) // 2 :]
    for separator in "\t;|,":
        if 2 * sum(separator in re.sub('"[^"]*"', "", line) for line in body) >= len(body):
            break
    else:
        words = Counter(len(line.split()) for line in body).most_common(1)
        spaced = words and words[0][0] > 1 and not all(_is_number(x.strip()) for x in body)
        return " " if spaced else "\n"
    if separator == "," and all(_is_number(line.strip()) for line in body):
        # "1,5" is one number or two. A header says which; so does a line with no comma.
        text = [line for line in lines if not _is_number(line.strip())]
        if text:
            return "," if "," in text[-1] else "\n"
        if decimal is None and all("," in line for line in lines):
            raise InputError(
                f"{path}: {lines[0].strip()!r} may be one number or two columns; add a header, "
                "or set decimal to ',' or '.'"
            )
        return "," if decimal == "." and all("," in line for line in lines) else "\n"
    return separator


def _text_cells(path: Path, decimal: Decimal | None) -> tuple[Cells, str]:
    text = io.StringIO(read_text(path), newline=None).read()
    # Excel's "sep=" line and opening comments become blank, which keeps the line numbers.
    preamble = re.match(r'(\s*("?sep=.|#[ #]).*\n)*', text)
    end = preamble.end() if preamble else 0
    text = "\n" * text.count("\n", 0, end) + text[end:]
    sample = list(islice(filter(str.strip, io.StringIO(text[:1_000_000])), _SAMPLE_ROWS))
    separator = _separator(sample, path, decimal)
    if separator == "\n":
        column = np.array([line.strip(' \t"') for line in text.split("\n")], dtype=object)
        return column[:, None], separator
    source = io.StringIO(text.replace("\t", " ") if separator == " " else text)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return _grid(reader), separator
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check its quotes") from None


def _workbook_cells(path: Path, sheet: str | None) -> Cells:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file:
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {}
            for page in book.worksheets:
                page.reset_dimensions()  # some programs store a wrong size
                sheets[page.title] = _grid(map(_texts, page.iter_rows(values_only=True)))
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    names = [name for name, cells in sheets.items() if (cells != "").any()] or list(sheets)[:1]
    chosen = [name for name in names if sheet is None or _key(name) == _key(sheet)]
    if len(chosen) != 1:
        raise InputError(f"{path}: set sheet to one of {', '.join(map(repr, names))}")
    return sheets[chosen[0]]


def _texts(row: Iterable[object]) -> list[str]:
    return ["" if value is None else str(value) for value in row]


def _grid(rows: Iterable[list[str]]) -> Cells:
    stripped = [[cell.strip() for cell in row] for row in rows]
    width = max(map(len, stripped), default=0)
    padded = [row + [""] * (width - len(row)) for row in stripped]
    return np.array(padded, dtype=object).reshape(len(padded), width)
