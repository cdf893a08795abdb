"""Analysing many recordings into one folder, with a table and a page over all of them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from endosift.errors import InputError
from endosift.io.atomic import atomic_file, locked
from endosift.io.discovery import find_recordings, unique_names
from endosift.io.tables import read_table, write_table
from endosift.pipeline.recordings import Analysis
from endosift.pipeline.results import QUALITIES
from endosift.pipeline.tasks import Progress, Workers, silent
from endosift.workflows.analyze import Job, Outcome, Outputs, anonymised, run_job
from endosift.workflows.corrections import read_corrections
from endosift.workflows.results_folder import read_summary

COHORT_COLUMNS = (
    *("name", "source", "status", "error", "n_frames", "n_distinct", *QUALITIES),
    *("tissue", "confidence", "share", "uncertain", "warnings"),
)
_SIGNATURES = {
    "cohort.csv": ",".join(COHORT_COLUMNS[:4]).encode(),
    "index.html": b"endosift</title>",
}


def analyze_cohort(
    inputs: Iterable[str | Path],
    folder: Path,
    analysis: Analysis,
    outputs: Outputs | None = None,
    *,
    labels: Sequence[Path] = (),
    workers: Workers | None = None,
    progress: Progress = silent,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Analyse files, folders and globs. One recording's failure does not stop the others.

    Recordings whose results are complete for the same input, models and settings are skipped.
    `cohort.csv` and `index.html` cover these recordings and any others already in `folder`.
    """
    outputs, workers = outputs or Outputs(), workers or Workers()
    jobs = _plan(find_recordings(inputs), folder.resolve(), analysis, outputs, labels)
    if not outputs.force:
        _check_overview(folder)
    here = workers.runs_here(len(jobs))
    task = partial(run_job, progress=progress, spare_core=workers.jobs != 1) if here else run_job
    outcomes: dict[int, Outcome] = {}
    with locked(folder):
        if not here:
            progress("Recordings", 0, len(jobs))
        for position, outcome in workers.run(task, jobs, _crashed):
            outcomes[position] = outcome
            on_outcome(outcome)
            if not here:
                progress("Recordings", len(outcomes), len(jobs))
        ordered = [outcomes[position] for position in range(len(jobs))]
        # One file that cannot be read leaves nothing behind but its error.
        if len(jobs) > 1 or ordered[0].error is None:
            _write_overview(folder, ordered, outputs.report)
    return ordered


def _plan(
    paths: Sequence[Path],
    folder: Path,
    analysis: Analysis,
    outputs: Outputs,
    labels: Sequence[Path],
) -> list[Job]:
    names = unique_names(paths)
    if outputs.anonymous_names:
        names = [f"recording-{number:04d}" for number in range(1, len(paths) + 1)]
    return [
        Job(path.absolute(), folder / name, analysis, outputs, rows)
        for path, name, rows in zip(paths, names, read_corrections(labels, paths), strict=True)
    ]


def _crashed(job: Job) -> Outcome:
    return Outcome(job, error=f"{job.path}: its process died, perhaps for lack of memory.")


def _check_overview(folder: Path) -> None:
    for name, signature in _SIGNATURES.items():
        if (folder / name).is_file() and signature not in (folder / name).read_bytes()[:1000]:
            raise InputError(
                f"{folder / name}: was not written by endosift. "
                "Use --force to replace it, or name another folder."
            )


def _write_overview(folder: Path, outcomes: Sequence[Outcome], report: bool) -> None:
    """List the outcomes and the folder's other results. A refused job's earlier ones stand."""
    outcomes = [outcome for outcome in outcomes if not (outcome.error and outcome.skipped)]
    errors = {
        outcome.job.folder.name: anonymised(outcome.error, outcome.job)
        for outcome in outcomes
        if outcome.error is not None
    }
    summaries = {outcome.job.folder.name: outcome.summary for outcome in outcomes}
    for path in sorted(folder.glob("[!.]*/summary.json")):
        if path.parent.name not in summaries:
            try:
                summaries[path.parent.name] = read_summary(path.parent)
            except InputError:
                continue
    rows = (_row(name, summary, errors.get(name)) for name, summary in summaries.items())
    write_table(folder / "cohort.csv", COHORT_COLUMNS, rows)
    if report or (folder / "index.html").exists():
        _write_index(folder, summaries, errors)


def _row(name: str, summary: dict[str, Any] | None, error: str | None) -> dict[str, Any]:
    if summary is None:
        return {"name": name, "status": "failed", "error": error}
    figures: dict[str, Any] = summary | summary["counts"] | (summary["verdict"] or {})
    return figures | {"name": name, "status": "ok", "warnings": " ".join(summary["warnings"])}


def _write_index(
    folder: Path, summaries: dict[str, dict[str, Any] | None], errors: dict[str, str]
) -> None:
    from endosift.report.index import IndexEntry, write_index

    entries = []
    for name, summary in summaries.items():
        table, has_report = folder / name / "segments.csv", (folder / name / "report.html").exists()
        segments = list(read_table(table)) if summary and table.exists() else []
        entries.append(
            IndexEntry(name, errors.get(name), summary, segments, bool(summary) and has_report)
        )
    with atomic_file(folder / "index.html", force=True) as page:
        write_index(page, entries)
