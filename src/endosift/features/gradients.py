"""Histograms of gradient orientation on a grid of cells: the engine of SIFT and HOG."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array, Mask
from endosift.features._lanes import WIDTH, load, load_one, minimum, spread, store, total
from endosift.features.frame import masked_frame
from endosift.features.patches import usable_patches

_CLIP = 0.2
_ORIENTATIONS = np.arange(WIDTH, dtype=np.float32)
_ZERO, _TWO, _FOUR, _EIGHT = np.float32([0, 2, 4, 8])
_TINY = np.float32(1e-30)
# atan(t) / t on 0..1 in eighths of a turn, as a polynomial in t squared; good to 2e-5 of a bin.
_A0, _A1, _A2, _A3, _A4 = np.float32(
    np.array([0.9998660, -0.3302995, 0.1801410, -0.0851330, 0.0208351]) * 4 / np.pi
)


@dataclass(frozen=True)
class Layout:
    """How a patch is divided into cells of 8 orientations.

    Attributes
    ----------
    window : tuple of float
        The weight of each cell along one side.
    signed : bool
        Whether opposite gradients differ.
    blended : bool
        Whether a pixel is shared between the nearest cells, or belongs to the one it lies in.
    """

    window: tuple[float, ...]
    signed: bool
    blended: bool


class _Axis(NamedTuple):
    """The distinct cells along one side of a frame, which overlapping patches share."""

    starts: Array  # The first pixel of each cell, which may lie before the frame.
    weights: Array  # The weight in each cell of the pixels from there on.
    cells: Array  # The cells of each patch.


def oriented_histograms(
    image: Array, patch: int, step: int, mask: Mask | None, layout: Layout
) -> Array:
    """Describe each usable patch: unit length, clipped at 0.2, and unit length again."""
    frame = masked_frame(image, mask)
    usable = usable_patches(frame, patch, step)
    down, across = (_axis(n, int(patch), int(step), layout) for n in usable.shape)
    width, margin = frame.pixels.shape[1], across.weights.shape[1]
    cells = np.zeros((len(down.starts), len(across.starts) * WIDTH), np.float32)
    polar, sums = np.zeros((2, width), np.float32), np.empty(cells.shape[1], np.float32)
    votes = _aligned_zeros((width + 2 * margin) * WIDTH)
    turns = np.float32(1 if layout.signed else 2)
    _fill_cells(
        frame.pixels, frame.mask, frame.scale, turns, *down[:2], *across[:2], polar, votes, sums,
        cells,
    )  # fmt: skip
    window = np.outer(layout.window, layout.window).astype(np.float32)
    descriptors = np.empty((np.count_nonzero(usable), window.size * WIDTH), np.float32)
    return descriptors[: _assemble(cells, usable, down.cells, across.cells, window, descriptors)]


def _aligned_zeros(size: int) -> Array:
    """Allocate float32 zeros such that no group of lanes straddles two cache lines."""
    zeros = np.zeros(size + WIDTH, np.float32)
    return zeros[-zeros.ctypes.data // 4 % WIDTH :][:size]


@lru_cache(maxsize=32)
def _axis(n_patches: int, patch: int, step: int, layout: Layout) -> _Axis:
    n_cells = len(layout.window)
    size = patch / n_cells
    centres = step * np.arange(n_patches)[:, None] + (np.arange(n_cells) + 0.5) * size - 0.5
    distinct, cells = np.unique(centres, return_inverse=True)
    reach, slope = (size, 1 / size) if layout.blended else ((size + 1) / 2, 1.0)
    starts = np.floor(distinct - reach).astype(np.intp) + 1
    n_taps = math.ceil((distinct + reach - starts).max())
    distances = np.abs(starts[:, None] + np.arange(n_taps) - distinct[:, None])
    weights = np.clip((reach - distances) * slope, 0, 1).astype(np.float32)
    return _Axis(starts, weights, cells.reshape(centres.shape))


@fast_kernel
def _fill_cells(
    pixels: Array, mask: Mask, scale: float, turns: float,
    tops: Array, down: Array, lefts: Array, across: Array,
    polar: Array, votes: Array, sums: Array, cells: Array,
) -> None:  # fmt: skip
    lengths, angles = polar[0], polar[1]
    for y in range(1, len(pixels) - 1):
        _gradients(pixels, mask, y, scale, turns, lengths, angles)
        _vote(lengths, angles, across.shape[1], votes)
        _sum_across(votes, lefts, across, sums)
        for row in range(len(tops)):
            if 0 <= y - tops[row] < down.shape[1]:
                weight = spread(down[row, y - tops[row]])
                for i in range(0, sums.size, WIDTH):
                    at = row * sums.size + i
                    store(cells, at, load(cells, at) + weight * load(sums, i))


@fast_kernel
def _gradients(
    pixels: Array, mask: Mask, y: int, scale: float, turns: float, lengths: Array, angles: Array
) -> None:
    """Take a row's central differences; they are 0 where they would reach outside the mask."""
    above, row, below = pixels[y - 1], pixels[y], pixels[y + 1]
    over, inside, under = mask[y - 1], mask[y], mask[y + 1]
    for x in range(row.size - 2):
        valid = inside[x] & inside[x + 1] & inside[x + 2] & over[x + 1] & under[x + 1]
        dx = np.float32((np.float64(row[x + 2]) - np.float64(row[x])) * scale)
        dy = np.float32((np.float64(below[x + 1]) - np.float64(above[x + 1])) * scale)
        dx, dy = dx if valid else _ZERO, dy if valid else _ZERO
        steep = abs(dy) > abs(dx)
        t = (abs(dx) if steep else abs(dy)) / ((abs(dy) if steep else abs(dx)) + _TINY)
        square = t * t
        angle = t * (_A0 + square * (_A1 + square * (_A2 + square * (_A3 + square * _A4))))
        angle = _TWO - angle if steep else angle
        angle = _FOUR - angle if dx < _ZERO else angle
        angle = (-angle if dy < _ZERO else angle) * turns
        lengths[x + 1] = np.sqrt(dx * dx + dy * dy)
        angles[x + 1] = angle + _EIGHT if angle < _ZERO else angle


@fast_kernel
def _vote(lengths: Array, angles: Array, margin: int, votes: Array) -> None:
    """Share each gradient's length between its two nearest orientations."""
    orientations, three, four = load(_ORIENTATIONS, 0), spread(3.0), spread(4.0)
    for x in range(lengths.size):
        from_opposite = abs(abs(load_one(angles, x) - orientations) - four)
        share = from_opposite - minimum(from_opposite, three)
        store(votes, (x + margin) * WIDTH, share * load_one(lengths, x))


@fast_kernel
def _sum_across(votes: Array, lefts: Array, weights: Array, sums: Array) -> None:
    n_taps = weights.shape[1]
    for cell in range(len(lefts)):
        first = lefts[cell] + n_taps
        histogram = spread(0.0)
        for tap in range(n_taps):
            weight = load_one(weights, cell * n_taps + tap)
            histogram = histogram + weight * load(votes, (first + tap) * WIDTH)
        store(sums, cell * WIDTH, histogram)


@fast_kernel
def _assemble(
    cells: Array, usable: Mask, rows: Array, columns: Array, window: Array, descriptors: Array
) -> int:
    """Write the descriptors of the usable patches that have any gradient, and count them."""
    n, side, size = 0, len(window), descriptors.shape[1]
    for i in range(usable.shape[0]):
        for j in range(usable.shape[1]):
            if not usable[i, j]:
                continue
            squares = spread(0.0)
            for v in range(side):
                for u in range(side):
                    cell = load(cells, rows[i, v] * cells.shape[1] + columns[j, u] * WIDTH)
                    cell = cell * spread(window[v, u])
                    store(descriptors, n * size + (v * side + u) * WIDTH, cell)
                    squares = squares + cell * cell
            if total(squares) > _TINY:
                _clip_and_scale(descriptors, n, _CLIP * math.sqrt(total(squares)))
                n += 1
    return n


@fast_kernel
def _clip_and_scale(descriptors: Array, row: int, limit: float) -> None:
    size = descriptors.shape[1]
    squares = spread(0.0)
    for i in range(size // WIDTH):
        cell = minimum(load(descriptors, row * size + i * WIDTH), spread(limit))
        squares = squares + cell * cell
    factor = spread(1 / math.sqrt(total(squares)))
    for i in range(size // WIDTH):
        at = row * size + i * WIDTH
        store(descriptors, at, minimum(load(descriptors, at), spread(limit)) * factor)
