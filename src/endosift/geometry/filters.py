"""Blurring and resizing of single frames, several times faster than OpenCV's general routines."""

from functools import lru_cache

import cv2
import numpy as np

from endosift._jit import fast_kernel, inlined, read_only
from endosift._types import Array

# Mantissas are taken from the root of a half to the root of two, where the series is short.
_ROOT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)


def gaussian(image: Array, sigma: int, out: Array | None = None) -> Array:
    """Blur a C-ordered float32 image, out to three deviations, mirrored at its edges.

    `out` must not be `image`.
    """
    out = np.empty_like(image) if out is None else out
    convolve(image, gaussian_taps(sigma), out)
    return out


def resize(image: Array, factor: float) -> Array:
    """Scale an 8-bit image by `factor`, without aliasing, to float32 on the same 0 to 255 scale."""
    size = tuple(max(1, round(length * factor)) for length in image.shape[::-1])
    # Exact halving is several times faster than any other ratio, so most of the way goes by halves.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * height, : 2 * width]
        image = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    if image.shape[::-1] == size:
        return image.astype(np.float32)
    if factor >= 1:
        return cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_LINEAR)
    result = np.empty(size[::-1], np.float32)
    rows, columns = map(_overlaps, image.shape, result.shape)
    _average(np.ascontiguousarray(image), *rows, *columns, result)
    return result


def stretch(image: Array, gain: float, offset: float, byte_mask: Array) -> Array:
    """`gain * image + offset`, rounded and clipped to uint8, and 0 where the mask of bytes is."""
    result = np.empty(image.shape, np.uint8)
    pixels, mask = read_only(image.ravel()), read_only(byte_mask.ravel())
    if len(pixels) != len(mask):
        raise ValueError(f"an image of shape {image.shape} has a mask of shape {byte_mask.shape}")
    _stretch(pixels, np.float32(gain), np.float32(offset), mask, result.ravel())
    return result


@fast_kernel
def _stretch(pixels: Array, gain: np.float32, offset: np.float32, mask: Array, out: Array) -> None:
    black, white = np.float32(0), np.float32(255)
    for i in range(len(out)):
        value = np.float32(pixels[i]) * gain + offset
        value = value if value > black else black
        value = value if value < white else white
        out[i] = np.uint8(np.int32(np.rint(value))) & mask[i]


@lru_cache
def gaussian_taps(sigma: int) -> tuple[np.float32, ...]:
    """The middle and one side. As a tuple, their number is fixed when the kernel is compiled."""
    return tuple(cv2.getGaussianKernel(6 * sigma + 1, sigma, cv2.CV_32F)[3 * sigma :, 0])


@lru_cache
def _overlaps(length: int, shorter: int) -> tuple[Array, Array]:
    """The old pixels under each new one, and their shares of it, each as (n_taps, shorter)."""
    step = length / shorter
    starts = np.arange(shorter) * step
    places = np.floor(starts) + np.arange(int(np.ceil(step)) + 1)[:, None]
    covered = np.minimum(places + 1, starts + step) - np.maximum(places, starts)
    # Slivers are dropped as OpenCV drops them, since stored models were trained on its values.
    shares = np.where(covered > 1e-3, covered / step, 0)
    return places.clip(0, length - 1).astype(np.uint32), shares.astype(np.float32)


@inlined
def _mirrored(index: int, length: int) -> int:
    """Where an index beyond either end falls, when the end pixel itself is not repeated."""
    while not 0 <= index < length:
        index = 0 if length == 1 else -index if index < 0 else 2 * length - 2 - index
    return index


@fast_kernel
def convolve(image: Array, taps: tuple[np.float32, ...], out: Array) -> None:
    """The kernel of `gaussian`, for other kernels to call."""
    (height, width), reach = image.shape, len(taps) - 1
    padded = np.empty(width + 2 * reach, np.float32)
    row = padded[reach:]
    for y in range(height):
        for x in range(width):
            row[x] = taps[0] * image[y, x]
        # A reach is a multiple of three, and three pairs of rows at a time spare most stores.
        for k in range(1, reach, 3):
            a, b = np.uintp(_mirrored(y - k, height)), np.uintp(_mirrored(y + k, height))
            c, d = np.uintp(_mirrored(y - k - 1, height)), np.uintp(_mirrored(y + k + 1, height))
            e, f = np.uintp(_mirrored(y - k - 2, height)), np.uintp(_mirrored(y + k + 2, height))
            near, middle, far = taps[k], taps[k + 1], taps[k + 2]
            for x in range(width):
                row[x] += (
                    near * (image[a, x] + image[b, x])
                    + middle * (image[c, x] + image[d, x])
                    + far * (image[e, x] + image[f, x])
                )
        for k in range(1, reach + 1):
            padded[reach - k] = row[_mirrored(-k, width)]
            row[width - 1 + k] = row[_mirrored(width - 1 + k, width)]
        for x in range(width):
            total = taps[0] * padded[x + len(taps) - 1]
            for k in range(1, len(taps)):
                left, right = np.uintp(x + len(taps) - 1 - k), np.uintp(x + len(taps) - 1 + k)
                total += taps[k] * (padded[left] + padded[right])
            out[y, x] = total


@fast_kernel
def halve(image: Array, out: Array) -> None:
    """One step down a Gaussian pyramid, as `cv2.pyrDown` takes it, for other kernels to call."""
    height, width = image.shape
    padded, four, six = np.empty(width + 4, np.float32), np.float32(4), np.float32(6)
    row = padded[2:]
    for y in range(out.shape[0]):
        a, b = np.uintp(_mirrored(2 * y - 2, height)), np.uintp(_mirrored(2 * y + 2, height))
        c, d = np.uintp(_mirrored(2 * y - 1, height)), np.uintp(_mirrored(2 * y + 1, height))
        for x in range(width):
            row[x] = (
                image[a, x]
                + image[b, x]
                + four * (image[c, x] + image[d, x])
                + six * image[2 * y, x]
            )
        for k in range(1, 3):
            padded[2 - k] = row[_mirrored(-k, width)]
            row[width - 1 + k] = row[_mirrored(width - 1 + k, width)]
        for x in range(out.shape[1]):
            at = np.uintp(2 * x)
            near = padded[at + np.uintp(1)] + padded[at + np.uintp(3)]
            total = (
                padded[at] + padded[at + np.uintp(4)] + four * near + six * padded[at + np.uintp(2)]
            )
            out[y, x] = total * np.float32(1 / 256)


@fast_kernel
def pad(image: Array, out: Array) -> None:
    """Mirror an image into the margin of a larger one, for other kernels to call."""
    (height, width), margin = image.shape, (len(out) - len(image)) // 2
    for y in range(len(out)):
        source, row = np.uintp(_mirrored(y - margin, height)), out[y, margin:]
        for x in range(width):
            row[x] = image[source, x]
        for k in range(1, margin + 1):
            out[y, margin - k] = row[_mirrored(-k, width)]
            row[width - 1 + k] = row[_mirrored(width - 1 + k, width)]


@fast_kernel
def logarithm(values: Array, out: Array) -> None:
    """The natural logarithm of flat, positive float32, in a form that the compiler vectorises."""
    bits, mantissa_bits = values.view(np.int32), out.view(np.int32)
    for i in range(values.size):
        mantissa_bits[i] = np.int32((bits[i] - _ROOT_HALF_BITS) & 0x7FFFFF) + _ROOT_HALF_BITS
    one = np.float32(1)
    for i in range(values.size):
        exponent = np.float32(np.int32(np.int32(bits[i] - _ROOT_HALF_BITS) >> 23))
        z = (out[i] - one) / (out[i] + one)
        z2 = z * z
        series = one + z2 * (np.float32(1 / 3) + z2 * (np.float32(1 / 5) + z2 * np.float32(1 / 7)))
        out[i] = exponent * np.float32(0.6931471805599453) + np.float32(2) * z * series


@fast_kernel
def _average(
    image: Array, rows: Array, row_shares: Array, columns: Array, column_shares: Array, out: Array
) -> None:
    line = np.empty(image.shape[1], np.float32)
    for y in range(out.shape[0]):
        line[:] = 0
        for k in range(len(rows)):
            source, share = rows[k, y], row_shares[k, y]
            for x in range(len(line)):
                line[x] += share * np.float32(image[source, x])
        out[y] = 0
        for k in range(len(columns)):
            for x in range(out.shape[1]):
                out[y, x] += column_shares[k, x] * line[columns[k, x]]
