"""Writing a descriptor of every frame as a table."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.features.cooccurrence import MEASURES
from endosift.features.local import LOCAL_DESCRIPTORS
from endosift.geometry.view import View
from endosift.io import TABLE_SUFFIXES
from endosift.io.addresses import on_disk
from endosift.io.atomic import check_file, refuse_input
from endosift.io.discovery import find_recordings
from endosift.io.labels import read_labels
from endosift.io.names import unique_names
from endosift.io.tables import write_table
from endosift.models.scale import Geometry, Scale, needs_limits
from endosift.models.textures import TextureSettings
from endosift.models.tissue import TissueModel, frame_entropy
from endosift.models.tissue_encoders import ENCODERS, CodingEncoder
from endosift.models.tissue_recipes import CodingSettings, TissueRecipe
from endosift.models.triage import builtin_triage
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.results import FrameResult
from endosift.pipeline.tasks import Progress, Workers, silent
from endosift.training.dataset import Dataset

_PLACE = ("recording", "frame", "time", "file", "repeat_of")
_LABELS = ("label", "patient", "quality")


def write_features(
    inputs: Sequence[str | Path],
    output: Path,
    descriptor: str | TissueModel,
    read_options: ReadOptions,
    *,
    texture: TextureSettings | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> list[str]:
    """Write a row for every frame of some recordings, or for each frame that label tables name.

    `descriptor` is "entropy", a tissue method that needs no training, "mean-" and the name of a
    local descriptor, or a tissue model, whose own features are written. Labelled frames are
    described at the scale that training would choose, and other recordings at that of the first.
    Returns warnings about the tables or the recordings.
    """
    if output.suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"{output}: the table is written as CSV. Name a .csv file.")
    check_file(output, force=force)
    describe = _Describer(descriptor, texture or TextureSettings())
    tables = [Path(each) for each in inputs if Path(each).suffix.lower() in TABLE_SUFFIXES]
    if tables and len(tables) < len(inputs):
        raise InputError(f"{tables[0]}: give label tables or recordings, not both.")
    warnings: list[str] = []
    if tables:
        labels = read_labels(tables, opener=read_options.open)
        warnings += labels.warnings
        refuse_input(output, [*tables, *{row.path for row in labels}])
        dataset = Dataset.of(labels, read_options, Workers(1), progress)
        rows = _labelled_rows(dataset, describe, warnings)
    else:
        paths = find_recordings(inputs, stills=read_options.settings.stills)
        refuse_input(output, map(on_disk, paths))
        rows = chain.from_iterable(
            _rows(path, name, describe, read_options, progress, warnings)
            for path, name in zip(paths, unique_names(paths), strict=True)
        )
    first = []
    for row in rows:
        first.append(row)
        if row.keys() - {*_PLACE, *_LABELS}:
            break
    write_table(output, list(first[-1] if first else _PLACE), chain(first, rows), force=force)
    return warnings


class _Describer:
    def __init__(self, descriptor: str | TissueModel, texture: TextureSettings) -> None:
        self._name = descriptor if isinstance(descriptor, str) else descriptor.recipe.method
        self._texture = texture
        self.shares_contrast = not isinstance(descriptor, str) and needs_limits(descriptor)
        self._function: Callable[[View], Array] | None = None
        if isinstance(descriptor, TissueModel):
            self._function = descriptor.encoder
        elif ENCODERS.get(descriptor) is CodingEncoder:
            raise InputError(f"'{descriptor}' needs a codebook: give a trained `tissue_model`.")
        elif descriptor not in (known := _descriptor_names()):
            raise InputError(f"'{descriptor}' is not a descriptor. Choose from {', '.join(known)}.")

    def __call__(self, view: View) -> dict[str, float]:
        if self._name == "entropy":
            return {"entropy": frame_entropy(view)}
        self._function = self._function or self._at_scale_of([Geometry.of(view)])
        values = self._function(view)
        suffixes = MEASURES if self._name == "glcm" else range(len(values))
        return {f"{self._name}_{suffix}": v for suffix, v in zip(suffixes, values, strict=True)}

    def fit_scale(self, dataset: Dataset) -> None:
        """Work at the scale that training on this dataset would."""
        if self._function is None and self._name != "entropy":
            self._function = self._at_scale_of([geometry for _, geometry in dataset.survey()])

    def _at_scale_of(self, geometries: Sequence[Geometry]) -> Callable[[View], Array]:
        if self._name in ENCODERS:
            kind, recipe = ENCODERS[self._name], TissueRecipe(self._name, texture=self._texture)
            return kind.create(recipe, kind.fit_scale(recipe, geometries))
        recipe = TissueRecipe("bow", coding=CodingSettings(self._name.removeprefix("mean-")))
        encoder = CodingEncoder(recipe, Scale.fit(geometries))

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
    path: Path,
    name: str,
    describe: _Describer,
    read_options: ReadOptions,
    progress: Progress,
    warnings: list[str],
) -> Iterator[dict[str, Any]]:
    with naming(path), read_options.open(path) as recording:
        values: dict[str, float] = {}
        read_options = read_options.of(recording)
        limits = read_options.limits(recording) if describe.shares_contrast else None
        for row, view in read_options.in_field(recording, limits):
            if row.repeat_of is None:
                values = {} if view is None else describe(view)
            progress(name, row.frame, recording.n_frames)
            place = (name, row.frame, row.time, row.file, row.repeat_of)
            yield dict(zip(_PLACE, place, strict=True)) | values
    warnings += recording.warnings


def _labelled_rows(
    dataset: Dataset, describe: _Describer, warnings: list[str]
) -> Iterator[dict[str, Any]]:
    describe.fit_scale(dataset)
    for recording in dataset.recordings:
        dataset.progress("Describing frames", recording.number, len(dataset.recordings))
        with naming(recording.path):
            for example, frame in recording.frames(builtin_triage(), describe.shares_contrast):
                row = frame.result if frame else FrameResult(example.frame, quality="noise")
                place = (recording.name, row.frame, row.time, row.file, None)
                patient = example.patient if any(each.patient for each in recording.rows) else None
                cells = (*place, example.label, patient, row.quality)
                values = describe(frame.view) if frame else {}
                yield dict(zip((*_PLACE, *_LABELS), cells, strict=True)) | values
        warnings += dict.fromkeys(recording.warnings)
