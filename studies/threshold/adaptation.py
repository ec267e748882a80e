"""The inputs as a sequence: each circuit keeps its state, and θ adapts from one to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ksigma.analysis.saliency.threshold import measure_sigma
from ksigma.arrays import Floats
from ksigma.errors import NoResultError
from ksigma.io.regions import Region
from ksigma.io.sources import Source
from ksigma.runner.figures import GREY, plain_log_ticks, render
from ksigma.runner.report import Section
from ksigma.runner.runs import RunWriter
from ksigma.studies.threshold.looks import COLOURS, spelled
from ksigma.studies.threshold.measure import observe
from ksigma.studies.threshold.settings import ThresholdSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FRAMES = 100


def adaptation(
    settings: ThresholdSettings, sources: list[Source], k: float, run: RunWriter
) -> Section:
    """Run the circuits through the sources; save their table and traces in `run`."""
    maps = [_rectangle(*observe(settings, source)[1:]) for source in sources]
    common = tuple(min(sizes) for sizes in zip(*(frame.shape for frame in maps), strict=False))
    maps = [frame[_centre(frame.shape, common)] for frame in maps]
    thetas = [k * _sigma(frame, settings) for frame in maps]
    courses = {
        name: circuit.run_sequence(maps, k=k, seed=settings.seed, target=settings.target)
        for name, circuit in settings.circuits().items()
    }
    rows = [
        {"source": source.label, "theta": theta}
        | {f"theta_{name}": results[index].theta for name, results in courses.items()}
        | {f"status_{name}": results[index].status for name, results in courses.items()}
        for index, (source, theta) in enumerate(zip(sources, thetas, strict=True))
    ]
    traces = {name: k * np.concatenate([r.traces["s"] for r in rs]) for name, rs in courses.items()}
    times = {name: np.concatenate([r.times for r in rs]) for name, rs in courses.items()}
    run.save_table("sequence", rows)
    run.save_arrays(
        "sequence",
        **{f"{name}_theta": trace for name, trace in traces.items()},
        **{f"{name}_times": values for name, values in times.items()},
    )

    levels = [theta for theta in thetas if theta > 0] or [1.0]

    def draw(figure: Figure) -> None:
        for ax, name in zip(
            figure.subplots(len(courses), squeeze=False)[:, 0], courses, strict=True
        ):
            onsets = [result.times[0] for result in courses[name]] + [times[name][-1]]
            ax.stairs(thetas, onsets, baseline=None, color=GREY, linestyle="--", label="formula")
            ax.semilogy(
                times[name], traces[name], label=f"{spelled(name)} circuit", color=COLOURS[name]
            )
            ax.set(xlabel="time (s)", ylabel="threshold θ", ylim=(min(levels) / 5, max(levels) * 5))
            ax.legend(loc="upper right", ncols=2)
            plain_log_ticks(ax)

    text = (
        "The inputs were shown in turn, each cut to the centre that all of them cover "
        f"({'×'.join(map(str, common[::-1]))}). Every neuron kept its state between them, "
        "and none was told of the change. A dash means that a circuit had not converged."
    )
    caption = "θ over time as the input changes."
    picture = render(draw, "sequence", caption, size=(11, 2.6 * len(courses)))
    shown = [
        {"input": row["source"], "θ, formula": row["theta"]}
        | {f"θ, {spelled(name)} circuit": row[f"theta_{name}"] for name in courses}
        for row in rows
    ]
    return Section("Adaptation", text, shown, [picture])


def _rectangle(responses: Floats, region: Region) -> Floats:
    """The maps of a sequence share their cells, so a missing response is shown as silence."""
    return responses if region.counted is None else region.crop(region.expand(responses))


def _sigma(frame: Floats, settings: ThresholdSettings) -> float:
    try:
        return measure_sigma(frame, settings.deviation)
    except NoResultError:  # its centre is blank, which the circuits' status will show
        return np.nan


def _centre(shape: tuple[int, ...], common: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice((n - m) // 2, (n + m) // 2) for n, m in zip(shape, common, strict=False))
