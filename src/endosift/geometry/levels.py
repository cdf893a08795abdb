"""Grey levels of frames of any depth, before a field is known."""

from collections.abc import Sequence

import cv2
import numpy as np

from endosift._types import Array


def full_scale(pixels: Array) -> float:
    """The brightest value that the frame's type is meant to hold."""
    return 1.0 if pixels.dtype.kind == "f" else float(np.iinfo(pixels.dtype).max)


def floored(pixels: Array) -> Array:
    """As float32, with the negative fill that some devices put outside the disc raised to 0."""
    return (np.maximum(pixels, 0) if pixels.dtype.kind == "i" else pixels).astype(np.float32)


def coarse(pixels: Array) -> Array:
    """An even grid of a frame's pixels, 64 or a little more along its shorter side."""
    stride = coarse_stride(pixels.shape)
    return pixels[::stride, ::stride]


def coarse_stride(shape: tuple[int, ...]) -> int:
    """The distance between the pixels that `coarse` takes."""
    return max(1, min(shape) // 64)


def grey_level(pixels: Array) -> float:
    """What one level of an 8-bit picture comes to in this frame."""
    if pixels.dtype == np.uint8:
        return 1.0
    ordered = np.sort(floored(coarse(pixels)), axis=None)
    return max(float(ordered[-1 - ordered.size // 200] - ordered[0]) / 255, 1e-12)


def quantile(values: Array, share: float) -> float:
    """As `numpy.quantile`, whose overhead is several times the work on a few thousand values."""
    ordered, place = np.sort(values, axis=None), share * (values.size - 1)
    below = int(place)
    above = min(below + 1, values.size - 1)
    return float(ordered[below] + (place - below) * (ordered[above] - ordered[below]))


def is_lit(pixels: Array) -> bool:
    """Whether more than a logo's worth of the frame stands clear of its darkest level."""
    sample = np.sort(floored(coarse(pixels)), axis=None)
    steps = np.diff(sample)
    # The smallest step between values stands in for one grey level, whatever the depth.
    level = steps[steps > 0].min(initial=full_scale(pixels) / 255)
    return bool(sample[int(0.97 * sample.size)] - sample[0] > 6.5 * level)


def mean_frame(frames: Sequence[Array]) -> Array:
    """The float32 mean of frames of one shape."""
    total = floored(frames[0])
    for frame in frames[1:]:
        cv2.accumulate(frame if frame.dtype == np.uint8 else floored(frame), total)
    total /= np.float32(len(frames))
    return total


def change_map(frames: Sequence[Array]) -> Array:
    """How far each pixel's highest value lies above its lowest, in the frames' own type."""
    lowest, highest = (frames[0].astype(np.result_type(*frames)) for _ in range(2))
    for frame in frames[1:]:
        np.minimum(lowest, frame, out=lowest)
        np.maximum(highest, frame, out=highest)
    if highest.dtype.kind == "i":
        return floored(highest) - floored(lowest)
    highest -= lowest
    return highest
