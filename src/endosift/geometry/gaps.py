"""The places inside a bundle where a core belongs but none carries light."""

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.bundle import LARGEST_GRID, Bundle

_PIXELS_PER_PITCH = 8
_ROOM = 0.8


def dead_cores(bundle: Bundle) -> Array:
    """Estimate where the dead cores lie, as (m, 2) of x and y, by packing the bundle's holes.

    A dead core seldom leaves a peak to find, so it is known by the room among its neighbours.
    """
    span = np.ptp(bundle.centres, axis=0).max()
    grid = bundle.grid(min(round(_PIXELS_PER_PITCH * span / bundle.pitch) + 2, LARGEST_GRID // 2))
    columns, rows = np.rint((bundle.centres - grid.origin) / grid.step).astype(np.intp).T
    empty = np.ones(grid.mask.shape, np.uint8)
    empty.flat[np.ravel_multi_index((rows, columns), empty.shape, mode="clip")] = 0
    distances = cv2.distanceTransform(empty, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    room = _ROOM * bundle.pitch / grid.step
    vacant = (grid.mask & (distances > room)).astype(np.uint8)
    places = np.argwhere(vacant)
    found = []
    for row, column in places[np.argsort(-distances[vacant > 0], kind="stable")].tolist():
        if vacant[row, column]:
            found.append((column, row))
            cv2.circle(vacant, (column, row), round(room), 0, cv2.FILLED)
    centres: Array = grid.origin + grid.step * np.reshape(found, (-1, 2))
    return centres
