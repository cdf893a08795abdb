"""Measures of the grey-level co-occurrence matrix."""

import math

import numpy as np

from endosift._jit import fast_kernel, kernel
from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.features.frame import check_count, masked_frame, quantise

MEASURES = ("contrast", "energy", "homogeneity", "entropy", "maximum", "mean", "deviation")

_CHUNK = 2048
# Pairs that leave the mask are counted in spare cells: several, so that none is waited for.
_SPARE = 16


def glcm(image: Array, distance: int = 3, levels: int = 32, mask: Mask | None = None) -> Array:
    """Describe a texture by how often pairs of grey levels occur (Leonovych et al.).

    The symmetric matrices of the offsets (d, 0), (d, d), (0, d) and (-d, d) are each scaled to
    sum to 1, then averaged.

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
    shares = _pair_shares(quantise(frame, levels), frame.mask, distance, levels)
    return np.array(_measures(shares, levels))


def _pair_shares(grey: Array, mask: Mask, distance: int, levels: int) -> Array:
    """Return the share of each unordered pair of levels, as the rows of a lower triangle."""
    width = grey.shape[1]
    shares = np.zeros(levels * (levels + 1) // 2)
    counts = np.empty(shares.size + _SPARE, np.uint32)
    cells = np.empty(_CHUNK, np.uint16)
    n_offsets = 0
    for dx, dy in ((distance, 0), (distance, distance), (0, distance), (-distance, distance)):
        shift = dy * width + dx
        if abs(dx) >= width or shift >= grey.size:
            continue
        # The frame is walked as one line, less the pairs that would wrap round its edge.
        starts = mask.copy()
        starts[:, slice(width - dx, None) if dx >= 0 else slice(-dx)] = False
        paired = starts.ravel()[:-shift] & mask.ravel()[shift:]
        if n_pairs := np.count_nonzero(paired):
            counts.fill(0)
            _count_pairs(grey.ravel(), grey.ravel()[shift:], paired, cells, counts)
            _add_shares(counts, n_pairs, shares)
            n_offsets += 1
    if not n_offsets:
        raise InputError(
            f"No two pixels of the field lie {distance} px apart. Use a smaller distance."
        )
    shares *= 1 / n_offsets
    return shares


@kernel
def _count_pairs(first: Array, second: Array, paired: Mask, cells: Array, counts: Array) -> None:
    spare = counts.size - _SPARE
    for start in range(0, paired.size, _CHUNK):
        left, right, valid = first[start:], second[start:], paired[start : start + _CHUNK]
        for i in range(valid.size):
            low, high = np.uint16(min(left[i], right[i])), np.uint16(max(left[i], right[i]))
            cell = np.uint16(high * high + high) // np.uint16(2) + low
            cells[i] = np.uint16(cell) if valid[i] else np.uint16(spare + (i & (_SPARE - 1)))
        for i in range(valid.size):
            counts[cells[i]] += np.uint32(1)


@kernel
def _add_shares(counts: Array, n_pairs: int, shares: Array) -> None:
    for cell in range(shares.size):
        shares[cell] += counts[cell] / n_pairs


@fast_kernel
def _measures(shares: Array, levels: int) -> tuple[float, ...]:
    contrast = energy = homogeneity = nats = maximum = mean = square = 0.0
    for high in range(levels):
        row = shares[high * (high + 1) // 2 :]
        for low in range(high + 1):
            share, gap = row[low], float(high - low) ** 2
            if share > 0.0:
                # Off the diagonal, a pair is split between two cells of the symmetric matrix.
                cell = share if low == high else share / 2
                contrast += share * gap
                energy += share * cell
                homogeneity += share / (1 + gap)
                nats -= share * math.log(cell)
                maximum = max(maximum, cell)
                mean += share * (high + low) / 2
                square += share * (high * high + low * low) / 2
    deviation = math.sqrt(max(square - mean * mean, 0.0))
    return contrast, energy, homogeneity, nats / math.log(2), maximum, mean, deviation
