"""`endosift.evaluate`, as a notebook uses it."""

import threading

import pandas as pd
import pytest
from commands import read_json, read_rows
from films import film
from sample_files import write_mkt

import endosift
from endosift.errors import Cancelled, InputError


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Six patients with one short film each, of fine or coarse grain."""
    folder, rows = tmp_path_factory.mktemp("films"), []
    for seed, (label, grain) in enumerate([("fine", 2), ("<b>coarse", 6)] * 3):
        path = write_mkt(folder / f"{seed}.mkt", film(6, seed=seed, grain=grain, speed=20))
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
    ],
)
def test_misuse_is_explained(table, options, message):
    with pytest.raises(InputError, match=message):
        endosift.evaluate(table, **options)
