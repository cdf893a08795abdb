"""The rows of one sheet as label rows, unless a column that is left out could change them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

from endosift._wording import counted
from endosift.io.label_columns import Cells, Columns, heading, range_ends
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

# Headings of numbers that say nothing about which frames a row labels.
_HARMLESS = re.compile(
    r"^(note|comment|remark|age|n(um|umber)?(of)?frames|total|width|height|fps|framerate|fold)|"
    "year|month|day|visit|date|weight|bmi|sex|gender|size|count|score|confidence|certainty|"
    "probability|grade|biopsy|lesion|site|probe|patient|subject|class|label|quality|[cm]m$"
)
_ROW_NUMBERS = re.compile(r"unnamed0|x|n|no|nr|id|row|index|number|case|\w+id")
_HINTS_AT_RANGE = re.compile(
    "frame|time|start|stop|begin|end$|^end|from|until|first|last|sec|pos|slice|page|range|index"
)
_LENGTHS = re.compile("duration|length")
_MOST_COLUMNS_COMPARED = 50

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
    columns.check_spelling()
    table, unreadable = _by_origin(sheet, columns, name, warnings)
    paths = (folder / parse_path(row[columns.positions["path"]]) for row in table.values())
    # The frame number beside a still says where it was taken from, and is no range.
    if columns.ranges and all(length_of(path) == 1 for path in paths):
        columns.ranges = []
    columns.settle(list(table.values()))
    rows = []
    for origin, row in table.items():
        for cells in columns.read(row):
            try:
                rows.append(parse_row(_with_folder(cells, folder), folder, origin))
            except ValueError as error:
                unreadable.append(Unreadable(parse_label(cells["label"]), f"{origin}: {error}."))
    rows = relocate_files(rows, folder, warnings)
    open_ended = [(row, table[row.origin]) for row in rows if _is_open_ended(row)]
    _refuse_hidden_ranges(columns, open_ended, length_of)
    if unused := [n for n in columns.unused if any(row[n].strip() for row in table.values())]:
        names = ", ".join(map(columns.name, unused[:_MOST_COLUMNS_COMPARED]))
        warnings.append(f"{name}: {counted(len(unused), 'column')} not used: {names}.")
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


def _refuse_hidden_ranges(
    columns: Columns,
    rows: Sequence[tuple[LabelRow, list[str]]],
    length_of: Callable[[Path], int | None],
) -> None:
    """Stop at a column that is left out, but could say which frames these rows label."""
    suspects = [n for n in columns.unused if not _HARMLESS.search(heading(columns.header[n]))]
    suspects = [n for n in suspects if any(range_ends(fold_text(row[n])) for _, row in rows)]
    rows = [(parsed, row) for parsed, row in rows if suspects and length_of(parsed.path) != 1]
    parsed = [each for each, _ in rows]
    found = {n: _numbers([row[n] for _, row in rows]) for n in suspects[:_MOST_COLUMNS_COMPARED]}
    numbers = {n: values for n, values in found.items() if any(values)}
    named = {n for n in numbers if not _numbers_rows(heading(columns.header[n]), n)}
    hidden = [
        [first, last]
        for first, last in combinations(sorted(named), 2)
        if all(a <= b for a, b in zip(numbers[first], numbers[last], strict=True) if b)
    ]
    hidden += [[n] for n in numbers if _varies_within_recordings(numbers[n], parsed)]
    hidden += [
        [n]
        for n in sorted(named)
        if any(":" in row[n] for _, row in rows)
        or _could_be_range(heading(columns.header[n]), numbers[n], parsed, length_of)
    ]
    if hidden:
        raise columns.misunderstood(
            hidden[0],
            "is not understood, but could be a range of frames, without which a label covers its "
            "whole recording",
            "first_frame, last_frame, frame, start_time or end_time",
        )


def _numbers_rows(name: str, position: int) -> bool:
    """pandas and R write their index first, without a heading."""
    return bool(_ROW_NUMBERS.fullmatch(name)) or (position, name) == (0, "")


def _numbers(cells: list[str]) -> Numbers:
    """The numbers in each cell; none at all for a column that is mostly text."""
    numbers = [range_ends(fold_text(cell)) or [] for cell in cells]
    n_filled = sum(not is_blank(cell) for cell in cells)
    return numbers if 2 * sum(map(bool, numbers)) >= n_filled else []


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
    if has_one_end or _HINTS_AT_RANGE.search(name) or any(len(v) > 1 for v, _ in filled):
        return True
    rises = all(earlier < later for (earlier, _), (later, _) in pairwise(filled))
    fits = (values[0] <= (length_of(row.path) or values[0]) for values, row in filled)
    return rises and not _LENGTHS.search(name) and all(fits)
