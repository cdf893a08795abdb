"""Label tables: CSV, TSV, xlsx, or folders laid out as class/patient/file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from endosift.errors import InputError
from endosift.io.discovery import walk_folders
from endosift.io.files import list_folder, reading
from endosift.io.label_checks import Opener, conflicts, file_problems, locate_files
from endosift.io.label_patients import with_patients
from endosift.io.label_row import UNSURE, LabelRow, fold_text, parse_name, parse_row
from endosift.io.readers import is_recording_file, open_recording
from endosift.io.sheets import Sheet, frame_sheet, read_sheets
from endosift.io.tables import unescape

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["UNSURE", "LabelRow", "LabelRows", "LabelTables", "read_labels", "table_paths"]

#: A table's path, a folder laid out as class/patient/file, a data frame, or several of these.
LabelTables: TypeAlias = "str | os.PathLike[str] | DataFrame | Iterable[LabelTables]"

# Each column's headings, best first, without case, spaces or punctuation.
_HEADINGS = {
    "path": ("path", "filepath", "file", "filename"),
    "label": ("label", "class"),
    "patient": ("patient", "patientid"),
    "first_frame": ("firstframe", "startframe", "frame"),
    "last_frame": ("lastframe", "endframe", "frame"),
    "fold": ("fold",),
    "annotator": ("annotator",),
    "pixel_size": ("pixelsize", "pixelsizeum", "pixelsize\N{GREEK SMALL LETTER MU}m"),
    "input_digest": ("inputdigest",),
}
_MOST_PROBLEMS_SHOWN = 200


class LabelRows(list[LabelRow]):
    """The rows of label tables. `warnings` name what was left out, or read in a way to check."""

    def __init__(self, rows: Iterable[LabelRow] = (), warnings: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.warnings = list(warnings)


def read_labels(
    *tables: LabelTables,
    patient_from: str | int | None = None,
    check_files: bool = True,
    keep_unsure: bool = False,
    opener: Opener = open_recording,
) -> LabelRows:
    """Read label tables, and check them as one.

    Parameters
    ----------
    *tables : path, pandas.DataFrame, or a list of them
        CSV, TSV or xlsx files with the columns ``path`` and ``label``, or folders laid out as
        ``class/patient/file``. A data frame's paths are relative to the current folder.
    patient_from : str or int, optional
        Where the patient stands in each path: a pattern such as ``"im_*_{patient}.png"``, a regular
        expression, or a folder level, with 1 for the folder that holds the file.
    check_files : bool
        Whether each path must exist and have the frames that its rows name.
    keep_unsure : bool
        Whether rows labelled ``unsure`` are returned too. Rows without a label never are.
    opener : callable
        Opens a path as a recording, with whatever the user has said about its width or rate.

    Returns
    -------
    LabelRows
        In the tables' order, with absolute paths, and without exact duplicates.

    Raises
    ------
    InputError
        Listing every unusable row, missing file, conflict and frame out of range.
    """
    entries = [entry for table in _flattened(tables) for entry in _entries(table)]
    rows = [entry for entry in entries if isinstance(entry, LabelRow)]
    if not entries:
        names = ", ".join(map(str, table_paths(tables))) or "The label table"
        raise InputError(f"{names}: holds no labels. Give each row a path and a label.")
    rows = locate_files([row for row in rows if keep_unsure or row.label != UNSURE])
    rows = _one_spelling(rows if patient_from is None else with_patients(rows, patient_from))
    found = [*conflicts(rows), *(file_problems(rows, opener) if check_files else ())]
    problems = [entry for entry in entries if isinstance(entry, str)]
    problems += [f"{row.origin}: {cause}." for row, cause in found]
    if problems:
        raise InputError(_listing(problems))
    return LabelRows(_without_duplicates(_share_patients(rows)))


def table_paths(tables: LabelTables) -> list[Path]:
    """Return the files and folders among `tables`, which an output must not replace."""
    return [table for table in _flattened(tables) if isinstance(table, Path)]


def _flattened(tables: LabelTables) -> Iterator["Path | DataFrame"]:
    if isinstance(tables, (str, os.PathLike)):
        yield Path(tables)
    elif hasattr(tables, "itertuples"):
        yield tables
    else:
        for table in tables:
            yield from _flattened(table)


def _entries(table: "Path | DataFrame") -> Iterator[LabelRow | str]:
    """Yield each labelled row, or what is wrong with it."""
    if not isinstance(table, Path):
        sheet = frame_sheet(table)
        if not _is_header(sheet.header):
            raise InputError("The data frame needs the columns 'path' and 'label'.")
        yield from _sheet_rows(sheet, "data frame", Path.cwd())
        return
    with reading(table, "label table"):
        if table.is_dir():
            yield from _folder_rows(table)
            return
        sheets = read_sheets(table, _is_header)
        if not sheets:
            raise InputError(
                f"{table}: has no header with the columns 'path' and 'label'. Add one, in a CSV, "
                "TSV or xlsx file."
            )
        for sheet in sheets:
            name = table.name if len(sheets) == 1 else f"{table.name} sheet {sheet.name!r}"
            yield from _sheet_rows(sheet, name, table.parent.resolve())


def _folder_rows(top: Path) -> Iterator[LabelRow]:
    top = Path(os.path.abspath(top))  # noqa: PTH100 (resolving would rename linked folders)
    for folder in walk_folders(top):
        names = [parse_name(name) for name in folder.relative_to(top).parts[:2]]
        label, patient = (*names, None, None)[:2]
        if label:
            for path in filter(is_recording_file, list_folder(folder)):
                yield LabelRow(path, label, patient, origin=path.relative_to(top.parent).as_posix())


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", fold_text(cell))


def _is_header(cells: list[str]) -> bool:
    headings = set(map(_heading, cells))
    return all(headings.intersection(_HEADINGS[column]) for column in ("path", "label"))


def _positions(header: list[str], name: str) -> dict[str, int]:
    headings = list(map(_heading, header))
    positions = {}
    for column, accepted in _HEADINGS.items():
        if heading := next((heading for heading in accepted if heading in headings), None):
            if headings.count(heading) > 1:
                raise InputError(f"{name}: has two columns for '{column}'. Rename or delete one.")
            positions[column] = headings.index(heading)
    return positions


def _sheet_rows(sheet: Sheet, name: str, folder: Path) -> Iterator[LabelRow | str]:
    positions = _positions(sheet.header, name)
    repeated_header = [fold_text(sheet.header[positions[key]]) for key in ("path", "label")]
    for number, row in sheet.rows:
        origin = f"{name} row {number}"
        cells = {key: unescape(row[at]) if at < len(row) else "" for key, at in positions.items()}
        if [fold_text(cells["path"]), fold_text(cells["label"])] == repeated_header:
            continue
        if any(cell.strip() for cell in row[len(sheet.header) :]):
            yield f"{origin}: has more cells than the header; quote text that holds the separator."
        elif parse_name(cells["label"]):
            try:
                yield parse_row(cells, folder, origin)
            except ValueError as error:
                yield f"{origin}: {error}."


def _one_spelling(rows: list[LabelRow]) -> list[LabelRow]:
    """Give names that differ only in spaces the spelling that comes first."""
    for column in ("label", "patient", "fold", "annotator"):
        firsts: dict[str, str] = {}
        respelt = {}
        for name in dict.fromkeys(filter(None, (getattr(row, column) for row in rows))):
            key = name.replace(" ", "")
            # Excel turns patient 007 into 7.
            first = firsts.setdefault(key.lstrip("0") if key.isdigit() else key, name)
            if first != name:
                respelt[name] = {column: first}
        changes = (respelt.get(getattr(row, column)) for row in rows)
        rows = [
            replace(row, **change) if change else row  # type: ignore[arg-type]
            for row, change in zip(rows, changes, strict=True)
        ]
    return rows


def _share_patients(rows: list[LabelRow]) -> list[LabelRow]:
    """Fill in the patient of a recording that names one on only some of its rows."""
    patients = defaultdict(set)
    for row in rows:
        if row.patient:
            patients[row.path].add(row.patient)
    return [
        replace(row, patient=min(patients[row.path]))
        if row.patient is None and len(patients.get(row.path, ())) == 1
        else row
        for row in rows
    ]


def _without_duplicates(rows: list[LabelRow]) -> list[LabelRow]:
    firsts: dict[LabelRow, LabelRow] = {}
    for row in rows:
        firsts.setdefault(replace(row, origin="", input_digest=None), row)
    return list(firsts.values())


def _listing(problems: list[str]) -> str:
    from natsort import natsorted

    if len(problems) == 1:
        return f"{problems[0]} Correct the table."
    lines = natsorted(problems, key=lambda line: line.partition(": ")[0])[:_MOST_PROBLEMS_SHOWN]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines)} more.")
    return "\n  ".join([f"The labels have {len(problems)} problems. Correct these rows:", *lines])
