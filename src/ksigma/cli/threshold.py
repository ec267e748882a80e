"""``ksigma threshold``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ksigma.cli.options import (
    Batch,
    Column,
    Header,
    KeepBorder,
    Linearize,
    Masks,
    Variable,
    finish,
    with_common_options,
)


@with_common_options
def threshold(
    common: Batch,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Images, folders or arrays; by default the bundled photographs.",
        ),
    ] = None,
    circuit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A circuit to run beside the theory: rate, spiking, feedforward or cortical. "
            "Repeat it for several, or give all or none. By default both of the first two.",
        ),
    ] = None,
    k: Annotated[
        str | None,
        typer.Option("--k", metavar="K", help="θ = kσ: by default 1; 'fit' calibrates it to L2."),
    ] = None,
    deviation: Annotated[
        Literal["rms", "centred"] | None, typer.Option(help="Which σ; by default rms.")
    ] = None,
    front_end: Annotated[
        Literal["energy", "contour", "none"] | None,
        typer.Option(help="By default V1 energy; 'none' takes the inputs as responses."),
    ] = None,
    pooling: Annotated[
        Literal["sum", "vector", "amplitude"] | None,
        typer.Option(help="How orientations combine; by default sum."),
    ] = None,
    linearize: Linearize = None,
    keep_border: KeepBorder = None,
    sequence: Annotated[
        bool | None,
        typer.Option("--sequence", help="Also show the inputs in turn, to watch θ adapt."),
    ] = None,
    masks: Masks = None,
    blind: Annotated[
        bool | None,
        typer.Option("--blind", help="Write blind.html, to collect people's thresholds."),
    ] = None,
    pictured: Annotated[
        int | None, typer.Option(help="The most images that get a figure; by default 12.")
    ] = None,
    variable: Variable = None,
    column: Column = None,
    header: Header = None,
) -> None:
    """Analytic and circuit saliency thresholds of images."""
    from ksigma.studies import ThresholdSettings, run_threshold

    settings = common.settings(
        ThresholdSettings,
        inputs=inputs,
        circuit=circuit[0] if circuit and len(circuit) == 1 else circuit,
        k=k,
        deviation=deviation,
        front_end=front_end,
        filters={"pooling": pooling},
        linearize=linearize,
        keep_border=keep_border,
        sequence=sequence,
        masks=masks,
        blind=blind,
        pictured=pictured,
        variable=variable,
        column=column,
        header=header,
    )
    run = run_threshold(settings, out=common.out, workers=common.workers)
    circuits = [f"theta_{name}" for name in settings.circuit_names]
    finish(run, ["source", "sigma", "theta", *circuits, "l2_empirical", "l2_lambert", "status"])
