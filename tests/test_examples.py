"""The longer examples, run as a reader would run them."""

import runpy
from pathlib import Path

import pytest
from commands import read_json
from sklearn.neighbors import KNeighborsClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    examples = Path(__file__).parents[1] / "examples"
    return lambda name: runpy.run_path(str(examples / name), run_name="__main__")


def test_the_notebook_ends_in_a_validated_model(run_example, tmp_path):
    names = run_example("recordings_to_model.py")
    figures = read_json(tmp_path / "example-study" / "validation" / "metrics.json")["default"]
    assert figures["title"] == "tissue.model"
    assert figures["balanced_accuracy"] > 0.8
    assert [row["predicted"] for row in names["validation"].verdicts] == ["epithelium", "nuclei"]


@pytest.mark.extras
def test_a_users_network_is_compared_on_the_same_unseen_frames(run_example):
    ours, theirs = run_example("pytorch_training.py")["evaluation"].metrics.values()
    assert ours["n"] == theirs["n"] > 20
    assert len(theirs["by_patient"]) == 2
    assert theirs["auc"] > 0.8


def test_embeddings_gather_by_class(run_example, tmp_path):
    names = run_example("plot_embeddings.py")
    points, labels = names["points"], [row["label"] for row in names["rows"]]
    assert KNeighborsClassifier(5).fit(points, labels).score(points, labels) > 0.8
    assert (tmp_path / "example-embeddings" / "embeddings.png").exists()
