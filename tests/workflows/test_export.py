import threading

import numpy as np
import pytest
import tifffile
from commands import contents, read_rows, run, succeed
from films import film
from PIL import Image
from sample_files import write_tiff

import endosift
from endosift.io.discovery import find_recordings

STILLS = ["im_3_45.png", "left side.jpg", "z.tif"]
MIDDLE = np.s_[..., 30:66, 30:66]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two films of one name and a folder of stills, with their results."""
    top = tmp_path_factory.mktemp("study")
    for name in ("p1", "p2", "stills"):
        (top / "archive" / name).mkdir(parents=True)
    for n in (1, 2):
        write_tiff(top / f"archive/p{n}/clip.tif", np.array(film(4 + n, (96, 96), seed=n)))
    for name, picture in zip(STILLS, film(3, (96, 96), grain=2), strict=True):
        Image.fromarray(picture).save(top / "archive/stills" / name)
    analyze = endosift.analyze_cohort
    options = {"triage_model": None, "report": False, "jobs": 1}
    analyze(top / "archive/p*", top / "results", **options)
    analyze(top / "archive/stills", top / "results", stills=True, **options)
    return top


@pytest.mark.parametrize("named", [True, False])
def test_a_cohort_with_stills_that_keep_their_names(named, study, tmp_path):
    recordings = study / "archive" if named else None
    done = endosift.export(recordings, tmp_path / "clean", results=study / "results", jobs=1)
    assert {path.name: count for path, count in done.counts.items()} == {
        "p1_clip.tif": 5,
        "p2_clip.tif": 6,
        "stills": 3,
    }
    assert set(contents(tmp_path / "clean/stills")) == {"im_3_45.png", "left side.png", "z.tif"}
    written, original = (
        tifffile.imread(path)
        for path in (tmp_path / "clean/p2_clip.tif", study / "archive/p2/clip.tif")
    )
    assert np.array_equal(written[MIDDLE], original[MIDDLE])


def test_a_stack_of_stills_has_their_names_as_slice_labels(study, tmp_path):
    endosift.export(study / "archive/stills", tmp_path / "a.tif", results=study / "results")
    with tifffile.TiffFile(tmp_path / "a.tif") as stack:
        assert stack.imagej_metadata["Labels"] == STILLS


def test_anonymous_stills_stay_so(study, tmp_path):
    stills = study / "archive/stills"
    succeed("analyze", stills, "-o", tmp_path, "--stills", "--anonymous-names", "--no-report")
    succeed("export", stills, "--results", tmp_path, "-o", tmp_path / "clean")
    assert all(name.startswith("recording-0001/frame_") for name in contents(tmp_path / "clean"))


def test_a_recording_without_results_is_named_and_the_others_are_written(study, tmp_path):
    new = write_tiff(tmp_path / "new.tif", np.array(film(7, (96, 96))))
    options = ("--results", study / "results", "-o", tmp_path / "clean", "--format", "mp4")
    result = run("export", study / "archive/p1", new, *options)
    assert result.exit_code == 1 and "new.tif: has no results" in result.stderr
    assert list(contents(tmp_path / "clean")) == ["p1_clip.mp4"]


def test_a_recording_without_the_class_is_only_a_warning(study, tmp_path):
    import pandas

    labels = pandas.DataFrame({"path": [study / "archive/p1/clip.tif"], "label": ["high-grade"]})
    done = endosift.export(
        None, tmp_path / "a", results=study / "results", keep="High grade", labels=labels, jobs=1
    )
    assert (done.n_frames, len(done.warnings), done.errors) == (5, 2, [])


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [("a.tif", {}, "several recordings"), ("a", {"keep": "x"}, "no frame is 'x'")],
)
def test_what_cannot_be_exported_leaves_nothing(name, options, cause, study, tmp_path):
    with pytest.raises(endosift.InputError, match=cause):
        endosift.export(None, tmp_path / name, results=study / "results", jobs=1, **options)
    assert not list(tmp_path.iterdir())


def test_a_cancelled_export_leaves_nothing(study, tmp_path):
    cancel = threading.Event()
    hooks = {"progress": lambda step, *_: step == "p2_clip" and cancel.set(), "cancel": cancel}
    with pytest.raises(endosift.Cancelled):
        endosift.export(None, tmp_path / "a", results=study / "results", jobs=1, **hooks)
    assert not list(tmp_path.iterdir())


def test_exports_among_the_recordings_are_not_analysed_again(tmp_path):
    archive, results = tmp_path / "archive", tmp_path / "results"
    archive.mkdir()
    clip = write_tiff(archive / "clip.tif", np.array(film(5, (96, 96), grain=2)))
    succeed("analyze", archive, "-o", results, "--no-report")
    for name in ("clean.tif", "clean.mp4", "images"):
        endosift.export(clip, archive / name, results=results / "clip")
    endosift.export(archive, archive / "all", results=results)
    succeed("analyze", archive, "-o", results, "--no-report")
    assert [row["name"] for row in read_rows(results / "cohort.csv")] == ["clip"]
    for name in ("clean.tif", "images", "all"):
        assert len(find_recordings([archive / name])) == 1
