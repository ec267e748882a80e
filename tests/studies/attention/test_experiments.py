import numpy as np
import pytest
from numpy.testing import assert_allclose

from ksigma.circuits.attention.circuit import RateNormalization, SpikingNormalization
from ksigma.circuits.attention.probe import probe
from ksigma.errors import ParameterError
from ksigma.studies.attention.dynamics import FREQUENCY, mean_cycle, predicted_lag
from ksigma.studies.attention.figures import (
    AttentionFiguresSettings,
    attention_experiment,
    run_attention_figures,
)
from ksigma.studies.attention.forms import CircuitSettings
from ksigma.studies.attention.limits import compare_reduced
from ksigma.studies.attention.regimes import gain_regime, regime_map


def measures(name, seed=0):
    return attention_experiment(name, CircuitSettings(circuit="none", seed=seed)).measures


@pytest.mark.parametrize(
    "respond",
    [
        probe,
        pytest.param(RateNormalization().probe, marks=pytest.mark.compiled),
        pytest.param(SpikingNormalization().probe, marks=pytest.mark.compiled),
    ],
)
def test_the_fields_size_sets_the_kind_of_gain(respond):
    large, small = (gain_regime(5, width, respond=respond) for width in (30, 3))
    assert_allclose([large.contrast_gain, large.response_gain], [1.976, 1.012], rtol=0.03)
    assert_allclose([small.contrast_gain, small.response_gain], [1.410, 1.418], rtol=0.03)


def test_response_gain_grows_with_the_stimulus_and_falls_with_the_field():
    share = regime_map(np.array([2, 10, 30]), np.array([1, 8, 40]))
    assert (np.diff(share, axis=1) > 0).all()
    assert (np.diff(share, axis=0) < 0).all()
    assert gain_regime(5, 30, peak=1).response_share is None


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("circuit", "synapses"), [(RateNormalization(), 1), (SpikingNormalization(), 2)]
)
def test_the_phase_is_that_of_a_shunted_filter(circuit, synapses):
    contrasts = np.array([3e-4, 2e-3, 0.1])
    lags = [mean_cycle(circuit, contrast).lag for contrast in contrasts]
    synaptic = synapses * np.degrees(np.arctan(2 * np.pi * FREQUENCY * circuit.tau_synapse))
    assert_allclose(lags, predicted_lag(circuit, contrasts) + synaptic, atol=2.5)
    assert lags[0] - lags[-1] > 18


@pytest.mark.compiled
def test_a_neuron_with_no_time_constant_has_no_phase_advance():
    low, high = (mean_cycle(RateNormalization(tau=1e-5), c).lag for c in (3e-4, 0.1))
    assert low == pytest.approx(high, abs=0.1)


def test_each_reduced_formula_holds_only_in_its_limit():
    shallow, deep = compare_reduced(1), compare_reduced(64)
    assert len(deep) == 8
    for name, (full, formula) in deep.items():
        assert np.abs(full - formula).max() < 1e-3 * full.max()
        assert np.ptp(np.subtract(*shallow[name])) > 0.01 * shallow[name][0].max()


def test_the_classic_findings():
    orientation, tuning, pair = map(measures, ["orientation", "tuning", "two_stimuli"])
    assert_allclose(list(orientation.values()), 2.355 * 60, rtol=0.02)
    assert tuning["width_spatial"] == pytest.approx(tuning["width_unattended"], rel=1e-4)
    assert tuning["width_feature"] < 0.9 * tuning["width_unattended"]
    order = "null_alone", "attend_null", "pair", "attend_preferred", "preferred_alone"
    assert sorted(pair, key=pair.get) == list(order)
    for masked in measures("masking"), measures("surround"):
        assert masked["c50_ratio"] > 10
        assert masked["ceiling_ratio"] == pytest.approx(1, abs=0.01)
    assert masked["best_width_at_high_contrast"] < masked["best_width_at_low_contrast"]
    selection = measures("selection")
    assert (
        selection["place_most_lowered_percent"] < -20 < 20 < selection["place_most_raised_percent"]
    )
    assert 0 < measures("saturation")["rise_over_last_decade_percent"] < 2


@pytest.mark.parametrize("seed", [0, 1])
def test_inference_matches_enumeration_unless_evidence_is_counted_twice(seed):
    assert max(measures("bayes", seed).values()) < 1e-8
    errors = measures("hierarchy", seed)
    assert max(errors["upper_error"], errors["lower_error"]) < 1e-13
    assert errors["lower_error_with_whole_belief"] > 1e-3


def test_the_figures_run(tmp_path):
    settings = AttentionFiguresSettings(circuit="none", experiments=["gain"])
    run = run_attention_figures(settings, out=tmp_path, workers=1)
    table = run.to_dataframe()
    assert list(table)[:4] == ["figure", "condition", "x", "response"]
    assert table.groupby(["figure", "condition"]).ngroups == 22
    last = table.query("figure == '2B' and condition == 'attended'").iloc[-1]
    assert last.modulation_percent == pytest.approx(41.87, abs=0.01)
    assert len(list(tmp_path.glob("figures/*.png"))) == 10
    assert run.to_dataframe("experiments").panel.nunique() == 3
    with pytest.raises(ParameterError, match="experiments"):
        AttentionFiguresSettings(experiments=["gian"])
