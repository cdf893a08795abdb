"""A picture without bounds, which takes memory only where it has been drawn on."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from endosift._types import Array

_TILE = 128
_Slices = tuple[slice, slice, slice]


class Box(NamedTuple):
    """A rectangle of pixels or cells. Its corner may be negative."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, points: Array, margin: float = 0) -> "Box":
        """The smallest box that holds points x + iy, and a margin."""
        left, top = (math.floor(part.min() - margin) for part in (points.real, points.imag))
        right, bottom = (math.ceil(part.max() + margin) for part in (points.real, points.imag))
        return cls(left, top, right - left, bottom - top)

    def scaled(self, factor: int) -> "Box":
        """The same box in pixels, if each of its cells has `factor` along a side."""
        return Box(*(factor * value for value in self))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The rows and columns of this box in an array that covers `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.height), slice(left, left + self.width)

    def centres(self) -> Array:
        """The middle of each cell, as x + iy."""
        across, down = np.arange(self.width) + self.left, np.arange(self.height) + self.top
        return np.asarray(across + 0.5 + 1j * (down[:, None] + 0.5))


class Canvas:
    """The weighted mean of pictures that are laid on it."""

    def __init__(self) -> None:
        self._tiles: dict[tuple[int, int], Array] = {}

    def add(self, box: Box, values: Array, weights: Array) -> None:
        """Lay a picture on a box. NaN in it counts for nothing."""
        sums = np.stack([values * weights, weights])
        np.copyto(sums, 0, where=np.isnan(sums[0]))
        for key, in_tile, in_box in _pieces(box):
            if key not in self._tiles:
                self._tiles[key] = np.zeros((2, _TILE, _TILE), np.float32)
            self._tiles[key][in_tile] += sums[in_box]

    def mean(self, box: Box) -> Array:
        """The picture in a box, as float32, with NaN where nothing lies."""
        sums = np.zeros((2, box.height, box.width), np.float32)
        for key, in_tile, in_box in _pieces(box):
            if key in self._tiles:
                sums[in_box] = self._tiles[key][in_tile]
        with np.errstate(invalid="ignore"):
            return np.asarray(sums[0] / sums[1])


def _pieces(box: Box) -> Iterator[tuple[tuple[int, int], _Slices, _Slices]]:
    """Each tile that a box touches, and their common part in the tile and in the box."""
    for down, across in product(_spans(box.top, box.height), _spans(box.left, box.width)):
        whole = slice(None)
        yield (down[0], across[0]), (whole, down[1], across[1]), (whole, down[2], across[2])


def _spans(start: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    for tile in range(start // _TILE, (start + length - 1) // _TILE + 1):
        first, end = max(start, tile * _TILE), min(start + length, (tile + 1) * _TILE)
        yield (
            tile,
            slice(first - tile * _TILE, end - tile * _TILE),
            slice(first - start, end - start),
        )
