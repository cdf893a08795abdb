"""The part of a frame that shows tissue."""

import math
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import FieldError, InputError
from endosift.geometry.filters import resize

FieldKind = Literal["disc", "rectangle"]

_CORES_ACROSS = 180
_SAMPLE_SIZE = 16_000


class Box(NamedTuple):
    """Rows from `top` to `bottom`, and columns from `left` to `right`, without the last of each."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def around(cls, mask: Mask) -> Self:
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(top, top + height, left, left + width)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(max(self.top, 0), self.bottom), slice(max(self.left, 0), self.right)

    def meets(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def holds_middle_of(self, other: "Box") -> bool:
        across = self.left <= (other.left + other.right) / 2 < self.right
        return across and self.top <= (other.top + other.bottom) / 2 < self.bottom

    def grown(self, rows: int, columns: int) -> "Box":
        return Box(self.top - rows, self.bottom + rows, self.left - columns, self.right + columns)

    def scaled(self, rows: int, columns: int) -> "Box":
        return Box(self.top * rows, self.bottom * rows, self.left * columns, self.right * columns)

    def moved(self, rows: int, columns: int) -> "Box":
        return Box(self.top + rows, self.bottom + rows, self.left + columns, self.right + columns)


class Field:
    """A field of view: a disc, less any overlay that cuts into it, or a rectangle.

    Parameters
    ----------
    mask : (height, width) bool array
        The pixels of the whole frame that belong to the field.
    kind : {"disc", "rectangle"}
    centre : (x, y), in pixels of the frame
    diameter : float
        In pixels; for a rectangle, its shorter side.
    pitch : float, optional
        The distance between cores in pixels. By default the field is taken to be 180 cores across.

    Attributes
    ----------
    box : (rows, columns) slices
        The smallest part of the frame that holds the field.
    mask : bool array
        Cropped to `box`.
    shape : (height, width) of the frame
    size : (width, height)
        Of the picture, with any text that was taken out of it.
    text : list of Box
        The lines of text that were taken out.
    pixel_size : float or None
        Micrometres per pixel, where a scale bar was measured.
    """

    SMALLEST_SIDE = 16

    def __init__(
        self,
        mask: Mask,
        kind: FieldKind,
        centre: tuple[float, float],
        diameter: float,
        pitch: float | None = None,
    ) -> None:
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if min(width, height) < self.SMALLEST_SIDE:
            raise FieldError(
                f"the field of view is {width}x{height} px; "
                f"it must be at least {self.SMALLEST_SIDE} px each way."
            )
        self.shape: tuple[int, int] = (mask.shape[0], mask.shape[1])
        self.box = (slice(top, top + height), slice(left, left + width))
        self.mask: Mask = np.ascontiguousarray(mask[self.box])
        self.kind, self.centre, self.diameter = kind, centre, diameter
        self.pitch = pitch or max(2.0, diameter / _CORES_ACROSS)
        self.size = (width, height)
        self.text: list[Box] = []
        self.pixel_size: float | None = None
        self._scaled_masks: dict[float, Mask] = {}

    @classmethod
    def disc(cls, shape: tuple[int, ...], x: float, y: float, diameter: float) -> Self:
        """A disc centred on (x, y) in a frame of that shape."""
        return cls(disc_mask(shape, x, y, diameter / 2), "disc", (x, y), diameter)

    @classmethod
    def rectangle(cls, shape: tuple[int, ...], box: tuple[int, ...] | None = None) -> Self:
        """The whole frame, or the part of it that `box` gives as left, top, width and height."""
        left, top, width, height = box or (0, 0, shape[1], shape[0])
        mask = np.zeros(shape, bool)
        mask[top : top + height, left : left + width] = True
        centre = (left + (width - 1) / 2, top + (height - 1) / 2)
        return cls(mask, "rectangle", centre, float(min(width, height)))

    @property
    def frame_mask(self) -> Mask:
        """The mask in the whole frame."""
        mask = np.zeros(self.shape, bool)
        mask[self.box] = self.mask
        return mask

    @cached_property
    def byte_mask(self) -> Array:
        """The mask as 0 and 255."""
        return self.mask.astype(np.uint8) * np.uint8(255)

    @cached_property
    def sample_indices(self) -> Array:
        """Flat indices, within the box, of an even sample of the field's pixels."""
        stride = math.ceil(math.sqrt(np.count_nonzero(self.mask) / _SAMPLE_SIZE))
        rows, columns = np.nonzero(self.mask[::stride, ::stride])
        indices: Array = (rows * self.mask.shape[1] + columns) * stride
        return indices if indices.size else np.flatnonzero(self.mask)

    @cached_property
    def square(self) -> "Field":
        """The largest square inside the disc, at the disc's scale; a rectangle stays whole."""
        if self.kind == "rectangle":
            return self
        rows, columns = np.ogrid[self.box]
        reach = np.maximum(abs(columns - self.centre[0]), abs(rows - self.centre[1]))
        return self.restricted(reach <= self.diameter / math.sqrt(8))

    def restricted(self, keep: Mask) -> "Field":
        """This field, at the same scale, with only the pixels of its box that `keep` marks."""
        mask = self.frame_mask
        mask[self.box] &= keep
        return Field(mask, self.kind, self.centre, self.diameter, self.pitch)

    def mask_at(self, factor: float) -> Mask:
        """The pixels that lie wholly inside the field once the box is resized by `factor`."""
        if factor not in self._scaled_masks:
            self._scaled_masks[factor] = resize(self.byte_mask, factor) > 254.5
        return self._scaled_masks[factor]

    def summary(self) -> dict[str, Any]:
        """The field's geometry in pixels, for JSON."""
        rows, columns = self.box
        return {
            "kind": self.kind,
            "centre": [round(value, 1) for value in self.centre],
            "diameter": round(self.diameter, 1),
            "pitch": round(self.pitch, 2),
            "box": [columns.start, rows.start, *self.mask.shape[::-1]],
            "frame_size": list(self.shape[::-1]),
            "text": [[b.left, b.top, b.right - b.left, b.bottom - b.top] for b in self.text],
        }


def disc_mask(shape: tuple[int, ...], x: float, y: float, radius: float, aspect: float = 1) -> Mask:
    """The pixels within `radius` of (x, y) downwards, and `aspect` times that across."""
    across = ((np.arange(shape[1], dtype=np.float32) - x) / aspect) ** 2
    down = (np.arange(shape[0], dtype=np.float32) - y) ** 2
    return across <= (radius**2 - down)[:, None]


def parse_field(text: str) -> tuple[float, ...]:
    """The numbers in `X,Y,DIAMETER` or `LEFT,TOP,WIDTH,HEIGHT`; none for `full`."""
    if text.strip().lower() == "full":
        return ()
    try:
        numbers = tuple(float(part) for part in text.split(","))
    except ValueError:
        numbers = ()
    if len(numbers) not in (3, 4) or not all(0 <= number < 1e6 for number in numbers):
        raise InputError(
            f"'{text}' is not a field. Give X,Y,DIAMETER for a disc, "
            "LEFT,TOP,WIDTH,HEIGHT for a rectangle, or 'full'."
        )
    return numbers


def given_field(text: str, shape: tuple[int, ...]) -> Field:
    """The field that `text` states (see `parse_field`), in a frame of that shape."""
    numbers = parse_field(text)
    if len(numbers) == 3:
        return Field.disc(shape, *numbers)
    return Field.rectangle(shape, tuple(round(number) for number in numbers))
