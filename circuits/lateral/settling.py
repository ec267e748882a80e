"""Run the lateral network from rest, and say whether and when it settles.

The residual is the largest |τr′| of any neuron, as a share of the largest drive. An image has
*settled* once that is within the tolerance, and *diverged* once it passes a million. If neither
happens in time, the network is *still moving*: it oscillates, grows slowly or needs longer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats, Ints, Mask, check_size
from ksigma.circuits.engine import Target
from ksigma.circuits.lateral.convolution import Convolution, rates_by_convolution
from ksigma.circuits.lateral.network import Dynamics, LateralNetwork
from ksigma.circuits.lateral.synapses import rates_by_synapses
from ksigma.errors import ParameterError
from ksigma.fast.kernels import thread_map
from ksigma.results import Result, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method = Literal["convolution", "synapses"]

RUNAWAY = 1e6
_CACHED_RATES = 2**17  # rates in a batch that is convolved
_RECORDED_RATES = 2**25  # rates that one run of Brian2 records


@dataclass(frozen=True)
class SteadyStates(Result):
    """Where the network came to rest on each image.

    Attributes
    ----------
    rates
        [image, channel, row, column]; NaN for an image that did not settle.
    status
        ``"settled"``, ``"diverged"`` or ``"still moving"``, for each image.
    residuals
        [image, step], up to the step at which each settled or diverged; NaN from there on.
    dt
        The step in seconds.
    """

    rates: Floats = field(repr=False)
    status: tuple[str, ...] = field(repr=False)
    residuals: Floats = field(repr=False)
    dt: float

    @property
    def settled(self) -> Mask:
        """Which images settled."""
        return np.array([status == "settled" for status in self.status])

    @property
    def steps(self) -> Ints:
        """How many steps each image took to settle, diverge or run out of time."""
        return np.asarray((~np.isnan(self.residuals)).sum(1))

    @property
    def settling_time(self) -> Floats:
        """Seconds until each image settled; NaN for those that did not."""
        return np.where(self.settled, self.steps * self.dt, np.nan)

    def with_first(self, first: SteadyStates) -> SteadyStates:
        """These, with the first images' results taken from another simulation of them.

        Parameters
        ----------
        first
            The other simulation.

        Returns
        -------
        SteadyStates
            The results of all images.
        """
        count, width = len(first.rates), max(s.residuals.shape[1] for s in (self, first))
        residuals = np.full((len(self.rates), width), np.nan)
        residuals[:count, : first.residuals.shape[1]] = first.residuals
        residuals[count:, : self.residuals.shape[1]] = self.residuals[count:]
        rates = np.concatenate([first.rates, self.rates[count:]])
        return SteadyStates(rates, first.status + self.status[count:], residuals, self.dt)

    def columns(self) -> dict[str, Any]:
        """Each image's status and settling time."""
        return {"status": self.status, "settling_time": self.settling_time}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each image's residual against time, coloured by its status.

        Parameters
        ----------
        ax
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        Axes
            The axes.
        """
        ax = axes_or_new(ax)
        times = self.dt * np.arange(1, self.residuals.shape[1] + 1)
        for status, colour in (("settled", "C0"), ("diverged", "C1"), ("still moving", "C3")):
            own = self.residuals[np.array(self.status) == status]
            if len(own):
                alpha = max(0.15, len(own) ** -0.5)
                ax.plot(times, own.T, color=colour, linewidth=0.7, alpha=alpha)
                ax.plot([], [], color=colour, label=f"{status}: {len(own)}")
        ax.set(xlabel="time (s)", ylabel="largest |τr′| / largest drive", yscale="log")
        ax.legend()
        return ax


def rates_over_time(
    network: LateralNetwork,
    images: ArrayLike,
    dynamics: Dynamics | None = None,
    *,
    method: Method = "convolution",
    target: Target = "auto",
) -> Iterator[Floats]:
    """The rates [image, channel, row, column] after each step, for the whole duration.

    Divergence is not checked: rates may overflow.

    Parameters
    ----------
    network, images, dynamics, method, target
        As for `settle`.

    Returns
    -------
    iterator
        It gives one array for each step.
    """
    drive = network.drive(images)
    return _simulator(network, drive, dynamics or Dynamics(), method, target)(drive)


def settle(
    network: LateralNetwork,
    images: ArrayLike,
    dynamics: Dynamics | None = None,
    *,
    method: Method = "convolution",
    target: Target = "auto",
) -> SteadyStates:
    """Show each image to the network until it settles, diverges or runs out of time.

    Parameters
    ----------
    network, dynamics
        The weights, and the time constants.
    images
        [image, colour, row, column], standardized as in training.
    method
        ``"synapses"`` runs Brian2. ``"convolution"`` takes the same steps, much faster, and on
        images of any size.
    target
        Brian2's: ``"auto"`` is C++ where there is a compiler.

    Returns
    -------
    SteadyStates
        The final rates, and whether and when each image settled.
    """
    dynamics, drive = dynamics or Dynamics(), network.drive(images)
    count = len(drive)
    check_size(count * dynamics.steps, "the record of residuals over this duration")
    simulate = _simulator(network, drive, dynamics, method, target)
    shares = dynamics.time_step / network.time_constants(dynamics)
    room = _RECORDED_RATES // dynamics.steps if method == "synapses" else _CACHED_RATES
    batches = math.ceil(count / max(1, room // drive[0].size))
    size = math.ceil(count / batches)
    rates, residuals = np.full(drive.shape, np.nan), np.full((count, dynamics.steps), np.nan)

    def follow(first: int) -> None:
        own = slice(min(first, count - size), first + size)  # equal batches share one build
        batch = np.copy(drive[own], order="K")
        _follow(simulate(batch), batch, shares, dynamics.tolerance, rates[own], residuals[own])

    if method == "convolution":
        thread_map(follow, range(0, count, size))
    else:  # Brian2's state is global
        for first in range(0, count, size):
            follow(first)
    taken = (~np.isnan(residuals)).sum(1)
    last = residuals[np.arange(count), taken - 1]
    outcomes = [last <= dynamics.tolerance, last >= RUNAWAY]
    status = np.select(outcomes, ["settled", "diverged"], "still moving").tolist()
    return SteadyStates(rates, tuple(status), residuals[:, : taken.max()], dynamics.time_step)


def _simulator(
    network: LateralNetwork, drive: Floats, dynamics: Dynamics, method: Method, target: Target
) -> Callable[[Floats], Iterator[Floats]]:
    """A function from a batch of such drives to the rates after each step."""
    if method == "synapses":
        return lambda batch: rates_by_synapses(network, batch, dynamics, target)
    if method != "convolution":
        raise ParameterError(f"method must be 'convolution' or 'synapses', not {method!r}")
    lateral = Convolution(network.lateral, (drive.shape[2], drive.shape[3]))
    shares = dynamics.time_step / network.time_constants(dynamics)
    return lambda batch: rates_by_convolution(lateral, batch, shares, dynamics.steps)


def _follow(
    states: Iterator[Floats],
    drive: Floats,
    shares: Floats,
    tolerance: float,
    rates: Floats,
    residuals: Floats,
) -> None:
    """Fill in `rates` and `residuals`, until no image of the batch is still moving."""
    largest = np.maximum(drive.max((1, 2, 3)), np.finfo(float).tiny)
    before, moving = np.zeros_like(drive), np.ones(len(drive), bool)
    for step, now in enumerate(states):
        with np.errstate(over="ignore", invalid="ignore"):
            change = now - before
            residual = (np.abs(change, out=change).max((2, 3)) / shares).max(1) / largest
        residuals[moving, step] = np.fmin(residual[moving], RUNAWAY)  # overflow counts too
        arrived = moving & (residual <= tolerance)
        rates[arrived] = now[arrived]
        moving &= (residual > tolerance) & (residual < RUNAWAY)
        if not moving.any():
            return
        before = now
