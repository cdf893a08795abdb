"""A page of text, tables and figures, such as an evaluation's report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. The first `n_labels` columns name the row."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    n_labels: int = 1


@dataclass(frozen=True)
class Plot:
    """An SVG figure, which is also saved as `figures/NAME.svg`."""

    name: str
    caption: str
    svg: bytes


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()


@dataclass(frozen=True)
class Document:
    title: str
    lead: str
    warnings: Sequence[str]
    sections: Sequence[Section]


def write_document(folder: Path, document: Document) -> None:
    """Write `report.html`, and each figure as a file of its own."""
    from endosift.report.pages import render

    (folder / "figures").mkdir()
    for section in document.sections:
        for plot in section.plots:
            (folder / "figures" / f"{plot.name}.svg").write_bytes(plot.svg)
    (folder / "report.html").write_text(
        render("document.html", document=document), encoding="utf-8"
    )


def lead(figures: Mapping[str, Any]) -> str:
    """How to read an evaluation's figures."""
    positive = f" The positive class is {figures['positive']}." if figures["positive"] else ""
    return (
        f"{figures['protocol']} Figures are in percent, with 95% intervals from resampling "
        f"{figures['group_by']}s. Repeats count once.{positive}"
    )


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.1f}"


def with_interval(figures: Mapping[str, Any] | None, *keys: str) -> str:
    """A figure from `metrics.score` in percent, with its interval: "69.2 (61.0 to 77.4)"."""
    value: Any = figures
    bounds: Any = (figures or {}).get("intervals")
    for key in keys:
        value, bounds = (value or {}).get(key), (bounds or {}).get(key)
    return percent(value) + (f" ({percent(bounds[0])} to {percent(bounds[1])})" if bounds else "")


def difference_table(metrics: Mapping[str, Any]) -> list[Table]:
    """Each method's paired difference from the first; nothing if there is only one."""
    baseline, *others = metrics
    rows = []
    for name in others:
        difference = metrics[name]["difference"]
        low, high = difference["interval"] or (None, None)
        clear = low is not None and high is not None and (low > 0 or high < 0)
        gain = f"{100 * difference['balanced_accuracy']:+.1f} ({percent(low)} to {percent(high)})"
        rows.append([name, gain, "yes" if clear else "no"])
    header = ["Method", "Balanced accuracy, points", "Interval excludes 0"]
    return [Table(f"Paired differences from {baseline}", header, rows)] if rows else []
