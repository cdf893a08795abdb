"""How well two frames show the same scene, at the best shift between them."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from endosift._types import Array
from endosift.geometry.thumbnail import ThumbnailGrid, thumbnail
from endosift.geometry.view import View

_REACH = 32
_LEAST_OVERLAP = 0.3
_SLACK = 2
_N_STRIPS = 8
_SAME_SCENE = 0.55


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
        return self.strength >= _SAME_SCENE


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
        self._weights = allowed / np.maximum(overlap, _LEAST_OVERLAP) ** 0.6
        self._per_overlap = (allowed / np.maximum(overlap, _LEAST_OVERLAP)).astype(np.float32)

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
        (top, bottom), (left, right) = _overlaps(dy), _overlaps(dx)
        shared = self._mask[top, left] * self._mask[bottom, right]
        fit = _banded_fit(earlier[0][top, left] * shared, later[0][bottom, right] * shared)
        # Fisher's z of a chance correlation grows as the root of the overlap shrinks.
        evidence = math.atanh(min(max(fit, 0), 0.9999)) * math.sqrt(shared.sum() / self._area)
        return Match(math.tanh(evidence), (dx, dy))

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


def _overlaps(shift: int) -> tuple[slice, slice]:
    """Along one axis, the parts of an image and of its shifted copy that show the same."""
    start, end = slice(None, -abs(shift) or None), slice(abs(shift), None)
    return (start, end) if shift >= 0 else (end, start)


def _banded_fit(first: Array, second: Array) -> float:
    """The correlation when half-overlapping bands of equal power each take their best place."""
    padded = cv2.copyMakeBorder(second, _SLACK, _SLACK, _SLACK, _SLACK, cv2.BORDER_CONSTANT)
    n = 2 * _SLACK + 1
    slid = as_strided(padded, (n, n, *first.shape), padded.strides * 2, writeable=False)
    products = np.vecdot(slid, first).reshape(n * n, -1)
    powers = (np.vecdot(first, first) + np.vecdot(second, second)) / 2 + 1e-6
    strips = np.cumsum(powers) * (_N_STRIPS / powers.sum())
    members = (np.abs(strips[:, None] - np.arange(1, _N_STRIPS)) <= 1).astype(np.float32)
    return float((products @ members).max(axis=0).sum() / (powers @ members).sum())
