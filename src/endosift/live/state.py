"""The state of a live run, written by the analysis and read by the page."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from time import perf_counter
from typing import Any

from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.models.tissue import TissueModel
from endosift.mosaics.trail import Trail, TrailNews
from endosift.pipeline.analyzer import longest_interval
from endosift.pipeline.results import FrameResult
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.pipeline.tally import Tally

HISTORY = 240
# How long a source whose pace is unknown or uneven may be silent without counting as stalled.
_LONGEST_BENEFIT_SECONDS = 10.0
_SHARE_OF_TIME = 0.005


@dataclass(frozen=True, slots=True)
class Delivery:
    """A frame's result, as it becomes ready.

    Attributes
    ----------
    frame : FrameWithNeighbours or None
        None for a repeat, a dropped frame, and a black frame before the field is found.
    arrived : float
        When the frame arrived, by `time.perf_counter`.
    delay : float
        Seconds from then until its result.
    work : float or None
        The part of `delay` after the arrival of the later frame that the result had to wait for.
        None during start-up, and where no frame released the result.
    """

    result: FrameResult
    frame: FrameWithNeighbours | None
    arrived: float
    delay: float
    work: float | None


class _Site:
    """The verdict on the frames since the last pause, renewed too seldom to delay the analysis."""

    def __init__(self, model: TissueModel | None) -> None:
        self._tally = Tally(model)
        self._field: Field | None = None
        self._words: str | None = None
        self._due = 0.0

    def add(self, frame: FrameWithNeighbours) -> None:
        self._tally.add(frame.result)
        self._field = frame.view.field

    def verdict(self) -> str | None:
        if (start := perf_counter()) >= self._due:
            verdict = self._tally.verdict(self._field)
            self._words = None if verdict is None else str(verdict)
            self._due = start + (perf_counter() - start) / _SHARE_OF_TIME
        return self._words


class LiveState:
    """Holds the latest verdict, a short history and the mosaic. Writing to it encodes no picture.

    `status` is one of:

    ========  ======================================================
    waiting   no frame has come yet
    starting  frames come, but none of the recent ones has a verdict
    live      the verdict is current
    stalled   no frame has come for far longer than is usual
    ended     the source ended; or `stopped`, or `failed`
    ========  ======================================================
    """

    def __init__(
        self,
        classes: Sequence[str],
        clock: Callable[[], float] = perf_counter,
        model: TissueModel | None = None,
    ) -> None:
        self.classes = list(classes)
        self.card = model and model.card()
        self._model, self._site = model, _Site(model)
        self.counts: Counter[str] = Counter()
        self.n_frames = 0
        self._clock = clock
        self._lock = Lock()
        self._history: deque[tuple[FrameResult, float | None]] = deque(maxlen=HISTORY)
        self._intervals: deque[float] = deque(maxlen=9)
        self._latest: Delivery | None = None
        self._trail = Trail()
        self._heard: float | None = None
        self._newest_arrival = self._newest_judged = self._resumed = float("-inf")
        self._delays: deque[tuple[float, float]] = deque(maxlen=HISTORY)
        self._ending: tuple[str, str | None] | None = None

    def hear(self, arrived: float, n_dropped: int = 0, *, is_backlog: bool = False) -> None:
        """Note that the analysis has taken a frame, which arrived then, after so many lost.

        A backlog, such as the images that a folder held at the start, says nothing of the pace.
        """
        with self._lock:
            if self._status() == "stalled":
                self._resumed, self._site = arrived, _Site(self._model)
            if self._heard is not None and not is_backlog:
                self._intervals.append((arrived - self._newest_arrival) / (n_dropped + 1))
            self._heard, self._newest_arrival = self._clock(), arrived

    def excuse(self) -> None:
        """Note that the time since the last frame went on its analysis, and so is no stall."""
        with self._lock:
            self._heard = self._clock()

    def post(self, delivery: Delivery) -> None:
        """Take the next result."""
        result = delivery.result
        with self._lock:
            self.n_frames += 1
            if result.repeat_of is None:
                self.counts[result.quality] += 1
                self._history.append((result, delivery.work))
                self._delays.append((delivery.arrived + delivery.delay, delivery.delay))
            if delivery.frame is not None:
                self._trail.add(delivery.frame)
                self._site.add(delivery.frame)
            if result.quality != "dropped":
                self._newest_judged = delivery.arrived
                self._latest = delivery if result.repeat_of is None else self._latest

    def end(self, status: str, message: str | None = None) -> None:
        """Mark the run as `ended`, `stopped` or `failed`."""
        self._ending = status, message

    @property
    def status(self) -> str:
        with self._lock:
            return self._status()

    def snapshot(self, after: int = -1) -> tuple[dict[str, Any], View | None]:
        """Return the state as JSON's types, and the picture of its verdict.

        The history holds only frames later than `after`. There is a verdict only while it is
        current.
        """
        with self._lock:
            status, history, counts = self._status(), list(self._history), dict(self.counts)
            latest = self._latest if status == "live" else None
            silence = None if self._heard is None else self._clock() - self._heard
            interval = statistics.fmean(self._intervals or [0.0])
            delay = self._current_delay() if latest else None
        state = {
            "status": status,
            "message": self._ending[1] if self._ending else None,
            "silence": silence,
            "fps": 1 / interval if interval > 0 else None,
            "delay": delay,
            "counts": counts,
            "verdict": latest.result.row(self.classes) if latest else None,
            "site": self._site.verdict(),
            "history": [
                (result.frame, result.quality, result.tissue, result.confidence, work)
                for result, work in history
                if result.frame > after
            ],
        }
        return state, latest.frame.view if latest and latest.frame else None

    def mosaic(self, after: int = -1) -> TrailNews | None:
        """Return what has been added to the mosaic since that frame, if there is a mosaic."""
        with self._lock:
            return self._trail.news(after)

    def _current_delay(self) -> float:
        """The median of the last second's results, since the pace may have changed."""
        since = self._delays[-1][0] - 1
        return statistics.median(delay for ready, delay in self._delays if ready >= since)

    def _patience(self) -> float:
        """Seconds of silence that make a stall. A gap like a recent one is the source's pace."""
        usual = longest_interval(statistics.median_low(self._intervals or [0.0]))
        return max(usual, min(2 * max(self._intervals, default=math.inf), _LONGEST_BENEFIT_SECONDS))

    def _status(self) -> str:
        if self._ending:
            return self._ending[0]
        if self._heard is None:
            return "waiting"
        patience = self._patience()
        if self._clock() - self._heard > patience:
            return "stalled"
        oldest_current = max(self._resumed, self._newest_arrival - patience)
        return "starting" if self._newest_judged < oldest_current else "live"
