"""Zip files, opened so that no header can make them take much time or memory."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from endosift.errors import InputError
from endosift.io.limits import MAX_ARCHIVE_MEMBERS, MEGABYTE


class _SmallReads(io.BufferedReader):
    """`zipfile` reads its whole directory at once, so a cap on reads is a cap on the directory."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > 2 * MEGABYTE:
            raise zipfile.BadZipFile("the directory is too large")
        return super().read(size)


@contextmanager
def open_archive(path: Path, max_bytes: int) -> Iterator[zipfile.ZipFile]:
    """Open a zip whose members unpack to at most `max_bytes`; read them with `read_member`."""
    with _SmallReads(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if len(members) > MAX_ARCHIVE_MEMBERS or sum(m.file_size for m in members) > max_bytes:
            raise InputError(
                f"{path}: unpacks to more than the limit of {max_bytes // MEGABYTE} MB or "
                f"{MAX_ARCHIVE_MEMBERS} parts. Check that it is the right file."
            )
        # The other methods cannot be unpacked a piece at a time.
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise zipfile.BadZipFile("unsupported compression")
        if len({m.filename for m in members}) < len(members):
            raise zipfile.BadZipFile("repeated member")
        yield archive


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytearray:
    """Unpack one member, never past its declared size, and verify its checksum."""
    content = bytearray()
    with archive.open(member) as file:
        while piece := file.read(MEGABYTE):
            content += piece
    return content
