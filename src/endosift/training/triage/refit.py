"""Refitting a stage of the built-in triage to a user's labels."""

import numpy as np

from endosift._types import Array
from endosift.models.classifiers import Linear
from endosift.models.triage import builtin_triage
from endosift.models.triage_cues import without_neighbours
from endosift.training.classifiers import standardisation

_FIRMNESS = 3.0
_STILLS_FIRMNESS = 100.0


def refit_stage(stage: str, features: Array, targets: Array) -> Linear:
    """Fit a class-balanced logistic regression that shrinks towards the built-in one, not to 0.

    Few labels then move it little, and labels of films hardly change how it judges stills.
    """
    start = builtin_triage().classifiers[stage]
    assert isinstance(start, Linear)
    mean, spread = standardisation(features)

    def design(rows: Array) -> Array:
        return np.column_stack([(rows - mean) / spread, np.ones(len(rows))])

    penalty = _FIRMNESS * np.eye(len(mean) + 1)
    if stage == "motion":
        stills = without_neighbours(features)
        unseen = design(stills[(stills != features).any(axis=1)])
        penalty += _STILLS_FIRMNESS * unseen.T @ unseen / len(features)
    offsets = np.diff(start.scores(features))[:, 0]
    change = _least_loss(design(features), offsets, targets, penalty)
    slopes = change[:-1] / spread
    return Linear(
        start.inverse_temperature,
        start.weights + np.outer(slopes, [0, 1]),
        start.bias + np.multiply(change[-1] - mean @ slopes, [0, 1]),
    )


def _least_loss(design: Array, offsets: Array, targets: Array, penalty: Array) -> Array:
    """Logistic regression with offsets and a quadratic penalty, which scikit-learn lacks."""
    from scipy.optimize import minimize
    from scipy.special import expit

    weights = len(targets) / (2 * np.bincount(targets)[targets])

    def loss(change: Array) -> tuple[float, Array]:
        scores, pull = offsets + design @ change, penalty @ change
        misfit = weights @ (np.logaddexp(0, scores) - targets * scores)
        return misfit + change @ pull / 2, (weights * (expit(scores) - targets)) @ design + pull

    return np.asarray(minimize(loss, np.zeros(len(penalty)), jac=True, method="BFGS").x)
