"""Analysing one recording of a cohort into its own folder, unless that is already done."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from endosift._version import __version__
from endosift.errors import InputError, naming
from endosift.io.atomic import atomic_folder, check_folder
from endosift.io.files import files_digest
from endosift.io.labels import LabelRow
from endosift.io.locations import remember
from endosift.io.recording import Recording
from endosift.pipeline.analyzer import AnalyzedFrame
from endosift.pipeline.recordings import Analysis, read_ahead
from endosift.pipeline.tasks import Progress, silent
from endosift.workflows.corrections import corrected, located
from endosift.workflows.results_folder import (
    ResultsWriter,
    is_complete,
    model_digests,
    read_summary,
)


@dataclass(frozen=True)
class Outputs:
    """What `analyze` writes, and whether it may replace other results."""

    report: bool = True
    full_frames: bool = False
    anonymous_names: bool = False
    force: bool = False


@dataclass(frozen=True)
class Job:
    """One recording, the folder for its results, and the labels that correct them."""

    path: Path
    folder: Path
    analysis: Analysis
    outputs: Outputs = field(default_factory=Outputs)
    corrections: Sequence[LabelRow] = ()


class Outcome(NamedTuple):
    """A job's summary, or why it failed; `skipped` if its folder already held results.

    With an error too, those were another job's.
    """

    job: Job
    summary: dict[str, Any] | None = None
    error: str | None = None
    skipped: bool = False


def run_job(job: Job, progress: Progress = silent, *, spare_core: bool = False) -> Outcome:
    """Do a job. A recording that cannot be analysed gives an outcome with an error."""
    try:
        with naming(job.path), job.analysis.read_options.open(job.path) as recording:
            return _analyze(job, recording, progress, spare_core)
    except InputError as error:
        return Outcome(job, error=str(error))
    except Exception as error:  # Whatever went wrong here, the other recordings must finish.
        return Outcome(job, error=f"{job.path}: failed unexpectedly ({error!r}). Please report it.")


def anonymised(message: str, job: Job) -> str:
    """A message for the outputs: with no folder names, and with no file names if so asked."""
    message = message.replace(str(job.folder), job.folder.name)
    if not job.outputs.anonymous_names:
        return message.replace(str(job.path), job.path.name)
    images = [file.name for file in job.path.iterdir()] if job.path.is_dir() else []
    names = sorted([str(job.path), job.path.name, *images], key=len, reverse=True)
    return re.sub(
        "|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names), job.folder.name, message
    )


def _analyze(job: Job, recording: Recording, progress: Progress, spare_core: bool) -> Outcome:
    outputs, rows = job.outputs, located(job.corrections, recording)
    identity = _identity(job, recording, rows)
    source = None if outputs.anonymous_names else job.path.resolve().name
    label_path = source or job.folder.name
    if outputs.report:
        remember(label_path, identity["input_digest"], job.path)
    has_results = (job.folder / "summary.json").exists() and not outputs.force
    earlier = read_summary(job.folder) if has_results else None
    if earlier and (refusal := _refusal(job, earlier, identity)):
        return Outcome(job, error=refusal, skipped=True)
    if earlier and is_complete(job.folder, earlier, outputs.report, outputs.full_frames):
        return Outcome(job, earlier, skipped=True)
    check_folder(job.folder, force=True)
    analyzer = job.analysis.analyzer(recording)
    frames = read_ahead(recording) if spare_core else recording
    pairs = _counted(analyzer.run(frames), job, recording, progress)
    with (
        atomic_folder(job.folder, force=True) as folder,
        ResultsWriter(
            folder, analyzer, report=outputs.report, full_frames=outputs.full_frames
        ) as writer,
    ):
        writer.add(corrected(pairs, rows) if rows else pairs)
        summary = writer.finish(
            job.folder.name,
            label_path,
            recording.files,
            source=source,
            format=recording.format,
            fps=recording.fps,
            warnings=[anonymised(warning, job) for warning in recording.warnings],
            **identity,
        )
    return Outcome(job, summary)


def _identity(job: Job, recording: Recording, rows: Sequence[LabelRow]) -> dict[str, Any]:
    """The entries of the summary that say what the results were made from."""
    labels = repr([(row.first_frame, row.last_frame, row.label, row.annotator) for row in rows])
    settings = asdict(job.analysis.read_options.settings)
    return {
        "input_digest": files_digest(recording.files),
        "models": model_digests(job.analysis),
        "settings": settings | {"anonymous_names": job.outputs.anonymous_names},
        "labels_digest": hashlib.sha256(labels.encode()).hexdigest() if rows else None,
        "version": __version__,
    }


def _refusal(job: Job, earlier: dict[str, Any], identity: dict[str, Any]) -> str | None:
    """Why the earlier results in a job's folder must be left alone, if they are another job's."""
    changed = [key.removesuffix("_digest") for key in identity if earlier.get(key) != identity[key]]
    if not changed:
        return None
    return (
        f"{job.path}: {job.folder} holds results that differ in {' and '.join(changed)}. "
        "Use --force to replace them, or name another folder."
    )


def _counted(
    pairs: Iterable[AnalyzedFrame], job: Job, recording: Recording, progress: Progress
) -> Iterator[AnalyzedFrame]:
    for pair in pairs:
        result = pair.result
        if job.outputs.anonymous_names:
            result.file = None
        if result.frame % 16 == 0:
            progress(job.folder.name, result.frame, recording.n_frames)
        yield pair
