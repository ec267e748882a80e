"""``ksigma replicate``."""

import socket

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from ksigma.errors import InputError
from ksigma.studies import ReplicateSettings, open_run, rerun, run_replicate
from ksigma.studies.replicate.figure3 import NOISE, PICTURES, UNTRAINED, measure_loops
from ksigma.training import Architecture, LateralCNN

TINY = """
pictured = 1
test_images = 8
[training]
data = { size = 12, patches = 10 }
architecture = { channels = 2, afferent_size = 3, lateral_size = 3 }
schedule = { epochs = 1 }
"""


def test_it_runs_offline_and_gives_the_papers_numbers(ksigma, photograph, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    (tmp_path / "tiny.toml").write_text(TINY)
    (tmp_path / "in").mkdir()
    for number in range(4):
        Image.fromarray(photograph[20 * number :, 30 * number :]).save(
            tmp_path / f"in/{number}.png"
        )
    Image.new("L", (40, 40)).save(tmp_path / "in/blank.png")
    assert ksigma("replicate", "in", "--config", "tiny.toml", "--jobs", 1, "--out", "out")[0] == 1
    run = open_run(tmp_path / "out")
    assert round(run.summary["human_slope"], 3) == 1.368
    assert round(run.summary["human_intercept"]) == -2178
    assert round(run.summary["paper_l2_over_sigma"], 2) == 2.63
    images = run.to_dataframe()
    assert run.summary["l2_over_sigma"] == (images.l2_empirical / images.sigma).median()
    assert [row["loop"] for row in run.rows("loops")] == 3 * list(range(6))
    assert all((run.folder / f"figures/figure_{number}.pdf").exists() for number in (1, 2, 3))
    assert "blank.png" in (run.folder / "report.html").read_text(encoding="utf-8")


def test_ready_maps_with_known_levels(tmp_path):
    """Exponential maps of scale b have σ = √2·b, percentiles at −b·log(1 − p), and one crossing."""
    quantiles = stats.expon.ppf((np.arange(40_000) + 0.5) / 40_000).reshape(200, 200)
    for scale in range(1, 41):
        np.save(tmp_path / f"{scale}.npy", scale * quantiles)
    settings = ReplicateSettings(inputs=[tmp_path], front_end="none", figures=[2])
    run = run_replicate(settings, out=tmp_path / "out", workers=1)
    crossing = 2 + np.sqrt(4 - 2 * np.log(np.pi))  # exp(−x) = exp(−x²/4) / √π
    assert run.summary["l2_over_sigma"] == pytest.approx(crossing / np.sqrt(2), rel=0.01)
    assert run.summary["l2_slope"] == pytest.approx(run.summary["l2_over_sigma"])
    mean_pick = -np.log([0.15, 0.1, 0.05]).mean() / np.sqrt(2)
    assert run.summary["random_slope"] == pytest.approx(mean_pick, rel=0.02)
    assert rerun(run.folder, out=tmp_path / "again", workers=1).summary == run.summary


def test_one_input_without_a_crossing_is_enough_and_none_is_not(tmp_path):
    np.save(tmp_path / "even.npy", np.linspace(0, 1, 5000))
    np.save(tmp_path / "blank.npy", np.zeros(5000))
    settings = ReplicateSettings(inputs=[tmp_path / "even.npy"], front_end="none", figures=[1, 2])
    assert run_replicate(settings, out=tmp_path / "a", workers=1).summary["l2_over_sigma"] is None
    with pytest.raises(InputError, match=r"blank\.npy.*blank"):
        run_replicate(settings.replace(inputs=[tmp_path / "blank.npy"]), out=tmp_path / "b")


def test_the_loops_of_a_network_that_only_adds_its_activity_to_itself():
    """With Wa = Wl = 1, loop n is (n + 1)·relu(x), so only the scale changes."""
    shape = Architecture(recipe="published", loops=5, channels=1, afferent_size=1, lateral_size=1)
    model = LateralCNN(shape, (1, 64, 64), 2)
    with torch.no_grad():
        model.afferent.fill_(1)
        model.lateral.fill_(1)
    images = np.random.default_rng(0).standard_t(3, (8, 1, 64, 64)).astype(np.float32)
    loops = measure_loops(model, images, 0)
    pictures, noise = loops.at(PICTURES), loops.at(NOISE)
    assert [row["growth"] for row in pictures] == pytest.approx([1, 2, 3, 4, 5, 6], rel=1e-5)
    assert pictures[-1]["channel_tail_index"] > 0.2  # Student's t has ξ = 1/3 far out
    assert noise[-1]["channel_tail_index"] == pytest.approx(-0.15, abs=0.06)
    assert noise[-1]["gaussian_distance"] < 0.03 < 0.1 < pictures[-1]["gaussian_distance"]
    assert loops.at(UNTRAINED)[-1]["growth"] < 3
