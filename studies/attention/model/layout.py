"""Sort the rows of an experiment's table into cells, and give each cell its scene."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksigma.analysis.gain.data import encode, numeric_column
from ksigma.arrays import Floats, Ints
from ksigma.circuits.attention.design import Design, Recorded, columns_of
from ksigma.errors import InputError

Data = Mapping[str, Any]
"""Columns by name: a dictionary of arrays, or a pandas table."""

MAX_SCENES = 2000


def column_of(data: Data, name: str) -> Any:
    """One column, or an error that lists them."""
    if name not in data:
        raise InputError(f"the data have no column {name!r}; they have {list(data)}")
    return data[name]


@dataclass(frozen=True)
class Layout:
    """The cells of an experiment, in the order in which they are drawn.

    Attributes
    ----------
    condition, neuron
        The column of conditions, and the columns that tell neurons or observers apart.
    labels, numbers
        Each cell's value in the columns that are read as text, and in those of the design.
    abscissa
        The design's column with the most values, along which curves are drawn.
    """

    design: Design
    condition: str
    neuron: tuple[str, ...]
    labels: dict[str, NDArray[np.str_]]
    numbers: dict[str, Floats]
    abscissa: str | None

    @classmethod
    def of(
        cls,
        design: Design,
        data: Data,
        condition: str,
        neuron: Sequence[str],
        others: Iterable[str],
    ) -> tuple[Self, Ints]:
        """The layout, with `others` as further columns of labels, and the cell of each row."""
        length = np.size(column_of(data, condition))
        factors = {
            name: encode(column_of(data, name), name, length)
            for name in (*neuron, *others, condition)
        }
        numbers = {n: numeric_column(column_of(data, n), n, length) for n in design.columns()}
        order = sorted(numbers, key=lambda name: len(np.unique(numbers[name])))
        # A label that is also a number of the design must not break up the curves along it.
        keys = [codes for name, (_, codes) in factors.items() if name not in numbers]
        cell, first = distinct_rows([*keys, *(numbers[name] for name in order)])
        labels = {name: np.array(names)[codes[first]] for name, (names, codes) in factors.items()}
        kept = {name: values[first] for name, values in numbers.items()}
        return cls(
            design, condition, tuple(neuron), labels, kept, order[-1] if order else None
        ), cell

    def __len__(self) -> int:
        return len(self.labels[self.condition])

    def groups(self, columns: Sequence[str]) -> tuple[list[tuple[str, ...]], Ints]:
        """The distinct combinations of labels in `columns`, and which of them each cell has."""
        distinct: dict[tuple[str, ...], int] = {}
        keys = zip(*(self.labels[name].tolist() for name in columns), strict=True)
        group = [distinct.setdefault(key, len(distinct)) for key in keys]
        return (list(distinct), np.array(group)) if columns else ([()], np.zeros(len(self), int))

    @cached_property
    def curve(self) -> Ints:
        """A number for each run of cells that differ only in the design's columns."""
        return self.groups([name for name in self.labels if name not in self.numbers])[1]

    def row(self, cell: int) -> dict[str, Any]:
        """One cell's value in every column."""
        return {name: values[cell].item() for name, values in (self.labels | self.numbers).items()}

    @cached_property
    def scenes(self) -> tuple[list[Recorded], Ints, Floats]:
        """The distinct scenes, the one that each cell shows, and its contrasts."""
        design, (names, condition) = self.design, self.groups([self.condition])
        scene = np.zeros(len(self), int)
        contrasts = np.zeros((len(self), max(len(design.shown(name)) for (name,) in names)))
        recorded: list[Recorded] = []
        for number, (name,) in enumerate(names):
            cells = np.flatnonzero(condition == number)
            shaping = [self.numbers[c][cells] for c in design.columns(name, contrasts=False)]
            own, first = distinct_rows([0 * cells, *shaping])
            if len(recorded) + len(first) > MAX_SCENES:
                raise InputError(
                    f"the design makes more than {MAX_SCENES:,} different scenes; round the "
                    f"values of {', '.join(design.columns(contrasts=False))} to fewer levels"
                )
            scene[cells] = len(recorded) + own
            for cell in cells[first]:
                columns = {column: float(values[cell]) for column, values in self.numbers.items()}
                recorded.append(design.recorded(name, **columns))
            for index, fields in enumerate(design.shown(name)):
                column = columns_of(fields).get("contrast")
                constant = recorded[-1].scene.stimuli[index].contrast
                contrasts[cells, index] = self.numbers[column][cells] if column else constant
        if contrasts.min() < 0:
            raise InputError(f"a contrast is negative: they go down to {contrasts.min():g}")
        return recorded, scene, contrasts


def distinct_rows(columns: Sequence[NDArray[Any]]) -> tuple[Ints, Ints]:
    """Each row's rank among the distinct rows, and a row of each rank."""
    order = np.lexsort(columns[::-1])
    starts = np.ones(len(order), bool)
    ordered = np.array(columns)[:, order]
    starts[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    rank = np.empty(len(order), int)
    rank[order] = np.cumsum(starts) - 1
    return rank, order[starts]
