"""What a tissue verdict rests on: regions of the frame, and similar labelled frames."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.view import View

if TYPE_CHECKING:
    from endosift.io.container import Container

PICTURE_SIZE = 112

_GRID = 5


class Example(NamedTuple):
    """A training frame: its class, its cosine similarity to the frame at hand, and its picture."""

    label: str
    similarity: float
    picture: Array


class Evidence(NamedTuple):
    """The grounds for calling a frame `tissue`.

    `map` covers the field's box with values from -1 to 1, positive where a region supports the
    class. `similar` holds the nearest frames of different patients, if the model has an atlas.
    """

    tissue: str
    map: Array
    similar: list[Example]


def region_map(view: View, support: Callable[[View], float]) -> Array:
    """How far `support` falls when each cell of a grid is taken out of the field."""
    height, width = view.mask.shape
    cells = np.add.outer(
        np.arange(height) * _GRID // height * _GRID, np.arange(width) * _GRID // width
    )
    whole, falls = support(view), np.zeros(_GRID**2, np.float32)
    for cell in np.unique(cells[view.mask]):
        falls[cell] = whole - support(
            view.within(view.field.restricted(cells != cell), view.limits)
        )
    return falls.reshape(_GRID, _GRID) / max(float(np.abs(falls).max()), 1e-12)


def atlas_picture(view: View) -> Array:
    """The field, blank around, in a uint8 square."""
    image, _ = view.scaled(PICTURE_SIZE / max(view.mask.shape))
    picture = np.zeros((PICTURE_SIZE, PICTURE_SIZE), np.uint8)
    top, left = ((PICTURE_SIZE - side) // 2 for side in image.shape)
    picture[top : top + image.shape[0], left : left + image.shape[1]] = image * 255
    return picture


@dataclass(frozen=True, eq=False)
class Atlas:
    """Some training frames. `patients` are arbitrary numbers that only tell them apart."""

    points: Array
    labels: Array
    patients: Array
    pictures: Array

    def nearest(self, point: Array, classes: Sequence[str], count: int = 4) -> list[Example]:
        """The most similar frame of each of the `count` most similar patients."""
        lengths = np.linalg.norm(self.points, axis=1) * np.linalg.norm(point)
        similarities = self.points @ point / np.maximum(lengths, 1e-12)
        order = np.argsort(-similarities)
        firsts = np.sort(np.unique(self.patients[order], return_index=True)[1])
        return [
            Example(classes[self.labels[n]], float(similarities[n]), self.pictures[n])
            for n in order[firsts[:count]]
        ]

    def arrays(self) -> dict[str, Array]:
        return {f"atlas/{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def read(cls, container: Container, n_classes: int, n_dimensions: int) -> Self:
        points = container.array("atlas/points", np.float32, (None, n_dimensions))
        labels = container.array("atlas/labels", np.int32, (len(points),))
        if not ((labels >= 0) & (labels < n_classes)).all():
            raise InputError("the model is damaged: its atlas names a class that it lacks.")
        patients = container.array("atlas/patients", np.int32, (len(points),))
        shape = (len(points), PICTURE_SIZE, PICTURE_SIZE)
        return cls(points, labels, patients, container.array("atlas/pictures", np.uint8, shape))
