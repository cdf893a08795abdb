"""The single-frame sign of motion: bands of rows in which everything runs one way."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.geometry.thumbnail import Thumbnail, ThumbnailGrid

_BLOCK = 8
_BAND = 5
_FAINT = 0.1


class Streaks(NamedTuple):
    """How far the gradients in bands of rows line up, from 0 to 1.

    Attributes
    ----------
    mean, most
        Over the bands, each about a third of the field high.
    power
        The mean squared gradient.
    """

    mean: float
    most: float
    power: float


def streaks(image: Array, grid: ThumbnailGrid) -> Streaks:
    """Measure the streaks of a band-passed thumbnail, at its own size or half that.

    A scanning probe draws a whole row at one velocity, so motion turns everything in a band the
    same way, while tissue that is oriented here and there mostly cancels along it. Each small
    block has one vote, so that one strong edge does not decide.
    """
    inner, coverage, side = _blocks(grid, image.shape != grid.mask.shape)
    tensors = _structure_tensors(image, inner, len(coverage), coverage.shape[1], side)
    return Streaks(*_alignment(tensors, coverage))


def skewness(small: Thumbnail) -> float:
    """The skewness of the fine detail: above 0 for thin bright lines, such as cell walls."""
    return _clipped_skewness(small.fine.ravel(), _blocks(small.grid, False)[0].ravel())


@lru_cache(maxsize=16)
def _blocks(grid: ThumbnailGrid, coarse: bool) -> tuple[Array, Array, int]:
    """Where a gradient does not touch the rim, the share of that in each block, and their side."""
    mask = grid.coarse_mask if coarse else grid.mask.astype(np.float32)
    inner = cv2.erode(mask, np.ones((3, 3), np.uint8), iterations=1 if coarse else 4, borderValue=0)
    n_rows, n_columns = (max(n // _BLOCK, 1) for n in grid.mask.shape)
    side = max(min(len(mask) // n_rows, mask.shape[1] // n_columns), 1)
    whole = inner[: n_rows * side, : n_columns * side]
    return inner, cv2.resize(whole, (n_columns, n_rows), interpolation=cv2.INTER_AREA) + 1e-6, side


@fast_kernel
def _structure_tensors(image: Array, inner: Array, n_rows: int, n_columns: int, side: int) -> Array:
    """The means of dx^2, dy^2 and dx dy over each block, from Scharr's gradients."""
    height, width = image.shape
    tensors = np.zeros((3, n_rows, n_columns), np.float32)
    xx, yy, xy = (
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
    )
    outer, middle = np.float32(3 / 32), np.float32(10 / 32)
    for row in range(n_rows):
        for y in range(max(row * side, 1), min((row + 1) * side, height - 1)):
            above, level, below, inside = image[y - 1], image[y], image[y + 1], inner[y]
            for x in range(width - 2):
                falling, rising = below[x + 2] - above[x], above[x + 2] - below[x]
                dx = outer * (falling + rising) + middle * (level[x + 2] - level[x])
                dy = outer * (falling - rising) + middle * (below[x + 1] - above[x + 1])
                xx[x + 1] += dx * dx * inside[x + 1]
                yy[x + 1] += dy * dy * inside[x + 1]
                xy[x + 1] += dx * dy * inside[x + 1]
        for column in range(n_columns):
            a = b = c = np.float32(0)
            for x in range(column * side, (column + 1) * side):
                a, b, c = a + xx[x], b + yy[x], c + xy[x]
                xx[x] = yy[x] = xy[x] = 0
            tensors[0, row, column] = a / side**2
            tensors[1, row, column] = b / side**2
            tensors[2, row, column] = c / side**2
    return tensors


@fast_kernel
def _alignment(tensors: Array, coverage: Array) -> tuple[float, float, float]:
    n_rows, n_columns = coverage.shape
    mean_power = (tensors[0].sum() + tensors[1].sum()) / coverage.sum()
    n_bands = max(n_rows - _BAND + 1, 1)
    directions, areas = np.zeros(n_bands, np.complex128), np.zeros(n_bands)
    for row in range(n_rows):
        direction, area = 0j, 0.0
        for x in range(n_columns):
            xx, yy, share = tensors[0, row, x], tensors[1, row, x], coverage[row, x]
            vote = share / (xx + yy + _FAINT * mean_power * share + 1e-12)
            direction += complex(vote * (xx - yy), vote * 2 * tensors[2, row, x])
            area += share
        for band in range(max(row - _BAND + 1, 0), min(row + 1, n_bands)):
            directions[band] += direction
            areas[band] += area
    total_area, aligned, most = areas.sum(), 0.0, 0.0
    for band in range(n_bands):
        aligned += abs(directions[band])
        most = max(most, abs(directions[band]) / (areas[band] + 0.05 * total_area / n_bands))
    return aligned / total_area, most, float(mean_power)


@fast_kernel
def _clipped_skewness(values: Array, weights: Array) -> float:
    """The mean cube of the standardised values, each cut off at three deviations."""
    area, total, power, cubes = np.float32(1e-6), np.float32(0), np.float32(0), np.float32(0)
    for i in range(len(values)):
        area += weights[i]
        total += weights[i] * values[i]
        power += weights[i] * values[i] * values[i]
    mean, limit = total / area, np.float32(3)
    scale = np.float32(1 / np.sqrt(max(float(power / area - mean * mean), 0.0) + 1e-12))
    for i in range(len(values)):
        value = (values[i] - mean) * scale
        value = limit if value > limit else -limit if value < -limit else value
        cubes += weights[i] * value * value * value
    return float(cubes / area)
