"""Rotation-invariant uniform local binary patterns."""

import math
from functools import lru_cache

import numpy as np

from endosift._jit import inlined, kernel
from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.features.frame import EPSILON, MaskedFrame, check_count, masked_frame
from endosift.features.histogram import histogram
from endosift.features.patches import cut_patches, unit_rows, usable_patches

_CHUNK = 512
_TIE = np.float32(1 - 3 * EPSILON)

# One int32 tracks a pixel round its ring. From the lowest bit up it holds the changes between
# 0 and 1 (their parity is the latest bit), the ones, the first bit, and whether it met a NaN.
_FIELD = 0xFFF
_ONES, _FIRST, _OUTSIDE = 12, 24, 25


def lbp(image: Array, n_points: int = 24, radius: float = 3, mask: Mask | None = None) -> Array:
    """Describe a texture by its histogram of local binary patterns (Leonovych et al.).

    Each pixel is compared with bilinear samples on a ring around it. A sample that is as bright
    as the pixel, to within rounding, or brighter, is a 1.

    Parameters
    ----------
    image : (height, width) array
        Grey values of any depth. Gain and offset do not matter.
    n_points : int
        The number of samples, usually 8 times the radius.
    radius : float
        The ring's radius in pixels, usually about the core pitch.
    mask : (height, width) bool array, optional
        Only pixels that lie inside with their whole ring count.

    Returns
    -------
    (n_points + 2,) float64 array
        Shares that sum to 1. Bin k holds the rings whose k ones form a single arc, and the last
        bin holds all other rings.

    Examples
    --------
    >>> lbp(np.zeros((5, 5)), n_points=4, radius=1).tolist()
    [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]
    """
    n_points = check_count("n_points", n_points, 1, _FIELD)
    frame = masked_frame(image, mask)
    if not 0 < radius < min(frame.pixels.shape) / 2:
        raise InputError(
            f"radius is {radius!r}, and the image has shape {frame.pixels.shape}. "
            "Give a radius above 0 whose ring fits the image."
        )
    counts = histogram(_patterns(frame, n_points, float(radius)), n_points + 3)[:-1]
    if not counts.any():
        raise InputError(f"No ring of radius {radius} fits the field. Use a smaller radius.")
    shares: Array = counts / counts.sum()
    return shares


def dense_lbp(image: Array, patch: int = 20, step: int = 10, mask: Mask | None = None) -> Array:
    """Describe each patch by histograms of local binary patterns.

    A descriptor is the square root of the counts, for 8 points at radii of 1, 2 and 3
    pixels.

    Parameters
    ----------
    image : (height, width) array
        Grey values of any depth.
    patch, step : int
        The side of a patch and the spacing of the grid, in pixels, from the top left corner.
    mask : (height, width) bool array, optional
        Patches that leave it are skipped, as flat patches are.

    Returns
    -------
    (n, 30) float32 array
        Descriptors of unit length.
    """
    frame = masked_frame(image, mask)
    usable = usable_patches(frame, patch, step)
    counts = np.zeros((3, np.count_nonzero(usable), 11), np.int32)
    for radius, table in enumerate(counts, 1):
        patterns = _patterns(frame, 8, float(radius))[:, : frame.pixels.shape[1]]
        _count_rows(cut_patches(patterns, usable, patch, step).reshape(-1, patch**2), table)
    return unit_rows(np.sqrt(np.hstack(list(counts[:, :, :-1]))))


def _patterns(frame: MaskedFrame, n_points: int, radius: float) -> Array:
    """Return each pixel's bin, or ``n_points + 2`` where the ring leaves the mask.

    The frame is walked as one line. NaN stands for all that lies outside the mask, and in extra
    columns keeps rings from wrapping round the edge. The result has those columns too.
    """
    height, width = frame.pixels.shape
    margin = math.ceil(radius)
    stride = width + margin
    size, lead = height * stride, margin * (stride + 1)
    line = np.full(size + 2 * lead + _CHUNK, np.nan, np.float32)
    values = line[lead : lead + size].reshape(height, stride)
    _copy_inside(frame.pixels, frame.mask, frame.low, frame.scale, values)
    rows, columns, weights = _ring(n_points, radius)
    bins = np.empty((-(-size // _CHUNK), _CHUNK), np.uint16)
    slack = frame.rounding * frame.scale
    starts = lead + rows * stride + columns
    _code_line(line, lead, starts, weights, slack, np.empty(_CHUNK, np.int32), bins)
    return bins.ravel()[:size].reshape(height, stride)


@lru_cache(maxsize=32)
def _ring(n_points: int, radius: float) -> tuple[Array, Array, Array]:
    """Return the rows, columns and weights of the four pixels behind each sample."""
    angles = 2 * np.pi * np.arange(n_points)[:, None] / n_points
    y, x = np.round(-radius * np.sin(angles), 9), np.round(radius * np.cos(angles), 9)
    lower, right = np.array([False, False, True, True]), np.array([False, True, False, True])
    weights = np.where(lower, y % 1, 1 - y % 1) * np.where(right, x % 1, 1 - x % 1)
    rows = np.where(lower, np.ceil(y), np.floor(y))
    columns = np.where(right, np.ceil(x), np.floor(x))
    return rows.astype(np.intp), columns.astype(np.intp), weights.astype(np.float32)


@kernel
def _copy_inside(pixels: Array, mask: Mask, low: float, scale: float, values: Array) -> None:
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            value = np.float32((np.float64(pixels[y, x]) - low) * scale)
            values[y, x] = value if mask[y, x] else np.float32(np.nan)


@kernel
def _code_line(
    line: Array, lead: int, starts: Array, weights: Array, slack: float, states: Array, bins: Array
) -> None:
    n_points = len(starts)
    for chunk in range(len(bins)):
        here = line[chunk * _CHUNK :]
        states[:] = 0
        for point in range(n_points):
            gain = (1 << _ONES) + (1 << _FIRST if point == 0 else 0)
            _compare(here, lead, starts[point], weights[point], slack, gain, states)
        for i in range(_CHUNK):
            state = states[i]
            changes = np.int32((state & _FIELD) - (state >> _FIRST & 1))
            pattern = np.int32(state >> _ONES & _FIELD if changes <= 2 else n_points + 1)
            bins[chunk, i] = np.int32(n_points + 2) if state >> _OUTSIDE else pattern


@inlined
def _compare(
    line: Array, lead: int, starts: Array, weights: Array, slack: float, gain: int, states: Array
) -> None:
    centres = line[lead:]
    a, b, c, d = line[starts[0] :], line[starts[1] :], line[starts[2] :], line[starts[3] :]
    wa, wb, wc, wd = weights[0], weights[1], weights[2], weights[3]
    for i in range(_CHUNK):
        sample = wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
        floor = centres[i] * _TIE - np.float32(slack)
        state = states[i]
        state = np.int32((state | 1) + gain) if sample >= floor else np.int32((state + 1) & ~1)
        states[i] = state | (1 << _OUTSIDE if (sample != sample) | (floor != floor) else 0)


@kernel
def _count_rows(patterns: Array, counts: Array) -> None:
    for row in range(patterns.shape[0]):
        for i in range(patterns.shape[1]):
            counts[row, patterns[row, i]] += 1
