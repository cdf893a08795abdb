"""Writing a descriptor of every frame as a table."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.features.glcm import MEASURES
from endosift.features.local import LOCAL_DESCRIPTORS
from endosift.geometry.view import View
from endosift.io.atomic import check_file, refuse_input
from endosift.io.discovery import find_recordings, unique_names
from endosift.io.tables import write_table
from endosift.models.scale import Geometry, Scale
from endosift.models.textures import TextureSettings
from endosift.models.tissue import TissueModel, frame_entropy
from endosift.models.tissue_encoders import ENCODERS, CodingEncoder
from endosift.models.tissue_recipes import CodingSettings, TissueRecipe
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.tasks import Progress, silent

_PLACE = ("recording", "frame", "time", "file", "repeat_of")


def write_features(
    inputs: Iterable[str | Path],
    output: Path,
    descriptor: str | TissueModel,
    read_options: ReadOptions,
    *,
    texture: TextureSettings | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> None:
    """Write a row for every frame. A repeat has its frame's values, and a black frame has none.

    `descriptor` is "entropy", a tissue method that needs no training, "mean-" and the name of a
    local descriptor, or a tissue model, whose own features are written. Every recording is brought
    to the scale of the first, so that rows can be compared.
    """
    if output.suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"{output}: the table is written as CSV. Name a .csv file.")
    check_file(output, force=force)
    paths = find_recordings(inputs)
    refuse_input(output, paths)
    describe = _Describer(descriptor, texture or TextureSettings())
    rows = chain.from_iterable(
        _rows(path, name, describe, read_options, progress)
        for path, name in zip(paths, unique_names(paths), strict=True)
    )
    first = []
    for row in rows:
        first.append(row)
        if len(row) > len(_PLACE):
            break
    write_table(output, list(first[-1]), chain(first, rows), force=force)


class _Describer:
    def __init__(self, descriptor: str | TissueModel, texture: TextureSettings) -> None:
        self._name = descriptor if isinstance(descriptor, str) else descriptor.recipe.method
        self._texture = texture
        self._function: Callable[[View], Array] | None = None
        if isinstance(descriptor, TissueModel):
            self._function = descriptor.encoder
        elif ENCODERS.get(descriptor) is CodingEncoder:
            raise InputError(f"'{descriptor}' needs a codebook: give a trained --tissue-model.")
        elif descriptor not in (known := _descriptor_names()):
            raise InputError(f"'{descriptor}' is not a descriptor. Choose from {', '.join(known)}.")

    def __call__(self, view: View) -> dict[str, float]:
        if self._name == "entropy":
            return {"entropy": frame_entropy(view)}
        self._function = self._function or self._at_scale_of(view)
        values = self._function(view)
        suffixes = MEASURES if self._name == "glcm" else range(len(values))
        return {f"{self._name}_{suffix}": v for suffix, v in zip(suffixes, values, strict=True)}

    def _at_scale_of(self, view: View) -> Callable[[View], Array]:
        if self._name in ENCODERS:
            kind = ENCODERS[self._name]
            scale = Scale.fit([Geometry.of(view)], kind.diameter)
            return kind.create(TissueRecipe(self._name, texture=self._texture), scale)
        recipe = TissueRecipe("bow", coding=CodingSettings(self._name.removeprefix("mean-")))
        encoder = CodingEncoder(recipe, Scale.fit([Geometry.of(view)]))

        def mean_descriptor(view: View) -> Array:
            descriptors = encoder.descriptors(view)
            mean: Array = descriptors.sum(axis=0) / np.float32(max(1, len(descriptors)))
            return mean

        return mean_descriptor


def _descriptor_names() -> list[str]:
    whole = [name for name, kind in ENCODERS.items() if kind is not CodingEncoder]
    local = [name for name in LOCAL_DESCRIPTORS if name not in whole]
    return [*whole, "entropy", *local, *(f"mean-{name}" for name in LOCAL_DESCRIPTORS)]


def _rows(
    path: Path, name: str, describe: _Describer, read_options: ReadOptions, progress: Progress
) -> Iterator[dict[str, Any]]:
    with naming(path), read_options.open(path) as recording:
        values: dict[str, float] = {}
        for row, view in read_options.of(recording).in_field(recording):
            if row.repeat_of is None:
                values = {} if view is None else describe(view)
            progress(name, row.frame, recording.n_frames)
            place = (name, row.frame, row.time, row.file, row.repeat_of)
            yield dict(zip(_PLACE, place, strict=True)) | values
