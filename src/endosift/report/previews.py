"""Pictures for a report, within a fixed budget however long the recording."""

import heapq
from collections import Counter
from pathlib import Path

from endosift.geometry.view import View
from endosift.pipeline.results import FrameResult
from endosift.report.best import BestFrames
from endosift.report.pictures import decode, jpeg, shrink

BUDGET = 17_000_000
_LARGE, _SMALL = 600, 300
# Charged for each picture, so that black frames, which encode to almost nothing, are bounded too.
_OVERHEAD = 1000


class Previews:
    """Collects a picture of each distinct frame until the budget is spent, then makes room.

    First all pictures are halved. After that they are thinned evenly over time, and doubtful
    and rejected frames keep theirs longest.

    Parameters
    ----------
    full_frames
        A folder beside the page, which also gets every distinct frame at full size.
    budget
        Bytes of JPEG to keep.
    """

    def __init__(self, full_frames: Path | None = None, *, budget: int = BUDGET) -> None:
        self.full_frames = full_frames
        self._budget = budget
        self._side = _LARGE
        self._heap: list[tuple[float, int, bytes]] = []
        self._size = 0
        self._floor = float("-inf")
        self._seen: Counter[int] = Counter()
        self._quality, self._run = "", 0
        self._best = BestFrames()
        if full_frames is not None:
            full_frames.mkdir(parents=True, exist_ok=True)

    def add(self, result: FrameResult, view: View) -> None:
        """Take the next distinct frame."""
        self._best.add(result, view)
        if self.full_frames is not None:
            (self.full_frames / f"{result.frame:06d}.jpg").write_bytes(jpeg(view.stretched, 92))
        priority = self._priority(result)
        if priority <= self._floor:
            return
        self._keep(priority, result.frame, jpeg(shrink(view.stretched, self._side)))
        if self._size > self._budget and self._side == _LARGE:
            self._halve()
        self._thin(self._budget)

    def best(self, count: int = 6) -> list[tuple[FrameResult, View]]:
        """Return the best informative frames, spread over tissue classes and over time."""
        return self._best.choose(count)

    def pictures(self, room: int = BUDGET) -> dict[int, bytes]:
        """Return JPEGs by frame number, in order, thinned further if `room` bytes are too few."""
        self._thin(room)
        return dict(sorted((frame, picture) for _, frame, picture in self._heap))

    def _priority(self, result: FrameResult) -> float:
        self._run = self._run + 1 if result.quality == self._quality else 0
        self._quality = result.quality
        rejected = result.quality != "informative"
        # Deep inside a long run of rejections, one frame looks like the next.
        weight = 8 if result.review or (rejected and self._run < 4) else 2 if rejected else 1
        ordinal = self._seen[weight]
        self._seen[weight] += 1
        # Counts in bit-reversed order: those under any bound are evenly spread.
        return -int(f"{ordinal:032b}"[::-1], 2) / weight

    def _keep(self, priority: float, frame: int, picture: bytes) -> None:
        heapq.heappush(self._heap, (priority, frame, picture))
        self._size += len(picture) + _OVERHEAD

    def _halve(self) -> None:
        large, self._heap, self._size, self._side = self._heap, [], 0, _SMALL
        for priority, frame, picture in large:
            image = decode(picture)
            fits = max(image.shape) <= _SMALL
            self._keep(priority, frame, picture if fits else jpeg(shrink(image, _SMALL)))

    def _thin(self, room: int) -> None:
        while self._heap and self._size > room:
            self._floor, _, picture = heapq.heappop(self._heap)
            self._size -= len(picture) + _OVERHEAD
