"""Scale bars and legends, drawn into pictures so that they stay with a copy."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from endosift._types import Array


def with_scale_bar(picture: Array, pixel_size: float | None) -> Array:
    """A copy of an 8-bit picture with a bar in its lower right corner, if its scale is known."""
    if not pixel_size:
        return picture
    bar = _bar(pixel_size, picture.shape[1], max(min(picture.shape[:2]) // 28, 9))
    if bar.shape[0] > picture.shape[0] / 2 or bar.shape[1] > picture.shape[1] / 2:
        return picture
    marked = picture.copy()
    marked[-bar.shape[0] :, -bar.shape[1] :].T[:] = bar.T
    return marked


def with_margin(picture: Array, pixel_size: float | None, legend: Mapping[str, str]) -> Array:
    """A picture above a margin with its scale bar and a legend of colours. It hides no pixel.

    With a legend the picture is in colour, blue first.
    """
    width = picture.shape[1]
    size = max(round(max(picture.shape[:2]) ** 0.5 / 2), 9)
    parts = [picture, *(_key(name, colour, width, size) for name, colour in legend.items())]
    if pixel_size:
        bar = _bar(pixel_size, width, size)[:, -width:]
        parts.append(np.zeros((len(bar), *picture.shape[1:]), np.uint8))
        parts[-1][:, width - bar.shape[1] :].T[:] = bar.T
    return np.concatenate(parts)


def bar_length(most: float) -> float:
    """The longest of 1, 2 and 5 times a power of ten that is no more than `most`."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most * (1 + 1e-9))


@lru_cache(maxsize=32)
def _bar(pixel_size: float, width: int, size: int) -> Array:
    """White on black: a bar of up to a sixth of `width`, above its length in letters of `size`."""
    length = bar_length(pixel_size * width / 6)
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    n_pixels, margin = max(round(length / pixel_size), 1), size // 3
    right = max(n_pixels, math.ceil(_font(size).getlength(text))) + margin
    image = Image.new("L", (right + margin, size + 3 * margin))
    draw = ImageDraw.Draw(image)
    draw.rectangle((right - n_pixels, margin, right - 1, margin + size // 5), 255)
    draw.text((right, 2 * margin), text, 255, _font(size), anchor="ra")
    return np.asarray(image)


def _key(name: str, colour: str, width: int, size: int) -> Array:
    """One line of a legend. With no colour, its swatch is hatched."""
    image = Image.new("RGB", (width, size * 3 // 2))
    draw, top = ImageDraw.Draw(image), size // 4
    draw.rectangle((size, top, 2 * size, top + size), colour or "#444444")
    for step in () if colour else range(size // 3, size + 1, max(size // 3, 1)):
        draw.line((size, top + step, size + step, top), "white")
        draw.line((size + step, top + size, 2 * size, top + step), "white")
    draw.text((2.5 * size, top + size / 2), " ".join(name.split()), "white", _font(size), "lm")
    return np.asarray(image)[..., ::-1]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Matplotlib brings a font with µ and many alphabets, but is slow to import.
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    folder = Path(package.origin).with_name("mpl-data")
    return ImageFont.truetype(folder / "fonts" / "ttf" / "DejaVuSans.ttf", size)
