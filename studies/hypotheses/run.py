"""``ksigma study``: every hypothesis, with verdicts."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ksigma.errors import InputError, ParameterError, naming
from ksigma.io.recordings.read import recording_files
from ksigma.io.recordings.recording import Recording
from ksigma.own_code import defined_in
from ksigma.runner.executor import Workers
from ksigma.runner.progress import progress_bar
from ksigma.runner.report import Section
from ksigma.runner.runs import Run, start_run
from ksigma.studies.hypotheses.catalogue import HYPOTHESES
from ksigma.studies.hypotheses.data import StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, Hypothesis, Rule, Verdict
from ksigma.studies.hypotheses.next_steps import with_command
from ksigma.studies.hypotheses.pages import as_row, as_section, opening, overview
from ksigma.studies.hypotheses.settings import StudySettings
from ksigma.studies.hypotheses.verdicts import gather, judge
from ksigma.studies.lateral.training import data_files

__all__ = ["HYPOTHESES", "load_hypotheses", "run_study"]


def run_study(
    settings: StudySettings | None = None,
    *,
    hypotheses: Iterable[Hypothesis] = (),
    out: str | Path | None = None,
    workers: Workers = None,
) -> Run:
    """Test the built-in hypotheses and any further ones, and write the run folder.

    Parameters
    ----------
    settings
        The inputs, the hypotheses to test and their rules; by default all that are not slow, on
        the bundled photographs.
    hypotheses
        Hypotheses of your own, from the decorator `hypothesis` or from `load_hypotheses`.
    out
        The run folder; by default a new one under ``runs/``. An unfinished run resumes.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    Run
        Its rows give each hypothesis's ``verdict``, ``estimate`` and interval. An inconclusive
        one also has ``more_needed`` and the ``command`` that would decide it.
    """
    settings, own = settings or StudySettings(), list(hypotheses)
    tests = _choose(settings, [*HYPOTHESES, *own])
    rules = {tested.name: rule.model_dump() for tested, rule in tests}
    slow = bool(settings.only) if settings.slow is None else settings.slow
    settings = settings.replace(only=tuple(rules), rules=rules, slow=slow)
    sources = settings.sources()
    inputs = [source.path for source in sources] + data_files(settings.lateral.data)
    inputs += [*settings.lateral.runs, *settings.lateral.pictures]
    inputs += [file for path in settings.recordings for file in _recording_files(path)]
    inputs += settings.people.files() if settings.people else []
    inputs += [tested.file for tested in own if tested.file]

    with start_run("study", settings, out, inputs) as run:
        data = StudyData(settings, sources, run, workers)
        # The user's own go first, so that a mistake in one shows before the long measurements.
        in_turn = sorted((tested for tested, _ in tests), key=lambda tested: tested not in own)
        found = {tested.name: _evidence(tested, data) for tested in in_turn}
        shares = sum(isinstance(evidence, Evidence) for evidence in found.values())
        confidence = 1 - settings.error_rate / max(shares, 1)
        judgements = [
            with_command(judge(tested, rule, found[tested.name], confidence), settings, confidence)
            for tested, rule in tests
        ]
        sections = overview(judgements, settings.error_rate, confidence)
        if frames := sum(source.frame is not None for source in sources):
            caution = (
                f"{frames} of the images are frames of stacks, and count as independent. If they "
                "show one scene, the intervals are too narrow and the verdicts do not hold."
            )
            warnings.warn(caution, stacklevel=2)
            sections.insert(0, Section("Caution", caution))
        with progress_bar("Figures", len(judgements)) as advance:
            for judged in judgements:
                sections.append(as_section(judged, confidence))
                advance()
        if data.failures:
            sections.append(Section("Images that were left out", rows=data.failures))
        if data.trimmed:
            sections.append(Section("Parts of images that were left out", rows=data.trimmed))
        counts: Counter[str] = Counter(judged.verdict for judged in judgements)
        summary = {verdict.replace(" ", "_"): counts[verdict] for verdict in get_args(Verdict)}
        return run.finish(
            "A study of the hypotheses",
            list(map(as_row, judgements)),
            {**summary, "confidence": confidence},
            sections,
            opening=opening(judgements, settings, len(sources) - len(data.failures)),
            failures=len(data.failures),
        )


def load_hypotheses(path: str | Path) -> list[Hypothesis]:
    """Run a Python file, and return the hypotheses that it defines.

    Parameters
    ----------
    path
        A file in which functions are decorated with `hypothesis`.

    Returns
    -------
    list of Hypothesis
        Its hypotheses. A study hashes the file with its inputs, so a rerun notices a change.
    """
    found = [x for x in defined_in(path) if isinstance(x, Hypothesis)]
    if not (own := [tested for tested in found if tested not in HYPOTHESES]):
        raise InputError(f"{path} defines no hypothesis; decorate a function with @hypothesis")
    return [replace(tested, file=Path(path).resolve()) for tested in own]


def _recording_files(path: Path) -> list[Path]:
    """What is hashed of a recording: never the raw voltages that may lie beside its spikes."""
    if (path / "run.json").is_file():
        return [path / "run.json", path / "results.csv"]
    return list(recording_files(Recording(file=path)))


def _evidence(tested: Hypothesis, data: StudyData) -> Evidence | str:
    if tested.slow and not data.settings.slow:
        return "a slow claim runs only with `--all`, or when `--only` names it"
    with naming(f"in the hypothesis {tested.name}"):
        return gather(tested, data)


def _choose(settings: StudySettings, known: list[Hypothesis]) -> list[tuple[Hypothesis, Rule]]:
    by_name = {tested.name.lower(): tested for tested in known}
    if len(by_name) < len(known):
        (name, _), *_ = Counter(tested.name.lower() for tested in known).most_common()
        raise ParameterError(f"two hypotheses are called {name}; rename yours")
    changes = {name.lower(): rule for name, rule in settings.rules.items()}
    chosen = dict.fromkeys(name.lower() for name in settings.only) or by_name
    for name in (*chosen, *changes):
        if name not in by_name:
            raise ParameterError(
                f"there is no hypothesis {name!r}. Give the file of one of your own with "
                f"--hypotheses; the known ones are {', '.join(by_name)}"
            )
    tests = []
    for name in chosen:
        with naming(f"rules.{name}"):
            tests.append((by_name[name], by_name[name].rule.replace(**changes.get(name, {}))))
    return tests
