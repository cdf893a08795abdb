"""What a study hands on: clean frames, mosaics, tables, a validation and reports."""

import os
import shutil
import threading
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.atomic import atomic_folder
from endosift.io.files import is_clutter
from endosift.pipeline.tasks import Progress, monitor
from endosift.workflows.cohort import analyze_cohort
from endosift.workflows.evaluate import run_evaluation
from endosift.workflows.export import Format, export
from endosift.workflows.mosaic import write_recording_mosaics
from endosift.workflows.study.labels import usable_tables
from endosift.workflows.study.results import Analysed, analysed, analyze_study
from endosift.workflows.study.study import Study
from endosift.workflows.study.training import labels_of, recipe_of

Kind = Literal["frames", "mosaics", "tables", "validation", "reports"]


@dataclass(frozen=True)
class Order:
    """What to export. `keep` and `format` are those of `endosift.export`, for frames."""

    kind: Kind
    keep: str = "informative"
    format: Format | None = None


def export_study(
    study: Study,
    order: Order,
    *,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> list[str]:
    """Write ``exports/KIND`` from fresh results, and return what it holds, then warnings."""
    report, output = monitor(progress, cancel), study.exports / order.kind
    if order.kind == "validation":
        with labels_of(study, report) as (labels, notes):
            evaluation = run_evaluation(labels, recipe_of(study), "tissue")
        evaluation.save(output, force=True)
        return ["Every patient was tested by a model that had not seen them.", *notes]
    analyze_study(study, progress=report)
    results = analysed(study)
    done = [result for result in results if result.state == "done"]
    if not done:
        raise InputError("No recording could be analysed. The list of recordings says why.")
    notes = [f"{r.entry.name} is left out: {r.error}" for r in results if r.state != "done"]
    write = {"frames": _frames, "mosaics": _mosaics, "tables": _tables, "reports": _reports}
    return [*write[order.kind](study, done, order, output, report), *notes]


def zip_export(study: Study, kind: Kind, archive: BinaryIO) -> None:
    """Pack an export into one file. A link in it could lead out of the study, and is left out."""
    folder = own_file(study, study.exports / kind)
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
        for path in sorted(folder.rglob("*")):
            is_own = path.is_file() and path.resolve() == path
            if is_own and not any(map(is_clutter, path.relative_to(folder).parts)):
                packed.write(path, path.relative_to(folder.parent))


def own_file(study: Study, path: Path) -> Path:
    """Return the real path of something in the study's folder, and refuse anything else."""
    # Unlike Path's methods, this does not raise for a name that no file can have.
    if not os.path.exists(path) or not path.resolve().is_relative_to(study.folder.resolve()):  # noqa: PTH110
        raise InputError("The study has no such file.")
    return path.resolve()


def _own_labels(
    study: Study, done: list[Analysed]
) -> AbstractContextManager[tuple[list[Path], list[str]]]:
    """The labels that the viewer shows, so that its count of kept frames is the export's."""
    digests = {result.entry: result.summary["input_digest"] for result in done if result.summary}
    return usable_tables(study, [study.labels], digests, for_export=True)


def _frames(
    study: Study, done: list[Analysed], order: Order, output: Path, progress: Progress
) -> list[str]:
    with _own_labels(study, done) as (labels, notes):
        exported = export(
            [result.entry.path for result in done], output, results=study.results, labels=labels,
            keep=order.keep, format=order.format, force=True, progress=progress,
        )  # fmt: skip
    total = (
        f"{counted(exported.n_frames, 'frame')} of {counted(len(exported.counts), 'recording')}."
    )
    return [total, *notes, *exported.errors]


def _mosaics(
    study: Study, done: list[Analysed], order: Order, output: Path, progress: Progress
) -> list[str]:
    films = [r for r in done if not study.settings_of(r.entry.path).stills]
    if not films:
        raise InputError("Mosaics are joined from films, and this study has only separate images.")
    n_mosaics, notes = 0, list[str]()
    with atomic_folder(output, force=True) as folder:
        for count, result in enumerate(films):
            progress("Recordings", count, len(films))
            assert result.folder is not None
            path, own = result.entry.path, folder / result.folder.name
            written = write_recording_mosaics(path, own, study.analysis_of(path), progress)
            n_mosaics += written.n_mosaics
            notes += filter(None, (*written.warnings, written.error))
    return [f"{counted(n_mosaics, 'mosaic')} of {counted(len(films), 'recording')}.", *notes]


def _tables(
    study: Study, done: list[Analysed], order: Order, output: Path, progress: Progress
) -> list[str]:
    with atomic_folder(output, force=True) as folder:
        (folder / "frames").mkdir()
        for name, table in _table_files(study, done):
            if table.exists():
                shutil.copyfile(own_file(study, table), folder / name)
    return ["cohort.csv and frames hold the model's own verdicts, which your labels do not change."]


def _table_files(study: Study, done: list[Analysed]) -> Iterator[tuple[str, Path]]:
    for table in (study.results / "cohort.csv", study.details.path, study.labels.path):
        yield table.name, table
    for folder in filter(None, (result.folder for result in done)):
        yield f"frames/{folder.name}.csv", folder / "frames.csv"


def _reports(
    study: Study, done: list[Analysed], order: Order, output: Path, progress: Progress
) -> list[str]:
    with _own_labels(study, done) as (labels, notes):
        cohort = analyze_cohort(
            [result.entry.path for result in done], output, tissue_model=study.model,
            settings=study.settings_of, labels=labels, update=True, progress=progress,
        )  # fmt: skip
    errors = [outcome.error for outcome in cohort.failed if outcome.error]
    return ["Open index.html. Frames that you labelled are marked as corrected.", *notes, *errors]
