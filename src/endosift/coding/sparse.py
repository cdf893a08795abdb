"""Sparse coding, plain and locality-constrained.

Both minimise ``|x - Bc|^2 + sum(w * |c|)`` over codes c that sum to 1.
"""

import warnings

import numpy as np

from endosift._types import Array
from endosift.coding.active_set import active_set
from endosift.coding.admm import admm
from endosift.coding.search import Neighbours
from endosift.coding.settings import CoderSettings


class ConvergenceWarning(RuntimeWarning):
    """A solver ran out of steps, so some codes are approximate."""


def sc(neighbours: Neighbours, settings: CoderSettings) -> Array:
    """Give every word the same cost."""
    costs = np.full(neighbours.indices.shape, settings.penalty, np.float64)
    return _solve(neighbours, costs, settings.solver)


def lsc(neighbours: Neighbours, settings: CoderSettings) -> Array:
    """Make a word's cost grow with its distance."""
    costs = settings.penalty * neighbours.locality(settings.sigma)
    return _solve(neighbours, costs, settings.solver)


def _solve(neighbours: Neighbours, costs: Array, solver: str) -> Array:
    codes, n_failed = (admm if solver == "admm" else active_set)(neighbours, costs)
    if n_failed:
        advice = "Use the active-set solver." if solver == "admm" else "Raise the penalty."
        warnings.warn(
            f"The {solver} solver did not converge for {n_failed} of {len(codes)} descriptors. "
            + advice,
            ConvergenceWarning,
            stacklevel=2,
        )
    return codes
