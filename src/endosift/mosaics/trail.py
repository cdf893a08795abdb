"""The mosaic that grows on the live page: small pictures of frames, at the engine's places."""

import cmath
from collections import deque
from itertools import islice
from typing import NamedTuple

from endosift._types import Array
from endosift.geometry.field import Field
from endosift.geometry.tracking import Pose
from endosift.mosaics.store import binned
from endosift.pipeline.stages import FrameWithNeighbours

_SPACING = 0.08  # Fields.
_DIAMETER = 240
_MOST_TILES = 400
_TILES_AT_ONCE = 20

#: x and y in pixels of the frames, and the angle in radians.
_Place = tuple[float, float, float]


class Tile(NamedTuple):
    """One frame of the growing mosaic."""

    frame: int
    place: _Place
    picture: Array
    field: Field


class TrailNews(NamedTuple):
    """The current mosaic's number, the latest frame's place if it was kept, and new tiles."""

    number: int
    place: _Place | None
    pixel_size: float | None
    tiles: list[Tile]


class Trail:
    """The frames of the current mosaic, spaced out. Only the latest few hundred are kept."""

    def __init__(self) -> None:
        self._mosaic: int | None = None
        self._place: _Place | None = None
        self._pixel_size: float | None = None
        self._tiles: deque[Tile] = deque(maxlen=_MOST_TILES)
        self._tiled = Pose()

    def add(self, frame: FrameWithNeighbours) -> None:
        """Take the next distinct frame."""
        result, view, self._place = frame.result, frame.view, None
        if frame.pose is None:
            return
        if result.mosaic != self._mosaic:
            self._mosaic, self._pixel_size = result.mosaic, view.pixel_size
            self._tiles.clear()
        self._place = result.x or 0.0, result.y or 0.0, cmath.phase(frame.pose.turn)
        if not self._tiles or abs(frame.pose.position - self._tiled.position) >= _SPACING:
            self._tiled = frame.pose
            picture = binned(view.stretched, max(round(view.field.diameter / _DIAMETER), 1))
            self._tiles.append(Tile(result.frame, self._place, picture, view.field))

    def news(self, after: int) -> TrailNews | None:
        """The state of the mosaic, with the first few tiles of frames later than `after`."""
        if self._mosaic is None:
            return None
        tiles = islice((tile for tile in self._tiles if tile.frame > after), _TILES_AT_ONCE)
        return TrailNews(self._mosaic, self._place, self._pixel_size, list(tiles))
