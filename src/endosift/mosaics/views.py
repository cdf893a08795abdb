"""Different views of the tissue: frames of which no two show mostly the same place."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from endosift.pipeline.results import FrameResult

VIEW_SPACING = 0.5
"""How many fields apart two views lie at least. Two discs so far apart share 39% of their area."""


def merit(result: FrameResult) -> float:
    """How well a frame stands for its place: clean, surely classified and not in doubt."""
    flaw = max(result.noise_score or 0.0, result.motion_score or 0.0)
    return (result.confidence or 0.0) - flaw - 2 * is_doubtful(result)


def is_doubtful(result: FrameResult) -> bool:
    """Whether triage or the tissue model was unsure of a frame."""
    return bool(result.review or result.uncertain)


def same_view(first: FrameResult, second: FrameResult, diameter: float) -> bool:
    """Whether two frames show mostly one place. `diameter` is the field's, in pixels."""
    in_one_mosaic = first.mosaic is not None and first.mosaic == second.mosaic
    return in_one_mosaic and abs(_place(first) - _place(second)) < VIEW_SPACING * diameter


def distinct_views(results: Iterable[FrameResult], diameter: float) -> list[FrameResult]:
    """The best frame of each view, in order. Every other frame has the same view as one of them.

    A frame with no place, such as a still, is a view of its own.
    """
    squares: defaultdict[tuple[int, int, int], list[FrameResult]] = defaultdict(list)
    views = []
    for result in sorted(results, key=merit, reverse=True):
        if result.mosaic is not None:
            place = _place(result) / (VIEW_SPACING * diameter)
            x, y = round(place.real), round(place.imag)
            around = product([result.mosaic], (x - 1, x, x + 1), (y - 1, y, y + 1))
            if any(same_view(result, view, diameter) for key in around for view in squares[key]):
                continue
            squares[result.mosaic, x, y].append(result)
        views.append(result)
    return sorted(views, key=lambda result: result.frame)


def _place(result: FrameResult) -> complex:
    return complex(result.x or 0, result.y or 0)
