"""What evaluating triage and evaluating tissue share: the protocol, leaks and the outputs."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from endosift._settings import Checked, Count, Seed
from endosift._types import Array, Mask
from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.atomic import atomic_folder
from endosift.io.label_names import grouped
from endosift.io.label_row import UNSURE
from endosift.io.tables import write_table
from endosift.models.classifiers import ClassifierName
from endosift.models.tissue import TissueModel
from endosift.models.triage import TriageModel
from endosift.report.document import Document, summary_html, with_interval, write_document
from endosift.training import leaks
from endosift.training.dataset import Dataset, LabelledFrame, column
from endosift.training.folds import Split, make_folds
from endosift.workflows.train import Labels, Task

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


@dataclass(frozen=True)
class EvaluationSettings(Checked):
    """How an evaluation splits its data and states its figures.

    `evaluate` describes each setting but `remark`, a sentence for the top of the report.
    """

    split: Split = "auto"
    n_folds: Count | None = None
    group_by: Literal["patient", "recording"] = "patient"
    positive: str | None = None
    allow_leaks: bool = False
    seed: Seed = 0
    classifiers: tuple[ClassifierName, ...] = ()
    sweep: bool = True
    remark: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The results of `evaluate`.

    Attributes
    ----------
    metrics : dict
        The figures of each method, as in ``metrics.json``.
    predictions : list of dict
        A row for each method and test frame, as in ``predictions.csv``.
        ``pandas.DataFrame(evaluation.predictions)`` makes a data frame of them.
    warnings : list of str
        What to know before quoting the figures.
    """

    metrics: dict[str, Any]
    predictions: list[dict[str, Any]]
    warnings: list[str]
    _document: Callable[[], Document] = field(kw_only=True)

    def save(self, folder: str | PathLike[str], *, force: bool = False) -> Path:
        """Write the report, its figures, ``metrics.json`` and ``predictions.csv``, all or nothing.

        Parameters
        ----------
        folder : path
        force : bool
            Replace an earlier evaluation there.

        Returns
        -------
        Path
            That of ``report.html``.
        """
        with atomic_folder(Path(folder), force=force) as partial:
            text = json.dumps(self.metrics, indent=2)
            (partial / "metrics.json").write_text(text, encoding="ascii")
            columns = dict.fromkeys(name for row in self.predictions for name in row)
            write_table(partial / "predictions.csv", list(columns), self.predictions)
            write_document(partial, self._document())
        return Path(folder, "report.html")

    def __repr__(self) -> str:
        figures = (
            f"{name} {with_interval(own, 'balanced_accuracy')}"
            for name, own in self.metrics.items()
        )
        return f"<Evaluation, balanced accuracy: {', '.join(figures)}>"

    def _repr_html_(self) -> str:
        return summary_html(self._document())


class Experiment:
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
        self._settings = settings
        rows = labels.rows(task, model.classes if isinstance(model, TissueModel) else ())
        self.dataset = labels.dataset(grouped(rows, settings.group_by, labels.read_options.open))
        self.tests, self._description = _plan(self.dataset, settings, model is not None)
        self.warnings = [*filter(None, [settings.remark]), *rows.warnings]
        if settings.group_by == "recording":
            self.warnings.append(_BY_RECORDING)
        self._unchecked = [_ALIASES]
        self._check(leaks.shared_files(self.dataset))
        if model is not None:
            self._check_training(model)

    @property
    def facts(self) -> dict[str, Any]:
        """What the metrics of every method state."""
        return {
            "group_by": self._settings.group_by,
            "protocol": self._description,
            "warnings": self.warnings,
            "not_checked": self._unchecked,
        }

    def test_frames(self, examples: Sequence[LabelledFrame]) -> dict[str, Mask]:
        """The test frames of each fold."""
        patients = column(examples, "patient")
        return {fold: np.isin(patients, list(tested)) for fold, tested in self.tests.items()}

    def check_frames(
        self, examples: Sequence[LabelledFrame], fingerprints: Sequence[Array | None]
    ) -> None:
        """Look for frames that two patients share."""
        self._check(leaks.near_duplicates(self.dataset, examples, fingerprints))

    def prediction_rows(
        self, method: str, examples: Sequence[LabelledFrame], columns: Mapping[str, Any]
    ) -> list[dict[str, Any]]:
        """Rows of `predictions.csv`; `columns` hold a value for each of `examples`."""
        values = {name: np.asarray(own).tolist() for name, own in columns.items()}
        return [
            {"method": method, "path": self.dataset.recordings[example.recording].name}
            | {"frame": example.frame, "patient": example.patient, "label": example.label}
            | {name: own[n] for name, own in values.items()}
            for n, example in enumerate(examples)
        ]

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
        self._unchecked = [
            _RENAMED if note.exists else _ELSEWHERE,
            _TURNED if len(model.signatures) else _LOSSY,
        ]

    def _check(self, found: Sequence[str]) -> None:
        """Stop at leaks or, where they are allowed, keep a warning for the report."""
        if not found:
            return
        listed = _listed(found, "; ")
        if not self._settings.allow_leaks:
            raise InputError(
                f"a leak would flatter the figures: {listed}.\n"
                "Mend the table, or set `allow_leaks` to go on and have the report say so."
            )
        self.warnings.append(f"Leaks were allowed, so these figures flatter: {listed}.")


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
