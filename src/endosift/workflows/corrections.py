"""Applying a person's labels over the engine's verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from endosift.errors import InputError
from endosift.io.label_checks import another_recording, identity_check
from endosift.io.labels import LabelRow, read_labels
from endosift.io.recording import Recording
from endosift.pipeline.analyzer import AnalyzedFrame
from endosift.pipeline.results import QUALITIES, FrameResult
from endosift.training.annotations import Annotations, consensus, quality_rows


def read_corrections(tables: Sequence[Path], recordings: Sequence[Path]) -> list[list[LabelRow]]:
    """The rows for each recording: by path, or else by file name and any digest."""
    found: list[list[LabelRow]] = [[] for _ in recordings]
    if not tables:
        return found
    by_path = {path.resolve(): n for n, path in enumerate(recordings)}
    by_name = defaultdict(list)
    for path, n in by_path.items():
        by_name[path.name].append(n)
    rows = read_labels(*tables, check_files=False)
    quality_rows(rows)  # Refuses a misspelt quality, which would pass for a tissue.
    is_labelled = identity_check()
    for row in rows:
        path = row.path.resolve()
        owners = [by_path[place] for place in (path, path.parent) if place in by_path][:1]
        if owners and not is_labelled(row, path):
            raise InputError(f"{row.origin}: {another_recording(path)}.")
        # The digest of a file vouches for a copy of it; a name alone is only a last resort.
        if not owners and (not path.exists() or _names_one_file(row)):
            namesakes = by_name.get(path.name) or by_name.get(path.parent.name, [])
            owners = [n for n in namesakes if is_labelled(row, recordings[n])]
        if len(owners) > 1:
            raise InputError(f"{row.origin}: {path.name} fits several recordings. Give its path.")
        for owner in owners:
            found[owner].append(row)
    if not any(found):
        raise InputError(f"{tables[0]}: no row is of any given recording. Check its paths.")
    return found


def located(rows: Iterable[LabelRow], recording: Recording) -> list[LabelRow]:
    """The rows as frame ranges of this recording, where some name one image of its folder."""
    if not recording.path.is_dir():
        return list(rows)
    index_of = {file.name: index for index, file in enumerate(recording.files)}
    placed = []
    for row in rows:
        if (index := index_of.get(row.path.name)) is not None:
            placed.append(replace(row, first_frame=index, last_frame=index))
        elif row.path.name == recording.path.resolve().name:
            placed.append(row)
    return placed


def corrected(pairs: Iterable[AnalyzedFrame], rows: Sequence[LabelRow]) -> Iterator[AnalyzedFrame]:
    """Override the verdicts that rows cover. Scores and probabilities stay the models' own."""
    annotations, n_frames = Annotations(rows), 0
    for _, same in groupby(pairs, _distinct_frame):
        copies = list(same)
        label = consensus(annotations.at(result.frame for result, _ in copies))
        for pair in copies:
            if label is not None:
                _override(pair.result, label)
            n_frames += 1
            yield pair
    for row in rows:
        if (frame := max(row.first_frame or 0, row.last_frame or 0)) >= n_frames:
            raise InputError(f"{row.origin} names frame {frame}, but the last is {n_frames - 1}.")


def _distinct_frame(pair: AnalyzedFrame) -> int:
    return pair.result.frame if pair.result.repeat_of is None else pair.result.repeat_of


def _names_one_file(row: LabelRow) -> bool:
    return row.input_digest is not None and row.first_frame is not None and row.path.is_file()


def _override(result: FrameResult, label: str) -> None:
    quality = label if label in QUALITIES else "informative"
    if quality != result.quality:
        result.quality, result.reason = quality, None
    if label != "informative":
        result.tissue = None if label in QUALITIES else label
        result.confidence, result.uncertain = None, None if label in QUALITIES else False
    result.review, result.corrected = False, True
