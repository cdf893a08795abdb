"""Changes to a frame that leave its tissue the same, from which training learns what to ignore."""

from collections.abc import Iterator

import cv2
import numpy as np
from imagecodecs import webp_decode, webp_encode

from endosift._types import Array, Mask
from endosift.features.jets import fill_outside

_BLURS = (0.5, 1.2)
_ZOOMS = (1.0, 1.25)
_LARGEST_SHIFT = 0.2
_QUALITIES = (20, 70)


def augmentations(
    image: Array, mask: Mask, count: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Mask]]:
    """Copies of a stretched image: by turns blurred, moved and enlarged, and compressed.

    The first two kinds are also turned and mirrored.
    """
    image = fill_outside(image, mask)
    for number in range(count):
        if number % 3 == 0:
            blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(*_BLURS))
            changed, inside = _turned(blurred, mask, 1.0, np.zeros(2), rng)
        elif number % 3 == 1:
            shift = rng.uniform(-1, 1, 2) * _LARGEST_SHIFT * min(mask.shape)
            changed, inside = _turned(image, mask, rng.uniform(*_ZOOMS), shift, rng)
            inside &= mask
        else:
            changed, inside = _compressed(image, int(rng.uniform(*_QUALITIES))), mask
        yield (_stretched(changed, inside), inside) if inside.any() else (image, mask)


def _turned(
    image: Array, mask: Mask, zoom: float, shift: Array, rng: np.random.Generator
) -> tuple[Array, Mask]:
    height, width = mask.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), rng.uniform(0, 360), zoom)
    matrix[:, 2] += shift
    if rng.random() < 0.5:
        matrix[0] = [0, 0, width - 1] - matrix[0]
    inside = cv2.warpAffine(mask.astype(np.float32), matrix, (width, height)) > 0.99
    turned = cv2.warpAffine(
        image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return turned, inside


def _compressed(image: Array, quality: int) -> Array:
    """Through WebP, which is a video codec's key frame and smooths the grain as H.264 does."""
    pixels = np.rint(image.clip(0, 1) * 255).astype(np.uint8)
    # The quickest search loses as much detail as the thorough ones, in a fifth of the time.
    stored = webp_encode(
        cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), quality, lossless=False, method=0
    )
    return np.asarray(webp_decode(stored)[..., 1], np.float32) / 255


def _stretched(image: Array, mask: Mask) -> Array:
    levels = np.sort(image[mask])
    low, high = levels[int(0.005 * levels.size)], levels[-1 - int(0.005 * levels.size)]
    stretched: Array = np.clip((image - low) / max(high - low, np.float32(1e-3)), 0, 1) * mask
    return stretched
