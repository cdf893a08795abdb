"""Analysing one recording of a cohort into its own folder, unless that is already done."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from endosift._version import __version__
from endosift.errors import Cancelled, InputError, naming
from endosift.io.addresses import on_disk
from endosift.io.atomic import atomic_folder, check_folder
from endosift.io.labels import LabelRow
from endosift.io.locations import recall, remember
from endosift.io.recording import Recording
from endosift.models.triage import builtin_triage
from endosift.pipeline.analyzer import AnalyzedFrame
from endosift.pipeline.recordings import Analysis
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress, silent
from endosift.workflows.corrections import corrected, located
from endosift.workflows.results_folder import (
    ResultsWriter,
    is_complete,
    model_digests,
)


@dataclass(frozen=True)
class Outputs:
    """What `analyze` writes, and which earlier results it redoes: all, or those that differ."""

    report: bool = True
    full_frames: bool = False
    anonymous_names: bool = False
    force: bool = False
    update: bool = False


@dataclass(frozen=True)
class Outcome:
    """What became of one recording.

    Attributes
    ----------
    path : Path
        The recording.
    folder : Path
        Where its results are, or would have been.
    summary : dict or None
        The content of its ``summary.json``, unless there is an `error`.
    error : str or None
        Why it was not analysed.
    skipped : bool
        The folder already held results, which were left alone. With an error, they were made
        from other content, models, settings or labels.
    """

    path: Path
    folder: Path
    summary: dict[str, Any] | None = field(default=None, repr=False)
    error: str | None = None
    skipped: bool = False

    @property
    def name(self) -> str:
        """The name of the results, which the recording keeps from run to run."""
        return self.folder.name


@dataclass(frozen=True)
class Job:
    """One recording, the folder for its results, and the labels that correct them.

    `digest` is the recording's if it is already known; `earlier` is the summary in the folder.
    """

    path: Path
    folder: Path
    analysis: Analysis
    outputs: Outputs = field(default_factory=Outputs)
    corrections: Sequence[LabelRow] = ()
    digest: str | None = None
    earlier: dict[str, Any] | None = None

    def failed(self, error: str, *, skipped: bool = False) -> Outcome:
        return Outcome(self.path, self.folder, error=error, skipped=skipped)


def without_opening(job: Job) -> Outcome | None:
    """The outcome of a job, if the results in its folder settle it."""
    if job.digest is None or job.corrections:
        return None
    return _from_earlier(job, _identity(job, job.digest, []))


def run_job(job: Job, progress: Progress = silent, *, threads: int = 1) -> Outcome:
    """Do a job. A recording that cannot be analysed gives an outcome with an error."""
    try:
        with naming(job.path), job.analysis.read_options.open(job.path) as recording:
            rows = located(job.corrections, recording)
            # Results that are redone may be of other files of the folder, under other settings.
            digest = job.digest if job.digest and job.earlier is None else recording.digest()
            identity = _identity(job, digest, rows)
            if outcome := _from_earlier(job, identity):
                return outcome
            summary = _analyze(job, recording, rows, identity, progress, threads)
            _remember(job, summary)
            return Outcome(job.path, job.folder, summary)
    except Cancelled:
        raise
    except InputError as error:
        return job.failed(str(error))
    except Exception as error:  # Whatever went wrong here, the other recordings must finish.
        return job.failed(f"{job.path}: failed unexpectedly ({error!r}). Please report it.")


def anonymised(message: str, job: Job) -> str:
    """A message for the outputs: with no folder names, and with no file names if so asked."""
    message = message.replace(str(job.folder), job.folder.name)
    if not job.outputs.anonymous_names:
        return message.replace(str(job.path), job.path.name)
    source = on_disk(job.path)
    images = os.listdir(source) if os.access(source, os.R_OK) and source.is_dir() else []  # noqa: PTH208
    # One pattern of 10,000 names would take seconds to compile.
    images = [name for name in images if name in message]
    names = sorted([str(job.path), job.path.name, source.name, *images], key=len, reverse=True)
    return re.sub(
        "|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names), job.folder.name, message
    )


def _from_earlier(job: Job, identity: dict[str, Any]) -> Outcome | None:
    """The outcome if the folder's results stand, be they this job's or another's."""
    earlier, outputs = job.earlier, job.outputs
    if earlier is None:
        return None
    if bool(earlier["settings"].get("anonymous_names")) != outputs.anonymous_names:
        cause = f"is here as {job.folder.name}, which a change of `anonymous_names` cannot undo"
        return job.failed(f"{job.path}: {cause}. Name another folder.", skipped=True)
    changed = _differences(earlier, identity)
    if outputs.force or (outputs.update and changed):
        return None
    if changed and changed != ["version"]:
        return job.failed(
            f"{job.path}: {job.folder} holds results that differ in {' and '.join(changed)}. Use "
            "`force` to redo everything, `update` to redo only such results, or another folder.",
            skipped=True,
        )
    if not is_complete(job.folder, earlier, outputs.report, outputs.full_frames):
        return None
    _remember(job, earlier)
    return Outcome(job.path, job.folder, earlier, skipped=True)


def _remember(job: Job, summary: dict[str, Any]) -> None:
    """Note the way from the report's label tables to the recording, wherever it is now."""
    key = (summary["source"] or job.folder.name, summary["input_digest"])
    if job.outputs.report and recall(*key) != job.path.resolve():
        remember(*key, job.path)


def _analyze(
    job: Job,
    recording: Recording,
    rows: Sequence[LabelRow],
    identity: dict[str, Any],
    progress: Progress,
    threads: int,
) -> dict[str, Any]:
    outputs = job.outputs
    source = None if outputs.anonymous_names else job.path.resolve().name
    check_folder(job.folder, force=True)
    analyzer = job.analysis.analyzer(recording)
    pairs = _counted(analyzer.run(recording, threads=threads), job, recording, progress)
    with (
        atomic_folder(job.folder, force=True) as folder,
        ResultsWriter(
            folder, analyzer, report=outputs.report, full_frames=outputs.full_frames
        ) as writer,
    ):
        writer.add(corrected(pairs, rows) if rows else pairs)
        return writer.finish(
            job.folder.name,
            source or job.folder.name,
            recording.files,
            source=source,
            format=recording.format,
            fps=recording.fps,
            warnings=[anonymised(warning, job) for warning in recording.warnings],
            **identity,
        )


def _identity(job: Job, digest: str, rows: Sequence[LabelRow]) -> dict[str, Any]:
    """The entries of the summary that say what the results were made from."""
    labels = repr([(row.first_frame, row.last_frame, row.label, row.annotator) for row in rows])
    settings = asdict(job.analysis.read_options.settings)
    return {
        "input_digest": digest,
        "models": model_digests(job.analysis),
        "settings": settings | {"anonymous_names": job.outputs.anonymous_names},
        "labels_digest": hashlib.sha256(labels.encode()).hexdigest() if rows else None,
        "version": __version__,
    }


def _differences(earlier: dict[str, Any], identity: dict[str, Any]) -> list[str]:
    """What earlier results were made from that a job would not use."""
    # A setting that the earlier version lacked was at its default.
    earlier = earlier | {"settings": asdict(Settings()) | earlier["settings"]}
    # The built-in triage changes with the version, and is no choice of the user's.
    triage, is_old = identity["models"]["triage"], earlier.get("version") != identity["version"]
    if is_old and earlier["models"].get("triage") and triage == builtin_triage().digest:
        earlier["models"] = earlier["models"] | {"triage": triage}
    return [key.removesuffix("_digest") for key in identity if earlier.get(key) != identity[key]]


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
