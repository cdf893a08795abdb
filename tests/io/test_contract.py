"""What every reader promises."""

import contextlib
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import sample_files as samples

from endosift.errors import InputError
from endosift.io.readers import READERS, open_recording


@dataclass
class Case:
    name: str
    write: Callable
    dtype: type = np.uint8
    fps: float | None = None
    tolerance: float = 0

    def make(self, folder, count=5, shape=(32, 48)):
        top = {np.uint8: 255, np.float32: 1}.get(self.dtype, 30000)
        frames = samples.pictures(count, shape, self.dtype, top)
        return self.write(folder / self.name, frames), frames


def lossy(name, codec, rate=8, **options):
    write = partial(samples.write_video, codec=codec, layout="yuv420p", rate=rate, **options)
    return Case(name, write, fps=rate, tolerance=4)


IMAGEJ = {"imagej": True, "metadata": {"axes": "TYX", "finterval": 0.125}}
CASES = [
    Case("a.mkt", samples.write_mkt, np.int16, 8),
    Case("a.dcm", partial(samples.write_dicom, FrameTime=125), np.uint16, 8),
    Case("a.npy", samples.write_npy, np.float32),
    Case(
        "fortran.npy",
        lambda path, a: samples.write_npy(path, np.asfortranarray(a, ">u2")),
        np.uint16,
    ),
    Case("a.h5", samples.write_hdf5, np.uint16),
    Case("a.mat", samples.write_mat, np.float32),
    Case("a.tif", samples.write_tiff, np.uint16),
    Case("big-endian.TIF", partial(samples.write_tiff, byteorder=">", bigtiff=True), np.int16),
    Case("pages.tif", samples.write_pages),
    Case("lzw.tif", partial(samples.write_tiff, compression="lzw")),
    Case("imagej.tif", partial(samples.write_tiff, **IMAGEJ), np.float32, 8),
    Case(
        "one-directory.tif",
        partial(samples.write_tiff, truncate=True, byteorder=">", **IMAGEJ),
        np.uint16,
        8,
    ),
    Case("truncated.tif", partial(samples.write_tiff, truncate=True)),
    Case("ffv1.mkv", samples.write_video, fps=8),
    Case("ffv1-16.avi", partial(samples.write_video, layout="gray16le"), np.uint16, 8),
    lossy("a.mpeg", "mpeg1video", 25),
    lossy("a.mp4", "libx264"),
    lossy("index-first.mp4", "libx264", movflags="+faststart"),
    lossy("h264.avi", "libx264"),
    lossy("a.wmv", "wmv2"),
    Case("animated.png", samples.write_animation, fps=8),
    Case("animated.gif", partial(samples.write_animation, duration=100), fps=10),
    Case("folder", samples.write_folder, np.uint16),
]
FILES = [case for case in CASES if case.name != "folder"]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
every_file = pytest.mark.parametrize("case", FILES, ids=lambda case: case.name)


def test_every_reader_has_a_case(tmp_path):
    tested = {type(open_recording(case.make(tmp_path)[0])) for case in FILES}
    assert tested == set(READERS)


@every_case
def test_frames_come_back_as_written(case, tmp_path):
    path, written = case.make(tmp_path)
    with open_recording(path) as recording:
        assert (recording.shape, recording.count(), recording.warnings) == ((32, 48), 5, [])
        assert recording.fps == pytest.approx(case.fps)
        assert recording.files and all(file.is_file() for file in recording.files)
        frames = list(recording)
    assert [frame.index for frame in frames] == list(range(5))
    times = [index / case.fps if case.fps else None for index in range(5)]
    assert [frame.time for frame in frames] == pytest.approx(times)
    for frame, pixels in zip(frames, written, strict=True):
        assert frame.pixels.dtype == case.dtype
        assert frame.pixels.flags.c_contiguous and frame.pixels.flags.writeable
        assert np.abs(frame.pixels - pixels.astype(float)).mean() <= case.tolerance


@every_case
def test_every_way_to_a_frame_agrees(case, tmp_path):
    recording = open_recording(case.make(tmp_path, count=20)[0])
    frames = list(recording)
    for one, other in zip(recording, recording, strict=True):
        assert np.array_equal(one.pixels, other.pixels)
    for index in (17, 3, 3, 4, 19, 0):
        frame = recording.frame(index)
        assert (frame.index, frame.time) == (index, frames[index].time)
        assert np.array_equal(frame.pixels, frames[index].pixels)
    assert [frame.index for frame in recording.frames(18)] == [18, 19]
    for index in (-1, 20):
        with pytest.raises(InputError, match="0 to 19"):
            recording.frame(index)


@every_case
def test_a_recording_in_use_survives_a_pickle(case, tmp_path):
    recording = open_recording(case.make(tmp_path)[0])
    unfinished, expected = iter(recording), recording.frame(3)
    next(unfinished)
    copy = pickle.loads(pickle.dumps(recording))
    assert np.array_equal(copy.frame(3).pixels, expected.pixels)
    assert (copy.frame(3).time, copy.dtype) == (expected.time, case.dtype)


@pytest.mark.extras
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork")
def test_a_shuffled_data_loader_with_two_workers_gets_every_frame(tmp_path):
    from torch.utils.data import DataLoader

    path = samples.write_video(tmp_path / "a.mpg", samples.grainy(90), "mpeg1video", "yuv420p", 25)
    recording, expected = open_recording(path), samples.read(path)

    class Frames:
        def __len__(self):
            return 90

        def __getitem__(self, index):
            return index, recording.frame(index).pixels

    recording.frame(0)  # The workers inherit an open file.
    loader = DataLoader(Frames(), None, True, num_workers=2, multiprocessing_context="fork")
    seen = {index: pixels.numpy() for index, pixels in loader}
    assert np.array_equal([seen[index] for index in range(90)], expected)
    assert np.array_equal(recording.frame(80).pixels, expected[80]) and not recording.warnings


@every_file
def test_a_lack_of_memory_is_not_called_damage(case, tmp_path, monkeypatch):
    recording = open_recording(case.make(tmp_path)[0])

    def refuse(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(np, "ascontiguousarray", refuse)
    with pytest.raises(InputError, match="not enough memory"):
        list(recording)


@every_case
def test_hints_fill_in_only_what_the_file_does_not_say(case, tmp_path):
    recording = open_recording(case.make(tmp_path)[0], fps=2, pixel_size=0.5)
    assert (recording.fps, recording.pixel_size) == pytest.approx((case.fps or 2, 0.5))
    assert recording.frame(2).time == pytest.approx(2 / recording.fps)
    assert any("`fps`" in warning for warning in recording.warnings) == bool(case.fps)


@every_case
def test_closing_ends_an_iteration(case, tmp_path):
    with open_recording(case.make(tmp_path)[0]) as recording:
        frames = iter(recording)
        next(frames)
    assert list(frames) == []


# MATLAB's older format can only be loaded whole.
@pytest.mark.parametrize("case", [c for c in CASES if c.name != "a.mat"], ids=lambda c: c.name)
def test_memory_holds_only_a_few_frames(case, tmp_path):
    path, frames = case.make(tmp_path, count=60, shape=(128, 160))
    open_recording(path).frame(0)
    tracemalloc.start()
    count = sum(1 for _ in open_recording(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 60
    assert peak < frames.nbytes / 2


@every_file
@pytest.mark.parametrize("content", [None, b"", b"path,label\n" * 400, bytes(5000)], ids=type)
def test_missing_empty_and_foreign_files_get_one_clear_error(case, content, tmp_path, capfd):
    path = tmp_path / case.name
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=case.name) as caught:
        open_recording(path)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@every_file
def test_a_cut_off_file_is_never_silently_short_or_corrupt(case, tmp_path, capfd, caplog):
    path, _ = case.make(tmp_path, count=12, shape=(64, 96))
    whole, content = [frame.pixels for frame in open_recording(path)], path.read_bytes()
    for share in (0.01, 0.1, 0.33, 0.51, 0.77, 0.9, 0.99):
        path.write_bytes(content[: int(share * len(content))])
        with contextlib.suppress(InputError):
            recording = open_recording(path, width=96)
            frames = [frame.pixels for frame in recording if not frame.damaged]
            assert np.array_equal(frames, whole[: len(frames)]), share
            assert len(frames) == 12 or recording.warnings, share
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


@every_file
def test_content_counts_for_more_than_the_name(case, tmp_path):
    path = case.make(tmp_path)[0].rename(tmp_path / "été 50% 录像.dat")
    assert open_recording(path).count() == 5


@pytest.mark.parametrize("hint", ["fps", "pixel_size", "width"])
@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_impossible_hints_are_refused(hint, value, tmp_path):
    with pytest.raises(InputError, match="above 0"):
        open_recording(CASES[0].make(tmp_path)[0], **{hint: value})


def test_libraries_are_imported_only_when_needed():
    code = (
        "import sys, endosift.io.labels, endosift.io.writers, endosift.io.container;"
        "print(*{'av', 'PIL', 'tifffile', 'pydicom', 'cv2', 'imagecodecs'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
