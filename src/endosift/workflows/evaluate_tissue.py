"""Evaluating tissue methods, one model, or other classifiers' scores, on held-out patients."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from endosift._types import Mask
from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.label_names import spelling_key
from endosift.io.label_row import parse_label
from endosift.io.scores import ScoreTable, read_scores
from endosift.models.tissue import TissueModel
from endosift.models.tissue_encoders import Encoder
from endosift.models.tissue_recipes import TissueRecipe
from endosift.report.tissue_evaluation import tissue_document
from endosift.training.dataset import Dataset, column
from endosift.training.metrics import paired_difference
from endosift.training.tissue.fit import check_classes
from endosift.training.tissue.frames import TissueFrames, encode_frames, fit_encoders
from endosift.training.tissue.review import missing_background
from endosift.training.tissue.scores import (
    Classes,
    Site,
    Verdicts,
    patient_verdicts,
    score_frames,
    site_verdicts,
)
from endosift.workflows.evaluation import (
    Evaluation,
    EvaluationSettings,
    Row,
    find_mistakes,
    prediction_rows,
    written_path,
)
from endosift.workflows.evaluation_plan import EvaluationPlan
from endosift.workflows.tissue_folds import Tested, TissueFolds
from endosift.workflows.train import Labels

if TYPE_CHECKING:
    from pandas import DataFrame

_HEALTHY = re.compile(r"normal|healthy|benign|control|negative|neg|no|false|absent|non\b.*|-|0")


def evaluate_tissue(
    labels: Labels,
    subjects: Mapping[str, TissueRecipe] | TissueModel,
    settings: EvaluationSettings,
    scores: Mapping[str, Path | DataFrame],
) -> Evaluation:
    """Cross-validate named recipes or test a model, and compare them with tables of scores."""
    if isinstance(subjects, TissueModel):
        model, subjects = subjects, {subjects.recipe.method: subjects.recipe}
    else:
        model = None
    if taken := min(set(subjects) & set(scores), default=None):
        raise InputError(f"'{taken}' names both a method and scores. Rename the table of scores.")
    plan = EvaluationPlan(labels, "tissue", settings, model)
    classes = _classes(plan, subjects, model)
    tables = _read_tables(plan, scores, classes, labels)
    encoders = _encoders(plan, subjects, model, classes)
    folds = TissueFolds(plan, _described(plan, encoders), classes)
    tested = {name: folds.test(name, own, model) for name, own in encoders.items()}
    tested |= {name: folds.of_table(name, table) for name, table in tables.items()}

    name, first = next(iter(tested.items()))
    scored = _scored_frames(folds, tested)
    _check_sites(folds, tested)
    facts = plan.facts | {"level": folds.level, "n_without_own_label": folds.n_without_truth}
    metrics = {name: _score(own, first, scored) | facts for name, own in tested.items()}
    if model is None and settings.learning_curve:
        metrics[name]["learning_curve"] = folds.learning_curve(encoders[name], first, scored)
    return _evaluation(folds, tested, metrics, scored)


def _classes(
    plan: EvaluationPlan, recipes: Mapping[str, TissueRecipe], model: TissueModel | None
) -> Classes:
    names, settings = _class_names(plan.dataset, model), plan.settings
    stated = (settings.background, *(recipe.background for recipe in recipes.values()))
    backgrounds = {_class_called(text, "background", names) for text in stated if text is not None}
    if len(backgrounds) > 1:
        raise InputError(f"the background cannot be both {' and '.join(sorted(backgrounds))}.")
    background = min(backgrounds, default=None)
    if settings.positive is not None:
        return Classes(names, _class_called(settings.positive, "positive", names), background)
    if len(names) > 2:
        return Classes(names, None, background)
    healthy = background or _seems_healthy(*names)
    return Classes(names, next(name for name in names if name != healthy), background)


def _class_names(dataset: Dataset, model: TissueModel | None) -> list[str]:
    labelled = sorted(dataset.classes)
    if model is None:
        check_classes(set(labelled))
        return labelled
    if unknown := set(labelled) - set(model.classes):
        raise InputError(
            f"the model does not know '{min(unknown)}'; its classes are {', '.join(model.classes)}."
        )
    return list(model.classes)


def _class_called(text: str, option: str, names: Sequence[str]) -> str:
    name = {spelling_key(name): name for name in names}.get(spelling_key(parse_label(text) or ""))
    if name is None:
        raise InputError(f"`{option}` '{text}' is not one of {', '.join(names)}.")
    return name


def _seems_healthy(first: str, second: str) -> str:
    """The one of two classes with a name like "normal" or the lower grade; else the second."""
    grades = [re.fullmatch(r"(\D*)(\d+)", name) for name in (first, second)]
    if grades[0] and grades[1] and grades[0][1] == grades[1][1]:
        return first if int(grades[0][2]) < int(grades[1][2]) else second
    denies_second = first.replace("-", "").replace(" ", "") in (f"non{second}", f"no{second}")
    return (
        first
        if denies_second or (_HEALTHY.fullmatch(first) and not _HEALTHY.fullmatch(second))
        else second
    )


def _read_tables(
    plan: EvaluationPlan, scores: Mapping[str, Path | DataFrame], classes: Classes, labels: Labels
) -> dict[str, ScoreTable]:
    rows = [row for recording in plan.dataset.recordings for row in recording.rows]
    tables = {
        name: read_scores(table, classes.names, rows, labels.read_options.open)
        for name, table in scores.items()
    }
    for name, table in tables.items():
        plan.warnings += table.warnings
        plan.not_checked.append(
            f"whether the classifier behind {name} was trained on these patients"
        )
    return tables


def _encoders(
    plan: EvaluationPlan,
    recipes: Mapping[str, TissueRecipe],
    model: TissueModel | None,
    classes: Classes,
) -> dict[str, list[Encoder]]:
    """For each method, the encoder of each fold."""
    if model is not None:
        return {name: [model.encoder] for name in recipes}
    plan.warnings += missing_background(plan.dataset, classes.background)
    training = [plan.dataset.patients - test for test in plan.tests.values()]
    complete = [replace(recipe, background=classes.background) for recipe in recipes.values()]
    return dict(zip(recipes, fit_encoders(plan.dataset, complete, training), strict=True))


def _described(plan: EvaluationPlan, encoders: Mapping[str, Sequence[Encoder]]) -> TissueFrames:
    """Unlabelled frames are among them, since they count in a recording's verdict."""
    frames = encode_frames(plan.dataset, list(chain(*encoders.values())), unlabelled=True)
    plan.check_frames(frames.examples, frames.fingerprints)
    if frames.n_unlit:
        plan.warnings.append(
            f"Left out as black or unusable: {counted(frames.n_unlit, 'labelled frame')}."
        )
    return frames


def _scored_frames(folds: TissueFolds, tested: Mapping[str, Tested]) -> Mask:
    """The frames with a label of their own that every method answers; none if a class has none."""
    scored, labels = folds.has_truth, column(folds.examples, "label")
    classes = set(labels) - {""}
    if set(labels[scored]) != classes:
        return np.zeros_like(scored)
    for name, own in tested.items():
        if len(missing := np.flatnonzero(scored & ~own.answered)):
            example = folds.examples[missing[0]]
            path = folds.plan.dataset.recordings[example.recording].name
            lack = (
                f"{name} has no answer for {len(missing)} of {counted(int(scored.sum()), 'frame')},"
                f" such as frame {example.frame} of {path}"
            )
            scored = scored & own.answered
            if lost := sorted(classes - set(labels[scored])):
                raise InputError(f"{lack}, which leaves none of '{lost[0]}' to compare on.")
            folds.plan.warnings.append(f"{lack}. Every method's figures for frames leave them out.")
    return scored


def _check_sites(folds: TissueFolds, tested: Mapping[str, Tested]) -> None:
    """Name the sites that a method gives no verdict, each with the first method that does not."""
    named: set[int] = set()
    for name, own in tested.items():
        cause = "no frame is kept" if own.is_ours else "no kept frame has a score"
        if folds.level == "recordings" and not any(site.verdict for site in own.sites):
            raise InputError(f"{name} gives no verdict at all, since {cause}.")
        sites = [site for site in own.sites if not site.verdict and site.first.site not in named]
        named |= {site.first.site for site in sites}
        if sites:
            folds.plan.warnings.append(
                f"With {own.facts['title']}, {cause} in {counted(len(sites), 'recording')}, such "
                f"as {_site_path(folds.plan.dataset, sites[0], False)}. The figures for recordings "
                "leave out those with no verdict."
            )


def _site_path(dataset: Dataset, site: Site, as_written: bool) -> str:
    """A recording's path, or that of the folder of some stills.

    A report is passed on, so it gives only the part below the folder that holds them all.
    """
    recording = dataset.recordings[site.first.recording]
    path = written_path(recording) if as_written else recording.name
    if not recording.is_still:
        return path
    return re.sub(r"[/\\]?[^/\\]*$", "", path, count=1) or ("." if as_written else "the top folder")


def _score(own: Tested, first: Tested, scored: Mask) -> dict[str, Any]:
    classes = own.held_out.classes
    figures = score_frames(own.held_out, scored, own.is_ours) | own.facts
    figures["difference"] = paired_difference(
        own.held_out.voted()[scored], first.held_out.voted()[scored]
    )
    for level, pooled in (("recordings", site_verdicts), ("patients", patient_verdicts)):
        figures[level] = _pooled(pooled, own).score(classes, _pooled(pooled, first))
    figures["recordings"]["n_mixed"] = sum(site.is_mixed for site in own.sites)
    return figures | {
        "classes": list(classes.names),
        "positive": classes.positive,
        "background": classes.background,
    }


def _pooled(pool: Callable[[Sequence[Site], Classes], Verdicts], own: Tested) -> Verdicts:
    """With a table that gives only classes, shares of frames must not pass for probabilities."""
    verdicts = pool(own.sites, own.held_out.classes)
    if np.isnan(own.held_out.probabilities[own.answered]).any():
        verdicts.outcomes.probabilities[:] = np.nan
    return verdicts


def _evaluation(
    folds: TissueFolds, tested: Mapping[str, Tested], metrics: dict[str, Any], scored: Mask
) -> Evaluation:
    dataset, names, frames = folds.plan.dataset, folds.classes.names, folds.frames
    predictions = [
        row for name, own in tested.items() for row in _frame_rows(dataset, name, own, scored)
    ]
    verdicts, shown = (
        [row for name, own in tested.items() for row in _verdict_rows(dataset, name, own, written)]
        for written in (True, False)
    )
    voted = {name: own.held_out.voted() for name, own in tested.items()}
    # The healthy sites' frames have true labels even where no figure for frames can be given.
    pictured = scored if scored.any() else folds.has_truth
    examples = [folds.examples[n] for n in np.flatnonzero(pictured)]
    mistakes = find_mistakes(dataset, examples, next(iter(voted.values()))[pictured], names)
    outcomes = {name: own[scored] for name, own in voted.items()}
    if folds.level == "recordings":
        sites = {name: _pooled(site_verdicts, own) for name, own in tested.items()}
        outcomes = {name: own.outcomes[own.given] for name, own in sites.items()}
    labels = column(frames.examples, "label")
    entropies = {name: frames.entropies[labels == name] for name in names}
    document = partial(tissue_document, metrics, outcomes, shown, mistakes, entropies)
    return Evaluation(metrics, predictions, verdicts, folds.plan.warnings, _document=document)


def _frame_rows(dataset: Dataset, method: str, own: Tested, scored: Mask) -> list[Row]:
    held_out, voted = own.held_out, own.held_out.voted()
    names = held_out.classes.names
    numbers = {"confidence": voted.confidence}
    numbers |= {f"p_{name}": voted.probabilities[:, n] for n, name in enumerate(names)}
    columns = {
        "fold": held_out.folds,
        "predicted": np.array(names)[voted.predicted],
        **{
            key: np.where(np.isnan(each), np.array(None), each.round(4))
            for key, each in numbers.items()
        },
        **({"uncertain": held_out.uncertain(voted)} if own.is_ours else {}),
        "kept": held_out.kept,
        "scored": scored,
    }
    rows = prediction_rows(dataset, method, held_out.examples, columns)
    return [
        row
        for row, is_answered in zip(rows, own.answered, strict=True)
        if is_answered and row["label"]
    ]


def _verdict_rows(dataset: Dataset, method: str, own: Tested, as_written: bool) -> list[Row]:
    rows = []
    for site in own.sites:
        row: Row = {"method": method, "path": _site_path(dataset, site, as_written)}
        row |= {"patient": site.first.patient, "label": own.held_out.classes.names[site.label]}
        row |= {"fold": site.fold, "predicted": None}
        if (verdict := site.verdict) is not None:
            row |= {"predicted": verdict.tissue, "confidence": verdict.confidence}
            row |= {f"p_{name}": value for name, value in verdict.probabilities.items()}
            row |= {"share": verdict.share} | (
                {"uncertain": verdict.uncertain} if own.is_ours else {}
            )
        rows.append(row)
    return rows
