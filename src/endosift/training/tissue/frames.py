"""Fitting encoders on training patients, and streaming labelled frames through them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry.view import View
from endosift.models.scale import Scale
from endosift.models.tissue import frame_entropy
from endosift.models.tissue_encoders import ENCODERS, CodingEncoder, Encoder, ImageEncoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.triage import TriageModel
from endosift.training.dataset import Dataset, LabelledFrame, LabelledRecording
from endosift.training.leaks import fingerprint
from endosift.training.signatures import signature
from endosift.training.tissue.augmentation import augmentations

N_DESCRIPTORS = 100_000

_SAMPLED_RECORDINGS = 1000


@dataclass(frozen=True)
class TissueFrames:
    """Labelled frames, with a table of features and the seconds a frame took for each encoder.

    `views` holds each frame's features and then its variants', as (frames, views, features).
    `kept` marks the frames that triage keeps, and `guessed` those whose scale an encoder could
    only guess. `n_unlit` frames were labelled but black, and are left out.
    """

    examples: list[LabelledFrame]
    views: dict[Encoder, Array]
    seconds: dict[Encoder, float]
    guessed: dict[Encoder, Mask]
    entropies: Array
    kept: Mask
    fingerprints: list[Array | None]
    signatures: Array
    n_unlit: int

    @property
    def features(self) -> dict[Encoder, Array]:
        """Those of the frames as they are."""
        return {encoder: views[:, 0] for encoder, views in self.views.items()}


class _Row(NamedTuple):
    example: LabelledFrame
    vectors: list[Array]
    seconds: list[float]
    guessed: list[bool]
    entropy: float
    kept: bool
    fingerprint: Array | None
    signature: Array


def fit_encoders(
    dataset: Dataset, recipes: Sequence[TissueRecipe], training_patients: Sequence[set[str]]
) -> list[list[Encoder]]:
    """An encoder for each recipe and each set of training patients, fitted on those alone.

    Where two sets lead to the same encoder they share the object, and so its features.
    """
    survey = dataset.survey()
    made: dict[tuple[TissueRecipe, Scale], Encoder] = {}

    def create(recipe: TissueRecipe, patients: set[str]) -> Encoder:
        geometries = [geometry for own, geometry in survey if own & patients]
        scale = ENCODERS[recipe.method].fit_scale(recipe, geometries or [survey[0][1]])
        if (recipe, scale) not in made:
            made[recipe, scale] = ENCODERS[recipe.method].create(recipe, scale)
        return made[recipe, scale]

    codebooks = _Codebooks(dataset)
    return [
        [codebooks.supply(create(recipe, patients), patients) for patients in training_patients]
        for recipe in recipes
    ]


def encode_frames(
    dataset: Dataset, encoders: Sequence[Encoder], triage: TriageModel | None = None
) -> TissueFrames:
    """Decode the dataset once, and run every encoder on each labelled frame."""
    encoders = list(dict.fromkeys(encoders))
    found = dataset.map("Describing frames", partial(_encode, encoders, triage))
    rows = [row for row in found if row is not None]
    if not rows:
        raise InputError("none of the labelled frames is lit.")
    return TissueFrames(
        [row.example for row in rows],
        {e: np.array([row.vectors[n] for row in rows]) for n, e in enumerate(encoders)},
        {e: float(np.median([row.seconds[n] for row in rows])) for n, e in enumerate(encoders)},
        {e: np.array([row.guessed[n] for row in rows]) for n, e in enumerate(encoders)},
        np.array([row.entropy for row in rows]),
        np.array([row.kept for row in rows]),
        [row.fingerprint for row in rows],
        np.array([row.signature for row in rows]),
        len(found) - len(rows),
    )


def _encode(
    encoders: Sequence[Encoder], triage: TriageModel | None, recording: LabelledRecording
) -> Iterator[_Row | None]:
    recipes = [each.recipe for each in (*encoders, triage) if each is not None]
    shares_contrast = any(recipe.contrast == "recording" for recipe in recipes)
    for example, frame in recording.frames(triage, shares_contrast):
        if frame is None:
            yield None
            continue
        view, kept = frame.view, frame.result.quality == "informative"
        vectors, clock = [], [time.perf_counter()]
        for encoder in encoders:
            vectors.append(encoder(view))
            clock.append(time.perf_counter())
        vectors = [
            np.array([vector, *_of_augmentations(encoder, view, example)], np.float32)
            for encoder, vector in zip(encoders, vectors, strict=True)
        ]
        guessed = [encoder.scale.is_guessed(view) for encoder in encoders]
        marks = (fingerprint(view) if triage is not None and kept else None, signature(view))
        yield _Row(
            example, vectors, np.diff(clock).tolist(), guessed, frame_entropy(view), kept, *marks
        )


def _of_augmentations(encoder: Encoder, view: View, example: LabelledFrame) -> list[Array]:
    if not isinstance(encoder, ImageEncoder) or not encoder.n_augmentations:
        return []
    rng = np.random.default_rng([encoder.recipe.seed, example.digest])
    changed = augmentations(*encoder.image(encoder.framed(view)), encoder.n_augmentations, rng)
    return [encoder.describe(image, mask) for image, mask in changed]


class _Codebooks:
    """Samples descriptors once for each way of making them, and fits each codebook once."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._samples: dict[Any, list[tuple[str, Array]]] = {}
        self._fitted: dict[Any, Any] = {}

    def supply(self, encoder: Encoder, patients: set[str]) -> Encoder:
        """The encoder with a codebook of these patients' descriptors, if it takes one."""
        if not isinstance(encoder, CodingEncoder):
            return encoder
        from endosift.coding.codebook import fit_codebook

        recipe, coding = encoder.recipe, encoder.recipe.coding
        encoder.coder.n_nearest(coding.n_words)  # An impossible K is refused before any long work.
        way = (
            encoder.scale,
            recipe.square,
            recipe.contrast,
            coding.descriptor,
            coding.patch,
            coding.step,
        )
        key = (way, coding.n_words, coding.tree, recipe.seed, frozenset(patients))
        if way not in self._samples:
            self._samples[way] = self._sample(encoder)
        if key not in self._fitted:
            parts = [part for patient, part in self._samples[way] if patient in patients]
            descriptors = np.concatenate(parts or [np.zeros((0, 1), np.float32)])
            chosen = np.random.default_rng(recipe.seed).permutation(len(descriptors))[
                :N_DESCRIPTORS
            ]
            self._dataset.progress("Fitting codebooks", len(self._fitted), None)
            self._fitted[key] = fit_codebook(
                descriptors[chosen], coding.n_words, tree=coding.tree, seed=recipe.seed
            )
        return replace(encoder, codebook=self._fitted[key])

    def _sample(self, encoder: CodingEncoder) -> list[tuple[str, Array]]:
        recordings = self._dataset.spread(
            max(1, _SAMPLED_RECORDINGS // len(self._dataset.patients))
        )
        quota = -(-5 * N_DESCRIPTORS // (4 * len(recordings)))
        return self._dataset.map(
            "Sampling descriptors", partial(_sample, encoder, quota), recordings
        )


def _sample(
    encoder: CodingEncoder, quota: int, recording: LabelledRecording
) -> list[tuple[str, Array]]:
    """About `quota` descriptors, from frames spread evenly over a source of unknown length."""
    rng = np.random.default_rng([encoder.recipe.seed, recording.number])
    n_frames = max(16, quota // 100)
    taken: list[tuple[str, Array]] = []
    stride = 1
    for count, (example, view) in enumerate(
        recording.views(encoder.recipe.contrast == "recording")
    ):
        if count % stride == 0:
            descriptors = encoder.descriptors(encoder.framed(view))
            share = quota // min(n_frames, len(taken) + 1)
            taken.append((example.patient, descriptors[rng.permutation(len(descriptors))[:share]]))
            if len(taken) == 2 * n_frames:
                taken, stride = taken[::2], 2 * stride
    return [(patient, part[: -(-quota // len(taken))].copy()) for patient, part in taken]
