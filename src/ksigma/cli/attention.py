"""``ksigma attention``: the normalization model's figures, a scene of your own, or a fit."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ksigma.cli.options import Config, Jobs, Out, Scheduler, Seed, finish, settings_from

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


@app.command()
def figures(
    experiment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only these: gain, reduced, orientation, saturation, masking, two_stimuli, "
            "surround, tuning, selection, bayes, hierarchy.",
        ),
    ] = None,
    circuit: Circuit = None,
    out: Out = None,
    seed: Seed = None,
    config: Config = None,
    jobs: Jobs = None,
) -> None:
    """Compute the nine figures of Reynolds & Heeger (2009), and eleven experiments."""
    from ksigma.studies.attention.figures import AttentionFiguresSettings, run_attention_figures

    settings = settings_from(
        AttentionFiguresSettings, config, experiments=experiment, circuit=circuit, seed=seed
    )
    finish(run_attention_figures(settings, out=out, workers=jobs))


@app.command()
def run(
    file: Annotated[
        Path | None, typer.Argument(metavar="CONFIG", help="A TOML file with a scene or an image.")
    ] = None,
    circuit: Circuit = None,
    out: Out = None,
    seed: Seed = None,
    config: Config = None,
) -> None:
    """Run the model on stimuli over space and feature, or on an image."""
    from ksigma.studies.attention.run import AttentionRunSettings, run_attention

    if (file is None) == (config is None):
        raise typer.BadParameter("give one TOML file, such as runs/attention_scene.toml")
    settings = settings_from(AttentionRunSettings, file or config, circuit=circuit, seed=seed)
    finish(run_attention(settings, out=out))


@app.command()
def fit(
    table: Annotated[
        Path | None, typer.Argument(metavar="TABLE", help="A CSV, TSV or .xlsx table.")
    ] = None,
    contrast: Annotated[str | None, _column("Contrast; by default 'contrast'.")] = None,
    condition: Annotated[
        str | None, _column("Where attention was; by default 'condition'.")
    ] = None,
    response: Annotated[
        str | None, _column("A rate, a count, or 0 and 1 for trials; by default 'response'.")
    ] = None,
    trials: Annotated[str | None, _column("Trials, if the response counts correct ones.")] = None,
    duration: Annotated[str | None, _column("Seconds, if the response counts spikes.")] = None,
    by: Annotated[list[str] | None, _column("Fit each value apart; give it once a column.")] = None,
    reference: Annotated[
        str | None,
        typer.Option(help="The unattended condition; by default a usual name, or the first."),
    ] = None,
    likelihood: Annotated[
        Literal["auto", "binomial", "poisson", "quasi-poisson", "gaussian"] | None,
        typer.Option(help="By default, the one that suits the data."),
    ] = None,
    chance: Annotated[
        float | None, typer.Option(help="Proportion correct by guessing; by default 0.5.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark, if it is in doubt.")
    ] = None,
    out: Out = None,
    seed: Seed = None,
    config: Config = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit contrast gain, response gain, both and neither to firing rates or trials."""
    from ksigma.studies.attention.fit import group_column, run_attention_fit
    from ksigma.studies.attention.table import AttentionFitSettings

    settings = settings_from(
        AttentionFitSettings,
        config,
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
        sheet=sheet,
        decimal=decimal,
        seed=seed,
    )
    gains = ["contrast_gain", "response_gain", "p_any_gain"]
    result = run_attention_fit(settings, out=out, workers=scheduler or jobs)
    finish(result, [*map(group_column, settings.by), "status", "condition", "best", *gains])
