"""Telling the copies that an export adds from distinct frames, by their cadence.

No fixed distance separates the two: codec noise between copies can exceed the change between real
frames of a still probe. Copies show as small steps that recur regularly among larger ones.
"""

import math
from collections import deque
from collections.abc import Sequence

import cv2

from endosift._types import Array
from endosift.pipeline.cadence import Cadence, find_cadence
from endosift.pipeline.stages import Break, FrameInField, Stage

WINDOW = 32


class RepeatStage(Stage[FrameInField, FrameInField]):
    """Fixes the cadence from the first frames, then follows it, and sets `repeat_of`."""

    delay = 1

    def __init__(self, stills: bool = False) -> None:
        self._stills = stills
        self._finder = RepeatFinder()
        self._first_steps: list[float] | None = []
        self._undecided: deque[FrameInField | Break] = deque()
        self._last_sample: Array | None = None
        self._last_distinct: int | None = None

    def push(self, frame: FrameInField) -> list[FrameInField | Break]:
        if self._stills:
            return [frame]
        last, self._last_sample = self._last_sample, frame.view.sample
        if last is None:
            return self._take(frame, math.nan)
        return self._take(frame, cv2.norm(frame.view.sample, last, cv2.NORM_L1) / last.size)

    def interrupt(self, gap: Break) -> list[FrameInField | Break]:
        self._last_sample = None
        return self._take(gap, math.nan) if self._first_steps else [*self.flush(), gap]

    def flush(self) -> list[FrameInField | Break]:
        ready = self._start() + self._marked(self._finder.flush())
        self._last_sample = self._last_distinct = None
        return ready

    def _take(self, item: FrameInField | Break, step: float) -> list[FrameInField | Break]:
        self._undecided.append(item)
        if self._first_steps is None:
            return self._marked(self._finder.push(step))
        self._first_steps.append(step)
        return self._start() if len(self._first_steps) >= WINDOW else []

    def _start(self) -> list[FrameInField | Break]:
        if not self._first_steps:
            return []
        steps, self._first_steps = self._first_steps[1:], None
        return self._marked([False, *self._finder.start(steps)])

    def _marked(self, copies: list[bool]) -> list[FrameInField | Break]:
        """The oldest undecided frames, now that it is known which of them are copies."""
        ready = [self._undecided.popleft() for _ in copies]
        for item, is_copy in zip(ready, copies, strict=True):
            if isinstance(item, Break):
                self._last_distinct = None
            elif is_copy and self._last_distinct is not None:
                item.result.repeat_of = self._last_distinct
            else:
                self._last_distinct = item.result.frame
        return ready


class RepeatFinder:
    """Marks repeats from the step (a mean absolute difference) between each frame and the last.

    A step of NaN stands for a gap, after which a frame is always distinct. Each method returns, in
    order, whether the frames that it has now decided are repeats. A small step where no copy is
    due waits for the next one, which is large after an extra copy and small if the probe stopped.
    """

    def __init__(self) -> None:
        self._cadence: Cadence | None = None
        self._recent: deque[float] = deque(maxlen=WINDOW)
        self._n_steps = self._n_copies = self._run = self._trust = 0
        self._real_steps: deque[float] = deque([0.0], maxlen=3)
        self._waiting: float | None = None

    def start(self, steps: Sequence[float]) -> list[bool]:
        """Fix the cadence from the first steps."""
        self._cadence = cadence = find_cadence(steps)
        if cadence is None:
            return [self._record(step, False) for step in steps]
        if cadence.copies is None:
            self._real_steps.extend([cadence.real_step] * 3)
            return [is_copy for step in steps for is_copy in self.push(step)]
        return list(map(self._record, steps, cadence.copies.tolist()))

    def push(self, step: float) -> list[bool]:
        """Take the next step."""
        decided, cadence = self.flush(step), self._cadence
        if cadence is None or self._run > cadence.period:
            return [*decided, self._record(step, False)]
        shortfall = cadence.period - (self._run + 1)
        if shortfall > 0.85:
            return [*decided, self._record(step, self._is_due_copy(step, cadence))]
        if self._may_be_extra_copy(step, cadence, expected=shortfall > 0.15):
            self._waiting = step
            return decided
        return [*decided, self._record(step, False)]

    def flush(self, following: float = math.nan) -> list[bool]:
        """Decide the step that waits, by the one that follows it if that is known."""
        step, self._waiting = self._waiting, None
        if step is None:
            return []
        stopped = following <= max(2.5 * step, 0.03 * min(self._real_steps))
        return [self._record(step, not stopped)]

    def _is_due_copy(self, step: float, cadence: Cadence) -> bool:
        copy, real = cadence.copy_step, self._real_steps[-1]
        # While the probe is still, a codec spreads each change over the copies; trust the cadence.
        still = min(0.07 * cadence.real_step, 10 * real)
        return step <= max(1.5 * copy, still, min(0.5 * real, 10 * copy + 0.05 * real))

    def _may_be_extra_copy(self, step: float, cadence: Cadence, expected: bool) -> bool:
        """`expected` is for the place where a fractional cadence sometimes has a copy."""
        if expected:
            copy, real = 4 * cadence.copy_step, self._real_steps[-1]
        else:
            copy, real = 1.5 * min(cadence.copy_step, 3 * self._recent[-1]), min(self._real_steps)
        return step <= copy + 0.04 * real and step < 0.35 * real

    def _record(self, step: float, is_copy: bool) -> bool:
        self._recent.append(step)
        self._n_steps += 1
        self._n_copies += is_copy
        self._run = self._run + 1 if is_copy else 0
        if not is_copy and not math.isnan(step):
            self._real_steps.append(step)
        if self._n_steps >= WINDOW:
            self._review()
        return is_copy

    def _review(self) -> None:
        """Follow a cadence that appears, changes or ends.

        A still or dark stretch hides a cadence, which outlasts it the longer it has been seen.
        """
        found = find_cadence(self._recent)
        self._trust = min(self._trust + 3, 30) if found else max(self._trust - 1, 0)
        if found is not None:
            self._cadence = found
        elif self._cadence is not None:
            expected = WINDOW * (1 - 1 / self._cadence.period)
            if not self._trust or self._n_copies < 0.4 * expected:
                self._cadence = None
        self._n_steps = self._n_copies = 0
