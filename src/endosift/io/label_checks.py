"""What can be wrong with label rows taken together, or with the files that they name."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from endosift.errors import InputError
from endosift.io.files import files_digest
from endosift.io.label_row import UNSURE, LabelRow, fold_text
from endosift.io.recording import Recording

Problem = tuple[LabelRow, str]
Opener = Callable[[Path], Recording]

_MOST_OPEN_RANGES = 16


def locate_files(rows: list[LabelRow]) -> list[LabelRow]:
    """Return the rows with their paths spelt as on disk: tables from Windows ignore case."""

    @cache
    def children(folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        if os.access(folder, os.R_OK | os.X_OK) and folder.is_dir():
            for child in folder.iterdir():
                found[fold_text(child.name)].append(child)
        return found

    @cache
    def locate(path: Path) -> Path:
        if _exists(path):
            return path
        found = Path(path.anchor)
        for part in path.parts[1:]:
            matches = [found / part] if _exists(found / part) else children(found)[fold_text(part)]
            if len(matches) != 1:
                return path
            found = matches[0]
        return found

    return [
        row if locate(row.path) == row.path else replace(row, path=locate(row.path)) for row in rows
    ]


def file_problems(rows: list[LabelRow], opener: Opener) -> Iterator[Problem]:
    """Yield the rows whose file is missing, is another recording, or lacks their frames."""
    exists, length, is_labelled = cache(_exists), cache(_length), identity_check()
    for row in rows:
        furthest = row.last_frame if row.last_frame is not None else row.first_frame
        if not exists(row.path):
            yield row, _missing(row)
        elif not is_labelled(row, row.path):
            yield row, another_recording(row.path)
        elif furthest is not None:
            count = length(row.path, opener)
            if isinstance(count, str):
                yield row, count
            elif furthest >= count:
                valid = f"{row.path.name} has frames 0 to {count - 1}"
                yield row, f"frame {furthest} is out of range: {valid}"


def identity_check() -> Callable[[LabelRow, Path], bool]:
    """Return a test of whether a file can be the one that a row labels; it reads each once.

    Only frame numbers of a file are held to the digest. A folder may gain and lose images.
    """
    digest_of = cache(lambda path: files_digest([path]))

    def is_labelled(row: LabelRow, path: Path) -> bool:
        if row.input_digest is None or row.first_frame is None or not path.is_file():
            return True
        return digest_of(path) == row.input_digest

    return is_labelled


def another_recording(path: Path) -> str:
    """The problem of a row that fails `identity_check`."""
    return (
        f"{path} is not the recording that was labelled; write the right path, or empty "
        "input_digest to use this one"
    )


def conflicts(rows: list[LabelRow]) -> Iterator[Problem]:
    """Yield the rows that give a frame a second patient, or a second label by one annotator."""
    by_annotator, by_path = defaultdict(list), defaultdict(list)
    for row in rows:
        if row.label != UNSURE:
            by_annotator[row.path, row.annotator].append(row)
        if row.patient is not None:
            by_path[row.path].append(row)
    for group in by_annotator.values():
        yield from _disagreements(group, "label")
    for group in by_path.values():
        yield from _disagreements(group, "patient")


def _missing(row: LabelRow) -> str:
    if row.input_digest is None:
        return f"{row.path} does not exist (paths are relative to the table)"
    return (
        f"{row.path} does not exist; run `endosift analyze` on the recording on this computer, "
        "save the table beside it, or write its full path"
    )


def _disagreements(rows: list[LabelRow], column: str) -> Iterator[Problem]:
    furthest: dict[str, LabelRow] = {}
    for row in sorted(rows, key=_start):
        value = getattr(row, column)
        furthest = {key: other for key, other in furthest.items() if _end(other) >= _start(row)}
        if rival := next((other for key, other in furthest.items() if key != value), None):
            yield (
                row,
                f"{column} {value!r} conflicts with {getattr(rival, column)!r} in {rival.origin}, "
                f"from frame {_start(row)} of {row.path.name}",
            )
        if value in furthest or len(furthest) < _MOST_OPEN_RANGES:
            furthest[value] = max(furthest.get(value, row), row, key=_end)


def _start(row: LabelRow) -> int:
    return row.first_frame or 0


def _end(row: LabelRow) -> float:
    return math.inf if row.last_frame is None else row.last_frame


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises for a name that is too long)


def _length(path: Path, opener: Opener) -> int | str:
    """Return the number of frames, or why it cannot be known."""
    try:
        with opener(path) as recording:
            return recording.count()
    except InputError as error:
        return str(error).rstrip(".")
