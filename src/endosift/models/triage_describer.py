"""What a triage model asks of its features, and the paper's answer: a texture and its change."""

from typing import Protocol

import numpy as np

from endosift._types import Array
from endosift.geometry.matching import Neighbour
from endosift.geometry.view import View
from endosift.models.scale import Contrast, framed
from endosift.models.textures import Texture


class TriageDescriber(Protocol):
    """Turns a frame into features for noise and for motion, and words why it was rejected.

    `before` and `after` are the frame's distinct neighbours, and None where it has none.
    """

    @property
    def version(self) -> int:
        """Stored in the model. Features that differ in any way are another version."""

    @property
    def n_features(self) -> tuple[int, int]:
        """For noise, and for motion."""

    def noise_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array: ...

    def motion_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array: ...

    def noise_reason(self, view: View) -> str: ...

    def motion_reason(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> str: ...


class TextureDescriber:
    """Noise from a frame's texture; motion from its change since the previous distinct frame."""

    version = 1

    def __init__(self, texture: Texture, signed: bool, square: bool, contrast: Contrast) -> None:
        self._texture, self._signed, self._framing = texture, signed, (square, contrast)
        self.n_features = (texture.n_features, texture.n_features)

    def noise_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array:
        return view.derived(self._describe)

    def motion_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array:
        earlier, later = (before.view, view) if before else (view, after.view if after else view)
        change: Array = later.derived(self._describe) - earlier.derived(self._describe)
        return change if self._signed else np.abs(change)

    def noise_reason(self, view: View) -> str:
        values, counts = np.unique(view.sample, return_counts=True)
        if values[-1] > values[0] and counts[-1] > 0.2 * counts.sum():
            return "saturated"
        return "dark" if len(values) < 12 else "grain"

    def motion_reason(self, view: View, before: Neighbour | None, after: Neighbour | None) -> str:
        return "jump"

    def _describe(self, view: View) -> Array:
        return self._texture(framed(view, *self._framing))
