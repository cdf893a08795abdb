"""The coders beside faiss and SPAMS, and tree search beside flat search.

Run as a script, it prints how often tree search finds the true nearest words.
"""

from collections.abc import Iterator
from functools import cache, partial

import faiss
import numpy as np
import spams
from bench_features import tissue_like
from harness import Case
from vlfeat import DenseSift

from endosift.coding import Codebook, CoderSettings, encode, encode_and_pool, fit_codebook
from endosift.features import dense_sift

SHAPE = (336, 464)


@cache
def _codebook(n_words, tree=False):
    frames = (tissue_like(SHAPE, seed=seed) for seed in range(1, 31))
    return fit_codebook(np.vstack([dense_sift(frame) for frame in frames]), n_words, tree=tree)


def faiss_llc(descriptors, words, index):
    nearest = index.search(descriptors, 5)[1]
    offsets = words[nearest] - descriptors[:, None]
    gram = offsets @ offsets.mT
    gram += 1e-4 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(5, dtype=np.float32)
    codes = np.linalg.solve(gram, np.ones(5, np.float32))
    return nearest, codes / codes.sum(axis=1, keepdims=True)


def spams_lsc(descriptors, words):
    """The nearest that SPAMS comes: the weighted lasso on all words, with no sum constraint."""
    squares = 1 + np.square(words).sum(axis=1) - 2 * descriptors @ words.T
    locality = np.exp(np.sqrt(np.maximum(squares, 0)) / 0.5)
    # SPAMS halves the squared error, so its penalty is half of ours.
    return spams.lassoWeighted(descriptors.T, words.T, locality.T, lambda1=0.05, numThreads=1)


def _coders(descriptors, words, has_target) -> Iterator[Case]:
    index = faiss.IndexFlatL2(words.shape[1])
    index.add(words)
    for name, method, peer_name, peer, target in [
        ("BoW", "bow", "faiss", partial(index.search, descriptors, 1), 1),
        ("LLC, K=5", "llc", "faiss, NumPy", partial(faiss_llc, descriptors, words, index), 2.5),
        ("LSC, K=10", "lsc", "SPAMS", partial(spams_lsc, descriptors, words), 5),
    ]:
        yield Case(
            f"{name}, {len(descriptors):,} descriptors, {len(words)} words",
            partial(encode, descriptors, words, method),
            peer_name,
            peer,
            target if has_target else None,
        )


def _whole_frame(frame, codebook) -> Case:
    """Descriptors, codes, pooling and a linear classifier."""
    weights = np.random.default_rng(0).normal(size=(2, len(codebook)))
    settings, vlfeat = CoderSettings("lsc"), DenseSift(frame.shape)

    def ours():
        return (weights @ encode_and_pool(dense_sift(frame), codebook, settings)).argmax()

    def peer():
        pooled = np.ravel(spams_lsc(vlfeat(frame), codebook.words).mean(axis=1))
        return (weights @ pooled / np.linalg.norm(pooled)).argmax()

    return Case("A 464x336 frame to its class, with LSC", ours, "VLFeat, SPAMS", peer, 6)


def cases() -> Iterator[Case]:
    frame = tissue_like(SHAPE)
    descriptors, words = dense_sift(frame), _codebook(256).words
    yield from _coders(descriptors, words, has_target=True)
    yield from _coders(dense_sift(tissue_like((128, 128))), words, has_target=False)
    yield from _coders(dense_sift(tissue_like((1024, 1024))), words, has_target=False)
    yield _whole_frame(frame, _codebook(256))
    yield Case(
        "LSC, K=10, by active set",
        partial(encode, descriptors, words),
        "our ADMM",
        partial(encode, descriptors, words, solver="admm"),
        None,
    )
    tree = _codebook(4096, tree=True)
    for name, method in [("BoW", "bow"), ("LLC, K=5", "llc"), ("LSC, K=10", "lsc")]:
        yield Case(
            f"{name}, 4,096 words, tree search",
            partial(encode, descriptors, tree, method),
            "our flat search",
            partial(encode, descriptors, Codebook(tree.words), method),
            None,
        )


def tree_recall(descriptors, tree, k):
    """The share of the true k nearest words that tree search finds."""
    found, true = (encode(descriptors, c, "llc", k=k) != 0 for c in (tree, Codebook(tree.words)))
    return found.multiply(true).sum() / true.sum()


if __name__ == "__main__":
    for n_words in (256, 4096):
        for k in (1, 5, 10):
            share = tree_recall(dense_sift(tissue_like(SHAPE)), _codebook(n_words, tree=True), k)
            print(f"{n_words} words, K={k}: {share:.1%}")
