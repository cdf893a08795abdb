"""One recording, or an array of frames, analysed in memory: its results and its clean frames."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError, naming
from endosift.geometry.view import View
from endosift.io.conversion import GreyScale
from endosift.io.recording import Frame, Recording
from endosift.models.loading import as_tissue_model, as_triage_model
from endosift.pipeline.analyzer import AnalyzedFrame, Analyzer
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.results import FrameResult, Results
from endosift.pipeline.settings import Settings
from endosift.pipeline.tally import Tally
from endosift.pipeline.tasks import Progress, Workers, monitor

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel
    from endosift.models.triage import TriageModel

RecordingLike: TypeAlias = str | PathLike[str] | Recording | Array | Iterable[Array]

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True, eq=False, repr=False)
class KeptFrame:
    """A distinct, informative frame, cropped to its field.

    Attributes
    ----------
    result : FrameResult
        Its row of ``frames.csv``.
    view : View
        The frame as models see it. ``view.stretched`` is its picture at full contrast, as uint8.
    """

    result: FrameResult
    view: View

    @property
    def pixels(self) -> Array:
        """(height, width) grey values in the recording's depth, and 0 outside `mask`."""
        return np.where(self.view.mask, self.view.pixels, 0)

    @property
    def mask(self) -> Mask:
        """(height, width) booleans, true where there is tissue."""
        return self.view.mask.copy()

    @property
    def pixel_size(self) -> float | None:
        """Micrometres per pixel, if known."""
        return self.view.pixel_size

    def __repr__(self) -> str:
        (height, width), tissue = self.view.mask.shape, self.result.tissue or "informative"
        return f"<frame {self.result.frame}, {width}x{height}, {tissue}>"

    def _repr_png_(self) -> bytes:
        import cv2

        return cv2.imencode(".png", self.view.stretched)[1].tobytes()


def analyze(
    path: RecordingLike,
    tissue_model: TissueModel | str | PathLike[str] | None = None,
    *,
    triage_model: TriageModel | Literal["builtin"] | str | PathLike[str] | None = "builtin",
    bundle: Bundle | str | PathLike[str] | None = None,
    settings: Settings | None = None,
    stills: bool = False,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> Results:
    """Judge every frame of one recording. Nothing is written.

    Parameters
    ----------
    path : path, Recording, array or list of arrays
        A file or a folder of images, or frames in memory with the shape
        ``([n_frames,] height, width[, 3 or 4 colours])``.
    tissue_model : TissueModel or path, optional
        Names the tissue of informative frames.
    triage_model : TriageModel, path, "builtin" or None
        Rejects noise and motion. None keeps every frame that shows a picture.
    bundle : Bundle or path, optional
        The calibration of raw frames that show the fibre's cores.
    settings : Settings, optional
        What you know of the recording, such as its field, rate or pixel size.
    stills : bool
        Short for ``Settings(stills=True)``: the frames are unrelated images, not a film.
    progress : callable, optional
        Called with the name of a step, the count done, and the total or None.
    cancel : threading.Event, optional
        Set it, from any thread, to stop the job.

    Returns
    -------
    Results
        A list with a `FrameResult` for each frame: the rows of ``frames.csv``. With a tissue model,
        its ``verdict`` is that on the whole site.

    Raises
    ------
    InputError
        If the recording, a model or a setting cannot be used.
    Cancelled
        If `cancel` was set.

    Warns
    -----
    UserWarning
        For whatever a report would say about the file, such as a damaged frame.

    Examples
    --------
    >>> results = analyze(np.zeros((3, 64, 64), np.uint8))
    >>> [result.reason for result in results]
    ['dark', 'dark', 'dark']
    """
    read_options = ReadOptions.given(settings, stills, bundle)
    analysis = Analysis(as_tissue_model(tissue_model), as_triage_model(triage_model), read_options)
    with running(path, analysis, monitor(progress, cancel)) as (analyzer, pairs):
        results = Results(result for result, _ in pairs)
    tally = Tally(analyzer.tissue_model)
    for result in results:
        tally.add(result)
    results.classes, results.verdict = analyzer.classes, tally.verdict(analyzer.field)
    return results


def frames(
    path: RecordingLike,
    tissue_model: TissueModel | str | PathLike[str] | None = None,
    *,
    triage_model: TriageModel | Literal["builtin"] | str | PathLike[str] | None = "builtin",
    bundle: Bundle | str | PathLike[str] | None = None,
    settings: Settings | None = None,
    stills: bool = False,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> Iterator[KeptFrame]:
    """Stream a recording's clean frames: no noise, motion or repeats, and nothing but tissue.

    Parameters
    ----------
    path : path, Recording, array or list of arrays
        A file or a folder of images, or frames in memory with the shape
        ``([n_frames,] height, width[, 3 or 4 colours])``.
    tissue_model : TissueModel or path, optional
        Fills in each frame's ``result.tissue``.
    triage_model : TriageModel, path, "builtin" or None
        Decides which frames are kept. None keeps every frame that shows a picture.
    bundle : Bundle or path, optional
        The calibration of raw frames, which then come reconstructed.
    settings : Settings, optional
        What you know of the recording, such as its field, rate or pixel size.
    stills : bool
        Short for ``Settings(stills=True)``: the frames are unrelated images, not a film.
    progress : callable, optional
        Called with the name of a step, the count done, and the total or None.
    cancel : threading.Event, optional
        Set it, from any thread, to stop the job.

    Yields
    ------
    KeptFrame
        With ``pixels`` and ``mask`` of one shape, and ``result``. Frames that share a field share
        a shape.

    Raises
    ------
    InputError
        If the recording, a model or a setting cannot be used.
    Cancelled
        If `cancel` was set.

    Examples
    --------
    >>> stack = np.stack([frame.pixels for frame in frames("clip.mkt")])  # doctest: +SKIP
    """
    read_options = ReadOptions.given(settings, stills, bundle)
    analysis = Analysis(as_tissue_model(tissue_model), as_triage_model(triage_model), read_options)
    with running(path, analysis, monitor(progress, cancel)) as (_, pairs):
        for result, frame in pairs:
            if frame is not None and result.quality == "informative":
                yield KeptFrame(result, frame.view)


@contextmanager
def running(
    source: RecordingLike, analysis: Analysis, progress: Progress
) -> Iterator[tuple[Analyzer, Iterator[AnalyzedFrame]]]:
    """The engine at work on a recording or an array. Warns of the file's faults at the end."""
    if not isinstance(source, str | PathLike | Recording):
        stack = _Stack(source)
        analyzer = analysis.analyzer_of(stack)
        yield analyzer, _reported(analyzer, stack, len(stack.images), progress)
        return
    opened = source if isinstance(source, Recording) else analysis.read_options.open(Path(source))
    with naming(opened.path), opened as recording:
        analyzer = analysis.analyzer(recording)
        yield analyzer, _reported(analyzer, recording, recording.n_frames, progress)
    for sentence in recording.warnings:
        warnings.warn(sentence, stacklevel=4)


def _reported(
    analyzer: Analyzer, source: Iterable[Frame], total: int | None, progress: Progress
) -> Iterator[AnalyzedFrame]:
    progress("Analysing", 0, total)
    for pair in analyzer.run(source, threads=Workers().threads_for(1)):
        yield pair
        progress("Analysing", pair.result.frame + 1, total)


class _Stack:
    """Frames in memory. Those of a mapped or lazy array are read one at a time."""

    def __init__(self, source: Array | Iterable[Array]) -> None:
        if not isinstance(source, Iterable) or getattr(source, "ndim", 2) < 2:
            raise InputError(
                f"{type(source).__name__} is not a recording. Give a path, or an array of shape "
                "(frames, height, width)."
            )
        self.images: Sequence[Array] | Array
        if not hasattr(source, "shape"):
            self.images = list(source)
        elif len(source.shape) == 2 or (len(source.shape) == 3 and source.shape[2] in _CHANNELS):
            self.images = [np.asarray(source)]
        else:
            self.images = source  # type: ignore[assignment]
        if not len(self.images):
            raise InputError("the array holds no frame.")
        last = len(self.images) - 1
        examples = [self._samples(n) for n in sorted({0, last // 2, last})]
        self._grey_scale = GreyScale.of([each for each in examples if _is_picture(each)])

    def __iter__(self) -> Iterator[Frame]:
        for index in range(len(self.images)):
            samples = self._samples(index)
            yield Frame(index, None, self._grey_scale(samples) if _is_picture(samples) else samples)

    def _samples(self, index: int) -> Array:
        image = self.images[index]
        return image.pixels if isinstance(image, Frame) else np.asarray(image)


def _is_picture(samples: Array) -> bool:
    """Anything else is left for the engine to refuse."""
    is_colour = samples.ndim == 3 and samples.shape[2] in _CHANNELS
    return (is_colour or samples.ndim == 2) and samples.size > 0 and samples.dtype.kind in "uif"
