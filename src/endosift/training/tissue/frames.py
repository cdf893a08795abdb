"""Fitting encoders on training patients, and streaming labelled frames through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.models.scale import Scale
from endosift.models.tissue_encoders import ENCODERS, CodingEncoder, Encoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.pipeline.results import FrameResult
from endosift.training.dataset import Dataset, LabelledFrame, LabelledRecording
from endosift.training.tissue.extraction import Described, extract

N_DESCRIPTORS = 100_000

_SAMPLED_RECORDINGS = 1000


@dataclass(frozen=True)
class TissueFrames:
    """Labelled frames, with a table of features and the seconds a frame took for each encoder.

    `augmented` holds each frame's features and then its augmentations', along the second axis.
    `kept` marks the frames that triage keeps, and `guessed` those whose scale an encoder could
    only guess. `n_unlit` frames had their own labels but were black, and are left out.
    `results` are the engine's rows, and `diameters` those of the frames' fields.
    """

    examples: list[LabelledFrame]
    augmented: dict[Encoder, Array]
    seconds: dict[Encoder, float]
    guessed: dict[Encoder, Mask]
    entropies: Array
    kept: Mask
    fingerprints: list[Array | None]
    signatures: Array
    n_unlit: int
    results: list[FrameResult]
    diameters: Array

    @property
    def features(self) -> dict[Encoder, Array]:
        """Those of the frames as they are."""
        return {encoder: table[:, 0] for encoder, table in self.augmented.items()}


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
    dataset: Dataset,
    encoders: Sequence[Encoder],
    *,
    unlabelled: bool = False,
) -> TissueFrames:
    """Run every encoder on each labelled frame, and on the `unlabelled` ones too if so asked."""
    encoders = list(dict.fromkeys(encoders))
    found = extract(dataset, encoders, unlabelled)
    wanted = [
        (example, scanned)
        for recording, (first, *_) in zip(dataset.recordings, found, strict=True)
        for scanned in first.scanned
        if (example := recording.example(scanned)).label or unlabelled
    ]
    lit = [(example, scanned) for example, scanned in wanted if scanned.diameter is not None]
    if not any(example.label for example, _ in lit):
        raise InputError("none of the labelled frames is lit.")
    rows = {
        encoder: [found[example.recording][n].described[example.frame] for example, _ in lit]
        for n, encoder in enumerate(encoders)
    }
    shared, results = rows[encoders[0]], [scanned.result for _, scanned in lit]
    kept = np.array([result.quality == "informative" for result in results])
    return TissueFrames(
        [example for example, _ in lit],
        {encoder: _stacked(encoder, own) for encoder, own in rows.items()},
        {encoder: float(np.median([row.seconds for row in own])) for encoder, own in rows.items()},
        {encoder: np.array([row.guessed for row in own]) for encoder, own in rows.items()},
        np.array([row.entropy for row in shared]),
        kept,
        [
            np.frombuffer(row.fingerprint, np.uint8) if is_kept else None
            for row, is_kept in zip(shared, kept, strict=True)
        ],
        np.array([np.frombuffer(row.signature, np.uint64) for row in shared]),
        sum(bool(e.label) and not e.covers_site and s.diameter is None for e, s in wanted),
        results,
        np.array([scanned.diameter for _, scanned in lit]),
    )


def _stacked(encoder: Encoder, rows: Sequence[Described]) -> Array:
    """As (frames, 1 + augmentations, features). Unlabelled frames stand in for their own copies."""
    depth = 1 + encoder.n_augmentations
    content = bytearray().join(vector for row in rows for vector in (row.vectors * depth)[:depth])
    return np.frombuffer(content, np.float32).reshape(len(rows), depth, -1)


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
