"""Choosing the k least of a few dozen values, with no branch that depends on them."""

import numpy as np

from endosift._jit import inlined
from endosift._lanes import WIDTH, if_less, least, load, load_one, minimum, spread, store
from endosift._types import Array

#: Lists need this much room after their last value.
PADDING = 2 * WIDTH


@inlined
def keep_least(values: Array, labels: Array, count: int, k: int) -> None:
    """Move the k least of the first `count` values to the front, with their labels."""
    if count <= k:
        return
    limit = kth_least(values, count, k)
    kept = 0
    for i in range(count):
        value = values[i]
        values[np.uintp(kept)], labels[np.uintp(kept)] = value, labels[i]
        kept += value <= limit
    last = kept - 1
    while kept > k:  # Only ties at the limit lead here; the earliest stay.
        if values[last] == limit:
            kept -= 1
            values[last], labels[last] = values[kept], labels[kept]
        last -= 1


@inlined
def kth_least(values: Array, count: int, k: int) -> float:
    """Return the least value that at least k values do not exceed."""
    zero, one, far = spread(0.0), spread(1.0), spread(np.inf)
    store(values, count, far)
    store(values, count + WIDTH, far)
    best = far
    for start in range(0, count, PADDING):
        left, right = load(values, start), load(values, start + WIDTH)
        left_rank = right_rank = zero
        for i in range(count if k > 1 else 0):
            value = load_one(values, i)
            left_rank = left_rank + if_less(left, value, zero, one)
            right_rank = right_rank + if_less(right, value, zero, one)
        needed = spread(float(k if k > 1 else 0))
        best = minimum(best, if_less(left_rank, needed, far, left))
        best = minimum(best, if_less(right_rank, needed, far, right))
    return least(best)
