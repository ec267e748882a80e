"""``ksigma observers``: people's thresholds against σ, L2 and the circuits of a threshold run."""

from __future__ import annotations

from pathlib import Path

from ksigma.analysis.saliency.guessing import guessing_control
from ksigma.analysis.saliency.observers import LEVEL_NAMES, relate_thresholds
from ksigma.analysis.saliency.published import PERCENTILES
from ksigma.errors import InputError
from ksigma.parameters import InputPath, Seed
from ksigma.runner.executor import Workers
from ksigma.runner.rows import Row, column
from ksigma.runner.runs import Run, open_run, start_run
from ksigma.studies.observers.choices import ChoiceTables, read_choices
from ksigma.studies.observers.report import (
    agreement_section,
    guessing_section,
    opening,
    people_section,
)


class ObserverSettings(ChoiceTables):
    """The settings of `run_observers`, beside those of `ChoiceTables`.

    Attributes
    ----------
    run
        The folder of a threshold run on the same images.
    simulated
        Say in the report that the choices are not people's.
    seed
        Seeds the shuffles and the random choosers.
    """

    run: InputPath
    simulated: bool = False
    seed: Seed = 0


def run_observers(
    settings: ObserverSettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Relate the thresholds that people chose to the σ, L2 and θ of a threshold run.

    Parameters
    ----------
    settings
        The threshold run, and the tables of people's choices.
    out
        The run folder; by default a new one under ``runs/``.
    workers
        Not used, since the analysis is quick. Every study takes it.

    Returns
    -------
    Run
        ``results.csv`` has a row for each predictor, ``images.csv`` the consensus for each image,
        and ``observers.csv`` each observer's factor on it. If people chose among percentile
        maps, ``guessing.csv`` compares them with people who choose at random.
    """
    measured = open_run(settings.run)
    if measured.manifest["command"] != "threshold" or not measured.finished:
        raise InputError(f"{settings.run} is not a finished run of ksigma threshold")
    images = measured.rows()
    sources, sigma = [row["source"] for row in images], column(images, "sigma")
    choices = read_choices(settings, sources, sigma)
    predictors = {name: column(images, name) for name in LEVEL_NAMES}
    fit = relate_thresholds(choices.thresholds, sigma, predictors, rng=settings.seed)

    seen = choices.answers > 0
    consensus = [
        {"source": source, "threshold": fit.consensus[i], "observers": seen[i].sum()}
        | {name: fit.predictors[name][i] for name in fit.agreements}
        for i, source in enumerate(sources)
        if seen[i].any()
    ]
    people: list[Row] = [
        {"observer": name, "images": count, "factor": factor}
        for name, count, factor in zip(choices.observers, seen.sum(0), fit.offsets, strict=True)
    ]
    summary = {
        "simulated": settings.simulated,
        "protocol": "slider" if choices.offered is None else "percentile",
        "images": len(consensus),
        "observers": len(people),
        "choices": choices.used,
        "skipped": choices.skipped,
        "repeated": choices.repeated,
    } | fit.as_row()
    guessing = []
    if choices.offered is not None and choices.picked is not None:
        guessing = guessing_control(
            fit, choices.answers, choices.offered, choices.picked, rng=settings.seed
        )
        for person, counts in zip(people, choices.picked.tolist(), strict=True):
            person |= {f"chose_{p}": count for p, count in zip(PERCENTILES, counts, strict=True)}

    who = "Simulated observers'" if settings.simulated else "People's"
    sections = [
        agreement_section(fit, f"{who} thresholds"),
        *([guessing_section(guessing)] if guessing else []),
        people_section(people),
    ]
    inputs = [measured.folder / "results.csv", *settings.files()]
    with start_run("observers", settings, out, inputs) as run:
        run.save_table("images", consensus)
        run.save_table("observers", people)
        if guessing:
            run.save_table("guessing", guessing)
        title, first = (
            f"{who} thresholds against the theory",
            opening(fit, sources, summary, guessing),
        )
        return run.finish(title, fit.rows(), summary, sections, opening=first)
