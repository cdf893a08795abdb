"""The whole-frame textures of Leonovych et al., as triage and tissue models both use them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from endosift import features
from endosift._settings import Checked
from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.models.scale import Scale

if TYPE_CHECKING:
    from endosift.geometry.lattice import LatticeSampler
    from endosift.io.container import Container

TextureName = Literal["silbp", "lbp", "glcm"]
TEXTURES: tuple[TextureName, ...] = ("silbp", "lbp", "glcm")

_N_GLCM_MEASURES = 7
_Reach = Annotated[int, msgspec.Meta(ge=1, le=32)]


@dataclass(frozen=True)
class TextureSettings(Checked):
    """Settings of LBP (`radius`, `n_points`), GLCM (`distance`, `levels`) and SILBP (`order`).

    `radius` and `distance` default to the core pitch, and `n_points` to 8 times the radius.
    """

    radius: _Reach | None = None
    n_points: Annotated[int, msgspec.Meta(ge=4, le=64)] | None = None
    distance: _Reach | None = None
    levels: Annotated[int, msgspec.Meta(ge=2, le=256)] = 32
    order: Annotated[int, msgspec.Meta(ge=1, le=8)] = 1


class Texture:
    """Describes a frame by one texture, at one scale."""

    def __init__(
        self, name: str, settings: TextureSettings, scale: Scale, lattice: Array | None = None
    ) -> None:
        if name == "silbp" and lattice is None and not scale.has_cores:
            from endosift.geometry.lattice import assumed_lattice

            lattice = assumed_lattice()
        self.name, self.settings, self.scale, self.lattice = name, settings, scale, lattice
        self._pitch = min(32, max(1, round(scale.pitch)))
        self._n_points = settings.n_points or min(64, 8 * (settings.radius or self._pitch))
        self._samplers: WeakKeyDictionary[Field, LatticeSampler] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[type[Texture], tuple[object, ...]]:
        return Texture, (self.name, self.settings, self.scale, self.lattice)

    def __call__(self, view: View) -> Array:
        if self.name == "silbp":
            return self._silbp(view)
        settings = self.settings
        if self.name == "glcm":
            image, mask = self._resized(view, view.stretched)
            distance = settings.distance or self._pitch
            return features.glcm(image, distance=distance, levels=settings.levels, mask=mask)
        image, mask = self._resized(view, view.pixels)
        radius = settings.radius or self._pitch
        return features.lbp(image, n_points=self._n_points, radius=radius, mask=mask)

    @property
    def n_features(self) -> int:
        if self.name == "glcm":
            return _N_GLCM_MEASURES
        return 2 + (self._n_points if self.name == "lbp" else 8 * self.settings.order)

    def arrays(self) -> dict[str, Array]:
        return {} if self.lattice is None else {"lattice": self.lattice}

    @classmethod
    def read(
        cls, container: Container, name: str, settings: TextureSettings, scale: Scale
    ) -> Texture:
        if name != "silbp" or scale.has_cores:
            return cls(name, settings, scale)
        lattice = container.array("lattice", np.float64, (None, 2))
        if not 100 <= len(lattice) <= 1_000_000 or np.abs(lattice).max() > 1:
            raise InputError("the model is damaged: its lattice is not a disc of cores.")
        return cls(name, settings, scale, lattice)

    def _resized(self, view: View, unscaled: Array) -> tuple[Array, Mask]:
        factor = self.scale.factor(view)
        if factor == 1:
            return unscaled, view.mask
        image, mask = view.scaled(factor)
        return (image * 255 + 0.5).astype(np.uint8), mask

    def _silbp(self, view: View) -> Array:
        if (self.lattice is None) != (view.bundle is not None):
            trained = (
                "true cores, so it needs" if self.lattice is None else "a grid, so it takes no"
            )
            raise InputError(f"this SILBP model was trained on {trained} raw frames and `bundle`.")
        if self.lattice is None:
            assert view.bundle is not None and view.values is not None
            return features.silbp(view.values, view.bundle, order=self.settings.order)
        if view.field not in self._samplers:
            from endosift.geometry.lattice import LatticeSampler

            self.scale.factor(view)
            self._samplers[view.field] = LatticeSampler(self.lattice, view.field)
        sampler = self._samplers[view.field]
        return features.silbp(
            sampler.sample(view.pixels), sampler.bundle, order=self.settings.order
        )
