"""All observers here are simulated."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from ksigma.analysis.saliency.guessing import guessing_control
from ksigma.analysis.saliency.observers import (
    relate_thresholds,
    simulate_observers,
)
from ksigma.analysis.saliency.published import choose_at_random
from ksigma.cli import app
from ksigma.errors import InputError
from ksigma.runner.runs import open_run
from ksigma.studies.observers.choices import ChoiceTables, read_choices
from ksigma.studies.observers.run import ObserverSettings, run_observers
from ksigma.studies.threshold.run import run_threshold
from ksigma.studies.threshold.settings import ThresholdSettings

SOURCES = ["a/cat.jpg", "b/cat.jpg", "=dog.png", "007.png"]


def read(folder, text, **settings):
    (folder / "lab.csv").write_text(text, encoding="utf-8")
    return read_choices(ChoiceTables(tables=[folder], **settings), SOURCES, np.ones(4))


def test_names_repeats_and_gaps(tmp_path):
    rows = "bo,a\\CAT,2", "al,'=dog.png,1", "AL,007,3", "al,=dog,4", "bo,007,", ",007,9"
    choices = read(tmp_path, "Observer,Source,Threshold\n" + "\n".join(rows))
    assert (choices.observers, choices.used, choices.skipped) == (("al", "bo"), 4, 2)
    expected = [[np.nan, np.nan, 2, 3], [2, np.nan, np.nan, np.nan]]
    np.testing.assert_allclose(choices.thresholds.T, expected)


def test_a_column_for_each_observer(tmp_path):
    text = "Bild;AB;CD\n007;0,5;1,5\na/cat.jpg;2,5;\n"
    choices = read(tmp_path, text, image="bild", threshold=["AB", "CD"])
    np.testing.assert_allclose(choices.thresholds[[3, 0]], [[0.5, 1.5], [2.5, np.nan]])


def test_a_file_for_each_observer(tmp_path):
    (tmp_path / "other.csv").write_text("source,threshold\n007,4\n")
    assert read(tmp_path, "source,threshold\n007,2\n").observers == ("lab.csv", "other.csv")


def test_a_session_that_was_saved_twice_counts_once_and_by_its_last_answers(tmp_path):
    head = "observer,source,threshold,protocol,session,answer\n"
    (tmp_path / "z-early.csv").write_text(head + "al,007,2,slider,s1,1\nal,=dog,9,slider,s1,2\n")
    rows = "al,007,2,slider,s1,1", "al,=dog,3,slider,s1,3", "al,007,8,slider,s2,1"
    choices = read(tmp_path, head + "\n".join(rows))
    assert (choices.used, choices.repeated) == (3, 2)
    np.testing.assert_allclose(choices.thresholds[2:, 0], [3, 4])


def test_a_copy_of_a_table_counts_once_and_true_repeats_all_count(tmp_path):
    head = "observer,source,threshold\n"
    (tmp_path / "part.csv").write_text(head + "al,007,2\nbo,007,2\n")
    choices = read(tmp_path, head + "al,007,2\nal,007,2\nAl,007,16\n")
    assert (choices.observers, choices.used, choices.repeated) == (("al", "bo"), 4, 1)
    np.testing.assert_allclose(choices.thresholds[3], [4, 2])

    (tmp_path / "part.csv").write_text("source,threshold\n007,2\n")
    assert read(tmp_path, "source,threshold\n007,2\n").observers == ("lab.csv",)


def test_the_two_protocols_are_never_pooled(tmp_path):
    (tmp_path / "free.csv").write_text("source,threshold\n007,7\n")
    text = "source,threshold,p85,p90,p95\n007,2,1,2,3\n=dog,6,4,5,6\n"
    with pytest.raises(InputError, match=r"free\.csv has .* lab\.csv has .* --protocol"):
        read(tmp_path, text)
    assert read(tmp_path, text, protocol="slider").offered is None
    choices = read(tmp_path, text, protocol="percentile")
    assert choices.picked.tolist() == [[0, 1, 1]]
    assert choices.offered[2:].tolist() == [[4, 5, 6], [1, 2, 3]]
    with pytest.raises(InputError, match=r"line 2: 2\.5 is none of p85, p90, p95"):
        read(tmp_path, text.replace("007,2", "007,2.5"))


def test_the_guessing_control_is_calibrated_and_finds_a_preference():
    rng = np.random.default_rng(0)
    sigma = rng.lognormal(size=30)
    shape = rng.lognormal(0, 0.3, 30)  # moves L2 and the options together, whatever people do
    offered, l2 = (sigma * shape)[:, None] * [1, 2, 4], 2.6 * sigma * shape
    answers = (rng.random((30, 3)) < 0.8).astype(int)

    def control(picks):
        chosen = np.where(answers, np.take_along_axis(offered, picks, axis=1), np.nan)
        fit = relate_thresholds(chosen, sigma, {"L2": l2})
        picked = np.column_stack([(answers * (picks == pick)).sum(axis=0) for pick in range(3)])
        rows = guessing_control(fit, answers, offered, picked)
        return fit, {row["statistic"]: row for row in rows}

    fit, lowest = control(np.zeros((30, 3), int))
    own = fit.agreements["sigma"]
    assert [lowest[name]["people"] for name in lowest] == pytest.approx(
        [own.ratio.estimate, own.slope, own.linear_r, fit.agreements["L2"].partial.estimate]
    )
    assert lowest["k"]["p"] == 0.002
    assert lowest["k"]["random"] == pytest.approx(2 * lowest["k"]["people"], rel=0.02)
    assert lowest["partial_L2"]["random_low"] > 0  # so the partial correlation alone would mislead
    assert lowest["partial_L2"]["p"] == 1
    following = np.digitize(shape, np.quantile(shape, [1 / 3, 2 / 3]))[:, None].repeat(3, axis=1)
    assert control(following)[1]["partial_L2"]["p"] == 0.002
    blind = [control(rng.integers(3, size=(30, 3)))[1] for _ in range(12)]
    assert 0.3 < np.mean([rows[name]["p"] for rows in blind for name in rows]) < 0.7


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("owl,1,1", "line 2: the run has no image 'owl'"),
        ("cat,1,1", "several images called 'cat'"),
        ("007,,1", r"lab\.csv: every row lacks"),
        ("007,0,1", "must be above 0"),
        ("007,1,3", "shown with σ = 3, but the run has 1"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"source,threshold,sigma\n{row}\n")


def test_the_command_finds_that_simulated_observers_follow_l2(tmp_path):
    settings = ThresholdSettings(circuit="none", pictured=0)
    images = run_threshold(settings, out=tmp_path / "run", workers=1).to_dataframe()
    chosen = simulate_observers(0.8 * images.l2_empirical, 4, bias=0.02, noise=0.02)
    table = pd.DataFrame(chosen, images.source).stack().dropna()
    table.rename_axis(["source", "observer"]).rename("threshold").to_csv(tmp_path / "lab.csv")
    paths = [str(tmp_path / name) for name in ("run", "lab.csv", "out")]
    result = CliRunner().invoke(app, ["observers", *paths[:2], "--simulated", "--out", paths[2]])
    assert result.exit_code == 0, result.output
    run = open_run(paths[2])
    l2 = run.to_dataframe().set_index("predictor").loc["l2_empirical"]
    assert l2.ratio_low < 0.8 < l2.ratio_high
    assert l2.partial_low > 0.5
    assert run.summary["observers"] == 4
    report = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "4 simulated observers chose a threshold" in report
    assert "σ, the chosen threshold rises with L2" in report

    # The options follow L2 here, so even these random choices do; the report must not say so.
    known = images.dropna(subset="l2_empirical")
    offered = known.l2_empirical.to_numpy()[:, None] * [0.30, 0.31, 0.32]
    table = pd.DataFrame(offered, known.source, ["p85", "p90", "p95"])
    table["threshold"] = choose_at_random(offered, 0)
    table.to_csv(tmp_path / "lab.csv")
    run = run_observers(ObserverSettings(run=paths[0], tables=[paths[1]]), out=tmp_path / "maps")
    assert run.summary["partial_l2_empirical"] > 0.9
    assert "do not show that higher maps" in (run.folder / "report.html").read_text(
        encoding="utf-8"
    )
