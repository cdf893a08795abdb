"""Training triage models. Frames are decoded and described once for any number of recipes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.models.classifiers import Classifier
from endosift.models.scale import Scale, needs_limits
from endosift.models.textures import Texture
from endosift.models.triage import STAGES, TriageModel, TriageRecipe, builtin_triage
from endosift.training.classifiers import fit_classifier
from endosift.training.dataset import Dataset, LabelledFrame, LabelledRecording, column
from endosift.training.leaks import fingerprint
from endosift.training.signatures import BLANK, signature
from endosift.training.triage.refit import refit_stage


@dataclass(frozen=True)
class TriageFrames:
    """Labelled frames and their features.

    `features[n][stage]` has a row for each frame, as the nth model sees it. A frame that is not
    `lit` has zeros there, and is noise to any model.
    """

    examples: list[LabelledFrame]
    lit: Mask
    features: list[dict[str, Array]]
    fingerprints: list[Array | None]
    signatures: Array


class _Row(NamedTuple):
    example: LabelledFrame
    features: list[tuple[Array, Array]] | None
    fingerprint: Array | None
    signature: Array


def train_triage(dataset: Dataset, recipe: TriageRecipe) -> TriageModel:
    """Fit a model to all of a dataset, whose labels are qualities."""
    (model,) = untrained(dataset, [recipe])
    frames = describe_frames(dataset, [model])
    labels = column(frames.examples, "label")
    model = fit_triage(model, frames.features[0], labels, frames.lit)
    telling = frames.lit & (labels != "noise")
    digests = np.unique(column(frames.examples, "digest")[telling])
    signatures = np.unique(frames.signatures[telling], axis=0)
    return replace(model, trained_on=digests, signatures=signatures)


def untrained(dataset: Dataset, recipes: Sequence[TriageRecipe]) -> list[TriageModel]:
    """For each recipe, a model that describes frames at the dataset's scale but cannot judge."""
    if all(recipe.method == "default" for recipe in recipes):
        return [TriageModel(recipe, None, {}) for recipe in recipes]
    scale = Scale.fit([geometry for _, geometry in dataset.survey()])
    return [
        TriageModel(r, None if r.method == "default" else Texture(r.method, r.texture, scale), {})
        for r in recipes
    ]


def describe_frames(dataset: Dataset, models: Sequence[TriageModel]) -> TriageFrames:
    """Extract each model's features; models that differ only in their classifier share them."""
    keys = [replace(model.recipe, classifier=None, subsample=1, seed=0) for model in models]
    distinct = dict(zip(keys, models, strict=True))
    rows = dataset.map("Describing frames", partial(_describe, list(distinct.values())))
    lit = np.array([row.features is not None for row in rows], bool)
    if not lit.any():
        raise InputError("none of the labelled frames is lit.")
    tables = {}
    for n, key in enumerate(distinct):
        pairs = [row.features[n] for row in rows if row.features is not None]
        stages = zip(STAGES, zip(*pairs, strict=True), strict=True)
        tables[key] = {stage: _spread_over(lit, vectors) for stage, vectors in stages}
    examples, fingerprints = [row.example for row in rows], [row.fingerprint for row in rows]
    signatures = np.array([row.signature for row in rows])
    return TriageFrames(examples, lit, [tables[key] for key in keys], fingerprints, signatures)


def fit_triage(
    model: TriageModel, features: dict[str, Array], labels: Array, train: Mask
) -> TriageModel:
    """Fit the cascade on the frames that `train` marks: noise on all, motion on the rest."""
    recipe, informative = model.recipe, train & (labels == "informative")
    if not informative.any() or not (train & ~informative).any():
        raise InputError(
            "triage needs informative frames, and noise or motion frames, to train on."
        )
    train = train & (
        ~informative | (np.cumsum(informative) % recipe.subsample == 1 % recipe.subsample)
    )
    classifiers = {}
    for stage, used in zip(STAGES, (train, train & (labels != "noise")), strict=True):
        targets = (labels[used] == stage).astype(int)
        if targets.any():
            classifiers[stage] = _fit_stage(recipe, stage, features[stage][used], targets)
        elif recipe.method == "default":
            classifiers[stage] = builtin_triage().classifiers[stage]
    return replace(model, classifiers=classifiers)


def _fit_stage(recipe: TriageRecipe, stage: str, features: Array, targets: Array) -> Classifier:
    if (recipe.method, recipe.classifier_name) == ("default", "logistic"):
        return refit_stage(stage, features, targets)
    return fit_classifier(recipe.classifier_name, features, targets, seed=recipe.seed)


def _describe(models: Sequence[TriageModel], recording: LabelledRecording) -> Iterator[_Row]:
    describers = [model.describer for model in models]
    for example, frame in recording.frames(shares_contrast=needs_limits(*models)):
        if frame is None:
            yield _Row(example, None, None, BLANK)
            continue
        view, neighbours = frame.view, (frame.before, frame.after)
        features = [
            (d.noise_features(view, *neighbours), d.motion_features(view, *neighbours))
            for d in describers
        ]
        mark = fingerprint(view) if example.label == "informative" else None
        yield _Row(example, features, mark, signature(view))


def _spread_over(lit: Mask, vectors: Sequence[Array]) -> Array:
    table = np.zeros((len(lit), len(vectors[0])), np.float32)
    table[lit] = vectors
    return table
