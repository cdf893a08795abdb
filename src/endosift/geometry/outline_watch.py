"""Checking, from a few hundred pixels, that a frame still has the outline of those before it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from endosift._jit import kernel
from endosift._types import Array, Mask
from endosift.geometry.field import Box
from endosift.geometry.finding import Outline, SeveralPicturesError, find_outline
from endosift.geometry.levels import grey_level, is_lit

_N_POINTS = 256
_MOST_CHANGED = 0.12
_LOOK_EVERY = 32
_FLAWLESS_RIM = 0.97


class OutlineWatch:
    """Follows one outline through a film.

    Just outside it nothing should change, and just inside it there should be no stretch of one
    level. Glare and black tissue can break either rule, so a frame that does is looked at whole.

    Parameters
    ----------
    outline : Outline
    pixels : (height, width) array
        A frame that has this outline.
    """

    def __init__(self, outline: Outline, pixels: Array) -> None:
        self.outline = outline
        self._level = grey_level(pixels)
        self._outside, self._inside = _outside(outline), _along_edge(outline.mask)
        self._surround = pixels.take(self._outside).astype(np.float32)
        noise = np.median(np.abs(np.diff(self._surround))) if len(self._surround) > 1 else 0
        is_noisy = outline.moves and noise < 10 * self._level
        tolerance = 8 * self._level + (5 * noise if is_noisy else 0)
        self._tolerance = np.full(len(self._surround), tolerance, np.float32)
        self._usual_evenness = min(self._evenness(pixels), 0.8)
        self._since_look = 0

    def fits(self, pixels: Array) -> bool:
        """Whether the next frame has this outline."""
        self._since_look += 1
        changes = self._changes(pixels)
        if self._is_disturbed(changes):
            if not (self.outline.moves and self.outline.is_like(find_outline([pixels]))):
                return False
            np.maximum(self._tolerance, 1.5 * changes, out=self._tolerance)
            return True
        evenness = self._evenness(pixels)
        if not self._is_due(evenness) or not is_lit(pixels):
            return True
        if self._is_replaced_by(find_outline([pixels])):
            return False
        self._usual_evenness, self._since_look = max(self._usual_evenness, evenness), 0
        return True

    def is_back(self, pixels: Array) -> bool:
        """Whether a frame plainly has this outline again, after some that had not."""
        is_even = self._evenness(pixels) > min(self._most_even, 0.9)
        return not is_even and not self._is_disturbed(self._changes(pixels))

    @property
    def _most_even(self) -> float:
        return max(0.3, 0.27 + 0.75 * self._usual_evenness)

    def _changes(self, pixels: Array) -> Array:
        return np.asarray(np.abs(pixels.take(self._outside).astype(np.float32) - self._surround))

    def _is_disturbed(self, changes: Array) -> bool:
        share = _MOST_CHANGED if self.outline.disc else _MOST_CHANGED / 3
        return bool(np.count_nonzero(changes > self._tolerance) > share * len(changes) + 2)

    def _evenness(self, pixels: Array) -> float:
        ordered = pixels.take(self._inside).astype(np.float32)
        ordered.sort()
        return _commonest_share(ordered, 2 * self._level)

    def _is_due(self, evenness: float) -> bool:
        """Whether the edge has just turned even, or has been so for long enough to look again."""
        is_time = self._since_look >= _LOOK_EVERY
        lasting = 0.8 if self.outline.disc else 0.3
        return evenness > self._most_even or (is_time and evenness > lasting)

    def _is_replaced_by(self, seen: Outline) -> bool:
        if seen.is_like(self.outline):
            return False
        if seen.disc is not None:
            return seen.is_plain_disc
        # Without a rim to go by, a dark frame looks like a rectangle that fills the screen.
        return self.outline.disc is None and not seen.mask.all()


def first_outline(
    frames: Sequence[Array], image: Array, choose: Callable[[SeveralPicturesError], Outline]
) -> tuple[Outline, int]:
    """The outline with which frames begin, and how many keep to it.

    `image` is their mean. Among several pictures `choose` decides, or raises the error.
    """
    try:
        outline = find_outline(frames, image)
        if len(frames) == 1 or _fits_all(outline, frames):
            return outline, len(frames)
    except SeveralPicturesError as error:
        # A disc that moves makes two pictures, of which the first frame has only one.
        outline = find_outline(frames[:1])
        if outline.disc is None or _n_fitting(outline, frames) == len(frames):
            outline = choose(error)
            return outline, _n_fitting(outline, frames)
    outline = find_outline(frames[:1])
    if outline.disc is None:  # A rectangle shows its outline only by changing.
        outline = Outline(outline.mask)
    count = _n_fitting(outline, frames)
    outline = find_outline(frames[:count])
    return outline, _n_fitting(outline, frames[:count])


def _fits_all(outline: Outline, frames: Sequence[Array]) -> bool:
    # A disc that moves a little leaves a mean with a broken or oval rim, which no frame has.
    disc = outline.disc
    if disc and (outline.rim_share < _FLAWLESS_RIM or disc.aspect != 1):
        first, last = find_outline(frames[:1]), find_outline(frames[-1:])
        if first.is_plain_disc and last.is_plain_disc and not first.is_like(last):
            return False
    fits_first = OutlineWatch(outline, frames[-1]).fits(frames[0])
    return fits_first and _n_fitting(outline, frames) == len(frames)


def _n_fitting(outline: Outline, frames: Sequence[Array]) -> int:
    watch = OutlineWatch(outline, frames[0])
    return next((n for n in range(1, len(frames)) if not watch.fits(frames[n])), len(frames))


def _outside(outline: Outline) -> Array:
    """Flat indices of pixels that should not change."""
    height, width = outline.mask.shape
    if (disc := outline.disc) is not None:
        ring = (disc.radius + disc.rim + 2) * np.exp(2j * np.pi * np.arange(_N_POINTS) / _N_POINTS)
        rows, columns = np.rint([disc.y + ring.imag, disc.x + disc.aspect * ring.real]).astype(int)
        keep = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.asarray(rows[keep] * width + columns[keep])
    # A rectangle may be the endoscope's picture, so a disc that lights up anywhere matters.
    # One that has not moved yet may be a card, and then any change does.
    beyond = np.ones((height, width), bool)
    if outline.moves:
        beyond[Box.around(outline.mask).grown(8, 8).slices] = False
    stride = max(1, min(height, width) // 24)
    rows, columns = np.nonzero(beyond[::stride, ::stride])
    return np.asarray(stride * (rows * width + columns))


def _along_edge(mask: Mask) -> Array:
    """Flat indices of pixels spread evenly around the inside of a mask's edge."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.concatenate(contours)[:, 0].astype(np.intp)
    columns, rows = points[:: 1 + len(points) // _N_POINTS].T
    return np.asarray(rows * mask.shape[1] + columns)


@kernel
def _commonest_share(ordered: Array, width: float) -> float:
    """The largest share of sorted values that lie within `width` of each other."""
    most = first = 0
    for last in range(len(ordered)):
        while ordered[last] - ordered[first] > width:
            first += 1
        most = max(most, last - first + 1)
    return most / len(ordered)
