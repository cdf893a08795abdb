"""Cellvizio ``.mkt`` files. The layout is that of public readers, not of a vendor specification."""

import mmap
import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.files import damaged, read_head, reading
from endosift.io.hints import positive
from endosift.io.limits import MEGABYTE, check_frame_size
from endosift.io.recording import Frame, Recording

FRAME, METADATA = 2, 5

_MAGIC = b"\n<CSTA"
_OPENER = struct.Struct(">6s2xHI2x")
_CLOSER_SIZE = 16
_LOST = -1
_INDEX_ENTRY_SIZE = 12
# Only these keys are ever kept, and only as numbers: the others can identify people.
_NUMERIC_KEYS = (b"width", b"height", b"framerate", b"fovx", b"fovy")
_KNOWN_HEIGHTS = {448: range(444, 453), 512: range(510, 515), 576: range(574, 581)}


@dataclass(frozen=True)
class Chunk:
    """Where a chunk lies in the file; nothing of its content.

    Attributes
    ----------
    position : int
        Offset of its opener, in bytes.
    type : int
        2 for a frame, 5 for the index and metadata.
    length : int
        The payload's declared size, in bytes.
    whole : bool
        Whether the payload is all there, and what follows it is a closer or the end of the file.
    """

    position: int
    type: int
    length: int
    whole: bool

    @property
    def kind(self) -> str:
        return {FRAME: "frame", METADATA: "metadata"}.get(self.type, "unknown")

    @property
    def payload(self) -> int:
        return self.position + _OPENER.size

    @property
    def end(self) -> int:
        return self.payload + self.length + _CLOSER_SIZE


def list_chunks(path: str | Path) -> list[Chunk]:
    """Return a file's structure, even if its frames cannot be read."""
    path = Path(path)
    if not read_head(path).startswith(_MAGIC):
        raise InputError(f"{path}: does not begin with an .mkt chunk. Name an .mkt file.")
    with reading(path, "mkt file"), path.open("rb") as file:
        return list(_walk(file, path.stat().st_size))


class MktRecording(Recording):
    """Frames of int16. A file that is cut off gives its whole frames, and a warning."""

    format = "mkt"
    suffixes = (".mkt",)
    signatures = ((0, _MAGIC),)
    holds_stills = False
    # Only the corners outside the disc are negative, by design.
    has_known_zero = True

    def _open(self) -> None:
        with self._file.open("rb", buffering=0) as file:
            numbers, lengths = self._find_frames(file, self._file.stat().st_size)
        height, width = self._stored_shape = self._frame_shape(numbers, lengths)
        self.fps = numbers.get(b"framerate")
        across, down = numbers.get(b"fovx"), numbers.get(b"fovy")
        self._set_spacing(across and across / width, down and down / height)

    def _find_frames(self, file: BinaryIO, size: int) -> tuple[dict[bytes, float], set[int]]:
        """Note where each frame lies, and return the metadata and the frames' lengths."""
        self._offsets = array("q")
        numbers: dict[bytes, float] = {}
        lengths: set[int] = set()
        end = 0
        for chunk in filter(lambda chunk: chunk.whole, _walk(file, size)):
            if chunk.type == FRAME:
                lengths.add(chunk.length)
            elif chunk.type == METADATA:
                numbers |= _read_numbers(file, chunk)
            if chunk.position > end and lengths:
                stride = max(lengths) + _OPENER.size + _CLOSER_SIZE
                self._offsets.extend([_LOST] * round((chunk.position - end) / stride))
            if chunk.position > end:
                self._warn("is damaged in places. The chunks that are whole are read.")
            if chunk.type == FRAME:
                self._offsets.append(chunk.payload)
            end = chunk.end
        if not lengths:
            raise damaged(self.path, "mkt file")
        self.n_frames = len(self._offsets)
        if end != size:
            self._warn(
                f"is cut off or damaged at byte {min(end, size):,} of {size:,}; the "
                f"{self.n_frames} whole frames before that are read."
            )
        return numbers, lengths

    def _read(self, start: int) -> Iterator[Frame]:
        with self._file.open("rb") as file:
            for index in range(start, self.count()):
                yield self._frame(index, self._pixels(file, self._offsets[index]))

    def _pixels(self, file: BufferedReader, offset: int) -> Array | None:
        if offset == _LOST:
            return None
        pixels = np.empty(self._stored_shape, "<i2")
        file.seek(offset)
        if file.readinto(pixels.data) != pixels.nbytes:
            raise damaged(self.path, "mkt file")
        return pixels

    def _frame_shape(self, numbers: dict[bytes, float], lengths: set[int]) -> tuple[int, int]:
        length = max(lengths)
        if len(lengths) > 1:
            raise InputError(
                f"{self.path}: its frames take from {min(lengths)} to {length} bytes, so they are "
                "compressed or damaged. Export the recording as video."
            )
        stated = int(numbers.get(b"width", 0))
        self._supply("width", stated, self._hints.width)
        width = stated or int(self._hints.width or 0) or self._known_width(length)
        height = int(numbers.get(b"height", 0)) or length // (2 * width)
        if length != 2 * width * height:
            advice = "Export the recording as video" if stated else "Check `width`"
            raise InputError(
                f"{self.path}: a frame of {length} bytes is not 2 x {width} x {height}, so it is "
                f"compressed or of another size. {advice}."
            )
        if not stated:
            self._warn(
                f"has no metadata, so it may be cut off; frames are taken as {width}x{height}."
            )
        return check_frame_size(self.path, height, width)

    def _known_width(self, length: int) -> int:
        for width, heights in _KNOWN_HEIGHTS.items():
            if length in (2 * width * height for height in heights):
                return width
        raise InputError(
            f"{self.path}: has lost its metadata, and no known size has {length // 2} pixels. "
            "Set `width` to the frames' width."
        )


def _walk(file: BinaryIO, size: int) -> Iterator[Chunk]:
    position = 0
    while 0 <= position <= size - _OPENER.size:
        file.seek(position)
        magic, kind, length = _OPENER.unpack(file.read(_OPENER.size))
        payload_end = file.seek(position + _OPENER.size + length)
        closer = file.read(_CLOSER_SIZE)
        whole = payload_end <= size and (b"<CEND" in closer or len(closer) < _CLOSER_SIZE)
        if magic == _MAGIC:
            yield Chunk(position, kind, length, whole)
        if magic == _MAGIC and whole:
            position = payload_end + _CLOSER_SIZE
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                position = content.find(_MAGIC, position + 1)


def _read_numbers(file: BinaryIO, chunk: Chunk) -> dict[bytes, float]:
    file.seek(chunk.payload)
    index_size = 4 + _INDEX_ENTRY_SIZE * int.from_bytes(file.read(4), "little")
    if index_size > chunk.length:
        return {}
    file.seek(chunk.payload + index_size)
    numbers = {}
    for line in re.split(rb"[\0\r\n]+", file.read(min(chunk.length - index_size, MEGABYTE))):
        key, _, value = line.partition(b"=")
        if key.strip() in _NUMERIC_KEYS and (number := positive(value.replace(b",", b"."))):
            numbers[key.strip()] = number
    return numbers
