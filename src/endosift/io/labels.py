"""Label tables: CSV, TSV, xlsx, data frames, or folders laid out as class/patient/file."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.discovery import walk_folders
from endosift.io.files import in_natural_order, list_folder, reading
from endosift.io.hints import listed
from endosift.io.label_checks import (
    Opener,
    Problem,
    checked_against_files,
    conflicts,
    listing,
    rough_length,
)
from endosift.io.label_columns import is_header
from endosift.io.label_names import doubtful_labels, one_spelling, standard_labels, with_patients
from endosift.io.label_row import MINUS, UNSURE, LabelRow, parse_label, parse_name
from endosift.io.label_sheets import Unreadable, sheet_rows
from endosift.io.readers import list_recordings, open_recording
from endosift.io.sheets import frame_sheet, read_sheets

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["UNSURE", "LabelRow", "LabelRows", "LabelTables", "read_labels", "table_paths"]

#: A table's path, a folder laid out as class/patient/file, a data frame, or several of these.
LabelTables: TypeAlias = "str | os.PathLike[str] | DataFrame | Iterable[LabelTables]"

_MOST_WARNINGS = 20


class LabelRows(list[LabelRow]):
    """The rows of label tables. `warnings` name what was left out, or read in a way to check."""

    def __init__(self, rows: Iterable[LabelRow] = (), warnings: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.warnings = list(warnings)


def read_labels(
    *tables: LabelTables,
    patient_from: str | int | None = None,
    classes: Sequence[str] = (),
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
    classes : sequence of str
        The classes of a model, whose spelling the labels take.
    check_files : bool
        Whether each path must exist and have the frames that its rows name. Only then are times
        turned into frames.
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
        Listing every unusable row, missing file, conflict and frame out of range; or naming a
        column that is not understood and could change which frames are labelled.
    """
    warnings: list[str] = []
    sources = list(_flattened(tables))
    entries = [entry for table in sources for entry in _entries(table, opener, warnings)]
    entries = _without_blank_dashes(entries, classes, warnings)
    if not entries:
        names = ", ".join(map(str, table_paths(sources))) or "The label table"
        raise InputError(f"{names}: holds no labels. Give each row a path and a label.")
    rows = standard_labels([entry for entry in entries if isinstance(entry, LabelRow)], warnings)
    rows = [row for row in rows if keep_unsure or row.label != UNSURE]
    if patient_from is not None:
        rows = with_patients(rows, patient_from, opener, warnings)
    rows = one_spelling(rows, classes, warnings)
    problems: list[Problem] = list(doubtful_labels(rows))
    if check_files:
        rows = checked_against_files(rows, opener, problems, warnings)
    unreadable = [entry.problem for entry in entries if isinstance(entry, Unreadable)]
    if (problems := [*problems, *conflicts(rows)]) or unreadable:
        raise InputError(listing([*unreadable, *problems]))
    return LabelRows(_without_duplicates(_share_patients(rows)), abridged(warnings))


def table_paths(tables: LabelTables) -> list[Path]:
    """Return the files and folders among `tables`, which an output must not replace."""
    return [table for table in _flattened(tables) if isinstance(table, Path)]


def abridged(warnings: Sequence[str]) -> list[str]:
    """Return as many warnings as a person will read, and a count of the rest."""
    more = len(warnings) - _MOST_WARNINGS
    rest = [f"The labels gave {counted(more, 'more warning')}."] if more > 0 else []
    return [*warnings[:_MOST_WARNINGS], *rest]


def _flattened(tables: LabelTables) -> Iterator["Path | DataFrame"]:
    if isinstance(tables, (str, os.PathLike)):
        yield Path(tables)
    elif hasattr(tables, "itertuples"):
        yield tables
    elif isinstance(tables, Iterable) and not isinstance(tables, (dict, bytes)):
        for table in tables:
            yield from _flattened(table)
    else:
        kind = type(tables).__name__
        raise InputError(f"Labels cannot be a {kind}. Give a table's path or a pandas data frame.")


def _entries(
    table: "Path | DataFrame", opener: Opener, warnings: list[str]
) -> list[LabelRow | Unreadable]:
    """Return each labelled row, or what is wrong with it."""
    read = partial(sheet_rows, length_of=cache(partial(rough_length, opener=opener)))
    if not isinstance(table, Path):
        sheet = frame_sheet(table)
        if not is_header(sheet.header):
            raise InputError("The data frame needs the columns 'path' and 'label'.")
        return read(sheet, "data frame", Path.cwd(), warnings=warnings)
    with reading(table, "label table"):
        if table.is_dir():
            return list(_folder_rows(table, warnings))
        sheets = read_sheets(table, is_header, warnings.append)
        if not sheets:
            raise InputError(
                f"{table}: has no header with the columns 'path' and 'label'. Add one, in a CSV, "
                "TSV or xlsx file."
            )
        entries = []
        for sheet in sheets:
            name = table.name if len(sheets) == 1 else f"{table.name} sheet {sheet.name!r}"
            entries += read(sheet, name, table.parent.resolve(), warnings=warnings)
        return entries


def _folder_rows(top: Path, warnings: list[str]) -> Iterator[LabelRow]:
    top = Path(os.path.abspath(top))  # noqa: PTH100 (resolving would rename linked folders)
    for folder in walk_folders(top):
        class_name, patient_name, *_ = *folder.relative_to(top).parts, "", ""
        if label := parse_label(class_name):
            found = list_recordings(list_folder(folder), stills=True)
            if others := [path.name for path in (*found.strays, *found.without_pictures)]:
                warnings.append(
                    f"{folder.name}: left out, as masks or not pictures: {listed(others)}."
                )
            for path in in_natural_order(chain(found.addresses, *found.runs.values())):
                written = path.relative_to(top).as_posix()
                origin = f"{top.name}/{written}"
                yield LabelRow(
                    path, label, parse_name(patient_name), origin=origin, written=written
                )


def _without_blank_dashes(
    entries: list[LabelRow | Unreadable], classes: Sequence[str], warnings: list[str]
) -> list[LabelRow | Unreadable]:
    """A dash is a class where another is a plus; elsewhere it is how people leave a cell empty."""
    labels = {entry.label or "" for entry in entries}
    if MINUS not in labels or any(label.startswith(("+", "±")) for label in (*labels, *classes)):
        return entries
    kept = [entry for entry in entries if entry.label != MINUS]
    warnings.append(f"{counted(len(entries) - len(kept), 'row')} left out, labelled only '-'.")
    return kept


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
