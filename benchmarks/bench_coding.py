"""The coders beside faiss and SPAMS, and tree search beside flat search.

Run as a script, it prints how often tree search finds the true nearest words: on generated
frames, or on the stills of a folder with a labels.csv that has folds.
"""

import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np
import spams
from bench_features import tissue_like
from harness import Case
from PIL import Image
from scipy.ndimage import gaussian_filter
from vlfeat import DenseSift

from endosift.coding import Codebook, encode, fit_codebook
from endosift.features import dense_sift
from endosift.geometry.finding import find_field
from endosift.geometry.view import View
from endosift.io.labels import read_labels
from endosift.models.tissue_recipes import TissueRecipe
from endosift.pipeline.tasks import Workers
from endosift.training.dataset import Dataset
from endosift.training.tissue.fit import train_tissue

SHAPE = (336, 464)


@cache
def _training_descriptors():
    return np.vstack([dense_sift(tissue_like(SHAPE, seed=seed)) for seed in range(1, 31)])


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


def _coders(descriptors, words) -> Iterator[Case]:
    index = faiss.IndexFlatL2(words.shape[1])
    index.add(words)
    for name, method, peer_name, peer in [
        ("BoW", "bow", "faiss", partial(index.search, descriptors, 1)),
        ("LLC, K=5", "llc", "faiss, NumPy", partial(faiss_llc, descriptors, words, index)),
        ("LSC, K=10", "lsc", "SPAMS", partial(spams_lsc, descriptors, words)),
    ]:
        yield Case(
            f"{name}, {len(descriptors):,} descriptors, {len(words)} words",
            partial(encode, descriptors, words, method),
            peer_name,
            peer,
        )


def _lsc_model():
    """Train a model as users do, on stills whose second class is a blurred first."""
    with TemporaryDirectory() as folder:
        for number in range(12):
            path = Path(folder, f"class{number % 2}", f"patient{number // 2}", "frame.png")
            path.parent.mkdir(parents=True)
            image = gaussian_filter(tissue_like(SHAPE, seed=number + 1), number % 2)
            Image.fromarray(image).save(path)
        dataset = Dataset.of(read_labels(Path(folder)), workers=Workers(1))
        return train_tissue(dataset, TissueRecipe(method="lsc"))[0].model


def _whole_frame(frame) -> Case:
    """Ours also stretches the contrast, calibrates the probabilities and checks for novelty."""
    model, field, vlfeat = _lsc_model(), find_field([frame]), DenseSift(frame.shape)
    words = model.encoder.codebook.words
    weights = np.random.default_rng(0).normal(size=(2, len(words)))
    assert len(model.encoder.descriptors(View(frame, field))) == len(vlfeat(frame))

    def ours():
        return model.predict(View(frame, field)).probabilities.argmax()

    def peer():
        pooled = np.ravel(spams_lsc(vlfeat(frame), words).mean(axis=1))
        return (weights @ pooled / np.linalg.norm(pooled)).argmax()

    return Case("A 464x336 frame to its class, with LSC", ours, "VLFeat, SPAMS", peer)


def cases() -> Iterator[Case]:
    frame = tissue_like(SHAPE)
    descriptors, words = dense_sift(frame), fit_codebook(_training_descriptors()).words
    yield from _coders(descriptors, words)
    yield from _coders(dense_sift(tissue_like((128, 128))), words)
    yield from _coders(dense_sift(tissue_like((1024, 1024))), words)
    yield _whole_frame(frame)
    yield Case(
        "LSC, K=10, by active set",
        partial(encode, descriptors, words),
        "our ADMM",
        partial(encode, descriptors, words, solver="admm"),
    )
    tree = fit_codebook(_training_descriptors(), 4096, tree=True)
    for name, method in [("BoW", "bow"), ("LLC, K=5", "llc"), ("LSC, K=10", "lsc")]:
        yield Case(
            f"{name}, 4,096 words, tree search",
            partial(encode, descriptors, tree, method),
            "our flat search",
            partial(encode, descriptors, Codebook(tree.words), method),
        )


def tree_recall(descriptors, tree, k):
    """The share of the true k nearest words that tree search finds."""
    found, true = (encode(descriptors, c, "llc", k=k) != 0 for c in (tree, Codebook(tree.words)))
    return found.multiply(true).sum() / true.sum()


def _real_descriptors(folder):
    """Descriptors of a labelled set of stills: those of the first fold, and of the others."""
    rows = read_labels(Path(folder, "labels.csv"))
    parts = {True: [], False: []}
    for row in rows[::3]:
        pixels = np.asarray(Image.open(row.path).convert("L"))
        view = View(pixels, find_field([pixels]))
        parts[row.fold == rows[0].fold].append(dense_sift(view.stretched, mask=view.mask))
    return np.vstack(parts[True]), np.vstack(parts[False])


if __name__ == "__main__":
    if sys.argv[1:]:
        searched, training = _real_descriptors(sys.argv[1])
    else:
        searched, training = dense_sift(tissue_like(SHAPE)), _training_descriptors()
    for n_words in (256, 4096):
        tree = fit_codebook(training, n_words, tree=True)
        shares = (f"K={k}: {tree_recall(searched, tree, k):.1%}" for k in (1, 5, 10))
        print(f"{n_words} words", *shares, sep=", ")
