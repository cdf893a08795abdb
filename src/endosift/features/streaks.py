"""The single-frame sign of motion: bands of rows in which everything runs one way."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.thumbnail import ThumbnailGrid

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
    inner, coverage = _blocks(grid, image.shape != grid.mask.shape)
    dx, dy = (cv2.Scharr(image, -1, *axis, scale=1 / 32) * inner for axis in ((1, 0), (0, 1)))
    xx, yy, xy = (_means(product, coverage.shape) for product in (dx * dx, dy * dy, dx * dy))
    power = xx + yy
    mean_power = float(power.sum() / coverage.sum())
    votes = coverage / (power + _FAINT * mean_power * coverage + 1e-12)
    rows = np.stack([np.vecdot(xx - yy, votes), np.vecdot(xy, votes) * 2, coverage.sum(axis=1)])
    cosine, sine, area = rows @ _bands(len(coverage))
    aligned = np.hypot(cosine, sine)
    most = (aligned / (area + 0.05 * area.sum() / len(area))).max()
    return Streaks(float(aligned.sum() / area.sum()), float(most), mean_power)


@lru_cache(maxsize=8)
def _blocks(grid: ThumbnailGrid, coarse: bool) -> tuple[Array, Array]:
    """Where a gradient does not touch the rim, and the share of each block where that holds."""
    mask = grid.coarse_mask if coarse else grid.mask.astype(np.float32)
    inner = cv2.erode(mask, np.ones((3, 3), np.uint8), iterations=1 if coarse else 4, borderValue=0)
    shape = tuple(n // _BLOCK for n in grid.mask.shape)
    return inner, _means(inner, shape) + 1e-6


@lru_cache(maxsize=8)
def _bands(n_rows: int) -> Array:
    """A matrix that sums each run of `_BAND` rows of blocks."""
    below = np.arange(n_rows)[:, None] - np.arange(max(n_rows - _BAND + 1, 1))
    return np.asarray((below >= 0) & (below < _BAND), np.float32)


def _means(image: Array, shape: tuple[int, ...]) -> Array:
    # Whole blocks take OpenCV's fast path.
    side = min(image.shape[0] // shape[0], image.shape[1] // shape[1])
    whole = image[: shape[0] * side, : shape[1] * side]
    return cv2.resize(whole, shape[::-1], interpolation=cv2.INTER_AREA)
