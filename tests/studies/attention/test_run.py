from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ksigma.cli.attention import app
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.io.config import read_config
from ksigma.runner.runs import open_run
from ksigma.studies.attention.pictures import Viewing, image_effect
from ksigma.studies.attention.regimes import gain_regime
from ksigma.studies.attention.run import AttentionRunSettings, run_attention
from ksigma.studies.attention.scenes import RecordedNeuron, contrast_response

EXAMPLES = Path(__file__).parents[3] / "runs"


def two_textures():
    """Noise, ten times stronger on the left than on the right."""
    return np.random.default_rng(0).normal(size=(60, 160)) * np.repeat([0.1, 0.01], 80)


@pytest.mark.compiled
def test_the_example_scene(tmp_path):
    config = str(EXAMPLES / "attention_scene.toml")
    result = CliRunner().invoke(app, ["run", config, "--out", str(tmp_path)])
    assert result.exit_code == 0
    run = open_run(tmp_path)
    assert run.summary["response_gain"] == pytest.approx(1.418, abs=1e-3)
    assert run.summary["rate"]["error_of_full_scale"] < 0.005
    assert run.summary["spiking"]["error_of_full_scale"] < 0.03
    assert run.arrays("stages")["response"][180, 300] == pytest.approx(
        run.summary["response_attended"]
    )
    trace = run.arrays("rate_circuit")
    expected = [0, run.summary["response_unattended"], run.summary["response_attended"]]
    assert_allclose(np.interp([0.04, 0.29, 0.5], trace["time"], trace["response"]), expected, 0.005)
    assert AttentionRunSettings(**run.manifest["settings"]) == AttentionRunSettings(
        **read_config(config)
    )


def test_only_the_varied_stimuli_change():
    scene = AttentionRunSettings(scene={"stimuli": [{}, {"contrast": 0.01, "theta": 20}]}).scene
    assert contrast_response(scene, RecordedNeuron(contrasts=[0])).responses["attended"] == 0
    assert (
        contrast_response(scene, RecordedNeuron(contrasts=[0], varied=[0])).responses["attended"]
        > 10
    )
    with pytest.raises(ParameterError, match="varied"):
        contrast_response(scene, RecordedNeuron(varied=[2]))


def test_a_silent_neuron_has_no_gains(tmp_path):
    settings = AttentionRunSettings(scene={"stimuli": [{}]}, record={"x": 190}, circuit="none")
    summary = run_attention(settings, out=tmp_path).summary
    assert summary["contrast_gain"] is summary["modulation_percent"] is None


def test_normalization_evens_out_contrast_and_attention_undoes_it(tmp_path):
    def left_over_right(values):
        return values[:, :40].mean() / values[:, 120:].mean()

    np.save(tmp_path / "map.npy", np.tile(np.arange(160) < 80, (60, 1)))
    model = {"sigma": 0.02, "suppression": {"space": 8, "feature": 360}}
    given = {"file": tmp_path / "map.npy", "peak": 0.001}
    maps = image_effect(two_textures(), Viewing(model=model, map=given)).maps
    assert left_over_right(maps["energy"]) > 60
    assert 1 < left_over_right(maps["normalized"]) < 3
    assert left_over_right(maps["attended"]) < 0.3
    with pytest.raises(InputError, match=r"map\.npy has shape"):
        image_effect(two_textures().T, Viewing(map=given))


def test_the_salient_map_raises_the_salient_pixels_alone():
    effect = image_effect(two_textures(), Viewing(salient={"peak": 3}))
    salient = effect.saliency["energy"].salient(effect.maps["energy"])
    change = effect.maps["attended"] / effect.maps["normalized"]
    assert change[salient].min() > 1 >= change[~salient].max()
    assert list(effect.to_dataframe().index) == ["energy", "normalized", "attended"]


def test_an_images_responses_go_on_to_a_threshold_circuit(tmp_path):
    np.save(tmp_path / "image.npy", two_textures())
    example = read_config(EXAMPLES / "attention_image.toml")["image"]
    image = example | {
        "file": tmp_path / "image.npy",
        "attention": [{"theta": 90}],
        "target": "numpy",
    }
    run = run_attention(AttentionRunSettings(image=image, circuit="rate"), out=tmp_path / "run")
    table = run.to_dataframe()
    assert_allclose(table.sigma_rate, table.sigma, rtol=1e-4)
    assert (table.iou_rate > 0.99).all()
    maps = run.arrays("maps")
    assert_allclose(maps["response"].sum(axis=0), maps["attended"])


def test_a_blank_image_is_named(tmp_path):
    np.save(tmp_path / "grey.npy", np.zeros((30, 30)))
    with pytest.raises(NoResultError, match=r"grey\.npy: blank"):
        run_attention(
            AttentionRunSettings(image={"file": tmp_path / "grey.npy"}), out=tmp_path / "o"
        )


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("", "either"),
        ("[image]\n[[scene.stimuli]]", "not both"),
        ("[[scene.stimuli]]\nwidht = 3", "scene.stimuli.0.widht"),
        ("[[scene.stimuli]]\ncontrast = -0.1", "scene.stimuli.0.contrast"),
        ("[[scene.stimuli]]\n[record]\ncontrasts = [1, -1]", "record.contrasts.1"),
        ("[[image.attention]]\nwidth = 0", "image.attention.0.width"),
        ("[[image.attention]]\nonset = 0.1", "image.attention.0"),
        ("[image]\n[record]\nx = 3", "record"),
    ],
)
def test_a_bad_config_names_its_key(tmp_path, config, named):
    (tmp_path / "config.toml").write_text(config)
    with pytest.raises(ParameterError, match=named):
        AttentionRunSettings(**read_config(tmp_path / "config.toml"))


def test_a_huge_photograph_is_refused_before_it_is_filtered():
    with pytest.raises(InputError, match="300,000,000 values, past the limit"):
        image_effect(np.broadcast_to(np.nan, (5000, 10_000)))


@pytest.mark.parametrize("level", [0.0, -1.0])
def test_a_blank_or_negative_map_of_attention_is_named(tmp_path, level):
    np.save(tmp_path / "gaze.npy", np.full((60, 160), level))
    with pytest.raises(InputError, match=r"gaze\.npy runs from"):
        image_effect(two_textures(), Viewing(map={"file": tmp_path / "gaze.npy"}))


def test_a_gain_past_the_range_of_the_fit_is_not_reported_as_its_edge():
    assert 15 < gain_regime(5, 60, peak=20).contrast_gain < 20
    with pytest.raises(NoResultError, match="more than 30-fold"):
        gain_regime(5, 60, peak=100)
