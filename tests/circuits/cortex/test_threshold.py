"""The cortical σ circuit against θ = kσ, the rules of its level, and each of its mechanisms."""

import numpy as np
import pytest
from scipy import ndimage

from ksigma.analysis import overlap
from ksigma.circuits import orientation_energy
from ksigma.circuits.engine import numpy_target
from ksigma.circuits.neurons import ADAPTIVE_LIF, INHIBITORY
from ksigma.circuits.threshold.cortical import CorticalCircuit
from ksigma.circuits.threshold.cortical_calibration import calibrate, synthetic_maps
from ksigma.errors import InputError, ParameterError
from ksigma.io.regions import PartlyCounted

pytestmark = pytest.mark.compiled
CIRCUIT = CorticalCircuit(sheet=3000)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=np.float64)))


@pytest.fixture(scope="module")
def energy(photograph):
    """With a σ of 1."""
    values = orientation_energy(photograph / 255)
    return values / rms(values)


def error(circuit, responses, k=1.0):
    return circuit.run(responses, k=k).estimate / rms(responses) - 1


@pytest.mark.parametrize(("sigma", "k"), [(0.004, 1), (0.04, 2.66), (0.4, 1)])
def test_theta_is_k_sigma_at_every_contrast_and_is_read_from_the_spikes(energy, sigma, k):
    result = CIRCUIT.run(energy * sigma, k=k, record=True)
    assert result.theta == pytest.approx(k * sigma, rel=0.08)
    seen, salient = result.on_sheet(energy * sigma), result.on_sheet(result.salient)
    assert overlap(salient, seen > k * sigma) > 0.85
    fired = result.spikes["detectors"].between(0.3 - 1e-9, 0.4).rates >= 25
    np.testing.assert_array_equal(salient.ravel(), fired)
    assert abs(np.count_nonzero(seen > result.theta) - fired.sum()) <= 1
    assert max(s.between(0.2, 0.4).rates.max() for s in result.spikes.values()) <= 200 + 1e-6
    assert result.salient.shape == energy.shape
    assert result.sampled
    assert "sampled from the 200×160" in result.notes[0]
    assert result.voltages["roots"][1].shape == (800, 4)


def test_a_blank_is_silent():
    result = CIRCUIT.run(np.zeros((40, 50)), record=True)
    assert "blank" in result.status
    assert not len(result.spikes["detectors"].times)
    assert max(spikes.rates.mean() for spikes in result.spikes.values()) < 0.01


def test_theta_follows_an_uncued_tenfold_step(energy):
    sigmas = np.repeat([0.02, 0.2, 0.02], 3)
    results = CIRCUIT.replace(duration=0.1).run_sequence([energy * sigma for sigma in sigmas])
    for at in (5, 8):
        assert results[at].estimate == pytest.approx(sigmas[at], rel=0.1)
    assert [result.converged for result in results] == [False, False, True] * 3
    assert results[-1].times[-1] == pytest.approx(0.9)


def test_it_takes_the_root_mean_square_only_by_recruitment():
    """Equal weights solve ⟨[E − s]₊⟩ ∝ s, which is σ for one map and 0.6σ for the other."""
    dense = np.random.default_rng(0).exponential(0.03, (60, 80))
    sparse = 0.4 * (dense > np.quantile(dense, 0.99))
    sparse += np.linspace(0, 0.02, 80)
    assert abs(error(CIRCUIT, sparse) - error(CIRCUIT, dense)) < 0.1
    linear = CIRCUIT.replace(without=["square"])
    assert abs(error(linear, sparse) - error(linear, dense)) > 0.25


def test_without_root_cells_there_is_no_threshold(energy):
    assert error(CIRCUIT.replace(without=["root"]), 0.04 * energy) < -0.5


def test_without_gain_cells_a_high_contrast_drives_the_rates_out_of_range(energy):
    result = CIRCUIT.replace(without=["gain"]).run(0.4 * energy, record=True)
    assert result.spikes["roots"].between(0.2, 0.4).rates.mean() > 200
    assert result.estimate < 0.9 * 0.4


def test_the_open_loops_have_the_exponents_two_and_a_half():
    square, root = CIRCUIT.exponents()
    assert square == pytest.approx(2, abs=0.15)
    assert root == pytest.approx(0.5, abs=0.1)


def test_a_lesion_of_half_the_quadratic_cells_lowers_theta_by_about_the_root_of_two(energy):
    assert 1 + error(CIRCUIT.replace(lesion=0.5), 0.04 * energy) == pytest.approx(0.71, abs=0.08)


def test_local_pools_follow_the_local_contrast():
    noise = np.random.default_rng(0).exponential(size=(30, 120))
    responses = noise * np.geomspace(0.008, 0.08, 120)
    wanted = np.sqrt(ndimage.gaussian_filter(responses**2, 15))
    result = CorticalCircuit(pool_width=15, encoders=12_000).run(responses)
    assert np.median(np.abs(result.theta_map / wanted - 1)) < 0.08
    assert overlap(result.salient, responses > wanted) > 0.85


def test_maps_that_it_is_not_built_for_are_flagged(energy):
    assert "rescale" in CIRCUIT.run(5 * energy).status
    outlier = 0.01 * energy
    outlier[80, 100] = 2
    result = CIRCUIT.run(outlier)
    assert "too low" in result.status
    assert result.theta is None


def test_masked_pixels_do_not_count(energy):
    hidden = np.zeros(energy.shape, bool)
    hidden[40:120, 50:150] = True
    result = CIRCUIT.run(PartlyCounted(np.where(hidden, 9, 0.04 * energy), hidden))
    assert result.sigma == pytest.approx(0.04 * rms(energy[~hidden]), rel=0.1)
    assert not result.salient[hidden].any()


def test_the_brian_objects_obey_the_rules_of_the_level(energy):
    import brian2

    with numpy_target():
        objects = CorticalCircuit(sheet=50, encoders=400).brian_objects(energy, prefix="a_")
        brian2.Network(*objects.values()).run(1 * brian2.ms, namespace={})
        synapses = [each for each in objects.values() if isinstance(each, brian2.Synapses)]
        groups = [each for each in objects.values() if type(each) is brian2.NeuronGroup]
        assert len(groups) + len(synapses) == len(objects) == 10
        for each in synapses:
            inhibits = each.pre.code.removesuffix("_post += weight") in INHIBITORY
            assert inhibits == (each.source.name in ("a_roots", "a_gain"))
            assert each.weight[:].min() > 0
            assert np.ptp(each.weight[:]) > 0
            assert each.delay_[:].min() >= 1e-3
            assert not each.summed_updaters
        for group in groups:
            assert not any("linked" in group.equations[name].flags for name in group.equations)


def test_calibration_mends_a_circuit_whose_strengths_are_wrong():
    small = CorticalCircuit(encoders=6000, sheet=600, duration=0.3)
    wrong = small.replace(strengths=small.fitted.replace(to_roots=2 * small.fitted.to_roots))
    row = calibrate(wrong, maps=4, rounds=2).as_row()
    assert row["median_error_before"] > 0.25
    assert row["median_error"] < row["median_error_before"] / 2


def test_synthetic_maps_span_the_contrasts_and_sparseness_of_photographs():
    maps = synthetic_maps(6)
    np.testing.assert_allclose(
        [rms(each) for each in maps], 0.004 * 100 ** np.linspace(1 / 12, 11 / 12, 6)
    )
    sparseness = sorted(each.mean() / rms(each) for each in maps)
    np.testing.assert_allclose(sparseness, np.linspace(0.2875, 0.6625, 6), rtol=1e-3)


def test_bad_requests_are_refused(energy):
    with pytest.raises(ParameterError, match="needs its own strengths"):
        CorticalCircuit(neuron=ADAPTIVE_LIF.replace(threshold="v > -45*mV")).run(energy)
    with pytest.raises(InputError, match="of memory"):
        CorticalCircuit(encoders=10**11).run(energy)
    with pytest.raises(InputError, match="of memory"):
        CorticalCircuit(pool_width=1).run(energy)
    with pytest.raises(ParameterError, match="k must be positive"):
        CIRCUIT.run(energy, k=0)
    with pytest.raises(InputError, match="one shape"):
        CIRCUIT.run_sequence([energy, energy.T])
