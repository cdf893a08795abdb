"""Stacks in HDF5 and MATLAB files: each 3-D array of numbers is a recording."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array
from endosift.io.conversion import Placement
from endosift.io.files import NoPictureError, reading, silenced
from endosift.io.hints import positive
from endosift.io.limits import check_frame_size
from endosift.io.recording import Contents, Frame, Recording

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")
# Below this in every direction, an array is a table or a set of matrices.
_LEAST_SIDE = 8


class _Stack(NamedTuple):
    name: str
    shape: tuple[int, ...]


class _ArrayRecording(Recording):
    """Arrays are addressed by number, since their names are header text, which never leaves."""

    holds_stills = False

    @classmethod
    @abstractmethod
    def _arrays(cls, file: Path) -> list[_Stack]:
        """List the file's arrays of plain numbers."""

    @abstractmethod
    def _array(self) -> AbstractContextManager[Any]:
        """Give something that is indexed like the chosen array."""

    @abstractmethod
    def _usual_time_axis(self) -> int:
        """Return 0 or 2, by the convention of the program that wrote the file."""

    @classmethod
    def contents(cls, file: Path, head: bytes) -> Contents:
        with reading(file, f"{cls.format} file"):
            count = len(cls._stacks(file))
        return Contents(parts=tuple(map(str, range(count))) if count > 1 else ())

    @classmethod
    def _stacks(cls, file: Path) -> list[_Stack]:
        stacks = [stack for stack in cls._arrays(file) if _is_stack(stack.shape)]
        if not stacks:
            raise NoPictureError(f"{file}: holds no 3-D array of frames.")
        return stacks

    def _open(self) -> None:
        stacks = self._stacks(self._file)
        self._stack = stacks[self._choose_part([str(number) for number in range(len(stacks))])]
        self._axes = [axis for axis, size in enumerate(self._stack.shape) if size > 1]
        sizes = [self._stack.shape[axis] for axis in self._axes]
        time = _time_axis(sizes, self._usual_time_axis())
        if time != self._usual_time_axis():
            self._warn(f"the axis of length {sizes[time]} is taken as time, by the array's shape.")
        self.n_frames, self._time_axis = sizes.pop(time), self._axes[time]
        self._stored_shape = check_frame_size(self.path, *sizes)

    def _read(self, start: int) -> Iterator[Frame]:
        with self._array() as array:
            for index in range(start, self.count()):
                yield self._frame(index, self._unless_damaged(partial(self._slice, array, index)))

    def _slice(self, array: Any, index: int) -> Array:
        picture = array[(*[slice(None)] * self._time_axis, index)]
        return np.array(picture).reshape(self._stored_shape)


class Hdf5Recording(_ArrayRecording):
    """Frames first, as Python and Fiji write them; also MATLAB's version 7.3, which is HDF5."""

    format = "hdf5"
    suffixes = (".h5", ".hdf", ".hdf5")
    signatures = ((0, _HDF5_MAGIC), (0, b"MATLAB 7.3"))

    @classmethod
    def _arrays(cls, file: Path) -> list[_Stack]:
        import h5py

        found = []

        def visit(name: str, item: Any) -> None:
            # Virtual and external data would be read from other files.
            is_own = isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external)
            if is_own and item.shape and item.dtype.kind in "biuf":
                found.append(_Stack(name, item.shape))

        with h5py.File(file, "r", locking=False) as content:
            content.visititems(visit)
        return found

    @contextmanager
    def _array(self) -> Iterator[Any]:
        import h5py

        # A chunk often spans many frames, and would be unpacked again for each.
        with h5py.File(self._file, "r", locking=False, rdcc_nbytes=1 << 28) as content:
            yield content[self._stack.name]

    def _usual_time_axis(self) -> int:
        return 0

    def _open(self) -> None:
        super()._open()
        with self._array() as array:
            # MATLAB stores its axes in reverse.
            if "MATLAB_class" in array.attrs or array.file.userblock_size == 512:
                self._placement = Placement(orientation=5)
            spacing = np.ravel(array.attrs.get("element_size_um", ()))
        if len(spacing) == 3 and self._time_axis == self._axes[0]:
            self._set_spacing(positive(spacing[2]), positive(spacing[1]))


class MatlabRecording(_ArrayRecording):
    """MATLAB files up to version 7, with frames last. Their arrays can only be loaded whole."""

    format = "matlab"
    suffixes = (".mat",)
    signatures = ((0, b"MATLAB 5.0"),)
    _loaded: Array | None = None

    @classmethod
    def _arrays(cls, file: Path) -> list[_Stack]:
        from scipy.io import whosmat

        with silenced("scipy"), file.open("rb") as content:
            arrays = whosmat(content)
        return [_Stack(n, shape) for n, shape, kind in arrays if kind.startswith(_MATLAB_NUMBERS)]

    @contextmanager
    def _array(self) -> Iterator[Any]:
        from scipy.io import loadmat

        if self._loaded is None:
            with silenced("scipy"), self._file.open("rb") as content:
                array = loadmat(content, variable_names=[self._stack.name])[self._stack.name]
            if array.dtype.kind == "c":
                raise NoPictureError(f"{self.path}: holds complex numbers, not frames.")
            self._loaded = array
        yield self._loaded

    def _usual_time_axis(self) -> int:
        return 2

    def close(self) -> None:
        """End unfinished iterations, and free the array."""
        super().close()
        self._loaded = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_loaded": None}


def _is_stack(shape: Sequence[int]) -> bool:
    sizes = sorted(size for size in shape if size != 1)
    return len(sizes) == 3 and sizes[0] > 0 and sizes[1] >= _LEAST_SIDE


def _time_axis(sizes: Sequence[int], usual: int) -> int:
    """Return the usual axis, unless only the one at the other end gives plausible frames."""

    def elongation(time: int) -> float:
        short, long = sorted(size for axis, size in enumerate(sizes) if axis != time)
        return long / short

    other = 2 - usual
    is_square = elongation(other) == 1 < elongation(usual)
    return other if is_square or elongation(other) <= 1.8 < elongation(usual) / 1.25 else usual
