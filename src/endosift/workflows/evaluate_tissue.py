"""Evaluating tissue methods, or one model, on held-out patients."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.models.tissue import TissueModel
from endosift.models.tissue_encoders import Encoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.triage import builtin_triage
from endosift.report.tissue_evaluation import tissue_document
from endosift.training.dataset import Dataset, column
from endosift.training.metrics import Outcomes, paired_difference
from endosift.training.tissue.fit import check_classes, fit_tissue
from endosift.training.tissue.frames import TissueFrames, encode_frames, fit_encoders
from endosift.training.tissue.scores import HeldOut, score_tissue
from endosift.workflows.evaluation import Evaluation, EvaluationSettings, Experiment
from endosift.workflows.train import Labels


def evaluate_tissue(
    labels: Labels, subjects: Mapping[str, TissueRecipe] | TissueModel, settings: EvaluationSettings
) -> Evaluation:
    """Cross-validate named recipes, or test a model."""
    model = subjects if isinstance(subjects, TissueModel) else None
    run = Experiment(labels, "tissue", settings, model)
    classes = _classes(run.dataset, model)
    positive = _positive(classes, settings.positive)
    encoders = _encoders(run, subjects)
    frames = encode_frames(run.dataset, list(chain(*encoders.values())), builtin_triage())
    run.check_frames(frames.examples, frames.fingerprints)
    if frames.n_unlit:
        run.warnings.append(f"{frames.n_unlit} labelled frames are black, and could not be scored.")

    metrics: dict[str, Any] = {}
    outcomes: dict[str, Outcomes] = {}
    predictions = []
    for method, own in encoders.items():
        held_out = _held_out(run, frames, own, model, classes)
        voting = labels.read_options.settings.voting(own[0].recipe.window)
        outcomes[method] = voted = held_out.voted(voting)
        metrics[method] = score_tissue(held_out, voted, voting, positive) | {
            "seconds_per_frame": round(float(np.median([frames.seconds[e] for e in own])), 6),
            "difference": paired_difference(voted, next(iter(outcomes.values()))),
            **run.facts,
        }
        predictions += run.prediction_rows(method, held_out.examples, _columns(held_out, voted))
    entropies = {
        name: frames.entropies[column(frames.examples, "label") == name] for name in classes
    }
    document = partial(tissue_document, metrics, outcomes, entropies)
    return Evaluation(metrics, predictions, run.warnings, _document=document)


def _classes(dataset: Dataset, model: TissueModel | None) -> list[str]:
    labelled = sorted({row.label for recording in dataset.recordings for row in recording.rows})
    if model is None:
        check_classes(set(labelled))
        return labelled
    if unknown := set(labelled) - set(model.classes):
        raise InputError(
            f"the model does not know '{min(unknown)}'; its classes are {', '.join(model.classes)}."
        )
    return list(model.classes)


def _positive(classes: Sequence[str], given: str | None) -> str | None:
    if given is None:
        return classes[0] if len(classes) == 2 else None
    if given.strip().casefold() not in classes:
        raise InputError(f"`positive` '{given}' is not one of {', '.join(classes)}.")
    return given.strip().casefold()


def _encoders(
    run: Experiment, subjects: Mapping[str, TissueRecipe] | TissueModel
) -> dict[str, list[Encoder]]:
    """For each method, the encoder of each fold."""
    if isinstance(subjects, TissueModel):
        return {subjects.recipe.method: [subjects.encoder]}
    training = [run.dataset.patients - test for test in run.tests.values()]
    fitted = fit_encoders(run.dataset, list(subjects.values()), training)
    return dict(zip(subjects, fitted, strict=True))


def _held_out(
    run: Experiment,
    frames: TissueFrames,
    encoders: Sequence[Encoder],
    given: TissueModel | None,
    classes: Sequence[str],
) -> HeldOut:
    tests, parts = run.test_frames(frames.examples), []
    for n, ((fold, test), encoder) in enumerate(zip(tests.items(), encoders, strict=True)):
        run.dataset.progress(f"Testing {encoder.recipe.method}", n, len(encoders))
        model = given or fit_tissue(encoder, frames, ~test)
        if missing := set(classes) - set(model.classes):
            raise InputError(f"fold {fold} has no lit frame of '{min(missing)}' to train on.")
        parts.append(_predict(model, frames, test, fold))
    positions, folds, probabilities, novel, floors, pruned = map(
        np.concatenate, zip(*parts, strict=True)
    )
    examples, kept = [frames.examples[n] for n in positions], frames.kept[positions] & ~pruned
    return HeldOut(classes, examples, folds, probabilities, novel, floors, pruned, kept)


def _predict(model: TissueModel, frames: TissueFrames, test: Mask, fold: str) -> tuple[Array, ...]:
    features = frames.features[model.encoder][test]
    return (
        np.flatnonzero(test),
        np.full(len(features), fold),
        model.classifier.probabilities(features),
        model.novelty.is_novel(features) | frames.guessed[model.encoder][test],
        np.full(len(features), model.least_confidence),
        frames.entropies[test] < (model.least_entropy or 0),
    )


def _columns(held_out: HeldOut, voted: Outcomes) -> dict[str, Any]:
    return {
        "fold": held_out.folds,
        "predicted": np.array(held_out.classes)[voted.predicted],
        "confidence": voted.confidence.round(4),
        **{
            f"p_{name}": voted.probabilities[:, n].round(4)
            for n, name in enumerate(held_out.classes)
        },
        "uncertain": held_out.uncertain(voted),
        "kept": held_out.kept,
    }
