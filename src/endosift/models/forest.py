"""The kernel that walks a random forest's flat arrays."""

import numpy as np

from endosift._jit import kernel
from endosift._types import Array


@kernel
def vote(
    features: Array, roots: Array, splits: Array, thresholds: Array, shares: Array, totals: Array
) -> None:
    """Step all trees in turn, without branching, so that their waits for memory overlap."""
    nodes, leaves = np.empty(len(roots), np.uint32), np.empty(len(roots), np.uint32)
    for sample in range(features.shape[0]):
        for tree in range(len(roots)):
            nodes[tree] = roots[tree]
        n_leaves = 0
        while n_leaves < len(roots):
            n_walking = 0
            for tree in range(len(roots) - n_leaves):
                node = nodes[tree]
                feature = splits[node, 0]
                above = features[sample, np.uint32(max(feature, 0))] > thresholds[node]
                nodes[np.uintp(n_walking)] = splits[node, np.uintp(1 + above)]
                leaves[np.uintp(n_leaves)] = splits[node, 1]
                n_walking += feature >= 0
                n_leaves += feature < 0
        for label in range(shares.shape[1]):
            total = totals[sample, label]
            for leaf in leaves:
                total += shares[leaf, label]
            totals[sample, label] = total
