"""``ksigma threshold``: from images to a run folder."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ksigma.analysis.saliency.threshold import DEFAULT_K, calibrate_k
from ksigma.circuits.engine import resolve_target
from ksigma.circuits.engine.builds import cached_build, is_built
from ksigma.circuits.threshold.circuit import SigmaCircuit
from ksigma.errors import InputError
from ksigma.io.sources import Source
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.report import Section
from ksigma.runner.rows import column
from ksigma.runner.runs import Run, RunWriter, start_run
from ksigma.runner.storage import write_whole
from ksigma.studies.threshold.adaptation import MAX_FRAMES, adaptation
from ksigma.studies.threshold.batch import measure_batch
from ksigma.studies.threshold.explorer import (
    MAX_BLIND_IMAGES,
    blind_page,
    blind_section,
    explorer_section,
)
from ksigma.studies.threshold.measure import Item
from ksigma.studies.threshold.overview import opening, overview, summarize
from ksigma.studies.threshold.portrait import Portrait, blind_view
from ksigma.studies.threshold.recording import keep_recording
from ksigma.studies.threshold.settings import ThresholdSettings
from ksigma.studies.threshold.tables import accuracy, caveats, tables


def run_threshold(
    settings: ThresholdSettings | None = None,
    *,
    out: str | Path | None = None,
    workers: Workers = None,
) -> Run:
    """Find each input's analytic and circuit thresholds, and write the run folder.

    An input that cannot be used gets a row with its reason, and the batch goes on.

    Parameters
    ----------
    settings
        The inputs and everything else; by default both idealized circuits on the bundled
        photographs.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    Run
        The finished run. Its table ``results`` has a row for each input.
    """
    settings = (settings or ThresholdSettings()).resolved()
    sources = settings.sources()
    for what, wanted, most in (
        ("a sequence", settings.sequence, MAX_FRAMES),
        ("a blind page", settings.blind, MAX_BLIND_IMAGES),
    ):
        if wanted and len(sources) > most:
            raise InputError(f"{what} takes up to {most} inputs, not {len(sources)}")
    with start_run("threshold", settings, out, (source.path for source in sources)) as run:
        if settings.circuit_names:  # settled here, so that NumPy's target is announced once
            settings = settings.replace(target=resolve_target(settings.target))
        with _compiling(settings, workers) as description:
            items = list(zip(sources, _ks(settings, sources, run, workers), strict=True))
            rows, portraits = measure_batch(settings, items, run, workers, description)

        summary = summarize(rows) | accuracy(rows, settings.circuit_names)
        if settings.circuit_names:
            summary["target"] = settings.target
        sections = [overview(rows, summary), *tables(rows, settings.circuit_names)]
        measured = [index for index, row in enumerate(rows) if row["sigma"] is not None]
        if settings.sequence and measured:
            frames = [sources[index] for index in measured]
            sections.append(adaptation(settings, frames, summary["k"], run))
        if settings.blind and measured:
            sections.append(_blind(settings, [items[index] for index in measured], run, workers))
        sections += _portraits(portraits, len(measured), run)
        failures = len(rows) - summary["ok"]
        first = opening(rows, summary, _sigma_in_words(settings)) + caveats(
            rows, settings.circuit_names
        )
        title = "Saliency thresholds"
        return run.finish(title, rows, summary, sections, opening=first, failures=failures)


@contextmanager
def _compiling(settings: ThresholdSettings, workers: Workers) -> Iterator[str]:
    """Start every missing C++ build at once, and name the work for the progress bar.

    The workers compile their own kernels meanwhile, and then wait on each build's lock. A build
    that fails is tried again by a worker, which reports why.
    """
    here = settings.target == "cpp" and not isinstance(workers, str)
    circuits = settings.circuits().values() if here else ()
    models = [circuit.model() for circuit in circuits if isinstance(circuit, SigmaCircuit)]
    missing = [model for model in models if not is_built(model)]
    with ThreadPoolExecutor() as threads:
        for model in missing:
            threads.submit(cached_build, model)
        yield "Compiling (only this once), then thresholds" if missing else "Thresholds"


def _sigma_in_words(settings: ThresholdSettings) -> str:
    size = "root mean square" if settings.deviation == "rms" else "standard deviation"
    whose = {
        "energy": "the responses of your model" if settings.model else "an image's edge energy",
        "contour": "the contour model's responses",
        "none": "an input's values",
    }
    return f"the {size} of {whose[settings.front_end]}"


def _ks(
    settings: ThresholdSettings, sources: list[Source], run: RunWriter, workers: Workers
) -> list[float]:
    if isinstance(settings.k, float):
        return [settings.k] * len(sources)
    if len(sources) < 2:
        raise InputError("fitting k needs two or more images: each gets the k of the others")
    theory = settings.replace(circuit="none", sequence=False, masks=False, pictured=0)
    items = [(source, DEFAULT_K) for source in sources]
    rows, _ = measure_batch(theory, items, run, workers, "Calibrating k", "calibration")
    return list(map(float, calibrate_k(column(rows, "l2_empirical") / column(rows, "sigma"))))


def _blind(
    settings: ThresholdSettings, items: list[Item], run: RunWriter, workers: Workers
) -> Section:
    views = [v for v in map_items(partial(blind_view, settings), items, workers, "Blind page") if v]
    if not views:
        return Section("Blind page", "There is none: it shows only two-dimensional maps.")
    write_whole(run.folder / "blind.html", blind_page(views))
    return blind_section(len(views), len(items))


def _portraits(portraits: list[Portrait], measured: int, run: RunWriter) -> list[Section]:
    for portrait in portraits:
        run.save_arrays(f"arrays/{portrait.name}", **portrait.arrays)
    if portraits:
        run.save_table("tails", [portrait.tail for portrait in portraits])
    sections = [portrait.section for portrait in portraits]
    if 0 < len(portraits) < measured:
        text = f"{len(portraits)} of the {measured} images follow, spread evenly over the batch."
        sections.insert(0, Section("Examples", text + " The setting `pictured` gives more."))
    if portraits and portraits[0].recording:
        sections = keep_recording(portraits[0].recording, run) + sections
    if views := [portrait.view for portrait in portraits if portrait.view]:
        sections.insert(0, explorer_section(views))
    return sections
