"""Pack a recording's results for the page: one small binary column for each value."""

import base64
from collections.abc import Iterable, Sequence

import numpy as np

from endosift.pipeline.results import FrameResult

# static/frames.js reads these back. Scores are rounded down to half-hundredths, so that they
# stay on their own side of every threshold that the page's sliders offer.
_STEPS, _MISSING = 200, 255


def pack(distinct: Sequence[FrameResult], classes: Sequence[str]) -> dict[str, object]:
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
