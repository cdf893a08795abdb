"""Fitting the maps of all frames to their links, with the distortion tied to the velocity.

Points are complex numbers, x + iy, and lengths are in diameters of the field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.geometry.registration import Affine
from endosift.geometry.tracking import FALSE_TWIST, Overlap, Pose
from endosift.mosaics.solving import Differences, solve

_POINTS = np.array([complex(x, y) for y in (-1.1, 0, 1.1) for x in (-1.1, 0, 1.1)])
_LINK_ERROR = 0.0014
_BATCH = 2000
_OUTLIER = 0.005
_USUAL_STRAIN, _STRAIN_OF_SPEED, _STRAIN_OF_JERK = 0.012, 0.05, 0.7
_STEADINESS = 2.4e8
_ROTATION = 3  # Of a frame's unknowns: x, y, magnification, rotation, and two of strain.


@dataclass
class TrackedFrame:
    """A stored frame as the engine placed it, and the probe's step to the frame after it."""

    mosaic: int
    pose: Pose
    next_velocity: complex


class FrameMap(NamedTuple):
    """From a frame's points to its mosaic's: an affine map, and what the probe's movement adds.

    `scan` and `drag` are the displacements in proportion to y, and to the squared distance from
    the centre.
    """

    affine: Affine
    scan: complex = 0j
    drag: complex = 0j

    def forwards(self, points: Array) -> Array:
        """Where points of the frame lie in the mosaic."""
        return np.asarray(self.linear.apply(points) + self.drag * np.abs(points) ** 2)

    def backwards(self, places: Array) -> Array:
        """Which points of the frame show these places of the mosaic."""
        inverse = self.linear.inverse()
        points = inverse.apply(places)
        for _ in range(3):
            # Far outside the field the drag would grow without bound.
            points = inverse.apply(places - self.drag * np.minimum(np.abs(points), 1) ** 2)
        return points

    @property
    def linear(self) -> Affine:
        """The map near the frame's centre."""
        shift, turn, strain = self.affine
        return Affine(shift, turn - 0.5j * self.scan, strain + 0.5j * self.scan)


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


class Adjustment:
    """Each frame's position, rotation and slight strain, and the recording's distortion.

    A free distortion for each frame would let the path bend. So it is tied to the probe's
    movement, and only the factors of that tie are fitted, once for all frames. They are the shares
    of the velocity in `scan` and in `drag`, and of its change in `drag`, which lags behind.

    Attributes
    ----------
    maps : list of FrameMap
        The engine's at first, and then those of the latest fit.
    """

    def __init__(self, frames: Sequence[TrackedFrame]) -> None:
        self.maps = [FrameMap(Affine(frame.pose.position, frame.pose.turn)) for frame in frames]
        self._steps = np.array([(frame.pose.velocity, frame.next_velocity) for frame in frames]).T
        self._starts = np.unique([frame.mosaic for frame in frames], return_index=True)[1]
        self._factors = np.zeros(3)
        self._steadiness = np.zeros(len(frames) - 1)

    def fit(self, links: Sequence[Link]) -> None:
        """Improve the maps."""
        turns = self._turns()
        causes = self._causes(turns)
        batches = (links[start : start + _BATCH] for start in range(0, len(links), _BATCH))
        equations = chain(
            (_same_places(each, turns, causes) for each in batches), [_same_angles(turns)]
        )
        weights = np.append([link.weight / _LINK_ERROR**2 for link in links], self._steadiness)
        own, self._factors = solve(equations, weights, self._stiffness(causes), 2.0, _OUTLIER)
        shifts, changes, strains = (own[:, 0::2] + 1j * own[:, 1::2]).T
        scan, drag, lag = (causes * self._factors).T
        columns = [shifts, turns * (1 + changes), turns * strains, scan, drag + lag]
        table = np.column_stack(columns) / _mean_turns(columns[1], self._starts)[:, None]
        self.maps = [FrameMap(Affine(*row[:3]), *row[3:]) for row in table.tolist()]

    def doubt_slight_twists(self) -> None:
        """Hold the rotation steady wherever the last fit found little of it for the distance.

        Tissue that bends under a moving probe seems to turn, and that would curl the whole path.
        """
        turns, distances = self._turns(), np.abs(np.diff([each.affine.shift for each in self.maps]))
        twists = np.angle(turns[1:] / turns[:-1]) / (FALSE_TWIST * distances + 1e-9)
        self._steadiness = _STEADINESS * np.minimum(distances, 0.15) ** 2 * np.exp(-(twists**2))
        self._steadiness[self._starts[1:] - 1] = 0

    def _turns(self) -> Array:
        return np.asarray(np.exp(1j * np.angle([each.affine.turn for each in self.maps])))

    def _causes(self, turns: Array) -> Array:
        """What each factor multiplies. Steps were measured in distorted frames, so are mended."""
        seeming = 1 - self._factors[0] * self._steps.imag + self._factors[1] * abs(self._steps) ** 2
        before, after = self._steps / np.maximum(seeming, 0.5) * turns
        velocity, change = (before + after) / 2, after - before
        return np.stack([velocity, velocity, change], axis=1)

    def _stiffness(self, causes: Array) -> Array:
        """A slow, steady frame is nearly true to the tissue; a jerk deforms it in its own way."""
        speed, jerk = np.abs(causes[:, 1:]).T
        strain = _USUAL_STRAIN + _STRAIN_OF_SPEED * speed + _STRAIN_OF_JERK * jerk
        stiffness = np.tile([1e-6, 1e-6, 0, 1, 0, 0], (len(causes), 1))
        stiffness[:, [2, 4, 5]] = strain[:, None] ** -2
        stiffness[self._starts[:, None], [0, 1, _ROTATION]] = 1e8
        return stiffness


def _mean_turns(turns: Array, starts: Array) -> Array:
    """For each frame, the mean magnification and rotation of its mosaic, which should be none."""
    counts = np.diff(starts, append=len(turns))
    sizes = np.add.reduceat(np.abs(turns), starts) / counts
    return np.repeat(sizes * np.exp(1j * np.angle(np.add.reduceat(turns, starts))), counts)


def _same_places(links: Sequence[Link], turns: Array, causes: Array) -> Differences:
    """That both frames of a link put each of its points in the same place."""
    pairs = np.array([link[:2] for link in links], np.intp).reshape(-1, 2).T
    own, shared, known = [], [], []
    for frames, points in zip(pairs, linked_points(links), strict=True):
        turned, mirrored = turns[frames, None] * points, turns[frames, None] * points.conj()
        terms = np.stack([np.ones_like(points), turned, mirrored], axis=2)
        own.append(_parts(np.repeat(terms, 2, axis=2) * np.tile([1, 1j], 3)))
        shapes = np.stack([points.imag, np.abs(points) ** 2, np.abs(points) ** 2], axis=2)
        shared.append(_parts(causes[frames, None] * shapes))
        known.append(_parts(turned))
    return Differences(
        pairs[0], pairs[1], own[0], own[1], shared[0] - shared[1], known[1] - known[0]
    )


def _same_angles(turns: Array) -> Differences:
    """That each frame is turned as the one before is."""
    later = np.arange(1, len(turns))
    terms, targets = np.zeros((len(later), 1, 6)), np.angle(turns[:-1] / turns[1:])[:, None]
    terms[..., _ROTATION] = 1
    return Differences(later, later - 1, terms, terms, np.zeros_like(terms[..., :3]), targets)


def _parts(terms: Array) -> Array:
    return np.concatenate([terms.real, terms.imag], axis=1)
