import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage
from typer.testing import CliRunner

from ksigma.analysis.boundaries.scores import match_boundaries, score_boundaries
from ksigma.circuits.frontends.contours import find_contours
from ksigma.cli import app
from ksigma.errors import InputError, ParameterError, RunError
from ksigma.io.images import read_image
from ksigma.io.truth import read_truth
from ksigma.runner.runs import open_run
from ksigma.studies.boundaries.run import BoundarySettings, run_boundaries


@pytest.fixture
def settings(tmp_path):
    """Seven noisy discs of rising contrast, with their outlines."""
    rng, (y, x) = np.random.default_rng(0), np.indices((90, 120))
    for folder in ("images", "truth"):
        (tmp_path / folder).mkdir()
    for index in range(7):
        disc = np.hypot(y - 45, x - 60) < 15 + 3 * index
        image = np.uint8(rng.normal(90 + (30 + 10 * index) * disc, 6))
        name = f"<b>$x^{index}$.png"
        Image.fromarray(image).save(tmp_path / "images" / name)
        Image.fromarray(disc ^ ndimage.binary_erosion(disc)).save(tmp_path / "truth" / name)
    folders = {"images": tmp_path / "images", "truth": tmp_path / "truth"}
    return BoundarySettings(**folders, tolerance=0.015, thresholds=19, pictured=0)


def test_a_run_reports_what_the_functions_give(settings, tmp_path):
    run = run_boundaries(settings.replace(pictured=2), out=tmp_path / "run", workers=1)
    found = [find_contours(read_image(path)) for path in sorted(settings.images.iterdir())]
    truths = [read_truth(path) for path in sorted(settings.truth.iterdir())]
    scores = score_boundaries([f.response for f in found], truths, thresholds=19, tolerance=0.015)
    assert run.summary.items() >= scores.as_row().items()
    for row, contours, truth in zip(run.rows(), found, truths, strict=True):
        assert row["theta"] == pytest.approx(contours.theta)
        assert row["f"] == match_boundaries(contours.salient, truth, tolerance=0.015).best.f
    assert run.rows("rules")[-1]["f"] == scores.ois
    report = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "best thresholds" in report
    assert "<b>$x" not in report


@pytest.mark.parametrize("detector", ["canny", "energy"])
def test_the_baselines_find_a_disc(settings, tmp_path, detector):
    one = settings.replace(images=max(settings.images.iterdir()), detector=detector)
    run = run_boundaries(one, out=tmp_path / "run", workers=1)
    assert run.summary["ods"] > 0.9
    assert run.summary["k"] == 1


def test_the_command_scores_ready_maps_with_a_blank_among_them(settings, tmp_path):
    for path in settings.truth.iterdir():
        Image.fromarray(np.uint8(200 * read_image(path))).save(settings.images / path.name)
    for folder in (settings.images, settings.truth):
        Image.new("L", (30, 20)).save(folder / "blank.png")
    arguments = [settings.images, settings.truth, "--maps", "--thresholds", 5, "--pictured", 0]
    result = CliRunner().invoke(
        app, ["boundaries", *map(str, [*arguments, "--jobs", 1, "--out", tmp_path / "run"])]
    )
    assert result.exit_code == 0, result.output
    run = open_run(tmp_path / "run")
    assert run.summary["ods"] == run.summary["ois"] == 1
    blank = run.to_dataframe().iloc[-1]
    assert np.isnan(blank.best_threshold)
    assert blank.f == 0


def test_every_unusable_pair_is_named_before_any_work(settings, tmp_path):
    Image.new("L", (30, 20)).save(settings.images / "small.png")
    with pytest.raises(InputError, match=r"no truth for small\.png"):
        run_boundaries(settings, out=tmp_path / "run", workers=1)
    for name in ("small.png", "cut.png"):
        Image.new("L", (40, 20)).save(settings.truth / name)
    (settings.images / "cut.png").write_bytes(b"\x89PNG")
    message = r"cut\.png.*\nsmall\.png: the image is 30×20 but its truth is 40×20"
    with pytest.raises(InputError, match=message):
        run_boundaries(settings, out=tmp_path / "run", workers=1)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("gain", "offset", "message"), [(-1, 1, "bright on dark"), (9, 0, "0 to 9")]
)
def test_maps_that_would_be_misread_are_refused(settings, tmp_path, gain, offset, message):
    truth = min(settings.truth.iterdir())
    np.save(tmp_path / "map.npy", gain * read_image(truth) + offset)
    one = settings.replace(images=tmp_path / "map.npy", truth=truth, maps=True)
    with pytest.raises(InputError, match=message):
        run_boundaries(one, out=tmp_path / "run")


def test_maps_exclude_a_detector(settings):
    with pytest.raises(ParameterError, match="only one of"):
        settings.replace(maps=True, detector="canny")


def test_masks_saved_as_0_and_1_are_refused_rather_than_scored_zero(settings, tmp_path):
    for path in settings.truth.iterdir():
        Image.fromarray(np.uint8(read_image(path))).save(settings.images / path.name)
    with pytest.raises(InputError, match=r"reach only 0\.00392 of white"):
        run_boundaries(settings.replace(maps=True), out=tmp_path / "run", workers=1)


def test_an_image_past_the_limit_is_named_before_any_work(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("ksigma.circuits.frontends.contour_edges.MAX_PIXELS", 10_000)
    with pytest.raises(InputError, match=r"6\$\.png: the image has 10,800 pixels"):
        run_boundaries(settings, out=tmp_path / "run", workers=1)


def test_running_out_of_memory_names_the_image_and_keeps_the_others(
    settings, tmp_path, monkeypatch
):
    matched = []

    def match(*args, **options):
        matched.append(args)
        if len(matched) == 4:
            raise MemoryError
        return match_boundaries(*args, **options)

    monkeypatch.setattr("ksigma.studies.boundaries.run.match_boundaries", match)
    with pytest.raises(RunError, match=r"x\^3\$.png ran out of memory"):
        run_boundaries(settings, out=tmp_path / "run", workers=1)
    assert len(run_boundaries(settings, out=tmp_path / "run", workers=1).rows()) == 7
    assert len(matched) == 7 + 1


def test_one_images_matches_plot_their_best_point():
    matches, ax = match_boundaries(np.eye(40) / 2, np.eye(40)), Figure().add_subplot()
    assert matches.plot(ax) is ax
    assert ax.get_legend().get_texts()[0].get_text() == "F 1.000"
