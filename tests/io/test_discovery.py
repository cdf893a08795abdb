from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import pictures, write_dicom, write_folder, write_mkt, write_tiff

from endosift.errors import InputError
from endosift.io.discovery import find_recordings
from endosift.io.names import unique_names

EVERYTHING = ["a/broken.tif", "a/clip2.mkt", "a/clip10.TIF", "b [1]", "b [1]/IM0001", "b [1]/s.tif"]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("b [1]", "a/.hidden", "out/x/frames", "old", "__MACOSX"):
        write_folder(tmp_path / folder, pictures(2))
    write_mkt(tmp_path / "a/clip2.mkt", pictures(2))
    write_tiff(tmp_path / "a/clip10.TIF", pictures(2))
    write_tiff(tmp_path / "b [1]/s.tif", pictures(2))
    write_dicom(tmp_path / "b [1]/IM0001", pictures(2))
    others = "a/broken.tif a/._clip2.mkt a/Thumbs.db a/labels.csv a/LICENSE out/x/summary.json"
    for name in [*others.split(), "out/x/frames.csv", "old/.endosift-export"]:
        (tmp_path / name).write_text("text")
    return tmp_path


def found(*arguments):
    return [path.as_posix() for path in find_recordings(arguments)]


@pytest.mark.parametrize(
    "arguments", [["."], ["*"], ["a", "b [1]", "out/x"], ["**"], ["a", ".", "a"]]
)
def test_every_recording_is_found_once(arguments, archive):
    assert found(*arguments) == EVERYTHING


def test_globs(archive):
    assert found("**/*.mkt", "b [1]/*.tif") == ["a/clip2.mkt", "b [1]/s.tif"]
    assert found(archive / "a" / "clip?.*") == [(archive / "a/clip2.mkt").as_posix()]
    assert found("**/*.png") == ["b [1]"]


def test_what_a_shell_expands_is_sifted_too(archive):
    assert found("a/clip2.mkt", "a/labels.csv", "a/Thumbs.db") == ["a/clip2.mkt"]
    assert found("b [1]/frame0.png", "b [1]/frame1.png") == ["b [1]"]
    assert found("b [1]/frame0.png") == ["b [1]/frame0.png"]


def test_results_written_among_the_recordings_do_not_hide_them(archive):
    (archive / "a/cohort.csv").touch()
    (archive / "a/index.html").touch()
    assert found("a", "b [1]") == EVERYTHING


def test_links_neither_loop_nor_repeat(archive):
    try:
        (archive / "a/loop").symlink_to(archive / "a")
        (archive / "a/self").symlink_to(archive / "a/self")
        (archive / "b [1]/link.mkt").symlink_to(archive / "a/clip2.mkt")
    except OSError:
        pytest.skip("links cannot be made here")
    assert found(".") == EVERYTHING


def test_a_missing_argument_is_listed_unless_there_is_nothing_else(archive):
    assert found("gone.mkt", "a/clip2.mkt") == ["gone.mkt", "a/clip2.mkt"]
    for argument in ("gone.mkt", "*.avi", "out"):
        with pytest.raises(InputError, match="Check the path"):
            found(argument)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("p1/a.mkt p2/A.mkt p2/b.mkt", "p1_a p2_A b"),
        ("x/day/a.mkt y/day/a.mkt", "x_day_a y_day_a"),
        ("p/a.mkt p/a.mpeg", "a_mkt a_mpeg"),
        ("p/a.mkt q/a.mkt p_a.mkt", "p_a-2 q_a p_a"),
        ("CON.mkt cohort.csv.mkt a?b..mkt 录像.mkt", "_CON _cohort.csv a_b 录像"),
    ],
)
def test_names(paths, names):
    assert unique_names(paths.split()) == names.split()


@given(st.lists(st.lists(st.text("aA_-2. :é", min_size=1, max_size=3), min_size=1, max_size=3)))
def test_names_are_always_distinct_and_valid(parts):
    names = unique_names([Path("/top", *path) for path in parts])
    assert len({name.casefold() for name in names}) == len(parts)
    assert all(name and name == name.strip(" .") and ":" not in name for name in names)
