"""Decoded video frames to full-range, progressive pixels."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from endosift._types import Array
from endosift.io.colour import sole_channel, to_grey

if TYPE_CHECKING:
    from av import VideoFrame

_PLANAR = re.compile(r"gray(\d+le)?|yuv[aj]?4\d\dp(\d+le)?")
_LIMITED_RANGE, _FULL_RANGE = 1, 2
# The shares of red and blue in luma, by FFmpeg's number for the colour space.
_LUMA_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
_REC_601 = (0.299, 0.114)


def grey_pixels(frame: "VideoFrame") -> Array:
    """Return a frame's luminance.

    Parameters
    ----------
    frame : av.VideoFrame
        In any pixel format.

    Returns
    -------
    ndarray, shape (height, width)
        A new array without padding: uint8 from 0 to 255, or uint16 for a deeper format.
    """
    layout = frame.format
    bits = layout.components[0].bits
    if layout.name.startswith("grayf"):
        return np.array(frame.to_ndarray(format="grayf32le"))
    if layout.is_rgb or layout.has_palette or layout.is_bayer:
        return to_grey(colour_pixels(frame))
    if not _PLANAR.fullmatch(layout.name):
        family = "gray" if len(layout.components) < 3 else "yuv444p"
        return grey_pixels(frame.reformat(format=family + ("16le" if bits > 8 else "")))
    return _from_planes(frame, layout.name, bits)


def colour_pixels(frame: "VideoFrame") -> Array:
    """Return a frame as RGB, or as grey if its format has no colour."""
    layout = frame.format
    if len(layout.components) < 3 and not layout.has_palette:
        return grey_pixels(frame)
    return frame.to_ndarray(format="rgb48le" if layout.components[0].bits > 8 else "rgb24")


def orientation_of(frame: "VideoFrame") -> int:
    """Return the EXIF code of the turn that a player would give a frame."""
    return (1, 8, 3, 6)[round(frame.rotation / 90) % 4]


class Deinterlacer:
    """Pairs each field of an interlaced capture with the field that shows the same picture.

    A capture card samples a 12 fps picture 50 or 60 times a second, and so weaves two pictures
    into one frame wherever the picture changes between its fields. Such a frame is mended from
    the frame before, which keeps the full resolution. Many captures are not marked as
    interlaced; they give themselves away by one field that changes while the other stands still.
    """

    def __init__(self, convert: Callable[["VideoFrame"], Array]) -> None:
        self._convert = convert
        # Not its pixels, which are the caller's to change, and would have to be copied.
        self._previous: VideoFrame | None = None
        self._previous_rows: list[Array] = []

    def __call__(self, frame: "VideoFrame") -> Array:
        """Return the next frame's pixels as a progressive picture."""
        pixels = self._convert(frame)
        if len(pixels) < 8:
            return pixels
        previous, self._previous = self._previous, frame
        earlier, self._previous_rows = self._previous_rows, [pixels[n::32].copy() for n in (0, 1)]
        if previous and (previous.height, previous.width) == pixels.shape[:2]:
            if frame.interlaced_frame:
                pixels = _least_combed(pixels, _weaves(pixels, self._convert(previous)))
            elif _one_field_changed(self._previous_rows, earlier):
                pixels = _repeat_if_woven(pixels, self._convert(previous))
        if frame.interlaced_frame and _combing(pixels) > 1.2 * _combing(pixels[::2]):
            # Every field shows another picture, so one field has to do.
            pixels[1:-1:2] = (pixels[:-2:2] + pixels[2::2].astype(np.float32)) / 2
        return pixels


def _one_field_changed(fields: list[Array], earlier: list[Array]) -> bool:
    import cv2

    less, more = sorted(cv2.norm(a, b, cv2.NORM_L1) for a, b in zip(fields, earlier, strict=True))
    # A repeat differs a little, and unevenly, by its coding alone.
    return more > 1.4 * less and more > 0.01 * cv2.norm(fields[0], cv2.NORM_L1)


def _repeat_if_woven(pixels: Array, previous: Array) -> Array:
    """Confirm on whole fields what a few rows suggested. One field still shows the last picture."""
    fields, earlier = ([picture[0::2], picture[1::2]] for picture in (pixels, previous))
    is_woven = _one_field_changed(fields, earlier) and (
        _least_combed(pixels, _weaves(pixels, previous)) is not pixels
    )
    return previous if is_woven else pixels


def _weaves(pixels: Array, previous: Array) -> list[Array]:
    even, odd = pixels.copy(), pixels.copy()
    even[::2], odd[1::2] = previous[::2], previous[1::2]
    return [even, odd]


def _least_combed(pixels: Array, candidates: list[Array]) -> Array:
    best = min(candidates, key=_combing)
    return best if _combing(best) < 0.95 * _combing(pixels) else pixels


def _combing(pixels: Array) -> float:
    """How far rows lie from the mean of the rows above and below."""
    above, row, below = (pixels[n : n - 2 or None : 6].astype(np.float32) for n in range(3))
    return float(np.abs(above + below - 2 * row).mean())


def _from_planes(frame: "VideoFrame", name: str, bits: int) -> Array:
    planes = [
        np.ndarray(
            (plane.height, plane.width),
            np.uint8 if bits <= 8 else np.uint16,
            memoryview(plane),
            offset=max(0, -plane.line_size) * (plane.height - 1),
            strides=(plane.line_size, 1 if bits <= 8 else 2),
        )
        for plane in frame.planes[:3]
    ]
    black, gain = 0, 1.0
    if _is_limited(name, bits, frame.color_range):
        black, gain = 16 << (bits - 8), (2**bits - 1) / (219 << (bits - 8))
    if len(planes) == 3:
        gain /= _share_if_green(planes, bits, black, frame.colorspace)
    if gain == 1:
        return planes[0].copy()
    import cv2

    # The one OpenCV call that scales, offsets and saturates in a single vectorised pass.
    grey = cv2.addWeighted(planes[0], gain, planes[0], 0, -black * gain)
    return grey if bits in (8, 16) else np.minimum(grey, 2**bits - 1)


def _is_limited(name: str, bits: int, colour_range: int) -> bool:
    if name.startswith("yuvj") or (name.startswith("gray") and bits > 8):
        return False
    if name == "gray":
        return colour_range == _LIMITED_RANGE
    return colour_range != _FULL_RANGE


def _share_if_green(planes: list[Array], bits: int, black: int, colour_space: int) -> float:
    """Return green's share of luma if the picture is drawn in green alone, else 1."""
    neutral = 1 << (bits - 1)
    red_difference = _mean(planes[2]) - neutral
    if red_difference > -neutral / 128:
        return 1.0
    red_share, blue_share = _LUMA_SHARES.get(colour_space, _REC_601)
    green_share = 1 - red_share - blue_share
    luma = _mean(planes[0]) - black
    red = luma + 2 * (1 - red_share) * red_difference
    blue = luma + 2 * (1 - blue_share) * (_mean(planes[1]) - neutral)
    green = (luma - red_share * red - blue_share * blue) / green_share
    return green_share if sole_channel(np.array([red, green, blue])) == 1 else 1.0


def _mean(plane: Array) -> float:
    rows = plane[:: max(1, len(plane) // 24)]
    return int(rows.sum(dtype=np.uint64)) / rows.size
