"""Telling the copies that an export adds from distinct frames, by their cadence.

No fixed distance separates the two: codec noise between copies can exceed the change between real
frames of a still probe. Copies show as small steps that recur regularly among larger ones.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endosift._types import Array, Mask

WINDOW = 32
_LONGEST_RUN = 7


@dataclass(frozen=True)
class _Cadence:
    period: float
    copy_step: float
    copies: Mask


class RepeatFinder:
    """Marks repeats from the step (a mean absolute difference) between each frame and the last.

    A step of NaN stands for a gap, after which a frame is always distinct.
    """

    def __init__(self) -> None:
        self._cadence: _Cadence | None = None
        self._recent: deque[float] = deque(maxlen=WINDOW)
        self._n_steps = self._n_copies = self._run = self._trust = 0
        self._real_steps: deque[float] = deque([0.0], maxlen=3)

    def start(self, steps: Sequence[float]) -> list[bool]:
        """Fix the cadence from the first steps, and say which of them lead to a repeat."""
        self._cadence = _find_cadence(steps)
        copies = [False] * len(steps) if self._cadence is None else self._cadence.copies.tolist()
        for step, is_copy in zip(steps, copies, strict=True):
            self._record(step, is_copy)
        return copies

    def push(self, step: float) -> bool:
        """Whether the frame that this step leads to is a repeat."""
        is_copy = self._is_copy(step)
        self._record(step, is_copy)
        if self._n_steps >= WINDOW:
            self._review()
        return is_copy

    def _is_copy(self, step: float) -> bool:
        if self._cadence is None or self._run > self._cadence.period:
            return False
        copy, real = self._cadence.copy_step, self._real_steps[-1]
        shortfall = self._cadence.period - (self._run + 1)
        if shortfall > 0.85:  # A copy is due.
            return step <= max(1.5 * copy, min(0.5 * real, 10 * copy + 0.05 * real))
        real = min(self._real_steps)
        if shortfall > 0.15:  # A fractional cadence sometimes has one here.
            return step <= 4 * copy + 0.04 * real and step < 0.4 * real
        copy = min(copy, 3 * self._recent[-1])
        return step <= 1.5 * copy + 0.04 * real and step < 0.3 * real

    def _record(self, step: float, is_copy: bool) -> None:
        self._recent.append(step)
        self._n_steps += 1
        self._n_copies += is_copy
        self._run = self._run + 1 if is_copy else 0
        if not is_copy and not math.isnan(step):
            self._real_steps.append(step)

    def _review(self) -> None:
        """Follow a cadence that appears, changes or ends.

        A still or dark stretch hides a cadence, which outlasts it the longer it has been seen.
        """
        found = _find_cadence(self._recent)
        self._trust = min(self._trust + 3, 30) if found else max(self._trust - 1, 0)
        if found is not None:
            self._cadence = found
        elif self._cadence is not None:
            expected = WINDOW * (1 - 1 / self._cadence.period)
            if not self._trust or self._n_copies < 0.4 * expected:
                self._cadence = None
        self._n_steps = self._n_copies = 0


def _find_cadence(steps: Sequence[float]) -> _Cadence | None:
    sizes = np.array(steps, float)
    if sizes.size < 3 or not (sizes > 0).any():
        return None
    largest = np.nanmax(sizes)
    sizes[np.isnan(sizes)] = largest
    logs = np.log(np.maximum(sizes, 1e-3 * largest))
    # The plainest cadence that fits is preferred: every frame twice, then any steady one.
    options = [(2.0 if n == 2 else 1.25, _steady(logs, n)) for n in range(2, _LONGEST_RUN + 2)]
    options += [(1.0, _uneven(logs, run)) for run in range(1, _LONGEST_RUN + 1)]
    candidates = [
        (preference * _strength(logs, copies), copies)
        for preference, copies in options
        if copies is not None
    ]
    if not candidates:
        return None
    _, copies = max(candidates, key=lambda candidate: candidate[0])
    real = np.flatnonzero(~copies)
    period = float(np.diff(real).mean()) if real.size > 1 else 2.0
    return _Cadence(period, float(np.percentile(sizes[copies], 75)), copies)


def _strength(logs: Array, copies: Mask) -> float:
    """The variance between the two kinds of step."""
    return float(copies.var() * (logs[~copies].mean() - logs[copies].mean()) ** 2)


def _steady(logs: Array, period: int) -> Mask | None:
    """The copies, if every frame is stored exactly `period` times.

    Each copy is compared only with the real steps around it, as the probe's speed varies widely.
    """
    if logs.size < 2 * period - 1:
        return None
    places = np.arange(logs.size)
    phase = np.argmax(np.bincount(places % period, logs) / np.bincount(places % period))
    copies = places % period != phase
    padded = np.concatenate([[np.inf] * period, logs, [np.inf] * period])
    previous = places[copies] - (places[copies] - phase) % period + period
    depths = np.minimum(padded[previous], padded[previous + period]) - logs[copies]
    # A slip leaves copies above real steps; a still or black stretch only levels them.
    if depths.min() < -math.log(2.5) or np.count_nonzero(depths < -0.1) >= 0.1 * depths.size:
        return None
    # A long period fits chance peaks more easily, so it needs deeper dips.
    is_deep = np.median(depths) > min(0.4 * (period - 1) ** 1.5, 2) and depths.sum() > 4
    return copies if is_deep else None


def _dips(logs: Array, longest_run: int) -> Mask:
    """The steps in short runs that are well under those on both sides."""
    border = np.full(longest_run, logs.max())
    windows = np.add.outer(np.arange(logs.size + longest_run), np.arange(longest_run + 1))
    peaks = np.concatenate([border, logs, border])[windows].max(axis=1)
    depths = peaks[windows[: logs.size]].min(axis=1) - logs
    dips: Mask = depths > math.log(1.6)
    # Among deep dips, a shallow one is the probe slowing down.
    if dips.any():
        dips &= depths > 0.4 * np.median(depths[dips])
    return dips


def _uneven(logs: Array, longest_run: int) -> Mask | None:
    """The copies, if they follow a fractional or slipping cadence.

    A jerky probe makes dips too, so these must lie well under the window's other steps.
    """
    copies = _dips(logs, longest_run)
    events = np.flatnonzero(copies if copies.mean() <= 0.5 else ~copies)
    if events.size < 3 or not 1.7 < np.diff(events).mean() <= _LONGEST_RUN + 1:
        return None
    if _regularity(events, logs.size) < 0.75:
        return None
    clearance = np.percentile(logs[~copies], 15) - np.percentile(logs[copies], 85)
    return copies if clearance > math.log(2.8) else None


def _regularity(events: Array, length: int) -> float:
    """The share of gaps that are within one of each other; 0 if events miss part of the window."""
    gaps = np.diff(events)
    shortest = math.floor(gaps.mean() + 0.15)
    if max(events[0], length - 1 - events[-1], gaps.max() - 1) > min(2 * shortest + 2, 10):
        return 0.0
    return float(np.mean((gaps == shortest) | (gaps == shortest + 1)))
