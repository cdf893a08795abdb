"""Pictures for a report, within a fixed budget however long the recording."""

import heapq
from collections import Counter, deque
from pathlib import Path

from endosift.geometry.view import View
from endosift.pipeline.results import FrameResult
from endosift.report.best import BestFrames
from endosift.report.pictures import decode, frame_picture, jpeg, shrink

BUDGET = 17_000_000
_LARGE, _SMALL = 600, 300
# Charged for each picture, so that black frames, which encode to almost nothing, are bounded too.
_OVERHEAD = 1000


class Previews:
    """Collects a picture of each distinct frame until the budget is spent, then makes room.

    First the pictures are halved in size. Then they are thinned evenly over time, and uncertain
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
        self._pictures: dict[int, bytes] = {}
        self._large: deque[int] = deque()
        self._heap: list[tuple[float, int]] = []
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
            picture = jpeg(frame_picture(view, None, result.reason), 92)
            (self.full_frames / f"{result.frame:06d}.jpg").write_bytes(picture)
        priority = self._priority(result)
        if priority <= self._floor:
            return
        image = frame_picture(view, self._side, result.reason)
        self._store(result.frame, jpeg(image))
        heapq.heappush(self._heap, (priority, result.frame))
        if max(image.shape) > _SMALL:
            self._large.append(result.frame)
        self._fit(self._budget)

    def best(self, count: int = 6) -> list[tuple[FrameResult, View]]:
        """Return the best informative frames, spread over tissue classes and over time."""
        return self._best.choose(count)

    def pictures(self, room: int = BUDGET) -> dict[int, bytes]:
        """Return JPEGs by frame number, in order, thinned further if `room` bytes are too few."""
        self._fit(room)
        return dict(self._pictures)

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

    def _store(self, frame: int, picture: bytes) -> None:
        self._size += len(picture) - len(self._pictures.get(frame, b""))
        self._pictures[frame] = picture

    def _fit(self, room: int) -> None:
        """Free only as much as is needed, so that no one frame of a live run takes long."""
        while self._heap and self._size + _OVERHEAD * len(self._heap) > room:
            self._side = _SMALL
            if self._large:
                frame = self._large.popleft()
                self._store(frame, jpeg(shrink(decode(self._pictures[frame]), _SMALL)))
            else:
                self._floor, frame = heapq.heappop(self._heap)
                self._size -= len(self._pictures.pop(frame))
