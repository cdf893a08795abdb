import struct
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from sample_files import grainy, pictures, read, write_video

from endosift.errors import InputError
from endosift.io import video_decoding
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


def with_groups_of_12(stream):
    stream.codec_context.gop_size = 12
    if stream.codec_context.name in ("mpeg2video", "mpeg4", "libx264"):
        stream.codec_context.max_b_frames = 2


INTER_CODED = [
    *(("a.mpg", "mpeg1video"), ("a.vob", "mpeg2video"), ("a.ts", "libx264"), ("a.mp4", "libx264")),
    *(("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.wmv", "wmv2"), ("a.h264", "libx264")),
    ("a.m2v", "mpeg2video"),
]


@pytest.mark.parametrize(("name", "codec"), INTER_CODED)
@pytest.mark.parametrize("shape", [(16, 32), (64, 96)], ids=["small packets", "large packets"])
def test_going_back_is_exact_and_costs_a_group_of_pictures(
    name, codec, shape, tmp_path, monkeypatch
):
    frames = grainy(60, shape).repeat(2, axis=0)
    path = write_video(tmp_path / name, frames, codec, "yuv420p", 25, prepare=with_groups_of_12)
    recording = open_recording(path)
    expected, decoded, decode = list(recording), [], video_decoding._frames_of
    monkeypatch.setattr(
        video_decoding, "_frames_of", lambda *a, **k: decoded.append(1) or decode(*a, **k)
    )
    for index in range(119, -1, -7):
        decoded.clear()
        frame = recording.frame(index)
        assert frame.time == expected[index].time
        assert np.array_equal(frame.pixels, expected[index].pixels)
        assert len(decoded) <= 26  # Where key frames are close, every other one is noted.


def test_going_back_in_joined_files_is_exact(tmp_path):
    path = write_video(tmp_path / "a.mpg", grainy(30), "mpeg1video", "yuv420p", rate=25)
    path.write_bytes(path.read_bytes() * 3)
    recording = open_recording(path)
    expected = list(recording)
    for index in range(89, 0, -8):
        assert recording.frame(index).time == pytest.approx(index / 25)
        assert np.array_equal(recording.frame(index).pixels, expected[index].pixels)


def spoil_packet(path, number):
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        packet = bytes([packet for packet in container.demux(video=0) if packet.size][number])
    start = content.index(packet[len(packet) // 2 :][:12])
    content[start : start + 100] = b"\xff\0" * 50 if path.name == "jpeg.avi" else bytes(100)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.mpg", "mpeg1video", "yuv420p"),
        ("a.ts", "mpeg2video", "yuv420p"),
        ("a.mp4", "libx264", "yuv420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("jpeg.avi", "mjpeg", "yuvj420p"),
    ],
)
def test_a_damaged_frame_costs_only_itself(name, codec, layout, tmp_path):
    path = write_video(tmp_path / name, grainy(40), codec, layout, 25, prepare=with_groups_of_12)
    clean = list(open_recording(path))
    spoil_packet(path, 15)
    recording = open_recording(path)
    frames = list(recording)
    (lost,) = [frame for frame in frames if frame.damaged]
    assert 13 <= lost.index <= 17 and not lost.pixels.any()
    assert [frame.time for frame in frames] == pytest.approx([frame.time for frame in clean])
    assert all(np.array_equal(frames[n].pixels, clean[n].pixels) for n in (0, 10, 27, 39))
    assert f"frame {lost.index} is damaged" in recording.warnings[0]
    for index in (30, lost.index + 1, lost.index):
        assert np.array_equal(recording.frame(index).pixels, frames[index].pixels)


def test_frames_that_vanish_from_an_mpeg_stream_keep_their_places(tmp_path):
    path = write_video(tmp_path / "a.mpg", grainy(60), "mpeg1video", "yuv420p", 25)
    clean, content = read(path), path.read_bytes()
    middle = len(content) // 4096 * 2048
    path.write_bytes(content[:middle] + bytes(4 * 2048) + content[middle + 4 * 2048 :])
    frames = list(open_recording(path))
    assert 2 <= sum(frame.damaged for frame in frames) <= 6
    assert len(frames) == 60 and np.array_equal(frames[59].pixels, clean[59])


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [("a.h264", "libx264", "yuv420p"), ("a.mjpeg", "mjpeg", "yuvj420p")],
)
def test_a_bare_stream_takes_the_users_rate(name, codec, layout, tmp_path):
    recording = open_recording(write_video(tmp_path / name, pictures(5), codec, layout, 25), fps=12)
    assert (recording.fps, recording.warnings) == (12, [])
    assert [frame.time for frame in recording] == pytest.approx(np.arange(5) / 12)


def test_ffmpegs_default_rate_is_not_the_files(tmp_path):
    recording = open_recording(write_video(tmp_path / "a.mjpeg", pictures(3), "mjpeg", "yuvj420p"))
    assert (recording.fps, recording.frame(2).time) == (None, None)


@pytest.mark.parametrize("first_field", [0, 1])
@pytest.mark.parametrize("is_marked", [False, True])
def test_an_interlaced_capture_gives_the_pictures_that_were_shown(is_marked, first_field, tmp_path):
    shown = grainy(12)
    fields = np.arange(50) * 12 // 50
    frames = shown[fields[::2]]
    frames[:, 1 - first_field :: 2] = shown[fields[1::2], 1 - first_field :: 2]

    def mark(stream):
        stream.codec_context.options = {"qp": "0"} | ({"flags": "+ildct"} if is_marked else {})

    path = write_video(tmp_path / "a.mkv", frames, "libx264", "yuvj444p", 25, prepare=mark)
    assert np.array_equal(read(path), shown[fields[::2]])
    recording = open_recording(path)
    assert all(np.array_equal(recording.frame(n).pixels, shown[fields[2 * n]]) for n in (6, 2))


def test_progressive_video_is_left_alone_however_noisy_or_striped(tmp_path):
    frames = grainy(6)
    frames[2] = np.random.default_rng(0).integers(0, 255, frames[2].shape)
    frames[4, ::2] //= 2
    assert np.array_equal(read(write_video(tmp_path / "a.mkv", frames)), frames)


@pytest.mark.parametrize(("aspect", "shape"), [((4, 3), (32, 64)), ((2, 3), (48, 48))])
def test_oblong_pixels_come_out_square(aspect, shape, tmp_path):
    def set_aspect(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(*aspect)

    path = write_video(tmp_path / "a.mp4", pictures(2), "libx264", "yuv420p", prepare=set_aspect)
    assert (open_recording(path).shape, read(path).shape[1:]) == (shape, shape)


@pytest.mark.parametrize(
    ("matrix", "turns"), [((0, 1, -1, 0), -1), ((-1, 0, 0, -1), 2), ((0, -1, 1, 0), 1)]
)
def test_a_turned_video_comes_out_upright(matrix, turns, tmp_path):
    path = write_video(tmp_path / "a.mov", pictures(2), "png")
    content = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    assert np.array_equal(read(path), np.rot90(pictures(2), turns, axes=(1, 2)))


def test_untagged_10_bit_video_has_the_limited_range(tmp_path):
    frames = pictures(2, dtype=np.uint16, top=65535)
    pixels = read(write_video(tmp_path / "a.avi", frames, layout="yuv420p10le"))
    assert (pixels.min(), pixels.max()) == (0, 1023)


def test_a_row_that_never_changes_is_no_sign_of_interlacing(tmp_path):
    frames = pictures(8, (34, 48))
    frames[:, 33] = 0
    assert np.array_equal(read(write_video(tmp_path / "a.mkv", frames)), frames)
