"""Following a film for text that appears, at a small part of the cost of searching every frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np

from endosift._jit import fast_kernel, inlined
from endosift._types import Array, Mask
from endosift.geometry.field import Box
from endosift.geometry.levels import change_map, floored, grey_level
from endosift.geometry.text import (
    CONTEXT,
    FAINT,
    SURE,
    find_slanted_text,
    find_text,
    has_moved,
    holes,
    without,
)

BLOCK = 16
"""The stored frames after which their mean and their change are searched."""

_EVERY = 4
_TILE = (16, 32)
_ROW_STEP = 4
# Grey levels of roughness that a codec gives to any picture.
_FLOOR = 11.0
_GRAINY = 3.0
_RISE = 1.45
_FALL = 0.02
_MOST_PARTS = 3
_FULL_SEARCH = 32 * BLOCK
# For how many frames text stays blanked once it no longer shows: if it was doubtful, and if not.
_PROBATION, _PATIENCE = 3, 6 * BLOCK
_PLAIN = SURE + 2

_Picture = Callable[[], Array]
_Parts = Sequence[Box | None]
_ALL: _Parts = (None,)


@dataclass
class _Line:
    box: Box
    found_at: int
    until: int
    patience: int


class TextWatch:
    """Keeps the lines of text that lie on one picture of a film.

    Letters are sharper than tissue, so each frame is searched only where it has just become
    sharper than it was. Faint text shows once the tissue beneath it has moved: in the mean of a
    block of frames, and as a hole in their change. Those two are searched in the same way.

    Parameters
    ----------
    mask : (height, width) bool array
        The picture, in the whole frame.
    """

    def __init__(self, mask: Mask) -> None:
        self._part = Box.around(mask).grown(*CONTEXT).slices
        self._whole = self._visible = np.ascontiguousarray(mask[self._part])
        self._lines: list[_Line] = []
        self._doubted: list[Box] = []
        self._block: list[tuple[Array, Array]] = []
        self._n_frames = 0
        self._frames, self._means, self._changes = (_Sharpness() for _ in range(3))
        self._use(self._lines)

    @property
    def lines(self) -> frozenset[Box]:
        """The text that the picture now has, in the whole frame."""
        corner = self._part[0].start, self._part[1].start
        return frozenset(line.box.moved(*corner) for line in self._lines)

    def push(self, pixels: Array, search: bool = True) -> bool:
        """Take the next frame, or only count it, and say whether it has text in a new place."""
        self._n_frames += 1
        if not search:
            return False
        pixels = pixels[self._part]
        if pixels.dtype not in (np.uint8, np.uint16, np.float32):
            pixels = floored(pixels)
        rows = _rows(pixels)
        self._renew_by_frame(pixels)
        parts = self._frames.to_search(self._frames.risen(rows, self._weights))
        is_due = self._n_frames % _FULL_SEARCH == 1
        is_new = self._search(lambda: pixels, _ALL if is_due else parts, is_frame=True)
        if self._n_frames % _EVERY == 1:
            kind = self._block[0][0].dtype if self._block else pixels.dtype
            self._block.append((pixels.astype(kind), rows.astype(kind, copy=False)))
        if self._n_frames % BLOCK == 0:
            self.search_block()
        return is_new

    def search_block(self) -> None:
        """Search the mean and the change of the frames since the last such search."""
        block, self._block = self._block, []
        if len(block) < 2:
            return
        frames, rows = (list(each) for each in zip(*block, strict=True))
        mean, change = cache(partial(_mean, frames)), cache(partial(holes, frames))
        if self._n_frames % _FULL_SEARCH == _FULL_SEARCH // 2:
            self._changes.forget()
        doubted, self._doubted = self._doubted, []
        parts = self._means.risen(_mean(rows), self._weights)
        if not self._search(mean, self._means.to_search(parts + doubted)):
            self._keep([box for part in parts for box in self._slanted(mean(), part)], _PATIENCE)
        changed = change_map(rows)
        if has_moved(changed, self._weights.view(bool), grey_level(rows[0])):
            parts = self._changes.risen(changed, self._weights)
            self._search(change, self._changes.to_search(parts + doubted))
        self._renew_by_block([mean, change, lambda: frames[-1]])

    def take_back(self, n_frames: int) -> None:
        """Forget the text that the last frames brought, since they showed no tissue."""
        kept = [line for line in self._lines if line.found_at <= self._n_frames - n_frames]
        self._block = []
        if len(kept) < len(self._lines):
            self._use(kept)
            for sharpness in (self._frames, self._means, self._changes):
                sharpness.forget()

    def _search(self, picture: _Picture, parts: _Parts, is_frame: bool = False) -> bool:
        """Search parts of a picture, which is made only if there are any, and keep the text."""
        found = [box for part in parts for box in find_text(picture(), self._visible, part)]
        if not found:
            return False
        if parts != _ALL:  # What was found may be a piece of a longer line, or a larger one.
            whole = find_text(picture(), self._visible)
            left = without(self._visible, whole)
            found = whole + [box for box in found if left[box.slices].any()]
        for box in found:
            is_plain = not is_frame or self._shows(box, [picture], _PLAIN)
            self._keep([box], _PATIENCE if is_plain else _PROBATION)
        return True

    def _slanted(self, picture: Array, part: Box) -> list[Box]:
        """A slanted line crosses several rows of tiles, which spares most parts the search."""
        height, width = part.bottom - part.top, part.right - part.left
        is_line = height >= 3 * _TILE[0] and height * width < 0.4 * picture.size
        return find_slanted_text(picture, self._visible, part) if is_line else []

    def _keep(self, found: list[Box], patience: int) -> None:
        if found:
            until = self._n_frames + patience
            self._use(self._lines + [_Line(box, self._n_frames, until, patience) for box in found])

    def _renew_by_frame(self, pixels: Array) -> None:
        """Drop the doubtful text that has stopped showing, as streaks of noise soon do."""
        doubtful = [line for line in self._lines if line.patience == _PROBATION]
        for line in doubtful:
            if self._shows(line.box, [lambda: pixels]):
                line.until = self._n_frames + _PROBATION
        self._drop_expired(doubtful)

    def _renew_by_block(self, pictures: list[_Picture]) -> None:
        """Keep the text that a later block shows, and give back the tissue under the rest."""
        now = self._n_frames
        for line in self._lines:
            is_due = line.found_at <= now - BLOCK and line.until <= now + _PATIENCE // 2
            if is_due and (
                self._shows(line.box, pictures)
                or find_slanted_text(pictures[0](), self._whole, line.box)
            ):
                line.until, line.patience = now + _PATIENCE, _PATIENCE
        self._drop_expired(self._lines)

    def _drop_expired(self, lines: list[_Line]) -> None:
        if gone := [line for line in lines if line.until <= self._n_frames]:
            self._doubted += [line.box for line in gone]
            self._use([line for line in self._lines if line not in gone])

    def _shows(self, place: Box, pictures: list[_Picture], sure: float = FAINT) -> bool:
        found = (box for each in pictures for box in find_text(each(), self._whole, place, sure))
        return any(map(place.meets, found))

    def _use(self, lines: list[_Line]) -> None:
        self._lines = lines
        self._visible = without(self._whole, [line.box for line in lines])
        self._weights = _rows(self._visible).view(np.uint8)


class _Sharpness:
    """How sharp each tile of a series of pictures has lately been, beside its typical tile."""

    def __init__(self) -> None:
        self._is_new_grain = False
        self._usual: Array | None = None
        self._level = 1.0

    def forget(self) -> None:
        """Take the next picture as the first."""
        self._usual = None

    def to_search(self, parts: list[Box]) -> _Parts:
        """These parts, or all of a first picture that is grainy, where letters can hide."""
        return _ALL if self._is_new_grain else parts

    def risen(self, rows: Array, weights: Array) -> list[Box]:
        """The parts of a picture that are sharper than they were."""
        is_first = self._usual is None
        if self._usual is None:
            self._level, self._usual = grey_level(rows), np.zeros(_n_tiles(rows), np.float32)
        risen, typical = _risen(rows, weights, self._usual, self._level)
        self._is_new_grain = is_first and typical > _GRAINY * self._level
        if not risen.any():
            return []
        near = cv2.dilate(risen.view(np.uint8), np.ones((3, 3), np.uint8))
        count, labels = cv2.connectedComponents(near)
        if count - 1 > _MOST_PARTS:
            return [Box.around(risen).scaled(*_TILE)]
        return [Box.around(risen & (labels == n)).scaled(*_TILE) for n in range(1, count)]


def _rows(picture: Array) -> Array:
    """Enough rows to cross the smallest legible letter."""
    return picture[::_ROW_STEP].copy()


def _mean(pictures: list[Array]) -> Array:
    """In the pictures' own type, which is several times faster than in floats."""
    mean = pictures[0]
    for count, picture in enumerate(pictures[1:], 2):
        mean = cv2.addWeighted(mean, 1 - 1 / count, picture, 1 / count, 0)
    return mean


@inlined
def _n_tiles(rows: Array) -> tuple[int, int]:
    return -(-rows.shape[0] * _ROW_STEP // _TILE[0]), -(-rows.shape[1] // _TILE[1])


@fast_kernel
def _risen(rows: Array, weights: Array, usual: Array, level: float) -> tuple[Mask, float]:
    """Mark the tiles that are rougher than `usual`, and give the roughness of a typical one.

    Tiles count as multiples of the typical one, which a change of gain or grain leaves alone.
    `usual` falls slowly and rises only on a mark, so that text cannot fade in unseen.
    """
    tiles = _roughness(rows, weights) + np.float32(_FLOOR * level)
    total, count = 0.0, 0
    for y in range(_TILE[0] // _ROW_STEP // 2, len(rows), _TILE[0] // _ROW_STEP):
        for x in range(_TILE[1] // 2, rows.shape[1], _TILE[1]):
            if weights[y, x]:
                total += 1 / tiles[y * _ROW_STEP // _TILE[0], x // _TILE[1]]
                count += 1
    typical = count / total if count else _FLOOR * level
    risen = np.zeros(tiles.shape, np.bool_)
    for y in range(tiles.shape[0]):
        for x in range(tiles.shape[1]):
            now = tiles[y, x] / typical
            risen[y, x] = now > _RISE * max(usual[y, x], 0.9)
            usual[y, x] += (now - usual[y, x]) * (1 if risen[y, x] else _FALL * (now < usual[y, x]))
    return risen, typical - _FLOOR * level


@fast_kernel
def _roughness(rows: Array, weights: Array) -> Array:
    """For each tile, the root mean square of half the third difference along its rows."""
    height, width = _TILE[0] // _ROW_STEP, _TILE[1]
    tiles = np.zeros(_n_tiles(rows), np.float32)
    sums = np.zeros(tiles.shape[1] * width, np.float32)
    for tile_row in range(len(tiles)):
        sums[:] = 0
        for y in range(tile_row * height, min((tile_row + 1) * height, len(rows))):
            row, weight = rows[y], weights[y]
            for x in range(len(row) - 3):
                outer = np.float32(row[x]) - np.float32(row[x + 3])
                bend = outer - np.float32(3) * (np.float32(row[x + 1]) - np.float32(row[x + 2]))
                sums[x] += bend * bend * np.float32(weight[x + 1])
        for column in range(tiles.shape[1]):
            total = np.float32(0)
            for x in range(width):
                total += sums[column * width + x]
            tiles[tile_row, column] = np.sqrt(total / (4 * height * width))
    return tiles
