"""Statistics of local shape over four octaves, from Gaussian derivatives."""

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array, Mask
from endosift.features.frame import masked_frame

_OCTAVES = 4
_N_MEASURES = 7
_PAIRS = np.triu_indices(_N_MEASURES, 1)
_QUANTILES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
# Added before the logarithm, so that noise in the darkest parts is not taken for structure.
_TOE = 0.1
# Contrast below this, in the logarithm, is rounding: about a tenth of a grey level.
_FAINT = 1e-3


def jet_statistics(image: Array, mask: Mask | None = None) -> Array:
    """Describe texture by how edges, blobs and ridges occur together, at each of four scales.

    At every pixel of each octave of the log image, derivatives up to the second order (the local
    jet of Koenderink and van Doorn) give seven measures that no rotation or mirror changes.

    Parameters
    ----------
    image : (height, width) array
        Intensities, with black at 0 and white at 1.
    mask : (height, width) bool array, optional
        Pixels outside it have no effect.

    Returns
    -------
    (124,) float32 array
        Seven quantiles and the deviation of the log image; then for each octave the measures'
        7 means and 21 correlations, and how far all edges share one direction.
    """
    frame = masked_frame(image, mask)
    weights = frame.mask.astype(np.float32)
    image = np.where(frame.mask, frame.pixels, 0).astype(np.float32, copy=False)
    image = np.log(np.maximum(image, 0) + np.float32(_TOE))
    tones = np.sort(image[frame.mask])
    parts = [tones[(_QUANTILES * tones.size).astype(int)], [tones.std()]]
    image = fill_outside(image, frame.mask)
    for _ in range(_OCTAVES):
        parts += _octave(image, weights)
        image, weights = cv2.pyrDown(image), cv2.pyrDown(weights)
    return np.concatenate(parts, dtype=np.float32)


def fill_outside(image: Array, mask: Mask) -> Array:
    """Continue a float32 image smoothly beyond its mask, so that the rim is not an edge."""
    if mask.all():
        return image
    inside = mask.astype(np.float32)
    mean = np.float32(cv2.mean(image, mask.view(np.uint8))[0])
    nearby = _blur((image - mean) * inside, 4) / (_blur(inside, 4) + np.float32(1e-4))
    return np.where(mask, image, nearby + mean)


def _blur(image: Array, sigma: int) -> Array:
    return cv2.GaussianBlur(image, (6 * sigma + 1, 6 * sigma + 1), sigma)


def _octave(image: Array, weights: Array) -> list[Array]:
    smooth = _blur(image, 1)
    planes = np.empty((_N_MEASURES, *image.shape), np.float32)
    _differentiate(cv2.copyMakeBorder(smooth, 1, 1, 1, 1, cv2.BORDER_REFLECT_101), planes)
    for plane in planes[4:]:
        plane[:] = _blur(plane, 3)
    measures, weights = planes.reshape(_N_MEASURES, -1), weights.ravel() / weights.sum()
    energy, cosine, sine = measures[4:] @ weights
    _normalise(measures, smooth.ravel())
    np.log(measures[4], out=measures[4])
    means, covariance = _moments(measures, weights)
    deviations = np.sqrt(covariance.diagonal() + 1e-5)
    correlations = covariance / np.outer(deviations, deviations)
    return [means, correlations[_PAIRS], np.array([np.hypot(cosine, sine) / energy])]


@fast_kernel
def _differentiate(padded: Array, planes: Array) -> None:
    """Slope, Laplacian, elongation, elongation along the slope, energy, and the edge's axis."""
    half, two, tiny = np.float32(0.5), np.float32(2), np.float32(1e-10)
    for y in range(planes.shape[1]):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(planes.shape[2]):
            dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            dxx = row[x + 2] + row[x] - two * row[x + 1]
            dyy = below[x + 1] + above[x + 1] - two * row[x + 1]
            plus, cross = dxx - dyy, half * (below[x + 2] + above[x] - below[x] - above[x + 2])
            slope2, elongation2 = dx * dx + dy * dy + tiny, plus * plus + cross * cross
            # The slope's direction as a doubled angle, on which opposite sides of a ridge agree.
            cosine, sine = (dx * dx - dy * dy) / slope2, two * dx * dy / slope2
            slope, laplacian = np.sqrt(slope2), dxx + dyy
            planes[0, y, x] = slope
            planes[1, y, x] = laplacian
            planes[2, y, x] = np.sqrt(elongation2)
            planes[3, y, x] = plus * cosine + cross * sine
            planes[4, y, x] = np.sqrt(slope2 + laplacian**2 + elongation2) + np.float32(_FAINT)
            planes[5, y, x] = cosine * slope
            planes[6, y, x] = sine * slope


@fast_kernel
def _normalise(measures: Array, smooth: Array) -> None:
    """Divide by the energy nearby; the axis gives way to its coherence and to the brightness."""
    for i in range(smooth.size):
        measures[5, i] = np.sqrt(measures[5, i] ** 2 + measures[6, i] ** 2)
        measures[6, i] = smooth[i]
    for plane in (0, 1, 2, 3, 5):
        for i in range(smooth.size):
            measures[plane, i] /= measures[4, i]


def _moments(measures: Array, weights: Array) -> tuple[Array, Array]:
    means = measures @ weights
    measures -= means[:, None]
    measures *= np.sqrt(weights)
    return means, measures @ measures.T
