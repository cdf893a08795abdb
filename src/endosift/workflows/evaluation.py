"""What evaluating triage and evaluating tissue share: the protocol, leaks and the outputs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from endosift._settings import Checked, Count, Seed
from endosift._types import Array
from endosift.errors import InputError
from endosift.io.atomic import atomic_folder
from endosift.io.label_row import UNSURE
from endosift.io.tables import write_table
from endosift.report.document import Document, write_document
from endosift.training.dataset import Dataset, Tag
from endosift.training.folds import Split, make_folds

_LEAKS_SHOWN = 3


@dataclass(frozen=True)
class Protocol(Checked):
    """How an evaluation splits its data and states its figures.

    Attributes
    ----------
    split : {"auto", "column", "patients", "leave-one-out", "paper"}
    group_by : {"patient", "recording"}
    positive : str, optional
        The tissue class whose recall is the sensitivity.
    centred : bool
        Centre the voting window on each frame.
    allow_leaks : bool
        Report leaks rather than stop.
    remark : str, optional
        A sentence for the top of the report.
    """

    split: Split = "auto"
    n_folds: Count | None = None
    group_by: Literal["patient", "recording"] = "patient"
    positive: str | None = None
    centred: bool = False
    allow_leaks: bool = False
    seed: Seed = 0
    force: bool = False
    remark: str | None = None


@dataclass(frozen=True)
class Plan:
    """The test patients of each fold, and a sentence on how they were chosen."""

    tests: dict[str, set[str]]
    patients: set[str]
    description: str


def plan_folds(dataset: Dataset, protocol: Protocol, given_model: bool) -> Plan:
    """Split the patients from the table alone, so that a bad split stops before any long work."""
    rows = [
        (row.label, source.patient_of(row), row.fold or "")
        for source in dataset.sources
        for row in source.rows
        if row.label != UNSURE
    ]
    labels, patients, column = (np.array(values) for values in zip(*rows, strict=True))
    everyone, unit = set(patients.tolist()), protocol.group_by
    if given_model:
        return Plan(
            {"test": everyone}, everyone, f"A given model was tested on {len(everyone)} {unit}s."
        )
    folds = make_folds(labels, patients, column, protocol.split, protocol.n_folds, protocol.seed)
    tests = {name: set(patients[test].tolist()) for name, test in folds.tests.items()}
    description = (
        f"{len(everyone)} {unit}s were split by {folds.description}. No {unit} is in both the "
        "training and the test set of a fold, and everything learned was fitted inside the fold."
    )
    return Plan(tests, everyone, description)


def check_leaks(leaks: Sequence[str], protocol: Protocol) -> list[str]:
    """Stop at leaks or, where they are allowed, return warnings for the report."""
    more = f" ({len(leaks) - _LEAKS_SHOWN} more)" if len(leaks) > _LEAKS_SHOWN else ""
    listed = "; ".join(leaks[:_LEAKS_SHOWN]) + more
    if leaks and not protocol.allow_leaks:
        raise InputError(
            f"a leak would flatter the figures: {listed}.\n"
            "Mend the table, or give --allow-leaks to go on and have the report say so."
        )
    return [f"Leaks were allowed, so these figures flatter: {listed}."] if leaks else []


def protocol_warnings(protocol: Protocol) -> list[str]:
    by_recording = (
        "Frames are grouped by recording, not by patient. "
        "If a patient has several recordings, these figures flatter."
    )
    return [*filter(None, [protocol.remark]), *[by_recording] * (protocol.group_by == "recording")]


def prediction_rows(
    dataset: Dataset, tags: Sequence[Tag], positions: Array, columns: Mapping[str, Any]
) -> Iterable[dict[str, Any]]:
    """Rows of `predictions.csv`; `columns` hold a value for each of `positions` in `tags`."""
    for n, position in enumerate(positions):
        tag = tags[position]
        place = {
            "path": dataset.sources[tag.source].name,
            "frame": tag.frame,
            "patient": tag.patient,
        }
        yield place | {"label": tag.label} | {name: values[n] for name, values in columns.items()}


def write_evaluation(
    folder: Path,
    metrics: Mapping[str, Any],
    predictions: Mapping[str, Iterable[dict[str, Any]]],
    document: Document,
    force: bool,
) -> None:
    """Write `metrics.json`, `predictions.csv`, `report.html` and the figures, all or nothing."""
    rows = [{"method": method} | row for method, own in predictions.items() for row in own]
    with atomic_folder(folder, force=force) as partial:
        (partial / "metrics.json").write_text(json.dumps(metrics, indent=2), encoding="ascii")
        write_table(partial / "predictions.csv", list(rows[0]), rows)
        write_document(partial, document)
