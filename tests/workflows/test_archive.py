"""An archive that grows, run after run, into one folder of results."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from commands import contents, fail, read_json, read_rows, run, succeed, write_rows
from films import film
from sample_files import write_folder, write_tiff

import endosift
from endosift.workflows.catalogue import find_results

LENGTHS = {"p1": 3, "p2": 4, "p3": 5}


def write_clip(path, n_frames):
    """A recording that its length tells from the others."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_tiff(
        path, np.array(film(n_frames, (96, 96), seed=n_frames)), photometric="minisblack"
    )


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("ENDOSIFT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for patient, n_frames in LENGTHS.items():
        write_clip(tmp_path / "x" / patient / "clip.tif", n_frames)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def analyze(*recordings, **options):
    return endosift.analyze_cohort(recordings, "out", **{"jobs": 1, "report": False} | options)


def column(folder, name):
    return {row["name"]: row[name] for row in read_rows(folder / "cohort.csv")}


def forget(tmp_path):
    """As on another computer."""
    shutil.rmtree(tmp_path / "home")


@pytest.mark.parametrize("with_notes", [True, False])
@pytest.mark.parametrize(
    ("anonymous", "names"),
    [(False, ["clip", "p1_clip", "p3_clip"]), (True, [f"recording-000{n}" for n in (1, 2, 3)])],
)
def test_each_recording_once_under_a_name_that_it_keeps(
    anonymous, names, with_notes, out, tmp_path
):
    for argument in ("x/p2", "x/p1", "x"):
        cohort = analyze(argument, anonymous_names=anonymous)
        if not with_notes:
            forget(tmp_path)
    assert [outcome.skipped for outcome in cohort.outcomes] == [True, True, False]
    assert column(out, "n_frames") == dict(zip(names, "435", strict=True))
    assert not cohort.failed and not cohort.warnings


def test_results_that_were_written_among_the_recordings(tmp_path):
    succeed("analyze", "x/p1", "-o", "x/p1")
    succeed("analyze", "x", "-o", "out", "-j", 1, "--no-report")
    assert sorted(column(tmp_path / "out", "n_frames").values()) == ["3", "4", "5"]


def test_a_folder_of_images_beside_its_own_results(tmp_path):
    write_folder(tmp_path / "y" / "images", film(2, (96, 96)))
    for _ in range(2):
        [outcome] = endosift.analyze_cohort("y", "y", stills=True, report=False).outcomes
        assert (outcome.name, outcome.error) == ("y_images", None)


def test_recordings_that_are_moved_or_swapped_keep_their_results(out, tmp_path):
    analyze("x")
    (tmp_path / "x/p1/clip.tif").rename("renamed.tif")
    (tmp_path / "x/p2/clip.tif").rename("x/p1/clip.tif")
    (tmp_path / "renamed.tif").rename("x/p2/other.tif")
    outcomes = analyze("x").outcomes
    assert [(o.name, o.skipped) for o in outcomes] == [(f"p{n}_clip", True) for n in (2, 1, 3)]
    assert column(out, "source")["p1_clip"] == "other.tif"
    assert find_results(out, [tmp_path / "x/p2/other.tif", tmp_path]) == [out / "p1_clip", None]


def test_files_that_have_not_changed_are_not_read_again(monkeypatch):
    analyze("x")
    monkeypatch.setattr("endosift.io.files.file_digest", lambda path: pytest.fail(str(path)))
    assert all(outcome.skipped for outcome in analyze("x").outcomes)


def test_a_copy_shares_the_results_or_is_marked(out):
    analyze("x/p1")
    shutil.copy("x/p1/clip.tif", "copy.tif")
    assert analyze("copy.tif").outcomes[0].name == "clip"
    assert "copy (of clip)" in analyze("copy.tif", "x/p1").warnings[0]
    assert column(out, "copy_of") == {"clip": "", "copy": "clip"}


@pytest.mark.parametrize("with_notes", [True, False])
def test_a_failure_stays_until_it_is_mended(with_notes, out, tmp_path):
    (tmp_path / "x/p1/clip.tif").write_text("not a recording")
    for arguments in (["x/p1", "x/p2"], ["x/p3"], ["x/p1"]):
        analyze(*arguments)
        if not with_notes:
            forget(tmp_path)
    assert column(out, "status") == {"p1_clip": "failed", "p2_clip": "ok", "clip": "ok"}
    assert "earlier run: p1_clip" in analyze("x/p3").warnings[0]
    assert "clip.tif" in column(out, "error")["p1_clip"]
    write_clip(tmp_path / "x/p1/clip.tif", 3)
    analyze("x/p1")
    assert column(out, "n_frames") == {"p1_clip": "3", "p2_clip": "4", "clip": "5"}


def test_rows_of_an_older_input_are_marked_and_can_be_updated(out, tmp_path):
    analyze("x/p1", "x/p2")
    write_clip(tmp_path / "x/p1/clip.tif", 6)
    printed = run("analyze", "x/p3", "-o", out).stderr
    assert "has changed since: p1_clip. Set --update" in printed
    assert "has changed since" in (out / "index.html").read_text("utf-8")
    assert "differ in input" in analyze("x").failed[0].error
    assert column(out, "outdated") == {"p1_clip": "input", "p2_clip": "", "clip": ""}
    assert [o.skipped for o in analyze("x", update=True).outcomes] == [False, True, True]
    assert column(out, "n_frames")["p1_clip"] == "6"
    assert set(column(out, "status").values()) == {"ok"}


def test_rows_of_another_model_are_marked(out):
    analyze("x/p1", triage_model=None)
    assert "other models" in analyze("x/p2").warnings[0]
    assert column(out, "status") == {"clip": "outdated", "p2_clip": "ok"}


def test_a_folder_that_the_first_release_wrote(out, tmp_path):
    analyze("x/p2")
    summary = read_json(out / "clip/summary.json")
    summary["version"], summary["models"]["triage"] = "0.0.1", "an earlier built-in"
    del summary["settings"]["window"]
    (out / "clip/summary.json").write_text(json.dumps(summary))
    write_rows(out / "cohort.csv", [{"name": "clip", "source": "", "status": "ok", "n_frames": 4}])
    forget(tmp_path)
    cohort = analyze("x")
    assert not cohort.failed and "another version" in cohort.warnings[0]
    assert column(out, "outdated") == {"clip": "version", "p1_clip": "", "p3_clip": ""}
    assert not analyze("x", update=True).warnings


def test_a_file_that_has_changed_since_the_first_release_is_no_new_recording(out, tmp_path):
    analyze("x/p1", report=True)
    shutil.rmtree(tmp_path / "home/cohorts")
    write_clip(tmp_path / "x/p1/clip.tif", 6)
    analyze("x/p1")
    assert column(out, "outdated") == {"clip": "input"}


def test_anonymous_results_are_never_redone_under_their_names(out):
    analyze("x/p1")
    before = contents(out)
    assert "another folder" in analyze("x/p1", anonymous_names=True, force=True).failed[0].error
    assert contents(out) == before


def test_columns_that_a_person_added_are_kept(out, tmp_path):
    (tmp_path / "x/p1/clip.tif").rename("007.tif")
    analyze("007.tif", "x/p2")
    lines = (out / "cohort.csv").read_text().replace("007,", "7,").replace(",", ";").splitlines()
    added = ["biopsy", "métaplasie, légère", "=B3"]
    saved = "\r\n".join(f"{cell};{line}" for cell, line in zip(added, lines, strict=True))
    (out / "cohort.csv").write_bytes(saved.encode("cp1252"))
    shutil.rmtree(out / "clip")
    analyze("007.tif", "x/p3", force=True)
    assert column(out, "biopsy") == {"007": added[1], "clip": "'=B3", "p3_clip": ""}
    assert column(out, "status")["clip"] == "missing"
    analyze("x/p2")
    assert (column(out, "status")["clip"], column(out, "biopsy")["clip"]) == ("ok", "'=B3")


@pytest.mark.parametrize("jobs", [1, 2])
def test_progress_and_cancellation(jobs, out, tmp_path):
    analyze("x/p1")
    long = np.tile(np.array(film(20, (96, 96))), (200, 1, 1))
    for name in ("a", "b"):
        write_tiff(tmp_path / f"{name}.tif", long)
    cancel, steps = threading.Event(), set()

    def progress(step, done, total):
        steps.add((step, total))
        if step in ("a", "b"):
            cancel.set()

    with pytest.raises(endosift.Cancelled):
        analyze("x/p1", "a.tif", "b.tif", jobs=jobs, progress=progress, cancel=cancel)
    assert ("Recordings", 3) in steps and steps & {("a", 4000), ("b", 4000)}
    assert column(out, "status") == {"clip": "ok"}
    assert {path.name for path in out.iterdir() if path.is_dir()} == {"clip"}


def labelled(*paths, **cells):
    rows = [{"path": path, "label": "reject", "frame": 1} | cells for path in paths]
    return write_rows(Path("labels.csv"), rows)


def corrected(cohort):
    tables = (read_rows(outcome.folder / "frames.csv") for outcome in cohort.outcomes)
    return [[row["quality"] for row in rows if row["corrected"] == "true"] for rows in tables]


def test_labels_from_another_computer_go_by_the_longest_tail():
    cohort = analyze("x", labels=labelled(r"D:\study\p1\clip.tif", r"D:\study\p9\clip.tif"))
    assert corrected(cohort) == [["noise"], [], []]
    assert r"row 3: D:\study\p9\clip.tif fits no recording" in cohort.warnings[1]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ([r"D:\study\p1\clip.tif"], "no row is of any"),
        ([r"D:\study\clip.tif"], "no row is of any"),
        ([r"D:\a\p2\clip.tif", r"D:\b\p2\clip.tif"], "both fit"),
        (["x/p2/clip.tif", "x/p2/clpi.tif"], "clpi.tif does not exist"),
    ],
)
def test_labels_that_could_be_of_another_recording(written, cause):
    assert cause in fail("analyze", "x/p2", "-o", "out", "--labels", labelled(*written))


def test_labels_never_cross_to_a_like_folder_further_up(tmp_path):
    write_clip(tmp_path / "y/p2/day1/clip.tif", 3)
    with pytest.raises(endosift.InputError, match="no row is of any"):
        analyze("y", labels=labelled("/old/p1/day1/clip.tif"))
    with pytest.raises(endosift.InputError, match="fits several"):
        analyze("x", labels=labelled("clip.tif"))


def test_a_mistyped_still_is_named(tmp_path):
    write_folder(tmp_path / "images", film(2, (96, 96)))
    table = labelled("images/frame0.png", "images/frame01.png", frame="")
    with pytest.raises(endosift.InputError, match=r"row 3: .*frame01\.png does not exist"):
        analyze("images", stills=True, labels=table)


def test_times_and_pixel_sizes_in_corrections(tmp_path):
    row = {
        "path": "x/p3/clip.tif",
        "label": "motion",
        "from": "0:01",
        "to": "0:02",
        "pixel_size": 2,
    }
    settings = endosift.Settings(fps=2, pixel_size=3)
    cohort = analyze("x/p3", labels=write_rows(tmp_path / "a.csv", [row]), settings=settings)
    rows = read_rows(cohort.outcomes[0].folder / "frames.csv")
    assert [row["frame"] for row in rows if row["corrected"] == "true"] == ["2", "3", "4"]
    assert cohort.outcomes[0].summary["pixel_size"] == 2
