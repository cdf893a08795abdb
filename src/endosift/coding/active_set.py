"""An exact solver for sparse codes that sum to 1.

For such codes, ``|x - Bc|^2`` is c'Cc, with C the Gram matrix of the words less x. The solver
works on M = C + 1, which has the same solution and stays regular when x is one of the words.
"""

import numpy as np

from endosift._jit import kernel
from endosift._types import Array
from endosift.coding.least_squares import factor_row, solve, word_gap, workspace
from endosift.coding.search import Neighbours
from endosift.features._inline import inlined

_TOLERANCE = 1e-7
# A word that depends on the active ones gets this pivot, and so a step that drops one of them.
_LEAST_PIVOT = 1e-9


def active_set(neighbours: Neighbours, costs: Array) -> tuple[Array, int]:
    """Return the sparse codes, and the number that did not converge."""
    codebook, k = neighbours.codebook, costs.shape[1]
    size = min(k, codebook.words.shape[1] + 2)
    codes = np.zeros(costs.shape, np.float32)
    n_failed = _solve_all(
        neighbours.indices, neighbours.distances, costs, codebook.words, codebook.gaps,
        np.empty((k, k)), np.empty(k), np.empty(size, np.uintp), *np.empty((3, size)),
        *workspace(size), codes,
    )  # fmt: skip
    return codes, n_failed


@kernel
def _solve_all(
    indices: Array, distances: Array, costs: Array, words: Array, gaps: Array,
    matrix: Array, limits: Array, active: Array, signs: Array, weights: Array, targets: Array,
    factor: Array, terms: Array, codes: Array,
) -> int:  # fmt: skip
    """Add the word that most violates optimality, and drop those that cross zero, until none does.

    `limits` holds half of each word's cost, or infinity while the word is active. Only the rows
    of active words are filled in `matrix`.
    """
    n_failed, k = 0, indices.shape[1]
    for row in range(len(indices)):
        word, sign = _cheapest(distances, costs, row, limits), 1.0
        # A constant in r only moves the multiplier; without it large costs would swamp M.
        base, size = limits[word], 0
        for _ in range(20 + 4 * k):
            active[size], signs[size], weights[size], limits[word] = word, sign, 0.0, np.inf
            _fill_row(indices, distances, row, words, gaps, word, matrix)
            ready, size = size, size + 1
            while ready < size:
                for i in range(ready, size):
                    for j in range(i + 1):
                        factor[np.uintp(i), j] = matrix[active[np.uintp(i)], active[j]]
                    right = base - signs[i] * costs[row, active[i]] / 2
                    factor_row(factor, terms, i, right, _LEAST_PIVOT)
                multiplier = solve(factor, terms, size, targets)
                ready = _advance(signs, weights, targets, size)
                if ready < size:
                    limits[active[ready]] = costs[row, active[ready]] / 2
                    size -= 1
                    active[ready], signs[ready] = active[size], signs[size]
                    weights[ready] = weights[size]
                    ready = min(ready, size - 1)
            word, sign = _worst(matrix, active, weights, size, multiplier - base, limits)
            if sign == 0.0 or size == len(active):
                break
        n_failed += sign != 0.0
        for i in range(size):
            codes[row, active[i]] = weights[i]
    return n_failed


@inlined
def _cheapest(distances: Array, costs: Array, row: int, limits: Array) -> int:
    """Find the best code of one word, and set every word's limit."""
    best, least = 0, np.inf
    for j in range(len(limits)):
        limits[j] = costs[row, j] / 2
        objective = distances[row, j] + costs[row, j]
        best, least = j if objective < least else best, min(least, objective)
    return best


@inlined
def _fill_row(
    indices: Array, distances: Array, row: int, words: Array, gaps: Array, word: int, matrix: Array
) -> None:
    i = np.uintp(word)
    index, offset = indices[row, i], np.float64(distances[row, i]) + 2
    for j in range(indices.shape[1]):
        gap = word_gap(words, gaps, index, indices[row, j])
        matrix[i, j] = (offset + distances[row, j] - gap) / 2


@inlined
def _advance(signs: Array, weights: Array, targets: Array, size: int) -> int:
    """Move towards the targets; return the first weight to reach zero, or `size` if none does."""
    blocking, share = size, 1.0
    for i in range(size):
        if signs[i] * targets[i] < 0.0:
            reached = weights[i] / (weights[i] - targets[i])
            if reached <= share:
                blocking, share = i, reached
    for i in range(size):
        weights[i] += share * (targets[i] - weights[i])
    return blocking


@inlined
def _worst(
    matrix: Array, active: Array, weights: Array, size: int, multiplier: float, limits: Array
) -> tuple[int, float]:
    """Return the word that most violates its limit and the sign it should take; 0 if none does."""
    worst, most, slope = 0, _TOLERANCE, 0.0
    for j in range(len(limits)):
        gradient = multiplier
        for i in range(size):
            gradient += weights[i] * matrix[active[i], j]
        violation = abs(gradient) - limits[j]
        if violation > most:
            worst, most, slope = j, violation, gradient
    return worst, -np.sign(slope)
