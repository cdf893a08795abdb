"""Statistics of local shape over four octaves, from Gaussian derivatives."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array, Mask
from endosift.features.frame import masked_frame

_OCTAVES = 4
_N_SHAPES = 5
_N_MEASURES = 8
_PAIRS = np.triu_indices(_N_MEASURES, 1)
_QUANTILES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
# Added before the logarithm, so that noise in the darkest parts is not taken for structure.
_TOE = 0.1
# Contrast below this, in the logarithm, is rounding: about a tenth of a grey level.
_FAINT = 1e-3

N_STATISTICS = 321
N_LINKS = (_OCTAVES - 1) * _N_SHAPES * _N_MEASURES


class _Octave(NamedTuple):
    own: Array
    finer_means: Array
    links: Array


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
    weights: Array = frame.mask.astype(np.float32)
    image = np.where(frame.mask, frame.pixels, 0).astype(np.float32, copy=False)
    image = np.log(np.maximum(image, 0) + np.float32(_TOE))
    tones = np.sort(image[frame.mask][::3])
    tone = np.append(tones[(_QUANTILES * tones.size).astype(int)], tones.std())
    octaves = list(_octaves(fill_outside(image, frame.mask), weights))
    parts = [tone, octaves[0].finer_means, *(each.own for each in octaves)]
    return np.concatenate([*parts, *(each.links for each in octaves)], dtype=np.float32)


def fill_outside(image: Array, mask: Mask) -> Array:
    """Continue a float32 image smoothly beyond its mask, so that the rim is not an edge."""
    if mask.all():
        return image
    inside = mask.astype(np.float32)
    mean = np.float32(cv2.mean(image, mask.view(np.uint8))[0])
    nearby = _blur((image - mean) * inside, 4) / (_blur(inside, 4) + np.float32(1e-4))
    return np.where(mask, image, nearby + mean)


def _blur(image: Array, sigma: int, out: Array | None = None) -> Array:
    return cv2.GaussianBlur(image, (6 * sigma + 1, 6 * sigma + 1), sigma, out)


def _octaves(image: Array, weights: Array) -> Iterator[_Octave]:
    measures, direction = _measures(image, weights)
    grain = _derivatives(image)
    np.abs(grain[1], out=grain[4])
    finer = grain[:_N_SHAPES]
    finer /= np.exp(measures[_N_SHAPES])
    yield _statistics(measures, finer, weights, direction)
    for _ in range(_OCTAVES - 1):
        image, weights = cv2.pyrDown(image), cv2.pyrDown(weights)
        finer = np.array([cv2.pyrDown(shape) for shape in measures[:_N_SHAPES]])
        measures, direction = _measures(image, weights)
        yield _statistics(measures, finer, weights, direction)


def _derivatives(image: Array) -> Array:
    planes = np.empty((_N_MEASURES, *image.shape), np.float32)
    _differentiate(cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_REFLECT_101), planes)
    return planes


def _measures(image: Array, weights: Array) -> tuple[Array, float]:
    """The shapes, log energy, coherence and brightness; and how far edges share a direction."""
    smooth = _blur(image, 1)
    planes = _derivatives(smooth)
    for plane in planes[_N_SHAPES:]:
        _blur(plane, 3, out=plane)
    measures = planes.reshape(_N_MEASURES, -1)
    energy, cosine, sine = measures[_N_SHAPES:] @ weights.ravel()
    _normalise(measures, smooth.ravel())
    np.log(measures[_N_SHAPES], out=measures[_N_SHAPES])
    return planes, np.hypot(cosine, sine) / energy


def _statistics(measures: Array, finer: Array, weights: Array, direction: float) -> _Octave:
    weights = weights / weights.sum()
    means = np.concatenate(
        [each.reshape(len(each), -1) @ weights.ravel() for each in (measures, finer)]
    )
    covariance = np.zeros((len(means), len(means)))
    rows = np.empty((2, len(means), weights.shape[1]), np.float32)
    _add_products(measures, finer, means, weights, rows[0], rows[1], covariance)
    deviations = np.sqrt(covariance.diagonal() + 1e-5)
    correlations = covariance / np.outer(deviations, deviations)
    own = np.concatenate([means[:_N_MEASURES], correlations[_PAIRS], [direction]])
    return _Octave(own, means[_N_MEASURES:], correlations[:_N_MEASURES, _N_MEASURES:].ravel())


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
def _normalise(measures: Array, smooth: Array) -> None:
    """Divide by the energy nearby; the axis gives way to its coherence and to the brightness."""
    for i in range(smooth.size):
        measures[4, i] = abs(measures[1, i])
    for i in range(smooth.size):
        measures[6, i] = np.sqrt(measures[6, i] ** 2 + measures[7, i] ** 2)
        measures[7, i] = smooth[i]
    for plane in (0, 1, 2, 3, 4, 6):
        for i in range(smooth.size):
            measures[plane, i] /= measures[5, i]


@fast_kernel
def _add_products(
    measures: Array,
    finer: Array,
    means: Array,
    weights: Array,
    centred: Array,
    weighted: Array,
    products: Array,
) -> None:
    """The upper triangle of the weighted covariance, a row of the image at a time."""
    for y in range(weights.shape[0]):
        for a in range(len(means)):
            row, mean = measures[a, y] if a < _N_MEASURES else finer[a - _N_MEASURES, y], means[a]
            for x in range(len(row)):
                centred[a, x] = row[x] - mean
                weighted[a, x] = centred[a, x] * weights[y, x]
        for a in range(len(means)):
            for b in range(a, len(means)):
                total = np.float32(0)
                for x in range(weights.shape[1]):
                    total += weighted[a, x] * centred[b, x]
                products[a, b] += total
