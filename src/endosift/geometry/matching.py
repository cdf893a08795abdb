"""How well two frames show the same scene, at the best shift between them."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel, inlined
from endosift._types import Array
from endosift.geometry.thumbnail import ThumbnailGrid, thumbnail
from endosift.geometry.view import View

_REACH = 32
_LEAST_OVERLAP = 0.3
_SLACK = 2
_N_STRIPS = 8
SAME_SCENE = 0.55


class Match(NamedTuple):
    """How two frames agree once they are aligned.

    Attributes
    ----------
    strength
        Their correlation, at most 1, discounted where they overlap little. Each band of rows may
        slide a little on its own, as it does when the probe changes speed smoothly.
    shift
        How far the content moved from the earlier frame to the later, as (x, y) in pixels of the
        thumbnails' coarse detail.
    """

    strength: float
    shift: tuple[int, int]

    @property
    def same_scene(self) -> bool:
        """Whether the two frames overlap, as neighbours in a recording do."""
        return self.strength >= SAME_SCENE


class Neighbour(NamedTuple):
    """The distinct frame before or after another, and how the two match."""

    view: View
    match: Match


def match_views(earlier: View, later: View) -> Match:
    """Align two frames of one field."""
    matcher = matcher_for(thumbnail(later).grid)
    return matcher.match(earlier.derived(_pattern), later.derived(_pattern))


class Matcher:
    """Matches band-passed images of even contrast that are 0 outside one float32 mask."""

    def __init__(self, mask: Array) -> None:
        self._mask, self._area = mask, max(float(mask.sum()), 1.0)
        self._size = tuple(cv2.getOptimalDFTSize(n + _REACH) for n in mask.shape)
        spectrum = self.spectrum(mask)
        overlap = _correlate(spectrum, spectrum)
        overlap /= max(overlap[0, 0], 1)
        self._shifts = [np.rint(np.fft.fftfreq(n) * n).astype(int) for n in self._size]
        reaches = [
            np.abs(s) <= min(_REACH, n - 1) for s, n in zip(self._shifts, mask.shape, strict=True)
        ]
        allowed = np.outer(*reaches) & (overlap > _LEAST_OVERLAP)
        # Dividing by the whole overlap would favour the far shifts, where chance peaks are highest.
        self._weights = (allowed / np.maximum(overlap, _LEAST_OVERLAP) ** 0.6).astype(np.float32)
        self._per_overlap = (allowed / np.maximum(overlap, _LEAST_OVERLAP)).astype(np.float32)
        self._moved = np.flatnonzero(allowed & (np.hypot(*np.ix_(*self._shifts)) > 1.5))
        self._per_chance = np.sqrt(self._per_overlap.take(self._moved))

    def spectrum(self, image: Array) -> Array:
        """The transform that `match` needs, which serves for both of a frame's neighbours."""
        padded = np.zeros(self._size, np.float32)
        padded[: image.shape[0], : image.shape[1]] = image
        return cv2.dft(padded, nonzeroRows=image.shape[0])

    def match(self, earlier: tuple[Array, Array], later: tuple[Array, Array]) -> Match:
        """Align two images, each given with its spectrum, and compare them band by band."""
        peak = int((_correlate(later[1], earlier[1]) * self._weights).argmax())
        row, column = divmod(peak, self._size[1])
        dy, dx = int(self._shifts[0][row]), int(self._shifts[1][column])
        fit, shared = _banded_fit(earlier[0], later[0], self._mask, dx, dy)
        # Fisher's z of a chance correlation grows as the root of the overlap shrinks.
        evidence = math.atanh(min(max(fit, 0), 0.9999)) * math.sqrt(shared / self._area)
        return Match(math.tanh(evidence), (dx, dy))

    def prominence(self, first: Array, second: Array) -> float:
        """The best correlation of two spectra's images, in deviations of that at all shifts.

        Shifts of a pixel or less do not count.
        """
        scores = _correlate(first, second).take(self._moved) * self._per_chance
        return float(
            scores.max(initial=0) * math.sqrt(scores.size) / (np.linalg.norm(scores) + 1e-12)
        )

    def repetition(self, spectrum: Array) -> float:
        """An image's highest correlation with itself, at any peak but that of no shift."""
        likeness = _correlate(spectrum, spectrum) * self._per_overlap
        power = float(likeness[0, 0]) + 1e-9
        wrapped = cv2.copyMakeBorder(likeness, 1, 1, 1, 1, cv2.BORDER_WRAP)
        is_peak = likeness >= cv2.dilate(wrapped, np.ones((3, 3), np.uint8))[1:-1, 1:-1]
        is_peak[0, 0] = False
        return float((likeness * is_peak).max()) / power


@lru_cache(maxsize=8)
def matcher_for(grid: ThumbnailGrid) -> Matcher:
    """The matcher for the coarse detail of one field's thumbnails."""
    return Matcher(grid.coarse_mask)


def _pattern(view: View) -> tuple[Array, Array]:
    small = thumbnail(view)
    return small.coarse, matcher_for(small.grid).spectrum(small.coarse)


def _correlate(first: Array, second: Array) -> Array:
    product = cv2.mulSpectrums(first, second, 0, conjB=True)
    return cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)


@fast_kernel
def _banded_fit(first: Array, second: Array, mask: Array, dx: int, dy: int) -> tuple[float, float]:
    """The correlation when half-overlapping bands of equal power each take their best place.

    The second image has moved by (dx, dy). Also returns the area that the two share.
    """
    height, width, span = len(mask) - abs(dy), mask.shape[1] - abs(dx), 2 * _SLACK + 1
    ours = np.empty((height, width), np.float32)
    theirs = np.zeros((height + span - 1, width + span - 1), np.float32)
    powers, area = np.empty(height), 0.0
    for y in range(height):
        top, left, bottom, right = y + max(-dy, 0), max(-dx, 0), y + max(dy, 0), max(dx, 0)
        a, in_a, b, in_b = (
            first[top, left:],
            mask[top, left:],
            second[bottom, right:],
            mask[bottom, right:],
        )
        power = shared = np.float32(0)
        for x in range(width):
            both = in_a[x] * in_b[x]
            ours[y, x] = u = a[x] * both
            theirs[y + _SLACK, x + _SLACK] = v = b[x] * both
            power, shared = power + u * u + v * v, shared + both
        powers[y], area = power / 2 + 1e-6, area + float(shared)
    products = np.zeros((_N_STRIPS + 1, span, span))
    per_power, strip, total = _N_STRIPS / powers.sum(), 0.0, 0.0
    for y in range(height):
        strip += powers[y] * per_power
        # A row belongs to the bands on both sides of its strip; the outermost two are half bands.
        band = min(int(strip), _N_STRIPS - 1)
        total += powers[y] * ((band > 0) + (band < _N_STRIPS - 1))
        for down in range(span):
            sums = _slid_products(ours, theirs, y, y + down)
            for across in range(span):
                products[band, down, across] += sums[across]
                products[band + 1, down, across] += sums[across]
    best = 0.0
    for band in range(1, _N_STRIPS):
        best += products[band].max()
    return best / total, area


@inlined
def _slid_products(first: Array, second: Array, y: int, other_y: int) -> tuple[np.float32, ...]:
    """A row's dot products with a wider row, at each of the five places within the slack."""
    a = b = c = d = e = np.float32(0)
    for x in range(first.shape[1]):
        value = first[y, x]
        a += value * second[other_y, x]
        b += value * second[other_y, x + 1]
        c += value * second[other_y, x + 2]
        d += value * second[other_y, x + 3]
        e += value * second[other_y, x + 4]
    return a, b, c, d, e
