import numpy as np
import pytest
from sample_files import SECRET, mkt_chunk, pictures, write_mkt

from endosift.errors import InputError
from endosift.io.mkt import list_chunks
from endosift.io.readers import open_recording

FRAMES = pictures(4, (6, 8), np.int16)


def test_6000_frames_whose_index_is_over_64_kib(tmp_path):
    frames = np.arange(6000, dtype=np.int16)[:, None, None] * np.ones((2, 3), np.int16)
    recording = open_recording(write_mkt(tmp_path / "a.mkt", frames))
    assert [frame.pixels[0, 0] for frame in recording] == list(range(6000))
    assert (recording.shape, recording.fps, recording.pixel_size) == ((2, 3), 8, 0.5)


@pytest.mark.parametrize("shape", [(510, 512), (514, 512), (574, 576), (580, 576), (448, 448)])
def test_a_file_cut_mid_frame_gives_its_whole_frames_at_the_known_size(shape, tmp_path):
    frames = pictures(3, shape, np.int16)
    path = write_mkt(tmp_path / "a.mkt", frames)
    path.write_bytes(path.read_bytes()[:-5000])
    recording = open_recording(path)
    assert np.array_equal([frame.pixels for frame in recording], frames[:2])
    assert (recording.fps, recording.pixel_size) == (None, None)
    assert "cut off" in recording.warnings[0]


def test_a_cut_at_any_byte_warns_and_keeps_every_whole_frame(tmp_path):
    path = write_mkt(tmp_path / "a.mkt", FRAMES)
    content = path.read_bytes()
    ends = [content.index(frame.tobytes()) + frame.nbytes for frame in FRAMES]
    for size in range(ends[0], len(content)):
        path.write_bytes(content[:size])
        recording = open_recording(path, width=8)
        assert recording.count() == sum(end <= size for end in ends)
        assert recording.warnings


def test_an_unknown_size_asks_for_the_width(tmp_path):
    path = write_mkt(tmp_path / "a.mkt", FRAMES, metadata=False)
    for width in (None, 7, 100):
        with pytest.raises(InputError, match="`width`"):
            open_recording(path, width=width)
    assert open_recording(path, width=8).shape == (6, 8)


def test_a_large_unknown_last_chunk_is_no_frame_and_hides_no_metadata(tmp_path):
    path = write_mkt(tmp_path / "a.mkt", FRAMES)
    path.write_bytes(path.read_bytes() + mkt_chunk(9, mkt_chunk(2, FRAMES[0].tobytes()) * 2000))
    recording = open_recording(path)
    assert (recording.count(), recording.fps, recording.warnings) == (4, 8, [])


@pytest.mark.parametrize("outside", [-32768, -1, 0])
def test_two_sizes_open_at_once_keep_their_shapes_and_values(outside, tmp_path):
    stacks = [pictures(2, shape, np.int16) for shape in ((6, 8), (9, 7))]
    for stack in stacks:
        stack[:, 0] = outside
    one, other = (open_recording(write_mkt(tmp_path / f"{i}.mkt", stacks[i])) for i in (0, 1))
    for first, second in zip(one, other, strict=True):
        assert np.array_equal(first.pixels, stacks[0][first.index])
        assert np.array_equal(second.pixels, stacks[1][second.index])


def test_a_payload_of_another_size_is_refused_without_quoting_metadata(tmp_path):
    path = write_mkt(tmp_path / "a.mkt", FRAMES, height=7, compression_type=SECRET)
    with pytest.raises(InputError, match="not 2 x 8 x 7") as caught:
        open_recording(path)
    assert SECRET not in str(caught.value)
    assert [chunk.kind for chunk in list_chunks(path)] == ["unknown", *["frame"] * 4, "metadata"]


def test_no_patient_data_leaves_the_reader(tmp_path):
    path = write_mkt(tmp_path / "a.mkt", FRAMES, framerate=SECRET, proflex_type=SECRET)
    recording = open_recording(path)
    assert recording.fps is None
    assert SECRET not in repr(vars(recording)) + repr(list_chunks(path))


@pytest.mark.parametrize("spoilt", [slice(-16, -12), slice(-6, -2), slice(96, 112)])
def test_a_damaged_chunk_costs_only_its_frame(spoilt, tmp_path):
    """The slices are the opener's magic, its length, and the closer."""
    content = bytearray(write_mkt(tmp_path / "a.mkt", FRAMES).read_bytes())
    start = content.index(FRAMES[1].tobytes())
    content[start + spoilt.start : start + spoilt.stop] = b"\x7f" * (spoilt.stop - spoilt.start)
    (tmp_path / "a.mkt").write_bytes(content)
    recording = open_recording(tmp_path / "a.mkt")
    assert [frame.damaged for frame in recording] == [False, True, False, False]
    assert np.array_equal(recording.frame(3).pixels, FRAMES[3]) and recording.fps == 8
