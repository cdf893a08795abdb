"""Label rows held against each other, and against the recordings that they name."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from endosift.errors import InputError
from endosift.io.files import files_digest
from endosift.io.label_paths import exists
from endosift.io.label_row import UNSURE, LabelRow
from endosift.io.recording import Recording

Problem = tuple[LabelRow, str]
Opener = Callable[[Path], Recording]

_MOST_OPEN_RANGES = 16
_MOST_PROBLEMS_SHOWN = 200
# Times are written to a hundredth of a second, and players round a recording's length up.
_ROUNDING_SECONDS = 0.005
_OVERRUN_SECONDS = 1.0
_STILL_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


def rough_length(path: Path, opener: Opener) -> int | None:
    """Return the number of frames that a header gives, if any. A missing image has one."""
    try:
        with opener(path) as recording:
            return recording.n_frames
    except InputError:
        return 1 if path.suffix.lower() in _STILL_SUFFIXES else None


def is_still(path: Path, opener: Opener) -> bool:
    """Whether a path is a single image."""
    return rough_length(path, opener) == 1


def checked_against_files(
    rows: Sequence[LabelRow], opener: Opener, problems: list[Problem], warnings: list[str]
) -> list[LabelRow]:
    """Return the rows as `fitted` to their recordings, each of which is opened at most once.

    `problems` gains those whose file is missing, is another recording, or lacks their frames.
    """
    is_labelled, is_there = identity_check(), cache(exists)
    by_path = defaultdict(list)
    for number, row in enumerate(rows):
        if not is_there(row.path):
            problems.append((row, _missing(row)))
        elif not is_labelled(row, row.path):
            problems.append((row, another_recording(row.path)))
        elif not row.covers_recording or row.pixel_size:
            by_path[row.path].append(number)
    checked = list(rows)
    for path, numbers in by_path.items():
        own = [rows[number] for number in numbers]
        try:
            with opener(path) as recording:
                own = fitted(own, recording, problems, warnings)
                problems += _out_of_range(own, recording)
        except InputError as error:
            problems += [(row, str(error).rstrip(".")) for row in own]
        for number, row in zip(numbers, own, strict=True):
            checked[number] = row
    return checked


def fitted(
    rows: Sequence[LabelRow], recording: Recording, problems: list[Problem], warnings: list[str]
) -> list[LabelRow]:
    """Return a recording's rows with frames for times, and no pixel size if it states its own."""
    stated = recording.stated_pixel_size
    for row in rows:
        if stated and row.pixel_size and not math.isclose(stated, row.pixel_size, rel_tol=0.01):
            warnings.append(
                f"{row.origin}: pixel_size {row.pixel_size:g} is not used, since "
                f"{recording.path.name} itself says {stated:g}."
            )
            break
    rows = [replace(row, pixel_size=None) if stated and row.pixel_size else row for row in rows]
    if not any(row.is_timed for row in rows):
        return list(rows)
    times = _frame_times(recording, max(max(r.start_time or 0, r.end_time or 0) for r in rows))
    starts = {(row.annotator, row.start_time) for row in rows}
    placed = []
    for row in rows:
        if row.is_timed and (cause := _time_problem(row, times, recording.path.name)):
            problems.append((row, cause))
        elif row.is_timed:
            row = _at_frames(row, times, is_followed=(row.annotator, row.end_time) in starts)
        placed.append(row)
    return placed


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


def conflicts(rows: Iterable[LabelRow]) -> Iterator[Problem]:
    """Yield the rows that give a frame a second patient, or a second label by one annotator.

    A label for a whole recording gives way to those for its ranges, and is no rival of theirs.
    """
    groups = defaultdict(list)
    for row in (row for row in rows if not row.is_timed):
        if row.label != UNSURE:
            groups["label", row.path, row.annotator, row.covers_recording].append(row)
        for column in ("patient", "pixel_size", "field"):
            if getattr(row, column) is not None:
                groups[column, row.path, None, False].append(row)
    for (column, *_), group in groups.items():
        if column not in ("label", "patient"):
            group = [replace(row, first_frame=None, last_frame=None) for row in group]
        if len(group) > 1:
            yield from _disagreements(group, column)


def listing(problems: Iterable[Problem | str], subject: str = "labels") -> str:
    """Return one message for all problems, in the order of their rows."""
    from natsort import natsorted

    texts = [
        each if isinstance(each, str) else f"{each[0].origin}: {each[1]}." for each in problems
    ]
    texts = list(dict.fromkeys(texts))
    if len(texts) == 1:
        return f"{texts[0]} Correct the table."
    lines = natsorted(texts, key=lambda line: line.partition(": ")[0])[:_MOST_PROBLEMS_SHOWN]
    if len(texts) > len(lines):
        lines.append(f"and {len(texts) - len(lines)} more.")
    return "\n  ".join([f"The {subject} have {len(texts)} problems. Correct these rows:", *lines])


def _missing(row: LabelRow) -> str:
    if row.input_digest is None:
        return f"{row.path} does not exist (paths are relative to the table)"
    return (
        f"{row.path} does not exist; run `endosift analyze` on the recording on this computer, "
        "save the table beside it, or write its full path"
    )


def _out_of_range(rows: Sequence[LabelRow], recording: Recording) -> Iterator[Problem]:
    count = cache(recording.count)
    for row in rows:
        furthest = row.last_frame if row.last_frame is not None else row.first_frame
        if furthest is not None and furthest >= count():
            valid = f"{row.path.name} has frames 0 to {count() - 1}"
            yield row, f"frame {furthest} is out of range: {valid}"


def _frame_times(recording: Recording, until: float) -> list[float]:
    """Each frame's own time, since rates vary, up to the first frame well after `until`."""
    times: list[float] = []
    for frame in recording:
        if frame.time is None:
            return []
        times.append(frame.time)
        if frame.time > until + _ROUNDING_SECONDS:
            break
    return times


def _time_problem(row: LabelRow, times: Sequence[float], name: str) -> str | None:
    if not times:
        return f"{name} does not say when its frames were taken; set `fps`, or give frame numbers"
    length = times[-1] + (times[-1] - times[0]) / max(1, len(times) - 1)
    start, end = row.start_time or 0, row.end_time or 0
    if start <= length and end <= length + _OVERRUN_SECONDS:
        return None
    hint = "; a spreadsheet takes 1:05 for an hour and five minutes" * (max(start, end) % 60 == 0)
    return f"{max(start, end):g} s is out of range: {name} lasts {length:.4g} s{hint}"


def _at_frames(row: LabelRow, times: Sequence[float], *, is_followed: bool) -> LabelRow:
    """The frames from one time to the other. Where two ranges meet, the later has the frame."""
    first, last = row.first_frame or 0, row.last_frame
    if row.start_time is not None:
        first = bisect_left(times, row.start_time - _ROUNDING_SECONDS)
    if row.end_time is not None:
        reach = -_ROUNDING_SECONDS if is_followed else _ROUNDING_SECONDS
        last = bisect_left(times, row.end_time + reach) - 1
    if first >= len(times) or (last is not None and last < first):
        # No frame begins within so short a range, so it means the one that is being shown.
        first = max(0, bisect_right(times, (row.start_time or 0) + _ROUNDING_SECONDS) - 1)
        last = first
    return replace(row, first_frame=first, last_frame=last, start_time=None, end_time=None)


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
