"""Laying a frame over the cells of a mosaic, and warping it locally onto what lies there."""

from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.mosaics.canvas import Box
from endosift.mosaics.store import CELL, blur

_MOST_STEPS = 4
_SETTLED = 0.3  # Working pixels, as is the next.
_USUAL_WARP = 1.0


class Layer(NamedTuple):
    """A stored frame over a box of cells.

    Attributes
    ----------
    frame
        Its index in the store.
    box
    sources : (box.height, box.width) complex64 array
        The working pixel of the frame, as x + iy, that lies at the middle of each cell.
    turn
        The frame's rotation in the mosaic.
    """

    frame: int
    box: Box
    sources: Array
    turn: complex

    def at_cells(self, image: Array, outside: float = np.nan) -> Array:
        """An image of the frame at working size, sampled at the middle of each cell."""
        return remap(image, self.sources.real, self.sources.imag, outside)

    def warped(self, image: Array, outside: float = np.nan) -> Array:
        """The same, sampled at every working pixel of the box."""
        x, y = (enlarged(part, CELL) for part in (self.sources.real, self.sources.imag))
        return remap(image, x, y, outside)

    def fitted(self, detail: Array, reference: Array) -> tuple["Layer", Array]:
        """Warp the layer until the frame's detail lies on that of a reference over its box.

        Also returns their mean squared difference around each cell, 0 where they do not overlap.
        """
        layer, moves = self, np.zeros_like(self.sources)
        for _ in range(_MOST_STEPS):
            sums = blur(_sum_cells(reference, layer.warped(detail), moves), 1.0)
            # A little of a wider window carries the warp into cells that have no detail.
            earlier, (moves, misfits) = moves, _solve_cells(sums + 0.03 * blur(sums, 2.5))
            layer = self._replace(sources=self.sources + moves * (1 / self.turn))
            if np.abs(moves - earlier).max() < _SETTLED:
                break
        return layer, misfits


def enlarged(cells: Array, factor: int) -> Array:
    """Values at the middles of cells, interpolated to `factor` pixels along a cell."""
    return cv2.resize(np.ascontiguousarray(cells, np.float32), None, fx=factor, fy=factor)


def remap(image: Array, x: Array, y: Array, outside: float) -> Array:
    """Bilinear samples of an image."""
    x, y = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, (outside,))


@fast_kernel
def _sum_cells(reference: Array, frame: Array, moves: Array) -> Array:
    """Each cell's normal equations for the frame's whole move, as in Lucas and Kanade's method.

    The seven sums are the gradient's xx, xy and yy, the two right-hand sides, the squared
    difference, and the number of pixels.
    """
    height, width = frame.shape
    sums, columns = np.zeros((*moves.shape, 7), np.float32), np.zeros((7, width), np.float32)
    both, terms = (reference + frame) * np.float32(0.25), np.empty((4, width - 2), np.float32)
    for row in range(1, height - 1):
        _row_terms(both[row - 1], both[row], both[row + 1], reference[row], frame[row], terms)
        for k, (a, b) in enumerate(((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2), (3, 3))):
            total, first, second = columns[k, 1:], terms[a], terms[b]
            for i in range(width - 2):
                total[i] += first[i] * second[i]
        if row % CELL == CELL - 1 or row == height - 2:
            for k, cell in np.ndindex(7, width // CELL):
                for i in range(CELL):
                    sums[row // CELL, cell, k] += columns[k, cell * CELL + i]
            columns[:] = 0
    for (row, cell), move in np.ndenumerate(moves):
        sums[row, cell, 3] += sums[row, cell, 0] * move.real + sums[row, cell, 1] * move.imag
        sums[row, cell, 4] += sums[row, cell, 1] * move.real + sums[row, cell, 2] * move.imag
    return sums


@fast_kernel
def _row_terms(
    above: Array, here: Array, below: Array, wanted: Array, own: Array, terms: Array
) -> None:
    """The gradient's x and y, the difference, and 1; or four zeros where any is unknown."""
    zero = np.float32(0)
    for i in range(terms.shape[1]):
        gx, gy = here[i + 2] - here[i], below[i + 1] - above[i + 1]
        error = wanted[i + 1] - own[i + 1]
        known = not np.isnan(gx + gy + error)
        terms[0, i], terms[1, i] = gx if known else zero, gy if known else zero
        terms[2, i], terms[3, i] = error if known else zero, np.float32(known)


@fast_kernel
def _solve_cells(sums: Array) -> tuple[Array, Array]:
    """Each cell's move, held towards none where its detail is weak, and its mean misfit."""
    moves, misfits = np.empty(sums.shape[:2], np.complex64), np.empty(sums.shape[:2], np.float32)
    for row, column in np.ndindex(moves.shape):
        xx, xy, yy, ex, ey, error, count = sums[row, column]
        misfits[row, column] = misfit = error / (count + 1e-3)
        hold = misfit / _USUAL_WARP**2 + 1e-6
        xx, yy = xx + hold, yy + hold
        moves[row, column] = complex(yy * ex - xy * ey, xx * ey - xy * ex) / (xx * yy - xy * xy)
    return moves, misfits
