"""The spiking level of each stage, and of the whole chain, against the formula."""

import numpy as np
import pytest

from ksigma.analysis import overlap
from ksigma.circuits import (
    V1,
    Attention,
    AttentionStage,
    EnergyStage,
    LateralNetwork,
    LateralStage,
    Normalization,
    Scene,
    Stage,
    Stimulus,
    ThresholdStage,
    probe,
)
from ksigma.circuits.attention.cortical import CorticalNormalization
from ksigma.circuits.attention.published import away_and_attended, two_sides
from ksigma.circuits.kernels import Pooled
from ksigma.circuits.levels import build_spiking
from ksigma.circuits.populations import Afferent, Projection
from ksigma.errors import NoResultError, ParameterError
from ksigma.signals import LUMINANCE, Channels, Frame, Signal

pytestmark = pytest.mark.compiled


@pytest.fixture(scope="module")
def picture(photograph):
    return photograph[::4, ::4] / 255


def distance(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def outputs(stages, stimulus, level):
    return V1(stages).run(stimulus, level=level).outputs[-1].values


def test_attention_gives_contrast_gain_if_wide_and_response_gain_if_narrow():
    circuit, contrasts, gains = CorticalNormalization(), [5e-4, 2e-2], {}
    for width in (30, 3):
        scenes = away_and_attended(two_sides(5), width).values()
        found, wanted = (
            np.array([respond(scene, x=100, contrasts=contrasts) for scene in scenes])
            for respond in (circuit.probe, probe)
        )
        np.testing.assert_allclose(found, wanted, atol=0.1 * wanted.max())
        gains[width] = found[1] / found[0] - 1
    assert gains[30][0] > 0.5
    assert gains[30][1] < 0.15 < 0.3 < gains[3][1]


def test_a_scene_unfolds_in_time_and_suppression_and_exponents_work():
    scene = Scene(
        stimuli=[Stimulus(x=100, contrast=1e-3, onset=0.1), Stimulus(x=112, contrast=1e-3)],
        attention=[Attention(x=100, width=5, peak=0.4)],
        model=Normalization(exponent=1.5, unmodulated_baseline=1),
    )
    activity = CorticalNormalization(duration=0.8, settle=0.4).run(scene, x=[100, 112])
    wanted = probe(scene, x=[100, 112])
    np.testing.assert_allclose(activity.steady, wanted, atol=0.1 * wanted.max())
    assert activity.response[10:20, 0].mean() < activity.steady[0] / 2
    with pytest.raises(NoResultError, match="raise decades"):
        CorticalNormalization(decades=1).run(scene, x=100)


def test_attention_on_a_picture_acts_through_top_down_spikes_when_they_start(picture):
    field = {"x": 15, "y": 20, "width": 8, "theta": 0, "feature_width": 30, "peak": 4, "onset": 0.4}
    model, seen = V1([EnergyStage(), AttentionStage(attention=[field])]), {}
    for level in ("formula", "spiking"):
        seen[level] = frames = []
        movie = Signal.of(np.stack([picture] * 2), step=0.4)
        records = model.watch(
            movie, lambda r, to=frames: to.append(r.outputs[-1].values), level=level
        )
    (before, after), (unattended, attended) = seen["spiking"], seen["formula"]
    assert distance(before, unattended) < 0.3
    assert distance(after, attended) < 0.3 < distance(before, attended) - 0.1
    assert records.spikes["top_down"].times.min() >= 0.4


def test_a_pool_that_is_tuned_and_does_not_adapt_follows_the_formula(picture):
    model = {"adapt": False, "sigma": 0.01, "suppression": {"feature": 15}}
    stages = [EnergyStage(), AttentionStage(model=model)]
    wanted = outputs(stages, picture, "formula")
    assert distance(outputs(stages, picture, "spiking"), wanted) < 0.3


def test_dale_weights_become_four_projections_that_settle_as_the_rates_do():
    rng = np.random.default_rng(0)
    weights = rng.random((4, 4, 3, 3)) * np.array([0.07, 0.07, 0.07, -0.25])[:, None, None]
    network = LateralNetwork(np.zeros((4, 1, 1, 1)), np.zeros(4), weights, inhibitory=1)
    drive = Signal.of(rng.normal(0.6, 0.8, (1, 4, 10, 12)), step=2.0, channels=Channels())
    stage = LateralStage(network=network, hertz=50)
    wanted = outputs([stage], drive, "formula")
    assert distance(outputs([stage], drive, "spiking"), wanted) < 0.1
    assert distance(outputs([stage.replace(gain=0)], drive, "spiking"), wanted) > 0.2
    built, _ = build_spiking([stage], Frame(next(iter(drive))))
    lateral = [p for p in built.projections if not isinstance(p.source, Afferent)]
    assert sorted(p.receptor for p in lateral) == ["g_e", "g_e", "g_i", "g_i"]


def test_the_whole_chain_runs_in_spikes_on_a_movie(picture):
    threshold = ThresholdStage(cortex={"encoders": 12_000})
    model = V1([EnergyStage(), LateralStage(), AttentionStage(), threshold])
    movie = Signal.of(np.repeat([picture, picture[::-1, ::-1]], 10, axis=0), step=0.04)
    wanted, found = model.run(movie), model.run(movie, level="spiking")
    for last in (9, 19):
        assert found.theta[last] == pytest.approx(wanted.theta[last], rel=0.2)
        assert overlap(found.salient[last], wanted.salient[last]) > 0.7
    assert overlap(found.salient[19], wanted.salient[9]) < 0.4
    built, _ = build_spiking(model.stages, Frame(picture[None], LUMINANCE))
    graded = {p.target.name for p in built.projections if isinstance(p.source, Afferent)}
    assert graded == {"lateral_excitatory", "lateral_inhibitory"}


def test_a_movie_has_a_result_for_every_frame_and_a_bounded_recording(picture):
    model = V1([EnergyStage(), ThresholdStage(cortex={"encoders": 6000})])
    frames = np.repeat([picture, 0 * picture], [34, 2], axis=0)
    run = model.run(Signal.of(frames, step=1 / 30), level="spiking")
    assert run.status == ("ok",) * 34 + ("blank",) * 2
    assert np.median(run.theta[10:34]) == pytest.approx(model.run(picture).theta[0], rel=0.1)
    assert not run.salient[-1].any()
    assert run.records.spikes["roots"].duration == pytest.approx(1)
    assert len(run.records.traces["sigma"]) * run.records.dt == pytest.approx(1.2)


def test_a_stage_of_your_own_takes_a_few_lines():
    class Boost(Stage):
        def formula(self, frame):
            return frame.values + frame.values.mean()

        def spiking(self, network, source):
            sheet = network.cells(source, hertz=1000)
            slope = network.codes().slope
            network.add(
                Projection(sheet.cells, sheet.cells, "drive", Pooled(50), slope / 2, decay=0.1)
            )
            return sheet

    values = np.random.default_rng(0).uniform(0.01, 0.05, (1, 1, 10, 10))
    signal = Signal.of(values, step=2.0, channels=Channels())
    assert (
        distance(outputs([Boost()], signal, "spiking"), outputs([Boost()], signal, "formula"))
        < 0.06
    )


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([ThresholdStage(deviation="centred")], "only the σ"),
        ([AttentionStage(model={"exponent": 2})], "exponent of 1"),
        ([AttentionStage(cortex={"sheet": 100}), LateralStage()], "put the lateral stage first"),
        ([], "no cells"),
    ],
)
def test_what_spikes_cannot_do_is_refused(picture, stages, message):
    with pytest.raises(ParameterError, match=message):
        V1([EnergyStage(), *stages]).run(picture, level="spiking")
