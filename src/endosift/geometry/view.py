"""One frame as descriptors see it: cropped, masked, stretched and resized on demand."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry.field import Field
from endosift.geometry.filters import resize, stretch

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle

Limits = tuple[float, float]
_Derived = TypeVar("_Derived")

_NATIVE_TYPES = (np.uint8, np.uint16, np.int16, np.float32)
_GRID_PITCH = 3.0
_BYTES = np.arange(256, dtype=np.float32)
_bundle_fields: WeakKeyDictionary[Bundle, Field] = WeakKeyDictionary()


class View:
    """A frame within its field. Whatever is derived from it is computed once, when first needed.

    Parameters
    ----------
    pixels : (height, width) array
        The whole frame. The field's box is copied, so the caller may reuse the array.
    field : Field

    Attributes
    ----------
    pixels : array
        Cropped to the field's box, in the frame's own depth. Outside `mask` it may hold anything.
    pixel_size : float or None
        Micrometres per pixel of `pixels`.
    recording_limits : (low, high) or None
        One contrast map for the whole recording, where that was measured.
    """

    bundle: Bundle | None = None
    values: Array | None = None
    pixel_size: float | None = None
    recording_limits: Limits | None = None

    def __init__(self, pixels: Array, field: Field) -> None:
        self.field = field
        kind = pixels.dtype if pixels.dtype in _NATIVE_TYPES else np.float32
        self.pixels = np.array(pixels[field.box], kind, order="C")

    def derived(self, compute: Callable[[View], _Derived]) -> _Derived:
        """`compute(self)`, worked out once however many stages and neighbours ask for it."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return cast(_Derived, self._derived[compute])

    @cached_property
    def _derived(self) -> dict[object, object]:
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    @property
    def mask(self) -> Mask:
        return self.field.mask

    @cached_property
    def sample(self) -> Array:
        """Float32 values from places spread evenly over the field, the same in every frame."""
        return self._unconverted_sample.astype(np.float32, copy=False)

    @cached_property
    def _unconverted_sample(self) -> Array:
        return self.pixels.take(self.field.sample_indices)

    @cached_property
    def levels(self) -> Array:
        """`sample`, sorted."""
        values = self._unconverted_sample
        if values.dtype != np.uint8:
            return np.sort(values).astype(np.float32, copy=False)
        # Counting bytes is several times faster than sorting them.
        counts = cv2.calcHist([values], [0], None, [256], [0, 256]).ravel()
        return _BYTES.repeat(counts.astype(np.intp))

    @cached_property
    def limits(self) -> Limits:
        """The values that are stretched to black and white: the 0.5 and 99.5 percentiles."""
        tail = int(0.005 * self.levels.size)
        return float(self.levels[tail]), float(self.levels[-1 - tail])

    @cached_property
    def stretched(self) -> Array:
        """The frame as uint8 with `limits` at 0 and 255, and 0 outside the mask."""
        low, high = self.limits
        gain = 255 / (high - low) if high > low else 0.0
        return stretch(self.pixels, gain, -low * gain, self.field.byte_mask)

    def scaled(self, factor: float) -> tuple[Array, Mask]:
        """`stretched`, resized by `factor`, as float32 from 0 to 1, and the mask that fits it."""
        mask = self.field.mask_at(factor)
        image = resize(self.stretched, factor)
        image *= mask
        image *= np.float32(1 / 255)
        return image, mask

    def within(self, field: Field, limits: Limits | None = None) -> View:
        """The same frame in a part of its field, stretched by `limits` or else by that part's."""
        frame = np.zeros(self.field.shape, self.pixels.dtype)
        frame[self.field.box] = self.pixels
        view = View(frame, field)
        view.pixel_size, view.recording_limits = self.pixel_size, self.recording_limits
        view.bundle, view.values = self.bundle, self.values
        if limits is not None:
            view.limits = limits
        return view


class RawView(View):
    """A raw frame, as the corrected values of its cores. A grid is built only if asked for."""

    bundle: Bundle
    values: Array

    def __init__(self, raw: Array, bundle: Bundle) -> None:
        self.bundle = bundle
        self.field = bundle_field(bundle)
        self.values = self._unconverted_sample = bundle.sample(raw)

    @cached_property
    def pixels(self) -> Array:  # type: ignore[override]
        grid = self.bundle.reconstruct(self.values, size=self.field.shape[0])
        return np.ascontiguousarray(grid[self.field.box])


def view_of(pixels: Array, layout: Field | Bundle, pixel_size: float | None) -> View:
    """A frame within its field or, if it is raw, its bundle. `pixel_size` is that of `pixels`."""
    if isinstance(layout, Field):
        view, shrinkage = View(pixels, layout), 1.0
    else:
        view, shrinkage = RawView(pixels, layout), layout.pitch / _GRID_PITCH
    view.pixel_size = pixel_size and pixel_size * shrinkage
    return view


def checked_frame(pixels: Array) -> Array:
    """A caller's frame as a 2-D array of numbers, black wherever it was NaN or infinite."""
    pixels = np.asarray(pixels)
    if pixels.ndim != 2 or pixels.size == 0 or pixels.dtype.kind not in "uif":
        raise InputError(
            f"a frame must be 2-D and numeric, not {pixels.dtype} of shape {pixels.shape}."
        )
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        return np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
    return pixels


def bundle_field(bundle: Bundle) -> Field:
    """The field of the grid on which a bundle's frames are reconstructed, at 3 px a pitch."""
    if bundle not in _bundle_fields:
        size = round(_GRID_PITCH * float(np.ptp(bundle.centres, axis=0).max()) / bundle.pitch)
        mask = cv2.erode(bundle.mask(size).astype(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        middle = (size - 1) / 2
        _bundle_fields[bundle] = Field(mask, "disc", (middle, middle), float(size), _GRID_PITCH)
    return _bundle_fields[bundle]
