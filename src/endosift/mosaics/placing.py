"""Placing all frames at once: scan distortion is undone, and loops are closed.

Points are complex numbers, x + iy, and lengths are in diameters of the field.

References
----------
Vercauteren et al., "Robust mosaicing with correction of motion distortions and tissue deformations
for in vivo fibered microscopy", Medical Image Analysis, 2006.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.geometry.registration import Affine
from endosift.geometry.tracking import AMPLE_EVIDENCE, LEAST_EVIDENCE, Overlap, Pose, is_unique
from endosift.mosaics.solving import Differences, solve
from endosift.mosaics.store import FrameStore

_NEAR = 0.5
_STRIDES = (0.12, 0.3)
_LOOP_SPACING = 0.15
_POINT_ERROR = 0.006
_USUAL_STRAIN = 0.03
_OUTLIER = 0.005
_MOST_DRIFT = 0.3
_EXPECTED_EVIDENCE = 0.36  # Less will do where the overlap is already known, and only refined.
_POINTS = np.array([complex(x, y) for y in (-1.1, 0, 1.1) for x in (-1.1, 0, 1.1)])


@dataclass
class TrackedFrame:
    """A stored frame as the engine placed it, and the probe's step to the frame after it."""

    mosaic: int
    pose: Pose
    next_velocity: complex


class FrameMap(NamedTuple):
    """From a frame's points to its mosaic's: an affine map, and what the probe's movement adds.

    `scan`, `drag` and `curve` are the displacements in proportion to y, to the squared distance
    from the centre, and to y squared.
    """

    affine: Affine
    scan: complex = 0j
    drag: complex = 0j
    curve: complex = 0j

    def forwards(self, points: Array) -> Array:
        """Where points of the frame lie in the mosaic."""
        return np.asarray(self.affine.apply(points) + self._distortion(points))

    def backwards(self, places: Array) -> Array:
        """Which points of the frame show these places of the mosaic."""
        inverse, bends = self.linear.inverse(), self._replace(scan=0j)
        points = inverse.apply(places)
        for _ in range(3):
            # Far outside the field the bends would grow without bound.
            within = points / np.maximum(np.abs(points), 1)
            points = inverse.apply(places - bends._distortion(within))
        return points

    @property
    def linear(self) -> Affine:
        """The map near the frame's centre."""
        shift, turn, strain = self.affine
        return Affine(shift, turn - 0.5j * self.scan, strain + 0.5j * self.scan)

    def _distortion(self, points: Array) -> Array:
        y = points.imag
        return np.asarray((self.scan + self.curve * y) * y + self.drag * np.abs(points) ** 2)


class Link(NamedTuple):
    """Two stored frames that overlap, and the weight of their registration, up to 1."""

    first: int
    second: int
    overlap: Overlap
    weight: float


def linked_points(links: Sequence[Link]) -> tuple[Array, Array]:
    """Nine points spread over each link's overlap, in its first frame and in its second."""
    table = np.array([(*o.map, o.middle, o.spread) for _, _, o, _ in links], complex).reshape(-1, 5)
    shift, turn, strain, middle, spread = table.T[..., None]
    points = middle + spread.real * _POINTS.real + 1j * spread.imag * _POINTS.imag
    return points, shift + turn * points + strain * points.conj()


def place_frames(
    store: FrameStore, frames: Sequence[TrackedFrame], on_frame: Callable[[], None]
) -> tuple[list[FrameMap], list[Link]]:
    """Each stored frame's map to its mosaic, and the links between frames that decided them."""
    maps = [FrameMap(Affine(frame.pose.position, frame.pose.turn)) for frame in frames]
    linker = _Linker(store, frames, on_frame)
    chain = list(linker.chain(maps))
    maps = _adjust(maps, frames, chain)
    links = chain + list(linker.strides_and_loops(maps))
    return _adjust(maps, frames, links), [link for link in links if link.overlap.evidence]


class _Linker:
    def __init__(
        self, store: FrameStore, frames: Sequence[TrackedFrame], on_frame: Callable[[], None]
    ) -> None:
        self._store, self._frames, self._on_frame = store, frames, on_frame

    def chain(self, maps: Sequence[FrameMap]) -> Iterator[Link]:
        """Link each frame to the one stored before it; weakly, by their poses, if need be."""
        for later in range(1, len(maps)):
            self._on_frame()
            if self._frames[later].mosaic == self._frames[later - 1].mosaic:
                guess = _between(maps[later], maps[later - 1])
                assumed = Link(later, later - 1, Overlap(guess, 0, 0, 0j, 0.2 + 0.2j), 0.01)
                yield self._link(later, later - 1, maps) or assumed

    def strides_and_loops(self, maps: Sequence[FrameMap]) -> Iterator[Link]:
        """Link each frame to some a few steps back, and to one from an earlier visit."""
        places = np.array([each.affine.shift for each in maps])
        travelled = np.cumsum(np.abs(np.diff(places, prepend=0)))
        visits: defaultdict[tuple[int, complex], list[int]] = defaultdict(list)
        looked = -np.inf
        for later, frame in enumerate(self._frames):
            self._on_frame()
            back = np.searchsorted(travelled, travelled[later] - np.array(_STRIDES)).tolist()
            for earlier in set(back) - {later, later - 1}:
                if self._frames[earlier].mosaic == frame.mosaic:
                    yield from filter(None, [self._link(later, earlier, maps)])
            cell = complex(np.round(places[later] / _NEAR))
            if travelled[later] - looked >= _LOOP_SPACING:
                looked = travelled[later]
                nearby = [
                    n for step in np.round(_POINTS) for n in visits[frame.mosaic, cell + step]
                ]
                distances = np.abs(places[nearby] - places[later])
                has_left = travelled[later] - travelled[nearby] > 2 * distances + _STRIDES[-1]
                if has_left.any():
                    earlier = nearby[np.where(has_left, distances, np.inf).argmin()]
                    yield from filter(None, [self._link(later, earlier, maps, is_loop=True)])
            visits[frame.mosaic, cell].append(later)

    def _link(
        self, later: int, earlier: int, maps: Sequence[FrameMap], is_loop: bool = False
    ) -> Link | None:
        guess, registrar = _between(maps[later], maps[earlier]), self._store.registrar
        if abs(guess.shift) > _NEAR:
            return None
        first, second = self._store.detail(later), self._store.detail(earlier)
        overlap = registrar.refine(first, second, guess)
        if is_loop and overlap.evidence < AMPLE_EVIDENCE:
            found = registrar.search(first, second, guess.turn / abs(guess.turn))
            overlap = found if abs(found.map.shift - guess.shift) < _MOST_DRIFT else overlap
        if overlap.evidence < (LEAST_EVIDENCE if is_loop else _EXPECTED_EVIDENCE):
            return None
        if is_loop and not is_unique(overlap, registrar.repetition(first)):
            return None
        # The probe's own pattern pulls a small shift towards none.
        trust = min(0.15 + abs(overlap.map.shift) / _STRIDES[0], 1)
        return Link(later, earlier, overlap, trust * min(overlap.evidence / 1.5, 1) ** 2)


def _between(first: FrameMap, second: FrameMap) -> Affine:
    return second.linear.inverse().after(first.linear)


def _adjust(
    maps: Sequence[FrameMap], frames: Sequence[TrackedFrame], links: Sequence[Link]
) -> list[FrameMap]:
    """Fit each frame's position, rotation and slight strain, and the recording's distortion.

    A free distortion for each frame lets the path bend. So it is tied to the probe's velocity,
    and only the three factors of that tie are fitted, once for all frames.
    """
    turns = np.array([each.affine.turn / abs(each.affine.turn) for each in maps])
    before = np.array([frame.pose.velocity for frame in frames]) * turns
    after = np.array([frame.next_velocity for frame in frames]) * turns
    causes = np.stack([(before + after) / 2, (before + after) / 2, after - before], axis=1)
    stiffness = np.tile(
        [1e-6, 1e-6, _USUAL_STRAIN**-2, 1, *[_USUAL_STRAIN**-2] * 2], (len(maps), 1)
    )
    starts = np.unique([frame.mosaic for frame in frames], return_index=True)[1]
    stiffness[starts[:, None], [0, 1, 3]] = 1e8
    weights = np.array([link.weight for link in links]) / _POINT_ERROR**2
    own, shared = solve(_equations(links, turns, causes), weights, stiffness, 2.0, _OUTLIER)
    shifts, changes, strains = (own[:, 0::2] + 1j * own[:, 1::2]).T
    table = np.column_stack([shifts, turns * (1 + changes), turns * strains, causes * shared])
    table /= _mean_turns(table[:, 1], starts)[:, None]
    return [FrameMap(Affine(*row[:3]), *row[3:]) for row in table.tolist()]


def _mean_turns(turns: Array, starts: Array) -> Array:
    """For each frame, the mean magnification and rotation of its mosaic, which should be none."""
    counts = np.diff(starts, append=len(turns))
    sizes = np.add.reduceat(np.abs(turns), starts) / counts
    return np.repeat(sizes * np.exp(1j * np.angle(np.add.reduceat(turns, starts))), counts)


def _equations(links: Sequence[Link], turns: Array, causes: Array) -> Differences:
    """That both frames of a link put each of its points in the same place."""
    pairs = np.array([link[:2] for link in links], np.intp).reshape(-1, 2).T
    own, shared, known = [], [], []
    for frames, points in zip(pairs, linked_points(links), strict=True):
        turned, mirrored = turns[frames, None] * points, turns[frames, None] * points.conj()
        terms = np.stack([np.ones_like(points), turned, mirrored], axis=2)
        own.append(_parts(np.repeat(terms, 2, axis=2) * np.tile([1, 1j], 3)))
        shapes = np.stack([points.imag, np.abs(points) ** 2, points.imag**2], axis=2)
        shared.append(_parts(causes[frames, None] * shapes))
        known.append(_parts(turned))
    return Differences(
        pairs[0], pairs[1], own[0], own[1], shared[0] - shared[1], known[1] - known[0]
    )


def _parts(terms: Array) -> Array:
    return np.concatenate([terms.real, terms.imag], axis=1)
