"""Choose the best frames of a recording of unknown length, in bounded memory."""

from dataclasses import dataclass

from endosift.geometry.view import View
from endosift.pipeline.results import FrameResult

_STRETCHES = 12


@dataclass(frozen=True, eq=False)
class _Candidate:
    merit: float
    result: FrameResult
    view: View


class BestFrames:
    """Keeps the best informative frame of each class in each of a few stretches of time."""

    def __init__(self) -> None:
        self._span = 1
        self._candidates: dict[tuple[int, str | None], _Candidate] = {}

    def add(self, result: FrameResult, view: View) -> None:
        """Consider the next distinct frame."""
        if result.quality != "informative":
            return
        while result.frame >= self._span * _STRETCHES:
            self._span *= 2
            earlier, self._candidates = self._candidates, {}
            for candidate in earlier.values():
                self._offer(candidate)
        self._offer(_Candidate(_merit(result), result, view))

    def choose(self, count: int) -> list[tuple[FrameResult, View]]:
        """Return up to `count` frames in time order.

        Classes take turns, each with a frame well apart from those chosen. Doubtful frames only
        make up the number.
        """
        # Labels may have corrected a result since it was added.
        left = [c for c in self._candidates.values() if c.result.quality == "informative"]
        chosen: list[_Candidate] = []

        def rank(candidate: _Candidate) -> tuple[bool, int, int, float]:
            result = candidate.result
            turns = sum(other.result.tissue == result.tissue for other in chosen)
            apart = min([self._span, *(abs(other.result.frame - result.frame) for other in chosen)])
            return _doubtful(result), turns, -apart, -candidate.merit

        while left and len(chosen) < count:
            chosen.append(min(left, key=rank))
            left.remove(chosen[-1])
        return [(c.result, c.view) for c in sorted(chosen, key=lambda c: c.result.frame)]

    def _offer(self, candidate: _Candidate) -> None:
        key = (candidate.result.frame // self._span, candidate.result.tissue)
        if key not in self._candidates or candidate.merit > self._candidates[key].merit:
            self._candidates[key] = candidate


def _merit(result: FrameResult) -> float:
    flaw = max(result.noise_score or 0.0, result.motion_score or 0.0)
    return (result.confidence or 0.0) - flaw - 2 * _doubtful(result)


def _doubtful(result: FrameResult) -> bool:
    return bool(result.review or result.uncertain)
