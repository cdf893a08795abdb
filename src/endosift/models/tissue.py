"""The tissue model: all of its preprocessing, its classifier, and when it would rather abstain."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from endosift import features
from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.finding import find_field
from endosift.geometry.view import View, checked_frame
from endosift.io.container import Container, save_container
from endosift.models.classifiers import Classifier, load_classifier
from endosift.models.evidence import Atlas, Evidence, region_map
from endosift.models.novelty import Novelty
from endosift.models.scale import Scale
from endosift.models.tissue_encoders import ENCODERS, Encoder
from endosift.models.tissue_recipes import TissueRecipe


class Prediction(NamedTuple):
    """One frame's probabilities, before voting, and whether it is unlike the training data."""

    probabilities: Array
    is_novel: bool


@dataclass(frozen=True)
class _Learned:
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=2, max_length=1000)]
    least_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    least_entropy: Annotated[float, msgspec.Meta(ge=0, le=8)] | None


@dataclass(frozen=True, eq=False)
class TissueModel:
    """Names the tissue in a frame.

    Attributes
    ----------
    classes : tuple of str
    least_confidence : float
        Verdicts under this probability are uncertain.
    least_entropy : float or None
        Frames under this many bits are pruned.
    trained_on : uint64 array
        Digests of training frames, by which an evaluation recognises them.
    digest : str or None
        Of the file that the model was read from.
    """

    encoder: Encoder
    classes: tuple[str, ...]
    classifier: Classifier
    novelty: Novelty
    least_confidence: float
    least_entropy: float | None = None
    atlas: Atlas | None = None
    trained_on: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    digest: str | None = None

    @property
    def recipe(self) -> TissueRecipe:
        return self.encoder.recipe

    @property
    def scale(self) -> Scale:
        return self.encoder.scale

    def prunes(self, view: View) -> bool:
        return self.least_entropy is not None and frame_entropy(view) < self.least_entropy

    def predict(self, frame: View | Array) -> Prediction:
        """Classify one frame: a `View`, or a 2-D array whose field is found as for a still."""
        view = _as_view(frame)
        vector = self.encoder(view)
        probabilities = self.classifier.probabilities(vector)
        is_novel = self.scale.is_guessed(view) or bool(self.novelty.is_novel(vector))
        return Prediction(probabilities, is_novel)

    def evidence(self, frame: View | Array, tissue: str | None = None) -> Evidence:
        """The grounds for calling a frame `tissue`, by default its most probable class."""
        view = self.encoder.framed(_as_view(frame))
        encode = self.encoder.encoder_of_parts(view)
        vector = encode(view)
        label = int(self.classifier.probabilities(vector).argmax())
        if tissue is not None:
            if tissue not in self.classes:
                raise InputError(f"'{tissue}' is not one of {', '.join(self.classes)}.")
            label = self.classes.index(tissue)

        def support(part: View) -> float:
            scores = self.classifier.scores(encode(part)[None])[0]
            return float(scores[label] - np.delete(scores, label).mean())

        # True cores cannot be masked by region.
        on_cores = self.recipe.method == "silbp" and view.bundle is not None
        regions = np.zeros((1, 1), np.float32) if on_cores else region_map(view, support)
        similar = self.atlas.nearest(self.novelty.embed(vector), self.classes) if self.atlas else []
        return Evidence(self.classes[label], regions, similar)

    def save(self, path: str | Path, *, force: bool = False) -> None:
        learned = _Learned(self.classes, self.least_confidence, self.least_entropy)
        meta = {
            "recipe": self.recipe,
            "scale": self.scale,
            "learned": learned,
            **self.encoder.meta(),
        }
        arrays = {
            "trained_on": self.trained_on,
            **self.encoder.arrays(),
            **self.classifier.arrays("classifier"),
            **self.novelty.arrays(),
            **(self.atlas.arrays() if self.atlas else {}),
        }
        save_container(Path(path), "tissue", msgspec.to_builtins(meta), arrays, force=force)

    @classmethod
    def from_container(cls, container: Container) -> TissueModel:
        recipe = container.settings(TissueRecipe, "recipe")
        learned = container.settings(_Learned, "learned")
        n_classes, novelty = len(learned.classes), Novelty.read(container)
        n_dimensions, kind = len(novelty.mean), ENCODERS[recipe.method]
        container.version(recipe.method, newest=kind.version)
        encoder = kind.read(container, recipe, container.settings(Scale, "scale"))
        classifier = load_classifier(container, "classifier", n_classes)
        classifier.check_width(encoder.n_features)
        if n_dimensions > encoder.n_features:
            raise container.invalid("its novelty check expects more features")
        return cls(
            encoder,
            learned.classes,
            classifier,
            novelty,
            learned.least_confidence,
            learned.least_entropy,
            Atlas.read(container, n_classes, n_dimensions) if "atlas/points" in container else None,
            container.array("trained_on", np.uint64, (None,)),
            container.digest,
        )


def frame_entropy(view: View) -> float:
    """In bits, over 256 levels inside the field."""
    return float(features.entropy(view.stretched, mask=view.mask))


def _as_view(frame: View | Array) -> View:
    if isinstance(frame, View):
        return frame
    pixels = checked_frame(frame)
    return View(pixels, find_field([pixels]))
