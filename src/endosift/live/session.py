"""The live loop: frames from a source, through the `Analyzer`, to whoever listens."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter

from endosift.live.inbox import Gap, Inbox
from endosift.live.source import Arrival, Source
from endosift.live.state import Delivery, LiveState
from endosift.pipeline.analyzer import AnalyzedFrame, Analyzer
from endosift.pipeline.stages import Break

Sink = Callable[[Sequence[Delivery]], None]

_TICK_SECONDS = 0.1


class Session:
    """Runs one source through one analyzer.

    Parameters
    ----------
    analyzer : Analyzer
    state : LiveState
    sinks : sequence of callables
        Each gets the results of each frame, in order. An empty call comes at least ten times a
        second while no frame does.
    """

    def __init__(self, analyzer: Analyzer, state: LiveState, sinks: Sequence[Sink]) -> None:
        self._analyzer, self._state, self._sinks = analyzer, state, sinks
        self._arrived: deque[float] = deque()
        self._idle_since = float("inf")
        self._started = False
        self._shape: tuple[int, ...] | None = None

    def run(self, source: Source, max_lag: float, should_stop: Callable[[], bool]) -> None:
        """Analyse until the source ends or `should_stop`, then deliver what is held back.

        Raises what the source or the analysis raised, once every earlier frame has its result.
        """
        inbox = Inbox(max_lag)
        inbox.listen(source)
        try:
            while not inbox.exhausted:
                if should_stop():
                    inbox.close()
                taken = inbox.take(_TICK_SECONDS)
                if taken is None:
                    self._deliver([], None)
                else:
                    gap, arrival = taken
                    # With no limit on the lag, every frame can wait.
                    self._analyse(gap, arrival, arrival.can_wait and math.isfinite(max_lag))
                    if inbox.is_empty:
                        self._analyzer.work_ahead()
        finally:
            inbox.close()
            self._deliver(self._analyzer.feed([], last=True), None)
            inbox.join()
        if inbox.error is not None:
            raise inbox.error

    def _analyse(self, gap: Gap, arrival: Arrival, is_backlog: bool) -> None:
        # Start-up lasts until the frames that queued while the field was found are worked off.
        self._started |= arrival.clock >= self._idle_since or gap.count > 0
        if self._state.status == "stalled":
            self._deliver(self._analyzer.feed([Break()]), None)
        if arrival.pixels is not None and not self._analyzer.settings.stills:
            if self._shape not in (None, arrival.pixels.shape):
                self._deliver(self._analyzer.restart(), None)
            self._shape = arrival.pixels.shape
        self._state.hear(arrival.clock, gap.count, is_backlog=is_backlog)
        for time in gap.times():
            self._arrived.append(arrival.clock)
            self._deliver(self._analyzer.feed(self._analyzer.admit(None, time)), None)
        self._arrived.append(arrival.clock)
        admitted = self._analyzer.admit(
            arrival.pixels, arrival.time, arrival.file, damaged=arrival.damaged
        )
        pairs = self._analyzer.feed(admitted)
        self._state.excuse()
        self._deliver(pairs, arrival.clock if self._started else None)
        if self._analyzer.field is not None:
            self._idle_since = perf_counter()

    def _deliver(self, pairs: Sequence[AnalyzedFrame], released: float | None) -> None:
        now, deliveries = perf_counter(), []
        for result, frame in pairs:
            arrived, work = self._arrived.popleft(), None if released is None else now - released
            deliveries.append(Delivery(result, frame, arrived, now - arrived, work))
            self._state.post(deliveries[-1])
        for sink in self._sinks:
            sink(deliveries)
