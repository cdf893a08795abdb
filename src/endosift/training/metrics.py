"""Figures of merit, each with an interval from resampling whole patients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, stdtrit

from endosift._types import Array, Mask

N_RESAMPLES = 2000

_TAIL = 0.025
# Half a patient, as in Jeffreys' interval for a proportion.
_UNSEEN_PATIENTS = 0.5


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth. Classes are indices into the columns of `probabilities`.

    The probabilities are NaN where a classifier gives none.
    """

    truth: Array
    predicted: Array
    probabilities: Array
    patients: Array

    @property
    def confidence(self) -> Array:
        """The probability of each predicted class."""
        return self.probabilities[np.arange(len(self)), self.predicted]

    @property
    def has_probabilities(self) -> bool:
        return not np.isnan(self.probabilities).any()

    def against(self, label: int) -> "Outcomes":
        """As two classes: `label` as 0, and all the others as 1."""
        own = self.probabilities[:, label]
        truth, predicted = ((each != label).astype(int) for each in (self.truth, self.predicted))
        return Outcomes(truth, predicted, np.column_stack([own, 1 - own]), self.patients)

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, keep: Array) -> "Outcomes":
        parts = (self.truth, self.predicted, self.probabilities, self.patients)
        return Outcomes(*(part[keep] for part in parts))


class Resampled(NamedTuple):
    """A figure on the data itself and then on each resample of its patients.

    `shares` says how much of the figure rests on each patient. They sum to 1.
    """

    values: Array
    shares: Array

    @property
    def value(self) -> float | None:
        return _number(self.values[0])

    @property
    def n_patients(self) -> float:
        """Kish's effective number: fewer than there are, if a few patients have most frames."""
        return float(1 / np.square(self.shares).sum())

    @property
    def has_interval(self) -> bool:
        return self.value is not None and bool(np.count_nonzero(self.shares) > 1)

    def interval(self) -> list[float] | None:
        """The 95% interval of a figure from 0 to 1, or None if it rests on one patient.

        Resampling alone cannot allow for a kind of patient who was not tested, and only repeats a
        perfect score. So each resample takes in half a patient more, who is wholly wrong for the
        lower bound and wholly right for the upper.
        """
        if not self.has_interval:
            return None
        # One in ten of the sorted resamples describes them as well as all would.
        values = np.sort(self.values[1:])[5::10]
        low, gap = (_lower_bound(each, self.n_patients) for each in (values, 1 - values))
        return [low, round(1 - gap, 4)]


def score(outcomes: Outcomes, classes: Sequence[str], positive: str | None) -> dict[str, Any]:
    """Accuracy, balanced accuracy, AUC, and recall and precision by class, with 95% intervals.

    With a `positive` class there are also sensitivity, specificity, the predictive values and F1,
    and the AUC is that class's; else it is the mean over classes. A figure that the data cannot
    give is None.
    """
    patients, truth, predicted = _Patients(outcomes.patients), outcomes.truth, outcomes.predicted
    right = truth == predicted
    figures = {
        "accuracy": patients.mean(right, np.ones(len(right), bool)),
        "balanced_accuracy": balanced_accuracy(outcomes),
    }
    if positive is None:
        figures["auc"] = _average([_auc(patients, outcomes, label) for label in np.unique(truth)])
    else:
        figures |= _two_way(patients, outcomes, classes.index(positive))
    recalls = {name: patients.mean(right, truth == n) for n, name in enumerate(classes)}
    precisions = {
        name: _no_surer(patients.mean(right, predicted == n), recalls[name])
        for n, name in enumerate(classes)
    }
    by_class = {"recall": recalls, "precision": precisions}
    confusion = np.bincount(truth * len(classes) + predicted, minlength=len(classes) ** 2)
    return {
        "n": len(outcomes),
        **{name: figure.value for name, figure in figures.items()},
        **{key: {name: own[name].value for name in own} for key, own in by_class.items()},
        "intervals": {
            **{name: figure.interval() for name, figure in figures.items()},
            **{key: {name: own[name].interval() for name in own} for key, own in by_class.items()},
        },
        "confusion": confusion.reshape(len(classes), -1).tolist(),
    }


def balanced_accuracy(outcomes: Outcomes) -> Resampled:
    """The mean recall of the classes that occur."""
    return _average(_recalls(outcomes))


def paired_difference(ours: Outcomes, theirs: Outcomes) -> dict[str, Any]:
    """The gain in balanced accuracy on the same frames, with a paired t interval over patients."""
    if not len(ours):
        return {"balanced_accuracy": None, "interval": None}
    gains = [
        Resampled(first.values - second.values, first.shares)
        for first, second in zip(_recalls(ours), _recalls(theirs), strict=True)
    ]
    gain, bounds = _average(gains), None
    if gain.has_interval:
        error = np.mean([_as_new_cohorts(each) for each in gains], axis=0).std()
        reach = stdtrit(max(gain.n_patients - 1, 1), 1 - _TAIL) * error
        bounds = np.clip(gain.values[0] + [-reach, reach], -1, 1).round(4).tolist()
    return {"balanced_accuracy": gain.value, "interval": bounds}


def by_patient(outcomes: Outcomes, classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each patient's number of frames, accuracy, and count of frames and of errors by class."""
    names, patient_of = np.unique(outcomes.patients, return_inverse=True)
    counts, errors = np.zeros((2, len(names), len(classes)), int)
    np.add.at(counts, (patient_of, outcomes.truth), 1)
    np.add.at(errors, (patient_of, outcomes.truth), outcomes.truth != outcomes.predicted)
    return {
        str(name): {
            "n": int(own.sum()),
            "accuracy": _number(1 - wrong.sum() / own.sum()),
            "frames": dict(zip(classes, own.tolist(), strict=True)),
            "errors": dict(zip(classes, wrong.tolist(), strict=True)),
        }
        for name, own, wrong in zip(names, counts, errors, strict=True)
    }


def kappa(first: Array, second: Array) -> float | None:
    """Cohen's kappa between two annotators' labels of the same frames."""
    chance = sum(np.mean(first == name) * np.mean(second == name) for name in set(first))
    return _number((np.mean(first == second) - chance) / (1 - chance)) if chance < 1 else None


class _Patients:
    """The patients of some frames, and their weights in each resample."""

    def __init__(self, names: Array) -> None:
        distinct, self._of_frame = np.unique(names, return_inverse=True)
        self._weights = _weights(len(distinct))

    def mean(self, values: Array, counts: Array) -> Resampled:
        """The mean over frames, each of which counts so many times; NaN if none counts."""
        n_patients = self._weights.shape[1]
        sums, sizes = (
            np.bincount(self._of_frame, each, n_patients) for each in (values * counts, counts)
        )
        if not sizes.any():
            return Resampled(np.full(len(self._weights), np.nan), sizes)
        return Resampled(self._weights @ sums / (self._weights @ sizes), sizes / sizes.sum())


@lru_cache(maxsize=2)
def _weights(n_patients: int) -> Array:
    """Equal weights, and then those of Rubin's Bayesian bootstrap, which never loses a class."""
    # Dealing each patient the same even quantiles makes resamples less noisy than drawing would.
    quantiles = -np.log((np.arange(N_RESAMPLES) + 0.5) / N_RESAMPLES)
    weights = np.ones((1 + N_RESAMPLES, n_patients))
    weights[1:] = quantiles[:, None]
    np.random.default_rng(0).permuted(weights[1:], axis=0, out=weights[1:])
    return weights


def _lower_bound(values: Array, n_patients: float) -> float:
    """The 2.5th percentile of resamples that a wholly wrong patient dilutes, rounded down.

    The others' share of a resample has a beta distribution, so it need not be drawn.
    """

    def excess(bound: float) -> float:
        shares = np.divide(bound, values, out=np.ones(len(values)), where=values > bound)
        return float(betainc(n_patients, _UNSEEN_PATIENTS, shares).mean() - _TAIL)

    return 0.0 if excess(0) >= 0 else math.floor(1e4 * brentq(excess, 0, 1, xtol=1e-7)) / 1e4


def _recalls(outcomes: Outcomes) -> list[Resampled]:
    patients, truth = _Patients(outcomes.patients), outcomes.truth
    return [patients.mean(truth == outcomes.predicted, truth == each) for each in np.unique(truth)]


def _as_new_cohorts(figure: Resampled) -> Array:
    """How far the resamples stray, widened to how far new cohorts of as many patients would."""
    n = max(figure.n_patients, 2)
    strays: Array = (figure.values[1:] - figure.values[0]) * np.sqrt((n + 1) / (n - 1))
    return strays


def _two_way(patients: _Patients, outcomes: Outcomes, label: int) -> dict[str, Resampled]:
    actual: Mask = outcomes.truth == label
    called: Mask = outcomes.predicted == label
    agree = actual == called
    sensitivity, specificity = patients.mean(agree, actual), patients.mean(agree, ~actual)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": _no_surer(patients.mean(agree, called), sensitivity),
        "npv": _no_surer(patients.mean(agree, ~called), specificity),
        "f1": _no_surer(patients.mean(agree, actual.astype(int) + called), sensitivity),
        "auc": _auc(patients, outcomes, label),
    }


def _no_surer(figure: Resampled, recall: Resampled) -> Resampled:
    """False calls spread a figure over more patients, which must not narrow its interval."""
    fewest = max(figure.shares, recall.shares, key=lambda shares: float(shares @ shares))
    return figure._replace(shares=fewest)


def _auc(patients: _Patients, outcomes: Outcomes, label: int) -> Resampled:
    """The mean of DeLong's placements: the share of the other side that each frame beats.

    Resampling them, in place of ranking each resample anew, is right to first order.
    """
    scores, actual = outcomes.probabilities[:, label], outcomes.truth == label
    placements = np.full(len(scores), np.nan)
    if outcomes.has_probabilities and 0 < actual.sum() < len(actual):
        placements[actual] = _share_below(scores[actual], scores[~actual])
        placements[~actual] = 1 - _share_below(scores[~actual], scores[actual])
    values, shares = _average([patients.mean(placements, side) for side in (actual, ~actual)])
    return Resampled(np.clip(2 * values - values[0], 0, 1), shares)


def _share_below(values: Array, others: Array) -> Array:
    """The share of `others` that is below each value, with a tie as a half."""
    others = np.sort(others)
    counts = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return counts / (2 * len(others))


def _average(figures: Sequence[Resampled]) -> Resampled:
    values, shares = zip(*figures, strict=True)
    return Resampled(np.mean(values, axis=0), np.mean(shares, axis=0))


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 4)
