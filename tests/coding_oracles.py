"""Slow, obvious versions of the coders, and problems to try them on."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist


def unit_vectors(n, size=16, seed=0):
    """Rows that are, like SIFT, positive, of unit length and fairly close to each other."""
    rows = np.random.default_rng(seed).gamma(1.0, size=(n, size))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def nearest(descriptors, words, k):
    return np.argsort(cdist(descriptors, words), axis=1, kind="stable")[:, :k]


def code_each(descriptors, words, k, solve):
    """Call ``solve(x, basis, distances)`` for each descriptor and its k nearest words."""
    codes = np.zeros((len(descriptors), len(words)))
    for code, x, chosen in zip(codes, descriptors, nearest(descriptors, words, k), strict=True):
        basis = words[chosen].astype(float)
        code[chosen] = solve(x, basis, np.linalg.norm(basis - x, axis=1))
    return codes


def ridge_code(x, basis, ridge):
    code = np.linalg.solve((basis - x) @ (basis - x).T + np.diag(ridge), np.ones(len(basis)))
    return code / code.sum()


def lasso_code(x, basis, costs):
    """Solve for the positive and negative parts of the code with SciPy's SLSQP."""
    k = len(basis)
    signs = np.hstack([np.eye(k), -np.eye(k)])
    both, costs = signs.T @ basis, np.tile(costs, 2)

    def objective(parts):
        residual = parts @ both - x
        return residual @ residual + costs @ parts, 2 * both @ residual + costs

    total = signs.sum(axis=0)
    result = minimize(
        objective,
        np.eye(2 * k)[0],
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * (2 * k),
        constraints={"type": "eq", "fun": lambda parts: total @ parts - 1, "jac": lambda _: total},
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    return signs @ result.x


def optimality_gap(x, basis, costs, code):
    """How far a code is from having a multiplier that meets every word's condition."""
    gradient = 2 * basis @ (code @ basis - x)
    lowest = -gradient - np.where(code < 0, -costs, costs)
    highest = -gradient + np.where(code > 0, -costs, costs)
    return lowest.max() - highest.min()
