"""``ksigma observers``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ksigma.cli.options import (
    Common,
    Decimal,
    Sheet,
    finish,
    with_common_options,
)


@with_common_options
def observers(
    common: Common,
    run: Annotated[
        Path | None, typer.Argument(metavar="RUN", help="The folder of a threshold run.")
    ] = None,
    tables: Annotated[
        list[Path] | None,
        typer.Argument(metavar="TABLE...", help="CSV files from its blind page, or your own."),
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Image names; by default 'source'.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="By default 'threshold'; repeat it for one a person."),
    ] = None,
    observer: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="By default 'observer', or the file.")
    ] = None,
    protocol: Annotated[
        Literal["slider", "percentile"] | None,
        typer.Option(help="Which task's answers to use, if the tables hold both."),
    ] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    simulated: Annotated[
        bool | None, typer.Option("--simulated", help="Label the choices as simulated.")
    ] = None,
) -> None:
    """Relate the thresholds that people chose to σ, L2 and the circuits' θ."""
    from ksigma.studies.observers.run import ObserverSettings, run_observers

    settings = common.settings(
        ObserverSettings,
        run=run,
        tables=tables,
        image=image,
        threshold=threshold,
        observer=observer,
        protocol=protocol,
        sheet=sheet,
        decimal=decimal,
        simulated=simulated,
    )
    numbers = "images", "ratio", "correlation", "shuffled", "partial", "partial_low", "partial_high"
    finish(run_observers(settings, out=common.out), ["predictor", *numbers])
