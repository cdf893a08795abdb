"""What every reader needs of the file system: clear failures, clutter and natural order."""

import errno
import hashlib
import logging
import os
import re
import stat
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from endosift.errors import InputError

SIGNATURE_BYTES = 256
_CLUTTER = {
    *("__macosx", "desktop.ini", "dicomdir", "thumbs.db"),
    # The bins, snapshots and previews of Windows, Linux, and Synology, QNAP and NetApp storage.
    *(
        "$recycle.bin",
        "recycler",
        "system volume information",
        "lost+found",
        "network trash folder",
    ),
    *("#recycle", "#snapshot", "@eadir", "@recycle", "@recently-snapshot", "@tmp", "~snapshot"),
}
_WHOLE_NUMBER = re.compile(r"([0-9]{1,200})")
# Not the links of a longer chain, such as a date or a DICOM UID.
_DECIMAL = r"(?<![0-9][.,])[0-9]{1,200}[.,][0-9]{1,200}(?:e[-+][0-9]{2})?(?![.,]?[0-9])"
_NUMBER = re.compile(rf"({_DECIMAL}|[0-9]{{1,200}})")
_FRACTION = re.compile(r"[0-9][.,]([0-9]+)")


class DamagedError(InputError):
    """A file, or one picture in it, cannot be parsed."""


class MemoryShortError(InputError):
    """The computer, not the file, is the reason why it cannot be read."""


class NoPictureError(InputError):
    """A file is sound, but holds something else than pictures."""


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
    """Sort paths, with frame2 before frame10, t0.25 before t0.5, and regardless of case."""
    paths = sorted(paths, key=str)
    names = split_numbers([unicodedata.normalize("NFD", str(path).casefold()) for path in paths])
    keys = [[number_value(x) if i % 2 else x for i, x in enumerate(name)] for name in names]
    return [paths[i] for i in sorted(range(len(paths)), key=keys.__getitem__)]


def split_numbers(names: Sequence[str]) -> list[list[str]]:
    """Split each name into text and numbers by turns, beginning and ending with text.

    ``1.5`` is one number, unless the names count on as ``1.9``, ``1.10``.
    """
    fractions = set(_FRACTION.findall("/".join(names)))
    counts_on = {"9", "10"} <= fractions
    return list(map((_WHOLE_NUMBER if counts_on else _NUMBER).split, names))


def number_value(text: str) -> float:
    """Return the value of a number from `split_numbers`."""
    return int(text) if text.isdigit() else float(text.replace(",", "."))


def read_head(path: Path, size: int = SIGNATURE_BYTES) -> bytes:
    """Return the first bytes of a file, refusing one that is missing, empty or special."""
    with reading(path, "file"):
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path}: is not an ordinary file. Name a file.")
        with path.open("rb", buffering=0) as file:
            head = file.read(size)
    if not head:
        raise DamagedError(f"{path}: the file is empty. Copy or export it again.")
    return head


def damaged(path: Path, what: str) -> DamagedError:
    """Return the error for a file that cannot be parsed as `what`."""
    return DamagedError(
        f"{path}: is cut off, damaged, or not a readable {what}. Copy or export it again."
    )


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a parser raises into one `InputError`, or `MemoryShortError`.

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
    except Exception as error:
        if _is_lack_of_memory(error):
            raise MemoryShortError(
                f"{path}: there is not enough memory to read it. Close other programs, or set "
                "`jobs` lower."
            ) from None
        raise damaged(path, what) from None


def _is_lack_of_memory(error: BaseException | None) -> bool:
    """OpenCV has only its wording for it, and Pillow and pydicom wrap it in other errors."""
    return error is not None and (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or "Insufficient memory" in str(error)
        or _is_lack_of_memory(error.__context__)
    )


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
