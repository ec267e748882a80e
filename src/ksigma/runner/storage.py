"""The files of a run folder: written whole or not at all, with text that stays text."""

import csv
import hashlib
import io
import json
import math
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ksigma.io.sources import walk
from ksigma.runner.rows import Row, columns_of

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe goes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_NUMBERS = (int, float, np.number, np.bool_, type(None))


def write_whole(path: Path, content: str | bytes) -> None:
    """Write through a temporary name, so that a crash never leaves half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """An ``.npz`` file, never a pickle."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_whole(path, buffer.getvalue())


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: NumPy's numbers become plain ones, and NaN and infinity become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Write rows as CSV, with an empty cell for None and NaN; return the columns of text."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return "'" + value if value.startswith(_FORMULA_STARTS) else value
        return None if value != value else value

    columns = columns_of(rows)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
    write_whole(path, buffer.getvalue())
    return [n for n in columns if not all(isinstance(row.get(n), _NUMBERS) for row in rows)]


def read_results(path: Path, text_columns: Collection[str]) -> list[Row]:
    """Undo `write_table`: a source called ``007``, ``NA`` or ``=x`` comes back as that text."""

    def value(name: str, cell: str) -> Any:
        if name in text_columns:
            return cell.removeprefix("'")
        if cell in ("True", "False"):
            return cell == "True"
        return int(cell) if cell.lstrip("-").isdigit() else float(cell or "nan")

    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    names = [name.removeprefix("'") for name in header]
    return [{n: value(n, cell) for n, cell in zip(names, row, strict=True)} for row in rows]


def content_hash(path: Path) -> str | None:
    """SHA-256 of a file, or of a folder's names and contents; None if it cannot be read."""
    if path.is_dir():
        listing = [(file.relative_to(path).as_posix(), content_hash(file)) for file in walk(path)]
        return hashlib.sha256(to_json(listing).encode()).hexdigest()
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
