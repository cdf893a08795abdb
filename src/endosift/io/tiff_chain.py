"""The chain of a TIFF file's directories, walked without parsing them.

Sorting 10,000 files into stills and stacks, or counting 10,000 pages, needs only the links.
"""

import os
import struct
from array import array
from typing import BinaryIO

_DESCRIPTION, _PLANAR_CONFIGURATION, _METAMORPH = 270, 284, 33628
_MOST_TAGS = 4096


class Chain:
    """Where a file's directories lie.

    Attributes
    ----------
    offsets : sequence of int
        Of each directory that is all there, up to `limit`.
    is_broken : bool
        Whether the last link leads out of the file, or back.
    """

    def __init__(self, file: BinaryIO, limit: int | None = None) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        file.seek(0)
        head = file.read(16)
        order, is_big = {b"II": "<", b"MM": ">"}[head[:2]], b"+" in head[2:4]
        self._link = struct.Struct(order + ("Q" if is_big else "I"))
        self._count = struct.Struct(order + ("Q" if is_big else "H"))
        self._tag = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))
        self._short = struct.Struct(order + "H")
        self.offsets = array("q")
        self.is_broken = not self._walk(self._link.unpack_from(head, self._link.size)[0], limit)

    @property
    def is_one_picture(self) -> bool:
        """Whether the file surely holds one picture. If not, only its metadata can tell."""
        if len(self.offsets) != 1 or self.is_broken:
            return False
        tags = self._first_tags()
        planes = tags.get(_PLANAR_CONFIGURATION)
        if _METAMORPH in tags or (planes and self._short.unpack_from(planes[1])[0] == 2):
            return False
        length, place = tags.get(_DESCRIPTION, (0, bytes(8)))
        self._file.seek(min(self._link.unpack_from(place)[0], self._size))
        description = self._file.read(min(length, 4096))
        return b"truncated" not in description and b"images=" not in description.replace(
            b"images=1\n", b""
        )

    @property
    def has_lost_description(self) -> bool:
        """Whether the file ends before the text that says what its pages are."""
        length, place = self._first_tags().get(_DESCRIPTION, (0, b""))
        return length > self._link.size and self._link.unpack(place)[0] + length > self._size

    def _walk(self, offset: int, limit: int | None) -> bool:
        seen = set()
        while offset and len(self.offsets) != limit:
            if offset in seen or offset + self._count.size > self._size:
                return False
            seen.add(offset)
            self._file.seek(offset)
            (n_tags,) = self._count.unpack(self._file.read(self._count.size))
            link = offset + self._count.size + n_tags * self._tag.size
            if not 0 < n_tags <= _MOST_TAGS or link + self._link.size > self._size:
                return False
            self.offsets.append(offset)
            self._file.seek(link)
            (offset,) = self._link.unpack(self._file.read(self._link.size))
        return True

    def _first_tags(self) -> dict[int, tuple[int, bytes]]:
        self._file.seek(self.offsets[0])
        (n_tags,) = self._count.unpack(self._file.read(self._count.size))
        entries = self._tag.iter_unpack(self._file.read(n_tags * self._tag.size))
        return {code: (count, value) for code, _, count, value in reversed(list(entries))}
