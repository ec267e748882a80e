"""One V1, made of stages, that runs as a formula, as rate units or as spiking cells.

stimulus → EnergyStage → LateralStage → AttentionStage → ThresholdStage → σ, θ, salient map
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_validator, model_validator

from ksigma.arrays import finite_array
from ksigma.circuits.engine import Target
from ksigma.circuits.frontends.stages import EnergyStage, FrontEnd
from ksigma.circuits.inset import Inset
from ksigma.circuits.levels import Watcher, run_rates, run_spiking
from ksigma.circuits.simulation import Reading, Recorder, Records, Simulation
from ksigma.circuits.stage import LEVELS, Level, Stage
from ksigma.circuits.threshold.stage import ThresholdStage
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.io.images import luminance
from ksigma.io.regions import unmask_picture
from ksigma.parameters import Parameters, Positive
from ksigma.signals import COLOUR, LUMINANCE, Channels, Frame, Signal

_DEFAULT = (EnergyStage(), ThresholdStage())


class V1(Parameters):
    """A chain of stages, each of which feeds the next.

    Attributes
    ----------
    stages
        The stages in order; by default the energy and then the threshold. A bare function from a
        picture to channels stands for a `FrontEnd`.
    dt
        The time step of the rate level, in seconds.

    Examples
    --------
    >>> from ksigma.stimuli import grating
    >>> run = V1([EnergyStage(), ThresholdStage(k=2)]).run(grating((64, 64)))
    >>> run.status, float(run.theta[0] / run.sigma[0])
    (('ok',), 2.0)
    """

    stages: tuple[Stage, ...] = _DEFAULT
    dt: Positive = 1e-3

    def __init__(self, stages: Sequence[Any] = _DEFAULT, **fields: Any) -> None:
        super().__init__(**{"stages": stages} | fields)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _take_stages_alone(cls, given: Any) -> Any:
        """A setting that takes a model also takes its list of stages, or just a front end."""
        if isinstance(given, list | tuple):
            return {"stages": given}
        return {"stages": [given]} if callable(given) or isinstance(given, Stage) else given

    @field_validator("stages", mode="before")
    @classmethod
    def _take_functions(cls, stages: Any) -> Any:
        if not isinstance(stages, list | tuple) or not stages:
            raise ValueError("give a list of one or more stages")
        for stage in stages:
            if isinstance(stage, type):
                raise ValueError(f"give {stage.__name__}(), and not the class itself")
            if isinstance(stage, dict) and "kind" not in stage:
                raise ValueError("each stage needs a kind, such as energy or threshold")
        bare = [callable(stage) and not isinstance(stage, Stage) for stage in stages]
        return [FrontEnd(function=s) if own else s for s, own in zip(stages, bare, strict=True)]

    @field_validator("stages")
    @classmethod
    def _threshold_is_last(cls, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        if any(isinstance(stage, ThresholdStage) for stage in stages[:-1]):
            raise ValueError("the threshold stage must be the last, since it gives a decision")
        return stages

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels that every stage has. Filters alone have no cells, and so only a formula."""
        if all(stage.instant for stage in self.stages):
            return ("formula",)
        return tuple(x for x in LEVELS if all(x in stage.levels for stage in self.stages))

    @property
    def threshold(self) -> ThresholdStage | None:
        """The threshold stage, if there is one."""
        return self.stages[-1] if isinstance(self.stages[-1], ThresholdStage) else None

    @property
    def takes_colour(self) -> bool:
        """Whether pictures should be read in colour for this model."""
        return self.stages[0].takes_colour

    def run(
        self,
        stimulus: Signal | ArrayLike,
        *,
        level: Level = "formula",
        seed: int = 0,
        target: Target = "auto",
    ) -> Simulation:
        """Show the model a picture or a movie.

        Parameters
        ----------
        stimulus
            A `Signal`, such as `read_movie` gives, or an array that `Signal.of` takes. If the
            model has no front end, an array is taken as ready responses.
        level
            ``"formula"`` gives each frame's steady state. ``"rate"`` and ``"spiking"`` run one
            network from rest through all frames, and read it at the end of each.
        seed
            The seed of the network's noise.
        target
            How Brian2 runs the network. ``"auto"`` compiles it if there is a compiler.

        Returns
        -------
        Simulation
            σ, θ and the salient map of every frame.
        """
        signal = self._signal(stimulus)
        recorder = Recorder(level, signal.step)
        return recorder.finish(
            self.watch(signal, recorder.add, level=level, seed=seed, target=target)
        )

    def watch(
        self,
        stimulus: Signal | ArrayLike,
        watcher: Watcher,
        *,
        level: Level = "formula",
        seed: int = 0,
        target: Target = "auto",
    ) -> Records:
        """Run as `run` does, but hand each frame's `Reading` to `watcher` and keep none.

        Parameters
        ----------
        stimulus, level, seed, target
            As for `run`.
        watcher
            A function that is called as each frame ends.

        Returns
        -------
        Records
            What a network recorded between the readings: its traces and its spikes.
        """
        self.require_level(level)
        inset = Inset(self.stages, self._signal(stimulus))
        if not inset.region.is_whole:
            return self.replace(stages=inset.stages).watch(
                inset.signal,
                lambda reading: watcher(inset.expand(reading)),
                level=level,
                seed=seed,
                target=target,
            )
        signal, frames = inset.signal, iter(inset.signal)
        if level == "formula":
            for index, values in enumerate(frames):
                watcher(self.read(Frame(values, signal.channels), index, signal.step))
            return Records()
        if signal.step < self.dt:
            raise ParameterError(
                f"a frame lasts {signal.step:g} s, less than the model's dt; make dt smaller"
            )
        if (opening := next(frames, None)) is None:
            raise InputError("the stimulus has no frames")
        first = Frame(opening, signal.channels)
        self.check(first)
        run = run_spiking if level == "spiking" else partial(run_rates, dt=self.dt)
        return run(self._chain(), first, frames, signal.step, watcher, seed=seed, target=target)

    def read(self, frame: Frame, index: int, step: float) -> Reading:
        """The formula's `Reading` of frame number `index`, in a movie with this `step`.

        Parameters
        ----------
        frame
            A frame of the stimulus.
        index
            Its place in the movie, from 0.
        step
            How many seconds each frame lasts.

        Returns
        -------
        Reading
            The steady state of every stage.
        """
        outputs = [frame.at((index + 1 - 1e-9) * step)]  # networks are read as a frame ends
        try:
            for stage in self._chain():
                outputs.append(outputs[-1].then(stage.formula))
        except NoResultError as reason:
            return Reading(index, index * step, frame, tuple(outputs[1:]), str(reason))
        return Reading.of(index, index * step, frame, outputs[1:])

    def respond(self, picture: ArrayLike) -> Frame:
        """The steady responses to one picture, as they reach the threshold stage.

        Parameters
        ----------
        picture
            Grey [y, x], or colour [y, x, RGB].

        Returns
        -------
        Frame
            Its `values` are indexed [channel, y, x]. The threshold reads their sum over channels.
        """
        self.require_level("formula")
        pixels = finite_array(picture, "the picture")
        if pixels.ndim == 3 and pixels.shape[2] == 3:
            signal = self._signal(Signal.of(np.moveaxis(pixels, -1, 0)[None], channels=COLOUR))
        else:
            signal = self._signal(finite_array(pixels, "a grey picture", ndim=2))
        region = unmask_picture(picture)[0]
        signal = replace(signal, counted=None if region.is_whole else region.mask())
        inset = Inset(self.stages[: -1 if self.threshold else None], signal)
        frame = Frame(next(iter(inset.signal)), signal.channels, signal.step)
        for stage in inset.stages:
            frame = frame.then(stage.formula)
        finite_array(frame.values, "the model's response")
        if frame.values.shape[1:] != inset.signal.shape[1:]:  # a user's stage has changed the size
            return frame
        return replace(frame, values=region.masked(frame.values))

    def check(self, frame: Frame) -> None:
        """Raise an error that names the first stage that does not fit what `frame` gives it.

        Parameters
        ----------
        frame
            A frame of the stimulus.
        """
        for stage in self.stages:
            frame = stage.check(frame)

    def require_level(self, level: str) -> None:
        """Refuse a level that some stage lacks, and name that stage.

        Parameters
        ----------
        level
            The level's name.
        """
        if level not in LEVELS:
            raise ParameterError(f"level must be one of {', '.join(LEVELS)}, not {level!r}")
        for stage in self.stages:
            if level not in stage.levels:
                raise ParameterError(
                    f"the {stage.name} stage has no {level} level; give its class a method "
                    f"`{level}`, or run the model at a level that it has"
                )

    def _signal(self, stimulus: Signal | ArrayLike) -> Signal:
        """An array holds responses if the first stage needs them. Colour turns grey if it must."""
        if not isinstance(stimulus, Signal):
            responses = self.stages[0].takes_responses
            return Signal.of(stimulus, channels=Channels() if responses else LUMINANCE)
        if stimulus.channels == COLOUR and not self.takes_colour:
            return stimulus.map(lambda rgb: luminance(np.moveaxis(rgb, 0, -1))[None], LUMINANCE)
        return stimulus

    def _chain(self) -> tuple[Stage, ...]:
        """The stages. Orientations that only the threshold reads are summed as they are made."""
        if [type(stage) for stage in self.stages[-2:]] == [EnergyStage, ThresholdStage]:
            energy = self.stages[-2].model_copy(update={"pooled": True})
            return (*self.stages[:-2], energy, self.stages[-1])
        return self.stages
