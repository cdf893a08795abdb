"""The Delaunay mesh of a bundle's cores: its pitch, neighbours, rim and rings."""

from functools import cached_property

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError

LONGEST_EDGE = 2.0
"""In pitches. A triangle with a longer edge spans a gap, and its corners are not neighbours."""

# OpenCV loses hull triangles whose circumcircle reaches the frame that it starts from.
_FRAME = 1 << 22
_SPAN = 1024.0
_NO_AREA = "the core centres lie on one line, or a few lie far from the rest. Check x and y."


class Mesh:
    """Which cores are neighbours.

    Parameters
    ----------
    centres : (n, 2) array
        Distinct points, as x and y.

    Attributes
    ----------
    triangles : (t, 3) array
        The whole Delaunay triangulation.
    pitch : float
        Its median edge.
    short : (t,) bool array
        The triangles that join neighbours: those with no edge over two pitches.
    """

    def __init__(self, centres: Array) -> None:
        self.n_cores = len(centres)
        self.triangles = _triangulate(centres)
        points = centres[:, 0] + 1j * centres[:, 1]
        start, end = self._ends(_distinct(self._side_keys(self.triangles)))
        self.pitch = float(np.median(np.abs(points[start] - points[end])))
        a, b, c = points[self.triangles.T]
        longest = np.maximum(np.maximum(np.abs(a - b), np.abs(b - c)), np.abs(c - a))
        self.short: Mask = longest <= LONGEST_EDGE * self.pitch

    @cached_property
    def edges(self) -> Array:
        """Each pair of neighbours once, as an (e, 2) array."""
        return np.column_stack(self._ends(self._edge_uses[0]))

    @cached_property
    def degrees(self) -> Array:
        """The number of neighbours of each core."""
        return np.bincount(self.edges.ravel(), minlength=self.n_cores)

    @cached_property
    def rim(self) -> Mask:
        """The cores that triangles do not surround, at the outline or beside a hole."""
        rim: Mask = self.degrees == 0
        rim[self.edges[self._edge_uses[1] == 1]] = True
        return rim

    def interior(self, steps: int = 1) -> Mask:
        """Mark the cores that lie at least `steps` edges from the rim."""
        near = self.rim.copy()
        for _ in range(min(steps - 1, self.n_cores)):
            near[self.edges[near[self.edges].any(axis=1)]] = True
        return ~near

    def rings(self, cores: Array, steps: int) -> tuple[Array, Array]:
        """Pair each of `cores` with every core that is exactly `steps` edges from it.

        Returns
        -------
        owners, members : arrays
            For each pair, a position in `cores` (ascending) and the other core.
        """
        ring = np.arange(len(cores)) * self.n_cores + cores
        inner = ring
        for _ in range(steps):
            reached = self._step(ring)
            ring, inner = reached[~_among(reached, ring) & ~_among(reached, inner)], ring
        return self._ends(ring)

    def _step(self, pairs: Array) -> Array:
        """Replace the second core of each pair by all of its neighbours."""
        owners, members = self._ends(pairs)
        counts = self.degrees[members]
        first = (np.cumsum(self.degrees) - self.degrees)[members]
        places = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return _distinct(np.repeat(owners, counts) * self.n_cores + self._neighbours[places])

    @cached_property
    def _neighbours(self) -> Array:
        """The neighbours of core 0, then those of core 1, and so on."""
        start, end = self.edges.T
        pairs = np.concatenate([start * self.n_cores + end, end * self.n_cores + start])
        return self._ends(np.sort(pairs))[1]

    @cached_property
    def _edge_uses(self) -> tuple[Array, Array]:
        return np.unique(self._side_keys(self.triangles[self.short]), return_counts=True)

    def _side_keys(self, triangles: Array) -> Array:
        following = np.roll(triangles, 1, axis=1)
        keys: Array = np.minimum(triangles, following) * self.n_cores
        return np.ravel(keys + np.maximum(triangles, following))

    def _ends(self, keys: Array) -> tuple[Array, Array]:
        first = keys // self.n_cores
        return first, keys - first * self.n_cores


def _distinct(keys: Array) -> Array:
    """Do as `np.unique`, whose hash table is several times slower on these keys."""
    keys = np.sort(keys)
    kept: Array = keys[np.diff(keys, prepend=-1) != 0]
    return kept


def _among(keys: Array, ordered: Array) -> Mask:
    found: Mask = ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys
    return found


def _triangulate(centres: Array) -> Array:
    """Triangulate with OpenCV, which needs a fraction of Qhull's time and no SciPy."""
    low, high = centres.min(axis=0), centres.max(axis=0)
    # Adding zero turns -0.0 into 0.0, so that equal points have equal bits.
    points = ((centres - (low + high) / 2) * (_SPAN / (high - low).max())).astype(np.float32) + 0
    subdivision = cv2.Subdiv2D((-_FRAME, -_FRAME, 2 * _FRAME, 2 * _FRAME))
    try:
        subdivision.insert(points[_insertion_order(points)])
    except cv2.error as error:
        raise InputError(_NO_AREA) from error
    corners = np.asarray(subdivision.getTriangleList(), np.float32).ravel().view(np.int64)
    if not corners.size or np.linalg.matrix_rank(np.cov(centres.T), rtol=1e-10) < 2:
        raise InputError(_NO_AREA)
    keys = points.ravel().view(np.int64)
    order = np.argsort(keys)
    triangles: Array = order[np.searchsorted(keys[order], corners)]
    return triangles.reshape(-1, 3)


def _insertion_order(points: Array) -> Array:
    """Order points from coarse to fine, snaking within each round, so that few edges flip."""
    rounds = np.random.default_rng(0).geometric(7 / 8, len(points))
    spacing = _SPAN / np.sqrt(np.bincount(rounds)[rounds])
    bands = np.floor(points[:, 1] / (2 * spacing))
    return np.argsort(
        (bands - rounds * _SPAN * 16) * 2 * _SPAN + points[:, 0] * (-1) ** (bands % 2)
    )
