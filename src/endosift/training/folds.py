"""Splitting frames into training and test sets that share no patient."""

import math
from typing import Literal, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError

Split = Literal["auto", "column", "patients", "leave-one-out", "paper"]

_DEFAULT_FOLDS = 5


class Folds(NamedTuple):
    """The test frames of each fold, by name, and a phrase that says how they were chosen."""

    tests: dict[str, Mask]
    description: str


def deal_patients(labels: Array, patients: Array, n_folds: int, seed: int = 0) -> Array:
    """A fold for each frame. Each class's patients are spread over folds, none left empty."""
    _, patient_of = np.unique(patients, return_inverse=True)
    _, label_of = np.unique(labels, return_inverse=True)
    has = np.zeros((patient_of.max() + 1, label_of.max() + 1))
    has[patient_of, label_of] = 1
    weights = has / has.sum(axis=0)
    shuffled = np.random.default_rng(seed).permutation(len(has))
    load, sizes = np.zeros((n_folds, has.shape[1])), np.zeros(n_folds)
    fold_of = np.zeros(len(has), int)
    for patient in shuffled[np.argsort(-weights[shuffled].max(axis=1), kind="stable")]:
        fold = fold_of[patient] = np.lexsort((sizes, (load @ weights[patient]).round(12)))[0]
        load[fold] += weights[patient]
        sizes[fold] += 1
    return fold_of[patient_of]


def fewer_patients(labels: Array, patients: Array, train: Mask, share: float, seed: int) -> Mask:
    """The training frames of about `share` of each class's patients. Smaller shares nest."""
    names, patient_of = np.unique(patients, return_inverse=True)
    turn = np.random.default_rng(seed).permutation(len(names))[patient_of]
    chosen = []
    for label in np.unique(labels[train]):
        own = np.unique(turn[train & (labels == label)])
        chosen += own[: math.ceil(share * len(own))].tolist()
    return train & np.isin(turn, chosen)


def make_folds(
    labels: Array,
    patients: Array,
    column: Array,
    split: Split = "auto",
    n_folds: int | None = None,
    seed: int = 0,
) -> Folds:
    """Choose the test sets. `column` is the table's `fold` column, with "" where it is empty.

    Raises
    ------
    InputError
        If a fold would split a patient, be empty, or leave a class with nothing to train on.
    """
    _check_classes(labels, patients)
    if split == "auto":
        split = "column" if (column != "").any() and n_folds is None else "patients"
    if split == "column":
        folds = Folds(_by_name(_checked_column(column, patients)), "by the table's fold column")
    elif split == "leave-one-out":
        folds = Folds(_by_name(patients), "by leaving one out at a time")
    elif split == "paper":
        draws = range(n_folds or _DEFAULT_FOLDS)
        tests = {str(n): deal_patients(labels, patients, 5, seed + n) == 0 for n in draws}
        folds = Folds(tests, f"80/20 at random, {len(tests)} times")
    else:
        folds = _dealt(labels, patients, n_folds, seed)
    for name, test in folds.tests.items():
        if missing := sorted(set(labels) - set(labels[~test])):
            raise InputError(
                f"fold {name} holds every patient with '{missing[0]}', which leaves none to "
                "train on. Spread that class over more folds."
            )
    return folds


def _by_name(names: Array) -> dict[str, Mask]:
    return {str(name): names == name for name in np.unique(names)}


def _dealt(labels: Array, patients: Array, n_folds: int | None, seed: int) -> Folds:
    n_patients = len(set(patients))
    n_folds = n_folds or min(_DEFAULT_FOLDS, n_patients)
    if not 2 <= n_folds <= n_patients:
        counts = ", ".join(f"'{name}' {n}" for name, n in _patients_by_class(labels, patients))
        raise InputError(
            f"{n_folds} folds cannot be made from {n_patients} patients ({counts}). "
            f"Set `n_folds` from 2 to {n_patients}."
        )
    return Folds(_by_name(deal_patients(labels, patients, n_folds, seed)), f"into {n_folds} folds")


def _patients_by_class(labels: Array, patients: Array) -> list[tuple[str, int]]:
    return [(str(name), len(set(patients[labels == name]))) for name in np.unique(labels)]


def _check_classes(labels: Array, patients: Array) -> None:
    if alone := [f"'{name}'" for name, n in _patients_by_class(labels, patients) if n < 2]:
        raise InputError(
            f"only one patient has {' or '.join(alone)}, so it cannot be both trained and tested. "
            "Add a patient with that class, or leave it out."
        )


def _checked_column(column: Array, patients: Array) -> Array:
    if (column == "").any():
        raise InputError(
            f"patient {patients[column == ''][0]} has rows with no fold. "
            "Fill the fold column, or set `split` to patients."
        )
    fold_of: dict[str, str] = {}
    for patient, fold in zip(patients, column, strict=True):
        if fold_of.setdefault(patient, fold) != fold:
            raise InputError(
                f"the fold column splits patient {patient} between folds {fold_of[patient]} and "
                f"{fold}. Give each patient one fold, or set `split` to patients."
            )
    return column
