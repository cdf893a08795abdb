"""Finding the file that a label row names, in tables that were written on other computers."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from endosift._wording import counted
from endosift.io.addresses import on_disk
from endosift.io.label_row import LabelRow, fold_text, parse_path

Parts = tuple[str, ...]


def exists(path: Path) -> bool:
    """Whether there is something at a path or an address, which may be too long to be one."""
    # Path.exists raises for a name that is too long.
    return os.path.exists(path) or os.path.exists(on_disk(path))  # noqa: PTH110


def locate_files(rows: list[LabelRow]) -> list[LabelRow]:
    """Return the rows with their paths spelt as on disk: tables from Windows ignore case."""
    locate = _locator()
    return [
        row if locate(row.path) == row.path else replace(row, path=locate(row.path)) for row in rows
    ]


def relocate_files(rows: list[LabelRow], folder: Path, warnings: list[str]) -> list[LabelRow]:
    """Return a table's rows, with each missing file replaced by its like below `folder`.

    That is where the files are once a study's folder has been copied, table and all.
    """
    locate, tails, moved = _locator(), Tails(rows), dict[str, Path]()

    @cache
    def relocate(path: Path, written: str) -> Path:
        if exists(locate(path)):
            return locate(path)
        parts = PurePosixPath(parse_path(written)).parts
        for place in (locate(folder.joinpath(*parts[start:])) for start in range(1, len(parts))):
            if exists(place) and tails.shared(written, place):
                return moved.setdefault(written, place)
        return path

    rows = [
        row if (path := relocate(row.path, row.written)) == row.path else replace(row, path=path)
        for row in rows
    ]
    for written, place in list(moved.items())[:1]:
        warnings.append(
            f"The files of {counted(len(moved), 'path')} were found in the table's own folder, "
            f"such as {place.relative_to(folder)} for {written}."
        )
    return rows


class Tails:
    """Compares the paths in some rows with paths on this computer, from their ends.

    Two paths to one file differ at the top, where its study was put. A difference further down,
    as between ``p1/clip.mpg`` and ``p2/clip.mpg``, means another file.
    """

    def __init__(self, rows: Iterable[LabelRow]) -> None:
        self._rows = rows
        self._folders: set[Parts] | None = None

    def shared(self, written: str, path: Path) -> int:
        """Return how many names the two share at their ends; 0 if they are of different files."""
        theirs, ours = _parts(written), _parts(path.as_posix())
        pairs = zip(reversed(theirs), reversed(ours), strict=False)
        count = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(theirs), len(ours)))
        if count in (len(theirs), len(ours)):
            return count
        return count if count > 1 and not self._are_rivals(theirs, ours, path, count) else 0

    @staticmethod
    def agree(written: str, other: str) -> bool:
        """Whether two written paths can be of one file: the shorter is the longer one's tail."""
        shorter, longer = sorted((_parts(written), _parts(other)), key=len)
        return longer[len(longer) - len(shorter) :] == shorter

    def _are_rivals(self, theirs: Parts, ours: Parts, path: Path, count: int) -> bool:
        """Whether the folders at which two paths part are two of a kind, as patients are."""
        their_name, our_name = theirs[-count - 1], ours[-count - 1]
        if self._folders is None:
            written = {_parts(row.written) for row in self._rows}
            self._folders = {parts[:n] for parts in written for n in range(len(parts))}
        return (
            re.sub(r"\d+", "0", their_name) == re.sub(r"\d+", "0", our_name)
            or (*theirs[: -count - 1], our_name) in self._folders
            or exists(_locator()(path.parents[count].joinpath(their_name, *theirs[-count:])))
        )


def _parts(written: str) -> Parts:
    names: Sequence[str] = PurePosixPath(parse_path(written)).parts
    return tuple(fold_text(n) for n in names if not re.fullmatch(r"/+|\.\.|~|[A-Za-z]:|file:", n))


def _locator() -> Callable[[Path], Path]:
    @cache
    def children(folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        if os.access(folder, os.R_OK | os.X_OK) and folder.is_dir():
            for child in folder.iterdir():
                found[fold_text(child.name)].append(child)
        return found

    @cache
    def locate(path: Path) -> Path:
        if exists(path):
            return path
        found = Path(path.anchor)
        for part in path.parts[1:]:
            matches = [found / part] if exists(found / part) else children(found)[fold_text(part)]
            if len(matches) != 1:
                return path
            found = matches[0]
        return found

    return locate
