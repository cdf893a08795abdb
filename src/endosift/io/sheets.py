"""Users' tables (CSV, TSV and xlsx) as rows of text cells."""

import csv
import io
import math
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import iterparse

from endosift.errors import InputError
from endosift.io.archive import open_archive
from endosift.io.files import read_head, reading
from endosift.io.limits import MAX_SHEET_CELLS, MAX_TABLE_BYTES, MAX_TABLE_ROWS, MEGABYTE

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet
    from pandas import DataFrame

Rows = Iterator[tuple[int, list[str]]]

_HEADER_WITHIN = 50
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_MERGED_CELLS = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}mergeCell"


@dataclass(frozen=True)
class Sheet:
    """A table's header, and the rows below it with the numbers that a spreadsheet shows."""

    name: str
    header: list[str]
    rows: Rows


def read_sheets(
    path: Path,
    is_header: Callable[[list[str]], bool],
    on_skipped: Callable[[str], None] = lambda warning: None,
) -> list[Sheet]:
    """Return the tables in a file: one for text, and one for each visible worksheet with a header.

    Title rows are passed over until `is_header` accepts a row. For text, the separator is the one
    under which it does. `on_skipped` is told of each other worksheet that holds anything.
    """
    head = read_head(path)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise _too_large(path)
    if head.startswith(_OLD_EXCEL):
        raise InputError(
            f"{path}: is an old or password-protected workbook. Save it as plain .xlsx or CSV."
        )
    if head.startswith(b"PK\x03\x04"):
        sheets = []
        for name, grid in _worksheets(path):
            if sheet := _below_header(name, enumerate(grid or [], 1), is_header):
                sheets.append(sheet)
            elif grid != []:
                cause = "has no header" if grid else "is hidden"
                on_skipped(f"{path.name}: sheet {name!r} is not read, as it {cause}.")
        return sheets
    text = _decode(path)
    found = (_below_header("", _split(path, text, mark), is_header) for mark in ",;\t|")
    return list(islice(filter(None, found), 1))


def frame_sheet(frame: "DataFrame") -> Sheet:
    """Return a data frame as a sheet, with a named index as a column and rows numbered from 0."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    values = frame.astype(object).where(frame.notna(), "").itertuples(index=False)
    rows = ((number, [_text(cell) for cell in row]) for number, row in enumerate(values))
    return Sheet("", [str(name) for name in frame.columns], rows)


def _below_header(name: str, rows: Rows, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    try:
        for _, cells in islice(rows, _HEADER_WITHIN):
            if is_header(cells):
                return Sheet(name, cells, rows)
    except InputError:  # under the wrong separator, quotes make no sense
        pass
    return None


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path}: is over the limit of {MAX_TABLE_ROWS:,} rows, {MAX_SHEET_CELLS:,} cells or "
        f"{MAX_TABLE_BYTES // MEGABYTE} MB. Use frame ranges, and delete stray cells far from the "
        "table."
    )


def _decode(path: Path) -> str:
    from charset_normalizer import from_bytes

    content = path.read_bytes()
    lines = max(content.count(b"\n"), content.count(b"\r"))
    if lines > MAX_TABLE_ROWS + 1 or max(map(content.count, b",;\t|")) > MAX_SHEET_CELLS:
        raise _too_large(path)
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Ranked by our order: the library's can put Windows-1252 above valid UTF-8 in a short table.
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise InputError(f"{path}: is not text that can be read. Save it as CSV UTF-8 or .xlsx.")
    return str(match)


def _split(path: Path, text: str, separator: str) -> Rows:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            # A quote that is never closed swallows the rows after it without complaint.
            is_last = lines.tell() == len(text)
            if is_last and cells and re.search(r"[\r\n]", cells[-1]) and text.count('"') % 2:
                number -= 1
                raise csv.Error
            yield number, cells
    except csv.Error:
        raise InputError(
            f"{path} row {number + 1}: a quotation mark is never closed. Close or remove it."
        ) from None


def _worksheets(path: Path) -> list[tuple[str, list[list[str]] | None]]:
    """Return each worksheet's name and text cells; None for those of a hidden one."""
    from openpyxl import load_workbook

    with (
        reading(path, "xlsx workbook"),
        open_archive(path, MAX_TABLE_BYTES) as archive,
        path.open("rb") as file,
        warnings.catch_warnings(action="ignore"),
    ):
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{path}: is not an .xlsx workbook. Save it as .xlsx or CSV.")
        workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        if not workbook.worksheets:
            raise InputError(f"{path}: is in 'Strict Open XML'. Save it as a plain .xlsx or CSV.")
        budget = _Budget(path)
        return [
            (sheet.title, _grid(sheet, budget) if sheet.sheet_state == "visible" else None)
            for sheet in workbook.worksheets
        ]


@dataclass
class _Budget:
    """What a workbook may still take. One shared text can stand in any number of cells."""

    path: Path
    cells: int = MAX_SHEET_CELLS
    characters: int = 8 * MAX_TABLE_BYTES

    def spend(self, cells: int, characters: int = 0) -> None:
        self.cells, self.characters = self.cells - cells, self.characters - characters
        if min(self.cells, self.characters) < 0:
            raise _too_large(self.path)


def _grid(sheet: "ReadOnlyWorksheet", budget: _Budget) -> list[list[str]]:
    """Return rows of one width. A cell merged down several rows, as a patient is, fills them."""
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    rows: list[list[str]] = []
    for values in sheet.iter_rows(values_only=True):
        rows.append(["" if value is None else _text(value) for value in values])
        budget.spend(len(values), sum(map(len, rows[-1])))
        if len(rows) > MAX_TABLE_ROWS + 1:
            raise _too_large(budget.path)
    width = max(map(len, rows), default=0)
    budget.spend(width * len(rows) - sum(map(len, rows)))
    grid = [row + [""] * (width - len(row)) for row in rows]
    for left, top, _, bottom in _merged_ranges(sheet):
        for row in grid[top:bottom] if left <= width else ():
            row[left - 1] = grid[top - 1][left - 1]
            budget.spend(0, 1 + len(row[left - 1]))
    return grid if any(map(any, grid)) else []


def _merged_ranges(sheet: "ReadOnlyWorksheet") -> Iterator[tuple[int, int, int, int]]:
    """Yield left, top, right and bottom, from 1. openpyxl skips these when it streams a sheet."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == _MERGED_CELLS:
                yield range_boundaries(element.get("ref"))
            element.clear()


def _text(cell: object) -> str:
    # Past 15 digits a spreadsheet has rounded a number, and the exponent shows that.
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return f"{cell:.0f}" if is_whole else str(cell)
