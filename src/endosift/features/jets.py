"""Statistics of local shape over four octaves, from Gaussian derivatives."""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel, inlined
from endosift._types import Array, Mask
from endosift.features.frame import masked_frame
from endosift.geometry.filters import convolve, gaussian, gaussian_taps, halve, logarithm, pad

_OCTAVES = 4
_N_SHAPES = 5
_N_MEASURES = 8
_N_ROWS = _N_MEASURES + _N_SHAPES
_N_OWN = _N_MEASURES + math.comb(_N_MEASURES, 2) + 1
_N_PLANES = _N_ROWS + 5
_QUANTILES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
# Added before the logarithm, so that noise in the darkest parts is not taken for structure.
_TOE = 0.1
# Contrast below this, in the logarithm, is rounding: about a tenth of a grey level.
_FAINT = 1e-3
# Pixels whose measures fit in the first-level cache together.
_BLOCK = 448
_FINE, _NEARBY, _WIDE = map(gaussian_taps, (1, 3, 4))

N_STATISTICS = 321
N_LINKS = (_OCTAVES - 1) * _N_SHAPES * _N_MEASURES


class _Region(NamedTuple):
    """All that depends on a mask alone.

    `weights` holds its pyramid, flat and end to end, each level summing to 1. `reach` is 0 inside
    the mask, and outside it the inverse of the share of a pixel's surroundings that is inside.
    """

    tone_places: Array
    weights: Array
    reach: Array


class _Scratch(threading.local):
    """Each thread's working memory. Fresh pages for each frame would cost as much as the sums."""

    memory = np.empty(0, np.float32)


_scratch = _Scratch()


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
    _take_logs(frame.pixels, frame.mask, image)
    tones = np.sort(image.take(region.tone_places))
    if _scratch.memory.size < (size := _N_PLANES * region.weights.size):
        _scratch.memory = np.empty(size, np.float32)
    statistics = np.empty(N_STATISTICS, np.float32)
    _describe(image, tones, region.weights, region.reach, _scratch.memory, statistics)
    return statistics


def fill_outside(image: Array, mask: Mask) -> Array:
    """Continue a finite float32 image smoothly beyond its mask, so that the rim is not an edge."""
    region, filled = _region(mask), np.empty(image.shape, np.float32)
    _fill(np.ascontiguousarray(image), region.weights, region.reach, filled)
    return filled


def _region(mask: Mask) -> _Region:
    return _unpacked_region(mask.shape, np.packbits(mask).tobytes())


@lru_cache(maxsize=8)
def _unpacked_region(shape: tuple[int, int], bits: bytes) -> _Region:
    mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1]).reshape(shape)
    pyramid: list[Array] = [mask.astype(np.float32)]
    while len(pyramid) < _OCTAVES:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    return _Region(
        np.flatnonzero(mask.view(bool))[::3].copy(),
        np.concatenate([level.ravel() / level.sum() for level in pyramid]),
        (1 - pyramid[0]) / (gaussian(pyramid[0], 4) + np.float32(1e-4)),
    )


@fast_kernel
def _take_logs(pixels: Array, mask: Mask, out: Array) -> None:
    lifted = np.empty_like(out)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            value = np.float32(pixels[y, x])
            lifted[y, x] = (value if mask[y, x] & (value > 0) else np.float32(0)) + np.float32(_TOE)
    logarithm(lifted.ravel(), out.ravel())


@fast_kernel
def _describe(
    image: Array, tones: Array, weights: Array, reach: Array, memory: Array, out: Array
) -> None:
    """One call does all the work, so that other threads can run meanwhile.

    An octave's planes are the finer shapes, the measures, three blurs and two of the image.
    """
    for n, quantile in enumerate(_QUANTILES):
        out[n] = tones[int(quantile * tones.size)]
    out[len(_QUANTILES)] = tones.std()
    (height, width), start = image.shape, 0
    previous = memory[:0].reshape(0, 0, 0)
    for octave in range(_OCTAVES):
        end = start + height * width
        planes = memory[_N_PLANES * start : _N_PLANES * end].reshape(_N_PLANES, height, width)
        if octave == 0:
            _fill(image, weights, reach, planes[-1])
        else:
            halve(previous[-1], planes[-1])
            for shape in range(_N_SHAPES):
                halve(previous[_N_SHAPES + shape], planes[shape])
        _measure(planes, octave == 0)
        _summarise(
            planes.reshape(_N_PLANES, -1), weights[start:end], octave, out[len(_QUANTILES) + 1 :]
        )
        previous, start, height, width = planes, end, (height + 1) // 2, (width + 1) // 2


@fast_kernel
def _fill(image: Array, weights: Array, reach: Array, out: Array) -> None:
    values, filled, outside, centred = image.ravel(), out.ravel(), reach.ravel(), np.empty_like(out)
    mean, flat = _weighted_mean(values, weights), centred.ravel()
    for i in range(values.size):
        flat[i] = np.float32(0) if outside[i] else values[i] - mean
    if outside.any():
        convolve(centred, _WIDE, out)
    for i in range(values.size):
        filled[i] = filled[i] * outside[i] + mean if outside[i] else values[i]


@fast_kernel
def _measure(planes: Array, with_grain: bool) -> None:
    """The shapes, log energy, coherence and brightness, and on request the shapes of the grain."""
    measures, nearby, smooth = planes[_N_SHAPES:_N_ROWS], planes[_N_ROWS:-2], planes[-2]
    padded = np.empty((smooth.shape[0] + 4, smooth.shape[1] + 4), np.float32)
    if with_grain:
        pad(planes[-1], padded)
        _differentiate(padded, planes)
    convolve(planes[-1], _FINE, smooth)
    pad(smooth, padded)
    _differentiate(padded, measures)
    for n in range(len(nearby)):
        convolve(measures[_N_SHAPES + n], _NEARBY, nearby[n])
    _complete(measures, nearby, smooth)
    if with_grain:
        _normalise(planes, nearby[0])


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
    logarithm(around[0], measures[_N_SHAPES])


@fast_kernel
def _summarise(planes: Array, weights: Array, octave: int, out: Array) -> None:
    """Write an octave's means, correlations and direction, and its links to the finer shapes."""
    energy, brightness = (
        _weighted_mean(planes[_N_ROWS], weights),
        _weighted_mean(planes[-2], weights),
    )
    cosine, sine = _weighted_mean(planes[-4], weights), _weighted_mean(planes[-3], weights)
    # Two measures lie far from 0 beside their spread, which single precision would lose.
    centres = np.zeros(_N_ROWS, np.float32)
    centres[2 * _N_SHAPES], centres[-1] = math.log(energy), brightness
    products = _products(planes, centres, weights)
    own = out[_N_SHAPES + octave * _N_OWN :]
    links = out[_N_SHAPES + _OCTAVES * _N_OWN + octave * _N_MEASURES * _N_SHAPES :]
    n_written = _N_MEASURES
    for measure in range(_N_MEASURES):
        row = _N_SHAPES + measure
        own[measure] = centres[row] + products[row, _N_ROWS]
        for later in range(row + 1, _N_ROWS):
            own[n_written] = _correlation(products, row, later)
            n_written += 1
        for shape in range(_N_SHAPES):
            links[measure * _N_SHAPES + shape] = _correlation(products, shape, row)
    own[n_written] = math.hypot(cosine, sine) / energy
    for shape in range(_N_SHAPES if octave == 0 else 0):
        out[shape] = products[shape, _N_ROWS]


@fast_kernel
def _products(planes: Array, centres: Array, weights: Array) -> Array:
    """The upper triangle of the rows' weighted products, and their weighted means beside it.

    Each row of a block is a plane times the root of the weights, and the root itself comes last.
    """
    block, products = np.zeros((16, _BLOCK), np.float32), np.zeros((16, 16))
    for start in range(0, weights.size, _BLOCK):
        own = weights[start : start + _BLOCK]
        for x in range(own.size):
            block[_N_ROWS, x] = np.sqrt(own[x])
        for a in range(_N_ROWS):
            row, centre = planes[a, start:], centres[a]
            for x in range(own.size):
                block[a, x] = (row[x] - centre) * block[_N_ROWS, x]
        for a in range(0, _N_ROWS, 2):
            for b in range(a, _N_ROWS + 1, 4):
                _add_products(block, own.size, a, b, products)
    return products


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


@inlined
def _correlation(products: Array, a: int, b: int) -> float:
    first, second = products[a, _N_ROWS], products[b, _N_ROWS]
    variances = max(products[a, a] - first**2, 0.0), max(products[b, b] - second**2, 0.0)
    spread = math.sqrt((variances[0] + 1e-5) * (variances[1] + 1e-5))
    return float((products[a, b] - first * second) / spread)


@fast_kernel
def _weighted_mean(values: Array, weights: Array) -> np.float32:
    total = np.float32(0)
    for i in range(values.size):
        total += values[i] * weights[i]
    return total
