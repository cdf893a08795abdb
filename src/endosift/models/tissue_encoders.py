"""From a frame to the vector that a tissue classifier sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.features.backbone import SIDE, Crop, load_backbone
from endosift.features.backbone_weights import Pin, pin_weights
from endosift.features.jets import N_LINKS, N_STATISTICS, jet_statistics
from endosift.geometry.filters import resize
from endosift.geometry.view import View
from endosift.models.classifiers import ClassifierName
from endosift.models.scale import Geometry, Scale, framed
from endosift.models.textures import TEXTURES, Texture
from endosift.models.tissue_recipes import CODING_METHODS, TissueRecipe

if TYPE_CHECKING:
    from endosift.coding.codebook import Codebook
    from endosift.coding.settings import CoderSettings
    from endosift.io.container import Container

_LARGEST_DIAMETER = 200.0


class Part(NamedTuple):
    """Features that have a discriminant of their own."""

    features: slice
    shrinkage: float


@dataclass(frozen=True, eq=False)
class Encoder:
    """A method's features at one scale. Its class attributes are the method's defaults.

    `novel_share` of new patients' frames may be taken for novel: the more, the fewer foreign frames
    pass. The last `n_unwatched` features play no part in that. A model stores the `version`:
    features that differ in any way are another version, and the older one stays for the models
    that name it.
    """

    version: ClassVar[int] = 1
    classifier: ClassVar[ClassifierName] = "svm"
    standardise: ClassVar[bool] = True
    novel_share: ClassVar[float] = 0.08
    n_unwatched: ClassVar[int] = 0

    recipe: TissueRecipe
    scale: Scale

    def __call__(self, view: View) -> Array:
        return self.encode(self.framed(view)).astype(np.float32)

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    @property
    def n_augmentations(self) -> int:
        """The number of changed copies of each frame that training also describes."""
        return 0

    def framed(self, view: View) -> View:
        return framed(view, self.recipe.square, self.recipe.contrast)

    def encode(self, view: View) -> Array:
        """The vector of a frame that is already framed."""
        raise NotImplementedError

    def encoder_of_parts(self, view: View) -> Callable[[View], Array]:
        """What gives the vector of a part of this frame's field."""
        return self.encode

    def arrays(self) -> dict[str, Array]:
        return {}

    def meta(self) -> dict[str, Any]:
        return {"versions": {self.recipe.method: self.version}}

    @classmethod
    def fit_scale(cls, recipe: TissueRecipe, geometries: Sequence[Geometry]) -> Scale:
        """The scale to work at, for training frames like these."""
        return Scale.fit(geometries, recipe.diameter)

    @classmethod
    def create(cls, recipe: TissueRecipe, scale: Scale) -> Self:
        """An encoder for training."""
        return cls(recipe, scale)

    @classmethod
    def read(cls, container: Container, recipe: TissueRecipe, scale: Scale) -> Self:
        return cls(recipe, scale)


@dataclass(frozen=True, eq=False)
class ImageEncoder(Encoder):
    """Features of the frame at the model's scale, which training can also take of changed copies.

    Each of its `parts` gets a discriminant of its own.
    """

    classifier = "lda"
    parts: ClassVar[tuple[Part, ...]]

    @property
    def n_augmentations(self) -> int:
        """One of each kind for the discriminant. No other classifier learns from them."""
        return 3 if self.recipe.classifier in (None, "lda") else 0

    def encode(self, view: View) -> Array:
        return self.describe(*self.image(view))

    def image(self, view: View) -> tuple[Array, Mask]:
        """A frame that is already framed, at the model's scale."""
        return view.scaled(self.scale.factor(view))

    def describe(self, image: Array, mask: Mask) -> Array:
        raise NotImplementedError

    @classmethod
    def fit_scale(cls, recipe: TissueRecipe, geometries: Sequence[Geometry]) -> Scale:
        diameter = recipe.diameter or min(_LARGEST_DIAMETER, Scale.fit(geometries).diameter)
        # The pitch is of no use here, and folds that differ only in it can share features.
        return replace(Scale.fit(geometries, diameter), pitch=1.0)


@dataclass(frozen=True, eq=False)
class DefaultEncoder(ImageEncoder):
    """Statistics of local shape."""

    # The links between octaves vary so much by chance that they would hide a foreign grain.
    n_unwatched = N_LINKS
    parts = (Part(slice(None), shrinkage=0.1),)

    @property
    def n_features(self) -> int:
        return N_STATISTICS

    def describe(self, image: Array, mask: Mask) -> Array:
        return jet_statistics(image, mask)


@dataclass(frozen=True, eq=False)
class DeepEncoder(ImageEncoder):
    """A pretrained network's features, then the default ones, which steady it under rotation."""

    novel_share = 0.05
    n_unwatched = N_LINKS
    parts = (
        Part(slice(-N_STATISTICS), shrinkage=1.0),
        Part(slice(-N_STATISTICS, None), shrinkage=0.1),
    )

    pin: Pin
    default: DefaultEncoder

    @property
    def n_features(self) -> int:
        return load_backbone(self.pin).n_features + self.default.n_features

    def describe(self, image: Array, mask: Mask) -> Array:
        maps, crop = self._maps(image, mask)
        return np.concatenate([crop.pool(maps, mask), self.default.describe(image, mask)])

    def encoder_of_parts(self, view: View) -> Callable[[View], Array]:
        """The network runs once, and a part pools only its own places."""
        image, mask = self.image(view)
        maps, crop = self._maps(image, mask)

        def encode(part: View) -> Array:
            keep = np.zeros(view.field.shape, np.uint8)
            keep[part.field.box] = part.field.byte_mask
            inside = resize(keep[view.field.box], self.scale.factor(view)) > 254.5
            return np.concatenate([crop.pool(maps, inside), self.default.describe(image, inside)])

        return encode

    def meta(self) -> dict[str, Any]:
        return {
            "backbone": self.pin,
            "versions": {"deep": self.version, "default": self.default.version},
        }

    @classmethod
    def create(cls, recipe: TissueRecipe, scale: Scale) -> Self:
        pin = pin_weights(recipe.backbone)
        load_backbone(pin)
        recipe = replace(recipe, backbone=pin.name or "local")
        return cls(recipe, scale, pin, DefaultEncoder.create(recipe, scale))

    @classmethod
    def read(cls, container: Container, recipe: TissueRecipe, scale: Scale) -> Self:
        container.version("default", newest=DefaultEncoder.version)
        pin = container.settings(Pin, "backbone")
        load_backbone(pin)
        return cls(recipe, scale, pin, DefaultEncoder.read(container, recipe, scale))

    def _maps(self, image: Array, mask: Mask) -> tuple[list[Array], Crop]:
        # The window of a typical training field fills the network's input, whatever its shape.
        size = self.scale.size
        extent = self.scale.diameter * (max(size) / max(1, min(size)) if size else math.sqrt(0.75))
        return load_backbone(self.pin).maps(image, mask, SIDE / extent)


@dataclass(frozen=True, eq=False)
class TextureEncoder(Encoder):
    """Whole-frame LBP, GLCM or SILBP."""

    texture: Texture

    @property
    def n_features(self) -> int:
        return self.texture.n_features

    def encode(self, view: View) -> Array:
        return self.texture(view)

    def arrays(self) -> dict[str, Array]:
        return self.texture.arrays()

    @classmethod
    def create(cls, recipe: TissueRecipe, scale: Scale) -> Self:
        return cls(recipe, scale, Texture(recipe.method, recipe.texture, scale))

    @classmethod
    def read(cls, container: Container, recipe: TissueRecipe, scale: Scale) -> Self:
        return cls(recipe, scale, Texture.read(container, recipe.method, recipe.texture, scale))


@dataclass(frozen=True, eq=False)
class CodingEncoder(Encoder):
    """Local descriptors, coded against a codebook and pooled. Training supplies the codebook."""

    standardise = False

    codebook: Codebook | None = None

    @property
    def n_features(self) -> int:
        assert self.codebook is not None
        return len(self.codebook)

    @property
    def coder(self) -> CoderSettings:
        from endosift.coding.settings import CoderSettings

        coding = self.recipe.coding
        method: Any = self.recipe.method
        return CoderSettings(method, coding.k, coding.penalty, coding.sigma, coding.solver)

    def descriptors(self, view: View) -> Array:
        from endosift.features.local import LOCAL_DESCRIPTORS

        coding, factor = self.recipe.coding, self.scale.factor(view)
        if coding.descriptor not in LOCAL_DESCRIPTORS:
            names = ", ".join(LOCAL_DESCRIPTORS)
            raise InputError(f"'{coding.descriptor}' is not a descriptor. Use one of {names}.")
        image, mask = (view.stretched, view.mask) if factor == 1 else view.scaled(factor)
        describe = LOCAL_DESCRIPTORS[coding.descriptor]
        return describe(image, patch=coding.patch, step=coding.step, mask=mask)

    def encode(self, view: View) -> Array:
        from endosift.coding.pooling import encode_and_pool

        assert self.codebook is not None
        descriptors = self.descriptors(view)
        return encode_and_pool(descriptors, self.codebook, self.coder, self.recipe.coding.pooling)

    def arrays(self) -> dict[str, Array]:
        assert self.codebook is not None
        return self.codebook.arrays()

    @classmethod
    def read(cls, container: Container, recipe: TissueRecipe, scale: Scale) -> Self:
        from endosift.coding.codebook import Codebook

        return cls(recipe, scale, Codebook.from_container(container, ""))


ENCODERS: dict[str, type[Encoder]] = {
    "default": DefaultEncoder,
    "deep": DeepEncoder,
    **dict.fromkeys(CODING_METHODS, CodingEncoder),
    **dict.fromkeys(TEXTURES, TextureEncoder),
}
