"""``ksigma study``, ``ksigma sweep`` and ``ksigma rerun``."""

from pathlib import Path
from typing import Annotated

import typer

from ksigma.cli.options import Config, Jobs, Out, Scheduler, Seed, Variable, finish, settings_from

Hypotheses = Annotated[
    Path | None, typer.Option(metavar="FILE.py", help="Run this file, and test its hypotheses too.")
]


def study(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...", help="Images or folders; by default the bundled ones."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Test just this hypothesis; repeatable."),
    ] = None,
    hypotheses: Hypotheses = None,
    people: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="Thresholds that people chose.")
    ] = None,
    variable: Variable = None,
    out: Out = None,
    seed: Seed = None,
    config: Config = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Test every hypothesis, and give each a verdict."""
    from ksigma.studies import StudySettings, load_hypotheses, run_study

    settings = settings_from(
        StudySettings,
        config,
        inputs=inputs,
        only=only,
        people={"tables": people},
        variable=variable,
        seed=seed,
    )
    own = load_hypotheses(hypotheses) if hypotheses else []
    run = run_study(settings, hypotheses=own, out=out, workers=scheduler or jobs)
    finish(run, ["hypothesis", "verdict", "estimate", "ci_low", "ci_high", "rule"])


def sweep(
    config: Annotated[Path, typer.Argument(help="A TOML file with a command and a grid.")],
    out: Out = None,
    seed: Annotated[int | None, typer.Option(help="Use this one seed in place of `seeds`.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run any command over a grid of settings and seeds."""
    from ksigma.studies import SweepSettings, run_sweep

    settings = settings_from(SweepSettings, config, seeds=None if seed is None else [seed])
    run = run_sweep(settings, out=out, workers=scheduler or jobs)
    finish(run, [*settings.grid, "seed", *settings.plot, "status"])


def rerun(
    run: Annotated[Path, typer.Argument(help="A run folder, or its run.json.")],
    hypotheses: Hypotheses = None,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Repeat a run with the same settings and inputs."""
    from ksigma import studies

    own = studies.load_hypotheses(hypotheses) if hypotheses else []
    finish(studies.rerun(run, hypotheses=own, out=out, workers=scheduler or jobs))
