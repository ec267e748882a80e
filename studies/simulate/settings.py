"""Everything that decides a simulation, and how its inputs become signals."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ksigma.circuits.engine import Target
from ksigma.circuits.model import V1
from ksigma.circuits.stage import Level
from ksigma.errors import InputError, ParameterError
from ksigma.io.image_files import IMAGE_SUFFIXES
from ksigma.io.movies import VIDEO_SUFFIXES, frame_files, read_movie
from ksigma.io.sources import Source, bundled_photographs, find_files, find_images
from ksigma.parameters import Count, InputPath, Parameters, Positive, Seed
from ksigma.signals import COLOUR, LUMINANCE, PICTURE_TIME, Channels, Signal, channels_first
from ksigma.stimuli.movies import EyeMovements, eye_movements

_BUNDLED_MOVIE = EyeMovements(window=(107, 160))  # as large as the spiking level's sheet


@dataclass(frozen=True)
class Clip:
    """One stimulus: a picture, a movie in a file or a folder, or `eyes` moving over a picture."""

    source: Source
    movie: bool = False
    eyes: EyeMovements | None = None

    @property
    def files(self) -> list[Path]:
        """The files whose contents decide it."""
        path = self.source.path
        return frame_files(path) if path.is_dir() else [path]


class SimulateSettings(Parameters):
    """The settings of `run_simulate`.

    Attributes
    ----------
    inputs
        Pictures, movies and folders of them. With none, the bundled photographs are shown, and
        then a movie of eye movements over the first.
    model
        The `V1`. In a config, its ``[[stages]]`` and ``dt`` may stand at the top level.
    levels
        The levels to run; by default all that the model has.
    fps
        Makes each stack, and the pictures of each folder, one movie with this many frames a
        second. It also overrides a video's own rate.
    duration
        How many seconds a single picture is shown.
    frames
        The most frames to take from each movie; by default all.
    eye_movements
        If given, each picture becomes a movie of these eye movements.
    variable, linearize, keep_border
        As for `read_image`.
    masks
        Whether to save every frame's salient map as a PNG.
    pictured
        The most inputs that get figures of their own, spread evenly over the batch. Their spikes
        are saved for ``ksigma spikes``.
    seed
        The seed of the eye movements and of the networks' noise.
    target
        How Brian2 runs the networks. ``"auto"`` compiles them if there is a compiler.
    """

    inputs: tuple[InputPath, ...] = ()
    model: V1 = V1()
    levels: tuple[Level, ...] = ()
    fps: Positive | None = None
    duration: Annotated[float, Field(gt=0, le=1000)] = PICTURE_TIME
    frames: Count | None = None
    eye_movements: EyeMovements | None = None
    variable: str | None = None
    linearize: bool = False
    keep_border: bool = False
    masks: bool = False
    pictured: Annotated[int, Field(ge=0, le=50)] = 3
    seed: Seed = 0
    target: Target = "auto"

    @model_validator(mode="before")
    @classmethod
    def _gather_the_model(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not (loose := {"stages", "dt"} & set(fields)):
            return fields
        if "model" in fields:
            raise ValueError("give stages and dt either under model, or at the top level")
        rest = {name: value for name, value in fields.items() if name not in loose}
        return rest | {"model": {name: fields[name] for name in loose}}

    def resolved(self) -> Self:
        """With the levels filled in, once it is sure that every stage has them."""
        levels = tuple(dict.fromkeys(self.levels)) or self.model.levels or ("formula",)
        for level in levels:
            self.model.require_level(level)
        return self.replace(levels=levels)

    def clips(self) -> list[Clip]:
        """What is shown, in order."""
        suffixes = tuple(dict.fromkeys((*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)))
        files = find_files(self.inputs or bundled_photographs(), suffixes)
        clips: dict[Any, Clip] = {}
        for path, label in files.items():
            if path.suffix.lower() in VIDEO_SUFFIXES or (self.fps and path in self.inputs):
                clips[path] = Clip(Source(path, label, variable=self.variable), movie=True)
            elif self.fps and self.inputs:
                folder = label.rpartition("/")[0] or path.parent.name
                clips[path.parent] = Clip(Source(path.parent, folder, None, self.variable), True)
            else:
                for source in find_images([path], variable=self.variable):
                    name = label if source.frame is None else f"{label}[{source.frame}]"
                    clips[source] = Clip(replace(source, label=name), eyes=self.eye_movements)
        found = list(clips.values())
        if self.eye_movements and any(clip.movie for clip in found):
            raise ParameterError("eye movements are made over pictures, and not over movies")
        if not self.inputs and not self.eye_movements:
            first = found[0].source
            label = f"eye movements over {first.label}"
            found.append(Clip(replace(first, label=label), eyes=_BUNDLED_MOVIE))
        return found

    def signal(self, clip: Clip) -> Signal:
        """Open one of the `clips`.

        Parameters
        ----------
        clip
            The stimulus.

        Returns
        -------
        Signal
            Its frames, as the model's first stage takes them.
        """
        source, linearize = clip.source, self.linearize
        colour = self.model.takes_colour and not clip.eyes
        whole = self.keep_border or self.model.stages[0].takes_responses
        if clip.movie:
            signal = read_movie(
                source.path,
                fps=self.fps,
                variable=source.variable,
                colour=colour,
                linearize=linearize,
                keep_border=whole,
            )
        else:
            picture = source.picture(linearize=linearize, colour=colour, keep_border=whole)
            if clip.eyes:
                signal = eye_movements(picture.image, clip.eyes, rng=source.seed(self.seed))
            else:
                planes = channels_first(picture.whole)
                signal = Signal.of(planes[None], channels=COLOUR if colour else LUMINANCE)
                counted = None if picture.region.is_whole else picture.region.mask()
                signal = replace(signal, counted=counted)
        if signal.length == 1:
            signal = replace(signal, step=self.duration)
        if self.model.stages[0].takes_responses:
            if source.path.suffix.lower() not in _ARRAYS and not source.path.is_dir():
                raise InputError(
                    "the model has no front end, so it needs an array of responses; put an "
                    "energy stage first to show it pictures"
                )
            signal = replace(signal, channels=Channels())
        return signal.first(self.frames) if self.frames else signal


_ARRAYS = (".npy", ".npz", ".mat", ".tif", ".tiff")
