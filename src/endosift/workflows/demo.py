"""Whole jobs on simulated data, for a first look."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from endosift.errors import InputError
from endosift.io.atomic import atomic_file
from endosift.models.textures import TEXTURES
from endosift.models.triage import TriageRecipe
from endosift.pipeline.tasks import Progress, silent
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.export import export_recording
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import PRESETS, Simulation
from endosift.simulate.sweeps import Sweep
from endosift.simulate.textures import FIELD
from endosift.workflows.cohort import analyze_cohort
from endosift.workflows.train import Labels, train

_COHORT = Simulation(
    n_patients=9,
    n_frames=30,
    size=384,
    tissues=("epithelium", "nuclei", "whorls"),
    tissues_per_patient=2,
)
_MARKER = "demo.json"


def run_demo(folder: Path, progress: Progress = silent) -> Path:
    """Simulate a cohort, train a tissue model and analyse a new patient. Returns the report."""
    _claim(folder)
    simulate_with_progress(folder / "cohort", _COHORT, True, progress)
    model = folder / "tissue.model"
    train(folder / "cohort" / "tissue.csv", atlas=True, progress=progress).save(model, force=True)
    recording = folder / f"unseen-patient{_COHORT.suffix}"
    progress("Simulating an unseen patient", 0, None)
    with atomic_file(recording, force=True) as partial:
        _simulate_unseen_patient(partial)
    (outcome,) = analyze_cohort(
        recording, folder / "results", tissue_model=model, force=True, progress=progress
    ).outcomes
    if outcome.error is not None:
        raise InputError(outcome.error)
    return outcome.folder / "report.html"


def _simulate_unseen_patient(path: Path) -> None:
    """A steady sweep across three tissues, and then a restless hand."""
    settings = replace(_COHORT, n_frames=120, tissues_per_patient=3)
    sweep = Sweep.over(_COHORT.tissues, "spiral", n_frames=120, size=FIELD)
    frames = simulate_frames(settings, _COHORT.n_patients, sweep=sweep)
    export_recording(path, (frame.pixels for frame in frames), settings)


def run_paper_protocol(folder: Path, progress: Progress = silent) -> dict[str, Any]:
    """Evaluate triage as Leonovych et al. did, on nine simulated lung recordings."""
    from endosift.workflows.evaluate import run_evaluation
    from endosift.workflows.evaluation import EvaluationSettings

    _claim(folder)
    simulate_with_progress(folder / "lung", PRESETS["paper"], True, progress)
    recipes = [
        TriageRecipe(name, square=True, contrast="recording", subsample=9) for name in TEXTURES
    ]
    labels = Labels([folder / "lung" / "triage.csv"], progress=progress)
    settings = EvaluationSettings(
        split="leave-one-out", learning_curve=False, remark="These recordings are simulated."
    )
    evaluation = run_evaluation(labels, [*recipes, TriageRecipe()], "triage", settings=settings)
    evaluation.save(folder / "evaluation", force=True)
    return evaluation.metrics


def simulate_with_progress(
    folder: Path, settings: Simulation, force: bool, progress: Progress
) -> list[Path]:
    done, total = count(1), settings.n_patients * settings.n_frames
    return simulate_cohort(
        folder, settings, force=force, progress=lambda _: progress("Simulating", next(done), total)
    )


def _claim(folder: Path) -> None:
    """A demo replaces its own earlier files, so it takes only a new folder or an earlier demo's."""
    if (folder / _MARKER).exists():
        return
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder}: holds other files. Name a new folder with -o.")
    with atomic_file(folder / _MARKER) as marker:
        marker.write_text(json.dumps({"simulated": True}), encoding="ascii")
