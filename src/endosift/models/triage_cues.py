"""The built-in triage features.

TRIAGE AGENT: this file only fixes the interface (see triage_describer.py); rewrite it. You may also
change models/triage.py and training/triage.py (for instance the default method's classifier), as long
as TriageModel's public methods stay. Keep `CueDescriber()` and `CueDescriber.same_scene(link)`.
`builtin_triage()` loads models/builtin_triage.model, which you build with training/triage.py.
"""

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.view import View


class CueDescriber:
    def describe(self, view: View) -> Array:
        image, mask = view.scaled(round(96 / view.field.diameter, 3))
        values = (image - cv2.GaussianBlur(image, (0, 0), 6))[mask]
        values -= values.mean()
        return values / (np.linalg.norm(values) + 1e-9)

    def compare(self, earlier: Array, later: Array) -> float:
        return float(earlier @ later)

    def same_scene(self, link: float) -> bool:
        return link > 0.3

    def noise_features(self, here: Array) -> Array:
        return np.array([here[1:] @ here[:-1]])

    def motion_features(self, here: Array, before: float | None, after: float | None) -> Array:
        return np.array([max((x for x in (before, after) if x is not None), default=1.0)])

    def noise_reason(self, here: Array) -> str:
        return "grain"

    def motion_reason(self, here: Array, before: float | None, after: float | None) -> str:
        return "jump"
