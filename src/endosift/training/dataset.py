"""Labelled recordings, and streaming their distinct labelled frames through a task."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

from endosift._types import Array
from endosift.errors import FieldError, InputError, naming
from endosift.geometry.view import View
from endosift.io.cache import Cache
from endosift.io.files import DamagedError
from endosift.io.label_checks import is_still
from endosift.io.label_row import REJECTED, UNSURE
from endosift.io.labels import LabelRow
from endosift.io.recording import Frame, Recording
from endosift.models.scale import Geometry, has_several_sizes
from endosift.models.triage import TriageModel
from endosift.pipeline.outlines import NO_IMAGE
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.results import FrameResult
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.pipeline.tasks import Progress, Workers, silent
from endosift.training.annotations import Annotations, consensus

_Result = TypeVar("_Result")

_SURVEYED_PER_PATIENT = 4
_MOST_WARNINGS = 20
_MORE_WARNINGS = "More recordings gave warnings. Analyse them to see each one's."


class ScannedFrame(NamedTuple):
    """What the engine made of a distinct frame, whatever its label.

    `indices` are its own and its repeats'. `diameter` is its field's, and None if it has none.
    """

    result: FrameResult
    indices: tuple[int, ...]
    ordinal: int
    digest: int
    diameter: float | None

    @property
    def place(self) -> tuple[int | None, float | None, float | None]:
        """Its mosaic, and its x and y there in fields."""
        x, y = self.result.x, self.result.y
        if x is None or y is None or self.diameter is None:
            return None, None, None
        return self.result.mosaic, x / self.diameter, y / self.diameter


class LabelledFrame(NamedTuple):
    """A distinct labelled frame, without its pixels.

    `recording` indexes the dataset's recordings; `ordinal` counts the recording's distinct frames;
    `votes` pairs annotators with their labels; `digest` identifies the pixels. `site` numbers what
    gets one verdict: a recording, or one patient's single images in one folder. `covers_site` says
    that the label is for a whole film or folder. `x` and `y` are the place in `mosaic`, in fields.
    """

    recording: int
    frame: int
    ordinal: int
    label: str
    patient: str
    fold: str
    votes: tuple[tuple[str, str], ...]
    digest: int
    site: int = 0
    covers_site: bool = False
    mosaic: int | None = None
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class LabelledRecording:
    """One recording or still, with its rows. `name` is its path below the dataset's folder.

    `rejected` are the rows that exempt frames from a tissue label for the whole recording.
    `warnings` are its reader's, and grow as it is read.
    """

    number: int
    path: Path
    name: str
    rows: tuple[LabelRow, ...]
    read_options: ReadOptions
    site: int = 0
    is_still: bool = False
    rejected: tuple[LabelRow, ...] = ()
    warnings: list[str] = field(default_factory=list, compare=False)

    @property
    def patients(self) -> set[str]:
        return {self.patient_of(row) for row in self.rows}

    def content_key(self) -> str:
        """All that decides what the engine makes of this recording, whatever it is called."""
        options, content = self.read_options, ("", "damaged")
        with naming(self.path), self._unless_damaged_still(), self._opened() as recording:
            content = recording.digest(), recording.format
        bundle = options.bundle and options.bundle.digest
        return repr((content, options.settings, bundle, self._pixel_size))

    def scan(
        self, triage: TriageModel | None = None, shares_contrast: bool = False
    ) -> Iterator[tuple[ScannedFrame, FrameWithNeighbours | None]]:
        """Every distinct frame, in order, as it leaves the engine. Those with no field are None."""
        try:
            yield from self._scanned(triage, shares_contrast)
        except FieldError:
            if not self.is_still:
                raise
            yield (
                ScannedFrame(FrameResult(0, quality="noise", reason=NO_IMAGE), (0,), 0, 0, None),
                None,
            )

    def _scanned(
        self, triage: TriageModel | None, shares_contrast: bool
    ) -> Iterator[tuple[ScannedFrame, FrameWithNeighbours | None]]:
        digests: dict[int, int] = {}
        with self._unless_damaged_still(), self._opened() as recording:
            analyzer = Analysis(None, triage, self.read_options).analyzer(
                recording, self._pixel_size, shares_contrast=shares_contrast
            )
            pairs = analyzer.run(_digested(recording, digests))
            distinct = (pair for pair in pairs if pair.result.repeat_of is None)
            for ordinal, (result, frame) in enumerate(distinct):
                indices = tuple(copy.frame for copy in (result, *(frame.repeats if frame else ())))
                digest, *_ = (digests.pop(index) for index in indices)
                diameter = frame.view.field.diameter if frame else None
                # File names can name a patient, and these rows are cached.
                yield (
                    ScannedFrame(replace(result, file=None), indices, ordinal, digest, diameter),
                    frame,
                )

    def example(self, scanned: ScannedFrame) -> LabelledFrame:
        """A frame with what its rows say of it. With no label, or a tie, the label is empty."""
        rows = self._annotations.at(scanned.indices)
        first = rows[0] if rows else self.rows[0]
        votes = tuple((row.annotator, row.label) for row in rows if row.annotator)
        place = (self.number, scanned.result.frame, scanned.ordinal)
        who = (self.patient_of(first), first.fold or "")
        is_exempt = scanned.result.reason == "damaged" or REJECTED in (row.label for row in rows)
        label = None if is_exempt else consensus(rows)
        covers_site = not self.is_still and all(row.covers_recording for row in rows)
        example = LabelledFrame(*place, label or "", *who, votes, scanned.digest, self.site)
        mosaic, x, y = scanned.place
        return example._replace(covers_site=bool(label) and covers_site, mosaic=mosaic, x=x, y=y)

    def is_past_labels(self, scanned: ScannedFrame) -> bool:
        """Whether neither this frame nor any later one has a label."""
        last = self._annotations.last_frame
        return last is not None and scanned.result.frame > last

    def frames(
        self, triage: TriageModel | None = None, shares_contrast: bool = False
    ) -> Iterator[tuple[LabelledFrame, FrameWithNeighbours | None]]:
        """The distinct labelled frames, in order. Black ones are None."""
        for scanned, frame in self.scan(triage, shares_contrast):
            if self.is_past_labels(scanned):
                return
            if (example := self.example(scanned)).label:
                yield example, frame

    def views(self, shares_contrast: bool = False) -> Iterator[tuple[LabelledFrame, View]]:
        for example, frame in self.frames(shares_contrast=shares_contrast):
            if frame is not None:
                yield example, frame.view

    def geometry(self) -> list[Geometry]:
        """That of the first frame with a field, if there is one."""
        with suppress(FieldError) if self.is_still else nullcontext():
            return self.first_geometry()
        return []

    def first_geometry(self) -> list[Geometry]:
        """As `geometry`, but raising for a still whose field cannot be used."""
        with self._unless_damaged_still(), self._opened() as recording:
            views = self.read_options.of(recording, self._pixel_size).views(recording)
            return [Geometry.of(view) for view in islice(views, 1)]
        return []

    def patient_of(self, row: LabelRow) -> str:
        """With no patient named, a recording counts as its own, and a still as its folder's."""
        return row.patient or (self.name.rpartition("/")[0] or "." if self.is_still else self.name)

    @contextmanager
    def _opened(self) -> Iterator[Recording]:
        with self.read_options.open(self.path) as recording:
            try:
                yield recording
            finally:
                self.warnings.extend(recording.warnings)

    @contextmanager
    def _unless_damaged_still(self) -> Iterator[None]:
        """One bad image costs only itself, as one bad frame of a film does."""
        try:
            yield
        except DamagedError:
            if not self.is_still:
                raise
            self.warnings.append(f"{self.name}: is damaged, and left out.")

    @cached_property
    def _annotations(self) -> Annotations:
        return Annotations((*self.rejected, *self.rows))

    @property
    def _pixel_size(self) -> float | None:
        return next((row.pixel_size for row in self.rows if row.pixel_size), None)


@dataclass(frozen=True)
class Dataset:
    """The recordings of some label tables. A row with no patient counts as its recording's own.

    `warnings` gains what the readers say of them, wherever they are read.
    """

    recordings: tuple[LabelledRecording, ...]
    workers: Workers = field(default_factory=Workers)
    progress: Progress = silent
    warnings: list[str] = field(default_factory=list, compare=False)

    @classmethod
    def of(
        cls,
        rows: Iterable[LabelRow],
        read_options: ReadOptions | None = None,
        workers: Workers | None = None,
        progress: Progress = silent,
    ) -> Self:
        by_path = defaultdict(list)
        for row in rows:
            by_path[row.path.resolve()].append(row)
        if not by_path:
            raise InputError("the tables have no rows with labels of this kind.")
        levels = zip(*(path.parent.parts for path in by_path), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        recordings: list[LabelledRecording] = []
        sites: dict[object, int] = {}
        for path, own in by_path.items():
            options = _options_of(own, read_options or ReadOptions())
            single = is_still(path, options.open)
            site = sites.setdefault((path.parent, own[0].patient) if single else path, len(sites))
            name = "/".join(path.parts[shared:])
            kept, rejected = (
                tuple(row for row in own if (row.label == REJECTED) == side)
                for side in (False, True)
            )
            recordings.append(
                LabelledRecording(
                    len(recordings), path, name, kept, options, site, single, rejected
                )
            )
        return cls(tuple(recordings), workers or Workers(), progress)

    @property
    def classes(self) -> set[str]:
        return {row.label for each in self.recordings for row in each.rows} - {UNSURE}

    @property
    def names_patients(self) -> bool:
        """Whether every row names its patient."""
        return all(row.patient for each in self.recordings for row in each.rows)

    @property
    def patients(self) -> set[str]:
        return {patient for recording in self.recordings for patient in recording.patients}

    def map(
        self,
        stage: str,
        task: Callable[[LabelledRecording], Iterable[_Result]],
        recordings: Sequence[LabelledRecording] | None = None,
    ) -> list[_Result]:
        """All that `task` yields for each recording, in their order however it was run."""
        results = {each.number: found for each, found in self.each(stage, task, recordings)}
        order = self.recordings if recordings is None else recordings
        return [result for each in order for result in results[each.number]]

    def each(
        self,
        stage: str,
        task: Callable[[LabelledRecording], Iterable[_Result]],
        recordings: Sequence[LabelledRecording] | None = None,
    ) -> Iterator[tuple[LabelledRecording, list[_Result]]]:
        """Each recording with all that `task` yields for it, as they finish."""
        recordings = self.recordings if recordings is None else recordings
        if recordings and self._common_fault is not None:
            raise self._common_fault
        size, n_done = min(64, 1 + len(recordings) // 32), 0
        batches = [recordings[start : start + size] for start in range(0, len(recordings), size)]
        self.progress(stage, 0, len(recordings))
        for position, results in self.workers.run(partial(_run_batch, task), batches):
            for recording, (found, warnings) in zip(batches[position], results, strict=True):
                self._warn(warnings)
                yield recording, found
            n_done += len(results)
            self.progress(stage, n_done, len(recordings))

    @cached_property
    def content_keys(self) -> list[str]:
        """By which the cache knows each recording."""
        keys: list[str] = []
        for recording in self.recordings:
            self.progress("Checking recordings", len(keys), len(self.recordings))
            keys.append(recording.content_key())
            self._warn(recording.warnings)
        return keys

    def _warn(self, sentences: Iterable[str]) -> None:
        for sentence in sentences:
            sentence = sentence if len(self.warnings) < _MOST_WARNINGS else _MORE_WARNINGS
            if sentence not in self.warnings:
                self.warnings.append(sentence)

    def spread(self, per_patient: int) -> list[LabelledRecording]:
        """Up to so many recordings of each patient, evenly spaced among that patient's."""
        by_patient = defaultdict(list)
        for recording in self.recordings:
            by_patient[min(recording.patients)].append(recording)
        return [s for own in by_patient.values() for s in own[:: -(-len(own) // per_patient)]]

    def survey(self) -> list[tuple[set[str], Geometry]]:
        """The geometry of a few recordings of each patient, with those recordings' patients."""
        found = self._geometries(self.spread(_SURVEYED_PER_PATIENT))
        if not found:
            raise InputError("the labelled recordings are black throughout.")
        if all(one.kind == "disc" for _, one in found):
            return found
        # A single rectangle of another size decides how all of them are scaled.
        differ = has_several_sizes([one for _, one in self._geometries(self.recordings)])
        return [(patients, one._replace(among_other_sizes=differ)) for patients, one in found]

    def _geometries(self, chosen: Sequence[LabelledRecording]) -> list[tuple[set[str], Geometry]]:
        keys = {each.number: f"{self.content_keys[each.number]}/geometry" for each in chosen}
        with Cache() as cache:
            known = {number: cache.get(key, list[Geometry]) for number, key in keys.items()}
            missing = [each for each in chosen if known[each.number] is None]
            for each, geometry in self.each("Finding fields", LabelledRecording.geometry, missing):
                known[each.number] = geometry
                cache.put(keys[each.number], geometry)
        return [(each.patients, one) for each in chosen for one in known[each.number] or ()]

    @cached_property
    def _common_fault(self) -> InputError | None:
        """An odd still is left out, but a fault of them all, such as raw frames, is raised."""
        fault = None
        for recording in self.recordings[:: 1 + len(self.recordings) // _SURVEYED_PER_PATIENT]:
            try:
                with naming(recording.path):
                    if not recording.is_still or recording.first_geometry():
                        return None
            except FieldError as error:
                fault = fault or error
        return fault


def column(examples: Sequence[LabelledFrame], name: str) -> Array:
    """One attribute of every example."""
    return np.array(
        [getattr(example, name) for example in examples], np.uint64 if name == "digest" else None
    )


def _options_of(rows: Sequence[LabelRow], options: ReadOptions) -> ReadOptions:
    """What a recording's own rows say of its field, and of being stills, comes first."""
    given = ((name, getattr(row, name)) for row in rows for name in ("field", "stills"))
    changes = {name: value for name, value in given if value is not None}
    return replace(options, settings=replace(options.settings, **changes)) if changes else options


def _run_batch(
    task: Callable[[LabelledRecording], Iterable[_Result]], recordings: Sequence[LabelledRecording]
) -> list[tuple[list[_Result], list[str]]]:
    results = []
    for recording in recordings:
        with naming(recording.path):
            results.append((list(task(recording)), recording.warnings))
    return results


def _digested(frames: Iterable[Frame], digests: dict[int, int]) -> Iterator[Frame]:
    """Pass frames on, noting a digest of their values that no container or file name affects."""
    for frame in frames:
        sample = np.ascontiguousarray(frame.pixels[::4, ::4], "<f4")
        digests[frame.index] = int.from_bytes(hashlib.sha256(sample.data).digest()[:8])
        yield frame
