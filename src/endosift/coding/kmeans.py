"""Flat and hierarchical k-means."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from endosift._types import Array

_FLAT_ITERATIONS = 25
_SPLIT_ITERATIONS = 10


def flat_centres(descriptors: Array, n_words: int, rng: np.random.Generator) -> Array:
    """Run Lloyd's algorithm from randomly chosen descriptors."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    start = descriptors[rng.choice(len(descriptors), n_words, replace=False)]
    # Threads would add partial sums in varying order, and so change the words from run to run.
    with threadpool_limits(1), warnings.catch_warnings():
        # It warns of duplicate words, which every coder accepts.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = KMeans(n_words, init=start, max_iter=_FLAT_ITERATIONS).fit(descriptors)
    return np.asarray(model.cluster_centers_)


def tree_centres(descriptors: Array, n_words: int, rng: np.random.Generator) -> Array:
    """Return the centres of a complete binary tree, level by level and without the root."""
    centres: list[Array] = []
    level = [descriptors]
    with threadpool_limits(1):
        while len(level) < n_words:
            level = [half for members in level for half in _split(members, rng)]
            centres += [members.mean(axis=0, dtype=np.float64) for members in level]
    return np.array(centres)


def _split(members: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Divide by 2-means. Descriptors that are all alike go to both sides, so no node is empty."""
    whole = members.sum(axis=0)
    left = whole / len(members)
    heights = members @ (members[rng.integers(len(members))] - left)
    chosen = heights > heights.mean()
    for _ in range(_SPLIT_ITERATIONS):
        if chosen.all() or not chosen.any():
            break
        part, n_chosen = chosen.astype(np.float32) @ members, int(chosen.sum())
        left, right = (whole - part) / (len(members) - n_chosen), part / n_chosen
        chosen, previous = members @ (right - left) > (right @ right - left @ left) / 2, chosen
        if np.array_equal(chosen, previous):
            break
    if chosen.all() or not chosen.any():
        return members[:1], members[:1]
    return members[~chosen], members[chosen]
