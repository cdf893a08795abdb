"""From the samples that a file stores to the frames that endosift analyses.

Frames are grey, black near zero, upright, and have square pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from endosift._types import Array
from endosift.io.colour import is_contrast_in_hue, to_grey
from endosift.io.colour_maps import find_colour_map, signal_of

# Nearer to 1 than this, an aspect is a header's rounding, and not worth blurring every frame for.
_ASPECT_TOLERANCE = 0.015
# For each EXIF orientation: whether to transpose, then the steps along rows and columns.
_ORIENTATIONS = {
    **{2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1), 5: (True, 1, 1)},
    **{6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1)},
}


@dataclass(frozen=True)
class GreyScale:
    """How the samples of one recording become grey values.

    Attributes
    ----------
    colour_map : str or None
        The map that colour pictures are drawn in. Without one they give their luminance.
    black : float
        The stored value that becomes 0, if the signal lies below zero.
    loses_hue : bool
        Whether luminance loses much of the contrast.
    """

    colour_map: str | None = None
    black: float = 0
    loses_hue: bool = False

    @classmethod
    def of(cls, examples: Sequence[Array]) -> Self:
        """Choose from a few pictures of the recording."""
        coloured = [picture for picture in examples if _has_colour(picture)]
        if coloured and (colour_map := find_colour_map(coloured)):
            return cls(colour_map)
        signed = [to_grey(picture) for picture in examples if picture.dtype.kind in "if"]
        loses_hue = 2 * sum(map(is_contrast_in_hue, coloured)) >= max(1, len(coloured))
        return cls(None, _black_level(signed) if signed else 0, loses_hue)

    @property
    def warning(self) -> str | None:
        """What the user should know about this choice."""
        if self.colour_map:
            return f"is drawn in the colour map {self.colour_map}, so the signal behind it is read."
        if self.black:
            return "its values lie below zero, so they are raised until the darkest is 0."
        if self.loses_hue:
            return (
                "much of its contrast is in its hue, which is lost, since only brightness is "
                "analysed. Set `channel` to 0, 1 or 2 to analyse red, green or blue alone."
            )
        return None

    def __call__(self, samples: Array) -> Array:
        if self.colour_map and samples.ndim == 3 and samples.shape[2] >= 3:
            return signal_of(samples, self.colour_map)
        grey = to_grey(samples)
        if not self.black or grey.dtype.kind == "u":
            return grey
        if grey.dtype.kind == "f":
            return np.asarray(grey - grey.dtype.type(self.black))
        # The difference wraps round in the signed type, and is right in the unsigned one.
        black = grey.dtype.type(max(self.black, np.iinfo(grey.dtype).min))
        return np.asarray((np.maximum(grey, black) - black).view(f"u{grey.itemsize}"))


@dataclass(frozen=True)
class Placement:
    """How stored pixels lie in the world.

    Attributes
    ----------
    aspect : float
        A stored pixel's width over its height. The coarser axis is enlarged, so nothing is lost.
    orientation : int
        The EXIF and TIFF code, from 1 (upright) to 8.
    """

    aspect: float = 1.0
    orientation: int = 1

    @property
    def is_oblong(self) -> bool:
        return abs(self.aspect - 1) > _ASPECT_TOLERANCE

    def shape(self, stored: Sequence[int]) -> tuple[int, int]:
        """Return the height and width that a stored picture comes to have."""
        height, width = self._squared(stored)
        return (width, height) if self.orientation in range(5, 9) else (height, width)

    def __call__(self, pixels: Array) -> Array:
        if self.is_oblong:
            pixels = _resized(pixels, *self._squared(pixels.shape))
        if self.orientation not in _ORIENTATIONS:
            return pixels
        transposes, row_step, column_step = _ORIENTATIONS[self.orientation]
        pixels = pixels.swapaxes(0, 1) if transposes else pixels
        return np.ascontiguousarray(pixels[::row_step, ::column_step])

    def _squared(self, stored: Sequence[int]) -> tuple[int, int]:
        aspect = self.aspect if self.is_oblong else 1
        return round(stored[0] * max(1, 1 / aspect)), round(stored[1] * max(1, aspect))


def needs_grey_scale(samples: Array) -> bool:
    """Whether samples are coloured or signed, so that reading them takes a choice."""
    return samples.ndim == 3 or samples.dtype.kind in "if"


def _has_colour(picture: Array) -> bool:
    if picture.ndim < 3 or picture.shape[2] < 3:
        return False
    step = max(1, min(picture.shape[:2]) // 24)
    return bool((picture[::step, ::step, :2] != picture[::step, ::step, 1:3]).any())


def _black_level(pictures: Sequence[Array]) -> float:
    """Return the lowest value, if much of the middle of every picture lies below zero.

    Noise about zero and negative corners do not count: there, zero is the true black.
    """
    for picture in pictures:
        height, width = picture.shape
        middle = picture[height // 3 : height - height // 3, width // 3 : width - width // 3]
        middle = middle[np.isfinite(middle)].astype(np.float64)
        if middle.size:
            low, high = np.percentile(middle, [25, 99])
            if low >= -0.1 * max(high, 0):
                return 0
    finite = (picture[np.isfinite(picture)] for picture in pictures)
    return float(min(values.min(initial=0) for values in finite))


def _resized(pixels: Array, height: int, width: int) -> Array:
    import cv2

    if pixels.dtype in (np.uint8, np.uint16, np.int16, np.float32, np.float64):
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)
    return cv2.resize(pixels.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
