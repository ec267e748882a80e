"""``ksigma attention figures``: the nine published figures, and the computed experiments."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from ksigma.circuits.attention.published import Curves, published_figures
from ksigma.errors import ParameterError
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.figures import Picture
from ksigma.runner.report import Section
from ksigma.runner.runs import Run, start_run
from ksigma.studies.attention import bayes, dynamics, limits, physiology, regimes
from ksigma.studies.attention.forms import CircuitSettings
from ksigma.studies.attention.panels import Experiment, Panel, draw_panels

ExperimentName = Literal[
    "gain",
    "reduced",
    "orientation",
    "saturation",
    "masking",
    "two_stimuli",
    "surround",
    "tuning",
    "selection",
    "bayes",
    "hierarchy",
]

# Each figure's title, and the condition whose modulation is drawn.
_PUBLISHED = {
    "2A": ("Large attention field: contrast gain", "attended"),
    "2B": ("Small attention field: response gain", "attended"),
    "3C": ("Large field, with baselines", "attended"),
    "3F": ("Field the size of the stimulus", "attended"),
    "4C": ("Attending a fixed null stimulus", "attend_null"),
    "4E": ("Two stimuli of equal contrast", "attend_preferred"),
    "5C": ("Spatial attention scales tuning", "attended"),
    "6C": ("Feature attention sharpens tuning", "attend_feature"),
    "7C": ("Two directions in one field", "pair_attend_variable"),
}
_CAPTIONS: dict[ExperimentName, str] = {
    "gain": "The response against contrast under a large and under a small attention field. The "
    "map gives response gain's share of the effect for other widths.",
    "reduced": "Three formulas (lines) beside the full model (circles), and then each formula's "
    "error as its limit is approached.",
    "orientation": "Tuning at three contrasts, and the contrast response to three stimuli.",
    "saturation": "The response against contrast. With circuits, one cycle of the response at two "
    "contrasts follows, and how much earlier it comes as contrast grows.",
    "masking": "The response against the test's contrast, under masks of four contrasts.",
    "two_stimuli": "The response to each stimulus alone (dashed), and to the pair with and "
    "without attention.",
    "surround": "The response against the stimulus's width, and against its contrast between "
    "flankers of four contrasts.",
    "tuning": "The population's response to one stimulus, as it is and scaled to its peak.",
    "selection": "The response to a pair of stimuli, against the feature and the place attended.",
    "bayes": "The response beside the exact posterior, and their distance as σ falls and as the "
    "pool widens.",
    "hierarchy": "The beliefs of the area above and of one patch below, beside the exact ones.",
}
_FEATURE_AXES = {"7C": "Direction θ of the variable stimulus (°)"}
_TERMS = {
    "θ": "A feature, such as a direction of motion. It wraps around at ±180°.",
    "Response": "The neuron's steady response, in the model's own units.",
    "Away, attended": "Attention is on the far side of fixation, or on the receptive field.",
    "Null stimulus": "One whose feature is the opposite of what the neuron prefers.",
}


class AttentionFiguresSettings(CircuitSettings):
    """What ``ksigma attention figures`` computes. See `CircuitSettings` for the rest.

    Attributes
    ----------
    experiments
        Those that follow the published figures; by default all.
    """

    experiments: tuple[ExperimentName, ...] = get_args(ExperimentName)


def attention_experiment(
    name: ExperimentName, settings: CircuitSettings | None = None
) -> Experiment:
    """Compute one experiment, without writing a run folder.

    Parameters
    ----------
    name
        Which one, as in ``ksigma attention figures --experiment``.
    settings
        The circuits that ``gain`` and ``saturation`` run beside the closed form, and the seed.

    Returns
    -------
    Experiment
        Its description, its panels of curves and its headline numbers.

    Examples
    --------
    >>> round(attention_experiment("masking").measures["ceiling_ratio"], 2)
    1.0
    """
    settings = settings or CircuitSettings()
    circuits = settings.circuits()
    experiments: dict[str, Callable[[], Experiment]] = {
        "gain": partial(regimes.gain_experiment, {f: each.probe for f, each in circuits.items()}),
        "reduced": limits.reduced_experiment,
        "orientation": physiology.orientation_selectivity,
        "saturation": partial(dynamics.saturation_experiment, circuits),
        "masking": physiology.cross_orientation_masking,
        "two_stimuli": physiology.two_stimuli,
        "surround": physiology.surround_suppression,
        "tuning": physiology.tuning,
        "selection": physiology.selection,
        "bayes": partial(bayes.bayes_experiment, settings.seed),
        "hierarchy": partial(bayes.hierarchy_experiment, settings.seed),
    }
    if name not in experiments:
        raise ParameterError(f"there is no experiment {name!r}; choose from {list(experiments)}")
    return experiments[name]()


def run_attention_figures(
    settings: AttentionFiguresSettings | None = None,
    *,
    out: str | Path | None = None,
    workers: Workers = None,
) -> Run:
    """Compute and draw the figures of Reynolds & Heeger (2009), and the experiments.

    Parameters
    ----------
    settings
        The experiments and the circuits; by default all.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        The number of processes, or a Dask scheduler's address; by default one process a core.

    Returns
    -------
    Run
        Its ``results.csv`` holds the 22 published curves, and ``experiments.csv`` all the others.
    """
    settings = settings or AttentionFiguresSettings()
    names = list(dict.fromkeys(settings.experiments))
    with start_run("attention figures", settings, out) as run:
        figures = published_figures()
        computed = map_items(partial(_compute, settings), names, workers, "Experiments")
        experiments = {name: each for name, (each, _) in zip(names, computed, strict=True)}
        rows = [
            {"figure": name, "condition": condition, "x": x, "response": y, "modulation_percent": m}
            for name, curves in figures.items()
            for condition, values in curves.responses.items()
            for x, y, m in zip(curves.x, values, _modulation(curves, condition), strict=True)
        ]
        points = [
            {"experiment": name} | row
            for name, experiment in experiments.items()
            for panel in experiment.panels
            for row in panel.rows()
        ]
        if points:
            run.save_table("experiments", points)
        summary = {"curves": sum(len(curves.responses) for curves in figures.values())}
        text = (
            "Each figure has the number that it has in the paper, and is computed in closed form "
            "on the authors' grid. The recorded neuron's receptive field is at x = 100. The "
            "dashed line is the attentional modulation: how far the response with attention lies "
            "above that in the first condition, as a percentage of the latter."
        )
        published = Section(
            "The published figures", text, [], _draw_published(figures), terms=_TERMS
        )
        return run.finish(
            "The normalization model of attention",
            rows,
            summary | {name: experiment.measures for name, experiment in experiments.items()},
            [published, *(section for _, section in computed)],
            opening=_opening(figures, len(names)),
        )


def _opening(figures: dict[str, Curves], experiments: int) -> str:
    large, small = (figures[name].modulation("attended") for name in ("2A", "2B"))
    return (
        "In Reynolds and Heeger's (2009) model, attention multiplies each neuron's input, and the "
        "neuron's response is then divided by the pooled input of its neighbours. This report "
        "computes the nine figures of their paper"
        + (
            f", and then {experiments} of ksigma's own simulated experiments. "
            if experiments
            else ". "
        )
        + f"A large attention field raises the response by {large[0]:.0f}% at the lowest contrast "
        f"and by {large[-1]:.0f}% at the highest, which is contrast gain. A small field raises it "
        f"by {small[0]:.0f}% and {small[-1]:.0f}%, which is partly response gain."
    )


def _compute(settings: CircuitSettings, name: ExperimentName) -> tuple[Experiment, Section]:
    experiment = attention_experiment(name, settings)
    return experiment, experiment.section(name, _CAPTIONS[name])


def _modulation(curves: Curves, condition: str) -> list[float | None]:
    """Against the same stimuli in the reference condition, where the figure has them."""
    if condition == "null_attended":
        return [None] * len(curves.x)
    reference = "variable_away" if condition.startswith("variable") else None
    return list(curves.modulation(condition, reference))


def _draw_published(figures: dict[str, Curves]) -> list[Picture]:
    pictures = []
    for name, curves in figures.items():
        title, modulated = _PUBLISHED[name]
        x_label, log = (
            ("Contrast", "x")
            if curves.x[0] > 0
            else (_FEATURE_AXES.get(name, "Preferred feature θ (°)"), "")
        )
        alone = {k: v for k, v in curves.responses.items() if k.startswith(("variable", "null"))}
        main = Curves(curves.x, {k: v for k, v in curves.responses.items() if k not in alone})
        panels = [Panel(f"{name}. {title}", main, x_label, log=log, modulated=modulated)]
        if alone:
            panels.append(Panel("Each stimulus alone", Curves(curves.x, alone), x_label))
        pictures.append(draw_panels(tuple(panels), f"figure-{name}", f"Figure {name}. {title}."))
    return pictures
