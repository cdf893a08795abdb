"""Reading one value for each core from a frame."""

import numpy as np

from endosift._jit import kernel, read_only
from endosift._types import Array
from endosift.errors import InputError

LARGEST_WINDOW = 8
_NATIVE = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


def native(frame: Array) -> Array:
    """The frame as contiguous uint8, uint16 or float32, copied only if it is none of those."""
    return np.ascontiguousarray(frame, frame.dtype if frame.dtype in _NATIVE else np.float32)


class Sampler:
    """Takes the mean of a small square around each centre, in frames of one shape.

    Parameters
    ----------
    centres : (n, 2) array
        As x and y, with (0, 0) the centre of the first pixel.
    shape : (height, width)
    window : int
        The side of the square in pixels. A window of 1 is bilinear interpolation.
    """

    def __init__(self, centres: Array, shape: tuple[int, ...], window: int = 1) -> None:
        height, width = self.shape = shape
        if not 1 <= window <= LARGEST_WINDOW or not 0 < height * width < 1 << 32:
            raise InputError(f"cannot read {window} px squares from {width}x{height} px frames.")
        limit = np.array([width, height])
        if min(shape) <= window or (centres < -0.5).any() or (centres > limit - 0.5).any():
            raise InputError(
                f"some core centres lie outside the {width}x{height} px frame. Check that they "
                "belong to this camera, and are x and y in pixels."
            )
        corners = np.clip(centres - (window - 1) / 2, 0, limit - window)
        whole = np.minimum(np.floor(corners), limit - window - 1)
        self._starts = (whole[:, 1] * width + whole[:, 0]).astype(np.uint32)
        self._fractions = np.ascontiguousarray((corners - whole).T, np.float32)
        side = np.arange(window)
        self._taps = np.add.outer(side * width, side).astype(np.uint64).ravel()

    def __call__(self, frame: Array) -> Array:
        """Sample a 2-D frame of the right shape, of any depth and layout, as float32."""
        pixels = read_only(native(frame).ravel())
        values = np.zeros(len(self._starts), np.float32)
        for tap in self._taps:
            upper = pixels[tap:]
            _add_bilinear(upper, upper[self.shape[1] :], self._starts, self._fractions, values)
        if len(self._taps) > 1:
            values /= len(self._taps)
        return values


@kernel
def _add_bilinear(upper: Array, lower: Array, starts: Array, fractions: Array, sums: Array) -> None:
    for core in range(len(starts)):
        left = np.uint64(starts[core])
        right = left + np.uint64(1)
        a, b = np.float32(upper[left]), np.float32(upper[right])
        c, d = np.float32(lower[left]), np.float32(lower[right])
        top, bottom = a + fractions[0, core] * (b - a), c + fractions[0, core] * (d - c)
        sums[core] += top + fractions[1, core] * (bottom - top)
