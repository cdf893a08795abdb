"""What recorders put around and over a film: windows, names, clocks, cards, bars and snow.

Each function gives pixels together with the truth about them, so that a film made from these
pieces tests whether its tissue is kept and its text is hidden.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from endosift._types import Array, Mask

Layout = Literal[
    "plain", "grey window", "black window", "header", "pillarbox", "wallpaper", "endoscope"
]
Interlude = Literal["snow", "bars", "black card", "grey card", "picture card"]

_BARS = (191, 169, 134, 112, 79, 57, 22)


class Screen(NamedTuple):
    """A recorded 8-bit frame, with the pixels that show tissue and those that show text."""

    pixels: Array
    tissue: Mask
    text: Mask


@dataclass(frozen=True)
class Caption:
    """A line of burnt-in text.

    Attributes
    ----------
    text : str
        `{clock}` stands for a time that runs with the frames.
    place : (x, y)
        Of the line's middle, as shares of the frame's width and height.
    size : int
        Of the font, in pixels.
    level, opacity
        The ink's grey level, and how much of the picture it hides.
    font : str, optional
        A TrueType or OpenType file; by default Pillow's own font.
    backing : int, optional
        The grey level of a box behind the text.
    frames : range
        The frames that show it.
    """

    text: str = "DOE, JANE 1957-03-14"
    place: tuple[float, float] = (0.5, 0.3)
    size: int = 16
    level: int = 255
    opacity: float = 1.0
    font: str | None = None
    backing: int | None = None
    frames: range = range(10**9)

    def ink(self, shape: tuple[int, ...], index: int = 0) -> Array:
        """How much of each pixel of frame `index` the letters cover, from 0 to 1."""
        font = (
            ImageFont.truetype(self.font, self.size)
            if self.font
            else ImageFont.load_default(self.size)
        )
        clock = f"10:{index // 720 % 60:02}:{index // 12 % 60:02}.{index * 25 // 3 % 100:02}"
        page = Image.new("L", (shape[1], shape[0]))
        place = (round(self.place[0] * shape[1]), round(self.place[1] * shape[0]))
        ImageDraw.Draw(page).text(place, self.text.format(clock=clock), 255, font, "mm")
        return np.asarray(page, np.float32) / 255

    def on(self, screen: Screen, index: int = 0) -> Screen:
        """Frame `index` of a film, with this caption if that frame shows it."""
        if index not in self.frames:
            return screen
        ink, pixels = self.ink(screen.pixels.shape, index), screen.pixels.astype(np.float32)
        if self.backing is not None:
            left, top, width, height = cv2.boundingRect((ink > 0).view(np.uint8))
            rows = slice(max(top - 3, 0), top + height + 3)
            pixels[rows, max(left - 3, 0) : left + width + 3] = self.backing
        pixels += self.opacity * ink * (self.level - pixels)
        text = screen.text | (ink > 0.25)
        return Screen(np.rint(pixels).astype(np.uint8), screen.tissue & ~text, text)


def record(
    frames: Iterable[Array],
    field: Mask,
    layout: Layout = "plain",
    *,
    captions: Iterable[Caption] = (),
    shape: tuple[int, int] | None = None,
    place: tuple[float, float] = (0.5, 0.5),
    zoom: tuple[float, float] = (1.0, 1.0),
) -> Iterator[Screen]:
    """Show a film on a screen, as the recorder of a procedure room would see it.

    Parameters
    ----------
    frames : iterable of (height, width) uint8 arrays
    field : (height, width) bool array
        The pixels of those frames that show tissue.
    layout : str
        What surrounds the tissue. "endoscope" is a second, moving picture on the left.
    captions : iterable of Caption
    shape : (height, width), optional
        Of the screen; by default that of the frames.
    place : (x, y)
        Where the film lies in the room that the screen leaves it, from 0 to 1.
    zoom : (across, down)
        By how much the film is enlarged. Unequal numbers give oblong pixels.

    Examples
    --------
    >>> film = np.full((3, 64, 64), 90, np.uint8)
    >>> screen = next(record(film, film[0] > 0, "grey window", shape=(90, 160)))
    >>> screen.pixels.shape, int(screen.tissue.sum())
    ((90, 160), 4096)
    """
    height, width = shape or field.shape
    left = round(place[0] * (width - zoom[0] * field.shape[1]))
    top = round(place[1] * (height - zoom[1] * field.shape[0]))
    move = np.array([[zoom[0], 0, left], [0, zoom[1], top]], float)
    cover = cv2.warpAffine(field.astype(np.float32), move, (width, height))
    captions, tissue = tuple(captions), cover > 0.5
    for index, frame in enumerate(frames):
        surround = _surround(layout, tissue, index)
        shown = cv2.warpAffine(frame * field, move, (width, height))
        pixels = np.rint(shown + (1 - cover) * surround).clip(0, 255).astype(np.uint8)
        screen = Screen(pixels, tissue, np.zeros_like(tissue))
        for caption in captions:
            screen = caption.on(screen, index)
        yield screen


def interlude(
    kind: Interlude, shape: tuple[int, int], n_frames: int, caption: Caption | None = None
) -> Iterator[Screen]:
    """Frames without tissue. A card shows the text of `caption`, and two more lines like it."""
    nothing, rng = np.zeros(shape, bool), np.random.default_rng(n_frames)
    if kind == "snow":
        for _ in range(n_frames):
            yield Screen(rng.integers(0, 256, shape, np.uint8), nothing, nothing)
        return
    screen = Screen(_backdrop(kind, shape), nothing, nothing)
    if kind != "bars":
        caption = caption or Caption(size=shape[0] // 14)
        for text, y in ((caption.text, 0.35), ("Endoscopy Unit", 0.5), ("ID 0048213", 0.65)):
            screen = replace(caption, text=text, place=(0.5, y)).on(screen)
    yield from [screen] * n_frames


def _backdrop(kind: Interlude, shape: tuple[int, int]) -> Array:
    if kind == "picture card":
        return _scenery(shape, 0)
    pixels = np.full(shape, 0 if kind == "black card" else 60, np.uint8)
    if kind == "bars":
        pixels[:] = np.take(_BARS, np.arange(shape[1]) * len(_BARS) // shape[1])
        pixels[3 * shape[0] // 4 :] = np.where(np.arange(shape[1]) < shape[1] // 3, 255, 10)
    return pixels


def _surround(layout: Layout, tissue: Mask, index: int) -> Array:
    """The whole screen without the film."""
    (height, width), pixels = tissue.shape, np.zeros(tissue.shape, np.uint8)
    left, top, across, down = cv2.boundingRect(tissue.view(np.uint8))
    window = np.s_[max(top - 6, 0) : top + down + 6, max(left - 6, 0) : left + across + 6]
    if layout == "wallpaper":
        return _scenery((height, width), 0)
    if layout == "grey window":
        pixels[:] = 150
        pixels[window] = 70
    elif layout == "black window":
        pixels[:] = 110
        pixels[window] = 0
    elif layout == "header":
        pixels[: height // 10] = 90
    elif layout == "pillarbox":
        pixels[:, width // 10 : -width // 10] = 16
    elif layout == "endoscope":
        picture = np.s_[height // 8 : -height // 8, 8 : left - 4]
        pixels[picture] = _scenery((height, width), index)[picture]
    return pixels


def _scenery(shape: tuple[int, int], index: int) -> Array:
    """A smooth, well-lit picture that drifts from one frame to the next."""
    rng = np.random.default_rng(1)
    coarse, fine = (
        cv2.resize(rng.standard_normal((n, n), np.float32), shape[::-1], interpolation=2)
        for n in (7, 50)
    )
    scenery = np.roll(120 + 30 * coarse + 8 * fine, 3 * index, axis=1)
    return np.asarray(scenery.clip(30, 230), np.uint8)
