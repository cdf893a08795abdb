"""Finding the frames that show a disease, in sites whose label only says that it is somewhere."""

from collections.abc import Sequence

import numpy as np

from endosift._types import Array, Mask
from endosift.training.classifiers import InnerFold, even_sample
from endosift.training.tissue.discriminant import augmentation_covariance, solve_discriminant
from endosift.training.tissue.sites import TrainingSet, members_of
from endosift.training.tissue.trust import principal_axes

# At first a share of each site is taken for its disease: a small one, which even a small focus
# fills, unless that leaves too few frames to learn from. Another share is taken for background.
_DISEASED_SHARES, _ENOUGH_FRAMES = (0.1, 0.25), 40
_BACKGROUND_SHARE = 0.55
# Later it is those above and below these points on the way from the one's scores to the other's.
_LEVELS = (0.4, 0.6)
_SURE_RANK = 0.95
_ROUNDS_BY_RANK, _ROUNDS_BY_LEVEL = 2, 2
_LEVEL_THROUGHOUT = 0.18
_NEIGHBOURS = 5
_MOST_REFERENCES = 600
_REFERENCES_A_FIELD = 2
_MOST_FEATURES = 400
_BLOCK = 4096


class FocusFinder:
    """Tells disease from background in the sites of a training set.

    It starts from the frames that lie far from healthy ones, and from any others. A discriminant
    is fitted to those and to the most ordinary frames of the same sites, and chooses again.
    """

    def __init__(self, frames: TrainingSet, background: int, folds: Sequence[InnerFold]) -> None:
        self._frames, self._background = frames, background
        augmented = _standardised(frames.augmented)
        self._features, self._noise = augmented.mean(axis=1), augmentation_covariance(augmented)
        self._points = _whitened(self._features, self._noise)
        self._open = frames.somewhere
        throughout = self._throughout(self.find(frames.labels), folds)
        self._open = frames.somewhere & ~np.isin(frames.labels, throughout)

    def find(self, labels: Array) -> Array:
        """Each frame's own class, or -1 where that stays in doubt, among frames with `labels`."""
        rows = np.flatnonzero(self._open & (labels >= 0))
        if not rows.size:
            return labels
        found = self._by_rank(labels, rows, self._strangeness(labels, rows))
        for _ in range(_ROUNDS_BY_RANK):
            distances = self._distances(self._points, rows, found == self._background)
            scores = _z(distances) + _z(self._margins(found, labels)[rows])
            found = self._by_rank(labels, rows, scores)
        for _ in range(_ROUNDS_BY_LEVEL):
            found = self._by_level(labels, rows, found)
        return found

    def _throughout(self, found: Array, folds: Sequence[InnerFold]) -> list[int]:
        """The diseases that fill their sites, whose frames are all learned from.

        There even the frames that were `found` to be background lie well on the way from healthy
        sites to the disease, by a discriminant that saw neither them nor their patient.
        """
        labels, areas = self._frames.labels, self._frames.areas
        scores = np.full((len(labels), labels.max() + 1), np.nan)
        for held_out, taught in folds:
            scores[held_out] = self._scores(np.where(found == labels, taught, -1), 0.1)[held_out]
        margins, known = scores - scores[:, [self._background]], ~np.isnan(scores[:, 0])
        filling = []
        for label in np.unique(labels[self._frames.somewhere]):
            cleared = (labels == label) & (found == self._background)
            groups = [known & g for g in (labels == self._background, cleared, found == label)]
            if all(group.any() for group in groups):
                low, middle, high = (
                    np.average(margins[g, label], weights=areas[g]) for g in groups
                )
                if high > low and middle > low + _LEVEL_THROUGHOUT * (high - low):
                    filling.append(label)
        return filling

    def _strangeness(self, labels: Array, rows: Array) -> Array:
        healthy, points = labels == self._background, self._points
        apart = self._distances(points, rows, healthy) + self._distances(points, rows, labels >= 0)
        # Frames of poor quality lie far from everything, which their direction alone does not.
        directions = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
        return np.asarray(_z(apart) + 0.5 * _z(self._distances(directions, rows, healthy)))

    def _distances(self, points: Array, rows: Array, among: Mask) -> Array:
        """The logarithm of the mean distance to the nearest of some frames, spread over places."""
        areas = self._frames.areas[among]
        count = min(_MOST_REFERENCES, int(np.ceil(_REFERENCES_A_FIELD * areas.sum())))
        references = np.flatnonzero(among)[np.unique(even_sample(areas, count))]
        others, nearest = points[references], max(1, min(_NEIGHBOURS, len(references) - 1))
        means = []
        for block in np.array_split(rows, 1 + len(rows) // _BLOCK):
            squares = np.square(others).sum(axis=1) - 2 * points[block] @ others.T
            squares += np.square(points[block]).sum(axis=1, keepdims=True)
            squares[block[:, None] == references] = squares.max()
            closest = np.partition(squares, nearest - 1, axis=1)[:, :nearest]
            means.append(np.sqrt(closest.clip(1e-9)).mean(axis=1))
        return np.asarray(np.log(np.concatenate(means)))

    def _scores(self, labels: Array, shrinkage: float) -> Array:
        rows = np.flatnonzero(labels >= 0)
        # With classes balanced, the scatter of a few wrong choices would hide the disease's trait.
        weights = (self._frames.areas[rows] / self._frames.areas[rows].sum()).astype(np.float32)
        members = np.eye(labels.max() + 1, dtype=np.float32)[labels[rows]] * weights[:, None]
        means = members.T @ self._features[rows] / members.sum(axis=0)[:, None]
        residuals = (self._features[rows] - means[labels[rows]]) * np.sqrt(weights)[:, None]
        linear = solve_discriminant(means, residuals.T @ residuals + self._noise, shrinkage)
        return np.asarray(self._features @ linear.weights.astype(np.float32) + linear.bias)

    def _margins(self, found: Array, labels: Array) -> Array:
        """How much more each frame is like its site's disease than like the background."""
        scores = self._scores(found, 1.0)
        return np.asarray(scores[np.arange(len(labels)), labels] - scores[:, self._background])

    def _by_rank(self, labels: Array, rows: Array, scores: Array) -> Array:
        ranks = self._ranks(rows, scores)
        shares = np.clip(
            _ENOUGH_FRAMES / np.bincount(labels[rows])[labels[rows]], *_DISEASED_SHARES
        )
        return self._relabelled(labels, rows, ranks > 1 - shares, ranks <= _BACKGROUND_SHARE)

    def _by_level(self, labels: Array, rows: Array, found: Array) -> Array:
        scores, areas = self._margins(found, labels)[rows], self._frames.areas[rows]
        levels, chosen = np.ones(len(rows)), found[rows]
        for members in members_of(labels[rows]):
            ends = [
                members[chosen[members] == c] for c in (self._background, labels[rows[members[0]]])
            ]
            if all(map(len, ends)):
                low, high = (np.average(scores[end], weights=areas[end]) for end in ends)
                levels[members] = (scores[members] - low) / max(high - low, 1e-9)
        # The disease is somewhere in each site, unless a frame's own label has already placed it.
        sites, placed = self._frames.sites, ~self._frames.somewhere & (labels != self._background)
        unplaced = ~np.isin(sites[rows], sites[placed])
        diseased = (levels > _LEVELS[1]) | (unplaced & (self._ranks(rows, scores) > _SURE_RANK))
        return self._relabelled(labels, rows, diseased, levels < _LEVELS[0])

    def _ranks(self, rows: Array, scores: Array) -> Array:
        """The share of its site that scores no higher than each frame."""
        ranks, areas = np.zeros(len(rows)), self._frames.areas[rows]
        for members in members_of(self._frames.sites[rows]):
            members = members[np.argsort(scores[members])]
            ranks[members] = np.cumsum(areas[members]) / areas[members].sum()
        return ranks.round(9)

    def _relabelled(self, labels: Array, rows: Array, diseased: Mask, healthy: Mask) -> Array:
        found = labels.copy()
        found[rows] = np.select([diseased, healthy], [labels[rows], self._background], -1)
        return found


def _standardised(augmented: Array) -> Array:
    """Features of mean 0 and deviation 1; only their principal components where they are many."""
    sample = augmented[:: 1 + len(augmented) // _BLOCK, 0]
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-6)
    scaled: Array = (augmented - mean) / spread
    if augmented.shape[2] <= _MOST_FEATURES:
        return scaled
    axes, _ = principal_axes(((sample - mean) / spread).astype(np.float64), _MOST_FEATURES)
    return np.asarray(scaled @ axes.astype(np.float32))


def _whitened(features: Array, noise: Array) -> Array:
    """Features in which distance discounts what augmentations change, if there are any."""
    if not noise.any():
        return features
    values, vectors = np.linalg.eigh(noise + np.diag(noise.diagonal() + 1e-6))
    return np.asarray(features @ (vectors / np.sqrt(values)).astype(np.float32))


def _z(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))
