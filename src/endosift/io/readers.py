"""Choose the reader for a file. To add a format, write its module and list it in `READERS`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from endosift.errors import InputError
from endosift.io.addresses import on_disk, split_address
from endosift.io.arrays import Hdf5Recording, MatlabRecording
from endosift.io.dicom import DicomRecording, DicomVideoRecording
from endosift.io.files import NoPictureError, has_suffix, list_folder, read_head
from endosift.io.folder import FolderRecording, Listing, sort_files
from endosift.io.hints import Hints
from endosift.io.image import ImageRecording
from endosift.io.mkt import MktRecording
from endosift.io.npy import NpyRecording
from endosift.io.recording import Contents, Recording
from endosift.io.tiff import TiffRecording
from endosift.io.video import VideoRecording

# DICOM comes before TIFF, since its preamble may be a TIFF header.
READERS: tuple[type[Recording], ...] = (
    MktRecording,
    DicomRecording,
    TiffRecording,
    NpyRecording,
    Hdf5Recording,
    MatlabRecording,
    ImageRecording,
    VideoRecording,
)
# Recordings all the same, which a user must be told are not read.
_FOREIGN_FORMATS = {
    **{
        ".seq": "a NorPix or FLIR sequence",
        ".cine": "a Phantom film",
        ".dcimg": "a Hamamatsu film",
    },
    **{".czi": "a Zeiss file", ".lif": "a Leica file", ".nd2": "a Nikon file"},
    **dict.fromkeys((".oib", ".oif", ".oir", ".vsi"), "an Olympus file"),
}
_BY_SUFFIX = {suffix: reader for reader in READERS for suffix in reader.suffixes}
_SIGNATURES = [(*signature, reader) for reader in READERS for signature in reader.signatures]


def open_recording(
    path: str | os.PathLike[str],
    *,
    fps: float | None = None,
    pixel_size: float | None = None,
    width: int | None = None,
    channel: int | None = None,
    plane: int | None = None,
    stills: bool = False,
) -> Recording:
    """Open a recording: a file of frames, or the single images of a folder.

    Only the header is read. The format is told by the file's content, or else by its suffix.

    Parameters
    ----------
    path : str or path
        A video, a Cellvizio ``.mkt``, TIFF, DICOM, NumPy, HDF5, MATLAB or image file, or a folder.
        Where that holds several recordings, add ``#`` and the part, as in ``slide.ome.tif#1`` or
        ``p01#Ch2``; the error for a bare path lists them.
    fps : float, optional
        Frames per second, for a file that does not state them.
    pixel_size : float, optional
        Micrometres per pixel, for a file that does not state them.
    width : int, optional
        The frame width of an ``.mkt`` file that has lost its metadata.
    channel : int, optional
        Which channel to read, from 0. Needed if there are several. In a colour picture, 0, 1 and 2
        are red, green and blue.
    plane : int, optional
        Which plane in depth to read, from 0. Needed if there are several at each time.
    stills : bool
        The images of a folder are unrelated, so they are all read, whatever their names.

    Returns
    -------
    Recording
        It yields each `Frame` when iterated, and any one through ``frame(index)``.

    Raises
    ------
    InputError
        If the file is missing, empty, foreign or too damaged to open, or if it leaves open which
        series, channel or plane is meant. A damaged frame further in is no error: it comes with
        `Frame.damaged` set, and is named in `Recording.warnings`.

    Examples
    --------
    >>> with endosift.open("stack.ome.tif", channel=1) as recording:  # doctest: +SKIP
    ...     print(recording.shape, recording.fps, recording.pixel_size)
    ...     pixels = [frame.pixels for frame in recording if not frame.damaged]
    """
    return open_with(path, Hints(fps, pixel_size, width, channel, plane, stills))


def open_with(address: str | os.PathLike[str], hints: Hints) -> Recording:
    """`open_recording`, with its options as one object."""
    path, part = split_address(Path(address))
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return _open_file(path if part else on_disk(path), hints, part)
    listing = list_recordings(list_folder(path), hints.stills)
    if hints.stills and part is not None and part not in listing.runs:
        listing = list_recordings(list_folder(path), stills=False)
    return FolderRecording(path, hints, part, listing, _open_file)


def is_recording_file(path: Path) -> bool:
    """Whether a file met in a folder should be read: by its suffix, or else by its content."""
    if has_suffix(path):
        return path.suffix.lower() in _BY_SUFFIX and not os.path.isdir(path)  # noqa: PTH112
    try:
        return _by_content(read_head(path)) is not None
    except InputError:
        return False


def list_recordings(files: Iterable[Path], stills: bool) -> Listing:
    """Sort the files of one folder, given in natural order, into recordings."""
    found, without_pictures = {}, []
    for path in filter(is_recording_file, files):
        try:
            found[path] = contents_of(path)
        except NoPictureError:
            without_pictures.append(path)
    return replace(sort_files(found, stills), without_pictures=without_pictures)


def contents_of(path: Path) -> Contents | None:
    """Say what a file holds; None if it is broken. Raises `NoPictureError` for other content."""
    try:
        head = read_head(path)
        reader = _reader(path, head)
        return reader.contents(path, head) if reader else None
    except NoPictureError:
        raise
    except InputError:
        return None


def _by_content(head: bytes) -> type[Recording] | None:
    for offset, signature, reader in _SIGNATURES:
        if head.startswith(signature, offset):
            return reader
    return None


def _reader(path: Path, head: bytes) -> type[Recording] | None:
    suffix = path.suffix.lower()
    # Motion JPEG begins as a single JPEG does.
    reader = None if suffix in (".mjpeg", ".mjpg") else _by_content(head)
    reader = reader or _BY_SUFFIX.get(suffix)
    is_video = reader is DicomRecording and DicomVideoRecording.is_in(path)
    return DicomVideoRecording if is_video else reader


def _open_file(path: Path, hints: Hints, part: str | None = None) -> Recording:
    if reader := _reader(path, read_head(path)):
        return reader(path, hints, part)
    if kind := _FOREIGN_FORMATS.get(path.suffix.lower()):
        raise InputError(
            f"{path}: is {kind} ({path.suffix}), which endosift does not read. Export it as TIFF."
        )
    try:
        return VideoRecording(path, hints, part)
    except InputError:
        formats = ", ".join(reader.format for reader in READERS)
        raise InputError(
            f"{path}: is not a recording that endosift can read. Use one of: {formats}."
        ) from None


open = open_recording  # As `endosift.open`.
