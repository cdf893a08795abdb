"""What training and evaluation make of a label table's patients and sizes."""

import numpy as np
import pytest
from commands import fail, read_rows, run, write_rows
from films import film
from PIL import Image
from sample_files import write_mkt, write_npy

import endosift
from endosift.cli import main
from endosift.models.tissue_recipes import METHODS
from endosift.workflows.train import Labels

QUICK = ("--method", "glcm", "--classifier", "lda", "-j", 1)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """A table in the manner of a public set: the patient stands only in each file's name."""
    folder, rows = tmp_path_factory.mktemp("stills"), []
    for number in range(24):
        name, grain = f"im_{number}_{40 + number % 4}.png", 1 + 3 * (number // 12)
        Image.fromarray(film(1, (72, 72), seed=number, grain=grain)[0]).save(folder / name)
        rows.append({"image_filename": name, "class_number": grain, "remarks": "seen"})
    return write_rows(folder / "labels.csv", rows)


def test_folds_keep_the_patients_of_a_pattern_whole(stills, tmp_path):
    command = ("evaluate", "tissue", stills, "-o", tmp_path / "out", *QUICK)
    assert "--patient-from" in fail(*command)
    assert "--patient-from" in fail(*command, "--group-by", "recording")
    result = run(*command, "--patient-from", "im_*_{patient}.png")
    rows = read_rows(tmp_path / "out" / "predictions.csv")
    assert all(row["path"].endswith(f"_{row['patient']}.png") for row in rows)
    assert len({(row["patient"], row["fold"]) for row in rows}) == 4
    assert "not used: 'remarks'" in result.stderr
    assert "remarks" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_training_takes_the_pattern_too(stills, tmp_path):
    command = ("train", "tissue", stills, "-o", tmp_path / "a.model", *QUICK, "--force")
    assert "no patient" in run(*command).stderr
    result = run(*command, "--patient-from", r"_(\d+)\.png")
    assert result.exit_code == 0 and "no patient" not in result.stderr


@pytest.mark.parametrize("verb", ["train", "evaluate"])
def test_an_output_that_cannot_be_written_is_found_first(verb, tmp_path):
    (tmp_path / "file").touch()
    message = fail(verb, "tissue", tmp_path / "unread.csv", "-o", tmp_path / "file" / "out")
    assert "cannot be written" in message


def test_training_and_analysis_agree_on_the_pixel_size(tmp_path):
    frames = np.array(film(2, (72, 72)))
    paths = [write_mkt(tmp_path / "stated.mkt", frames), write_npy(tmp_path / "a.npy", frames)]
    paths.append(write_npy(tmp_path / "b.npy", frames[::-1]))
    sizes = zip(paths, (2, 2, ""), strict=True)
    rows = [{"path": path, "label": "a", "pixel_size": size} for path, size in sizes]
    table, settings = write_rows(tmp_path / "a.csv", rows), endosift.Settings(pixel_size=3)
    labels = Labels.of(table, settings=settings)
    recordings = labels.dataset(labels.rows("tissue")).recordings
    in_training = [next(recording.views())[1].pixel_size for recording in recordings]
    cohort = endosift.analyze_cohort(
        paths, tmp_path / "out", labels=table, settings=settings, report=False, jobs=1
    )
    assert in_training == [o.summary["pixel_size"] for o in cohort.outcomes] == [0.5, 2, 3]


def test_methods_in_a_row_do_not_depend_on_which_files_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (*METHODS, "classes"):
        (tmp_path / name).mkdir()
    command = main.commands["evaluate"].commands["tissue"]
    given = command.make_context("tissue", ["--method", *METHODS, "classes", "-o", "out"]).params
    assert (given["methods"], [path.name for path in given["tables"]]) == (METHODS, ["classes"])
