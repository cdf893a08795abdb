"""Summing up a recording from the results of its frames."""

from collections import Counter, defaultdict
from typing import Any

from endosift.models.verdicts import winner
from endosift.pipeline.results import QUALITIES, FrameResult

SEGMENT_COLUMNS = ("first_frame", "last_frame", "start_time", "end_time", "quality", "tissue")


class Tally:
    """Counts, segments and the recording's verdict, from results in order."""

    def __init__(self) -> None:
        self.n_frames = self._n_uncertain = 0
        self.counts = Counter(dict.fromkeys(QUALITIES, 0))
        self.segments: list[dict[str, Any]] = []
        self._votes = Counter[str]()
        self._support: defaultdict[str, float] = defaultdict(float)

    def add(self, result: FrameResult) -> None:
        self.n_frames += 1
        time = None if result.time is None else round(result.time, 6)
        verdict = {"quality": result.quality, "tissue": result.tissue}
        if not self.segments or not verdict.items() <= self.segments[-1].items():
            self.segments.append({"first_frame": result.frame, "start_time": time, **verdict})
        self.segments[-1].update(last_frame=result.frame, end_time=time)
        if result.repeat_of is None:
            self.counts[result.quality] += 1
            if result.tissue is not None:
                self._add_vote(result, result.tissue)

    def verdict(self) -> dict[str, Any] | None:
        """The tissue of most informative frames, with its mean probability over all of them."""
        if not self._votes:
            return None
        names, total = list(self._votes), self._votes.total()
        tissue = names[winner(list(self._votes.values()), [self._support[n] for n in names])]
        return {
            "tissue": tissue,
            "confidence": round(self._support[tissue] / total, 4),
            "share": round(self._votes[tissue] / total, 4),
            "uncertain": self._n_uncertain > total / 2,
        }

    def _add_vote(self, result: FrameResult, tissue: str) -> None:
        self._votes[tissue] += 1
        self._n_uncertain += bool(result.uncertain)
        labelled = result.confidence is None
        for name, probability in ({tissue: 1.0} if labelled else result.probabilities).items():
            self._support[name] += probability
