"""``ksigma lateral criticality``: whether the loops bring a network to its critical point."""

from functools import partial
from pathlib import Path

from ksigma.runner.executor import Workers
from ksigma.runner.progress import progress_bar
from ksigma.runner.rows import Row, where
from ksigma.runner.runs import Run, start_run
from ksigma.studies.criticality.checks import check_tools
from ksigma.studies.criticality.measures import CONDITIONS, at_gain, over_loops
from ksigma.studies.criticality.report import describe
from ksigma.studies.criticality.settings import CriticalitySettings
from ksigma.studies.criticality.subjects import CONSTRUCTED, Subject
from ksigma.studies.lateral.training import name_among, trained_files

Point = tuple[Subject, float, str, str, float]
"""A network, its critical gain, the level, the stimulus, and the gain in units of the critical."""


def run_lateral_criticality(
    settings: CriticalitySettings, *, out: str | Path | None = None, workers: Workers = None
) -> Run:
    """Measure how near LC-CNNs come to criticality, and sweep their lateral gain through it.

    Parameters
    ----------
    settings
        The networks, the gains, and how long each is simulated.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    Run
        It has a row for each network. The table ``loops`` has one for each loop, ``sweep`` one for
        each level and gain, and ``checks`` the measurements of systems whose answer is known.
    """
    runs = settings.runs
    subjects = [Subject.stored(each, name_among(each, runs), settings.images) for each in runs]
    inputs = [file for each in runs for file in trained_files(each)]
    with start_run("lateral criticality", settings, out, inputs) as run:
        subjects = subjects or _train(settings)
        subjects.append(subjects[0].constructed(settings.side))
        found = run.map(partial(_follow, settings), subjects, workers, "Loops", name="loops")
        levels = [("rate", "pictures"), ("rate", "noise")]
        levels += [("spiking", "pictures")] * settings.spiking
        points = [
            (subject, own["critical_gain"], level, stimulus, share)
            for subject, own in zip(subjects, found, strict=True)
            if own["critical_gain"]
            for level, stimulus in levels
            for share in sorted(set(settings.gains))
        ]
        sweep = run.map(partial(_measure, settings), points, workers, "Gains", name="sweep")
        loops, checks = [row for own in found for row in own["loops"]], check_tools(settings.seed)
        for name, table in (("loops", loops), ("sweep", sweep), ("checks", checks)):
            run.save_table(name, table)
        pairs = zip(subjects[:-1], found, strict=False)
        rows = [_headline(subject.name, own) for subject, own in pairs]
        opening, sections = describe(settings, rows, loops, sweep, checks)
        summary = {"networks": len(rows), "checks_passed": all(row["passed"] for row in checks)}
        title = "Do lateral connections make the network critical?"
        return run.finish(title, rows, summary, sections, opening=opening)


def _train(settings: CriticalitySettings) -> list[Subject]:
    subjects, recipes = [], dict.fromkeys(settings.recipes)
    with progress_bar("Training", len(recipes)) as advance:
        for recipe in recipes:
            parts = settings.data, settings.architecture.replace(recipe=recipe), settings.schedule
            subjects.append(Subject.trained(*parts, settings.images, settings.seed))
            advance()
    return subjects


def _follow(settings: CriticalitySettings, subject: Subject) -> Row:
    """A network's critical gain, if it has one, and its loops under each condition."""
    if subject.name == CONSTRUCTED and subject.network is subject.untrained:
        return {"critical_gain": 1.0, "loops": []}
    loops = [row for name in CONDITIONS for row in over_loops(subject, name, settings.seed)]
    return {"critical_gain": subject.critical_gain(settings.side, settings.seed), "loops": loops}


def _measure(settings: CriticalitySettings, point: Point) -> Row:
    subject, critical, level, stimulus, share = point
    images, gain = subject.central(stimulus, settings.side), share * critical
    row: Row = {"network": subject.name, "level": level, "stimulus": stimulus}
    row |= {"gain_over_critical": share, "gain": gain}
    if level == "rate":
        return row | at_gain(subject.network, images, gain, settings.rate_time, settings.seed)
    from ksigma.studies.criticality.spiking import spiking_at_gain

    return row | spiking_at_gain(subject.network, images, gain, settings)


def _headline(name: str, found: Row) -> Row:
    loops = where(found["loops"], condition="trained")
    first, last = loops[0], loops[-1]
    row: Row = {
        "network": name,
        "loops": last["loop"],
        "eigenvalue_before": loops[-2]["eigenvalue"],
    }
    for measure in ("eigenvalue", "multiplier"):
        row |= {f"{measure}_first": first[measure], f"{measure}_last": last[measure]}
    return row | {"growth": last["growth"], "critical_gain": found["critical_gain"]}
