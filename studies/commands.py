"""Every command by name, so that a run can be repeated or swept from its settings alone."""

from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from ksigma.errors import ParameterError
from ksigma.own_code import load_code
from ksigma.parameters import Parameters
from ksigma.runner.executor import Workers
from ksigma.runner.runs import Run, open_run, repeating
from ksigma.studies.migrations import upgraded

__all__ = ["Run", "find_command", "load_code", "open_run", "rerun"]

_COMMANDS = {
    "simulate": ("SimulateSettings", "run_simulate"),
    "threshold": ("ThresholdSettings", "run_threshold"),
    "spikes": ("SpikesSettings", "run_spikes"),
    "tail": ("TailSettings", "run_tail"),
    "attention figures": ("AttentionFiguresSettings", "run_attention_figures"),
    "attention run": ("AttentionRunSettings", "run_attention"),
    "attention fit": ("AttentionFitSettings", "run_attention_fit"),
    "attention fit-model": ("AttentionModelSettings", "run_attention_model"),
    "attention plan": ("AttentionPlanSettings", "run_attention_plan"),
    "lateral train": ("LateralTrainSettings", "run_lateral_train"),
    "lateral map": ("LateralMapSettings", "run_lateral_map"),
    "lateral experiment": ("LateralExperimentSettings", "run_lateral_experiment"),
    "lateral criticality": ("CriticalitySettings", "run_lateral_criticality"),
    "boundaries": ("BoundarySettings", "run_boundaries"),
    "observers": ("ObserverSettings", "run_observers"),
    "replicate": ("ReplicateSettings", "run_replicate"),
    "study": ("StudySettings", "run_study"),
    "sweep": ("SweepSettings", "run_sweep"),
}


def find_command(name: str) -> tuple[type[Parameters], Callable[..., Run]]:
    """A command's class of settings, and the function that runs it."""
    if name.lower() not in _COMMANDS:
        raise ParameterError(f"there is no command {name!r}; choose from {', '.join(_COMMANDS)}")
    kind, function = (getattr(import_module("ksigma.studies"), x) for x in _COMMANDS[name.lower()])
    return kind, function


def rerun(
    run: str | Path,
    *,
    hypotheses: Iterable[Any] = (),
    out: str | Path | None = None,
    workers: Workers = None,
) -> Run:
    """Repeat a run, provided that its inputs are unchanged.

    A ``run.json`` never names code to run. If the run used stages, front ends or other classes
    of your own, define them first, or call `load_code` on their file. The rerun is refused if
    their code has changed.

    Parameters
    ----------
    run
        The run's folder, or its ``run.json``.
    hypotheses
        The hypotheses of your own that a study had.
    out
        The new run folder. If it is an unfinished run's own folder, that run resumes.
    workers
        A number of processes (by default one per core), or a Dask scheduler's address.

    Returns
    -------
    Run
        The new run.
    """
    earlier, hypotheses = open_run(run), list(hypotheses)
    earlier = Run(earlier.folder, upgraded(earlier.manifest, hypotheses))
    command, settings = earlier.manifest["command"], earlier.manifest["settings"]
    kind, function = find_command(command)
    extras = {"hypotheses": hypotheses} if command == "study" else {}
    with repeating(earlier):
        return function(kind.from_dict(settings), out=out, workers=workers, **extras)
