"""Spreading one recording over several cores, with the results that one core would give.

The stages stay on one thread, in order. Other threads decode ahead of them, and work out ahead of
them whatever depends on a single frame alone, which the stage then finds ready in the frame's view.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice

from endosift.geometry.view import View
from endosift.io.recording import Frame
from endosift.pipeline.stages import Break, FrameWithNeighbours, Stage

# Frames in one task: enough that threads seldom have to be woken.
_BATCH = 8

_Item = FrameWithNeighbours | Break


def read_ahead(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The same frames, decoded a few at a time on another thread."""
    source = iter(frames)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(list, islice(source, _BATCH))
        while batch := pending.result():
            pending = pool.submit(list, islice(source, _BATCH))
            yield from batch


class LookAheadStage(Stage[FrameWithNeighbours, FrameWithNeighbours]):
    """Holds frames back while a pool of threads derives something from the informative ones.

    A failure is not raised here: the stage that needs the value meets it again, in its turn.
    """

    def __init__(self, derive: Callable[[View], object], n_threads: int) -> None:
        self._derive, self._pool = derive, ThreadPoolExecutor(n_threads)
        self._depth = n_threads + 1
        self._batch: list[_Item] = []
        self._started: deque[tuple[list[_Item], Future[None]]] = deque()
        self.delay = _BATCH * (self._depth + 1)

    def push(self, frame: _Item) -> list[_Item]:
        self._batch.append(frame)
        if len(self._batch) == _BATCH:
            self._start()
        return self._finished(keep=self._depth)

    def interrupt(self, gap: Break) -> list[_Item]:
        return self.push(gap)

    def flush(self) -> list[_Item]:
        self._start()
        return self._finished(keep=0)

    def _start(self) -> None:
        batch, self._batch = self._batch, []
        self._started.append((batch, self._pool.submit(self._work, batch)))

    def _work(self, batch: list[_Item]) -> None:
        for item in batch:
            if not isinstance(item, Break) and item.result.quality == "informative":
                item.view.derived(self._derive)

    def _finished(self, keep: int) -> list[_Item]:
        ready: list[_Item] = []
        while len(self._started) > keep:
            batch, future = self._started.popleft()
            wait([future])
            ready += batch
        return ready
