"""Summing up a recording from the results of its frames."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from endosift.geometry.coverage import place_weights
from endosift.models.verdicts import NOVEL, UNKNOWN_SCALE, SiteFrames, SiteVerdict, site_verdict
from endosift.pipeline.results import QUALITIES, FrameResult

if TYPE_CHECKING:
    from endosift.geometry.field import Field
    from endosift.models.tissue import TissueModel

SEGMENT_COLUMNS = ("first_frame", "last_frame", "start_time", "end_time", "quality", "tissue")

_FACTS = ("tissue", "labelled", "novel", "uncertain", "mosaic", "x", "y")


class _Place(NamedTuple):
    mosaic: int | None
    x: float | None
    y: float | None


class Tally:
    """Counts, segments and the recording's verdict, from results in order.

    A person's labels may name classes that `model` does not know, or stand with no model.
    """

    def __init__(self, model: TissueModel | None = None) -> None:
        self.n_frames = 0
        self.counts = Counter(dict.fromkeys(QUALITIES, 0))
        self.segments: list[dict[str, Any]] = []
        self._known, self._rule = (model.classes, model.site_rule) if model else ((), None)
        self._classes = list(self._known)
        # For each frame that names a tissue: `_FACTS`, its own probabilities and its voters'.
        self._numbers = array("d")

    def add(self, result: FrameResult) -> None:
        self.n_frames += 1
        time = None if result.time is None else round(result.time, 6)
        verdict = {"quality": result.quality, "tissue": result.tissue}
        if not self.segments or not verdict.items() <= self.segments[-1].items():
            self.segments.append({"first_frame": result.frame, "start_time": time, **verdict})
        self.segments[-1].update(last_frame=result.frame, end_time=time)
        if result.repeat_of is None:
            self.counts[result.quality] += 1
            if result.tissue is not None:
                self._add_tissue(result, result.tissue)

    def verdict(self, field: Field | None) -> SiteVerdict | None:
        """The verdict on the frames so far, seen through `field`, if any has a tissue."""
        if not self._numbers:
            return None
        diameter = field.diameter if field else 1.0
        table = np.array(self._numbers[:]).reshape(-1, len(_FACTS) + 2 * len(self._known))
        tissue, (labelled, novel, uncertain) = table[:, 0].astype(int), table[:, 1:4].T > 0
        weights = place_weights([_Place(*place) for place in table[:, 4:7].tolist()], diameter)
        unknown = ((0, 0), (0, len(self._classes) - len(self._known)))
        own, voted = (np.pad(part, unknown) for part in np.hsplit(table[:, len(_FACTS) :], 2))
        own[labelled] = voted[labelled] = np.eye(len(self._classes))[tissue[labelled]]
        frames = SiteFrames(own, voted, tissue, novel, uncertain, weights, labelled)
        return site_verdict(frames, self._classes, self._rule)

    def _add_tissue(self, result: FrameResult, tissue: str) -> None:
        if tissue not in self._classes:
            self._classes.append(tissue)
        is_novel = result.uncertain_reason in (NOVEL, UNKNOWN_SCALE)
        place = (math.nan if at is None else at for at in (result.mosaic, result.x, result.y))
        marks = (result.confidence is None, is_novel, bool(result.uncertain))
        both = (result.unvoted or result.probabilities, result.probabilities)
        odds = (probabilities.get(name, 0.0) for probabilities in both for name in self._known)
        # In one step, since a live page asks for the verdict from another thread.
        self._numbers.fromlist([self._classes.index(tissue), *marks, *place, *odds])
