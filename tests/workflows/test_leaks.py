"""Training data that is offered to a model as outside validation."""

from dataclasses import replace

import pandas as pd
import pytest
from commands import run
from films import film
from sample_files import write_mkt

import endosift
from endosift.errors import InputError


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return tmp_path_factory.mktemp("archive")


@pytest.fixture(scope="module")
def model(archive):
    """Trained on the first frames of four patients' films."""
    rows = []
    for seed, (label, grain) in enumerate([("fine", 3), ("coarse", 7)] * 2):
        path = write_mkt(archive / f"{seed}.mkt", film(30, seed=seed, grain=grain, speed=12))
        rows.append((str(path), label, f"smith {seed}", 0, 5))
    labels = pd.DataFrame(rows, columns=["path", "label", "patient", "first_frame", "last_frame"])
    endosift.train(labels, "glcm", jobs=1).save(archive / "tissue.model")
    return endosift.load_model(archive / "tissue.model")


def validate(model, path, patient="outsider", **columns):
    labels = pd.DataFrame([{"path": str(path), "label": "fine", "patient": patient, **columns}])
    return endosift.evaluate(labels, model=model, jobs=1)


@pytest.mark.parametrize("name", ["clean.mp4", "clean.tif", "images"])
def test_an_exported_training_clip_is_recognised_on_any_computer(
    archive, model, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("ENDOSIFT_HOME", str(tmp_path / "home"))
    endosift.analyze_cohort(archive / "0.mkt", tmp_path / "results", report=False, jobs=1)
    endosift.export(archive / "0.mkt", tmp_path / name, results=tmp_path / "results" / "0", jobs=1)
    with pytest.raises(InputError, match=f"trained on {name}"):
        validate(model, tmp_path / name)


def test_other_frames_of_a_training_film_are_caught_under_any_name(archive, model):
    with pytest.raises(InputError, match=r"trained on frames of 0\.mkt"):
        validate(model, archive / "0.mkt", first_frame=25, last_frame=29)


def test_a_training_patients_other_recording_stops_in_the_archive_and_warns_elsewhere(
    archive, model, tmp_path
):
    frames = film(4, seed=7, grain=3)
    (archive / "later").mkdir()
    with pytest.raises(InputError, match="other frames of patient smith 2"):
        validate(model, write_mkt(archive / "later" / "new.mkt", frames), "Smith 2")
    with pytest.warns(UserWarning, match="also called smith 2"):
        validate(model, write_mkt(tmp_path / "new.mkt", frames), "Smith 2")
    assert not validate(model, archive / "later" / "new.mkt", "jones").warnings


def test_what_cannot_be_checked_is_said_in_the_terminal_and_the_report(
    model, tmp_path, monkeypatch
):
    monkeypatch.setenv("ENDOSIFT_HOME", str(tmp_path / "another computer"))
    replace(model, signatures=model.signatures[:0]).save(tmp_path / "old.model")
    write_mkt(tmp_path / "new.mkt", film(4, seed=7, grain=3))
    (tmp_path / "t.csv").write_text("path,label,patient\nnew.mkt,fine,smith 2")
    options = ("--model", tmp_path / "old.model", "-o", tmp_path / "out")
    said = run("evaluate", "tissue", tmp_path / "t.csv", *options).stderr
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for text in (said, page):
        assert "other frames of these patients" in text and "only exact ones" in text
    assert "balanced accuracy of old.model" in page


def test_a_model_does_not_depend_on_its_patients_names(archive, model):
    labels = pd.DataFrame(
        {"path": [str(archive / f"{n}.mkt") for n in range(4)], "label": ["fine", "coarse"] * 2}
    ).assign(patient=[f"jones {n}" for n in range(4)], first_frame=0, last_frame=5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENDOSIFT_HOME", str(archive / "home"))
        endosift.train(labels, "glcm", jobs=1).save(archive / "renamed.model")
    assert (archive / "renamed.model").read_bytes() == (archive / "tissue.model").read_bytes()
    (note,) = (archive / "home" / "training").iterdir()
    assert b"jones" not in note.read_bytes()
