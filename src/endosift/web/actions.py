"""What the app's pages can do to a study. Each action is a call to a workflow."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock
from typing import Annotated, ClassVar

import msgspec

from endosift.errors import InputError
from endosift.io.names import safe_name
from endosift.pipeline.tasks import Progress
from endosift.report.pages import data_url
from endosift.report.pictures import jpeg
from endosift.web.endpoints import Handler
from endosift.web.jobs import Job, Jobs
from endosift.workflows.export import Format
from endosift.workflows.study.exports import Kind, Order, export_study
from endosift.workflows.study.labels import Edit, add_class, remove_class, save_edits
from endosift.workflows.study.pictures import framing, of_same_size
from endosift.workflows.study.results import analysed, analyze_study
from endosift.workflows.study.spreadsheets import Loaded, load_spreadsheet, spreadsheets_in
from endosift.workflows.study.study import Entry, Study
from endosift.workflows.study.tables import NotSavedError, Row
from endosift.workflows.study.training import least_labelled_first, train_study

_Text = Annotated[str, msgspec.Meta(max_length=200)]


class _Change(msgspec.Struct, tag_field="kind"):
    """Something that was typed or labelled, as the outbox in study.js sends it."""

    id: str


class _Labels(_Change, tag="labels"):
    recording: str
    edit: Edit


class _Details(_Change, tag="details"):
    details: dict[str, dict[str, _Text]]


class _Class(_Change, tag="class"):
    name: _Text
    remove: bool = False


_AnyChange = _Labels | _Details | _Class


class Actions:
    """An open study, its job, and the notes of the exports that were made of it."""

    def __init__(self, study: Study) -> None:
        self.study, self.jobs = study, Jobs()
        self.export_notes: dict[str, list[str]] = {}
        self._taken: set[str] = set()
        self._saving = Lock()

    def changes(self, changes: list[dict[str, object]]) -> dict[str, list[str]]:
        """Save changes once each, in order.

        One that makes no sense is refused, and does not hold up the others. One that cannot be
        written just now ends the request, so that the page sends it again.
        """
        refusals = []
        with self._saving:
            for change in (each for each in changes if str(each.get("id")) not in self._taken):
                try:
                    self._save(msgspec.convert(change, _AnyChange, strict=False))
                except NotSavedError:
                    raise
                except (InputError, msgspec.ValidationError) as error:
                    refusals.append(f"A change was not saved: {error}")
                self._taken.add(str(change.get("id")))
        return {"refusals": refusals}

    def rescan(self) -> None:
        self.study.scan()

    def mode(self, blind: bool, reader: _Text) -> None:
        self.study.set_options(blind=blind, reader=reader)

    def spreadsheet(self, name: _Text, content: bytes, replace: bool = False) -> Loaded:
        """Load a table that was sent or, with no content, one that lies beside the recordings."""
        if not content and name in spreadsheets_in(self.study):
            return load_spreadsheet(self.study, self.study.source / name, replace=replace)
        with TemporaryDirectory() as folder:
            table = Path(folder, safe_name(name))
            table.write_bytes(content)
            try:
                return load_spreadsheet(self.study, table, replace=replace)
            except InputError as error:
                raise InputError(str(error).replace(f"{folder}{os.sep}", "")) from None

    def field_facts(self, recording: str) -> dict[str, object]:
        entry = self.study.entry(recording)
        facts = framing(self.study, *analysed(self.study, [entry]))
        return vars(facts) | {
            "picture": str(data_url(jpeg(facts.picture, 90))),
            "size": facts.picture.shape[::-1],
            "is_folder": entry.is_folder,
            "stills": self.study.settings_of(entry.path).stills,
        }

    def field(self, recording: str, details: Row, for_all: bool = False) -> dict[str, int]:
        entry = self.study.entry(recording)
        entries = of_same_size(self.study, entry) if for_all else [entry]
        shared = {name: text for name, text in details.items() if name != "stills"}
        self.study.describe(dict.fromkeys(entries, shared) | {entry: details})
        return self.analyze([each.key for each in entries])

    def analyze(self, recordings: Sequence[str] = ()) -> dict[str, int]:
        entries = [self.study.entry(key) for key in recordings]
        # These go ahead of an analysis that is under way, which then carries on.
        entries += self.study.entries.values() if entries and self.jobs.running else []
        return {"job": self.jobs.start(self._analysis("Analysing", entries))}

    def train(
        self, background: _Text | None = None, purpose: _Text | None = None, first: str = ""
    ) -> dict[str, int]:
        """Train, and then renew the verdicts, those of the recording `first` before the others."""
        if background is not None and purpose is not None:
            self.study.set_options(background=background, purpose=purpose.strip())

        def renewal() -> Job:
            entries = [result.entry for result in least_labelled_first(self.study)]
            return self._analysis(
                "Renewing the verdicts", sorted(entries, key=lambda e: e.key != first)
            )

        return {
            "job": self.jobs.start(Job("Training", partial(train_study, self.study), then=renewal))
        }

    def export(
        self, kind: Kind, keep: _Text = "informative", format: Format | None = None
    ) -> dict[str, int]:
        def work(*, progress: Progress, cancel: Event) -> None:
            order = Order(kind, keep, format)
            notes = export_study(self.study, order, progress=progress, cancel=cancel)
            top = f"{self.study.source}{os.sep}"
            self.export_notes[kind] = [note.replace(top, "") for note in notes]

        return {"job": self.jobs.start(Job("Exporting", work))}

    def cancel(self) -> None:
        self.jobs.cancel()

    def _analysis(self, title: str, entries: Sequence[Entry]) -> Job:
        work = partial(analyze_study, self.study, list(dict.fromkeys(entries)) or None)
        return Job(title, work, resumable=True)

    def _save(self, change: _AnyChange) -> None:
        study = self.study
        if isinstance(change, _Labels):
            save_edits(study, [(study.entry(change.recording), change.edit)])
        elif isinstance(change, _Details):
            study.describe({study.entry(key): cells for key, cells in change.details.items()})
        else:
            (remove_class if change.remove else add_class)(study, change.name)

    ROUTES: ClassVar[dict[str, Handler]] = {
        handler.__name__.replace("_", "/"): handler
        for handler in (
            changes,
            rescan,
            mode,
            spreadsheet,
            field_facts,
            field,
            analyze,
            train,
            export,
            cancel,
        )
    }
