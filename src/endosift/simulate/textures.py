"""Random patterns from which scenes are painted."""

import cv2
import numpy as np

from endosift._types import Array

FIELD = 256
"""The diameter of the field of view on the canvas, in pixels."""
CANVAS = 3 * FIELD


def blank() -> Array:
    """An 8-bit canvas to draw on."""
    return np.zeros((CANVAS, CANVAS), np.uint8)


def blur(image: Array, sigma: float) -> Array:
    """A Gaussian blur, as float32; a wide one is computed on a coarser grid."""
    image = image.astype(np.float32, copy=False)
    if sigma < 4:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    coarse = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(coarse, (0, 0), sigma / 4), image.shape[::-1])


def clouds(rng: np.random.Generator, width: float, size: int = CANVAS) -> Array:
    """Smooth noise of unit variance, whose blobs are about `width` pixels across."""
    n = max(int(1.5 * size / width), 4)
    coarse = blur(rng.standard_normal((n, n), np.float32), 0.8) * 2.8
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def step(values: Array, softness: float) -> Array:
    """Rise smoothly from 0 to 1 as `values` cross zero."""
    return np.asarray(0.5 + 0.5 * np.tanh(values / float(softness)))


def scatter(rng: np.random.Generator, spacing: float, jitter: float) -> Array:
    """Integer (x, y) points that cover the canvas about `spacing` apart."""
    y, x = np.mgrid[0 : CANVAS / spacing / 0.87, 0 : CANVAS / spacing]
    points = np.stack([x + y % 2 / 2, 0.87 * y], axis=-1).reshape(-1, 2)
    points += rng.normal(0, jitter, points.shape)
    return np.unique(np.clip(points * spacing, 0, CANVAS - 1).astype(np.int32), axis=0)


def nearest(points: Array) -> tuple[Array, Array]:
    """For each pixel, the distance to the nearest of the integer `points` and its index."""
    seeds = blank() + np.uint8(1)
    seeds[points[:, 1], points[:, 0]] = 0
    distance, labels = cv2.distanceTransformWithLabels(
        seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    cells: Array = labels
    index = np.zeros(len(points) + 1, np.int32)
    index[cells[points[:, 1], points[:, 0]]] = np.arange(len(points))
    return distance, index[cells]


def borders(cells: Array) -> Array:
    """1 where a pixel's cell differs from a neighbour's."""
    return np.asarray((cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1)), np.float32)


def pixel_grid() -> tuple[Array, Array]:
    """The x of each column, as a row, and the y of each row, as a column."""
    steps = np.arange(CANVAS, dtype=np.float32)
    return steps[None, :], steps[:, None]


def look_up(image: Array, x: Array, y: Array) -> Array:
    """Bilinear samples of an image that is mirrored at its edges."""
    x, y = x.astype(np.float32, copy=False), y.astype(np.float32, copy=False)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)


def elongate(image: Array, ratio: float) -> Array:
    """Stretch the left part of an image over its whole width."""
    return cv2.resize(image[:, : round(CANVAS / ratio)], (CANVAS, CANVAS))


def warp(rng: np.random.Generator, image: Array, width: float, strain: float) -> Array:
    """Bend an image smoothly, over about `width` pixels."""
    x, y = pixel_grid()
    reach = strain * width
    return look_up(image, x + reach * clouds(rng, width), y + reach * clouds(rng, width))


def strands(
    rng: np.random.Generator, count: int, widths: tuple[int, int], curl: float, length: float
) -> Array:
    """Wandering lines of varied width, with brightness from 0 to 1."""
    canvas = blank()
    for brightness in np.sort(rng.integers(70, 256, count)):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, curl), curl, 24))
        steps = np.stack([np.cos(heading), np.sin(heading)], axis=1) * length / 24
        path = np.cumsum(steps, axis=0)
        path += rng.uniform(0, CANVAS, 2) - path.mean(axis=0)
        width = int(rng.integers(widths[0], widths[1] + 1))
        cv2.polylines(canvas, [(8 * path).astype(np.int32)], False, int(brightness), width, shift=3)
    return blur(canvas, 0.9) / 255


def spots(rng: np.random.Generator, points: Array, radius: float) -> Array:
    """An ellipse of about this radius on each point, with brightness from 0 to 1."""
    canvas = blank()
    axes = np.ceil(radius * rng.lognormal(0, 0.22, (len(points), 2))).astype(int).tolist()
    looks = rng.integers((0, 130), (180, 256), (len(points), 2)).tolist()
    for centre, half, (angle, brightness) in zip(points.tolist(), axes, looks, strict=True):
        cv2.ellipse(canvas, centre, half, angle, 0, 360, brightness, -1)
    return blur(canvas, 1.0) / 255
