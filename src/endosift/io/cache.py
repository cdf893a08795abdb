"""A bounded store of results that are slow to work out. It is safe to delete at any time."""

import hashlib
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from endosift.errors import InputError
from endosift.io.locations import home

SIZE_VARIABLE = "ENDOSIFT_CACHE_MB"

_DEFAULT_MEGABYTES = 2000
_CHECKSUM = 4

_Value = TypeVar("_Value")


class Cache:
    """Values by key, one file each. An entry that is missing or damaged is simply worked out again.

    Use it as a context manager: on leaving, the entries unused for longest go until the rest fit.
    """

    def __init__(self) -> None:
        self._folder, self._has_grown = home() / "cache", False
        megabytes = os.environ.get(SIZE_VARIABLE) or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InputError(f"{SIZE_VARIABLE} is '{megabytes}'. Give a whole number of megabytes.")
        self._room = int(megabytes) * 10**6

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._has_grown:
            with suppress(OSError):
                self._trim()

    def get(self, key: str, kind: type[_Value]) -> _Value | None:
        with suppress(OSError, msgspec.DecodeError):
            path = self._path(key)
            stored = memoryview(path.read_bytes() if self._room else b"")
            if stored[:_CHECKSUM] == _checksum(stored[_CHECKSUM:]):
                os.utime(path)
                return msgspec.msgpack.decode(stored[_CHECKSUM:], type=kind)
        return None

    def put(self, key: str, value: object) -> None:
        content = msgspec.msgpack.encode(value, enc_hook=lambda number: number.item())
        if len(content) < self._room:
            with suppress(OSError):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                self._path(key).write_bytes(_checksum(content) + content)
                self._has_grown = True

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(f"{_code_digest()}/{key}".encode()).hexdigest()

    def _trim(self) -> None:
        entries = [(entry.stat(), entry.path) for entry in os.scandir(self._folder)]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            total += status.st_size
            if total > self._room:
                Path(path).unlink(missing_ok=True)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM)


@cache
def _code_digest() -> str:
    """Of the package itself, since two installs from git can share a version number."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
