"""The streaming engine that gives every frame its verdict."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from statistics import median_low
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from endosift._types import Array
from endosift.geometry.field import Field
from endosift.geometry.view import Limits, View, checked_frame
from endosift.models.loading import as_bundle, as_tissue_model, as_triage_model
from endosift.models.scale import check_contrast
from endosift.pipeline.ahead import LookAheadStage, read_ahead
from endosift.pipeline.field import FieldStage, warm_up_search
from endosift.pipeline.placement import PlacementStage
from endosift.pipeline.registration import RegistrationStage
from endosift.pipeline.repeats import RepeatStage
from endosift.pipeline.results import FrameResult
from endosift.pipeline.sampler import Sampler
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import Break, FrameInField, FrameWithNeighbours, PushedFrame
from endosift.pipeline.verdicts import TissueStage, TriageStage, VoteStage

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.io.recording import Frame
    from endosift.models.tissue import TissueModel
    from endosift.models.triage import TriageModel

_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_INTERVALS = 4


class AnalyzedFrame(NamedTuple):
    """What leaves the engine for each stored frame. Repeats and breaks have no `frame`."""

    result: FrameResult
    frame: FrameWithNeighbours | None


class Analyzer:
    """Triages frames and names their tissue, as they arrive, in constant memory.

    At the start it holds back up to 32 lit frames, to find the field and the cadence of repeats,
    and it does so again whenever the field changes.
    After that a frame's result is ready when the next distinct frame has been pushed, or one push
    later if that frame looks like an extra copy.
    Use one Analyzer for each recording, from one thread at a time.

    Parameters
    ----------
    tissue_model : TissueModel or path, optional
        Names the tissue of informative frames.
    triage_model : TriageModel, path, "builtin" or None
        Rejects noise and motion. None keeps every lit frame.
    bundle : Bundle or path, optional
        For raw frames with visible cores.
    settings : Settings, optional
        What is known about the frames, and how they vote.
    observer : callable, optional
        Called with each distinct frame's result and `View`, when the result is ready.
    limits : (low, high), optional
        The recording's contrast map, for a model that was trained with one map per recording.
    sampler : Sampler, optional
        For a stored recording. It lets later frames, and colour, tell the tissue from the
        endoscope's picture.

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
        observer: Callable[[FrameResult, View], None] | None = None,
        limits: Limits | None = None,
        sampler: Sampler | None = None,
    ) -> None:
        self.tissue_model = as_tissue_model(tissue_model)
        self.triage_model = as_triage_model(triage_model)
        self.bundle = as_bundle(bundle)
        self.settings = settings or Settings()
        self._observer, self._limits = observer, limits
        check_contrast(limits, self.tissue_model, self.triage_model)
        window = self.tissue_model.recipe.window if self.tissue_model else 1
        self._field = FieldStage(self.settings, self.bundle, limits, sampler)
        self._repeats = RepeatStage(self.settings.stills)
        self._registration = RegistrationStage()
        self._triage = TriageStage(self.triage_model)
        self._ahead: LookAheadStage | None = None
        self._tissue = TissueStage(self.tissue_model)
        self._vote = VoteStage(self.tissue_model, self.settings.voting(window))
        self._placement = PlacementStage(self.settings.stills)
        self._n_frames = 0
        self._times: deque[float] = deque(maxlen=10)

    @property
    def field(self) -> Field | None:
        """The field of view of the latest frame that had one."""
        return self._field.field

    @property
    def pixel_size(self) -> float | None:
        """Micrometres per pixel of that frame: as set, or measured from its scale bar."""
        return self._field.pixel_size

    @property
    def classes(self) -> tuple[str, ...]:
        """The tissue model's classes; empty without one."""
        return self.tissue_model.classes if self.tissue_model else ()

    @property
    def delay(self) -> int:
        """The most distinct frames by which a result lags its frame, once the start is past."""
        early = (self._field, self._repeats, self._registration, self._triage)
        late = (self._ahead, self._tissue, self._vote, self._placement)
        return sum(stage.delay for stage in (*early, *late) if stage is not None)

    def push(
        self, pixels: Array, time: float | None = None, file: str | None = None
    ) -> list[FrameResult]:
        """Take the next frame.

        Parameters
        ----------
        pixels : (height, width) array
            Grey values of any depth. The array is not kept, so its buffer can be reused.
        time : float, optional
            In seconds. A gap of over a second and over four usual intervals counts as a `pause`.
        file : str, optional
            A name for the result's `file`.

        Returns
        -------
        list of FrameResult
            Those that are now ready, in order.
        """
        return _results(self.feed(self.admit(pixels, time, file)))

    def drop(self, time: float | None = None) -> list[FrameResult]:
        """Note a frame that was lost. Nothing is compared or voted across it.

        Parameters
        ----------
        time : float, optional
            When it was due, in seconds.

        Returns
        -------
        list of FrameResult
            Those that are now ready, in order. The lost frame's has the quality `dropped`.
        """
        return _results(self.feed(self.admit(None, time)))

    def pause(self) -> list[FrameResult]:
        """Note that acquisition stopped, as between two sites. Nothing is voted across the pause.

        Returns
        -------
        list of FrameResult
            Those that are now ready, in order.
        """
        return _results(self.feed([Break()]))

    def flush(self) -> list[FrameResult]:
        """End the recording.

        Returns
        -------
        list of FrameResult
            Every result that was still held back.
        """
        return _results(self.feed([], last=True))

    def work_ahead(self) -> None:
        """Classify the frame that waits for its neighbour, so that the next `push` returns sooner.

        Call it while waiting for the camera. It changes no result.
        """
        waiting = self._registration.waiting
        if self.tissue_model is not None and waiting is not None:
            waiting.view.derived(self.tissue_model.predict)

    def warm_up(self, shape: tuple[int, int] = (256, 256), dtype: DTypeLike = np.uint8) -> None:
        """Compile and load everything that frames of one kind need, without using up a frame.

        Parameters
        ----------
        shape : (height, width)
            Of the frames to come.
        dtype : dtype
            Of the frames to come.
        """
        shape = (self.bundle and self.bundle.shape) or shape
        grains = np.random.default_rng(0).integers(250, size=(2, *shape)).astype(dtype)
        if self.bundle is None:
            warm_up_search(grains)
        # Any model takes a disc of unknown pixel size.
        disc = f"{shape[1] / 2},{shape[0] / 2},{min(shape)}"
        settings = Settings(field=disc, reconstructed=True)
        # Triage rejects grain, so the tissue model only meets it in a run with no triage.
        for tissue, triage in ((None, self.triage_model), (self.tissue_model, None)):
            trial = Analyzer(
                tissue,
                triage_model=triage,
                bundle=self.bundle,
                settings=settings,
                limits=self._limits,
            )
            for grain in grains:
                trial.push(grain)
            trial.flush()

    def run(self, frames: Iterable[Frame], *, threads: int = 1) -> Iterator[AnalyzedFrame]:
        """Take a whole recording, looking 48 frames ahead for text and frozen pictures.

        Parameters
        ----------
        frames : iterable of Frame
            Such as a recording from `endosift.open`. Each must have an array of its own.
        threads : int
            The number of cores to use. The results are the same with any number.

        Yields
        ------
        AnalyzedFrame
            A (result, frame) pair for each of them, in order.
        """
        if threads > 1 and self.tissue_model is not None:
            self._ahead = LookAheadStage(self.tissue_model.predict, threads - 1)
        for item in self.prepare(read_ahead(frames) if threads > 1 else frames):
            yield from self._judged([item], last=False)
        yield from self._judged([], last=True)

    def prepare(self, frames: Iterable[Frame]) -> Iterator[FrameInField | Break]:
        """Send a whole recording through the field and repeat stages only."""
        self._field.look_ahead()
        for frame in frames:
            admitted = self.admit(frame.pixels, frame.time, frame.file, damaged=frame.damaged)
            yield from self._prepared(admitted, last=False)
        yield from self._prepared([], last=True)

    def admit(
        self,
        pixels: Array | None,
        time: float | None = None,
        file: str | None = None,
        *,
        damaged: bool = False,
    ) -> list[PushedFrame | Break]:
        """Check, number and time the next frame, or a lost or damaged one, for `feed`."""
        pixels = None if pixels is None else checked_frame(pixels)
        if time is None and self.settings.fps and not self.settings.stills:
            time = self._n_frames / self.settings.fps
        result = FrameResult(self._n_frames, time, file)
        self._n_frames += 1
        paused = time is not None and self._follows_pause(time)
        if damaged:
            return [Break(replace(result, quality="noise", reason="damaged"))]
        if pixels is None:
            return [Break(replace(result, quality="dropped"))]
        return [*[Break()] * paused, PushedFrame(result, pixels)]

    def feed(
        self, items: Iterable[PushedFrame | Break], *, last: bool = False
    ) -> list[AnalyzedFrame]:
        """Send frames and breaks through every stage, and return the pairs that come out."""
        return self._judged(self._prepared(items, last), last)

    def restart(self) -> list[AnalyzedFrame]:
        """Give all that is held back, and find the field afresh, as frames of a new size need."""
        pairs = self.feed([Break()], last=True)
        self._field = FieldStage(self.settings, self.bundle, self._limits)
        return pairs

    def _prepared(
        self, items: Iterable[PushedFrame | Break], last: bool
    ) -> list[FrameInField | Break]:
        return self._repeats.feed(self._field.feed(items, last=last), last=last)

    def _judged(self, in_field: list[FrameInField | Break], last: bool) -> list[AnalyzedFrame]:
        judged = self._triage.feed(self._registration.feed(in_field, last=last), last=last)
        if self._ahead is not None:
            judged = self._ahead.feed(judged, last=last)
        voted = self._vote.feed(self._tissue.feed(judged, last=last), last=last)
        placed = self._placement.feed(voted, last=last)
        pairs = [pair for item in placed for pair in _pairs(item)]
        for result, frame in pairs:
            if self._observer is not None and frame is not None:
                self._observer(result, frame.view)
        return pairs

    def _follows_pause(self, time: float) -> bool:
        self._times.append(time)
        gaps = [later - earlier for earlier, later in pairwise(self._times)]
        return len(gaps) > 1 and gaps[-1] > longest_interval(median_low(gaps[:-1]))


def longest_interval(usual: float) -> float:
    """The most seconds between two frames that are not yet a pause."""
    return max(_LEAST_PAUSE_SECONDS, _PAUSE_INTERVALS * usual)


def _pairs(item: FrameWithNeighbours | Break) -> Iterator[AnalyzedFrame]:
    if isinstance(item, Break):
        if item.result is not None:
            yield AnalyzedFrame(item.result, None)
        return
    yield AnalyzedFrame(item.result, item)
    for copy in item.repeats:
        place = {name: getattr(copy, name) for name in ("frame", "time", "file", "repeat_of")}
        yield AnalyzedFrame(replace(item.result, **place), None)


def _results(pairs: Iterable[AnalyzedFrame]) -> list[FrameResult]:
    return [result for result, _ in pairs]
