"""Counting of small integers."""

import numpy as np

from endosift._jit import kernel
from endosift._types import Array


def histogram(values: Array, n_bins: int) -> Array:
    """Count unsigned values, all below `n_bins`, several times faster than `numpy.bincount`."""
    counts = np.zeros((4, n_bins), np.int64)
    _count(values.ravel(), counts)
    total: Array = counts.sum(axis=0)
    return total


@kernel
def _count(values: Array, counts: Array) -> None:
    # Four tables take turns, so that a run of equal values does not wait on one counter.
    for group in range(values.size // 4):
        for turn in range(4):
            counts[turn, values[4 * group + turn]] += 1
    for i in range(values.size // 4 * 4, values.size):
        counts[0, values[i]] += 1
