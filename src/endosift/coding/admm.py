"""The alternating direction method of multipliers, which Kamen et al. solve LSC with."""

import numpy as np

from endosift._types import Array
from endosift.coding.search import Neighbours

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 5000
_MAX_MATRIX_ENTRIES = 2**22


def admm(neighbours: Neighbours, costs: Array) -> tuple[Array, int]:
    """Return the sparse codes, and the number that did not converge."""
    n, k = costs.shape
    mu = 0.5 if k <= 32 else 3.0
    words = neighbours.codebook.words.astype(np.float64)
    chunk = n if neighbours.complete else _MAX_MATRIX_ENTRIES // (k * max(k, words.shape[1])) + 1
    codes, n_failed = np.empty((n, k), np.float32), 0
    for start in range(0, n, chunk):
        rows = slice(start, start + chunk)
        basis = words if neighbours.complete else words[neighbours.indices[rows]]
        inverse = np.linalg.inv(2 * basis @ basis.mT + mu * np.eye(k) + mu)
        products = 2 * (basis @ neighbours.descriptors[rows, :, None])[..., 0]
        n_failed += _iterate(inverse, products, costs[rows] / mu, mu, codes[rows])
    return codes, n_failed


def _iterate(inverse: Array, products: Array, limits: Array, mu: float, codes: Array) -> int:
    """Step all codes together, setting each aside once it converges; count those left over."""
    rows = np.arange(len(codes))
    c, rho, gamma = np.zeros(codes.shape), np.zeros(codes.shape), np.zeros((len(codes), 1))
    for _ in range(_MAX_ITERATIONS):
        right = products + mu * c + rho + (mu - gamma)
        y = right @ inverse if inverse.ndim == 2 else np.einsum("nij,nj->ni", inverse, right)
        free, excess = y - rho / mu, y.sum(axis=1, keepdims=True) - 1
        c, previous = free - np.clip(free, -limits, limits), c
        rho += mu * (c - y)
        gamma += mu * excess
        done = np.abs(np.hstack([c - y, excess, mu * (c - previous)])).max(axis=1) < _TOLERANCE
        if done.any():
            codes[rows[done]] = c[done] / c[done].sum(axis=1, keepdims=True)
            state: tuple[Array, ...] = (rows, products, limits, c, rho, gamma)
            rows, products, limits, c, rho, gamma = (array[~done] for array in state)
            inverse = inverse if inverse.ndim == 2 else inverse[~done]
            if not len(rows):
                break
    codes[rows] = c
    return len(rows)
