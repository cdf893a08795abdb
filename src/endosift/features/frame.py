"""Input checks and grey levels, shared by the descriptors."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from endosift._jit import kernel, read_only
from endosift._types import Array, Mask
from endosift.errors import InputError

EPSILON = float(np.finfo(np.float32).eps)
_COMPILED_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))


@dataclass(frozen=True)
class MaskedFrame:
    """Checked pixels and their mask, C-ordered and read-only, with their range inside the mask."""

    pixels: Array
    mask: Mask
    low: float
    high: float

    @property
    def scale(self) -> float:
        """The factor that makes the range 1."""
        span = self.high - self.low
        return 1 / span if span > 1e-300 else 0.0

    @property
    def rounding(self) -> float:
        """How far rounding may have moved the lowest value; 0 for integers."""
        is_float = self.pixels.dtype.kind == "f"
        return float(np.finfo(self.pixels.dtype).eps) * abs(self.low) if is_float else 0.0


def masked_frame(image: Array, mask: Mask | None) -> MaskedFrame:
    """Check an image and its mask. Pixels outside the mask may hold anything, NaN included."""
    image = np.asarray(image)
    if image.ndim != 2 or image.dtype.kind not in "buif":
        raise InputError(
            f"The image has shape {image.shape} and type {image.dtype}. "
            "Give a 2-D array of grey values."
        )
    mask = np.ones(image.shape, bool) if mask is None else np.asarray(mask, bool)
    if mask.shape != image.shape:
        raise InputError(f"The mask has shape {mask.shape}. Give it the image's, {image.shape}.")
    if not mask.any():
        raise InputError("No pixel lies inside the mask. Give a mask that is true in the field.")
    pixels = read_only(image, image.dtype if image.dtype in _COMPILED_TYPES else np.float64)
    mask = read_only(mask, np.bool_)
    low, high = _limits(pixels, mask)
    if not np.isfinite(high - low):
        raise InputError("The image has NaN or infinite pixels. Replace them or mask them out.")
    return MaskedFrame(pixels, mask, low, high)


def check_count(name: str, value: int, least: int, most: int | None = None) -> int:
    """Return a setting as an int, or refuse it unless it is a whole number within limits."""
    if not isinstance(value, Integral) or value < least or (most is not None and value > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} is {value!r}. Give a whole number {limits}.")
    return int(value)


def quantise(frame: MaskedFrame, levels: int) -> Array:
    """Return uint8 grey levels: equal steps of 0 to 256 for uint8, else of the frame's range."""
    if frame.pixels.dtype != np.uint8:
        low, factor = frame.low, frame.scale * levels
    elif levels < 256:
        low, factor = 0.0, levels / 256
    else:
        return frame.pixels
    grey = np.empty(frame.pixels.shape, np.uint8)
    _quantise(frame.pixels.ravel(), low, factor, levels - 1.0, grey.ravel())
    return read_only(grey, np.uint8)


def _limits(pixels: Array, mask: Mask) -> tuple[float, float]:
    lows = np.full(pixels.shape[1], pixels.flat[mask.argmax()])
    highs = lows.copy()
    _column_limits(pixels, mask, lows, highs)
    return float(lows.min()), float(highs.max())


@kernel
def _column_limits(pixels: Array, mask: Mask, lows: Array, highs: Array) -> None:
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            value, inside, low, high = pixels[y, x], mask[y, x], lows[x], highs[x]
            lows[x] = value if inside & ((value < low) | (value != value)) else low
            highs[x] = value if inside & (value > high) else high


@kernel
def _quantise(pixels: Array, low: float, factor: float, top: float, grey: Array) -> None:
    for i in range(pixels.size):
        # The nudge keeps a value that lies on a step from being rounded below it.
        level: float = (np.float64(pixels[i]) - low) * factor + 1e-9
        level = level if level > 0.0 else 0.0
        grey[i] = np.int32(level if level < top else top)
