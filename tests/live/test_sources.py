import math
import os
import socket
from itertools import islice
from threading import Event, Timer

import numpy as np
import pytest
from live_runs import add_images, encoded, simulated

from endosift.errors import InputError
from endosift.live import watching
from endosift.live.opening import open_source
from endosift.live.settings import LiveSettings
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
