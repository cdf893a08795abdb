"""Training a tissue model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.models.classifiers import Classifier
from endosift.models.evidence import Atlas, atlas_picture
from endosift.models.tissue import TissueModel
from endosift.models.tissue_encoders import Encoder, ImageEncoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.training.classifiers import fit_calibrated
from endosift.training.dataset import Dataset, LabelledRecording, column
from endosift.training.tissue.discriminant import fit_balanced
from endosift.training.tissue.frames import TissueFrames, encode_frames, fit_encoders
from endosift.training.tissue.novelty import fit_novelty

_SHARE_CERTAIN = 0.71
_ATLAS_SIZE = 600


def train_tissue(dataset: Dataset, recipe: TissueRecipe) -> TissueModel:
    """Fit a model to all of a dataset, whose labels are tissue classes."""
    check_classes({row.label for recording in dataset.recordings for row in recording.rows})
    ((encoder,),) = fit_encoders(dataset, [recipe], [dataset.patients])
    frames = encode_frames(dataset, [encoder])
    dataset.progress("Fitting the classifier", 0, None)
    model = fit_tissue(encoder, frames, np.ones(len(frames.examples), bool))
    # A blank frame's digest would match any other recording's blank frames.
    telling = frames.entropies > 1
    digests = np.unique(column(frames.examples, "digest")[telling])
    signatures = np.unique(frames.signatures[telling], axis=0)
    atlas = _atlas(dataset, model, frames) if recipe.atlas else None
    return replace(model, trained_on=digests, signatures=signatures, atlas=atlas)


def fit_tissue(encoder: Encoder, frames: TissueFrames, train: Mask) -> TissueModel:
    """Fit everything after the encoder on the frames that `train` marks."""
    recipe, names = encoder.recipe, column(frames.examples, "label")
    classes = tuple(str(name) for name in np.unique(names[train]))
    check_classes(set(classes))
    least_entropy = _least_entropy(recipe, frames.entropies[train])
    if least_entropy is not None:
        train = train & (frames.entropies >= least_entropy)
        if lost := sorted(set(classes) - set(names[train])):
            raise InputError(f"pruning leaves no frame of '{lost[0]}'. Lower --prune.")
    views = frames.views[encoder] if train.all() else frames.views[encoder][train]
    labels, patients = (
        np.searchsorted(classes, names[train]),
        column(frames.examples, "patient")[train],
    )
    classifier, held_out = _fit_classifier(encoder, views, labels, patients)
    watched = views[:, 0, : views.shape[2] - encoder.n_unwatched]
    novelty = fit_novelty(watched, labels, patients, encoder.novel_share, recipe.seed)
    least_confidence = _least_confidence(held_out, encoder.novel_share)
    return TissueModel(encoder, classes, classifier, novelty, least_confidence, least_entropy)


def _fit_classifier(
    encoder: Encoder, views: Array, labels: Array, patients: Array
) -> tuple[Classifier, Array]:
    name, features = encoder.recipe.classifier or encoder.classifier, views[:, 0]
    if name == "lda" and isinstance(encoder, ImageEncoder):
        return fit_balanced(views, labels, patients, encoder.parts)
    return fit_calibrated(
        name, features, labels, patients, standardise=encoder.standardise, seed=encoder.recipe.seed
    )


def check_classes(classes: set[str]) -> None:
    """Raise unless there are classes to tell apart."""
    if len(classes) < 2:
        raise InputError(
            f"a tissue model needs two classes, and the labels have {sorted(classes)}."
        )


def _least_entropy(recipe: TissueRecipe, entropies: Array) -> float | None:
    if (pruning := recipe.pruning()) is None:
        return None
    number, is_percentile = pruning
    return float(np.percentile(entropies, number)) if is_percentile else number


def _least_confidence(held_out: Array, novel_share: float) -> float:
    """The limit that leaves `_SHARE_CERTAIN` of new frames, once the novel ones have gone too."""
    confidences = held_out.max(axis=1)
    confidences = confidences[~np.isnan(confidences)]
    share = 1 - _SHARE_CERTAIN / (1 - novel_share)
    return min(0.9, float(np.quantile(confidences, share))) if confidences.size else 0.7


def _atlas(dataset: Dataset, model: TissueModel, frames: TissueFrames) -> Atlas:
    """An even share of frames from each class of each patient."""
    groups = defaultdict(list)
    for n, example in enumerate(frames.examples):
        groups[example.patient, example.label].append(n)
    share = max(1, _ATLAS_SIZE // len(groups))
    chosen = sorted(n for own in groups.values() for n in own[:: -(-len(own) // share)])
    examples = [frames.examples[n] for n in chosen]
    wanted = {(example.recording, example.frame) for example in examples}
    recordings = [
        dataset.recordings[number] for number in sorted({example.recording for example in examples})
    ]
    pictures = dataset.map("Collecting the atlas", partial(_pictures, wanted), recordings)
    patients = np.unique(column(examples, "patient"), return_inverse=True)[1]
    return Atlas(
        model.novelty.embed(frames.features[model.encoder][chosen]).astype(np.float32),
        np.searchsorted(model.classes, column(examples, "label")).astype(np.int32),
        np.random.default_rng(model.recipe.seed)
        .permutation(patients.max() + 1)[patients]
        .astype(np.int32),
        np.array(pictures),
    )


def _pictures(wanted: set[tuple[int, int]], recording: LabelledRecording) -> Iterator[Array]:
    return (
        atlas_picture(view)
        for example, view in recording.views()
        if (example.recording, example.frame) in wanted
    )
