"""Analysing many recordings into one folder, which can grow from run to run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from endosift._wording import counted
from endosift.errors import Cancelled, InputError
from endosift.io.addresses import on_disk
from endosift.io.atomic import locked
from endosift.io.discovery import find_recordings
from endosift.io.labels import LabelRow, LabelTables
from endosift.models.loading import as_tissue_model, as_triage_model
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress, Workers, monitor
from endosift.workflows.analyze import Job, Outcome, Outputs, anonymised, run_job, without_opening
from endosift.workflows.catalogue import Catalogue
from endosift.workflows.corrections import read_corrections
from endosift.workflows.overview import read_overview, write_overview
from endosift.workflows.results_folder import model_digests

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel
    from endosift.models.triage import TriageModel

Recordings = str | PathLike[str] | Iterable[str | PathLike[str]]


@dataclass(frozen=True, repr=False)
class Cohort:
    """What `analyze_cohort` did.

    Attributes
    ----------
    folder : Path
        It holds ``cohort.csv``, ``index.html`` and a folder for each recording.
    outcomes : list of Outcome
        One for each recording of this run, in order: its ``name``, ``path``, ``folder`` and
        ``summary``, or its ``error``.
    warnings : list of str
        On the labels, and on results in the folder that are out of date. Those on one recording
        are in its summary.
    """

    folder: Path
    outcomes: list[Outcome]
    warnings: list[str]

    @property
    def failed(self) -> list[Outcome]:
        """The outcomes that have an error."""
        return [outcome for outcome in self.outcomes if outcome.error is not None]

    def __repr__(self) -> str:
        n_skipped = sum(outcome.skipped and not outcome.error for outcome in self.outcomes)
        return (
            f"<Cohort of {counted(len(self.outcomes), 'recording')} in {self.folder}: "
            f"{n_skipped} already done, {len(self.failed)} failed, "
            f"{counted(len(self.warnings), 'warning')}>"
        )


def analyze_cohort(
    recordings: Recordings,
    output: str | PathLike[str],
    *,
    tissue_model: TissueModel | str | PathLike[str] | None = None,
    triage_model: TriageModel | Literal["builtin"] | str | PathLike[str] | None = "builtin",
    bundle: Bundle | str | PathLike[str] | None = None,
    settings: Settings | Callable[[Path], Settings] | None = None,
    stills: bool = False,
    labels: LabelTables = (),
    report: bool = True,
    full_frames: bool = False,
    anonymous_names: bool = False,
    update: bool = False,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> Cohort:
    """Analyse recordings into a folder of tables and reports, as ``endosift analyze`` does.

    One recording's failure does not stop the others. A recording is known by its content, so one
    that already has results in the folder is skipped, even if it has been moved or renamed.

    Parameters
    ----------
    recordings : path, or a list of them
        Files, folders (searched with their subfolders) and patterns such as ``"*.mkt"``.
    output : path
        The folder for results. It may hold those of earlier runs.
    tissue_model : TissueModel or path, optional
        Without one, frames are only triaged.
    triage_model : TriageModel or path or "builtin" or None
        None keeps every lit frame.
    bundle : Bundle or path, optional
        The calibration of raw frames that show the fibre's cores.
    settings : Settings or callable, optional
        What you know of the recordings, such as their field; or a function that returns that for
        each recording's path.
    stills : bool
        Short for ``Settings(stills=True)``: folders hold unrelated images, not films.
    labels : path or DataFrame, or a list of them
        Label tables whose rows override the verdicts.
    report : bool
        Write the HTML pages.
    full_frames : bool
        Write full-size pictures beside each report.
    anonymous_names : bool
        Name results ``recording-0001`` and so on, and keep file names out of them.
    update : bool
        Redo results that were made from other content, models, settings or labels, or by another
        version of endosift. Otherwise they are left alone.
    force : bool
        Redo all results.
    jobs : int, optional
        The number of processes. By default there is one for each core.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    on_outcome : callable, optional
        Called with each recording's outcome as soon as it is known.
    progress : callable, optional
        Called with the name of a step, the count done, and the total or None. The step
        ``"Recordings"`` counts recordings, and each recording's name counts its frames.
    cancel : threading.Event, optional
        Set it, from any thread, to stop the job. Finished recordings keep their results.

    Returns
    -------
    Cohort

    Raises
    ------
    InputError
        If there are no recordings, or the labels, a model or the folder cannot be used.
    Cancelled
        If `cancel` was set.

    Examples
    --------
    >>> cohort = analyze_cohort("archive", "results", tissue_model="tissue.model")  # doctest: +SKIP
    >>> {outcome.name: outcome.error for outcome in cohort.failed}  # doctest: +SKIP
    """
    options = ReadOptions.given(None if callable(settings) else settings, stills, bundle)

    def options_of(path: Path) -> ReadOptions:
        if callable(settings):
            return ReadOptions.given(settings(path), stills, options.bundle)
        return options

    run = _Run(
        Path(output),
        Analysis(as_tissue_model(tissue_model), as_triage_model(triage_model), options),
        options_of,
        Outputs(report, full_frames, anonymous_names, force, update),
        Workers(jobs, scheduler),
        monitor(progress, cancel),
    )
    return run.analyze(run.find(as_paths(recordings)), labels, on_outcome)


def as_paths(recordings: Recordings) -> list[Path]:
    """One path or several, as a list."""
    several = [recordings] if isinstance(recordings, (str, PathLike)) else recordings
    return [Path(path) for path in several]


@dataclass(frozen=True)
class _Run:
    """One run into a results folder: all that its recordings share."""

    folder: Path
    analysis: Analysis
    options_of: Callable[[Path], ReadOptions]
    outputs: Outputs
    workers: Workers
    progress: Progress

    def find(self, arguments: list[Path]) -> list[Path]:
        """Whether images are stills decides how a folder divides into recordings."""
        if not arguments:
            raise InputError("No recordings are given. Name a file or a folder.")
        groups = groupby(arguments, lambda path: self.options_of(path).settings.stills)
        found = (find_recordings(paths, stills=stills) for stills, paths in groups)
        return list(dict.fromkeys(path.absolute() for paths in found for path in paths))

    def analyze(
        self, paths: list[Path], labels: LabelTables, on_outcome: Callable[[Outcome], None] | None
    ) -> Cohort:
        model, opener = self.analysis.tissue_model, self.analysis.read_options.open
        classes = model.classes if model else ()
        corrections = read_corrections(labels, paths, classes=classes, opener=opener)
        outcomes: dict[Path, Outcome] = {}
        stop: BaseException | None = None
        with locked(self.folder):
            listed = read_overview(self.folder, force=self.outputs.force).names()
            catalogue = Catalogue(self.folder.resolve(), listed)
            jobs = self._plan(catalogue, paths, corrections.rows)
            try:
                with closing(self._outcomes(jobs)) as finishing:
                    for outcome in finishing:
                        outcomes[outcome.path] = outcome
                        if on_outcome is not None:
                            on_outcome(outcome)
            except (Cancelled, KeyboardInterrupt) as interruption:
                # What is finished is still listed, and what is not is cleared away.
                stop = interruption
            warnings = self._list(catalogue, jobs, outcomes)
        if stop is not None:
            raise stop
        return Cohort(self.folder, [outcomes[p] for p in paths], corrections.warnings + warnings)

    def _plan(
        self, catalogue: Catalogue, paths: list[Path], corrections: list[list[LabelRow]]
    ) -> list[Job]:
        options = dict(zip(paths, map(self._read_options, paths, corrections), strict=True))
        settings = {path: own.settings for path, own in options.items()}
        places = catalogue.identify(settings, self.workers, self.progress)
        # Results may be written among the very folders that are analysed.
        inputs = [p.name for p in map(on_disk, paths) if p.parent.resolve() == catalogue.folder]
        names = catalogue.assign(paths, places, inputs, anonymous=self.outputs.anonymous_names)
        catalogue.save()
        return [
            Job(
                path,
                catalogue.folder / name,
                replace(self.analysis, read_options=options[path]),
                self.outputs,
                rows,
                place.digest,
                catalogue.summaries.get(name),
            )
            for path, name, place, rows in zip(paths, names, places, corrections, strict=True)
        ]

    def _read_options(self, path: Path, rows: Sequence[LabelRow]) -> ReadOptions:
        """What a recording's rows say of it comes before what is said of all recordings."""
        options = self.options_of(path)
        said: dict[str, Any] = {
            name: value
            for name in ("pixel_size", "field", "stills")
            for row in rows
            if (value := getattr(row, name)) is not None
        }
        return replace(options, settings=replace(options.settings, **said)) if said else options

    def _outcomes(self, jobs: list[Job]) -> Generator[Outcome]:
        left = []
        for job in jobs:
            if outcome := without_opening(job):
                yield outcome
            else:
                left.append(job)
        n_settled = len(jobs) - len(left)

        def progress(step: str, done: int, total: int | None) -> None:
            counts = (n_settled + done, len(jobs)) if step == "Recordings" else (done, total)
            self.progress(step, *counts)

        task = partial(run_job, threads=self.workers.threads_for(len(left)))
        workers = self.workers if left else Workers(1)
        for _, outcome in workers.run_with_progress(task, left, progress, self.folder, _crashed):
            yield outcome

    def _list(
        self, catalogue: Catalogue, jobs: list[Job], outcomes: dict[Path, Outcome]
    ) -> list[str]:
        """Write the overview. A job that leaves good results in place also leaves their row."""
        errors: dict[str, str | None] = {}
        for job, outcome in ((job, outcomes[job.path]) for job in jobs if job.path in outcomes):
            results_stand = outcome.skipped or catalogue.has_changed(outcome.name) is False
            if outcome.summary is not None:
                catalogue.add(outcome.name, outcome.summary)
                errors[outcome.name] = None
            elif outcome.error and not results_stand:
                errors[outcome.name] = anonymised(outcome.error, job)
        catalogue.save()
        # One file that cannot be read leaves nothing behind but its error.
        if catalogue.is_empty and len(errors) < 2:
            return []
        models = model_digests(self.analysis) if None in errors.values() else None
        return write_overview(catalogue, errors, models, report=self.outputs.report)


def _crashed(job: Job) -> Outcome:
    return job.failed(f"{job.path}: its process died, perhaps for lack of memory.")
