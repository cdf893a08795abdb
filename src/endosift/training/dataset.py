"""Labelled recordings, and streaming their distinct labelled frames through a task."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.geometry.view import View
from endosift.io.labels import LabelRow
from endosift.io.recording import Frame
from endosift.models.scale import Geometry
from endosift.models.triage import TriageModel
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.pipeline.tasks import Progress, Workers, silent
from endosift.training.annotations import Annotations, consensus

_Result = TypeVar("_Result")

_SURVEYED_PER_PATIENT = 4


class LabelledFrame(NamedTuple):
    """A distinct labelled frame, without its pixels.

    `recording` indexes the dataset's sources; `ordinal` counts the recording's distinct frames;
    `votes` pairs annotators with their labels; `digest` identifies the pixels.
    """

    recording: int
    frame: int
    ordinal: int
    label: str
    patient: str
    fold: str
    votes: tuple[tuple[str, str], ...]
    digest: int


@dataclass(frozen=True)
class LabelledRecording:
    """One recording or still, with its rows. `name` is its path below the dataset's folder."""

    number: int
    path: Path
    name: str
    rows: tuple[LabelRow, ...]
    read_options: ReadOptions

    @property
    def patients(self) -> set[str]:
        return {self.patient_of(row) for row in self.rows}

    def frames(
        self, triage: TriageModel | None = None, shares_contrast: bool = False
    ) -> Iterator[tuple[LabelledFrame, FrameWithNeighbours | None]]:
        """The distinct labelled frames, in order, as they leave the engine. Black ones are None."""
        annotations, digests = Annotations(self.rows), dict[int, int]()
        with self.read_options.open(self.path) as recording:
            analyzer = Analysis(None, triage, self.read_options).analyzer(
                recording, self._pixel_size, shares_contrast=shares_contrast
            )
            pairs = analyzer.run(_digested(recording, digests))
            distinct = (pair for pair in pairs if pair.result.repeat_of is None)
            for ordinal, (result, frame) in enumerate(distinct):
                if annotations.last_frame is not None and result.frame > annotations.last_frame:
                    return
                indices = [copy.frame for copy in (result, *(frame.repeats if frame else ()))]
                digest, *_ = (digests.pop(index) for index in indices)
                rows = annotations.at(indices)
                if (label := consensus(rows)) is not None:
                    votes = tuple((row.annotator, row.label) for row in rows if row.annotator)
                    who = (self.patient_of(rows[0]), rows[0].fold or "")
                    place = (self.number, result.frame, ordinal)
                    yield LabelledFrame(*place, label, *who, votes, digest), frame

    def views(self, shares_contrast: bool = False) -> Iterator[tuple[LabelledFrame, View]]:
        for example, frame in self.frames(shares_contrast=shares_contrast):
            if frame is not None:
                yield example, frame.view

    def geometry(self) -> list[Geometry]:
        """That of the first lit frame, if there is one."""
        with self.read_options.open(self.path) as recording:
            views = self.read_options.of(recording, self._pixel_size).views(recording)
            return [Geometry.of(view) for view in islice(views, 1)]

    def patient_of(self, row: LabelRow) -> str:
        return row.patient or self.name

    @property
    def _pixel_size(self) -> float | None:
        return next((row.pixel_size for row in self.rows if row.pixel_size), None)


@dataclass(frozen=True)
class Dataset:
    """The recordings of some label tables. A row with no patient counts as its recording's own."""

    recordings: tuple[LabelledRecording, ...]
    workers: Workers = field(default_factory=Workers)
    progress: Progress = silent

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
        recordings = tuple(
            LabelledRecording(
                number,
                path,
                "/".join(path.parts[shared:]),
                tuple(own),
                read_options or ReadOptions(),
            )
            for number, (path, own) in enumerate(by_path.items())
        )
        return cls(recordings, workers or Workers(), progress)

    @property
    def patients(self) -> set[str]:
        return {patient for recording in self.recordings for patient in recording.patients}

    def map(
        self,
        stage: str,
        task: Callable[[LabelledRecording], Iterable[_Result]],
        recordings: Sequence[LabelledRecording] | None = None,
    ) -> list[_Result]:
        """All that `task` yields for each source, in the sources' order however it was run."""
        recordings = self.recordings if recordings is None else recordings
        size = min(64, 1 + len(recordings) // 32)
        batches = [recordings[start : start + size] for start in range(0, len(recordings), size)]
        results, n_done = {}, 0
        self.progress(stage, 0, len(recordings))
        for position, result in self.workers.run(partial(_run_batch, task), batches):
            results[position], n_done = result, n_done + len(batches[position])
            self.progress(stage, n_done, len(recordings))
        return list(chain.from_iterable(results[position] for position in sorted(results)))

    def spread(self, per_patient: int) -> list[LabelledRecording]:
        """Up to so many sources of each patient, evenly spaced among that patient's."""
        by_patient = defaultdict(list)
        for recording in self.recordings:
            by_patient[min(recording.patients)].append(recording)
        return [s for own in by_patient.values() for s in own[:: -(-len(own) // per_patient)]]

    def survey(self) -> list[tuple[set[str], Geometry]]:
        """The geometry of a few sources of each patient, with those sources' patients."""
        found = self.map("Finding fields", _survey, self.spread(_SURVEYED_PER_PATIENT))
        if not found:
            raise InputError("the labelled recordings are black throughout.")
        return found


def column(examples: Sequence[LabelledFrame], name: str) -> Array:
    """One attribute of every example."""
    return np.array(
        [getattr(example, name) for example in examples], np.uint64 if name == "digest" else None
    )


def _run_batch(
    task: Callable[[LabelledRecording], Iterable[Any]], recordings: Sequence[LabelledRecording]
) -> list[Any]:
    results: list[Any] = []
    for recording in recordings:
        with naming(recording.path):
            results += task(recording)
    return results


def _survey(recording: LabelledRecording) -> list[tuple[set[str], Geometry]]:
    return [(recording.patients, geometry) for geometry in recording.geometry()]


def _digested(frames: Iterable[Frame], digests: dict[int, int]) -> Iterator[Frame]:
    """Pass frames on, noting a digest of their values that no container or file name affects."""
    for frame in frames:
        sample = np.ascontiguousarray(frame.pixels[::4, ::4], "<f4")
        digests[frame.index] = int.from_bytes(hashlib.sha256(sample.data).digest()[:8])
        yield frame
