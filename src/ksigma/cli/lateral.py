"""``ksigma lateral``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ksigma.cli.options import (
    Batch,
    Common,
    KeepBorder,
    finish,
    path_not_empty,
    with_common_options,
)

app = typer.Typer(
    help="A CNN with lateral connections, and its rate network.", no_args_is_help=True
)

DataPath = Annotated[
    Path | None,
    typer.Argument(
        metavar="[DATA]",
        parser=path_not_empty,
        help="Class folders, CIFAR-10 or MNIST, or an archive of them; by default patches of the "
        "bundled photographs.",
    ),
]
Loops = Annotated[int | None, typer.Option(help="Loops that gradients pass; by default 4.")]
Channels = Annotated[int | None, typer.Option(help="Feature maps; by default 16.")]
Epochs = Annotated[int | None, typer.Option(help="Passes over the training images; by default 3.")]
Size = Annotated[int | None, typer.Option(help="Crop and scale images to this many pixels a side.")]
Dale = Annotated[
    bool | None,
    typer.Option("--dale/--no-dale", help="Each channel only excites or only inhibits."),
]
Colour = Annotated[
    bool | None, typer.Option("--colour/--grey", help="Keep colour; by default grey.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, typer.Option(help="By default CUDA, if there is any.")
]
Pictures = Annotated[
    list[Path] | None,
    typer.Option("--picture", metavar="PATH", help="An image or folder of any size; repeatable."),
]


@app.command()
@with_common_options
def train(
    common: Common,
    data: DataPath = None,
    preset: Annotated[
        Literal["paper", "paper-activity"] | None,
        typer.Option(
            help="The network and training of the paper's Figure 3, with its L1 penalty on the "
            "weights or on the activity. Other options and the config override it."
        ),
    ] = None,
    recipe: Annotated[
        Literal["stable", "published", "feedforward"] | None,
        typer.Option(help="By default stable, which settles in continuous time."),
    ] = None,
    loops: Loops = None,
    channels: Channels = None,
    hidden: Annotated[
        int | None, typer.Option(help="Channels of a second read-out stage; by default none.")
    ] = None,
    dale: Dale = None,
    prefilter: Annotated[
        bool | None,
        typer.Option("--prefilter/--no-prefilter", help="The DoG prefilter; by default off."),
    ] = None,
    colour: Colour = None,
    size: Size = None,
    epochs: Epochs = None,
    mirror: Annotated[
        bool | None, typer.Option("--mirror", help="Flip half the training images.")
    ] = None,
    baselines: Annotated[
        bool | None, typer.Option("--baselines", help="Also train Loop-0 and a feed-forward net.")
    ] = None,
    device: Device = None,
) -> None:
    """Train an LC-CNN in torch."""
    from ksigma.studies.lateral.training import LateralTrainSettings, run_lateral_train

    settings = common.settings(
        LateralTrainSettings,
        data={"path": data, "colour": colour, "size": size},
        architecture={
            "recipe": recipe,
            "loops": loops,
            "channels": channels,
            "hidden": hidden,
            "dale": dale,
            "prefilter": prefilter,
        },
        schedule={"epochs": epochs, "mirror": mirror, "device": device},
        preset=preset,
        baselines=baselines,
    )
    run = run_lateral_train(settings, out=common.out)
    finish(run, ["network", "parameters", "validation_accuracy", "test_accuracy"])


@app.command("map")
@with_common_options
def map_network(
    common: Common,
    run: Annotated[
        Path | None, typer.Argument(metavar="RUN", help="A folder of ksigma lateral train.")
    ] = None,
    images: Annotated[int | None, typer.Option(help="Test images to show; by default 200.")] = None,
    explicit: Annotated[
        int | None,
        typer.Option(help="How many run in Brian2, by default 4; the rest run by convolution."),
    ] = None,
    pictures: Pictures = None,
    keep_border: KeepBorder = None,
    tau: Annotated[float | None, typer.Option(help="In seconds; by default 0.01.")] = None,
    tau_inhibitory: Annotated[
        float | None, typer.Option(help="Under Dale's law, in seconds; by default tau.")
    ] = None,
    dt: Annotated[float | None, typer.Option(help="In seconds; by default tau/2.")] = None,
    duration: Annotated[
        float | None, typer.Option(help="The most seconds an image is shown; by default 2.")
    ] = None,
    scale: Annotated[float | None, typer.Option(help="A factor on the lateral weights.")] = None,
    lesion: Annotated[
        float | None, typer.Option(help="The share of lateral weights to cut at random.")
    ] = None,
    lesion_channel: Annotated[
        list[int] | None, typer.Option(help="Cut this channel's outgoing synapses; repeatable.")
    ] = None,
    export: Annotated[
        Literal["npz", "mtx", "none"] | None,
        typer.Option(help="The weight matrix for SciPy (the default), or as Matrix Market."),
    ] = None,
) -> None:
    """Run a trained LC-CNN as a Brian2 rate network."""
    from ksigma.studies.lateral.mapping import LateralMapSettings, run_lateral_map

    settings = common.settings(
        LateralMapSettings,
        run=run,
        images=images,
        explicit_images=explicit,
        pictures=pictures,
        keep_border=keep_border,
        dynamics={"tau": tau, "tau_inhibitory": tau_inhibitory, "dt": dt, "duration": duration},
        lesion={"scale": scale, "fraction": lesion, "channels": lesion_channel},
        export=export,
    )
    finish(run_lateral_map(settings, out=common.out))


@app.command()
@with_common_options
def experiment(
    common: Batch,
    data: DataPath = None,
    trained: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="RUN", help="Measure this trained network, and train none; repeatable."
        ),
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="How many seeds; by default 3.")] = None,
    recipe: Annotated[
        Literal["stable", "published"] | None, typer.Option(help="By default stable.")
    ] = None,
    loops: Loops = None,
    channels: Channels = None,
    dale: Dale = None,
    colour: Colour = None,
    size: Size = None,
    epochs: Epochs = None,
    device: Device = None,
    images: Annotated[int | None, typer.Option(help="Images to measure on; by default 64.")] = None,
    pictures: Pictures = None,
    keep_border: KeepBorder = None,
    crop: Annotated[
        int | None, typer.Option(help="The side of each picture's central square; by default 128.")
    ] = None,
) -> None:
    """Test whether loops make activity heavy-tailed."""
    from ksigma.studies.lateral.experiment import LateralExperimentSettings
    from ksigma.studies.lateral.experiment_report import run_lateral_experiment

    settings = common.settings(
        LateralExperimentSettings,
        data={"path": data, "colour": colour, "size": size},
        runs=trained,
        seeds=seeds,
        architecture={"recipe": recipe, "loops": loops, "channels": channels, "dale": dale},
        schedule={"epochs": epochs, "device": device},
        images=images,
        pictures=pictures,
        keep_border=keep_border,
        crop=crop,
    )
    finish(run_lateral_experiment(settings, out=common.out, workers=common.workers))
