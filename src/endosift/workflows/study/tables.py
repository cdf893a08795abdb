"""A study's tables, which the app and a spreadsheet may both edit."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from endosift.errors import InputError
from endosift.io.label_columns import Columns
from endosift.io.sheets import Sheet, read_sheets
from endosift.io.tables import unescape, write_table

Row = dict[str, str]
Stamp = tuple[int, int, int] | None


class NotSavedError(InputError):
    """A study's file cannot be read or written just now. The same change may succeed later."""


def stamp(path: Path) -> Stamp:
    """Return what changes with every write to a file; None if there is no such file."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


@contextmanager
def saving() -> Iterator[None]:
    """Mark a failure as one of the study's files, and not of the change that was asked for."""
    try:
        yield
    except InputError as error:
        raise NotSavedError(str(error)) from None


class StudyTable:
    """A CSV file as rows of text. Columns that a person has added are kept.

    Parameters
    ----------
    path : Path
    columns : sequence of str
        Those that every row has. The path, the label and the patient come first, and are written
        even while they are empty.
    """

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self._columns, self.label_column = path, columns, columns[1]
        self._read: tuple[Stamp, list[str], list[Row]] = (None, [], [])

    def rows(self) -> list[Row]:
        """Return the rows. It is the same list for as long as the file is unchanged."""
        if (now := stamp(self.path)) != self._read[0]:
            with saving():
                self._read = (now, *self._parse()) if now and now[2] else (now, [], [])
        return self._read[2]

    def write(self, rows: list[Row]) -> None:
        """Replace the table's rows."""
        header = self._header(rows)
        with saving():
            write_table(self.path, header, rows)
        self._read = stamp(self.path), header, rows

    @contextmanager
    def copy(self, rows: list[Row]) -> Iterator[Path]:
        """Yield a table of some of the rows. It lies beside this one, so that its paths hold."""
        path = self.path.with_name(f".{self.path.stem}-in-use-{os.urandom(3).hex()}.csv")
        try:
            write_table(path, self._header(rows), rows)
            yield path
        finally:
            path.unlink(missing_ok=True)

    def new_row(self, **cells: str) -> Row:
        return dict.fromkeys(self._columns, "") | cells

    def _header(self, rows: list[Row]) -> list[str]:
        names = dict.fromkeys([*self._read[1], *self._columns])
        needed = {*self._read[1], *self._columns[:3]}
        return [name for name in names if name in needed or any(row.get(name) for row in rows)]

    def _parse(self) -> tuple[list[str], list[Row]]:
        required = self._columns[:2]
        sheets = read_sheets(self.path, lambda cells: set(required) <= set(cells))
        header, lines = padded(sheets[0]) if sheets else ([], [])
        if not sheets or other_ranges(header, lines, self.path.name):
            raise InputError(
                f"{self.path}: needs the headings {', '.join(self._columns)}, and no others for "
                "frames or times. Rename them, or move the table away and load it as a spreadsheet."
            )
        return header, [self.new_row() | dict(zip(header, line, strict=True)) for line in lines]


def padded(sheet: Sheet) -> tuple[list[str], list[list[str]]]:
    """Return a sheet's headings, each made distinct, and its filled rows, all of one width."""
    lines = [[unescape(cell) for cell in cells] for _, cells in sheet.rows if any(cells)]
    width, header = max(map(len, [sheet.header, *lines])), list[str]()
    for number, name in enumerate(sheet.header + [""] * (width - len(sheet.header)), 1):
        header.append(unescape(name) if name and name not in header else f"note {number}")
    return header, [line + [""] * (width - len(line)) for line in lines]


def other_ranges(header: list[str], lines: list[list[str]], table: str) -> bool:
    """Whether a table gives frames or times in other columns than first_frame and last_frame."""
    columns = Columns(header, table)
    columns.settle(lines, are_stills=lambda: False)
    return bool(columns.ranges)
