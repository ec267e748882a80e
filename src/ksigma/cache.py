"""Where compiled simulations are kept between runs."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """`KSIGMA_CACHE` or the user's cache folder; a temporary one if that is read-only."""
    folder = Path(os.environ.get("KSIGMA_CACHE") or user_cache_path("ksigma")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return _temporary_folder()
    return folder if os.access(folder, os.W_OK) else _temporary_folder()


@cache
def _temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="ksigma-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
