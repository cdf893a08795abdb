"""Decoded samples to grey pixels."""

import numpy as np

from endosift._types import Array

# Rec. 601, as in JPEG and MPEG. Under Rec. 709, 8-bit viridis would not rise steadily.
_LUMINANCE = np.array([0.299, 0.587, 0.114])
# Green tolerates compression and burnt-in text. Red and blue must be pure, because the dark end
# of a heat map is red too.
_STRAY_SHARE = (0.0, 0.2, 0.0)
# Of two unrelated dyes in red and green, luminance loses a half.
_LOST_SHARE = 0.4
_LEAST_HUE_CONTRAST = 0.05


def sole_channel(mean_colour: Array) -> int | None:
    """Return the one channel that carries a picture of this mean red, green and blue, if any."""
    channel = int(np.argmax(mean_colour))
    stray = np.sort(mean_colour)[1]
    return channel if stray <= _STRAY_SHARE[channel] * mean_colour[channel] else None


def to_grey(samples: Array) -> Array:
    """Return contiguous grey pixels in native byte order, at the samples' own depth.

    Parameters
    ----------
    samples : ndarray, shape (height, width) or (height, width, channels)
        Grey or RGB, with or without alpha, which is ignored. A picture drawn in one primary
        colour gives that channel, and so keeps its range; any other gives its luminance.
    """
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    dtype = np.float32 if samples.dtype.str[1:] == "f2" else samples.dtype.newbyteorder("=")
    samples = samples.astype(dtype, copy=False)
    if samples.ndim == 3:
        samples = samples[..., 0] if samples.shape[2] < 3 else _luminance(samples)
    return np.ascontiguousarray(samples)


def invert(pixels: Array, bits: int) -> Array:
    """Return pixels of a file in which the lowest value is white, with white highest."""
    if pixels.dtype.kind == "f":
        return np.asarray(np.nanmax(pixels) - pixels)
    if pixels.dtype.kind == "i":
        return ~pixels
    return np.asarray(~pixels & pixels.dtype.type(min(2**bits - 1, np.iinfo(pixels.dtype).max)))


def is_contrast_in_hue(rgb: Array) -> bool:
    """Whether luminance loses much of what varies in the middle of a colour picture.

    A tint, or a colour map such as viridis, loses nothing: its colour follows from its luminance.
    """
    height, width = rgb.shape[:2]
    middle = rgb[height // 5 : height - height // 5, width // 5 : width - width // 5, :3]
    step = max(2, min(middle.shape[:2]) // 24)
    # Averaging neighbours keeps a camera's colour noise from counting as contrast.
    corners = [
        middle[y : y - 1 or None : step, x : x - 1 or None : step] for y, x in np.ndindex(2, 2)
    ]
    colours = np.nan_to_num(np.mean(corners, axis=0, dtype=np.float64).reshape(-1, 3))
    if len(colours) < 16 or sole_channel(colours.mean(axis=0)) is not None:
        return False
    colours = (colours - colours.mean(axis=0)) / max(np.abs(colours).max(), 1e-9)
    powers = np.vander(colours @ _LUMINANCE, 4)
    lost = np.square(colours - powers @ np.linalg.lstsq(powers, colours)[0]).mean()
    return bool(lost > _LOST_SHARE * np.square(colours).mean() and lost > _LEAST_HUE_CONTRAST**2)


def _luminance(samples: Array) -> Array:
    step = max(1, min(samples.shape[:2]) // 24)
    channel = sole_channel(samples[::step, ::step, :3].mean(axis=(0, 1)))
    if channel is not None and (channel == 1 or not np.delete(samples[..., :3], channel, 2).any()):
        return samples[..., channel]
    if samples.dtype in (np.uint8, np.uint16) and samples.shape[2] <= 4:
        import cv2

        return cv2.cvtColor(np.ascontiguousarray(samples), cv2.COLOR_RGB2GRAY)
    grey = samples[..., :3] @ _LUMINANCE
    return np.asarray(grey if samples.dtype.kind == "f" else np.rint(grey), samples.dtype)
