"""Training a tissue model: its classifier, its rule for sites, and the limits of its trust."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.models.classifiers import Classifier
from endosift.models.novelty import Novelty
from endosift.models.tissue import TissueModel
from endosift.models.tissue_encoders import Encoder, ImageEncoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.verdicts import SiteRule
from endosift.pipeline.tasks import Progress, silent
from endosift.training.classifiers import InnerFold, fit_calibrated, inner_folds
from endosift.training.dataset import Dataset, column
from endosift.training.tissue.atlas import collect_atlas
from endosift.training.tissue.discriminant import fit_balanced
from endosift.training.tissue.foci import FocusFinder
from endosift.training.tissue.frames import TissueFrames, encode_frames, fit_encoders
from endosift.training.tissue.sites import (
    TrainingSet,
    fit_site_rule,
    held_out_sites,
    weights_of,
)
from endosift.training.tissue.trust import fit_novelty, least_confidence
from endosift.training.tissue.validation import JudgedSite, judge_sites, validate

_STEP = "Fitting the classifier"


class TissueFit(NamedTuple):
    """A model, and what became of each frame that it was offered.

    Attributes
    ----------
    labels : (n_frames,) int array
        The class as which the frame was learned, or -1 if it was left out.
    held_out : (n_frames, n_classes) array
        Its probabilities while its patient was held out; NaN where there are none.
    sites : list of JudgedSite
    """

    model: TissueModel
    labels: Array
    held_out: Array
    sites: list[JudgedSite]


class _FrameFit(NamedTuple):
    classifier: Classifier
    labels: Array
    held_out: Array
    folds: Sequence[InnerFold]


def train_tissue(dataset: Dataset, recipe: TissueRecipe) -> tuple[TissueFit, TissueFrames]:
    """Fit a model to all of a dataset, whose labels are tissue classes."""
    check_classes(dataset.classes, recipe.background)
    ((encoder,),) = fit_encoders(dataset, [recipe], [dataset.patients])
    frames = encode_frames(dataset, [encoder])
    fit = _fit(encoder, frames, np.ones(len(frames.examples), bool), dataset.progress)
    # A blank frame's digest would match any other recording's blank frames.
    telling, validation = frames.entropies > 1, fit.model.validation
    model = replace(
        fit.model,
        trained_on=np.unique(column(frames.examples, "digest")[telling]),
        signatures=np.unique(frames.signatures[telling], axis=0),
        atlas=collect_atlas(dataset, fit.model, frames, fit.labels) if recipe.atlas else None,
        validation=validation and replace(validation, by_patient=dataset.names_patients),
    )
    return fit._replace(model=model), frames


def fit_tissue(encoder: Encoder, frames: TissueFrames, train: Mask) -> TissueModel:
    """Fit everything after the encoder on the frames that `train` marks."""
    return _fit(encoder, frames, train, silent).model


def fit_frames(encoder: Encoder, frames: TissueFrames, train: Mask) -> Classifier:
    """Only the classifier of `fit_tissue`. Its classes are the sorted labels of those frames."""
    classes, _, training_set, _ = _training_set(encoder, frames, train)
    return _fit_classifier(encoder, classes, training_set, silent).classifier


def check_classes(classes: Iterable[str], background: str | None = None) -> None:
    """Raise unless there are classes to tell apart, and any `background` is one of them."""
    names = sorted(classes)
    if len(names) < 2:
        raise InputError(f"a tissue model needs two classes, and the labels have {names}.")
    if background is not None and background not in names:
        raise InputError(
            f"`background` is '{background}', which no row has as its label. The labels are "
            f"{', '.join(names)}."
        )


def fit_training_set(
    encoder: Encoder, classes: tuple[str, ...], frames: TrainingSet, progress: Progress = silent
) -> TissueFit:
    """Fit a model to features that are already chosen."""
    fit = _fit_classifier(encoder, classes, frames, progress)
    progress(_STEP, 2, 3)
    background = _background(encoder.recipe, classes)
    sites = held_out_sites(frames, fit.labels, fit.held_out, background)
    rule, judged = fit_site_rule(sites, background), judge_sites(sites, fit.folds, background)
    model = TissueModel(
        encoder,
        classes,
        fit.classifier,
        _novelty(encoder, frames, fit),
        _frame_limit(frames, fit, rule),
        site_rule=rule,
        validation=validate(frames, fit.held_out, judged),
    )
    progress(_STEP, 3, 3)
    return TissueFit(model, fit.labels, fit.held_out, judged)


def _fit(encoder: Encoder, frames: TissueFrames, train: Mask, progress: Progress) -> TissueFit:
    classes, used, training_set, least_entropy = _training_set(encoder, frames, train)
    fit = fit_training_set(encoder, classes, training_set, progress)
    labels, held_out = np.full(len(used), -1), np.full((len(used), len(classes)), np.nan)
    labels[used], held_out[used] = fit.labels, fit.held_out
    rows = np.flatnonzero(used)
    sites = [site._replace(first_frame=int(rows[site.first_frame])) for site in fit.sites]
    return TissueFit(replace(fit.model, least_entropy=least_entropy), labels, held_out, sites)


def _training_set(
    encoder: Encoder, frames: TissueFrames, train: Mask
) -> tuple[tuple[str, ...], Mask, TrainingSet, float | None]:
    """The classes, which frames are used, those frames, and the least entropy of any."""
    recipe, names = encoder.recipe, column(frames.examples, "label")
    classes = tuple(np.unique(names[train]).tolist())
    check_classes(classes, recipe.background)
    used = train & (frames.kept | ~column(frames.examples, "covers_site"))
    _check_left(classes, names[used], "triage rejects every", "Label ranges, or set `stills`")
    least_entropy = _least_entropy(recipe, frames.entropies[used])
    used &= frames.entropies >= (least_entropy or 0)
    _check_left(classes, names[used], "pruning leaves no", "Lower `prune`")
    examples = [frames.examples[n] for n in np.flatnonzero(used)]
    diseased = (names[used] != recipe.background) & (recipe.background is not None)
    training_set = TrainingSet(
        frames.augmented[encoder] if used.all() else frames.augmented[encoder][used],
        np.searchsorted(classes, names[used]),
        np.unique(column(examples, "patient"), return_inverse=True)[1],
        column(examples, "site"),
        weights_of(examples),
        column(examples, "covers_site") & diseased,
        frames.kept[used],
    )
    return classes, used, training_set, least_entropy


def _check_left(classes: Sequence[str], left: Array, cause: str, remedy: str) -> None:
    if lost := sorted(set(classes) - set(left)):
        raise InputError(f"{cause} frame of '{lost[0]}'. {remedy}.")


def _least_entropy(recipe: TissueRecipe, entropies: Array) -> float | None:
    if (pruning := recipe.pruning()) is None:
        return None
    number, is_percentile = pruning
    return float(np.percentile(entropies, number)) if is_percentile else number


def _background(recipe: TissueRecipe, classes: Sequence[str]) -> int | None:
    return None if recipe.background is None else classes.index(recipe.background)


def _fit_classifier(
    encoder: Encoder, classes: Sequence[str], frames: TrainingSet, progress: Progress
) -> _FrameFit:
    progress(_STEP, 0, 3)
    labels, folds = frames.labels, inner_folds(frames.labels, frames.patients)
    background = _background(encoder.recipe, classes)
    if background is not None and frames.somewhere.any():
        # Each fold searches afresh, or the patients that it holds out would have shaped its choice.
        find = FocusFinder(frames, background, folds).find
        labels, folds = find(labels), [fold._replace(labels=find(fold.labels)) for fold in folds]
    progress(_STEP, 1, 3)
    name = encoder.recipe.classifier or encoder.classifier
    classifier: Classifier
    if name == "lda" and isinstance(encoder, ImageEncoder):
        classifier, held_out = fit_balanced(
            frames.augmented, labels, frames.patients, frames.areas, folds, encoder.parts
        )
    else:
        standardise, seed = encoder.standardise, encoder.recipe.seed
        classifier, held_out = fit_calibrated(
            name, frames.features, labels, frames.areas, folds, standardise=standardise, seed=seed
        )
    return _FrameFit(classifier, labels, held_out, folds)


def _novelty(encoder: Encoder, frames: TrainingSet, fit: _FrameFit) -> Novelty:
    watched = frames.augmented[..., : frames.augmented.shape[2] - encoder.n_unwatched]
    wrong = (fit.held_out.argmax(axis=1) != fit.labels) & (fit.labels >= 0)
    return fit_novelty(
        watched, frames.labels, frames.patients, frames.areas, wrong, encoder.novel_share
    )


def _frame_limit(frames: TrainingSet, fit: _FrameFit, rule: SiteRule) -> float:
    known = ~np.isnan(fit.held_out[:, 0]) & (fit.labels >= 0)
    # Frames that the search chose are easy to tell apart whatever they show; only sites can tell.
    sites_fail = frames.somewhere.any() and rule.least_confidence >= 1
    if sites_fail or len(np.unique(fit.labels[known])) < 2:
        return 1.0
    return least_confidence(fit.held_out[known], fit.labels[known], frames.areas[known])
