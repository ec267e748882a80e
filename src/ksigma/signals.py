"""The two types that carry activity: graded `Signal`s, and `SpikeTrains`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksigma.arrays import Floats, Ints, Mask, finite_array
from ksigma.errors import InputError
from ksigma.parameters import check_positive
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURE_TIME = 0.4
"""How many seconds a single picture is shown to a network, by default."""

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Channels:
    """What the channels of a `Signal` mean.

    Attributes
    ----------
    kind
        ``"luminance"`` for a grey picture, ``"colour"`` for red, green and blue, or
        ``"response"`` for the activity of neurons.
    orientations
        The orientation that each channel prefers, in degrees, if that is known. A channel that
        prefers none has None.
    """

    kind: str = "response"
    orientations: tuple[float | None, ...] | None = None


LUMINANCE = Channels("luminance")
COLOUR = Channels("colour")


def channels_first(picture: Floats) -> Floats:
    """A picture, [y, x] or [y, x, channel], as [channel, y, x]: the reverse of `Frame.picture`."""
    return picture[None] if picture.ndim == 2 else np.moveaxis(picture, -1, 0)


@dataclass(frozen=True, eq=False)
class Frame:
    """One moment of a signal: what a stage takes and gives.

    Attributes
    ----------
    values
        Indexed [channel, y, x].
    channels
        What the channels mean.
    time
        Seconds since the stimulus began.
    """

    values: NDArray[Any] = field(repr=False)
    channels: Channels = Channels()
    time: float = 0.0

    @property
    def picture(self) -> Floats:
        """The values as image libraries take them: [y, x], or [y, x, channel] if there are more."""
        return self.values[0] if len(self.values) == 1 else np.moveaxis(self.values, 0, -1)

    def at(self, time: float) -> Frame:
        """The same values at another time.

        Parameters
        ----------
        time
            In seconds.

        Returns
        -------
        Frame
            It shares its values with this one.
        """
        return Frame(self.values, self.channels, time)

    def then(self, function: Callable[[Frame], Frame | Floats]) -> Frame:
        """What `function` makes of this frame.

        It may return a bare array. The channels then keep their meaning if their number is the
        same, and otherwise they are responses of unknown tuning.

        Parameters
        ----------
        function
            Takes a frame, as a stage's `formula` does.

        Returns
        -------
        Frame
            The result.
        """
        result = function(self)
        if isinstance(result, Frame):
            return result
        values = np.asarray(result)
        values = values[None] if values.ndim == 2 else values
        if values.ndim != 3:
            raise InputError(f"a stage must give [channel, y, x], not shape {values.shape}")
        same = len(values) == len(self.values)
        return Frame(values, self.channels if same else Channels(), self.time)


@dataclass(frozen=True, eq=False)
class Signal:
    """Values over [time, channel, y, x]. A picture is one frame, and a movie is read lazily.

    Iterate over a signal to get its frames, each indexed [channel, y, x]. `Signal.of` makes one
    from an array, and `ksigma.stimuli.read_movie` from a file.

    Attributes
    ----------
    frames
        A function that starts a new pass over the frames.
    shape
        The number of channels, rows and columns in each frame.
    step
        How many seconds each frame lasts.
    channels
        What the channels mean.
    length
        The number of frames, or None if it is unknown until they have been read.
    counted
        Which pixels [y, x] count, if some do not. The readers leave out constant borders and
        transparent pixels.
    """

    frames: Callable[[], Iterable[Floats]] = field(repr=False)
    shape: Shape
    step: float = PICTURE_TIME
    channels: Channels = LUMINANCE
    length: int | None = None
    counted: Mask | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_positive(step=self.step)

    @classmethod
    def of(
        cls, values: ArrayLike, *, step: float = PICTURE_TIME, channels: Channels = LUMINANCE
    ) -> Self:
        """Wrap an array.

        Parameters
        ----------
        values
            A picture [y, x], a movie [time, y, x], or [time, channel, y, x]. The masked pixels
            of a picture do not count.
        step
            How many seconds each frame lasts.
        channels
            What the values mean. Pass ``Channels()`` for responses that need no front end.

        Returns
        -------
        Signal
            The same values, not copied.

        Examples
        --------
        >>> movie = Signal.of(np.zeros((10, 48, 64)), step=0.04)
        >>> movie.length, movie.shape
        (10, (1, 48, 64))
        """
        hidden = np.asarray(np.ma.getmask(values))
        counted = ~hidden if hidden.ndim == 2 and hidden.any() else None
        array = finite_array(values if counted is None else np.asarray(values), "the signal")
        if not 2 <= array.ndim <= 4:
            raise InputError(
                f"a signal is [y, x], [time, y, x] or [time, channel, y, x], not {array.shape}"
            )
        if array.ndim == 3 and array.shape[2] in (3, 4):
            raise InputError(
                f"an array of shape {array.shape} looks like a colour picture, not [time, y, x]; "
                "read the picture with read_image, which gives its luminance"
            )
        stack = array.reshape(len(array) if array.ndim > 2 else 1, -1, *array.shape[-2:])
        count, depth, height, width = stack.shape
        return cls(lambda: stack, (depth, height, width), step, channels, count, counted)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self.frames())

    def map(self, function: Callable[[Floats], Floats], channels: Channels | None = None) -> Self:
        """The signal with `function` applied to each frame as it is read.

        Parameters
        ----------
        function
            Takes and gives an array [channel, y, x].
        channels
            What the new channels mean; by default the same as before.

        Returns
        -------
        Signal
            The new signal, which is as lazy as this one.
        """
        depth, height, width = function(np.zeros(self.shape)).shape
        return replace(
            self,
            frames=lambda: map(function, self),
            shape=(depth, height, width),
            channels=channels or self.channels,
        )

    def first(self, count: int) -> Self:
        """The signal cut after `count` frames.

        Parameters
        ----------
        count
            The most frames to keep.

        Returns
        -------
        Signal
            The shorter signal.
        """
        length = self.length and min(self.length, count)
        return replace(self, frames=lambda: islice(self, count), length=length)

    def held(self, count: int) -> Self:
        """The same signal with each frame split into `count` equal ones, to read out more often.

        Parameters
        ----------
        count
            How many frames each one becomes.

        Returns
        -------
        Signal
            A signal of the same duration, with a shorter step.
        """
        return replace(
            self,
            frames=lambda: (copy for frame in self for copy in repeat(frame, count)),
            step=self.step / count,
            length=self.length and self.length * count,
        )

    def to_array(self) -> Floats:
        """Every frame in one array, indexed [time, channel, y, x]."""
        return np.stack(list(self))


@dataclass(frozen=True, eq=False)
class SpikeTrains(Result):
    """The spikes of a population, from a recording or a simulation.

    Attributes
    ----------
    times
        The time of each spike in seconds, in rising order.
    units
        The neuron that fired each spike, counted from 0.
    size
        The number of neurons, with those that never fired.
    duration, start
        The spikes were observed for `duration` seconds from the time `start`.
    trials
        If there were trials, a table of them by column: ``"start"`` and ``"stop"`` in seconds,
        and any further columns, such as the condition.
    names
        The label that each neuron has in the file that it came from, if any.
    """

    times: Floats = field(repr=False)
    units: Ints = field(repr=False)
    size: int
    duration: float
    start: float = 0.0
    trials: Mapping[str, NDArray[Any]] | None = field(default=None, repr=False)
    names: tuple[str, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_positive(size=self.size, duration=self.duration)
        times, units = np.asarray(self.times, np.float64), np.asarray(self.units)
        if times.ndim != 1 or times.shape != units.shape:
            raise InputError("times and units must be two flat arrays of the same length")
        if not np.isfinite(times).all():
            raise InputError("every spike time must be finite")
        if len(units) and not (
            units.dtype.kind in "iu" and 0 <= units.min() <= units.max() < self.size
        ):
            raise InputError(f"units must be whole numbers from 0 to {self.size - 1}")
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            times, units = times[order], units[order]
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "units", units.astype(np.int32, copy=False))

    @property
    def cells(self) -> Ints:
        """The same as `units`, which is the recordings' word for a cell."""
        return self.units

    @property
    def stop(self) -> float:
        """When the observation ended, in seconds."""
        return self.start + self.duration

    @property
    def rates(self) -> Floats:
        """The mean firing rate of each neuron, in hertz."""
        return np.bincount(self.units, minlength=self.size) / self.duration

    def between(self, start: float, stop: float) -> Self:
        """The spikes from `start` up to `stop` seconds, with the trials that lie wholly inside.

        Parameters
        ----------
        start, stop
            The window, in seconds.

        Returns
        -------
        SpikeTrains
            The same neurons, observed over that window.
        """
        if stop <= start:
            raise InputError(f"the window from {start:g} to {stop:g} s is empty")
        inside, trials = slice(*np.searchsorted(self.times, [start, stop])), self.trials
        if trials is not None:
            whole = (trials["start"] >= start) & (trials["stop"] <= stop)
            trials = {name: column[whole] for name, column in trials.items()}
        times, units = self.times[inside], self.units[inside]
        return replace(
            self, times=times, units=units, duration=stop - start, start=start, trials=trials
        )

    def as_row(self) -> dict[str, object]:
        """The number of neurons and of spikes, the duration, and the mean rate."""
        return {
            "units": self.size,
            "spikes": len(self.times),
            "duration": self.duration,
            "mean_rate": float(self.rates.mean()),
        }

    def plot(self, ax: Axes | None = None, *, units: int = 60) -> Axes:
        """Draw a raster of up to `units` of the neurons that fired, spread evenly among them.

        Parameters
        ----------
        ax
            The axes to draw on; by default those of a new figure.
        units
            The most neurons to draw.

        Returns
        -------
        Axes
            The axes.
        """
        ax = axes_or_new(ax)
        active = np.flatnonzero(self.rates)
        chosen = active[:: max(-(-len(active) // units), 1)]
        shown = np.isin(self.units, chosen)
        rows = np.searchsorted(chosen, self.units[shown])
        ax.plot(self.times[shown], rows, "|", markersize=2, markeredgewidth=0.7, rasterized=True)
        ax.set(xlabel="time (s)", ylabel="neuron", xlim=(self.start, self.stop))
        return ax
