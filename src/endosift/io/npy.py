"""NumPy arrays: one frame, or frames along the first axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, BinaryIO, Literal

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.files import damaged
from endosift.io.limits import check_frame_size
from endosift.io.recording import Frame, Recording


@dataclass(frozen=True)
class NpyHeader:
    """The layout of an array of plain numbers in an ``.npy`` file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    offset: int

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


def read_npy_header(file: IO[bytes]) -> NpyHeader:
    """Parse a header, raising ValueError unless it describes booleans, integers or floats."""
    if np.lib.format.read_magic(file) != (1, 0):
        raise ValueError("only records with thousands of fields need a later version")
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or min(shape, default=0) < 0:
        raise ValueError("not an array of plain numbers")
    return NpyHeader(shape, dtype, "F" if fortran else "C", file.tell())


class NpyRecording(Recording):
    """An array of shape ([frames,] height, width[, 1, 3 or 4 channels])."""

    format = "npy"
    suffixes = (".npy",)
    signatures = ((0, b"\x93NUMPY"),)

    def _open(self) -> None:
        with self._file.open("rb") as file:
            self._header = read_npy_header(file)
        shape = self._header.shape
        has_channels = len(shape) > 2 and shape[-1] in (1, 3, 4)
        if len(shape) - has_channels not in (2, 3):
            raise InputError(
                f"{self.path}: an array of shape {shape} is not a recording. "
                "Save it as (frames, height, width)."
            )
        self._stack = shape if len(shape) - has_channels == 3 else (1, *shape)
        self.n_frames = self._stack[0]
        self._stored_shape = check_frame_size(self.path, *self._stack[1:3])
        if self._file.stat().st_size < self._header.end:
            raise damaged(self.path, "npy file")

    def _read(self, start: int) -> Iterator[Frame]:
        with self._file.open("rb") as file:
            for index in range(start, self.count()):
                yield self._frame(index, self._slice(file, index))

    def _slice(self, file: BinaryIO, index: int) -> Array:
        header, size = self._header, math.prod(self._stack[1:])
        if header.order == "F":
            # Each frame is strewn over the whole file. A lasting map would keep it all in memory.
            stack = np.memmap(file, header.dtype, "r", header.offset, self._stack, "F")
            return np.array(stack[index])
        file.seek(header.offset + index * size * header.dtype.itemsize)
        return np.fromfile(file, header.dtype, size).reshape(self._stack[1:])
