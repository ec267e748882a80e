"""Two ways for spikes to carry a graded value: one cell's rate, or a ladder of many cells.

A cell with strong, slow adaptation fires in proportion to its input. It spans about a decade.

In a ladder, thresholds x_j are spread evenly in log x, and each cell's synapses are as strong as
its threshold is high. The sum Σ x_j·f(x / x_j) is then proportional to x over the whole ladder,
whatever the cells' firing curve f. This is the size principle of motor neurons.

The few constants of both are measured from the neuron model, on cells with a steady input.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.cortex.simulator import Simulator
from ksigma.circuits.engine import Target
from ksigma.circuits.kernels import Listed
from ksigma.circuits.neurons import NEURONS, Neuron, NeuronName
from ksigma.circuits.populations import Afferent, Population, Projection
from ksigma.errors import NoResultError
from ksigma.parameters import NonNegative, Parameters
from ksigma.signals import Shape

LINEAR_TIME = 80e-3
"""The adaptation time of linear cells. A synapse that decays as slowly follows them with no lag."""

RHEOBASE = {"drive": 15.0, "g_e": 0.3}
"""About the least input that fires a cell: in millivolts, and as an excitatory conductance."""

_LINEAR = {"adaptation": 2.0, "adaptation_time": LINEAR_TIME, "refractory_time": 5e-3}
_LADDER = {"refractory_time": 10e-3}
_TRIED, _SETTLING, _COUNTING = 200, 0.2, 0.6


class Tissue(Parameters):
    """What all the cells and synapses of a spiking stage have in common.

    Attributes
    ----------
    neuron
        ``"lif"`` for adaptive leaky integrate-and-fire cells, ``"adex"``, or your own `Neuron`.
    delay
        The mean synaptic delay in seconds. Each synapse has from 0.5 to 1.5 times this.
    weight_spread
        The coefficient of variation of the weights of the sparse random projections.
    noise
        A factor on every cell's membrane noise, which is 1 mV or a little more.
    """

    neuron: NeuronName | Neuron = "lif"
    delay: NonNegative = 2e-3
    weight_spread: NonNegative = 0.5
    noise: NonNegative = 1.0

    @property
    def model(self) -> Neuron:
        """The equations of `neuron`."""
        return NEURONS[self.neuron] if isinstance(self.neuron, str) else self.neuron

    @property
    def synapses(self) -> dict[str, Any]:
        """The delay and the spread, as keywords of a `Projection`."""
        return {"delay": self.delay, "spread": self.weight_spread}


@dataclass(frozen=True)
class Codes:
    """Makes linear cells and ladders of one neuron model. Get it from `measure_codes`.

    Attributes
    ----------
    neuron, noise
        The cells' model, and their membrane noise in millivolts.
    slope, bias
        A linear cell with this bias fires at one hertz for each `slope` millivolts of input.
    areas
        For each input of `RHEOBASE`, the integral of f(u)/u² in hertz, with u in rheobases.
    """

    neuron: Neuron
    noise: float
    slope: float
    bias: float
    areas: dict[str, float]

    def linear(
        self, name: str, shape: Shape, *, inhibitory: bool = False, resting: float = 0.0
    ) -> Population:
        """Cells whose rate is `resting` hertz plus their input over `slope`, up to 200 Hz."""
        bias = self.bias + resting * self.slope
        return self._cells(name, shape, inhibitory=inhibitory, bias=bias, **_LINEAR)

    def ladder(
        self, name: str, heights: Floats, span: tuple[float, float], receptor: str, **options: Any
    ) -> Ladder:
        """A ladder over the values in `span`, with a cell at each of `heights`, from 0 to 1."""
        low, high = span
        thresholds = low * (high / low) ** heights
        channels, rows, columns = heights.shape
        return Ladder(
            self._cells(name, (channels, rows, columns), **_LADDER, **options),
            RHEOBASE[receptor] / thresholds,
            thresholds * np.log(high / low) / self.areas[receptor],
        )

    def _cells(self, name: str, shape: Shape, **constants: Any) -> Population:
        return Population(name, shape, neuron=self.neuron, noise=self.noise, **constants)


@dataclass(frozen=True, eq=False)
class Ladder:
    """Cells whose thresholds span decades.

    Attributes
    ----------
    cells
        The population.
    input_gain
        The input that each cell must be given for a value of 1.
    output_gain
        The weights with which the cells' mean rate equals that value.
    """

    cells: Population
    input_gain: Floats
    output_gain: Floats


@cache
def measure_codes(neuron: Neuron, noise: float, target: Target) -> Codes:
    """Measure the firing curves of a neuron model, which takes about 30 ms once it is compiled."""
    unit = Codes(neuron, noise, 1.0, 0.0, {})
    shares = (np.arange(_TRIED) + 0.5) / _TRIED
    currents, levels = 30 + 220 * shares, 0.3 * 1e4**shares
    linear = unit.linear("linear", (_TRIED, 1, 1))
    ladders = {name: unit._cells(name, linear.shape, **_LADDER) for name in RHEOBASE}
    steady, own = Afferent("steady", (1, 1, 1)), Listed(np.zeros((_TRIED, 1), int))
    inputs = {
        linear: currents,
        ladders["drive"]: RHEOBASE["drive"] * levels,
        ladders["g_e"]: 0 * levels,
    }
    projections = [
        Projection(steady, cells, "drive", own, 1.0, target_gain=np.reshape(values, (-1, 1, 1)))
        for cells, values in inputs.items()
    ]
    with Simulator(projections, target=target) as simulator:
        simulator.show("steady", [1.0])
        simulator.hold("g_e", "g_e", RHEOBASE["g_e"] * levels[:, None, None])
        simulator.run(_SETTLING)
        rates = {name: values.ravel() for name, values in simulator.rates(_COUNTING).items()}
    if rates["linear"][_TRIED // 2] == 0 or not rates["drive"].any():
        raise NoResultError("the neuron does not fire at an input of 140 mV; check its equations")
    slope, rheobase = np.polyfit(rates["linear"], currents, 1)
    areas = {name: float(np.mean(rates[name] / levels) * np.log(1e4)) for name in RHEOBASE}
    return Codes(neuron, noise, float(slope), float(rheobase), areas)
