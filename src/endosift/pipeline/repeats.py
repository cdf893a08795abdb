"""Telling the copies that an export adds from distinct frames, by their cadence.

No fixed distance separates the two: codec noise between copies can exceed the change between real
frames of a still probe. Copies show as small steps that recur regularly among larger ones.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from endosift._types import Array, Mask

WINDOW = 32
_LONGEST_RUN = 7


@dataclass(frozen=True)
class _Cadence:
    period: float
    copy_step: float
    copies: Mask
    strength: float


class RepeatFinder:
    """Marks repeats from the step (a mean absolute difference) between each frame and the last.

    A step of NaN stands for a gap, after which a frame is always distinct.
    """

    def __init__(self) -> None:
        self._cadence: _Cadence | None = None
        self._recent: deque[float] = deque(maxlen=WINDOW)
        self._n_steps = self._n_copies = self._run = 0
        self._real_step = 0.0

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
        copy, real = self._cadence.copy_step, self._real_step
        if self._run + 1 < math.floor(self._cadence.period + 0.15):  # A copy is due.
            return step <= max(1.5 * copy, min(0.5 * real, 10 * copy + 0.05 * real))
        return step <= 3 * copy and step < 0.3 * real

    def _record(self, step: float, is_copy: bool) -> None:
        self._recent.append(step)
        self._n_steps += 1
        self._n_copies += is_copy
        self._run = self._run + 1 if is_copy else 0
        if not is_copy and not math.isnan(step):
            self._real_step = step

    def _review(self) -> None:
        """Follow a cadence that appears, changes or ends. A still or dark stretch keeps it."""
        found = _find_cadence(self._recent)
        if found is not None:
            self._cadence = found
        elif self._cadence and self._n_copies < 0.4 * WINDOW * (1 - 1 / self._cadence.period):
            self._cadence = None
        self._n_steps = self._n_copies = 0


def _find_cadence(steps: Sequence[float]) -> _Cadence | None:
    sizes = np.array(steps, float)
    if sizes.size < 3 or not (sizes > 0).any():
        return None
    largest = np.nanmax(sizes)
    sizes[np.isnan(sizes)] = largest
    logs = np.log(np.maximum(sizes, 1e-3 * largest))
    found = (_cadence(sizes, logs, _dips(logs, run)) for run in range(1, _LONGEST_RUN + 1))
    return max(filter(None, found), key=lambda cadence: cadence.strength, default=None)


def _dips(logs: Array, longest_run: int) -> Mask:
    """The steps in short runs that are well under those on both sides."""
    padded = np.pad(logs, longest_run, constant_values=logs.max())
    peaks = sliding_window_view(padded, longest_run + 1).max(axis=1)
    depths = sliding_window_view(peaks, longest_run + 1).min(axis=1) - logs
    dips = depths > math.log(1.6)
    # Among deep dips, a shallow one is the probe slowing down.
    return dips & (depths > 0.4 * np.median(depths[dips])) if dips.any() else dips


def _cadence(sizes: Array, logs: Array, copies: Mask) -> _Cadence | None:
    """The cadence that these copies follow, if they are regular and clearly the smaller steps."""
    share = float(copies.mean())
    events = np.flatnonzero(copies if share <= 0.5 else ~copies)
    if events.size < 2:
        return None
    gaps = np.diff(events)
    shortest = math.floor(gaps.mean() + 0.15)
    regular = np.isin(gaps, (shortest, shortest + 1)).mean() >= 0.75 and gaps.mean() > 1.7
    margin = max(events[0], copies.size - 1 - events[-1], gaps.max() - 1)
    separation = float(np.median(logs[~copies]) - np.median(logs[copies]))
    # Occasional copies, as in 24 to 30 frames a second, need more proof than every other frame.
    needed = math.log(1.9 if share > 0.4 else 4)
    if not regular or margin > min(2 * shortest + 2, 10) or gaps.mean() > _LONGEST_RUN + 1:
        return None
    if separation < needed or separation * events.size < 4:
        return None
    period = float(gaps.mean() / (gaps.mean() - 1) if share <= 0.5 else gaps.mean())
    strength = share * (1 - share) * float(logs[~copies].mean() - logs[copies].mean()) ** 2
    return _Cadence(period, float(np.percentile(sizes[copies], 75)), copies, strength)
