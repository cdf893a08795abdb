"""The labels of single frames in a study, and the classes that they can name."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated, NamedTuple

import msgspec

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.label_names import RESERVED, doubtful_labels, reserved_label, spelling_key
from endosift.io.label_row import UNSURE, LabelRow, fold_text, parse_frame, parse_label, parse_name
from endosift.workflows.study.study import SHARED_DETAILS, Entry, Study, filled
from endosift.workflows.study.tables import Row, StudyTable

_Frame = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
_Text = Annotated[str, msgspec.Meta(max_length=200)]


class Run(NamedTuple):
    """One label for a range of frames. None takes their label away."""

    first: _Frame
    last: _Frame
    label: _Text | None
    note: _Text | None = None


@dataclass(frozen=True)
class Edit:
    """A change to one reader's labels of one recording.

    It says what it was made on, so that it still lands on the right frames if it is saved late.

    Attributes
    ----------
    runs : list of Run
    reader : str
    digest : str
        Of the recording, if that is a file.
    files : dict
        The image of each frame in `runs`, if the recording is a folder.
    stills : bool
        Whether those images are unrelated, and so get a row each.
    patients : dict
        The patient of each image, where a folder holds several patients' stills.
    """

    runs: list[Run]
    reader: _Text = ""
    digest: _Text = ""
    files: dict[int, str] = field(default_factory=dict)
    stills: bool = False
    patients: dict[str, str] = field(default_factory=dict)


class SavedLabels(NamedTuple):
    """One reader's labels of a recording: ranges, and the label and note of single images."""

    runs: list[Run]
    images: list[tuple[str, str, str | None]]


def saved_labels(study: Study, entry: Entry, reader: str, digest: str) -> SavedLabels:
    """Return a reader's labels, with wide ranges before the narrower ones that override them."""
    names, runs, images = _Spellings(study), [], []
    for row in study.by_entry(study.labels).get(entry, ()):
        if _is_of(row, reader, digest) and (label := names.of(row["label"])):
            if image := _image(study, entry, row):
                images.append((image, label, row["note"] or None))
            else:
                first, last = _span(row)
                runs.append(Run(first, int(min(last, 10**9)), label, row["note"] or None))
    return SavedLabels(sorted(runs, key=lambda run: run.first - run.last), images)


def label_counts(study: Study, entry: Entry, reader: str, n_frames: int) -> Counter[str]:
    """Return how many stored frames a reader has given each label."""
    counts = Counter[str]()
    for row in study.by_entry(study.labels).get(entry, ()):
        if _is_of(row, reader, "") and (label := _standard(row["label"])):
            first, last = (0, 0) if _image(study, entry, row) else _span(row)
            counts[label] += int(max(min(last, max(n_frames - 1, first)) - first + 1, 0))
    return counts


def other_readers(study: Study, entry: Entry) -> list[str]:
    """Return the names of those who have labelled a recording under their own."""
    rows = study.by_entry(study.labels).get(entry, ())
    return sorted({row["annotator"] for row in rows if row["label"]} - {""})


def save_edits(study: Study, edits: Iterable[tuple[Entry, Edit]]) -> None:
    """Write changes to ``labels.csv``. All other rows stay, whoever has written them since."""
    with study.changing():
        by_entry = dict(study.by_entry(study.labels))
        for entry, edit in edits:
            by_entry[entry] = _edited(study, entry, by_entry.get(entry, []), edit)
        order = [*study.entries.values(), None]
        study.labels.write([row for entry in order for row in by_entry.get(entry, ())])


@contextmanager
def usable_tables(
    study: Study,
    tables: Sequence[StudyTable],
    digests: Mapping[Entry, str],
    *,
    for_export: bool = False,
) -> Iterator[tuple[list[Path], list[str]]]:
    """Yield the paths of tables that a workflow will accept, and warnings on rows that they lack.

    The rows of recordings that have gone, or whose content is no longer that in `digests`, stay in
    the study, and would stop a command. `for_export` takes only the user's own labels, and only of
    the recordings in `digests`.
    """
    paths, n_unfit = [], 0
    with ExitStack() as copies:
        for table in tables:
            rows = _labelled(table, table.rows())
            fit = [
                (entry, row)
                for entry, own in study.by_entry(table).items()
                for row in _labelled(table, own)
                if entry and _fits(row, digests.get(entry, ""))
            ]
            n_unfit += len(rows) - len(fit)
            used = [r for e, r in fit if not for_export or (e in digests and _is_of(r, "", ""))]
            if used:
                is_whole = len(used) == len(rows)
                paths.append(table.path if is_whole else copies.enter_context(table.copy(used)))
        unfit = f"Left out: {counted(n_unfit, 'row')} on recordings that have gone or changed."
        yield paths, [unfit] if n_unfit else []


def class_slots(study: Study) -> list[str | None]:
    """Return the class of each number key, giving one to every class that is in use."""
    if _with_new_classes(study) != study.options.classes:
        with study.changing():
            study.set_options(classes=_with_new_classes(study))
    return study.options.classes


def add_class(study: Study, text: str) -> None:
    """Give a new tissue class the first free number key."""
    name = parse_label(text)
    if name is None or reserved_label(name) or any(doubtful_labels([LabelRow(study.folder, name)])):
        raise InputError(
            f"'{text}' does not name a tissue. Label such frames as noise, motion or unsure."
        )
    with study.changing():
        slots = [*study.options.classes, None]
        if spelling_key(name) not in {spelling_key(other) for other in slots if other}:
            slots[slots.index(None)] = name
            study.set_options(classes=slots if slots[-1] else slots[:-1])


def remove_class(study: Study, name: str) -> None:
    """Free a class's number key, and leave the others theirs."""
    with study.changing():
        if spelling_key(name) in classes_in_use(study):
            raise InputError(f"'{name}' stays, since the model or another recording uses it.")
        study.set_options(classes=[None if c == name else c for c in study.options.classes])


def classes_in_use(study: Study) -> dict[str, str]:
    """Return the classes of the model, the diagnoses and the labels, by their `spelling_key`."""
    texts = [
        *(study.model.classes if study.model else ()),
        *(row["diagnosis"] for row in study.details.rows()),
        *(row["label"] for row in study.labels.rows()),
    ]
    classes: dict[str, str] = {}
    for name in filter(None, map(tissue_of, dict.fromkeys(texts))):
        classes.setdefault(spelling_key(name), name)
    return classes


def tissue_of(text: str) -> str | None:
    """Return the tissue class that a label or diagnosis names, if it names one."""
    name = _standard(text)
    return None if name in RESERVED else name


class _Spellings:
    """Spells labels as the study's number keys do."""

    def __init__(self, study: Study) -> None:
        self._known = {spelling_key(name): name for name in study.options.classes if name}

    def of(self, text: str) -> str | None:
        name = _standard(text)
        return name and self._known.get(spelling_key(name), name)


@cache
def _standard(text: str) -> str | None:
    name = parse_label(text)
    return name and (reserved_label(name) or name)


def _with_new_classes(study: Study) -> list[str | None]:
    slots = study.options.classes
    known = {spelling_key(name) for name in slots if name}
    return [*slots, *(name for key, name in classes_in_use(study).items() if key not in known)]


def _edited(study: Study, entry: Entry, rows: Sequence[Row], edit: Edit) -> list[Row]:
    digest = "" if entry.is_folder else edit.digest
    others, ranges, images = [], [], {}
    for row in rows:
        if not _is_of(row, edit.reader, digest):
            others.append(row)
        elif image := _image(study, entry, row):
            images[image] = row
        else:
            ranges.append(row)
    shared = filled(study.details_of(entry), SHARED_DETAILS)
    blank = study.labels.new_row(path=entry.written, annotator=edit.reader, **shared)
    for run in edit.runs:
        if run.last < run.first or (run.label is not None and not parse_label(run.label)):
            raise InputError(f"'{run.label}' on frames {run.first} to {run.last} is not a label.")
        ranges = [part for row in ranges for part in _outside(row, run)]
        cells = {"label": run.label or "", "note": run.note or ""}
        if run.label and not (edit.stills and edit.files):
            ranges.append(_spanning(blank | cells | {"input_digest": digest}, run.first, run.last))
        _edit_images(images, edit, run, blank, cells)
    return [*others, *_joined(ranges), *images.values()]


def _edit_images(images: dict[str, Row], edit: Edit, run: Run, blank: Row, cells: Row) -> None:
    frames = range(run.first, run.last + 1)
    inside = frames if len(frames) < len(edit.files) else filter(frames.__contains__, edit.files)
    for file in filter(None, map(edit.files.get, inside)):
        if PurePosixPath(file).name != file or "\\" in file or file == "..":
            raise InputError(f"'{file}' is not the name of an image.")
        row = images.get(file) or blank | {"path": f"{blank['path']}/{file}"}
        row = row | {"patient": edit.patients.get(file, row["patient"])}
        if run.label and edit.stills:
            images[file] = row | cells
        elif file in images and _holds_more(row, blank):
            images[file] = row | {"label": "", "note": ""}
        else:
            images.pop(file, None)


def _holds_more(row: Row, blank: Row) -> bool:
    """Whether a row would still say something without its label, such as the image's patient."""
    own = row.keys() - {"path", "label", "note"}
    return any(row[name] and row[name] != blank.get(name) for name in own)


def _outside(row: Row, run: Run) -> Iterator[Row]:
    """What is left of a row once a run has taken its frames."""
    first, last = _span(row)
    if last < run.first or first > run.last:
        yield row
        return
    if first < run.first:
        yield _spanning(row, first, run.first - 1)
    if last > run.last:
        yield _spanning(row, run.last + 1, last)


def _joined(rows: Iterable[Row]) -> list[Row]:
    """The rows in order, with neighbours that say the same made one."""
    joined: list[Row] = []
    for row in sorted(rows, key=_span):
        first, last = _span(row)
        start, end = _span(joined[-1]) if joined else (0, -2)
        if end == first - 1 and _spanning(joined[-1], 0, 0) == _spanning(row, 0, 0):
            joined[-1] = _spanning(row, start, last)
        else:
            joined.append(row)
    return joined


def _spanning(row: Mapping[str, str], first: int, last: float) -> Row:
    return {**row, "first_frame": str(first), "last_frame": "" if math.isinf(last) else str(last)}


def _span(row: Row) -> tuple[int, float]:
    first, last = (_frame_number(row[name]) for name in ("first_frame", "last_frame"))
    return first or 0, math.inf if last is None else last


def _frame_number(text: str) -> int | None:
    if text.isdecimal():
        return int(text)
    number = parse_frame(fold_text(text))
    if number is None and text.strip():
        raise InputError(f"labels.csv: '{text[:30]}' is not the number of a frame. Correct it.")
    return number


def _image(study: Study, entry: Entry, row: Row) -> str | None:
    if row["path"] == entry.written:
        return None
    path = study.locate(row["path"])
    return None if path == entry.path else path.name


def _is_of(row: Row, reader: str, digest: str) -> bool:
    is_readers = row["annotator"] == reader or parse_name(row["annotator"]) == parse_name(reader)
    return is_readers and _fits(row, digest)


def _fits(row: Row, digest: str) -> bool:
    """Frame numbers that were given on other content than the present do not count."""
    return not digest or row.get("input_digest", "") in ("", digest)


def _labelled(table: StudyTable, rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if _standard(row[table.label_column]) not in (None, UNSURE)]
