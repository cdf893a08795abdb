"""Sort the single images of a folder into recordings, by the patterns of their names."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from endosift.io.files import has_suffix, number_value, split_numbers

# What segmentation and annotation tools append to the name of the image that they describe.
_DERIVED = re.compile(
    r"(.+?)[-_. ]+(?:cp_)?(?:masks?|seg|segmentation|labels?|flows|outlines|rois?|overlay|"
    r"probabilities|thumb|thumbnail)",
    re.IGNORECASE,
)
_AXIS_WORD = re.compile(r"(?<![a-z])(c|ch|chan|channel|w|z|slice|plane)[-_= ]?$")
_TIME_WORD = re.compile(r"(?<![a-z])(t|time|f|frame|h|m|min)[-_= ]?$")
_CLOCK_UNIT = re.compile(r"(h|m|min|s|sec)(?![a-z])")
_ANY_WORD = re.compile(r"[a-z][-_= ]?$")
# A run that has had no new image for this long may have been renamed.
_RUN_SECONDS = 1.0


class _Name(NamedTuple):
    path: Path
    tokens: list[str]

    @property
    def pattern(self) -> tuple[str, ...]:
        return tuple(text.casefold() for text in self.tokens[::2])

    @property
    def axes(self) -> list[str]:
        """The numbers of its channel and plane, if another number is left to count frames."""
        numbers = self.tokens[1::2]
        axes = [
            n for n, text in zip(numbers, self.pattern, strict=False) if _AXIS_WORD.search(text)
        ]
        return axes if len(axes) < len(numbers) else []

    def number(self, field: int) -> float:
        return number_value(self.tokens[2 * field + 1])


class RunFollower:
    """Tells, name by name as a folder fills, whether an image belongs to the run being followed.

    Parameters
    ----------
    first : Path, optional
        An image of the run. Without it the first image to come is one.
    title : str, optional
        The run's name in its address. Such a run is never left for another.
    """

    def __init__(self, first: Path | None = None, title: str | None = None) -> None:
        self._title = title
        self._last = _names([first])[0] if first else None
        self._is_settled, self._heard = first is not None, math.inf

    def takes(self, path: Path, now: float) -> bool:
        """Whether the next image, which appeared at this time in seconds, is a frame."""
        (name,), last = _names([path]), self._last
        if _DERIVED.fullmatch(stem_of(path)) and last and name.pattern != last.pattern:
            return False
        is_same = last is not None and (name.pattern, name.axes) == (last.pattern, last.axes)
        if not (is_same or self._may_begin(name, now)):
            return False
        self._last, self._is_settled, self._heard = name, is_same, now
        return True

    def _may_begin(self, name: _Name, now: float) -> bool:
        """Another pattern follows the run if the acquisition was renamed; beside it, it is not."""
        if self._title is not None:
            return self._last is None and stem_of(name.path).startswith(self._title)
        if self._last is None:
            return True
        is_twin = (
            name.pattern == self._last.pattern or name.tokens[1::2] == self._last.tokens[1::2] != []
        )
        is_running = self._is_settled and now - self._heard < _RUN_SECONDS
        return not (is_twin or is_running)


def stem_of(path: Path) -> str:
    """Return a file's name without a suffix that tells its format."""
    return path.stem if has_suffix(path) else path.name


def derived_files(paths: Sequence[Path]) -> set[Path]:
    """Return the masks and other pictures that are named after another of these files."""
    stems = [stem_of(path) for path in paths]
    known = {stem.casefold() for stem in stems}
    matches = zip(paths, map(_DERIVED.fullmatch, stems), strict=True)
    return {path for path, match in matches if match and match[1].casefold() in known}


def matching_pattern(paths: Sequence[Path], others: Sequence[Path]) -> list[Path]:
    """Return those of `paths` whose names differ from one of the `others` only in numbers."""
    names = _names([*paths, *others])
    known = {(name.pattern, name.path.suffix.lower()) for name in names[len(paths) :]}
    return [n.path for n in names[: len(paths)] if (n.pattern, n.path.suffix.lower()) in known]


def group_by_name(paths: Sequence[Path]) -> tuple[list[tuple[str, list[Path]]], list[Path]]:
    """Return the named runs of images, and the strays that belong to none.

    Images whose names mostly follow no pattern are one group, and none of them is a stray.
    """
    groups = [
        part
        for same_text in _grouped(_names(paths), lambda name: name.pattern)
        for same_kind in _by_suffix_if_doubled(same_text)
        for part in _by_number(same_kind)
    ]
    runs = [group for group in groups if len(group) > 1]
    strays = [group[0].path for group in groups if len(group) == 1]
    if len(strays) > max(3, len(paths) / 4) or max(map(len, runs), default=0) <= len(strays):
        return [("images", list(paths))] if paths else [], []
    return [(_title(run), [name.path for name in run]) for run in runs], strays


def _names(paths: Sequence[Path]) -> list[_Name]:
    return list(map(_Name, paths, split_numbers([stem_of(path) for path in paths])))


def _grouped(names: Iterable[_Name], key: Callable[[_Name], Hashable]) -> list[list[_Name]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return list(groups.values())


def _by_suffix_if_doubled(names: list[_Name]) -> list[list[_Name]]:
    """Split frames that were saved in two formats."""
    if len({tuple(name.tokens) for name in names}) == len(names):
        return [names]
    return _grouped(names, lambda name: name.path.suffix.lower())


def _by_number(names: list[_Name]) -> list[list[_Name]]:
    """Split at each number that names a channel or a clip, as the 1 does in ``Ch1_000007``."""
    columns = [[name.number(field) for name in names] for field in range(len(names[0].tokens) // 2)]
    varying = [field for field, column in enumerate(columns) if len(set(column)) > 1]
    for field in varying:
        others = [columns[other] for other in varying if other != field]
        if others and _is_label(names[0], field, columns[field], others):
            groups = _grouped(names, partial(_Name.number, field=field))
            return [part for group in groups for part in _by_number(group)]
    return [names]


def _is_label(name: _Name, field: int, values: list[float], others: list[list[float]]) -> bool:
    """Whether a number tells recordings apart, and does not count frames or tell the time."""
    before, after = name.pattern[field : field + 2]
    n_values = len(set(values))
    if 2 * n_values > len(values) or _TIME_WORD.search(before) or _CLOCK_UNIT.match(after):
        return False
    if _AXIS_WORD.search(before) or before[-1:].isalpha():
        return True
    is_small = len(name.pattern) == 3 and max(values) - min(values) < 4 * n_values
    # The seconds of a clock start again too, but from 0, and after no word.
    counters = (c for c in others if _ANY_WORD.search(before) or is_small or min(c) == 1)
    return any(len(set(counter)) >= n_values and _restarts(counter, values) for counter in counters)


def _restarts(counter: list[float], labels: list[float]) -> bool:
    """Whether a number counts up from the same start under every label."""
    runs = defaultdict(set)
    for label, count in zip(labels, counter, strict=True):
        runs[label].add(count)
    is_dense = all(max(run) - min(run) < 2 * len(run) for run in runs.values())
    starts = [min(run) for run in runs.values()]
    return is_dense and (len(set(starts)) == 1 or max(starts) <= 2)


def _title(run: list[_Name]) -> str:
    """Return what all the names of a run share."""
    shared = [
        tokens[0] if n % 2 == 0 or len(set(tokens)) == 1 else ""
        for n, tokens in enumerate(zip(*(name.tokens for name in run), strict=True))
    ]
    title = "".join(shared).removesuffix(".ome").replace("#", "_")
    return re.sub(r"([-_. ])[-_. ]+", r"\1", title).strip("-_. ") or "images"
