"""Describe a spiking network as populations of cells, and projections between them.

A description holds no state. `ksigma.circuits.cortex.simulator.Simulator` runs it, and
`ksigma.circuits.cortex.export.brian_objects` turns it into ordinary Brian2 objects. Times are in
seconds, and potentials and currents in millivolts. A current is given as the rise in potential
that it would cause at rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats
from ksigma.circuits.kernels import Kernel
from ksigma.circuits.neurons import (
    ADAPTIVE_LIF,
    EXCITATORY,
    INHIBITORY,
    Neuron,
    Receptor,
)
from ksigma.errors import ParameterError
from ksigma.parameters import check_positive
from ksigma.signals import Shape


@dataclass(frozen=True, eq=False)
class Afferent:
    """Graded values that enter a network from outside, such as the responses of its filters.

    Attributes
    ----------
    name
        The name under which a simulator is shown its values.
    shape
        The number of channels, rows and columns.
    """

    name: str
    shape: Shape


@dataclass(frozen=True, eq=False)
class Population:
    """Cells of one neuron model that are all excitatory or all inhibitory.

    Each constant is one number, or an array that broadcasts to `shape`.

    Attributes
    ----------
    name
        Its name in results, and as a Brian2 object.
    shape
        The number of channels, rows and columns.
    inhibitory
        The sign of all its synapses.
    neuron
        The cells' equations.
    membrane_time, refractory_time
        In seconds.
    bias
        A steady current, in millivolts. The built-in cells fire above 15.
    noise
        The standard deviation of the potential of a cell at rest, in millivolts.
    adaptation, adaptation_time
        The mean adaptation current, in millivolts for each hertz of firing, and its decay.

    Examples
    --------
    >>> Population("baskets", (1, 20, 30), inhibitory=True, membrane_time=0.01).size
    600
    """

    name: str
    shape: Shape
    _: KW_ONLY
    inhibitory: bool = False
    neuron: Neuron = field(default=ADAPTIVE_LIF, repr=False)
    membrane_time: ArrayLike = 20e-3
    refractory_time: ArrayLike = 2e-3
    bias: ArrayLike = 0.0
    noise: ArrayLike = 1.0
    adaptation: ArrayLike = 0.0
    adaptation_time: ArrayLike = 30e-3

    def __post_init__(self) -> None:
        if not self.name.isidentifier() or len(self.shape) != 3 or min(self.shape) < 1:
            raise ParameterError(
                "a Population needs a name of letters, digits and underscores, and a shape "
                f"(channels, rows, columns); it got {self.name!r} and {self.shape}"
            )
        for name in ("membrane_time", "refractory_time", "adaptation_time"):
            least = float(np.min(getattr(self, name)))
            check_positive(**{f"Population.{name} of {self.name}": least})

    @property
    def size(self) -> int:
        """The number of cells."""
        return prod(self.shape)

    def each(self, values: ArrayLike) -> Floats:
        """Give each cell its own copy of a constant.

        Parameters
        ----------
        values
            A number, or an array that broadcasts to `shape`.

        Returns
        -------
        numpy.ndarray
            Flat, with one number for each cell.
        """
        return np.broadcast_to(np.asarray(values, np.float64), self.shape).ravel()


@dataclass(frozen=True, eq=False)
class Projection:
    """Synapses from one population to another, or the connection of an `Afferent` to cells.

    Attributes
    ----------
    source, target
        An afferent acts on the dendrite at once, without spikes.
    receptor
        What a spike raises. Excitatory cells may use ``"g_e"``, ``"drive"`` or ``"g_gate"``, and
        inhibitory cells ``"g_i"`` or ``"g_shunt"``. An afferent uses ``"drive"``.
    kernel
        Which cells are connected: `Pooled`, `Listed` or `Convolved`.
    strength
        The receptor's mean value for each hertz of the inputs' rate, as the kernel weights it.
        For an afferent it is in millivolts for each unit of the input.
    decay
        The receptor's time constant. Projections that share a receptor share its decay.
    delay
        The mean delay. Delays are spread from half of this to one and a half times it, in whole
        steps, and are at least one step.
    spread
        The coefficient of variation of the weights, which are lognormal.
    scaled
        Whether each cell's weights are then scaled to keep their sum, as by synaptic scaling.
    source_gain, target_gain
        Further factors on the weights, for each source cell and for each target cell.
    """

    source: Population | Afferent
    target: Population
    receptor: Receptor
    kernel: Kernel = field(repr=False)
    strength: float
    _: KW_ONLY
    decay: float = 10e-3
    delay: float = 2e-3
    spread: float = 0.0
    scaled: bool = True
    source_gain: ArrayLike = field(default=1.0, repr=False)
    target_gain: ArrayLike = field(default=1.0, repr=False)

    def __post_init__(self) -> None:
        allowed: tuple[Receptor, ...] = ("drive",)
        if isinstance(self.source, Population):
            allowed = INHIBITORY if self.source.inhibitory else EXCITATORY
        if self.receptor not in allowed:
            raise ParameterError(
                f"the projection {self.name} breaks Dale's law: {self.source.name} can act on "
                f"{' or '.join(allowed)}, not on {self.receptor}"
            )
        check_positive(**{f"Projection.decay of {self.name}": self.decay})
        for name in ("strength", "delay", "spread", "source_gain", "target_gain"):
            if not 0 <= np.min(getattr(self, name)) <= np.max(getattr(self, name)) < np.inf:
                raise ParameterError(
                    f"Projection.{name} of {self.name} must be finite and not negative"
                )

    @property
    def name(self) -> str:
        """Such as ``"roots_to_detectors"``."""
        return f"{self.source.name}_to_{self.target.name}"

    @property
    def synapses(self) -> int:
        """How many synapses it has, at most."""
        return self.target.size * self.kernel.inputs


def populations_of(projections: Iterable[Projection]) -> list[Population]:
    """Every population that the projections join, in order of appearance; names must differ."""
    ends = (end for each in projections for end in (each.source, each.target))
    found = [end for end in dict.fromkeys(ends) if isinstance(end, Population)]
    names = [population.name for population in found]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ParameterError(f"two populations are named {min(repeated)!r}; rename one")
    return found
