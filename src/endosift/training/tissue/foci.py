"""Finding the frames that show a disease, in sites whose label only says that it is somewhere."""

from collections.abc import Iterator, Sequence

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
# With both signs of `_extents`, every frame of a disease's sites is learned as that disease. With
# only the first it is unclear whether they show any background, so none is learned from them.
_LONG_WAY, _UNEVEN = 0.18, 2.2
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
        self._sought, self._unclear = frames.somewhere.copy(), np.zeros_like(frames.somewhere)
        for label, way, ratio in self._extents(self._search(frames.labels, self._sought), folds):
            own = frames.somewhere & (frames.labels == label)
            self._unclear[own] = way > _LONG_WAY
            self._sought[own] = way <= _LONG_WAY or ratio > _UNEVEN

    def find(self, labels: Array) -> Array:
        """Each frame's own class, or -1 where that stays in doubt, among frames with `labels`."""
        found = self._search(labels, self._sought)
        return np.where(self._unclear & (found == self._background), -1, found)

    def _search(self, labels: Array, sought: Mask) -> Array:
        rows = np.flatnonzero(sought & (labels >= 0))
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

    def _extents(
        self, found: Array, folds: Sequence[InnerFold]
    ) -> Iterator[tuple[int, float, float]]:
        """Each disease with two signs of filling its sites, by a discriminant of other patients.

        Where it does, even the frames `found` to be background lie some way from healthy sites
        towards the disease. And its sites vary little more than healthy ones, which is the ratio.
        """
        labels, areas = self._frames.labels, self._frames.areas
        scores = np.full((len(labels), labels.max() + 1), np.nan)
        for held_out, taught in folds:
            scores[held_out] = self._scores(np.where(found == labels, taught, -1), 0.1)[held_out]
        known = ~np.isnan(scores[:, 0])
        healthy = known & (labels == self._background)
        for label in np.unique(labels[self._frames.somewhere]):
            margins, own = scores[:, label] - scores[:, self._background], known & (labels == label)
            groups = (healthy, own & (found == self._background), own & (found == label))
            if all(group.any() for group in groups):
                low, middle, high = (np.average(margins[g], weights=areas[g]) for g in groups)
                way = (middle - low) / (high - low) if high > low else 0
                yield label, way, self._spread(margins, own) / self._spread(margins, healthy)

    def _spread(self, values: Array, among: Mask) -> float:
        """The deviation of some frames' values within their sites."""
        values = values[among]
        variances = [values[own].var() for own in members_of(self._frames.sites[among])]
        return float(np.sqrt(np.mean(variances))) + 1e-9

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
