import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from endosift.errors import InputError
from endosift.io.container import load_container, save_container
from endosift.models.classifiers import load_classifier
from endosift.training.classifiers import (
    fit_calibrated,
    fit_classifier,
    flatten_forest,
    inner_folds,
)


def problem(n_classes, n=240, **options):
    features, labels = make_classification(
        n, 8, n_informative=5, n_classes=n_classes, random_state=0, **options
    )
    return (features * np.arange(1, 9) + 3).astype(np.float32), labels


def reloaded(arrays, n_classes, folder):
    save_container(folder / "model", "test", {}, arrays, force=True)
    return load_classifier(load_container(folder / "model"), "x", n_classes)


@pytest.mark.bounds
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_flat_forest_gives_scikit_learns_probabilities(n_classes):
    features, labels = problem(n_classes)
    forest = RandomForestClassifier(20, random_state=0).fit(features[:150], labels[:150])
    # Values that sit on a threshold show any difference in rounding.
    features[-20:, :] = np.array([tree.tree_.threshold[0] for tree in forest])[:, None]
    ours = flatten_forest(forest).probabilities(features)
    assert ours == pytest.approx(forest.predict_proba(features), abs=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression_matches_scikit_learn(n_classes):
    features, labels = problem(n_classes)
    oracle = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")).fit(
        features, labels
    )
    ours = fit_classifier("logistic", features, labels).probabilities(features)
    assert ours == pytest.approx(oracle.predict_proba(features), abs=5e-3)


@pytest.mark.parametrize(("name", "machine"), [("svm", LinearSVC), ("rbf", SVC)])
def test_svms_match_scikit_learn(name, machine):
    features, labels = problem(2)
    oracle = make_pipeline(StandardScaler(), machine(class_weight="balanced")).fit(features, labels)
    scores = fit_classifier(name, features, labels).scores(features)
    assert scores[:, 1] - scores[:, 0] == pytest.approx(
        oracle.decision_function(features), abs=0.01
    )


def calibrated(name, features, labels, patients, areas=None):
    areas = np.ones(len(labels)) if areas is None else areas
    return fit_calibrated(name, features, labels, areas, inner_folds(labels, patients))


@pytest.mark.parametrize("name", ["svm", "lda", "logistic"])
def test_a_resting_probe_counts_once(name):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 1], [400, 400, 1200])
    features = rng.normal(size=(2000, 1)) + 2 * labels[:, None]
    features[800:], areas = -1, np.repeat([1, 1 / 1200], [800, 1200])
    classifier, _ = calibrated(name, features, labels, np.arange(2000) % 8, areas)
    assert list(classifier.scores(np.array([[0.7], [1.3]])).argmax(axis=1)) == [0, 1]


@pytest.mark.parametrize("name", ["forest", "svm", "rbf", "lda", "logistic"])
def test_every_classifier_learns_three_classes_and_survives_a_file(name, tmp_path):
    features, labels = problem(3, class_sep=2.5, n_clusters_per_class=1)
    classifier, held_out = calibrated(name, features, labels, np.arange(len(labels)) % 6)
    assert np.mean(held_out.argmax(axis=1) == labels) > 0.9
    again = reloaded(classifier.arrays("x"), 3, tmp_path)
    assert np.array_equal(again.probabilities(features), classifier.probabilities(features))


def test_calibration_is_not_fooled_by_features_that_only_tell_patients_apart():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(24), 20)
    features = rng.normal(size=(24, 30))[patients] + rng.normal(0, 0.1, (480, 30))
    classifier, _ = calibrated("svm", features, patients % 2, patients)
    assert classifier.probabilities(rng.normal(size=(200, 30))).max(axis=1).mean() < 0.72


def test_calibration_recovers_known_probabilities():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 3))
    truth = softmax(1.5 * features, axis=1)
    labels = (rng.random((3000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    classifier, _ = calibrated("svm", features, labels, np.arange(3000) % 10)
    assert np.abs(classifier.probabilities(features) - truth).mean() < 0.03


@pytest.mark.parametrize(("column", "value"), [(0, 8), (1, 0), (2, 10**6), (1, -1)])
def test_a_forest_with_a_bad_index_is_refused(column, value, tmp_path):
    arrays = flatten_forest(RandomForestClassifier(2, random_state=0).fit(*problem(2))).arrays("x")
    arrays["x/splits"][0, column] = value
    with pytest.raises(InputError, match="damaged"):
        reloaded(arrays, 2, tmp_path)
