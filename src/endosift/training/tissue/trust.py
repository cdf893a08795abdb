"""When a model should say that it is uncertain, learned on patients that training held out."""

from dataclasses import replace
from functools import partial

import numpy as np

from endosift._types import Array, Mask
from endosift.models.novelty import Novelty
from endosift.training.classifiers import even_sample, inner_folds

# Held-out verdicts come from models of fewer patients, so the final model errs less than this.
_MOST_ERROR, _SHARE_OF_ERROR = 0.15, 0.6
_LEAST_KEPT = 0.1
_CONFIDENCES = (0.6, 0.9)

_N_FOLDS = 6
_MOST_FRAMES = 3000
_MOST_AXES = 128
_LEAST_VARIANCE = 0.003
_FEW_FRAMES = 256
_MOST_WIDENING = 1.5
_HARMLESS_ERROR = 0.05


def least_confidence(probabilities: Array, truths: Array, weights: Array) -> float:
    """The probability from which at most 15% of held-out verdicts are wrong.

    It is raised further, but not past 0.9, until it cuts the error by two fifths. If no probability
    is that safe it is the median, or 1 where the error is over half of that of guessing, as when
    the labels mean nothing.
    """
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    confidences = np.append(probabilities.max(axis=1)[order], 0)
    kept = np.cumsum(weights[order])
    errors = np.cumsum((weights * (probabilities.argmax(axis=1) != truths))[order]) / kept

    def limit(most_error: float) -> float:
        safe = np.flatnonzero((errors <= most_error) & (kept >= _LEAST_KEPT * kept[-1]))
        return float(np.nextafter(confidences[safe[-1] + 1], 1)) if safe.size else 1.0

    lowest, highest = _CONFIDENCES
    # Among a handful of verdicts, a single error would break the limit.
    safe = max(lowest, limit(max(_MOST_ERROR, 1.01 / len(truths))))
    if safe <= confidences[0]:
        stricter = limit(_SHARE_OF_ERROR * errors[-1])
        return safe if stricter > confidences[0] else max(safe, min(highest, stricter))
    beats_guessing = errors[-1] <= (1 - 1 / probabilities.shape[1]) / 2
    return max(lowest, float(np.median(confidences))) if beats_guessing else 1.0


def fit_novelty(
    augmented: Array, labels: Array, patients: Array, areas: Array, wrong: Mask, share: float
) -> Novelty:
    """Learn what training frames are like, and how far other patients' frames stray from that.

    At most `share` of the frames of patients left out are over the limit. `wrong` marks the frames
    that were misclassified while they were.
    """
    rows = np.unique(even_sample(areas, _MOST_FRAMES))
    # A few frames show little of how frames vary, so their augmentations join them.
    sample = augmented[rows] if len(rows) < _FEW_FRAMES else augmented[rows, :1]
    # The fewer the frames, the less it means that they happen not to vary in some direction.
    ratio = min(sample.shape[2], _MOST_AXES) / (len(sample) * sample.shape[1])
    describe = partial(_describe, floor=np.clip(ratio**2, _LEAST_VARIANCE, 1))
    novelty, distances = describe(sample), np.full(len(rows), np.nan)
    for held_out, _ in inner_folds(labels[rows], patients[rows], _N_FOLDS):
        distances[held_out] = describe(sample[~held_out]).distance(sample[held_out, 0])
    if (known := ~np.isnan(distances)).any():
        rows = rows[known]
        limit = _limit(distances[known], labels[rows], patients[rows], wrong[rows], share)
    else:  # No patient can be left out, so the training frames must do, with a margin.
        limit = 3 * float(np.quantile(novelty.distance(sample[:, 0]), 1 - share))
    return replace(novelty, limit=np.array([limit]))


def principal_axes(points: Array, count: int) -> tuple[Array, Array]:
    """Up to `count` main directions of centred points, in columns, and the variance along each."""
    is_wide = points.shape[1] > len(points)
    values, vectors = np.linalg.eigh(points @ points.T if is_wide else points.T @ points)
    values, vectors = values[-count:].clip(1e-12), vectors[:, -count:]
    return points.T @ vectors / np.sqrt(values) if is_wide else vectors, values / len(points)


def _describe(augmented: Array, floor: float) -> Novelty:
    features = augmented.reshape(-1, augmented.shape[2])
    mean, spread = features.mean(axis=0), features.std(axis=0)
    stretch = 1 / (spread + 0.01 * spread.mean() + 1e-6)
    axes, variances = principal_axes(((features - mean) * stretch).astype(np.float64), _MOST_AXES)
    return Novelty(mean, stretch, axes * np.sqrt(variances / (variances + floor)), np.zeros(1))


def _limit(distances: Array, labels: Array, patients: Array, wrong: Mask, share: float) -> float:
    """A quantile, widened to a prediction bound on the typical distance of the next patient.

    A patient's frames stray together, so after few patients a quantile of frames is often passed by
    all of a new one's. The bound is more generous where straying did the classifier no harm.
    """
    from scipy.special import stdtrit

    quantile, n_patients = float(np.quantile(distances, 1 - share)), len(np.unique(patients))
    if n_patients < 2:
        return _MOST_WIDENING * quantile
    groups = np.unique(patients * (labels.max() + 1) + labels, return_inverse=True)[1]
    typical = np.bincount(groups, np.log(distances.clip(1e-9))) / np.bincount(groups)
    is_harmless = wrong[distances >= np.quantile(distances, 0.8)].mean() < _HARMLESS_ERROR
    spread = typical.std(ddof=1) * np.sqrt(1 + 1 / n_patients)
    bound = np.exp(
        typical.mean() + spread * stdtrit(n_patients - 1, 0.995 if is_harmless else 0.95)
    )
    return float(np.clip(bound, quantile, _MOST_WIDENING * quantile))
