"""A frame shrunk to a fixed size, on which registration and the built-in triage work."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.field import Field
from endosift.geometry.view import View

SIDE = 128
"""The field's diameter in a thumbnail, in pixels."""
BLACK = 0.03
"""Added to a thumbnail before its root is taken, so that noise in the dark is not magnified."""

_BACKGROUND_SIGMA = 3.0
_CONTRAST_SIGMA = 4.0
_FINE_SIGMAS = (0.75, 1.7)
_FAINT = 0.5
_COARSEST_GRAIN = 3.0
_TAPS = {
    sigma: cv2.getGaussianKernel(2 * round(2 * sigma) + 1, sigma, cv2.CV_32F)
    for sigma in (*_FINE_SIGMAS, _BACKGROUND_SIGMA, _CONTRAST_SIGMA)
}


class ThumbnailGrid:
    """What thumbnails of one field share.

    Attributes
    ----------
    mask, area
        Of the thumbnail, and the number of pixels in it.
    grain
        The core pitch in thumbnail pixels, and at least 1.
    coarse_mask
        Of the detail, which is half the size, as float32.
    """

    def __init__(self, mask: Mask, pitch: float) -> None:
        self.mask, self.area = mask, max(int(np.count_nonzero(mask)), 1)
        self.grain = min(max(pitch, 1.0), _COARSEST_GRAIN)
        self._weights = mask.astype(np.float32)
        coverage = cv2.pyrDown(self._weights)
        self.coarse_mask = (coverage > 0.6).astype(np.float32)
        self._per_coverage = self._inverse(coverage)
        self._per_weight = {
            sigma: self._inverse(_blur(self.coarse_mask, sigma))
            for sigma in (_BACKGROUND_SIGMA, _CONTRAST_SIGMA)
        }
        self._area = max(float(self.coarse_mask.sum()), 1.0)

    def details(self, image: Array) -> tuple[Array, Array, Array]:
        """Two bands of the root of a thumbnail: the fine detail, and the coarse at half size.

        The fine detail is valid from 4 pixels inside the rim. The coarse has its contrast evened
        out, so that one bright vessel does not outweigh all else. It has a mean square of 1 inside
        the mask, unless the thumbnail is flat, and is 0 outside. Last comes the halved root itself.
        """
        root = cv2.sqrt(image + BLACK) * self._weights
        fine = _blur(root, _FINE_SIGMAS[0]) - _blur(root, _FINE_SIGMAS[1])
        halved = cv2.pyrDown(root)
        coarse = halved * self._per_coverage
        band: Array = coarse - self._local_mean(coarse, _BACKGROUND_SIGMA)
        power = band * band
        floor = _FAINT * float(power.sum()) / self._area + 1e-7
        band /= cv2.sqrt(self._local_mean(power, _CONTRAST_SIGMA) + floor)
        band *= 1 / max(cv2.norm(band) / self._area**0.5, 0.1)
        return fine, band, halved

    def _local_mean(self, image: Array, sigma: float) -> Array:
        return np.asarray(_blur(image, sigma) * self._per_weight[sigma])

    def _inverse(self, weights: Array) -> Array:
        return np.asarray(self.coarse_mask / np.maximum(weights, 1e-3))


class Thumbnail(NamedTuple):
    """A stretched frame as float32 from 0 to 1, 0 outside the mask, and its two bands of detail."""

    image: Array
    fine: Array
    coarse: Array
    halved_root: Array
    grid: ThumbnailGrid


_grids: WeakKeyDictionary[Field, ThumbnailGrid] = WeakKeyDictionary()


def thumbnail(view: View) -> Thumbnail:
    """Shrink a frame until its field is `SIDE` pixels across, whatever its size and depth."""
    return view.derived(_shrink)


def _shrink(view: View) -> Thumbnail:
    field = view.field
    factor = SIDE / field.diameter
    image, mask = view.scaled(factor)
    if field not in _grids:
        _grids[field] = ThumbnailGrid(mask, field.pitch * factor)
    return Thumbnail(image, *_grids[field].details(image), _grids[field])


def _blur(image: Array, sigma: float) -> Array:
    return cv2.sepFilter2D(image, -1, _TAPS[sigma], _TAPS[sigma], borderType=cv2.BORDER_CONSTANT)
