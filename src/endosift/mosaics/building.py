"""From the frames that leave the engine to finished mosaics."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.tracking import Pose
from endosift.geometry.view import View
from endosift.mosaics.adjusting import FrameMap, TrackedFrame
from endosift.mosaics.blending import Blender
from endosift.mosaics.lighting import even_out
from endosift.mosaics.placing import place_frames
from endosift.mosaics.store import CELL, FrameStore, Spool
from endosift.mosaics.tissue_map import TissueMap, map_tissue
from endosift.pipeline.results import FrameResult
from endosift.pipeline.stages import FrameWithNeighbours

if TYPE_CHECKING:
    from endosift.models.tissue import TissueModel

MOST_PIXELS = 36_000_000
"""A mosaic that would have more pixels than this is made at a smaller scale."""

_CROWD = 12
_CROWD_REACH = 0.6  # Fields, as are the next two.
_CLOSE = 0.06
_TRUSTED_WAY = 5.0


@dataclass(eq=False)
class Mosaic:
    """One stretch of tissue, blended from the frames that saw it.

    Attributes
    ----------
    number : int
        From 1, in the order of time. It is the column `mosaic` of `frames.csv`.
    image : (height, width) uint16 array
        In proportion to the light, and 0 where no frame saw the tissue.
    results : list of FrameResult
        Of its distinct frames, in order.
    positions : (n, 2) array
        The centre of each of those frames in `image`, as x and y.
    outline : (m, 2) array
        The rim of a frame in pixels of `image`, from its centre.
    angles : (n,) array
        How far each frame is turned, in radians from x towards y.
    scale : float
        Pixels of `image` for each pixel of a frame.
    pixel_size : float or None
        Micrometres for each pixel of `image`, if known.
    tissue : TissueMap or None
        The class of each place, if there was a tissue model.
    """

    number: int
    image: Array
    results: list[FrameResult]
    positions: Array
    outline: Array
    angles: Array
    scale: float
    pixel_size: float | None
    tissue: TissueMap | None = None

    @property
    def frames(self) -> list[int]:
        """The indices of its distinct frames in the recording."""
        return [result.frame for result in self.results]

    @property
    def fields(self) -> float:
        """Its area, in fields of view."""
        return int(np.count_nonzero(self.image)) / cv2.contourArea(self.outline.astype(np.float32))

    def __repr__(self) -> str:
        height, width = self.image.shape
        size = f"{len(self.results)} frames, {self.fields:.1f} fields, {width}x{height} px"
        return f"<Mosaic {self.number}: {size}>"


class MosaicBuilder:
    """Collects kept frames, and blends their mosaics at the end of the recording.

    Frames wait in a temporary file, and only as many as a place needs. Close it when done.

    Parameters
    ----------
    tissue_model : TissueModel, optional
        The engine's, to give each mosaic a tissue map.
    diameter : float, optional
        Blend at about this many pixels across a field. By default frames keep their size.
    n_largest : int, optional
        Give only so many mosaics, the largest, and forget the frames of the others early.
    """

    def __init__(
        self,
        tissue_model: TissueModel | None = None,
        *,
        diameter: float | None = None,
        n_largest: int | None = None,
    ) -> None:
        self._model, self._diameter, self._n_largest = tissue_model, diameter, n_largest
        #: By number, the fields that each mosaic covers.
        self.areas: defaultdict[int, float] = defaultdict(float)
        self._sections: list[_Section] = []
        self._spool = Spool()
        self._ended: list[float] = []

    def add(self, frame: FrameWithNeighbours) -> None:
        """Take the next distinct frame."""
        result = frame.result
        if frame.pose is None or result.mosaic is None or result.quality != "informative":
            return
        if self.areas and result.mosaic not in self.areas:
            self._end_mosaic()
        if not self._sections or self._sections[-1].field is not frame.view.field:
            self._sections.append(
                _Section(frame.view, FrameStore(self._spool, frame.view, self._diameter))
            )
        self._sections[-1].add(result, frame.view, frame.pose)
        self.areas[result.mosaic] += result.new_area or 0

    @property
    def n_steps(self) -> int:
        """How many times `mosaics` calls `on_step`, at most."""
        return 3 * sum(len(section.store) for section in self._sections)

    def mosaics(
        self,
        most_pixels: int = MOST_PIXELS,
        on_step: Callable[[], None] = lambda: None,
    ) -> Iterator[Mosaic]:
        """Yield the mosaics in order, none with more than `most_pixels`. This can be done once."""
        wanted = set(sorted(self.areas, key=lambda number: -self.areas[number])[: self._n_largest])
        while self._sections:
            for mosaic in self._sections.pop(0).mosaics(wanted, most_pixels, on_step):
                if self._model is not None:
                    places = mosaic.image.shape, mosaic.outline, mosaic.positions
                    mosaic.tissue = map_tissue(*places, mosaic.results, self._model)
                yield mosaic

    def close(self) -> None:
        """Delete the frames that still wait."""
        self._spool.close()

    def _end_mosaic(self) -> None:
        """Forget the latest mosaic if it cannot be among the largest."""
        area = next(reversed(self.areas.values()))
        if self._n_largest is None or len(self._ended) < self._n_largest:
            heapq.heappush(self._ended, area)
        elif heapq.heappushpop(self._ended, area) >= area:
            self._sections[-1].drop_latest()
            if not len(self._sections[-1].store):
                self._sections.pop()


class _Member(NamedTuple):
    """A kept frame, and the stored frame beside it by which it is placed: at best, itself."""

    result: FrameResult
    pose: Pose
    anchor: int


class _Section:
    """The frames of one field, which share their distortion and lighting."""

    def __init__(self, view: View, store: FrameStore) -> None:
        self.field, self.store = view.field, store
        self._members: list[_Member] = []
        self._stored: list[TrackedFrame] = []
        # The frames of the latest mosaic that were stored lately, and how far it had gone by each.
        self._recent: deque[tuple[int, float]] = deque()
        self._travelled = 0.0

    def add(self, result: FrameResult, view: View, pose: Pose) -> None:
        """Note a frame, and store it unless enough recent frames show its place."""
        assert result.mosaic is not None
        if self._stored and self._stored[-1].mosaic == result.mosaic:
            self._note_step(pose)
        else:
            self._recent.clear()
        self._travelled += abs(pose.velocity)
        # Over a longer way the engine's places drift, and no longer say what has been seen.
        while self._recent and self._travelled - self._recent[0][1] > _TRUSTED_WAY:
            self._recent.popleft()
        near = sorted(
            (abs(self._stored[n].pose.position - pose.position), n) for n, _ in self._recent
        )
        if len(near) >= _CROWD and near[_CROWD - 1][0] < _CROWD_REACH and near[0][0] < _CLOSE:
            self._members.append(_Member(result, pose, near[0][1]))
            return
        self._members.append(_Member(result, pose, len(self._stored)))
        self._recent.append((len(self._stored), self._travelled))
        self._stored.append(TrackedFrame(result.mosaic, pose, pose.velocity))
        self.store.add(view)

    def drop_latest(self) -> None:
        number = self._stored[-1].mosaic
        while self._members and self._members[-1].result.mosaic == number:
            first = self._members.pop().anchor
        del self._stored[first:]
        self.store.cut(first)

    def mosaics(
        self, wanted: set[int], most_pixels: int, on_step: Callable[[], None]
    ) -> Iterator[Mosaic]:
        maps, links = place_frames(self.store, self._stored, on_step)
        blender = Blender(self.store, maps, even_out(self.store, links))
        for number, group in groupby(self._members, lambda member: member.result.mosaic or 0):
            if number in wanted:
                yield self._mosaic(number, list(group), maps, blender, most_pixels, on_step)

    def _note_step(self, pose: Pose) -> None:
        """Tell the frame before how the probe moved on, if it was stored."""
        latest = self._stored[-1]
        if latest.pose is self._members[-1].pose:
            latest.next_velocity = pose.velocity
            # A mosaic's first frame has no step before it.
            latest.pose = latest.pose._replace(velocity=latest.pose.velocity or pose.velocity)

    def _mosaic(
        self,
        number: int,
        members: Sequence[_Member],
        maps: Sequence[FrameMap],
        blender: Blender,
        most_pixels: int,
        on_step: Callable[[], None],
    ) -> Mosaic:
        store, stored = self.store, sorted({member.anchor for member in members})
        box, whole_cell = blender.box(stored), CELL * store.binning
        cell = min(whole_cell, max(int(math.sqrt(most_pixels / (box.width * box.height))), 1))
        places, turns = np.array([self._placed(member, maps) for member in members]).T
        pixels = (blender.in_cells(places) - complex(box.left, box.top)) * cell - 0.5 - 0.5j
        outline = blender.outline * store.diameter * cell / whole_cell
        return Mosaic(
            number,
            _as_counts(blender.blend(stored, cell, on_step)),
            [member.result for member in members],
            np.column_stack([pixels.real, pixels.imag]),
            np.column_stack([outline.real, outline.imag]),
            np.angle(turns),
            cell / whole_cell / store.shrinkage,
            store.pixel_size and store.pixel_size * whole_cell / cell,
        )

    def _placed(self, member: _Member, maps: Sequence[FrameMap]) -> tuple[complex, complex]:
        """A frame's position and rotation, from where the engine saw it beside its anchor."""
        tracked, solved = self._stored[member.anchor].pose, maps[member.anchor].affine
        offset = (member.pose.position - tracked.position) / tracked.turn
        return solved(offset), solved.turn * member.pose.turn / tracked.turn


def _as_counts(light: Array) -> Array:
    """From 1 to 65535, and 0 for NaN. It overwrites `light`, which may be very large."""
    sample = light.ravel()[:: light.size // 200_000 + 1]
    light *= 65535 / max(1.1 * float(np.nanpercentile(sample, 99.99)), 1e-9)
    return np.asarray(cv2.patchNaNs(light.clip(1, 65535, out=light), 0).astype(np.uint16))
