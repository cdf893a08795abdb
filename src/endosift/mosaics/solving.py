"""Robust sparse least squares for unknowns of each frame, and a few that all frames share."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from endosift._types import Array


class Differences(NamedTuple):
    """Equations between the two frames of each link.

    With u the unknowns of each frame and s the shared ones, a link's equations say that
    ``first_terms @ u[first] - second_terms @ u[second] + shared_terms @ s`` equals `targets`.
    The terms have the shape (links, equations, unknowns), and `targets` (links, equations).
    """

    first: Array
    second: Array
    first_terms: Array
    second_terms: Array
    shared_terms: Array
    targets: Array

    def misfits(self, own: Array, shared: Array) -> Array:
        """The root mean square of each link's errors."""
        errors = np.einsum("lek,lk->le", self.first_terms, own[self.first])
        errors -= np.einsum("lek,lk->le", self.second_terms, own[self.second])
        errors += self.shared_terms @ shared - self.targets
        return np.asarray(np.sqrt(np.mean(errors**2, axis=1)))


def solve(
    equations: Differences, weights: Array, stiffness: Array, shared_stiffness: float, scale: float
) -> tuple[Array, Array]:
    """Fit the unknowns, giving less weight to links that miss by more than `scale`.

    Parameters
    ----------
    equations
    weights : (links,) array
        One over the variance of each of a link's equations.
    stiffness : (frames, unknowns) array
        One over the variance with which each unknown is expected to be 0.
    shared_stiffness : float
        The same for the shared unknowns.
    scale : float

    Returns
    -------
    own : (frames, unknowns) array
    shared : array
    """
    own, shared = _solve_once(equations, weights, stiffness, shared_stiffness)
    for _ in range(2):
        misfits = equations.misfits(own, shared) / scale
        if not np.any(misfits > 1):
            break
        own, shared = _solve_once(
            equations, weights / (1 + misfits**2), stiffness, shared_stiffness
        )
    return own, shared


def _solve_once(
    equations: Differences, weights: Array, stiffness: Array, shared_stiffness: float
) -> tuple[Array, Array]:
    n_own, n_shared = stiffness.shape[1], equations.shared_terms.shape[2]
    parts = equations.first_terms, -equations.second_terms, equations.shared_terms
    terms = np.concatenate([*parts, equations.targets[..., None]], axis=2)
    products = terms.transpose(0, 2, 1) @ terms * weights[:, None, None]
    frames = np.stack([equations.first, equations.second], axis=1)
    places = (n_own * frames[..., None] + np.arange(n_own)).reshape(-1, 2 * n_own)
    rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
    entries = products[:, : 2 * n_own, : 2 * n_own].ravel(), (rows.ravel(), columns.ravel())
    normal = sparse.csc_array(entries, shape=(stiffness.size,) * 2)
    normal += sparse.diags_array(stiffness.ravel())
    border = np.zeros((stiffness.size, n_shared + 1))
    np.add.at(border, places, products[:, : 2 * n_own, 2 * n_own :])
    # The shared unknowns would fill the factors, so they are eliminated apart (Schur complement).
    options = {"SymmetricMode": True}
    solved = splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve(
        border
    )
    corner = products[:, 2 * n_own :, 2 * n_own :].sum(axis=0) - border.T @ solved
    shared = np.linalg.solve(
        corner[:-1, :-1] + shared_stiffness * np.eye(n_shared), corner[:-1, -1]
    )
    return (solved[:, -1] - solved[:, :-1] @ shared).reshape(stiffness.shape), shared
