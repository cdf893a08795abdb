import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings; tests that need it are skipped without it."""
    folder = os.environ.get("ENDOSIFT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ENDOSIFT_DATA does not name a folder of real data")
    return Path(folder)
