"""A report's label table names its recording without any folder, and still finds it."""

import shutil

import numpy as np
import pytest
from commands import fail, read_json, read_rows, succeed, write_rows
from films import film
from sample_files import write_folder, write_tiff

from endosift.errors import InputError
from endosift.io.labels import read_labels


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("ENDOSIFT_HOME", str(tmp_path / "home"))
    for name in ("downloads", "p1", "p2"):
        (tmp_path / name).mkdir()


@pytest.fixture
def clips(tmp_path):
    """Two patients' recordings of one name."""
    return [write_tiff(tmp_path / f"p{n}/clip.tif", np.array(film(5, seed=n))) for n in (1, 2)]


def downloaded(recording, *options, **cells):
    """Analyse a recording, and write the table that its report would give."""
    top = recording.parents[1]
    results = top / f"results-{recording.parent.name}"
    succeed("analyze", recording, "-o", results, *options)
    [summary] = map(read_json, results.glob("*/summary.json"))
    row = {"path": recording.name, "label": "motion", "first_frame": 1, "last_frame": 1}
    row |= {"input_digest": summary["input_digest"]} | cells
    return write_rows(top / "downloads" / f"{recording.parent.name}.csv", [row])


def paths(*tables):
    return [row.path for row in read_labels(*tables)]


def corrected_frames(results):
    rows = read_rows(results / "frames.csv")
    return [int(row["frame"]) for row in rows if row["corrected"] == "true"]


def test_recordings_of_one_name_are_told_apart(clips):
    assert paths(*map(downloaded, clips)) == clips


def test_an_anonymous_recording_is_found(clips):
    assert paths(downloaded(clips[0], "--anonymous-names", path="recording-0001")) == clips[:1]


def test_a_still_is_found_in_a_folder_that_has_since_changed(tmp_path):
    first, second, _ = sorted(write_folder(tmp_path / "p1/images", film(3)).iterdir())
    cells = {"path": f"images/{second.name}", "first_frame": "", "last_frame": ""}
    table = downloaded(first.parent, "--stills", **cells)
    first.unlink()
    assert paths(table) == [second]


def test_a_moved_recording_is_found_beside_its_table_or_once_analysed_again(clips, tmp_path):
    table = downloaded(clips[0])
    moved = clips[0].parent.rename(tmp_path / "moved") / "clip.tif"
    with pytest.raises(InputError, match=r"row 2: .* run `endosift analyze` .* beside it"):
        paths(table)
    assert paths(shutil.copy(table, moved.parent)) == [moved]
    assert "already done" in succeed("analyze", moved, "-o", tmp_path / "results-p1")
    assert paths(table) == [moved]


def test_labels_never_reach_another_recording(clips, tmp_path):
    table = downloaded(clips[0])
    assert "no row is of any" in fail("analyze", clips[1], "-o", tmp_path / "a", "--labels", table)
    shutil.copy(clips[1], clips[0])
    for command in (("analyze", clips[0], "--labels"), ("train", "triage")):
        assert "not the recording that was labelled" in fail(*command, table, "-o", tmp_path / "a")


def test_a_path_that_was_typed_is_never_redirected(clips):
    with pytest.raises(InputError, match="not the recording that was labelled"):
        paths(downloaded(clips[0], path="../p2/clip.tif"))


def test_corrections_find_a_copy_of_the_recording(clips, tmp_path):
    table = downloaded(clips[0])
    copy = shutil.copytree(clips[0].parent, tmp_path / "copy") / "clip.tif"
    succeed("analyze", copy, clips[1], "-o", tmp_path / "out", "--labels", table, "-j", 1)
    assert corrected_frames(tmp_path / "out/copy_clip") == [1]
    assert corrected_frames(tmp_path / "out/p2_clip") == []


def test_a_home_that_cannot_be_written_costs_only_the_note(clips, tmp_path):
    (tmp_path / "home").touch()
    table = downloaded(clips[0])
    succeed("analyze", *clips, "-o", tmp_path / "out", "--labels", table, "-j", 1)
    assert corrected_frames(tmp_path / "out/p1_clip") == [1]
