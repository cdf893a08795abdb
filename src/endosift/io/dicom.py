"""DICOM images, multi-frame recordings and video, through pydicom."""

import struct
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io import dicom_header
from endosift.io.colour import invert
from endosift.io.files import DamagedError, NoPictureError, damaged, read_head, reading, silenced
from endosift.io.limits import check_frame_size
from endosift.io.recording import Contents, Frame, Recording
from endosift.io.video import VideoRecording
from endosift.io.video_decoding import VideoDecoder

if TYPE_CHECKING:
    from pydicom import Dataset
    from pydicom.uid import UID

_UID = "1.2.840.10008.1.2"
# pydicom decodes all of these only with plug-ins that endosift does not install.
_CODECS = {
    **{f"{_UID}.4.{number}": "jpeg8_decode" for number in (51, 57, 70)},
    **{f"{_UID}.4.{number}": "jpegls_decode" for number in (80, 81)},
    **{f"{_UID}.4.{number}": "jpeg2k_decode" for number in (90, 91, 201, 202, 203)},
}
_VIDEO_SYNTAXES, _DEFLATED = f"{_UID}.4.10".encode(), f"{_UID}.1.99".encode()
_META_BYTES = 1024
_J2K_SIZE_MARKER = b"\xff\x4f\xff\x51"
_ITEM = struct.Struct("<4sI")
_FRAGMENT, _END_OF_FRAGMENTS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_PIXEL_ELEMENTS = {0x10: "PixelData", 0x08: "FloatPixelData", 0x09: "DoubleFloatPixelData"}


class _Header(NamedTuple):
    """A file's elements, and where and how its pixels are stored."""

    elements: "Dataset"
    syntax: "UID"
    keyword: str
    vr: str
    offset: int
    length: int


class DicomRecording(Recording):
    """Stored values, without windowing or rescaling."""

    format = "dicom"
    suffixes = (".dcm", ".dicom", ".ima")
    # Without the preamble, a file begins with one of the first elements of group 2 or 8.
    signatures = (
        *((128, b"DICM"), (0, b"\x02\0\0\0UL\x04\0"), (0, b"\x02\0\x01\0OB")),
        *((0, b"\x08\0%c\0" % element) for element in (0x00, 0x05, 0x08, 0x12, 0x16)),
    )

    @classmethod
    def contents(cls, file: Path, head: bytes) -> Contents:
        with reading(file, "dicom file"), silenced("pydicom"):
            header = _read_header(file).elements
            if _count(file, header) > 1:
                return Contents()
            position = next(iter(dicom_header.numbers(header, "InstanceNumber")), None)
            series, time = dicom_header.series_of(header), dicom_header.instance_time(header)
        return Contents(True, (), series, position, time)

    def _open(self) -> None:
        from pydicom.pixels.utils import as_pixel_options

        with silenced("pydicom"):
            header = _read_header(self._file)
            elements, self._syntax, self._offset = header.elements, header.syntax, header.offset
            self._stored_shape = check_frame_size(self.path, elements.Rows, elements.Columns)
            self.n_frames = _count(self.path, elements)
            self._check_data(header)
            self.fps = dicom_header.frame_rate(elements)
            self._set_times(dicom_header.frame_times(elements))
            across, down, in_um = dicom_header.spacing(elements)
            self._set_spacing(across, down, in_um=in_um)
            self._options = as_pixel_options(
                elements, pixel_keyword=header.keyword, pixel_vr=header.vr
            )
            self._options.pop("extended_offsets", None)
            # Group 0028 describes the pixels; the patient's groups are not kept.
            self._layout = elements.group_dataset(0x0028)
            self._layout.file_meta = type(elements.file_meta)()
            self._layout.file_meta.TransferSyntaxUID = header.syntax

    def _check_data(self, header: _Header) -> None:
        from pydicom.pixels.utils import get_expected_length

        if not _is_decodable(header.syntax):
            raise _unreadable(self.path, header.syntax.name if header.syntax.keyword else "private")
        if header.elements.SamplesPerPixel not in (1, 3):
            raise damaged(self.path, "dicom file")
        if header.syntax.is_encapsulated:
            is_whole = len(_fragments(self._file, header.offset)) >= self.count()
        else:
            available = self._file.stat().st_size - header.offset
            is_whole = get_expected_length(header.elements) <= header.length <= available
        if not is_whole:
            raise damaged(self.path, "dicom file")

    def _read(self, start: int) -> Iterator[Frame]:
        from pydicom.encaps import generate_frames

        with self._file.open("rb") as file:
            file.seek(self._offset)
            encoded = islice(generate_frames(file, number_of_frames=self.count()), start, None)
            for index in range(start, self.count()):
                with silenced("pydicom"):
                    if self._syntax.is_encapsulated:
                        samples = self._unless_damaged(lambda: self._decoded(next(encoded)))
                    else:
                        samples = self._unless_damaged(partial(self._stored, file, index))
                    samples = None if samples is None else self._shown(samples)
                yield self._frame(index, samples)

    def _stored(self, file: BinaryIO, index: int) -> Array:
        from pydicom.pixels.decoders.base import get_decoder

        file.seek(self._offset)
        return np.array(get_decoder(self._syntax).as_array(file, index=index, **self._options)[0])

    def _decoded(self, encoded: bytes) -> Array:
        import imagecodecs
        from pydicom.encaps import encapsulate
        from pydicom.pixels.decoders.base import get_decoder

        if codec := _CODECS.get(self._syntax):
            if codec == "jpeg2k_decode" and _j2k_shape(encoded) != self._stored_shape:
                raise damaged(self.path, "dicom file")
            return self._as_stored(getattr(imagecodecs, codec)(encoded), codec)
        options: dict[str, Any] = self._options | {"number_of_frames": 1}
        return get_decoder(self._syntax).as_array(encapsulate([encoded]), **options)[0]

    def _as_stored(self, samples: Array, codec: str) -> Array:
        """Give a bare codec's output the sign and the colour model that the header states."""
        if (
            self._layout.PhotometricInterpretation.startswith("YBR_FULL")
            and codec != "jpeg8_decode"
        ):
            return samples[..., 0]
        kind = "i" if self._layout.PixelRepresentation else "u"
        unused = max(0, 8 * samples.itemsize - self._layout.BitsStored)
        if samples.dtype.kind == kind:
            return samples
        return np.asarray((samples << unused).view(f"{kind}{samples.itemsize}") >> unused)

    def _shown(self, samples: Array) -> Array:
        from pydicom.pixels.processing import apply_color_lut

        model = self._layout.PhotometricInterpretation
        if model == "PALETTE COLOR":
            return apply_color_lut(samples, self._layout)
        return (
            invert(samples, self._layout.get("BitsStored", 32))
            if model == "MONOCHROME1"
            else samples
        )


class DicomVideoRecording(VideoRecording):
    """An MPEG-2, H.264 or HEVC stream that is wrapped in a DICOM file."""

    format = "dicom"

    @staticmethod
    def is_in(file: Path) -> bool:
        """Whether a DICOM file's transfer syntax is one of video."""
        return _VIDEO_SYNTAXES in read_head(file, _META_BYTES)

    def _open(self) -> None:
        with silenced("pydicom"):
            header = _read_header(self._file)
            self._open_stream(VideoDecoder(self._file, _fragments(self._file, header.offset)))
            if rate := dicom_header.frame_rate(header.elements):
                self.fps, self._is_untimed = rate, True
            across, down, in_um = dicom_header.spacing(header.elements)
        if in_um:
            self._set_spacing(across, down)
        self._open_picture()


def _read_header(path: Path) -> _Header:
    import pydicom

    # pydicom would unpack the whole file into memory, however large it turns out to be.
    if _DEFLATED in read_head(path, _META_BYTES):
        raise _unreadable(path, "deflated")
    with path.open("rb") as file:
        elements = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        offset, opener = file.tell(), file.read(12)
    if len(opener) < 8 or "Rows" not in elements:
        raise _without_picture(path, elements, has_pixels=len(opener) >= 8)
    syntax = elements.file_meta.get("TransferSyntaxUID") or _syntax_of(elements)
    # Some files say that their elements are explicit, and are not.
    is_explicit = opener[4:6] in (b"OB", b"OW", b"OF", b"OD", b"UN")
    order = "<" if syntax != pydicom.uid.ExplicitVRBigEndian else ">"
    element, length = struct.unpack_from(f"{order}2xH{'4x' * is_explicit}I", opener)
    vr = opener[4:6].decode() if is_explicit else "OW"
    return _Header(
        elements, syntax, _PIXEL_ELEMENTS[element], vr, offset + 8 + 4 * is_explicit, length
    )


def _syntax_of(elements: "Dataset") -> "UID":
    from pydicom import uid

    is_implicit, is_little_endian = elements.original_encoding
    explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
    return uid.ImplicitVRLittleEndian if is_implicit else explicit


def _without_picture(path: Path, elements: "Dataset", has_pixels: bool) -> InputError:
    kind = elements.get("SOPClassUID") or elements.file_meta.get("MediaStorageSOPClassUID")
    if has_pixels:
        return _faulty(path, "the size of its pictures")
    if kind and "Image" not in kind.name and "Rows" not in elements:
        name = kind.name.removesuffix(" Storage") if kind.keyword else "of a private kind"
        return NoPictureError(f"{path}: is DICOM ({name}), but holds no picture.")
    return DamagedError(
        f"{path}: holds no picture: it is cut off before its pixels, has none, or is not DICOM. "
        "Copy or export it again."
    )


def _faulty(path: Path, what: str) -> InputError:
    return DamagedError(f"{path}: its DICOM header does not state {what}. Export it again.")


def _unreadable(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path}: its DICOM encoding ({encoding}) cannot be read. Export it uncompressed, or as "
        "video."
    )


def _count(path: Path, elements: "Dataset") -> int:
    try:
        return max(1, int(elements.get("NumberOfFrames") or 1))
    except ValueError:
        raise _faulty(path, "its number of frames as a number") from None


def _j2k_shape(encoded: bytes) -> tuple[int, int]:
    """The size that a JPEG 2000 picture claims, for which its decoder would reserve memory."""
    start = encoded.index(_J2K_SIZE_MARKER)
    right, bottom, left, top = struct.unpack_from(">4I", encoded, start + 8)
    return bottom - top, right - left


def _is_decodable(syntax: "UID") -> bool:
    from pydicom.pixels.decoders.base import get_decoder

    try:
        return syntax in _CODECS or get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def _fragments(path: Path, offset: int) -> list[tuple[int, int]]:
    """Return the offset and length of each fragment of encapsulated pixels."""
    found = []
    with path.open("rb") as file:
        file.seek(offset)
        while (item := _ITEM.unpack(file.read(_ITEM.size)))[0] == _FRAGMENT:
            found.append((file.tell(), item[1]))
            file.seek(item[1], 1)
    if item[0] != _END_OF_FRAGMENTS or len(found) < 2:
        raise damaged(path, "dicom file")
    # The first is the table of offsets.
    return found[1:]
