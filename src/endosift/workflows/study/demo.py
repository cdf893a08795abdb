"""A study of simulated patients, in which every step can be tried."""

import threading
from pathlib import Path

from endosift.io.atomic import writing
from endosift.io.tables import read_table
from endosift.pipeline.tasks import Progress, monitor
from endosift.simulate.settings import Simulation
from endosift.workflows.demo import simulate_with_progress
from endosift.workflows.study.study import Study

_PATIENTS = Simulation(n_patients=10, n_frames=60, size=384, seed=3)
_N_DIAGNOSED = 8


def demo_folder() -> Path:
    """Return the folder of the demo study, which is made if it is not there."""
    folder = Path.home() / "endosift" / "demo-study"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def simulate_study(
    study: Study, *, progress: Progress | None = None, cancel: threading.Event | None = None
) -> None:
    """Fill a study that has no recordings. Two patients get no diagnosis, and are left to label."""
    if study.scan():
        return
    folder = study.source / "simulated"
    simulate_with_progress(folder, _PATIENTS, False, monitor(progress, cancel))
    diagnoses = {folder / row["path"]: row["label"] for row in read_table(folder / "diagnoses.csv")}
    details = {}
    for number, entry in enumerate(study.scan().values(), 1):
        diagnosis = diagnoses[entry.path] if number <= _N_DIAGNOSED else ""
        details[entry] = {"patient": f"P{number:02}", "diagnosis": diagnosis}
    study.describe(details)
    study.set_options(
        background=_PATIENTS.tissues[0], purpose="A demonstration on simulated tissue"
    )
