"""With classes dealt to patients at random there is nothing to learn, except by leaking."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from endosift.io.labels import read_labels
from endosift.models.tissue_recipes import TissueRecipe
from endosift.pipeline.tasks import Workers
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation
from endosift.training.dataset import Dataset, column
from endosift.training.folds import make_folds
from endosift.training.tissue.fit import fit_tissue
from endosift.training.tissue.frames import encode_frames, fit_encoders


def cross_validated(encoder, frames, labels, groups):
    examples = [
        example._replace(label=a, patient=b)
        for example, a, b in zip(frames.examples, labels, groups, strict=True)
    ]
    predicted = labels.copy()
    for test in make_folds(labels, groups, np.full(len(labels), ""), n_folds=2).tests.values():
        model = fit_tissue(encoder, replace(frames, examples=examples), ~test)
        winners = model.classifier.probabilities(frames.features[encoder][test]).argmax(axis=1)
        predicted[test] = np.array(model.classes)[winners]
    return balanced_accuracy_score(labels, predicted)


def test_shuffled_labels_score_chance_by_patient_but_not_by_frame(tmp_path):
    settings = Simulation(
        n_patients=16, n_frames=10, size=128, tissues=("epithelium",), noise_share=0, motion_share=0
    )
    simulate_cohort(tmp_path / "cohort", settings)
    dataset = Dataset.of(read_labels(tmp_path / "cohort" / "tissue.csv"), workers=Workers(1))
    everyone = {patient for recording in dataset.recordings for patient in recording.patients}
    ((encoder,),) = fit_encoders(dataset, [TissueRecipe("lbp", classifier="lda")], [everyone])
    frames = encode_frames(dataset, [encoder])
    patients, rng = column(frames.examples, "patient"), np.random.default_rng(0)
    by_patient, by_frame = [], []
    for _ in range(30):
        labels = rng.permutation(list("ab" * 8))[column(frames.examples, "recording")]
        by_patient.append(cross_validated(encoder, frames, labels, patients))
        by_frame.append(
            cross_validated(encoder, frames, labels, np.arange(len(labels)).astype(str))
        )
    assert abs(np.mean(by_patient) - 0.5) < 0.06
    assert np.mean(by_frame) > 0.7
