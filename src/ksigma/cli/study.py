"""``ksigma study``, ``ksigma sweep`` and ``ksigma rerun``."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ksigma.cli.options import (
    Batch,
    Code,
    Column,
    FrontEnd,
    Inputs,
    Jobs,
    KeepBorder,
    Out,
    Scheduler,
    Variable,
    finish,
    plain_console,
    settings_from,
    with_common_options,
)

if TYPE_CHECKING:
    from ksigma.runner.runs import Run

_COLOURS = {
    "supported": "green",
    "not supported": "red",
    "inconclusive": "yellow",
    "not tested": "dim",
}


Hypotheses = Annotated[
    Path | None, typer.Option(metavar="FILE.py", help="Run this file, and test its hypotheses too.")
]


@with_common_options
def study(
    common: Batch,
    inputs: Inputs = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Test just this hypothesis; repeatable."),
    ] = None,
    everything: Annotated[
        bool | None, typer.Option("--all", help="Test the slow claims too.")
    ] = None,
    hypotheses: Hypotheses = None,
    front_end: FrontEnd = None,
    keep_border: KeepBorder = None,
    people: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="TABLE", help="Thresholds that people chose; by default the paper's 31."
        ),
    ] = None,
    recording: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A recording, or a run of ksigma spikes; repeatable."),
    ] = None,
    trained: Annotated[
        list[Path] | None,
        typer.Option(metavar="RUN", help="Use this trained LC-CNN, and train none; repeatable."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Draws of noise; by default 20.")] = None,
    scenes: Annotated[int | None, typer.Option(help="Scenes for attention; by default 5.")] = None,
    networks: Annotated[int | None, typer.Option(help="LC-CNNs to train; by default 20.")] = None,
    error_rate: Annotated[
        float | None, typer.Option(help="The chance of any wrong verdict; by default 0.05.")
    ] = None,
    variable: Variable = None,
    column: Column = None,
) -> None:
    """Test every hypothesis, and give each a verdict."""
    from ksigma.studies import StudySettings, load_hypotheses, run_study

    settings = common.settings(
        StudySettings,
        inputs=inputs,
        only=only,
        slow=everything,
        front_end=front_end,
        keep_border=keep_border,
        people={"tables": people},
        recordings=recording,
        lateral={"runs": trained, "seeds": networks},
        seeds=seeds,
        scenes=scenes,
        error_rate=error_rate,
        variable=variable,
        column=column,
    )
    own = load_hypotheses(hypotheses) if hypotheses else []
    run = run_study(settings, hypotheses=own, out=common.out, workers=common.workers)
    _print_verdicts(run)
    finish(run)


def _print_verdicts(run: "Run") -> None:
    """Every claim, however many there are; then what to do about the open ones."""
    from rich.table import Table
    from rich.text import Text

    from ksigma.runner.figures import printable
    from ksigma.runner.report import display

    console, rows = plain_console(), run.rows()
    columns = "estimate", "ci_low", "ci_high", "rule"
    table = Table("hypothesis", "verdict", *columns, box=None, pad_edge=False)
    for row in rows:
        verdict = Text(row["verdict"], _COLOURS[row["verdict"]])
        table.add_row(printable(row["hypothesis"]), verdict, *(display(row[n]) for n in columns))
    console.print(table)
    untested = defaultdict(list)
    for row in rows:
        if row["verdict"] == "not tested":
            untested[row["reason"]].append(row["hypothesis"])
        elif row["reason"]:
            console.print(
                "\n" + printable(f"{row['hypothesis']} is inconclusive: {row['reason']}.")
            )
            if row["command"]:
                console.print(printable(f"    {row['command']}"), soft_wrap=True)
    for reason, names in untested.items():
        console.print("\n" + printable(f"Not tested ({', '.join(names)}): {reason}."))
    console.print()


def sweep(
    config: Annotated[Path, typer.Argument(help="A TOML file with a command and a grid.")],
    code: Code = None,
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
    code: Code = None,
    hypotheses: Hypotheses = None,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Repeat a run with the same settings and inputs."""
    from ksigma import studies

    own = studies.load_hypotheses(hypotheses) if hypotheses else []
    finish(studies.rerun(run, hypotheses=own, out=out, workers=scheduler or jobs))
