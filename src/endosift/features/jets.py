"""Statistics of local shape over four octaves, from Gaussian derivatives."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel, inlined
from endosift._types import Array, Mask
from endosift.features.frame import masked_frame
from endosift.geometry.filters import gaussian

_OCTAVES = 4
_N_SHAPES = 5
_N_MEASURES = 8
_PAIRS = np.triu_indices(_N_MEASURES, 1)
_QUANTILES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
# Added before the logarithm, so that noise in the darkest parts is not taken for structure.
_TOE = 0.1
# Contrast below this, in the logarithm, is rounding: about a tenth of a grey level.
_FAINT = 1e-3
# Pixels whose measures fit in the first-level cache together.
_BLOCK = 448

N_STATISTICS = 321
N_LINKS = (_OCTAVES - 1) * _N_SHAPES * _N_MEASURES


class _Octave(NamedTuple):
    own: Array
    finer_means: Array
    links: Array


class _Region:
    """All that depends on a mask alone."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self.inside = mask, mask.astype(np.float32)
        self.is_whole = bool(mask.all())
        self.tone_places = np.flatnonzero(mask)[::3].copy()
        pyramid: list[Array] = [self.inside]
        while len(pyramid) < _OCTAVES:
            pyramid.append(cv2.pyrDown(pyramid[-1]))
        self.weights = [level / level.sum() for level in pyramid]
        self.roots = [np.sqrt(level) for level in self.weights]

    @cached_property
    def _reach(self) -> Array:
        reach: Array = (1 - self.inside) / (gaussian(self.inside, 4) + np.float32(1e-4))
        return reach

    def filled(self, image: Array) -> Array:
        if self.is_whole:
            return image
        mean = np.float32(image.ravel() @ self.weights[0].ravel())
        centred = (image - mean) * self.inside
        filled = gaussian(centred, 4)
        filled *= self._reach
        filled += mean
        np.copyto(filled, image, where=self.mask)
        return filled


def jet_statistics(image: Array, mask: Mask | None = None) -> Array:
    """Describe texture by how edges, blobs and ridges occur together, at each of four scales.

    At every pixel of each octave of the log image, derivatives up to the second order (the local
    jet of Koenderink and van Doorn) give eight measures that no rotation or mirror changes. Five
    of them, the shapes, are also taken from the unsmoothed pixels, and show the grain.

    Parameters
    ----------
    image : (height, width) array
        Intensities, with black at 0 and white at 1.
    mask : (height, width) bool array, optional
        Pixels outside it have no effect.

    Returns
    -------
    (321,) float32 array
        Seven quantiles and the deviation of the log image. The 5 means of the grain's shapes. For
        each octave, the measures' 8 means and 28 correlations, and how far all edges share one
        direction. For each octave, the 40 correlations of its measures with the shapes one scale
        finer: first the grain's, then the `N_LINKS` that link two octaves.
    """
    frame = masked_frame(image, mask)
    region, image = _region(frame.mask), np.empty(frame.mask.shape, np.float32)
    _lift(frame.pixels, frame.mask, image)
    np.log(image, out=image)
    tones = np.sort(image.take(region.tone_places))
    tone = np.append(tones[(_QUANTILES * tones.size).astype(int)], tones.std())
    octaves = list(_octaves(region.filled(image), region))
    parts = [tone, octaves[0].finer_means, *(each.own for each in octaves)]
    return np.concatenate([*parts, *(each.links for each in octaves)], dtype=np.float32)


def fill_outside(image: Array, mask: Mask) -> Array:
    """Continue a finite float32 image smoothly beyond its mask, so that the rim is not an edge."""
    return _region(mask).filled(image)


def _region(mask: Mask) -> _Region:
    return _unpacked_region(mask.shape, np.packbits(mask).tobytes())


@lru_cache(maxsize=8)
def _unpacked_region(shape: tuple[int, int], bits: bytes) -> _Region:
    mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1])
    return _Region(mask.reshape(shape).view(bool))


class _Scratch(threading.local):
    """Each thread's working memory. Fresh pages for each frame would cost as much as the sums."""

    memory = np.empty(0, np.float32)

    def planes(self, levels: list[Array]) -> list[Array]:
        """For each level of a pyramid, room for the finer shapes, the measures and four more."""
        depth = _N_SHAPES + _N_MEASURES + 4
        ends = list(accumulate(depth * level.size for level in levels))
        if self.memory.size < ends[-1]:
            self.memory = np.empty(ends[-1], np.float32)
        return [
            self.memory[end - depth * level.size : end].reshape(depth, *level.shape)
            for end, level in zip(ends, levels, strict=True)
        ]


_scratch = _Scratch()


def _octaves(image: Array, region: _Region) -> Iterator[_Octave]:
    previous: Array | None = None
    levels = zip(region.weights, region.roots, _scratch.planes(region.weights), strict=True)
    for weights, roots, scratch in levels:
        finer, planes = scratch[:_N_SHAPES], scratch[_N_SHAPES:-4]
        nearby, smooth = scratch[-4:-1], scratch[-1]
        if previous is None:
            _derivatives(image, scratch[:_N_MEASURES])
        else:
            image = cv2.pyrDown(image)
            for shape, out in zip(previous, finer, strict=False):
                cv2.pyrDown(shape, out)
        _derivatives(gaussian(image, 1, out=smooth), planes)
        for plane, blurred in zip(planes[_N_SHAPES:], nearby, strict=True):
            gaussian(plane, 3, out=blurred)
        energy, cosine, sine, brightness = scratch[-4:].reshape(4, -1) @ weights.ravel()
        _complete(planes, nearby, smooth)
        np.log(nearby[0], out=planes[_N_SHAPES])
        if previous is None:
            _normalise(finer, nearby[0])
        # Two measures lie far from 0 beside their spread, which single precision would lose.
        centres = np.zeros(_N_MEASURES + _N_SHAPES, np.float32)
        centres[_N_SHAPES], centres[_N_MEASURES - 1] = math.log(energy), brightness
        yield _statistics(planes, finer, centres, roots, math.hypot(cosine, sine) / energy)
        previous = planes


def _derivatives(image: Array, planes: Array) -> None:
    _differentiate(cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_REFLECT_101), planes)


def _statistics(
    measures: Array, finer: Array, centres: Array, roots: Array, direction: float
) -> _Octave:
    means, correlations = np.empty(len(centres)), np.empty((_N_MEASURES, len(centres)))
    measures, finer = measures.reshape(_N_MEASURES, -1), finer.reshape(_N_SHAPES, -1)
    _correlate(measures, finer, centres, roots.ravel(), means, correlations)
    own = np.concatenate([means[:_N_MEASURES], correlations[_PAIRS], [direction]])
    return _Octave(own, means[_N_MEASURES:], correlations[:, _N_MEASURES:].ravel())


@fast_kernel
def _lift(pixels: Array, mask: Mask, out: Array) -> None:
    """What the logarithm is taken of."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            value = np.float32(pixels[y, x])
            out[y, x] = (value if mask[y, x] & (value > 0) else np.float32(0)) + np.float32(_TOE)


@fast_kernel
def _differentiate(padded: Array, planes: Array) -> None:
    """Slope, Laplacian, elongation, elongation along the slope, energy, and the edge's axis.

    Plane 4 is left for the size of the Laplacian.
    The stencils are those whose leading error is the same in every direction.
    """
    half, two, four, tiny = np.float32(0.5), np.float32(2), np.float32(4), np.float32(1e-10)
    sixth = np.float32(1 / 6)
    for y in range(planes.shape[1]):
        top, above, row = padded[y], padded[y + 1], padded[y + 2]
        below, bottom = padded[y + 3], padded[y + 4]
        for x in range(planes.shape[2]):
            nw, north, ne = above[x + 1], above[x + 2], above[x + 3]
            west, centre, east = row[x + 1], row[x + 2], row[x + 3]
            sw, south, se = below[x + 1], below[x + 2], below[x + 3]
            dx = sixth * (four * (east - west) + ne + se - nw - sw)
            dy = sixth * (four * (south - north) + sw + se - nw - ne)
            sides, corners = north + south + east + west, nw + ne + sw + se
            laplacian = sixth * (four * sides + corners - np.float32(20) * centre)
            far = row[x] + row[x + 4] - top[x + 2] - bottom[x + 2]
            plus = sixth * (four * (east + west - north - south) + half * far)
            cross = half * (se + nw - sw - ne)
            slope2, elongation2 = dx * dx + dy * dy + tiny, plus * plus + cross * cross
            # The slope's direction as a doubled angle, on which opposite sides of a ridge agree.
            cosine, sine = (dx * dx - dy * dy) / slope2, two * dx * dy / slope2
            slope = np.sqrt(slope2)
            planes[0, y, x] = slope
            planes[1, y, x] = laplacian
            planes[2, y, x] = np.sqrt(elongation2)
            planes[3, y, x] = plus * cosine + cross * sine
            planes[5, y, x] = np.sqrt(slope2 + laplacian**2 + elongation2) + np.float32(_FAINT)
            planes[6, y, x] = cosine * slope
            planes[7, y, x] = sine * slope


@fast_kernel
def _normalise(planes: Array, energy: Array) -> None:
    """Divide the shapes by the energy nearby, and add the size of the Laplacian to them."""
    shapes, divisors = planes.reshape(len(planes), -1), energy.ravel()
    for i in range(divisors.size):
        inverse = np.float32(1) / divisors[i]
        shapes[0, i] *= inverse
        shapes[1, i] *= inverse
        shapes[2, i] *= inverse
        shapes[3, i] *= inverse
        shapes[4, i] = abs(shapes[1, i])


@fast_kernel
def _complete(planes: Array, nearby: Array, smooth: Array) -> None:
    """Normalise the shapes; the edge's axis gives way to its coherence and to the brightness."""
    _normalise(planes, nearby[0])
    measures, around, brightness = planes.reshape(8, -1), nearby.reshape(3, -1), smooth.ravel()
    for i in range(brightness.size):
        measures[6, i] = np.sqrt(around[1, i] ** 2 + around[2, i] ** 2) / around[0, i]
        measures[7, i] = brightness[i]


@fast_kernel
def _correlate(
    measures: Array, finer: Array, centres: Array, roots: Array, means: Array, correlations: Array
) -> None:
    """Weighted means, and the measures' correlations with later ones and the finer shapes.

    Each row of a block is a measure times the root of the weights. The root itself, in the row
    after them, makes the means part of the same table of products.
    """
    n = len(centres)
    block, products = np.zeros((16, _BLOCK), np.float32), np.zeros((16, 16))
    for start in range(0, roots.size, _BLOCK):
        own = roots[start : start + _BLOCK]
        for a in range(n):
            row = measures[a, start:] if a < _N_MEASURES else finer[a - _N_MEASURES, start:]
            centre = centres[a]
            for x in range(own.size):
                block[a, x] = (row[x] - centre) * own[x]
        for x in range(own.size):
            block[n, x] = own[x]
        for a in range(0, n, 2):
            for b in range(a, n + 1, 4):
                _add_products(block, own.size, a, b, products)
    offsets = products[:n, n].copy()
    for a in range(n):
        means[a] = centres[a] + offsets[a]
        products[a, a] = max(products[a, a] - offsets[a] ** 2, 0.0)
    for a in range(_N_MEASURES):
        for b in range(a + 1, n):
            spread = np.sqrt((products[a, a] + 1e-5) * (products[b, b] + 1e-5))
            correlations[a, b] = (products[a, b] - offsets[a] * offsets[b]) / spread


@inlined
def _add_products(block: Array, length: int, a: int, b: int, products: Array) -> None:
    """Two rows from `a` with four from `b`: six loads serve eight sums."""
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = np.float32(0)
    for x in range(length):
        first, second = block[a, x], block[a + 1, x]
        p, q, r, s = block[b, x], block[b + 1, x], block[b + 2, x], block[b + 3, x]
        s0, s1, s2, s3 = s0 + first * p, s1 + first * q, s2 + first * r, s3 + first * s
        t0, t1, t2, t3 = t0 + second * p, t1 + second * q, t2 + second * r, t3 + second * s
    for k, (upper, lower) in enumerate(((s0, t0), (s1, t1), (s2, t2), (s3, t3))):
        products[a, b + k] += upper
        products[a + 1, b + k] += lower
