import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, ttest_rel
from sklearn import metrics as oracle

from endosift.errors import InputError
from endosift.training.folds import make_folds
from endosift.training.metrics import Outcomes, balanced_accuracy, kappa, paired_difference, score

seeds = st.integers(0, 10_000)


def cohort_of(text):
    """Five frames for each patient, whose class is a letter of `text`."""
    patients = np.repeat([f"p{n}" for n in range(len(text))], 5)
    return np.repeat(list(text), 5), patients, np.full(len(patients), "")


def outcomes_of(seed, n_classes, n=200):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n)
    weights = rng.integers(1, 5, (n, n_classes)) + 2 * np.eye(n_classes)[truth]
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    return Outcomes(truth, probabilities.argmax(axis=1), probabilities, rng.integers(9, size=n))


@given(st.text("abc", max_size=14), st.sampled_from(["patients", "leave-one-out", "paper"]), seeds)
def test_no_fold_splits_a_patient_is_empty_or_takes_a_whole_class(more, split, seed):
    labels, patients, column = cohort_of("aabbcc" + more)
    tests = make_folds(labels, patients, column, split, seed=seed).tests.values()
    for test in tests:
        assert test.any()
        assert not set(patients[test]) & set(patients[~test])
        assert set(labels[~test]) == set("abc")
    assert split == "paper" or (sum(tests) == 1).all()


def test_the_papers_splits_hold_out_a_fifth_of_each_class():
    labels, patients, column = cohort_of("a" * 20 + "b" * 10)
    tests = list(make_folds(labels, patients, column, "paper").tests.values())
    assert [sorted(labels[test][::5]) for test in tests] == [list("aaaabb")] * 5
    assert len({test.tobytes() for test in tests}) == 5


def test_impossible_splits_name_their_cause():
    labels, patients, column = cohort_of("aabb")
    with pytest.raises(InputError, match="only one patient has 'c'"):
        make_folds(*cohort_of("aabbc"))
    with pytest.raises(InputError, match=r"9 folds .* 4 patients \('a' 2, 'b' 2\)"):
        make_folds(labels, patients, column, n_folds=9)
    with pytest.raises(InputError, match="splits patient p0"):
        make_folds(labels, patients, (np.arange(20) % 2).astype(str))
    with pytest.raises(InputError, match="every patient with 'a'"):
        make_folds(labels, patients, np.repeat(["0", "1"], 10))


@given(seeds)
def test_figures_match_scikit_learn(seed):
    two = outcomes_of(seed, 2)
    figures, pair = score(two, ["a", "b"], "b"), (two.truth, two.predicted)
    expected = {
        "accuracy": oracle.accuracy_score(*pair),
        "balanced_accuracy": oracle.balanced_accuracy_score(*pair),
        "sensitivity": oracle.recall_score(*pair),
        "specificity": oracle.recall_score(*pair, pos_label=0),
        "ppv": oracle.precision_score(*pair),
        "npv": oracle.precision_score(*pair, pos_label=0),
        "f1": oracle.f1_score(*pair),
        "auc": oracle.roc_auc_score(two.truth, two.probabilities[:, 1]),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert kappa(*pair) == pytest.approx(oracle.cohen_kappa_score(*pair), abs=1e-4)


def test_the_auc_of_several_classes_is_their_mean():
    four = outcomes_of(0, 4)
    expected = oracle.roc_auc_score(four.truth, four.probabilities, multi_class="ovr")
    assert score(four, list("abcd"), None)["auc"] == pytest.approx(expected, abs=1e-4)


def test_intervals_widen_with_patients_not_frames():
    patients = np.repeat(np.arange(10), 500)
    truth = np.arange(5000) % 2
    predicted = np.where(patients < 7, truth, 1 - truth)
    outcomes = Outcomes(truth, predicted, np.eye(2)[predicted], patients)
    assert score(outcomes, ["a", "b"], "a")["intervals"]["accuracy"] == pytest.approx(
        [0.35, 0.93], abs=0.03
    )
    assert score(outcomes[patients == 0], ["a", "b"], "a")["intervals"]["accuracy"] is None
    assert paired_difference(outcomes, outcomes)["interval"] == [0, 0]


@pytest.mark.parametrize("right", [True, False])
def test_a_perfect_score_is_as_sure_as_its_patients_make_it(right):
    patients = np.repeat(np.arange(18), 50)
    truth = (patients >= 6).astype(int)
    predicted = truth if right else 1 - truth
    bounds = score(Outcomes(truth, predicted, np.eye(2)[predicted], patients), "ab", "a")
    # Half of the AUC rests on 6 patients and half on 12, which is as sure as 16 alike would be.
    for name, n in {"accuracy": 18, "auc": 16, "sensitivity": 6, "specificity": 12}.items():
        jeffreys = beta.ppf(0.025, n, 0.5)
        expected = [jeffreys, 1] if right else [0, 1 - jeffreys]
        assert bounds["intervals"][name] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("n_patients", [4, 18, 60])
def test_each_error_widens_a_perfect_scores_interval_a_little(n_patients):
    patients = np.repeat(np.arange(n_patients), 40)
    truth, order = patients % 2, np.random.default_rng(0).permutation(len(patients))
    found = []
    for n_wrong in range(5):
        predicted = np.where(order < n_wrong, 1 - truth, truth)
        figures = score(Outcomes(truth, predicted, np.eye(2)[predicted], patients), "ab", "a")
        found.append([each for each in figures["intervals"].values() if isinstance(each, list)])
    lows, highs = np.transpose(found)
    assert (highs - lows >= (highs - lows)[:, :1] - 1e-9).all()
    assert ((np.diff(lows) <= 0) & (np.diff(lows) > -0.03)).all()


def test_a_difference_gets_the_paired_t_interval():
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(12), 50)
    rights = [rng.random(600) < rng.uniform(low, 1, 12)[patients] for low in (0.7, 0.4)]
    pair = [Outcomes(0 * patients, 1 - right, np.eye(2)[1 - right], patients) for right in rights]
    expected = ttest_rel(*(right.reshape(12, 50).mean(axis=1) for right in rights))
    assert paired_difference(*pair)["interval"] == pytest.approx(
        expected.confidence_interval(), abs=0.01
    )


def test_a_class_that_one_patient_shows_has_no_interval():
    outcomes = outcomes_of(0, 2)
    outcomes.patients[outcomes.truth == 1] = 3
    recalls = score(outcomes, "ab", None)["intervals"]["recall"]
    assert recalls["a"] is not None
    assert recalls["b"] is None


@pytest.mark.parametrize("n_patients", [6, 18])
@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng, n: rng.beta(1.6, 0.4, n), 0.8),
        (lambda rng, n: np.where(rng.random(n) < 0.1, 0.1, 0.99), 0.901),
    ],
    ids=["unlike patients", "one in ten fails outright"],
)
def test_intervals_hold_the_truth_as_often_as_they_claim(draw, truth, n_patients):
    rng, n_held = np.random.default_rng(0), 0
    patients = np.repeat(np.arange(n_patients), 30)
    for _ in range(300):
        predicted = (patients + (rng.random(len(patients)) > draw(rng, n_patients)[patients])) % 2
        outcomes = Outcomes(patients % 2, predicted, np.eye(2)[predicted], patients)
        low, high = balanced_accuracy(outcomes).interval()
        n_held += low <= truth <= high
    assert 0.93 <= n_held / 300 < 1
