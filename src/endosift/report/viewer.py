"""What the viewer's page needs of a recording, in a report and in the app alike."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from endosift.io.label_names import RESERVED
from endosift.pipeline.results import FrameResult
from endosift.report import palette

# static/frames.js reads these back. Scores are rounded down to half-hundredths, so that they
# stay on their own side of every threshold that the page's sliders offer.
_STEPS, _MISSING = 200, 255


def viewer_context(
    summary: Mapping[str, Any], results: Sequence[FrameResult], *, blind: bool = False
) -> dict[str, Any]:
    """Return the variables of ``viewer.html``; its scripts get those under `data`.

    Parameters
    ----------
    summary
        The content of ``summary.json``.
    results
        One for every frame, repeats included.
    blind
        Leave out every verdict and score, for independent reading.
    """
    distinct = [result for result in results if result.repeat_of is None]
    if blind:
        distinct = [FrameResult(result.frame, result.time, result.file) for result in distinct]
    known = [] if blind else summary["classes"]
    # Corrections can name classes that the model does not know.
    classes = list(dict.fromkeys([*known, *(r.tissue for r in distinct if r.tissue)]))
    keys = ("name", "input_digest", "n_frames", "fps", "pixel_size", "stills")
    return {
        "summary": summary,
        "palette": palette,
        "class_colours": palette.class_colours(classes),
        "n_corrected": sum(result.corrected for result in distinct),
        "data": {
            **{key: summary[key] for key in keys},
            "blind": blind,
            "model_classes": known,
            "classes": classes,
            "reserved_labels": RESERVED,
            "quality_colours": palette.QUALITY_COLOURS,
            "class_colours": palette.CLASS_COLOURS,
            "columns": _pack(distinct, known),
        },
    }


def _pack(distinct: Sequence[FrameResult], classes: Sequence[str]) -> dict[str, object]:
    """Return the results of distinct frames as base64 columns, about 16 bytes a frame."""
    return {
        "frame": _column((r.frame for r in distinct), "<u4"),
        "time": _column((np.nan if r.time is None else r.time for r in distinct), "<f4"),
        "flags": _column(_flags(r) for r in distinct),
        "noise": _scores(r.noise_score for r in distinct),
        "motion": _scores(r.motion_score for r in distinct),
        "confidence": _scores(r.confidence for r in distinct),
        "probabilities": [_scores(r.probabilities.get(c) for r in distinct) for c in classes],
        "quality": _words([r.quality for r in distinct]),
        "reason": _words([r.reason for r in distinct]),
        "tissue": _words([r.tissue for r in distinct]),
        "uncertain_reason": _words([result.uncertain_reason for result in distinct]),
        "files": [r.file for r in distinct] if any(r.file for r in distinct) else None,
    }


def _flags(result: FrameResult) -> int:
    return bool(result.review) + 2 * bool(result.uncertain) + 4 * result.corrected


def _column(values: Iterable[float], dtype: str = "u1") -> str:
    return base64.b64encode(np.fromiter(values, dtype).tobytes()).decode("ascii")


def _scores(values: Iterable[float | None]) -> str:
    return _column(_MISSING if value is None else int(value * _STEPS) for value in values)


def _words(values: Sequence[str | None]) -> dict[str, object]:
    codes = {word: code for code, word in enumerate(dict.fromkeys(values))}
    return {"words": list(codes), "codes": _column((codes[value] for value in values), "<u2")}
