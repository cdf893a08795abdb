"""Times, spacing and series from a DICOM header. Only numbers leave it."""

import hashlib
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from endosift.io.hints import positive

if TYPE_CHECKING:
    from pydicom import Dataset

_EPOCH = datetime(2000, 1, 1)


def numbers(header: "Dataset", keyword: str) -> list[float]:
    """Return an optional element's numbers; none if it is missing or malformed."""
    try:
        value: Any = header.get(keyword)
        return [] if value is None else [float(number) for number in np.ravel(value)]
    except (TypeError, ValueError):
        return []


def frame_times(header: "Dataset") -> list[float]:
    """Return each frame's time in seconds, on any clock; none if they are not stated."""
    if steps := numbers(header, "FrameTimeVector"):
        return [milliseconds / 1000 for milliseconds in accumulate(steps[1:], initial=0.0)]
    groups = header.get("PerFrameFunctionalGroupsSequence") or ()
    for sequence, keyword in (
        ("TemporalPositionSequence", "TemporalPositionTimeOffset"),
        ("FrameContentSequence", "FrameAcquisitionDateTime"),
        ("FrameContentSequence", "FrameReferenceDateTime"),
    ):
        times = [_seconds(item, keyword) for group in groups for item in group.get(sequence) or ()]
        if len(set(times)) > 1 and None not in times:
            return [time for time in times if time is not None]
    return []


def frame_rate(header: "Dataset") -> float | None:
    """Return frames per second, if stated."""
    rates = [1000 / step for step in numbers(header, "FrameTime") if positive(step)]
    rates += numbers(header, "CineRate") + numbers(header, "RecommendedDisplayFrameRate")
    return next(filter(positive, rates), None)


def spacing(header: "Dataset") -> tuple[float | None, float | None, bool]:
    """Return a pixel's width and height, and whether they are micrometres or only a ratio."""
    measures = [
        item
        for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
        for group in (header.get(groups) or ())[:1]
        for item in group.get("PixelMeasuresSequence") or ()
    ]
    stated = [numbers(item, "PixelSpacing") for item in (*measures, header)]
    if millimetres := next(filter(None, [*stated, numbers(header, "ImagerPixelSpacing")]), None):
        return positive(1000 * millimetres[-1]), positive(1000 * millimetres[0]), True
    ratio = numbers(header, "PixelAspectRatio") or [1]
    return positive(ratio[-1]), positive(ratio[0]), False


def series_of(header: "Dataset") -> tuple[str, str] | None:
    """Return a name for an image's series, and a key that tells series of one name apart."""
    number, uid = numbers(header, "SeriesNumber"), header.get("SeriesInstanceUID")
    if not (number or uid):
        return None
    name = f"series{number[0]:.0f}" if number else "series"
    return name, hashlib.sha256(str(uid).encode()).hexdigest()


def instance_time(header: "Dataset") -> float | None:
    """Return when a single image was taken, in seconds on any clock."""
    keywords = ("AcquisitionDateTime", "ContentTime", "AcquisitionTime")
    return next((t for keyword in keywords if (t := _seconds(header, keyword)) is not None), None)


def _seconds(item: "Dataset", keyword: str) -> float | None:
    from pydicom.valuerep import DT

    with suppress(TypeError, ValueError, AttributeError):
        if (value := item.get(keyword)) in (None, ""):
            return None
        if not keyword.endswith("Time"):
            return float(value)
        moment = DT(str(value) if "Date" in keyword else f"20000101{value}")
        return (datetime.combine(moment.date(), moment.time()) - _EPOCH).total_seconds()
    return None
