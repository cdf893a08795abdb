"""Measuring methods, or a model, on patients that they have not seen."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Literal

from endosift.errors import InputError
from endosift.io.labels import LabelTables
from endosift.models.classifiers import ClassifierName
from endosift.models.loading import as_tissue_model, as_triage_model
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.triage import TriageModel, TriageRecipe
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress
from endosift.training.folds import Split
from endosift.workflows.evaluation import Evaluation, EvaluationSettings
from endosift.workflows.train import Labels, Task, as_recipe

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel

Method = str | TissueRecipe | TriageRecipe
Methods = Method | Sequence[Method] | Mapping[str, Method]

_TRIAGE_METHODS = ("default", "silbp", "lbp", "glcm")


def evaluate(
    labels: LabelTables,
    method: Methods | None = None,
    task: Task = "tissue",
    *,
    model: TissueModel | TriageModel | str | PathLike[str] | None = None,
    positive: str | None = None,
    split: Split = "auto",
    n_folds: int | None = None,
    group_by: Literal["patient", "recording"] = "patient",
    allow_leaks: bool = False,
    classifiers: Sequence[ClassifierName] = (),
    sweep: bool = True,
    seed: int = 0,
    patient_from: str | int | None = None,
    bundle: Bundle | str | PathLike[str] | None = None,
    settings: Settings | None = None,
    stills: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> Evaluation:
    """Measure methods by cross-validation over patients, or test a trained model on new ones.

    Nothing is written until ``evaluation.save(folder)``.

    Parameters
    ----------
    labels : path or DataFrame, or a list of them
        Label tables with the columns ``path``, ``label`` and ``patient``, or folders laid out as
        ``class/patient/file``.
    method : str or recipe, or a list or dict of them, optional
        What to compare, as for `train`. Differences are from the first. A dict gives each its name;
        otherwise a second recipe of one method is named like "bow-2". By default "default" for
        tissue, and all four methods for triage.
    task : {"tissue", "triage"}
        Recipes, and a model that is already loaded, bring their own.
    model : model or path, optional
        Test this model on all the labels, and train nothing. For triage it may be "builtin".
    positive : str, optional
        The tissue class whose recall is the sensitivity.
    split : {"auto", "column", "patients", "leave-one-out", "paper"}
        How patients are dealt into test sets. "auto" follows the table's ``fold`` column if there
        is one, and "paper" makes random 80/20 splits.
    n_folds : int, optional
        By default 5.
    group_by : {"patient", "recording"}
        What is never split between training and test.
    allow_leaks : bool
        Go on, and say so in the report, if test frames turn out to be among the training frames.
    classifiers : sequence of str
        For triage, the classifiers to try with each method. By default "forest", "svm" and "lda"
        for the paper's methods.
    sweep : bool
        For triage, also try LBP radii and GLCM distances from 1 to 4.
    seed : int
        Fixes how patients are dealt into folds.
    patient_from, bundle, settings, stills, jobs, scheduler, progress, cancel
        As for `train`.

    Returns
    -------
    Evaluation
        With ``.metrics``, ``.predictions`` and ``.save(folder)``.

    Raises
    ------
    InputError
        If a table, recording or setting cannot be used, or a leak would flatter the figures.
    Cancelled
        If `cancel` was set.

    Warns
    -----
    UserWarning
        For each of ``evaluation.warnings``.

    Examples
    --------
    >>> evaluation = evaluate("labels.csv", ["default", "bow"])  # doctest: +SKIP
    >>> evaluation.metrics["default"]["balanced_accuracy"]  # doctest: +SKIP
    >>> evaluate("other-hospital.csv", model="tissue.model").save("validation")  # doctest: +SKIP
    """
    source = Labels.of(
        labels,
        patient_from=patient_from,
        bundle=bundle,
        settings=settings,
        stills=stills,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
        cancel=cancel,
    )
    plan = EvaluationSettings(
        split=split,
        n_folds=n_folds,
        group_by=group_by,
        positive=positive,
        allow_leaks=allow_leaks,
        classifiers=tuple(classifiers),
        sweep=sweep,
        seed=seed,
    )
    evaluation = run_evaluation(source, method, task, model, plan)
    for sentence in evaluation.warnings:
        warnings.warn(sentence, stacklevel=2)
    return evaluation


def run_evaluation(
    labels: Labels,
    method: Methods | None,
    task: Task,
    model: TissueModel | TriageModel | str | PathLike[str] | None = None,
    settings: EvaluationSettings | None = None,
) -> Evaluation:
    """`evaluate`, for callers that hold its options as settings and show the warnings."""
    from endosift.workflows.evaluate_tissue import evaluate_tissue
    from endosift.workflows.evaluate_triage import evaluate_triage

    settings = settings or EvaluationSettings()
    if model is not None:
        if method is not None:
            raise InputError("set `method` or `model`, not both.")
        loaded = _loaded(model, task)
        if isinstance(loaded, TriageModel):
            return evaluate_triage(labels, loaded, settings)
        return evaluate_tissue(labels, loaded, settings)
    default = "default" if task == "tissue" else _TRIAGE_METHODS
    recipes = _named_recipes(default if method is None else method, task)
    tissue = {name: r for name, r in recipes.items() if isinstance(r, TissueRecipe)}
    triage = {name: r for name, r in recipes.items() if isinstance(r, TriageRecipe)}
    if bool(tissue) == bool(triage):
        raise InputError("set `method` to one or more methods, all for tissue or all for triage.")
    if tissue:
        return evaluate_tissue(labels, tissue, settings)
    return evaluate_triage(labels, triage, settings)


def _loaded(
    model: TissueModel | TriageModel | str | PathLike[str], task: Task
) -> TissueModel | TriageModel:
    if not isinstance(model, str | PathLike):
        return model
    if str(model) == "builtin":
        model, task = "builtin", "triage"
    loaded = as_tissue_model(model) if task == "tissue" else as_triage_model(model)
    assert loaded is not None
    return loaded


def _named_recipes(methods: Methods, task: Task) -> dict[str, TissueRecipe | TriageRecipe]:
    if isinstance(methods, Mapping):
        return {str(name): as_recipe(method, task) for name, method in methods.items()}
    listed = [methods] if isinstance(methods, Method) else methods
    named: dict[str, TissueRecipe | TriageRecipe] = {}
    for recipe in dict.fromkeys(as_recipe(method, task) for method in listed):
        n_earlier = sum(other.method == recipe.method for other in named.values())
        named[f"{recipe.method}-{n_earlier + 1}" if n_earlier else recipe.method] = recipe
    return named
