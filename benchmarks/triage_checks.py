"""Print the built-in triage's figures, with 95% intervals.

    python benchmarks/triage_checks.py [real] [blur] [conditions] [noise] [strands] [unseen]

`real` and `blur` read the folder that ENDOSIFT_DATA names. The rest are simulated, with seeds that
the model was not trained on.
"""

import csv
import os
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from shares import percent_interval

import endosift
from endosift.io.labels import read_labels
from endosift.models.triage import TriageRecipe
from endosift.simulate.cohort import simulate_cohort, simulate_recording
from endosift.simulate.settings import NOISES, TISSUES, Simulation
from endosift.training.dataset import Dataset
from endosift.training.metrics import Outcomes, balanced_accuracy
from endosift.training.triage.builtin import (
    TRAINING_NOISES,
    TRAINING_TISSUES,
    UNSEEN_NOISES,
    UNSEEN_TISSUES,
)
from endosift.training.triage.fit import train_triage

QUALITIES = ("informative", "noise", "motion")
MIXED = Simulation(n_patients=16, n_frames=40, tissues=TISSUES, motion_share=0.2, seed=1)


class Judged(NamedTuple):
    patient: object
    truth: str
    quality: str
    reason: str | None


def outcomes(frames):
    truth = np.array([QUALITIES.index(frame.truth) for frame in frames])
    predicted = np.array([QUALITIES.index(frame.quality) for frame in frames])
    return Outcomes(truth, predicted, np.eye(3)[predicted], np.array([f.patient for f in frames]))


def share(frames, truth, qualities):
    """Of the frames with this truth, how many got one of these verdicts."""
    frames = [frame for frame in frames if frame.truth == truth]
    hits = np.array([frame.quality in qualities for frame in frames])
    bounds = percent_interval(hits, [frame.patient for frame in frames])
    return f"{hits.sum()} of {len(hits)}, {hits.mean():.1%} {bounds}"


def kept(frames):
    return share(frames, "informative", ["informative"])


def rejected(frames, truth):
    return share(frames, truth, ["noise", "motion"])


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def stills(folder):
    frames = []
    for line in table(folder / "labels.csv"):
        (result,) = endosift.analyze(folder / line["path"], stills=True)
        truth = line["label"] if line["label"] in ("motion", "unsure") else "informative"
        frames.append(Judged(line.get("patient", ""), truth, result.quality, result.reason))
    return frames


def colon(folder, width):
    truths = {
        index: line["label"]
        for line in table(folder / "labels.csv")
        for index in range(int(line["first_frame"]), int(line["last_frame"]) + 1)
    }
    analyzer, results = endosift.Analyzer(), []
    with endosift.open(folder / "colon.mpeg") as recording:
        factor = width / recording.shape[1]
        how = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
        for frame in recording:
            results += analyzer.push(cv2.resize(frame.pixels, None, None, factor, factor, how))
    distinct = [result for result in results + analyzer.flush() if result.repeat_of is None]
    return [Judged("", truths[r.frame], r.quality, r.reason) for r in distinct]


def simulated(settings, model="builtin"):
    """The verdict on the first copy of each distinct frame, after a trip through the codec."""
    frames = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"recording{settings.suffix}")
        for patient in range(settings.n_patients):
            truths = simulate_recording(path, settings, patient)
            results = endosift.analyze(path, triage_model=model)[:: settings.copies]
            frames += [
                Judged(patient, truth.quality, result.quality, result.reason)
                for truth, result in zip(truths, results, strict=True)
            ]
    return frames


def real():
    data = Path(os.environ["ENDOSIFT_DATA"])
    heading("Real data", "Informative frames kept", "Motion frames rejected")
    for width in (576, 250, 1000):
        frames = colon(data / "colon", width)
        row(f"colon clip at {width} px", kept(frames), rejected(frames, "motion"))
    frames = stills(data / "artefacts")
    row("artefacts, as stills", kept(frames), rejected(frames, "motion"))
    for name in ("oesophagus", "histology"):
        frames = stills(data / name)
        reasons = Counter(frame.reason for frame in frames if frame.reason)
        lost = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        row(f"{name}, as stills", f"{kept(frames)}; lost: {lost}", "")


def defocused(image, rng, grain=0):
    """Blurred by a Gaussian of 4% of the diameter, with new grain of so many grey levels."""
    noise = cv2.GaussianBlur(rng.normal(size=image.shape), (0, 0), len(image) / 300)
    return cv2.GaussianBlur(image, (0, 0), 0.04 * len(image)) + grain * noise / noise.std()


def under_bubble(image, rng, rim=0, transmission=0):
    """With a disc over 60 to 85% of the field, which is flat and dark, or dims the tissue."""
    y, x = np.indices(image.shape) / len(image) - 0.5 + rng.uniform(-0.05, 0.05, (2, 1, 1))
    beyond = np.hypot(x, y) - rng.uniform(0.39, 0.46)
    inside = transmission * image + 12 + rng.normal(0, 2, image.shape)
    covered = inside + (image - inside) * (1 + np.tanh(beyond / 0.01)) / 2
    return covered + rim * np.exp(-((beyond / 0.012) ** 2))


def blur():
    data = Path(os.environ["ENDOSIFT_DATA"], "oesophagus")
    lines = table(data / "labels.csv")[::10]
    changes = {
        "defocus of 4% of the diameter": defocused,
        "the same, with grain of 3 grey levels": partial(defocused, grain=3),
        "the same, with grain of 8 grey levels": partial(defocused, grain=8),
        "a dark bubble": under_bubble,
        "a bubble with a bright rim": partial(under_bubble, rim=150),
        "a bubble that lets 15% through": partial(under_bubble, transmission=0.15),
    }
    heading("Real stills, altered", "Rejected", "With the reason `blur`")
    for name, change in changes.items():
        frames, rng = [], np.random.default_rng(0)
        for line in lines:
            image = cv2.imread(str(data / line["path"]), cv2.IMREAD_GRAYSCALE)
            altered = np.where(image > 0, change(image.astype(float), rng).clip(1, 255), 0)
            (result,) = endosift.analyze(altered.astype(np.uint8)[None], stills=True)
            frames.append(Judged(line["patient"], "noise", result.quality, result.reason))
        row(name, rejected(frames, "noise"), sum(frame.reason == "blur" for frame in frames))


def strands():
    heading("Simulated strands, MPEG-1", "Informative kept", "Noise among them rejected")
    noises = ("grain", "lines", "white")
    base = replace(MIXED, tissues=("nerves", "elastin"), noises=noises, noise_share=0.3)
    for grain in (1, 2, 3, 4):
        frames = simulated(replace(base, motion_share=0, grain=grain, seed=50 + grain))
        row(f"`--grain {grain}`", kept(frames), rejected(frames, "noise"))


def conditions():
    heading("Simulated, MPEG-1", "Informative kept", "Noise rejected", "Motion rejected")
    changes = {
        "8 frames a second": {"fps": 8, "repeats": 3},
        "12 frames a second": {},
        "30 frames a second": {"fps": 30, "repeats": 1},
        "250 px": {"size": 250},
        "1,000 px": {"size": 1000, "n_patients": 8},
        "a still probe": {"paces": ("still",)},
        "fast clean movement, 12 a second": {"paces": ("fast",)},
        "fast clean movement, 8 a second": {"paces": ("fast",), "fps": 8, "repeats": 3},
    }
    for seed, (name, change) in enumerate(changes.items(), 1):
        frames = simulated(replace(MIXED, seed=seed, **change))
        row(name, kept(frames), rejected(frames, "noise"), rejected(frames, "motion"))


def noise():
    heading("Simulated noise, MPEG-1", "Rejected", "Called noise", "Reasons")
    for seed, kind in enumerate(NOISES, 20):
        change = {"noises": (kind,), "noise_share": 0.6, "motion_share": 0, "n_frames": 20}
        frames = simulated(replace(MIXED, n_patients=24, seed=seed, **change))
        reasons = Counter(f.reason for f in frames if f.truth == "noise" and f.reason)
        named = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        row(kind, rejected(frames, "noise"), share(frames, "noise", ["noise"]), named)


def unseen():
    seen = replace(MIXED, tissues=TRAINING_TISSUES, noises=TRAINING_NOISES, noise_share=0.2)
    with tempfile.TemporaryDirectory() as folder:
        simulate_cohort(Path(folder, "cohort"), replace(seen, n_patients=60, seed=40))
        dataset = Dataset.of(read_labels(Path(folder, "cohort", "triage.csv")))
        paper = train_triage(dataset, TriageRecipe("silbp", "forest"))
    test = replace(seen, n_patients=30, tissues=UNSEEN_TISSUES, noises=UNSEEN_NOISES, seed=41)
    heading("Unseen scenes and noise", "Balanced error", *(f"Recall, {q}" for q in QUALITIES))
    errors = []
    for name, model in (("built-in", "builtin"), ("SILBP with a forest", paper)):
        frames = simulated(test, model)
        accuracy = balanced_accuracy(outcomes(frames))
        errors.append(1 - accuracy.values)
        high, low = 100 * (1 - np.array(accuracy.interval()))
        recalls = (share(frames, quality, [quality]) for quality in QUALITIES)
        row(name, f"{errors[-1][0]:.1%} ({low:.1f} to {high:.1f})", *recalls)
    low, high = np.quantile(errors[0] / errors[1], [0.025, 0.975])
    print(f"\nRatio of the errors: {errors[0][0] / errors[1][0]:.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (real, blur, conditions, noise, strands, unseen)}
    for name in sys.argv[1:] or checks:
        checks[name]()
