"""Locality-constrained linear coding."""

import numpy as np

from endosift._jit import kernel
from endosift._types import Array
from endosift.coding.least_squares import factor_row, solve, word_gap, workspace
from endosift.coding.search import Neighbours
from endosift.coding.settings import CoderSettings

_RIDGE_PER_TRACE = 1e-4
# Distances are float32, and a smaller ridge would be lost in their rounding.
_LEAST_RIDGE = 1e-6


def llc(neighbours: Neighbours, settings: CoderSettings) -> Array:
    """Rebuild each descriptor from its words by ridge regression, with weights that sum to 1.

    On all words, the ridge is ``penalty * locality**2``. On fewer, it is 1e-4 of the sum of their
    squared distances.
    """
    distances, codebook = neighbours.distances, neighbours.codebook
    k = distances.shape[1]
    if neighbours.complete:
        ridges = settings.penalty * neighbours.locality(settings.sigma) ** 2
    else:
        ridges = np.repeat(distances @ np.full(k, _RIDGE_PER_TRACE), k).reshape(-1, k)
    codes = np.empty_like(distances)
    _solve_all(
        neighbours.indices, distances, ridges, codebook.words, codebook.gaps,
        *workspace(k), np.empty(k), codes,
    )  # fmt: skip
    return codes


@kernel
def _solve_all(
    indices: Array, distances: Array, ridges: Array, words: Array, gaps: Array,
    factor: Array, terms: Array, weights: Array, codes: Array,
) -> None:  # fmt: skip
    n, k = indices.shape
    for row in range(n):
        for i in range(k):
            distance, ridge = np.float64(distances[row, i]), max(ridges[row, i], _LEAST_RIDGE)
            for j in range(i):
                gap = word_gap(words, gaps, indices[row, i], indices[row, j])
                factor[i, j] = (distance + distances[row, j] - gap) / 2
            factor[i, i] = distance + ridge
            factor_row(factor, terms, i, 0.0, ridge)
        solve(factor, terms, k, weights)
        for i in range(k):
            codes[row, i] = weights[i]
