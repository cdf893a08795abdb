"""From the frames that leave the engine to finished mosaics."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.tracking import Pose
from endosift.geometry.view import View
from endosift.mosaics.blending import Blender
from endosift.mosaics.lighting import even_out
from endosift.mosaics.placing import FrameMap, TrackedFrame, place_frames
from endosift.mosaics.store import CELL, FrameStore
from endosift.mosaics.tissue_map import Opinion, TissueMap, map_tissue
from endosift.pipeline.results import FrameResult
from endosift.pipeline.stages import FrameWithNeighbours

if TYPE_CHECKING:
    from endosift.models.tissue import TissueModel

MOST_PIXELS = 36_000_000
"""A mosaic that would have more pixels than this is made at a smaller scale."""

_SQUARES_ACROSS = 8
_CROWDED = 12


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
    """

    def __init__(
        self, tissue_model: TissueModel | None = None, *, diameter: float | None = None
    ) -> None:
        self._model, self._diameter = tissue_model, diameter
        self._predictions: dict[int, Array] = {}
        self._sections: list[_Section] = []

    def add(self, frame: FrameWithNeighbours) -> None:
        """Take the next distinct frame."""
        if frame.pose is None or frame.result.quality != "informative":
            return
        if not self._sections or self._sections[-1].field is not frame.view.field:
            self._sections.append(_Section(frame.view, self._diameter))
        self._sections[-1].add(frame.result, frame.view, frame.pose)
        if self._model is not None:
            self._predictions[frame.result.frame] = frame.view.derived(
                self._model.predict
            ).probabilities

    @property
    def n_steps(self) -> int:
        """About how many times `mosaics` calls `on_step`."""
        return 3 * sum(len(section.store) for section in self._sections)

    def mosaics(
        self,
        most_pixels: Callable[[int], int] = lambda number: MOST_PIXELS,
        on_step: Callable[[], None] = lambda: None,
    ) -> Iterator[Mosaic]:
        """Yield the mosaics in order. This can be done once.

        `most_pixels` limits the size of each by its number, and leaves it out with 0.
        """
        while self._sections:
            for mosaic in self._sections[0].mosaics(most_pixels, on_step):
                if self._model is not None:
                    mosaic.tissue = self._map_tissue(mosaic, self._model)
                yield mosaic
            self._sections.pop(0).store.close()

    def close(self) -> None:
        """Delete the frames that still wait."""
        for section in self._sections:
            section.store.close()

    def _map_tissue(self, mosaic: Mosaic, model: TissueModel) -> TissueMap:
        """From each frame's own probabilities, since a vote lags behind the probe; or its label."""
        opinions = [
            Opinion({result.tissue: 1.0}, False)
            if result.tissue and result.confidence is None
            else Opinion(
                dict(zip(model.classes, self._predictions[result.frame], strict=True)),
                bool(result.uncertain),
            )
            for result in mosaic.results
        ]
        return map_tissue(mosaic.image.shape, mosaic.outline, mosaic.positions, opinions, model)


class _Member(NamedTuple):
    """A kept frame, and the stored frame beside it by which it is placed: at best, itself."""

    result: FrameResult
    pose: Pose
    anchor: int


class _Section:
    """The frames of one field, which share their distortion and lighting."""

    def __init__(self, view: View, diameter: float | None) -> None:
        self.field, self.store = view.field, FrameStore(view, diameter)
        self._members: list[_Member] = []
        self._stored: list[TrackedFrame] = []
        # By mosaic and square: how many frames are stored there, and the latest of them.
        self._counts: Counter[tuple[int, int, int]] = Counter()
        self._anchors: dict[tuple[int, int, int], int] = {}

    def add(self, result: FrameResult, view: View, pose: Pose) -> None:
        assert result.mosaic is not None
        self._note_step(result.mosaic, pose)
        place = pose.position * _SQUARES_ACROSS
        square = mosaic, x, y = result.mosaic, round(place.real), round(place.imag)
        nearby = sum(self._counts[mosaic, x + i, y + j] for i in (-1, 0, 1) for j in (-1, 0, 1))
        if square not in self._anchors or nearby < _CROWDED:
            self._anchors[square] = len(self._stored)
            self._counts[square] += 1
            self._stored.append(TrackedFrame(mosaic, pose, pose.velocity))
            self.store.add(view)
        self._members.append(_Member(result, pose, self._anchors[square]))

    def mosaics(
        self, most_pixels: Callable[[int], int], on_step: Callable[[], None]
    ) -> Iterator[Mosaic]:
        maps, links = place_frames(self.store, self._stored, on_step)
        blender = Blender(self.store, maps, even_out(self.store, links))
        for number, group in groupby(self._members, lambda member: member.result.mosaic or 0):
            if limit := most_pixels(number):
                yield self._mosaic(number, list(group), maps, blender, limit, on_step)

    def _note_step(self, mosaic: int, pose: Pose) -> None:
        """Tell the frame before how the probe moved on, if it was stored."""
        if self._stored and self._stored[-1].pose is self._members[-1].pose:
            latest = self._stored[-1]
            if latest.mosaic == mosaic:
                latest.next_velocity = pose.velocity
                if not latest.pose.velocity:
                    latest.pose = latest.pose._replace(velocity=pose.velocity)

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
