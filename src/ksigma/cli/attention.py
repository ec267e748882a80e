"""``ksigma attention``: the normalization model's figures, a scene, a fit, or a plan."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from ksigma.cli.options import (
    Batch,
    Common,
    Decimal,
    Sheet,
    finish,
    with_common_options,
)

if TYPE_CHECKING:
    from ksigma.runner.runs import Run

C = TypeVar("C", bound=Common)

app = typer.Typer(help="The normalization model of attention.", no_args_is_help=True)

Circuit = Annotated[
    Literal["none", "rate", "spiking", "both"] | None,
    typer.Option(help="The Brian2 circuits to run beside the closed form; by default both."),
]
_COLUMNS = "Columns"


def _column(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="COLUMN", help=text, rich_help_panel=_COLUMNS
    )
    return option


def _with_file(common: C, file: Path | None, example: str) -> C:
    """The options of a command whose config may be given as its argument instead."""
    if (file is None) == (common.config is None):
        raise typer.BadParameter(f"give one TOML file, such as {example}")
    return replace(common, config=file or common.config)


@app.command()
@with_common_options
def figures(
    common: Batch,
    experiment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only these: gain, reduced, orientation, saturation, masking, two_stimuli, "
            "surround, tuning, selection, bayes, hierarchy.",
        ),
    ] = None,
    circuit: Circuit = None,
) -> None:
    """Compute the nine figures of Reynolds & Heeger (2009), and eleven experiments."""
    from ksigma.studies.attention.figures import AttentionFiguresSettings, run_attention_figures

    settings = common.settings(AttentionFiguresSettings, experiments=experiment, circuit=circuit)
    finish(run_attention_figures(settings, out=common.out, workers=common.workers))


@app.command()
@with_common_options
def run(
    common: Common,
    file: Annotated[
        Path | None, typer.Argument(metavar="CONFIG", help="A TOML file with a scene or an image.")
    ] = None,
    circuit: Circuit = None,
) -> None:
    """Run the model on stimuli over space and feature, or on an image."""
    from ksigma.studies.attention.run import AttentionRunSettings, run_attention

    common = _with_file(common, file, "runs/attention_scene.toml")
    settings = common.settings(AttentionRunSettings, circuit=circuit)
    finish(run_attention(settings, out=common.out))


Table = Annotated[Path | None, typer.Argument(metavar="TABLE", help="A CSV, TSV or .xlsx table.")]
Condition = Annotated[str | None, _column("Where attention was; by default 'condition'.")]
Response = Annotated[
    str | None, _column("A rate, a count, or 0 and 1 for trials; by default 'response'.")
]
Trials = Annotated[str | None, _column("Trials, if the response counts correct ones.")]
Duration = Annotated[str | None, _column("Seconds, if the response counts spikes.")]
By = Annotated[list[str] | None, _column("Fit each value apart; give it once a column.")]
Likelihood = Annotated[
    Literal["auto", "binomial", "poisson", "quasi-poisson", "gaussian"] | None,
    typer.Option(help="By default, the one that suits the data."),
]
Chance = Annotated[
    float | None, typer.Option(help="Proportion correct by guessing; by default 0.5.")
]


def _finish_fit(result: "Run", columns: list[str]) -> None:
    """A misfit is said before any number is shown."""
    from ksigma.runner.figures import printable

    if result.summary["misfits"]:
        typer.echo(printable(result.summary["verdict"]) + "\n")
    finish(result, columns)


@app.command()
@with_common_options
def fit(
    common: Batch,
    table: Table = None,
    contrast: Annotated[str | None, _column("Contrast; by default 'contrast'.")] = None,
    condition: Condition = None,
    response: Response = None,
    trials: Trials = None,
    duration: Duration = None,
    by: By = None,
    reference: Annotated[
        str | None,
        typer.Option(help="The unattended condition; needed unless its name leaves no doubt."),
    ] = None,
    likelihood: Likelihood = None,
    chance: Chance = None,
    lapse: Annotated[
        float | None,
        typer.Option(help="Hold the share of choices that are lapses; by default it is fitted."),
    ] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Test for contrast gain, response gain and a baseline shift in firing rates or trials."""
    from ksigma.studies.attention.fit import group_column, run_attention_fit
    from ksigma.studies.attention.table import AttentionFitSettings

    settings = common.settings(
        AttentionFitSettings,
        table=table,
        contrast=contrast,
        condition=condition,
        response=response,
        trials=trials,
        duration=duration,
        by=by,
        reference=reference,
        likelihood=likelihood,
        chance=chance,
        lapse=lapse,
        sheet=sheet,
        decimal=decimal,
    )
    result = run_attention_fit(settings, out=common.out, workers=common.workers)
    columns = [*map(group_column, settings.by), "status", "comparison", "best", "p_fit"]
    _finish_fit(result, [*columns, "verdict"] if settings.by else columns)


@app.command("fit-model")
@with_common_options
def fit_model(
    common: Batch,
    table: Table = None,
    condition: Condition = None,
    response: Response = None,
    trials: Trials = None,
    duration: Duration = None,
    neuron: Annotated[
        list[str] | None, _column("Tells apart neurons or observers that share parameters.")
    ] = None,
    by: By = None,
    likelihood: Likelihood = None,
    chance: Chance = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Fit the full normalization model, with the design and variants that --config gives."""
    from ksigma.studies.attention.model.run import AttentionModelSettings, run_attention_model

    if common.config is None:
        raise typer.BadParameter("describe the design with --config; see runs/attention_model.toml")
    settings = common.settings(
        AttentionModelSettings,
        table=table,
        condition=condition,
        response=response,
        trials=trials,
        duration=duration,
        neuron=neuron,
        by=by,
        likelihood=likelihood,
        chance=chance,
        sheet=sheet,
        decimal=decimal,
    )
    result = run_attention_model(settings, out=common.out, workers=common.workers)
    scores = ["p_fit", "parameters", "excess", "told_apart"]
    _finish_fit(result, ["group", "status", "variant", "best", *scores])


@app.command()
@with_common_options
def plan(
    common: Batch,
    file: Annotated[
        Path | None, typer.Argument(metavar="CONFIG", help="A TOML file with the planned design.")
    ] = None,
    power: Annotated[
        float | None, typer.Option(help="Share of experiments that must succeed; by default 0.9.")
    ] = None,
    simulations: Annotated[
        int | None, typer.Option(help="Experiments at each number of trials; by default 200.")
    ] = None,
) -> None:
    """Simulate an experiment, and say how many trials tell two variants of the model apart."""
    from ksigma.studies.attention.model.plan import AttentionPlanSettings, run_attention_plan

    common = _with_file(common, file, "runs/attention_plan.toml")
    settings = common.settings(AttentionPlanSettings, power=power, simulations=simulations)
    result = run_attention_plan(settings, out=common.out, workers=common.workers)
    finish(
        result, ["trials_per_point", "trials_in_all", "power", "truth_picked"] * bool(result.rows())
    )
