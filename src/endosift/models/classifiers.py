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
    """Scores each class; probabilities are the softmax of the scores times `sharpness`."""

    sharpness: Array

    def scores(self, features: Array) -> Array:
        """(n, n_features) to (n, n_classes)."""
        raise NotImplementedError

    def probabilities(self, features: Array) -> Array:
        """(n, n_features) to (n, n_classes), or one vector to one vector."""
        scores = self.scores(np.atleast_2d(features)) * self.sharpness
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        if np.isnan(odds).any():
            raise InputError("the model is damaged: its scores overflow.")
        result: Array = odds[0] if features.ndim == 1 else odds
        return result

    def arrays(self, prefix: str) -> dict[str, Array]:
        """Everything that `load_classifier` needs, by name."""
        return {f"{prefix}/{field.name}": getattr(self, field.name) for field in fields(self)}

    def _check_width(self, features: Array, expected: int) -> None:
        if features.shape[1] != expected:
            raise InputError(
                f"the model is damaged: it expects {expected} features, "
                f"but its settings give {features.shape[1]}."
            )


@dataclass(frozen=True, eq=False)
class Linear(Classifier):
    """Scores are `features @ weights + bias`; any standardisation is folded in."""

    weights: Array
    bias: Array

    def scores(self, features: Array) -> Array:
        self._check_width(features, len(self.weights))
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

    def scores(self, features: Array) -> Array:
        self._check_width(features, len(self.stretch))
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
        return cls(linear.sharpness, linear.weights, linear.bias, stretch, support)


def load_classifier(container: Container, prefix: str, n_classes: int) -> Classifier:
    """Read a classifier that `Classifier.arrays` stored, checking every shape and index."""
    if f"{prefix}/roots" in container:
        from endosift.models.forest import Forest

        return Forest.read(container, prefix, n_classes)
    kind = RadialBasis if f"{prefix}/support" in container else Linear
    return kind.read(container, prefix, n_classes)
