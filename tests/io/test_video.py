import struct
import wave

import av
import numpy as np
import pytest
from sample_files import pictures, write_video

from endosift.errors import InputError
from endosift.io.readers import open_recording
from endosift.io.video_pixels import grey_pixels


def test_limited_range_is_expanded_and_padding_is_dropped(tmp_path):
    frames = pictures(2, (30, 50))
    path = write_video(tmp_path / "a.mkv", frames, layout="yuv420p")
    pixels = open_recording(path).frame(1).pixels
    assert (pixels.shape, pixels.min(), pixels.max()) == ((30, 50), 0, 255)
    assert np.abs(pixels - frames[1].astype(int)).max() <= 1


@pytest.mark.parametrize(
    "layout", ["yuv420p", "yuvj422p", "nv12", "yuyv422", "uyvy422", "bgr24", "bgra", "gbrp", "ya8"]
)
def test_every_8_bit_layout_gives_the_same_grey(layout):
    pixels = pictures(1)[0]
    frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3), format="rgb24")
    grey = grey_pixels(frame.reformat(format=layout))
    assert grey.dtype == np.uint8
    assert np.abs(grey - pixels.astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("layout", "top"),
    [("gray16be", 65535), ("gray12le", 4095), ("yuv420p10le", 1023), ("rgb48le", 65535)],
)
def test_deep_layouts_keep_their_depth(layout, top):
    pixels = pictures(1, dtype=np.uint16, top=65535)[0]
    frame = av.VideoFrame.from_ndarray(pixels, format="gray16le")
    limited = {"dst_color_range": "MPEG"} if layout.startswith("yuv") else {}
    grey = grey_pixels(frame.reformat(format=layout, **limited))
    assert grey.dtype == np.uint16
    assert np.abs(grey / top - pixels / 65535).max() < 0.004


@pytest.mark.parametrize("layout", ["yuv420p", "bgr0"])
def test_green_video_keeps_its_range(layout, tmp_path):
    frames = pictures(2)
    green = frames[..., None] * np.array([0, 1, 0], np.uint8)
    pixels = open_recording(write_video(tmp_path / "a.mkv", green, layout=layout)).frame(0).pixels
    assert np.abs(pixels - frames[0].astype(int)).max() <= 2


def test_a_green_logo_does_not_brighten_grey_video(tmp_path):
    frames = np.repeat(pictures(1)[..., None], 3, axis=3)
    frames[:, :8, :16] = (0, 255, 0)
    path = write_video(tmp_path / "a.mkv", frames, layout="yuv420p")
    assert (
        np.abs(open_recording(path).frame(0).pixels[8:] - frames[0, 8:, :, 0].astype(int)).max() < 2
    )


def test_each_frame_has_its_own_time_from_zero(tmp_path):
    path = write_video(tmp_path / "a.mkv", pictures(4), times=[500, 540, 900, 910])
    assert [frame.time for frame in open_recording(path)] == pytest.approx([0, 0.04, 0.4, 0.41])


def test_joined_mpeg_files_give_every_frame_and_rising_times(tmp_path):
    """The count that the header implies is wrong here, and the time stamps start again."""
    path = write_video(tmp_path / "a.mpeg", pictures(30), "mpeg1video", "yuv420p", rate=25)
    path.write_bytes(path.read_bytes() * 2)
    recording = open_recording(path)
    assert recording.n_frames != 60
    assert [frame.time for frame in recording] == pytest.approx(np.arange(60) / 25)
    assert recording.count() == 60


@pytest.mark.parametrize("claimed", [2, 900])
def test_a_wrong_count_in_the_header_is_only_a_hint(claimed, tmp_path):
    path = write_video(tmp_path / "a.avi", pictures(6))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"strh") + 40, claimed)
    path.write_bytes(content)
    assert len(list(open_recording(path))) == 6


def test_a_change_of_size_is_an_error(tmp_path):
    parts = [
        write_video(
            tmp_path / "a.mpeg", pictures(5, shape), "mpeg1video", "yuv420p", 25
        ).read_bytes()
        for shape in ((32, 48), (64, 48))
    ]
    (tmp_path / "a.mpeg").write_bytes(b"".join(parts))
    with pytest.raises(InputError, match="size changes"):
        list(open_recording(tmp_path / "a.mpeg"))


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat", "notes.txt", "a.nfo"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n",
        "Plain notes, which FFmpeg would draw as video.\n" * 200,
    ],
    ids=["concat", "hls", "text"],
)
def test_playlists_and_text_are_not_video(name, text, tmp_path):
    write_video(tmp_path / "real.ts", pictures(5), "mpeg2video", "yuv420p", 25)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        open_recording(tmp_path / name)


def test_sound_is_not_video(tmp_path):
    with wave.open(str(tmp_path / "a.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    with pytest.raises(InputError, match="video"):
        open_recording(tmp_path / "a.avi")


def test_the_colon_export_matches_pyav(data):
    path = data / "colon" / "colon.mpeg"
    recording = open_recording(path)
    assert (recording.shape, recording.fps, recording.count()) == ((592, 576), 24, 260)
    with av.open(str(path)) as container:
        expected = next(container.decode(video=0)).to_ndarray(format="gray")
    assert np.abs(recording.frame(0).pixels - expected.astype(int)).max() <= 1
