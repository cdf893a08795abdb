"""Telling the copies that an export adds from distinct frames, by their cadence.

No fixed distance separates the two: codec noise between copies can exceed the change between real
frames of a still probe. Copies show as small steps that recur regularly among larger ones.
"""

import math
from collections import deque
from collections.abc import Sequence

from endosift.pipeline.cadence import Cadence, find_cadence

WINDOW = 32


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
