"""A user's scene in every form of the model: its stages, contrast response and time course."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from ksigma.circuits.attention.circuit import NormalizationCircuit
from ksigma.circuits.attention.normalization import Stages
from ksigma.circuits.attention.probe import contrast_table, probe, probe_course, scene_stages
from ksigma.circuits.attention.published import Curves, Responder
from ksigma.circuits.attention.scene import Gain, Scene
from ksigma.errors import NoResultError, ParameterError
from ksigma.parameters import Parameters
from ksigma.runner.figures import Picture, render
from ksigma.runner.report import Section
from ksigma.runner.rows import Row
from ksigma.runner.runs import Run, RunWriter
from ksigma.studies.attention.panels import Panel, draw_panels
from ksigma.studies.attention.regimes import CONTRASTS, GAIN_TERMS, forms_panel, measure_gain
from ksigma.words import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STAGES = {
    "Stimulus drive": "The stimuli, as seen through each neuron's receptive field.",
    "Attention field": "The factor by which attention multiplies that drive.",
    "Suppressive drive": "The attended drive, pooled over each neuron's neighbours.",
    "Response": "The attended drive, divided by the suppressive drive plus a constant.",
}


class RecordedNeuron(Parameters):
    """The recorded neuron, and its contrast-response function.

    Attributes
    ----------
    x, theta
        Its place and preferred feature; by default those of the first stimulus.
    contrasts, varied
        The contrasts of the curve, and the stimuli that take them, counted from 0. By default
        all do; the others keep their own.
    """

    x: float | None = None
    theta: float | None = None
    contrasts: Annotated[tuple[Gain, ...], Field(min_length=1)] = tuple(CONTRASTS.tolist())
    varied: tuple[Annotated[int, Field(ge=0)], ...] = ()

    def site(self, scene: Scene) -> dict[str, float]:
        """The neuron's `x` and `theta`."""
        first = scene.stimuli[0]
        return {
            "x": first.x if self.x is None else self.x,
            "theta": first.theta if self.theta is None else self.theta,
        }


def contrast_response(scene: Scene, record: RecordedNeuron, respond: Responder = probe) -> Curves:
    """The steady curves without the scene's attention and with it, with everything left on."""
    if max(record.varied, default=0) >= len(scene.stimuli):
        raise ParameterError(f"record.varied counts the {len(scene.stimuli)} stimuli from 0")
    contrasts = np.unique(record.contrasts)
    table = np.repeat(contrast_table(scene, None), len(contrasts), axis=0)
    table[:, record.varied or slice(None)] = contrasts[:, None]
    # Fields of peak 1 do nothing, and keep a circuit on the same grid.
    idle = scene.attend(*(field.replace(peak=1) for field in scene.attention))
    conditions = {"unattended": idle, "attended": scene}
    responses = {k: respond(s, **record.site(s), contrasts=table) for k, s in conditions.items()}
    return Curves(contrasts, responses)


def finish_scene(
    run: RunWriter,
    scene: Scene,
    record: RecordedNeuron,
    circuits: Mapping[str, NormalizationCircuit],
) -> Run:
    """Compute the scene in each form, and write its run."""
    site, stages = record.site(scene), scene_stages(scene)
    forms = {"closed form": probe} | {name: each.probe for name, each in circuits.items()}
    curves = {name: contrast_response(scene, record, respond) for name, respond in forms.items()}
    plain, attended = float(probe(scene.attend(), **site)), float(probe(scene, **site))
    summary: Row = {
        "response_unattended": plain,
        "response_attended": attended,
        "modulation_percent": 100 * (attended / plain - 1) if plain else None,
        **_gains(curves["closed form"]),
    }
    exact = np.array(list(curves["closed form"].responses.values()))
    panels = [forms_panel("Contrast response", curves)]
    for name, circuit in circuits.items():
        error = np.abs(list(curves[name].responses.values()) - exact).max()
        summary[name] = _gains(curves[name]) | {"error_of_full_scale": error / (exact.max() or 1)}
        activity = circuit.run(scene, **site)
        traces = {
            "closed form": probe_course(scene, activity.time - circuit.dt / 2, **site),
            name: activity.response,
        }
        run.save_arrays(
            f"{name}_circuit",
            time=activity.time,
            response=activity.response,
            closed_form=traces["closed form"],
            spike_times=activity.spike_times,
        )
        course = Curves(activity.time, traces)
        panels.append(
            Panel(f"The {name} circuit", course, "Time (s)", styles={"closed form": "k:"})
        )

    run.save_arrays("stages", theta=scene.grid.theta.points, x=scene.grid.x.points, **vars(stages))
    rows = [
        {"form": form, "condition": condition, "contrast": contrast, "response": response}
        for form, each in curves.items()
        for condition, values in each.responses.items()
        for contrast, response in zip(each.x, values, strict=True)
    ]
    caption = "The steady response against contrast." + bool(circuits) * (
        " Then each circuit's response over time, beside the closed form's, which has no delay."
    )
    sections = [
        Section("The recorded neuron", pictures=[draw_panels(tuple(panels), "neuron", caption)]),
        _gains_section(summary, list(circuits)),
        Section("Stages", pictures=[_draw_stages(scene, stages)], terms=_STAGES),
    ]
    opening = _opening(scene, site, summary, list(circuits))
    return run.finish("Attention in a scene", rows, summary, sections, opening=opening)


def _opening(scene: Scene, site: dict[str, float], summary: Row, circuits: list[str]) -> str:
    stimuli, fields = len(scene.stimuli), len(scene.attention)
    text = (
        f"The normalization model was shown {counted(stimuli, 'stimulus', 'stimuli')} under "
        f"{counted(fields, 'attention field')}. The neuron at x = {site['x']:g} that "
        f"prefers the feature {site['theta']:g}° responds with "
        f"{summary['response_unattended']:.3g} without attention and "
        f"{summary['response_attended']:.3g} with it, in the model's own units."
    )
    if summary["response_share"] is not None:
        text += (
            " Across contrasts, that amounts to a contrast gain of {contrast_gain:.3g} and a "
            "response gain of {response_gain:.3g}."
        ).format(**summary)
    if circuits:
        worst = max(circuits, key=lambda name: summary[name]["error_of_full_scale"])
        text += (
            f" The largest difference from the closed form is the {worst} circuit's, at "
            f"{summary[worst]['error_of_full_scale']:.2%} of the greatest response."
        )
    return text


def _gains_section(summary: Row, circuits: list[str]) -> Section:
    forms = {"closed form": summary} | {name: summary[name] for name in circuits}
    rows = [
        {"form": name, "contrast gain": own["contrast_gain"], "response gain": own["response_gain"]}
        | {"largest error": own.get("error_of_full_scale", 0)}
        for name, own in forms.items()
    ]
    error = "The largest difference from the closed form, as a share of its greatest response."
    text = "These curves cannot measure the gains." if summary["contrast_gain"] is None else ""
    return Section("Gains", text, rows, terms=GAIN_TERMS | {"largest error": error})


def _gains(curves: Curves) -> Row:
    """None for each, where contrasts are too few, the neuron is silent or a gain is too great."""
    try:
        return measure_gain(curves).as_row()
    except NoResultError:
        return dict.fromkeys(("contrast_gain", "response_gain", "response_share"))


def _draw_stages(scene: Scene, stages: Stages) -> Picture:
    grid = scene.grid

    def draw(figure: Figure) -> None:
        for ax, stage in zip(figure.subplots(1, 4, sharey=True), vars(stages), strict=True):
            stages.plot(ax, stage=stage)
            ax.images[0].set_extent((grid.x_min, grid.x_max, -grid.period / 2, grid.period / 2))
            ax.set(xlabel="Position x", ylabel="")
        figure.axes[0].set_ylabel("Preferred feature θ (°)")

    caption = "The closed form, with every stimulus and attention field on."
    return render(draw, "stages", caption, size=(13, 3.1))
