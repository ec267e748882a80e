"""``ksigma simulate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksigma.cli.options import (
    Batch,
    KeepBorder,
    Linearize,
    Masks,
    Variable,
    finish,
    path_not_empty,
    with_common_options,
)

if TYPE_CHECKING:
    from ksigma.circuits.model import V1

_ORDER = ("energy", "lateral", "attention", "threshold")


def _stage(*names: str, **option: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Stages", **option)


@with_common_options
def simulate(
    common: Batch,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...",
            parser=path_not_empty,
            help="Pictures, movies or folders; by default the bundled photographs and a movie.",
        ),
    ] = None,
    level: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="formula, rate or spiking; repeatable. By default all."),
    ] = None,
    fps: Annotated[
        float | None, typer.Option(help="Play each stack or folder as a movie at this rate.")
    ] = None,
    frames: Annotated[int | None, typer.Option(help="The most frames of each movie.")] = None,
    duration: Annotated[
        float | None, typer.Option(help="Seconds for which a picture is shown; by default 0.4.")
    ] = None,
    eye_movements: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Make each picture a movie of eye movements."),
    ] = None,
    scale: Annotated[
        list[float] | None, _stage(help="Enlarge the filters by this factor; repeatable.")
    ] = None,
    lateral: Annotated[bool | None, _stage("--lateral", help="Add an association field.")] = None,
    network: Annotated[
        Path | None, _stage(metavar="RUN", help="Use this trained LC-CNN in place of the filters.")
    ] = None,
    normalize: Annotated[
        bool | None, _stage("--normalize", help="Add divisive normalization.")
    ] = None,
    attend: Annotated[
        tuple[float, float] | None, _stage(metavar="X Y", help="Attend to this column and row.")
    ] = None,
    attend_orientation: Annotated[
        float | None, _stage(metavar="DEGREES", help="Attend to this one; 0 is vertical edges.")
    ] = None,
    k: Annotated[float | None, _stage("--k", help="θ = kσ; by default 1.")] = None,
    pool_width: Annotated[
        float | None, _stage(metavar="PIXELS", help="Take σ locally, over a Gaussian this wide.")
    ] = None,
    linearize: Linearize = None,
    keep_border: KeepBorder = None,
    masks: Masks = None,
    pictured: Annotated[
        int | None, typer.Option(help="The most inputs that get figures; by default 3.")
    ] = None,
    variable: Variable = None,
) -> None:
    """Run one V1 model on pictures and movies, as a formula, in rates and in spikes."""
    from ksigma.studies import SimulateSettings, run_simulate

    settings = common.settings(
        SimulateSettings,
        inputs=inputs,
        levels=level and [name.lower() for name in level],
        fps=fps,
        frames=frames,
        duration=duration,
        eye_movements={"duration": eye_movements},
        linearize=linearize,
        keep_border=keep_border,
        masks=masks,
        pictured=pictured,
        variable=variable,
    )
    x, y = attend or (None, None)
    attended = attend or attend_orientation is not None
    changes: dict[str, dict[str, Any]] = {
        "energy": {"scales": scale or None},
        "lateral": {"network": network},
        "attention": {
            "attention": [{"x": x, "y": y, "theta": attend_orientation}] if attended else None
        },
        "threshold": {"k": k, "pool_width": pool_width},
    }
    model = _changed(settings.model, changes, {"lateral": lateral, "attention": normalize})
    run = run_simulate(settings.replace(model=model), out=common.out, workers=common.workers)
    finish(run, ["source", "level", "frame", "theta", "theta_formula", "iou", "status"])


def _changed(
    model: "V1", changes: dict[str, dict[str, Any]], wanted: dict[str, bool | None]
) -> "V1":
    """The model with the options laid over it. A stage that it lacks is put in its usual place."""
    stages: list[Any] = list(model.stages)
    names = [stage.name for stage in stages]
    for kind, options in changes.items():
        given = {name: value for name, value in options.items() if value is not None}
        if kind in names:
            stages[names.index(kind)] = stages[names.index(kind)].replace(**given)
        elif given or wanted.get(kind):
            later = (n for n, name in enumerate(names) if name in _ORDER[_ORDER.index(kind) :])
            place = next(later, len(names)) if kind != "energy" else 0
            stages.insert(place, {"kind": kind, **given})
            names.insert(place, kind)
    if changes["lateral"]["network"] and "energy" in names:
        if changes["energy"]["scales"]:
            raise typer.BadParameter("a trained network has its own filters; leave out --scale")
        del stages[names.index("energy")]
    return model.replace(stages=stages)
