"""A linear discriminant that discounts what the variants of one frame disagree on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from endosift._types import Array, Mask
from endosift.models.classifiers import Linear
from endosift.models.tissue_encoders import Part
from endosift.training.classifiers import best_calibrated

# How many times a direction's variance between variants counts, beside that between frames.
_VARIANT_WEIGHT = 6.0
# A few held-out patients give a noisy measure of the lean, so only this much of it is removed.
_SHARE_OF_LEAN = 0.5
_BALANCING_STEPS = 20
_BLOCK = 1024


def fit_balanced(
    views: Array, labels: Array, patients: Array, parts: Sequence[Part]
) -> tuple[Linear, Array]:
    """The sum of the parts' discriminants, calibrated and balanced on patients held out.

    On new patients a discriminant leans away from the classes that had few, whose means it knows
    least well. Also returns the held-out probabilities, as `best_calibrated` does.
    """
    fit = partial(_fit_parts, views, labels, patients, parts)
    linear, held_out = best_calibrated([fit], views[:, 0], labels, patients)
    assert isinstance(linear, Linear)
    factors = balancing_factors(held_out, labels, patients) ** _SHARE_OF_LEAN
    bias = linear.bias + np.log(factors) / linear.inverse_temperature
    return replace(linear, bias=bias), _times(held_out, factors)


def balancing_factors(probabilities: Array, labels: Array, patients: Array) -> Array:
    """Factors on the classes' odds that make them all equally probable, on a weighted average.

    Rows of NaN are left out, and the factors are 1 if that loses a class.
    """
    known, factors = ~np.isnan(probabilities[:, 0]), np.ones(probabilities.shape[1])
    if len(np.unique(labels[known])) == len(factors):
        weights = frame_weights(labels[known], patients[known])
        for _ in range(_BALANCING_STEPS):
            factors /= len(factors) * weights @ _times(probabilities[known], factors) + 1e-12
    return factors


def fit_discriminant(
    views: Array, labels: Array, patients: Array, shrinkage: float, train: Mask
) -> Linear:
    """Fit to the frames that `train` marks, with equal priors.

    Parameters
    ----------
    views : (n_frames, n_views, n_features) array
        Each frame's features, then those of its variants.
    labels : (n_frames,) array of 0 to n_classes - 1
    shrinkage : float
        The share of each feature's variance that is added to the covariance's diagonal.
    """
    rows = np.flatnonzero(train)
    weights = frame_weights(labels[rows], patients[rows])
    members = np.eye(labels[rows].max() + 1)[labels[rows]] * weights[:, None]
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)]
    sums = sum(members[b].T @ views[rows[b]].mean(axis=1, dtype=np.float64) for b in blocks)
    means = sums / members.sum(axis=0)[:, None]
    within = np.zeros((views.shape[2],) * 2)
    for block in blocks:
        within += _scatter(views[rows[block]], means[labels[rows[block]]], weights[block])
    variances = within.diagonal() + means.var(axis=0)
    within += np.diag(shrinkage * variances + 1e-6 * variances.mean() + 1e-12)
    centre = means.mean(axis=0)
    directions = np.linalg.solve(within, (means - centre).T)
    bias = -np.einsum("kd,dk->k", (means + centre) / 2, directions)
    return Linear(np.ones(1), directions, bias)


def frame_weights(labels: Array, patients: Array) -> Array:
    """Weights that sum to 1. Classes count alike, and a patient by the root of their frames."""
    groups = np.unique(patients, return_inverse=True)[1] * (labels.max() + 1) + labels
    weights = np.bincount(groups)[groups] ** -0.5
    weights /= np.bincount(labels, weights)[labels]
    normalised: Array = weights / weights.sum()
    return normalised


def _fit_parts(
    views: Array, labels: Array, patients: Array, parts: Sequence[Part], train: Mask
) -> Linear:
    weights, bias = np.zeros((views.shape[2], labels.max() + 1)), np.zeros(labels.max() + 1)
    for part in parts:
        own = fit_discriminant(views[..., part.features], labels, patients, part.shrinkage, train)
        weights[part.features] = own.weights
        bias += own.bias
    return Linear(np.ones(1), weights, bias)


def _times(probabilities: Array, factors: Array) -> Array:
    scaled: Array = probabilities * factors / (probabilities @ factors)[:, None]
    return scaled


def _scatter(views: Array, class_means: Array, weights: Array) -> Array:
    centres = views.mean(axis=1, keepdims=True, dtype=np.float64)
    residuals = centres - class_means[:, None] + np.sqrt(_VARIANT_WEIGHT) * (views - centres)
    residuals *= np.sqrt(weights / views.shape[1])[:, None, None]
    flat = residuals.reshape(-1, views.shape[2])
    scatter: Array = flat.T @ flat
    return scatter
