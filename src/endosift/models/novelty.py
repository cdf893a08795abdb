"""Recognising frames that are unlike any that a model was trained on."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Self

import numpy as np

from endosift._types import Array

if TYPE_CHECKING:
    from endosift.io.container import Container


@dataclass(frozen=True, eq=False)
class Novelty:
    """A frame is novel if its `distance` from the training frames is over `limit`.

    Attributes
    ----------
    mean, stretch : (n_features,) arrays
        Standardise the features. Any beyond these are ignored.
    axes : (n_features, n_axes) array
        The directions in which training frames vary, each shortened so that what it leaves
        unexplained is a Mahalanobis distance.
    """

    mean: Array
    stretch: Array
    axes: Array
    limit: Array

    def embed(self, features: Array) -> Array:
        """Features in a space where distances can be compared."""
        embedded: Array = (features[..., : len(self.mean)] - self.mean) * self.stretch
        return embedded

    def distance(self, features: Array) -> Array:
        """The squared Mahalanobis distance over the root of the plain one.

        The division spares frames that only go far in a familiar direction, as saturated ones do.
        """
        points = self.embed(features).astype(np.float64)
        squared = np.square(points).sum(axis=-1)
        unexplained = squared - np.square(points @ self.axes).sum(axis=-1)
        distance: Array = unexplained / (squared + 1e-12) ** 0.25
        return distance

    def is_novel(self, features: Array) -> Array:
        novel: Array = self.distance(features) > self.limit[0]
        return novel

    def arrays(self) -> dict[str, Array]:
        return {f"novelty/{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def read(cls, container: Container) -> Self:
        mean = container.array("novelty/mean", np.float32, (None,))
        return cls(
            mean,
            container.array("novelty/stretch", np.float32, mean.shape),
            container.array("novelty/axes", np.float64, (len(mean), None)),
            container.array("novelty/limit", np.float64, (1,)),
        )
