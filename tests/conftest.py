import os
from pathlib import Path

import pytest
from hypothesis import settings

_NO_DATA = "ENDOSIFT_DATA does not name a folder of real data"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keep the notes of where recordings lie out of the user's own folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENDOSIFT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings; tests that need it are skipped without it."""
    folder = os.environ.get("ENDOSIFT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip(_NO_DATA)
    return Path(folder)


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Six simulated patients, with `recordings/`, `triage.csv` and `tissue.csv`."""
    from endosift.simulate.cohort import simulate_cohort
    from endosift.simulate.settings import Simulation

    folder = tmp_path_factory.mktemp("cohort") / "simulated"
    simulate_cohort(folder, Simulation(n_patients=6, n_frames=30, size=256, seed=11))
    return folder


@pytest.fixture(scope="session")
def tissue_model(cohort):
    """The path of a default tissue model, with an atlas, trained on the whole cohort."""
    from commands import succeed

    path = cohort.parent / "tissue.model"
    succeed("train", "tissue", cohort / "tissue.csv", "-o", path, "--atlas", "--jobs", 1)
    return path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With every extra installed, only missing real data is a reason to skip."""
    report = yield
    if (
        report.skipped
        and os.environ.get("ENDOSIFT_NO_SKIPS")
        and _NO_DATA not in str(report.longrepr)
    ):
        report.outcome = "failed"
    return report
