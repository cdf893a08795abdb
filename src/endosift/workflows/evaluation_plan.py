"""What evaluating triage and tissue share: the folds, the checks for leaks, the learning curve."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from endosift._types import Array, Mask
from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.label_names import grouped
from endosift.io.label_row import UNSURE
from endosift.io.labels import table_paths
from endosift.models.tissue import TissueModel
from endosift.models.triage import TriageModel
from endosift.training import leaks
from endosift.training.dataset import Dataset, LabelledFrame, column
from endosift.training.folds import fewer_patients, make_folds
from endosift.training.metrics import Outcomes, balanced_accuracy, paired_difference
from endosift.workflows.evaluation import EvaluationSettings
from endosift.workflows.train import Labels, Task

_CURVE_SHARES = (0.25, 0.5, 0.75)
_LEAKS_SHOWN = 3
_BY_RECORDING = (
    "Frames are grouped by recording, not by patient. "
    "If a patient has several recordings, these figures flatter."
)
_ALIASES = "whether one person stands in the table under two identifiers, with different frames"
_RENAMED = "whether the model was trained on these patients under other identifiers"
_ELSEWHERE = (
    "whether the model was trained on other frames of these patients, since its patients are "
    "noted only for the user and computer that trained it"
)
_TURNED = "whether these are rotated, mirrored or tightly cropped copies of training frames"
_LOSSY = (
    "whether these are compressed, cropped or resized copies of training frames, since this older "
    "model recognises only exact ones"
)


class EvaluationPlan:
    """One evaluation's labelled recordings, folds and warnings.

    It is set up from the tables alone, so that a bad split or a shared file stops it before any
    long work. With a `model`, all patients form one test set.

    Attributes
    ----------
    tests : dict
        The test patients of each fold.
    """

    def __init__(
        self,
        labels: Labels,
        task: Task,
        settings: EvaluationSettings,
        model: TissueModel | TriageModel | None,
    ) -> None:
        self.settings = settings
        self._tables = [path.absolute().name for path in table_paths(labels.tables)]
        rows = labels.rows(task, model.classes if isinstance(model, TissueModel) else ())
        self.dataset = labels.dataset(grouped(rows, settings.group_by, labels.read_options.open))
        self.tests, self._description = _plan(self.dataset, settings, model is not None)
        self.warnings = self.dataset.warnings
        self.warnings[:0] = [*filter(None, [settings.remark]), *rows.warnings]
        if settings.group_by == "recording":
            self.warnings.append(_BY_RECORDING)
        self.not_checked = [_ALIASES]
        self._check(leaks.shared_files(self.dataset))
        if model is not None:
            self._check_training(model)

    @property
    def facts(self) -> dict[str, Any]:
        """What the metrics of every method state."""
        return {
            "labels": self._tables or ["a data frame"],
            "group_by": self.settings.group_by,
            "protocol": self._description,
            "warnings": self.warnings,
            "not_checked": self.not_checked,
        }

    def test_frames(self, examples: Sequence[LabelledFrame]) -> dict[str, Mask]:
        """The test frames of each fold."""
        patients = column(examples, "patient")
        return {fold: np.isin(patients, list(tested)) for fold, tested in self.tests.items()}

    def check_frames(
        self, examples: Sequence[LabelledFrame], fingerprints: Sequence[Array | None]
    ) -> None:
        """Look for labelled frames that two patients share."""
        pairs = zip(examples, fingerprints, strict=True)
        fingerprints = [each if example.label else None for example, each in pairs]
        self._check(leaks.near_duplicates(self.dataset, examples, fingerprints))

    def learning_curve(
        self,
        examples: Sequence[LabelledFrame],
        test: Callable[[Mapping[str, Mask]], Outcomes],
        whole: Outcomes,
    ) -> list[dict[str, Any]]:
        """Balanced accuracy with more and more of each fold's training patients.

        `test` gives the outcomes after training on the marked frames of each fold, and `whole`
        holds those after training on all. Each point has the `gain` from there to the whole.
        """
        labels, patients = column(examples, "label"), column(examples, "patient")
        tests, seed, points = self.test_frames(examples), self.settings.seed, dict[float, Any]()
        for step, share in enumerate((1, *reversed(_CURVE_SHARES))):
            self.dataset.progress("Training on fewer patients", step, 1 + len(_CURVE_SHARES))
            trains = {
                fold: fewer_patients(labels, patients, ~held_out & (labels != ""), share, seed + n)
                for n, (fold, held_out) in enumerate(tests.items())
            }
            size = round(float(np.mean([len(set(patients[own])) for own in trains.values()])), 1)
            # A few patients can be too few to train on, as when pruning takes a class from them.
            with suppress(InputError):
                if size not in points:
                    points[size] = _curve_point(size, whole if share == 1 else test(trains), whole)
        return [points[size] for size in sorted(points)]

    def _check_training(self, model: TissueModel | TriageModel) -> None:
        """Look for a given model's training frames and patients, and note what cannot be known."""
        if not len(model.trained_on):
            return
        note = leaks.TrainingNote(model)
        found = leaks.seen_in_training(self.dataset, model) or note.leaks(self.dataset)
        self._check(found)
        if not found and (names := note.namesakes(self.dataset.patients)):
            self.warnings.append(
                f"The model was trained on patients who are also called {_listed(names, ', ')}. "
                "If they are the same people, these figures flatter."
            )
        self.not_checked = [
            _RENAMED if note.exists else _ELSEWHERE,
            _TURNED if len(model.signatures) else _LOSSY,
        ]

    def _check(self, found: Sequence[str]) -> None:
        """Stop at leaks or, where they are allowed, keep a warning for the report."""
        if not found:
            return
        listed = _listed(found, "; ")
        if not self.settings.allow_leaks:
            raise InputError(
                f"a leak would flatter the figures: {listed}.\n"
                "Mend the table, or set `allow_leaks` to go on and have the report say so."
            )
        self.warnings.append(f"Leaks were allowed, so these figures flatter: {listed}.")


def _curve_point(size: float, outcomes: Outcomes, whole: Outcomes) -> dict[str, Any]:
    figure = balanced_accuracy(outcomes)
    point = {"n_patients": size, "balanced_accuracy": figure.value, "interval": figure.interval()}
    return point | {"gain": paired_difference(whole, outcomes)}


def _listed(items: Sequence[str], separator: str) -> str:
    more = f" ({len(items) - _LEAKS_SHOWN} more)" if len(items) > _LEAKS_SHOWN else ""
    return separator.join(items[:_LEAKS_SHOWN]) + more


def _plan(
    dataset: Dataset, settings: EvaluationSettings, given_model: bool
) -> tuple[dict[str, set[str]], str]:
    """The test patients of each fold, and a sentence on how they were chosen."""
    rows = [
        (row.label, recording.patient_of(row), row.fold or "")
        for recording in dataset.recordings
        for row in recording.rows
        if row.label != UNSURE
    ]
    labels, patients, given = (np.array(values) for values in zip(*rows, strict=True))
    everyone, unit = set(patients.tolist()), settings.group_by
    if given_model:
        return {"test": everyone}, f"A given model was tested on {counted(len(everyone), unit)}."
    folds = make_folds(labels, patients, given, settings.split, settings.n_folds, settings.seed)
    tests = {name: set(patients[test].tolist()) for name, test in folds.tests.items()}
    return tests, (
        f"{len(everyone)} {unit}s were split {folds.description}. No {unit} is in both the "
        "training and the test set of a fold, and everything learned was fitted inside the fold."
    )
