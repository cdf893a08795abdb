"""Finding thin bright strands, such as elastin and nerves, under heavy grain.

They barely change the grain's variogram. But they stay bright along a line, and they move with the
tissue from frame to frame. Grain does neither. Each score is near 0 for grain, give or take 0.75.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel, inlined
from endosift._types import Array
from endosift.geometry.matching import matcher_for
from endosift.geometry.thumbnail import ThumbnailGrid, thumbnail
from endosift.geometry.view import View

_N_DIRECTIONS = 16
_PIECE = 5
_MARGIN = _PIECE**2 // 2 + 2
_BACKGROUND_SIGMA = 4.0
_CLIP = 2.5
_RIM = np.ones((7, 7), np.uint8)
_SCRATCH = 2.5  # In mean absolute deviations.
_PER_SPECK = 2.0
_BEST_BY_CHANCE = 4.0


class _Strands(NamedTuple):
    band: Array
    score: float
    ridges: Array


def strand_score(view: View) -> float:
    """How far a frame's bright points lie along lines, about a fifth of the field long."""
    return view.derived(_strands).score


def resting_score(view: View, other: View) -> float:
    """The same for the sum of two frames of a resting probe, less what the other brings alone."""
    ours, theirs = view.derived(_strands), other.derived(_strands)
    # Equal grain is added, so the other's lines lose this much of their skewness.
    diluted = 2**-1.5 * max(theirs.score, 0)
    return _along_lines(ours.band + theirs.band, thumbnail(view).grid)[0] - 1.5 * diluted


def moving_score(view: View, other: View) -> float:
    """How far the lines of two frames coincide at some shift, in deviations of chance.

    No shift at all does not count, since the probe's own pattern coincides there.
    """
    matcher = matcher_for(thumbnail(view).grid)
    spectra = view.derived(_ridge_spectrum), other.derived(_ridge_spectrum)
    return matcher.prominence(*spectra) - _BEST_BY_CHANCE


def _strands(view: View) -> _Strands:
    small = thumbnail(view)
    # Shading that runs into the rim leaves a bright line along it.
    mask = cv2.erode(small.grid.mask.view(np.uint8), _RIM, borderValue=0)
    image = _without_scan_lines(_band_passed(small.image, small.grid)) * mask
    band: Array = np.clip(
        image / (cv2.meanStdDev(image, mask=mask)[1].item() + 1e-6), -_CLIP, _CLIP
    )
    band = cv2.GaussianBlur((band - cv2.mean(band, mask)[0]) * mask, (3, 3), 0.5)
    return _Strands(band, *_along_lines(band, small.grid))


def _band_passed(image: Array, grid: ThumbnailGrid) -> Array:
    """Take away a thumbnail's shading, and leave no bright halo beside a dark scratch."""
    for _ in range(2):
        detail = image - _background(image) * _per_weight(grid)
        floor = -_SCRATCH * cv2.norm(detail, cv2.NORM_L1) / grid.area
        image = image + np.maximum(floor - detail, 0)
    # Once would leave the curvature of broad shading, which is bright along lines too.
    for _ in range(2):
        image = image - _background(image) * _per_weight(grid)
    return image


def _without_scan_lines(image: Array) -> Array:
    """Weaken what runs along the rows, as broken scan lines do, to the level of the columns."""
    along, down = (cv2.blur(image, size) for size in ((_PIECE**2, 1), (1, _PIECE**2)))
    excess = max(1 - 1.2 * cv2.norm(down) / (cv2.norm(along) + 1e-9), 0)
    return np.asarray(image - excess * along)


def _ridge_spectrum(view: View) -> Array:
    grid, ridges = thumbnail(view).grid, view.derived(_strands).ridges
    ridges = (ridges - cv2.mean(ridges, grid.mask.view(np.uint8))[0]) * grid.mask
    halved = _without_scan_lines(cv2.pyrDown(ridges - cv2.GaussianBlur(ridges, (7, 7), 1.5)))
    return matcher_for(grid).spectrum(halved * grid.coarse_mask)


def _background(image: Array) -> Array:
    return cv2.GaussianBlur(image, (17, 17), _BACKGROUND_SIGMA, borderType=cv2.BORDER_CONSTANT)


@lru_cache(maxsize=8)
def _per_weight(grid: ThumbnailGrid) -> Array:
    return np.asarray(grid.mask / np.maximum(_background(grid.mask.astype(np.float32)), 1e-3))


def _along_lines(band: Array, grid: ThumbnailGrid) -> tuple[float, Array]:
    """The score of a band-passed thumbnail, and a map of the bright lines in it."""
    padded = cv2.copyMakeBorder(band, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_CONSTANT)
    ridges, (inside, offsets) = np.zeros_like(padded), _lines(grid)
    skewness = _line_skewness(padded.ravel(), inside, offsets, ridges.ravel())
    chance = 2.4 * _PIECE * np.sqrt(_N_DIRECTIONS / grid.area)
    # Dark specks leave bright halos in a band-passed image, and those do lie along lines.
    specks = min(cv2.mean(band * band * band)[0] / (cv2.mean(band * band)[0] ** 1.5 + 1e-12), 0)
    return float(skewness / chance + _PER_SPECK * specks), ridges[
        _MARGIN:-_MARGIN, _MARGIN:-_MARGIN
    ]


@lru_cache(maxsize=8)
def _lines(grid: ThumbnailGrid) -> tuple[Array, Array]:
    """The padded mask, and for each direction the flat offsets of pixels and of pieces along it."""
    inside = np.pad(grid.mask, _MARGIN).astype(np.float32)
    directions = np.exp(1j * np.pi * (np.arange(_N_DIRECTIONS) + 0.5) / _N_DIRECTIONS)
    directions /= np.maximum(abs(directions.real), abs(directions.imag))
    steps = np.outer([1, _PIECE], np.arange(_PIECE) - _PIECE // 2)
    places = np.round(directions[:, None, None] * steps)
    return inside.ravel(), (places.imag * inside.shape[1] + places.real).astype(np.intp)


@fast_kernel
def _line_skewness(pixels: Array, inside: Array, offsets: Array, ridges: Array) -> float:
    """Sum, over directions, the skewness of sums along lines that their five pieces lack alone.

    The pieces of a line are independent in any grain, however skewed, and so nothing is left.
    """
    near, far = np.abs(offsets[:, 0]).max(), np.abs(offsets[:, 1]).max()
    pieces, sums = np.zeros(len(pixels), np.float32), np.zeros(len(pixels), np.float32)
    start, n = near + far, len(pixels) - 2 * (near + far)
    weights, peaks, area, skewness = inside[start:], ridges[start:], inside.sum() + 1e-6, 0.0
    for direction in range(len(offsets)):
        steps, strides = _five(offsets[direction, 0], near), _five(offsets[direction, 1], far)
        for i in range(n + 2 * far):
            total = np.float32(0)
            for k in range(_PIECE):
                total += pixels[np.uintp(i) + steps[k]]
            pieces[i] = total
        squares, cubes = np.float32(1e-12), np.float32(0)
        for i in range(n):
            total = own = np.float32(0)
            for k in range(_PIECE):
                piece = weights[i] * pieces[np.uintp(i) + strides[k]]
                total, own = total + piece, own + piece * piece * piece
            sums[i] = total
            squares += total * total
            cubes += total * total * total - own
        scale = np.float32(np.sqrt(area / squares))
        skewness += cubes / area * float(scale) ** 3
        for i in range(n):
            excess = sums[i] * scale - np.float32(1)
            peaks[i] += excess * excess if excess > 0 else np.float32(0)
    return skewness


@inlined
def _five(at: Array, start: int) -> tuple[np.uintp, ...]:
    """Offsets from `start` as unsigned scalars, with which the loops above are vectorised."""
    a, b, c, d, e = at[0] + start, at[1] + start, at[2] + start, at[3] + start, at[4] + start
    return np.uintp(a), np.uintp(b), np.uintp(c), np.uintp(d), np.uintp(e)
