"""Read the thresholds that people chose, from the blind page's files or a lab's own tables."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from ksigma.analysis.saliency.published import PERCENTILES
from ksigma.arrays import Floats, Ints
from ksigma.errors import InputError
from ksigma.io.cells import Decimal
from ksigma.io.sources import find_files
from ksigma.io.tables import Table, read_table
from ksigma.io.values import TABLE_SUFFIXES
from ksigma.parameters import InputPath, Parameters

MAX_OBSERVERS = 2000
_OFFERED = [f"p{percentile}" for percentile in PERCENTILES]


class ChoiceTables(Parameters):
    """Where people's thresholds are, in the units of the responses.

    Attributes
    ----------
    tables
        Files and folders: what the blind page saves, or a lab's own CSV or ``.xlsx``.
    image
        The column that names each image: as the run does, or by its file's name or stem.
    threshold
        The column of thresholds; or several, one for each observer.
    observer
        The column that names the observer; by default ``observer`` if there is one. Without
        it, each file is one observer.
    protocol
        Which answers to use if the tables hold both kinds: thresholds that were set freely
        (``"slider"``), or choices among three percentile maps (``"percentile"``). The second
        kind has the offered thresholds in the columns ``p85``, ``p90`` and ``p95``.
    sheet
        Which sheet of a workbook to read.
    decimal
        The decimal mark, for a table in which it is ambiguous.
    """

    tables: Annotated[tuple[InputPath, ...], Field(min_length=1)]
    image: str = "source"
    threshold: Annotated[tuple[str, ...], Field(min_length=1)] | str = "threshold"
    observer: str | None = None
    protocol: Literal["slider", "percentile"] | None = None
    sheet: str | None = None
    decimal: Decimal | None = None

    @model_validator(mode="after")
    def _observers_are_named_once(self) -> Self:
        if self.observer and not isinstance(self.threshold, str) and len(self.threshold) > 1:
            raise ValueError("name a column of observers, or a threshold column for each; not both")
        return self

    def files(self) -> dict[Path, str]:
        """Find the tables.

        Returns
        -------
        dict
            The path of each table, with its label.
        """
        return find_files(self.tables, TABLE_SUFFIXES)


@dataclass(frozen=True)
class Choices:
    """People's answers, gathered by image and observer.

    Attributes
    ----------
    thresholds
        [image, observer]: the geometric mean of the answers, or NaN if there were none.
    answers
        [image, observer]: how many answers there were.
    observers
        Their names.
    skipped
        How many rows lacked an image, an observer or a threshold.
    repeated
        How many were left out as second copies of an answer, or as answers that were redone.
    offered
        [image, percentile]: the thresholds on offer. None if the thresholds were set freely.
    picked
        [observer, percentile]: how often each was chosen. None likewise.
    """

    thresholds: Floats
    answers: Ints
    observers: tuple[str, ...]
    skipped: int
    repeated: int
    offered: Floats | None
    picked: Ints | None

    @property
    def used(self) -> int:
        """How many answers count."""
        return int(self.answers.sum())


class _Answer(NamedTuple):
    file: str
    observer: str  # empty if the file is the observer
    image: int
    threshold: float
    offered: tuple[float, ...]
    session: str  # the blind page names each pass through the images, and numbers its answers
    number: float


def read_choices(tables: ChoiceTables, sources: Sequence[str], sigma: Floats) -> Choices:
    """People's thresholds for the images with these labels. Empty cells are counted and skipped.

    A table with a ``sigma`` column, as the blind page saves, must agree with `sigma`: otherwise
    its thresholds were chosen on other maps. Answers that were saved twice count once.
    """
    places, files = _places(sources), tables.files()
    rows = [row for file in files.items() for row in _read(tables, *file, places, sigma)]
    given = [row for row in rows if row]
    if not given:
        raise InputError(
            f"{', '.join(map(str, files))}: every row lacks its image, its observer or its "
            "threshold; fill them in, or name the right columns"
        )
    wanted = _of_protocol(given, tables.protocol)
    kept = _without_copies(_latest(wanted))

    spellings: dict[str, str] = {}
    people = [spellings.setdefault(_fold(n), n) for n in (a.observer or a.file for a in kept)]
    if len(spellings) > MAX_OBSERVERS:
        raise InputError(f"there are {len(spellings):,} observers; the limit is {MAX_OBSERVERS:,}")
    observers, observer = np.unique(people, return_inverse=True)
    image, values = np.array([a.image for a in kept]), np.array([a.threshold for a in kept])
    answers = np.zeros((len(sources), len(observers)), np.int64)
    logs = np.zeros(answers.shape)
    np.add.at(answers, (image, observer), 1)
    np.add.at(logs, (image, observer), np.log(values))
    thresholds = np.where(answers > 0, np.exp(logs / np.maximum(answers, 1)), np.nan)

    offered = picked = None
    if kept[0].offered:
        offered = np.full((len(sources), len(PERCENTILES)), np.nan)
        offered[image] = options = np.array([a.offered for a in kept])
        picked = np.zeros((len(observers), len(PERCENTILES)), np.int64)
        np.add.at(picked, (observer, np.abs(options - values[:, None]).argmin(axis=1)), 1)
    counts = len(rows) - len(given), len(wanted) - len(kept)
    return Choices(thresholds, answers, tuple(observers.tolist()), *counts, offered, picked)


def _read(
    tables: ChoiceTables, path: Path, file: str, places: list[dict[str, list[int]]], sigma: Floats
) -> Iterator[_Answer | None]:
    """The answers of one table, with None for each that is incomplete."""
    table = read_table(path, sheet=tables.sheet, decimal=tables.decimal)
    columns = (tables.threshold,) if isinstance(tables.threshold, str) else tables.threshold
    names, none = table.labels(tables.image).tolist(), np.full(len(table), np.nan)
    shown, *cuts = (table.numbers(n) if n in table else none for n in ("sigma", *_OFFERED))
    from_page = all(name in table for name in ("protocol", "session", "answer"))
    sessions = table.labels("session").tolist() if from_page else [""] * len(table)
    numbers = table.numbers("answer") if from_page else none
    for heading in columns:
        people = _people(table, tables.observer, heading if len(columns) > 1 else None)
        for row, value in enumerate(table.numbers(heading).tolist()):
            where = f"{path}, line {table.lines[row]}"
            if np.isnan(value) or not names[row] or (people and not people[row]):
                yield None
                continue
            if not 0 < value < np.inf:
                raise InputError(f"{where}: a threshold must be above 0 and finite, not {value}")
            image = _find(places, names[row], where)
            if abs(shown[row] - sigma[image]) > 0.01 * sigma[image]:
                raise InputError(
                    f"{where}: {names[row]} was shown with σ = {shown[row]:.4g}, but the run "
                    f"has {sigma[image]:.4g}; use the run that made the blind page"
                )
            offered = tuple(float(cut[row]) for cut in cuts if 0 < cut[row] < np.inf)
            offered = offered if len(offered) == len(cuts) else ()
            if offered and min(abs(value / cut - 1) for cut in offered) > 0.01:
                raise InputError(f"{where}: {value:g} is none of {', '.join(_OFFERED)}")
            observer = people[row] if people else ""
            yield _Answer(file, observer, image, value, offered, sessions[row], numbers[row])


def _of_protocol(answers: list[_Answer], protocol: str | None) -> list[_Answer]:
    """The two tasks are never pooled, since three fixed options bound the threshold."""
    kinds: dict[str, list[_Answer]] = defaultdict(list)
    for answer in answers:
        kinds["percentile" if answer.offered else "slider"].append(answer)
    if protocol is None and len(kinds) > 1:
        raise InputError(
            f"{kinds['slider'][0].file} has thresholds that were set freely, and "
            f"{kinds['percentile'][0].file} has choices among percentile maps; analyse them "
            "apart, with --protocol slider or --protocol percentile"
        )
    if protocol and protocol not in kinds:
        raise InputError(f"the tables have no answers of the {protocol} protocol")
    return kinds[protocol] if protocol else answers


def _latest(answers: list[_Answer]) -> list[_Answer]:
    """Of a blind page's session, however often it was saved, the last answer for each image."""
    latest: dict[object, _Answer] = {}
    for index, answer in enumerate(answers):
        key = (answer.session, answer.image) if answer.session else index
        if key not in latest or answer.number > latest[key].number:
            latest[key] = answer
    return list(latest.values())


def _without_copies(answers: list[_Answer]) -> list[_Answer]:
    """Leave out an observer's answers in one file if another file has every one of them.

    Where each file is an observer, only a file with the very same answers is a copy.
    """
    sets: dict[tuple[str, str], Counter[object]] = defaultdict(Counter)
    for answer in answers:
        sets[_fold(answer.observer), answer.file][
            answer.image, answer.threshold, answer.session
        ] += 1
    kept: dict[str, dict[str, Counter[object]]] = defaultdict(dict)
    for (observer, file), own in sorted(sets.items(), key=lambda item: -item[1].total()):
        if not any(own <= other if observer else own == other for other in kept[observer].values()):
            kept[observer][file] = own
    return [answer for answer in answers if answer.file in kept[_fold(answer.observer)]]


def _people(table: Table, observer: str | None, heading: str | None) -> list[str]:
    """Each row's observer; no list if the file is the observer."""
    if heading is None and (observer or "observer" in table):
        return [name.removeprefix("'") for name in table.labels(observer or "observer").tolist()]
    return [heading] * len(table) if heading else []


def _fold(name: str) -> str:
    """Names that differ only in case, in how accents are coded or in a last full stop are one."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def _places(sources: Sequence[str]) -> list[dict[str, list[int]]]:
    """The images under each name that a table may give them, from the most exact kind down."""
    kinds: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(2)]
    for index, label in enumerate(sources):
        path = PurePosixPath(_fold(label))
        kinds[0][label].append(index)
        for name in {str(path), str(path.with_suffix("")), path.name, path.stem}:
            kinds[1][name].append(index)
    return kinds


def _find(places: list[dict[str, list[int]]], name: str, where: str) -> int:
    exact, loose = places
    plain = name.removeprefix("'")  # how a CSV keeps a name from being taken for a formula
    found = exact.get(plain) or exact.get(name) or loose.get(_fold(plain.replace("\\", "/")), [])
    if len(found) != 1:
        problem = "several images called" if found else "no image"
        raise InputError(
            f"{where}: the run has {problem} {name!r}; use the names in its source column"
        )
    return found[0]
