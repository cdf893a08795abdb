"""Single-frame signs of noise, none of which depends on a frame's size or depth."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.geometry.thumbnail import Thumbnail, ThumbnailGrid
from endosift.geometry.view import View

_DOWN = (2, 3, 6, 12)
_ACROSS = 12
_NEAR_TOP = 0.04
_FULL_SCALES = (1, 255, 4095, 65535)


class Exposure(NamedTuple):
    """How a frame uses its range, before any stretch.

    Attributes
    ----------
    n_levels
        The number of distinct values between its 0.5 and 99.5 percentiles.
    clipped
        The share of the field that is piled up at the brightest value.
    brightness
        Its median, as a share of the least of 1, 8, 12 and 16 bits' range that holds it.
    """

    n_levels: int
    clipped: float
    brightness: float


def exposure(view: View) -> Exposure:
    """Measure a frame's use of its range."""
    levels, (low, high) = view.levels, view.limits
    if view.bundle is not None and view.bundle.response is not None:
        # The camera clips before the cores' gains are evened out.
        levels = np.sort(view.sample / np.maximum(view.bundle.response.gain, 1e-6))
        low, high = 0.0, float(levels[int(0.995 * levels.size)])
    marks = np.array([low, high - _NEAR_TOP * (high - low), high], np.float32)
    start, top, end = levels.searchsorted(marks)
    n_levels = 1 + np.count_nonzero(levels[start:end] != levels[start + 1 : end + 1])
    scales = _FULL_SCALES if view.values is not None else _scales_of(view.pixels.dtype)
    full_scale = next((scale for scale in scales if high <= scale), high)
    median = float(levels[levels.size // 2])
    return Exposure(int(n_levels), float(1 - top / levels.size), median / full_scale)


def structure(small: Thumbnail) -> Array:
    """How much more two points differ as they move apart: three log ratios of a variogram.

    Grain is independent from core to core, so past two pitches distance adds nothing and all three
    are near 0. In tissue the difference keeps growing. The steps are from 2 to 3, 6 and 12
    pitches. The short ones run down the columns, across the scan lines, along which even noise can
    be smooth; the long one takes the larger direction, so that vertical streaks are not noise.
    """
    flat = small.image.ravel()
    powers = [_mean_square_step(flat, *pairs) + 1e-6 for pairs in _pairs(small.grid)]
    down = [*powers[:-2], max(powers[-2:])]
    # A pattern that repeats, such as mains hum, is no structure: only lasting growth counts.
    lasting = [min(down[step:]) for step in range(len(down))]
    return np.array([math.log(far / near) for near, far in pairwise(lasting)])


@fast_kernel
def _mean_square_step(flat: Array, offset: int, pairs: Array, count: int) -> float:
    total, further = np.float32(0), flat[offset:]
    for i in range(len(pairs)):
        step = further[i] - flat[i]
        total += step * step * np.float32(pairs[i])
    return float(total) / count


def _scales_of(dtype: np.dtype) -> tuple[int, ...]:
    return _FULL_SCALES if dtype.kind == "f" else _FULL_SCALES[dtype.itemsize :]


@lru_cache(maxsize=8)
def _pairs(grid: ThumbnailGrid) -> list[tuple[int, Array, int]]:
    """For each step: its offset in the flat thumbnail, the pairs inside the mask, their number."""
    height, width = grid.mask.shape
    steps = [(min(round(n * grid.grain), height // 2), 0) for n in _DOWN]
    steps.append((0, min(round(_ACROSS * grid.grain), width // 2)))
    found = []
    for dy, dx in steps:
        pairs = np.zeros((height, width), np.uint8)
        pairs[: height - dy, : width - dx] = grid.mask[dy:, dx:]
        pairs &= grid.mask
        offset = dy * width + dx
        found.append((offset, pairs.ravel()[:-offset], max(cv2.countNonZero(pairs), 1)))
    return found
