import numpy as np
import pytest
from numpy.testing import assert_allclose

from ksigma.circuits.attention.circuit import (
    RateNormalization,
    SpikingNormalization,
    circuit_grid,
    firing_rate,
)
from ksigma.circuits.attention.grid import Grid
from ksigma.circuits.attention.normalization import Normalization
from ksigma.circuits.attention.probe import probe
from ksigma.circuits.attention.published import away_and_attended, published_figures, two_sides
from ksigma.circuits.attention.scene import Attention, Scene, Stimulus
from ksigma.errors import NoResultError, ParameterError

CONTRASTS = np.logspace(-5, 0, 6)
SCENES = [away_and_attended(two_sides(5), width)["attended"] for width in (30, 3)]
SCENES.append(
    SCENES[0].replace(model=Normalization(modulated_baseline=5e-6, unmodulated_baseline=5))
)


def on_its_grid(scene, **arguments):
    return probe(scene.replace(grid=circuit_grid(scene)), **arguments)


def test_the_circuits_grid_keeps_the_published_curves():
    coarse = published_figures(on_its_grid)
    for name, curves in published_figures().items():
        for condition, values in curves.responses.items():
            assert_allclose(coarse[name].responses[condition], values, rtol=0.005)
    assert circuit_grid(SCENES[1]) == Grid(positions=81, features=19)


@pytest.mark.parametrize("field", [{"width": 1}, {"width": 2.5}, {"theta": 7, "feature_width": 4}])
def test_the_grid_is_refined_for_a_narrow_field(field):
    scene = two_sides(5).attend(Attention(x=100, peak=5, **field))
    assert on_its_grid(scene, x=100) == pytest.approx(probe(scene, x=100), rel=0.05)


@pytest.mark.compiled
@pytest.mark.parametrize("scene", SCENES)
def test_the_rate_circuit_settles_on_the_closed_form(scene):
    steady = RateNormalization().probe(scene, x=100, contrasts=CONTRASTS)
    assert_allclose(steady, on_its_grid(scene, x=100, contrasts=CONTRASTS), rtol=1e-8)


@pytest.mark.compiled
def test_a_circuits_probe_ignores_timing_as_the_closed_forms_does():
    scene = Scene(stimuli=[Stimulus(offset=0.2)], attention=[Attention(x=0, width=3, onset=0.6)])
    assert_allclose(RateNormalization().probe(scene, x=0), on_its_grid(scene, x=0), rtol=1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize("contrast", [1e-5, 1e-2, 1, 1e3])
def test_the_rate_circuit_never_overshoots(contrast):
    activity = RateNormalization().run(Scene(stimuli=[Stimulus(contrast=contrast)]), x=0)
    assert activity.response.min() >= 0
    assert activity.response.max() <= activity.steady * (1 + 1e-12)


@pytest.mark.compiled
def test_a_faint_stimulus_rises_through_two_filters():
    scene = Scene(stimuli=[Stimulus(contrast=1e-9)])
    activity = RateNormalization().run(scene, x=0)
    t = activity.time
    expected = 1 - (0.02 * np.exp(-t / 0.02) - 0.005 * np.exp(-t / 0.005)) / 0.015
    assert_allclose(activity.response / probe(scene, x=0), expected, atol=0.01)


@pytest.mark.compiled
def test_attention_moves_and_the_stimulus_ends():
    scene = Scene(
        stimuli=[Stimulus(contrast=0.1, offset=0.3), Stimulus(x=15, contrast=0.1, offset=0.3)],
        attention=[Attention(x=0, width=4, offset=0.15), Attention(x=15, width=4, onset=0.15)],
    )
    activity = RateNormalization().run(scene, x=0)
    expected = [probe(scene.attend(field), x=0) for field in scene.attention] + [0]
    assert_allclose(
        np.interp([0.14, 0.29, 0.5], activity.time, activity.response), expected, atol=0.02
    )


@pytest.mark.compiled
@pytest.mark.parametrize("scene", SCENES)
def test_the_spiking_circuit_is_within_three_per_cent(scene):
    steady = SpikingNormalization().probe(scene, x=100, contrasts=CONTRASTS)
    exact = probe(scene, x=100, contrasts=CONTRASTS)
    assert_allclose(steady, exact, atol=0.03 * exact.max(), rtol=0)


@pytest.mark.compiled
def test_spikes_follow_the_seed_and_give_the_response():
    first, again, other = (SpikingNormalization(seed=s).run(SCENES[0], x=100) for s in (0, 0, 1))
    assert np.array_equal(first.spike_times, again.spike_times)
    assert not np.array_equal(first.spike_times, other.spike_times)
    hertz = np.sum(first.spike_times > 0.1) / 0.9
    assert hertz > 100
    assert first.steady == pytest.approx(hertz / 150 * np.sqrt(17 * 37), rel=0.011)


@pytest.mark.compiled
def test_a_spiking_circuit_out_of_range_says_so():
    with pytest.raises(NoResultError, match="last interneuron"):
        SpikingNormalization().run(SCENES[0].replace(model=Normalization(sigma=1e-12)), x=100)
    with pytest.raises(NoResultError, match="lower rate"):
        SpikingNormalization(rate=1e4).run(SCENES[0], x=100)


@pytest.mark.parametrize(
    ("circuit", "tolerance"),
    [
        (RateNormalization(duration=0.2, tau=0.005, dt=1e-3, target="numpy"), 1e-9),
        (SpikingNormalization(duration=0.4, dt=1e-3, rate=400, target="numpy"), 0.03),
    ],
)
def test_a_population_with_an_exponent_and_many_stimuli(circuit, tolerance):
    scene = Scene(
        stimuli=[Stimulus(x=x, theta=3 * x, contrast=0.003) for x in (-20, -9, 0, 12, 25)],
        attention=[Attention(x=10, theta=30, width=10, shape="cross")],
        model=Normalization(exponent=1.5),
        grid=Grid(x_min=-60, x_max=60, positions=121),
    )
    sites = {"x": [-7.3, 0, 11], "theta": [-40, 33]}
    exact = on_its_grid(scene, **sites)
    assert_allclose(circuit.probe(scene, **sites), exact, atol=tolerance * exact.max(), rtol=0)


@pytest.mark.parametrize("train", [[], [0.4], [0.1, 0.11], [0.3, 0.5, 0.51, 0.99]])
def test_the_firing_rate_keeps_the_count(train):
    rate = firing_rate(np.array(train), np.linspace(0, 1, 101))
    assert rate.min() >= 0
    assert abs(rate.mean() - len(train)) <= 1 + 1e-9


def test_a_regular_train_has_one_rate_up_to_the_edges():
    assert_allclose(firing_rate(np.arange(0.2, 1, 0.3), np.linspace(0, 1, 11)), 1 / 0.3)


def test_limits_are_checked_before_building():
    with pytest.raises(ParameterError, match="synapses"):
        RateNormalization(grid=Grid()).run(SCENES[0], x=np.arange(-200, 201))
    with pytest.raises(ParameterError, match="settle"):
        SpikingNormalization(duration=0.05)
