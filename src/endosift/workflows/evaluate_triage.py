"""Evaluating triage methods, or one model, on held-out patients."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.models.classifiers import ClassifierName
from endosift.models.triage import STAGES, TriageModel, TriageRecipe
from endosift.pipeline.results import QUALITIES
from endosift.report.triage_evaluation import triage_document
from endosift.training.dataset import Dataset, column
from endosift.training.metrics import Outcomes, paired_difference
from endosift.training.triage.fit import TriageFrames, describe_frames, fit_triage, untrained
from endosift.training.triage.scores import agreement, score_stage, score_triage, triage_outcomes
from endosift.workflows.evaluation import (
    Evaluation,
    EvaluationSettings,
    changed_settings,
    find_mistakes,
    prediction_rows,
)
from endosift.workflows.evaluation_plan import EvaluationPlan
from endosift.workflows.train import Labels

_PAPER_CLASSIFIERS: tuple[ClassifierName, ...] = ("forest", "svm", "lda")
_SWEPT = {"lbp": "radius", "glcm": "distance"}
_REACHES = (1, 2, 3, 4)


class _Trial(NamedTuple):
    """A model to run over the folds. A step of a sweep has a `reach`, and a noise stage only."""

    name: str
    method: str
    model: TriageModel
    reach: int | None = None


class _Task(NamedTuple):
    trial: _Trial
    features: dict[str, Array]
    labels: Array
    lit: Mask
    trains: list[Mask]
    tests: list[Mask]


def evaluate_triage(
    labels: Labels, subjects: Mapping[str, TriageRecipe] | TriageModel, settings: EvaluationSettings
) -> Evaluation:
    """Cross-validate named recipes, or test a model.

    Each recipe is tried with each of the settings' classifiers. Its metrics stand under its name
    for the first, and under "name-classifier" for the others.
    """
    given = subjects if isinstance(subjects, TriageModel) else None
    plan = EvaluationPlan(labels, "triage", settings, given)
    trials = _trials(plan.dataset, subjects, settings)
    frames = describe_frames(plan.dataset, [trial.model for trial in trials])
    plan.check_frames(frames.examples, frames.fingerprints)
    tests = plan.test_frames(frames.examples)
    examples = [frames.examples[n] for test in tests.values() for n in np.flatnonzero(test)]
    folds = np.repeat(list(tests), [test.sum() for test in tests.values()])
    shared = {"level": "frames", "agreement": agreement(frames.examples), **plan.facts}

    metrics: dict[str, Any] = {}
    outcomes, predictions, tasks = {}, [], _tasks(trials, frames, tests)
    for trial, scores in zip(trials, _run(plan.dataset, tasks), strict=True):
        if trial.reach is not None:
            sweep = metrics[trial.name].setdefault("sweep", {})
            sweep[str(trial.reach)] = score_stage(examples, scores, "noise")
            continue
        outcomes[trial.name] = own = triage_outcomes(examples, scores)
        metrics[trial.name] = score_triage(examples, scores) | {
            **shared,
            **_names(trial, settings.model_name if given else None),
            "difference": paired_difference(own, outcomes[trials[0].name]),
        }
        columns = {"fold": folds, "predicted": np.array(QUALITIES)[own.predicted]}
        columns |= {f"{stage}_score": scores[:, n].round(4) for n, stage in enumerate(STAGES)}
        predictions += prediction_rows(plan.dataset, trial.name, examples, columns)

    def with_fewer(trains: Mapping[str, Mask]) -> Outcomes:
        task = tasks[0]._replace(trains=list(trains.values()))
        return triage_outcomes(examples, _cross_validate(task))

    first = outcomes[trials[0].name]
    if given is None and settings.learning_curve:
        curve = plan.learning_curve(frames.examples, with_fewer, first)
        metrics[trials[0].name]["learning_curve"] = curve
    mistakes = find_mistakes(plan.dataset, examples, first, QUALITIES)
    document = partial(triage_document, metrics, outcomes, mistakes)
    return Evaluation(metrics, predictions, [], plan.warnings, _document=document)


def _names(trial: _Trial, model_name: str | None) -> dict[str, str]:
    recipe = trial.model.recipe
    parts = [f"method {recipe.method}", f"classifier {recipe.classifier_name}"]
    return {
        "method": trial.method,
        "features": recipe.method,
        "classifier": recipe.classifier_name,
        "title": model_name or trial.name,
        "description": ", ".join(parts + changed_settings(recipe)),
    }


def _trials(
    dataset: Dataset,
    subjects: Mapping[str, TriageRecipe] | TriageModel,
    settings: EvaluationSettings,
) -> list[_Trial]:
    if isinstance(subjects, TriageModel):
        return [_Trial(subjects.recipe.method, subjects.recipe.method, subjects)]
    planned = [
        (name, method, variant, reach)
        for method, recipe in subjects.items()
        for name, variant, reach in _variants(method, recipe, settings)
    ]
    models = untrained(dataset, [recipe for _, _, recipe, _ in planned])
    return [
        _Trial(name, method, model, reach)
        for (name, method, _, reach), model in zip(planned, models, strict=True)
    ]


def _variants(
    name: str, recipe: TriageRecipe, settings: EvaluationSettings
) -> Iterator[tuple[str, TriageRecipe, int | None]]:
    """A recipe with each classifier, and then with each reach of the sweep."""
    is_chosen = recipe.method == "default" or recipe.classifier is not None
    own = [recipe.classifier_name] if is_chosen else _PAPER_CLASSIFIERS
    first, *others = dict.fromkeys(settings.classifiers or own)
    recipe = replace(recipe, classifier=first)
    yield name, recipe, None
    for classifier in others:
        yield f"{name}-{classifier}", replace(recipe, classifier=classifier), None
    for reach in _REACHES if settings.sweep and recipe.method in _SWEPT else ():
        texture = replace(recipe.texture, n_points=None, **{_SWEPT[recipe.method]: reach})
        yield name, replace(recipe, texture=texture), reach


def _tasks(
    trials: Sequence[_Trial], frames: TriageFrames, tests: Mapping[str, Mask]
) -> list[_Task]:
    labels, trains = column(frames.examples, "label"), [~test for test in tests.values()]
    return [
        _Task(trial, features, labels, frames.lit, trains, list(tests.values()))
        for trial, features in zip(trials, frames.features, strict=True)
    ]


def _run(dataset: Dataset, tasks: Sequence[_Task]) -> list[Array]:
    scores: dict[int, Array] = {}
    for position, result in dataset.workers.run(_cross_validate, tasks):
        scores[position] = result
        dataset.progress("Testing", len(scores), len(tasks))
    return [scores[position] for position in range(len(tasks))]


def _cross_validate(task: _Task) -> Array:
    """The noise and motion scores of each fold's test frames, one fold after another."""
    model, labels, parts = task.trial.model, task.labels, []
    is_sweep = task.trial.reach is not None and (labels == "noise").any()
    for train, test in zip(task.trains, task.tests, strict=True):
        train = task.lit & train & ~(is_sweep & (labels == "motion"))
        fitted = model if model.classifiers else fit_triage(model, task.features, labels, train)
        scores = np.column_stack(
            [fitted.score(stage, task.features[stage][test]) for stage in STAGES]
        )
        scores[~task.lit[test]] = 1, 0
        parts.append(scores)
    return np.concatenate(parts)
