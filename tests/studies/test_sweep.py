"""Sweeps, on one worker, on two, and on a real Dask cluster on the loopback interface."""

import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from ksigma.analysis import measure_sigma
from ksigma.circuits import Filters, orientation_energy
from ksigma.errors import ParameterError, RunError
from ksigma.io.config import read_config
from ksigma.studies import (
    SweepSettings,
    ThresholdSettings,
    open_run,
    run_sweep,
    run_threshold,
)
from ksigma.studies.sweep import plots as sweep_plots
from ksigma.studies.sweep import run as sweep_run

EXAMPLES = sorted((Path(__file__).parents[2] / "runs").glob("sweep_*.toml"))


@pytest.fixture
def settings(tmp_path, photograph):
    Image.fromarray(photograph).save(tmp_path / "a.png")
    fixed = {"inputs": [tmp_path / "a.png"], "circuit": "none", "pictured": 0}
    grid = {"filters": {"wavelength": [4, 8]}, "k": [1, 2, 3]}
    return SweepSettings(
        command="threshold", settings=fixed, grid=grid, seeds=[0, 1], plot=["l2_over_sigma"]
    )


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as started:
        yield started


def table(run):
    return (run.folder / "results.csv").read_text()


def test_a_grid_gives_one_tidy_table(ksigma, photograph, settings, tmp_path):
    (tmp_path / "sweep.toml").write_text(
        'command = "threshold"\n[settings]\ninputs = ["a.png"]\ncircuit = "none"\npictured = 0\n'
        '[grid]\nfilters.pooling = ["sum", "vector"]\n"filters.envelope" = [2, 40]\n'
    )
    status, _ = ksigma("sweep", "sweep.toml", "--seed", 5, "--out", "out", "--jobs", 1)
    rows = open_run(tmp_path / "out").rows()
    assert status == 1  # the picture is smaller than the wide filters
    assert [
        (r["filters.pooling"], r["filters.envelope"], r["seed"], r["status"] == "ok") for r in rows
    ] == [
        *[
            ("sum", 2, 5, True),
            ("sum", 40, 5, False),
            ("vector", 2, 5, True),
            ("vector", 40, 5, False),
        ]
    ]
    cell = open_run(tmp_path / "out/cells/00002")
    assert cell.rows()[0]["sigma"] == measure_sigma(
        orientation_energy(photograph / 255, Filters(pooling="vector"))
    )
    assert rows[2]["l2_over_sigma"] == cell.summary["l2_over_sigma"]
    assert (tmp_path / "out/figures/plot-1.png").exists()
    assert "leave out failed runs" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_stopped_sweep_keeps_its_cells_and_takes_no_changed_config(
    settings, tmp_path, monkeypatch
):
    run_cell, started = sweep_run._run_cell, []

    def counted(command, item):
        started.append(item[0].name)
        if len(started) == 5:
            raise KeyboardInterrupt
        return run_cell(command, item)

    monkeypatch.setattr(sweep_run, "_run_cell", counted)
    with pytest.raises(KeyboardInterrupt):
        run_sweep(settings, out=tmp_path / "out", workers=1)
    with pytest.raises(RunError, match="other settings"):
        run_sweep(settings.replace(seeds=[0, 2]), out=tmp_path / "out", workers=1)
    assert len(run_sweep(settings, out=tmp_path / "out", workers=1).rows()) == 12
    assert started[5:] == [f"{number:05d}" for number in range(4, 12)]


@pytest.mark.compiled
def test_one_worker_two_workers_and_dask_give_identical_tables(cluster, photograph, tmp_path):
    np.save(tmp_path / "stack.npy", [np.roll(photograph, 40 * i, axis=1) for i in range(5)])
    batch = ThresholdSettings(inputs=[tmp_path / "stack.npy"], k="fit", pictured=0)
    ways = 1, 2, cluster.scheduler_address
    tables = [
        table(run_threshold(batch, out=tmp_path / str(i), workers=w)) for i, w in enumerate(ways)
    ]
    assert tables[0] == tables[1] == tables[2]
    assert tables[0].count(",ok,") == 5


def test_killing_a_dask_worker_loses_no_cell(cluster, settings, tmp_path):
    settings = settings.replace(seeds=range(6))
    victim = next(iter(cluster.workers.values())).pid
    cells_at_death = []

    def kill_when_under_way():
        while len(cells := list((tmp_path / "dask").glob("cells/*"))) < 6:
            time.sleep(0.002)
        os.kill(victim, signal.SIGKILL)
        cells_at_death.append(len(cells))

    threading.Thread(target=kill_when_under_way, daemon=True).start()
    survived = run_sweep(settings, out=tmp_path / "dask", workers=cluster.scheduler_address)
    assert cells_at_death[0] < 36
    assert table(survived) == table(run_sweep(settings, out=tmp_path / "alone", workers=1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"grid": {"k": [1, -1]}}, r"ThresholdSettings\.k"),
        ({"grid": {"filters.wavelenght": [4]}}, "wavelenght: no such setting"),
        ({"grid": {"inputs.3": ["b.png"]}}, r"grid\.inputs\.3"),
        ({"grid": {"k": list(range(1, 1000)), "pictured": list(range(200))}}, "limit of 100,000"),
        ({"linked": {"pictured": [0, 1, 2]}}, r"linked\.pictured .* \(2\)"),
        ({"grid": {"seed": [1]}}, "`seeds`"),
        ({"command": "thresh"}, "no command 'thresh'"),
    ],
)
def test_a_bad_grid_is_refused_before_any_cell_runs(settings, tmp_path, change, cause):
    with pytest.raises(ParameterError, match=cause):
        run_sweep(settings.replace(**change), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.compiled
def test_runs_that_do_not_converge_count_in_the_curve_and_fail_nothing(ksigma, settings, tmp_path):
    """Far above its range the feed-forward circuit reports twice its scale, whatever σ is."""
    (tmp_path / "sweep.toml").write_text(
        'command = "threshold"\nplot = ["*_bias", "*_unconverged"]\n'
        '[settings]\ninputs = ["a.png"]\ncircuit = ["rate", "feedforward"]\npictured = 0\n'
        '[grid]\ncase = ["usual", "bright"]\n[linked]\nrescale = [0.04, 0.8]\n'
        '[labels]\ncase = "the picture"\n'
    )
    assert ksigma("sweep", "sweep.toml", "--out", "out", "--jobs", 1)[0] == 0
    table = open_run(tmp_path / "out").to_dataframe()
    assert list(table.rescale) == [0.04, 0.8]
    assert list(table.feedforward_unconverged) == [0, 1]
    assert list(table.feedforward_bias) == pytest.approx([0, -0.75], abs=0.03)
    assert list(table.feedforward_error) == pytest.approx([0, 0.75], abs=0.03)
    assert "least often at bright" in (tmp_path / "out/report.html").read_text()
    drawn = (tmp_path / "out/figures/plot-1.csv").read_text()
    assert all(word in drawn for word in ("rate", "feedforward", "the picture"))


def test_the_shipped_examples_are_valid():
    counts = [len(SweepSettings(**read_config(path)).cells()) for path in EXAMPLES]
    assert counts == [15, 9, 4, 15, 4, 7, 4, 4, 4, 4]


@pytest.mark.parametrize("values", [[2, 4, 6], list(range(12)), ["a long name " * 3, "$b", "c"]])
def test_a_legend_with_long_words_leaves_the_panels_their_width(values):
    rows = [{"x": x, "s": s, "status": "ok", "a": x, "b": x} for x in (1, 2) for s in values]
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    labels = {"s": "envelope of the filters (pixels)"}
    sweep_plots._draw(rows, ["x", "s"], {"a": ["a"], "b": ["b"]}, labels, 2, figure)
    figure.draw_without_rendering()
    assert min(ax.get_position().width for ax in figure.axes) > 0.4
    assert len(figure.axes[0].get_legend().get_texts()) == len(values)
