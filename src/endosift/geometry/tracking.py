"""Following the probe over the tissue, frame by frame. Lengths are in diameters of the field."""

import cmath
import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.matching import Match, matcher_for
from endosift.geometry.registration import Affine, align, blanks
from endosift.geometry.thumbnail import thumbnail
from endosift.geometry.view import View

# Evidence is Fisher's z of the aligned correlation, times the root of the overlap. Among 4,000
# pairs of unrelated frames, real and simulated, the highest was 0.40.
LEAST_EVIDENCE = 0.48
AMPLE_EVIDENCE = 0.7
# Tissue that bends under a moving probe seems to turn, by up to so many radians for each field.
FALSE_TWIST = 0.12
_LEAST_OVERLAP = 0.2
_MOST_DEFORMATION = 0.3
_AT_REST = 0.03
_PERIODIC = 0.85
_KEYFRAME_REACH = 0.28
_MOST_DRIFT = 0.3
_MOST_KEYFRAMES = 256
_SCAN_PRIOR = 3e-4


class Overlap(NamedTuple):
    """Two registered frames. The attributes are those of `Alignment`, in fields from the centre."""

    map: Affine
    correlation: float
    evidence: float
    middle: complex
    spread: complex


class Pose(NamedTuple):
    """Where a frame lies in its mosaic, as complex numbers.

    Attributes
    ----------
    position
        Of its centre, from that of the mosaic's first frame.
    turn
        Its rotation, as a number of length 1.
    velocity
        How far the probe has moved since the frame before, along the frame's own axes.
    """

    position: complex = 0j
    turn: complex = 1 + 0j
    velocity: complex = 0j


class Registrar:
    """Registers the frames of one field by the coarse detail of their thumbnails."""

    def __init__(self, view: View) -> None:
        field, small = view.field, thumbnail(view)
        self._matcher = matcher_for(small.grid)
        self._blanks = blanks(small.grid.coarse_mask, rim=1)
        self._area = max(int(np.sum(self._blanks == 0)), 1)
        shrinkage = math.sqrt(small.image.size / field.mask.size)
        self._scale = field.diameter * shrinkage / 2
        self._centre = ((centre_in_box(view) + 0.5 + 0.5j) * shrinkage - 0.5 - 0.5j) / 2

    def detail(self, view: View) -> Array:
        """What the other methods need of a frame."""
        return np.asarray(thumbnail(view).coarse + self._blanks)

    def refine(self, first: Array, second: Array, guess: Affine) -> Overlap:
        """Improve a map that is right to about a fiftieth of the field."""
        fit = align(first, second, guess.scaled(self._scale), self._centre)
        share, unit = fit.n_pixels / self._area, 1 / self._scale
        plausible = share >= _LEAST_OVERLAP and fit.map.deformation <= _MOST_DEFORMATION
        correlation = min(max(fit.correlation, 0.0), 0.999) if plausible else 0.0
        evidence = math.atanh(correlation) * math.sqrt(share)
        found = fit.map.scaled(unit) if plausible else guess
        return Overlap(found, correlation, evidence, fit.middle * unit, fit.spread * unit)

    def search(self, first: Array, second: Array, turn: complex = 1) -> Overlap:
        """Register two frames at any shift, given about how far the first must be turned."""
        rotation = Affine(0j, turn)
        upright = cv2.warpAffine(first, rotation.matrix(self._centre), first.shape[::-1])
        match = self._matcher.match(self._pattern(second), self._pattern(upright))
        return self.refine(first, second, self.backwards(match).after(rotation))

    def backwards(self, match: Match) -> Affine:
        """The map from the later frame of a coarse match to the earlier."""
        return Affine(-complex(*match.shift) / self._scale)

    def repetition(self, detail: Array) -> float:
        """The highest correlation of a frame with itself, shifted to some other place."""
        return self._matcher.repetition(self._pattern(detail)[1])

    def _pattern(self, detail: Array) -> tuple[Array, Array]:
        image = cv2.patchNaNs(detail.copy(), 0)
        return image, self._matcher.spectrum(image)


def centre_in_box(view: View) -> complex:
    """The field's centre as x + iy in the pixels of a view."""
    rows, columns = view.field.box
    return complex(*view.field.centre) - complex(columns.start, rows.start)


def is_unique(overlap: Overlap, repetition: float) -> bool:
    """Whether two frames agree better than they would one period apart, if the scene repeats."""
    return repetition < _PERIODIC and 1 - overlap.correlation < 0.75 * (1 - repetition)


@dataclass(eq=False)
class _TrackedFrame:
    detail: Array
    pose: Pose
    travelled: float = 0.0
    repetition: float = 0.0
    #: As a keyframe, its correlation with the frame that came next.
    freshness: float = 0.0


class Tracker:
    """Places each frame of one field against a keyframe, in bounded memory.

    A keyframe serves until the probe has moved on or the tissue has changed, so a resting probe
    does not drift. Where the path returns to an old keyframe, the drift since then is taken out.
    """

    def __init__(self, view: View) -> None:
        self._registrar = Registrar(view)
        self._scan = _ScanDistortion()
        self._to_key, self._usual_evidence = Affine(), AMPLE_EVIDENCE
        self._keyframes: deque[_TrackedFrame] = deque(maxlen=_MOST_KEYFRAMES)
        self.start(view)

    def start(self, view: View) -> Pose:
        """Begin a new mosaic with this frame."""
        self._latest = _TrackedFrame(self._registrar.detail(view), Pose())
        self._keyframes.clear()
        self._looked_back = 0.0
        self._make_keyframe()
        return self._latest.pose

    def follow(self, view: View, match: Match | None, n_steps: int = 1) -> Pose | None:
        """Place the next frame, or return None if it does not surely overlap the last one placed.

        `match` is its coarse match with that frame, if they are neighbours. Otherwise `n_steps`
        says how many frames apart they are.
        """
        detail = self._registrar.detail(view)
        if match is None:
            self._make_keyframe()
            overlap = self._registrar.search(detail, self._key.detail)
        else:
            overlap = self._register(detail, self._registrar.backwards(match))
        is_sure = self._is_sure(overlap, bridges=match is None)
        self._usual_evidence += 0.2 * (overlap.evidence - self._usual_evidence)
        if not is_sure:
            return None
        velocity = -overlap.map.inverse()(self._to_key.shift) / n_steps
        if not self._latest.travelled:
            self._latest.pose = self._latest.pose._replace(velocity=velocity)
        self._scan.observe(overlap, velocity, self._key.pose.velocity)
        pose = self._scan.pose(overlap, velocity, self._key.pose)
        travelled = self._latest.travelled + abs(velocity) * n_steps
        self._latest, self._to_key = _TrackedFrame(detail, pose, travelled), overlap.map
        self._key.freshness = self._key.freshness or overlap.correlation
        return pose

    def _register(self, detail: Array, step: Affine) -> Overlap:
        """With the keyframe if that still serves, or else with the latest frame as a new one."""
        guess = self._to_key.after(step)
        if self._latest is not self._key and abs(guess.shift) < _KEYFRAME_REACH:
            overlap = self._registrar.refine(detail, self._key.detail, guess)
            if overlap.correlation > 0.8 * self._key.freshness and self._is_sure(overlap):
                return overlap
        self._make_keyframe()
        return self._registrar.refine(detail, self._key.detail, step)

    def _is_sure(self, overlap: Overlap, bridges: bool = False) -> bool:
        needed = LEAST_EVIDENCE
        # The probe's own pattern matches at no shift, even across a cut. There the match must not
        # fall far below those before it.
        if abs(overlap.map.shift) < _AT_REST:
            needed = min(max(needed, 0.7 * self._usual_evidence), 1.4 * AMPLE_EVIDENCE)
        needed = max(needed, 1.1 * LEAST_EVIDENCE) if bridges else needed
        return overlap.evidence >= needed and is_unique(overlap, self._key.repetition)

    def _make_keyframe(self) -> None:
        frame, self._to_key = self._latest, Affine()
        if self._keyframes and frame is self._key:
            return
        self._key: _TrackedFrame = frame
        frame.repetition = self._registrar.repetition(frame.detail)
        if frame.travelled - self._looked_back > _KEYFRAME_REACH / 2:
            self._looked_back = frame.travelled
            self._look_back(frame)
        if not self._keyframes or _distance(frame, self._keyframes[-1]) > _KEYFRAME_REACH / 3:
            self._keyframes.append(frame)

    def _look_back(self, frame: _TrackedFrame) -> None:
        """Correct a frame's pose by the oldest keyframe nearby that the probe had left."""
        for old in self._keyframes:
            distance = _distance(frame, old)
            if distance < _KEYFRAME_REACH and frame.travelled - old.travelled > 2 * distance + 0.3:
                turn = frame.pose.turn / old.pose.turn
                overlap = self._registrar.search(frame.detail, old.detail, turn)
                if overlap.evidence > AMPLE_EVIDENCE and is_unique(overlap, old.repetition):
                    pose = self._scan.pose(overlap, frame.pose.velocity, old.pose)
                    if abs(pose.position - frame.pose.position) < _MOST_DRIFT:
                        frame.pose = pose
                return


class _ScanDistortion:
    """How movement deforms the frames of a recording, learned from them as they come.

    The point p of a frame shows the tissue at ``p + velocity * (scan * p.imag + drag * |p|**2)``:
    later rows are scanned later, and the rim drags the tissue. A camera has a `scan` of 0.
    """

    def __init__(self) -> None:
        self._scan = self._drag = 0.0
        self._sums = [_SCAN_PRIOR, 0.0, _SCAN_PRIOR, 0.0, 0.0]

    def observe(self, overlap: Overlap, velocity: complex, key_velocity: complex) -> None:
        """Regress the strain between two frames on what each cause would make of it."""
        scan = 0.5j * (velocity - key_velocity)
        drag = velocity * overlap.middle - key_velocity * overlap.map(overlap.middle)
        seen = overlap.map.strain
        pairs = (scan, scan), (scan, drag), (drag, drag), (scan, seen), (drag, seen)
        for n, (first, second) in enumerate(pairs):
            self._sums[n] += (first * second.conjugate()).real
        ss, sd, dd, s_seen, d_seen = self._sums
        self._scan = min(max((dd * s_seen - sd * d_seen) / (ss * dd - sd * sd), -1.2), 1.2)
        self._drag = min(max((d_seen - sd * self._scan) / dd, -3.0), 3.0)

    def pose(self, overlap: Overlap, velocity: complex, key: Pose) -> Pose:
        """The pose of a frame that overlaps a keyframe so."""
        here, there = overlap.middle, overlap.map(overlap.middle)
        apparent = self._curl(here, velocity) - self._curl(there, key.velocity)
        twist = cmath.phase(overlap.map.turn) - apparent
        twist *= 1 - 0.8 * math.exp(-((twist / (FALSE_TWIST * abs(overlap.map.shift) + 1e-9)) ** 2))
        turn = key.turn * cmath.rect(1, twist)
        place = key.position + key.turn * self._undistorted(there, key.velocity)
        return Pose(place - turn * self._undistorted(here, velocity), turn, velocity)

    def _undistorted(self, point: complex, velocity: complex) -> complex:
        return point + velocity * (self._scan * point.imag + self._drag * abs(point) ** 2)

    def _curl(self, point: complex, velocity: complex) -> float:
        return (velocity * (self._drag * point.conjugate() - 0.5j * self._scan)).imag


def _distance(first: _TrackedFrame, second: _TrackedFrame) -> float:
    return abs(first.pose.position - second.pose.position)
