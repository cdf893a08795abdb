"""Fitting a disc to the outline of what is lit."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import kernel
from endosift._types import Array, Mask
from endosift.geometry.field import disc_mask

WHOLE_RIM = 0.85
"""The share of its rim from which a disc needs no second look."""
PLAIN_RIM = 0.7
"""The share that chance is unlikely to give."""

_N_CANDIDATES = 256
_N_SECTORS = 72
_ALONG = np.arange(1, 33) / 33


class Disc(NamedTuple):
    """A circle that is `aspect` times as wide as it is high, as video with oblong pixels shows."""

    x: float
    y: float
    radius: float
    aspect: float = 1.0

    @property
    def rim(self) -> float:
        """The width of the edge that is left out, where tissue and surround mix."""
        return max(1.5, 0.02 * self.radius)

    @property
    def diameter(self) -> float:
        return float(2 * self.radius * self.aspect**0.5)

    def is_like(self, other: "Disc") -> bool:
        """Whether the two differ by less than the rim."""
        wider = self.radius * self.aspect - other.radius * other.aspect
        misses = (self.x - other.x, self.y - other.y, self.radius - other.radius, wider)
        return max(map(abs, misses)) < self.rim

    def mask(self, shape: tuple[int, ...], margin: float = 0) -> Mask:
        return disc_mask(shape, self.x, self.y, self.radius + margin, self.aspect)

    def offsets(self, points: Array) -> Array:
        """Points from the centre, as complex numbers, with the stretch undone."""
        offsets: Array = (points - (self.x, self.y)) @ [1 / self.aspect, 1j]
        return offsets


def disc_field_mask(disc: Disc, lit: Mask) -> Mask:
    """The disc, less a rim of 1% of its diameter and whatever lies beyond a flat cut."""
    mask, inside = disc.mask(lit.shape, -disc.rim), lit & disc.mask(lit.shape)
    return mask & ~_flat_cuts(inside, disc.radius, disc.rim) if inside.any() else mask


def find_disc(lit: Mask) -> tuple[Disc | None, float]:
    """The disc that the lit pixels' outline follows, if any, and for what share of its rim."""
    solid = _largest_body(lit)
    body = _outline(solid)
    points = np.concatenate([body, _outline(lit)])
    tolerance = max(1.0, min(lit.shape) / 250)
    start = _best_candidate(points, len(body), tolerance, lit.shape) if len(points) >= 24 else None
    if start is None:
        return None, 0.0
    disc, share = _refine(start, points, [tolerance] * 3, lit.shape, stretch=False)
    if share < WHOLE_RIM:
        narrowing = [tolerance * factor for factor in (16, 16, 8, 8, 4, 2, 1, 1)]
        oval, oval_share = _refine(disc, points, narrowing, lit.shape, stretch=True)
        if oval_share > max(PLAIN_RIM, share + 0.1):
            disc, share = oval, oval_share
    inside = disc.mask(lit.shape, 2 * tolerance)
    if share > PLAIN_RIM:
        fits = _share(solid, inside) >= 0.85
    else:
        # Black patches alone can suggest part of a rim, but they leave tissue beyond it.
        fits = _share(solid, inside) >= 0.995 and _share(~inside, lit) < 0.15
    return (disc, share) if fits and _share(lit, inside) > 0.6 else (None, 0.0)


def rim_in_view(disc: Disc, shape: tuple[int, ...]) -> Mask:
    """Which sectors of the rim lie inside a frame of that shape."""
    rim = disc.radius * np.exp(2j * np.pi * (np.arange(_N_SECTORS) + 0.5) / _N_SECTORS)
    x, y = disc.x + disc.aspect * rim.real, disc.y + rim.imag
    return np.asarray((x > 1) & (x < shape[1] - 2) & (y > 1) & (y < shape[0] - 2))


def _share(whole: Mask, part: Mask) -> float:
    """How much of `whole` lies in `part`."""
    return np.count_nonzero(whole & part) / np.count_nonzero(whole) if whole.any() else 1.0


def _largest_body(lit: Mask) -> Mask:
    """The largest lit region, once text and lines are gone."""
    side = max(3, min(lit.shape) // 80) | 1
    opened = cv2.morphologyEx(lit.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    body = np.zeros(lit.shape, np.uint8)
    if contours:
        cv2.drawContours(body, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return body.view(bool)


@kernel
def _outline(lit: Mask) -> Array:
    """Where each row and column first and last turns lit, as x and y, short of the edge."""
    points, count = np.empty((2 * (lit.shape[0] + lit.shape[1]), 2)), 0
    for side in range(4):
        axis, is_last = side // 2, side % 2
        length = lit.shape[1 - axis]
        for line in range(lit.shape[axis]):
            for steps in range(length):
                place = length - 1 - steps if is_last else steps
                if lit[place, line] if axis else lit[line, place]:
                    points[count, axis], points[count, 1 - axis] = place - 0.5 + is_last, line
                    count += steps > 0
                    break
    return points[:count]


def _best_candidate(
    points: Array, n_body: int, tolerance: float, shape: tuple[int, ...]
) -> Disc | None:
    """Of circles through three points at random, the one that passes near the most points.

    The first `n_body` points are the body's, and count against a circle that they lie beyond:
    dark tissue dents an outline, but nothing makes it bulge.
    """
    a, b, c = (points @ [1, 1j])[_triples(len(points))]
    with np.errstate(all="ignore"):
        ratio = (c - a) / (b - a)
        centres = a + (b - a) * (ratio - np.abs(ratio) ** 2) / (2j * ratio.imag)
        radii = np.abs(a - centres)
    likely = (radii > 0.1 * min(shape)) & (radii < 0.55 * np.hypot(shape[0], shape[1]))
    if not likely.any():
        return None
    centres, radii = centres[likely], radii[likely]
    best = _votes(points, n_body, centres, radii, tolerance).argmax()
    return Disc(centres[best].real, centres[best].imag, radii[best])


@lru_cache(maxsize=256)
def _triples(n_points: int) -> Array:
    return np.random.default_rng(0).integers(n_points, size=(3, _N_CANDIDATES))


@kernel
def _votes(points: Array, n_body: int, centres: Array, radii: Array, tolerance: float) -> Array:
    """For each circle, how many of about 300 points lie on it, less twice those that bulge."""
    votes, xs, ys = np.zeros(len(radii), np.int64), centres.real.copy(), centres.imag.copy()
    for voter in range(0, len(points), max(1, len(points) // 300)):
        x, y, penalty = points[voter, 0], points[voter, 1], 2 * (voter < n_body)
        for circle in range(len(radii)):
            miss = np.sqrt((x - xs[circle]) ** 2 + (y - ys[circle]) ** 2) - radii[circle]
            votes[circle] += (abs(miss) < tolerance) - penalty * (miss > 2 * tolerance)
    return votes


def _refine(
    disc: Disc, points: Array, tolerances: list[float], shape: tuple[int, ...], stretch: bool
) -> tuple[Disc, float]:
    """Fit again and again to the points nearby. Returns the share of the rim that they cover."""
    for tolerance in tolerances:
        near, products = _near_rim(points, np.array(disc), tolerance)
        fitted = _least_squares(products, stretch) if len(near) >= 12 else None
        if fitted is None:
            return disc, 0.0
        disc = fitted
    return disc, _arc_share(disc, near, shape)


@kernel
def _near_rim(points: Array, disc: Array, tolerance: float) -> tuple[Array, Array]:
    """The points near a rim, and the sums of products of 1, 2x, 2y, x^2 and x^2 + y^2 over them."""
    centre_x, centre_y, radius, aspect = disc[0], disc[1], disc[2], disc[3]
    near, count, products = np.empty_like(points), 0, np.zeros((5, 5))
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        if abs(np.sqrt(((x - centre_x) / aspect) ** 2 + (y - centre_y) ** 2) - radius) < tolerance:
            near[count, 0], near[count, 1] = x, y
            count += 1
            terms = (1.0, 2 * x, 2 * y, x * x, x * x + y * y)
            for row in range(5):
                for column in range(5):
                    products[row, column] += terms[row] * terms[column]
    return near[:count], products


def _least_squares(products: Array, stretch: bool) -> Disc | None:
    """Solve x^2 + y^2 = a + 2 b x + 2 c y + d x^2, where d is 0 for a circle."""
    n, solution = 3 + stretch, np.zeros(4)
    try:
        solution[:n] = np.linalg.solve(products[:n, :n], products[:n, 4])
    except np.linalg.LinAlgError:  # The points lie on a straight line.
        return None
    a, b, c, d = solution.tolist()
    if not 0.4 < 1 - d < 2.5 or (square := a + b * b / (1 - d) + c * c) <= 0:
        return None
    return Disc(b / (1 - d), c, square**0.5, (1 - d) ** -0.5)


def _arc_share(disc: Disc, near: Array, shape: tuple[int, ...]) -> float:
    """The share of the rim's part inside the frame along which points lie."""
    visible = rim_in_view(disc, shape)
    sectors = np.floor(np.angle(disc.offsets(near)) / (2 * np.pi) * _N_SECTORS).astype(int)
    seen = np.bincount(sectors % _N_SECTORS, minlength=_N_SECTORS)
    n_seen, n_visible = int(np.count_nonzero(seen[visible])), int(visible.sum())
    share = n_seen / max(n_visible, _N_SECTORS // 6)
    # A circle that only trims the corners meets a few points by chance.
    return share if share > PLAIN_RIM else n_seen / max(n_visible, _N_SECTORS // 3)


def _flat_cuts(lit: Mask, radius: float, rim: float) -> Mask:
    """What lies beyond the disc's straight, lit edges. A dark patch of tissue has no such edge."""
    contours, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.approxPolyDP(cv2.convexHull(np.concatenate(contours)), 1.0, True)[:, 0] @ [1, 1j]
    beyond = np.zeros(lit.shape, np.uint8)
    ends, middle = np.append(hull[1:], hull[0]), hull.mean()
    is_long = np.abs(ends - hull) >= 0.4 * radius
    for start, end in zip(hull[is_long].tolist(), ends[is_long].tolist(), strict=True):
        inward = 1j * (end - start) / abs(end - start)
        inward *= np.sign(((middle - start) / inward).real)
        probes = start + (end - start) * _ALONG + 2.5 * inward
        rows = probes.imag.round().astype(int).clip(0, lit.shape[0] - 1)
        if lit[rows, probes.real.round().astype(int).clip(0, lit.shape[1] - 1)].mean() > 0.7:
            edge = np.array([2 * start - end, 2 * end - start]) + (rim - 0.5) * inward
            corners = np.concatenate([edge, edge[::-1] - radius * inward])
            cv2.fillConvexPoly(
                beyond, corners.view(float).reshape(4, 2).round().astype(np.int32), 1
            )
    return beyond.view(bool)
