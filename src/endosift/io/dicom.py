"""DICOM images and multi-frame recordings, through pydicom. Only numbers leave the header."""

import struct
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import accumulate
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.colour import invert, to_grey
from endosift.io.files import damaged, silenced
from endosift.io.limits import check_frame_size
from endosift.io.recording import Frame, Recording, positive

if TYPE_CHECKING:
    from pydicom import Dataset
    from pydicom.uid import UID

# pydicom decodes these only with plug-ins that endosift does not install; imagecodecs has them.
_CODECS = {
    "1.2.840.10008.1.2.4.57": "jpeg8_decode",
    "1.2.840.10008.1.2.4.70": "jpeg8_decode",
    "1.2.840.10008.1.2.4.80": "jpegls_decode",
    "1.2.840.10008.1.2.4.81": "jpegls_decode",
}
_ITEM = struct.Struct("<4sI")
_FRAGMENT, _END_OF_FRAGMENTS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"


class DicomRecording(Recording):
    """Stored values, without windowing or rescaling."""

    format = "dicom"
    suffixes = (".dcm", ".dicom")
    signatures = ((128, b"DICM"),)

    def _open(self) -> None:
        import pydicom

        with self.path.open("rb") as file, silenced("pydicom"):
            syntax = pydicom.filereader.read_file_meta_info(self.path).TransferSyntaxUID
            self._check_syntax(syntax)
            header = pydicom.dcmread(file, stop_before_pixels=True)
            self.shape = check_frame_size(self.path, header.Rows, header.Columns)
            self.n_frames = max(1, int(header.get("NumberOfFrames") or 1))
            self._data_offset = file.tell() + (8 if syntax.is_implicit_VR else 12)
            if self._data_end(file, header, syntax) > self.path.stat().st_size:
                raise damaged(self.path, "dicom file")
            self._codec = _CODECS.get(syntax)
            self._times = _frame_times(header, self.n_frames)
            self.fps = _frame_rate(header, self._times)
            self.pixel_size = _pixel_size(header)
            # Group 0028 describes the pixels; the patient's groups are not kept.
            self._layout = header.group_dataset(0x0028)
            self._layout.file_meta = pydicom.dataset.FileMetaDataset()
            self._layout.file_meta.TransferSyntaxUID = syntax

    def _read(self, start: int) -> Iterator[Frame]:
        with self.path.open("rb") as file, closing(self._decode(file, start)) as decoded:
            for index in range(start, self.count()):
                with silenced("pydicom"):
                    pixels = self._grey(next(decoded))
                if self._times:
                    yield Frame(index, self._times[index], pixels)
                else:
                    yield self._frame(index, pixels)

    def _check_syntax(self, syntax: "UID") -> None:
        from pydicom.pixels.decoders.base import get_decoder

        try:
            is_readable = syntax in _CODECS or get_decoder(syntax).is_available
        except NotImplementedError:
            is_readable = False
        if not is_readable or syntax.is_deflated:
            name = syntax.name if syntax.keyword else "a private one"
            raise InputError(
                f"{self.path}: its DICOM encoding ({name}) cannot be read. Export it uncompressed, "
                "or as video."
            )

    def _data_end(self, file: BinaryIO, header: "Dataset", syntax: "UID") -> int:
        from pydicom.pixels.utils import get_expected_length

        if header.SamplesPerPixel not in (1, 3):
            raise damaged(self.path, "dicom file")
        if not syntax.is_encapsulated:
            file.seek(self._data_offset - 4)
            stored = int.from_bytes(file.read(4), "little" if syntax.is_little_endian else "big")
            if stored < get_expected_length(header):
                raise damaged(self.path, "dicom file")
            return self._data_offset + stored
        file.seek(self._data_offset)
        while (item := _ITEM.unpack(file.read(_ITEM.size)))[0] == _FRAGMENT:
            file.seek(item[1], 1)
        if item[0] != _END_OF_FRAGMENTS:
            raise damaged(self.path, "dicom file")
        return file.tell()

    def _decode(self, file: BinaryIO, start: int) -> Generator[Array]:
        from pydicom.encaps import generate_frames
        from pydicom.pixels.utils import iter_pixels

        if self._codec is None:
            yield from iter_pixels(file, indices=range(start, self.count()) if start else None)
            return
        import imagecodecs

        file.seek(self._data_offset)
        for index, encoded in enumerate(generate_frames(file, number_of_frames=self.count())):
            if index >= start:
                yield self._as_stored(getattr(imagecodecs, self._codec)(encoded))

    def _as_stored(self, samples: Array) -> Array:
        """Give a bare codec's output the sign and the colour model that the header states."""
        is_ybr = self._layout.PhotometricInterpretation.startswith("YBR")
        if is_ybr and self._codec == "jpegls_decode":
            return samples[..., 0]
        if not self._layout.PixelRepresentation:
            return samples
        unused = 8 * samples.itemsize - self._layout.BitsStored
        return np.asarray((samples << unused).view(f"i{samples.itemsize}") >> unused)

    def _grey(self, samples: Array) -> Array:
        from pydicom.pixels.processing import apply_color_lut

        model = self._layout.PhotometricInterpretation
        if model == "PALETTE COLOR":
            samples = apply_color_lut(samples, self._layout)
        grey = to_grey(samples)
        return invert(grey, self._layout.get("BitsStored", 32)) if model == "MONOCHROME1" else grey


def _numbers(header: "Dataset", keyword: str) -> list[float]:
    """Return an optional element's numbers; none if it is missing or malformed."""
    try:
        value: Any = header.get(keyword)
        return [] if value is None else [float(number) for number in np.ravel(value)]
    except (TypeError, ValueError):
        return []


def _frame_times(header: "Dataset", n_frames: int) -> list[float]:
    steps = _numbers(header, "FrameTimeVector")
    if len(steps) != n_frames or n_frames < 2 or not all(map(positive, steps[1:])):
        return []
    return [milliseconds / 1000 for milliseconds in accumulate(steps[1:], initial=0.0)]


def _frame_rate(header: "Dataset", times: list[float]) -> float | None:
    if times:
        return (len(times) - 1) / times[-1]
    rates = [1000 / step for step in _numbers(header, "FrameTime") if positive(step)]
    rates += _numbers(header, "CineRate") + _numbers(header, "RecommendedDisplayFrameRate")
    return next(filter(positive, rates), None)


def _pixel_size(header: "Dataset") -> float | None:
    shared = header.get("SharedFunctionalGroupsSequence")
    measures = shared[0].get("PixelMeasuresSequence") if shared else None
    millimetres = _numbers(measures[0] if measures else header, "PixelSpacing")
    return positive(1000 * millimetres[-1]) if millimetres else None
