import os
import threading

import cv2
import numpy as np
import pytest
from commands import contents, read_rows, succeed, write_rows
from hypothesis import given
from hypothesis import strategies as st
from studies import add_stills, copy_of

import endosift
from endosift.errors import InputError
from endosift.io.discovery import find_recordings
from endosift.io.labels import read_labels
from endosift.workflows.study import labels, training
from endosift.workflows.study.exports import Order, export_study
from endosift.workflows.study.labels import Edit, Run, save_edits, saved_labels
from endosift.workflows.study.pictures import frame_reader
from endosift.workflows.study.results import analysed, analyze_study
from endosift.workflows.study.spreadsheets import load_spreadsheet
from endosift.workflows.study.study import Study


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def study_of(folder, *names):
    """A study of tiny recordings. A name that ends in .png is an image of its folder."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frames = np.random.default_rng(number).integers(255, size=(40, 8, 8), dtype=np.uint8)
        cv2.imwrite(folder / name, frames[0]) if name.endswith(".png") else np.save(
            folder / name, frames
        )
    return Study(folder)


def entry(study, name):
    return next(each for each in study.entries.values() if each.name == name)


def details(study, *columns):
    return {e.name: tuple(study.details_of(e)[c] for c in columns) for e in study.entries.values()}


def load(study, tmp_path, text, **options):
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
    return load_spreadsheet(study, tmp_path / "sheet.csv", **options)


@given(
    st.lists(
        st.tuples(st.integers(0, 39), st.integers(0, 39), st.sampled_from(["a", "noise", None])),
        min_size=1,
        max_size=8,
    )
)
def test_the_table_holds_the_last_label_of_every_frame(tmp_path_factory, edits):
    study, expected = study_of(tmp_path_factory.mktemp("study"), "clip.npy"), {}
    for *ends, label in edits:
        save_edits(study, [(entry(study, "clip.npy"), Edit([Run(*sorted(ends), label)]))])
        expected |= dict.fromkeys(range(min(ends), max(ends) + 1), label)
    rows = read_rows(study.labels.path)
    spans = [(range(int(r["first_frame"]), int(r["last_frame"]) + 1), r["label"]) for r in rows]
    written = [(frame, label) for frames, label in spans for frame in frames]
    assert written == sorted(item for item in expected.items() if item[1])
    assert len(rows) == sum(bool(x) and expected.get(n - 1) != x for n, x in expected.items())


def test_two_programs_on_one_study_lose_no_label(tmp_path):
    def label(frames):
        own = Study(tmp_path)
        for frame in frames:
            save_edits(own, [(entry(own, "clip.npy"), Edit([Run(frame, frame, f"c{frame}")]))])

    study = study_of(tmp_path, "clip.npy")
    threads = [threading.Thread(target=label, args=(range(n, 20, 2),)) for n in (0, 1)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert [row.first_frame for row in read_labels(study.labels.path)] == list(range(20))


def test_what_was_typed_into_the_tables_elsewhere_is_kept(tmp_path):
    study = study_of(tmp_path, "a.npy", "b.npy")
    study.folder.mkdir()
    study.labels.path.write_text(
        "path;label;first_frame;last_frame;note site;annotator\n"
        "..\\a.npy;Tumour;0;9;antrum;\n../a.npy;noise;0;9;;ab\n../gone.npy;tumour;0;1;x;\n"
    )
    study.details.path.write_text("path,diagnosis,note age\n../b.npy,Polyp,61\n")
    save_edits(study, [(entry(study, "a.npy"), Edit([Run(4, 5, "motion")]))])
    study.describe({entry(study, name): {"patient": "=p1"} for name in ("a.npy", "b.npy")})
    found = [(r["label"], r["last_frame"], r["note site"]) for r in read_rows(study.labels.path)]
    assert found == [
        *[("noise", "9", ""), ("Tumour", "3", "antrum"), ("motion", "5", "")],
        *[("Tumour", "9", "antrum"), ("tumour", "1", "x")],
    ]
    assert [row["patient"] for row in read_rows(study.labels.path)] == ["'=p1"] * 4 + [""]
    assert read_rows(study.details.path)[0]["note age"] == "61"
    assert saved_labels(study, entry(study, "a.npy"), "AB", "").runs == [Run(0, 9, "noise")]


def test_a_table_that_is_not_understood_is_not_written_over(tmp_path):
    study = study_of(tmp_path, "a.npy")
    study.folder.mkdir()
    study.labels.path.write_text(text := "path,label,start_time,end_time\n../a.npy,x,1,2\n")
    with pytest.raises(InputError, match="load it as a spreadsheet"):
        save_edits(study, [(entry(study, "a.npy"), Edit([Run(0, 0, "noise")]))])
    assert study.labels.path.read_text() == text


def test_classes_keep_their_keys_and_name_tissues(tmp_path):
    study = study_of(tmp_path, "a.npy")
    for name in ("First", "second", "high-grade", "High grade"):
        labels.add_class(study, name)
    study.describe({entry(study, "a.npy"): {"diagnosis": "Polyp"}})
    labels.remove_class(study, "first")
    assert labels.class_slots(study) == [None, "second", "high-grade", "polyp"]
    with pytest.raises(InputError, match="uses it"):
        labels.remove_class(study, "polyp")
    for name in ("artefact", "nosie", " "):
        with pytest.raises(InputError, match="does not name a tissue"):
            labels.add_class(study, name)


def test_a_spreadsheet_names_recordings_as_people_do(tmp_path):
    study = study_of(tmp_path / "study", "p1/clip.npy", "p2/clip.npy", "p3/other.npy")
    assert [each.suggested_patient for each in study.entries.values()] == ["p1", "p2", "p3"]
    rows = "D:\\old\\P1\\clip.npy;A;polyp\nOTHER;C;\nclip.npy;X;x\nD:\\p9\\clip.npy;Y;y\n"
    loaded = load(study, tmp_path, f"Our study\nVideo;Patient code;Diagnosis\n{rows}")
    assert list(details(study, "patient", "diagnosis").values()) == [
        ("A", "polyp"),
        ("", ""),
        ("C", ""),
    ]
    assert "2 rows left out" in loaded.warnings[0]
    by_patient = "patient,histology\na,tumour\np2,normal\nc,normal\n"
    assert load(study, tmp_path, by_patient).n_kept == 1
    assert list(details(study, "diagnosis").values()) == [("polyp",), ("normal",), ("normal",)]
    load(study, tmp_path, by_patient, replace=True)
    assert details(study, "diagnosis")["p1/clip.npy"] == ("tumour",)
    with pytest.raises(InputError, match="both 'a' and 'b'"):
        load(study, tmp_path, "file,class\nother,a\nother.npy,b\n")


def test_images_at_the_top_of_a_study_are_one_more_recording(tmp_path):
    study = study_of(tmp_path / "study", "stray.png", "p1/a.npy", "p2.npy")
    found = {each.name: each.suggested_patient for each in study.entries.values()}
    assert found == {"study": "study", "p1/a.npy": "p1", "p2.npy": "p2"}


def test_a_damaged_model_counts_as_none(tmp_path):
    study = study_of(tmp_path, "a.npy")
    study.folder.mkdir()
    study.model_file.write_bytes(b"cut off")
    assert analysed(study)[0].state == "new"
    assert "tissue.model" in study.model_error


def test_a_spreadsheet_of_frames_and_images_spares_the_labels_given_here(tmp_path):
    study = study_of(tmp_path / "study", "clip.npy", "stills/im1.png", "stills/im2.png")
    clip, stills = entry(study, "clip.npy"), entry(study, "stills")
    save_edits(study, [(clip, Edit([Run(2, 2, "noise")]))])
    rows = "clip.npy,a,p1,0,4\nclip.npy,b,p1,,\nstills/im1.png,a,p2,,\nstills/im2.png,b,p3,,\n"
    loaded = load(study, tmp_path, f"path,label,patient,from,to\n{rows}")
    assert (loaded.n_labels, loaded.n_kept) == (6, 1)
    assert details(study, "patient", "diagnosis") == {"clip.npy": ("p1", "b"), "stills": ("", "")}
    assert sorted(saved_labels(study, clip, "", "").runs) == [
        Run(0, 1, "a"),
        Run(2, 2, "noise"),
        Run(3, 4, "a"),
    ]
    study.describe({stills: {"patient": "one"}})
    for label in (None, "c"):
        save_edits(study, [(stills, Edit([Run(0, 0, label)], files={0: "im1.png"}, stills=True))])
    images = [(r.path.name, r.label, r.patient) for r in read_labels(study.labels.path)][-2:]
    assert images == [("im1.png", "c", "p2"), ("im2.png", "b", "p3")]


def test_the_work_on_a_read_only_folder_is_kept_at_home(tmp_path, monkeypatch):
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path / "home")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        study = study_of(tmp_path / "archive", "a.npy")
    save_edits(study, [(entry(study, "a.npy"), Edit([Run(0, 3, "polyp")]))])
    assert [path.name for path in study.source.iterdir()] == ["a.npy"]
    assert read_labels(Study(study.source).labels.path)[0].path == study.source / "a.npy"


def test_the_commands_and_a_study_carry_on_from_each_other(cohort, tmp_path):
    truths = copy_of(cohort, tmp_path / "study")
    before, study = contents(tmp_path / "study"), Study(tmp_path / "study")
    with pytest.raises(InputError, match="needs two tissue classes"):
        training.train_study(study)
    study.describe({entry(study, n): {"diagnosis": row["label"]} for n, row in truths.items()})
    with pytest.raises(InputError, match=r"Enter a patient code for patient-01\.mpeg"):
        training.train_study(study)
    study.describe({entry(study, n): {"patient": row["patient"]} for n, row in truths.items()})
    first, wrong = entry(study, "patient-01.mpeg"), truths["patient-02.mpeg"]["label"]
    kept = [frame.result.frame for frame in endosift.frames(first.path)]
    save_edits(study, [(first, Edit([Run(kept[3], kept[3] + 1, wrong)]))])
    training.train_study(study)
    mistake = training.last_record(study).wrong_frames[0]
    assert (mistake.recording, mistake.frame, mistake.label) == (first.key, kept[3], wrong)

    tables = (study.details.path, study.labels.path)
    succeed("train", "tissue", *tables, "-o", tmp_path / "by-command.model")
    assert (tmp_path / "by-command.model").read_bytes() == study.model_file.read_bytes()
    succeed("analyze", study.source, "-o", study.results, "--tissue-model", study.model_file)
    assert {result.state for result in analysed(study)} == {"done"}
    table = study.results / "patient-01" / "frames.csv"
    rows = read_rows(table)
    for frame, confidence in ((kept[3], 0.01), (kept[8], 0.02)):
        rows[frame] |= {"confidence": confidence, "uncertain": "true"}
    write_rows(table, rows)
    least_sure = training.frames_to_label(study)[0]
    assert (least_sure.recording, least_sure.frame) == (first.key, kept[8])
    assert training.recordings_to_label(study) == []

    for kind in ("frames", "mosaics", "tables", "validation"):
        export_study(study, Order(kind))
    assert len(list(study.exports.glob("*/patient-0*"))) == 12
    assert (study.exports / "validation" / "metrics.json").exists()
    assert len(find_recordings([study.source])) == 6
    assert before.items() <= contents(study.source).items()

    (study.source / "patient-01.mpeg").unlink()
    study.scan()
    training.train_study(study)
    assert "2 rows on recordings that have gone" in training.last_record(study).warnings[0]
    assert len(read_rows(study.labels.path)) == 1


def test_frames_come_in_any_order_as_the_analysis_saw_them(cohort, tmp_path):
    copy_of(cohort, tmp_path / "study", 1)
    add_stills(cohort, tmp_path / "study" / "stills")
    (tmp_path / "study" / "broken.mkt").write_bytes(b"nothing")
    study = Study(tmp_path / "study")
    analyze_study(study)
    broken, film, stills = analysed(study)
    assert (broken.state, film.state, stills.summary["stills"]) == ("failed", "done", True)
    reader = frame_reader(film)
    for frame in list(endosift.frames(film.entry.path))[::-1]:
        view = reader.view(frame.result.frame)
        assert np.array_equal(view.pixels[view.mask], frame.pixels[frame.mask])
    (tmp_path / "study" / "stills" / "image0.png").unlink()
    with pytest.raises(InputError, match="has changed"):
        frame_reader(stills)
