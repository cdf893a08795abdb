"""Finding how often an export stores each frame, from the steps between neighbouring frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endosift._types import Array, Mask

_LONGEST_RUN = 7


@dataclass(frozen=True)
class Cadence:
    """Stored frames for each distinct one, and the typical step to a copy and to a new frame.

    `copies` marks the steps that it was found in, where the search itself told them apart.
    """

    period: float
    copy_step: float
    real_step: float
    copies: Mask | None


def find_cadence(steps: Sequence[float]) -> Cadence | None:
    """The cadence of these steps between frames, if they have one. NaN stands for a gap."""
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
    plain = _interrupted(sizes)
    if not candidates:
        return plain
    _, copies = max(candidates, key=lambda candidate: candidate[0])
    real = np.flatnonzero(~copies)
    period = float(np.diff(real).mean()) if real.size > 1 else 2.0
    # Two and three copies in turn also fit a period of five, with a real step among its copies.
    if plain is not None and plain.period < 0.6 * period:
        return plain
    return Cadence(period, _typical(sizes[copies]), _typical(sizes[real]), copies)


def _typical(sizes: Array) -> float:
    return float(np.percentile(sizes, 75))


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


def _interrupted(sizes: Array) -> Cadence | None:
    """A fractional or slipping cadence that shows plainly between still or black stretches."""
    large = sizes > np.percentile(sizes, 90) / 4
    gaps = np.diff(np.flatnonzero(large))
    counts = np.bincount(gaps, minlength=_LONGEST_RUN + 3).tolist()
    shortest = max(range(2, _LONGEST_RUN + 2), key=lambda n: (counts[n] + counts[n + 1], n))
    regular = gaps[(gaps == shortest) | (gaps == shortest + 1)]
    if regular.size < max(5, 0.75 * gaps.size):
        return None
    copy, real = _typical(sizes[~large]), _typical(sizes[large])
    return Cadence(float(regular.mean()), copy, real, None) if real > 15 * copy else None
