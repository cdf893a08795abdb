"""Applying a person's labels over the engine's verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.addresses import on_disk
from endosift.io.label_checks import (
    Opener,
    Problem,
    another_recording,
    conflicts,
    fitted,
    identity_check,
    listing,
)
from endosift.io.label_paths import Tails, exists
from endosift.io.label_row import REJECTED, LabelRow, fold_text
from endosift.io.labels import LabelTables, abridged, read_labels, table_paths
from endosift.io.readers import open_recording
from endosift.io.recording import Recording
from endosift.pipeline.analyzer import AnalyzedFrame
from endosift.pipeline.results import QUALITIES, FrameResult
from endosift.training.annotations import Annotations, consensus

#: A recording's position in the run, and its own path or that of one of its images.
_Target = tuple[int, Path]


@dataclass(frozen=True)
class Corrections:
    """The label rows of each recording, with the paths on this computer, and what was left out."""

    rows: list[list[LabelRow]]
    warnings: list[str]


def read_corrections(
    tables: LabelTables,
    recordings: Sequence[Path],
    *,
    classes: Sequence[str] = (),
    opener: Opener = open_recording,
) -> Corrections:
    """Give each row to its recording: by its path, or else by its digest or its path's tail.

    Raises
    ------
    InputError
        If a row could be of several recordings or is probably mistyped, or if no row fits any.
    """
    found: list[list[LabelRow]] = [[] for _ in recordings]
    if isinstance(tables, (list, tuple)) and not tables:
        return Corrections(found, [])
    rows = read_labels(tables, classes=classes, check_files=False, opener=opener)
    matcher, strays = _Matcher(recordings, rows), []
    for row in rows:
        targets = matcher.targets(row)
        strays += [] if targets else [row]
        for position, path in targets:
            found[position].append(replace(row, path=path))
    if matcher.problems:
        raise InputError(listing(matcher.problems))
    if not any(found):
        name, *_ = *table_paths(tables), "The label table"
        first = f", such as {strays[0].written}" if strays else ""
        raise InputError(f"{name}: no row is of any given recording. Check its paths{first}.")
    return Corrections(found, [*rows.warnings, *_stray_warnings(strays)])


def located(rows: Sequence[LabelRow], recording: Recording) -> list[LabelRow]:
    """The rows as frame ranges of this recording, where some name a time or one of its images."""
    if not rows:
        return []
    own, placed = recording.path.resolve(), []
    index_of = {file.name: index for index, file in enumerate(recording.files)}
    for row in rows:
        if row.path == own:
            placed.append(row)
        elif (index := index_of.get(row.path.name)) is not None:
            span = {"first_frame": index, "last_frame": index}
            placed.append(replace(row, start_time=None, end_time=None, **span))  # type: ignore[arg-type]
    problems: list[Problem] = []
    placed = fitted(placed, recording, problems, [])
    if problems := [*problems, *conflicts(placed)]:
        raise InputError(listing(problems))
    return placed


def corrected(pairs: Iterable[AnalyzedFrame], rows: Sequence[LabelRow]) -> Iterator[AnalyzedFrame]:
    """Override the verdicts that rows cover. Scores and probabilities stay the models' own."""
    annotations, n_frames = Annotations(rows), 0
    for _, same in groupby(pairs, lambda pair: _original(pair.result)):
        copies = list(same)
        label = consensus(annotations.at(result.frame for result, _ in copies))
        for pair in copies:
            if label is not None:
                _override(pair.result, label)
            n_frames += 1
            yield pair
    for row in rows:
        if (frame := max(row.first_frame or 0, row.last_frame or 0)) >= n_frames:
            raise InputError(f"{row.origin} names frame {frame}, but the last is {n_frames - 1}.")


class _Matcher:
    """Finds what each row names among a run's recordings, and gathers the `problems`."""

    def __init__(self, recordings: Sequence[Path], rows: Sequence[LabelRow]) -> None:
        self.problems: list[Problem] = []
        self._positions = {path.resolve(): n for n, path in enumerate(recordings)}
        self._in_folder = defaultdict(list)
        for path, position in self._positions.items():
            if on_disk(path).is_dir():
                self._in_folder[on_disk(path)].append(position)
        self._parents = {path.parent for path in self._positions} | self._in_folder.keys()
        self._tails, self._is_labelled = Tails(rows), identity_check()
        self._resolve, self._exists = cache(lambda path: path.resolve()), cache(exists)
        self._matched_by: dict[Path, LabelRow] = {}

    def targets(self, row: LabelRow) -> list[_Target]:
        path = self._resolve(row.path)
        if here := self._at(path):
            if not self._is_labelled(row, path):
                self.problems.append((row, another_recording(path)))
            return here
        # The digest of a file vouches for any copy of it.
        if row.input_digest and row.first_frame is not None:
            files = [t for t in self._by_name[fold_text(path.name)] if t[1].is_file()]
            if files:
                return [target for target in files if self._is_labelled(row, target[1])]
        if self._exists(path):
            return []
        found = self._by_tail(row)
        if not found and on_disk(path).parent in self._parents and not row.input_digest:
            self.problems.append((row, f"{path} does not exist; is its name mistyped?"))
        return found

    def _at(self, path: Path) -> list[_Target]:
        if path in self._positions:
            return [(self._positions[path], path)]
        if not self._exists(path):
            return []
        return [(position, path) for position in self._in_folder.get(on_disk(path).parent, ())]

    def _by_tail(self, row: LabelRow) -> list[_Target]:
        namesakes = self._by_name[fold_text(row.path.name)]
        lengths = {path: self._tails.shared(row.written, path) for _, path in namesakes}
        longest = max(lengths.values(), default=0)
        best = [path for path, length in lengths.items() if length == longest > 0]
        if len(best) > 1:
            self.problems.append((row, f"{row.path.name} fits several recordings; give its path"))
        for path in best[:1]:
            rival = self._matched_by.setdefault(path, row)
            if not self._tails.agree(row.written, rival.written):
                cause = f"{row.written} and {rival.written} both fit {path}; give their paths here"
                self.problems.append((row, cause))
        return [target for target in namesakes if target[1] in best]

    @cached_property
    def _by_name(self) -> defaultdict[str, list[_Target]]:
        targets = [(position, path) for path, position in self._positions.items()]
        for folder, positions in self._in_folder.items():
            images = (path for path in folder.iterdir() if path not in self._positions)
            targets += [(position, path) for path in images for position in positions]
        by_name = defaultdict(list)
        for target in targets:
            by_name[fold_text(target[1].name)].append(target)
        return by_name


def _stray_warnings(strays: Sequence[LabelRow]) -> list[str]:
    firsts = {row.path: row for row in reversed(strays)}
    absent = [row for row in reversed(firsts.values()) if not exists(row.path)]
    warnings = abridged(
        [f"{row.origin}: {row.written} fits no recording, so it is not used." for row in absent]
    )
    if others := [path for path in firsts if exists(path)]:
        count = counted(len(others), "file")
        warnings.append(f"The labels also name {count} not in this run, such as {others[0].name}.")
    return warnings


def _original(result: FrameResult) -> int:
    return result.frame if result.repeat_of is None else result.repeat_of


def _override(result: FrameResult, label: str) -> None:
    if label == REJECTED:
        label = "motion" if result.quality == "motion" else "noise"
    quality = label if label in QUALITIES else "informative"
    if quality != result.quality:
        result.quality, result.reason = quality, None
    if label != "informative":
        result.tissue = None if label in QUALITIES else label
        result.confidence, result.uncertain = None, None if label in QUALITIES else False
        result.uncertain_reason = None
    result.review, result.corrected = False, True
