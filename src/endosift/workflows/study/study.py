"""What a study is: its recordings, what is known of each, and where its files lie."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import msgspec

from endosift.errors import InputError
from endosift.geometry.field import parse_field
from endosift.io.addresses import on_disk
from endosift.io.atomic import atomic_file, writing
from endosift.io.discovery import find_recordings
from endosift.io.hints import positive
from endosift.io.label_row import parse_flag, parse_name, parse_path
from endosift.io.writers import EXPORT_MARK
from endosift.models.loading import as_tissue_model
from endosift.models.tissue import TissueModel
from endosift.models.triage import builtin_triage
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.settings import Settings
from endosift.workflows.study.tables import Row, Stamp, StudyTable, saving, stamp

STUDY_FOLDER = "endosift-study"
#: What recordings.csv says of a recording, and repeats in its rows of labels.csv.
SHARED_DETAILS = ("patient", "stills", "field", "pixel_size")
DETAILS = ("diagnosis", *SHARED_DETAILS)
_LABEL_COLUMNS = ("path", "label", "patient", "first_frame", "last_frame", "annotator")


@dataclass(frozen=True)
class Entry:
    """One recording of a study.

    Attributes
    ----------
    key : str
        Stands for it in a page's address.
    name : str
        Its path below the folder that holds all recordings.
    path : Path
    written : str
        Its path as the study's tables give it.
    is_folder : bool
        Whether its frames are single images.
    """

    key: str
    name: str
    path: Path
    written: str
    is_folder: bool

    @property
    def suggested_patient(self) -> str:
        """The first folder in its name, or else the name without its suffix."""
        first, slash, _ = self.name.partition("/")
        own = on_disk(self.path)
        return first if slash else own.name if self.is_folder else own.stem


@dataclass(frozen=True)
class Options:
    """The content of ``study.json``.

    Attributes
    ----------
    classes : list
        The tissue class of each number key; None where one was removed.
    background, purpose : str
        As for `train`.
    blind : bool
        Whether verdicts and diagnoses are hidden.
    reader : str
        Whose labels are shown and given, as the `annotator` of their rows.
    """

    classes: list[str | None] = field(default_factory=list)
    background: str = ""
    purpose: str = ""
    blind: bool = False
    reader: str = ""


class Study:
    """A folder of recordings, which are never written to, and the folder of the work on them.

    That is ``endosift-study`` inside it or, if it is read-only, a folder under ``~/endosift``. It
    is made by the first change. Several threads and processes may work on one study.

    Parameters
    ----------
    source : path
        The folder of recordings, or its ``endosift-study``.

    Attributes
    ----------
    details, labels : StudyTable
        ``recordings.csv`` and ``labels.csv``, which are label tables as `train` takes them.
    failures : dict
        Why the last analysis of a recording failed, by its path.
    warnings : list of str
        What the last search for recordings passed over.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        source = Path(os.path.realpath(os.path.expanduser(source)))  # noqa: PTH111
        if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            raise InputError(f"{source}: is not a folder. Choose the folder of your recordings.")
        self.source = source.parent if source.name == STUDY_FOLDER else source
        self.key = short_digest(self.source)
        self.folder = self._work_folder()
        self.results, self.exports = self.folder / "results", self.folder / "exports"
        self.model_file = self.folder / "tissue.model"
        self.details = StudyTable(self.folder / "recordings.csv", ("path", *DETAILS))
        label_columns = (*_LABEL_COLUMNS, *SHARED_DETAILS[1:], "input_digest", "note")
        self.labels = StudyTable(self.folder / "labels.csv", label_columns)
        self.failures: dict[Path, str] = {}
        self.warnings: list[str] = []
        self.model_error: str | None = None
        #: The full path of a table's `path`.
        self.locate = cache(lambda cell: Path(os.path.normpath(self.folder / parse_path(cell))))
        self._entries: dict[str, Entry] | None = None
        self._by_path: dict[Path, Entry] = {}
        self._scanning = threading.RLock()
        self._grouped: dict[Path, tuple[list[Row], object, dict[Entry | None, list[Row]]]] = {}
        self._model: tuple[Stamp, TissueModel | None] = (None, None)
        self._lock = filelock.FileLock(self.folder / ".endosift-lock")

    def __repr__(self) -> str:
        return f"<Study of {self.source}>"

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The recordings by their keys, in natural order."""
        if self._entries is None:
            with self._scanning:
                return self._entries or self.scan()
        return self._entries

    def entry(self, key: str) -> Entry:
        if key not in self.entries:
            raise InputError("That recording is no longer in the study's folder.")
        return self.entries[key]

    def scan(self) -> Mapping[str, Entry]:
        """Look for recordings afresh."""
        warnings: list[str] = []
        try:
            paths = find_recordings([self.source], on_skipped=warnings.append)
        except InputError as error:
            paths, warnings = [], [str(error)] if "Skipped" in str(error) else []
        top = self._common_folder(paths)
        entries = [self._entry(path, top) for path in paths]
        unfit = [entry for entry in entries if not self._fits_a_table(entry)]
        warnings += [f"{e.name}: a table cannot hold this name. Rename it." for e in unfit]
        self._by_path = {entry.path: entry for entry in entries if entry not in unfit}
        self._entries, self.warnings = {e.key: e for e in self._by_path.values()}, warnings
        return self._entries

    def revision(self) -> str:
        """Return a token that changes whenever anything that is shown of the study does."""
        files = (self.details.path, self.labels.path, self.folder / "study.json", self.model_file)
        stamps = [stamp(path) for path in (*files, self.results)]
        return short_digest((stamps, id(self._entries), list(self.failures.values())))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Make the study's folder, and hold its files against other tabs and programs."""
        with saving(), writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            # By this, a search for recordings passes the folder over.
            (self.folder / EXPORT_MARK).touch()
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def by_entry(self, table: StudyTable) -> Mapping[Entry | None, list[Row]]:
        """Return a table's rows by recording. Those of recordings that have gone are under None."""
        rows, entries = table.rows(), self.entries
        earlier = self._grouped.get(table.path)
        if earlier is None or earlier[0] is not rows or earlier[1] is not entries:
            owner, grouped = cache(self.owner), defaultdict(list)
            for row in rows:
                grouped[owner(self.locate(row["path"]))].append(row)
            earlier = self._grouped[table.path] = rows, entries, dict(grouped)
        return earlier[2]

    def owner(self, path: Path) -> Entry | None:
        """Return the recording at a path, or the one that holds the image there."""
        around = self._by_path.get(path.parent)
        is_image = around and around.is_folder and os.path.isfile(on_disk(path))  # noqa: PTH113
        return self._by_path.get(path) or (around if is_image else None)

    def details_of(self, entry: Entry | None) -> Row:
        """Return a recording's row of ``recordings.csv``."""
        rows = self.by_entry(self.details).get(entry) if entry else None
        return rows[0] if rows else self.details.new_row(path=entry.written if entry else "")

    def settings_of(self, path: Path) -> Settings:
        """Return how a recording is read."""
        cells = self.details_of(self._by_path.get(path))
        return Settings(
            stills=bool(parse_flag(cells["stills"])),
            field=cells["field"] or None,
            pixel_size=positive(cells["pixel_size"].replace(",", ".")),
        )

    def analysis_of(self, path: Path) -> Analysis:
        """Return all that decides a recording's results."""
        return Analysis(self.model, builtin_triage(), ReadOptions(self.settings_of(path)))

    def describe(self, changes: Mapping[Entry, Row]) -> None:
        """Set some of the `DETAILS` of some recordings, in both tables."""
        changes = {entry: _checked(cells) for entry, cells in changes.items() if cells}
        if not changes:
            return
        with self.changing():
            earlier = {entry: self.details_of(entry) for entry in self.entries.values()}
            changed = {id(earlier[e]): earlier[e] | changes[e] for e in changes if e in earlier}
            listed = self.by_entry(self.details)
            rows = [*self.details.rows(), *(r for e, r in earlier.items() if e not in listed)]
            self.share_details(changes)
            self.details.write([changed.get(id(row), row) for row in rows])

    def share_details(self, details: Mapping[Entry, Row]) -> None:
        """Copy details into the rows of ``labels.csv``, so that it can be used alone."""
        with self.changing():
            changed, labelled = dict[int, Row](), self.by_entry(self.labels)
            for entry, cells in details.items():
                shared = {name: cells[name] for name in SHARED_DETAILS if name in cells}
                if len(self.patients_in_labels(entry)) > 1:
                    shared.pop("patient", None)
                stale = (r for r in labelled.get(entry, ()) if not shared.items() <= r.items())
                changed |= {id(row): row | shared for row in stale}
            if changed:
                self.labels.write([changed.get(id(row), row) for row in self.labels.rows()])

    def patients_in_labels(self, entry: Entry) -> set[str]:
        """A folder of stills can be of several patients, whom a spreadsheet gave for each image."""
        rows = self.by_entry(self.labels).get(entry, ()) if entry.is_folder else ()
        return set(filter(None, map(parse_name, {row["patient"] for row in rows})))

    @property
    def options(self) -> Options:
        file = self.folder / "study.json"
        try:
            return msgspec.json.decode(file.read_bytes(), type=Options)
        except FileNotFoundError:
            return Options()
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"{file}: cannot be read ({error}). It is safe to delete.") from None

    def set_options(self, **changes: Any) -> None:
        with self.changing():
            content = msgspec.json.format(msgspec.json.encode(replace(self.options, **changes)))
            with saving(), atomic_file(self.folder / "study.json", force=True) as partial:
                partial.write_bytes(content)

    @property
    def model(self) -> TissueModel | None:
        """The study's tissue model, whether the app or a command trained it.

        One that cannot be read counts as none, so that another can be trained; see `model_error`.
        """
        if (now := stamp(self.model_file)) != self._model[0]:
            try:
                self._model = now, as_tissue_model(self.model_file) if now else None
                self.model_error = None
            except InputError as error:
                self._model, self.model_error = (now, None), str(error)
        return self._model[1]

    def _work_folder(self) -> Path:
        inside = self.source / STUDY_FOLDER
        apart = Path.home() / "endosift" / f"{self.source.name}-{self.key[:6]}"
        is_writable = os.access(inside if inside.exists() else self.source, os.W_OK)
        return inside if inside.exists() or (is_writable and not apart.exists()) else apart

    def _common_folder(self, paths: Sequence[Path]) -> Path:
        """The study's own folder is a recording too if it holds images, and then has no say."""
        parents = [path.parent if self.source in path.parents else self.source for path in paths]
        return Path(os.path.commonpath(parents or [self.source]))

    def _entry(self, path: Path, top: Path) -> Entry:
        inside = self.folder.parent == self.source
        written = (Path(os.path.relpath(path, self.folder)) if inside else path).as_posix()
        name = os.fsencode(
            path.relative_to(top if top in path.parents else path.parent).as_posix()
        ).decode(errors="replace")
        is_folder = os.path.isdir(on_disk(path))  # noqa: PTH112
        return Entry(short_digest(written), name, path, written, is_folder)

    def _fits_a_table(self, entry: Entry) -> bool:
        as_written = entry.written.encode(errors="replace").decode()
        return self.locate(as_written) == entry.path and not {"\n", "\r"} & set(as_written)


def short_digest(value: object) -> str:
    """Return a name for a value that fits in an address."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def filled(cells: Row, names: Iterable[str]) -> Row:
    """Return those of the named cells that are not empty."""
    return {name: cells[name] for name in names if cells.get(name)}


def _checked(cells: Row) -> Row:
    cells = {name: " ".join(text.split()) for name, text in cells.items()}
    if unknown := cells.keys() - set(DETAILS):
        raise InputError(f"A recording has no '{min(unknown)}'.")
    if cells.get("field"):
        parse_field(cells["field"])
    if cells.get("pixel_size") and positive(cells["pixel_size"]) is None:
        raise InputError("The pixel size must be a number of micrometres above 0.")
    return cells
