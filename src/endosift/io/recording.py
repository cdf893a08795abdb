"""A recording: frames that stream from a file or a folder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self
from weakref import WeakSet

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.files import reading

# Cellvizio's rate, at which frames without one are played.
USUAL_FPS = 12.0


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One picture of a recording.

    Attributes
    ----------
    index : int
        Position in decoding order, from 0.
    time : float or None
        Seconds since the first frame, if known.
    pixels : ndarray, shape (height, width)
        Grey values at the file's own depth.
    file : str or None
        The image's name, in a folder of images.
    damaged : bool
        Whether the picture could not be decoded. It keeps its place, and `pixels` is black.
    """

    index: int
    time: float | None
    pixels: Array
    file: str | None = None
    damaged: bool = False


@dataclass(frozen=True)
class Hints:
    """What the user supplies for files that do not say it."""

    fps: float | None = None
    pixel_size: float | None = None
    width: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and positive(value) is None:
                option = name.replace("_", "-")
                raise InputError(f"--{option} must be a number above 0, not {value}.")


def positive(value: Any) -> float | None:
    """Return a header's value as a rate or a size, or None if it cannot be one."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 1e-9 < number < 1e9 else None


class Recording(ABC):
    """Frames that can be iterated again and again, in constant memory.

    A reader sets `format`, `suffixes` and `signatures`, and implements `_open` and `_read`.

    Attributes
    ----------
    path : Path
    shape : tuple of int
        Height and width of the first frame.
    fps : float or None
        Frames per second.
    pixel_size : float or None
        Micrometres per pixel.
    stated_pixel_size : float or None
        The same, if it is the file's own word and not the user's.
    n_frames : int or None
        A hint for progress bars; `count` is exact.
    warnings : list of str
        What the user should know about the file.
    files : list of Path
        Every file that is read.
    """

    format: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    signatures: ClassVar[tuple[tuple[int, bytes], ...]] = ()
    """Offsets and the bytes there, any of which identifies the format."""
    holds_stills: ClassVar[bool] = True
    """Whether a file of one frame counts among the single images of its folder."""

    def __init__(self, path: Path, hints: Hints) -> None:
        self.path = path
        self.files = [path]
        self.shape = (0, 0)
        self.fps: float | None = None
        self.pixel_size: float | None = None
        self.n_frames: int | None = None
        self.warnings: list[str] = []
        self._hints = hints
        self._passes: WeakSet[Generator[Frame]] = WeakSet()
        with reading(path, f"{self.format} file"):
            self._open()
        if self.n_frames == 0:
            raise InputError(f"{path}: holds no whole frame. Copy or export it again.")
        self.stated_pixel_size = self.pixel_size
        self.fps = self._supply("--fps", self.fps, hints.fps)
        self.pixel_size = self._supply("--pixel-size", self.pixel_size, hints.pixel_size)

    @abstractmethod
    def _open(self) -> None:
        """Set `shape` and whatever else the header says, leaving no file open."""

    @abstractmethod
    def _read(self, start: int) -> Iterator[Frame]:
        """Yield the frames from index `start` on."""

    def frames(self, start: int = 0) -> Generator[Frame]:
        """Iterate from frame `start` to the end."""
        frames = self._checked(start)
        self._passes.add(frames)
        return frames

    def frame(self, index: int) -> Frame:
        """Return the frame that iteration gives at `index`."""
        if index >= 0:
            with closing(self.frames(index)) as frames:
                for frame in frames:
                    return frame
        raise InputError(f"{self.path}: has no frame {index}. Use 0 to {self.count() - 1}.")

    def count(self) -> int:
        """Return the exact number of frames."""
        assert self.n_frames is not None
        return self.n_frames

    def close(self) -> None:
        """End unfinished iterations, which closes their files."""
        for frames in list(self._passes):
            if not getattr(frames, "gi_running", False):
                frames.close()

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self.format} recording {self.path.name}, {self.shape[1]}x{self.shape[0]}>"

    def _checked(self, start: int) -> Generator[Frame]:
        with reading(self.path, f"{self.format} file"):
            for frame in self._read(start):
                if frame.file is None and frame.pixels.shape != self.shape:
                    raise InputError(
                        f"{self.path}: the frame size changes at frame {frame.index}. "
                        "Save each size as a recording of its own."
                    )
                yield frame

    def _frame(self, index: int, pixels: Array, file: str | None = None) -> Frame:
        """Return a frame that is timed by the recording's rate."""
        return Frame(index, index / self.fps if self.fps else None, pixels, file)

    def _warn(self, message: str) -> None:
        warning = f"{self.path.name}: {message}"
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _supply(self, option: str, stated: float | None, given: float | None) -> float | None:
        if stated and given and not math.isclose(stated, given, rel_tol=0.01):
            self._warn(f"{option} {given:g} is not used, since the file itself says {stated:g}.")
        return stated or positive(given)
