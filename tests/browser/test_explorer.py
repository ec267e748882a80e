"""The explorer of a report, in a real browser."""

import zlib
from base64 import b64decode
from types import SimpleNamespace

import numpy as np
import pytest
from selenium.webdriver import Keys

from ksigma.analysis.saliency.threshold import saliency_threshold
from ksigma.parameters import Parameters
from ksigma.runner.report import Section
from ksigma.runner.runs import start_run
from ksigma.studies.threshold.explorer import explorer_section, explorer_view


@pytest.fixture(scope="module")
def report(pictures, tmp_path_factory):
    """The circuits err in one pixel; have θ 10% high and the top row firing; and fail."""
    views = []
    for label, (image, energy) in pictures.items():
        theory = saliency_threshold(energy)
        salient = energy > 1.1 * theory.theta
        salient[0] = True
        close = theory.salient(energy)
        close[40, 50] ^= True
        circuits = {
            "close": SimpleNamespace(status="no θ", theta=None, salient=close),
            "high": SimpleNamespace(status="ok", theta=1.1 * theory.theta, salient=salient),
            "broken": SimpleNamespace(status="did not settle", theta=None, salient=None),
        }
        views.append(explorer_view(label, image, energy, theory, circuits))
    wide = Section("Wide", "x" * 200, [{f"column {n}": n for n in range(30)}])
    with start_run("test", Parameters(), tmp_path_factory.mktemp("explorer")) as run:
        run.finish("Explorer", [{"a": 1}], {}, [explorer_section(views), wide])
    return run.folder / "report.html"


@pytest.fixture
def second(browser, pictures, report):
    """The page on its second image; gives that image's energy and theory."""
    browser.get(report.as_uri())
    browser.wait_for("output", "reveals")
    assert [option.text for option in browser.all("option")] == list(pictures)
    browser.one("select").send_keys(Keys.HOME, Keys.DOWN)
    _, energy = list(pictures.values())[1]
    theory = saliency_threshold(energy)
    browser.wait_for("output", f"{(energy > theory.theta).mean():.1%}")
    return energy, theory


@pytest.mark.browser
def test_the_buttons_land_exactly_and_the_slider_moves_by_key(browser, second):
    energy, theory = second
    levels = {
        "To L1": theory.empirical.l1,
        "To L2": theory.empirical.l2,
        "To θ": theory.theta,
        "To θ, high": 1.1 * theory.theta,
    }
    for button, (name, level) in zip(browser.all(".marks button"), levels.items(), strict=True):
        button.click()
        assert (button.text, button.get_attribute("aria-pressed")) == (name, "true")
        assert float(browser.one("output").text.split()[3]) == float(f"{level:.4g}")
        assert browser.inked(browser.one("canvas")) == np.count_nonzero(energy > level)
    browser.one("input").send_keys(Keys.HOME)
    assert browser.inked(browser.one("canvas")) == np.count_nonzero(energy > 0.04 * theory.sigma)


@pytest.mark.browser
def test_a_circuit_is_shown_where_it_differs_from_the_theory(browser, second):
    energy, theory = second
    extra = np.count_nonzero(energy[0] <= theory.theta)
    missed = np.count_nonzero((energy[1:] > theory.theta) & (energy[1:] <= 1.1 * theory.theta))
    both = np.count_nonzero(energy > theory.theta) - missed
    one_off, canvas = browser.all(".circuits canvas")
    assert [n for colour, n in browser.pixels(one_off).items() if colour != "195,201,207"] == [9]
    assert browser.pixels(canvas) == {"213,94,0": extra, "0,114,178": missed, "195,201,207": both}
    close, high, broken = (caption.text for caption in browser.all(".circuits figcaption"))
    assert f"1.10 σ, 10.0% above the formula's. It adds {extra} pixels and misses {missed}," in high
    assert f"overlap of {both / (both + extra + missed):.3f}" in high
    assert close.endswith("The differing pixels are drawn larger.")
    assert broken == "Broken circuit: no θ (did not settle)."


@pytest.mark.browser
def test_back_returns_to_the_same_image_and_threshold(browser, second):
    browser.one("input").send_keys(Keys.LEFT * 9)
    before = browser.one("output").text, browser.inked(browser.one("canvas"))
    browser.get("about:blank")
    browser.back()
    assert (browser.wait_for("output", "reveals"), browser.inked(browser.one("canvas"))) == before


@pytest.mark.browser
def test_a_report_fits_a_phone(browser, second):
    browser.resize(360, 640)
    assert browser.overflow()[0] == 0


def test_a_large_map_is_sampled_evenly():
    responses = np.random.default_rng(0).exponential(size=(1500, 900))
    view = explorer_view("large", None, responses, saliency_threshold(responses), longest=300)
    changes = np.frombuffer(zlib.decompress(b64decode(view["ranks"])), np.uint8)
    ranks = changes.reshape(300, 180).cumsum(axis=0, dtype=np.uint8)
    np.testing.assert_array_equal(ranks > 90, responses[2::5, 2::5] > view["levels"][90])


@pytest.mark.browser
def test_a_wide_table_keeps_the_names_of_its_rows_in_view(browser, report):
    browser.resize(390, 844)
    browser.get(report.as_uri())
    box, first, second = browser.one(".scroll"), *browser.all(".scroll td")[:2]
    browser.execute_script("arguments[0].scrollLeft = 500", box)
    assert second.rect["x"] < 0
    assert first.rect["x"] == pytest.approx(box.rect["x"], abs=1)
