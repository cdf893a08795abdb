import av
import numpy as np
import pytest
import tifffile
from sample_files import pictures

from endosift.errors import InputError
from endosift.io import writers
from endosift.io.readers import open_recording
from endosift.io.recording import Frame
from endosift.io.writers import write_frames

every_target = pytest.mark.parametrize("name", ["a.tif", "a.mp4", "folder"])


def numbered(stack):
    return (Frame(10 * index, None, pixels) for index, pixels in enumerate(stack))


def read(path):
    return np.array([frame.pixels for frame in open_recording(path)])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
@pytest.mark.parametrize("count", [1, 3])
def test_imagej_stack(dtype, count, tmp_path):
    stack = (pictures(count).astype(int) - 7).astype(dtype)
    assert write_frames(tmp_path / "a.tif", numbered(stack), fps=8, pixel_size=0.5) == count
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert np.array_equal(tiff.asarray(), stack.squeeze()) and tiff.series[0].dtype == dtype
        about = tiff.imagej_metadata
        assert (about["unit"], about["finterval"], tiff.pages[0].resolution) == (
            "um",
            0.125,
            (2, 2),
        )
        assert list(np.ravel(about["Labels"])) == ["frame 0", "frame 10", "frame 20"][:count]


def test_a_stack_past_4_gib_has_one_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "_LARGEST_WITH_DIRECTORIES", 100)
    write_frames(tmp_path / "a.tif", numbered(pictures(3)))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert len(tiff.pages) == 1
    assert np.array_equal(read(tmp_path / "a.tif"), pictures(3))


def test_mp4_is_even_sized_h264(tmp_path):
    stack = pictures(4, (33, 47))
    assert write_frames(tmp_path / "a.mp4", numbered(stack), fps=11.7) == 4
    with av.open(str(tmp_path / "a.mp4")) as container:
        video = container.streams.video[0]
        codec = video.codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 48, 34)
        assert float(video.average_rate) == pytest.approx(11.7)
    assert np.abs(read(tmp_path / "a.mp4")[:, :33, :47] - stack.astype(int)).mean() < 3


def test_mp4_stretches_deep_frames_and_keeps_blanks_black(tmp_path):
    stack = pictures(3).astype(np.int16) * np.int16([2, 100, 0])[:, None, None] - 101
    stack[:, :16] = 0
    write_frames(tmp_path / "a.mp4", numbered(stack))
    found = read(tmp_path / "a.mp4")
    assert found[:, :12].max() < 8
    assert np.abs(found[:2, 16:] - pictures(2)[:, 16:].astype(int)).mean() < 4


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float64])
def test_a_folder_is_lossless_and_named_by_frame(dtype, tmp_path):
    stack = (pictures(2).astype(int) - 7).astype(dtype)
    write_frames(tmp_path / "out", numbered(stack))
    assert np.array_equal(read(tmp_path / "out"), stack)
    stems = [path.stem for path in open_recording(tmp_path / "out").files]
    assert stems == ["frame_000000", "frame_000010"]


@every_target
def test_nothing_is_left_of_an_empty_or_failed_export(name, tmp_path):
    def failing():
        yield from numbered(pictures(2))
        raise InputError("damaged")

    for frames, cause in (([], "no frames"), (failing(), "damaged")):
        with pytest.raises(InputError, match=cause):
            write_frames(tmp_path / name, frames)
    assert not list(tmp_path.iterdir())


@every_target
def test_replacing_takes_force(name, tmp_path):
    write_frames(tmp_path / name, numbered(pictures(3)))
    with pytest.raises(InputError, match="`force`"):
        write_frames(tmp_path / name, numbered(pictures(2)))
    write_frames(tmp_path / name, numbered(pictures(2)), force=True)
    assert len(read(tmp_path / name)) == 2


@every_target
def test_a_full_disk_is_a_clear_error_and_leaves_nothing(name, tmp_path):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(0, 256, (4, 256, 256), np.uint8)
    write_frames(tmp_path / name, numbered(pictures(2)))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        with pytest.raises(InputError, match=f"{name}: cannot be written"):
            write_frames(tmp_path / name, numbered(noise), force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert len(read(tmp_path / name)) == 2


def test_mixed_sizes_and_other_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="frame 10 differs"):
        write_frames(tmp_path / "a.tif", numbered([np.ones((4, 4)), np.ones((4, 5))]))
    with pytest.raises(InputError, match=r"does not write \.avi"):
        write_frames(tmp_path / "a.avi", numbered(pictures(1)))
