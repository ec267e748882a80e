import os
import warnings
from pathlib import Path

import pytest
from hypothesis import settings

# Builds are shared by the test workers and kept between runs, but apart from the user's own.
os.environ.setdefault("KSIGMA_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "builds"))
os.environ["MPLBACKEND"] = "agg"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("KSIGMA_REFERENCE_DATA")
    if not folder:
        pytest.skip("KSIGMA_REFERENCE_DATA is not set: see docs/development.md")
    return Path(folder)


@pytest.fixture(scope="session")
def photograph():
    """A 160×200 piece of a bundled photograph, as 8-bit grey."""
    from skimage.data import camera

    return camera()[100:260, 180:380]


@pytest.fixture
def ksigma(monkeypatch, capsys, tmp_path):
    """Call the command line in `tmp_path`; returns its exit status and all that it printed."""
    from ksigma.cli import main

    def call(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", ["ksigma", *map(str, arguments)])
        monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)
        monkeypatch.setattr("gc.set_threshold", lambda _: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return call
