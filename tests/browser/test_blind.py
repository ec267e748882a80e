"""The blind page in a real browser, through to ``ksigma observers``. The observer is a script."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys

from ksigma.studies.observers.run import ObserverSettings, run_observers
from ksigma.studies.threshold.explorer import blind_page, trial_view
from ksigma.studies.threshold.run import run_threshold
from ksigma.studies.threshold.settings import ThresholdSettings


@pytest.fixture(scope="module")
def measured(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for label, (image, _) in pictures.items():
        np.save(folder / label, image)
    settings = ThresholdSettings(inputs=[folder], circuit="none", pictured=0, blind=True)
    return run_threshold(settings, out=tmp_path_factory.mktemp("run"), workers=1)


@pytest.fixture
def page(browser, measured, tmp_path):
    """The blind page with nothing stored, saving its files into `tmp_path`."""
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path / "saved")}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    browser.get((measured.folder / "blind.html").as_uri())
    yield browser
    browser.execute_script("localStorage.clear(); sessionStorage.clear()")


def start(page, observer, protocol="slider"):
    page.one(f"[value={protocol}]").click()
    page.one("#observer").send_keys(observer, Keys.ENTER)


def slide(page, number):
    """Go down from the top until about a tenth of the pixels shows."""
    page.wait_for("#status", f"Picture {number} of 8")
    page.press(Keys.HOME, Keys.END, Keys.PAGE_DOWN * 2)
    while (inked := page.inked(page.one("#revealed canvas"))) < 1000:
        page.press(Keys.PAGE_DOWN)
    page.press(Keys.ENTER)
    return inked


def save(page, path, rows):
    """Press the button, and keep the file under this name."""
    page.one("#save").send_keys(Keys.ENTER)
    name = page.wait_for("#saved", f"downloaded {rows} answers as").split()[7].removesuffix(".")
    assert re.fullmatch(r"thresholds-.+-(slider|percentile)\.csv", name)
    file = path.with_name(name)
    page.until(lambda: file.exists() and file.stat().st_size)
    table = pd.read_csv(file.rename(path))
    return table.assign(label=table.source.str.removeprefix("'"))


def analyse(measured, folder):
    settings = ObserverSettings(run=measured.folder, tables=[folder / "saved"], simulated=True)
    return run_observers(settings, out=folder / "analysis")


@pytest.mark.browser
def test_slider_answers_outlive_a_reload_and_count_once(page, pictures, measured, tmp_path):
    start(page, "@one")
    page.wait_for("#status", "Picture 1")
    page.press(Keys.ENTER)
    page.wait_for("#status", "Move the slider first")
    seen = [slide(page, number) for number in (1, 2, 3)]
    page.wait_for("#status", "Picture 4")
    early = save(page, tmp_path / "saved/early.csv", 3)

    ActionChains(page, duration=0).double_click(page.one("#back")).perform()
    page.wait_for("#status", "Picture 3")
    page.refresh()
    seen[2:] = [slide(page, number) for number in range(3, 9)]
    assert not {"σ", "θ", "L2"} & set(page.wait_for("body", "Save your answers").split())
    table = save(page, tmp_path / "saved/whole.csv", 8)
    page.wait_for("#status", "your answers are saved")

    assert list(table.label[:3]) == list(early.label)
    assert sorted(table.label) == sorted(pictures)
    assert "'=1+1.npy" in set(table.source)
    for row, inked in zip(table.itertuples(), seen, strict=True):
        assert np.count_nonzero(pictures[row.label][1] > row.threshold) == inked
    run = analyse(measured, tmp_path)
    assert [row["observer"] for row in run.rows("observers")] == ["@one"]
    assert (run.summary["choices"], run.summary["repeated"]) == (8, 3)
    found = {row["source"]: row["threshold"] for row in run.rows("images")}
    assert found == pytest.approx(dict(zip(table.label, table.threshold, strict=True)))


@pytest.mark.browser
def test_the_authors_protocol_offers_three_percentile_maps(page, pictures, measured, tmp_path):
    start(page, "two", "percentile")
    for number in range(1, 9):
        page.wait_for("#status", f"Picture {number} of 8")
        if number == 1:
            page.press(Keys.ENTER)
            page.wait_for("#status", "Choose an outline first")
        shares = [page.inked(canvas) / (90 * 120) for canvas in page.all(".option canvas")]
        assert sorted(shares) == pytest.approx([0.05, 0.10, 0.15], abs=1e-3)
        page.all(".option")[np.argmax(shares)].click()
        page.press(Keys.ENTER)
    page.wait_for("#status", "last picture")
    table = save(page, tmp_path / "saved/two.csv", 8)
    assert set(table.percentile) == {85}
    expected = [np.percentile(pictures[label][1], 85) for label in table.label]
    np.testing.assert_allclose(table.threshold, expected, rtol=1e-6)

    run = analyse(measured, tmp_path)
    assert (run.summary["protocol"], run.rows("observers")[0]["chose_85"]) == ("percentile", 8)
    k = run.rows("guessing")[0]
    assert k["people"] == pytest.approx(run.summary["k"])
    assert k["people"] < k["random_low"]


@pytest.mark.browser
def test_each_observer_resumes_their_own_answers(page):
    def pause():
        page.one("#leave").send_keys(Keys.ENTER)

    start(page, "Ann")
    slide(page, 1)
    page.wait_for("#status", "Picture 2 of 8, for Ann")
    pause()
    page.refresh()
    start(page, "Bo")
    page.wait_for("#status", "Picture 1 of 8, for Bo")
    pause()
    start(page, "ann")
    page.wait_for("#status", "Picture 2 of 8, for Ann")


@pytest.mark.browser
def test_two_taps_undo_one_answer_and_a_later_tap_another(page):
    start(page, "three")
    for number in (1, 2):
        slide(page, number)
    page.wait_for("#status", "Picture 3")
    tap = "arguments[0].dispatchEvent(new MouseEvent('click', {detail: 1, bubbles: true}));"
    page.execute_script(2 * tap, page.one("#back"))
    time.sleep(0.4)
    page.wait_for("#status", "Picture 2")
    page.execute_script(tap, page.one("#back"))
    page.wait_for("#status", "Picture 1")


@pytest.mark.browser
@pytest.mark.parametrize("protocol", ["slider", "percentile"])
def test_a_trial_fits_a_phone_without_scrolling(page, protocol):
    page.resize(360, 640)
    start(page, "four", protocol)
    page.wait_for("#status", "Picture 1")
    assert page.overflow() == [0, 0]
    shown = [canvas.size for canvas in page.all("canvas") if canvas.is_displayed()]
    assert len(shown) == (1 if protocol == "slider" else 3)
    assert min(min(size.values()) for size in shown) > 150


def test_the_page_holds_nothing_of_the_theory(measured):
    text = (measured.folder / "blind.html").read_text(encoding="utf-8")
    assert '"offered"' in text
    assert '"marks"' not in text
    assert '"theta"' not in text


def test_a_map_whose_percentiles_are_all_zero_is_not_offered_three_times():
    view = trial_view("sparse", None, np.eye(40), 0.2)
    assert view["offered"] == []
    assert "sparse" in blind_page([view])


def test_a_margin_does_not_move_the_percentiles(photograph, tmp_path):
    offered = []
    for name, image in (("bare", photograph), ("framed", np.pad(photograph, 20))):
        np.save(tmp_path / f"{name}.npy", image)
        settings = ThresholdSettings(
            inputs=[tmp_path / f"{name}.npy"], circuit="none", pictured=0, blind=True
        )
        page = run_threshold(settings, out=tmp_path / name, workers=1).folder / "blind.html"
        offered += re.findall(r'"offered": \[(.+?)\]', page.read_text(encoding="utf-8"))
    assert offered == [offered[0]] * 2
