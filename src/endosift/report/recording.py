"""Write one recording's report: a player, a timeline and a labelling tool in one file."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from endosift.geometry.field import Field
from endosift.io.files import file_digest
from endosift.models.evidence import Evidence
from endosift.mosaics.building import MosaicBuilder
from endosift.pipeline.results import FrameResult
from endosift.report.gallery import exhibit, mask_picture
from endosift.report.mosaics import report_mosaics
from endosift.report.pages import render
from endosift.report.previews import Previews
from endosift.report.viewer import viewer_context

PAGE_LIMIT = 29_000_000


def write_report(
    path: Path,
    *,
    summary: Mapping[str, Any],
    results: Sequence[FrameResult],
    previews: Previews,
    field: Field | None,
    evidence: Mapping[int, Evidence],
    stills: Sequence[Path] = (),
    mosaics: MosaicBuilder | None = None,
) -> None:
    """Write ``report.html``.

    Parameters
    ----------
    summary
        The content of ``summary.json``, and `label_path`: what label tables call the recording.
    results
        One for every frame, repeats included.
    previews
        Pictures collected while the recording was analysed.
    field
        None if none was found. For stills, the page shows the first best frame's instead.
    evidence
        By frame number, for the frames of ``previews.best()``.
    stills
        The file of each frame, in a folder of stills. Labels are then kept under each image's own
        digest, and so outlast a change to the rest of the folder.
    mosaics
        The kept frames, collected while the recording was analysed.
    """
    best = previews.best()
    view = best[0][1] if best else None
    if summary["stills"]:
        field = view.field if view else None
    context: dict[str, Any] = viewer_context(summary, results) | {
        "exhibits": [exhibit(result, seen, evidence.get(result.frame)) for result, seen in best],
        "field": field,
        "mask": None if field is None else mask_picture(field, view),
    }
    context["mosaics"] = mosaics and report_mosaics(mosaics, context["class_colours"])
    data, folder = context["data"], previews.full_frames
    data |= {
        "label_path": summary["label_path"],
        "full_frames": None if folder is None else quote(folder.name),
        # A live stream has no digest; its saved labels must still not mix with another's.
        "key": summary["input_digest"] or _digest(repr(data["columns"])),
        "still_keys": [_digest(file.name + file_digest(file))[:20] for file in stills],
    }
    spent = len(render("report.html", pictures={}, **context).encode())
    pictures = {
        frame: base64.b64encode(picture).decode("ascii")
        for frame, picture in previews.pictures(room=(PAGE_LIMIT - spent) * 3 // 4).items()
    }
    path.write_text(render("report.html", pictures=pictures, **context), encoding="utf-8")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
