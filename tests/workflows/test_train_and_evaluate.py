import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from commands import absolute_rows, fail, read_json, read_rows, succeed, write_rows
from films import film
from sample_files import write_folder, write_mkt, write_tiff, write_video

import endosift
from endosift.io.labels import LabelRow
from endosift.training.annotations import consensus

ALONE = ("--jobs", 1)


def frames_of(path):
    with endosift.open(path) as recording:
        return [frame.pixels for frame in recording]


@pytest.fixture
def split(cohort, tmp_path):
    """Label tables of the first four patients and of the last two."""

    def tables(task):
        rows = absolute_rows(cohort / f"{task}.csv")
        return (
            write_rows(tmp_path / "train.csv", [r for r in rows if r["patient"] < "patient-05"]),
            write_rows(tmp_path / "test.csv", [r for r in rows if r["patient"] >= "patient-05"]),
        )

    return tables


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--method bow --words 32 --prune 5%",
        "--method lsc --words 32 --tree --classifier rbf",
        "--method llc --words 32 --descriptor hog --square --contrast recording",
        "--method lbp --classifier forest",
    ],
)
def test_a_tissue_model_names_unseen_patients(tmp_path, options):
    rows = []
    for seed, (label, grain) in enumerate([("fine", 2), ("coarse", 6)] * 4):
        path = write_mkt(tmp_path / f"{seed}.mkt", film(8, seed=seed, grain=grain, speed=50))
        rows.append({"path": path, "label": label, "patient": seed})
    train, test = write_rows(tmp_path / "a.csv", rows[:6]), write_rows(tmp_path / "b.csv", rows[6:])
    model = tmp_path / "tissue.model"
    succeed("train", "tissue", train, "-o", model, *ALONE, *options.split())
    succeed("evaluate", "tissue", test, "--model", model, "-o", tmp_path / "out", *ALONE)
    (figures,) = read_json(tmp_path / "out" / "metrics.json").values()
    assert figures["balanced_accuracy"] > 0.9
    # What the evaluation scored is what `analyze` says.
    said = endosift.analyze(
        read_rows(test)[0]["path"], model, triage_model=None, settings=endosift.Settings(window=1)
    )
    first = read_rows(tmp_path / "out" / "predictions.csv")[0]
    assert said[int(first["frame"])].probabilities["fine"] == pytest.approx(
        float(first["p_fine"]), abs=2e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--method silbp",
        "--method lbp --classifier lda --signed",
        "--method glcm --classifier svm --subsample 2",
    ],
)
def test_a_triage_model_finds_noise_in_unseen_patients(split, tmp_path, options):
    train, test = split("triage")
    model = tmp_path / "triage.model"
    succeed("train", "triage", train, "-o", model, *ALONE, *options.split())
    succeed("evaluate", "triage", test, "--model", model, "-o", tmp_path / "out", *ALONE)
    (figures,) = read_json(tmp_path / "out" / "metrics.json").values()
    assert figures["stages"]["noise"]["auc"] > 0.7
    said = endosift.analyze(read_rows(test)[0]["path"], triage_model=model)
    scored = [row for row in read_rows(tmp_path / "out" / "predictions.csv") if "05" in row["path"]]
    assert [row["predicted"] for row in scored] == [
        said[int(row["frame"])].quality for row in scored
    ]


def test_labels_without_noise_keep_the_built_in_check_for_it(cohort, tmp_path):
    rows = [row for row in absolute_rows(cohort / "triage.csv") if row["label"] != "noise"]
    succeed("train", "triage", write_rows(tmp_path / "t.csv", rows), "-o", tmp_path / "m", *ALONE)
    ours, builtin = (
        [result.noise_score for result in endosift.analyze(rows[0]["path"], triage_model=model)]
        for model in (tmp_path / "m", "builtin")
    )
    assert ours == builtin
    assert max(ours) > 0.5


def test_evaluating_tissue_methods_side_by_side(cohort, tmp_path):
    command = ("evaluate", "tissue", cohort / "tissue.csv", "-o", tmp_path / "out", *ALONE)
    succeed(
        *command, "--method", "bow", "default", "--words", 16, "--folds", 3, "--positive", "Nuclei"
    )
    metrics, rows = (
        read_json(tmp_path / "out" / "metrics.json"),
        read_rows(tmp_path / "out" / "predictions.csv"),
    )
    assert list(metrics) == ["bow", "default"]
    labelled = sum(
        int(r["last_frame"]) - int(r["first_frame"]) + 1 for r in read_rows(cohort / "tissue.csv")
    )
    for method, figures in metrics.items():
        own = [row for row in rows if row["method"] == method]
        assert figures["n"] == len(own) == labelled / 2
        assert figures["accuracy"] == pytest.approx(
            np.mean([r["label"] == r["predicted"] for r in own]), abs=1e-4
        )
        assert figures["sensitivity"] == figures["recall"]["nuclei"]
        assert figures["patients"]["n"] == len({(row["patient"], row["fold"]) for row in own}) == 6
    drawn = {path.stem for path in (tmp_path / "out" / "figures").glob("*.svg")}
    assert {"roc", "confusion-bow", "confusion-default", "learning-curve"} <= drawn
    assert "entropy" not in drawn
    assert "--force" in fail(*command)


def test_evaluating_triage_gives_the_papers_tables_and_agreement(cohort, tmp_path):
    rows = absolute_rows(cohort / "triage.csv")
    second = [
        row | {"label": row["label"].replace("noise", "informative")} if n < 9 else row
        for n, row in enumerate(rows)
    ]
    table = write_rows(
        tmp_path / "t.csv",
        [
            r | {"annotator": a}
            for a, own in (("<b>", rows), ("y", second), ("z", rows))
            for r in own
        ],
    )
    succeed(
        "evaluate",
        "triage",
        table,
        "-o",
        tmp_path / "out",
        "--method",
        "glcm",
        "--classifier",
        "lda",
        "--classifier",
        "svm",
        *ALONE,
    )
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert list(metrics) == ["glcm", "glcm-svm"]
    assert list(metrics["glcm"]["sweep"]) == ["1", "2", "3", "4"]
    labels = [row["label"] for row in read_rows(tmp_path / "out" / "predictions.csv")]
    share = labels.count("informative") / len(labels)
    assert metrics["glcm"]["always_informative"]["accuracy"] == pytest.approx(share, abs=1e-4)
    assert [pair["kappa"] == 1 for pair in metrics["glcm"]["agreement"]] == [False, True, False]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert all(f"Table {number}." in page for number in range(2, 6))
    assert "&lt;b&gt; and y" in page


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("motion motion", "motion"),
        ("motion informative", "informative"),
        ("motion motion informative", "informative"),
        ("motion unsure", None),
        ("unsure", None),
        ("a b", None),
        ("a b a", "a"),
    ],
)
def test_motion_needs_every_annotator_and_other_labels_a_majority(labels, expected):
    row = LabelRow("x", "", None, None, None, None, None, None, "")
    assert consensus([replace(row, label=label) for label in labels.split()]) == expected


def test_evaluation_needs_patients_or_says_that_it_had_none(cohort, tmp_path):
    table = write_rows(
        tmp_path / "t.csv", [row | {"patient": ""} for row in absolute_rows(cohort / "tissue.csv")]
    )
    command = ("evaluate", "tissue", table, "-o", tmp_path / "out", "--method", "glcm", *ALONE)
    assert "--group-by recording" in fail(*command)
    succeed(*command, "--group-by", "recording")
    assert "not by patient" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("task", ["tissue", "triage"])
@pytest.mark.parametrize("disguised", [False, True])
def test_a_recording_under_two_patients_is_caught(cohort, tmp_path, task, disguised):
    rows = absolute_rows(cohort / f"{task}.csv")
    copy = shutil.copy(rows[0]["path"], tmp_path / "copy.mpeg")
    if disguised:
        frames = [cv2.resize(frame, (320, 320)) // 2 for frame in frames_of(copy)]
        copy = write_video(tmp_path / "copy.mp4", frames, "mpeg4", "yuv420p")
    rows += [
        row | {"path": copy, "patient": "other"} for row in rows if row["patient"] == "patient-01"
    ]
    command = (
        "evaluate",
        task,
        write_rows(tmp_path / "t.csv", rows),
        "-o",
        tmp_path / "out",
        "--method",
        "default",
        *ALONE,
    )
    assert ("look the same" if disguised else "same file") in fail(*command)
    assert not (tmp_path / "out").exists()


def test_a_model_recognises_its_training_recording_trimmed_and_saved_anew(
    cohort, tissue_model, tmp_path
):
    write_tiff(
        tmp_path / "new.tif", np.array(frames_of(cohort / "recordings" / "patient-01.mpeg")[10:])
    )
    table = write_rows(
        tmp_path / "t.csv", [{"path": "new.tif", "label": "epithelium", "patient": "x"}]
    )
    command = ("evaluate", "tissue", table, "--model", tissue_model, "-o", tmp_path / "out")
    assert "trained on new.tif" in fail(*command)
    succeed(*command, "--allow-leaks")
    assert "Leaks were allowed" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("task", "change", "message"),
    [
        ("tissue", {"path": "gone.mpeg"}, "gone.mpeg"),
        ("triage", {"label": "artefact"}, "row 2"),
        ("triage", {"label": "nosie"}, "nosie"),
    ],
)
def test_a_bad_table_trains_nothing(cohort, tmp_path, task, change, message):
    first, *rest = absolute_rows(cohort / f"{task}.csv")
    table = write_rows(tmp_path / "t.csv", [first | change, *rest])
    assert message in fail("train", task, table, "-o", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_labelled_folder_of_unrelated_images_is_not_voted_over(tmp_path):
    rows = [{"path": f"p{n}", "label": "ab"[n % 2], "patient": n} for n in range(4)]
    for n in range(4):
        write_folder(tmp_path / f"p{n}", [film(1, seed=10 * n + m)[0] for m in range(5)])
    command = ("evaluate", "tissue", write_rows(tmp_path / "t.csv", rows), "-o", tmp_path / "out")
    assert "--stills" in fail(*command, *ALONE)
    succeed(*command, *ALONE, "--stills")
    assert read_json(tmp_path / "out" / "metrics.json")["default"]["window"] == 1


def test_training_gives_one_model_however_it_is_run(cohort, tmp_path):
    for jobs in (1, 2):
        succeed(
            "train",
            "tissue",
            cohort / "tissue.csv",
            "-o",
            tmp_path / f"{jobs}",
            "--method",
            "bow",
            "--words",
            16,
            "--jobs",
            jobs,
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_frames_are_brought_to_the_models_scale_by_pixel_size(tmp_path):
    """The classes differ only in grain, so a wrong scale gives the wrong class."""
    rows = []
    for seed, (label, grain) in enumerate([("fine", 2), ("coarse", 4)] * 3):
        write_mkt(tmp_path / f"{seed}.mkt", film(4, seed=seed, grain=grain, speed=40))
        rows.append({"path": f"{seed}.mkt", "label": label, "patient": seed})
    model = tmp_path / "model"
    succeed(
        "train",
        "tissue",
        write_rows(tmp_path / "t.csv", rows),
        "-o",
        model,
        "--method",
        "glcm",
        *ALONE,
    )
    wide = film(2, (400, 400), seed=9, grain=4)

    def tissue(path):
        return endosift.analyze(path, model, triage_model=None)[0].tissue

    assert tissue(write_mkt(tmp_path / "wide.mkt", wide)) == "coarse"
    assert tissue(write_mkt(tmp_path / "zoomed.mkt", wide, fovx=100)) == "fine"
    assert tissue(write_tiff(tmp_path / "unknown.tif", np.array(wide))) == "fine"


def test_rectangles_of_another_size_are_refused(tmp_path):
    for seed, (label, grain) in enumerate([("fine", 2), ("coarse", 4)] * 2):
        (tmp_path / "tiles" / label).mkdir(parents=True, exist_ok=True)
        write_folder(
            tmp_path / "tiles" / label / f"p{seed}", film(3, (96, 96), 99, seed, True, grain)
        )
    succeed("train", "tissue", tmp_path / "tiles", "-o", tmp_path / "model", *ALONE)
    large = write_tiff(tmp_path / "large.tif", np.array(film(2, (150, 150), mask=True)))
    assert "pixel size" in fail(
        "analyze", large, "-o", tmp_path / "out", "--tissue-model", tmp_path / "model"
    )


def test_a_model_of_the_wrong_kind_is_named(cohort, tissue_model, tmp_path):
    assert "give it as --tissue-model" in fail(
        "analyze", cohort / "recordings", "-o", tmp_path, "--triage-model", tissue_model
    )
