"""Telling the probe's vignetting and fixed pattern, and each frame's gain, from the tissue.

All three come from overlaps: two frames that show one place should show it equally bright.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.geometry.registration import warp
from endosift.mosaics.adjusting import Link, linked_points
from endosift.mosaics.solving import Differences, solve
from endosift.mosaics.store import CELL, FrameStore, binned, blur, rescaled, smoothed

_DARK = 0.02
_RATIO_ERROR = 0.06  # Of a whole link.
_OUTLIER = 0.1
_USUAL_GAIN = 0.25
_MOST_VIGNETTING = 0.45
_PATTERN_PAIRS = 16
_LEAST_SHIFT = 0.08
_DEAD = 0.5


def even_out(store: FrameStore, links: Sequence[Link]) -> Array:
    """Correct the store for the probe, and return the gain that brings each frame to its mosaic."""
    if not links:
        return np.ones(len(store))
    own, shared = _fit_gains(store, links)
    terms = zip(shared.tolist(), _vignetting_terms(*store.axes()), strict=True)
    store.correct(np.exp(sum(factor * term for factor, term in terms)))
    gains = np.exp(-own[:, 0])
    pattern = _fixed_pattern(store, links, gains)
    if (dead := _dead(pattern, store)).any():
        # Beside dead partners other pixels seemed too bright, so they are measured again.
        store.correct(np.where(dead, np.nan, 1))
        pattern = _fixed_pattern(store, links, gains)
    store.correct(pattern)
    return np.asarray(gains)


def _fit_gains(store: FrameStore, links: Sequence[Link]) -> tuple[Array, Array]:
    """The logarithm of each frame's brightness, and the terms of that of the vignetting."""
    pairs, points = (
        np.array([link[:2] for link in links], np.intp).T,
        np.array(linked_points(links)),
    )
    small = np.array([binned(store.small(n), CELL // 2) for n in range(len(store))])
    whites = np.maximum(np.fmax.reduce(small, axis=(1, 2), initial=0), 1e-9)
    factor, frames = store.binning * CELL // 2, np.broadcast_to(pairs[..., None], points.shape)
    pixels = rescaled(store.centre, 1 / factor) + points * (store.diameter / factor)
    seen = map_coordinates(small, [frames, pixels.imag, pixels.real], order=1, cval=np.nan)
    ratios, trust = _ratios(seen, whites[frames])
    terms = np.subtract(*np.stack(_vignetting_terms(points.real, points.imag), axis=-1))
    each = trust[..., None]
    equations = Differences(pairs[0], pairs[1], each, each, terms * each, ratios * trust)
    weights = np.full(len(links), _RATIO_ERROR**-2)
    # Frames that came stretched are all equally bright, and stay near that over long distances,
    # where small errors would otherwise add up and leave one end of the mosaic dark.
    spread = _USUAL_GAIN + 12 * np.var(np.log(whites))
    return solve([equations], weights, np.full((len(store), 1), spread**-2), 2.0, _OUTLIER)


def _ratios(seen: Array, whites: Array) -> tuple[Array, Array]:
    """The log ratio of what two frames saw at each point of each link, and how far to trust it.

    It says little where a frame is nearly black or saturated, or far from the link's other ratios.
    """
    seen = np.maximum(seen, 0) + _DARK / 4 * whites
    ratios, level = np.nan_to_num(np.log(seen[0] / seen[1])), np.nan_to_num(seen / whites).min(0)
    oddness = (ratios - np.median(ratios, axis=1, keepdims=True)) / _MOST_VIGNETTING
    return ratios, level / (level + 2 * _DARK) * (seen < 0.97).all(axis=0) / (1 + oddness**4)


def _vignetting_terms(x: Array, y: Array) -> list[Array]:
    """Each in proportion to how much of it is expected.

    A tilt cannot be told from gains that drift along the path, so little of it is allowed.
    """
    return [0.08 * x, 0.08 * y, 4 * (x * x + y * y), 0.4 * x * y, 0.4 * (x * x - y * y)]


def _fixed_pattern(store: FrameStore, links: Sequence[Link], gains: Array) -> Array:
    """What each pixel reports, over what other pixels report of the same tissue.

    It is measured twice, early and late in the recording, and kept as far as the two agree.
    """
    shifts = np.array([abs(link.overlap.map.shift) for link in links])
    # A blemish wider than the shift between two frames hides itself, so long links are best.
    least = max(_LEAST_SHIFT, np.quantile(shifts, 0.7))
    apart = sorted(link for link, shift in zip(links, shifts, strict=True) if shift >= least)
    if len(apart) < _PATTERN_PAIRS // 2:
        return np.ones(store.mask.shape)
    chosen = np.unique(np.linspace(0, len(apart) - 1, _PATTERN_PAIRS).astype(int))
    early, late = (
        _excess(store, [apart[n] for n in half], gains) for half in np.array_split(chosen, 2)
    )
    excess = np.zeros_like(early)
    for sigma in (store.diameter / 40, store.diameter / 200, 0):
        bands = [_wide_blur(each, sigma) for each in (early, late)]
        early, late = early - bands[0], late - bands[1]
        excess += _agreed(bands[0], bands[1], max(3 * sigma, store.diameter / 50))
    return np.asarray((2 + excess.clip(-1, 1)) / (2 - excess.clip(-1, 1)))


def _dead(pattern: Array, store: FrameStore) -> Array:
    """Where dirt or broken fibres leave too little light to mend. Other frames fill in."""
    side = 2 * round(store.diameter / 150) + 1
    dead = cv2.dilate((pattern < _DEAD).astype(np.uint8), np.ones((side, side), np.uint8)) > 0
    return np.asarray(dead & store.mask & (dead[store.mask].mean() < 0.25))


def _excess(store: FrameStore, links: Sequence[Link], gains: Array) -> Array:
    """The difference between each pixel and its partners, as a share of their mean."""
    sums = np.zeros((2, *store.mask.shape), np.float32)
    for first, second, overlap, _ in links:
        ours, theirs = (store.light(n) * np.float32(gains[n]) for n in (first, second))
        matrix = overlap.map.scaled(store.diameter).matrix(store.centre)
        _add_excess(ours, warp(theirs, matrix, ours.shape, np.nan), sums)
        _add_excess(theirs, warp(ours, cv2.invertAffineTransform(matrix), ours.shape, np.nan), sums)
    return np.asarray((sums[0] / (sums[1] + 0.3)).clip(-1.5, 1.5))


def _agreed(first: Array, second: Array, sigma: float) -> Array:
    """The mean of two measurements, shrunk to the share of it that they have in common nearby."""
    mean = (first + second) / 2
    common = _wide_blur(first * second, sigma) / (_wide_blur(mean * mean, sigma) + 1e-9)
    return np.asarray(mean * common.clip(0, 1))


def _wide_blur(image: Array, sigma: float) -> Array:
    if sigma < 4:
        return blur(image, sigma) if sigma else image
    size = [max(round(2 * length / sigma), 1) for length in image.shape[::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(smoothed(small, 2), image.shape[::-1])


@fast_kernel
def _add_excess(ours: Array, theirs: Array, sums: Array) -> None:
    here, there = ours.reshape(-1), theirs.reshape(-1)
    excess, weight = sums[0].reshape(-1), sums[1].reshape(-1)
    for i in range(len(here)):
        mean = abs(here[i] + there[i]) * np.float32(0.5)
        known, scale = not np.isnan(mean), np.float32(1) / (mean + np.float32(4 * _DARK))
        excess[i] += (here[i] - there[i]) * scale if known else np.float32(0)
        weight[i] += mean * scale if known else np.float32(0)
