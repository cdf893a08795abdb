"""Learning what training frames are like, and how far other patients' frames stray from that."""

from dataclasses import replace

import numpy as np

from endosift._types import Array
from endosift.models.novelty import Novelty
from endosift.training.classifiers import inner_folds

_N_FOLDS = 6
_MOST_FRAMES = 3000
_MOST_AXES = 128
_LEAST_VARIANCE = 0.003


def fit_novelty(
    features: Array, labels: Array, patients: Array, share: float, seed: int = 0
) -> Novelty:
    """Set the limit so that `share` of the frames of patients left out are over it."""
    chosen = np.random.default_rng(seed).permutation(len(features))[:_MOST_FRAMES]
    features, patients = features[chosen], patients[chosen]
    labels = np.unique(labels[chosen], return_inverse=True)[1]
    # The fewer the frames, the less it means that they happen not to vary in some direction.
    floor = np.clip((min(features.shape[1], _MOST_AXES) / len(features)) ** 2, _LEAST_VARIANCE, 1)
    novelty = _describe(features, floor, seed)
    distances = [
        _describe(features[~held_out], floor, seed).distance(features[held_out])
        for held_out in inner_folds(labels, patients, _N_FOLDS)
    ]
    if not distances:  # No patient can be left out, so the training frames must do, with a margin.
        distances = [3 * novelty.distance(features)]
    return replace(novelty, limit=np.quantile(np.concatenate(distances), [1 - share]))


def _describe(features: Array, floor: float, seed: int) -> Novelty:
    from sklearn.utils.extmath import randomized_svd

    mean, spread = features.mean(axis=0), features.std(axis=0)
    stretch = 1 / (spread + 0.01 * spread.mean() + 1e-6)
    points = ((features - mean) * stretch).astype(np.float64)
    _, values, axes = randomized_svd(points, _MOST_AXES, n_iter=2, random_state=seed)
    variances = values**2 / len(points)
    shares = variances / (variances + floor)
    return Novelty(mean, stretch, axes.T * np.sqrt(shares), np.zeros(1))
