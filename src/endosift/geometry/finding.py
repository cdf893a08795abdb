"""Finding the field of view in frames that do not state it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry import regions
from endosift.geometry.field import Box, Field
from endosift.geometry.levels import change_map, coarse, grey_level, mean_frame, quantile
from endosift.geometry.outline import PLAIN_RIM, WHOLE_RIM, Disc, disc_field_mask, find_disc
from endosift.geometry.overlays import overlay_mask
from endosift.geometry.text import find_text, without

_MOST_FRAMES = 11


@dataclass(frozen=True, eq=False)
class Outline:
    """Where a frame's picture lies, before the text within it is taken out.

    Attributes
    ----------
    mask : (height, width) bool array
        Of the whole frame.
    disc : Disc or None
        None for a rectangle.
    rim_share : float
        The share of a disc's rim that showed.
    moves : bool
        Whether a rectangle was seen to change.
    bar_length : float or None
        Of the scale bar, in pixels, if it was measured.
    """

    mask: Mask
    disc: Disc | None = None
    rim_share: float = 0.0
    moves: bool = True
    bar_length: float | None = None

    @classmethod
    def of(cls, field: Field) -> "Outline":
        return cls(field.frame_mask)

    @classmethod
    def rectangle(cls, shape: tuple[int, ...], box: Box, moves: bool = True) -> "Outline":
        mask = np.zeros(shape, bool)
        mask[box.slices] = True
        return cls(mask, moves=moves)

    @property
    def is_plain_disc(self) -> bool:
        """Whether this is a disc with more of a rim than chance gives."""
        return self.rim_share > PLAIN_RIM

    @property
    def setting(self) -> str:
        """How a user would give it as `field`."""
        if (disc := self.disc) is not None:
            return f"{disc.x:.0f},{disc.y:.0f},{disc.diameter - 2 * disc.rim:.0f}"
        top, bottom, left, right = Box.around(self.mask)
        return f"{left},{top},{right - left},{bottom - top}"

    def is_like(self, other: "Outline") -> bool:
        """Whether the two are one picture, measured twice."""
        if self.disc and other.disc:
            return self.disc.is_like(other.disc)
        misses = np.subtract(Box.around(self.mask), Box.around(other.mask))
        return self.disc is other.disc and np.abs(misses).max() < 0.02 * min(self.mask.shape)

    def field(self, text: Collection[Box] = ()) -> Field:
        """The field that is left without these lines of text. They do not change its scale."""
        mask, (top, bottom, left, right) = without(self.mask, text), Box.around(self.mask)
        size = (right - left, bottom - top)
        if self.disc is not None:
            field = Field(mask, "disc", (self.disc.x, self.disc.y), self.disc.diameter)
        else:
            centre = ((left + right - 1) / 2, (top + bottom - 1) / 2)
            field = Field(mask, "rectangle", centre, float(min(size)))
        field.size, field.text = size, sorted(text)
        return field


class SeveralPicturesError(InputError):
    """More than one part of the screen could be the tissue."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        super().__init__(outlines)
        self.outlines = outlines

    def __str__(self) -> str:
        fields = " or ".join(outline.setting for outline in self.outlines)
        return (
            f"the frames hold {len(self.outlines)} moving pictures, and any could be the tissue. "
            f"Set `field` to {fields}."
        )


class _Surround(NamedTuple):
    """Its level, how far from that a pixel is lit, and whether nothing is much darker."""

    level: float
    plainly_lit: float
    faintly_lit: float
    is_dark: bool


def find_field(frames: Sequence[Array]) -> Field:
    """Find the tissue that lit frames of one recording share, without the text on it.

    Parameters
    ----------
    frames : sequence of (height, width) arrays
        One still, or frames of a film whose field does not change.

    Returns
    -------
    Field

    Raises
    ------
    InputError
        If several parts of the frames could be the tissue.
    """
    image = mean_frame(frames)
    outline = find_outline(frames, image)
    return outline.field(find_text(frames[0] if len(frames) == 1 else image, outline.mask))


def find_outline(frames: Sequence[Array], image: Array | None = None) -> Outline:
    """Find the disc or rectangle that changes in frames whose mean is `image`.

    Where nothing changes, as in a still, it is the one that stands out from its surround.
    """
    image = mean_frame(frames) if image is None else image
    level, some = grey_level(frames[0]), frames[:: 1 + len(frames) // _MOST_FRAMES]
    moving = _moving(some, level)
    simple = _disc_on_even_surround(image)
    inside = 1.0 if simple is None or moving is None else coarse(simple.mask)[moving].mean()
    if simple is not None and simple.is_plain_disc and inside > 0.85:
        return simple
    pictures = [regions.uneven(image, level)]
    if moving is not None:
        change = change_map(some)
        # The second is for a recorder whose own noise makes the whole screen change a little.
        pictures[:0] = [regions.changing(change, level, n) & pictures[0] for n in (0.05, 0.3)]
    elif simple is None and pictures[0].all():
        return Outline(pictures[0], moves=False)
    on_screen = _disc_among(pictures)
    if simple is not None and inside > 0.3 and (on_screen is None or on_screen.is_like(simple)):
        return simple
    return on_screen or _rectangle_among(pictures)


def _moving(frames: Sequence[Array], level: float) -> Mask | None:
    """Where the frames change, on their `coarse` grid; None if only a clock or nothing does."""
    if len(frames) == 1:
        return None
    change = change_map([coarse(frame) for frame in frames]).astype(np.float32)
    moving = (change > max(1.5 * level, 0.05 * quantile(change, 0.95))).view(np.uint8)
    solid = cv2.morphologyEx(cv2.medianBlur(moving, 3), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    return solid.view(bool) if solid.any() else None


def _disc_among(pictures: list[Mask]) -> Outline | None:
    """The disc in the first mask that has one. All masks but the last are of what changes."""
    for active in pictures:
        found = [
            Outline(disc_field_mask(d, body), d, rim) for d, rim, body in regions.discs(active)
        ]
        if len(found) > 1 and active is not pictures[-1]:
            raise SeveralPicturesError(found)
        if found:
            return max(found, key=lambda outline: np.count_nonzero(outline.mask))
    return None


def _rectangle_among(pictures: list[Mask]) -> Outline:
    moves, shape = len(pictures) > 1, pictures[0].shape
    boxes = regions.rectangles(pictures[0]) if moves else []
    if len(boxes) > 1:
        raise SeveralPicturesError([Outline.rectangle(shape, box) for box in boxes])
    box = boxes[0] if boxes else regions.inside_margins(pictures[-1])
    return Outline.rectangle(shape, box, moves)


def _disc_on_even_surround(image: Array) -> Outline | None:
    """The disc of a plain export, without the logos and time stamps that reach into it."""
    surround = _surround(image)
    if surround is None:
        return None
    contrast = np.abs(image - np.float32(surround.level))
    lit = contrast > surround.plainly_lit
    disc, share = find_disc(lit)
    # Nearly black tissue hides part of the rim, which can still show against a clean surround.
    if surround.is_dark and share < WHOLE_RIM:
        faint = contrast > surround.faintly_lit
        faint_disc, faint_share = find_disc(faint)
        if faint_share > max(PLAIN_RIM, share + 0.1):
            disc, share, lit = faint_disc, faint_share, faint
    if disc is None or share <= (0.3 if surround.is_dark else PLAIN_RIM):
        return None
    mask = disc_field_mask(disc, lit)
    mask &= ~overlay_mask(contrast, disc.mask(lit.shape, disc.rim), mask)
    return Outline(mask, disc, share) if mask.any() else None


def _surround(image: Array) -> _Surround | None:
    """The surround, if the corners are even."""
    side = max(2, min(image.shape) // 25)
    ends = (slice(side), slice(-side, None))
    corners = np.sort([image[rows, columns] for rows in ends for columns in ends], axis=None)
    # The tightest 45% of the corners' values: two corners may hold a logo or part of the disc.
    count = int(0.45 * corners.size)
    widths = corners[count:] - corners[:-count]
    start = int(widths.argmin())
    level, width = float(corners[start + count // 2]), float(widths[start])
    sample = image[::4, ::4]
    spread = quantile(np.abs(sample - level), 0.97)
    if not width < 0.03 * spread:
        return None
    plainly, faintly = (max(share * spread, 3 * width) for share in (0.025, 0.003))
    return _Surround(level, plainly, faintly, level < quantile(sample, 0.02) + plainly)
