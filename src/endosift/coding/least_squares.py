"""Least squares with weights that sum to 1, on a set of words that grows one at a time.

The problem is to minimise c'Mc / 2 - r'c. M is factored as LDL', a row at a time. Below its
diagonal `factor` holds L; `terms` holds, for each row, 1 / D, inverse(L) 1 and inverse(L) r.
"""

import numpy as np

from endosift._jit import inlined
from endosift._types import Array
from endosift.coding.search import squared_distance


def workspace(size: int) -> tuple[Array, Array]:
    """Allocate `factor` and `terms` for up to `size` words."""
    return np.empty((size, size)), np.empty((size, 3))


@inlined
def word_gap(words: Array, gaps: Array, i: int, j: int) -> float:
    """Return the squared distance between two words, from the codebook's table if it has one."""
    if gaps.size:
        return gaps[np.uintp(i), np.uintp(j)]  # type: ignore[no-any-return]
    return squared_distance(words, i, words, j)


@inlined
def factor_row(factor: Array, terms: Array, row: int, right: float, least_pivot: float) -> None:
    """Take in a row of M, written into `factor` up to the diagonal, and its entry of r."""
    m = np.uintp(row)
    for i in range(m):
        known = 0.0
        for j in range(i):
            known += factor[i, j] * factor[m, j]
        factor[m, i] -= known
    square = ones = rights = 0.0
    for i in range(m):
        lower = factor[m, i] * terms[i, 0]
        square += lower * factor[m, i]
        ones += lower * terms[i, 1]
        rights += lower * terms[i, 2]
        factor[m, i] = lower
    terms[m, 0] = 1 / max(factor[m, m] - square, least_pivot)
    terms[m, 1], terms[m, 2] = 1 - ones, right - rights


@inlined
def solve(factor: Array, terms: Array, size: int, weights: Array) -> float:
    """Write the solution for the first `size` rows; return v, for which Mc + v = r."""
    total = norm = 0.0
    for i in range(size):
        total += terms[i, 0] * terms[i, 1] * terms[i, 2]
        norm += terms[i, 0] * terms[i, 1] * terms[i, 1]
    multiplier = (total - 1) / norm
    for i in range(size):
        weights[i] = terms[i, 0] * (terms[i, 2] - multiplier * terms[i, 1])
    for back in range(1, size):
        last = np.uintp(size - back)
        weight = weights[last]
        for i in range(last):
            weights[i] -= factor[last, i] * weight
    return multiplier
