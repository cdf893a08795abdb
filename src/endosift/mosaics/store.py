"""The frames from which mosaics are blended, kept in a temporary file."""

from __future__ import annotations

import os
import tempfile
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.tracking import Registrar, centre_in_box
from endosift.geometry.view import View
from endosift.io.atomic import writing

CELL = 8
"""The side of a cell in working pixels. Weights and local warps have one value for each cell."""

_WORKING_DIAMETER = 144
_BETWEEN_CORES = 0.004


class _Entry(NamedTuple):
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]


class Spool:
    """Arrays in a temporary file, which has no name and goes when it is closed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, array: Array) -> _Entry:
        """Append an array, and return where it lies."""
        with writing(tempfile.gettempdir()):
            entry = _Entry(self._file.seek(0, os.SEEK_END), array.shape, array.dtype)
            self._file.write(np.ascontiguousarray(array).data)
        return entry

    def read(self, entry: _Entry) -> Array:
        """A fresh copy of an array that was written."""
        array = np.empty(entry.shape, entry.dtype)
        self._file.seek(entry.start)
        self._file.readinto(array.data)
        return array

    def cut(self, entry: _Entry) -> None:
        """Drop this array and all after it."""
        self._file.truncate(entry.start)

    def close(self) -> None:
        self._file.close()


class FrameStore:
    """Frames of one field, at full size and at a working size of about 144 pixels across.

    Parameters
    ----------
    spool : Spool
    view : View
        Any frame of the field.
    diameter : float, optional
        Frames are stored binned to about this many pixels across. By default they stay whole.

    Attributes
    ----------
    shrinkage, binning : int
        The frame's pixels along the side of a stored pixel, and stored ones along a working one.
    diameter, centre
        Of the field in stored pixels, the centre as x + iy.
    mask : (height, width) bool array
        The stored pixels that lie in the field.
    """

    def __init__(self, spool: Spool, view: View, diameter: float | None = None) -> None:
        field = view.field
        self.registrar = Registrar(view)
        self.shrinkage = max(round(field.diameter / diameter), 1) if diameter else 1
        self.diameter = field.diameter / self.shrinkage
        self.binning = max(round(self.diameter / _WORKING_DIAMETER), 1)
        self.centre = rescaled(centre_in_box(view), 1 / self.shrinkage)
        self.pixel_size = view.pixel_size and view.pixel_size * self.shrinkage
        self.mask = binned(field.mask.astype(np.float32), self.shrinkage) > 0.999
        self.cores = _Cores(view) if view.bundle is not None and self.shrinkage == 1 else None
        self._black = self._white = 0.0
        self._spool = spool
        self._entries: list[list[_Entry]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, view: View) -> None:
        """Store the next frame."""
        pixels = binned(view.pixels, self.shrinkage)
        whole = pixels if self.cores is None or view.values is None else view.values
        small = binned(pixels, self.binning)
        self._black = min(self._black, view.limits[0])
        self._white = max(self._white, view.limits[1])
        self._entries.append(
            [self._spool.write(each) for each in (self.registrar.detail(view), small, whole)]
        )

    def cut(self, frame: int) -> None:
        """Drop this frame and all after it, which must be the last in the spool."""
        self._spool.cut(self._entries[frame][0])
        del self._entries[frame:]

    def correct(self, response: Array) -> None:
        """From now on, also divide frames by this share of the light that each pixel reports.

        NaN takes a pixel out of the field.
        """
        self._response = self._response * response.astype(np.float32)
        self.mask = ~np.isnan(self._response)
        self._small_response = binned(self._response, self.binning)

    def detail(self, frame: int) -> Array:
        """A frame as the `registrar` takes it."""
        return self._spool.read(self._entries[frame][0])

    def small(self, frame: int) -> Array:
        """`light`, at working size."""
        return self._corrected(self._spool.read(self._entries[frame][1]), self._small_response)

    def light(self, frame: int) -> Array:
        """A frame as float32 from about 0 to 1, evenly lit, and NaN outside the field."""
        values = self._spool.read(self._entries[frame][2])
        pixels = values if self.cores is None else self.cores.spread(values)
        return self._corrected(pixels, self._response)

    def axes(self) -> tuple[Array, Array]:
        """The x of each stored column and the y of each row, in fields from the centre."""
        height, width = self.mask.shape
        x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
        return (x - self.centre.real) / self.diameter, (y - self.centre.imag) / self.diameter

    # These are made only for blending, since a recording may have hundreds of fields in turn.
    @cached_property
    def _response(self) -> Array:
        return np.where(self.mask, np.float32(1), np.float32(np.nan))

    @cached_property
    def _small_response(self) -> Array:
        return binned(self._response, self.binning)

    def _corrected(self, pixels: Array, response: Array) -> Array:
        light = pixels.astype(np.float32, copy=False)
        if self._black:
            light -= self._black
        return cv2.divide(light, response, light, 1 / max(self._white - self._black, 1e-30))


class _Cores:
    """A raw bundle's cores on the grid of its reconstruction.

    A core's own value fills the four pixels around it, and `confidence` is high only there. So
    where movement has brought cores between each other's places, nothing is interpolated.
    """

    def __init__(self, view: View) -> None:
        from scipy.sparse import csr_array

        assert view.bundle is not None
        self._bundle, self._field = view.bundle, view.field
        n_cores, side = len(view.bundle.centres), view.field.shape[0]
        grid = view.bundle.grid(side)
        places = ((view.bundle.centres - grid.origin) / grid.step).clip(0, side - 1.001)
        corners = places.astype(np.intp)[:, None] + [(0, 0), (1, 0), (0, 1), (1, 1)]
        shares = (1 - np.abs(corners - places[:, None])).prod(axis=2).astype(np.float32)
        entries = (corners @ (1, side)).ravel(), np.repeat(np.arange(n_cores), 4)
        self._deposit = csr_array((shares.ravel(), entries), shape=(side * side, n_cores))
        self.confidence = self._deposited(np.ones(n_cores, np.float32)) + _BETWEEN_CORES

    def spread(self, values: Array) -> Array:
        between = self._bundle.reconstruct(values, self._field.shape[0])[self._field.box]
        return np.asarray((self._deposited(values) + _BETWEEN_CORES * between) / self.confidence)

    def _deposited(self, values: Array) -> Array:
        return np.asarray((self._deposit @ values).reshape(self._field.shape)[self._field.box])


def binned(image: Array, factor: int) -> Array:
    """The means of squares of `factor` pixels. Rows and columns that are left over are dropped."""
    if factor == 1:
        return image
    height, width = image.shape[0] // factor, image.shape[1] // factor
    whole = image[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def rescaled(pixel: complex, factor: float) -> complex:
    """Where a point lies once its picture is enlarged by `factor`. Pixels' centres are whole."""
    return (pixel + 0.5 + 0.5j) * factor - 0.5 - 0.5j


def rim_distance(mask: Array) -> Array:
    """How far inside a mask each pixel lies, from 0 outside it to 1 where it is deepest."""
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    return np.asarray(depth / max(float(depth.max()), 1.0))


def smoothed(image: Array, sigma: float) -> Array:
    """A Gaussian blur that leaves NaN out, and reaches a little way into it."""
    known = (image == image).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray(blur(cv2.patchNaNs(image.copy(), 0), sigma) / blur(known, sigma))


def blur(image: Array, sigma: float) -> Array:
    """A Gaussian blur, with 0 beyond the border."""
    size = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(image, (size, size), sigma, borderType=cv2.BORDER_CONSTANT)
