"""Bringing a user's own spreadsheet of patients, diagnoses or frame labels into a study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path, PurePosixPath

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.hints import listed
from endosift.io.label_columns import column_positions
from endosift.io.label_row import LabelRow, fold_text, is_blank, parse_path
from endosift.io.readers import open_with
from endosift.io.sheets import Sheet, read_sheets
from endosift.workflows.corrections import located, read_corrections
from endosift.workflows.study.labels import Edit, Run, save_edits, saved_labels
from endosift.workflows.study.study import Entry, Study
from endosift.workflows.study.tables import Row, other_ranges, padded

_SUFFIXES = (".csv", ".tsv", ".xlsx")
_DETAILS = ("path", "patient", "label", "pixel_size")


@dataclass
class Loaded:
    """What a spreadsheet gave. `n_kept` counts the entries of the study that it would change."""

    n_recordings: int = 0
    n_labels: int = 0
    n_kept: int = 0
    warnings: list[str] = field(default_factory=list)


def spreadsheets_in(study: Study) -> list[str]:
    """Return the names of the tables that lie at the top of the folder of recordings."""
    files = (path for path in sorted(study.source.glob("[!.~]*")) if not path.is_symlink())
    return [path.name for path in files if path.suffix.lower() in _SUFFIXES][:5]


def load_spreadsheet(study: Study, table: Path, *, replace: bool = False) -> Loaded:
    """Copy a table's content into the study. The table itself is only read.

    A row names a recording, a patient, a range of frames or one image. What the study already says
    otherwise is kept, unless `replace` is set.
    """
    loaded = Loaded()
    sheets = read_sheets(table, _is_header, loaded.warnings.append)
    if not sheets:
        raise InputError(
            f"{table.name}: has no row of headings that can be understood. It needs two of these "
            "columns: recording, patient and diagnosis."
        )
    finder = _Finder(study)
    rows = [row for sheet in sheets for row in _cells(sheet, table.name)]
    if any("first_frame" in row or finder.is_image(row.get("path", "")) for row in rows):
        details = _load_frame_labels(study, table, loaded, replace)
    else:
        details = _details_by_name(finder, rows, table.name, loaded)
    study.describe({e: _merged(study, e, cells, loaded, replace) for e, cells in details.items()})
    loaded.n_recordings = len(details)
    return loaded


def _is_header(cells: list[str]) -> bool:
    return len(column_positions(cells, "The table").keys() & {"path", "patient", "label"}) > 1


def _cells(sheet: Sheet, name: str) -> Iterator[Row]:
    """Each row under the standard headings; any kind of range gives it a `first_frame`."""
    header, lines = padded(sheet)
    positions = column_positions(header, name)
    known = {key: at for key, at in positions.items() if key in _DETAILS}
    has_ends = not positions.keys().isdisjoint(("first_frame", "last_frame"))
    is_ranged = "path" in known and (has_ends or other_ranges(header, lines, name))
    for line in lines:
        if row := {key: line[at] for key, at in known.items() if not is_blank(line[at])}:
            yield row | ({"first_frame": ""} if is_ranged else {})


class _Finder:
    """Finds recordings by the end of their path, with or without its suffix, or by patient."""

    def __init__(self, study: Study) -> None:
        self._by_tail, self._by_patient = defaultdict(set), defaultdict(set)
        self._has_folders = any(entry.is_folder for entry in study.entries.values())
        for entry in study.entries.values():
            paths = [entry.path, *([] if entry.is_folder else [entry.path.with_suffix("")])]
            for parts in (_parts(path.as_posix()) for path in paths):
                for start in range(len(parts)):
                    self._by_tail[parts[start:]].add(entry)
            guesses = _parts(entry.name if entry.is_folder else entry.name.rpartition(".")[0])
            for patient in _parts(study.details_of(entry)["patient"]) or guesses:
                self._by_patient[patient].add(entry)
        self._depth = len(study.source.parts)

    def recordings(self, row: Row) -> set[Entry]:
        if "path" not in row:
            return self._by_patient.get(fold_text(row.get("patient", "")), set())
        # A path from another computer differs at its top, but must agree below the study's folder.
        parts = _parts(row["path"])
        for start in range(len(parts)):
            found = self._by_tail.get(parts[start:], set())
            if start > 0:
                found = {e for e in found if len(e.path.parts) - self._depth <= len(parts) - start}
            if found:
                return found if len(found) == 1 else set()
        return set()

    def is_image(self, path: str) -> bool:
        is_picture = PurePosixPath(fold_text(path)).suffix not in ("", ".mkt", ".mpg", ".mpeg")
        return self._has_folders and is_picture and not self.recordings({"path": path})


def _parts(path: str) -> tuple[str, ...]:
    parts = PurePosixPath(parse_path(path)).parts
    return tuple(fold_text(part) for part in parts if part not in ("/", ".."))


def _details_by_name(
    finder: _Finder, rows: Sequence[Row], name: str, loaded: Loaded
) -> dict[Entry, Row]:
    details: dict[Entry, Row] = defaultdict(dict)
    strays = []
    for row in rows:
        cells = {"diagnosis" if k == "label" else k: v for k, v in row.items() if k != "path"}
        if not (entries := finder.recordings(row)):
            strays.append(row.get("path") or row.get("patient") or "a row without a name")
        for entry in entries:
            for key, text in cells.items():
                if fold_text(earlier := details[entry].setdefault(key, text)) != fold_text(text):
                    raise InputError(
                        f"{name}: gives {entry.name} both '{earlier}' and '{text}'. Keep one."
                    )
    if strays:
        count = counted(len(strays), "row")
        loaded.warnings.append(f"{count} left out, fitting no one recording: {listed(strays)}.")
    return details


def _merged(study: Study, entry: Entry, cells: Row, loaded: Loaded, replace: bool) -> Row:
    earlier = study.details_of(entry)
    differing = {k for k, v in cells.items() if fold_text(earlier[k]) not in ("", fold_text(v))}
    loaded.n_kept += 0 if replace else len(differing)
    return {k: v for k, v in cells.items() if not earlier[k] or (replace and k in differing)}


def _load_frame_labels(
    study: Study, table: Path, loaded: Loaded, replace: bool
) -> dict[Entry, Row]:
    """Save the labels of ranges and images, and return what the rows say of whole recordings."""
    entries = list(study.entries.values())
    corrections = read_corrections([table], [entry.path for entry in entries])
    loaded.warnings += corrections.warnings
    # One reader's table is taken as the user's own. Several readers' labels stay apart.
    has_readers = len({row.annotator for rows in corrections.rows for row in rows}) > 1
    details, edits = {}, []
    for entry, rows in zip(entries, corrections.rows, strict=True):
        if rows:
            whole = [r for r in rows if r.covers_recording and r.path == entry.path.resolve()]
            details[entry] = _details_of_rows(rows, whole)
            by_reader = defaultdict(list)
            for row in (row for row in rows if row not in whole):
                by_reader[(row.annotator or "") if has_readers else ""].append(row)
            for reader, own in by_reader.items():
                edits.append((entry, _edit(study, entry, reader, own, loaded, replace)))
    save_edits(study, edits)
    return details


def _details_of_rows(rows: Sequence[LabelRow], whole: Sequence[LabelRow]) -> Row:
    said: dict[str, set[object]] = {
        "diagnosis": {row.label for row in whole},
        "patient": {row.patient for row in rows},
        "pixel_size": {row.pixel_size for row in rows},
        "field": {row.field for row in rows},
    }
    known = {name: values - {None} for name, values in said.items()}
    return {name: str(values.pop()) for name, values in known.items() if len(values) == 1}


def _edit(
    study: Study, entry: Entry, reader: str, rows: Sequence[LabelRow], loaded: Loaded, replace: bool
) -> Edit:
    with open_with(entry.path, study.settings_of(entry.path).hints) as recording:
        placed, last_frame = located(rows, recording), recording.count() - 1
        files = dict(enumerate(file.name for file in recording.files)) if entry.is_folder else {}
        digest = "" if entry.is_folder else recording.digest()
    labels: list[str | None] = [None] * (last_frame + 1)
    for row in placed:
        span = range(last_frame + 1)[row.first_frame : _after(row.last_frame)]
        labels[span.start : span.stop] = [row.label] * len(span)
    if not replace:
        loaded.n_kept += _spare_own_labels(study, entry, reader, digest, files, labels)
    loaded.n_labels += sum(map(bool, labels))
    images = [row for row in rows if row.path != entry.path.resolve()]
    patients = {row.path.name: row.patient for row in images if row.patient}
    return Edit(list(_runs(labels)), reader, digest, files, bool(images), patients)


def _spare_own_labels(
    study: Study,
    entry: Entry,
    reader: str,
    digest: str,
    files: dict[int, str],
    labels: list[str | None],
) -> int:
    """Take out the frames that are labelled otherwise already, and return how many they are."""
    saved, frame_of = saved_labels(study, entry, reader, digest), {v: k for k, v in files.items()}
    singles = ((frame_of[file], label) for file, label, _ in saved.images if file in frame_of)
    count = 0
    for first, last, label, _ in [*saved.runs, *(Run(n, n, label) for n, label in singles)]:
        for frame in range(len(labels))[first : last + 1]:
            if labels[frame] not in (None, label):
                labels[frame], count = None, count + 1
    return count


def _runs(labels: Sequence[str | None]) -> Iterator[Run]:
    first = 0
    for label, same in groupby(labels):
        length = len(list(same))
        if label is not None:
            yield Run(first, first + length - 1, label)
        first += length


def _after(frame: int | None) -> int | None:
    return None if frame is None else frame + 1
