"""Histograms of gradient orientation on a grid of cells: the engine of SIFT and HOG."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from endosift._jit import inlined, kernel
from endosift._lanes import WIDTH, load, load_one, minimum, spread, store, total
from endosift._types import Array, Mask
from endosift.features.frame import MaskedFrame, masked_frame
from endosift.features.patches import usable_patches

_CLIP = 0.2
_ZERO, _ONE, _TWO, _FOUR = np.array([0, 1, 2, 4], np.float32)
_TINY = np.float32(1e-30)
# atan(t) / t in eighths of a turn, as a polynomial in t squared; off by under 2e-5 from 0 to 1.
_A0, _A1, _A2, _A3, _A4 = np.array([1.2730689, -0.4205504, 0.2293626, -0.1083947, 0.0265281], "f4")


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
    cells = _cell_histograms(frame, down, across, layout.signed)
    window = np.outer(layout.window, layout.window).astype(np.float32)
    descriptors = np.empty((np.count_nonzero(usable), window.size * WIDTH), np.float32)
    return descriptors[: _assemble(cells, usable, down.cells, across.cells, window, descriptors)]


def _cell_histograms(frame: MaskedFrame, down: _Axis, across: _Axis, signed: bool) -> Array:
    width = -(-frame.pixels.shape[1] // WIDTH) * WIDTH
    # float32 holds 16-bit values exactly, but could lose the detail of float64 to its offset.
    scale = frame.scale if frame.pixels.itemsize > 4 else np.float32(min(frame.scale, 1e38))
    n_rows, margin = down.weights.shape[1], across.weights.shape[1]
    polar, sums = _aligned_zeros(n_rows, 2, width), _aligned_zeros(WIDTH + 1, width)
    votes = _aligned_zeros((width + 2 * margin) * WIDTH)
    cells = _aligned_zeros(len(down.starts), len(across.starts) * WIDTH)
    mask, weights = frame.mask.view(np.uint8), np.empty(n_rows, np.float32)
    _fill_cells(frame.pixels, mask, scale, signed, down, across, polar, weights, sums, votes, cells)
    return cells


def _aligned_zeros(*shape: int) -> Array:
    """Allocate float32 zeros such that no group of lanes straddles two cache lines."""
    zeros = np.zeros(math.prod(shape) + WIDTH, np.float32)
    return zeros[-zeros.ctypes.data // 4 % WIDTH :][: math.prod(shape)].reshape(shape)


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


@kernel
def _fill_cells(
    pixels: Array, mask: Array, scale: Any, signed: bool, down: _Axis, across: _Axis,
    polar: Array, weights: Array, sums: Array, votes: Array, cells: Array,
) -> None:  # fmt: skip
    """Fill one row of cells at a time. `polar` is a ring of the latest rows of gradients."""
    n_taps, n_done = len(polar), 0
    for row in range(len(cells)):
        for tap in range(n_taps):
            y = down.starts[row] + tap
            inside = 0 < y < len(pixels) - 1
            weights[y % n_taps] = down.weights[row, tap] if inside else 0
            if inside and y > n_done:
                _gradients(pixels, mask, y, scale, signed, polar[y % n_taps])
                n_done = y
        _sum_down(polar, weights, sums)
        _share_out(sums, votes[across.weights.shape[1] * WIDTH :])
        _sum_across(votes, across.starts, across.weights, cells[row])


@inlined
def _gradients(pixels: Array, mask: Array, y: int, scale: Any, signed: bool, polar: Array) -> None:
    """Write the lengths and angles, from -4 to 4 bins, of a row's central differences.

    A difference that would reach outside the mask is 0.
    """
    above, row, below = pixels[y - 1], pixels[y], pixels[y + 1]
    over, inside, under = mask[y - 1], mask[y], mask[y + 1]
    backwards, bins = (_FOUR, _ONE) if signed else (_ZERO, _TWO)
    for x in range(row.size - 2):
        valid = inside[x] & inside[x + 1] & inside[x + 2] & over[x + 1] & under[x + 1]
        dx = np.float32((row[x + 2] * _ONE - row[x]) * scale)
        dy = np.float32((below[x + 1] * _ONE - above[x + 1]) * scale)
        dx, dy = dx if valid else _ZERO, dy if valid else _ZERO
        steep = abs(dy) > abs(dx)
        t = (abs(dx) if steep else abs(dy)) / ((abs(dy) if steep else abs(dx)) + _TINY)
        square = t * t
        angle = t * (_A0 + square * (_A1 + square * (_A2 + square * (_A3 + square * _A4))))
        angle = _TWO - angle if steep else angle
        angle = backwards - angle if dx < _ZERO else angle
        polar[0, x + 1] = np.sqrt(dx * dx + dy * dy)
        polar[1, x + 1] = (-angle if dy < _ZERO else angle) * bins


@inlined
def _sum_down(polar: Array, weights: Array, sums: Array) -> None:
    """Sum ``length * min(angle, k)`` down each column, for k from -4 to 4.

    A bin's triangular share of an angle is a second difference of these, which cost two
    instructions each and need no scattered writes.
    """
    width = sums.shape[1]
    for x in range(0, width, WIDTH):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = spread(0.0)
        for tap in range(len(weights)):
            length = load(polar, 2 * tap * width + x) * load_one(weights, tap)
            angle = load(polar, (2 * tap + 1) * width + x)
            s0 = s0 + length * spread(-4.0)
            s1 = s1 + length * minimum(angle, spread(-3.0))
            s2 = s2 + length * minimum(angle, spread(-2.0))
            s3 = s3 + length * minimum(angle, spread(-1.0))
            s4 = s4 + length * minimum(angle, spread(0.0))
            s5 = s5 + length * minimum(angle, spread(1.0))
            s6 = s6 + length * minimum(angle, spread(2.0))
            s7 = s7 + length * minimum(angle, spread(3.0))
            s8 = s8 + length * angle
        for k, lanes in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
            store(sums, k * width + x, lanes)


@inlined
def _share_out(sums: Array, votes: Array) -> None:
    """Turn each column's sums into its 8 bins, side by side. The bins at -4 and 4 are one."""
    for x in range(sums.shape[1]):
        before = sums[8, x] - sums[7, x] - sums[0, x] / _FOUR
        for k in range(WIDTH):
            beyond = sums[k + 1, x] - sums[k, x]
            votes[x * WIDTH + (k + 4) % WIDTH] = max(before - beyond, _ZERO)
            before = beyond


@inlined
def _sum_across(votes: Array, lefts: Array, weights: Array, row: Array) -> None:
    n_taps = weights.shape[1]
    for cell in range(len(lefts)):
        first = lefts[cell] + n_taps
        histogram = spread(0.0)
        for tap in range(n_taps):
            weight = load_one(weights, cell * n_taps + tap)
            histogram = histogram + weight * load(votes, (first + tap) * WIDTH)
        store(row, cell * WIDTH, histogram)


@kernel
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
                _clip_and_scale(descriptors[n], _CLIP * math.sqrt(total(squares)))
                n += 1
    return n


@inlined
def _clip_and_scale(descriptor: Array, limit: float) -> None:
    squares = spread(0.0)
    for i in range(descriptor.size // WIDTH):
        cell = minimum(load(descriptor, i * WIDTH), spread(limit))
        squares = squares + cell * cell
    factor = spread(1 / math.sqrt(total(squares)))
    for i in range(descriptor.size // WIDTH):
        store(descriptor, i * WIDTH, minimum(load(descriptor, i * WIDTH), spread(limit)) * factor)
