"""Fitting classifiers with scikit-learn, and turning them into plain arrays."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.models.classifiers import Classifier, ClassifierName, Linear, RadialBasis
from endosift.training.folds import deal_patients

N_TREES = 200

_STRENGTHS: dict[str, tuple[float, ...]] = {"svm": (0.1, 1, 10), "logistic": (0.001, 0.01, 0.1, 1)}
_UNCALIBRATED = np.ones(1)


class InnerFold(NamedTuple):
    """Frames held out within the training set, and the labels to learn meanwhile: -1 for none."""

    held_out: Mask
    labels: Array


def fit_classifier(
    name: ClassifierName,
    features: Array,
    labels: Array,
    *,
    standardise: bool = True,
    strength: float = 1.0,
    seed: int = 0,
) -> Classifier:
    """Fit to labels 0 to n - 1, giving every class the same weight.

    `strength` is the C of an SVM or of logistic regression.
    """
    if name == "forest":
        return _forest(features, labels, seed)
    features = features.astype(np.float64)
    mean, spread = standardisation(features)
    if not standardise:
        spread = np.ones_like(spread)
    if name == "rbf":
        return _radial_basis(features, labels, spread, strength)
    weights, bias = _linear(name, (features - mean) / spread, labels, strength, seed)
    weights = weights / spread[:, None]
    return Linear(_UNCALIBRATED, weights, bias - mean @ weights)


def fit_calibrated(
    name: ClassifierName,
    features: Array,
    labels: Array,
    areas: Array,
    folds: Sequence[InnerFold],
    *,
    standardise: bool = True,
    seed: int = 0,
) -> tuple[Classifier, Array]:
    """Fit a classifier whose strength and probabilities are set on patients that it did not see.

    Frames weigh as their `areas`, and those with a negative label are not learned from. Returns the
    classifier and every frame's held-out probabilities, which are NaN for frames in no fold.
    """

    def fit(strength: float, known: Array) -> Classifier:
        # Resampling stands in for weights, which scikit-learn's discriminant does not take.
        members = (np.flatnonzero(known == label) for label in range(known.max() + 1))
        rows = np.sort(np.concatenate([own[even_sample(areas[own], len(own))] for own in members]))
        options: dict[str, Any] = {"standardise": standardise, "strength": strength, "seed": seed}
        return fit_classifier(name, features[rows], known[rows], **options)

    fits = [partial(fit, strength) for strength in _STRENGTHS.get(name, (1.0,))]
    return best_calibrated(fits, features, labels, areas, folds)


def best_calibrated(
    fits: Sequence[Callable[[Array], Classifier]],
    features: Array,
    labels: Array,
    areas: Array,
    folds: Sequence[InnerFold],
) -> tuple[Classifier, Array]:
    """As `fit_calibrated`, among several ways to fit given labels. Ties go to the last."""
    trials = []
    for fit in reversed(fits):
        scores = np.full((len(labels), labels.max() + 1), np.nan)
        for fold in folds:
            scores[fold.held_out] = fit(fold.labels).scores(features[fold.held_out])
        trials.append((*_calibrate(scores, labels, areas), fit, scores))
    _, inverse_temperature, fit, scores = min(trials, key=lambda trial: trial[0])
    odds = np.exp(inverse_temperature * (scores - scores.max(axis=1, keepdims=True)))
    classifier = replace(fit(labels), inverse_temperature=np.array([inverse_temperature]))
    return classifier, odds / odds.sum(axis=1, keepdims=True)


def inner_folds(labels: Array, patients: Array, n_folds: int = 4) -> list[InnerFold]:
    """Groups of patients that can be held out without losing a class."""
    numbers = deal_patients(labels, patients, n_folds)
    folds = (InnerFold(numbers == n, np.where(numbers == n, -1, labels)) for n in range(n_folds))
    n_classes = len(np.unique(labels))
    return [
        fold
        for fold in folds
        if fold.held_out.any() and len(np.unique(labels[~fold.held_out])) == n_classes
    ]


def even_sample(weights: Array, count: int) -> Array:
    """Positions at even steps of the summed weights, so that heavy ones may come several times."""
    totals = np.cumsum(weights)
    return np.asarray(np.searchsorted(totals, (np.arange(count) + 0.5) * totals[-1] / count))


def class_balanced(labels: Array, weights: Array) -> Array:
    """The weights, scaled so that those of each class have one sum, and all of them 1."""
    balanced = weights / np.bincount(labels, weights)[labels]
    return np.asarray(balanced / balanced.sum())


def standardisation(features: Array) -> tuple[Array, Array]:
    """Each feature's mean and deviation; that of a constant one counts as 1."""
    spread = features.std(axis=0, dtype=np.float64)
    return features.mean(axis=0, dtype=np.float64), np.where(spread > 1e-9, spread, 1.0)


def _calibrate(scores: Array, labels: Array, areas: Array) -> tuple[float, float]:
    """The least class-balanced log loss, and the factor on the scores that gives it."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    known = ~np.isnan(scores[:, 0]) & (labels >= 0)
    if not known.any():
        return 0.0, 1.0
    scores, labels = scores[known], labels[known]
    weights = class_balanced(labels, areas[known])
    # Softened targets keep the factor finite when every held-out frame is right.
    doubt = 1 / (len(labels) + 2)
    targets = np.eye(scores.shape[1])[labels] * (1 - doubt) + doubt / scores.shape[1]

    def loss(log_factor: float) -> float:
        losses = -(targets * log_softmax(np.exp(log_factor) * scores, axis=1)).sum(axis=1)
        return float(np.average(losses, weights=weights))

    best = minimize_scalar(loss, bounds=(-7, 5), method="bounded")
    return float(best.fun), float(np.exp(best.x))


def _linear(
    name: str, features: Array, labels: Array, strength: float, seed: int
) -> tuple[Array, Array]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    priors = np.full(labels.max() + 1, 1 / (labels.max() + 1))
    estimator = {
        "svm": LinearSVC(C=strength, class_weight="balanced", dual=False, random_state=seed),
        "logistic": LogisticRegression(class_weight="balanced", max_iter=300),
        "lda": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto", priors=priors),
    }[name]
    # Scaling every sample's weight is the same as setting C, which scikit-learn 1.10 deprecates.
    options = {"sample_weight": np.full(len(labels), strength)} if name == "logistic" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Only one sample")
        estimator.fit(features, labels, **options)
    return _for_each_class(estimator.coef_.T), _for_each_class(estimator.intercept_)


def _for_each_class(values: Array) -> Array:
    """Two classes come with one score, for the second; give the first a score of 0."""
    if values.shape[-1] > 1:
        return values
    return np.concatenate([np.zeros_like(values), values], axis=-1)


def _radial_basis(features: Array, labels: Array, spread: Array, strength: float) -> RadialBasis:
    from sklearn.svm import SVC

    stretch = 1 / (spread * np.sqrt((features / spread).var(axis=0).sum() + 1e-12))
    points = features * stretch
    targets = range(labels.max() + 1) if labels.max() > 1 else [1]
    weights, bias = np.zeros((len(points), len(targets))), np.zeros(len(targets))
    for column, target in enumerate(targets):
        machine = SVC(C=strength, gamma=1.0, class_weight="balanced").fit(points, labels == target)
        weights[machine.support_, column] = machine.dual_coef_[0]
        bias[column] = machine.intercept_[0]
    used = weights.any(axis=1)
    weights, bias = _for_each_class(weights[used]), _for_each_class(bias)
    return RadialBasis(_UNCALIBRATED, weights, bias, stretch, points[used])


def _forest(features: Array, labels: Array, seed: int) -> Classifier:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(N_TREES, class_weight="balanced", random_state=seed)
    return flatten_forest(forest.fit(features, labels))


def flatten_forest(forest: Any) -> Classifier:
    """A fitted scikit-learn forest as a `Forest` that gives the same probabilities."""
    from endosift.models.classifiers import Forest

    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    splits = np.concatenate(
        [np.column_stack([tree.feature, tree.children_left, tree.children_right]) for tree in trees]
    )
    is_leaf = splits[:, 1] < 0
    splits[:, 1:] += np.repeat(roots, sizes)[:, None]
    splits[is_leaf] = -1
    splits[is_leaf, 1] = np.arange(is_leaf.sum())
    # scikit-learn compares float32 features with float64 thresholds: rounding down keeps its sides.
    exact = np.concatenate([tree.threshold for tree in trees])
    thresholds = exact.astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds)
    shares = np.concatenate([tree.value[:, 0] for tree in trees])[is_leaf]
    return Forest(
        _UNCALIBRATED,
        roots.astype(np.int32),
        splits.astype(np.int32),
        thresholds,
        shares.astype(np.float32),
        np.array([forest.n_features_in_], np.int32),
    )
