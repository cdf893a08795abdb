"""The bounded queue between a source, which does not wait, and the analysis."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Condition, Event, Thread
from time import perf_counter

from endosift.live.source import Arrival, Source

MOST_FRAMES = 256
_MOST_BYTES = 256 * 2**20
_READ_AHEAD = 2


@dataclass
class Gap:
    """A run of dropped frames, in constant memory: their times are spread between its ends."""

    count: int = 0
    first: float | None = None
    last: float | None = None

    def add(self, time: float | None) -> None:
        self.first = time if self.count == 0 else self.first
        self.last = time
        self.count += 1

    def times(self) -> Iterator[float | None]:
        for position in range(self.count):
            if self.first is None or self.last is None:
                yield None
            else:
                yield self.first + (self.last - self.first) * position / max(self.count - 1, 1)


class Inbox:
    """Holds frames that have arrived, and drops those that have waited too long.

    It catches up in one jump to the newest frame. Dropping every other frame instead would leave
    none with a neighbour to compare with.

    Attributes
    ----------
    error : Exception or None
        What ended the source, if it failed.
    """

    def __init__(self, max_lag: float) -> None:
        self.error: Exception | None = None
        self._max_lag = max_lag
        self._queue: deque[Arrival] = deque()
        self._gap = Gap()
        self._change = Condition()
        self._closed = Event()
        self._reader: Thread | None = None

    def listen(self, source: Source) -> None:
        """Read the source on a thread of its own."""
        # A daemon, since nothing can interrupt a read from a device that has gone silent.
        self._reader = Thread(target=self._read, args=(source,), name="source", daemon=True)
        self._reader.start()

    def put(self, arrival: Arrival) -> None:
        """Add a frame. This blocks only for one that can wait."""
        size = 1 if arrival.pixels is None else arrival.pixels.nbytes
        room = max(_READ_AHEAD, min(MOST_FRAMES, _MOST_BYTES // max(size, 1)))
        with self._change:
            if arrival.can_wait:
                self._change.wait_for(lambda: len(self._queue) < _READ_AHEAD or self.closed)
            if self.closed:
                return
            self._queue.append(arrival)
            if len(self._queue) > room:
                self._catch_up()
            self._change.notify_all()

    def take(self, timeout: float) -> tuple[Gap, Arrival] | None:
        """Return the next frame and the gap before it, or None if none comes in time."""
        with self._change:
            self._change.wait_for(lambda: self._queue or self.closed, timeout)
            if not self._queue:
                return None
            oldest = self._queue[0]
            if not oldest.can_wait and perf_counter() - oldest.clock > self._max_lag:
                self._catch_up()
            gap, self._gap = self._gap, Gap()
            self._change.notify_all()
            return gap, self._queue.popleft()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @property
    def is_empty(self) -> bool:
        return not self._queue

    @property
    def exhausted(self) -> bool:
        """Whether no frame is waiting and none will come."""
        with self._change:
            return self.closed and not self._queue

    def close(self) -> None:
        """Stop the source. Frames that have arrived can still be taken."""
        with self._change:
            self._closed.set()
            self._change.notify_all()

    def join(self) -> None:
        """Give the source a moment to release its device."""
        if self._reader is not None:
            self._reader.join(1.0)

    def _catch_up(self) -> None:
        while len(self._queue) > 1:
            self._gap.add(self._queue.popleft().time)

    def _read(self, source: Source) -> None:
        try:
            for arrival in source.arrivals(self._closed):
                self.put(arrival)
        except Exception as error:
            self.error = error
        finally:
            self.close()
