"""A linear discriminant that discounts what the augmentations of one frame disagree on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from endosift._types import Array
from endosift.models.classifiers import Linear
from endosift.models.tissue_encoders import Part
from endosift.training.classifiers import InnerFold, best_calibrated, class_balanced

# How many times a direction's variance between augmentations counts, beside that between frames.
_AUGMENTATION_WEIGHT = 6.0
# A few held-out patients give a noisy measure of class bias, so only this much of it is removed.
_SHARE_OF_BIAS = 0.5
_BALANCING_STEPS = 20
_BLOCK = 1024


def fit_balanced(
    augmented: Array,
    labels: Array,
    patients: Array,
    areas: Array,
    folds: Sequence[InnerFold],
    parts: Sequence[Part],
) -> tuple[Linear, Array]:
    """The sum of the parts' discriminants, calibrated and balanced on patients held out.

    On new patients a discriminant is biased against the classes that had few, whose means it knows
    least well. Also returns the held-out probabilities, as `best_calibrated` does.
    """
    fit = partial(_fit_parts, augmented, patients, areas, parts)
    linear, held_out = best_calibrated([fit], augmented[:, 0], labels, areas, folds)
    assert isinstance(linear, Linear)
    factors = balancing_factors(held_out, labels, patients, areas) ** _SHARE_OF_BIAS
    bias = linear.bias + np.log(factors) / linear.inverse_temperature
    return replace(linear, bias=bias), _times(held_out, factors)


def balancing_factors(probabilities: Array, labels: Array, patients: Array, areas: Array) -> Array:
    """Factors on the classes' odds that make them all equally probable, on a weighted average.

    Rows of NaN or of a negative label are left out, and the factors are 1 if that loses a class.
    """
    known, factors = ~np.isnan(probabilities[:, 0]) & (labels >= 0), np.ones(probabilities.shape[1])
    if len(np.unique(labels[known])) == len(factors):
        weights = frame_weights(labels[known], patients[known], areas[known])
        for _ in range(_BALANCING_STEPS):
            factors /= len(factors) * weights @ _times(probabilities[known], factors) + 1e-12
    return factors


def fit_discriminant(
    augmented: Array, labels: Array, patients: Array, areas: Array, shrinkage: float
) -> Linear:
    """Fit a discriminant with equal priors.

    Parameters
    ----------
    augmented : (n_frames, 1 + n_augmentations, n_features) array
        Each frame's features, then those of its augmentations.
    labels : (n_frames,) array of 0 to n_classes - 1
        Frames with a negative label are left out.
    patients, areas : (n_frames,) arrays
        For `frame_weights`.
    shrinkage : float
        The share of each feature's variance that is added to the covariance's diagonal.
    """
    rows = np.flatnonzero(labels >= 0)
    weights = frame_weights(labels[rows], patients[rows], areas[rows])
    members = np.eye(labels.max() + 1)[labels[rows]] * weights[:, None]
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)]
    sums = sum(members[b].T @ augmented[rows[b]].mean(axis=1) for b in blocks)
    means = sums / members.sum(axis=0)[:, None]
    within = np.zeros((augmented.shape[2],) * 2)
    for block in blocks:
        within += _scatter(augmented[rows[block]], means[labels[rows[block]]], weights[block])
    return solve_discriminant(means, within, shrinkage)


def solve_discriminant(means: Array, within: Array, shrinkage: float) -> Linear:
    """From the classes' means, one in each row, and the covariance within classes."""
    variances = within.diagonal() + means.var(axis=0)
    within = within + np.diag(shrinkage * variances + 1e-6 * variances.mean() + 1e-12)
    centre = means.mean(axis=0)
    directions = np.linalg.solve(within, (means - centre).T)
    bias = -np.einsum("kd,dk->k", (means + centre) / 2, directions)
    return Linear(np.ones(1), directions, bias)


def augmentation_covariance(augmented: Array) -> Array:
    """What the augmentations add to the covariance within classes."""
    sample = augmented[:: 1 + len(augmented) // (2 * _BLOCK)]
    return _scatter(sample, sample.mean(axis=1), np.full(len(sample), 1 / len(sample)))


def frame_weights(labels: Array, patients: Array, areas: Array) -> Array:
    """Weights that sum to 1. Classes count alike, and a patient by the root of the area seen.

    `areas` are the frames' own shares of that area, in fields, from `place_weights`.
    """
    groups = np.unique(patients, return_inverse=True)[1] * (labels.max() + 1) + labels
    return class_balanced(labels, areas * np.bincount(groups, areas)[groups] ** -0.5)


def _fit_parts(
    augmented: Array, patients: Array, areas: Array, parts: Sequence[Part], labels: Array
) -> Linear:
    weights, bias = np.zeros((augmented.shape[2], labels.max() + 1)), np.zeros(labels.max() + 1)
    for features, shrinkage in parts:
        own = fit_discriminant(augmented[..., features], labels, patients, areas, shrinkage)
        weights[features] = own.weights
        bias += own.bias
    return Linear(np.ones(1), weights, bias)


def _times(probabilities: Array, factors: Array) -> Array:
    scaled: Array = probabilities * factors / (probabilities @ factors)[:, None]
    return scaled


def _scatter(augmented: Array, class_means: Array, weights: Array) -> Array:
    """In the features' own precision, which is ample for one block of centred values."""
    centres = augmented.mean(axis=1, keepdims=True)
    residuals = augmented - centres
    residuals *= _AUGMENTATION_WEIGHT**0.5
    residuals += (centres - class_means[:, None]).astype(residuals.dtype)
    residuals *= np.sqrt(weights / augmented.shape[1]).astype(residuals.dtype)[:, None, None]
    flat = residuals.reshape(-1, augmented.shape[2])
    return np.asarray(flat.T @ flat, np.float64)
