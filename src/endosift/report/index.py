"""Write the page that lists a cohort."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endosift.report.pages import render
from endosift.report.palette import QUALITY_COLOURS, class_colours
from endosift.report.strips import strip


@dataclass(frozen=True)
class IndexEntry:
    """One recording: its ``summary.json`` and rows of ``segments.csv``, or why it failed."""

    name: str
    error: str | None
    summary: Mapping[str, Any] | None
    segments: Sequence[Mapping[str, Any]]
    has_report: bool


def write_index(path: Path, entries: Sequence[IndexEntry]) -> None:
    """Write ``index.html``, which links to ``NAME/report.html`` beside it."""
    summaries = [entry.summary for entry in entries if entry.summary]
    known = [name for summary in summaries for name in summary["classes"]]
    seen = [row["tissue"] for entry in entries for row in entry.segments if row.get("tissue")]
    colours = class_colours(dict.fromkeys(known + seen))
    page = render(
        "index.html",
        rows=[(entry, _strips(entry, colours), _class_counts(entry)) for entry in entries],
        only_stills=bool(summaries) and all(summary["stills"] for summary in summaries),
        has_lengths=any(summary["fps"] and not summary["stills"] for summary in summaries),
        has_verdicts=any(summary["verdict"] for summary in summaries),
        model_cards={
            s["models"]["tissue"]: s["tissue_model"] for s in summaries if s.get("tissue_model")
        }.values(),
        counts=sum((Counter(summary["counts"]) for summary in summaries), Counter[str]()),
        n_failed=sum(entry.error is not None for entry in entries),
        quality_colours=QUALITY_COLOURS,
        class_colours=colours,
    )
    path.write_text(page, encoding="utf-8")


def _class_counts(entry: IndexEntry) -> list[tuple[str, int]]:
    """How many of a folder's stills show each class, the commonest first."""
    counts = Counter[str]()
    if entry.summary and entry.summary["stills"]:
        for row in filter(lambda row: row.get("tissue"), entry.segments):
            counts[row["tissue"]] += int(row["last_frame"]) - int(row["first_frame"]) + 1
    return counts.most_common()


def _strips(entry: IndexEntry, colours: Mapping[str, str]) -> dict[str, bytes]:
    lanes = {"quality": QUALITY_COLOURS, "tissue": colours}
    return {
        column: strip(entry.segments, column, lane)
        for column, lane in lanes.items()
        if lane and entry.segments
    }
