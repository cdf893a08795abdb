"""Finding and measuring the scale bar that an export has burnt in."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.field import Box
from endosift.geometry.levels import floored, grey_level

_LEAST_CONTRAST = 40
_SHORTEST = 9
_MARGIN = 8
_STROKES = (2, 13)


class ScaleBar(NamedTuple):
    """The two ends of a bar, and its row, in pixels whose centres are whole numbers."""

    left: float
    right: float
    y: float

    @property
    def length(self) -> float:
        return self.right - self.left


def find_scale_bar(image: Array) -> ScaleBar | None:
    """Find a picture's scale bar: a level, even line with a short label next to it.

    Parameters
    ----------
    image : (height, width) array
        One frame or, better, the mean of several. The bar may be light or dark, and lie anywhere.

    Returns
    -------
    ScaleBar or None
        To a fraction of a pixel. None if there is no bar, or several that differ.

    Examples
    --------
    >>> from endosift.simulate.frames import simulate_frames
    >>> from endosift.simulate.settings import Simulation
    >>> round(find_scale_bar(next(simulate_frames(Simulation(size=500))).pixels).length)
    42
    """
    picture = np.pad(floored(image) / np.float32(grey_level(image)), _MARGIN, mode="edge")
    bars = [bar for signed in (picture, -picture) for bar in _light_bars(signed)]
    lengths = [bar.length for bar in bars]
    return bars[0] if lengths and max(lengths) < 1.05 * min(lengths) else None


def _light_bars(picture: Array) -> Iterator[ScaleBar]:
    """Those in a picture that has been given a margin."""
    side = min(picture.shape)
    thickest = np.ones((max(11, side // 30) | 1, 1))
    ridges = cv2.morphologyEx(picture, cv2.MORPH_TOPHAT, thickest)
    level = cv2.morphologyEx(ridges, cv2.MORPH_OPEN, np.ones((1, max(_SHORTEST, side // 50) | 1)))
    lines = level > np.maximum(_LEAST_CONTRAST, 0.5 * cv2.dilate(level, np.ones((5, 1))))
    measures = cv2.connectedComponentsWithStats(lines.view(np.uint8))[2][1:]
    for left, top, width, height, _ in measures.tolist():
        box = Box(top, top + height, left, left + width)
        if width < max(4 * height, _SHORTEST + 1) or not _is_within(box, picture.shape):
            continue
        row = top + int(ridges[box.slices].mean(axis=1).argmax())
        ink, rise = (np.median(each[row, left : box.right]) for each in (picture, ridges))
        ends = _ends((picture[row, left - 5 : box.right + 5] - ink) / rise + 1)
        if ends is not None and ends[1] - ends[0] > _SHORTEST:
            inked = (picture - ink) / rise + 1
            if _stands_alone(inked, box) and _is_labelled(inked, box):
                start = left - 5.5 - _MARGIN
                yield ScaleBar(start + ends[0], start + ends[1], top + (height - 1) / 2 - _MARGIN)


def _is_within(box: Box, shape: tuple[int, ...]) -> bool:
    return min(box.top, box.left, shape[0] - box.bottom, shape[1] - box.right) >= _MARGIN


def _ends(inked: Array) -> tuple[float, float] | None:
    """Where a row's ink starts and stops, if it is even and ends sharply, as strands do not."""
    ends = (inked[:7], inked[:-8:-1])
    if max(end[:2].max() for end in ends) < 0.6 and np.abs(inked[7:-7] - 1).mean() < 0.05:
        shares = [((end - end[:2].mean()) / (1 - end[:2].mean())).clip(0, 1) for end in ends]
        if all(np.diff(share).max() > 0.4 for share in shares):
            return float(7 - shares[0][2:].sum()), float(len(inked) - 7 + shares[1][2:].sum())
    return None


def _stands_alone(inked: Array, bar: Box) -> bool:
    """Whether a line is no part of a letter, and not the side of a box. It may end in ticks."""
    beside = inked[[bar.top - 2, bar.bottom + 1], bar.left + 3 : bar.right - 3]
    if np.quantile(beside, 0.9, axis=1).max() > 0.6 or _has_slanted_stroke(inked, bar):
        return False
    reach = min(max(4, (bar.right - bar.left) // 3), 12)
    above, below = slice(max(bar.top - reach, 0), bar.top), slice(bar.bottom, bar.bottom + reach)
    stems = {
        bool((inked[rows, end - 3 : end + 3].max(axis=1) > 0.6).all())
        for rows in (above, below)
        for end in (bar.left, bar.right)
    }
    return len(stems) == 1


def _has_slanted_stroke(inked: Array, bar: Box) -> bool:
    """Whether ink that is joined to a line runs over or under its middle, as in a Z or a 7."""
    around = bar.grown(_MARGIN, 1)
    _, labels = cv2.connectedComponents((inked[around.slices] > 0.6).view(np.uint8))
    joined = labels == labels[len(labels) // 2, labels.shape[1] // 2]
    return bool(joined[[1, -2], 5:-5].any())


def _is_labelled(inked: Array, bar: Box) -> bool:
    """Whether the strokes of a few characters stand by a bar. An underlined name has more."""
    reach = max(16, min(inked.shape) // 18)
    piece = inked[bar.grown(reach, 2 * reach).slices]
    strokes = cv2.morphologyEx(piece, cv2.MORPH_TOPHAT, np.ones((1, reach // 2 | 1)))
    is_stroke = (strokes > 0.3) & (piece > 0.3)
    crossed = np.count_nonzero(is_stroke[:, 1:] & ~is_stroke[:, :-1], axis=1)
    return bool(_STROKES[0] <= np.sort(crossed)[-2] <= _STROKES[1])
