import pickle

import numpy as np
import pytest
from coding_oracles import nearest, unit_vectors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from endosift.coding import Codebook, encode, fit_codebook
from endosift.coding.search import nearest_words
from endosift.errors import InputError
from endosift.io.container import load_container, save_container

pytestmark = pytest.mark.filterwarnings("error")
flat_and_tree = pytest.mark.parametrize("tree", [False, True])


def search(descriptors, codebook, k):
    descriptors.flags.writeable = False
    return nearest_words(descriptors, np.square(descriptors).sum(axis=1), codebook, k)


@pytest.mark.bounds
@given(st.integers(0, 999), st.integers(1, 130), st.integers(1, 40), st.integers(1, 130))
def test_flat_search_finds_the_nearest_words_despite_ties(seed, n_words, k, n_distinct):
    descriptors, k = unit_vectors(3, seed=seed), min(k, n_words)
    words = np.resize(unit_vectors(n_distinct, seed=seed + 1), (n_words, 16))
    found, distances = search(descriptors, Codebook(words), k), cdist(descriptors, words) ** 2
    assert all(len(set(row)) == k for row in found.indices.tolist())
    assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), atol=1e-6)
    assert_allclose(np.sort(found.distances), np.sort(distances)[:, :k], atol=1e-6)


def test_flat_search_spans_several_chunks():
    descriptors, words = unit_vectors(1000), unit_vectors(256, seed=1)
    found = search(descriptors, Codebook(words), 10)
    assert_array_equal(np.sort(found.indices), np.sort(nearest(descriptors, words, 10)))


@pytest.mark.bounds
@pytest.mark.parametrize(("n_words", "k"), [(2, 1), (8, 5), (64, 1), (64, 5), (64, 40)])
def test_tree_search_matches_a_plain_beam_search(n_words, k):
    codebook = fit_codebook(unit_vectors(2000, seed=1), n_words, tree=True)
    descriptors, centres = unit_vectors(5), np.vstack([codebook.nodes, codebook.words])
    for x, found in zip(descriptors, search(descriptors, codebook, k).indices, strict=True):
        beam = np.array([-1])
        while beam[0] < n_words - 2:
            children = np.concatenate([2 * beam + 2, 2 * beam + 3])
            beam = children[nearest([x], centres[children], max(2 * k, 4))[0]]
        assert sorted(found) == sorted(beam[:k] - (n_words - 2))


def test_tree_search_mostly_finds_the_nearest_word():
    codebook, descriptors = (
        fit_codebook(unit_vectors(5000, 8), 256, tree=True),
        unit_vectors(500, 8, 1),
    )
    found = encode(descriptors, codebook, "bow").indices
    assert np.mean(found == nearest(descriptors, codebook.words, 1)[:, 0]) > 0.9


@flat_and_tree
def test_words_find_two_clusters(tree):
    centres = unit_vectors(2)
    descriptors = np.repeat(centres, 200, axis=0) + np.random.default_rng(0).normal(
        0, 0.02, (400, 16)
    )
    assert cdist(centres, fit_codebook(descriptors, 2, tree=tree).words).min(axis=1).max() < 0.02


@flat_and_tree
def test_fitting_is_seeded_and_draws_a_sample(tree, monkeypatch):
    monkeypatch.setattr("endosift.coding.codebook.MAX_DESCRIPTORS", 300)
    first, again, other = (
        fit_codebook(unit_vectors(500), 16, tree=tree, seed=s) for s in (1, 1, 2)
    )
    assert_array_equal(first.words, again.words)
    assert not np.array_equal(first.words, other.words)


@flat_and_tree
def test_fewer_distinct_descriptors_than_words_are_all_kept(tree):
    distinct = unit_vectors(3)
    codebook = fit_codebook(np.tile(distinct, (20, 1)), 16, tree=tree)
    assert_allclose(encode(distinct, codebook, "bow") @ codebook.words, distinct, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_codebook(unit_vectors(10), 16), "too few"),
        (lambda: fit_codebook(unit_vectors(50), 12, tree=True), "power of 2"),
        (lambda: fit_codebook(unit_vectors(50) * np.nan, 4), "NaN"),
        (lambda: fit_codebook(unit_vectors(50), 0), "n_words"),
        (lambda: Codebook(unit_vectors(8), unit_vectors(7)), "tree nodes"),
    ],
)
def test_unusable_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def through_a_file(arrays, folder):
    save_container(folder / "model", "test", {}, arrays)
    return Codebook.from_container(load_container(folder / "model"), "codebook.")


@flat_and_tree
def test_a_codebook_survives_a_file_and_a_pickle(tree, tmp_path):
    codebook = fit_codebook(unit_vectors(200), 16, tree=tree)
    copies = (
        through_a_file(codebook.arrays("codebook."), tmp_path),
        pickle.loads(pickle.dumps(codebook)),
    )
    for copy in copies:
        assert_array_equal(copy.words, codebook.words)
        assert_array_equal(copy.nodes, codebook.nodes)


@pytest.mark.parametrize(
    "shapes",
    [
        {"words": (8,)},
        {"words": (0, 4)},
        {"words": (8, 0)},
        {"words": (8, 4), "nodes": (7, 4)},
        {"words": (8, 4), "nodes": (6, 3)},
        {"words": (6, 4), "nodes": (4, 4)},
    ],
)
def test_a_file_with_wrong_shapes_is_refused(shapes, tmp_path):
    arrays = {f"codebook.{name}": np.ones(shape, np.float32) for name, shape in shapes.items()}
    with pytest.raises(InputError):
        through_a_file(arrays, tmp_path)
