"""Measures of the grey-level co-occurrence matrix."""

import math

import numpy as np

from endosift._jit import fast_kernel, kernel
from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.features.frame import check_count, masked_frame, quantise

MEASURES = ("contrast", "energy", "homogeneity", "entropy", "maximum", "mean", "deviation")

_CHUNK = 1024
# Pixels outside the mask get spare levels: several, so that their pairs do not wait on one count.
_SPARE = 8
_BITS = np.arange(512) * np.log2(np.arange(512).clip(1))


def glcm(image: Array, distance: int = 3, levels: int = 32, mask: Mask | None = None) -> Array:
    """Describe a texture by how often pairs of grey levels occur (Leonovych et al.).

    The symmetric matrices of the offsets (d, 0), (d, d), (0, d) and (-d, d) are averaged, and
    the average is scaled to sum to 1.

    Parameters
    ----------
    image : (height, width) array
        A uint8 value v has the level ``v * levels // 256``. Any other type is cut into equal
        steps from its least to its greatest value inside the mask.
    distance : int
        The offset d, in pixels.
    levels : int
        The number of grey levels, from 2 to 256.
    mask : (height, width) bool array, optional
        Only pairs with both pixels inside count.

    Returns
    -------
    (7,) float64 array
        Contrast, energy (the sum of squares), homogeneity, entropy in bits, maximum
        probability, mean and standard deviation, as named in `MEASURES`.

    Examples
    --------
    >>> glcm(np.full((8, 8), 80, np.uint8)).tolist()
    [0.0, 1.0, 1.0, 0.0, 1.0, 10.0, 0.0]
    """
    distance, levels = check_count("distance", distance, 1), check_count("levels", levels, 2, 256)
    frame = masked_frame(image, mask)
    counts = _pair_counts(quantise(frame, levels), frame.mask, distance, levels)
    if not counts.any():
        raise InputError(
            f"No two pixels of the field lie {distance} px apart. Use a smaller distance."
        )
    return _measures(counts, levels)


def _pair_counts(grey: Array, mask: Mask, distance: int, levels: int) -> Array:
    """Count each unordered pair of levels, in the rows of a lower triangle.

    The frame is walked as one line, with extra columns that keep pairs from wrapping round.
    """
    height, width = grey.shape
    distance = min(distance, max(height, width))
    stride = width + distance
    line = np.empty((height + distance + _CHUNK // stride + 2, stride), np.uint16)
    line[:] = levels + np.arange(stride, dtype=np.uint16) % _SPARE
    shifts = distance * np.array([1, stride + 1, stride, stride - 1])
    counts = np.zeros(_triangle(levels + _SPARE), np.int32)
    _copy_inside(grey, mask, line)
    _count_pairs(line.ravel(), height * stride, shifts, np.empty(_CHUNK, np.uint16), counts)
    return counts[: _triangle(levels)]


def _triangle(n_rows: int) -> int:
    return n_rows * (n_rows + 1) // 2


@kernel
def _copy_inside(grey: Array, mask: Mask, line: Array) -> None:
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            level, spare = grey[y, x], line[y, x]
            line[y, x] = level if mask[y, x] else spare


@kernel
def _count_pairs(line: Array, size: int, shifts: Array, cells: Array, counts: Array) -> None:
    for start in range(0, size, _CHUNK):
        for offset in range(len(shifts)):
            first, second = line[start:], line[start + shifts[offset] :]
            for i in range(_CHUNK):
                low, high = min(first[i], second[i]), max(first[i], second[i])
                # This is high * (high + 1) / 2, with no step that overflows 16 bits.
                cells[i] = np.uint16(high - (high >> 1)) * np.uint16(high | 1) + low
            for i in range(_CHUNK):
                counts[cells[i]] += 1


def _measures(counts: Array, levels: int) -> Array:
    """Measure the symmetric matrix, where a pair fills two cells, or one diagonal cell twice."""
    rows, high = np.empty((6, levels)), np.arange(levels)
    _sum_rows(counts, rows)
    pairs, gaps, squared_gaps, closeness, squares, bits = rows
    n, diagonal = pairs.sum(), counts[high * (high + 3) // 2].astype(np.float64)
    mean = (pairs @ high - gaps.sum() / 2) / n
    variance = (pairs @ (high - mean) ** 2 - gaps @ (high - mean) + squared_gaps.sum() / 2) / n
    contrast, homogeneity = squared_gaps.sum() / n, closeness.sum() / n
    energy = (squares.sum() + diagonal @ diagonal) / (2 * n * n)
    # Rounding leaves a flat frame with an entropy of exactly 0.
    entropy = abs(round(math.log2(2 * n) - (bits.sum() + diagonal.sum()) / n, 12))
    maximum = max(counts.max() / 2, diagonal.max()) / n
    return np.array([contrast, energy, homogeneity, entropy, maximum, mean, math.sqrt(variance)])


@fast_kernel
def _sum_rows(counts: Array, sums: Array) -> None:
    for high in range(sums.shape[1]):
        row = counts[high * (high + 1) // 2 :]
        pairs = gaps = squared_gaps = closeness = squares = bits = 0.0
        for low in range(high + 1):
            count, gap = float(row[low]), float(np.int32(high - low))
            pairs += count
            gaps += count * gap
            squared_gaps += count * gap * gap
            closeness += count / (1 + gap * gap)
            squares += count * count
        for low in range(high + 1):
            n = row[low]
            bits += _BITS[np.uint32(n)] if n < _BITS.size else n * math.log2(n)
        for i, total in enumerate((pairs, gaps, squared_gaps, closeness, squares, bits)):
            sums[i, high] = total
