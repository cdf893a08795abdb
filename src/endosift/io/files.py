"""What every reader needs of the file system: clear failures, clutter and natural order."""

import hashlib
import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from endosift.errors import InputError

SIGNATURE_BYTES = 256
_CLUTTER = {
    "$recycle.bin",
    "@eadir",
    "__macosx",
    "desktop.ini",
    "dicomdir",
    "system volume information",
    "thumbs.db",
}


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or the litter of a file manager or spreadsheet."""
    return name.startswith((".", "~$")) or name.casefold() in _CLUTTER


def has_suffix(path: Path) -> bool:
    """Whether a name tells a format. DICOM's are often bare, or made of numbers and dots."""
    return bool(path.suffix) and not path.suffix[1:].isdigit()


def list_folder(folder: Path) -> list[Path]:
    """Return a folder's files and subfolders in natural order, without clutter."""
    with reading(folder, "folder"):
        return in_natural_order(path for path in folder.iterdir() if not is_clutter(path.name))


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sort by name, with frame2 before frame10 and regardless of case."""
    from natsort import natsorted

    return natsorted(sorted(paths), key=lambda path: path.name.casefold())


def read_head(path: Path) -> bytes:
    """Return the first bytes of a file, refusing one that is missing, empty or special."""
    with reading(path, "file"):
        path.stat()
        if not path.is_file():
            raise InputError(f"{path}: is not an ordinary file. Name a file.")
        with path.open("rb") as file:
            head = file.read(SIGNATURE_BYTES)
    if not head:
        raise InputError(f"{path}: the file is empty. Copy or export it again.")
    return head


def damaged(path: Path, what: str) -> InputError:
    """Return the error for a file that cannot be parsed as `what`."""
    return InputError(
        f"{path}: is cut off, damaged, or not a readable {what}. Copy or export it again."
    )


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a parser raises into one `InputError`.

    The parser's own message is dropped, since it can quote a header with a patient's name.
    """
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file or folder. Check the path.") from None
    except PermissionError as error:
        cause = os.strerror(error.errno) if error.errno else "no permission"
        raise InputError(
            f"{path}: cannot be read ({cause}). Check its permissions, and close other programs "
            "that have it open."
        ) from None
    except Exception:
        raise damaged(path, what) from None


@contextmanager
def silenced(library: str) -> Iterator[None]:
    """Drop a parser's warnings and log records, which quote headers too. Never yield within."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger(library)
    logger.addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(drop)


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with reading(path, "file"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """One digest for several files in order."""
    return hashlib.sha256("".join(map(file_digest, paths)).encode()).hexdigest()
