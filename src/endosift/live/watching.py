"""A folder that an acquisition program is filling with single images."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from time import perf_counter

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.addresses import split_address
from endosift.io.files import (
    SIGNATURE_BYTES,
    MemoryShortError,
    has_suffix,
    in_natural_order,
    is_clutter,
    list_folder,
    reading,
)
from endosift.io.hints import AxisError, Hints
from endosift.io.name_patterns import RunFollower
from endosift.io.readers import is_recording_file, list_recordings, open_with
from endosift.live.settings import LiveSettings
from endosift.live.source import Arrival, Source
from endosift.pipeline.settings import Settings

_POLL_SECONDS = 0.005
_SETTLE_SECONDS = 0.02
_PATIENCE_SECONDS = 0.75
_MOST_WARNINGS = 20
# This many images in a row of one new size mean that the camera's settings have changed.
_IMAGES_TO_CHANGE_SIZE = 3


@dataclass
class _Pending:
    path: Path
    found: float
    was_there: bool
    stamp: tuple[int, int] | None = None
    changed: float = 0.0
    has_failed: bool = False

    def quiet_for(self) -> float:
        """Look at the file again, and return the seconds since it last changed."""
        stamp = _stamp(self.path)
        if stamp != self.stamp or not self.changed:
            self.stamp, self.changed = stamp, perf_counter()
            return 0.0
        return perf_counter() - self.changed


class WatchedFolder(Source):
    """Hands out the images that are there already, then each new one, in natural order.

    An image is taken once it has stopped changing and decodes whole. One that does not is waited
    for, however long that takes, until later images queue up behind it. It is then
    named, and counts as damaged; so does a lone image of another size.
    """

    def __init__(self, address: Path, settings: Settings, live: LiveSettings) -> None:
        self._folder, part = split_address(address)
        self.name, self.warnings = address.resolve().name.replace("#", "_") or "live", []
        self.path, self.shown = address, str(address)
        self.fps, self.pixel_size = settings.fps, settings.pixel_size
        self._live, self._stills = live, settings.stills
        self._hints = Hints(channel=settings.channel, plane=settings.plane)
        self._run = None if settings.stills and part is None else self._run_to_follow(part)
        self._known: set[str] = set()
        self._taken: list[str] = []
        self._pending: deque[_Pending] = deque()
        self._shape: tuple[int, ...] | None = None
        self._shapes: deque[tuple[int, ...]] = deque(maxlen=_IMAGES_TO_CHANGE_SIZE)
        self._scan(was_there=True)
        if self._pending:
            with suppress(InputError), open_with(self._pending[0].path, self._hints) as first:
                self.example = first.frame(0).pixels
                self.pixel_size = first.pixel_size or self.pixel_size

    def _run_to_follow(self, part: str | None) -> RunFollower:
        """The named run, or else the longest of those that have begun."""
        runs = list_recordings(list_folder(self._folder), stills=False).runs
        run = max(runs.values(), key=len, default=[]) if part is None else runs.get(part, [])
        is_plain = part is None and len(run) < 2
        return RunFollower(run[0] if run and not is_plain else None, part)

    def arrivals(self, stop: Event) -> Iterator[Arrival]:
        self._scan(was_there=True)  # Those written while the kernels were loading.
        pause = 0.0
        while not stop.wait(pause):
            began = perf_counter()
            self._scan()
            # Listing a huge folder must not take the processor from the analysis.
            pause = max(_POLL_SECONDS, 4 * (perf_counter() - began))
            while self._pending and not stop.is_set() and (arrival := self._next()):
                self._taken.append(self._pending.popleft().path.name)
                yield arrival

    def files(self) -> list[Path]:
        return [self._folder / name for name in self._taken]

    def _list(self) -> tuple[set[str], list[Path]]:
        """Return every name in the folder, and the new files in order."""
        with reading(self._folder, "folder"):
            names = set(os.listdir(self._folder))  # noqa: PTH208 (many times faster)
        new = (self._folder / name for name in names - self._known if not is_clutter(name))
        return names, in_natural_order(new)

    def _scan(self, was_there: bool = False) -> None:
        names, new = self._list()
        if noticed := set(new):
            # A listing can show a file made while it runs, yet miss the one made before. The next
            # listing has that one; whatever it adds at the end must wait for a further listing.
            names, new = self._list()
            while new and new[-1] not in noticed:
                names.remove(new.pop().name)
        for path in new:
            if is_recording_file(path):
                self._queue(path, was_there)
            elif _may_become_an_image(path):
                names.remove(path.name)
        self._known = names

    def _queue(self, path: Path, was_there: bool) -> None:
        if self._run is None or self._run.takes(path, perf_counter()):
            self._pending.append(_Pending(path, perf_counter(), was_there))
            self._pending[-1].quiet_for()
        elif len(self.warnings) < _MOST_WARNINGS // 4:  # A second channel must not use them all up.
            self._warn(
                f"{path.name}: is not named like the frames, so it and its like are left out."
            )

    def _next(self) -> Arrival | None:
        """Return the first pending image, or its loss; None if it is worth waiting for."""
        head, has_later = self._pending[0], len(self._pending) > 1
        can_wait = head.was_there or self._live.never_drops
        lost = Arrival(None, perf_counter(), can_wait=can_wait)
        lag = perf_counter() - self._pending[1].found if has_later else 0.0
        if not (can_wait or head.has_failed) and lag > self._live.max_lag:
            return lost
        if (quiet := head.quiet_for()) < _SETTLE_SECONDS:
            return None
        try:
            pixels = _single_image(head.path, self._hints)
        except (AxisError, MemoryShortError):
            raise
        except InputError as error:
            head.has_failed = True
            # Waiting longer would cost the images behind it.
            is_due = quiet >= _PATIENCE_SECONDS or (not can_wait and 2 * lag > self._live.max_lag)
            if not (has_later and is_due and head.quiet_for()):
                return None
            self._warn(str(error).replace(str(head.path), head.path.name))
            return replace(lost, file=head.path.name, damaged=True)
        if not head.quiet_for():
            return None
        clock = lost.clock if can_wait else head.changed
        return self._sized(Arrival(pixels, clock, file=head.path.name, can_wait=can_wait), pixels)

    def _sized(self, arrival: Arrival, pixels: Array) -> Arrival:
        self._shapes.append(pixels.shape)
        if self._shape is None or self._shapes.count(pixels.shape) == _IMAGES_TO_CHANGE_SIZE:
            self._shape = pixels.shape
        if self._stills or pixels.shape == self._shape:
            return arrival
        self._warn(
            f"{arrival.file}: has another size than the frames before it, so it is left out."
        )
        return replace(arrival, pixels=None, damaged=True)

    def _warn(self, sentence: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(sentence)


def _may_become_an_image(path: Path) -> bool:
    """Whether a file has no suffix to go by, and too little content so far."""
    size = (_stamp(path) or (0, 0))[0]
    return not has_suffix(path) and path.is_file() and size < SIGNATURE_BYTES


def _single_image(path: Path, hints: Hints) -> Array:
    with open_with(path, hints) as recording:
        if recording.count() != 1:
            raise InputError(f"{path}: holds several frames. Save one image to each file.")
        return recording.frame(0).pixels


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
