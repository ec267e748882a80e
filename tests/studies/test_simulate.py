import json
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from ksigma.circuits import V1, RateCircuit, orientation_energy
from ksigma.errors import InputError, ParameterError
from ksigma.stimuli import read_image, read_movie
from ksigma.studies import SimulateSettings, ThresholdSettings, open_run, run_simulate

OWN = """
import numpy as np
from ksigma.circuits import ThresholdStage

POWER = 2


def edges(image):
    return np.abs(np.gradient(image)) ** POWER


class Doubled(ThresholdStage):
    factor: float = 2

    def formula(self, frame):
        return super().formula(frame.then(lambda x: self.factor * x.values))
"""
CONFIG = """
levels = ["formula"]
pictured = 0
stages = [{kind = "front_end", function = "edges"}, {kind = "Doubled", factor = 3}]
"""


@pytest.fixture
def frames(photograph):
    return np.array([photograph[40:88, 5 * n : 5 * n + 64] for n in range(12)])


def write_video(path, frames, codec="png", fps=25, pixels="rgb24"):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, fps, width=64, height=48, pix_fmt=pixels)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([frame] * 3))))
        container.mux(stream.encode())


def write_folder(folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"Frame{number}.png")


def test_every_kind_of_movie_gives_the_same_frames(tmp_path, frames):
    write_video(tmp_path / "a.avi", frames)
    write_video(tmp_path / "a.MP4", frames, "libx264", pixels="yuv420p")
    write_folder(tmp_path / "folder", frames)
    np.savez_compressed(tmp_path / "a.npz", frames)
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=40)
    for name, fps in {
        "a.avi": None,
        "a.MP4": None,
        "a.gif": None,
        "a.npz": 25,
        "folder": 25,
    }.items():
        movie = read_movie(tmp_path / name, fps=fps)
        assert (movie.length, movie.step, movie.shape) == (12, pytest.approx(0.04), (1, 48, 64))
        error = np.abs(movie.to_array()[:, 0] - frames / 255).mean()
        assert error < (0.02 if name == "a.MP4" else 1e-12), name
    with pytest.raises(ParameterError, match="--fps"):
        read_movie(tmp_path / "a.npz")


def test_a_long_frame_of_a_gif_keeps_its_time(tmp_path, frames):
    first, *rest = map(Image.fromarray, frames[:3])
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[100, 300, 200])
    movie = read_movie(tmp_path / "a.gif")
    assert movie.step == pytest.approx(0.1)
    assert movie.to_array()[:, 0] == pytest.approx(frames[[0, 1, 1, 1, 2, 2]] / 255)


def test_a_playlist_in_the_name_of_a_video_is_not_followed(tmp_path, frames):
    write_video(tmp_path / "other.avi", frames)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(InputError, match="is no video"):
        read_movie(tmp_path / "list.mp4")


def test_a_movie_gets_a_row_for_each_level_and_frame(ksigma, tmp_path, frames):
    write_folder(tmp_path / "clip", frames)
    (tmp_path / "c.toml").write_text('target = "numpy"')
    arguments = "--level formula --level rate --fps 25 --k 2 --masks --config c.toml --jobs 1"
    assert ksigma("simulate", "clip", *arguments.split(), "--out", "run")[0] == 0
    table = open_run(tmp_path / "run").to_dataframe()
    assert table["level"].tolist() == ["formula"] * 12 + ["rate"] * 12
    assert set(zip(table["source"], table["status"], strict=True)) == {("clip", "ok")}
    energies = [orientation_energy(frame / 255) for frame in frames] * 2
    thetas = [2 * np.sqrt(np.mean(energy**2)) for energy in energies]
    assert table["theta_formula"].tolist() == pytest.approx(thetas)
    assert table["theta"].tolist() == pytest.approx(thetas, rel=1e-3)
    assert table["error"].tolist() == pytest.approx(table["theta"] / thetas - 1, abs=1e-9)
    assert table["iou"].min() > 0.98
    mask = np.array(Image.open(tmp_path / "run/masks/clip/formula/000011.png"))
    assert np.array_equal(mask, energies[11] > thetas[11])
    report = (tmp_path / "run/report.html").read_text()
    assert "12 frames in all" in report
    assert report.count('data-frames="12"') == 2


def test_a_network_that_has_not_settled_is_reported_as_it_is(tmp_path, frames):
    np.save(tmp_path / "a.npy", frames[0])
    settings = SimulateSettings(
        inputs=[tmp_path / "a.npy"], levels=["rate"], duration=0.012, target="numpy", pictured=0
    )
    (row,) = run_simulate(settings, out=tmp_path / "run", workers=1).rows()
    assert row["error"] < -0.1
    assert row["iou"] < 0.9


@pytest.mark.compiled
def test_the_rows_of_a_spiking_onset_say_so(tmp_path, frames):
    np.save(tmp_path / "a.npy", [frames[0]] * 4)
    settings = SimulateSettings(
        inputs=[tmp_path / "a.npy"], levels=["formula", "spiking"], fps=10, pictured=0
    )
    rows = run_simulate(settings, out=tmp_path / "run", workers=1).rows()
    rising = [(row["level"], row["frame"]) for row in rows if "from rest" in row["note"]]
    assert rising == [("spiking", 0), ("spiking", 1)]
    assert abs(rows[-1]["error"]) < 0.15 < abs(rows[4]["error"])


def test_options_put_stages_in_their_places(ksigma, tmp_path, frames):
    np.save(tmp_path / "a.npy", frames[:2])
    options = "--attend 9 7 --lateral --scale 1 --scale 2 --pool-width 8 --level formula --jobs 1"
    assert ksigma("simulate", "a.npy", *options.split(), "--pictured", 1, "--out", "run")[0] == 0
    run = open_run(tmp_path / "run")
    energy, lateral, attention, threshold = run.manifest["settings"]["model"]["stages"]
    assert (energy["scales"], lateral["kind"], threshold["pool_width"]) == ([1, 2], "lateral", 8)
    assert (attention["attention"][0]["x"], attention["attention"][0]["y"]) == (9, 7)
    assert [row["source"] for row in run.rows()] == ["a.npy[0]", "a.npy[1]"]


def test_a_bad_input_gets_a_row_and_a_frame_is_left_out(ksigma, tmp_path, photograph):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/broken.mp4").write_bytes(b"nothing")
    Image.fromarray(photograph).save(tmp_path / "in/plain.png")
    Image.fromarray(np.pad(photograph, 2)).save(tmp_path / "in/framed.png")
    options = "--level formula --jobs 1 --pictured 0 --out run"
    assert ksigma("simulate", "in", *options.split())[0] == 1
    broken, framed, plain = open_run(tmp_path / "run").rows()
    assert "is no video" in broken["status"]
    assert (
        framed["theta"] == plain["theta"] == V1().run(read_image(tmp_path / "in/framed.png")).theta
    )
    assert "constant border" in framed["note"]


def test_own_code_runs_in_workers_and_is_rerun_as_it_was_or_refused(tmp_path, frames):
    def command(*arguments):
        line = [sys.executable, "-m", "ksigma", *arguments]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    np.save(tmp_path / "a.npy", frames[:2])
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "c.toml").write_text(CONFIG)
    own = "--code", "own.py"
    done = command("simulate", "a.npy", "--config", "c.toml", *own, "--jobs", "2", "--out", "first")
    assert done.returncode == 0, done.stderr
    response = np.square(np.gradient(frames[0] / 255)).sum(axis=0)
    rows = open_run(tmp_path / "first").rows()
    assert rows[0]["sigma"] == pytest.approx(3 * np.sqrt(np.mean(response**2)))

    assert command("rerun", "first", *own, "--jobs", "1", "--out", "again").returncode == 0
    assert (tmp_path / "again/results.csv").read_text() == (
        tmp_path / "first/results.csv"
    ).read_text()
    assert "--code FILE.py" in command("rerun", "first").stderr
    (tmp_path / "own.py").write_text(OWN.replace("POWER = 2", "POWER = 1"))
    assert "'edges' has changed" in command("rerun", "first", *own).stderr


def test_a_subclass_of_any_description_is_never_swapped_for_its_base():
    class Halved(RateCircuit):
        share: float = 0.5

    stored = json.loads(ThresholdSettings(rate=Halved(share=0.25)).model_dump_json())
    assert ThresholdSettings.from_dict(stored).rate == Halved(share=0.25)
    stored["rate"]["code"] = "another"
    with pytest.raises(ParameterError, match="'Halved' has changed"):
        ThresholdSettings.from_dict(stored)


@pytest.mark.compiled
def test_the_reference_movie_in_rates_follows_the_formula(reference_data, tmp_path):
    settings = SimulateSettings(
        inputs=[reference_data / "movies/bikes.mp4"], levels=["rate"], pictured=0
    )
    run = run_simulate(settings, out=tmp_path / "run", workers=1)
    assert (run.failures, run.summary["rate"]["frames"]) == (0, 250)
    assert run.summary["rate"]["worst_error"] < 0.02


def test_boundaries_scores_a_front_end_of_ones_own(tmp_path):
    from ksigma.studies import BoundarySettings, run_boundaries

    disc = np.hypot(*np.indices((200, 200)) - 100)
    Image.fromarray(np.uint8(60 + 100 * (disc < 50))).save(tmp_path / "disc.png")
    (tmp_path / "truth").mkdir()
    Image.fromarray(np.abs(disc - 50) < 0.5).save(tmp_path / "truth/disc.png")

    def score(front_end, name):
        settings = BoundarySettings(
            images=tmp_path / "disc.png",
            truth=tmp_path / "truth",
            model=front_end,
            thresholds=9,
            pictured=0,
        )
        return run_boundaries(settings, out=tmp_path / name, workers=1).summary["ods"]

    def slopes(image):
        return 1e6 * np.square(np.gradient(image))

    assert score(slopes, "own") > 0.9
    assert score(V1(), "energy") > 0.9
    assert score(lambda image: np.roll(slopes(image), 30, axis=2), "shifted") < 0.3
