"""Figures of merit, each with an interval from resampling whole patients."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from endosift._types import Array

N_RESAMPLES = 1000
_TAIL = 0.025


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth. Classes are indices into the columns of `probabilities`."""

    truth: Array
    predicted: Array
    probabilities: Array
    patients: Array

    @property
    def confidence(self) -> Array:
        """The probability of each predicted class."""
        return self.probabilities[np.arange(len(self)), self.predicted]

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, keep: Array) -> "Outcomes":
        parts = (self.truth, self.predicted, self.probabilities, self.patients)
        return Outcomes(*(part[keep] for part in parts))


def score(outcomes: Outcomes, classes: Sequence[str], positive: str | None) -> dict[str, Any]:
    """Accuracy, balanced accuracy, recall by class and AUC, with 95% intervals over patients.

    With a `positive` class there are also sensitivity, specificity and F1, and the AUC is that
    class's; else it is the mean over classes. A figure that the data cannot give is None.
    """
    draws = resampled(outcomes, classes, positive)
    recalls = {name: draws.pop(f"recall {name}") for name in classes}
    groups = {name: outcomes.truth == label for label, name in enumerate(classes)}
    # A figure about one class rests only on the patients who show that class.
    among = {"sensitivity": groups[positive], "specificity": ~groups[positive]} if positive else {}

    def bounds(values: Array, keep: Array | None) -> list[float] | None:
        patients = outcomes.patients if keep is None else outcomes.patients[keep]
        return share_interval(values, len(np.unique(patients)))

    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (outcomes.truth, outcomes.predicted), 1)
    return {
        "n": len(outcomes),
        **{name: _number(values[0]) for name, values in draws.items()},
        "recall": {name: _number(values[0]) for name, values in recalls.items()},
        "intervals": {
            **{name: bounds(values, among.get(name)) for name, values in draws.items()},
            "recall": {name: bounds(values, groups[name]) for name, values in recalls.items()},
        },
        "confusion": confusion.tolist(),
    }


def paired_difference(ours: Outcomes, theirs: Outcomes, classes: Sequence[str]) -> dict[str, Any]:
    """The gain in balanced accuracy on the same frames, resampling the same patients for both."""
    gains = _balanced(_confusions(ours, len(classes))) - _balanced(
        _confusions(theirs, len(classes))
    )
    bounds = interval(gains, len(np.unique(ours.patients)))
    return {"balanced_accuracy": _number(gains[0]), "interval": bounds}


def resampled(outcomes: Outcomes, classes: Sequence[str], positive: str | None) -> dict[str, Array]:
    """Each figure on the data itself, and then on each resample of its patients."""
    confusions = _confusions(outcomes, len(classes))
    right, actual = np.einsum("rii->ri", confusions), confusions.sum(axis=2)
    total = actual.sum(axis=1)
    figures = {
        "accuracy": _ratio(right.sum(axis=1), total),
        "balanced_accuracy": _balanced(confusions),
        **{f"recall {name}": _ratio(right[:, n], actual[:, n]) for n, name in enumerate(classes)},
    }
    if positive is None:
        areas = np.array([_auc(outcomes, label) for label in range(len(classes))])
        return figures | {"auc": _mean_of_known(areas.T)}
    label = classes.index(positive)
    hits, positives, called = right[:, label], actual[:, label], confusions[:, :, label].sum(axis=1)
    return figures | {
        "sensitivity": _ratio(hits, positives),
        "specificity": 1 - _ratio(called - hits, total - positives),
        "f1": _ratio(2 * hits, positives + called),
        "auc": _auc(outcomes, label),
    }


def interval(draws: Array, n_patients: int) -> list[float] | None:
    """A 95% interval from the resampled values, which follow the data's own in `draws`.

    Resamples of few patients vary too little, so the percentiles move outwards by as much as
    Student's t asks. One patient gives no interval.
    """
    known = draws[1:][~np.isnan(draws[1:])]
    if n_patients < 2 or not known.size:
        return None
    tail = ndtr(stdtrit(n_patients - 1, _TAIL) * (n_patients / (n_patients - 1)) ** 0.5)
    bounds: list[float] = np.quantile(known, [tail, 1 - tail]).round(4).tolist()
    return bounds


def share_interval(draws: Array, n_patients: int) -> list[float] | None:
    """`interval` for a figure from 0 to 1.

    Resampling a perfect score only repeats it, so that gets Wilson's interval over the patients.
    """
    bounds = interval(draws, n_patients)
    doubt = float(1 / (1 + n_patients / ndtri(_TAIL) ** 2))
    if bounds == [1, 1]:
        return [round(1 - doubt, 4), 1.0]
    return [0.0, round(doubt, 4)] if bounds == [0, 0] else bounds


def kappa(first: Array, second: Array) -> float | None:
    """Cohen's kappa between two annotators' labels of the same frames."""
    chance = sum(np.mean(first == name) * np.mean(second == name) for name in set(first))
    return _number((np.mean(first == second) - chance) / (1 - chance)) if chance < 1 else None


def _patient_weights(patients: Array) -> tuple[Array, Array]:
    """Each frame's patient, and how often each patient is drawn: once each, then at random."""
    names, patient_of = np.unique(patients, return_inverse=True)
    once = np.ones(len(names))
    n_draws = N_RESAMPLES if len(names) > 1 else 0  # One patient gets no interval.
    draws = np.random.default_rng(0).multinomial(len(names), once / len(names), n_draws)
    return patient_of, np.vstack([once, draws])


def _confusions(outcomes: Outcomes, n_classes: int) -> Array:
    patient_of, weights = _patient_weights(outcomes.patients)
    counts = np.zeros((weights.shape[1], n_classes, n_classes))
    np.add.at(counts, (patient_of, outcomes.truth, outcomes.predicted), 1)
    return np.tensordot(weights, counts, axes=1)


def _balanced(confusions: Array) -> Array:
    return _mean_of_known(_ratio(np.einsum("rii->ri", confusions), confusions.sum(axis=2)))


def _auc(outcomes: Outcomes, label: int) -> Array:
    patient_of, weights = _patient_weights(outcomes.patients)
    scores, rank = np.unique(outcomes.probabilities[:, label], return_inverse=True)
    slots = 2 * rank + (outcomes.truth == label)
    wins, pairs = np.zeros((2, len(weights)))
    for draw, weight in enumerate(weights):
        others, ours = np.bincount(slots, weight[patient_of], 2 * len(scores)).reshape(-1, 2).T
        wins[draw], pairs[draw] = ours @ (others.cumsum() - others / 2), ours.sum() * others.sum()
    return _ratio(wins, pairs)


def _ratio(part: Array, whole: Array) -> Array:
    result: Array = np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
    return result


def _mean_of_known(values: Array) -> Array:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mean of empty slice")
        result: Array = np.nanmean(values, axis=1)
    return result


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 4)
