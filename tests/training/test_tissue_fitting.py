import tracemalloc

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from endosift.geometry.field import disc_mask
from endosift.models.tissue_encoders import Part
from endosift.training.classifiers import inner_folds
from endosift.training.tissue import trust
from endosift.training.tissue.augmentation import augmentations
from endosift.training.tissue.discriminant import (
    balancing_factors,
    fit_balanced,
    fit_discriminant,
    frame_weights,
)


def fit_all(augmented, labels, shrinkage=0.0):
    return fit_discriminant(augmented, labels, labels, np.ones(len(labels)), shrinkage)


def balanced_fit(augmented, labels, patients, parts):
    folds = inner_folds(labels, patients)
    return fit_balanced(augmented, labels, patients, np.ones(len(labels)), folds, parts)


def fit_novelty(features, labels, patients, share):
    areas, wrong = np.ones(len(labels)), np.ones(len(labels), bool)
    return trust.fit_novelty(features[:, None], labels, patients, areas, wrong, share)


def test_without_augmentations_or_shrinkage_it_is_plain_lda():
    rng, labels = np.random.default_rng(0), np.arange(2400) % 3
    features = (rng.normal(size=(2400, 5)) + np.eye(3, 5)[labels]) @ rng.normal(size=(5, 5)) + 7
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(features, labels)
    ours = fit_all(features[:, None], labels).probabilities(features)
    np.testing.assert_allclose(ours, expected.predict_proba(features), atol=2e-3)


def test_a_feature_on_which_augmentations_disagree_counts_less():
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2
    augmented = np.repeat(rng.normal(size=(2000, 1, 2)) + labels[:, None, None], 3, axis=1)
    augmented[:, :, 1] += [-1, 0, 1]
    steady, unsteady = fit_all(augmented, labels).weights[:, 1]
    assert unsteady / steady == pytest.approx(1 / (1 + 6 * 2 / 3), abs=0.04)


def test_frames_with_no_label_have_no_effect():
    rng, labels, train = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) < 40
    augmented = rng.normal(size=(60, 3, 4))
    expected = fit_all(augmented[train], labels[train], 0.1)
    augmented[~train] = np.nan
    ours = fit_discriminant(augmented, np.where(train, labels, -1), labels, np.ones(60), 0.1)
    np.testing.assert_allclose(ours.weights, expected.weights)


def test_classes_count_alike_and_patients_by_the_root_of_the_area_seen():
    patients = np.repeat(["a", "b", "c"], [100, 250, 4])
    weights = frame_weights(
        (patients == "c").astype(int), patients, np.where(patients == "b", 0.1, 1)
    )
    totals = [weights[patients == name].sum() for name in "abc"]
    np.testing.assert_allclose(totals, [1 / 3, 1 / 6, 1 / 2])


def test_constant_features_and_single_frames_can_be_fitted():
    augmented, labels = np.array([[[0.0, 5]], [[1, 5]]], np.float32), np.arange(2)
    assert list(fit_all(augmented, labels, 0.1).scores(augmented[:, 0]).argmax(axis=1)) == [0, 1]
    assert not fit_novelty(augmented[:, 0], labels, labels, 0.08).is_novel(augmented[:, 0]).any()
    balanced, held_out = balanced_fit(augmented, labels, labels, [Part(slice(None), 0.1)])
    assert (
        list(balanced.scores(augmented[:, 0]).argmax(axis=1)) == [0, 1] and np.isnan(held_out).all()
    )


def test_each_part_has_a_discriminant_of_its_own():
    rng, patients = np.random.default_rng(0), np.arange(400) % 8
    labels = patients % 2
    augmented = (rng.normal(size=(400, 2, 5)) + labels[:, None, None]) @ rng.normal(size=(5, 5))
    parts = [Part(slice(-2), 1.0), Part(slice(-2, None), 0.1)]
    first, second = (
        fit_all(augmented[..., :3], labels, 1.0),
        fit_all(augmented[..., 3:], labels, 0.1),
    )
    fused, _ = balanced_fit(augmented, labels, patients, parts)
    np.testing.assert_allclose(fused.weights, np.vstack([first.weights, second.weights]))


def test_balancing_undoes_a_known_class_bias():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [6000, 2000, 4000])
    odds = np.exp(rng.normal(size=(len(labels), 3)) + np.eye(3)[labels]) * [1, 4, 0.5]
    odds[:10] = np.nan
    factors = balancing_factors(
        odds / odds.sum(axis=1, keepdims=True), labels, labels, np.ones(12000)
    )
    np.testing.assert_allclose(factors / factors[0], [1, 0.25, 2], rtol=0.05)


def test_balancing_raises_the_recall_of_a_class_with_few_patients():
    def cohort(patient_labels):
        patients = np.repeat(np.arange(len(patient_labels)), 10)
        centres = rng.normal(size=(len(patient_labels), 60)) + 0.5 * patient_labels[:, None]
        features = centres[patients] + rng.normal(size=(len(patients), 60))
        return features[:, None], patient_labels[patients], patients

    rng = np.random.default_rng(0)
    augmented, labels, patients = cohort(np.repeat([0, 1], [16, 4]))
    plain = fit_discriminant(augmented, labels, patients, np.ones(len(labels)), 1.0)
    balanced, _ = balanced_fit(augmented, labels, patients, [Part(slice(None), 1.0)])
    augmented, labels, _ = cohort(np.repeat([0, 1], 200))
    before, after = (each.scores(augmented[:, 0]).argmax(1) == labels for each in (plain, balanced))
    assert after[labels == 1].mean() > before[labels == 1].mean() + 0.05
    assert after.mean() > before.mean() + 0.02


def test_fitting_makes_no_copy_of_a_large_set():
    augmented = np.random.default_rng(0).random((30_000, 3, 124), np.float32)
    tracemalloc.start()
    fit_all(augmented, np.arange(30_000) % 4, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < augmented.nbytes / 2


def cohort_features(rng, mixing, n_patients):
    patients = np.repeat(np.arange(n_patients), 50)
    latent = rng.normal(size=(len(patients), 4)) + rng.normal(size=(n_patients, 4))[patients]
    features = latent @ mixing + rng.normal(0, 0.1, (len(patients), 20))
    return features.astype(np.float32), patients


def test_novelty_spares_new_patients_and_flags_broken_correlations():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 20))
    features, patients = cohort_features(rng, mixing, 12)
    novelty = fit_novelty(features, patients % 2, patients, 0.08)
    others, _ = cohort_features(rng, mixing, 40)
    assert novelty.is_novel(others).mean() < 0.15
    assert novelty.is_novel(rng.permuted(others, axis=0)).mean() > 0.99

    assert novelty.distance(np.append(others[0], 99)) == pytest.approx(novelty.distance(others[0]))


def test_novelty_grows_only_with_a_step_that_training_frames_never_take():
    """The frames vary in four known directions, so the truth is which steps leave those."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 20))
    features, patients = cohort_features(rng, mixing, 12)
    novelty = fit_novelty(features, patients % 2, patients, 0.08)
    others, _ = cohort_features(rng, mixing, 10)
    directions = np.linalg.svd(mixing)[2]
    familiar, foreign = directions[:4], directions[4:]
    assert max(novelty.is_novel(others + 3 * step).mean() for step in familiar) < 0.15
    assert min(novelty.is_novel(others + 3 * step).mean() for step in foreign) > 0.95


def test_augmentations_are_stretched_seeded_and_drawn_only_from_the_field():
    mask = disc_mask((90, 100), 50, 45, 44)
    image = np.random.default_rng(0).random(mask.shape, np.float32)
    clean = list(augmentations(image * mask, mask, 4, np.random.default_rng(1)))
    spoiled = augmentations(np.where(mask, image, np.float32(9)), mask, 4, np.random.default_rng(1))
    for (changed, inside), (again, _) in zip(clean, spoiled, strict=True):
        np.testing.assert_array_equal(changed, again)
        assert (changed.min(), changed.max()) == (0, 1) and not changed[~inside].any()
        assert inside.sum() > 0.6 * mask.sum()
