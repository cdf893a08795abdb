"""How much of the tissue under a frame has been seen before, or is seen by other frames too."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from endosift._jit import kernel
from endosift._types import Array
from endosift.geometry.field import Field

_CELLS_ACROSS = 48
_MEMORY = 1024
_WEIGHT_CELLS_ACROSS = 16


class Placed(Protocol):
    """A frame with the columns `mosaic`, `x` and `y`, such as a `FrameResult`."""

    @property
    def mosaic(self) -> int | None: ...
    @property
    def x(self) -> float | None: ...
    @property
    def y(self) -> float | None: ...


class Coverage:
    """The places that frames of one field have seen, in constant memory.

    The map wraps round after 21 fields, and each cell remembers its mosaic and its lap. So a place
    is forgotten only when the probe passes over another that lies a whole lap away.
    """

    def __init__(self, field: Field) -> None:
        self._per_pixel = _CELLS_ACROSS / max(field.mask.shape)
        size = [max(round(length * self._per_pixel), 1) for length in field.mask.shape[::-1]]
        self._footprint = cv2.resize(field.byte_mask, size, interpolation=cv2.INTER_AREA) > 127
        self._seen = np.zeros((_MEMORY, _MEMORY), np.int32)

    def add(self, mosaic: int, position: complex, turn: complex = 1) -> float:
        """Mark a frame's field as seen, and return the share of it that was not.

        `position` is x + iy in pixels, and `turn` the frame's rotation as a number of length 1.
        """
        centre = position * self._per_pixel
        return _mark(self._seen, self._footprint, mosaic, centre, complex(turn))


def place_weights(frames: Sequence[Placed], diameter: float) -> Array:
    """Weigh the frames of one recording so that each place counts once.

    Every place is shared equally among the frames that saw it. A hundred frames of a resting probe
    weigh 0.01 each, and the weights add up to the area seen, in fields.

    Parameters
    ----------
    frames : sequence of FrameResult
        The frames that share the tissue: kept, distinct, and of one recording.
    diameter : float
        Of the field, in pixels. The field is taken to be a disc.

    Returns
    -------
    (n,) float array
        From 0 to 1. A frame with no place, such as a still, weighs 1.

    Examples
    --------
    >>> from types import SimpleNamespace as Frame
    >>> place_weights([Frame(mosaic=1, x=x, y=0) for x in (0, 0, 500)], diameter=300).tolist()
    [0.5, 0.5, 1.0]
    """
    table = np.array([(frame.mosaic, frame.x, frame.y) for frame in frames], float).reshape(-1, 3)
    weights = np.ones(len(table))
    placed = np.flatnonzero(np.isfinite(table).all(axis=1))
    placed = placed[np.argsort(table[placed, 0], kind="stable")]
    for members in np.split(placed, np.flatnonzero(np.diff(table[placed, 0])) + 1):
        if len(members) > 1:
            weights[members] = _shares(table[members, 1:] / diameter)
    return weights


def _shares(centres: Array) -> Array:
    """For each disc of diameter 1, the mean over its cells of one over their number of discs."""
    stride, radius = 1 << 32, _WEIGHT_CELLS_ACROSS // 2
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc = (down * stride + across)[np.hypot(down, across) <= radius]
    middles = np.rint(centres * _WEIGHT_CELLS_ACROSS).astype(np.int64) @ (1, stride)
    middles, which, n_discs = np.unique(middles, return_inverse=True, return_counts=True)
    cells = np.unique((middles[:, None] + disc).ravel(), return_inverse=True)[1]
    n_views = np.bincount(cells, np.repeat(n_discs, len(disc)))
    return np.asarray((1 / n_views)[cells].reshape(-1, len(disc)).mean(axis=1)[which])


@kernel
def _mark(seen: Array, footprint: Array, mosaic: int, centre: complex, turn: complex) -> float:
    height, width = footprint.shape
    reach_x = int(abs(turn.real) * width + abs(turn.imag) * height) // 2 + 1
    reach_y = int(abs(turn.imag) * width + abs(turn.real) * height) // 2 + 1
    # The quarter keeps a probe that rests at the origin clear of the cells' borders.
    middle = complex(width / 2 + 0.25, height / 2 + 0.25)
    n_cells = n_new = 0
    for y in range(round(centre.imag) - reach_y, round(centre.imag) + reach_y + 1):
        for x in range(round(centre.real) - reach_x, round(centre.real) + reach_x + 1):
            at = (complex(x, y) - centre) * turn.conjugate() + middle
            inside = 0 <= at.real < width and 0 <= at.imag < height
            if inside and footprint[int(at.imag), int(at.real)]:
                stamp = (mosaic << 10 | (y // _MEMORY & 31) << 5 | x // _MEMORY & 31) & 0x7FFFFFFF
                n_cells += 1
                n_new += int(seen[y % _MEMORY, x % _MEMORY] != stamp)
                seen[y % _MEMORY, x % _MEMORY] = stamp
    return n_new / max(n_cells, 1)
