"""Finding burnt-in text in one picture, wherever it lies."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.field import Box
from endosift.geometry.levels import change_map, floored, grey_level, mean_frame
from endosift.geometry.text_network import CELL, text_scores

SURE = 2.2
"""The log odds that some of a line's cells must reach."""
FAINT = 0.3
"""The log odds that are enough where text is known to have been."""
CONTEXT = (24, 48)
"""The rows and columns around a place that help to judge it."""

_DOUBTFUL = -1.7
_REACH = 6
_FEWEST_SURE_CELLS = 3
_FEWEST_STILLS = 4
_SHRINK = 3
_SLANTS = (-60, -45, -30, -15, 15, 30, 45, 60)


def find_text(pixels: Array, mask: Mask, part: Box | None = None, sure: float = SURE) -> list[Box]:
    """Find the lines of text that lie in a field, or reach into it.

    Parameters
    ----------
    pixels : (height, width) array
        A frame, or a map of how much each pixel changes over several.
    mask : (height, width) bool array
        The field. What lies around it helps to recognise text that crosses its edge.
    part : Box, optional
        Look only here.
    sure : float
        The log odds from which a mark counts as text.

    Returns
    -------
    list of Box
        Tight around each line or block; `without` blanks them.
    """
    rows, columns = (part or Box.around(mask)).grown(*CONTEXT).slices
    picture, visible = _normalised(pixels[rows, columns], pixels, mask), mask[rows, columns]
    found: list[Box] = []
    # The network knows letters up to about 40 px high, so larger ones are sought in smaller copies.
    for cell, shrunk in _pyramid(picture):
        scores = text_scores(shrunk)
        # Shrunken strands can look like letters. Real ones show at full size too, in part.
        is_tall = any(line.bottom - line.top >= 4 * CELL for line in found)
        least = sure + 2 * (cell > CELL and not is_tall)
        if np.count_nonzero(scores > least) >= _FEWEST_SURE_CELLS:
            counted = _centres(without(visible, found), cell, scores.shape)
            cells = _lines(scores, least, counted, is_coarse=cell > CELL)
            found += [line.scaled(cell, cell) for line in cells]
    lines = (line.moved(rows.start, columns.start) for line in found)
    return [line for line in lines if not _is_flicker(pixels[line.slices])]


def find_slanted_text(pixels: Array, mask: Mask, part: Box) -> list[Box]:
    """As `find_text`, for lines that run at a slant, as watermarks do. It costs far more."""
    reach = max(part.bottom - part.top, part.right - part.left) // 2 + 2 * CONTEXT[1]
    middle = ((part.left + part.right) / 2, (part.top + part.bottom) / 2)
    found, size = [], (2 * reach, 2 * reach)
    for angle in _SLANTS:
        turn = cv2.getRotationMatrix2D(middle, angle, 1)
        turn[:, 2] += reach - np.array(middle)
        inside = cv2.warpAffine(mask.view(np.uint8), turn, size, flags=cv2.INTER_NEAREST).view(bool)
        turned = cv2.warpAffine(pixels, turn, size, borderMode=cv2.BORDER_REPLICATE)
        for top, bottom, left, right in find_text(turned, inside, sure=SURE + 1):
            corners = np.array([(x, y, 1) for x in (left, right) for y in (top, bottom)])
            x, y = np.rint(cv2.invertAffineTransform(turn) @ corners.T).astype(int).tolist()
            found.append(Box(min(y), max(y), min(x), max(x)))
    return found


def shared_text(stills: Sequence[tuple[Array, Mask]], found: list[list[Box]]) -> list[list[Box]]:
    """Add to the text that was found in each of several stills what the others show of it.

    Text that they all have stands out in their mean, and is a hole in their change. And where one
    has text, much less counts as text in another.
    """
    if len(stills) < 2:
        return found
    common: list[Box] = []
    if len(stills) >= _FEWEST_STILLS:
        frames = [floored(pixels) for pixels, _ in stills]
        inside = np.logical_or.reduce([mask for _, mask in stills])
        # Text on a single still raises the change of only one half.
        change = np.minimum(change_map(frames[::2]), change_map(frames[1::2]))
        common = find_text(mean_frame(frames), inside)
        if has_moved(change, inside, grey_level(frames[0])):
            common += find_text(np.sqrt(change), without(inside, common))
    places = _repeated([line for lines in found for line in lines], len(stills))
    return [
        lines + common + [box for place in places for box in _faint_text(*still, place)]
        for still, lines in zip(stills, found, strict=True)
    ]


def _repeated(lines: list[Box], n_stills: int) -> list[Box]:
    """One line for each place where two stills, or one of a few, have text."""
    places: list[Box] = []
    for line in sorted(lines, key=lambda line: line.left - line.right):
        is_usual = sum(map(line.meets, lines)) >= 2 or n_stills < _FEWEST_STILLS
        if is_usual and not any(map(line.meets, places)):
            places.append(line)
    return places


def _faint_text(pixels: Array, mask: Mask, place: Box) -> list[Box]:
    lines = [line for line in find_text(pixels, mask, place, FAINT) if line.meets(place)]
    return [place, *lines] if lines else []


def holes(frames: Sequence[Array]) -> Array:
    """A map of change on which fixed text of any colour is black, also over dim tissue."""
    return np.asarray(np.sqrt(change_map(frames), dtype=np.float32))


def has_moved(change: Array, mask: Mask, level: float) -> bool:
    """Whether a `change_map` shows tissue that moved, and not only the blocks of a codec."""
    inside = change[::4, ::8][mask[::4, ::8]]
    return bool(inside.size and np.mean(inside > 3.5 * level) > 0.5)


def padded(line: Box) -> Box:
    """A line of text with room for accents, and for a letter that was missed at either end."""
    size = min(line.bottom - line.top, line.right - line.left)
    return line.grown(3 + min(size // 8, 8), 4 + min(2 * size // 3, 48))


def without(mask: Mask, lines: Iterable[Box]) -> Mask:
    """A copy of a mask, less a padded box around each line of text."""
    mask = mask.copy()
    for line in lines:
        mask[padded(line).slices] = False
    return mask


def _is_flicker(piece: Array) -> bool:
    """Whether all that is there could be a codec's blocks on a black frame."""
    return piece.size == 0 or (piece.dtype == np.uint8 and int(np.ptp(piece)) < 12)


def _pyramid(picture: Array) -> Iterator[tuple[int, Array]]:
    """A picture and its smaller copies, each with the side of its cells in the first."""
    cell = CELL
    while True:
        yield cell, picture
        height, width = (length // _SHRINK for length in picture.shape)
        if height < 4 * CELL or width < 8 * CELL:
            return
        whole = picture[: height * _SHRINK, : width * _SHRINK]
        picture = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        cell *= _SHRINK


def _centres(mask: Mask, cell: int, shape: tuple[int, ...]) -> Mask:
    """A mask at the centre of each cell."""
    rows, columns = (cell * np.arange(length) + cell // 2 for length in shape)
    return mask.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _normalised(piece: Array, pixels: Array, mask: Mask) -> Array:
    """A piece of a frame, with the field's levels from -0.5 to 0.5 as a report would show them."""
    stride = max(1, min(pixels.shape) // 48)
    levels = np.sort(pixels[::stride, ::stride][mask[::stride, ::stride]].astype(np.float32))
    tail = levels.size // 200
    low, high = (levels[tail], levels[-1 - tail]) if levels.size else (0, 0)
    if high - low < 0.06 * high or high == low:  # Nothing here but, perhaps, the text itself.
        low, high = np.float32(piece.min()), np.float32(piece.max())
    span = max(float(high - low), 16.0 if pixels.dtype == np.uint8 else 1e-9)
    picture = piece.astype(np.float32)
    picture -= low + span / 2
    picture *= 1 / span
    return np.clip(picture, -0.8, 1.3, out=picture)


def _lines(scores: Array, sure: float, counted: Mask, is_coarse: bool) -> Iterator[Box]:
    """Boxes, in cells, around each group of likely cells with a few sure ones, some `counted`."""
    is_sure, likely = scores > sure, scores > FAINT
    # Coarse cells spill over the lines that finer ones have found.
    fewest, reach = (_FEWEST_SURE_CELLS, 1) if is_coarse else (1, _REACH)
    _, labels = cv2.connectedComponents(cv2.dilate(likely.view(np.uint8), np.ones((1, 7))))
    for label in np.flatnonzero(np.bincount(labels[is_sure]) >= _FEWEST_SURE_CELLS):
        group = likely & (labels == label)
        if np.count_nonzero(group & is_sure & counted) < fewest:
            continue
        core = Box.around(group)
        # Text goes on along its line, so doubtful cells count there, and not above or below.
        is_upright = core.bottom - core.top > 2 * (core.right - core.left)
        along = (core.grown(reach, 0) if is_upright else core.grown(0, reach)).slices
        line = np.zeros(scores.shape, bool)
        line[along] = scores[along] > _DOUBTFUL
        yield Box.around(line)
