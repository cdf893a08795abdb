"""Frames that show no live tissue: title cards, test bars and frozen pictures."""

import cv2
import numpy as np

from endosift._jit import fast_kernel, kernel
from endosift._types import Array, Mask
from endosift.geometry.field import Box
from endosift.geometry.levels import coarse, coarse_stride, floored, grey_level
from endosift.geometry.text import find_text, without

SETTLING = 32
"""The stored frames that a codec may take before it repeats a frozen picture exactly."""

# Exports store a frame up to 8 times, so only a longer wait proves that no new one came.
_LAGS = (9, 16)
_N_POINTS = 1500
_LEEWAY = 0.01


def is_bars(pixels: Array) -> bool:
    """Whether the upper part of a frame is a row of even, upright bars."""
    height, width = pixels.shape
    upper = floored(pixels[height // 16 : 5 * height // 8 : height // 32 + 1, :: width // 96 + 1])
    if len(upper) < 8:
        return False
    ordered = np.sort(upper, axis=0)
    bars = ordered[len(upper) // 2]
    span, steps = float(bars.max() - bars.min()), np.abs(np.diff(bars))
    # A station's name may cross the bars, so each is judged by the middle half of its values.
    unevenness = ordered[-1 - len(upper) // 4] - ordered[len(upper) // 4]
    is_even = unevenness.mean() < 0.03 * span and np.mean(steps < 0.02 * span) > 0.7
    return bool(is_even and np.count_nonzero(steps > 0.04 * span) >= 5)


def is_card(pixels: Array, mask: Mask | None = None) -> bool:
    """Whether the middle of a frame, or of its field, holds text on an even ground."""
    mask = np.ones(pixels.shape, bool) if mask is None else mask
    grid = _averaged(pixels)
    steps = np.maximum(np.abs(np.diff(grid, axis=0)[:, :-1]), np.abs(np.diff(grid, axis=1)[:-1]))
    detail = steps > 1.5 * grey_level(pixels)
    if not steps.any() or _has_picture(detail, coarse(mask)[:-1, :-1], 0.5, 0.85, side=16):
        return False
    lines, box = find_text(pixels, mask), Box.around(mask)
    # A dark frame of an export has its logo and scale bar in the corners.
    middle = box.grown((box.top - box.bottom) // 6, (box.left - box.right) // 6)
    if not any(middle.holds_middle_of(line) for line in lines):
        return False
    return not _has_picture(detail, coarse(without(mask, lines))[:-1, :-1], 0.15, 0.75, side=8)


def _averaged(pixels: Array) -> Array:
    """The `coarse` grid, with each value the mean of a few, which evens out a recorder's noise."""
    side, is_native = (min(coarse_stride(pixels.shape), 5),) * 2, pixels.dtype == np.uint8
    return np.asarray(floored(coarse(cv2.blur(pixels if is_native else floored(pixels), side))))


def _has_picture(detail: Mask, where: Mask, overall: float, local: float, side: int) -> bool:
    """Whether detail fills a share of all the places given, or a larger share of some square."""
    detail = detail & where
    if np.count_nonzero(detail) > overall * np.count_nonzero(where):
        return True
    return bool(cv2.blur(detail.astype(np.float32), (side, side)).max() > local)


class FreezeWatch:
    """Tells a frozen picture from a probe at rest, whose noise never comes back the same.

    Parameters
    ----------
    mask : (height, width) bool array
        The picture. A clock outside it may run on.
    is_disc : bool
        A disc is no card, so it was real when it first showed, and only its copies are frozen.
    """

    def __init__(self, mask: Mask, is_disc: bool) -> None:
        stride = max(1, int(np.sqrt(np.count_nonzero(mask) / _N_POINTS)))
        rows, columns = np.nonzero(mask[::stride, ::stride])
        self._places = stride * (rows * mask.shape[1] + columns)
        self._counts = np.ones(len(rows), bool)
        self._recent = np.zeros((_LAGS[1] + 1, len(rows)), np.float32)
        self._first = self._recent[0].copy()
        self._is_disc, self._first_is_real = is_disc, False
        self._n_alike = self._since_frozen = 0
        self._leeway = _LEEWAY

    def watch_only(self, mask: Mask) -> None:
        """Leave out the text on the picture, which may be a clock."""
        self._counts = mask.take(self._places)
        # A codec can go on retouching a card for good, and no probe is as steady as that.
        if not (self._is_disc or self._counts.all()):
            self._leeway = 10 * _LEEWAY

    def push(self, pixels: Array) -> int:
        """Take the next frame. Returns how many of the last frames are now known to be frozen."""
        sample = pixels.take(self._places).astype(np.float32)
        if not (self._n_alike and _is_near(sample, self._first)):
            self._first_is_real = self._is_disc and self._n_alike > 0
            self._first, self._n_alike, self._since_frozen = sample, 0, SETTLING
        self._n_alike += 1
        self._since_frozen += 1
        self._recent[self._n_alike % len(self._recent)] = sample
        lag = _lag_of_copy(self._recent, self._n_alike, self._counts, self._leeway)
        has_text = not self._counts.all()
        is_blank = (lag or has_text) and self._is_blank(sample, grey_level(pixels))
        if is_blank and has_text:  # A card that faded in, so that its text was never new.
            return 1
        if is_blank or not lag:
            is_card = self._leeway > _LEEWAY and self._since_frozen < SETTLING
            return int(is_card)
        since, self._since_frozen = self._since_frozen, 0
        if self._n_alike > SETTLING:
            return max(lag, since if since <= SETTLING else 0)
        return self._n_alike - self._first_is_real

    def _is_blank(self, sample: Array, level: float) -> bool:
        """Whether the picture is all one level, which is darkness or glare and not a freeze."""
        return bool(self._counts.any() and np.ptp(sample[self._counts]) < 7 * level)


@fast_kernel
def _is_near(sample: Array, other: Array) -> bool:
    """Whether two samples differ by no more than a poor codec makes them."""
    distance = total = squares = np.float32(0)
    for place in range(len(sample)):
        distance += abs(sample[place] - other[place])
        total += other[place] - other[0]
        squares += (other[place] - other[0]) ** 2
    return bool(distance**2 <= 0.04 * abs(squares * len(other) - total**2))


@kernel
def _lag_of_copy(recent: Array, count: int, counts: Mask, leeway: float) -> int:
    """How far back the last of `count` samples has an exact copy that is no mere repeat, or 0."""
    if count <= _LAGS[0]:
        return 0
    last = recent[count % len(recent)]
    # Black, which is the same in any frame, proves nothing.
    most = leeway * np.count_nonzero(last > last.min())
    for lag in range(_LAGS[0], min(_LAGS[1], count - 1) + 1):
        if np.count_nonzero((last != recent[(count - lag) % len(recent)]) & counts) <= most:
            return lag
    return 0
