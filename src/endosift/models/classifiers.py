"""Classifiers that predict from plain arrays, with no call into scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from endosift._types import Array
from endosift.errors import InputError

if TYPE_CHECKING:
    from endosift.io.container import Container

ClassifierName = Literal["forest", "svm", "rbf", "lda", "logistic"]


@dataclass(frozen=True, eq=False)
class Classifier:
    """Scores each class. Probabilities are the softmax of scores times `inverse_temperature`."""

    inverse_temperature: Array

    def scores(self, features: Array) -> Array:
        """(n, n_features) to (n, n_classes)."""
        raise NotImplementedError

    def probabilities(self, features: Array) -> Array:
        """(n, n_features) to (n, n_classes), or one vector to one vector."""
        scores = self.scores(np.atleast_2d(features)) * self.inverse_temperature
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        if np.isnan(odds).any():
            raise InputError("the model is damaged: its scores overflow.")
        result: Array = odds[0] if features.ndim == 1 else odds
        return result

    def arrays(self, prefix: str) -> dict[str, Array]:
        """Everything that `load_classifier` needs, by name."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        named["sharpness"] = named.pop("inverse_temperature")  # Its name in the file format.
        return {f"{prefix}/{name}": array for name, array in named.items()}

    @property
    def width(self) -> int:
        """The number of features that it takes."""
        raise NotImplementedError

    def check_width(self, n_features: int) -> None:
        """Refuse a stored classifier that does not fit its model's features."""
        if n_features != self.width:
            raise InputError(
                f"the model is damaged: it expects {self.width} features, "
                f"but its settings give {n_features}."
            )


@dataclass(frozen=True, eq=False)
class Linear(Classifier):
    """Scores are `features @ weights + bias`; any standardisation is folded in."""

    weights: Array
    bias: Array

    @property
    def width(self) -> int:
        return len(self.weights)

    def scores(self, features: Array) -> Array:
        scores: Array = features @ self.weights + self.bias
        return scores

    @classmethod
    def read(cls, container: Container, prefix: str, n_classes: int) -> Self:
        return cls(
            container.array(f"{prefix}/sharpness", np.float64, (1,)),
            container.array(f"{prefix}/weights", np.float64, (None, n_classes)),
            container.array(f"{prefix}/bias", np.float64, (n_classes,)),
        )


@dataclass(frozen=True, eq=False)
class RadialBasis(Linear):
    """Linear in the Gaussian kernel between `features * stretch` and each support vector."""

    stretch: Array
    support: Array

    @property
    def width(self) -> int:
        return len(self.stretch)

    def scores(self, features: Array) -> Array:
        blocks = np.array_split(features * self.stretch, 1 + len(features) // 512)
        return np.concatenate([Linear.scores(self, self._kernel(block)) for block in blocks])

    def _kernel(self, points: Array) -> Array:
        lengths = np.einsum("ij,ij->i", self.support, self.support)
        distances = (points**2).sum(axis=1)[:, None] - 2 * points @ self.support.T + lengths
        kernel: Array = np.exp(-np.maximum(distances, 0))
        return kernel

    @classmethod
    def read(cls, container: Container, prefix: str, n_classes: int) -> Self:
        linear = Linear.read(container, prefix, n_classes)
        stretch = container.array(f"{prefix}/stretch", np.float64, (None,))
        shape = (len(linear.weights), len(stretch))
        support = container.array(f"{prefix}/support", np.float64, shape)
        return cls(linear.inverse_temperature, linear.weights, linear.bias, stretch, support)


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

    @property
    def width(self) -> int:
        return int(self.n_features[0])

    def scores(self, features: Array) -> Array:
        from endosift.models.forest import vote  # Only forests pay for importing Numba.

        # Starting above zero keeps the logarithm of a unanimous vote finite.
        totals = np.full((len(features), self.shares.shape[1]), 1e-2)
        features = np.array(features, np.float32, order="C")
        vote(features, self.roots, self.splits, self.thresholds, self.shares, totals)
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


def load_classifier(container: Container, prefix: str, n_classes: int) -> Classifier:
    """Read a classifier that `Classifier.arrays` stored, checking every shape and index."""
    if f"{prefix}/roots" in container:
        return Forest.read(container, prefix, n_classes)
    kind = RadialBasis if f"{prefix}/support" in container else Linear
    return kind.read(container, prefix, n_classes)
