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
from endosift.io.recording import Frame, Recording
from endosift.models.scale import Geometry
from endosift.pipeline.neighbours import Comparer, Linked
from endosift.pipeline.parallel import Workers
from endosift.pipeline.progress import Progress, silent
from endosift.pipeline.recordings import Reading
from endosift.training.annotations import Annotations, consensus

_Result = TypeVar("_Result")

_SURVEYED_PER_PATIENT = 4


class Tag(NamedTuple):
    """A distinct labelled frame, without its pixels.

    `source` indexes the dataset's sources; `ordinal` counts the recording's distinct frames;
    `votes` pairs annotators with their labels; `digest` identifies the pixels.
    """

    source: int
    frame: int
    ordinal: int
    label: str
    patient: str
    fold: str
    votes: tuple[tuple[str, str], ...]
    digest: int


@dataclass(frozen=True)
class Source:
    """One recording or still, with its rows. `name` is its path below the dataset's folder."""

    number: int
    path: Path
    name: str
    rows: tuple[LabelRow, ...]
    reading: Reading

    @property
    def patients(self) -> set[str]:
        return {self.patient_of(row) for row in self.rows}

    def frames(
        self, comparer: Comparer | None = None, shares_contrast: bool = False
    ) -> Iterator[tuple[Tag, Linked]]:
        """The distinct labelled frames, in order. Those before any lit frame have no view."""
        annotations, digests = Annotations(self.rows), dict[int, int]()
        with self.reading.open(self.path) as recording:
            reading = self._reading_of(recording)
            limits = reading.limits(recording) if shares_contrast else None
            frames = _digested(recording, digests)
            for ordinal, linked in enumerate(reading.linked(frames, comparer, limits)):
                indices = [step.index for step in (linked.step, *linked.repeats)]
                if annotations.last_frame is not None and indices[0] > annotations.last_frame:
                    return
                digest, *_ = (digests.pop(index) for index in indices)
                rows = annotations.at(indices)
                if (label := consensus(rows)) is not None:
                    votes = tuple((row.annotator, row.label) for row in rows if row.annotator)
                    who = (self.patient_of(rows[0]), rows[0].fold or "")
                    yield Tag(self.number, indices[0], ordinal, label, *who, votes, digest), linked

    def views(self, shares_contrast: bool = False) -> Iterator[tuple[Tag, View]]:
        for tag, linked in self.frames(shares_contrast=shares_contrast):
            if linked.step.view is not None:
                yield tag, linked.step.view

    def geometry(self) -> list[Geometry]:
        """That of the first lit frame, if there is one."""
        with self.reading.open(self.path) as recording:
            return [Geometry.of(v) for v in islice(self._reading_of(recording).views(recording), 1)]

    def patient_of(self, row: LabelRow) -> str:
        return row.patient or self.name

    def _reading_of(self, recording: Recording) -> Reading:
        in_table = next((row.pixel_size for row in self.rows if row.pixel_size), None)
        return self.reading.of(recording, in_table)


@dataclass(frozen=True)
class Dataset:
    """The recordings of some label tables. A row with no patient counts as its recording's own."""

    sources: tuple[Source, ...]
    workers: Workers = field(default_factory=Workers)
    progress: Progress = silent

    @classmethod
    def of(
        cls,
        rows: Iterable[LabelRow],
        reading: Reading | None = None,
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
        sources = tuple(
            Source(number, path, "/".join(path.parts[shared:]), tuple(own), reading or Reading())
            for number, (path, own) in enumerate(by_path.items())
        )
        return cls(sources, workers or Workers(), progress)

    @property
    def patients(self) -> set[str]:
        return {patient for source in self.sources for patient in source.patients}

    def map(
        self,
        stage: str,
        task: Callable[[Source], Iterable[_Result]],
        sources: Sequence[Source] | None = None,
    ) -> list[_Result]:
        """All that `task` yields for each source, in the sources' order however it was run."""
        sources = self.sources if sources is None else sources
        size = min(64, 1 + len(sources) // 32)
        batches = [sources[start : start + size] for start in range(0, len(sources), size)]
        results, n_done = {}, 0
        self.progress(stage, 0, len(sources))
        for position, result in self.workers.run(partial(_run_batch, task), batches):
            results[position], n_done = result, n_done + len(batches[position])
            self.progress(stage, n_done, len(sources))
        return list(chain.from_iterable(results[position] for position in sorted(results)))

    def spread(self, per_patient: int) -> list[Source]:
        """Up to so many sources of each patient, evenly spaced among that patient's."""
        by_patient = defaultdict(list)
        for source in self.sources:
            by_patient[min(source.patients)].append(source)
        return [s for own in by_patient.values() for s in own[:: -(-len(own) // per_patient)]]

    def survey(self) -> list[tuple[set[str], Geometry]]:
        """The geometry of a few sources of each patient, with those sources' patients."""
        found = self.map("Finding fields", _survey, self.spread(_SURVEYED_PER_PATIENT))
        if not found:
            raise InputError("the labelled recordings are black throughout.")
        return found


def column(tags: Sequence[Tag], name: str) -> Array:
    """One attribute of every tag."""
    return np.array([getattr(tag, name) for tag in tags], np.uint64 if name == "digest" else None)


def _run_batch(task: Callable[[Source], Iterable[Any]], sources: Sequence[Source]) -> list[Any]:
    results: list[Any] = []
    for source in sources:
        with naming(source.path):
            results += task(source)
    return results


def _survey(source: Source) -> list[tuple[set[str], Geometry]]:
    return [(source.patients, geometry) for geometry in source.geometry()]


def _digested(frames: Iterable[Frame], digests: dict[int, int]) -> Iterator[Frame]:
    """Pass frames on, noting a digest of their values that no container or file name affects."""
    for frame in frames:
        sample = np.ascontiguousarray(frame.pixels[::4, ::4], "<f4")
        digests[frame.index] = int.from_bytes(hashlib.sha256(sample.data).digest()[:8])
        yield frame
