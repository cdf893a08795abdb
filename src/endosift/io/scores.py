"""Tables of another classifier's answers, read by the rules for label tables."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from endosift._types import Array
from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.files import reading
from endosift.io.label_checks import Opener, listing, rough_length
from endosift.io.label_columns import Columns, column_positions, heading
from endosift.io.label_names import spelling_key
from endosift.io.label_paths import locate_files
from endosift.io.label_row import LabelRow, fold_text, is_blank, parse_label, parse_path, parse_row
from endosift.io.sheets import Sheet, frame_sheet, read_sheets
from endosift.io.tables import unescape

if TYPE_CHECKING:
    from pandas import DataFrame

_PROBABILITY = re.compile(r"(?:p|prob|proba|probability|score)(?:[_ .:]+(.+)|\((.+)\))")
# Never `label`, under which such a table usually repeats the truth.
_ANSWER = re.compile("tissue|(pred|predicted)(class|label|tissue)?|prediction|ypred")
_WRITTEN_BY_US = {"method", "confidence", "uncertain", "kept"}
_ROUNDING = 0.02


class Score(NamedTuple):
    """One row's answer: the index of its class, and its probabilities, which may all be NaN."""

    row: LabelRow
    predicted: int
    probabilities: Array

    def agrees_with(self, other: "Score") -> bool:
        are_close = np.allclose(self.probabilities, other.probabilities, equal_nan=True)
        return are_close and self.predicted == other.predicted


@dataclass
class ScoreTable:
    """A classifier's answers for the labelled recordings. `warnings` name what was not used."""

    name: str
    warnings: list[str] = field(default_factory=list)
    _by_path: defaultdict[Path, dict[int | None, Score]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def at(self, path: Path, frame: int) -> Score | None:
        """The answer for a frame, or else that for its whole recording."""
        own = self._by_path.get(path, {})
        return own.get(frame, own.get(None))

    def add(self, score: Score) -> Iterator[str]:
        """Note an answer, and yield the problem if its frame has another already."""
        row = score.row
        first = row.first_frame or 0
        for frame in [None] if row.last_frame is None else range(first, row.last_frame + 1):
            other = self._by_path[row.path].setdefault(frame, score)
            if other is not score and not other.agrees_with(score):
                yield (
                    f"{row.origin}: answers otherwise than {other.row.origin} for the same frames "
                    f"of {row.path.name}; a table holds one classifier, and a film needs `frame`."
                )
                return


def read_scores(
    table: "Path | DataFrame", classes: Sequence[str], labels: Sequence[LabelRow], opener: Opener
) -> ScoreTable:
    """Read ``path``, ``frame`` where needed, and ``p_CLASS`` for each class or ``tissue``.

    A path is relative to the table, or is spelt as in `labels`. It may name an image in a labelled
    folder. Rows of other recordings, and rows without an answer, are left out with a warning.

    Raises
    ------
    InputError
        Listing every row that cannot be used, or if no row is of a labelled recording.
    """
    found = ScoreTable(table.name if isinstance(table, Path) else "The data frame of scores")
    folder = table.parent.resolve() if isinstance(table, Path) else Path.cwd()
    problems: list[str] = []
    scores = [
        score
        for sheet in _sheets(table, found.warnings)
        for score in _ScoreSheet(sheet, found.name, classes, found.warnings).read(folder, problems)
    ]
    scores = _of_labelled(_as_shares(scores, found, problems), found, labels, opener, problems)
    problems += [problem for score in scores for problem in found.add(score)]
    if problems:
        raise InputError(listing(problems, "scores"))
    if not scores:
        raise InputError(
            f"{found.name}: has no answer for any labelled recording. Spell its paths as the label "
            f"table does, such as {labels[0].written}, or relative to its own folder."
        )
    return found


def _sheets(table: "Path | DataFrame", warnings: list[str]) -> list[Sheet]:
    if isinstance(table, Path):
        with reading(table, "table of scores"):
            sheets = read_sheets(table, _is_header, warnings.append)
    else:
        sheets = [sheet for sheet in [frame_sheet(table)] if _is_header(sheet.header)]
    if not sheets:
        raise InputError(
            f"{table if isinstance(table, Path) else 'The data frame of scores'}: needs the column "
            "'path', and either 'p_CLASS' for each class or 'tissue'."
        )
    return sheets


def _is_header(cells: list[str]) -> bool:
    answers = (_PROBABILITY.fullmatch(fold_text(c)) or _ANSWER.fullmatch(heading(c)) for c in cells)
    return any(answers) and any("path" in column_positions([cell], "") for cell in cells)


class _ScoreSheet:
    """The columns of one sheet of scores, and the reading of its rows."""

    def __init__(self, sheet: Sheet, name: str, classes: Sequence[str], warnings: list[str]):
        self._sheet, self._name, self._classes, self._warnings = sheet, name, classes, warnings
        self._columns = Columns(sheet.header, name)
        self._index_of = {spelling_key(each): n for n, each in enumerate(classes)}
        headings = map(heading, sheet.header)
        self._answers = [n for n, text in enumerate(headings) if _ANSWER.fullmatch(text)][-1:]
        self._probabilities = self._probability_columns()

    def read(self, folder: Path, problems: list[str]) -> Iterator[Score]:
        """Yield the rows that have an answer; `problems` gains those that cannot be read."""
        header = self._sheet.header
        rows = {n: row + [""] * (len(header) - len(row)) for n, row in self._sheet.rows}
        answered = [*self._answers, *self._probabilities.values()]
        rows = {
            n: row
            for n, row in rows.items()
            if row != header and any(not is_blank(row[at]) for at in answered)
        }
        self._columns.settle(list(rows.values()), are_stills=lambda: False)
        self._warn_of_unused(answered)
        for number, row in rows.items():
            origin = f"{self._name} row {number}"
            try:
                yield from self._scores(row, folder, origin)
            except ValueError as error:
                problems.append(f"{origin}: {error}.")

    def _warn_of_unused(self, used: Sequence[int]) -> None:
        header, unused = self._sheet.header, [n for n in self._columns.unused if n not in used]
        if unused := [n for n in unused if heading(header[n]) not in {"", *_WRITTEN_BY_US}]:
            names = ", ".join(map(self._columns.name, unused[:20]))
            self._warnings.append(
                f"{self._name}: {counted(len(unused), 'column')} not used: {names}."
            )

    def _scores(self, row: list[str], folder: Path, origin: str) -> Iterator[Score]:
        if any(cell.strip() for cell in row[len(self._sheet.header) :]):
            raise ValueError("has more cells than the header; quote text that holds the separator")
        probabilities = np.full(len(self._classes), np.nan)
        for label, at in self._probabilities.items():
            probabilities[label] = _number(row[at])
        answers = [unescape(row[at]) for at in self._answers if not is_blank(row[at])]
        predicted = self._index(answers[0]) if answers else -1
        for cells in self._columns.read(row):
            place = {
                key: cells[key] for key in ("path", "first_frame", "last_frame") if key in cells
            }
            if "start_time" in cells and "first_frame" not in cells:
                raise ValueError("gives a time, and scores need a column 'frame'")
            yield Score(parse_row(place | {"label": "-"}, folder, origin), predicted, probabilities)

    def _probability_columns(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for at, cell in enumerate(self._sheet.header):
            if match := _PROBABILITY.fullmatch(fold_text(cell)):
                try:
                    label = self._index(match[1] or match[2])
                except ValueError as error:
                    raise InputError(f"{self._name}: in column {cell!r}, {error}.") from None
                if found.setdefault(label, at) != at:
                    raise InputError(f"{self._name}: has two columns for '{self._classes[label]}'.")
        if 0 < len(found) < len(self._classes) - 1:
            missing = [f"p_{name}" for n, name in enumerate(self._classes) if n not in found]
            raise InputError(f"{self._name}: lacks the columns {', '.join(missing)}.")
        return found

    def _index(self, text: str) -> int:
        index = self._index_of.get(spelling_key(parse_label(text) or ""))
        if index is None:
            raise ValueError(f"{text[:40]!r} is not one of the classes {', '.join(self._classes)}")
        return index


def _number(cell: str) -> float:
    text = fold_text(cell).replace(",", ".")
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = np.nan
    if not 0 <= number <= 100:
        raise ValueError(f"{cell[:30]!r} is not a probability from 0 to 1")
    return number


def _as_shares(scores: list[Score], table: ScoreTable, problems: list[str]) -> list[Score]:
    """Give each row probabilities that sum to 1, and the likeliest class if it names none."""
    values = np.array([score.probabilities for score in scores])
    if np.isnan(values).all():
        return scores
    if np.allclose(values.sum(axis=1), 100, rtol=_ROUNDING):
        values /= 100
    unstated = (1 - np.nansum(values, axis=1, keepdims=True)).clip(0)
    values = np.where(np.isnan(values), unstated, values)
    sums = values.sum(axis=1)
    for n in np.flatnonzero((values > 1 + _ROUNDING).any(axis=1) | (sums == 0)):
        problems.append(f"{scores[n].row.origin}: needs probabilities from 0 to 1, not all 0.")
    if not np.allclose(sums, 1, atol=_ROUNDING):
        table.warnings.append(f"{table.name}: probabilities were scaled to sum to 1 in each row.")
    values /= np.where(sums > 0, sums, 1)[:, None]
    return [
        Score(row, predicted if predicted >= 0 else int(own.argmax()), own)
        for (row, predicted, _), own in zip(scores, values, strict=True)
    ]


def _of_labelled(
    scores: list[Score],
    table: ScoreTable,
    labels: Sequence[LabelRow],
    opener: Opener,
    problems: list[str],
) -> list[Score]:
    """The scores of labelled recordings, with those recordings' own paths and frames."""
    finder = _Finder(labels, opener)
    found, strangers = [], []
    for score, row in zip(scores, locate_files([each.row for each in scores]), strict=True):
        try:
            if own := finder.find(row):
                found.append(score._replace(row=own))
            else:
                strangers.append(row)
        except ValueError as error:
            problems.append(f"{row.origin}: {error}.")
    if strangers:
        table.warnings.append(
            f"{table.name}: {counted(len(strangers), 'row')} of recordings without labels not "
            f"used, such as {strangers[0].written}."
        )
    return found


class _Finder:
    """Finds the labelled recording that a row of scores names."""

    def __init__(self, labels: Sequence[LabelRow], opener: Opener) -> None:
        self._opener = opener
        self._paths = {path.resolve() for path in {row.path for row in labels}}
        self._by_spelling = defaultdict(set)
        for written, path in {(row.written, row.path) for row in labels}:
            self._by_spelling[_spelling(written)].add(path.resolve())
        self._images, self._count = cache(self._images_of), cache(self._count_of)
        self._length = cache(partial(rough_length, opener=opener))

    def find(self, row: LabelRow) -> LabelRow | None:
        spelling = _spelling(row.written)
        if path := self._recording(row.path, spelling):
            return self._within(replace(row, path=path))
        above, _, image = spelling.rpartition("/")
        if (folder := self._recording(row.path.parent, above)) and image in self._images(folder):
            frame = self._images(folder)[image]
            return replace(row, path=folder, first_frame=frame, last_frame=frame)
        return None

    def _within(self, row: LabelRow) -> LabelRow:
        """The row with a closed range of its recording's frames, or with none for all of them."""
        # The frame number beside a still says where it was taken from.
        if row.covers_recording or self._length(row.path) == 1:
            return replace(row, first_frame=None, last_frame=None)
        if row.last_frame is not None and row.last_frame < (self._length(row.path) or 0):
            return row
        last, furthest = self._count(row.path) - 1, row.last_frame or row.first_frame or 0
        if furthest > last:
            raise ValueError(f"{row.path.name} has frames 0 to {last}, and no {furthest}")
        return replace(row, last_frame=last if row.last_frame is None else row.last_frame)

    def _recording(self, path: Path, spelling: str) -> Path | None:
        if (path := path.resolve()) in self._paths:
            return path
        candidates = self._by_spelling.get(spelling, set())
        return min(candidates) if len(candidates) == 1 else None

    def _images_of(self, folder: Path) -> dict[str, int]:
        with self._opener(folder) as recording:
            return {fold_text(file.name): n for n, file in enumerate(recording.files)}

    def _count_of(self, path: Path) -> int:
        with self._opener(path) as recording:
            return recording.count()


def _spelling(written: str) -> str:
    return fold_text(parse_path(written)).removeprefix("./").rstrip("/")
