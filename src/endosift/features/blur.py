"""Signs that a frame is blurred: detail that ends early, and the round edge of a bubble."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.geometry.thumbnail import BLACK, SIDE, Thumbnail, ThumbnailGrid

_N_OCTAVES = 3
_GRAIN_SHARE = 0.45
_TRIM = 1.5

_CALM_MIDDLE = 0.7
_N_RAYS = 48
_DIRECTIONS = np.exp(2j * np.pi * np.arange(_N_RAYS) / _N_RAYS)
_FAN = 4
_SLOPE = np.array([[-1, -1, 0, 1, 1]], np.float32)
_NEAREST_EDGE = SIDE // 5
_ON_THE_EDGE = 2.5


class Octaves(NamedTuple):
    """The typical size of a frame's detail, at wavelengths near 4, 8 and 16% of the field."""

    fine: float
    middle: float
    broad: float

    @property
    def middle_detail(self) -> float:
        """What the middle octave holds beyond grain, as a share of the broad one's power.

        Defocus removes that octave and keeps the broad one. Grain arises behind the optics, so it
        survives, and the fine octave tells how much of it to take off.
        """
        return (self.middle**2 - _GRAIN_SHARE * self.fine**2) / self.broad**2


def octaves(small: Thumbnail) -> Octaves:
    """Measure the detail of a thumbnail's root at three scales."""
    image = small.halved_root
    sizes: list[float] = []
    for per_coverage, inner in _pyramid(small.grid):
        image = cv2.pyrDown(image) if sizes else image
        sizes.append(_typical_detail(image * per_coverage, inner) + 1e-6)
    return Octaves(*sizes)


def finest_detail(small: Thumbnail) -> float:
    """The octave above `Octaves.fine`, which holds much grain but little of even small cells."""
    inner = cv2.erode(small.grid.mask.astype(np.float32), np.ones((5, 5), np.uint8), borderValue=0)
    return _typical_detail(cv2.sqrt(small.image + BLACK), inner) + 1e-6


def bubble_edge(small: Thumbnail) -> float:
    """How much of a sharp round edge surrounds a calm area of half the field or more, up to 1.

    Rays from the middle each stop at their first strong edge, and a circle is fitted to those. A
    ray counts for it if it stops on the circle, and against it if it should have and did not.
    """
    if not _has_calm_middle(small):
        return 0.0
    radii, stopped, lengths = _first_edges(small)
    if stopped.sum() < _N_RAYS // 6:
        return 0.0
    circle = _fit_circle(radii, stopped)
    if np.pi * np.mean(np.minimum(circle, lengths + 3) ** 2) < 0.45 * small.grid.area:
        return 0.0
    on_it = stopped & (np.abs(radii - circle) < _ON_THE_EDGE)
    missed = ~on_it & ((circle < lengths - _ON_THE_EDGE) | (stopped & (radii < circle)))
    return float(on_it.mean() - 0.6 * missed.mean())


def _has_calm_middle(small: Thumbnail) -> bool:
    """Whether the middle has less detail than the rest, at a scale that grain hardly reaches."""
    detail = cv2.pyrDown(small.coarse)
    height, width = detail.shape
    middle = detail[height // 3 : height - height // 3, width // 3 : width - width // 3]
    power = cv2.norm(detail, cv2.NORM_L2SQR) / (small.grid.area / 16)
    return cv2.norm(middle, cv2.NORM_L2SQR) <= _CALM_MIDDLE * power * middle.size


def _first_edges(small: Thumbnail) -> tuple[Array, Array, Array]:
    """For each ray: the distance to its first strong edge, whether it has one, and its length."""
    places, inside = _rays(small.grid)
    along = cv2.remap(small.image, places, None, cv2.INTER_LINEAR)
    # Each ray is the mean of a narrow fan, which evens out grain but not an edge across it.
    along = cv2.sqrt(cv2.resize(along, inside.shape[::-1], interpolation=cv2.INTER_AREA) + 0.1)
    slopes = np.abs(cv2.filter2D(along, -1, _SLOPE)) * inside
    calm = np.median(slopes[:, SIDE // 8 : SIDE // 4])
    least = np.maximum(0.45 * slopes.max(axis=1, keepdims=True), 5 * calm + 1e-3)
    edges = (slopes > least)[:, _NEAREST_EDGE:]
    return edges.argmax(axis=1) + _NEAREST_EDGE, edges.any(axis=1), inside.sum(axis=1)


@lru_cache(maxsize=8)
def _rays(grid: ThumbnailGrid) -> tuple[Array, Array]:
    """The x and y of points along each ray's fan, and where a ray is clear of the rim."""
    height, width = grid.mask.shape
    fan = _DIRECTIONS[1] ** ((np.arange(_FAN) - (_FAN - 1) / 2) / _FAN)
    points = np.outer(np.outer(_DIRECTIONS, fan), np.arange(SIDE * 9 // 16))
    places = np.dstack([points.real + (width - 1) / 2, points.imag + (height - 1) / 2]).astype("f4")
    inside = cv2.remap(grid.mask.astype(np.float32), places, None, cv2.INTER_LINEAR)
    inside = inside.reshape(_N_RAYS, _FAN, -1).min(axis=1) > 0.99
    return places, cv2.erode(inside.view(np.uint8), np.ones_like(_SLOPE, np.uint8))


def _fit_circle(radii: Array, stopped: Array) -> Array:
    """The distance, along each ray, to the circle that most of the edges lie on."""
    points = radii * _DIRECTIONS
    design = np.column_stack([2 * points.real, 2 * points.imag, np.ones(len(points))])
    weights = stopped * radii**2.0
    for tolerance in (8, 4, 2, 2):
        weighted = design.T * weights
        x, y, rest = np.linalg.solve(weighted @ design + 1e-6 * np.eye(3), weighted @ radii**2)
        towards = x * _DIRECTIONS.real + y * _DIRECTIONS.imag
        circle: Array = towards + np.sqrt(np.maximum(towards**2 + rest, 0))
        weights = stopped / (1 + ((radii - circle) / tolerance) ** 2) ** 2
    return circle


@lru_cache(maxsize=8)
def _pyramid(grid: ThumbnailGrid) -> list[tuple[Array, Array]]:
    """For each octave: what undoes the darkening at the rim, and the pixels clear of the rim."""
    coverage: Array = grid.mask.astype(np.float32)
    levels = []
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for _ in range(_N_OCTAVES):
        coverage = cv2.pyrDown(coverage)
        inner = cv2.erode((coverage > 0.6).astype(np.float32), cross, iterations=2, borderValue=0)
        levels.append((1 / np.maximum(coverage, 1e-3), inner))
    return levels


@fast_kernel
def _typical_detail(image: Array, inner: Array) -> float:
    """The mean size of the Laplacian's Laplacian, with large values cut off as dirt's may be."""
    pixels, inside, w = image.ravel(), inner.ravel()[2 * image.shape[1] :], image.shape[1]
    n = max(len(pixels) - 4 * w, 0)
    laplacian, sizes = np.zeros(len(pixels), np.float32), np.zeros(len(pixels), np.float32)
    for source, target, count in ((pixels, laplacian, n + 2 * w), (laplacian, sizes, n)):
        left, middle, right, below = source[w - 1 :], source[w:], source[w + 1 :], source[2 * w :]
        for i in range(count if n else 0):
            target[i] = source[i] + left[i] + right[i] + below[i] - np.float32(4) * middle[i]
    limit, mean = np.float32(np.inf), np.float32(0)
    for _ in range(3):
        total, area = np.float32(0), np.float32(1e-6)
        for i in range(n):
            size = abs(sizes[i])
            total += inside[i] * (size if size < limit else limit)
            area += inside[i]
        mean = total / area
        limit = np.float32(_TRIM * mean)
    return float(mean)
