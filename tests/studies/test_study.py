import json
import shlex

import numpy as np
import pytest
from PIL import Image

from ksigma.circuits import V1, EnergyStage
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
    assert rows["people_track_l2"]["n"] == 31
    untested = {name for name, row in rows.items() if row["verdict"] == "not tested"}
    assert all("--" in rows[name]["reason"] for name in untested)  # the option that is missing
    assert run.summary["confidence"] == 1 - 0.05 / (len(rows) - len(untested))
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    for name, row in rows.items():
        assert f'href="#claim-{name}"' in report
        assert f'id="claim-{name}"' in report
        if name in untested:
            continue
        assert np.isfinite(row["estimate"]), name
        assert row["controls"] or name == "spiking_survives_delay", name
        assert (tmp_path / "figures" / f"{name}.pdf").exists()
    assert rows["rate_equals_theory"]["verdict"] == "supported"
    assert rows["noise_linear_gaussian"]["reason"].startswith("there are too few seeds (2)")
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

    (tmp_path / "own.py").write_text(OWN.replace("mean", "max"))
    status, printed = ksigma("rerun", "strict", "--hypotheses", "own.py", "--out", "changed")
    assert (status, "own.py has changed" in printed) == (2, True)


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
    assert run.rows()[1]["verdict"] == "not tested"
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
    @hypothesis("B", above=0)
    def pixels(data):
        return np.ones((100, 100))

    settings = StudySettings(inputs=[photos / "camera.png"], only=["pixels"])
    with pytest.raises(InputError, match="one number an image"):
        run_study(settings, hypotheses=[pixels], out=tmp_path / "b")


@pytest.mark.parametrize("use", ['["sigam"]', '.text("sigam")', '.where(sigam=1)["sigma"]'])
def test_a_misspelt_column_is_an_error(ksigma, photos, tmp_path, use):
    (tmp_path / "own.py").write_text(OWN.partition("data.per_image")[0] + f"data.images{use}")
    status, printed = ksigma("study", photos / "camera.png", "--hypotheses", "own.py", "--jobs", 1)
    assert status == 2
    assert "hypothesis dark: nothing called 'sigam' was measured. Did you mean 'sigma'?" in printed


def test_the_command_for_an_inconclusive_claim_decides_it_at_the_same_level(
    ksigma, photos, tmp_path
):
    only = "--only", "noise_gaussian_like", "--only", "heavy_tails"
    status, printed = ksigma(
        "study", photos / "camera.png", *only, "--seeds", 2, "--jobs", 1, "--out", "a"
    )
    first = open_run(tmp_path / "a")
    noise, images = first.rows()
    assert (status, noise["verdict"], noise["more_needed"]) == (0, "inconclusive", 8)
    assert "MORE_IMAGES" in images["command"]
    assert noise["command"] in printed
    assert noise["command"].count("--seeds") == 1
    assert ksigma(*shlex.split(noise["command"])[1:], "--jobs", 1, "--out", "b")[0] == 0
    second = open_run(tmp_path / "b")
    assert second.rows()[0]["verdict"] == "supported"
    assert second.summary["confidence"] == first.summary["confidence"]


def test_ready_maps_are_not_filtered_and_claims_about_pictures_are_not_tested(ksigma, tmp_path):
    (tmp_path / "maps").mkdir()
    maps = np.random.default_rng(0).pareto(3, (12, 60, 60))
    for number, values in enumerate(maps):
        np.save(tmp_path / f"maps/{number:02}.npy", values)
    names = "heavy_tails", "noise_gaussian_like", "normalization_keeps_ratio"
    only = [word for name in names for word in ("--only", name)]
    arguments = "--front-end", "none", "--seeds", 1, "--jobs", 1, "--out", "out"
    assert ksigma("study", "maps", *only, *arguments)[0] == 0
    run = open_run(tmp_path / "out")
    assert [row["verdict"] for row in run.rows()] == ["supported", "not tested", "not tested"]
    assert (run.summary["not_tested"], run.summary["confidence"]) == (2, 0.95)
    np.testing.assert_allclose(run.to_dataframe("images").sigma, np.sqrt((maps**2).mean((1, 2))))


def test_a_model_or_a_function_replaces_the_energy(photos, tmp_path):
    def gradient(image):
        return np.hypot(*np.gradient(image))

    def sigmas(name, **changes):
        settings = StudySettings(inputs=[photos / "camera.png"], only=["heavy_tails"], seeds=1)
        run = run_study(settings.replace(**changes), out=tmp_path / name, workers=1)
        return [run.rows(table)[0]["sigma"] for table in ("images", "noise")]

    assert sigmas("model", model=V1([EnergyStage()])) == pytest.approx(sigmas("default"), 1e-5)
    image = find_images([photos / "camera.png"])[0].read()
    expected = np.sqrt(np.mean(gradient(image) ** 2)), 0.1  # noise of deviation 0.1 keeps it
    assert sigmas("function", model=gradient) == pytest.approx(expected, rel=0.03)


def test_a_slow_claim_waits_until_it_is_asked_for(tmp_path):
    @hypothesis("A", above=0, slow=True)
    def long(data):
        return np.ones(20)

    settings = StudySettings(only=["long"])
    (asked,) = run_study(settings, hypotheses=[long], out=tmp_path / "a").rows()
    (left,) = run_study(settings.replace(slow=False), hypotheses=[long], out=tmp_path / "b").rows()
    assert (asked["verdict"], left["verdict"]) == ("supported", "not tested")
    assert left["command"] == "ksigma study --only long"


def test_a_study_of_format_1_reruns_with_its_k_and_without_the_misread_rule(
    ksigma, photos, tmp_path
):
    (tmp_path / "own.py").write_text(OWN)
    only = "--only", "ratio_published", "--only", "dark", "--hypotheses", "own.py"
    ksigma("study", photos / "camera.png", *only, "--seeds", 1, "--jobs", 1, "--out", "old")
    manifest = open_run(tmp_path / "old").manifest | {"format_version": 1}
    manifest["settings"]["rules"]["ratio_published"] |= {"above": 1.233, "below": 1.507}
    del manifest["settings"]["k"], manifest["inputs"][str((tmp_path / "own.py").resolve())]
    (tmp_path / "old/run.json").write_text(json.dumps(manifest))
    assert ksigma("rerun", "old", "--hypotheses", "own.py", "--jobs", 1, "--out", "new")[0] == 0
    run = open_run(tmp_path / "new")
    assert run.rows()[0]["rule"] == "between 2.367 and 2.893"
    assert run.rows("images")[0]["theta"] == pytest.approx(1.37 * run.rows("images")[0]["sigma"])
