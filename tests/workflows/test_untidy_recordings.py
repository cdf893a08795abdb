"""Channels, series, damage and odd names, through the commands and the Python interface."""

import shutil
import socket
import subprocess
import sys

import click
import numpy as np
import pytest
from commands import absolute_rows, fail, read_json, read_rows, run, succeed, write_rows
from live_runs import simulated
from PIL import Image
from sample_files import read, write_folder, write_tiff, write_video

import endosift
from endosift.cli import main
from endosift.errors import InputError
from endosift.pipeline import tasks

QUICKLY = ("--no-report", "--jobs", 1)


@pytest.fixture(scope="module")
def film():
    return np.array(simulated())


def verdicts(source, **settings):
    results = endosift.analyze(source, settings=endosift.Settings(**settings))
    return [(result.quality, result.reason, result.repeat_of) for result in results]


def test_a_channel_is_chosen_wherever_a_recording_is_read(film, tmp_path):
    stack = np.stack([np.zeros_like(film), film], axis=1)
    path, out = write_tiff(tmp_path / "a.tif", stack, metadata={"axes": "TCYX"}), tmp_path / "out"
    assert "axis C). Set --channel" in fail("analyze", path, "-o", out, *QUICKLY)
    assert verdicts(path, channel=1) == verdicts(film)
    assert f"{len(film)} of" in succeed("info", path, "--channel", 1)
    lines = succeed(
        "live", path, "--channel", 1, "--no-page", "--json", "--speed", 1e3, "--max-lag", "inf"
    )
    assert lines.count("\n") == len(film) and "informative" in lines
    succeed("analyze", path, "-o", out, "--channel", 1, *QUICKLY)
    succeed("export", path, "--results", out / "a", "-o", tmp_path / "kept.tif")
    assert read(tmp_path / "kept.tif").any()


def test_each_pattern_of_names_is_analysed_labelled_and_exported_apart(film, tmp_path):
    folder, out = tmp_path / "p1", tmp_path / "out"
    folder.mkdir()
    for number, frame in enumerate(film):
        Image.fromarray(frame).save(folder / f"Ch1_{number:06}.tif")
        Image.fromarray(frame[::-1]).save(folder / f"Ch2_{number:06}.tif")
    row = {"path": "p1#Ch2", "label": "noise", "first_frame": 0, "last_frame": 9}
    succeed(
        "analyze", folder, "-o", out, "--labels", write_rows(tmp_path / "l.csv", [row]), *QUICKLY
    )
    rows = {row["name"]: row for row in read_rows(out / "cohort.csv")}
    assert {name: int(row["n_frames"]) for name, row in rows.items()} == {
        "p1_Ch1": 40,
        "p1_Ch2": 40,
    }
    corrected = [read_rows(out / name / "frames.csv")[0]["corrected"] for name in rows]
    assert corrected == ["false", "true"]
    succeed("export", tmp_path / "p1#Ch2", "--results", out / "p1_Ch2", "-o", tmp_path / "a.tif")


def test_a_bad_image_is_a_row_a_break_and_a_warning(film, tmp_path):
    folder, out = write_folder(tmp_path / "p1", film), tmp_path / "out"
    (folder / "frame20.png").write_bytes((folder / "frame20.png").read_bytes()[:300])
    assert "frame20.png is damaged" in run("analyze", folder, "-o", out).stderr
    rows = read_rows(out / "p1" / "frames.csv")
    assert [row["file"] for row in rows if row["reason"] == "damaged"] == ["frame20.png"]
    assert (len(rows), rows[20]["quality"], rows[21]["repeat_of"]) == (40, "noise", "")
    assert "frame20.png" in read_json(out / "p1" / "summary.json")["warnings"][0]
    succeed("export", folder, "--results", out / "p1", "-o", tmp_path / "kept")
    assert all(frame.any() for frame in read(tmp_path / "kept"))
    table = tmp_path / "features.csv"
    assert "damaged" in run("features", folder, "--descriptor", "entropy", "-o", table).stderr
    assert [n for n, row in enumerate(read_rows(table)) if not row["entropy"]] == [20]


@pytest.mark.parametrize("task", ["tissue", "triage"])
def test_training_goes_on_without_damaged_frames_and_says_so(task, cohort, tmp_path):
    rows = absolute_rows(cohort / f"{task}.csv")
    first = rows[0]["path"]
    folder = write_folder(tmp_path / "film", read(first))
    (folder / "frame3.png").write_bytes(b"")
    rows = [row | {"path": str(folder)} if row["path"] == first else row for row in rows]
    for name, size in (("cut.png", 300), ("empty.png", 0)):
        (tmp_path / name).write_bytes((folder / "frame0.png").read_bytes()[:size])
        rows.append(rows[0] | {"path": name, "first_frame": "", "last_frame": ""})
    table = write_rows(tmp_path / "labels.csv", rows)
    result = run("train", task, table, "-o", tmp_path / "model", "--jobs", 1)
    assert result.exit_code == 0, result.output
    assert all(name in result.stderr for name in ("frame3.png", "cut.png", "empty.png"))


@pytest.mark.filterwarnings("ignore:.*below zero")
def test_an_offset_below_zero_changes_no_verdict(film, tmp_path):
    deep = film.astype(np.int16) * 16
    assert verdicts(write_tiff(tmp_path / "a.tif", deep - 20000)) == verdicts(deep)
    assert verdicts(deep - 20000) == verdicts(deep)


def test_an_interlaced_capture_has_as_many_distinct_frames_as_a_progressive_one(film, tmp_path):
    distinct = film[[result.repeat_of is None for result in endosift.analyze(film)]]
    fields = np.arange(2 * (len(distinct) * 25 // 12)) * 12 // 50
    progressive = distinct[fields[::2]]
    woven = progressive.copy()
    woven[:, 1::2] = distinct[fields[1::2], 1::2]
    counts = [
        sum(
            repeat is None
            for _, _, repeat in verdicts(write_video(path, frames, "mpeg2video", "yuv420p", 25))
        )
        for path, frames in ((tmp_path / "p.mpg", progressive), (tmp_path / "i.mpg", woven))
    ]
    assert counts[1] == counts[0] > 0.9 * len(distinct)


def test_a_name_with_an_escape_sequence_is_printed_as_text(film, tmp_path):
    try:
        path = write_tiff(tmp_path / "a\x1b]0;title\x07.tif", film[:2])
    except OSError:
        pytest.skip("this file system allows no such name")
    shutil.copy(path, tmp_path / "b\x1b]0;title\x07.seq")
    shown = run("info", tmp_path).output + run("info", f"{path}x").output
    assert shown.count(r"\x1b]0;title\x07") == 3 and "\x1b" not in shown


def test_click_is_told_not_to_expand_arguments_on_windows(monkeypatch):
    monkeypatch.setattr(click.Command, "main", lambda self, **options: options)
    assert main() == {"windows_expand_args": False}


@pytest.mark.extras
def test_a_cluster_that_cannot_work_is_reported(monkeypatch):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [sys.executable, "-m", "dask", "scheduler", "--host", "127.0.0.1", f"--port={port}"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    workers = tasks.Workers(scheduler=f"tcp://127.0.0.1:{port}")
    monkeypatch.setattr(tasks, "_CLUSTER_SECONDS", 1.5)
    try:
        Client(workers.scheduler, timeout=120).close()
        with pytest.raises(InputError, match="no worker"):
            list(workers.run(abs, [0]))
        with pytest.raises(InputError, match="stopped answering"):
            list(workers.run(abs, [0], on_wait=scheduler.kill))
    finally:
        scheduler.kill()
        scheduler.wait()
