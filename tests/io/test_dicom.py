import logging
import traceback
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from sample_files import SECRET, dicom_dataset, pictures, read, write_dicom, write_video

from endosift.errors import InputError
from endosift.io.discovery import find_recordings
from endosift.io.readers import open_recording

FRAMES = pictures(3, dtype=np.uint16, top=4095)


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


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return [dataset]


def test_functional_groups_give_times_and_spacing(tmp_path):
    groups = [
        item(
            FrameContentSequence=item(FrameAcquisitionDateTime=moment),
            PixelMeasuresSequence=item(PixelSpacing=[0.0005, 0.0005]),
        )[0]
        for moment in ("20240101235959.9", "20240102000000.0", "20240102000000.3")
    ]
    path = write_dicom(tmp_path / "a.dcm", FRAMES, PerFrameFunctionalGroupsSequence=groups)
    recording = open_recording(path)
    assert [frame.time for frame in recording] == pytest.approx([0, 0.1, 0.4])
    assert recording.pixel_size == 0.5


@pytest.mark.parametrize(
    ("elements", "size"),
    [({"PixelSpacing": [0.001, 0.0005]}, 0.5), ({"PixelAspectRatio": [2, 1]}, None)],
)
def test_oblong_pixels(elements, size, tmp_path):
    recording = open_recording(write_dicom(tmp_path / "a.dcm", FRAMES, **elements))
    assert (recording.frame(0).pixels.shape, recording.pixel_size) == ((64, 48), size)


def write_series(folder, number, frames):
    """One file a frame, with names that sort the other way round."""
    series = {"SeriesNumber": number, "SeriesInstanceUID": f"1.2.3.{number}"}
    return [
        write_dicom(
            folder / f"1.2.840.{900 - n}.{number}",
            frame,
            InstanceNumber=n + 1,
            ContentTime=f"10000{n}",
            **series,
        )
        for n, frame in enumerate(frames)
    ]


def write_report(path):
    (report,) = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.2.3", PatientName=SECRET)
    report.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def test_a_folder_gives_each_series_by_instance_number_and_names_a_report(tmp_path):
    write_series(tmp_path, 3, FRAMES)
    write_series(tmp_path, 7, FRAMES[::-1])
    report, skipped = write_report(tmp_path / "report.dcm"), []
    third, seventh = find_recordings([tmp_path], on_skipped=skipped.append)
    assert (third.name, seventh.name) == (f"{tmp_path.name}#series3", f"{tmp_path.name}#series7")
    assert np.array_equal(read(third), FRAMES) and np.array_equal(read(seventh), FRAMES[::-1])
    assert [frame.time for frame in open_recording(third)] == [0, 1, 2]
    assert "report.dcm" in skipped[0]
    with pytest.raises(InputError, match=r"Basic Text SR.*no picture"):
        open_recording(report)


@pytest.mark.parametrize("kept", [0, 200, -100])
def test_a_broken_file_keeps_its_place_in_its_series(kept, tmp_path):
    path = write_series(tmp_path, 1, FRAMES)[1]
    path = path.rename(tmp_path / "broken.dcm")
    path.write_bytes(path.read_bytes()[:kept])
    assert find_recordings([tmp_path]) == [tmp_path]
    assert [frame.damaged for frame in open_recording(tmp_path)] == [False, True, False]


def test_a_damaged_frame_costs_only_itself(tmp_path):
    def encode(frame):
        return b"junk" if np.array_equal(frame, FRAMES[1]) else imagecodecs.jpegls_encode(frame)

    frames = list(
        open_recording(write_encoded(tmp_path / "a.dcm", FRAMES, uid.JPEGLSLossless, encode))
    )
    assert [frame.damaged for frame in frames] == [False, True, False]
    assert np.array_equal(frames[2].pixels, FRAMES[2])


def test_12_bit_jpeg(tmp_path):
    def encode(frame):
        return imagecodecs.jpeg8_encode(frame, level=98, bitspersample=12)

    pixels = read(write_encoded(tmp_path / "a.dcm", FRAMES, uid.JPEGExtended12Bit, encode))
    assert np.abs(pixels - FRAMES.astype(int)).mean() < 4


@pytest.mark.parametrize("has_meta", [True, False])
def test_no_preamble(has_meta, tmp_path):
    content = write_encoded(tmp_path / "IM1", FRAMES, uid.ImplicitVRLittleEndian).read_bytes()
    (tmp_path / "IM1").write_bytes(content[132 if has_meta else content.index(b"\x08\0\x16\0") :])
    assert np.array_equal(read(*find_recordings([tmp_path])), FRAMES)


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [("a.mp4", "libx264", uid.MPEG4HP41), ("a.m2v", "mpeg2video", uid.MPEG2MPML)],
)
def test_video_in_dicom(name, codec, syntax, tmp_path):
    video = write_video(tmp_path / name, pictures(30), codec, "yuv420p", 25)
    dataset = dicom_dataset(pictures(30), FrameTime=80, PixelSpacing=[0.0005, 0.0005])
    dataset.PixelData = encapsulate([video.read_bytes()], fragments_per_frame=3)
    dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    recording = open_recording(tmp_path / "a.dcm")
    assert np.array_equal([frame.pixels for frame in recording], read(video))
    assert (recording.format, recording.pixel_size, recording.frame(20).time) == ("dicom", 0.5, 1.6)


PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"
REFUSED = {
    "image_dfl.dcm": "deflated",
    "MR_truncated.dcm": "cut off",
    "JPEG2000-embedded-sequence-delimiter.dcm": "damaged",
    "badVR.dcm": "number of frames",
    "meta_missing_tsyntax.dcm": "size of its pictures",
    "nested_priv_SQ.dcm": "size of its pictures",
}


def as_pydicom_reads(path):
    """None where pydicom has no plug-in for the file, or finds it faulty."""
    dataset = pydicom.dcmread(path, force=True)
    try:
        samples = dataset.pixel_array
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        samples = pydicom.pixels.apply_color_lut(samples, dataset)
    is_colour = samples.shape[-2:] == (dataset.Columns, 3) and samples.ndim > 2
    grey = samples @ [0.299, 0.587, 0.114] if is_colour else samples
    return grey.reshape(-1, dataset.Rows, dataset.Columns)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", sorted(PYDICOM_FILES.glob("*.dcm")), ids=lambda path: path.name)
def test_pydicoms_own_files_are_read_as_it_reads_them_or_refused_with_the_cause(path):
    if path.name in REFUSED or "PixelData" not in pydicom.dcmread(path, force=True):
        with pytest.raises(InputError, match=REFUSED.get(path.name, "no picture")):
            read(path)
        assert path.name == "image_dfl.dcm" or as_pydicom_reads(path) is None
        return
    pixels, expected = read(path), as_pydicom_reads(path)
    assert pixels.size and not any(frame.damaged for frame in open_recording(path))
    if expected is not None:
        assert np.abs(pixels - expected.astype(float)).max() <= 1 + 1e-4 * expected.max()
