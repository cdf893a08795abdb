"""Robust sparse least squares for unknowns of each frame, and a few that all frames share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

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

    def products(self) -> Array:
        """For each link, the mean products of its terms and its negated target, two by two."""
        parts = self.first_terms, -self.second_terms, self.shared_terms, -self.targets[..., None]
        terms = np.concatenate(parts, axis=2)
        return np.asarray(terms.transpose(0, 2, 1) @ terms / terms.shape[1])


def solve(
    batches: Iterable[Differences],
    weights: Array,
    stiffness: Array,
    shared_stiffness: float,
    scale: float,
) -> tuple[Array, Array]:
    """Fit the unknowns, giving less weight to links that miss by more than `scale`.

    Parameters
    ----------
    batches
        The equations. Only one batch of them is held at a time.
    weights : (links,) array
        What each link's mean squared error counts.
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
    reduced = ((batch.first, batch.second, batch.products()) for batch in batches)
    first, second, products = map(np.concatenate, zip(*reduced, strict=True))
    frames, robust = np.stack([first, second], axis=1), weights
    for _ in range(3):
        own, shared = _solve_once(frames, products, robust, stiffness, shared_stiffness)
        values = np.hstack([own[first], own[second], np.tile([*shared, 1], (len(first), 1))])
        misfits = np.einsum("li,lij,lj->l", values, products, values) / scale**2
        earlier, robust = robust, weights / (1 + misfits)
        # Solving again is worth its time only if some link's weight has changed severalfold.
        if np.all((robust >= earlier / 3) & (earlier >= robust / 3)):
            break
    return own, shared


def _solve_once(
    frames: Array, products: Array, weights: Array, stiffness: Array, shared_stiffness: float
) -> tuple[Array, Array]:
    n_own, n_pair = stiffness.shape[1], 2 * stiffness.shape[1]
    places = (n_own * frames[..., None] + np.arange(n_own)).reshape(-1, n_pair).astype(np.int32)
    factors = _factorised(places, products[:, :n_pair, :n_pair], weights, stiffness.ravel())
    # The shared unknowns would fill the factors, so they are eliminated apart (Schur complement).
    border = np.zeros((stiffness.size, products.shape[1] - n_pair))
    np.add.at(border, places, products[:, :n_pair, n_pair:] * weights[:, None, None])
    solved = factors.solve(border)
    corner = np.tensordot(weights, products[:, n_pair:, n_pair:], 1) - border.T @ solved
    corner += shared_stiffness * np.eye(len(corner))
    shared = -np.linalg.solve(corner[:-1, :-1], corner[:-1, -1])
    return -(solved @ [*shared, 1]).reshape(stiffness.shape), shared


def _factorised(places: Array, blocks: Array, weights: Array, diagonal: Array) -> SuperLU:
    """The sum of a diagonal and of weighted blocks, each at its places in the rows and columns."""
    rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
    entries = (blocks * weights[:, None, None]).ravel(), (rows.ravel(), columns.ravel())
    normal = sparse.csc_array(entries, shape=(len(diagonal),) * 2) + sparse.diags_array(diagonal)
    options = {"SymmetricMode": True}
    return splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
