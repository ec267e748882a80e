"""``ksigma boundaries``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ksigma.cli.options import (
    Batch,
    KeepBorder,
    Variable,
    finish,
    with_common_options,
)


@with_common_options
def boundaries(
    common: Batch,
    images: Annotated[
        Path | None, typer.Argument(metavar="IMAGES", help="An image, or a folder of them.")
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Argument(metavar="TRUTH", help="BSDS500 .mat files or masks, named like the images."),
    ] = None,
    maps: Annotated[
        bool | None, typer.Option("--maps", help="IMAGES are ready contour maps, bright on dark.")
    ] = None,
    detector: Annotated[
        Literal["contour", "canny", "energy"] | None,
        typer.Option(help="What finds the contours; by default the contour model."),
    ] = None,
    thresholds: Annotated[int | None, typer.Option(help="How many; by default 99.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The farthest match; by default 0.0075 of the diagonal.")
    ] = None,
    k: Annotated[
        float | None,
        typer.Option("--k", help="θ = kσ: by default 3 for the contour model, else 1."),
    ] = None,
    pictured: Annotated[int | None, typer.Option(help="Images shown; by default 5.")] = None,
    keep_border: KeepBorder = None,
    variable: Variable = None,
) -> None:
    """Score salient contours against people's boundaries, and compare threshold rules."""
    from ksigma.studies.boundaries.run import BoundarySettings, run_boundaries

    settings = common.settings(
        BoundarySettings,
        images=images,
        truth=truth,
        maps=maps,
        detector=detector,
        thresholds=thresholds,
        tolerance=tolerance,
        k=k,
        pictured=pictured,
        variable=variable,
        keep_border=keep_border,
    )
    run = run_boundaries(settings, out=common.out, workers=common.workers)
    finish(run, ["source", "best_threshold", "best_f", "theta", "f"])
