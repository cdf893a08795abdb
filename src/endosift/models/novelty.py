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
    """A frame is novel if `(features - mean) @ whitening` is longer than `limit`."""

    mean: Array
    whitening: Array
    limit: Array

    def embed(self, features: Array) -> Array:
        """Features in a space where distances can be compared."""
        embedded: Array = (features - self.mean) @ self.whitening
        return embedded

    def is_novel(self, features: Array) -> Array:
        novel: Array = np.linalg.norm(self.embed(features), axis=-1) > self.limit[0]
        return novel

    def arrays(self) -> dict[str, Array]:
        return {f"novelty/{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def read(cls, container: Container) -> Self:
        mean = container.array("novelty/mean", np.float32, (None,))
        whitening = container.array("novelty/whitening", np.float32, (len(mean), None))
        return cls(mean, whitening, container.array("novelty/limit", np.float32, (1,)))
