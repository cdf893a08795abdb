"""Print a tissue method's robustness, abstention and novelty on patients it was not trained on.

    python benchmarks/tissue_checks.py default [--every N]

Reads the `oesophagus` and `histology` folders of $ENDOSIFT_DATA, and uses their folds. Foreign
frames also come from its `colon` clip, and from the photographs that scikit-image installs.
"""

import argparse
import os
import sys
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from shares import percent_interval

from endosift.geometry.field import disc_mask
from endosift.geometry.finding import find_field
from endosift.geometry.view import View
from endosift.io.labels import read_labels
from endosift.io.readers import open_recording
from endosift.models.tissue_recipes import TissueRecipe
from endosift.pipeline.tasks import Workers
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation
from endosift.training.dataset import Dataset, column
from endosift.training.tissue.fit import fit_tissue
from endosift.training.tissue.frames import encode_frames, fit_encoders

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from frame_changes import DISC_CHANGES, RECTANGLE_CHANGES
from tissue_sets import read_stills

N_FOREIGN = 100
PHOTOGRAPHS = "astronaut brick camera cell chelsea coffee coins grass gravel moon rocket text"


class Trial:
    """One set's frames, and for each fold the model of the other folds."""

    def __init__(self, rows, method, every):
        dataset = Dataset.of(rows, workers=Workers(1))
        everyone = {row.patient for row in rows}
        ((self.encoder,),) = fit_encoders(dataset, [TissueRecipe(method)], [everyone])
        frames = encode_frames(dataset, [self.encoder])
        self.folds, self.patients = (
            column(frames.examples, "fold"),
            column(frames.examples, "patient"),
        )
        self.models = {
            fold: fit_tissue(self.encoder, frames, self.folds != fold) for fold in set(self.folds)
        }
        self.labels, self.features = column(frames.examples, "label"), frames.features[self.encoder]
        self.sample = np.arange(0, len(frames.examples), every)
        self.stills = read_stills(
            dataset.recordings[frames.examples[n].recording] for n in self.sample
        )

    def encode(self, stills):
        return np.array([self.encoder(View(pixels, find_field([pixels]))) for pixels in stills])

    def judge(self, features, folds):
        """Each frame's class, confidence, and whether it is unconfident and novel."""
        verdicts = []
        for vector, fold in zip(features, folds, strict=True):
            model = self.models[fold]
            odds = model.classifier.probabilities(vector)
            doubts = odds.max() < model.least_confidence, model.novelty.is_novel(vector)
            verdicts.append((model.classes[odds.argmax()], odds.max(), *doubts))
        return map(np.array, zip(*verdicts, strict=True))


def share(marks, patients):
    return f"{100 * np.mean(marks):.1f} {percent_interval(marks, patients)} of {len(marks)}"


def robustness(trial, changes):
    folds, rng = trial.folds[trial.sample], np.random.default_rng(0)
    before, *_ = trial.judge(trial.features[trial.sample], folds)
    for change in changes:
        changed = trial.encode(change(each, rng) for each in trial.stills)
        after, *_, novel = trial.judge(changed, folds)
        yield f"same class, {change.__name__}", share(after == before, trial.patients[trial.sample])
        yield f"novel, {change.__name__}", share(novel, trial.patients[trial.sample])


def abstention(trial):
    found, confidence, unconfident, novel = trial.judge(trial.features, trial.folds)
    wrong, kept = found != trial.labels, ~(unconfident | novel)
    surest = confidence >= np.quantile(confidence, 0.3)
    yield "error, all frames", share(wrong, trial.patients)
    yield "error, the surest 70%", share(wrong[surest], trial.patients[surest])
    yield "not uncertain", share(kept, trial.patients)
    yield "error, not uncertain", share(wrong[kept], trial.patients[kept])
    yield "novel, unseen patients", share(novel, trial.patients)
    worst = max(novel[trial.patients == name].mean() for name in set(trial.patients))
    yield "novel, the worst patient", f"{100 * worst:.1f}"


def middle(pixels, side):
    top, left = ((length - side) // 2 for length in pixels.shape)
    return pixels[top : top + side, left : left + side]


def foreign_squares(data, rows, side):
    """By kind: square pictures, and the patient or picture that each is from."""
    rng, patients = np.random.default_rng(0), [row.patient for row in rows]
    stills = read_stills(rows)
    squares = [middle(each, min(len(each), 180)) for each in stills]
    yield "the other set, resized", squares, patients
    mirrored = [middle(np.pad(each, side, "reflect"), side) for each in squares]
    yield "the other set, at its own scale", mirrored, patients
    photographs = [getattr(skimage.data, name)() for name in PHOTOGRAPHS.split()]
    greys = [each if each.ndim == 2 else each[..., 1] for each in photographs]
    crops = [middle(each, min(each.shape) * n // 8) for each in greys for n in range(3, 9)]
    yield "photographs", crops, np.repeat(PHOTOGRAPHS.split(), 6)
    blurs = np.geomspace(0.3, 8, 40)
    noises = [cv2.GaussianBlur(rng.normal(size=(side, side)), (0, 0), each) for each in blurs]
    noises = [cv2.normalize(each, None, 1, 255, cv2.NORM_MINMAX, cv2.CV_8U) for each in noises]
    yield "noise", noises, blurs
    settings = Simulation(30, 6, size=384, noise_share=0, motion_share=0, paces=("fast",), seed=5)
    scenes = [list(simulate_frames(settings, n))[::2] for n in range(30)]
    recordings = [n for n, frames in enumerate(scenes) for _ in frames]
    yield "simulated tissue", [middle(each.pixels, 240) for s in scenes for each in s], recordings
    with open_recording(data / "colon" / "colon.mpeg") as clip:
        colon = [middle(clip.frame(n).pixels, 392) for n in range(0, 240, 6)]
    yield "the colon clip", colon, range(len(colon))


def novelty(trial, data, rows):
    """Foreign frames cut to the shape of the model's own, so that only their texture can tell."""
    rows = rows[:: len(rows) // N_FOREIGN]
    side, field = len(trial.stills[0]), find_field(trial.stills[:1])
    mask = field.kind == "rectangle" or disc_mask((side, side), *field.centre, field.diameter / 2)
    for kind, squares, recordings in foreign_squares(data, rows, side):
        stills = (cv2.resize(each, (side, side), interpolation=cv2.INTER_CUBIC) for each in squares)
        features = np.array([trial.encoder(View(each * mask, field)) for each in stills])
        folds = np.resize(sorted(trial.models), len(squares))
        *_, unconfident, novel = trial.judge(features, folds)
        yield f"novel, {kind}", share(novel, recordings)
        yield f"uncertain, {kind}", share(novel | unconfident, recordings)
    model = trial.models[trial.folds[0]]
    as_they_are = [model.predict(each).is_novel for each in read_stills(rows)]
    yield "novel, the other set as it is", share(as_they_are, [row.patient for row in rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("--every", type=int, default=1, help="change one frame in so many")
    arguments = parser.parse_args()
    data = Path(os.environ["ENDOSIFT_DATA"])
    rows = {name: read_labels(data / name / "labels.csv") for name in ("oesophagus", "histology")}
    for name, other, changes in (
        ("oesophagus", "histology", DISC_CHANGES),
        ("histology", "oesophagus", RECTANGLE_CHANGES),
    ):
        trial = Trial(rows[name], arguments.method, arguments.every)
        foreign = novelty(trial, data, rows[other])
        for checks in (robustness(trial, changes), abstention(trial), foreign):
            for what, figure in checks:
                print(f"{name:11} {what:44} {figure}", flush=True)


if __name__ == "__main__":
    main()
