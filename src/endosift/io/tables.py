"""The CSV tables that endosift writes, safe to open in a spreadsheet."""

import codecs
import csv
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from endosift.io.atomic import atomic_file, writing
from endosift.io.files import reading

# Leading apostrophes are matched too, so that escaping can always be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescape(text: str) -> str:
    """Undo `escape`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


class TableWriter:
    """Write a table row by row, straight to `path`: use it within an atomic file or folder.

    None and NaN become empty cells, and booleans ``true`` or ``false``. The table is UTF-8. It has
    a byte-order mark only if it holds more than ASCII, which Excel would otherwise garble.

    Parameters
    ----------
    path : path
    columns : sequence of str
        The keys to take from each row; a missing key gives an empty cell.
    """

    def __init__(self, path: str | Path, columns: Sequence[str]) -> None:
        self.path = Path(path)
        self.columns = list(columns)
        self._is_ascii = True
        with writing(path):
            self._file = self.path.open("w", encoding="utf-8", errors="replace", newline="")
        self._writer = csv.writer(self._file)
        self.write({name: name for name in self.columns})

    def write(self, row: Mapping[str, Any]) -> None:
        """Append one row."""
        cells = [self._cell(row.get(name)) for name in self.columns]
        with writing(self.path):
            self._writer.writerow(cells)

    def close(self) -> None:
        """Finish the table."""
        if self._file.closed:
            return
        with writing(self.path):
            self._file.close()
        if not self._is_ascii:
            with (
                atomic_file(self.path, force=True) as partial,
                self.path.open("rb") as source,
                partial.open("wb") as marked,
            ):
                marked.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, marked)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _cell(self, value: Any) -> object:
        if value is None or type(value) is int:
            return value
        if isinstance(value, (bool, np.bool_)):
            return "true" if value else "false"
        if isinstance(value, (float, np.number)):
            return str(value) if value == value else None
        text = str(value)
        self._is_ascii &= text.isascii()
        return escape(text)


def write_table(
    path: str | Path,
    columns: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    *,
    force: bool = True,
) -> None:
    """Write a whole table atomically, as `TableWriter` would, replacing any earlier one."""
    with atomic_file(path, force=force) as partial, TableWriter(partial, columns) as writer:
        for row in rows:
            writer.write(row)


def read_table(path: str | Path) -> Iterator[dict[str, str]]:
    """Yield the rows of a table that endosift wrote, as text."""
    path = Path(path)
    with reading(path, "endosift table"), path.open(encoding="utf-8-sig", newline="") as file:
        lines = filter(None, csv.reader(file, strict=True))
        columns = [unescape(name) for name in next(lines)]
        for cells in lines:
            yield dict(zip(columns, map(unescape, cells), strict=True))
