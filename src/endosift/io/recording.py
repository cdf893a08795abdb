"""A recording: frames that stream from a file or a folder."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.addresses import address_of
from endosift.io.colour import to_grey
from endosift.io.conversion import GreyScale, Placement, needs_grey_scale
from endosift.io.files import DamagedError, damaged, files_digest, reading
from endosift.io.hints import Hints, choose, colour_channel, listed, positive
from endosift.io.limits import check_frame_size

# Cellvizio's rate, at which frames without one are played.
USUAL_FPS = 12.0

_NO_PIXELS = np.zeros((0, 0), np.uint8)
_MOST_OBLONG = 16


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One picture of a recording.

    Attributes
    ----------
    index : int
        Position in the recording, from 0.
    time : float or None
        Seconds since the first frame, if known.
    pixels : ndarray, shape (height, width)
        Grey values at the file's own depth, upright and with square pixels.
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


class Contents(NamedTuple):
    """What a file holds, as far as sorting a folder's files into recordings needs to know.

    Attributes
    ----------
    is_still : bool
        It is one picture, and so counts among the single images of its folder.
    parts : tuple of str
        The names of its recordings, if it holds several.
    series : (str, str) or None
        The name and the key of the series that a still says it belongs to.
    position, time : float or None
        The still's place in that series, and its time in seconds on any clock.
    """

    is_still: bool = False
    parts: tuple[str, ...] = ()
    series: tuple[str, str] | None = None
    position: float | None = None
    time: float | None = None


class Recording(ABC):
    """The frames of a file or a folder of images, as `endosift.open` returns them.

    Iterating gives each `Frame` in order, and can be repeated. Frames are decoded as they are
    asked for, so a recording may be larger than memory. It can be pickled, and used after a fork,
    as the workers of a PyTorch ``DataLoader`` do.

    Attributes
    ----------
    path : Path
        The file or folder; with ``#PART`` after it, if that holds several recordings.
    format : str
        ``"video"``, ``"mkt"``, ``"tiff"``, ``"dicom"``, ``"folder"`` and so on.
    shape : tuple of int
        Height and width of the frames. In a folder of images, those of the first.
    fps : float or None
        Frames per second.
    pixel_size : float or None
        Micrometres per pixel.
    stated_pixel_size : float or None
        The same, if it is the file's own word and not the user's.
    n_frames : int or None
        A hint for progress bars; `count` is exact.
    warnings : list of str
        What the user should know about the file. Damage is added as reading meets it.
    files : list of Path
        Every file that is read.

    Examples
    --------
    >>> with endosift.open("clip.mkt") as recording:  # doctest: +SKIP
    ...     brightness = [frame.pixels.mean() for frame in recording]
    ...     last = recording.frame(recording.count() - 1)
    """

    format: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    signatures: ClassVar[tuple[tuple[int, bytes], ...]] = ()
    """Offsets and the bytes there, any of which identifies the format."""
    holds_stills: ClassVar[bool] = True
    """Whether a file of one frame counts among the single images of its folder."""
    has_known_zero: ClassVar[bool] = False
    """Whether 0 is black, however many values lie below it."""

    def __init__(self, file: Path, hints: Hints, part: str | None = None) -> None:
        self.path, self.files = address_of(file, part), [file]
        self.fps: float | None = None
        self.pixel_size: float | None = None
        self.n_frames: int | None = None
        self.warnings: list[str] = []
        self._file, self._part, self._hints = file, part, hints
        self._stored_shape, self._placement = (0, 0), Placement()
        self._times: Sequence[float] = ()
        self._chosen: set[str] = set()
        self._damaged: dict[int, str] = {}
        self._passes: WeakSet[Generator[Frame]] = WeakSet()
        with reading(self.path, f"{self.format} file"):
            self._open()
            self._check_header()
        self.stated_pixel_size = self.pixel_size
        self.fps = self._supply("fps", self.fps, hints.fps)
        self.pixel_size = self._supply("pixel_size", self.pixel_size, hints.pixel_size)

    @classmethod
    def contents(cls, file: Path, head: bytes) -> Contents:
        """Say what a file holds, given its first bytes. Readers override this to be quicker."""
        return Contents(cls.holds_stills and cls(file, Hints()).count() == 1)

    @abstractmethod
    def _open(self) -> None:
        """Set `_stored_shape` and whatever else the header says, leaving no file open."""

    @abstractmethod
    def _read(self, start: int) -> Iterator[Frame]:
        """Yield the frames from index `start` on, with their samples as stored: grey or RGB."""

    def _read_alike(self, file: Path) -> Array | None:
        """Return the samples of a still with this one's very header, if that saves parsing it."""
        return None

    def frames(self, start: int = 0) -> Generator[Frame]:
        """Iterate from a frame to the end.

        Parameters
        ----------
        start : int
            The index of the first frame, from 0.

        Yields
        ------
        Frame
            Each frame in order, those that are damaged included.

        Raises
        ------
        InputError
            If the file can no longer be read, or its frames change size.
        """
        frames = self._finished(int(start))
        self._passes.add(frames)
        return frames

    def frame(self, index: int) -> Frame:
        """Return one frame, exactly as iteration gives it.

        Parameters
        ----------
        index : int
            From 0. Any order is fine: in a video, going back costs about one group of pictures.

        Returns
        -------
        Frame

        Raises
        ------
        InputError
            If the recording has no such frame.
        """
        if index >= 0:
            with closing(self.frames(index)) as frames:
                for frame in frames:
                    return frame
        raise InputError(f"{self.path}: has no frame {index}. Use 0 to {self.count() - 1}.")

    def count(self) -> int:
        """Count the frames.

        Returns
        -------
        int
            The exact number. For a video, the first call takes one pass of the decoder.
        """
        assert self.n_frames is not None
        return self.n_frames

    def digest(self) -> str:
        """Identify the recording by its content, whatever its files are called.

        Returns
        -------
        str
            A SHA-256 in hexadecimal, of its files and of which series in them it is.
        """
        of_files = files_digest(self.files)
        if self._part is None or self.format == "folder":
            return of_files
        return hashlib.sha256(f"{of_files}#{self._part}".encode()).hexdigest()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type of the pixels; in a folder of images, that of the first."""
        with reading(self.path, f"{self.format} file"), closing(self._samples(0)) as frames:
            for frame in frames:
                if not frame.damaged:
                    return self._placement(self._grey(frame.pixels)).dtype
        raise damaged(self.path, f"{self.format} file")

    def close(self) -> None:
        """End unfinished iterations, which closes their files. The recording stays usable."""
        for frames in list(self._passes):
            if not getattr(frames, "gi_running", False):
                frames.close()

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _passes=WeakSet())

    def __repr__(self) -> str:
        return f"<{self.format} recording {self.path.name}, {self.shape[1]}x{self.shape[0]}>"

    def _check_header(self) -> None:
        if self.n_frames == 0:
            raise DamagedError(f"{self.path}: holds no whole frame. Copy or export it again.")
        self.shape = check_frame_size(self.path, *self._placement.shape(self._stored_shape))
        if self._part is not None and "part" not in self._chosen:
            raise InputError(f"{self.path}: {self._file.name} is one recording. Name it alone.")
        if "plane" not in self._chosen:
            self._choose("plane", 1)
        if self._hints.channel is not None and "channel" not in self._chosen:
            next(self._samples(0))

    def _samples(self, start: int) -> Generator[Frame]:
        """The stored frames. A channel that the format has no axis for is one of the colours."""
        channel = None if "channel" in self._chosen else self._hints.channel
        for frame in self._read(start):
            if channel is not None and not frame.damaged:
                frame = replace(frame, pixels=colour_channel(self.path, frame.pixels, channel))
            yield frame

    def _finished(self, start: int) -> Generator[Frame]:
        with reading(self.path, f"{self.format} file"):
            for frame in self._samples(start):
                if frame.damaged:
                    pixels = np.zeros(self.shape, self.dtype)
                    self._note_damage(frame)
                else:
                    pixels = self._placement(self._grey(frame.pixels))
                if frame.file is None and pixels.shape != self.shape:
                    raise InputError(
                        f"{self.path}: the frame size changes at frame {frame.index}. "
                        "Save each size as a recording of its own."
                    )
                yield Frame(frame.index, frame.time, pixels, frame.file, frame.damaged)

    def _grey(self, samples: Array) -> Array:
        if self.has_known_zero or not needs_grey_scale(samples):
            return to_grey(samples)
        if self._hints.stills or self.n_frames == 1:
            return self._chosen_for([samples])(samples)
        return self._grey_scale(samples)

    @cached_property
    def _grey_scale(self) -> GreyScale:
        """One for the whole recording, so that it cannot flicker."""
        return self._chosen_for(self._examples())

    def _chosen_for(self, examples: Sequence[Array]) -> GreyScale:
        grey_scale = GreyScale.of(examples)
        if grey_scale.warning:
            self._warn(grey_scale.warning)
        return grey_scale

    def _examples(self) -> list[Array]:
        """The samples of a few frames from all over the recording."""
        indices = sorted({(self.count() - 1) * quarter // 4 for quarter in range(5)})
        frames = [next(self._samples(index)) for index in indices]
        return [frame.pixels for frame in frames if not frame.damaged]

    def _frame(self, index: int, samples: Array | None, file: str | None = None) -> Frame:
        """Return a frame with the time that the header implies; damaged, if it has no samples."""
        if index < len(self._times):
            return timed_frame(index, self._times[index], samples, file)
        return timed_frame(index, index / self.fps if self.fps else None, samples, file)

    def _unless_damaged(self, decode: Callable[[], Array]) -> Array | None:
        """Decode one picture of several, so that its damage costs no other."""
        try:
            with reading(self.path, f"{self.format} file"):
                return decode()
        except DamagedError:
            if self.n_frames == 1:
                raise
            return None

    def _note_damage(self, frame: Frame) -> None:
        if frame.index in self._damaged:
            return
        earlier = self._damage_warning() if self._damaged else None
        self._damaged[frame.index] = frame.file or f"frame {frame.index}"
        if earlier in self.warnings:
            self.warnings[self.warnings.index(earlier)] = self._damage_warning()
        else:
            self.warnings.append(self._damage_warning())

    def _damage_warning(self) -> str:
        verb = "is" if len(self._damaged) == 1 else "are"
        return (
            f"{self.path.name}: {listed(self._damaged.values())} {verb} damaged, and not analysed."
        )

    def _choose(self, axis: Literal["channel", "plane"], size: int) -> int:
        """Return the index that the user set for an axis of the file."""
        self._chosen.add(axis)
        return choose(self.path, axis, size, getattr(self._hints, axis))

    def _choose_part(self, names: Sequence[str]) -> int:
        """Return which of the recordings in the file or folder is meant."""
        self._chosen.add("part")
        if self._part in names:
            return names.index(self._part)
        if self._part is None and len(names) == 1:
            return 0
        addresses = listed([address_of(self._file, name).name for name in names], "or")
        problem = f"has no part {self._part}" if self._part else f"holds {len(names)} recordings"
        stills = " If its images are unrelated, set `stills`." * (self.format == "folder")
        raise InputError(f"{self._file}: {problem}. Name one of them: {addresses}.{stills}")

    def _set_spacing(self, across: float | None, down: float | None, *, in_um: bool = True) -> None:
        """Take a stored pixel's width and height, in micrometres or else only as a ratio."""
        aspect = across / down if across and down else 1.0
        if not 1 / _MOST_OBLONG <= aspect <= _MOST_OBLONG:
            self._warn(f"states pixels of {aspect:.3g} to 1, which is not believed.")
            return
        self._placement = Placement(aspect, self._placement.orientation)
        if in_um:
            is_finer_down = not across or (self._placement.is_oblong and aspect > 1)
            self.pixel_size = positive(down if is_finer_down else across)

    def _set_times(self, seconds: Sequence[float]) -> None:
        """Take the frames' own times, on any clock, if each frame has one and they rise."""
        if 1 < len(seconds) == self.n_frames and (np.diff(seconds) > 0).all():
            self._times = [round(float(time - seconds[0]), 9) for time in seconds]
            self.fps = positive((len(seconds) - 1) / (seconds[-1] - seconds[0]))

    def _warn(self, message: str) -> None:
        warning = f"{self.path.name}: {message}"
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _supply(self, option: str, stated: float | None, given: float | None) -> float | None:
        if stated and given and not math.isclose(stated, given, rel_tol=0.01):
            self._warn(f"`{option}` {given:g} is not used, since the file itself says {stated:g}.")
        return stated or positive(given)


def timed_frame(
    index: int, time: float | None, samples: Array | None, file: str | None = None
) -> Frame:
    """Return a reader's frame, which is damaged if it has no samples."""
    return Frame(index, time, _NO_PIXELS if samples is None else samples, file, samples is None)
