import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("KSIGMA_REFERENCE_DATA")
    if not folder:
        pytest.skip("KSIGMA_REFERENCE_DATA is not set: see docs/development.md")
    return Path(folder)
