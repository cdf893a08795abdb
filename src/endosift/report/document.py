"""A page of text, tables and figures, such as an evaluation's report."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any
from zlib import crc32

from endosift.report.pages import render


@dataclass(frozen=True)
class Estimate:
    """A figure in percent, with its interval if it has one.

    >>> print(Estimate.of(0.692, (0.61, 0.774)))
    69.2 (61.0 to 77.4)
    """

    value: str
    interval: str

    @classmethod
    def of(cls, share: float | None, bounds: Sequence[float] | None, sign: str = "") -> Estimate:
        interval = " to ".join(percent(bound, sign) for bound in bounds or ())
        return cls(percent(share, sign), interval)

    def __str__(self) -> str:
        return f"{self.value} ({self.interval})" if self.interval else self.value


@dataclass(frozen=True)
class Table:
    """Rows of text or estimates under a header. The first `n_labels` columns name the row."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    n_labels: int = 1


@dataclass(frozen=True)
class Plot:
    """An SVG figure, drawn when first shown, which is also saved in the folder `figures`."""

    name: str
    caption: str
    draw: Callable[[], bytes]

    @cached_property
    def svg(self) -> bytes:
        return self.draw()

    @property
    def file_name(self) -> str:
        """The name can hold a user's text, of which a digest stands for what a file's cannot."""
        plain = re.sub(r"[^a-z0-9_-]+", "-", self.name.lower())[:80]
        return plain + ("" if plain == self.name else f"-{crc32(self.name.encode()):x}") + ".svg"


@dataclass(frozen=True)
class Picture:
    """A frame as a JPEG, with a line on what it shows and one on where it is from."""

    jpeg: bytes
    caption: str
    source: str


@dataclass(frozen=True)
class Section:
    """Each of `plots` is a group to be compared, which is laid out side by side."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    plots: Sequence[Sequence[Plot]] = ()
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Document:
    """`facts` say what was measured, and `files` what lies beside the page."""

    title: str
    lead: str
    warnings: Sequence[str]
    headlines: Mapping[str, object]
    facts: Mapping[str, str]
    files: Mapping[str, str]
    sections: Sequence[Section]


def write_document(folder: Path, document: Document) -> None:
    """Write `report.html`, and each figure as a file of its own."""
    (folder / "figures").mkdir()
    for section in document.sections:
        for plot in chain(*section.plots):
            (folder / "figures" / plot.file_name).write_bytes(plot.svg)
    (folder / "report.html").write_text(
        render("document.html", document=document), encoding="utf-8"
    )


def summary_html(document: Document) -> str:
    """The lead, the warnings and the first section's tables, for a notebook."""
    return render("document_summary.html", document=document)


def percent(share: float | None, sign: str = "") -> str:
    return "n/a" if share is None else f"{100 * share:{sign}.1f}"


def with_interval(figures: Mapping[str, Any] | None, *keys: str) -> Estimate:
    """Look up a figure from `metrics.score`, and its interval."""
    value: Any = figures
    bounds: Any = (figures or {}).get("intervals")
    for key in keys:
        value, bounds = (value or {}).get(key), (bounds or {}).get(key)
    return Estimate.of(value, bounds)
