"""`endosift.evaluate`, as a notebook uses it."""

import os
import threading

import numpy as np
import pandas as pd
import pytest
from commands import read_json, read_rows, succeed
from films import film
from sample_files import write_mkt
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import endosift
from endosift.errors import Cancelled, InputError

QUICK = {"n_folds": 2, "learning_curve": False, "jobs": 1}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Six patients with one short film each, of fine or coarse grain."""
    folder, rows = tmp_path_factory.mktemp("films"), []
    for seed, (label, grain) in enumerate([("fine", 3), ("<b>coarse", 7)] * 3):
        path = write_mkt(folder / f"{seed}.mkt", film(6, seed=seed, grain=grain, speed=6))
        rows.append({"path": str(path), "label": label, "patient": f"p{seed}"})
    return pd.DataFrame(rows)


def test_the_object_holds_what_it_saves(table, tmp_path):
    evaluation = endosift.evaluate(table, "glcm", n_folds=3, jobs=1)
    report = evaluation.save(tmp_path / "out")
    assert evaluation.metrics == read_json(tmp_path / "out" / "metrics.json")
    assert evaluation.metrics["glcm"]["balanced_accuracy"] > 0.9
    saved = read_rows(tmp_path / "out" / "predictions.csv")
    assert [row["p_fine"] for row in evaluation.predictions] == [float(r["p_fine"]) for r in saved]
    assert "glcm" in repr(evaluation)
    for page in (evaluation._repr_html_(), report.read_text(encoding="utf-8")):
        assert "&lt;b&gt;coarse" in page and "<b>coarse" not in page
    with pytest.raises(InputError, match="force"):
        evaluation.save(tmp_path / "out")


def test_two_recipes_of_one_method_stay_apart(table, tmp_path):
    recipes = [
        endosift.TissueRecipe("glcm", classifier=name) for name in ("lda", "logistic", "lda")
    ]
    evaluation = endosift.evaluate(table, recipes, n_folds=3, jobs=1)
    assert list(evaluation.metrics) == ["glcm", "glcm-2"]
    named = endosift.evaluate(table, {"../ours": recipes[1]}, n_folds=3, jobs=1)
    second = [row["p_fine"] for row in evaluation.predictions if row["method"] == "glcm-2"]
    assert [row["p_fine"] for row in named.predictions] == second
    named.save(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_two_triage_recipes_of_one_method_stay_apart(cohort):
    recipes = [endosift.TriageRecipe("glcm", "lda", signed=signed) for signed in (False, True)]
    evaluation = endosift.evaluate(cohort / "triage.csv", recipes, sweep=False, n_folds=2, jobs=1)
    unsigned, signed = evaluation.metrics.values()
    assert list(evaluation.metrics) == ["glcm", "glcm-2"]
    assert unsigned["stages"]["noise"] == signed["stages"]["noise"]
    assert unsigned["stages"]["motion"] != signed["stages"]["motion"]
    rows = pd.DataFrame(evaluation.predictions).query("method == 'glcm'")
    right = (rows["label"] == rows["predicted"]).groupby(rows["patient"]).mean()
    by_patient = {name: own["accuracy"] for name, own in unsigned["by_patient"].items()}
    assert by_patient == pytest.approx(right.to_dict(), abs=1e-4)


@pytest.mark.parametrize(
    ("names", "background", "positive"),
    [
        (("0", "3"), None, "3"),
        (("grade 10", "grade 2"), None, "grade 10"),
        (("benign", "malignant"), None, "malignant"),
        (("non-neoplastic", "tumour"), None, "tumour"),
        (("dysplasia", "squamous"), None, "dysplasia"),
        (("0", "3"), "3", "0"),
        (("barrett", "cancer"), "Barrett ", "cancer"),
    ],
)
def test_the_positive_class_is_the_one_that_is_not_healthy(table, names, background, positive):
    labels = table.assign(label=[*names] * 3)
    evaluation = endosift.evaluate(labels, "glcm", background=background, **QUICK)
    assert evaluation.metrics["glcm"]["positive"] == positive


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scores_are_compared_on_the_frames_that_all_have(table, tmp_path):
    frames = table.merge(pd.DataFrame({"frame": range(6)}), how="cross").iloc[4:]
    is_fine = frames["label"] == "fine"
    fine = np.random.default_rng(0).uniform(0, 0.7, len(frames)) + 0.3 * is_fine
    frames[["path", "frame"]].assign(p_fine=fine).to_csv(tmp_path / "net.v2.csv")
    frames[["path", "frame"]].assign(tissue=frames["label"]).to_csv(tmp_path / "oracle.csv")
    table.to_csv(tmp_path / "labels.csv", index=False)
    options = ("--method", "glcm", "--positive", "fine", "--folds", 2, "--jobs", 1)
    scores = ("--scores", tmp_path / "net.v2.csv", tmp_path / "oracle.csv")
    succeed(
        "evaluate", "tissue", tmp_path / "labels.csv", *scores, "-o", tmp_path / "out", *options
    )

    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert {name: own["n"] for name, own in metrics.items()} == {
        "glcm": 32,
        "net.v2": 32,
        "oracle": 32,
    }
    ours, net, oracle = metrics.values()
    expected = balanced_accuracy_score(is_fine, fine > 0.5), roc_auc_score(is_fine, fine)
    assert (net["balanced_accuracy"], net["auc"]) == pytest.approx(expected, abs=1e-4)
    gain = net["difference"]["balanced_accuracy"]
    assert gain == pytest.approx(expected[0] - ours["balanced_accuracy"], abs=2e-4)
    assert (oracle["accuracy"], oracle["auc"], oracle["patients"]["auc"]) == (1, None, None)
    assert any("no answer for 4 of 36 frames" in sentence for sentence in ours["warnings"])
    assert "net.v2" in ours["not_checked"][1]


def test_predictions_join_with_the_label_table(table, tmp_path):
    labels = table.assign(path=[os.path.relpath(path, tmp_path) for path in table["path"]])
    labels.to_csv(tmp_path / "labels.csv", index=False)
    evaluation = endosift.evaluate(tmp_path / "labels.csv", "glcm", **QUICK)
    for rows in (evaluation.predictions, evaluation.verdicts):
        assert len(pd.DataFrame(rows).merge(labels, on=["path", "label", "patient"])) == len(rows)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("background", [None, "fine"])
def test_a_recording_with_a_focus_gets_the_verdict_of_analyze(table, tmp_path, background):
    """Only the focus is labelled, and the other frames count in the verdict all the same."""
    recipe = endosift.TissueRecipe("glcm", background=background)
    model, rows = endosift.train(table, recipe, jobs=1), []
    for n, n_diseased in enumerate((3, 8)):
        healthy = film(10 - n_diseased, seed=20 + n, grain=3, speed=6)
        frames = healthy + film(n_diseased, seed=30 + n, grain=7, speed=6)
        path = write_mkt(tmp_path / f"{n}.mkt", frames)
        rows.append((str(path), "<b>coarse", f"new {n}", len(healthy), 9))
    labels = pd.DataFrame(rows, columns=["path", "label", "patient", "first_frame", "last_frame"])
    evaluation = endosift.evaluate(labels, model=model, jobs=1)

    cohort = endosift.analyze_cohort(
        list(labels["path"]), tmp_path / "results", tissue_model=model, report=False, jobs=1
    )
    said = [outcome.summary["verdict"] for outcome in cohort.outcomes]
    for row, verdict in zip(evaluation.verdicts, said, strict=True):
        assert row["predicted"] == verdict["tissue"]
        assert row["confidence"] == pytest.approx(verdict["confidence"], abs=2e-3)
        assert row["uncertain"] == verdict["uncertain"]
    figures = evaluation.metrics["glcm"]
    found = np.mean([verdict["tissue"] == "<b>coarse" for verdict in said])
    assert figures["recordings"]["sensitivity"] == figures["patients"]["sensitivity"] == found


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_diagnoses_for_whole_sites_are_scored_by_site_alone(table, tmp_path):
    theirs = table[["path"]].assign(p_fine=[0.6, 0.55, 0.9, 0.1, 0.4, 0.2])
    evaluation = endosift.evaluate(
        table, "glcm", background="fine", scores=theirs, n_folds=3, jobs=1
    )
    ours = evaluation.metrics["glcm"]
    assert (ours["level"], ours["n"], ours["recordings"]["n"]) == ("recordings", 0, 6)
    assert (
        ours["learning_curve"][-1]["balanced_accuracy"] == ours["recordings"]["balanced_accuracy"]
    )
    assert evaluation.metrics["scores"]["recordings"]["confusion"] == [[2, 1], [1, 2]]
    page = evaluation.save(tmp_path / "out").read_text(encoding="utf-8")
    assert "Every labelled frame" not in page and "over recordings" in page


def test_the_report_shows_the_frames_that_a_wrong_label_spoils(table, tmp_path):
    labels = pd.concat([table, table.iloc[:1]], ignore_index=True)
    labels.loc[6, "path"] = str(write_mkt(tmp_path / "odd.mkt", film(6, seed=9, grain=7, speed=6)))
    evaluation = endosift.evaluate(labels, "glcm", split="leave-one-out", jobs=1)
    page = evaluation.save(tmp_path / "out").read_text(encoding="utf-8")
    section = page[page.index("Misclassified frames") : page.index("Wrong verdicts")]
    assert section.count("odd.mkt") == 6 <= section.count("data:image/jpeg")
    assert str(tmp_path) not in page and "Pruning" not in page
    first, *_, last = evaluation.metrics["glcm"]["learning_curve"]
    assert (first["n_patients"], last["n_patients"]) == (2, 5)
    assert last["balanced_accuracy"] == evaluation.metrics["glcm"]["balanced_accuracy"]


def test_an_evaluation_can_be_cancelled(table):
    cancel, steps = threading.Event(), []

    def progress(step, done, total):
        steps.append(step)
        if step.startswith("Testing"):
            cancel.set()

    with pytest.raises(Cancelled):
        endosift.evaluate(table, "glcm", jobs=1, progress=progress, cancel=cancel)
    assert sum(step.startswith("Testing") for step in steps) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "glcm", "model": "builtin"}, "not both"),
        ({"method": []}, "one or more"),
        ({"method": ["glcm", endosift.TriageRecipe()]}, "all for tissue"),
        ({"split": "frames"}, "split"),
        ({"positive": "medium"}, "not one of"),
        ({"background": "medium"}, "not one of"),
        ({"scores": ["a/net.csv", "b/net.csv"]}, "Rename one"),
        ({"scores": "default.csv"}, "both a method and scores"),
        ({"scores": "net.csv", "task": "triage"}, "only to tissue"),
    ],
)
def test_misuse_is_explained(table, options, message):
    with pytest.raises(InputError, match=message):
        endosift.evaluate(table, **options)
