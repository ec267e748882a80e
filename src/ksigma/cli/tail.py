"""``ksigma tail``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ksigma.cli.options import (
    Column,
    Common,
    Decimal,
    Header,
    KeepBorder,
    Sheet,
    Variable,
    finish,
    with_common_options,
)


@with_common_options
def tail(
    common: Common,
    file: Annotated[Path | None, typer.Argument(help="A table, an array or a picture.")] = None,
    column: Column = None,
    discrete: Annotated[
        bool | None,
        typer.Option("--discrete/--continuous", help="By default, discrete for values on a grid."),
    ] = None,
    xmin: Annotated[float | None, typer.Option(help="Where the law starts; else searched.")] = None,
    xmax: Annotated[float | None, typer.Option(help="Where the law ends.")] = None,
    resamples: Annotated[
        int | None, typer.Option(help="By default 1,000; 200 past 200,000 values.")
    ] = None,
    block: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto|none",
            help="The length of the blocks to resample; by default measured. With none, "
            "values are taken as independent.",
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="A column of labels, such as neurons, to resample whole.")
    ] = None,
    front_end: Annotated[
        Literal["energy", "none"] | None,
        typer.Option(help="By default, V1 energy for a picture and none for an array."),
    ] = None,
    variable: Variable = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    header: Header = None,
    keep_border: KeepBorder = None,
) -> None:
    """Test whether a tail is heavy, and whether it is a power law."""
    from ksigma.studies import TailSettings, run_tail

    settings = common.settings(
        TailSettings,
        file=file,
        column=column,
        discrete=discrete,
        xmin=xmin,
        xmax=xmax,
        resamples=resamples,
        block=block,
        group=group,
        front_end=front_end,
        variable=variable,
        sheet=sheet,
        decimal=decimal,
        header=header,
        keep_border=keep_border,
    )
    finish(run_tail(settings, out=common.out))
