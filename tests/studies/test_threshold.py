import csv
import json

import numpy as np
import pytest
from PIL import Image

from ksigma.analysis import saliency_threshold
from ksigma.circuits import EnergyStage, ThresholdStage, find_contours, orientation_energy
from ksigma.errors import InputError, ParameterError
from ksigma.stimuli import grating, read_colour, read_image
from ksigma.studies import ThresholdSettings, open_run, run_threshold
from ksigma.studies.threshold.overview import overview, summarize
from ksigma.studies.threshold.tables import accuracy

HOSTILE = "=SUM(A1) <img src=x onerror=alert(1)> $_$ [red]\x1b[31m.png"


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.uint8(pixels)).save(path)
    return path


@pytest.fixture
def photos(tmp_path, photograph):
    for index, piece in enumerate([photograph, photograph[40:, 30:], photograph[::-1, :150] // 2]):
        save(tmp_path / "photos" / f"{index}.png", piece)
    return tmp_path / "photos"


def theory_only(*inputs, **settings):
    return ThresholdSettings(inputs=inputs, **{"circuit": "none", "pictured": 0} | settings)


@pytest.mark.compiled
def test_the_main_job(ksigma, photos, tmp_path):
    status, printed = ksigma("threshold", photos, "--pictured", 1, "--sequence", "--jobs", 1)
    (folder,) = (tmp_path / "runs").iterdir()
    assert status == 0
    assert "2.png" in printed
    assert str(folder / "report.html") in printed

    run = open_run(folder)
    table = run.to_dataframe()
    assert list(table)[:11] == [
        *("source", "status", "sigma", "theta", "exponent", "l2_empirical", "l2_lambert"),
        *("sigma_rate", "sigma_spiking", "iou_rate", "iou_spiking"),
    ]
    exact = saliency_threshold(orientation_energy(read_image(photos / "0.png")))
    assert (table.sigma[0], table.l2_lambert[0]) == (exact.sigma, exact.lambert.l2)
    assert list(table.sigma_rate) == pytest.approx(list(table.sigma), rel=1e-6)
    assert list(table.sigma_spiking) == pytest.approx(list(table.sigma), rel=0.04)
    assert run.arrays("arrays/image-0001")["spiking_s"][-1] == table.sigma_spiking[0]
    sequence = run.to_dataframe("sequence")
    assert list(sequence.theta_spiking) == pytest.approx(list(sequence.theta), rel=0.04)

    manifest = json.loads((folder / "run.json").read_text())
    assert (manifest["format_version"], manifest["seed"]) == (2, 0)
    assert manifest["settings"]["spiking"]["duration"] == 0.3
    assert [len(digest) for digest in manifest["inputs"].values()] == [64] * 3
    figures = {path.stem for path in (folder / "figures").glob("*.p[nd][gf]")}
    assert figures == {"overview", "sequence", "image-0001", "firing-spiking"}
    report = (folder / "report.html").read_text()
    assert run.rows("tails")[0]["verdict"] in report
    assert report.count('<img src="data:image/') == 4
    assert str(tmp_path) not in report


@pytest.mark.compiled
def test_every_awkward_image_gets_an_answer_or_a_reason(ksigma, photos, photograph, tmp_path):
    point = np.zeros((400, 400))
    point[200, 200] = 255
    save(photos / "blank.png", np.full((50, 50), 128))
    save(photos / "grating.png", 255 * grating((90, 90)))
    save(photos / "point.png", point)
    save(photos / "saturated.png", np.minimum(4.0 * photograph, 255))
    save(photos / "tiny.png", photograph[:8, :8])
    (photos / "truncated.png").write_bytes((photos / "0.png").read_bytes()[:2000])
    np.save(photos / "nan.npy", np.where(photograph > 100, np.nan, 1))

    status, _ = ksigma("threshold", photos, "--pictured", 0, "--jobs", 1, "--out", "out")
    rows = {row["source"]: row for row in open_run(tmp_path / "out").rows()}
    assert status == 1
    assert [name for name, row in rows.items() if row["status"] == "ok"] == [
        *("0.png", "1.png", "2.png", "grating.png", "saturated.png")
    ]
    reasons = {"blank.png": "no threshold", "tiny.png": "smaller than", "nan.npy": "NaN"}
    reasons |= {"truncated.png": "truncated", "point.png": "spiking circuit did not converge"}
    for name, reason in reasons.items():
        assert reason in rows[name]["status"]
    assert "no crossing" in rows["grating.png"]["note"]
    assert rows["point.png"]["sigma_rate"] == pytest.approx(rows["point.png"]["sigma"])
    assert "nan" not in (tmp_path / "out/results.csv").read_text().split(",")


def test_awkward_inputs_can_be_pictured(tmp_path):
    save(tmp_path / "in/grating.png", 255 * grating((40, 300)))
    np.save(tmp_path / "in/constant.npy", np.full(30, 2.0))
    np.save(tmp_path / "in/stack.npy", np.random.default_rng(0).laplace(size=(3, 20, 20)))
    run = run_threshold(
        theory_only(tmp_path / "in", front_end="none", pictured=3), out=tmp_path / "out", workers=1
    )
    assert run.failures == 0
    assert "not tested" in run.rows("tails")[0]["verdict"]


def test_a_pictured_image_is_measured_once_unless_it_stands_in(photos, tmp_path, monkeypatch):
    seen, read = [], ThresholdSettings.read
    monkeypatch.setattr(
        ThresholdSettings, "read", lambda self, s: seen.append(s.label) or read(self, s)
    )
    save(photos / "blank.png", np.zeros((20, 20)))
    run = run_threshold(theory_only(photos, pictured=2), out=tmp_path / "out", workers=1)
    assert [row["source"] for row in run.rows("tails")] == ["0.png", "2.png"]
    assert seen == ["0.png", "1.png", "2.png", "blank.png", "2.png"]


def test_a_batch_with_nothing_usable_still_has_a_report(tmp_path):
    blank = save(tmp_path / "blank.png", np.zeros((20, 20)))
    run = run_threshold(theory_only(blank, pictured=1), out=tmp_path / "out")
    assert run.failures == 1
    assert "no threshold" in (run.folder / "report.html").read_text()


def test_k_is_fitted_on_the_other_images(photos, tmp_path):
    table = run_threshold(
        theory_only(photos, k="fit"), out=tmp_path / "out", workers=1
    ).to_dataframe()
    ratios = table.l2_empirical / table.sigma
    assert list(table.k) == pytest.approx([ratios.drop(i).median() for i in range(3)])
    assert list(table.theta) == pytest.approx(list(table.k * table.sigma))
    with pytest.raises(InputError, match="two or more"):
        run_threshold(theory_only(photos / "0.png", k="fit"), out=tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_responses_skip_the_filters_and_masks_are_saved(tmp_path):
    signed = np.random.default_rng(0).laplace(size=(30, 40))
    np.save(tmp_path / "map.npy", signed)
    (tmp_path / "list.csv").write_text(
        "Response\n" + "\n".join(map(str, signed.flat)).replace(".", ",")
    )
    settings = theory_only(
        tmp_path / "map.npy", tmp_path / "list.csv", front_end="none", masks=True
    )
    run = run_threshold(settings, out=tmp_path / "out", workers=1)
    sigma = np.sqrt(np.mean(signed**2))
    assert [row["sigma"] for row in run.rows()] == pytest.approx([sigma, sigma], rel=1e-12)
    assert np.array_equal(read_image(run.folder / "masks/map.npy.png"), np.abs(signed) > sigma)


def test_options_override_the_config_and_are_recorded(ksigma, photos, tmp_path):
    (tmp_path / "a.toml").write_text("k = 2\nseed = 4\npictured = 0\n[filters]\nwavelength = 8\n")
    options = "--k", 3, "--pooling", "vector", "--linearize", "--circuit", "none", "--out", "out"
    assert ksigma("threshold", photos / "0.png", "--config", "a.toml", *options)[0] == 0
    run = open_run(tmp_path / "out")
    settings = ThresholdSettings(**run.manifest["settings"])
    assert (settings.k, settings.seed, settings.linearize) == (3, 4, True)
    assert (settings.filters.wavelength, settings.filters.pooling) == (8, "vector")
    energy = orientation_energy(read_image(photos / "0.png", linearize=True), settings.filters)
    assert run.rows()[0]["theta"] == saliency_threshold(energy, k=3).theta


def test_a_file_name_stays_text_everywhere(ksigma, photograph, tmp_path):
    path = save(tmp_path / "in" / HOSTILE, photograph)
    status, printed = ksigma("threshold", path, "--circuit", "none", "--out", "out")
    assert status == 0
    assert "[red]\\x1b[31m.png" in printed
    assert "\x1b" not in printed
    assert "<img src=x" not in (tmp_path / "out/report.html").read_text()
    for name in ("results", "tails"):
        with (tmp_path / f"out/{name}.csv").open() as file:
            assert next(csv.DictReader(file))["source"] == "'" + HOSTILE
    assert open_run(tmp_path / "out").rows()[0]["source"] == HOSTILE


def test_a_large_batch_has_a_bounded_report(tmp_path):
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).random((260, 20, 20)) ** 8)
    run = run_threshold(
        theory_only(tmp_path / "stack.npy", pictured=2), out=tmp_path / "out", workers=1
    )
    report = (run.folder / "report.html").read_text()
    assert len(run.rows()) == 260
    assert "200 of 260 rows" in report
    assert [row["source"] for row in run.rows("tails")] == ["stack.npy[0]", "stack.npy[259]"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.png"], "nowhere.png does not exist"),
        (["--k", "-1"], "ThresholdSettings.k"),
        (["--circuit", "cortex"], "choose from rate, spiking, feedforward, cortical"),
        (["--circuit", "cortical", "--deviation", "centred"], "only the root mean square"),
        (["--config", "absent.toml"], "absent.toml: No such file"),
        (["--front-end", "none"], "needs files of responses"),
        (["--out", "/dev/null/out", "--circuit", "none"], "Not a directory"),
    ],
)
def test_an_unusable_call_exits_with_2_and_leaves_nothing(ksigma, tmp_path, arguments, cause):
    status, printed = ksigma("threshold", *arguments)
    assert status == 2
    assert cause in printed
    assert "Traceback" not in printed
    assert not list(tmp_path.iterdir())


def test_an_unknown_setting_is_named_with_its_section():
    with pytest.raises(ParameterError, match=r"spiking\.tua: no such setting"):
        ThresholdSettings(spiking={"tua": 1})


def test_the_contour_front_end_has_its_own_k_and_saves_its_masks(ksigma, photos, tmp_path):
    options = "--front-end", "contour", "--masks", "--circuit", "none", "--out", "out"
    assert ksigma("threshold", photos / "0.png", *options)[0] == 0
    contours = find_contours(read_colour(photos / "0.png"))
    assert open_run(tmp_path / "out").rows()[0]["theta"] == pytest.approx(contours.theta)
    assert np.array_equal(read_image(tmp_path / "out/masks/0.png.png"), contours.salient)


def test_the_report_has_the_explorer_and_the_blind_page_has_every_image(photos, tmp_path):
    settings = theory_only(photos, blind=True, pictured=1)
    run = run_threshold(settings, out=tmp_path / "out", workers=1)
    assert "Threshold explorer" in (run.folder / "report.html").read_text()
    assert (run.folder / "blind.html").read_text().count('"ranks"') == 3


@pytest.mark.compiled
def test_a_blank_centre_or_a_series_does_not_stop_a_sequence_or_a_blind_page(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).exponential(size=100))
    np.save(tmp_path / "b.npy", np.append(np.ones(50), np.zeros(950)))
    settings = theory_only(tmp_path, front_end="none", circuit="rate", sequence=True, blind=True)
    run = run_threshold(settings, out=tmp_path / "out", workers=1)
    assert [row["status_rate"] == "ok" for row in run.rows("sequence")] == [True, False]
    assert not (run.folder / "blind.html").exists()


@pytest.mark.compiled
def test_the_cortical_and_feedforward_circuits_have_columns_and_firing(ksigma, photos, tmp_path):
    options = "--circuit", "cortical", "--circuit", "feedforward", "--out", "out"
    assert ksigma("threshold", photos / "0.png", *options)[0] == 0
    run = open_run(tmp_path / "out")
    (row,) = run.rows()
    assert row["theta_cortical"] == pytest.approx(row["theta"], rel=0.12)
    assert row["theta_feedforward"] == pytest.approx(row["theta"], rel=0.04)
    assert min(row["iou_cortical"], row["iou_feedforward"]) > 0.8
    assert np.isnan(row["theta_spiking"])
    firing = {(row["circuit"], row["population"]): row for row in run.rows("firing")}
    assert firing["feedforward", "encoders"]["fano_factor"] == pytest.approx(1, abs=0.1)
    assert "low interval CV" in firing["feedforward", "roots"]["unusual"]
    assert "potential (mV)" in (run.folder / "figures/firing-cortical.csv").read_text()
    assert (
        "In 1 map, the cortical circuit had fewer cells" in (run.folder / "report.html").read_text()
    )


def test_bias_and_spread_count_unconverged_runs_and_not_unreadable_inputs():
    rows = [
        {"status": "ok", "sigma": 1, "theta_x": 1.1, "end_error_x": 0.1},
        {"status": "unsettled", "sigma": 1, "theta_x": None, "end_error_x": -0.5},
        {"status": "truncated", "sigma": None, "theta_x": None, "end_error_x": None},
    ]
    expected = {"x_bias": -0.2, "x_spread": 0.6 / np.sqrt(2), "x_unconverged": 0.5}
    assert accuracy(rows, ["x"]) == pytest.approx(expected | {"unconverged": 1})


def squared_slopes(image):
    return np.square(np.gradient(image))


def test_a_users_front_end_or_model_takes_the_place_of_the_energy(photos, tmp_path):
    def row(name, **settings):
        return run_threshold(theory_only(photos / "0.png", **settings), out=tmp_path / name).rows()[
            0
        ]

    image = read_image(photos / "0.png")
    slopes = squared_slopes(image).sum(axis=0)
    assert row("a", model=squared_slopes)["sigma"] == pytest.approx(np.sqrt(np.mean(slopes**2)))
    staged = row("b", model=[EnergyStage(), ThresholdStage(k=2, deviation="centred")])
    assert staged["theta"] == pytest.approx(2 * orientation_energy(image).std(), rel=1e-4)
    with pytest.raises(ParameterError, match="ksigma simulate"):
        theory_only(model=[EnergyStage(), ThresholdStage(pool_width=9)])


def test_a_frame_is_left_out_and_named(photograph, tmp_path):
    save(tmp_path / "in/framed.png", np.pad(photograph, 12, constant_values=255))
    save(tmp_path / "in/plain.png", photograph)
    settings = theory_only(tmp_path / "in", masks=True, pictured=1)
    run = run_threshold(settings, out=tmp_path / "out", workers=1)
    framed, plain = run.rows()
    assert framed["sigma"] == pytest.approx(plain["sigma"])
    assert "constant border" in framed["note"]
    with Image.open(run.folder / "masks/framed.png.png") as mask:
        assert mask.size == (224, 184)


def test_running_out_of_memory_fails_one_row(photos, tmp_path, monkeypatch):
    def respond(self, picture):
        if picture.whole.shape[0] < 160:
            raise MemoryError
        return orientation_energy(picture.image)

    monkeypatch.setattr(ThresholdSettings, "respond", respond)
    rows = run_threshold(theory_only(photos), out=tmp_path / "out", workers=1).rows()
    assert [row["status"][:17] for row in rows] == ["ok", "ran out of memory", "ok"]


def test_maps_that_were_scaled_to_one_sigma_are_drawn_without_a_warning():
    rows = [
        {"source": str(n), "status": "ok", "sigma": 0.001 * (1 + n % 2 * 2.2e-16)}
        | {"l2_empirical": 0.0026 + n * 1e-5, "end_error_rate": 0.01, "end_iou_rate": 1}
        for n in range(5)
    ]
    assert len(overview(rows, summarize(rows)).pictures) == 1
