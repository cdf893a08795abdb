"""From a frame to the vector that a tissue classifier sees."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from endosift import features
from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.view import View
from endosift.models.classifiers import ClassifierName
from endosift.models.scale import Scale, framed
from endosift.models.textures import TEXTURES, Texture
from endosift.models.tissue_recipes import CODERS, TissueRecipe

if TYPE_CHECKING:
    from endosift.coding.codebook import Codebook
    from endosift.coding.settings import CoderSettings
    from endosift.io.container import Container


@dataclass(frozen=True, eq=False)
class Encoder:
    """A method's features at one scale. Its class attributes are the method's defaults."""

    diameter: ClassVar[float | None] = None
    classifier: ClassVar[ClassifierName] = "svm"
    standardise: ClassVar[bool] = True

    recipe: TissueRecipe
    scale: Scale

    def __call__(self, view: View) -> Array:
        return self.encode(self.framed(view)).astype(np.float32)

    def framed(self, view: View) -> View:
        return framed(view, self.recipe.square, self.recipe.contrast)

    def encode(self, view: View) -> Array:
        """The vector of a frame that is already framed."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Array]:
        return {}

    def meta(self) -> dict[str, Any]:
        return {}

    @classmethod
    def create(cls, recipe: TissueRecipe, scale: Scale) -> Self:
        """An encoder for training."""
        return cls(recipe, scale)

    @classmethod
    def read(cls, container: Container, recipe: TissueRecipe, scale: Scale) -> Self:
        return cls(recipe, scale)


class DefaultEncoder(Encoder):
    """LBP on a pyramid."""

    diameter = 256.0
    classifier = "logistic"

    def encode(self, view: View) -> Array:
        factor = self.scale.factor(view)
        levels = (view.scaled(factor / 2**level) for level in range(3))
        return np.concatenate([features.lbp(i, n_points=8, radius=1, mask=m) for i, m in levels])


@dataclass(frozen=True, eq=False)
class TextureEncoder(Encoder):
    """Whole-frame LBP, GLCM or SILBP."""

    texture: Texture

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
    **dict.fromkeys(CODERS, CodingEncoder),
    **dict.fromkeys(TEXTURES, TextureEncoder),
}
