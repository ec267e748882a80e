"""``ksigma attention run``: the model on a scene over space and feature, or on an image."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import model_validator

from ksigma.analysis.saliency.threshold import overlap
from ksigma.arrays import MAX_VALUES, Floats, Mask
from ksigma.circuits.attention.scene import Scene
from ksigma.circuits.engine import Target
from ksigma.circuits.threshold.circuit import SigmaCircuit
from ksigma.circuits.threshold.rate import RateCircuit
from ksigma.circuits.threshold.spiking import SpikingCircuit
from ksigma.errors import naming
from ksigma.io.images import Picture, read_picture
from ksigma.io.regions import counted
from ksigma.io.sources import bundled_photographs
from ksigma.parameters import InputPath
from ksigma.runner.executor import Workers
from ksigma.runner.figures import render, shrink
from ksigma.runner.report import Section
from ksigma.runner.rows import Row, headed
from ksigma.runner.runs import Run, RunWriter, start_run
from ksigma.studies.attention.forms import CircuitSettings
from ksigma.studies.attention.pictures import ImageEffect, Viewing, image_effect
from ksigma.studies.attention.scenes import RecordedNeuron, finish_scene
from ksigma.studies.terms import defined
from ksigma.words import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = {
    "sigma": "σ",
    "theta": "θ",
    "exponent": "exponent",
    "kurtosis": "kurtosis",
    "l2_over_sigma": "L2/σ",
    "salient_fraction": "salient share",
}


class ImageScene(Viewing):
    """An image, and the threshold circuits that its responses go on to. See `Viewing` too.

    Attributes
    ----------
    file, variable, frame, linearize, keep_border
        The arguments of `read_image`; by default the first bundled photograph.
    rate, spiking, target
        The settings of the two σ circuits, and where they run.
    """

    file: InputPath | None = None
    variable: str | None = None
    frame: int | None = None
    linearize: bool = False
    keep_border: bool = False
    rate: RateCircuit = RateCircuit()
    spiking: SpikingCircuit = SpikingCircuit()
    target: Target = "auto"


class AttentionRunSettings(CircuitSettings):
    """Either a `scene` and the neuron to `record`, or an `image`.

    For a scene, `circuit` chooses among the normalization circuits. For an image it chooses
    among the threshold circuits, and the normalization is in closed form.

    Attributes
    ----------
    scene
        Stimuli and attention fields over one axis of space and one of feature.
    record
        The neuron of that scene whose contrast response is measured.
    circuit
        Which circuits run beside the closed form.
    rate, spiking
        The settings of the normalization circuits that run on a scene.
    image
        A picture, and how it is attended and thresholded.
    """

    scene: Scene | None = None
    record: RecordedNeuron = RecordedNeuron()
    image: ImageScene | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.scene is None) == (self.image is None):
            raise ValueError("give either [[scene.stimuli]] or [image], and not both")
        for name in ("record", "rate", "spiking"):
            if self.image and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} is a setting of scenes, and an image would ignore it")
        return self


def run_attention(
    settings: AttentionRunSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Run the normalization model on a scene or an image, and write the run folder.

    Parameters
    ----------
    settings
        The scene or the image, and the circuits to run.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        Not used, since there is only one item.

    Returns
    -------
    Run
        For a scene, ``results.csv`` has the contrast response in each form, and the summary has
        its gains. For an image, it has the threshold and tail of the energy, of the normalized
        response and of the attended response.
    """
    if settings.scene:
        with start_run("attention run", settings, out) as run:
            return finish_scene(run, settings.scene, settings.record, settings.circuits())
    scene = settings.image or ImageScene()
    path = scene.file or bundled_photographs()[0]
    orientations = scene.filters.orientations
    limit = (MAX_VALUES // orientations, f"attention with {orientations} orientations")
    reading = scene.model_dump(include={"variable", "frame", "linearize", "keep_border"})
    picture = read_picture(path, limit=limit, **reading)
    with naming(path):
        effect = image_effect(picture.region.marked(picture.whole), scene)
    inputs = [path, scene.map.file] if scene.map else [path]
    with start_run("attention run", settings, out, inputs) as run:
        every: dict[str, SigmaCircuit] = {"rate": scene.rate, "spiking": scene.spiking}
        circuits = {name: every[name] for name in settings.circuits()}
        return _finish_image(run, path.name, picture, effect, scene, circuits, settings.seed)


def _finish_image(
    run: RunWriter,
    name: str,
    picture: Picture,
    effect: ImageEffect,
    scene: ImageScene,
    circuits: dict[str, SigmaCircuit],
    seed: int,
) -> Run:
    rows, masks, region = [], {}, picture.region
    for kind_of_map, measures in effect.measures().items():
        values = counted(effect.maps[kind_of_map])
        salient = effect.saliency[kind_of_map].salient(values)
        row = {"map": kind_of_map, "status": "ok"} | measures
        row["note"] = "; ".join(filter(None, [region.note, row["note"]]))
        for kind, circuit in circuits.items():
            result = circuit.run(values, k=scene.k, seed=seed, target=scene.target)
            row[f"sigma_{kind}"] = result.sigma
            if result.salient is None:
                row["status"] = f"the {kind} circuit: {result.status}"
            else:
                row[f"iou_{kind}"] = overlap(result.salient, salient)
        rows.append(row)
        masks[kind_of_map] = region.expand(salient)
    run.save_arrays(
        "maps",
        response=region.expand(effect.stages.response),
        **{key: np.asarray(values) for key, values in effect.maps.items()},
        **{f"{key}_salient": mask for key, mask in masks.items()},
    )
    shown = [*_HEADINGS, *(f"{key}_{kind}" for kind in circuits for key in ("sigma", "iou"))]
    summary = {row["map"]: {key: row.get(key) for key in shown} for row in rows}
    sections = [_table(rows, list(circuits)), _figure(picture.whole, effect, masks)]
    opening = _opening(name, rows, scene, list(circuits), region.note)
    failures = sum(row["status"] != "ok" for row in rows)
    title = f"Attention on {name}"
    return run.finish(title, rows, summary, sections, opening=opening, failures=failures)


def _opening(name: str, rows: list[Row], scene: ImageScene, circuits: list[str], note: str) -> str:
    shares = {row["map"]: f"{row['salient_fraction']:.1%}" for row in rows}
    text = (
        f"The picture {name} was filtered into orientation energy, and each response was divided "
        "by the activity around it, as in the normalization model of attention. A pixel is "
        f"salient where a map exceeds θ = {scene.k:g}σ, where σ is its root mean square. This "
        f"holds for {shares['energy']} of the pixels in the energy, and for "
        f"{shares['normalized']} after normalization."
    )
    if "attended" in shares:
        ratio = rows[2]["sigma"] / rows[1]["sigma"]
        text += (
            f" Attention was on {_attended(scene)}. It multiplies σ by {ratio:.3g}, and "
            f"{shares['attended']} of the pixels are then salient."
        )
    pairs = ((row[f"sigma_{kind}"], row["sigma"]) for kind in circuits for row in rows)
    if errors := [abs(found / exact - 1) for found, exact in pairs if found]:
        text += f" The circuits' σ is within {max(errors):.2%} of the formula's."
    if failed := [f"{row['map']} ({row['status']})" for row in rows if row["status"] != "ok"]:
        text += f" A circuit gave no threshold for these maps: {'; '.join(failed)}."
    return text + f" The analysis {note}." * bool(note)


def _attended(scene: ImageScene) -> str:
    places = []
    for field in scene.attention:
        parts = {"column": field.x, "row": field.y, "orientation": field.theta}
        where = ", ".join(f"{name} {x:g}" for name, x in parts.items() if x is not None)
        places.append(f"{where or 'the whole picture'} (a peak gain of {field.peak:g})")
    places += [f"the bright parts of {scene.map.file.name}"] if scene.map else []
    return listed(places + ["the salient pixels"] * bool(scene.salient))


def _table(rows: list[Row], circuits: list[str]) -> Section:
    headings = {"map": "map"} | _HEADINGS
    for kind in circuits:
        headings |= {f"sigma_{kind}": f"σ, {kind} circuit", f"iou_{kind}": f"overlap, {kind}"}
    terms = defined(*_HEADINGS.values(), *["overlap"] * bool(circuits))
    return Section("Thresholds", rows=headed(rows, headings), terms=terms)


def _figure(image: Floats, effect: ImageEffect, masks: dict[str, Mask]) -> Section:
    def draw(figure: Figure) -> None:
        left, *columns = figure.subplots(3, 1 + len(effect.maps)).T
        left[0].imshow(shrink(image), cmap="gray")
        left[0].set_title("Image")
        if "attended" in effect.maps:
            gain = shrink(effect.region.expand(effect.stages.attention_field.max(axis=0), 1))
            figure.colorbar(
                left[1].imshow(gain), cax=left[1].inset_axes((0, -0.08, 1, 0.04)), location="bottom"
            )
            left[1].set_title("Largest attentional gain")
        for (top, middle, bottom), name in zip(columns, effect.maps, strict=True):
            effect.plot(top, name=name)
            middle.imshow(shrink(masks[name]), cmap="gray_r")
            middle.set_title(f"Above θ: {masks[name][effect.region.mask()].mean():.1%}")
            effect.saliency[name].plot(bottom)
        for ax in (*left, *(column[1] for column in columns)):
            ax.set_axis_off()

    caption = (
        "From the top: each map, its salient pixels in black, and its histogram, which falls below "
        "the Gaussian of the same σ at L1 and rises above it at L2."
    )
    picture = render(draw, "image", caption, size=(3.2 * (1 + len(effect.maps)), 9))
    return Section("Maps", pictures=[picture])
