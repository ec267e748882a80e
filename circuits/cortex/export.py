"""Turn populations and projections into ordinary Brian2 objects, to run, probe or change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats
from ksigma.circuits.cortex.delivery import Synapses
from ksigma.circuits.cortex.synapses import check_memory, draw_network, efficacy
from ksigma.circuits.neurons import INPUTS, RECEPTORS, REFRACTORY, RESET, REST, Neuron
from ksigma.circuits.populations import Afferent, Population, Projection, populations_of
from ksigma.errors import InputError, ParameterError

DT = 0.5e-3
"""The default time step, in seconds."""

_BRIAN_SYNAPSE_BYTES = 70


def brian_objects(
    projections: Sequence[Projection],
    inputs: Mapping[str, ArrayLike],
    *,
    dt: float = DT,
    seed: int = 0,
    wiring_seed: int = 0,
    prefix: str = "",
) -> dict[str, Any]:
    """A ``NeuronGroup`` for each population and ``Synapses`` for each projection, on your device.

    They have the cells, synapses and first state that `Simulator` runs with the same seeds.

    Parameters
    ----------
    projections
        The network.
    inputs
        The values of each `Afferent`, by its name. They set each cell's ``stimulus``.
    dt
        The time step in seconds.
    seed, wiring_seed
        Of the first membrane potentials, and of the synapses.
    prefix
        Goes before each object's Brian2 name, to keep two networks apart.

    Returns
    -------
    dict
        The objects, by the name of their population or projection.
    """
    import brian2

    check_memory(projections, synapse_bytes=_BRIAN_SYNAPSE_BYTES)
    timing = {"dt": dt * brian2.second}
    objects, rng = {}, np.random.default_rng(seed)
    for population in populations_of(projections):
        group = neuron_group(population.neuron, population.size, prefix + population.name, **timing)
        group.set_states(first_state(population, projections, dt, rng), units=False)
        objects[population.name] = group
    stimuli: dict[str, Any] = {}
    for projection, drawn in zip(
        projections, draw_network(projections, dt, wiring_seed), strict=True
    ):
        source, target = projection.source, projection.target.name
        if isinstance(source, Afferent):
            values = checked(source, inputs[source.name])
            stimuli[target] = stimuli.get(target, 0) + afferent_matrix(projection, drawn) @ values
            objects[target].stimulus_ = stimuli[target]
            continue
        objects[projection.name] = synapses = brian2.Synapses(
            objects[source.name],
            objects[target],
            f"weight : {'volt' if projection.receptor == 'drive' else 1} (constant)",
            on_pre=f"{projection.receptor}_post += weight",
            name=prefix + projection.name,
            **timing,
        )
        sources, targets, weights, delays = drawn.listed(efficacy(projection))
        synapses.connect(i=sources, j=targets)
        synapses.weight_, synapses.delay_ = weights, delays * dt
    return objects


def neuron_group(neuron: Neuron, size: int, name: str, **options: Any) -> Any:
    """A Brian2 group of `size` cells of this model, with the inputs that all cells share."""
    from brian2 import NeuronGroup

    options = {"method": "euler", "namespace": {}} | options
    firing = {"threshold": neuron.threshold, "reset": neuron.reset, "refractory": REFRACTORY}
    return NeuronGroup(size, neuron.equations + INPUTS, name=name, **firing, **options)


def first_state(
    population: Population, projections: Sequence[Projection], dt: float, rng: np.random.Generator
) -> dict[str, Floats]:
    """Each cell's constants and first potential, in Brian2's units."""
    each = population.each
    times = {
        "tau_m": each(population.membrane_time),
        "tau_w": each(population.adaptation_time),
        "tau_ref": each(population.refractory_time),
    }
    for receptor in RECEPTORS:
        decays = {
            projection.decay
            for projection in projections
            if (projection.target, projection.receptor) == (population, receptor)
            and isinstance(projection.source, Population)
        }
        if len(decays) > 1:
            raise ParameterError(
                f"the projections onto {receptor} of {population.name} must share one decay"
            )
        times[f"tau_{receptor}"] = each(min(decays, default=1.0))
    if min(values.min() for values in times.values()) < dt:
        raise ParameterError(f"a time constant of {population.name} is shorter than dt ({dt:g} s)")
    return times | {
        "v": 1e-3 * rng.uniform(REST, RESET, population.size),
        "bias": 1e-3 * each(population.bias),
        "noise": 1e-3 * each(population.noise) * np.sqrt(2 / times["tau_m"]),
        "b": 1e-3 * each(population.adaptation) / times["tau_w"],
    }


def afferent_matrix(projection: Projection, drawn: Synapses) -> Any:
    """The sparse matrix that turns an afferent's values into each cell's stimulus, in volts."""
    from scipy.sparse import coo_array

    sources, targets, weights, _ = drawn.listed(gains := efficacy(projection))
    return coo_array((weights, (targets, sources)), shape=(projection.target.size, len(gains)))


def checked(afferent: Afferent, values: ArrayLike) -> Floats:
    """An afferent's values, flat, and kept well inside the range of single precision."""
    array = np.asarray(values)
    if array.size != np.prod(afferent.shape):
        raise InputError(f"{afferent.name} must have the shape {afferent.shape}, not {array.shape}")
    flat: Floats = np.clip(array, -1e20, 1e20).astype(np.float32).ravel()
    return flat
