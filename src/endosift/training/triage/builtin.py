"""Rebuilding the triage model that ships, from the simulator alone.

Run ``python -m endosift.training.triage.builtin``.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from endosift._types import Array
from endosift.geometry.bundle import Bundle
from endosift.geometry.matching import Neighbour
from endosift.models.classifiers import Linear
from endosift.models.triage import BUILTIN_PATH, TriageModel, TriageRecipe
from endosift.models.triage_cues import SecondCues
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.simulate.cohort import simulate_recording
from endosift.simulate.frames import simulate_bundle
from endosift.simulate.schedule import Truth
from endosift.simulate.settings import NO_SIGNALS, TISSUES, Simulation
from endosift.training.classifiers import fit_classifier

UNSEEN_TISSUES = ("crypts", "vessels")
UNSEEN_NOISES = ("sparks", "hum")
TRAINING_TISSUES = tuple(name for name in TISSUES if name not in UNSEEN_TISSUES)
# Blur is not fitted: its cues take away a frame's structure, as those of exposure do.
TRAINING_NOISES = tuple(name for name in NO_SIGNALS if name not in UNSEEN_NOISES)

_EXPORTS: tuple[tuple[float, int, Literal["mpeg", "mp4", "tif"]], ...] = (
    (8, 3, "mpeg"),
    (12, 2, "mpeg"),
    (30, 1, "mpeg"),
    (9, 1, "mp4"),
    (20, 1, "tif"),
)
_SIZES = (160, 256, 256, 320, 384, 448, 576)
_GRAINS = (0, 0, 2, 0, 3, 0, 0, 1, 4)
_STRANDED = ("elastin", "nerves")
# The classes are fitted with equal weight. Keeping noise costs more than losing the faintest
# tissue. Motion is the rarer class, and rarer still among stills, which people choose.
_NOISE_ODDS = 2.0
_MOTION_ODDS = 0.42
_MOTION_ODDS_IN_STILLS = 0.055
_NO_STREAKS = ("jump", "press")


def build_triage(n_patients: int = 280) -> TriageModel:
    """Fit the built-in features to simulated patients; the default takes a minute or two."""
    model, rng = TriageModel(TriageRecipe(), None, {}), np.random.default_rng(0)
    describer = model.describer
    rows: dict[str, list[tuple[Array, bool]]] = {"noise": [], "motion": []}
    for number in range(n_patients):
        for truth, frame in simulated_frames(training_simulation(number)):
            features = describer.noise_features(frame.view, frame.before, frame.after)
            rows["noise"].append((features, truth.quality == "noise"))
            if truth.quality != "noise":
                rows["motion"] += [
                    (describer.motion_features(frame.view, *neighbours), truth.quality == "motion")
                    for neighbours in _neighbourhoods(truth, frame, rng)
                ]
    noise, motion = _fit(rows["noise"], _NOISE_ODDS), _fit(rows["motion"], _MOTION_ODDS_IN_STILLS)
    # This feature is 1 where a frame has a neighbour to go by, and 0 in a still.
    motion.weights[SecondCues.n_own_cues, 1] += np.log(_MOTION_ODDS / _MOTION_ODDS_IN_STILLS)
    return replace(model, classifiers={"noise": noise, "motion": motion})


def training_simulation(number: int) -> Simulation:
    """The nth training patient. Its scene, grain, size and export cycle with coprime periods."""
    fps, repeats, file_format = _EXPORTS[number % len(_EXPORTS)]
    raw, tissue = number % 11 == 10, TRAINING_TISSUES[number % len(TRAINING_TISSUES)]
    grain = _GRAINS[number % len(_GRAINS)] * (1 if tissue in _STRANDED else 0.25)
    return Simulation(
        n_patients=1,
        n_frames=40,
        size=max(_SIZES[number % len(_SIZES)], 320 if raw else 0),
        fps=fps,
        tissues=(tissue,),
        grain=grain,
        noise_share=0.2,
        # Grain can hide motion, and the fit must not be asked for what nobody could see.
        motion_share=0 if grain else 0.35,
        noises=TRAINING_NOISES,
        format=file_format,
        repeats=repeats,
        raw=raw,
        pitch=4,
        seed=1000 + number,
    )


def simulated_frames(
    settings: Simulation, patient: int = 0
) -> Iterator[tuple[Truth, FrameWithNeighbours]]:
    """Write one recording through its codec, and read it back as `analyze` does."""
    bundle = Bundle.from_flat_field(*simulate_bundle(settings)[:2]) if settings.raw else None
    read_options = ReadOptions(Settings(), bundle)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"recording{settings.suffix}")
        truths = simulate_recording(path, settings, patient)
        with read_options.open(path) as recording:
            analyzer = Analysis(None, None, read_options).analyzer(recording)
            for result, frame in analyzer.run(recording):
                if frame is not None:
                    yield truths[result.frame // settings.copies], frame


def _neighbourhoods(
    truth: Truth, frame: FrameWithNeighbours, rng: np.random.Generator
) -> Iterator[tuple[Neighbour | None, Neighbour | None]]:
    """A frame's neighbours as they are, as in a still, and now and then as at a film's end."""
    yield frame.before, frame.after
    if rng.random() < 0.1:
        yield (frame.before, None) if rng.random() < 0.5 else (None, frame.after)
    # Only streaks can give motion away in a still.
    if truth.kind not in _NO_STREAKS:
        yield None, None


def _fit(rows: list[tuple[Array, bool]], odds: float) -> Linear:
    features, labels = map(np.array, zip(*rows, strict=True))
    fitted = fit_classifier("logistic", features, labels.astype(int))
    assert isinstance(fitted, Linear)
    return replace(fitted, bias=fitted.bias + np.log([1, odds]))


if __name__ == "__main__":
    build_triage().save(BUILTIN_PATH, force=True)
