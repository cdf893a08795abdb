"""A frame shrunk to a fixed size, on which registration and the built-in triage work."""

from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array, Mask
from endosift.geometry.field import Field
from endosift.geometry.filters import convolve, halve, resize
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
# As `convolve` takes them: the middle and three more.
_FINE_TAPS = [
    tuple(np.pad(_TAPS[sigma][round(2 * sigma) :, 0], (0, 3))[:4]) for sigma in _FINE_SIGMAS
]


class Thumbnail(NamedTuple):
    """A frame at the size at which it is matched and triaged. All are float32.

    Attributes
    ----------
    image
        Stretched from 0 to 1, and 0 outside the grid's mask.
    fine
        A band of its root, which is valid from 4 pixels inside the rim.
    coarse
        A band of its root at half size, with the contrast evened out, so that one bright vessel
        does not outweigh all else. It has a mean square of 1 inside the mask, unless the frame is
        flat, and is 0 outside.
    halved_root
        The root at half size, which darkens towards the rim.
    """

    image: Array
    fine: Array
    coarse: Array
    halved_root: Array
    grid: "ThumbnailGrid"


class ThumbnailGrid:
    """What the thumbnails of one field share.

    Attributes
    ----------
    mask, area
        Of the thumbnail, and the number of pixels in it.
    grain
        The core pitch in thumbnail pixels, and at least 1.
    coarse_mask
        Of the coarse band, as float32.
    """

    def __init__(self, mask: Mask, grain: float) -> None:
        self.mask, self.grain = mask, grain
        self.area = max(int(np.count_nonzero(mask)), 1)
        self._weights = mask.astype(np.float32)
        coverage = cv2.pyrDown(self._weights)
        self.coarse_mask = (coverage > 0.6).astype(np.float32)
        self._per_coverage = self._inverse(coverage)
        self._per_background = self._inverse(_blur(self.coarse_mask, _BACKGROUND_SIGMA))
        self._per_contrast = self._inverse(_blur(self.coarse_mask, _CONTRAST_SIGMA))
        self._coarse_area = max(float(self.coarse_mask.sum()), 1.0)

    def thumbnail(self, image: Array) -> Thumbnail:
        """Make a thumbnail of a float32 image from 0 to 255, which is overwritten."""
        root, fine, wider = np.empty_like(image), np.empty_like(image), np.empty_like(image)
        _take_root(image.ravel(), self._weights.ravel(), root.ravel())
        convolve(root, _FINE_TAPS[0], fine)
        convolve(root, _FINE_TAPS[1], wider)
        fine -= wider
        halved = np.empty_like(self.coarse_mask)
        halve(root, halved)
        return Thumbnail(image, fine, self._even_band(halved * self._per_coverage), halved, self)

    def _even_band(self, band: Array) -> Array:
        band -= _blur(band, _BACKGROUND_SIGMA) * self._per_background
        contrast = _blur(band * band, _CONTRAST_SIGMA)
        _even_out(band.ravel(), contrast.ravel(), self._per_contrast.ravel(), self._coarse_area)
        return band

    def _inverse(self, weights: Array) -> Array:
        return np.asarray(self.coarse_mask / np.maximum(weights, 1e-3))


_grids: WeakKeyDictionary[Field, ThumbnailGrid] = WeakKeyDictionary()


def thumbnail(view: View) -> Thumbnail:
    """Shrink a frame until its field is `SIDE` pixels across, whatever its size and depth."""
    return view.derived(_shrink)


def _shrink(view: View) -> Thumbnail:
    field = view.field
    factor = SIDE / field.diameter
    if (grid := _grids.get(field)) is None:
        mask, grain = field.mask_at(factor), min(max(field.pitch * factor, 1.0), _COARSEST_GRAIN)
        grid = _grids[field] = _shared_grid(mask.tobytes(), len(mask), grain)
    return grid.thumbnail(resize(view.stretched, factor))


@lru_cache(maxsize=32)
def _shared_grid(mask: bytes, height: int, grain: float) -> ThumbnailGrid:
    """Each still has a field of its own, but those of one probe mostly shrink to the same mask."""
    return ThumbnailGrid(np.frombuffer(mask, bool).reshape(height, -1).copy(), grain)


def _blur(image: Array, sigma: float) -> Array:
    return cv2.sepFilter2D(image, -1, _TAPS[sigma], _TAPS[sigma], borderType=cv2.BORDER_CONSTANT)


@fast_kernel
def _take_root(image: Array, weights: Array, root: Array) -> None:
    """Mask the image and scale it to 1, in place, and write its root."""
    for i in range(len(image)):
        image[i] *= weights[i] * np.float32(1 / 255)
    for i in range(len(image)):
        root[i] = np.sqrt(image[i] + np.float32(BLACK)) * weights[i]


@fast_kernel
def _even_out(band: Array, contrast: Array, per_weight: Array, area: float) -> None:
    """Divide a band by its local deviation, but not by a very faint one, and then by its own."""
    before = after = np.float32(0)
    for i in range(len(band)):
        before += band[i] * band[i]
    floor = np.float32(_FAINT * before / area + 1e-7)
    for i in range(len(band)):
        band[i] /= np.sqrt(contrast[i] * per_weight[i] + floor)
        after += band[i] * band[i]
    band *= np.float32(1 / max(np.sqrt(after / area), 0.1))
