"""Tell the person at the terminal what a live source is doing."""

from collections.abc import Callable, Sequence
from time import perf_counter

from endosift.live.source import Source
from endosift.live.state import Delivery, LiveState

_SECONDS_BETWEEN_DROP_NOTICES = 2.0


class Commentary:
    """A sink that announces the source's warnings, its stalls, and dropped frames."""

    def __init__(self, source: Source, state: LiveState, note: Callable[[str], None]) -> None:
        self._source, self._state, self._note = source, state, note
        self._n_warnings = self._n_dropped = 0
        self._next_drop_notice = float("-inf")
        self._stalled = False

    def __call__(self, deliveries: Sequence[Delivery]) -> None:
        for warning in self._source.warnings[self._n_warnings :]:
            self._n_warnings += 1
            self._note(f"Warning: {warning}")
        stalled = self._state.status == "stalled"
        if stalled != self._stalled:
            self._note("Stalled: no frames are coming." if stalled else "Frames are coming again.")
        self._stalled = stalled
        n_dropped = self._state.counts["dropped"]
        if n_dropped > self._n_dropped and perf_counter() >= self._next_drop_notice:
            self._note(f"Falling behind: {n_dropped} frames dropped so far.")
            self._n_dropped = n_dropped
            self._next_drop_notice = perf_counter() + _SECONDS_BETWEEN_DROP_NOTICES
