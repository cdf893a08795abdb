"""Write one recording's report: a player, a timeline and a labelling tool in one file."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from endosift.geometry.field import Field
from endosift.models.evidence import Evidence
from endosift.pipeline.results import FrameResult
from endosift.report import palette
from endosift.report.columns import pack
from endosift.report.gallery import exhibit, mask_picture
from endosift.report.pages import render
from endosift.report.previews import Previews

PAGE_LIMIT = 29_000_000


def write_report(
    path: Path,
    *,
    summary: Mapping[str, Any],
    results: Sequence[FrameResult],
    previews: Previews,
    field: Field | None,
    evidence: Mapping[int, Evidence],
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
    """
    distinct = [result for result in results if result.repeat_of is None]
    best = previews.best()
    view = best[0][1] if best else None
    if summary["stills"]:
        field = view.field if view else None
    # Corrections can name classes that the model does not know.
    classes = dict.fromkeys([*summary["classes"], *(r.tissue for r in distinct if r.tissue)])
    context = {
        "summary": summary,
        "palette": palette,
        "class_colours": palette.class_colours(classes),
        "exhibits": [exhibit(result, seen, evidence.get(result.frame)) for result, seen in best],
        "field": field,
        "mask": None if field is None else mask_picture(field, view),
        "n_corrected": sum(result.corrected for result in distinct),
        "data": _data(summary, distinct, list(classes), previews.full_frames),
    }
    spent = len(render("report.html", pictures={}, **context).encode())
    pictures = {
        frame: base64.b64encode(picture).decode("ascii")
        for frame, picture in previews.pictures(room=(PAGE_LIMIT - spent) * 3 // 4).items()
    }
    path.write_text(render("report.html", pictures=pictures, **context), encoding="utf-8")


def _data(
    summary: Mapping[str, Any],
    distinct: Sequence[FrameResult],
    classes: list[str],
    full_frames: Path | None,
) -> dict[str, object]:
    keys = ("name", "label_path", "input_digest", "n_frames", "fps", "pixel_size", "stills")
    columns = pack(distinct, summary["classes"])
    return {
        **{key: summary[key] for key in keys},
        "model_classes": summary["classes"],
        "classes": classes,
        "quality_colours": palette.QUALITY_COLOURS,
        "class_colours": palette.CLASS_COLOURS,
        "full_frames": None if full_frames is None else quote(full_frames.name),
        "columns": columns,
        # A live stream has no digest; its saved labels must still not mix with another's.
        "key": summary["input_digest"] or hashlib.sha256(repr(columns).encode()).hexdigest(),
    }
