import numpy as np
import pytest
from fuzzing import fuzz, n_cases
from sample_files import SECRET, pictures, write_mkt, write_npy, write_tiff, write_xlsx

from endosift.errors import InputError
from endosift.io.container import load_container, save_container
from endosift.io.labels import read_labels
from endosift.io.mkt import list_chunks
from endosift.io.readers import open_recording

ROWS = [
    ["path", "label", "patient", "first_frame", "last_frame", "fold", "annotator", "pixel_size"],
    ["a.npy", "squamous", "p1", 0, 1, 0, "ab", 0.5],
    ["a.npy", "tumour", "p1", 2, 4, 0, "ab", 0.5],
    ["a.npy", "unsure", "p1", 2, 4, 0, "cd", 0.5],
]


def assert_parser_did_not_crash(error):
    """`reading` makes any exception an InputError, which would hide a slip in our own parsers."""
    if isinstance(error.__context__, (AttributeError, IndexError, MemoryError, ZeroDivisionError)):
        raise error.__context__


def load_mkt(path):
    try:
        assert all(
            chunk.end <= path.stat().st_size + 16 for chunk in list_chunks(path) if chunk.whole
        )
        recording = open_recording(path, width=4)
        assert [frame.pixels.shape for frame in recording] == [recording.shape] * recording.count()
        assert SECRET not in repr(vars(recording))
    except InputError as error:
        assert SECRET not in str(error)
        assert_parser_did_not_crash(error)
        raise


def load_labels(path):
    try:
        rows = read_labels(path)
    except InputError as error:
        assert_parser_did_not_crash(error)
        raise
    for row in rows:
        assert row.label and row.path.exists()
        assert 0 <= (row.first_frame or 0) < 5 and 0 <= (row.last_frame or 0) < 5


def load_model(path):
    container = load_container(path, "x")
    assert np.isfinite(container.array("words", np.float32, (None, 2))).all()
    assert container.array("links", np.int32, (None,)).ndim == 1
    assert container.settings(dict[str, int], "sizes") is not None and container.digest


def test_mkt(tmp_path):
    outcomes = fuzz(write_mkt(tmp_path / "a.mkt", pictures(3, (3, 4))), load_mkt, n_cases(400))
    assert outcomes["loaded"] and outcomes["refused"]


def load_stack(path):
    try:
        recording = open_recording(path, channel=1)
        assert recording.count() < 200 and len(list(recording)) == recording.count()
    except InputError as error:
        assert "memory" not in str(error)
        raise


@pytest.mark.parametrize("flavour", [{}, {"imagej": True}, {"ome": True}], ids=str)
def test_tiff(flavour, tmp_path):
    array, options = pictures(6, (5, 6)).reshape(3, 2, 5, 6), {"metadata": {"axes": "TCYX"}}
    outcomes = fuzz(
        write_tiff(tmp_path / "a.tif", array, **options | flavour), load_stack, n_cases(150)
    )
    assert outcomes["loaded"] and outcomes["refused"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_labels(name, tmp_path):
    write_npy(tmp_path / "a.npy", pictures(5))
    (tmp_path / "a.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in ROWS))
    write_xlsx(tmp_path / "a.xlsx", ROWS, merge="C2:C4")
    outcomes = fuzz(tmp_path / name, load_labels, n_cases(250))
    assert outcomes["loaded"] and outcomes["refused"]


def test_container(tmp_path):
    arrays = {"words": np.ones((3, 2), np.float32), "links": np.arange(4, dtype=np.int32)}
    save_container(tmp_path / "a.model", "x", {"sizes": {"a": 1}, "classes": ["a", "b"]}, arrays)
    outcomes = fuzz(tmp_path / "a.model", load_model, n_cases(300))
    assert outcomes["loaded"] and outcomes["refused"]


def test_a_crash_is_reported_with_its_case(tmp_path):
    (tmp_path / "a.txt").write_text("123")
    with pytest.raises(AssertionError, match="of seed 4 crashed"):
        fuzz(tmp_path / "a.txt", lambda path: int(path.read_bytes()), 50, seed=4)
