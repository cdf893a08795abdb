"""The measurements behind docs/evaluation.md.

    python benchmarks/evaluation_checks.py [intervals] [signatures] [speed]

`intervals` is simulated. The others need ENDOSIFT_DATA.
"""

import csv
import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import processes

import endosift
from endosift.training.metrics import Outcomes, balanced_accuracy, paired_difference
from endosift.training.signatures import MOST_BITS_APART, bits_apart, signature

N_COPIES = 200
N_COHORTS = 400
# How each kind of cohort draws the share of a patient's frames that is right, and its mean.
PATIENTS = {
    "Alike, about 80% right": (lambda rng, n: rng.beta(8, 2, n), 0.8),
    "Unlike, about 80% right": (lambda rng, n: rng.beta(1.6, 0.4, n), 0.8),
    "One in ten fails outright": (lambda rng, n: np.where(rng.random(n) < 0.1, 0.1, 0.99), 0.901),
    "Wholly right or wrong, 85% right": (lambda rng, n: 1.0 * (rng.random(n) < 0.85), 0.85),
}


def heading(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def simulated_outcomes(rng, shares, sizes):
    patients = np.repeat(np.arange(len(sizes)), sizes)
    truth = (patients % 3 == 0).astype(int)
    predicted = np.where(rng.random(len(truth)) < shares[patients], truth, 1 - truth)
    return Outcomes(truth, predicted, np.eye(2)[predicted], patients)


def coverage(draw, truth, n_patients):
    """How often the intervals of a figure and of a difference hold the truth; the mean width."""
    rng, found = np.random.default_rng(0), []
    for _ in range(N_COHORTS):
        sizes = 1 + rng.lognormal(3.5, 0.7, n_patients).astype(int)
        ours, theirs = (simulated_outcomes(rng, draw(rng, n_patients), sizes) for _ in range(2))
        low, high = balanced_accuracy(ours).interval()
        least, most = paired_difference(ours, theirs)["interval"]
        found.append((low <= truth <= high, least <= 0 <= most, high - low))
    return "{:.0%}, {:.0%}, {:.0%} wide".format(*np.mean(found, axis=0))


def intervals():
    sizes = (6, 18, 60)
    heading("Patients", *map(str, sizes))
    for name, (draw, truth) in PATIENTS.items():
        print("| " + " | ".join([name, *(coverage(draw, truth, n) for n in sizes)]) + " |")


def crop(image, top, bottom, left, right):
    height, width = image.shape
    return image[int(top * height) : int(bottom * height), int(left * width) : int(right * width)]


def halved(image):
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


# Each copy is masked and stretched, changed so, and saved as a JPEG of that quality.
COPIES = {
    "Masked": (lambda image: image, 90),
    "Strongly compressed": (lambda image: image, 30),
    "Half the size": (halved, 75),
    "Inscribed square": (lambda image: crop(image, 0.16, 0.84, 0.16, 0.84), 75),
    "Cropped off centre": (lambda image: crop(image, 0.2, 1, 0, 0.85), 75),
}


def real_sets(folder):
    """For each set, the patient and the view of each distinct frame."""
    sets = {}
    for name in ("oesophagus", "histology"):
        with (folder / name / "labels.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        sets[name] = [(r["patient"], v) for r in rows for v in views(folder / name / r["path"])]
    return sets | {"colon": [("colon", view) for view in views(folder / "colon" / "colon.mpeg")]}


def views(source):
    return [frame.view for frame in endosift.frames(source, triage_model=None)]


def is_missed(view, change, quality):
    content = cv2.imencode(".jpg", change(view.stretched), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    try:
        copies = views(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE))
    except endosift.InputError:  # No field was found in the copy.
        return True
    return all(bits_apart(copy, signature(view)[None]) > MOST_BITS_APART for copy in copies)


def signatures():
    sets = real_sets(Path(os.environ["ENDOSIFT_DATA"]))
    patients = np.array([patient for own in sets.values() for patient, _ in own])
    known = np.array([signature(view) for own in sets.values() for _, view in own])
    heading("Set", *(f"Missed: {name}" for name in COPIES), "False alarms", "Nearest stranger")
    for name, own in sets.items():
        chosen = [own[n][1] for n in np.random.default_rng(1).permutation(len(own))[:N_COPIES]]
        missed = [sum(is_missed(view, *copy) for view in chosen) for copy in COPIES.values()]
        apart = np.array([bits_apart(view, known[patients != patient]) for patient, view in own])
        alarms = f"{(apart <= MOST_BITS_APART).sum()} of {len(own)}"
        cells = [name, *(f"{n} of {len(chosen)}" for n in missed), alarms, f"{apart.min()} bits"]
        print("| " + " | ".join(cells) + " |")


def speed():
    """The first training run, and then an evaluation whose features come from the cache."""
    labels = Path(os.environ["ENDOSIFT_DATA"], "oesophagus", "labels.csv")
    heading("Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        for verb, repeats in (("train", 1), ("evaluate", 3)):
            command = (verb, "tissue", labels, "-o", Path(folder, verb), "--force")
            cost = processes.endosift(*command, repeats=repeats, ENDOSIFT_HOME=folder)
            print(f"| `{verb} tissue` | {cost.seconds:.1f} |")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (intervals, signatures, speed)}
    for name in sys.argv[1:] or checks:
        checks[name]()
