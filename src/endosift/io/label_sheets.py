"""The rows of one sheet as label rows, unless a column that is left out could change them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.label_columns import Cells, Columns, heading
from endosift.io.label_paths import relocate_files
from endosift.io.label_row import (
    LabelRow,
    fold_text,
    is_blank,
    parse_label,
    parse_path,
    parse_row,
)
from endosift.io.sheets import Sheet

_HINTS_AT_RANGE = re.compile(
    "frame|time|start|stop|begin|end$|^end|from|until|first|last|sec$|^pos|slice|page|range|index"
)
# Headings of numbers that say nothing about which frames a row labels, and of those that probably
# do not: `lesion` is one, but `lesion_start` is not.
_HARMLESS = re.compile(
    "^(note|comment|remark|n(um|umber)?(of)?frames|total)|(count|rate|date)$|^date|year"
)
_CLINICAL = re.compile(
    "^(age|width|height|fps|fold)|month|day|visit|weight|bmi|sex|gender|size|score|confidence|"
    "certainty|probability|grade|biopsy|lesion|site|probe|patient|subject|class|label|quality|[cm]m$"
)
_ROW_NUMBERS = re.compile(r"unnamed0|x|n|no|nr|id|row|index|number|case|\w+id")
_LENGTHS = re.compile("duration|length")
_SELECTS_ROWS = re.compile("(in|ex)cluded?|use|keep|skip|ignored?|deleted?|removed?|valid")
_NUMBER = re.compile(r"\d{1,30}(?:\.\d+)?")
_ONLY_NUMBERS = re.compile(r"(?:[\d\W]|\b(?:frames?|f|to|and)(?![a-z])|(?<![a-z])m?s\b)+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d\d")
_MOST_COLUMNS_SHOWN = 50

Numbers = list[list[float]]


class Unreadable(NamedTuple):
    """A row that cannot be used, with its label if it has one."""

    label: str | None
    problem: str


def sheet_rows(
    sheet: Sheet,
    name: str,
    folder: Path,
    length_of: Callable[[Path], int | None],
    warnings: list[str],
) -> list[LabelRow | Unreadable]:
    """Return each labelled row, or what is wrong with it.

    Paths are relative to `folder`. `length_of` gives a recording's number of frames, if known.
    """
    columns = Columns(sheet.header, name)
    table, unreadable = _by_origin(sheet, columns, name, warnings)
    paths = (folder / parse_path(row[columns.positions["path"]]) for row in table.values())
    columns.settle(list(table.values()), lambda: all(length_of(path) == 1 for path in paths))
    columns.check_spelling()
    rows = []
    for origin, row in table.items():
        for cells in columns.read(row):
            try:
                rows.append(parse_row(_with_folder(cells, folder), folder, origin))
            except ValueError as error:
                unreadable.append(Unreadable(parse_label(cells["label"]), f"{origin}: {error}."))
    rows = relocate_files(rows, folder, warnings)
    open_ended = [(row, table[row.origin]) for row in rows if _is_open_ended(row)]
    unused = [n for n in columns.unused if any(row[n].strip() for row in table.values())]
    _refuse_hidden_ranges(columns, unused, open_ended, length_of)
    _refuse_selection(columns, unused, name)
    warnings += _column_warnings(columns, unused, name)
    return [*rows, *unreadable]


def _by_origin(
    sheet: Sheet, columns: Columns, name: str, warnings: list[str]
) -> tuple[dict[str, list[str]], list[Unreadable]]:
    """Return the rows that have a label, padded to the header's width, and those that are wider."""
    places, width = [columns.positions["path"], columns.positions["label"]], len(sheet.header)
    repeated_header = [fold_text(sheet.header[at]) for at in places]
    table, too_wide, unlabelled = {}, [], []
    for number, row in sheet.rows:
        origin, row = f"{name} row {number}", row + [""] * (width - len(row))
        path, label = (fold_text(row[at]) for at in places)
        if [path, label] == repeated_header:
            continue
        if any(cell.strip() for cell in row[width:]):
            advice = "has more cells than the header; quote text that holds the separator"
            too_wide.append(Unreadable(None, f"{origin}: {advice}."))
        elif parse_label(label):
            table[origin] = row
        elif path:
            unlabelled.append(number)
    if unlabelled:
        count = counted(len(unlabelled), "row")
        warnings.append(f"{name}: {count} left out for lack of a label, from row {unlabelled[0]}.")
    return table, too_wide


def _with_folder(cells: Cells, folder: Path) -> Cells:
    """Join a path that is split over two columns, if that is where the file lies."""
    path = cells["path"].strip()
    for start, end in ((path, cells.get("file", "")), (cells.get("folder", ""), path)):
        joined = f"{start.strip()}/{end.strip()}"
        if start.strip() and end.strip() and os.path.lexists(folder / parse_path(joined)):
            return cells | {"path": joined}
    return cells


def _is_open_ended(row: LabelRow) -> bool:
    ends = ((row.first_frame, row.start_time), (row.last_frame, row.end_time))
    return (None, None) in ends


def _column_warnings(columns: Columns, unused: list[int], table: str) -> Iterator[str]:
    if unused:
        names = ", ".join(map(columns.name, unused[:_MOST_COLUMNS_SHOWN]))
        yield f"{table}: {counted(len(unused), 'column')} not used: {names}."
    for column in columns.ranges:
        if column.side == "both" and column.unit != "frame":
            name = columns.name(column.position)
            yield f"{table}: column {name} is read as times within each recording, not of day."


def _refuse_selection(columns: Columns, unused: list[int], table: str) -> None:
    for position in unused:
        if _SELECTS_ROWS.fullmatch(heading(columns.header[position])):
            raise InputError(
                f"{table}: column {columns.name(position)} seems to choose rows, but is not read. "
                "Label the rows to leave out 'unsure', and begin its heading with 'note'."
            )


def _refuse_hidden_ranges(
    columns: Columns,
    unused: list[int],
    rows: Sequence[tuple[LabelRow, list[str]]],
    length_of: Callable[[Path], int | None],
) -> None:
    """Stop at a column that is left out, but could say which frames these rows label."""
    names = {n: name for n in unused if _is_suspect(name := heading(columns.header[n]))}
    suspects = [n for n in names if any(_numbers([row[n] for _, row in rows], names[n]))]
    rows = [(parsed, row) for parsed, row in rows if suspects and length_of(parsed.path) != 1]
    parsed = [each for each, _ in rows]
    found = {n: _numbers([row[n] for _, row in rows], names[n]) for n in suspects}
    numbers = {n: values for n, values in found.items() if any(values)}
    named = [n for n in numbers if not _numbers_rows(names[n], n, numbers[n])]
    hidden = [
        [first, last]
        for first, last in pairwise(named)
        if last == first + 1
        and all(a <= b for a, b in zip(numbers[first], numbers[last], strict=True) if b)
    ]
    hidden += [[n] for n in numbers if _varies_within_recordings(numbers[n], parsed)]
    hidden += [[n] for n in named if _could_be_range(names[n], numbers[n], parsed, length_of)]
    if hidden:
        raise columns.misunderstood(
            hidden[0],
            "is not understood, but could be a range of frames, without which a label covers its "
            "whole recording",
            "first_frame, last_frame, frame, start_time or end_time",
        )


def _is_suspect(name: str) -> bool:
    is_clinical = _CLINICAL.search(name) and not _HINTS_AT_RANGE.search(name)
    return not (is_clinical or _HARMLESS.search(name))


def _numbers_rows(name: str, position: int, numbers: Numbers) -> bool:
    """Whether a column only counts the rows. pandas and R write theirs first, with no heading."""
    counts = len(numbers) > 2 and numbers == [[n + 1] for n in range(len(numbers))]
    is_plain_count = counts and not _HINTS_AT_RANGE.search(name)
    return is_plain_count or bool(_ROW_NUMBERS.fullmatch(name)) or (position, name) == (0, "")


def _numbers(cells: list[str], name: str) -> Numbers:
    """The numbers in each cell, a clock time as its parts; none if the column is mostly text."""
    allows_words = _HINTS_AT_RANGE.search(name)
    numbers = [
        [float(part) for part in _NUMBER.findall(text)]
        if (allows_words or _ONLY_NUMBERS.fullmatch(text)) and not _DATE.search(text)
        else []
        for text in map(fold_text, cells)
    ]
    n_filled = sum(not is_blank(cell) for cell in cells)
    return numbers if 2 * sum(map(bool, numbers)) >= n_filled else [[] for _ in cells]


def _varies_within_recordings(numbers: Numbers, rows: Sequence[LabelRow]) -> bool:
    seen = defaultdict(set)
    for values, row in zip(numbers, rows, strict=True):
        seen[row.path, row.annotator, row.first_frame, row.start_time].add(tuple(values))
    return any(len(values) > 1 for values in seen.values())


def _could_be_range(
    name: str,
    numbers: Numbers,
    rows: Sequence[LabelRow],
    length_of: Callable[[Path], int | None],
) -> bool:
    filled = [(values, row) for values, row in zip(numbers, rows, strict=True) if values]
    has_one_end = any(r.first_frame or r.last_frame or r.is_timed for _, r in filled)
    if has_one_end or _HINTS_AT_RANGE.search(name):
        return True
    are_spans = any(len(values) > 1 for values, _ in filled)
    rises = all(earlier < later for (earlier, _), (later, _) in pairwise(filled))
    fits = (values[0] <= (length_of(row.path) or values[0]) for values, row in filled)
    return (are_spans or rises) and not _LENGTHS.search(name) and all(fits)
