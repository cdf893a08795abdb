"""The table and the page over all recordings of a results folder: cohort.csv and index.html."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from endosift._version import __version__
from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.atomic import atomic_file
from endosift.io.hints import listed
from endosift.io.label_names import spelling_key
from endosift.io.sheets import read_sheets
from endosift.io.tables import read_table, unescape, write_table
from endosift.pipeline.results import QUALITIES
from endosift.workflows.catalogue import Catalogue, Summary

COHORT_COLUMNS = (
    *("name", "source", "status", "error", "n_frames", "n_distinct", *QUALITIES),
    *("tissue", "confidence", "share", "uncertain", "warnings", "outdated", "copy_of"),
    *("area_fields", "area_mm2", "uncertain_reason"),
)
_OURS = re.compile("|".join(COHORT_COLUMNS) + "|share_.+")
_OUTDATED = {
    "input": "of a recording that has changed since",
    "models": "from other models than the latest run's",
    "version": "from another version of endosift",
}

Row = dict[str, Any]


@dataclass
class EarlierTable:
    """``cohort.csv`` as the last run or a spreadsheet left it: its rows by name, as text."""

    rows: dict[str, Row] = field(default_factory=dict)
    added_columns: list[str] = field(default_factory=list)

    def typed(self, name: str) -> Row:
        """The cells that a person has added to a row."""
        row = self.rows.get(name, {})
        return {column: row[column] for column in self.added_columns if row.get(column)}

    def names(self) -> list[str]:
        """The rows that stay even without results: failures, and those with a person's cells."""
        rows = self.rows.items()
        return [name for name, row in rows if row["status"] == "failed" or self.typed(name)]


def read_overview(folder: Path, *, force: bool) -> EarlierTable:
    """Return a folder's ``cohort.csv``, having checked that it and the page may be replaced."""
    table, page = folder / "cohort.csv", folder / "index.html"
    if not force and page.is_file():
        with page.open("rb") as file:
            if b"endosift</title>" not in file.read(1000):
                raise _foreign(page)
    if not table.is_file() or table.stat().st_size == 0:
        return EarlierTable()
    sheets = read_sheets(table, _is_our_header)
    if not sheets and not force:
        raise _foreign(table)
    for sheet in sheets:
        lines = [[unescape(cell) for cell in cells] for _, cells in sheet.rows if any(cells)]
        return _earlier_table(folder, [unescape(cell) for cell in sheet.header], lines)
    return EarlierTable()


def write_overview(
    catalogue: Catalogue,
    errors: Mapping[str, str | None],
    models: Mapping[str, str | None] | None,
    *,
    report: bool,
) -> list[str]:
    """Write the table and the page, and return the page's warnings on rows that are marked.

    `errors` holds each name that this run tried, with None for a success. `models` are the digests
    of the run's models, if it made or confirmed any results with them.
    """
    folder = catalogue.folder
    earlier = read_overview(folder, force=True)
    names = dict.fromkeys([*earlier.rows, *errors, *catalogue.summaries])
    stay = {*errors, *earlier.names(), *catalogue.summaries}
    rows = [_row(name, catalogue, earlier, errors, models) for name in names if name in stay]
    _mark_copies(sorted(rows, key=lambda row: row["name"] not in catalogue.places))
    shares = sorted({key for row in rows for key in row if key.startswith("share_")})
    write_table(folder / "cohort.csv", [*COHORT_COLUMNS, *shares, *earlier.added_columns], rows)
    if report or (folder / "index.html").exists():
        _write_index(catalogue, rows)
    return list(_warnings(rows, errors))


def _is_our_header(cells: list[str]) -> bool:
    """A person may have added, moved or deleted columns."""
    return {"name", "status"} <= set(cells) and len(set(cells).intersection(COHORT_COLUMNS)) > 3


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path}: was not written by endosift. Use `force` to replace it, or name another folder."
    )


def _earlier_table(folder: Path, header: list[str], lines: list[list[str]]) -> EarlierTable:
    width = max(map(len, [header, *lines]))
    columns: list[str] = []
    for number, name in enumerate(header + [""] * (width - len(header)), 1):
        columns.append(name if name and name not in columns else f"{name or 'column'} {number}")
    # A spreadsheet saves the name 007 as 7.
    on_disk = {path.name for path in folder.iterdir()}
    respelt = {spelling_key(name): name for name in on_disk if name.isdigit()}
    rows: dict[str, Row] = {}
    for number, cells in enumerate(lines, 2):
        row = dict(zip(columns, cells + [""] * (width - len(cells)), strict=True))
        name = row["name"] if row["name"] in on_disk else respelt.get(row["name"], row["name"])
        rows[name if name and name not in rows else f"{name} (row {number})".strip()] = row
    added = [name for name in columns if not _OURS.fullmatch(name)]
    return EarlierTable(rows, [c for c in added if c in header or any(r[c] for r in rows.values())])


def _row(
    name: str,
    catalogue: Catalogue,
    earlier: EarlierTable,
    errors: Mapping[str, str | None],
    models: Mapping[str, str | None] | None,
) -> Row:
    before, summary = earlier.rows.get(name, {}), catalogue.summaries.get(name)
    had_failed = before.get("status") == "failed"
    error = errors.get(name, (before.get("error") or "It failed.") if had_failed else None)
    if error is not None or summary is None:
        status = "missing" if error is None else "failed"
        return earlier.typed(name) | {"name": name, "status": status, "error": error}
    marks = before.get("outdated", "")
    outdated = _outdated(summary, catalogue.has_changed(name), models, marks)
    place = catalogue.places.get(name)
    row: Row = summary | summary["counts"] | _verdict_cells(summary["verdict"] or {})
    return (
        row
        | earlier.typed(name)
        | {
            "name": name,
            "source": summary["source"] and (place.path.name if place else summary["source"]),
            "status": "outdated" if set(outdated) - {"version"} else "ok",
            "warnings": " ".join(summary["warnings"]),
            "outdated": " ".join(outdated),
        }
    )


def _verdict_cells(verdict: Mapping[str, Any]) -> Row:
    return {**verdict, **{f"share_{name}": x for name, x in verdict.get("shares", {}).items()}}


def _outdated(
    summary: Summary, has_changed: bool | None, models: Mapping[str, str | None] | None, marks: str
) -> list[str]:
    """Why results are not current. What this run cannot tell stays as the last run marked it."""
    is_old = summary.get("version") != __version__
    # The built-in triage changes with the version.
    compared = [key for key in models or () if not (is_old and key == "triage")]
    other_models = models and any(summary["models"].get(key) != models[key] for key in compared)
    found = {"input": has_changed, "models": other_models, "version": is_old}
    return [key for key, known in found.items() if (key in marks if known is None else known)]


def _mark_copies(rows: list[Row]) -> None:
    """Of rows with the same content, the first counts as the original."""
    firsts: dict[str, str] = {}
    for row in filter(lambda row: row.get("input_digest"), rows):
        if (first := firsts.setdefault(row["input_digest"], row["name"])) != row["name"]:
            row["copy_of"] = first


def _marks(row: Row) -> list[str]:
    """The page's warnings on one row."""
    marks = [f"These results are {_OUTDATED[key]}." for key in row.get("outdated", "").split()]
    return marks + [f"This is a copy of {row.get('copy_of')}."] * ("copy_of" in row)


def _warnings(rows: list[Row], tried: Container[str]) -> Iterator[str]:
    """The same for the whole folder, with a sentence for each kind."""
    for key, cause in _OUTDATED.items():
        if names := [row["name"] for row in rows if key in row.get("outdated", "")]:
            count = counted(len(names), "recording")
            yield f"The results of {count} are {cause}: {listed(names)}. Set `update` to redo them."
    if copies := [f"{row['name']} (of {row['copy_of']})" for row in rows if "copy_of" in row]:
        yield f"Some recordings are copies, and so count twice: {listed(copies)}."
    if failed := [r["name"] for r in rows if r["status"] == "failed" and r["name"] not in tried]:
        yield f"{counted(len(failed), 'recording')} failed in an earlier run: {listed(failed)}."


def _write_index(catalogue: Catalogue, rows: list[Row]) -> None:
    from endosift.report.index import IndexEntry, write_index

    entries = []
    for row in rows:
        name, folder = row["name"], catalogue.folder / row["name"]
        if row["status"] in ("failed", "missing"):
            error = row["error"] or "Its results are no longer here."
            entries.append(IndexEntry(name, error, None, [], False))
            continue
        summary, table = catalogue.summaries[name], folder / "segments.csv"
        warnings = [*_marks(row), *summary["warnings"]]
        segments = list(read_table(table)) if table.exists() else []
        has_report = (folder / "report.html").exists()
        entries.append(
            IndexEntry(name, None, summary | {"warnings": warnings}, segments, has_report)
        )
    with atomic_file(catalogue.folder / "index.html", force=True) as page:
        write_index(page, entries)
