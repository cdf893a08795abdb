"""Measuring methods, or a model, on patients that they have not seen."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, cast

from endosift.errors import InputError
from endosift.io.labels import LabelTables
from endosift.models.classifiers import ClassifierName
from endosift.models.loading import as_tissue_model, as_triage_model
from endosift.models.tissue import TissueModel
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.triage import TriageModel, TriageRecipe
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress
from endosift.training.folds import Split
from endosift.workflows.evaluation import Evaluation, EvaluationSettings
from endosift.workflows.train import Labels, Task, as_recipe

if TYPE_CHECKING:
    from pandas import DataFrame

    from endosift.geometry.bundle import Bundle

Method = str | TissueRecipe | TriageRecipe
Methods = Method | Sequence[Method] | Mapping[str, Method]
ScoreTable: TypeAlias = "str | PathLike[str] | DataFrame"
Scores: TypeAlias = "ScoreTable | Sequence[ScoreTable] | Mapping[str, ScoreTable]"

_TRIAGE_METHODS = ("default", "silbp", "lbp", "glcm")


def evaluate(
    labels: LabelTables,
    method: Methods | None = None,
    task: Task = "tissue",
    *,
    model: TissueModel | TriageModel | str | PathLike[str] | None = None,
    scores: Scores = (),
    background: str | None = None,
    positive: str | None = None,
    split: Split = "auto",
    n_folds: int | None = None,
    group_by: Literal["patient", "recording"] = "patient",
    allow_leaks: bool = False,
    learning_curve: bool = True,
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
    scores : path or DataFrame, or a list or dict of them
        Other classifiers' answers, to compare on the same frames: ``path``, ``frame`` for a film,
        and ``p_CLASS`` for each class or ``tissue``. Each is named by its file's stem, or its key.
    background : str, optional
        The healthy class, which any site may show. Another label for a whole recording then means
        "somewhere in it", and verdicts look for such a focus. By default that of the `model`.
    positive : str, optional
        The tissue class whose recall is the sensitivity. Of two classes, it is by default the one
        that is not the background, and does not have a name like "normal" or the lower grade.
    split : {"auto", "column", "patients", "leave-one-out", "paper"}
        How patients are dealt into test sets. "auto" follows the table's ``fold`` column if there
        is one, and "paper" makes random 80/20 splits.
    n_folds : int, optional
        By default 5.
    group_by : {"patient", "recording"}
        What is never split between training and test.
    allow_leaks : bool
        Go on, and say so in the report, if test frames turn out to be among the training frames.
    learning_curve : bool
        Also train the first method on fewer patients, to show whether more would help.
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
        background=background,
        positive=positive,
        allow_leaks=allow_leaks,
        classifiers=tuple(classifiers),
        sweep=sweep,
        learning_curve=learning_curve,
        seed=seed,
    )
    evaluation = run_evaluation(source, method, task, model, plan, scores)
    for sentence in evaluation.warnings:
        warnings.warn(sentence, stacklevel=2)
    return evaluation


def run_evaluation(
    labels: Labels,
    method: Methods | None,
    task: Task,
    model: TissueModel | TriageModel | str | PathLike[str] | None = None,
    settings: EvaluationSettings | None = None,
    scores: Scores = (),
) -> Evaluation:
    """`evaluate`, for callers that hold its options as settings and show the warnings."""
    from endosift.workflows.evaluate_tissue import evaluate_tissue
    from endosift.workflows.evaluate_triage import evaluate_triage

    settings, tables = settings or EvaluationSettings(), _named_scores(scores)
    if model is not None and method is not None:
        raise InputError("set `method` or `model`, not both.")
    if isinstance(model, str | PathLike):
        settings = replace(settings, model_name=Path(model).name)
    subject = _loaded(model, task) if model is not None else None
    default = "default" if task == "tissue" else _TRIAGE_METHODS
    recipes = {} if subject else _named_recipes(default if method is None else method, task)
    tissue = {name: r for name, r in recipes.items() if isinstance(r, TissueRecipe)}
    triage = {name: r for name, r in recipes.items() if isinstance(r, TriageRecipe)}
    if subject is None and bool(tissue) == bool(triage):
        raise InputError("set `method` to one or more methods, all for tissue or all for triage.")
    if isinstance(subject, TissueModel) or (subject is None and tissue):
        return evaluate_tissue(labels, subject or tissue, settings, tables)
    if tables or settings.background or settings.positive:
        raise InputError("`scores`, `background` and `positive` apply only to tissue.")
    return evaluate_triage(labels, subject or triage, settings)


def _named_scores(scores: Scores) -> dict[str, Path | DataFrame]:
    def as_table(each: ScoreTable) -> Path | DataFrame:
        return each if hasattr(each, "itertuples") else Path(each)

    if isinstance(scores, Mapping):
        return {str(name): as_table(each) for name, each in scores.items()}
    is_one = isinstance(scores, str | PathLike) or hasattr(scores, "itertuples")
    tables = [as_table(each) for each in cast(list[ScoreTable], [scores] if is_one else scores)]
    names = [each.stem if isinstance(each, Path) else "scores" for each in tables]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two tables of scores are called '{twice[0]}'. Rename one.")
    return dict(zip(names, tables, strict=True))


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
