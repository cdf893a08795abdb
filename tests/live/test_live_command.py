import json
import runpy
import signal
import socket
import sys
from pathlib import Path
from threading import Event
from time import perf_counter

import numpy as np
import pytest
from commands import fail, read_json, succeed
from commands import run as invoke
from films import film
from live_runs import add_images, live_process, next_rows, note_with, simulated
from sample_files import write_pages

import endosift
from endosift.io.atomic import locked
from endosift.io.tables import read_table
from endosift.live.commentary import Commentary
from endosift.live.session import Session
from endosift.live.source import Arrival, Source
from endosift.live.state import LiveState
from endosift.simulate.cohort import simulate_recording
from endosift.simulate.settings import Simulation

UNHURRIED = ("--no-page", "--max-lag", "inf", "--speed", "1000")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "clip.mpeg"
    simulate_recording(path, Simulation(n_frames=30, size=128))
    return path


def test_live_verdicts_and_tables_equal_those_of_analyze(clip, tmp_path):
    run = invoke("live", clip, "--json", "-o", tmp_path / "live", *UNHURRIED)
    assert run.exit_code == 0
    assert list(map(json.loads, run.stdout.splitlines())) == endosift.analyze(clip).rows()
    assert "Ended after 60 frames" in run.stderr
    assert invoke("analyze", clip, "-o", tmp_path / "file", "--no-report").exit_code == 0
    for table in ("clip/frames.csv", "clip/segments.csv"):
        assert (tmp_path / "live" / table).read_text() == (tmp_path / "file" / table).read_text()
    assert (tmp_path / "live/clip/report.html").exists()
    again = invoke("live", clip, "-o", tmp_path / "live", *UNHURRIED)
    assert (again.exit_code, again.stdout) == (1, "")
    assert "--force" in again.stderr


def test_a_source_that_outruns_the_analysis_has_frames_dropped_and_says_so():
    class Flood(Source):
        warnings = ()

        def arrivals(self, stop):
            for number in range(3000):
                yield Arrival(simulated()[number % 40], perf_counter() - 10, number / 10)

    source, state, results, notes = Flood(), LiveState([]), [], []
    sinks = [lambda deliveries: results.extend(each.result for each in deliveries)]
    sinks.append(Commentary(source, state, notes.append))
    Session(endosift.Analyzer(), state, sinks).run(source, 1.0, lambda: False)
    assert [result.frame for result in results] == list(range(3000))
    assert [result.time for result in results] == pytest.approx(np.arange(3000) / 10)
    assert state.counts["dropped"] > 0
    assert results[-1].quality != "dropped"
    assert any(note.startswith("Falling behind") for note in notes)


def test_frames_are_not_neighbours_across_a_stall():
    frames, resumed = film(40), Event()

    class TwoSites(Source):
        def arrivals(self, stop):
            for number, pixels in enumerate(frames):
                if number == 36:
                    resumed.wait(60)
                yield Arrival(pixels, perf_counter(), can_wait=True)

    state, delivered = LiveState([]), []

    def sink(deliveries):
        delivered.extend(deliveries)
        if len(delivered) == 35 and state.status == "stalled":
            resumed.set()

    Session(endosift.Analyzer(), state, [sink]).run(TwoSites(), 60, lambda: False)
    assert [each.frame.before is None for each in delivered[34:38]] == [False, False, True, False]


def test_a_failure_leaves_the_frames_before_it_in_complete_tables(tmp_path):
    feed = write_pages(tmp_path / "feed.tif", [*simulated()[:35], simulated()[0][:100]])
    run = invoke("live", feed, "-o", tmp_path / "out", "--speed", 1000, *UNHURRIED)
    assert run.exit_code == 1
    assert "size changes" in run.stderr
    assert len(list(read_table(tmp_path / "out/feed/frames.csv"))) == 35


def test_results_never_take_the_place_of_the_watched_folder(tmp_path):
    (tmp_path / "feed").mkdir()
    run = invoke("live", tmp_path / "feed", "-o", tmp_path, "--force", *UNHURRIED)
    assert run.exit_code == 1
    assert "would replace the source" in run.stderr


def test_a_folder_that_another_run_is_writing_is_refused_at_the_start(clip, tmp_path):
    with locked(tmp_path):
        assert "another endosift run" in fail("live", clip, "-o", tmp_path, *UNHURRIED)


@pytest.mark.parametrize(
    "option", [("--max-lag", "0"), ("--speed", "nan"), ("--input-option", "x")]
)
def test_wrong_usage_exits_with_2(clip, option):
    assert invoke("live", clip, *option).exit_code == 2


@posix_only
def test_a_stall_is_announced_and_ctrl_c_leaves_complete_tables(tmp_path):
    (tmp_path / "feed").mkdir()
    with live_process(tmp_path / "feed", "--json", "-o", tmp_path / "out", *UNHURRIED) as process:
        note_with(process, "Ready")
        add_images(tmp_path / "feed", simulated())
        frames = endosift.open(tmp_path / "feed")
        expected = [result.row() for result, _ in endosift.Analyzer().run(frames)]
        held_back = max(row["frame"] for row in expected if row["repeat_of"] is None)
        rows = next_rows(process, held_back)
        note_with(process, "Stalled")
        process.send_signal(signal.SIGINT)
        rows += next_rows(process, 40 - held_back)
        assert process.wait() == 0
    assert rows == expected
    assert len(list(read_table(tmp_path / "out/feed/frames.csv"))) == 40
    assert read_json(tmp_path / "out/feed/summary.json")["n_frames"] == 40
    succeed("export", tmp_path / "feed", "--results", tmp_path / "out/feed", "-o", tmp_path / "a")


@posix_only
def test_ctrl_c_ends_a_run_whose_stream_has_gone_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as camera:
        address = f"tcp://127.0.0.1:{camera.getsockname()[1]}"
        raw = ["--input-option", "video_size=128x128", "--input-option", "pixel_format=gray"]
        with live_process(
            address, "--format", "rawvideo", *raw, "-o", tmp_path, *UNHURRIED
        ) as process:
            note_with(process, "Ready")
            with camera.accept()[0] as connection:
                connection.sendall(np.array(simulated()).tobytes())
                process.stdout.readline()
                note_with(process, "Stalled")
                process.send_signal(signal.SIGINT)
                assert process.wait() == 0
    assert len(list(read_table(tmp_path / "live/frames.csv"))) >= 32


@posix_only
def test_a_reader_that_goes_away_ends_the_run_with_its_tables(clip, tmp_path):
    with live_process(clip, "--json", "-o", tmp_path, "--no-report", *UNHURRIED) as process:
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 0
    assert len(list(read_table(tmp_path / "clip/frames.csv"))) >= 32


def test_the_example_gives_every_frame_a_verdict(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/acquisition_loop.py")["main"]()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 60
    assert [n for n, line in enumerate(lines) if line.endswith("dropped")] == [40, 41]
