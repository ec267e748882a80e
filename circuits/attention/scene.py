"""One description of stimuli, attention and pools, which drives every form of the model.

With G a Gaussian of peak 1::

    stimulus = contrast · G(x) · G(θ)
    oval     A = 1 + (peak − 1) · G(x) · G(θ)
    cross    A = 1 + (peak − 1) · (1 + (peak − 1)·G(x)) · (1 + (peak − 1)·G(θ))

G is 1 along a dimension that is not attended. Stimuli add, and so do the departures of several
attention fields from 1. Each of these is a profile over θ times a profile over x, and stays so
under the stimulation field.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ksigma.arrays import Floats
from ksigma.circuits.attention.grid import Axis, Grid, Width
from ksigma.circuits.attention.normalization import Normalization
from ksigma.circuits.attention.profiles import blur, rise_factors
from ksigma.parameters import Fraction, NonNegative, Parameters, Positive

Gain = Annotated[float, Field(ge=0, le=1e6)]


class Timed(Parameters):
    """Something whose strength changes in time. Only the circuits see the change.

    Attributes
    ----------
    onset, offset
        When it appears and, if ever, disappears.
    frequency, depth, phase
        In between, its strength is 1 + depth·sin(2π·frequency·t + phase), with the frequency
        in hertz and the phase in degrees. A frequency of 0 is a steady strength of 1.
    """

    onset: NonNegative = 0.0
    offset: Positive | None = None
    frequency: NonNegative = 0.0
    depth: Fraction = 1.0
    phase: float = 0.0

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.offset is not None and self.offset <= self.onset:
            raise ValueError(f"offset ({self.offset:g}) must come after onset ({self.onset:g})")
        return self

    def course(self, time: Floats) -> Floats:
        """Its strength over time.

        Parameters
        ----------
        time
            The moments, in seconds.

        Returns
        -------
        numpy.ndarray
            The strength at each; 0 while it is off.
        """
        shown = (time >= self.onset) & (time < (self.offset or np.inf))
        wave = np.sin(2 * np.pi * self.frequency * time + np.radians(self.phase))
        return np.where(shown, 1 + (self.depth if self.frequency else 0) * wave, 0.0)


class Stimulus(Timed):
    """A Gaussian patch of one feature.

    Attributes
    ----------
    x, theta
        Its place and its feature.
    width, feature_width
        Its standard deviations over x and θ.
    contrast
        Its peak.
    wrap
        Whether it continues past the ends of the feature axis. The published stimuli do not,
        which makes one at θ = 180 weaker than one at 0 by 30%.
    """

    x: float = 0.0
    theta: float = 0.0
    width: Width = 5.0
    feature_width: Width = 1.0
    contrast: Gain = 1.0
    wrap: bool = False

    def drive(self, model: Normalization, grid: Grid, theta: Floats, x: Floats) -> list[Floats]:
        """The stimulus drive at unit contrast.

        Parameters
        ----------
        model, grid
            The stimulation field, and the sheet on which the stimulus is sampled.
        theta, x
            The features and the places at which to evaluate it.

        Returns
        -------
        list of numpy.ndarray
            Its two factors: over `theta` and over `x`.
        """
        field, wrap = model.stimulation, float(self.wrap)
        return [
            _blurred(grid.theta, theta, self.theta, self.feature_width, wrap, field.feature),
            _blurred(grid.x, x, self.x, self.width, 0.0, field.space),
        ]


class Attention(Timed):
    """An attention field: on a place, on a feature, or on both.

    Attributes
    ----------
    x, theta
        What is attended. Leave one out to spread attention evenly along that dimension.
    width, feature_width
        The field's standard deviations over x and θ.
    peak
        The gain at the centre of an oval field; below 1 it lowers the drive.
    shape
        An ``oval`` raises the attended feature at the attended place. A ``cross`` also raises
        that feature everywhere and every feature at that place.
    """

    x: float | None = None
    theta: float | None = None
    width: Width = 30.0
    feature_width: Width = 60.0
    peak: Gain = 2.0
    shape: Literal["oval", "cross"] = "oval"

    def combine(self, over_feature: Floats, over_space: Floats) -> list[Floats]:
        """Give two Gaussians this field's peak and shape.

        Parameters
        ----------
        over_feature, over_space
            The Gaussians, each with a peak of 1.

        Returns
        -------
        list of numpy.ndarray
            The two factors of A − 1.
        """
        return list(rise_factors(self.peak, self.shape == "cross", over_feature, over_space))

    def rise(self, grid: Grid, theta: Floats, x: Floats) -> list[Floats]:
        """How far this field lies above 1.

        Parameters
        ----------
        grid
            The sheet, which says where the feature wraps.
        theta, x
            The features and the places at which to evaluate it.

        Returns
        -------
        list of numpy.ndarray
            The two factors of A − 1: over `theta` and over `x`.
        """
        return self.combine(
            spotlight(grid.theta, theta, self.theta, self.feature_width),
            spotlight(grid.x, x, self.x, self.width),
        )


def spotlight(axis: Axis, points: Floats, centre: float | None, width: float) -> Floats:
    """A Gaussian of peak 1 around `centre`, or 1 everywhere if there is none."""
    return np.ones(len(points)) if centre is None else axis.bump(points - centre, width)


def check_gain(fields: tuple[Attention, ...]) -> None:
    """Refuse attention fields that could together take the gain below zero."""
    fall = sum(
        (1 - field.peak) * (1 + field.depth if field.frequency else 1)
        for field in fields
        if field.peak < 1
    )
    if fall > 1:
        raise ValueError("attention could take the gain below 0; raise each peak that is under 1")


class Scene(Parameters):
    """Stimuli and attention fields, on a sheet of neurons with given pools.

    Attributes
    ----------
    stimuli, attention
        One or more `Stimulus`, and any number of `Attention` fields.
    model
        The pools and constants; by default the published ones.
    grid
        The sheet of neurons; by default the published one.

    Examples
    --------
    >>> scene = Scene(stimuli=[Stimulus(x=100)], attention=[Attention(x=100, width=30)])
    >>> scene.attend().attention
    ()
    """

    stimuli: tuple[Stimulus, ...]
    attention: tuple[Attention, ...] = ()
    model: Normalization = Normalization()
    grid: Grid = Grid()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.stimuli:
            raise ValueError("stimuli is empty; give at least one")
        check_gain(self.attention)
        x, theta = self.grid.x, self.grid.theta
        pool = self.model.suppression
        if pool.space < x.step / 2 or pool.feature < theta.step / 2:
            raise ValueError(
                "model.suppression is narrower than half the grid's step; widen it, or raise "
                "grid.positions and grid.features"
            )
        for index, stimulus in enumerate(self.stimuli):
            if not x.covers(stimulus.x):
                raise ValueError(
                    f"stimuli.{index}.x ({stimulus.x:g}) is off the grid; move it, or widen "
                    "grid.x_min and grid.x_max"
                )
            if not (stimulus.wrap or theta.covers(stimulus.theta)):
                raise ValueError(
                    f"stimuli.{index}.theta ({stimulus.theta:g}) is past the end of the feature "
                    "axis; move it, or set wrap = true"
                )
        return self

    def attend(self, *fields: Attention) -> Self:
        """The same scene under other attention.

        Parameters
        ----------
        *fields
            The attention fields; give none for no attention.

        Returns
        -------
        Scene
            A copy with these fields in place of its own.
        """
        return self.replace(attention=fields)

    def steady(self) -> Self:
        """The same scene with every stimulus and attention field left on."""
        always = {"onset": 0, "offset": None, "frequency": 0}
        return self.replace(
            stimuli=[each.replace(**always) for each in self.stimuli],
            attention=[each.replace(**always) for each in self.attention],
        )

    def courses(self, time: Floats) -> Floats:
        """The strength of each stimulus, and then of each attention field, over time.

        Parameters
        ----------
        time
            The moments, in seconds.

        Returns
        -------
        numpy.ndarray
            Indexed [time, source].
        """
        return np.column_stack([each.course(time) for each in (*self.stimuli, *self.attention)])

    def drives(self, theta: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Each stimulus's drive at unit contrast.

        Parameters
        ----------
        theta, x
            The features and the places at which to evaluate it.

        Returns
        -------
        tuple of numpy.ndarray
            The two factors, as [stimulus, θ] and [stimulus, x].
        """
        return _stack([each.drive(self.model, self.grid, theta, x) for each in self.stimuli])

    def gains(self, theta: Floats, x: Floats) -> tuple[Floats, Floats]:
        """The terms that add up to the attention field. The first is 1.

        Parameters
        ----------
        theta, x
            The features and the places at which to evaluate it.

        Returns
        -------
        tuple of numpy.ndarray
            Their two factors, as [term, θ] and [term, x].
        """
        uniform: list[Floats] = [np.ones(len(theta)), np.ones(len(x))]
        return _stack([uniform, *(each.rise(self.grid, theta, x) for each in self.attention)])


def _stack(terms: list[list[Floats]]) -> tuple[Floats, Floats]:
    over_theta, over_x = zip(*terms, strict=True)
    return np.array(over_theta), np.array(over_x)


def _blurred(axis: Axis, at: Floats, *patch: float) -> Floats:
    """`blur` at any coordinates."""
    drive = np.empty(len(at))
    runs = drive[None] if np.array_equal(at, axis.points) else drive[:, None]
    for run, first in zip(runs, at, strict=False):
        blur(run, float(first), axis, *patch)
    return drive
