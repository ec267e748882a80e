"""The result of a computed experiment: panels of curves, and the numbers read off them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.attention.published import Curves
from ksigma.errors import ParameterError
from ksigma.results import Result, axes_or_new
from ksigma.runner.figures import GREY, Picture, plain_log_ticks, render
from ksigma.runner.report import Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANEL_INCHES = 4.3, 3.4
_PUNCTUATION = {
    "_percent$": " (%)",
    "_degrees$": " (°)",
    "_(contrast|response)_gain$": r": \1 gain",
    "^(error|width|advance|feature|place)_(?!with|at)": r"\1: ",
    "(field|pair)_": r"\1, ",
    "^upper_error": "error in the area above",
    "^lower_error": "error in the area below",
    "_": " ",
}


@dataclass(frozen=True)
class Panel:
    """Curves on one pair of axes.

    Attributes
    ----------
    log
        Which axes are logarithmic: ``"x"``, ``"y"``, ``"xy"`` or neither.
    styles
        Matplotlib format strings, for the curves that are not plain lines.
    modulated
        A condition whose attentional modulation is drawn on a second axis.
    """

    title: str
    curves: Curves
    x_label: str
    y_label: str = "Response"
    log: str = ""
    styles: Mapping[str, str] = field(default_factory=dict)
    modulated: str | None = None

    def plot(self, ax: Axes) -> None:
        """Draw it on `ax`."""
        entries = len(self.curves.responses) + bool(self.modulated)
        columns = 1 if entries < 4 or "y" in self.log else 2
        room = 0.09 * ceil(entries / columns)  # above the curves, for the legend
        for name, values in self.curves.responses.items():
            style, label = self.styles.get(name, "-"), name.replace("_", " ")
            ax.plot(self.curves.x, values, style, label=label, markersize=4, fillstyle="none")
        ax.set(title=self.title, xlabel=self.x_label, ylabel=self.y_label)
        if "x" in self.log:
            ax.set_xscale("log")
        else:
            ax.locator_params(axis="x", nbins=6)
        if "y" in self.log:
            ax.set_yscale("log")
        else:
            low, high = ax.get_ylim()
            ax.set_ylim(min(0, low), high + room * (high - min(0, low)))
        plain_log_ticks(ax)
        # Curves that are named alike up to a colon, and drawn alike, share one entry of the legend.
        lines = {str(line.get_label()).partition(":")[0]: line for line in ax.lines}
        if self.modulated:
            twin, change = ax.twinx(), self.curves.modulation(self.modulated)
            (lines["modulation"],) = twin.plot(
                self.curves.x, change, "--", color=GREY, label="modulation"
            )
            low, high = min(0, 1.1 * change.min()), max(0, change.max())
            twin.set_ylim(low, high + (room + 0.1) * (high - low or 1))
            twin.set_ylabel("Attentional modulation (%)", color=GREY)
            twin.spines.right.set_visible(True)
        if len(lines) > 1:
            tight: dict[str, Any] = {
                "columnspacing": 0.8,
                "handlelength": 1.5,
                "fontsize": 9 - columns,
            }
            ax.legend(
                lines.values(),
                lines,
                loc="best" if "y" in self.log else "upper left",
                ncols=columns,
                **tight,
            )

    def rows(self) -> Iterator[dict[str, Any]]:
        """Its points, for a tidy table."""
        for name, values in self.curves.responses.items():
            for x, y in zip(self.curves.x.tolist(), values.tolist(), strict=True):
                yield {"panel": self.title, "condition": name, "x": x, "y": y}


@dataclass(frozen=True)
class MapPanel:
    """A value from 0 to 1 over two logarithmic axes, as [y, x]."""

    title: str
    x: Floats
    y: Floats
    values: Floats
    x_label: str
    y_label: str

    def plot(self, ax: Axes) -> None:
        """Draw it on `ax`."""
        bands = ax.contourf(self.x, self.y, self.values.clip(0, 1), np.linspace(0, 1, 11))
        ax.figure.colorbar(bands, ax=ax)
        ax.set(title=self.title, xlabel=self.x_label, ylabel=self.y_label)
        ax.set(xscale="log", yscale="log")
        plain_log_ticks(ax)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Its points, with each row of the map as a condition."""
        for y, values in zip(self.y, self.values, strict=True):
            curves = Curves(self.x, {f"{self.y_label.lower()} {y:.4g}": values})
            yield from Panel(self.title, curves, self.x_label).rows()


@dataclass(frozen=True)
class Experiment(Result):
    """A simulated experiment. Its table is one row of its `measures`.

    Attributes
    ----------
    title, text
        What was done, and what came out.
    panels
        Its curves.
    measures
        The numbers that were read off them.
    terms
        What the words in the names of those numbers mean.
    """

    title: str
    text: str
    panels: tuple[Panel | MapPanel, ...] = field(repr=False)
    measures: dict[str, float]
    terms: dict[str, str] = field(default_factory=dict, repr=False)

    def as_row(self) -> dict[str, object]:
        """The `measures`."""
        return dict(self.measures)

    def plot(self, ax: Axes | None = None, *, panel: int = 0) -> Axes:
        """One of the `panels`, counted from 0.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        panel
            Which one.

        Returns
        -------
        Axes
            Those that were drawn on.
        """
        if not 0 <= panel < len(self.panels):
            raise ParameterError(f"panel must be from 0 to {len(self.panels) - 1}, not {panel}")
        ax = axes_or_new(ax)
        self.panels[panel].plot(ax)
        return ax

    def section(self, name: str, caption: str) -> Section:
        """Its part of a report, with its figure saved as `name`."""
        rows = [{"Measure": _in_words(k), "Value": v} for k, v in self.measures.items()]
        picture = draw_panels(self.panels, name, caption)
        return Section(self.title, self.text, rows, [picture], terms=self.terms)


def _in_words(measure: str) -> str:
    """A measure's name, punctuated for a table."""
    for pattern, words in _PUNCTUATION.items():
        measure = re.sub(pattern, words, measure)
    return measure.capitalize()


def draw_panels(panels: tuple[Panel | MapPanel, ...], name: str, caption: str) -> Picture:
    """Panels side by side."""
    width, height = len(panels) * _PANEL_INCHES[0], _PANEL_INCHES[1]

    def draw(figure: Figure) -> None:
        for index, panel in enumerate(panels):
            left = (index + 0.16) / len(panels)
            panel.plot(figure.add_axes((left, 0.14, 0.7 / len(panels), 0.77)))

    return render(draw, name, caption, size=(width, height), layout="none")
