"""Choose the reader for a file. To add a format, write its module and list it in `READERS`."""

import os
from pathlib import Path

from endosift.errors import InputError
from endosift.io.dicom import DicomRecording
from endosift.io.files import has_suffix, list_folder, read_head
from endosift.io.folder import FolderRecording
from endosift.io.image import ImageRecording
from endosift.io.mkt import MktRecording
from endosift.io.npy import NpyRecording
from endosift.io.recording import Hints, Recording
from endosift.io.tiff import TiffRecording
from endosift.io.video import VideoRecording

# DICOM comes before TIFF, since its preamble may be a TIFF header.
READERS: tuple[type[Recording], ...] = (
    MktRecording,
    DicomRecording,
    TiffRecording,
    NpyRecording,
    ImageRecording,
    VideoRecording,
)
_BY_SUFFIX = {suffix: reader for reader in READERS for suffix in reader.suffixes}
_NO_HINTS = Hints()


def open_recording(
    path: str | os.PathLike[str],
    *,
    fps: float | None = None,
    pixel_size: float | None = None,
    width: int | None = None,
) -> Recording:
    """Open a file of frames, or the single images of a folder in natural order.

    Parameters
    ----------
    path : path
    fps, pixel_size : float, optional
        Frames per second and micrometres per pixel, for a file that does not state them.
    width : int, optional
        The frame width of an ``.mkt`` file that has lost its metadata.

    Raises
    ------
    InputError
        If the file is missing, empty, cut off or foreign. Damage further in is raised while
        iterating.
    """
    path, hints = Path(path), Hints(fps, pixel_size, width)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return FolderRecording(path, hints, split_folder(path)[0], _open_file)
    return _open_file(path, hints)


def is_recording_file(path: Path) -> bool:
    """Whether a file met in a folder should be read: by its suffix, or else by its content."""
    if path.is_dir():
        return False
    if has_suffix(path):
        return path.suffix.lower() in _BY_SUFFIX
    try:
        return _by_content(read_head(path)) is not None
    except InputError:
        return False


def split_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return a folder's single images, and its files that are recordings of their own.

    A broken file among images of its own suffix stays one of them, so that the recording fails
    instead of silently losing a frame. Any other broken file counts as a recording.
    """
    files = {path: _is_still(path) for path in list_folder(folder) if is_recording_file(path)}
    of_stills = {path.suffix.lower() for path, still in files.items() if still}
    of_stills -= {path.suffix.lower() for path, still in files.items() if still is False}
    images: list[Path] = []
    recordings: list[Path] = []
    for path, still in files.items():
        (images if still or path.suffix.lower() in of_stills else recordings).append(path)
    return images, recordings


def _is_still(path: Path) -> bool | None:
    """Whether the file holds a single image; None if it is broken."""
    try:
        reader = _reader(path)
        return bool(reader and reader.holds_stills and reader(path, _NO_HINTS).count() == 1)
    except InputError:
        return None


def _by_content(head: bytes) -> type[Recording] | None:
    for reader in READERS:
        if any(head.startswith(signature, offset) for offset, signature in reader.signatures):
            return reader
    return None


def _reader(path: Path) -> type[Recording] | None:
    return _by_content(read_head(path)) or _BY_SUFFIX.get(path.suffix.lower())


def _open_file(path: Path, hints: Hints = _NO_HINTS) -> Recording:
    if reader := _reader(path):
        return reader(path, hints)
    try:
        return VideoRecording(path, hints)
    except InputError:
        formats = ", ".join(reader.format for reader in READERS)
        raise InputError(
            f"{path}: is not a recording that endosift can read. Use one of: {formats}."
        ) from None


open = open_recording  # As `endosift.open`.
