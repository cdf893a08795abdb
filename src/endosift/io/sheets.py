"""Users' tables (CSV, TSV and xlsx) as rows of text cells."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endosift.errors import InputError
from endosift.io.archive import open_archive, read_member
from endosift.io.files import damaged, read_head, reading
from endosift.io.limits import MAX_SHEET_CELLS, MAX_TABLE_BYTES, MAX_TABLE_ROWS, MEGABYTE

if TYPE_CHECKING:
    from pandas import DataFrame

Rows = Iterator[tuple[int, list[str]]]

_HEADER_WITHIN = 50
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([^"']*)""")
_ROW_TAG = re.compile(rb"<(?:[^\s<>:]*:)?row[\s/>]")
_CELL_TAG = re.compile(rb"<(?:[^\s<>:]*:)?c[\s/>]")
_STRING_END = re.compile(rb"</(?:[^\s<>:]*:)?si\s*>")
_STRING_COUNT = re.compile(rb"""[cC]ount\s*=\s*["']\+?0*\d{8}""")


@dataclass(frozen=True)
class Sheet:
    """A table's header, and the rows below it with the numbers that a spreadsheet shows."""

    name: str
    header: list[str]
    rows: Rows


def read_sheets(path: Path, is_header: Callable[[list[str]], bool]) -> list[Sheet]:
    """Return the tables in a file: one for text, and one for each visible worksheet with a header.

    Title rows are passed over until `is_header` accepts a row. For text, the separator is the one
    under which it does.
    """
    head = read_head(path)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise _too_large(path)
    if head.startswith(_OLD_EXCEL):
        raise InputError(
            f"{path}: is an old or password-protected workbook. Save it as plain .xlsx or CSV."
        )
    if head.startswith(b"PK\x03\x04"):
        found = (_below_header(name, rows, is_header) for name, rows in _worksheets(path))
        return list(filter(None, found))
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


def _worksheets(path: Path) -> list[tuple[str, Rows]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = []
    with reading(path, "xlsx workbook"):
        _check_workbook(path)
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
                for about in workbook.sheets_metadata:
                    if (about.typ, about.visible) == (
                        SheetTypeEnum.WorkSheet,
                        SheetVisibleEnum.Visible,
                    ):
                        sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
                        grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                        sheets.append((about.name, _cells(grid, sheet.merged_cell_ranges or [])))
        except BaseException as error:
            # A panic in Rust arrives as a BaseException whose class cannot be imported.
            if type(error).__name__ == "PanicException":
                raise damaged(path, "xlsx workbook") from None
            raise
    return sheets


def _cells(grid: list[list[Any]], merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> Rows:
    """Return text cells; a cell merged down several rows, such as a patient, fills them all."""
    budget = MAX_SHEET_CELLS
    for (top, left), (bottom, _) in merged:
        for row in grid[top + 1 : min(bottom + 1, top + 1 + budget)]:
            row[left : left + 1] = grid[top][left : left + 1]
            budget -= 1
    return ((number, [_text(cell) for cell in row]) for number, row in enumerate(grid, 1))


def _text(cell: object) -> str:
    cell = getattr(cell, "value", cell)  # an error, such as #REF!
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _check_workbook(path: Path) -> None:
    """Refuse a workbook that would not fit in memory.

    The parser makes a dense grid up to the furthest cell, with a copy of a shared text in each cell
    that uses it, and ends the process if it cannot.
    """
    area = cells = longest = 0
    with open_archive(path, MAX_TABLE_BYTES) as archive:
        # The parser would also try the other zipped formats, which are not measured here.
        if {"content.xml", "workbook.bin"} & {Path(n).name.lower() for n in archive.namelist()}:
            raise InputError(f"{path}: is not an .xlsx workbook. Save it as .xlsx or CSV.")
        for member in archive.infolist():
            content = bytes(read_member(archive, member))
            if b"sheetData" in content:
                n_cells = len(_CELL_TAG.findall(content))
                area += _area(path, content, n_cells)
                cells += n_cells
            if member.filename.lower().endswith("sharedstrings.xml"):
                longest = max(longest, *map(len, _STRING_END.split(content)))
                if _STRING_COUNT.search(content):
                    raise _too_large(path)
    if area > MAX_SHEET_CELLS or cells * longest > 8 * MAX_TABLE_BYTES:
        raise _too_large(path)


def _area(path: Path, sheet: bytes, n_cells: int) -> int:
    """Return an upper bound on the cells in a worksheet's grid."""
    references = list(map(bytes.upper, _REFERENCE.findall(sheet)))
    letters = {reference.rstrip(b"0123456789") for reference in references}
    numbers = {reference.lstrip(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ") for reference in references}
    height = max((int(number) for number in numbers if number), default=0)
    width = max(map(_column_number, letters), default=0)
    # Rows and cells without a reference follow on from the one before.
    row_starts = [match.start() for match in _ROW_TAG.finditer(sheet)]
    if len(references) < n_cells + len(row_starts):
        height += len(row_starts)
        spans = zip([0, *row_starts], [*row_starts, len(sheet)], strict=True)
        width += max(len(_CELL_TAG.findall(sheet, *span)) for span in spans)
    if height > MAX_TABLE_ROWS + 1:
        raise _too_large(path)
    return height * width


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number
