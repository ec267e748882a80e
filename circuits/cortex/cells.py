"""All the cells of one neuron model, as one Brian2 group that is stepped by hand.

Brian2 generates and compiles the code that moves, thresholds and resets them. Their constants
are arrays, so a neuron model is compiled once for networks of every size and shape.
"""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Ints
from ksigma.circuits.engine import Target
from ksigma.circuits.engine.live import live_target
from ksigma.circuits.neurons import INPUTS, Neuron
from ksigma.errors import ParameterError
from ksigma.fast.kernels import kernel

NOISE_OFFSETS = 2**16
"""How many different stretches of noise a step can be given."""

OPTIONAL = {"drive": "0*mV", "g_gate": "0"}
"""The receptors that a network of one stage does not use, and their values without spikes."""

_FLUSH_STEPS = 128  # between clearings of decayed values, as subnormal numbers are slow
_HELD = "(unless refractory)"

# `wait` is what is left of the refractory time. Brian2's own mixes booleans and doubles into the
# update, which then does not vectorize. `step` is dt in single precision.
_BOOKKEEPING = """
wait : second
normal : 1
step : second (shared, constant)
"""


class Cells:
    """One Brian2 group with its compiled code, and its recent spikes. Get one with `take`.

    Attributes
    ----------
    arrays
        Each variable of the equations, and ``"counts"``, the number of spikes so far.
    history
        The spikes of the last few steps, as `Synapses.delivery` reads them.
    raster
        The cells that fired in each step that was recorded.
    target
        The Brian2 target that runs it.
    """

    _idle: ClassVar[dict[tuple[object, ...], Cells]] = {}

    def __init__(self, neuron: Neuron, size: int, dt: float, target: Target, plain: bool) -> None:
        self._key, self._dt = (neuron, size, dt, target, plain), dt
        with live_target(target, seed=0) as self.target:
            self._network = _compile(neuron, size, dt, plain)
        group = self._network["cortex"]
        self._code = [part.codeobj for part in self._network.sorted_objects if part is not group]
        self._updater = group.state_updater.codeobj.namespace
        self._now = group.clock.variables["t"].get_value()
        self._spikes = group.variables["_spikespace"].get_value()
        stored = group.equations.diff_eq_names | group.equations.parameter_names
        self.arrays = {name: group.variables[name].get_value() for name in stored - {"step"}}
        self.arrays["counts"] = np.zeros(size, np.int32)
        self._decaying = [self.arrays[name] for name in group.equations.diff_eq_names - {"v"}]
        self._noise = _normal_table(size)
        self.history = np.zeros((1, size + 1), np.int32)
        self.raster: list[Ints] = []

    @classmethod
    def take(
        cls, neuron: Neuron, size: int, dt: float, target: Target, *, plain: bool, depth: int
    ) -> Cells:
        """A group with all variables at zero, which remembers `depth` steps of spikes.

        An idle group is used if there is one, since generating code takes longer than most runs.
        `plain` cells lack the receptors in `OPTIONAL`, and take a fifth less time.
        """
        key = neuron, size, dt, target, plain
        cells = cls._idle.pop(key, None) or cls(*key)
        for values in cells.arrays.values():
            values[...] = 0
        cells.history, cells.raster = np.zeros((depth, size + 1), np.int32), []
        return cells

    @classmethod
    def give_back(cls, groups: list[Cells]) -> None:
        """Keep these groups, and no others, for the next simulator."""
        cls._idle = {cells._key: cells for cells in groups}

    def advance(self, step: int, offset: int, record: bool) -> None:
        """Take step number `step`, with the stretch of the noise table that starts at `offset`."""
        self._updater["_array_cortex_normal"] = self._noise[offset : offset + len(self._spikes) - 1]
        self._now[0] = step * self._dt
        for code in self._code:
            code.run_block("run")
        _remember(self._spikes, self.history[step % len(self.history)], self.arrays["counts"])
        if record:
            self.raster.append(self._spikes[: self._spikes[-1]].copy())
        if step % _FLUSH_STEPS == 0:
            for values in self._decaying:
                values *= np.abs(values) > 1e-12


def _compile(neuron: Neuron, size: int, dt: float, plain: bool) -> Any:
    import brian2
    from brian2.equations.equations import EquationError

    inputs = INPUTS
    for name, zero in OPTIONAL.items() if plain else ():
        inputs = inputs.replace(f"d{name}/dt = -{name}/tau_{name}", f"{name} = {zero}")
    try:
        written = brian2.Equations(neuron.equations)
        held = {name for name in written if "unless refractory" in written[name].flags}
        group = brian2.NeuronGroup(
            size,
            neuron.equations.replace(_HELD, "") + inputs + _BOOKKEEPING,
            method=partial(_euler, held=held),
            threshold=f"({neuron.threshold}) and wait < step/2",
            reset=f"{neuron.reset}\nwait = tau_ref",
            clock=brian2.Clock(dt * brian2.second, name="cortex_clock"),
            namespace={},
            name="cortex",
        )
        group.variables["step"].set_value(dt)
        network = brian2.Network(group, name="cortex_network")
        with np.errstate(over="ignore"):  # Brian2 compares the state with 1e50, in float32
            network.run(0 * brian2.second, namespace={})  # generates and compiles the code
    except (EquationError, brian2.BrianObjectException, SyntaxError) as error:
        reason = error.__cause__ or error
        raise ParameterError(f"Brian2 cannot use the neuron's equations: {reason}") from error
    return network


def _euler(equations: Any, *_: object, held: set[str], **__: object) -> str:
    """Euler's method as a Brian2 state updater, with its noise read from an array."""
    names = sorted(equations.diff_eq_names)
    first, *others = sorted(equations.stochastic_variables) or ["xi"]
    lines = ["wait = wait - step", "_free = step*int(wait < step/2)"]
    lines += [f"{first} = normal/sqrt(step)", *(f"{xi} = randn()/sqrt(step)" for xi in others)]
    for name in names:
        span = "_free" if name in held else "step"
        lines.append(f"_{name} = {name} + {span}*({equations[name].expr.code})")
    return "\n".join(lines + [f"{name} = _{name}" for name in names])


def _normal_table(cells: int) -> NDArray[np.float32]:
    """Drawing fresh normal numbers would take longer than all the rest of a step.

    The table repeats with the period of the offsets, so every cell draws from the same numbers,
    whose mean is exactly zero.
    """
    period = np.random.default_rng(0).standard_normal(NOISE_OFFSETS, np.float32)
    return np.resize(period - period.mean(), cells + NOISE_OFFSETS)


@kernel
def _remember(spikes: Ints, row: Ints, counts: Ints) -> None:
    row[-1] = spikes[-1]
    for index in range(spikes[-1]):
        row[index] = spikes[index]
        counts[spikes[index]] += 1
