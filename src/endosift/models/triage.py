"""The triage model: a cascade that rejects noise first, and then motion."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from endosift._settings import Checked, Count, Seed
from endosift._types import Array
from endosift.geometry.matching import Neighbour
from endosift.geometry.view import View
from endosift.io.container import Container, load_container, save_container
from endosift.models.classifiers import Classifier, ClassifierName, load_classifier
from endosift.models.scale import Contrast, Scale
from endosift.models.textures import Texture, TextureSettings
from endosift.models.triage_cues import CUE_DESCRIBERS
from endosift.models.triage_describer import TextureDescriber, TriageDescriber

BUILTIN_PATH = Path(__file__).with_name("builtin_triage.model")
STAGES = ("noise", "motion")

_DOUBTFUL = (0.3, 0.7)


@dataclass(frozen=True)
class TriageRecipe(Checked):
    """How to train a triage model.

    Attributes
    ----------
    method : {"default", "silbp", "lbp", "glcm"}
    classifier : {"forest", "svm", "rbf", "lda", "logistic"}, optional
        By default logistic regression for the built-in features, and a forest for the paper's.
    signed : bool
        Keep the sign of the texture's change between frames.
    square, contrast
        The paper's preprocessing: only the inscribed square; one contrast map per recording.
    subsample : int
        Train on one informative frame in so many (the paper's is 9).
    """

    method: Literal["default", "silbp", "lbp", "glcm"] = "default"
    classifier: ClassifierName | None = None
    texture: TextureSettings = field(default_factory=TextureSettings)
    signed: bool = False
    square: bool = False
    contrast: Contrast = "frame"
    subsample: Count = 1
    seed: Seed = 0

    @property
    def classifier_name(self) -> ClassifierName:
        return self.classifier or ("logistic" if self.method == "default" else "forest")


class Verdict(NamedTuple):
    quality: str
    reason: str | None
    noise_score: float
    motion_score: float
    review: bool


def cascade(noise_score: float, motion_score: float) -> str:
    """The quality that two scores stand for."""
    return "noise" if noise_score >= 0.5 else "motion" if motion_score >= 0.5 else "informative"


@dataclass(frozen=True, eq=False)
class TriageModel:
    """Tells informative frames from noise and motion.

    Attributes
    ----------
    classifiers : dict
        By stage, "noise" and "motion". A stage that had no examples is absent and rejects nothing.
    trained_on : uint64 array
        Digests of training frames, by which an evaluation recognises them.
    signatures : (n, 4) uint64 array
        By which it recognises cropped or compressed copies too. Older models have none.
    digest : str or None
        Of the file that the model was read from.
    cue_version : int
        Which cues the method "default" uses. A stored model keeps those that it was fitted to.
    """

    recipe: TriageRecipe
    texture: Texture | None
    classifiers: dict[str, Classifier]
    trained_on: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    digest: str | None = None
    signatures: Array = field(default_factory=lambda: np.zeros((0, 4), np.uint64))
    cue_version: int = max(CUE_DESCRIBERS)

    @cached_property
    def describer(self) -> TriageDescriber:
        recipe = self.recipe
        if self.texture is None:
            return CUE_DESCRIBERS[self.cue_version]
        return TextureDescriber(self.texture, recipe.signed, recipe.square, recipe.contrast)

    def __reduce__(self) -> tuple[type[TriageModel], tuple[object, ...]]:
        parts = (self.recipe, self.texture, self.classifiers, self.trained_on, self.digest)
        return TriageModel, (*parts, self.signatures, self.cue_version)

    def judge(
        self, view: View, before: Neighbour | None = None, after: Neighbour | None = None
    ) -> Verdict:
        """The verdict on a frame, given the distinct frames on either side."""
        noise = float(self.score("noise", self.describer.noise_features(view, before, after)))
        motion = float(self.score("motion", self.describer.motion_features(view, before, after)))
        quality, reason = cascade(noise, motion), None
        if quality == "noise":
            reason = self.describer.noise_reason(view)
        elif quality == "motion":
            reason = self.describer.motion_reason(view, before, after)
        review = _DOUBTFUL[0] < max(noise, motion) < _DOUBTFUL[1]
        return Verdict(quality, reason, noise, motion, review)

    def score(self, stage: str, features: Array) -> Array:
        """A stage's score, 0 to 1, for one vector of features or for each row of several."""
        if stage not in self.classifiers:
            return np.zeros(features.shape[:-1])
        return self.classifiers[stage].probabilities(features)[..., 1]

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the model to a file, which `endosift.load_model` reads.

        Parameters
        ----------
        path : path
        force : bool
            Replace a file that is already there.
        """
        meta = {
            "recipe": self.recipe,
            "scale": self.texture and self.texture.scale,
            "versions": {self.recipe.method: self.describer.version},
        }
        arrays = {"trained_on": self.trained_on, "signatures": self.signatures}
        arrays |= self.texture.arrays() if self.texture else {}
        for stage, classifier in self.classifiers.items():
            arrays |= classifier.arrays(stage)
        save_container(Path(path), "triage", msgspec.to_builtins(meta), arrays, force=force)

    @classmethod
    def from_container(cls, container: Container) -> TriageModel:
        recipe, texture = container.settings(TriageRecipe, "recipe"), None
        if recipe.method != "default":
            scale = container.settings(Scale, "scale")
            texture = Texture.read(container, recipe.method, recipe.texture, scale)
        stages = [stage for stage in STAGES if f"{stage}/sharpness" in container]
        classifiers = {stage: load_classifier(container, stage, 2) for stage in stages}
        trained_on = container.array("trained_on", np.uint64, (None,))
        signatures = container.rows("signatures", np.uint64, 4)
        newest = TextureDescriber.version if texture else max(CUE_DESCRIBERS)
        version = container.version(recipe.method, newest=newest)
        model = cls(recipe, texture, classifiers, trained_on, container.digest, signatures, version)
        for stage, n_features in zip(STAGES, model.describer.n_features, strict=True):
            if stage in classifiers:
                classifiers[stage].check_width(n_features)
        return model


@cache
def builtin_triage() -> TriageModel:
    """The triage model that ships with endosift, trained on simulated recordings alone."""
    return TriageModel.from_container(load_container(BUILTIN_PATH, "triage"))
