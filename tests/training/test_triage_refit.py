import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from endosift.models.triage import builtin_triage
from endosift.training.triage.refit import refit_stage


def film_features(rng, n):
    """Motion features of frames with two neighbours."""
    features = rng.uniform(0, 0.6, (n, 7))
    features[:, 1:3] = 1, 0
    return features


def test_many_labels_give_plain_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(0.2, 0.2, (40_000, 3))
    targets = (rng.logistic(features @ [4, -6, 1] - 1) > 0).astype(int)
    oracle = LogisticRegression(class_weight="balanced").fit(features, targets)
    ours = refit_stage("noise", features, targets).probabilities(features)
    assert ours == pytest.approx(oracle.predict_proba(features), abs=0.02)


def test_labels_of_films_are_learnt_and_leave_stills_as_they_were():
    rng = np.random.default_rng(0)
    train, test = film_features(rng, 2000), film_features(rng, 500)
    refitted = refit_stage("motion", train, (train[:, 3] > 0.2).astype(int))
    assert np.mean(refitted.probabilities(test).argmax(axis=1) == (test[:, 3] > 0.2)) > 0.85
    test[:, 1:] = 0
    ours, builtin = (
        each.probabilities(test).argmax(axis=1)
        for each in (refitted, builtin_triage().classifiers["motion"])
    )
    assert np.mean(ours == builtin) > 0.8
