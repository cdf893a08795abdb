"""Digests of what files hold, whatever they are called."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from endosift.io.files import reading


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with reading(path, "file"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """One digest for several files in order."""
    return hashlib.sha256("".join(map(file_digest, paths)).encode()).hexdigest()
