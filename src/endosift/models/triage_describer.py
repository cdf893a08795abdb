"""What a triage model asks of its features, and the paper's answer: a texture and its change."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from endosift._types import Array
from endosift.geometry.view import View


class TriageDescriber(Protocol):
    """Turns frames into descriptions, pairs of those into links, and both into features.

    `before` and `after` link a frame to its distinct neighbours, and are None where it has none.
    """

    def describe(self, view: View) -> Any: ...

    def compare(self, earlier: Any, later: Any) -> Any: ...

    def noise_features(self, here: Any) -> Array: ...

    def motion_features(self, here: Any, before: Any | None, after: Any | None) -> Array: ...

    def noise_reason(self, here: Any) -> str: ...

    def motion_reason(self, here: Any, before: Any | None, after: Any | None) -> str: ...


class TextureDescriber:
    """Noise from a frame's texture; motion from its change since the previous distinct frame."""

    def __init__(self, texture: Callable[[View], Array], signed: bool) -> None:
        self._texture, self._signed = texture, signed

    def describe(self, view: View) -> tuple[Array, Array]:
        return self._texture(view), view.sample

    def compare(self, earlier: tuple[Array, Array], later: tuple[Array, Array]) -> Array:
        change: Array = later[0] - earlier[0]
        return change if self._signed else np.abs(change)

    def noise_features(self, here: tuple[Array, Array]) -> Array:
        return here[0]

    def motion_features(
        self, here: tuple[Array, Array], before: Array | None, after: Array | None
    ) -> Array:
        return next(link for link in (before, after, np.zeros_like(here[0])) if link is not None)

    def noise_reason(self, here: tuple[Array, Array]) -> str:
        values, counts = np.unique(here[1], return_counts=True)
        if values[-1] > values[0] and counts[-1] > 0.2 * counts.sum():
            return "saturated"
        return "dark" if len(values) < 12 else "grain"

    def motion_reason(
        self, here: tuple[Array, Array], before: Array | None, after: Array | None
    ) -> str:
        return "jump"
