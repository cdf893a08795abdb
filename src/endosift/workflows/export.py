"""Writing the frames that an analysis kept, of one recording or of a whole cohort."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import cv2
import numpy as np

from endosift._types import Mask
from endosift._wording import counted
from endosift.errors import InputError, naming
from endosift.geometry.view import View
from endosift.io.addresses import on_disk
from endosift.io.atomic import atomic_folder, check_folder, refuse_input
from endosift.io.discovery import find_recordings
from endosift.io.label_names import spelling_key
from endosift.io.label_row import fold_text
from endosift.io.labels import LabelRow, LabelTables, table_paths
from endosift.io.recording import Frame, Recording
from endosift.io.writers import EXPORT_MARK, FILE_SUFFIXES, write_frames
from endosift.models.loading import as_bundle
from endosift.mosaics.views import distinct_views
from endosift.pipeline.analyzer import AnalyzedFrame
from endosift.pipeline.outlines import NO_IMAGE
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.results import QUALITIES, FrameResult
from endosift.pipeline.tasks import Progress, Workers, monitor
from endosift.workflows.catalogue import Catalogue, Summary, summary_settings
from endosift.workflows.cohort import Recordings, as_paths
from endosift.workflows.corrections import corrected, located, read_corrections
from endosift.workflows.results_folder import read_results, read_summary

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle

Format = Literal["tif", "mp4", "images"]

_SUFFIXES = {"tif": ".tif", "mp4": ".mp4", "images": ""}


@dataclass(frozen=True, repr=False)
class Export:
    """What `export` wrote.

    Attributes
    ----------
    output : Path
    counts : dict
        The number of frames in each file or folder of images that was written.
    errors : list of str
        Why each recording of a cohort that could not be exported was left out.
    warnings : list of str
        On the labels, and on recordings that have no such frames.
    """

    output: Path
    counts: dict[Path, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def n_frames(self) -> int:
        """The number of frames of all recordings."""
        return sum(self.counts.values())

    def __repr__(self) -> str:
        frames, recordings = counted(self.n_frames, "frame"), counted(len(self.counts), "recording")
        return f"<Export of {frames} of {recordings} to {self.output}, {len(self.errors)} failed>"


def export(
    recordings: Recordings | None,
    output: str | PathLike[str],
    *,
    results: str | PathLike[str],
    keep: str = "informative",
    views: bool = False,
    format: Format | None = None,
    labels: LabelTables = (),
    bundle: Bundle | str | PathLike[str] | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> Export:
    """Write the frames that an analysis kept, without repeats and blank outside the field.

    Parameters
    ----------
    recordings : path, or a list of them, or None
        As they were given to the analysis: files, folders or patterns. None stands for all that
        have results, wherever this user analysed them on this computer.
    output : path
        For one recording, a ``.tif`` or ``.mp4`` file, or a folder for its images. For a cohort, a
        folder that gets one of those for each recording, under the name of its results.
    results : path
        The folder of a whole cohort's results, or that of one recording within it.
    keep : str
        The quality or tissue class of the frames to write.
    views : bool
        Write only the best frame of each different view, so that a resting probe gives one frame.
        Two views lie at least half a field apart.
    format : {"tif", "mp4", "images"}, optional
        What each recording of a cohort becomes. By default a film is an ImageJ stack, and stills
        are images that keep their names.
    labels : path or DataFrame, or a list of them
        Label tables whose rows override the verdicts.
    bundle : Bundle or path, optional
        The one that the analysis had.
    force : bool
        Whether an earlier export may be replaced.
    jobs : int, optional
        The number of processes for a cohort. By default there is one for each core.
    progress : callable, optional
        Called with the name of a step, the count done, and the total or None.
    cancel : threading.Event, optional
        Set it, from any thread, to stop the job. Nothing is then written.

    Returns
    -------
    Export

    Raises
    ------
    InputError
        If nothing can be written. In a cohort, one recording's failure does not stop the others.
    Cancelled
        If `cancel` was set.

    Examples
    --------
    >>> export("clip.mkt", "clean.tif", results="results/clip").n_frames  # doctest: +SKIP
    >>> export("archive", "tumour", results="results", keep="tumour")  # doctest: +SKIP
    """
    output, results, report = Path(output), Path(results), monitor(progress, cancel)
    if format is not None and format not in _SUFFIXES:
        raise InputError(f"`format` cannot be {format!r}. Use tif, mp4 or images.")
    selection, workers = _Selection(fold_text(keep), views, as_bundle(bundle)), Workers(jobs)
    found, errors = _with_results(recordings, results, workers, report)
    classes = [name for _, _, summary in found for name in summary["classes"]]
    corrections = read_corrections(labels, [path for path, _, _ in found], classes=classes)
    sources = [_Source(*each, rows) for each, rows in zip(found, corrections.rows, strict=True)]
    refuse_input(output, [*(on_disk(s.path) for s in sources), results, *table_paths(labels)])
    done = Export(output, {}, errors, corrections.warnings)
    is_file = output.suffix.lower() in FILE_SUFFIXES
    if sources[0].results == results or is_file:
        if len(sources) + len(errors) > 1:
            raise InputError(f"{output}: cannot hold several recordings. Name a folder.")
        if format and _SUFFIXES[format] != FILE_SUFFIXES.get(output.suffix.lower(), ""):
            raise InputError(f"{output}: is no name for the `format` {format}. Leave that out.")
        done.counts[output] = selection.write(sources[0], output, report, force=force)
    else:
        _export_cohort(done, sources, selection, format, workers, report, force=force)
    return done


class _Source(NamedTuple):
    """A recording, the folder and summary of its results, and the labels that correct them."""

    path: Path
    results: Path
    summary: Summary
    rows: Sequence[LabelRow]


class _NoSuchFramesError(InputError):
    """A recording has no frame of the kind that is asked for."""


@dataclass(frozen=True)
class _Selection:
    """Which frames of a recording are written."""

    keep: str
    views: bool
    bundle: Bundle | None

    def write(
        self, source: _Source, output: Path, progress: Progress, *, force: bool, marked: bool = True
    ) -> int:
        """Write one recording's frames, and return how many there were."""
        summary = source.summary
        read_options = ReadOptions(summary_settings(summary), self.bundle)
        if summary["models"]["bundle"] != (self.bundle and self.bundle.digest):
            raise InputError(f"{source.results}: give the `bundle` that the analysis had, or none.")
        with naming(source.path), read_options.open(source.path) as recording:
            refuse_input(output, recording.files)
            if recording.digest() != summary["input_digest"]:
                raise InputError(f"the results in {source.results} are of another recording.")
            wanted = self._wanted(source, located(source.rows, recording))
            report = partial(progress, source.results.name)
            return write_frames(
                output,
                _blanked(recording, read_options, wanted, report),
                fps=recording.fps and recording.fps * summary["n_distinct"] / summary["n_frames"],
                pixel_size=summary["pixel_size"],
                force=force,
                is_export=marked,
            )

    def _wanted(self, source: _Source, rows: Sequence[LabelRow]) -> dict[int, str | None]:
        """The frames to write, each with its name if it is a still that has one in the results."""
        stored = read_results(source.results)
        pairs = corrected((AnalyzedFrame(result, None) for result in stored), rows)
        distinct = [result for result, _ in pairs if result.repeat_of is None]
        if wanted := [r for r in distinct if self._keeps(r) and r.reason != NO_IMAGE]:
            wanted = _views(wanted, source) if self.views else wanted
            return {r.frame: r.file if source.summary["stills"] else None for r in wanted}
        found = {name for r in distinct for name in (r.quality, r.tissue) if name}
        raise _NoSuchFramesError(
            f"no frame is '{self.keep}'. There are: {', '.join(sorted(found))}."
        )

    def _keeps(self, result: FrameResult) -> bool:
        if self.keep in QUALITIES:
            return result.quality == self.keep
        return spelling_key(result.tissue or "") == spelling_key(self.keep)


def _views(results: list[FrameResult], source: _Source) -> list[FrameResult]:
    if "area_fields" not in source.summary:
        raise InputError(f"{source.results}: has no places, which `views` needs. Analyse it again.")
    field = source.summary["field"]
    return distinct_views(results, field["diameter"]) if field else results


def _with_results(
    recordings: Recordings | None, results: Path, workers: Workers, progress: Progress
) -> tuple[list[tuple[Path, Path, Summary]], list[str]]:
    """Return each recording with the folder and summary of its results, and errors for the rest."""
    given = [] if recordings is None else as_paths(recordings)
    is_of_one = (results / "summary.json").exists()
    if is_of_one and given:
        paths = given if len(given) == 1 else find_recordings(given)
        return [(path, results, read_summary(results)) for path in paths], []
    catalogue = Catalogue(results.resolve().parent if is_of_one else results)
    if is_of_one:
        read_summary(results)
    elif not catalogue.summaries:
        raise InputError(f"{results}: holds no results of `endosift analyze`. Check the path.")
    if given:
        names, errors = _matched(catalogue, given, workers, progress)
    else:
        names, errors = _noted(catalogue, [results.resolve().name] if is_of_one else None)
    if not names:
        raise InputError(errors[0])
    return [
        (
            path.absolute(),
            results if is_of_one else results.absolute() / name,
            catalogue.summaries[name],
        )
        for path, name in names.items()
    ], errors


def _noted(catalogue: Catalogue, wanted: list[str] | None) -> tuple[dict[Path, str], list[str]]:
    """Where this user analysed the recordings. A second set of results of one needs no place."""
    digests = {n: catalogue.summaries[n].get("input_digest") for n in wanted or catalogue.summaries}
    names = {catalogue.places[name].path: name for name in digests if name in catalogue.places}
    placed = {digests[name] for name in names.values()}
    advice = "was analysed on another computer or by another version. Name its recording."
    return names, [f"{name}: {advice}" for name, digest in digests.items() if digest not in placed]


def _matched(
    catalogue: Catalogue, given: list[Path], workers: Workers, progress: Progress
) -> tuple[dict[Path, str], list[str]]:
    summaries = catalogue.summaries.values()
    settings = summary_settings(max(summaries, key=lambda summary: bool(summary["stills"])))
    paths = find_recordings(given, stills=settings.stills)
    places = catalogue.identify(dict.fromkeys(paths, settings), workers, progress)
    names = dict(zip(paths, catalogue.match(paths, places), strict=True))
    lacking = [path for path, name in names.items() if name not in catalogue.summaries]
    return (
        {path: name for path, name in names.items() if name and name in catalogue.summaries},
        [f"{p}: has no results in {catalogue.folder}: it failed, or is new." for p in lacking],
    )


def _export_cohort(
    done: Export,
    sources: list[_Source],
    selection: _Selection,
    format: Format | None,
    workers: Workers,
    progress: Progress,
    *,
    force: bool,
) -> None:
    """Fill the output folder, and `done` with what it holds."""
    check_folder(done.output, force=force)
    names = [
        s.results.name + _SUFFIXES[format or ("images" if s.summary["stills"] else "tif")]
        for s in sources
    ]
    with atomic_folder(done.output, force=force) as folder:
        (folder / EXPORT_MARK).touch()
        items = [(source, folder / name) for source, name in zip(sources, names, strict=True)]
        task = partial(_write_one_of_many, selection)
        outcomes = dict(workers.run_with_progress(task, items, progress, folder))
        for position, name in enumerate(names):
            if isinstance(outcome := outcomes[position], int):
                done.counts[done.output / name] = outcome
            else:
                is_harmless = isinstance(outcome, _NoSuchFramesError)
                message = str(outcome).replace(str(folder), str(done.output))
                (done.warnings if is_harmless else done.errors).append(message)
        if not done.counts:
            raise InputError((done.errors or done.warnings)[-1])


def _write_one_of_many(
    selection: _Selection, item: tuple[_Source, Path], progress: Progress
) -> int | InputError:
    """Only the folder is marked as an export, so that naming it finds the files in it."""
    try:
        return selection.write(*item, progress, force=False, marked=False)
    except InputError as error:
        is_harmless = isinstance(error.__cause__, _NoSuchFramesError)
        return _NoSuchFramesError(str(error)) if is_harmless else error


def _blanked(
    recording: Recording,
    read_options: ReadOptions,
    wanted: dict[int, str | None],
    progress: Callable[[int, int | None], None],
) -> Iterator[Frame]:
    waiting: dict[int, Frame] = {}

    def noted() -> Iterator[Frame]:
        for frame in recording:
            progress(frame.index, recording.n_frames)
            if frame.index in wanted and not frame.damaged:
                waiting[frame.index] = frame
            yield frame

    for result, view in read_options.in_field(noted()):
        if (frame := waiting.pop(result.frame, None)) is not None and result.reason != NO_IMAGE:
            mask = _frame_mask(view, frame.pixels.shape)
            yield replace(frame, pixels=np.where(mask, frame.pixels, 0), file=wanted[frame.index])


def _frame_mask(view: View | None, shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, np.uint8)
    if view is not None and view.bundle is not None:
        outline = cv2.convexHull(view.bundle.centres.round().astype(np.int32))
        cv2.fillConvexPoly(mask, outline, 1)
        cv2.polylines(mask, [outline], True, 1, round(view.bundle.pitch))
    elif view is not None:
        mask[view.field.box] = view.mask
    return mask.view(bool)
