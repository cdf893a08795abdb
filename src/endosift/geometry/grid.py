"""Linear interpolation from cores to a square grid of pixels."""

import cv2
import numpy as np

from endosift._jit import fast_kernel, kernel
from endosift._types import Array, Mask
from endosift.geometry.mesh import Mesh


def index_type(count: int) -> type[np.unsignedinteger]:
    """Choose a narrow type for indices below `count`; Numba tests unsigned ones for nothing."""
    return np.uint16 if count <= 1 << 16 else np.uint32


class Grid:
    """The smallest square around the cores, and the triangle under each of its pixels.

    Attributes
    ----------
    step : float
        The side of a pixel, in the units of the centres.
    origin : (2,) array
        Where the centre of the first pixel lies, as x and y.
    mask : (size, size) bool array
        The pixels inside the bundle's outline, holes left by dead cores included.
    """

    def __init__(self, centres: Array, mesh: Mesh, size: int) -> None:
        low, high = centres.min(axis=0), centres.max(axis=0)
        self.step = float((high - low).max() / size)
        self.origin: Array = (low + high) / 2 - self.step * (size - 1) / 2
        owners = np.full((size, size), -1, np.int32)
        weights = np.empty((size, size, 2), np.float32)
        _rasterise((centres - self.origin) / self.step, mesh.triangles, owners, weights)
        covered = owners >= 0
        self.mask: Mask = covered & _fill_holes(covered & mesh.short[owners])
        self.mask.flags.writeable = False
        inside = np.flatnonzero(self.mask)
        corners = mesh.triangles.astype(index_type(len(centres)))
        self._corners = corners.take(owners.take(inside), axis=0).ravel()
        self._weights = weights.reshape(-1, 2).take(inside, axis=0).ravel()
        changes = np.diff(self.mask.ravel(), prepend=False, append=False)
        self._runs = np.flatnonzero(changes).reshape(-1, 2)

    def interpolate(self, values: Array) -> Array:
        """Spread contiguous float32 `values`, one for each core, over the grid."""
        image = np.zeros(self.mask.shape, np.float32)
        _interpolate(values, self._corners, self._weights, self._runs, image.ravel())
        return image


def _fill_holes(mask: Mask) -> Mask:
    padded = np.pad(mask, 1).astype(np.uint8)
    cv2.floodFill(padded, None, (0, 0), 2)
    filled: Mask = padded[1:-1, 1:-1] != 2
    return filled


@kernel
def _rasterise(points: Array, triangles: Array, owners: Array, weights: Array) -> None:
    """Give each pixel its triangle, and the weights of that triangle's last two corners."""
    last = len(owners) - 1
    slack = 1e-9  # Keeps a pixel on a shared edge from falling between two triangles.
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        x, y = points[a, 0], points[a, 1]
        bx, by, cx, cy = points[b, 0] - x, points[b, 1] - y, points[c, 0] - x, points[c, 1] - y
        area = bx * cy - by * cx
        if abs(area) < slack:
            continue
        scale = 1 / area
        left = max(int(np.ceil(x + min(0.0, bx, cx) - slack)), 0)
        right = min(int(x + max(0.0, bx, cx) + slack), last)
        top = max(int(np.ceil(y + min(0.0, by, cy) - slack)), 0)
        bottom = min(int(y + max(0.0, by, cy) + slack), last)
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                u = ((column - x) * cy - (row - y) * cx) * scale
                v = ((row - y) * bx - (column - x) * by) * scale
                if min(u, v, 1 - u - v) >= -slack:
                    owners[row, column] = triangle
                    weights[row, column, 0] = u
                    weights[row, column, 1] = v


@fast_kernel
def _interpolate(values: Array, corners: Array, weights: Array, runs: Array, image: Array) -> None:
    done = 0
    for run in range(len(runs)):
        # Slices start at zero, which spares the loop every test for a negative index.
        pixels = image[runs[run, 0] : runs[run, 1]]
        corner, weight = corners[3 * done :], weights[2 * done :]
        for i in range(len(pixels)):
            j, k = np.uint64(3 * i), np.uint64(2 * i)
            base = values[corner[j]]
            second = values[corner[j + np.uint64(1)]] - base
            third = values[corner[j + np.uint64(2)]] - base
            pixels[i] = base + weight[k] * second + weight[k + np.uint64(1)] * third
        done += len(pixels)
