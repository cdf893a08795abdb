"""The streaming engine that gives every frame its verdict."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.cores import shows_cores
from endosift.geometry.field import Field
from endosift.geometry.view import Limits, View
from endosift.models.loading import as_bundle, as_tissue_model, as_triage_model
from endosift.pipeline.neighbours import Linked, Linker
from endosift.pipeline.results import FrameResult
from endosift.pipeline.settings import Settings
from endosift.pipeline.stream import FrameStream
from endosift.pipeline.voting import majority

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import Prediction, TissueModel
    from endosift.models.triage import TriageModel

Observer = Callable[[FrameResult, View], None]


@dataclass
class _Judged:
    linked: Linked
    result: FrameResult
    prediction: Prediction | None = None


class Analyzer:
    """Triages frames and names their tissue, as they arrive, in constant memory.

    At the start it holds back up to 32 lit frames, to fix the field and the cadence of repeats.
    After that a frame's result is ready when the next distinct frame has been pushed, or one push
    later if that frame looks like an extra copy.
    Use one Analyzer for each recording, from one thread at a time.

    Parameters
    ----------
    tissue_model : TissueModel or path, optional
    triage_model : TriageModel, path, "builtin" or None
        None keeps every lit frame.
    bundle : Bundle or path, optional
        For raw frames with visible cores.
    settings : Settings, optional
    observer : callable, optional
        Called with each distinct frame's result and `View`, when the result is ready.
    limits : (low, high), optional
        The recording's contrast map, for a model that was trained with one map per recording.

    Examples
    --------
    >>> analyzer = Analyzer()
    >>> [result.quality for result in analyzer.push(np.zeros((64, 64), np.uint8))]
    ['noise']
    >>> analyzer.flush()
    []
    """

    def __init__(
        self,
        tissue_model: TissueModel | str | PathLike[str] | None = None,
        *,
        triage_model: TriageModel | Literal["builtin"] | str | PathLike[str] | None = "builtin",
        bundle: Bundle | str | PathLike[str] | None = None,
        settings: Settings | None = None,
        observer: Observer | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.tissue_model = as_tissue_model(tissue_model)
        self.triage_model = as_triage_model(triage_model)
        self.bundle = as_bundle(bundle)
        self.settings = settings or Settings()
        self.observer, self._limits = observer, limits
        if limits is None and needs_limits(self.tissue_model, self.triage_model):
            raise InputError(
                "this model uses one contrast map per recording, which only a whole file can give."
            )
        self._stream = FrameStream(self.settings, self.bundle, limits)
        self._linker = Linker(self.triage_model, self.settings.stills)
        self._voting = self.settings.voting(
            self.tissue_model.recipe.window if self.tissue_model else 1
        )
        self._voted: deque[Prediction | None] = deque(maxlen=self._voting.before)
        self._unvoted: deque[_Judged] = deque()
        self._latest: tuple[View, Prediction] | None = None

    @property
    def field(self) -> Field | None:
        """The field of view, once it is fixed; for stills, the last one's."""
        return self._stream.field

    @property
    def classes(self) -> tuple[str, ...]:
        return self.tissue_model.classes if self.tissue_model else ()

    def push(
        self, pixels: Array, time: float | None = None, file: str | None = None
    ) -> list[FrameResult]:
        """Take the next 2-D frame, and return the results that are now ready, in order.

        The array is not kept, so its buffer can be reused.
        """
        return self._results(self._linker.push(self._stream.push(pixels, time, file)))

    def drop(self, time: float | None = None) -> list[FrameResult]:
        """Note a frame that was lost. Nothing is compared or voted across it."""
        return self._results(self._linker.push(self._stream.drop(time)))

    def flush(self) -> list[FrameResult]:
        """Return every result that is still held back."""
        linked = self._linker.push(self._stream.flush()) + self._linker.flush()
        return self._results(linked) + self._vote(keep=0)

    def work_ahead(self) -> None:
        """Classify the frame that waits for its neighbour, so that the next `push` returns sooner.

        Call it while waiting for the camera. It changes no result.
        """
        waiting = self._linker.waiting
        if self.tissue_model is not None and waiting and waiting.step.view is not None:
            self._predict(self.tissue_model, waiting.step.view)

    def warm_up(self, shape: tuple[int, int] = (256, 256), dtype: Any = np.uint8) -> None:
        """Compile and load everything that frames of this kind need, without using up a frame."""
        shape = (self.bundle and self.bundle.shape) or shape
        grain = np.random.default_rng(0).integers(250, size=shape).astype(dtype)
        if self.bundle is None:
            shows_cores(grain.astype(np.float32))
        # Any model takes a disc of unknown pixel size.
        disc = f"{shape[1] / 2},{shape[0] / 2},{min(shape)}"
        stream = FrameStream(Settings(field=disc, reconstructed=True), self.bundle, self._limits)
        stream.push(grain)
        view = stream.flush()[0].view
        assert view is not None
        if self.triage_model is not None:
            here = self.triage_model.describe(view)
            self.triage_model.judge(here, self.triage_model.compare(here, here), None)
        if self.tissue_model is not None:
            self.tissue_model.prunes(view)
            self.tissue_model.predict(view)

    def _results(self, frames: Iterable[Linked]) -> list[FrameResult]:
        ready = []
        for linked in frames:
            if linked.step.dropped:
                ready += self._vote(keep=0)
                self._voted.clear()
            self._unvoted.append(self._judge(linked))
            ready += self._vote(keep=0 if linked.step.view is None else self._voting.after)
        return ready

    def _judge(self, linked: Linked) -> _Judged:
        step = linked.step
        result = FrameResult(step.index, step.time, step.file)
        if step.dropped:
            result.quality = "dropped"
        elif step.view is None:
            result.quality, result.reason = "noise", step.blank
            result.noise_score, result.motion_score = 1.0, 0.0
        elif self.triage_model is not None:
            verdict = self.triage_model.judge(linked.here, linked.before, linked.after)
            result = FrameResult(step.index, step.time, step.file, None, *verdict)
        if step.view is None or self.tissue_model is None or result.quality != "informative":
            return _Judged(linked, result)
        if self.tissue_model.prunes(step.view):
            return _Judged(linked, replace(result, quality="noise", reason="low entropy"))
        return _Judged(linked, result, self._predict(self.tissue_model, step.view))

    def _predict(self, model: TissueModel, view: View) -> Prediction:
        if self._latest is None or self._latest[0] is not view:
            self._latest = view, model.predict(view)
        return self._latest[1]

    def _vote(self, keep: int) -> list[FrameResult]:
        """Finish all but the last `keep` judged frames, whose votes still wait for later ones."""
        ready = []
        while len(self._unvoted) > keep:
            voters = [*self._voted, *(judged.prediction for judged in self._unvoted)]
            judged = self._unvoted.popleft()
            self._voted.append(judged.prediction)
            result, view = judged.result, judged.linked.step.view
            if judged.prediction is not None:
                self._name_tissue(result, judged.prediction, [v for v in voters if v is not None])
            if self.observer is not None and view is not None:
                self.observer(result, view)
            ready.append(result)
            ready += [
                replace(result, frame=s.index, time=s.time, file=s.file, repeat_of=s.repeat_of)
                for s in judged.linked.repeats
            ]
        return ready

    def _name_tissue(self, result: FrameResult, own: Prediction, voters: list[Prediction]) -> None:
        assert self.tissue_model is not None
        winner, mean = majority([voter.probabilities for voter in voters])
        result.tissue, result.confidence = self.classes[winner], float(mean[winner])
        result.probabilities = dict(zip(self.classes, mean.tolist(), strict=True))
        result.uncertain = own.is_novel or result.confidence < self.tissue_model.least_confidence


def needs_limits(*models: TissueModel | TriageModel | None) -> bool:
    """Whether any of the models was trained with one contrast map per recording."""
    return any(model is not None and model.recipe.contrast == "recording" for model in models)
