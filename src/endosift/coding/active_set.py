"""An exact solver for sparse codes that sum to 1.

For such codes, ``|x - Bc|^2`` is c'Cc, with C the Gram matrix of the words less x. The solver
factors M = C + 1, which has the same solution and stays regular when x is one of the words.
"""

from typing import NamedTuple

import numpy as np

from endosift._jit import inlined, kernel
from endosift._lanes import WIDTH, if_less, least, load, minimum, spread
from endosift._types import Array
from endosift.coding.least_squares import factor_row, solve, word_gap, workspace
from endosift.coding.search import Neighbours

_TOLERANCE = 2e-7
# A word that depends on the active ones gets this share of its diagonal as a pivot: small enough
# for a step that drops one of them, but above the rounding of C.
_LEAST_PIVOT = 1e-6
# Costs this small would let rounding in C drive a code to infinity, so they get a slight ridge.
_TINY_COST, _RIDGE = 1e-4, 1e-5
_HUGE = float(np.finfo(np.float32).max)
_ORDINALS = np.arange(1, WIDTH + 1, dtype=np.float32)


class _State(NamedTuple):
    """Room for one descriptor's problem."""

    gram: Array  # C, of which only the active words' rows are filled.
    margins: Array  # How far each word's gradient may fall, and rise, before the word should enter.
    words: Array  # The active words, and for each of them:
    signs: Array
    weights: Array
    targets: Array
    factor: Array
    terms: Array


def active_set(neighbours: Neighbours, costs: Array) -> tuple[Array, int]:
    """Return the sparse codes, and the number that did not converge."""
    codebook, k = neighbours.codebook, costs.shape[1]
    padded = k + -k % WIDTH
    state = _State(
        np.zeros((k, padded), np.float32),
        np.full((2, padded), np.inf, np.float32),
        np.empty(k, np.uintp),
        np.empty(k),
        np.empty(k),
        np.empty(k),
        *workspace(k),
    )
    codes = np.zeros(costs.shape, np.float32)
    problem = (neighbours.indices, neighbours.distances, costs, codebook.words, codebook.gaps)
    return codes, _solve_all(*problem, state, codes)


@kernel
def _solve_all(
    indices: Array, distances: Array, costs: Array, words: Array, gaps: Array, state: _State,
    codes: Array,
) -> int:  # fmt: skip
    """Start on the best word, and add the one that most violates optimality until none does."""
    n_failed = 0
    for row in range(len(indices)):
        word, sign, size = _cheapest(distances, costs, row), 1.0, 0
        # Costs count from the first word's, which only moves the multiplier: large ones would
        # otherwise swamp M.
        base = costs[row, word]
        for other in range(indices.shape[1]):
            _release(state, other, costs[row, other], base)
        for _ in range(20 + 4 * indices.shape[1]):
            _fill_row(indices, distances, row, words, gaps, word, state.gram)
            state.words[size], state.signs[size], state.weights[size] = word, sign, 0.0
            state.margins[0, word] = state.margins[1, word] = np.inf
            size, multiplier = _settle(state, size + 1, costs, row, base)
            # A word that leaves at once was let in by rounding, and the code is optimal.
            left = state.margins[0, word] < np.inf
            word, sign = (word, 0.0) if left else _worst(state, size, multiplier + 1)
            if sign == 0.0:
                break
        n_failed += sign != 0.0
        for i in range(size):
            codes[row, state.words[i]] = state.weights[i]
    return n_failed


@inlined
def _cheapest(distances: Array, costs: Array, row: int) -> int:
    best, lowest = 0, np.inf
    for j in range(costs.shape[1]):
        objective = distances[row, j] + costs[row, j]
        best, lowest = j if objective < lowest else best, min(lowest, objective)
    return best


@inlined
def _release(state: _State, word: int, cost: float, base: float) -> None:
    state.margins[0, word] = min((cost - base) / 2, _HUGE)
    state.margins[1, word] = min((cost + base) / 2, _HUGE)


@inlined
def _fill_row(
    indices: Array, distances: Array, row: int, words: Array, gaps: Array, word: int, gram: Array
) -> None:
    i = np.uintp(word)
    index, distance = indices[row, i], distances[row, i]
    for j in range(indices.shape[1]):
        gap = word_gap(words, gaps, index, indices[row, j])
        gram[i, j] = (distance + distances[row, j] - gap) * np.float32(0.5)


@inlined
def _settle(state: _State, size: int, costs: Array, row: int, base: float) -> tuple[int, float]:
    """Solve with the newest word, dropping any that cross zero; return size and multiplier."""
    gram, _, words, signs, weights, targets, factor, terms = state
    first, ridge = size - 1, _RIDGE if base < _TINY_COST else 0.0
    while True:
        for position in range(first, size):
            i = np.uintp(position)
            for j in range(position + 1):
                factor[i, j] = gram[words[i], words[j]] + 1.0
            factor[i, i] += ridge * gram[words[i], words[i]]
            right = (base - signs[i] * costs[row, words[i]]) / 2
            factor_row(factor, terms, position, right, _LEAST_PIVOT * factor[i, i])
        multiplier = solve(factor, terms, size, targets)
        first = _advance(signs, weights, targets, size)
        if first == size:
            return size, multiplier
        _release(state, words[first], costs[row, words[first]], base)
        size -= 1
        words[first], signs[first], weights[first] = words[size], signs[size], weights[size]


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
def _worst(state: _State, size: int, multiplier: float) -> tuple[int, float]:
    """Return the word furthest past a margin and the sign it should take, which is 0 if none is."""
    width, minus = state.gram.shape[1], spread(-1.0)
    lowest, choices = spread(-_TOLERANCE), spread(0.0)
    for start in range(0, width, WIDTH):
        gradient = spread(multiplier)
        for i in range(size):
            entries = load(state.gram, np.intp(state.words[i]) * width + start)
            gradient = gradient + spread(state.weights[i]) * entries
        below = load(state.margins, start) + gradient
        above = load(state.margins, width + start) + gradient * minus
        # A choice is a word's number from 1, with its sign.
        number = load(_ORDINALS, 0) + spread(float(start))
        room = minimum(below, above)
        choices = if_less(room, lowest, if_less(below, above, number, number * minus), choices)
        lowest = minimum(room, lowest)
    choice = least(if_less(spread(least(lowest)), lowest, spread(np.inf), choices))
    return int(abs(choice)) - 1, np.sign(float(choice))
