"""Resizing, done one way for frames and for their masks so that the two stay aligned."""

import cv2
import numpy as np

from endosift._types import Array


def resize(image: Array, factor: float) -> Array:
    """Scale an 8-bit image by `factor`, without aliasing, to float32 on the same 0 to 255 scale."""
    size = tuple(max(1, round(length * factor)) for length in image.shape[::-1])
    # Exact halving is several times faster than any other ratio, so most of the way goes by halves.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * height, : 2 * width]
        image = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    result = image.astype(np.float32)
    if image.shape[::-1] == size:
        return result
    return cv2.resize(
        result, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    )
