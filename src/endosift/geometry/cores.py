"""Whether an image shows the cores of a fibre bundle, and roughly how far apart they are."""

from dataclasses import dataclass

import cv2
import numpy as np

from endosift._types import Array
from endosift.errors import FieldError

_TILE = 128
_SMALLEST_TILE = 24
_N_TILES = 6
_LOWEST_RING = 5
_ROWS_PER_PITCH = 2 / 3**0.5

_LEAST_PROMINENCE = 4.0
_LEAST_SKEW = 0.2
_LEAST_CONTRAST = 0.015
_MANY_ACROSS = 50
_USUAL_PITCH = 13.0


@dataclass(frozen=True)
class Pattern:
    """Bright spots in a closely packed layout.

    Attributes
    ----------
    pitch : float
        Their spacing in pixels, to within a few per cent.
    contrast : float
        The pattern's deviation, as a share of the brightness above the image's darkest level.
    skew : float
        Of the fine detail: near 1 for spots on a dark ground, and below 0 for plateaus between
        thin dark walls.
    """

    pitch: float
    contrast: float
    skew: float


def check_reconstructed(image: Array) -> None:
    """Refuse frames with visible cores, whose pattern would pass for the tissue's texture."""
    if shows_cores(image):
        raise FieldError(
            "these are raw frames with visible cores. Calibrate the bundle on a flat field (or on "
            "this recording) and set `bundle`; if they are not raw, set `reconstructed`."
        )


def shows_cores(image: Array) -> bool:
    """Tell a raw frame, whose cores are visible, from one that is already reconstructed.

    Parameters
    ----------
    image : (height, width) array
        One frame or, better, the mean of several.
    """
    image = np.asarray(image)
    pattern = find_pattern(image)
    if pattern is None or pattern.contrast < _LEAST_CONTRAST:
        return False
    # Bright cells can be packed as evenly as cores, but a field holds far fewer of them.
    many = min(image.shape) / pattern.pitch >= _MANY_ACROSS
    return bool(many or (pattern.skew > 0 and pattern.pitch <= _USUAL_PITCH))


def find_pattern(image: Array) -> Pattern | None:
    """Look for cores from about 3 to 20 px apart in the busiest parts of a 2-D image.

    Even spacing makes a ring in the power spectrum. Stripes, codec blocks and dark cells with
    bright walls make one too, but only for packed bright spots is that band skewed to the bright.
    """
    if min(image.shape) < _SMALLEST_TILE:
        return None
    rows = _finite(image[::8])
    tiles = _busiest_tiles(image, rows)
    side = tiles.shape[1]
    # The root keeps the edges of a bright target from drowning the cores beside them.
    tiles = np.sqrt(tiles - min(tiles.min(), rows.min()))
    levels = tiles.mean(axis=(1, 2), keepdims=True)
    window = cv2.createHanningWindow((side, side), cv2.CV_32F)
    spectra = np.fft.rfft2((tiles - levels) * window)
    radii = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) * side
    ring = _find_ring(spectra.real**2 + spectra.imag**2, radii)
    if ring is None:
        return None
    band = np.fft.irfft2(spectra * (abs(radii - ring) < 0.3 * ring), (side, side))
    if _skew(band, window) < _LEAST_SKEW:
        return None
    detail = np.fft.irfft2(spectra * (radii > 0.7 * ring), (side, side))
    # Twice the relative deviation of the root is that of the image.
    contrast = 2 * np.sqrt(np.mean(band**2) / np.mean(window**2) / np.mean(levels**2))
    return Pattern(_ROWS_PER_PITCH * side / ring, float(contrast), _skew(detail, window))


def _finite(pixels: Array) -> Array:
    pixels = pixels.astype(np.float32)
    pixels[~np.isfinite(pixels)] = 0
    return pixels


def _busiest_tiles(image: Array, rows: Array) -> Array:
    """Cut out the squares in which nearby pixels differ most, judged by every eighth row."""
    side = min(_TILE, *image.shape)
    sums = cv2.integral(cv2.absdiff(rows[:, 2:], rows[:, :-2]), sdepth=cv2.CV_64F)
    tops, lefts = (np.linspace(0, n - side, 2 * n // side - 1).astype(int) for n in image.shape)
    strips = sums[(tops + side) // 8] - sums[tops // 8]
    activity = strips[:, lefts + side - 2] - strips[:, lefts]
    best = np.unravel_index(np.argsort(-activity, axis=None)[:_N_TILES], activity.shape)
    corners = zip(tops[best[0]], lefts[best[1]], strict=True)
    return _finite(np.array([image[y : y + side, x : x + side] for y, x in corners]))


def _find_ring(power: Array, radii: Array) -> float | None:
    """Find the radius of the strongest ring that stands above the spectrum on both sides."""
    bins = np.rint(radii).astype(np.intp).ravel()
    profile = np.bincount(bins, power.sum(axis=0).ravel()) / np.bincount(bins)
    rings = [
        k
        for k in range(_LOWEST_RING, int(0.45 * len(radii)) + 1)
        if profile[k] >= max(profile[k - 1], profile[k + 1])
        and profile[k] > _LEAST_PROMINENCE * profile[k // 2 : k].min()
        and profile[k] > _LEAST_PROMINENCE * profile[k : 3 * k // 2 + 1].min()
    ]
    if not rings:
        return None
    peak = max(rings, key=lambda k: profile[k] * k)
    near = np.arange(peak - 2, peak + 3)
    return float(np.average(near, weights=profile[near] * near**2))


def _skew(tiles: Array, window: Array) -> float:
    """Measure the skewness that these tiles had before they were multiplied by `window`."""
    squares = tiles * tiles
    third = np.mean(squares * tiles) / np.mean(window**3)
    return float(third / (np.mean(squares) / np.mean(window**2)) ** 1.5)
