"""What the app shows of a study: its pages, their data and their pictures."""

from contextlib import ExitStack
from datetime import datetime
from functools import cached_property, partial
from itertools import cycle
from tempfile import TemporaryFile
from typing import Annotated, ClassVar, Literal, get_args

import msgspec
import numpy as np
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, RedirectResponse, Response, StreamingResponse

from endosift._types import Array
from endosift._wording import counted
from endosift.errors import InputError
from endosift.report import palette
from endosift.report.gallery import evidence_picture
from endosift.report.pictures import frame_picture, jpeg, shrink
from endosift.report.viewer import viewer_context
from endosift.web.actions import Actions
from endosift.web.endpoints import Handler, page
from endosift.workflows.catalogue import Summary
from endosift.workflows.results_folder import read_results
from endosift.workflows.study import training
from endosift.workflows.study.exports import Kind, own_file, zip_export
from endosift.workflows.study.labels import (
    class_slots,
    classes_in_use,
    label_counts,
    other_readers,
    saved_labels,
)
from endosift.workflows.study.pictures import frame_reader, glimpse, mosaics_of
from endosift.workflows.study.results import Analysed, analysed
from endosift.workflows.study.spreadsheets import spreadsheets_in
from endosift.workflows.study.study import Options, short_digest
from endosift.workflows.study.tables import stamp

_Frame = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
_THUMBNAIL_SIDE = 260
# A file in a study may be anyone's, so its scripts must not act as the app.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-downloads; frame-ancestors 'none'"}


class Pages:
    """Answers one request about an open study. In a blind reading no answer holds a verdict."""

    def __init__(self, actions: Actions) -> None:
        self._actions, self._study = actions, actions.study

    @cached_property
    def _options(self) -> Options:
        return self._study.options

    def status(self) -> dict[str, object]:
        jobs = self._actions.jobs.status()
        revision = short_digest((self._study.revision(), jobs["ended"]))
        mode = {"blind": self._options.blind, "reader": self._options.reader}
        return jobs | mode | {"revision": revision}

    def recordings(self) -> Response:
        return self._page("recordings")

    def recordings_list(self) -> dict[str, object]:
        study = self._study
        n_strays = len(study.by_entry(study.labels).get(None, ()))
        strays = f"{counted(n_strays, 'label')} of recordings that are not here any more are kept."
        return {
            "recordings": [self._row(result) for result in analysed(study)],
            "colours": [*palette.QUALITY_COLOURS.items(), *self._colours().items()],
            "warnings": [*study.warnings, *filter(None, (study.model_error, n_strays and strays))],
            "spreadsheets": spreadsheets_in(study),
        }

    def review(self, recording: str = "", mosaics: bool = False) -> Response:
        study = self._study
        ready = [result for result in analysed(study) if result.summary]
        if not (recording or ready):
            return self._page(
                "unanalysed", "review", entry=None, cause="Analyse a recording first."
            )
        if not recording:
            first = next(r for r in training.least_labelled_first(study) if r.summary)
            return RedirectResponse(f"review?recording={first.entry.key}")
        (result,) = analysed(study, [study.entry(recording)])
        try:
            frame_reader(result)
        except InputError as error:
            return self._page("unanalysed", "review", entry=result.entry, cause=str(error))
        entries = [None, *(each.entry for each in ready), None]
        at = entries.index(result.entry)
        neighbours = {"earlier": entries[at - 1], "later": entries[at + 1]}
        is_drawn = mosaics and not self._options.blind
        drawn = mosaics_of(study, result.entry, self._colours()) if is_drawn else None
        return self._page("review", **self._viewer(result), **neighbours, mosaics=drawn)

    def labels(self, recording: str, digest: str) -> dict[str, object]:
        (result,) = analysed(self._study, [self._study.entry(recording)])
        classes = class_slots(self._study)
        saved = saved_labels(self._study, result.entry, self._options.reader, digest)
        written = result.folder and stamp(result.folder / "summary.json")
        used = list(classes_in_use(self._study).values())
        facts = {"classes": classes, "used": used, "analysis": short_digest(written)}
        return saved._asdict() | facts

    def picture(
        self, recording: str, digest: str, frame: _Frame, reason: str = "", evidence: str = ""
    ) -> Response:
        (result,) = analysed(self._study, [self._study.entry(recording)])
        if result.summary and result.summary["input_digest"] != digest:
            raise InputError("This recording has changed since the page was opened.")
        view, model = frame_reader(result).view(frame), self._study.model
        if view is None:
            return _jpeg(np.zeros((16, 16), np.uint8))
        if model is not None and evidence in model.classes and not self._options.blind:
            return _jpeg(
                evidence_picture(view, model.evidence(view, evidence).map, max(view.mask.shape))
            )
        return _jpeg(frame_picture(view, None, reason))

    def thumbnail(self, recording: str, frame: _Frame | None = None, file: str = "") -> Response:
        (result,) = analysed(self._study, [self._study.entry(recording)])
        view = glimpse(self._study, result, frame, file)
        if view is None:
            raise InputError("This frame shows no tissue.")
        return _jpeg(shrink(view.stretched, _THUMBNAIL_SIDE))

    def train(self) -> Response:
        classes = sorted(training.patients_by_class(self._study))
        return self._sighted("train", options=self._options, classes=classes)

    def train_parts(self) -> Response:
        study = self._study
        return self._sighted(
            "train_parts",
            model=study.model,
            record=training.last_record(study),
            obstacles=training.obstacles_to_training(study),
            patients=training.patients_by_class(study),
            in_need=training.classes_in_need(study),
            to_label=training.frames_to_label(study) if study.model else [],
            unlabelled=training.recordings_to_label(study),
            is_analysed=all(result.state in ("done", "failed") for result in analysed(study)),
            is_renewing=self._actions.jobs.running is not None,
            entries=study.entries,
            colours=self._colours(),
        )

    def export(self) -> Response:
        return self._sighted("export")

    def export_parts(self) -> Response:
        study = self._study
        stamps = {kind: stamp(study.exports / kind) for kind in get_args(Kind)}
        return self._sighted(
            "export_parts",
            made={
                k: f"{datetime.fromtimestamp(s[1] / 1e9):%d %b, %H:%M}"
                for k, s in stamps.items()
                if s
            },
            notes=self._actions.export_notes,
            classes=list(self._colours()),
            has_model=study.model is not None,
        )

    def download(self, kind: Kind | Literal["model"]) -> Response:
        self._refuse_if_blind()
        if kind == "model":
            return FileResponse(
                own_file(self._study, self._study.model_file), filename="tissue.model"
            )
        with ExitStack() as failing:
            archive = failing.enter_context(TemporaryFile())
            zip_export(self._study, kind, archive)
            closing = BackgroundTask(failing.pop_all().close)
        headers = {
            "Content-Disposition": f'attachment; filename="{kind}.zip"',
            "Content-Length": str(archive.tell()),
        }
        archive.seek(0)
        chunks = iter(partial(archive.read, 2**20), b"")
        return StreamingResponse(chunks, 200, headers, "application/zip", closing)

    def validation(self, file: str) -> Response:
        self._refuse_if_blind()
        path = own_file(self._study, self._study.exports / "validation" / file)
        if not path.is_file():
            raise InputError("That is not a file.")
        return FileResponse(path, headers=_SANDBOX)

    def _page(self, template: str, step: str | None = None, /, **context: object) -> Response:
        study, options = self._study, self._options
        facts = {"key": study.key, "name": study.source.name, "folder": str(study.folder)}
        mode = {"blind": options.blind, "reader": options.reader}
        mode["has_labels"] = study.labels.path.exists()
        return page(template, study=facts | mode, step=step or template, **context)

    def _sighted(self, template: str, **context: object) -> Response:
        if self._options.blind:
            return RedirectResponse("recordings")
        return self._page(template, **context)

    def _refuse_if_blind(self) -> None:
        if self._options.blind:
            raise InputError("Exports are hidden during a blind reading.")

    def _colours(self) -> dict[str, str]:
        colours = zip(class_slots(self._study), cycle(palette.CLASS_COLOURS))
        return {name: colour for name, colour in colours if name}

    def _row(self, result: Analysed) -> dict[str, object]:
        study, entry, summary = self._study, result.entry, result.summary or {}
        details, n_frames = study.details_of(entry), summary.get("n_frames", 0)
        is_timed = summary.get("fps") and not summary["stills"]
        row = {
            "key": entry.key,
            "name": entry.name,
            "state": result.state,
            "field": details["field"],
            "n_frames": n_frames,
            "seconds": n_frames / summary["fps"] if is_timed else None,
            "stills": summary.get("stills"),
            "labels": label_counts(study, entry, self._options.reader, n_frames).most_common(),
        }
        if self._options.blind:
            return row
        return row | {
            **{name: details[name] for name in ("patient", "diagnosis")},
            **{name: summary.get(name) for name in ("counts", "verdict", "warnings")},
            "error": result.error,
            "readers": other_readers(study, entry),
            "suggested_patient": entry.suggested_patient,
            "n_patients": len(study.patients_in_labels(entry)),
        }

    def _viewer(self, result: Analysed) -> dict[str, object]:
        assert result.summary is not None and result.folder is not None
        entry, blind = result.entry, self._options.blind
        summary: Summary = (
            result.summary | {"name": entry.name} | ({"warnings": []} if blind else {})
        )
        context = viewer_context(summary, list(read_results(result.folder)), blind=blind)
        # The study's own list gives the number keys, so that training does not change them.
        context["data"] |= {
            "classes": [],
            "recording": entry.key,
            "saved": self.labels(entry.key, summary["input_digest"]),
            "evidence_colours": (palette.SUPPORT_COLOUR, palette.AGAINST_COLOUR),
        }
        return context | {
            "class_colours": self._colours(),
            "details": self._study.details_of(entry),
        }

    ROUTES: ClassVar[dict[str, Handler]] = {
        "status": status,
        "recordings": recordings,
        "recordings/list": recordings_list,
        "review": review,
        "labels": labels,
        "picture": picture,
        "thumbnail": thumbnail,
        "train": train,
        "train/parts": train_parts,
        "export": export,
        "export/parts": export_parts,
        "download/{kind}": download,
        "validation/{file:path}": validation,
    }


def _jpeg(picture: Array) -> Response:
    return Response(jpeg(picture, 95), media_type="image/jpeg")
