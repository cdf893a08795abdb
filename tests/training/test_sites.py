"""Learning from one label for each site, and knowing when not to trust it, on known features."""

from dataclasses import replace

import numpy as np
import pytest

from endosift.models.tissue_encoders import DefaultEncoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.verdicts import SiteFrames, site_verdict
from endosift.training.tissue.fit import fit_training_set
from endosift.training.tissue.sites import TrainingSet
from endosift.training.tissue.trust import least_confidence

CLASSES, N_FRAMES, N_FEATURES = ("a", "b", "c"), 40, DefaultEncoder.n_unwatched + 12


def cohort(seed, shares, n_classes=2, n_sites=18, distance=7.0):
    """One site a patient, each with an offset of their own, and the frames' true classes."""
    rng, sites = np.random.default_rng(seed), np.repeat(np.arange(n_sites), N_FRAMES)
    labels, within = sites % n_classes, np.arange(len(sites)) % N_FRAMES
    truth = labels * (within < N_FRAMES * np.resize(shares, n_sites)[sites])
    features = rng.normal(size=(len(sites), 12)) + rng.normal(0, 0.4, (n_sites, 12))[sites]
    features += distance * np.eye(n_classes, 12)[truth] * (truth > 0)[:, None]
    augmented = np.pad(features, ((0, 0), (0, N_FEATURES - 12)))[:, None].astype(np.float32)
    ones = np.ones(len(sites))
    return TrainingSet(augmented, labels, sites, sites, ones, labels > 0, ones > 0), truth


def fitted(frames, background="a", classifier=None):
    encoder = DefaultEncoder(TissueRecipe(background=background, classifier=classifier), None)
    frames = replace(frames, somewhere=frames.somewhere & (background is not None))
    return fit_training_set(encoder, CLASSES[: frames.labels.max() + 1], frames)


def verdicts(model, frames):
    for odds in np.split(model.classifier.probabilities(frames.features), frames.sites.max() + 1):
        none = np.zeros(N_FRAMES, bool)
        site = SiteFrames(odds, odds, odds.argmax(axis=1), none, none, np.ones(N_FRAMES))
        yield site_verdict(site, model.classes, model.site_rule)


@pytest.mark.parametrize(
    ("shares", "n_classes", "classifier"),
    [
        ([0.3], 2, None),
        ([0.1], 2, None),
        ([0.6], 2, None),
        ([0.3], 3, None),
        ([0.1, 0.3, 0.7], 2, None),
        ([0.3], 2, "svm"),
    ],
)
def test_the_frames_of_a_focus_are_found_and_new_sites_named(shares, n_classes, classifier):
    frames, truth = cohort(0, shares, n_classes)
    fit = fitted(frames, classifier=classifier)
    assert np.mean(fit.labels[truth > 0] == truth[truth > 0]) > 0.75
    assert np.mean(truth[fit.labels > 0] > 0) > 0.9
    others, _ = cohort(1, shares, n_classes)
    assert [v.tissue for v in verdicts(fit.model, others)] == list(
        np.resize(CLASSES[:n_classes], 18)
    )
    assert (fit.model.validation.site_balanced_accuracy, fit.model.validation.n_sites) == (1, 18)
    assert fit.model.validation.balanced_accuracy is None, "no frame of a disease has a known truth"


def test_a_disease_that_fills_its_sites_is_learned_from_every_frame():
    frames, truth = cohort(0, [1.0])
    assert np.array_equal(fitted(frames).labels, truth)


def test_frame_labels_of_uniform_sites_still_teach_a_rule_for_a_focus():
    frames, _ = cohort(0, [1.0])
    model = fitted(replace(frames, somewhere=np.zeros(len(frames.labels), bool))).model
    assert [verdict.tissue for verdict in verdicts(model, cohort(1, [0.15])[0])] == ["a", "b"] * 9


def test_a_frames_own_label_stands_beside_its_sites():
    frames, truth = cohort(0, [0.3])
    own = (frames.sites == 1) & (truth == 1) | (frames.sites == 3) & (truth == 0)
    fit = fitted(
        replace(
            frames, labels=np.where(own, truth, frames.labels), somewhere=frames.somewhere & ~own
        )
    )
    assert np.array_equal(fit.labels[own], truth[own])
    assert not (fit.labels[frames.sites == 1] == 1)[12:].any(), "the rest of that site is healthy"


@pytest.mark.parametrize("background", [None, "a"])
def test_labels_that_mean_nothing_score_chance_and_leave_nothing_certain(background):
    accuracies, certain = [], []
    for seed in range(6):
        model = fitted(cohort(seed, [1.0], n_sites=24, distance=0)[0], background).model
        others, _ = cohort(100 + seed, [1.0], distance=0)
        confidences = model.classifier.probabilities(others.features).max(axis=1)
        certain += [np.mean(confidences >= model.least_confidence)]
        certain += [np.mean([not verdict.uncertain for verdict in verdicts(model, others)])]
        accuracies.append(model.validation.site_balanced_accuracy)
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.12)
    assert np.mean(certain) < 0.05


def test_the_confidence_limit_leaves_an_error_of_15_percent():
    """Calibrated probabilities, even from 0.5 to 1, are wrong 15 times in 100 from 0.7 up."""
    rng = np.random.default_rng(0)
    odds = rng.random(20_000)
    table, truths = np.column_stack([1 - odds, odds]), (rng.random(20_000) < odds).astype(int)
    assert least_confidence(table, truths, np.ones(20_000)) == pytest.approx(0.7, abs=0.02)
    assert least_confidence(table, rng.permutation(truths), np.ones(20_000)) == 1
