"""Populations, their wiring and their simulator, against closed forms and plain Brian2."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ksigma.circuits.cortex.codes import measure_codes
from ksigma.circuits.cortex.export import DT, brian_objects
from ksigma.circuits.cortex.simulator import Simulator
from ksigma.circuits.cortex.synapses import draw_network
from ksigma.circuits.engine import numpy_target
from ksigma.circuits.kernels import Convolved, Listed, Pooled
from ksigma.circuits.neurons import ADAPTIVE_LIF, ADEX, Neuron
from ksigma.circuits.populations import Afferent, Population, Projection
from ksigma.errors import InputError, ParameterError

pytestmark = pytest.mark.compiled


def driven(cells, millivolts):
    """A projection that gives each cell a steady current when "light" is 1."""
    kernel = Listed(np.zeros((cells.size, 1), int))
    return Projection(
        Afferent("light", (1, 1, 1)), cells, "drive", kernel, 1, target_gain=millivolts
    )


def small_network(neuron=ADAPTIVE_LIF):
    """Every receptor, spread weights and spread delays, and no noise."""
    cells = {"noise": 0, "neuron": neuron}
    exciting = Population("exciting", (30, 1, 1), adaptation=0.3, **cells)
    inhibiting = Population("inhibiting", (10, 1, 1), inhibitory=True, bias=12, **cells)
    spread = {"spread": 0.5, "delay": 3e-3}
    return (
        [
            driven(exciting, np.linspace(14, 70, 30)[:, None, None]),
            Projection(exciting, inhibiting, "g_e", Pooled(12), 0.004, decay=5e-3, **spread),
            Projection(inhibiting, exciting, "g_i", Pooled(5), 0.003, **spread),
        ],
        exciting,
        inhibiting,
    )


@pytest.mark.parametrize(
    ("neuron", "target"), [(ADAPTIVE_LIF, "auto"), (ADAPTIVE_LIF, "numpy"), (ADEX, "numpy")]
)
def test_the_simulator_fires_the_same_spikes_as_ordinary_brian_objects(neuron, target):
    import brian2

    projections, exciting, inhibiting = small_network(neuron)
    last = Population("last", (70, 1, 1), noise=0, neuron=neuron)
    projections += [
        Projection(exciting, last, "drive", Pooled(15), 0.8, spread=0.5, source_gain=2.0),
        Projection(inhibiting, last, "g_shunt", Pooled(4), 0.01, decay=0.03, delay=0),
        Projection(replace(exciting, name="top", bias=30), last, "g_gate", Pooled(4), 0.02),
    ]
    assert {each.weights.ndim for each in draw_network(projections, DT, 0)} == {1, 2}
    with Simulator(projections, seed=3, record=np.inf, target=target) as simulator:
        simulator.show("light", [1])
        simulator.run(0.03)
        simulator.run(0.07)
        ours, _ = simulator.take_recording()
    with numpy_target():
        objects = brian_objects(projections, {"light": [1]}, seed=3)
        monitors = {name: brian2.SpikeMonitor(objects[name]) for name in ours}
        brian2.Network(*objects.values(), *monitors.values()).run(100 * brian2.ms, namespace={})
    for name, monitor in monitors.items():
        assert len(monitor.i) > 10
        np.testing.assert_array_equal(ours[name].units, monitor.i)
        np.testing.assert_allclose(ours[name].times, monitor.t_)


def test_a_leaky_cell_fires_at_the_rate_of_its_closed_form():
    currents = np.array([16.0, 20, 30, 60])
    cells = Population("cells", (4, 1, 1), noise=0)
    with Simulator([driven(cells, currents[:, None, None])]) as simulator:
        simulator.show("light", [1])
        rates = simulator.rates(2.0)["cells"].ravel()
    interval = 2e-3 + 20e-3 * np.log((currents - 5) / (currents - 15))
    np.testing.assert_allclose(1 / rates, interval, atol=1.5 * DT)


def test_the_noise_has_its_stated_size_and_is_independent_between_cells():
    cells = Population("cells", (400, 1, 1), noise=2.0)
    with Simulator([driven(cells, 0)]) as simulator:
        potentials = []
        for _ in range(60):
            simulator.run(0.05)
            potentials.append(1e3 * simulator.state("cells", "v").ravel())
    potentials = np.array(potentials[4:])
    assert potentials.mean() == pytest.approx(-65, abs=0.05)
    assert potentials.std() == pytest.approx(2, rel=0.03)
    assert potentials.mean(axis=1).std() == pytest.approx(2 / 20, rel=0.3)


def test_a_strength_is_the_mean_conductance_for_each_hertz():
    source, target = Population("a", (200, 1, 1), bias=25), Population("b", (50, 1, 1), bias=-99)
    with Simulator([Projection(source, target, "g_e", Pooled(40), 0.01, spread=1)]) as simulator:
        simulator.run(0.1)
        samples = [
            (simulator.rates(5e-3)["a"].mean(), simulator.state("b", "g_e").mean())
            for _ in range(200)
        ]
    rate, conductance = np.mean(samples, axis=0)
    assert conductance == pytest.approx(0.01 * rate, rel=0.03)


def test_a_reused_group_starts_afresh_and_two_simulators_do_not_share_one():
    projections, *_ = small_network()

    def counts(simulator):
        simulator.show("light", [1])
        simulator.run(0.1)
        return simulator.counts("exciting")

    with Simulator(projections) as simulator:
        first = counts(simulator)
    with Simulator(projections) as one, Simulator(projections) as other:
        np.testing.assert_array_equal(counts(one), first)
        np.testing.assert_array_equal(counts(other), first)


def dense(projection):
    drawn = draw_network([projection], DT, 0)[0]
    sources, targets, weights, delays = drawn.listed(np.ones(projection.source.size))
    matrix = np.zeros((projection.target.size, projection.source.size))
    np.add.at(matrix, (targets, sources), weights)
    return matrix, drawn, delays


def test_pooled_wiring_follows_its_tables_with_spread_weights_and_delays():
    rng = np.random.default_rng(0)
    tables = rng.random((2, 3)), rng.random((4, 5)), rng.random((1, 6))
    source, target = Population("a", (3, 5, 6)), Population("b", (2, 4, 1))
    projection = Projection(source, target, "g_e", Pooled(40_000, *tables), 1, spread=0.5)
    matrix, drawn, delays = dense(projection)
    expected = np.einsum("ai,bj,ck->abcijk", *tables).reshape(matrix.shape)
    np.testing.assert_allclose(matrix.sum(axis=1), expected.sum(axis=1), rtol=1e-4)
    assert np.linalg.norm(matrix - expected) < 0.04 * np.linalg.norm(expected)
    own = drawn.weights[drawn.targets == 0]
    assert own.std() / own.mean() == pytest.approx(0.5, rel=0.03)
    np.testing.assert_allclose(np.bincount(delays) / len(delays), [0, 0, *[0.2] * 5], atol=0.12)


def test_blocks_hold_the_same_weights_as_a_list(monkeypatch):
    source, target = Population("a", (40, 1, 1)), Population("b", (1, 10, 15))
    projection = Projection(source, target, "g_e", Pooled(20), 1, spread=0.5)
    packed, drawn, _ = dense(projection)
    assert drawn.weights.ndim == 2
    draw_network([replace(projection, spread=0)], DT, 0)  # makes it forget them
    monkeypatch.setattr(type(drawn), "packed", lambda self, cells: self)
    np.testing.assert_allclose(packed, dense(projection)[0], atol=0.02 / 20)


def test_convolved_wiring_is_a_zero_padded_correlation():
    rng = np.random.default_rng(0)
    weights, rates = np.maximum(rng.normal(size=(2, 3, 3, 3)), 0), rng.random((3, 4, 5))
    source, target = Population("a", rates.shape), Population("b", (2, 4, 5))
    matrix, *_ = dense(Projection(source, target, "g_e", Convolved(weights), 1))
    expected = [
        sum(
            ndimage.correlate(plane, taps, mode="constant")
            for plane, taps in zip(rates, own, strict=True)
        )
        for own in weights
    ]
    np.testing.assert_allclose(matrix @ rates.ravel(), np.ravel(expected), rtol=1e-5)


def test_synapses_are_kept_while_only_strengths_change():
    projections, *_ = small_network()
    first = draw_network(projections, DT, 0)
    stronger = [replace(each, strength=2 * each.strength) for each in projections]
    assert all(a is b for a, b in zip(first, draw_network(stronger, DT, 0), strict=True))
    assert not np.array_equal(first[1].weights, draw_network(projections, DT, 1)[1].weights)


def test_linear_cells_and_ladders_carry_their_values():
    codes = measure_codes(ADAPTIVE_LIF, 1.0, "auto")
    wanted, values = np.array([15.0, 40, 100]), np.logspace(0, 3, 7)
    linear = codes.linear("linear", (3, 1, 1))
    heights = np.tile(np.linspace(0, 1, 200)[:, None, None], (1, 1, 7))
    ladder = codes.ladder("ladder", heights, (0.03, 3000), "drive")
    inputs = driven(linear, codes.slope * wanted[:, None, None])
    with Simulator(
        [inputs, replace(driven(ladder.cells, ladder.input_gain * values), source=inputs.source)]
    ) as simulator:
        simulator.show("light", [1])
        simulator.run(0.2)
        rates = simulator.rates(1.0)
    np.testing.assert_allclose(rates["linear"].ravel(), wanted, atol=2.5)
    carried = (rates["ladder"] * ladder.output_gain).mean(axis=0)[0]
    lost = 2 * 0.03  # what the rungs below the lowest would have added
    np.testing.assert_allclose(carried, values - lost, rtol=0.02)


def test_bad_descriptions_are_refused_by_name():
    projections, exciting, inhibiting = small_network()
    with pytest.raises(ParameterError, match="inhibiting_to_exciting breaks Dale's law"):
        Projection(inhibiting, exciting, "g_e", Pooled(3), 1)
    with pytest.raises(ParameterError, match="strength of exciting_to_exciting"):
        Projection(exciting, exciting, "g_e", Pooled(3), -1)
    with pytest.raises(ParameterError, match="does not fit"):
        Simulator([Projection(exciting, inhibiting, "g_e", Listed(np.full((10, 1), 30)), 1)])
    with pytest.raises(ParameterError, match="does not fit"):
        Simulator([Projection(exciting, inhibiting, "g_e", Pooled(3, np.ones((10, 7))), 1)])
    with pytest.raises(ParameterError, match="delays are in seconds"):
        Simulator([replace(projections[1], delay=2)])
    with pytest.raises(ParameterError, match="two populations are named"):
        Simulator([projections[0], driven(replace(exciting), 1)])
    wrong = Neuron(equations="dv/dt = I : volt", threshold="v > 0*mV", reset="v = 0*mV")
    with pytest.raises(ParameterError, match="cannot use the neuron's equations"):
        Simulator([driven(Population("cells", (1, 1, 1), neuron=wrong), 1)], target="numpy")


def test_a_network_too_large_for_memory_is_refused_before_it_is_built():
    vast = Population("vast", (1000, 1000, 1000))
    with pytest.raises(InputError, match="1,000,000,000,000 synapses needs"):
        Simulator([Projection(vast, vast, "g_e", Pooled(1000), 1)])
