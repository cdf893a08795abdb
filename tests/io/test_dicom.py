import logging
import traceback

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from sample_files import SECRET, dicom_dataset, pictures, write_dicom

from endosift.errors import InputError
from endosift.io.readers import open_recording

FRAMES = pictures(3, dtype=np.uint16, top=4095)


def read(path):
    return np.array([frame.pixels for frame in open_recording(path)])


def write_encoded(path, frames, syntax, encode=None):
    dataset = dicom_dataset(frames)
    if encode:
        dataset.PixelData = encapsulate([bytes(encode(frame)) for frame in frames], has_bot=False)
        dataset["PixelData"].VR = "OB"
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def test_frame_time_without_pixel_spacing(tmp_path):
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, FrameTime=80))
    assert (recording.count(), recording.fps, recording.pixel_size) == (3, 12.5, None)


def test_pixel_spacing_and_a_variable_rate(tmp_path):
    elements = {"PixelSpacing": [0.0005, 0.0005], "FrameTimeVector": [0, 100, 300]}
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, **elements))
    assert recording.pixel_size == 0.5
    assert [frame.time for frame in recording] == [0, 0.1, 0.4]


def test_monochrome1_is_turned_round(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", 4095 - FRAMES, model="MONOCHROME1", bits=12)
    assert np.array_equal(read(path), FRAMES)


def test_colour(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", np.stack([pictures(3)] * 3, axis=3), model="RGB")
    assert np.array_equal(read(path), pictures(3))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.ImplicitVRLittleEndian, None),
        (uid.RLELossless, None),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
        ),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k")),
    ],
)
def test_lossless_encodings_are_exact_and_a_cut_is_refused(syntax, encode, tmp_path):
    path = write_encoded(tmp_path / "a.dcm", FRAMES, syntax, encode)
    assert np.array_equal(read(path), FRAMES)
    assert np.array_equal(open_recording(path).frame(2).pixels, FRAMES[2])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="cut off"):
        open_recording(path)


def test_an_unsupported_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="JPEG 2000 Part 2"):
        open_recording(write_encoded(tmp_path / "a.dcm", FRAMES, uid.JPEG2000MC, bytes))


@pytest.mark.parametrize("keyword", ["FrameTime", "NumberOfFrames", "SpecificCharacterSet"])
def test_a_name_in_a_malformed_header_is_never_repeated(keyword, tmp_path, caplog, recwarn):
    filler = "ISO 2022 IR 100" if keyword == "SpecificCharacterSet" else "000000000003"
    path = write_dicom(tmp_path / "a.dcm", FRAMES, **{keyword: filler})
    path.write_bytes(path.read_bytes().replace(filler.encode(), SECRET.ljust(len(filler)).encode()))
    assert path.read_bytes().count(SECRET.encode()) == 3
    caplog.set_level(logging.DEBUG)
    try:
        recording = open_recording(path)
        seen = repr(vars(recording)) + str(recording._layout) + repr(list(recording))
    except InputError:
        seen = traceback.format_exc()
    assert SECRET not in seen + caplog.text + str([warning.message for warning in recwarn])
