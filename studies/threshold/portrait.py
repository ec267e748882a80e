"""One image's page of the threshold report: its figure, its tail verdict and its arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ksigma.analysis.tails.assess import assess_quickly
from ksigma.arrays import Floats
from ksigma.errors import InputError, NoResultError
from ksigma.io.sources import Source
from ksigma.runner.figures import GREY, plain_log_ticks, render, shrink
from ksigma.runner.report import Section
from ksigma.runner.rows import Row
from ksigma.studies.threshold.explorer import View, explorer_view, trial_view
from ksigma.studies.threshold.looks import COLOURS, spelled
from ksigma.studies.threshold.measure import Item, Measurement, measure
from ksigma.studies.threshold.recording import Firings, describe_recording
from ksigma.studies.threshold.settings import ThresholdSettings
from ksigma.words import sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Portrait:
    """What the run keeps of one pictured image. `name` is the stem of its files."""

    name: str
    section: Section
    tail: Row
    arrays: dict[str, Any]
    view: View | None
    recording: Firings | None


def portray(source: Source, measured: Measurement, name: str, seed: int) -> Portrait:
    """The page of one measurement."""
    try:
        tail = assess_quickly(np.abs(measured.responses), rng=source.seed(seed)).as_row()
    except (InputError, NoResultError) as reason:
        tail = {"verdict": f"The tail was not tested: {reason}."}

    theory = measured.theory
    facts = f"σ = {theory.sigma:.4g} and θ = {theory.theta:.4g}."
    if theory.empirical:
        ratio = theory.empirical.l2 / theory.sigma
        facts += f" The histogram rises through the Gaussian at L2 = {ratio:.2f}σ."
    if theory.lambert:
        facts += f" Lambert W predicts {theory.lambert.l2 / theory.sigma:.2f}σ."
    recording = describe_recording(source.label, measured.circuits)
    notes = [*theory.notes, *(r.status for r in measured.circuits.values() if not r.converged)]
    notes += [measured.region.note] * bool(measured.region.note)
    measured = _whole(measured)
    facts += "".join(f" {sentence(note)}" for note in notes)
    for kind, result in measured.circuits.items():
        if result.theta:
            facts += f" The {spelled(kind)} circuit finds θ = {result.theta:.4g}."
        facts += "".join(f" {note}" for note in result.notes)
    rows = 2 if measured.circuits or _is_map(measured.responses) else 1
    caption = f"{source.label}: the responses, their histogram, and what passes the threshold."
    picture = render(partial(_draw, measured), name, caption, size=(11, 2.9 * rows), layout="none")
    section = Section(source.label, f"{facts}\n\n{tail['verdict']}", pictures=[picture])
    view = None
    if _is_map(measured.responses):
        view = explorer_view(
            source.label, measured.image, measured.responses, theory, measured.circuits
        )
    return Portrait(
        name, section, {"source": source.label, **tail}, _arrays(measured), view, recording
    )


def blind_view(settings: ThresholdSettings, item: Item) -> View | None:
    """The image as the blind page shows it; None for responses that are no map."""
    measured = measure(settings.replace(circuit="none", sequence=False), item)
    whole = measured.region.expand(measured.responses)
    parts = item[0].label, measured.image, whole, measured.theory.sigma
    return trial_view(*parts, counted=measured.responses) if _is_map(whole) else None


def _whole(measured: Measurement) -> Measurement:
    """With every map in the picture's shape, and 0 where a pixel does not count."""
    expand = measured.region.expand
    circuits = {n: replace(r, detected=expand(r.detected)) for n, r in measured.circuits.items()}
    return replace(measured, responses=expand(measured.responses), circuits=circuits)


def _is_map(responses: Floats) -> bool:
    return responses.ndim == 2 and min(responses.shape) > 1


def _arrays(measured: Measurement) -> dict[str, Any]:
    histogram = measured.theory.histogram
    arrays = {"histogram_edges": histogram.edges, "histogram_counts": histogram.counts}
    for name, result in measured.circuits.items():
        arrays[f"{name}_times"] = result.times
        arrays |= {f"{name}_{variable}": trace for variable, trace in result.traces.items()}
    return arrays


def _draw(measured: Measurement, figure: Figure) -> None:
    """Pictures in the first row and plots in the second, placed by hand, which is faster."""
    maps = _maps(measured) if _is_map(measured.responses) else []
    plots = [partial(_draw_histogram, measured)]
    if measured.image is not None:
        plots.insert(0, partial(_draw_intensities, measured.image))
    if measured.circuits:
        plots.append(partial(_draw_course, measured))

    for index, (title, values, colours, top) in enumerate(maps):
        ax = figure.add_axes((index / len(maps) + 0.01, 0.53, 1 / len(maps) - 0.02, 0.42))
        ax.imshow(values, cmap=colours, vmax=top, vmin=top and 0, interpolation="none")
        ax.set_title(title, y=1.0)
        ax.set_axis_off()
    widths = np.array([1.6 if plot.func is _draw_histogram else 1.0 for plot in plots])
    edges = np.append(0, np.cumsum(widths)) / widths.sum()
    bottom, height = (0.085, 0.4) if maps else (0.17, 0.76)
    for plot, left, right in zip(plots, edges[:-1], edges[1:], strict=True):
        plot(figure.add_axes((left + 0.06, bottom, right - left - 0.075, height)))


def _maps(measured: Measurement) -> list[tuple[str, Floats, str, float | None]]:
    sizes, theory = np.abs(measured.responses), measured.theory
    masks = {"formula": theory.salient(sizes)}
    # Of several circuits the last is shown, which is the most lifelike. The explorer has them all.
    if settled := [(n, r.detected) for n, r in measured.circuits.items() if r.converged]:
        masks[f"{spelled(settled[-1][0])} circuit"] = settled[-1][1]
    maps: list[tuple[str, Floats, str, float | None]] = []
    if measured.image is not None:
        maps.append(("photograph", shrink(measured.image), "gray", None))
    maps.append(("size of response, from 0 to 4σ", shrink(sizes), "magma", 4 * theory.sigma))
    for name, mask in masks.items():
        maps.append((f"salient by the {name}: {mask.mean():.1%}", shrink(mask), "gray_r", 1))
    return maps


def _draw_intensities(image: Floats, ax: Axes) -> None:
    ax.stairs(*np.histogram(image, 64, density=True), fill=True, color=GREY)
    ax.set(xlabel="intensity", ylabel="density", yticks=[])
    ax.locator_params("x", nbins=4)


def _draw_histogram(measured: Measurement, ax: Axes) -> None:
    plain_log_ticks(measured.theory.plot(ax))


def _draw_course(measured: Measurement, ax: Axes) -> None:
    for name, result in measured.circuits.items():
        ax.semilogy(
            result.times * 1e3,
            result.traces["s"] / measured.theory.sigma,
            color=COLOURS[name],
            label=spelled(name),
        )
    ax.axhline(1, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set(xlabel="time (ms)", ylabel="circuit's σ / formula's σ", ylim=(0.2, 5.1))
    ax.legend(loc="lower right")
    plain_log_ticks(ax)
