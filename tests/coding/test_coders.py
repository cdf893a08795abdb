import numpy as np
import pytest
from coding_oracles import code_each, lasso_code, nearest, optimality_gap, ridge_code, unit_vectors
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from endosift.coding import Codebook, CoderSettings, encode, encode_and_pool, fit_codebook
from endosift.coding.settings import CODERS
from endosift.coding.sparse import ConvergenceWarning
from endosift.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

X, WORDS = unit_vectors(12), 0.9 * unit_vectors(40, seed=1)
# ADMM stops when its steps are small, which on a flat objective is short of the solution.
each_solver = pytest.mark.parametrize(("solver", "atol"), [("active-set", 3e-5), ("admm", 1e-3)])
each_coder = pytest.mark.parametrize(
    ("method", "k"), [*((method, None) for method in CODERS), ("llc", 40), ("lsc", 40)]
)


def dense(*arguments, **options):
    return encode(*arguments, **options).toarray()


@pytest.mark.bounds
def test_bow_picks_the_nearest_word():
    assert_array_equal(dense(X, WORDS, "bow"), np.eye(40)[nearest(X, WORDS, 1)[:, 0]])


@pytest.mark.bounds
@pytest.mark.parametrize("k", [None, 1, 12])
def test_llc_on_the_nearest_words_matches_a_direct_solve(k):
    def solve(x, basis, distances):
        return ridge_code(x, basis, np.full(len(basis), 1e-4 * distances @ distances))

    assert_allclose(dense(X, WORDS, "llc", k=k), code_each(X, WORDS, k or 5, solve), atol=1e-4)


def test_exact_llc_matches_a_direct_solve():
    expected = code_each(
        X, WORDS, 40, lambda x, b, d: ridge_code(x, b, 0.03 * np.exp(d / 0.4) ** 2)
    )
    assert_allclose(dense(X, WORDS, "llc", k=40, penalty=0.03, sigma=0.4), expected, atol=1e-5)


@each_solver
@pytest.mark.parametrize(("k", "penalty"), [(None, 0.1), (40, 0.1), (35, 0.01), (10, 0.002)])
def test_lsc_matches_scipy(k, penalty, solver, atol):
    expected = code_each(
        X, WORDS, k or 10, lambda x, b, d: lasso_code(x, b, penalty * np.exp(2 * d))
    )
    assert_allclose(dense(X, WORDS, k=k, penalty=penalty, solver=solver), expected, atol=atol)


@each_solver
def test_sc_matches_scipy(solver, atol):
    expected = code_each(X, WORDS, 40, lambda x, basis, _: lasso_code(x, basis, np.full(40, 0.05)))
    assert expected.min() < -0.01
    assert_allclose(dense(X, WORDS, "sc", penalty=0.05, solver=solver), expected, atol=atol)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([2, 3, 8, 32]),
    n_words=st.integers(1, 70),
    share=st.floats(0, 1),
    method=st.sampled_from(["sc", "lsc"]),
    penalty=st.sampled_from([1e-3, 0.01, 0.1, 3]),
    sigma=st.sampled_from([0.2, 0.5, 10]),
)
def test_sparse_codes_are_optimal(seed, size, n_words, share, method, penalty, sigma):
    descriptors, words = unit_vectors(8, size, seed), unit_vectors(n_words, size, seed + 1)
    words *= np.random.default_rng(seed).uniform(0.7, 1, (n_words, 1))
    k = n_words if method == "sc" else max(1, round(share * n_words))
    codes = dense(descriptors, words, method, k=k, penalty=penalty, sigma=sigma)
    for x, code, chosen in zip(descriptors, codes, nearest(descriptors, words, k), strict=True):
        basis = words[chosen].astype(float)
        locality = np.exp(np.linalg.norm(basis - x, axis=1) / sigma) if method == "lsc" else 1
        costs = np.broadcast_to(penalty * locality, k)
        assert code[chosen].sum() == pytest.approx(1, abs=1e-5)
        assert optimality_gap(x, basis, costs, code[chosen]) < 1e-5 + 1e-4 * costs.min()


@pytest.mark.bounds
@pytest.mark.parametrize("method", ["sc", "lsc"])
def test_more_words_than_dimensions_with_duplicates(method):
    descriptors, words = unit_vectors(6, 3), np.tile(0.8 * unit_vectors(9, 3, seed=1), (2, 1))
    codes = dense(descriptors, words, method, k=18, penalty=0.001)
    expected = dense(descriptors, words[:9], method, k=9, penalty=0.001)
    assert_allclose(codes @ words, expected @ words[:9], atol=1e-4)


@pytest.mark.parametrize("penalty", [1e-3, 1e-4, 1e-9])
@pytest.mark.parametrize("spread", [0, 1e-7, 1e-5])
def test_nearly_equal_words_do_not_stall_the_active_set(penalty, spread):
    descriptors, words = unit_vectors(20, 64), np.tile(unit_vectors(50, 64, seed=1), (3, 1))
    words += np.random.default_rng(0).normal(0, spread, words.shape)
    for x, code in zip(descriptors, dense(descriptors, words, "sc", penalty=penalty), strict=True):
        assert optimality_gap(x, words.astype(float), np.full(150, penalty), code) < 1e-4


def test_very_large_costs_leave_the_nearest_word():
    assert_allclose(dense(X, WORDS, sigma=0.005, penalty=1), dense(X, WORDS, "bow"), atol=1e-6)


def test_admm_reports_a_failure_to_converge():
    with pytest.warns(ConvergenceWarning, match="12 of 12"):
        encode(X, WORDS, penalty=1e5, solver="admm")


@each_coder
@pytest.mark.parametrize("n_distinct", [1, 4, 20, 40])
def test_duplicate_words_zero_descriptors_and_exact_hits_give_finite_codes(method, k, n_distinct):
    words = np.resize(unit_vectors(n_distinct), (40, 16))
    codes = dense(np.vstack([words[:4], np.zeros(16), unit_vectors(4, seed=2)]), words, method, k=k)
    assert np.abs(codes).max() < 3
    assert_allclose(codes.sum(axis=1), 1, atol=1e-5)


@each_coder
def test_memory_layout_and_precision_do_not_matter(method, k):
    codes = dense(np.asfortranarray(X, float), np.repeat(WORDS, 2, axis=0)[::2], method, k=k)
    assert_array_equal(codes, dense(X, Codebook(WORDS), method, k=k))


@pytest.mark.parametrize("method", ["llc", "lsc"])
def test_a_codebook_too_large_for_a_table_codes_alike(method):
    words = np.vstack([WORDS, -unit_vectors(2100)])
    assert_allclose(dense(X, words, method)[:, :40], dense(X, WORDS, method), atol=1e-4)


def test_long_inputs_are_coded_in_batches(monkeypatch):
    expected = dense(X, WORDS)
    monkeypatch.setattr("endosift.coding.encoding._BATCH_ENTRIES", 45)
    assert_allclose(dense(X, WORDS), expected, atol=1e-5)


def test_words_changed_in_place_are_seen():
    words = WORDS.copy()
    before = dense(X, words, "bow")
    words[:] = words[::-1].copy()
    assert_array_equal(dense(X, words, "bow"), before[:, ::-1])


@each_coder
@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_pooling_matches_the_dense_codes(method, k, pooling):
    codebook = fit_codebook(unit_vectors(300), 64, tree=True)
    expected = getattr(np, pooling)(dense(X, codebook, method, k=k), axis=0)
    expected = np.maximum(expected, 0) if pooling == "max" else expected
    pooled = encode_and_pool(X, codebook, CoderSettings(method, k), pooling)
    assert pooled.dtype == np.float32
    assert_allclose(pooled, expected / np.linalg.norm(expected), atol=1e-6)


def test_no_descriptors_give_no_codes():
    assert encode(X[:0], WORDS).shape == (0, 40)
    assert_array_equal(encode_and_pool(X[:0], WORDS, CoderSettings()), np.zeros(40))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 41}, "only 40 words"),
        ({"words": WORDS[:9]}, "only 9 words"),
        ({"k": 0}, "k is 0"),
        ({"method": "vlad"}, "bow, sc, llc, lsc"),
        ({"solver": "newton"}, "solver"),
        ({"penalty": 0}, "penalty"),
        ({"sigma": np.nan}, "sigma"),
        ({"sigma": 1e-4}, "overflows"),
        ({"descriptors": 512 * X}, "length 512"),
        ({"descriptors": X / 10}, "length 0.1"),
        ({"descriptors": X * np.nan}, "length nan"),
        ({"descriptors": X[0]}, "2-D"),
        ({"words": WORDS[:, :8]}, "16 entries"),
        ({"words": WORDS * np.inf}, "NaN or huge"),
        ({"words": WORDS[:0]}, "no words"),
    ],
)
def test_unusable_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        encode(**{"descriptors": X, "words": WORDS} | change)
