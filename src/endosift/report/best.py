"""Choose the best frames of a recording of unknown length, in bounded memory."""

from dataclasses import dataclass

from endosift.geometry.view import View
from endosift.mosaics.views import is_doubtful, merit, same_view
from endosift.pipeline.results import FrameResult

_STRETCHES = 16


@dataclass(frozen=True, eq=False)
class _Candidate:
    merit: float
    result: FrameResult
    view: View
    #: The fields of tissue that had been seen by then.
    area: float


class BestFrames:
    """Keeps the best informative frame of each class in each of a few stretches of tissue."""

    def __init__(self) -> None:
        self._span, self._area = 0.25, 0.0
        self._candidates: dict[tuple[float, str | None], _Candidate] = {}

    def add(self, result: FrameResult, view: View) -> None:
        """Consider the next distinct frame."""
        if result.quality != "informative":
            return
        self._area += 1 if result.new_area is None else result.new_area
        while self._area >= self._span * _STRETCHES:
            self._span *= 2
            earlier, self._candidates = self._candidates, {}
            for candidate in earlier.values():
                self._offer(candidate)
        self._offer(_Candidate(merit(result), result, view, self._area))

    def choose(self, count: int) -> list[tuple[FrameResult, View]]:
        """Return up to `count` frames in time order, no two of which show the same view.

        Classes take turns, each with a frame well apart from those chosen. Doubtful frames only
        make up the number.
        """
        # Labels may have corrected a result since it was added.
        left = [c for c in self._candidates.values() if c.result.quality == "informative"]
        chosen: list[_Candidate] = []

        def rank(candidate: _Candidate) -> tuple[bool, int, float, float]:
            turns = sum(other.result.tissue == candidate.result.tissue for other in chosen)
            apart = min([self._span, *(abs(other.area - candidate.area) for other in chosen)])
            return is_doubtful(candidate.result), turns, -apart, -candidate.merit

        while left and len(chosen) < count:
            chosen.append(best := min(left, key=rank))
            left.remove(best)
            left = [
                c for c in left if not same_view(c.result, best.result, best.view.field.diameter)
            ]
        return [(c.result, c.view) for c in sorted(chosen, key=lambda c: c.result.frame)]

    def _offer(self, candidate: _Candidate) -> None:
        key = (candidate.area // self._span, candidate.result.tissue)
        if key not in self._candidates or candidate.merit > self._candidates[key].merit:
            self._candidates[key] = candidate
