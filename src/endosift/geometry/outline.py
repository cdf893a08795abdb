"""Fitting a disc to the outline of what is lit."""

from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.field import disc_mask

WHOLE_RIM = 0.85
"""The share of its rim from which a disc needs no second look."""
PLAIN_RIM = 0.7
"""The share that chance is unlikely to give."""

_N_CANDIDATES = 256
_N_SECTORS = 72


class Disc(NamedTuple):
    """A circle that is `aspect` times as wide as it is high, as video with oblong pixels shows."""

    x: float
    y: float
    radius: float
    aspect: float = 1.0

    def mask(self, shape: tuple[int, ...], margin: float = 0) -> Mask:
        return disc_mask(shape, self.x, self.y, self.radius + margin, self.aspect)

    def offsets(self, points: Array) -> Array:
        """Points from the centre, as complex numbers, with the stretch undone."""
        offsets: Array = (points - (self.x, self.y)) @ [1 / self.aspect, 1j]
        return offsets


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


def _outline(lit: Mask) -> Array:
    """Where each row and column first and last turns lit, as x and y, short of the edge."""
    parts = []
    for lines, order in ((lit, 1), (np.ascontiguousarray(lit.T), -1)):
        for direction in (1, -1):
            first = lines[:, ::direction].argmax(axis=1)
            line = np.flatnonzero(first)
            place = first[line] - 0.5 if direction == 1 else lines.shape[1] - 0.5 - first[line]
            parts.append(np.column_stack([place, line])[:, ::order])
    return np.concatenate(parts)


def _best_candidate(
    points: Array, n_body: int, tolerance: float, shape: tuple[int, ...]
) -> Disc | None:
    """Of circles through three points at random, the one that passes near the most points.

    The first `n_body` points are the body's, and count against a circle that they lie beyond:
    dark tissue dents an outline, but nothing makes it bulge.
    """
    rng = np.random.default_rng(0)
    a, b, c = (points @ [1, 1j])[rng.integers(len(points), size=(3, _N_CANDIDATES))]
    with np.errstate(all="ignore"):
        ratio = (c - a) / (b - a)
        centres = a + (b - a) * (ratio - np.abs(ratio) ** 2) / (2j * ratio.imag)
        radii = np.abs(a - centres)
    likely = (radii > 0.1 * min(shape)) & (radii < 0.55 * np.hypot(shape[0], shape[1]))
    if not likely.any():
        return None
    centres, radii = centres[likely], radii[likely]
    voters = np.arange(0, len(points), max(1, len(points) // 300))
    misses = np.abs(points[voters] @ [1, 1j] - centres[:, None]) - radii[:, None]
    near, beyond = np.abs(misses) < tolerance, misses[:, voters < n_body] > 2 * tolerance
    best = (near.sum(axis=1) - 2 * beyond.sum(axis=1)).argmax()
    return Disc(centres[best].real, centres[best].imag, radii[best])


def _refine(
    disc: Disc, points: Array, tolerances: list[float], shape: tuple[int, ...], stretch: bool
) -> tuple[Disc, float]:
    """Fit again and again to the points nearby. Returns the share of the rim that they cover."""
    for tolerance in tolerances:
        near = points[np.abs(np.abs(disc.offsets(points)) - disc.radius) < tolerance]
        fitted = _least_squares(near, stretch) if len(near) >= 12 else None
        if fitted is None:
            return disc, 0.0
        disc = fitted
    return disc, _arc_share(disc, near, shape)


def _least_squares(points: Array, stretch: bool) -> Disc | None:
    """Solve x^2 + y^2 = a + 2 b x + 2 c y + d x^2, where d is 0 for a circle."""
    x, y = points.T
    design = np.column_stack([np.ones(len(points)), 2 * x, 2 * y, x * x * stretch])
    a, b, c, d = np.linalg.lstsq(design, x * x + y * y)[0].tolist()
    if not 0.4 < 1 - d < 2.5 or (square := a + b * b / (1 - d) + c * c) <= 0:
        return None
    return Disc(b / (1 - d), c, square**0.5, (1 - d) ** -0.5)


def _arc_share(disc: Disc, near: Array, shape: tuple[int, ...]) -> float:
    """The share of the rim's part inside the frame along which points lie."""
    rim = disc.radius * np.exp(2j * np.pi * (np.arange(_N_SECTORS) + 0.5) / _N_SECTORS)
    x, y = disc.x + disc.aspect * rim.real, disc.y + rim.imag
    visible = (x > 1) & (x < shape[1] - 2) & (y > 1) & (y < shape[0] - 2)
    sectors = np.floor(np.angle(disc.offsets(near)) / (2 * np.pi) * _N_SECTORS).astype(int)
    seen = np.bincount(sectors % _N_SECTORS, minlength=_N_SECTORS)
    n_seen, n_visible = int(np.count_nonzero(seen[visible])), int(visible.sum())
    share = n_seen / max(n_visible, _N_SECTORS // 6)
    # A circle that only trims the corners meets a few points by chance.
    return share if share > PLAIN_RIM else n_seen / max(n_visible, _N_SECTORS // 3)
