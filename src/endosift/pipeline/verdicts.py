"""The stages that judge: triage, tissue, and the vote that smooths tissue over time."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from endosift.pipeline.stages import FrameWithNeighbours, Stage
from endosift.pipeline.voting import Voting, majority

if TYPE_CHECKING:
    from endosift.models.tissue import Prediction, TissueModel
    from endosift.models.triage import TriageModel


class ClassifiedFrame(NamedTuple):
    """A frame, and what the tissue model made of it alone, if it was kept."""

    frame: FrameWithNeighbours
    prediction: Prediction | None


class TriageStage(Stage[FrameWithNeighbours, FrameWithNeighbours]):
    """Rejects noise and motion. With no model, every frame stays informative."""

    def __init__(self, model: TriageModel | None) -> None:
        self._model = model

    def push(self, frame: FrameWithNeighbours) -> list[FrameWithNeighbours]:
        if self._model is not None:
            row, verdict = frame.result, self._model.judge(frame.view, frame.before, frame.after)
            row.quality, row.reason, row.noise_score, row.motion_score, row.review = verdict
        return [frame]


class TissueStage(Stage[FrameWithNeighbours, ClassifiedFrame]):
    """Classifies each informative frame on its own, unless the model prunes it."""

    def __init__(self, model: TissueModel | None) -> None:
        self._model = model

    def push(self, frame: FrameWithNeighbours) -> list[ClassifiedFrame]:
        if self._model is None or frame.result.quality != "informative":
            return [ClassifiedFrame(frame, None)]
        if self._model.prunes(frame.view):
            frame.result.quality, frame.result.reason = "noise", "low entropy"
            return [ClassifiedFrame(frame, None)]
        return [ClassifiedFrame(frame, frame.view.derived(self._model.predict))]


class VoteStage(Stage[ClassifiedFrame, FrameWithNeighbours]):
    """Names each frame's tissue by the majority of the frames around it."""

    def __init__(self, model: TissueModel | None, voting: Voting) -> None:
        self._model, self.delay = model, voting.after
        self._voted: deque[Prediction | None] = deque(maxlen=voting.before)
        self._waiting: deque[ClassifiedFrame] = deque()

    def push(self, frame: ClassifiedFrame) -> list[FrameWithNeighbours]:
        self._waiting.append(frame)
        return [self._vote()] if len(self._waiting) > self.delay else []

    def flush(self) -> list[FrameWithNeighbours]:
        ready = [self._vote() for _ in range(len(self._waiting))]
        self._voted.clear()
        return ready

    def _vote(self) -> FrameWithNeighbours:
        voters = [*self._voted, *(each.prediction for each in self._waiting)]
        frame, own = self._waiting.popleft()
        self._voted.append(own)
        if self._model is not None and own is not None:
            classes, row = self._model.classes, frame.result
            winner, mean = majority([voter.probabilities for voter in voters if voter is not None])
            row.tissue, row.confidence = classes[winner], float(mean[winner])
            row.probabilities = dict(zip(classes, mean.tolist(), strict=True))
            row.unvoted = dict(zip(classes, own.probabilities.tolist(), strict=True))
            reason = self._model.uncertain_reason(frame.view, own.is_novel, row.confidence)
            row.uncertain, row.uncertain_reason = reason is not None, reason
        return frame
