"""``ksigma lateral map``: run a trained LC-CNN as a rate network, and check it against torch."""

from __future__ import annotations

import io
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from ksigma.arrays import Floats
from ksigma.circuits.engine import Target
from ksigma.circuits.lateral.network import MAX_SYNAPSES, Dynamics, LateralNetwork, Lesion
from ksigma.circuits.lateral.settling import Method, SteadyStates, rates_over_time, settle
from ksigma.errors import KsigmaError
from ksigma.io.sources import Source, find_images
from ksigma.parameters import Count, InputPath, Parameters, Seed
from ksigma.runner.executor import Workers
from ksigma.runner.figures import render, shrink
from ksigma.runner.progress import progress_bar
from ksigma.runner.report import Section
from ksigma.runner.rows import Row, headed
from ksigma.runner.runs import Run, RunWriter, start_run
from ksigma.runner.storage import write_whole
from ksigma.signals import channels_first
from ksigma.studies.lateral.pictures import draw_responses
from ksigma.studies.lateral.training import open_trained, save_network, trained_files

if TYPE_CHECKING:
    from ksigma.training.model import LateralCNN

Export = Literal["npz", "mtx", "none"]
Example = tuple[str, Floats, Floats, Floats]

_STEP_GRAIN = 48  # Brian2's duration is compiled in, so it is rounded up to reuse builds
_EXAMPLES = 6
_TERMS = {
    "status": "Whether the rates settled, diverged, or were still moving when the time ran out.",
    "settling time": "In seconds.",
    "method": "Explicit synapses in Brian2, or the same steps by convolution.",
    "label": "The image's true class.",
    "torch class": "The class that the trained network gives it after its fixed number of loops.",
    "steady class": "The class that the same read-out gives the rate network's steady state.",
}


class LateralMapSettings(Parameters):
    """Everything that decides a mapping.

    Attributes
    ----------
    run
        The folder of a finished ``ksigma lateral train``.
    images
        How many of its test images to show, at most.
    explicit_images
        How many of these run in Brian2, through explicit synapses. The others take the same
        steps by convolution.
    pictures
        Image files or folders of any size to show as well, by convolution.
    keep_border
        Whether a constant frame or margin counts as part of each of the `pictures`.
    export
        The format of the sparse weight matrix: SciPy's, Matrix Market, or none.
    seed
        Decides which weights a random lesion cuts.
    dynamics
        The time constants, the time step and how long an image is shown.
    lesion
        Which lateral weights are scaled or cut.
    target
        How Brian2 runs the explicit synapses.
    """

    run: InputPath
    dynamics: Dynamics = Dynamics()
    lesion: Lesion = Lesion()
    images: Count = 200
    explicit_images: Annotated[int, Field(ge=0)] = 4
    pictures: tuple[InputPath, ...] = ()
    keep_border: bool = False
    export: Export = "npz"
    target: Target = "auto"
    seed: Seed = 0


def run_lateral_map(
    settings: LateralMapSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Map a trained network, run it to its steady states, and read the classes out of them.

    An image that does not settle counts as a failure and as misclassified.

    Parameters
    ----------
    settings
        The trained run, the dynamics and any lesion.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        Unused, since the work runs on threads in this process.

    Returns
    -------
    Run
        It has a row for each image, with its settling time and its class.
    """
    from ksigma.training.inference import classify, read_out

    trained, checkpoint, test = open_trained(settings.run)
    model, classes = checkpoint.model().double(), checkpoint.header.classes
    network = LateralNetwork(**model.export()).lesioned(settings.lesion, rng=settings.seed)
    test = test[: settings.images]
    sources = find_images(settings.pictures) if settings.pictures else []
    inputs = [*trained_files(trained.folder), *(source.path for source in sources)]
    with start_run("lateral map", settings, out, inputs) as run:
        images, synapses = (
            model.standardized(test.images).numpy(),
            network.synapse_count(model.shape),
        )
        explicit = min(settings.explicit_images, len(test)) if synapses <= MAX_SYNAPSES else 0
        with progress_bar("Running the rate network", 3 + len(sources)) as advance:
            states = settle(network, images, settings.dynamics)
            advance()
            dynamics = _long_enough(settings.dynamics, states, explicit, model)
            if explicit:
                states = states.with_first(
                    settle(
                        network,
                        images[:explicit],
                        dynamics,
                        method="synapses",
                        target=settings.target,
                    )
                )
            advance()
            method: Method = "synapses" if explicit else "convolution"
            checked = images[: min(explicit or _EXAMPLES, _EXAMPLES)]
            error = error_against_torch(model, network, checked, dynamics, method, settings.target)
            advance()
            pictures = []
            for number, source in enumerate(sources):
                pictures.append(_picture(run, number, source, model, network, settings))
                advance()

        by_torch = classify(checkpoint.model(), test)
        by_rates = read_out(model, np.nan_to_num(states.rates))
        rows: list[Row] = [
            {
                "source": f"test[{i}]",
                **_outcome(states, i),
                "method": "synapses" if i < explicit else "convolution",
                "label": classes[test.labels[i]],
                "torch_class": classes[by_torch[i]],
                "steady_class": classes[by_rates[i]] if states.settled[i] else "",
            }
            for i in range(len(test))
        ] + [row for row, _ in pictures]
        times = states.settling_time[states.settled]
        summary = {
            "max_error": error,
            "settled_fraction": states.settled.mean(),
            "diverged_fraction": states.status.count("diverged") / len(test),
            "stability_bound": network.stability_bound(model.shape),
            "median_settling_time": np.median(times) if len(times) else None,
            "longest_settling_time": times.max() if len(times) else None,
            "steady_state_accuracy": np.mean((by_rates == test.labels) & states.settled),
            "torch_accuracy": np.mean(by_torch == test.labels),
            "images": len(test),
            "explicit_images": explicit,
            "neurons": states.rates[0].size,
            "synapses": synapses,
        }
        save_network(run, model, network, dynamics)
        if synapses <= MAX_SYNAPSES:
            _export(run, network, model.shape, settings.export)
        shown = np.flatnonzero(states.settled)[:_EXAMPLES]
        examples = [_example(rows[i]["label"], network, images[i], states.rates[i]) for i in shown]
        large = [example for _, example in pictures if example]
        sections = _sections(summary, states, rows, examples, large)
        failures = sum(row["status"] != "settled" for row in rows)
        title, opening = "An LC-CNN as a rate network", _opening(summary, states)
        return run.finish(title, rows, summary, sections, opening=opening, failures=failures)


def error_against_torch(
    model: LateralCNN,
    network: LateralNetwork,
    images: Floats,
    dynamics: Dynamics,
    method: Method = "synapses",
    target: Target = "auto",
) -> float:
    """The largest difference between the rate network and torch, over the loops up to the test's.

    τ is set so that one step of `dynamics` is one loop, and torch is given the network's
    lateral weights, lesions included. Where activity passes 1, the difference is relative.
    """
    from ksigma.training.inference import loop_activity

    dt, loops = dynamics.time_step, model.architecture.test_loops
    duration = max(min(dynamics.steps, _STEP_GRAIN), loops + 1) * dt  # often built already
    as_loops = Dynamics(tau=dt / model.architecture.step, dt=dt, duration=duration)
    ours = rates_over_time(network, images, as_loops, method=method, target=target)
    theirs = islice(loop_activity(model, images, network.lateral), loops + 1)
    return max(
        float(np.abs(rates - h).max() / max(1, h.max()))
        for h, rates in zip(theirs, ours, strict=False)
    )


def _long_enough(
    dynamics: Dynamics, states: SteadyStates, explicit: int, model: LateralCNN
) -> Dynamics:
    """Brian2 cannot stop when an image settles, so it runs as long as convolution needed."""
    needed = max(states.steps[:explicit].max(initial=0), model.architecture.test_loops) + 1
    steps = min(dynamics.steps, -(-needed // _STEP_GRAIN) * _STEP_GRAIN)
    return dynamics.replace(duration=steps * dynamics.time_step)


def _outcome(states: SteadyStates, image: int) -> Row:
    return {"status": states.status[image], "settling_time": states.settling_time[image]}


def _example(label: str, network: LateralNetwork, image: Floats, rates: Floats) -> Example:
    alone = network.drive(image[None])[0].clip(0)
    return label, shrink(image.mean(0)), shrink(alone.sum(0)), shrink(rates.sum(0))


def _picture(
    run: RunWriter,
    number: int,
    source: Source,
    model: LateralCNN,
    network: LateralNetwork,
    settings: LateralMapSettings,
) -> tuple[Row, Example | None]:
    try:
        colour = network.afferent.shape[1] == 3
        picture = source.picture(colour=colour, keep_border=settings.keep_border)
        image = model.standardized(channels_first(picture.image)[None]).numpy()
        states = settle(network, image, settings.dynamics)
    except KsigmaError as error:
        return {"source": source.label, "status": str(error)}, None
    row = {"source": source.label, **_outcome(states, 0), "method": "convolution"}
    if not states.settled[0]:
        return row, None
    run.save_arrays(
        f"rates_{number}", rates=picture.region.expand(states.rates[0].astype(np.float32))
    )
    shown = number < _EXAMPLES // 2
    example = _example(source.label, network, image[0], states.rates[0]) if shown else None
    return row | {"rates": f"rates_{number}.npz", "note": picture.region.note}, example


def _export(run: RunWriter, network: LateralNetwork, shape: tuple[int, int], kind: Export) -> None:
    from scipy.io import mmwrite
    from scipy.sparse import save_npz

    if kind != "none":
        write = mmwrite if kind == "mtx" else partial(save_npz, compressed=False)
        write(buffer := io.BytesIO(), network.weight_matrix(shape))
        write_whole(run.folder / f"lateral_matrix.{kind}", buffer.getvalue())


def _opening(summary: Row, states: SteadyStates) -> str:
    count, settled = summary["images"], states.settled.sum()
    text = (
        "A trained laterally connected convolutional network (LC-CNN) was run as rate neurons in "
        "continuous time. "
    )
    if diverged := states.status.count("diverged"):
        text += f"It DIVERGED on {diverged} of {count} test images, and settled on {settled}."
    else:
        text += f"It settled on {settled} of {count} test images."
    if settled < count and summary["stability_bound"] >= 1:
        text += (
            f" Its stability bound is {summary['stability_bound']:.3g}, and only a bound below 1 "
            "guarantees that it settles."
        )
    if settled:
        slowest = np.where(states.settled, states.settling_time, -1).argmax()
        text += (
            f" The median time to settle was {1e3 * summary['median_settling_time']:.0f} ms, and "
            f"the longest {1e3 * summary['longest_settling_time']:.0f} ms, for test[{slowest}]. "
            f"It settles to the right class on {summary['steady_state_accuracy']:.1%} of all the "
            f"images; with its fixed number of loops it gets {summary['torch_accuracy']:.1%} right."
        )
    return text


def _sections(
    summary: Row,
    states: SteadyStates,
    rows: list[Row],
    examples: list[Example],
    large: list[Example],
) -> list[Section]:
    bound = summary["stability_bound"]
    promise = (
        "Below 1, a network with one time constant has a single steady state and reaches it. If "
        "it does not here, shorten dt or lengthen the duration."
        if bound < 1
        else "Only below 1 is it sure to settle: train with the stable recipe, or scale it down."
    )
    engine = (
        f"Brian2 ran {summary['explicit_images']} of the images through {summary['synapses']:,} "
        "explicit synapses; any others took the same steps by convolution."
        if summary["explicit_images"]
        else f"All ran by convolution. Explicit synapses are limited to {MAX_SYNAPSES:,}."
    )
    text = (
        f"{engine} Over the loops, the rates differ from the trained network's by at most "
        f"{summary['max_error']:.1e}.\n\nThe largest eigenvalue of the symmetric part of the "
        f"lateral weights, λmax((W + Wᵀ)/2), is at most {bound:.3g}. {promise}"
    )
    caption = "How fast the rates still change, against time, for each test image."
    figures = [render(lambda f: states.plot(f.subplots()), "settling", caption, size=(7, 3.4))]
    caption = "Rates summed over the channels, before and after the lateral connections act."
    for name, own, height in (("responses", examples, 5), ("pictures", large, 9)):
        if own:
            width = min(10, 0.5 + len(own) * height / 2.5)
            figures.append(
                render(partial(draw_responses, own), name, caption, size=(width, height))
            )
    return [
        Section("Settling", text, pictures=figures),
        Section("Images", rows=headed(rows), terms=_TERMS),
    ]
