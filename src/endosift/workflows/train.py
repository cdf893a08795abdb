"""From label tables to a trained model."""

from __future__ import annotations

import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from endosift.errors import InputError, naming
from endosift.io.atomic import check_file, refuse_input
from endosift.io.label_row import UNSURE
from endosift.io.labels import LabelRow, LabelRows, LabelTables, read_labels, table_paths
from endosift.io.tables import write_table
from endosift.models.tissue_recipes import TissueRecipe
from endosift.models.triage import TriageModel, TriageRecipe
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress, Workers, monitor, silent
from endosift.training.annotations import quality_rows, tissue_rows
from endosift.training.dataset import Dataset
from endosift.training.leaks import TrainingNote
from endosift.training.tissue.fit import train_tissue
from endosift.training.tissue.review import (
    FOUND_COLUMNS,
    found_ranges,
    frame_rows,
    site_rows,
    training_warnings,
)
from endosift.workflows.corrections import located

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel

Task = Literal["triage", "tissue"]


@dataclass(frozen=True)
class Labels:
    """Label tables, and how and where their recordings are read."""

    tables: LabelTables
    read_options: ReadOptions = field(default_factory=ReadOptions)
    workers: Workers = field(default_factory=Workers)
    progress: Progress = silent
    patient_from: str | int | None = None

    @classmethod
    def of(
        cls,
        labels: LabelTables,
        *,
        patient_from: str | int | None = None,
        bundle: Bundle | str | PathLike[str] | None = None,
        settings: Settings | None = None,
        stills: bool = False,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
    ) -> Self:
        """From the arguments that `train` and `evaluate` share, which `train` describes."""
        return cls(
            list(labels) if isinstance(labels, Iterator) else labels,
            ReadOptions.given(settings, stills, bundle),
            Workers(jobs, scheduler),
            monitor(progress, cancel),
            patient_from,
        )

    def rows(self, task: Task, classes: Sequence[str] = ()) -> LabelRows:
        """The rows that bear on a task. For triage, a tissue's name means informative.

        Labels take the spelling of `classes`, which are a given model's.
        """
        read = partial(
            read_labels, self.tables, patient_from=self.patient_from, opener=self.read_options.open
        )
        found = read(classes=classes)
        rows = quality_rows(found) if task == "triage" else tissue_rows(self._joined(found))
        if not rows:
            name, *_ = *table_paths(self.tables), "The label table"
            raise InputError(f"{name}: has no rows with {task} labels.")
        if task == "triage" and len({row.annotator for row in rows}) > 1:
            # An annotator who is unsure does not agree that a frame is motion.
            paths, every = {row.path for row in rows}, read(keep_unsure=True, check_files=False)
            rows += [row for row in every if row.label == UNSURE and row.path in paths]
        return LabelRows(rows, found.warnings)

    def _joined(self, rows: Sequence[LabelRow]) -> list[LabelRow]:
        """The rows, with those for single images of a labelled folder as frames of that folder."""
        whole = {row.path: row for row in rows if row.covers_recording}
        images = defaultdict(list)
        for row in rows:
            images[row.path.parent if row.path.parent in whole else None].append(row)
        joined = images.pop(None, [])
        for folder, own in images.items():
            assert folder is not None
            with naming(folder), self.read_options.open(folder) as recording:
                names = {file.name for file in recording.files}
                framed = located([row for row in own if row.path.name in names], recording)
            patient = whole[folder].patient
            joined += (replace(row, path=folder, patient=row.patient or patient) for row in framed)
            joined += (row for row in own if row.path.name not in names)
        return joined

    def dataset(self, rows: Sequence[LabelRow]) -> Dataset:
        return Dataset.of(rows, self.read_options, self.workers, self.progress)


@dataclass(frozen=True)
class Training:
    """A trained model, with what its user should know about the labels that made it.

    Attributes
    ----------
    model : TissueModel or TriageModel
    rows_by_label : dict
    warnings : list of str
    frames : list of dict
        For tissue, each labelled frame's ``path``, ``frame``, ``patient`` and ``label``; whether
        that label ``covers_site``; the class that it was ``learned_as``, if any; and the class
        ``predicted`` while its patient was held out, if they could be, with its ``confidence``.
    sites : list of dict
        Each held-out site's ``path``, ``patient``, ``label``, ``predicted`` and ``confidence``.
    found : list of dict
        As rows of a label table, the ranges that were taken to show their site's disease.
    """

    model: TissueModel | TriageModel
    rows_by_label: dict[str, int]
    warnings: list[str]
    frames: Sequence[dict[str, Any]] = ()
    sites: Sequence[dict[str, Any]] = ()
    found: Sequence[dict[str, Any]] = ()


def train(
    labels: LabelTables,
    method: str | TissueRecipe | TriageRecipe = "default",
    task: Task = "tissue",
    *,
    background: str | None = None,
    purpose: str | None = None,
    found: str | PathLike[str] | None = None,
    atlas: bool = False,
    patient_from: str | int | None = None,
    bundle: Bundle | str | PathLike[str] | None = None,
    settings: Settings | None = None,
    stills: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> TissueModel | TriageModel:
    """Train a model on labelled recordings, to be saved with ``model.save(path)``.

    Digests of its patients are noted in your own settings folder, never in the model, so that
    `evaluate` can tell if they return as test patients.

    Parameters
    ----------
    labels : path or DataFrame, or a list of them
        Label tables with the columns ``path``, ``label`` and ``patient``, or folders laid out as
        ``class/patient/file``.
    method : str or TissueRecipe or TriageRecipe
        For tissue: "default", "deep", "bow", "sc", "llc", "lsc", "lbp", "glcm" or "silbp". For
        triage: "default", "silbp", "lbp" or "glcm". A recipe gives every setting, and the task.
    task : {"tissue", "triage"}
        Whether to learn the labels' tissue classes, or to tell noise and motion from good frames.
    background : str, optional
        The healthy class, which any site may show. Another label for a whole recording or folder
        then means "somewhere in this site", and training finds the frames that show it.
    purpose : str, optional
        Your own words on what the model is for, which every page shows. Name no patient.
    found : path, optional
        With `background`, a new file in which to list those frames, as a label table.
    atlas : bool
        Store small pictures of training frames in a tissue model, to show beside verdicts.
    patient_from : str or int, optional
        Take the patient from each path: a pattern such as ``"im_*_{patient}.png"``, or a folder
        level, where 1 is the folder that holds the file.
    bundle : Bundle or path, optional
        The calibration of raw frames that show the fibre's cores.
    settings : Settings, optional
        What you know of the recordings, such as their field or pixel size.
    stills : bool
        Short for ``Settings(stills=True)``: folders hold unrelated images, not films.
    jobs : int, optional
        The number of processes. By default there is one for each core.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    progress : callable, optional
        Called with the name of a step, the count done, and the total or None.
    cancel : threading.Event, optional
        Set it, from any thread, to stop the job.

    Returns
    -------
    TissueModel or TriageModel
        A tissue model's ``validation`` holds its accuracy on patients that training held out.

    Raises
    ------
    InputError
        If a table, recording or setting cannot be used.
    Cancelled
        If `cancel` was set.

    Warns
    -----
    UserWarning
        If the labels are likely to give a misleading model, as when a class has one patient.

    Examples
    --------
    >>> model = train("diagnoses.csv", background="healthy")  # doctest: +SKIP
    >>> model.save("tissue.model")  # doctest: +SKIP
    """
    recipe = as_recipe(method, task, background=background, purpose=purpose, atlas=atlas)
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
    training = run_training(source, recipe, found=None if found is None else Path(found))
    for sentence in training.warnings:
        warnings.warn(sentence, stacklevel=2)
    return training.model


def as_recipe(
    method: str | TissueRecipe | TriageRecipe,
    task: Task,
    *,
    background: str | None = None,
    purpose: str | None = None,
    atlas: bool = False,
) -> TissueRecipe | TriageRecipe:
    """The recipe of a method, with the options for tissue that are given apart from it."""
    if task not in get_args(Task):
        raise InputError(f"`task` cannot be {task!r}. Use 'tissue' or 'triage'.")
    if isinstance(method, str):
        kind = TissueRecipe if task == "tissue" else TriageRecipe
        method = kind(method.lower())  # type: ignore[arg-type]
    options = {"background": background, "purpose": purpose, "atlas": atlas or None}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(method, TissueRecipe):
        return replace(method, **given)
    if given:
        raise InputError(f"`{min(given)}` applies only to a tissue model.")
    return method


def run_training(
    labels: Labels,
    recipe: TriageRecipe | TissueRecipe,
    output: Path | None = None,
    *,
    found: Path | None = None,
    force: bool = False,
) -> Training:
    """Train a model, and write it to any `output`, and the frames of its foci to any `found`.

    Both are checked before the long work. `found` is written only if there are foci to look for.
    """
    if output is not None:
        check_file(output, force=force)
    rows = labels.rows("triage" if isinstance(recipe, TriageRecipe) else "tissue")
    dataset = labels.dataset(rows)
    if not (isinstance(recipe, TissueRecipe) and _has_foci(dataset, recipe.background)):
        found = None
    elif found and output and found.resolve() == output.resolve():
        raise InputError(f"{found}: is the model's file. Name another with `found`.")
    for path in filter(None, (output, found)):
        check_file(path, force=force)
        refuse_input(path, [*table_paths(labels.tables), *{row.path for row in rows}])
    if isinstance(recipe, TriageRecipe):
        training = _train_triage(dataset, recipe)
    else:
        training = _train_tissue(dataset, recipe)
    TrainingNote(training.model).write(dataset)
    if output is not None:
        training.model.save(output, force=force)
    if found is not None:
        write_table(found, FOUND_COLUMNS, training.found, force=force)
    return replace(training, warnings=[*rows.warnings, *dataset.warnings, *training.warnings])


def _has_foci(dataset: Dataset, background: str | None) -> bool:
    rows = (row for each in dataset.recordings if not each.is_still for row in each.rows)
    return any(row.covers_recording and background not in (None, row.label) for row in rows)


def _train_triage(dataset: Dataset, recipe: TriageRecipe) -> Training:
    from endosift.training.triage.fit import train_triage

    absent = {"noise", "motion"} - dataset.classes
    outcome = "keeps the built-in check for" if recipe.method == "default" else "never finds"
    cautions = [
        f"No frame is labelled {name}, so this model {outcome} it." for name in sorted(absent)
    ]
    return Training(train_triage(dataset, recipe), _rows_by_label(dataset), cautions)


def _train_tissue(dataset: Dataset, recipe: TissueRecipe) -> Training:
    fit, frames = train_tissue(dataset, recipe)
    return Training(
        fit.model,
        _rows_by_label(dataset),
        training_warnings(dataset, frames, fit),
        frame_rows(dataset, frames, fit),
        site_rows(dataset, frames, fit),
        found_ranges(dataset, frames, fit),
    )


def _rows_by_label(dataset: Dataset) -> dict[str, int]:
    labels = Counter(row.label for recording in dataset.recordings for row in recording.rows)
    return dict(sorted(labels.items()))
