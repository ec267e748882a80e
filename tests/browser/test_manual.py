"""The built manual, opened as files."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

CUT_OFF = """return [...document.querySelectorAll(".md-typeset__scrollwrap, .equation")]
  .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_manual_reads_and_searches_offline(browser, site):
    browser.get((site / "methods/boundaries.html").as_uri())
    assert browser.all(".equation math mfrac")
    browser.until(lambda: browser.execute_script("return document.fonts.status == 'loaded'"))
    assert browser.execute_script("return [...document.fonts].map((f) => f.status)") == ["loaded"]
    browser.execute_script("scrollTo(0, 3000)")
    browser.one(".md-search__input").send_keys("facilitation ")
    browser.until(lambda: browser.all(".md-search-result__link[href*='boundaries.html']"))


def test_no_page_fetches_from_another_host(site):
    for page in site.rglob("*.html"):
        fetched = re.findall(
            r'(?:<link [^>]*href| src)="([^"]*)"', page.read_text(encoding="utf-8")
        )
        assert fetched
        assert not [address for address in fetched if "//" in address], page


def test_the_widest_tables_are_not_cut_off(browser, site):
    def columns(page):
        heads = re.findall(r"<thead>.*?</thead>", page.read_text(encoding="utf-8"), re.DOTALL)
        return max((head.count("</th>") for head in heads), default=0)

    for page in sorted(site.rglob("*.html"), key=columns)[-3:]:
        browser.resize(1280, 800)
        browser.get(page.as_uri())
        assert not browser.execute_script(CUT_OFF), page
        browser.resize(360, 640)
        assert browser.overflow()[0] == 0, page


@pytest.mark.parametrize("name", ["attention", "cortex", "recordings", "threshold"])
def test_the_widest_equations_fit_a_phone(browser, site, name):
    browser.resize(390, 844)
    browser.get((site / f"methods/{name}.html").as_uri())
    browser.until(lambda: browser.execute_script("return document.fonts.status == 'loaded'"))
    assert not browser.execute_script(CUT_OFF.replace(".md-typeset__scrollwrap, ", ""))
