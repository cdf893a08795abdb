import math
import os
import socket
from itertools import islice
from threading import Event, Timer

import numpy as np
import pytest
from live_runs import add_images, encoded, simulated

from endosift.errors import InputError
from endosift.io import name_patterns
from endosift.live import capture, watching
from endosift.live.commentary import Commentary
from endosift.live.opening import open_source
from endosift.live.session import Session
from endosift.live.settings import LiveSettings
from endosift.live.state import LiveState
from endosift.pipeline.analyzer import Analyzer
from endosift.pipeline.settings import Settings


def opened(address, fps=None, **live):
    return open_source(str(address), Settings(fps=fps), LiveSettings(**live))


def test_a_file_is_replayed_at_its_own_pace(tmp_path):
    np.save(tmp_path / "clip.npy", simulated()[:6])
    arrivals = list(opened(tmp_path / "clip.npy", fps=20, speed=5).arrivals(Event()))
    assert np.diff([arrival.clock for arrival in arrivals]) == pytest.approx([0.01] * 5, abs=1e-6)
    assert [arrival.time for arrival in arrivals] == pytest.approx(np.arange(6) / 20)


def test_a_folder_gives_old_images_then_new_ones_in_natural_order(tmp_path):
    add_images(tmp_path, simulated()[:11])
    arrivals = opened(tmp_path, max_lag=3600).arrivals(Event())
    old = list(islice(arrivals, 11))
    for clutter in ("Thumbs.db", "._frame11.png", "frame11.png.part", "notes.txt"):
        (tmp_path / clutter).write_bytes(encoded(simulated()[0]))
    add_images(tmp_path, simulated()[11:13], first=11)
    new = list(islice(arrivals, 2))
    assert [arrival.file for arrival in old + new] == [f"frame{n}.png" for n in range(13)]
    assert [arrival.can_wait for arrival in old + new] == [True] * 11 + [False] * 2


def test_a_listing_that_misses_an_image_does_not_reorder_the_frames(tmp_path, monkeypatch):
    source = opened(tmp_path, max_lag=math.inf)
    add_images(tmp_path, simulated()[:4])
    glimpses = [[f"frame{n}.png" for n in numbers] for numbers in ([1], [0, 1, 3])]
    whole = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: glimpses.pop(0) if glimpses else whole(path))
    files = [arrival.file for arrival in islice(source.arrivals(Event()), 4)]
    assert files == [f"frame{n}.png" for n in range(4)]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_half_written_image_is_waited_for(tmp_path, suffix, share):
    content, path = encoded(simulated()[0], suffix), tmp_path / f"frame{suffix}"
    source = opened(tmp_path)
    path.write_bytes(content[: int(share * len(content))])
    Timer(0.15, path.write_bytes, [content]).start()
    np.testing.assert_array_equal(next(source.arrivals(Event())).pixels, simulated()[0])
    assert not source.warnings


def test_an_image_that_stays_broken_is_damaged_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_PATIENCE_SECONDS", 0.05)
    source = opened(tmp_path, max_lag=math.inf)
    (tmp_path / "frame0.png").write_bytes(encoded(simulated()[0])[:500])
    add_images(tmp_path, simulated()[:1], first=1)
    broken, whole = islice(source.arrivals(Event()), 2)
    assert (broken.pixels, broken.damaged, broken.file) == (None, True, "frame0.png")
    assert whole.file == "frame1.png"
    assert source.warnings[0].startswith("frame0.png: ")


def test_a_folder_that_runs_ahead_is_skipped_without_decoding(tmp_path):
    add_images(tmp_path, simulated()[:1])
    arrivals = opened(tmp_path, max_lag=1e-9).arrivals(Event())
    assert next(arrivals).file == "frame0.png"
    add_images(tmp_path, simulated()[1:6], first=1)
    assert [arrival.file for arrival in islice(arrivals, 5)] == [None] * 4 + ["frame5.png"]


def test_a_device_is_opened_by_its_format():
    source = opened("testsrc=size=64x48:rate=10:duration=0.5", format="lavfi")
    arrivals = list(source.arrivals(Event()))
    assert [arrival.pixels.shape for arrival in arrivals] == [(48, 64)] * 5
    assert [arrival.time for arrival in arrivals] == pytest.approx(np.arange(5) / 10)


def test_a_device_gets_its_options(tmp_path):
    (tmp_path / "feed").write_bytes(np.array(simulated()[:3]).tobytes())
    options = {"video_size": "128x128", "pixel_format": "gray"}
    arrivals = opened(tmp_path / "feed", format="rawvideo", options=options).arrivals(Event())
    np.testing.assert_array_equal([arrival.pixels for arrival in arrivals], simulated()[:3])


def test_a_stream_that_cannot_be_opened_is_named_without_its_password():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"^rtsp://{place}/cam: cannot be opened") as caught:
            next(opened(f"rtsp://me:secret@{place}/cam?key=secret").arrivals(Event()))
    assert "secret" not in str(caught.value)


def test_an_unknown_source_or_format_gets_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="no such file, folder or device"):
        opened(tmp_path / "nothing")
    with pytest.raises(InputError, match="`format`"):
        next(opened("0", format="nonsense").arrivals(Event()))


def test_a_server_that_stays_silent_is_reported(monkeypatch):
    monkeypatch.setattr(capture, "_ANSWER_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = opened(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/cam")
        with pytest.raises(InputError, match="sent no picture"):
            next(source.arrivals(Event()))


@pytest.mark.parametrize("name", ["mjpeg", "jpeg_pipe", "image2pipe"])
def test_a_pipe_of_pictures_takes_the_users_rate(name, tmp_path):
    (tmp_path / "feed").write_bytes(b"".join(encoded(frame, ".jpg") for frame in simulated()[:4]))
    source = opened(tmp_path / "feed", fps=12, format=name)
    times = [arrival.time for arrival in source.arrivals(Event())]
    assert (source.fps, times) == (12, pytest.approx(np.arange(4) / 12))


@pytest.mark.parametrize(("part", "followed"), [("", "Ch1"), ("#Ch2", "Ch2")])
def test_a_watched_folder_follows_one_pattern_of_names(part, followed, tmp_path):
    source = opened(f"{tmp_path}{part}", max_lag=math.inf)
    arrivals = source.arrivals(Event())
    for number in range(3):
        for name in ("Ch1_{}.png", "Ch2_{}.png", f"{followed}_{{}}_masks.png"):
            (tmp_path / name.format(number)).write_bytes(encoded(simulated()[number]))
        assert next(arrivals).file == f"{followed}_{number}.png"
    assert all("left out" in warning for warning in source.warnings) and source.warnings


def test_a_watched_folder_follows_an_acquisition_that_is_renamed(tmp_path, monkeypatch):
    monkeypatch.setattr(name_patterns, "_RUN_SECONDS", 0)
    arrivals = opened(tmp_path, max_lag=math.inf).arrivals(Event())
    for name in ("normal_1.png", "normal_2.png", "polyp_1.png", "polyp_2.png"):
        (tmp_path / name).write_bytes(encoded(simulated()[0]))
        assert next(arrivals).file == name


def test_bad_and_odd_images_cost_only_themselves_and_a_new_size_is_followed(tmp_path):
    frames = [*simulated()[:5], simulated()[5][:100], *simulated()[6:10]]
    add_images(tmp_path, frames + [np.pad(frame, 8) for frame in simulated()[10:20]])
    (tmp_path / "frame2.png").write_bytes(b"junk")
    source, state, notes, rows = opened(tmp_path), LiveState(()), [], []
    sinks = [
        lambda each: rows.extend(d.result for d in each),
        Commentary(source, state, notes.append),
    ]
    Session(Analyzer(), state, sinks).run(
        source, 1.0, lambda: len(source.files()) == 20 and bool(rows)
    )
    assert [row.frame for row in rows if row.reason == "damaged"] == [2, 5, 10, 11]
    assert "informative" in {row.quality for row in rows[12:]}
    assert "frame2.png" in notes[0] and "frame5.png: has another size" in notes[1]
    assert not any("Falling behind" in note for note in notes)
