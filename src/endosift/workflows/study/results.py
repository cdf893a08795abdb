"""A study's results: making them, and finding each recording's."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from endosift.errors import InputError
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.tasks import Progress, monitor
from endosift.workflows.analyze import Outcome
from endosift.workflows.catalogue import Summary, find_results
from endosift.workflows.cohort import analyze_cohort
from endosift.workflows.results_folder import read_summary
from endosift.workflows.study.study import Entry, Study
from endosift.workflows.study.tables import Stamp, stamp

State = Literal["new", "failed", "outdated", "done"]


@dataclass(frozen=True)
class Analysed:
    """A recording, and what its last analysis left.

    It is `outdated` if the study's model, or its own field or scale, has changed since.
    """

    entry: Entry
    state: State
    folder: Path | None = None
    summary: Summary | None = None
    error: str | None = None


def analysed(study: Study, entries: Iterable[Entry] | None = None) -> list[Analysed]:
    """Return the state of some recordings, or of all, without reading any of them."""
    entries = list(study.entries.values() if entries is None else entries)
    folders, model = find_results(study.results, [entry.path for entry in entries]), study.model
    return [
        _analysed(study, entry, folder, model.digest if model else None)
        for entry, folder in zip(entries, folders, strict=True)
    ]


def analyze_study(
    study: Study,
    entries: Sequence[Entry] | None = None,
    *,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> None:
    """Bring the results of some recordings, or of all, up to date, in the order given.

    Why a recording failed is noted in `study.failures`.
    """
    entries = list(study.scan().values() if entries is None else entries)
    report = monitor(progress, cancel)

    def note(outcome: Outcome) -> None:
        study.failures.pop(outcome.path, None)
        if outcome.error is not None:
            study.failures[outcome.path] = outcome.error.removeprefix(f"{outcome.path}: ")

    find_stills(study, entries, report)
    analyze_cohort(
        [entry.path for entry in entries],
        study.results,
        tissue_model=study.model,
        settings=study.settings_of,
        report=False,
        update=True,
        on_outcome=note,
        progress=report,
    )


def find_stills(study: Study, entries: Sequence[Entry], progress: Progress) -> None:
    """Note of each new folder whether its images are unrelated, which a command has to be told."""
    folders = [e for e in entries if e.is_folder and not study.details_of(e)["stills"]]
    study.describe(dict(_kinds(study, folders, progress)))


def _kinds(
    study: Study, folders: Sequence[Entry], progress: Progress
) -> Iterator[tuple[Entry, dict[str, str]]]:
    for done, entry in enumerate(folders):
        progress("Telling films from separate images", done, len(folders))
        options = ReadOptions(study.settings_of(entry.path))
        try:
            with options.open(entry.path) as recording:
                options.of(recording)
            yield entry, {"stills": "false"}
        except InputError as error:
            # Any other fault is the analysis's to report, and says nothing of the kind.
            if "`stills`" in str(error):
                yield entry, {"stills": "true"}


def _analysed(study: Study, entry: Entry, folder: Path | None, model: str | None) -> Analysed:
    try:
        summary = folder and _summary(folder, stamp(folder / "summary.json"))
        settings = asdict(study.settings_of(entry.path))
    except InputError as error:
        return Analysed(entry, "failed", error=str(error))
    if entry.path in study.failures:
        return Analysed(entry, "failed", error=study.failures[entry.path])
    if not summary:
        return Analysed(entry, "new")
    same_settings = all(summary["settings"].get(name, v) == v for name, v in settings.items())
    is_current = same_settings and summary["models"]["tissue"] == model
    return Analysed(entry, "done" if is_current else "outdated", folder, summary)


@lru_cache(maxsize=20_000)
def _summary(folder: Path, written: Stamp) -> Summary:
    return read_summary(folder)
