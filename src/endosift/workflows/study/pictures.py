"""Any frame of a study's recordings, on demand: within its field, or whole to set the field."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.geometry.field import Field, parse_field
from endosift.geometry.levels import mean_frame
from endosift.geometry.scale_bar import find_scale_bar
from endosift.geometry.view import View, checked_frame, view_of
from endosift.io.recording import Frame, Recording
from endosift.io.tables import read_table
from endosift.pipeline.field import FieldStage
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import silent
from endosift.report.mosaics import report_builder, report_mosaics
from endosift.workflows.catalogue import Place, summary_settings
from endosift.workflows.frames import running
from endosift.workflows.study.results import Analysed
from endosift.workflows.study.study import Entry, Study

# Decoding so many frames on the way to one costs about as much as a seek.
_LONGEST_WALK = 24
_SAMPLES = 8


class FrameReader:
    """The frames of one recording as its analysis saw them, in any order and from any thread.

    A film's field may change, so the engine runs as far as the furthest frame that was asked for.
    Only the fields and scales are kept from that.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self.recording = ReadOptions(settings).open(path)
        self._options = ReadOptions(settings).of(self.recording)
        self._fields: list[tuple[Field, float | None] | None] = []
        self._engine = self._options.in_field(self.recording)
        self._next: tuple[int, Iterator[Frame]] = (0, self.recording.frames())
        self._lock = threading.Lock()
        self._cached = lru_cache(maxsize=64)(self._view)

    def view(self, frame: int) -> View | None:
        """Return a frame within its field; None if it shows no tissue."""
        with self._lock, naming(self.recording.path):
            return self._cached(frame)

    def _view(self, frame: int) -> View | None:
        if self._options.settings.stills:
            return next(self._options.views([self.recording.frame(frame)]), None)
        view = None
        for _, view in islice(self._engine, max(frame + 1 - len(self._fields), 0)):
            self._fields.append((view.field, view.pixel_size) if view else None)
        if frame >= len(self._fields):
            raise InputError(f"has no frame {frame}.")
        if view is not None or (layout := self._fields[frame]) is None:
            return view
        return view_of(checked_frame(self._pixels(frame)), *layout)

    def _pixels(self, frame: int) -> Array:
        position, frames = self._next
        if not position <= frame < position + _LONGEST_WALK:
            position, frames = frame, self.recording.frames(frame)
        self._next = frame + 1, frames
        return next(islice(frames, frame - position, None)).pixels


def frame_reader(result: Analysed) -> FrameReader:
    """Return the reader of an analysed recording, unless that has changed since."""
    if result.summary is None:
        raise InputError(result.error or "This recording has not been analysed yet.")
    path, summary = result.entry.path, result.summary
    reader, digest = _reader(path, summary_settings(summary), Place.of(path).stamp)
    if digest != summary["input_digest"]:
        raise InputError("This recording has changed since it was analysed.")
    return reader


@lru_cache(maxsize=4)
def _reader(path: Path, settings: Settings, stamp: str | None) -> tuple[FrameReader, str]:
    reader = FrameReader(path, settings)
    return reader, reader.recording.digest()


def mosaics_of(study: Study, entry: Entry, colours: Mapping[str, str]) -> dict[str, object] | None:
    """Return a film's mosaics as the viewer shows them. This analyses the recording again."""
    analysis = study.analysis_of(entry.path)
    with closing(report_builder(analysis.tissue_model)) as builder:
        with running(entry.path, analysis, silent) as (_, pairs):
            for _, frame in pairs:
                if frame is not None:
                    builder.add(frame)
        return report_mosaics(builder, colours)


def glimpse(
    study: Study, result: Analysed, frame: int | None = None, file: str = ""
) -> View | None:
    """Return a frame, a named image or else a typical frame, in the field that it shows alone."""
    options = ReadOptions(study.settings_of(result.entry.path))
    alone = ReadOptions(replace(options.settings, stills=True, reconstructed=True))
    with options.open(result.entry.path) as recording:
        frame = next((n for n, path in enumerate(recording.files) if path.name == file), frame)
        numbers = _typical_frames(result, recording) if frame is None else [frame]
        return next((view for n in numbers for view in alone.views([recording.frame(n)])), None)


@dataclass(frozen=True)
class Framing:
    """What a person needs to set a recording's field and scale. Lengths are in pixels.

    Attributes
    ----------
    picture : uint8 array
        A whole frame, with all that is burnt into it. It is for the screen, never for an output.
    found, given : tuple or None
        The field that is found unaided, and the one that was set, as `parse_field` gives them.
    bar : pair of (x, y), or None
        The ends of the scale bar, if one is found.
    pixel_size : float or None
    is_stated : bool
        Whether the file itself states the pixel size, which nothing then overrides.
    """

    picture: Array
    found: tuple[float, ...] | None
    given: tuple[float, ...] | None
    bar: tuple[tuple[float, float], tuple[float, float]] | None
    pixel_size: float | None
    is_stated: bool


def framing(study: Study, result: Analysed) -> Framing:
    """Return a recording's field and scale as they stand, and a picture to mend them on."""
    path, settings = result.entry.path, study.settings_of(result.entry.path)
    with naming(path), ReadOptions(settings).open(path) as recording:
        shown = checked_frame(recording.frame(_typical_frames(result, recording)[0]).pixels)
        frames = [shown] if settings.stills else [shown, *_samples(recording, shown.shape)]
        stated = recording.stated_pixel_size
    low, high = np.percentile(shown, (0.5, 99.9))
    picture = np.asarray(255 * ((shown - low) / max(high - low, 1e-9)).clip(0, 1), np.uint8)
    given = settings.field and (parse_field(settings.field) or (0, 0, *picture.shape[::-1]))
    found = _found_field(frames)
    bar = find_scale_bar(mean_frame(frames))
    ends = None if bar is None else ((bar.left, bar.y), (bar.right, bar.y))
    size = stated or settings.pixel_size
    return Framing(picture, found, given or None, ends, size, stated is not None)


def of_same_size(study: Study, entry: Entry) -> list[Entry]:
    """Return the recordings whose frames have the size of this one's, which is the first."""

    def shape(other: Entry) -> tuple[int, int] | None:
        try:
            with ReadOptions(study.settings_of(other.path)).open(other.path) as recording:
                return recording.shape
        except InputError:
            return None

    own = shape(entry)
    return [entry, *(e for e in study.entries.values() if e != entry and shape(e) == own)]


def _typical_frames(result: Analysed, recording: Recording) -> list[int]:
    """Frames that are likely to show tissue: above all, the middle of the longest kept stretch."""
    length, segments = recording.n_frames or 1, result.folder and result.folder / "segments.csv"
    rows = read_table(segments) if segments and segments.exists() else ()
    kept = [
        (int(r["first_frame"]), int(r["last_frame"])) for r in rows if r["quality"] == "informative"
    ]
    first, last = max(kept, key=lambda ends: ends[1] - ends[0], default=(0, length))
    return list(dict.fromkeys([min((first + last) // 2, length - 1), length // 4, 0]))


def _samples(recording: Recording, shape: tuple[int, ...]) -> list[Array]:
    numbers = np.unique(np.linspace(0, 0.8 * (recording.n_frames or 1), _SAMPLES).astype(int))
    frames = [checked_frame(recording.frame(n).pixels) for n in numbers.tolist()]
    return [pixels for pixels in frames if pixels.shape == shape]


def _found_field(frames: list[Array]) -> tuple[float, ...] | None:
    try:
        view = next(filter(None, FieldStage(Settings(reconstructed=True)).views_of(frames)), None)
    except InputError:
        return None
    if view is None:
        return None
    field = view.field.summary()
    return (*field["centre"], field["diameter"]) if field["kind"] == "disc" else tuple(field["box"])
