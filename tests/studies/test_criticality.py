from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ksigma.circuits.lateral.network import LateralNetwork, Lesion
from ksigma.circuits.lateral.stability import critical_network
from ksigma.errors import ParameterError
from ksigma.studies.criticality import checks, report
from ksigma.studies.criticality.measures import activity_shape, at_gain
from ksigma.studies.criticality.run import run_lateral_criticality
from ksigma.studies.criticality.settings import CriticalitySettings
from ksigma.studies.criticality.spiking import spiking_at_gain
from ksigma.studies.criticality.subjects import Subject
from ksigma.studies.hypotheses import criticality_claims as claims
from ksigma.studies.hypotheses.data import Columns

CRITICAL = critical_network((10, 10))
NOISE = np.random.default_rng(0).normal(size=(8, 1, 10, 10))


def test_the_tools_pass_their_checks_and_a_broken_one_does_not(monkeypatch):
    assert all(row["passed"] for row in checks.check_tools(0))
    monkeypatch.setattr(checks, "leading_eigenvalue", lambda network, _: 1.0)
    assert [row["passed"] for row in checks.check_tools(0)].count(False) == 1


@pytest.mark.parametrize(("gain", "at_rest"), [(0.5, 1), (0.9, 1), (1.2, 0)])
def test_the_sweep_of_a_linear_network_follows_its_closed_form(gain, at_rest):
    images = 1 + NOISE**2
    row = at_gain(CRITICAL, images, gain, 100, 0)
    assert (row["eigenvalue"], row["at_rest"]) == (pytest.approx(gain, abs=1e-3), at_rest)
    if at_rest:
        drive = images.reshape(8, -1).T
        rates = np.linalg.solve(np.eye(100) - gain * CRITICAL.weight_matrix((10, 10)), drive)
        expected = np.linalg.norm(rates) / np.linalg.norm(drive)
        assert row["amplification"] == pytest.approx(expected, rel=0.02)


def test_a_tail_that_comes_only_from_pooling_is_told_apart():
    rng = np.random.default_rng(0)
    light = rng.exponential(size=(40, 6, 30, 30))
    names = "tail_index", "tail_index_channel", "tail_index_within"
    by_channel = activity_shape(light * 3.0 ** np.arange(6)[:, None, None], 0)
    by_image = activity_shape(light * rng.lognormal(size=(40, 1, 1, 1)), 0)
    assert [by_channel[name] > 0.06 for name in names] == [True, False, False]
    assert [by_image[name] > 0.06 for name in names] == [True, True, False]
    assert by_channel["scaled_sparseness"] == pytest.approx(0.5, abs=0.01)


def test_spikes_of_the_constructed_network_show_its_branching_only_near_the_critical_gain():
    settings, images = CriticalitySettings(record_time=30, picture_time=0.5), NOISE[:2]
    none, near = (spiking_at_gain(CRITICAL, images, gain, settings) for gain in (0, 0.95))
    assert none["branching_ratio"] < 0.5 < 0.75 < near["branching_ratio"]
    assert near["mean_rate"] > 1.5 * none["mean_rate"]
    past = spiking_at_gain(CRITICAL, images, 1.3, settings.replace(record_time=10))
    assert none["lasting_rate"] < 2 < 50 < past["lasting_rate"]


def subject(network, untrained):
    return Subject("a", network, untrained, 1, 30, {"pictures": NOISE[:4], "noise": NOISE[4:]})


def evidence(claim, rows):
    lateral = SimpleNamespace(runs=(), seeds=len(rows))
    settings = SimpleNamespace(lateral=lateral, seed=0)
    return claim.gather(SimpleNamespace(settings=settings, table=lambda *_: Columns(rows)))


def test_the_claims_on_networks_whose_answer_is_known():
    # A bias lets activity spread until every unit is active, and the eigenvalue is then 1.
    spreading = replace(CRITICAL, bias=np.full(1, 0.6))
    weak = LateralNetwork(np.ones((1, 1, 1, 1)), np.zeros(1), np.full((1, 1, 1, 1), 0.5))
    rows = [claims.measure_criticality(subject(spreading, weak), 0)]
    nearer = evidence(claims.loops_approach_criticality, rows)
    assert nearer.values[0] > 0.05
    assert nearer.controls["untrained"] == pytest.approx([0], abs=1e-6)
    growth = evidence(claims.loops_end_critical, rows)
    assert growth.values == pytest.approx([1], abs=0.03)
    assert growth.controls["untrained"] == pytest.approx([0.5])


@pytest.mark.parametrize(("alone", "near", "effect"), [(0.1, 0.4, 0.3), (-0.5, -0.1, -0.1)])
def test_the_tail_must_both_rise_and_end_heavy(alone, near, effect):
    row = {"pictures: index_alone": alone, "pictures: index_near": near}
    row |= {"noise: index_alone": 0, "noise: index_near": 0}
    assert evidence(claims.critical_gain_makes_heavy_tails, [row]).values == pytest.approx([effect])


def test_a_network_that_only_inhibits_has_no_tail_to_measure_at_a_critical_gain():
    inhibiting = replace(CRITICAL, lateral=-CRITICAL.lesioned(Lesion(scale=0.5)).lateral)
    row = claims.measure_criticality(replace(subject(inhibiting, inhibiting), loops=2), 0)
    assert (row["critical_gain"], row["pictures: index_near"]) == (None, None)


def test_the_run_reports_each_network_and_the_constructed_one(tmp_path):
    settings = CriticalitySettings(
        recipes=["stable"],
        data={"patches": 20, "size": 12},
        architecture={"channels": 2, "loops": 1, "lead_in": 1, "lateral_size": 3},
        schedule={"epochs": 1},
        images=4,
        gains=[0, 0.9],
        spiking=False,
    )
    run = run_lateral_criticality(settings, out=tmp_path / "out", workers=1)
    (row,), sweep = run.rows(), run.to_dataframe("sweep")
    assert run.summary["checks_passed"]
    assert row["eigenvalue_last"] <= 0.9 < 1 / 0.9 <= row["critical_gain"]  # the recipe's bound
    assert len(run.rows("loops")) == 3 * 3
    assert set(sweep["network"]) == {"stable Loop-1", "constructed"}
    assert sweep["gain"].max() == pytest.approx(0.9 * row["critical_gain"])
    assert (
        f"critical gain is {row['critical_gain']:.2f}" in (run.folder / "report.html").read_text()
    )


@pytest.mark.parametrize(
    ("eigenvalues", "words"),
    [
        ((2.2, 2.1, 1.02), "does not end near its critical point. Its median eigenvalue swings"),
        ((1.5, 1.05, 1.02), "ends near its critical point. Its median eigenvalue moves toward 1"),
        ((0.68, 0.63, 0.63), "stays about the same"),
    ],
)
def test_the_opening_does_not_take_one_side_of_a_swing_for_criticality(eigenvalues, words):
    names = "eigenvalue_first", "eigenvalue_before", "eigenvalue_last"
    row = dict(zip(names, eigenvalues, strict=True)) | {"network": "a", "loops": 5, "growth": 1}
    assert words in report._loop_finding(row)


def test_trained_runs_take_no_training_settings(tmp_path):
    with pytest.raises(ParameterError, match="trained already"):
        CriticalitySettings(runs=[tmp_path], schedule={"epochs": 9})
