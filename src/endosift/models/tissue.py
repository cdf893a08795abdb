"""The tissue model: all of its preprocessing, its classifier, and when it would rather abstain."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol, TypeAlias

import msgspec
import numpy as np

from endosift import features
from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.cores import check_reconstructed
from endosift.geometry.finding import find_field
from endosift.geometry.levels import is_lit
from endosift.geometry.view import View, checked_frame, view_of
from endosift.io.container import Container, save_container
from endosift.io.hints import positive
from endosift.io.recording import Frame
from endosift.models.classifiers import Classifier, load_classifier
from endosift.models.evidence import Atlas, Evidence, region_map
from endosift.models.loading import as_bundle
from endosift.models.novelty import Novelty
from endosift.models.scale import Scale, check_contrast
from endosift.models.tissue_encoders import ENCODERS, Encoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.validation import Validation
from endosift.models.verdicts import UNKNOWN_SCALE, SiteRule, uncertain_reason

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle


class _InField(Protocol):
    @property
    def view(self) -> View: ...


FrameLike: TypeAlias = View | _InField | Frame | Array


class Prediction(NamedTuple):
    """One frame's probabilities, before voting, and whether it is unlike the training data."""

    probabilities: Array
    is_novel: bool


@dataclass(frozen=True)
class _Learned:
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=2, max_length=1000)]
    least_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    least_entropy: Annotated[float, msgspec.Meta(ge=0, le=8)] | None
    site_rule: SiteRule | None = None
    validation: Validation | None = None


@dataclass(frozen=True, eq=False, repr=False)
class TissueModel:
    """Names the tissue in a frame.

    Attributes
    ----------
    classes : tuple of str
    least_confidence : float
        Verdicts under this probability are uncertain. At 1, all are.
    least_entropy : float or None
        Frames under this many bits are pruned.
    trained_on : uint64 array
        Digests of training frames, by which an evaluation recognises them.
    signatures : (n, 4) uint64 array
        By which it recognises cropped or compressed copies too. Older models have none.
    digest : str or None
        Of the file that the model was read from.
    site_rule : SiteRule or None
        How frames add up to a site's verdict. Older models have none, and take the majority.
    validation : Validation or None
        The balanced accuracy on patients held out during training, if any could be.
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
    signatures: Array = field(default_factory=lambda: np.zeros((0, 4), np.uint64))
    site_rule: SiteRule | None = None
    validation: Validation | None = None

    @property
    def recipe(self) -> TissueRecipe:
        return self.encoder.recipe

    @property
    def scale(self) -> Scale:
        return self.encoder.scale

    def prunes(self, view: View) -> bool:
        return self.least_entropy is not None and frame_entropy(view) < self.least_entropy

    def uncertain_reason(self, view: View, is_novel: bool, confidence: float) -> str | None:
        """Why the verdict on a frame is uncertain, if it is."""
        if is_novel and self.scale.is_guessed(view):
            return UNKNOWN_SCALE
        return uncertain_reason(confidence, self.least_confidence, is_novel)

    def card(self) -> dict[str, Any]:
        """Say what the model is for, and how far it can be trusted.

        Returns
        -------
        dict
            ``purpose``, ``method``, ``classes``, ``background``, the figures of ``validation``, and
            ``accuracy``, which gives them in a sentence. All are JSON's types.
        """
        return {
            "purpose": self.recipe.purpose,
            "method": self.recipe.method,
            "classes": list(self.classes),
            "background": self.recipe.background,
            "validation": self.validation and asdict(self.validation),
            "accuracy": str(self.validation or "It holds no measure of accuracy on new patients."),
        }

    def __repr__(self) -> str:
        return f"<{self.recipe.method} tissue model of {', '.join(self.classes)}>"

    def _repr_html_(self) -> str:
        card = self.card() | {"classes": ", ".join(self.classes), "validation": None}
        rows = (f"<tr><th>{k}</th><td>{escape(text)}</td></tr>" for k, text in card.items() if text)
        return f"<table><caption>Tissue model</caption>{''.join(rows)}</table>"

    def embed(
        self,
        frame: FrameLike,
        *,
        pixel_size: float | None = None,
        bundle: Bundle | str | PathLike[str] | None = None,
    ) -> Array:
        """Compute the features that the classifier sees in one frame.

        Parameters
        ----------
        frame : KeptFrame or (height, width) array
            A frame from `endosift.frames`, or an image, whose field is found as for a still.
        pixel_size : float, optional
            Micrometres per pixel of an array.
        bundle : Bundle or path, optional
            The calibration of an array that shows the fibre's cores.

        Returns
        -------
        (n_features,) float32 array

        Raises
        ------
        InputError
            If the frame is blank, raw with no `bundle`, or cannot be brought to the model's scale.
        """
        return self.encoder(self._view(frame, pixel_size, bundle))

    def predict(
        self,
        frame: FrameLike,
        *,
        pixel_size: float | None = None,
        bundle: Bundle | str | PathLike[str] | None = None,
    ) -> Prediction:
        """Classify one frame on its own, with no triage and no vote.

        Parameters
        ----------
        frame : KeptFrame or (height, width) array
            A frame from `endosift.frames`, or an image, whose field is found as for a still.
        pixel_size : float, optional
            Micrometres per pixel of an array.
        bundle : Bundle or path, optional
            The calibration of an array that shows the fibre's cores.

        Returns
        -------
        probabilities : (n_classes,) array
            In the order of `classes`.
        is_novel : bool
            Whether the frame is unlike those that the model was trained on.

        Raises
        ------
        InputError
            If the frame is blank, raw with no `bundle`, or cannot be brought to the model's scale.
        """
        view = self._view(frame, pixel_size, bundle)
        vector = self.encoder(view)
        probabilities = self.classifier.probabilities(vector)
        is_novel = self.scale.is_guessed(view) or bool(self.novelty.is_novel(vector))
        return Prediction(probabilities, is_novel)

    def evidence(
        self,
        frame: FrameLike,
        tissue: str | None = None,
        *,
        pixel_size: float | None = None,
        bundle: Bundle | str | PathLike[str] | None = None,
    ) -> Evidence:
        """Show what the model responds to in one frame. That need not be where disease is.

        Parameters
        ----------
        frame : KeptFrame or (height, width) array
            A frame from `endosift.frames`, or an image, whose field is found as for a still.
        tissue : str, optional
            The class to explain. By default it is the most probable one.
        pixel_size : float, optional
            Micrometres per pixel of an array.
        bundle : Bundle or path, optional
            The calibration of an array that shows the fibre's cores.

        Returns
        -------
        tissue : str
        map : (5, 5) array
            From -1 to 1: how far the class's score falls when each region is masked out. SILBP on
            true cores has no regions, and gives a single 0.
        similar : list of (label, similarity, picture)
            The most similar training frames, if the model has an atlas.
        """
        view = self.encoder.framed(self._view(frame, pixel_size, bundle))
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
        """Write the model to a file, which `endosift.load_model` reads.

        Parameters
        ----------
        path : path
        force : bool
            Replace a file that is already there.
        """
        learned = _Learned(
            self.classes, self.least_confidence, self.least_entropy, self.site_rule, self.validation
        )
        meta = {
            "recipe": self.recipe,
            "scale": self.scale,
            "learned": learned,
            **self.encoder.meta(),
        }
        arrays = {
            "trained_on": self.trained_on,
            "signatures": self.signatures,
            **self.encoder.arrays(),
            **self.classifier.arrays("classifier"),
            **self.novelty.arrays(),
            **(self.atlas.arrays() if self.atlas else {}),
        }
        save_container(Path(path), "tissue", msgspec.to_builtins(meta), arrays, force=force)

    def _view(
        self,
        frame: FrameLike,
        pixel_size: float | None,
        bundle: Bundle | str | PathLike[str] | None,
    ) -> View:
        view = frame if isinstance(frame, View) else getattr(frame, "view", None)
        if not isinstance(view, View):
            image = frame.pixels if isinstance(frame, Frame) else np.asarray(frame)
            view = _still_view(image, pixel_size, as_bundle(bundle))
        elif pixel_size is not None or bundle is not None:
            raise InputError(
                "this frame is already in its field. Give `settings` where it is read."
            )
        check_contrast(view.recording_limits, self)
        return view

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
        if learned.site_rule and (learned.site_rule.background or 0) >= n_classes:
            raise container.invalid("its background is none of its classes")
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
            container.rows("signatures", np.uint64, 4),
            learned.site_rule,
            learned.validation,
        )


def frame_entropy(view: View) -> float:
    """In bits, over 256 levels inside the field."""
    return float(features.entropy(view.stretched, mask=view.mask))


def _still_view(image: Array, pixel_size: float | None, bundle: Bundle | None) -> View:
    pixels = checked_frame(image)
    if pixel_size is not None and positive(pixel_size) is None:
        raise InputError(f"`pixel_size` must be a number above 0, not {pixel_size!r}.")
    if not is_lit(pixels):
        raise InputError("the frame is blank, so it has no tissue to name.")
    if bundle is None:
        check_reconstructed(pixels.astype(np.float32))
    return view_of(pixels, bundle or find_field([pixels]), pixel_size)
