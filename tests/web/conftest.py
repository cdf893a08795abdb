import pytest
from browsing import browser, page  # noqa: F401


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """Starting workers would take longer than analysing these small studies."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
