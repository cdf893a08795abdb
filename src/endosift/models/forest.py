"""A random forest as flat arrays, and the kernel that walks it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from endosift._jit import kernel
from endosift._types import Array
from endosift.errors import InputError
from endosift.models.classifiers import Classifier

if TYPE_CHECKING:
    from endosift.io.container import Container


@dataclass(frozen=True, eq=False)
class Forest(Classifier):
    """Trees in one table of nodes. Scores are the logarithms of the classes' mean shares.

    Attributes
    ----------
    roots : (n_trees,) int32
    splits : (n_nodes, 3) int32
        The feature, and the nodes to go to when it is at most, or above, the threshold. Children
        come after their parent. A leaf has feature -1, and its row of `shares` in second place.
    thresholds : (n_nodes,) float32
    shares : (n_leaves, n_classes) float32
    n_features : (1,) int32
    """

    roots: Array
    splits: Array
    thresholds: Array
    shares: Array
    n_features: Array

    def scores(self, features: Array) -> Array:
        self._check_width(features, self.n_features[0])
        # Starting above zero keeps the logarithm of a unanimous vote finite.
        totals = np.full((len(features), self.shares.shape[1]), 1e-2)
        features = np.array(features, np.float32, order="C")
        _vote(features, self.roots, self.splits, self.thresholds, self.shares, totals)
        scores: Array = np.log(totals)
        return scores

    @classmethod
    def read(cls, container: Container, prefix: str, n_classes: int) -> Self:
        splits = container.array(f"{prefix}/splits", np.int32, (None, 3))
        forest = cls(
            container.array(f"{prefix}/sharpness", np.float64, (1,)),
            container.array(f"{prefix}/roots", np.int32, (None,)),
            splits,
            container.array(f"{prefix}/thresholds", np.float32, (len(splits),)),
            container.array(f"{prefix}/shares", np.float32, (None, n_classes)),
            container.array(f"{prefix}/n_features", np.int32, (1,)),
        )
        if not forest._is_sound():
            raise InputError("the model is damaged: its forest has an index out of range.")
        return forest

    def _is_sound(self) -> bool:
        n_nodes, is_leaf = len(self.splits), self.splits[:, 0] < 0
        rows, children = self.splits[is_leaf, 1], self.splits[~is_leaf, 1:]
        return bool(
            ((self.roots >= 0) & (self.roots < n_nodes)).all()
            and (self.splits[:, 0] < self.n_features[0]).all()
            and ((rows >= 0) & (rows < len(self.shares))).all()
            and ((children > np.flatnonzero(~is_leaf)[:, None]) & (children < n_nodes)).all()
            and (self.shares >= 0).all()
        )


@kernel
def _vote(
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
