import json

import numpy as np
import pytest
from PIL import Image

from ksigma.errors import InputError, ParameterError
from ksigma.stimuli import find_images
from ksigma.studies import HYPOTHESES, StudySettings, hypothesis, open_run, rerun, run_study

OWN = """
from ksigma.studies import hypothesis

@hypothesis("Images are <b>dark</b>", below=0.9, fewest=6)
def dark(data):
    return data.per_image(lambda image: image.mean())
"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for source in find_images():
        Image.fromarray(np.uint8(255 * source.read()[100:220, 100:260])).save(
            folder / f"{source.path.stem}.png"
        )
    return folder


@pytest.mark.compiled
def test_a_small_study_computes_every_part(photos, tmp_path):
    lateral = {"seeds": 1, "images": 16, "data": {"patches": 20}, "schedule": {"epochs": 1}}
    settings = StudySettings(inputs=[photos], seeds=2, scenes=1, lateral=lateral)
    run = run_study(settings, out=tmp_path, workers=1)
    rows = {row["hypothesis"]: row for row in run.rows()}
    assert list(run.to_dataframe())[:5] == [
        "hypothesis",
        "verdict",
        "estimate",
        "ci_low",
        "ci_high",
    ]
    assert list(rows) == list(run.manifest["settings"]["rules"]) == [h.name for h in HYPOTHESES]
    assert "no thresholds chosen by people" in rows.pop("people_track_l2")["reason"]
    for name, row in rows.items():
        assert np.isfinite(row["estimate"]), name
        assert row["controls"], name
        assert (tmp_path / "figures" / f"{name}.pdf").exists()
    assert rows["rate_equals_theory"]["verdict"] == "supported"
    assert rows["noise_linear_gaussian"]["reason"] == "too few seeds: 2"
    images = run.to_dataframe("images")
    assert rows["ratio_published"]["estimate"] == (images.l2_empirical / images.sigma).median()


def test_a_hypothesis_of_ones_own_and_its_rerun(ksigma, photos, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "rules.toml").write_text("[rules.dark]\nbelow = 0.01\n")
    arguments = "study", photos, "--hypotheses", "own.py", "--only", "dark", "--jobs", 1
    assert ksigma(*arguments, "--out", "first")[0] == 0
    assert ksigma(*arguments, "--config", "rules.toml", "--out", "strict")[0] == 0
    (first,), (strict,) = (open_run(tmp_path / name).rows() for name in ("first", "strict"))
    assert first["estimate"] == np.median(
        [source.read().mean() for source in find_images([photos])]
    )
    assert (first["verdict"], strict["verdict"]) == ("supported", "not supported")
    assert "<b>dark" not in (tmp_path / "first/report.html").read_text()

    status, printed = ksigma("rerun", "strict/run.json", "--out", "again")
    assert (status, "--hypotheses" in printed) == (2, True)  # run.json never runs code
    assert (
        ksigma("rerun", "strict", "--hypotheses", "own.py", "--out", "again", "--jobs", 1)[0] == 0
    )
    assert open_run(tmp_path / "again").rows() == [strict]


def test_the_rules_are_on_disk_before_any_evidence_and_share_the_error_rate(photos, tmp_path):
    def reads_the_rules(data):
        rules = json.loads((tmp_path / "run.json").read_text())["settings"]["rules"]
        return [rules["second"]["above"]] * 20

    first = hypothesis("A", above=0)(reads_the_rules)

    @hypothesis("B", above=7)
    def second(data):
        return [np.nan, None]

    settings = StudySettings(inputs=[photos], only=["reads_the_rules", "second"], error_rate=0.02)
    run = run_study(settings, hypotheses=[first, second], out=tmp_path)
    assert run.rows()[0]["estimate"] == 7
    assert run.rows()[1]["reason"] == "none of the images gave a value"
    assert run.summary["confidence"] == 0.99


def test_an_unusable_image_is_left_out_and_named(ksigma, photos, tmp_path):
    Image.new("L", (30, 30)).save(tmp_path / "blank.png")
    (tmp_path / "quick.toml").write_text("seeds = 1")
    arguments = "--only", "heavy_tails", "--config", "quick.toml", "--jobs", 1, "--out", "out"
    assert ksigma("study", photos, "blank.png", *arguments)[0] == 1
    assert open_run(tmp_path / "out").rows()[0]["n"] == 11
    assert "blank.png" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"only": ["heavy_tail"]}, "no hypothesis 'heavy_tail'"),
        ({"rules": {"heavy_tails": {"below": -1}}}, r"rules\.heavy_tails.*above < below"),
        ({"rules": {"heavy_tails": {"abov": 1}}}, "abov: no such setting"),
    ],
)
def test_a_bad_rule_or_name_is_refused_before_any_work(settings, cause, tmp_path):
    with pytest.raises(ParameterError, match=cause):
        run_study(StudySettings(**settings), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_rerun_repeats_the_table_unless_an_input_has_changed(ksigma, tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).pareto(2, 300))
    assert ksigma("tail", "a.npy", "--resamples", 20, "--seed", 3, "--out", "first")[0] == 0
    again = rerun(tmp_path / "first", out=tmp_path / "again")
    assert (again.folder / "results.csv").read_text() == (
        tmp_path / "first/results.csv"
    ).read_text()
    np.save(tmp_path / "a.npy", np.arange(300))
    with pytest.raises(InputError, match=r"a\.npy has changed"):
        rerun(tmp_path / "first")


def test_a_rerun_takes_no_new_image_and_a_sweep_reruns_from_anywhere(
    ksigma, photograph, tmp_path, monkeypatch
):
    Image.fromarray(photograph).save(tmp_path / "a.png")
    (tmp_path / "s.toml").write_text(
        'command = "threshold"\n[settings]\ninputs = ["."]\ncircuit = "none"\npictured = 0'
    )
    assert ksigma("sweep", "s.toml", "--out", "runs/first")[0] == 0
    monkeypatch.chdir("/")
    assert rerun(tmp_path / "runs/first", out=tmp_path / "runs/again").failures == 0
    Image.fromarray(photograph).save(tmp_path / "b.png")
    with pytest.raises(InputError, match=r"b\.png is new"):
        rerun(tmp_path / "runs/first/cells/00000", out=tmp_path / "runs/third")


def test_evidence_that_is_not_one_number_an_image_is_not_judged(photos, tmp_path):
    @hypothesis("A", above=0)
    def misspelt(data):
        return data.images["sigam"]

    @hypothesis("B", above=0)
    def pixels(data):
        return np.ones((100, 100))

    settings = StudySettings(inputs=[photos / "camera.png"], only=["misspelt"])
    run = run_study(settings, hypotheses=[misspelt], out=tmp_path / "a")
    assert "nothing called 'sigam'" in run.rows()[0]["reason"]
    with pytest.raises(InputError, match="one number an image"):
        run_study(settings.replace(only=["pixels"]), hypotheses=[pixels], out=tmp_path / "b")
