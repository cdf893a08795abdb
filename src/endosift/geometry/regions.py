"""The pictures on a recorded screen: the parts that change, or that are not one even level."""

from collections.abc import Iterator

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.field import Box
from endosift.geometry.levels import coarse, quantile
from endosift.geometry.outline import Disc, find_disc, rim_in_view

_SMALL_SIDE = 120
_MOST_LEVELS = 6
_THINNEST_BAR = 4


def changing(change: Array, level: float, share: float = 0.05) -> Mask:
    """Where a map of change exceeds `share` of its usual height, and a codec's flicker.

    A codec rings around a moving picture, but far less than the picture beside it changes.
    """
    change = change.astype(np.float32, copy=False)
    nearby = cv2.dilate(cv2.blur(change, (5, 5)), np.ones((13, 13), np.uint8))
    least = max(1.5 * level, share * quantile(coarse(nearby), 0.95))
    return np.asarray(change > np.maximum(0.12 * nearby, least))


def uneven(image: Array, level: float) -> Mask:
    """What is left of a picture without its windows, bars and margins of one even level."""
    small = image[::2, ::2]
    is_flat = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _square(5)) < 0.6 * level
    values, counts = np.unique(np.rint(small[is_flat] / level), return_counts=True)
    even = np.zeros(image.shape, bool)
    for common in np.argsort(-counts)[:_MOST_LEVELS]:
        if counts[common] > 0.01 * small.size:
            near = np.abs(image - values[common] * level) < 3.5 * level
            even |= cv2.morphologyEx(near.view(np.uint8), cv2.MORPH_OPEN, _square(3)) > 0
    return ~even


def bodies(active: Mask, thinnest: float = 0.07) -> Iterator[Mask]:
    """Each connected part that is thicker than text: `thinnest` of the frame's shorter side."""
    height, width = active.shape
    zoom = min(1.0, _SMALL_SIDE / min(height, width))
    size = (round(width * zoom), round(height * zoom))
    small = cv2.resize(active.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
    side = round(thinnest * min(size)) | 1
    solid = cv2.medianBlur((small > 100).view(np.uint8), 3)
    solid = cv2.morphologyEx(solid, cv2.MORPH_OPEN, _square(side), borderValue=0)
    count, labels, measures, _ = cv2.connectedComponentsWithStats(solid)
    for label in range(1, count):
        if measures[label, cv2.CC_STAT_AREA] > 0.03 * min(size) ** 2:
            body = cv2.dilate((labels == label).view(np.uint8), _square(side // 4 | 3))
            yield active & cv2.resize(body, (width, height), interpolation=0).view(bool)


def discs(active: Mask) -> list[tuple[Disc, float, Mask]]:
    """Each round picture, with the share of its rim that shows, and its pixels."""
    found: list[tuple[Disc, float, Mask]] = []
    # The second pass parts pictures that touch.
    for body in (body for thinnest in (0.07, 0.25) for body in bodies(active, thinnest)):
        box = Box.around(body)
        if any(body[box.slices][other[box.slices]].any() for _, _, other in found):
            continue
        disc, share = find_disc(np.ascontiguousarray(body[box.slices]))
        # The cut corners of an endoscope's picture lie on a circle too, but on little of it.
        if disc and share > 0.75 and share * rim_in_view(disc, body[box.slices].shape).mean() > 0.3:
            found.append((disc._replace(x=disc.x + box.left, y=disc.y + box.top), share, body))
    return found


def rectangles(active: Mask) -> list[Box]:
    """Each picture that fills a box. One that a banner cuts in two counts once."""
    boxes: list[Box] = []
    for body in bodies(active):
        box = _trimmed(body)
        if body[box.slices].mean() < 0.75 or not all(_straight_sides(body, box)):
            continue
        above = boxes[-1] if boxes else None
        if above and max(abs(above.left - box.left), abs(above.right - box.right)) < _THINNEST_BAR:
            box = box._replace(top=boxes.pop().top)
        boxes.append(_snapped(box, active.shape))
    return boxes


def inside_margins(active: Mask) -> Box:
    """The frame without its margins. A dark patch of tissue has no straight edge, and stays."""
    whole = Box(0, active.shape[0], 0, active.shape[1])
    parts = list(bodies(active))
    if not parts:
        return whole
    picture = np.logical_or.reduce(parts)
    box = _trimmed(picture)
    sides = zip(box, whole, _straight_sides(picture, box), strict=True)
    box = _snapped(Box(*(side if is_cut else edge for side, edge, is_cut in sides)), active.shape)
    return box if active[box.slices].sum() > 0.7 * active.sum() else whole


def _trimmed(body: Mask) -> Box:
    """The box of a body, without the ringing or the letters that cling to it."""
    ends = []
    for axis in (1, 0):
        counts = np.count_nonzero(body, axis=axis)
        ends += (np.flatnonzero(counts > 0.3 * counts.max())[[0, -1]] + [0, 1]).tolist()
    return Box(*ends)


def _straight_sides(body: Mask, box: Box) -> list[bool]:
    """Whether the body lies along the top, bottom, left and right of a box."""
    part = body[box.slices]
    inset = min(2, min(part.shape) - 1)
    lines = (part[inset], part[-1 - inset], part[:, inset], part[:, -1 - inset])
    return [bool(line.mean() > 0.6) for line in lines]


def _snapped(box: Box, shape: tuple[int, ...]) -> Box:
    edges = zip(box, (0, shape[0], 0, shape[1]), strict=True)
    return Box(*(edge if abs(side - edge) < _THINNEST_BAR else side for side, edge in edges))


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)
