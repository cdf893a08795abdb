"""A linear discriminant that discounts what the variants of one frame disagree on."""

import numpy as np

from endosift._types import Array, Mask
from endosift.models.classifiers import Linear

# How many times a direction's variance between variants counts, beside that between frames.
VARIANT_WEIGHT = 6.0

_BLOCK = 1024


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


def _scatter(views: Array, class_means: Array, weights: Array) -> Array:
    centres = views.mean(axis=1, keepdims=True, dtype=np.float64)
    residuals = centres - class_means[:, None] + np.sqrt(VARIANT_WEIGHT) * (views - centres)
    residuals *= np.sqrt(weights / views.shape[1])[:, None, None]
    flat = residuals.reshape(-1, views.shape[2])
    scatter: Array = flat.T @ flat
    return scatter
