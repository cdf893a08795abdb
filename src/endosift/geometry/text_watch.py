"""Following a film for text that appears, at a small part of the cost of searching every frame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array, Mask
from endosift.geometry.field import Box
from endosift.geometry.levels import floored, grey_level
from endosift.geometry.text import CONTEXT, FAINT, find_text, has_moved, holes, without

BLOCK = 16
"""The stored frames after which their mean and their change are searched."""

_EVERY = 4
_TILE = (18, 32)
_ROW_STEP = 3
# Grey levels of roughness that a codec gives to any picture.
_FLOOR = 8.0
_RISE = 1.45
_FALL = 0.02
_MOST_PARTS = 3
_FULL_SEARCH_BLOCKS = 16
_PATIENCE = 6 * BLOCK


_Picture = Callable[[], Array]


@dataclass
class _Line:
    box: Box
    found_at: int
    until: int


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
        self._block: list[Array] = []
        self._n_frames = self._n_blocks = 0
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
        is_new = self._search(lambda: pixels, _rows(pixels), self._frames)
        if self._n_frames % _EVERY == 1:
            self._block.append(pixels.astype(self._block[0].dtype if self._block else pixels.dtype))
        if self._n_frames % BLOCK == 0:
            self.search_block()
        return is_new

    def search_block(self) -> None:
        """Search the mean and the change of the frames since the last such search."""
        block, self._block = self._block, []
        if len(block) < 2:
            return
        rows = [_rows(pixels) for pixels in block]
        mean, change = cache(partial(_mean, block)), cache(partial(holes, block))
        self._n_blocks += 1
        if self._n_blocks % _FULL_SEARCH_BLOCKS == 0:
            self._means.forget()
        self._search(mean, _mean(rows), self._means)
        changed_rows = holes(rows)
        if has_moved(changed_rows, _rows(self._whole), grey_level(block[0])):
            self._search(change, changed_rows, self._changes)
        self._expire([mean, change, lambda: block[-1]])

    def take_back(self, n_frames: int) -> None:
        """Forget the text that the last frames brought, since they showed no tissue."""
        kept = [line for line in self._lines if line.found_at <= self._n_frames - n_frames]
        self._block = []
        if len(kept) < len(self._lines):
            self._use(kept)
            for sharpness in (self._frames, self._means, self._changes):
                sharpness.forget()

    def _search(self, picture: _Picture, rows: Array, sharpness: "_Sharpness") -> bool:
        """Search a picture where its sampled rows have grown sharper. Only then is it made."""
        parts = sharpness.risen(rows, self._weights) if self._has_tissue else []
        found = [box for part in parts for box in find_text(picture(), self._visible, part)]
        if not found:
            return False
        if parts != [None]:  # What was found may be a piece of a longer line, or a larger one.
            whole = find_text(picture(), self._visible)
            found = whole + [
                box for box in found if without(self._visible, whole)[box.slices].any()
            ]
        until = self._n_frames + (_EVERY if sharpness is self._frames else _PATIENCE)
        self._use(self._lines + [_Line(box, self._n_frames, until) for box in found])
        return True

    def _expire(self, pictures: list[_Picture]) -> None:
        """Give back the tissue under text that has gone: at once if only one frame had it."""
        for line in self._lines:
            if line.until <= self._n_frames + _PATIENCE // 2 and self._shows(line.box, pictures):
                line.until = self._n_frames + _PATIENCE
        if any(line.until <= self._n_frames for line in self._lines):
            self._use([line for line in self._lines if line.until > self._n_frames])

    def _shows(self, place: Box, pictures: list[_Picture]) -> bool:
        found = (box for each in pictures for box in find_text(each(), self._whole, place, FAINT))
        return any(map(place.meets, found))

    def _use(self, lines: list[_Line]) -> None:
        self._lines = lines
        self._visible = without(self._whole, [line.box for line in lines])
        self._has_tissue = bool(self._visible.any())
        self._weights = _rows(self._visible).view(np.uint8)


class _Sharpness:
    """How sharp each tile of a series of pictures has lately been, beside its typical tile."""

    def __init__(self) -> None:
        self._usual: Array | None = None
        self._level = 1.0

    def forget(self) -> None:
        """Have the next picture searched all over."""
        self._usual = None

    def risen(self, rows: Array, weights: Array) -> list[Box | None]:
        """The parts of a picture that are sharper than they were; None stands for all of it."""
        if self._usual is None:
            self._level = grey_level(rows)
            self._usual = _relative(*_roughness(rows, weights), self._level)
            return [None]
        risen = _follow(_relative(*_roughness(rows, weights), self._level), self._usual)
        if not risen.any():
            return []
        near = cv2.dilate(risen.view(np.uint8), np.ones((3, 3), np.uint8))
        count, labels = cv2.connectedComponents(near)
        if count - 1 > _MOST_PARTS:
            return [Box.around(risen).scaled(*_TILE)]
        return [Box.around(risen & (labels == n)).scaled(*_TILE) for n in range(1, count)]


def _rows(picture: Array) -> Array:
    """Enough rows to cross the smallest legible letter twice."""
    return picture[::_ROW_STEP].copy()


def _mean(pictures: list[Array]) -> Array:
    """In the pictures' own type, which is several times faster than in floats."""
    mean = pictures[0]
    for count, picture in enumerate(pictures[1:], 2):
        mean = cv2.addWeighted(mean, 1 - 1 / count, picture, 1 / count, 0)
    return mean


@fast_kernel
def _roughness(rows: Array, weights: Array) -> tuple[Array, Mask]:
    """For each tile, the RMS third difference along its rows, and whether it is in the field."""
    height, width = _TILE[0] // _ROW_STEP, _TILE[1]
    tiles = np.zeros((-(-len(rows) // height), -(-rows.shape[1] // width)), np.float32)
    inside = np.zeros(tiles.shape, np.bool_)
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
            y, x = tile_row * height + height // 2, column * width + width // 2
            inside[tile_row, column] = y < len(rows) and x < rows.shape[1] and weights[y, x] > 0
    return tiles, inside


@fast_kernel
def _relative(tiles: Array, inside: Mask, level: float) -> Array:
    """Tiles as multiples of their geometric mean, which a change of gain or grain leaves alone."""
    raised = tiles + np.float32(_FLOOR * level)
    typical = np.exp((np.log(raised) * inside).sum() / inside.sum()) if inside.any() else level
    return raised / np.float32(typical)


@fast_kernel
def _follow(now: Array, usual: Array) -> Mask:
    """Mark the tiles that have risen. `usual` follows slowly, so that text cannot fade in."""
    risen = np.zeros(now.shape, np.bool_)
    for y in range(now.shape[0]):
        for x in range(now.shape[1]):
            risen[y, x] = now[y, x] > _RISE * max(usual[y, x], 0.9)
            if risen[y, x]:
                usual[y, x] = now[y, x]
            elif now[y, x] < usual[y, x]:
                usual[y, x] += _FALL * (now[y, x] - usual[y, x])
    return risen
