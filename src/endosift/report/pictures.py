"""Encode the pictures that pages show."""

import math

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.view import View
from endosift.report.scale_bars import with_scale_bar


def frame_picture(view: View, side: int | None, reason: str | None = None) -> Array:
    """A frame for a page: no larger than `side`, and with a scale bar if its scale is known."""
    image = _displayed(view, reason)
    return scaled_like(view, image if side is None else shrink(image, side))


def scaled_like(view: View, picture: Array) -> Array:
    """A picture of a frame's whole box, at any size, with the scale bar that fits it."""
    shrinkage = round(view.mask.shape[1] / picture.shape[1])
    return with_scale_bar(picture, view.pixel_size and view.pixel_size * shrinkage)


def _displayed(view: View, reason: str | None) -> Array:
    """A frame as a person sees it: stretched, unless it was rejected as dark.

    Stretching would turn the few grey levels of a dark frame into bright static.
    """
    if reason != "dark":
        return view.stretched
    return cv2.convertScaleAbs(view.stretched, alpha=min(np.unique(view.levels).size / 255, 1))


def jpeg(image: Array, quality: int = 75) -> bytes:
    """Encode an 8-bit picture as JPEG."""
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def png(image: Array) -> bytes:
    """Encode an 8-bit picture as PNG; colour is in OpenCV's order, blue first."""
    return cv2.imencode(".png", image, (cv2.IMWRITE_PNG_COMPRESSION, 3))[1].tobytes()


def decode(content: bytes) -> Array:
    """Decode a grey picture that this module encoded."""
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE))


def shrink(image: Array, side: int) -> Array:
    """Shrink a picture to fit a square, by a whole factor since that is several times faster."""
    factor = min(math.ceil(max(image.shape) / side), *image.shape[:2])
    if factor == 1:
        return image
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
