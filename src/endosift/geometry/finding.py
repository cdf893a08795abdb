"""Finding the field of view in frames that do not state it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry.field import Field, disc_mask
from endosift.geometry.overlays import overlay_mask

_N_CANDIDATES = 256
_N_SECTORS = 72


class _Circle(NamedTuple):
    x: float
    y: float
    radius: float


def full_scale(pixels: Array) -> float:
    """The brightest value that the frame's type is meant to hold."""
    return 1.0 if pixels.dtype.kind == "f" else float(np.iinfo(pixels.dtype).max)


def is_lit(pixels: Array) -> bool:
    """Whether more than a logo's worth of the frame stands clear of its darkest level."""
    stride = max(1, min(pixels.shape) // 64)
    sample = np.sort(_floored(pixels[::stride, ::stride]), axis=None)
    steps = np.diff(sample)
    # The smallest step between values stands in for one grey level, whatever the depth.
    level = steps[steps > 0].min(initial=full_scale(pixels) / 255)
    return bool(sample[int(0.97 * sample.size)] - sample[0] > 6.5 * level)


def mean_frame(frames: Sequence[Array]) -> Array:
    """The float32 mean of frames of one shape."""
    total = np.zeros(frames[0].shape, np.float32)
    for frame in frames:
        total += _floored(frame)
    return total / np.float32(len(frames))


def find_field(frames: Sequence[Array]) -> Field:
    """Find the disc that lit frames of one recording share, or take the whole rectangle.

    Flat cuts, a rim of 1% of the diameter, and overlays that reach into the disc are left out.

    Raises
    ------
    InputError
        If the frames have a dark surround but no disc.
    """
    image = mean_frame(frames)
    surround = _surround(image)
    if surround is None:
        return Field.rectangle(image.shape)
    level, tolerance, is_dark = surround
    contrast = np.abs(image - np.float32(level))
    lit = contrast > tolerance
    circle = _find_circle(lit, least_share=0.3 if is_dark else 0.7)
    if circle is not None:
        return _disc_field(circle, contrast, lit)
    if is_dark and _border(lit).mean() < 0.4:
        raise InputError(
            "the frames have a dark surround but no disc could be found. "
            "Give --field X,Y,DIAMETER, or LEFT,TOP,WIDTH,HEIGHT, or full."
        )
    return Field.rectangle(image.shape)


def _floored(pixels: Array) -> Array:
    """As float32, with the negative fill that some devices put outside the disc raised to 0."""
    return (np.maximum(pixels, 0) if pixels.dtype.kind == "i" else pixels).astype(np.float32)


def _border(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _surround(image: Array) -> tuple[float, float, bool] | None:
    """The level of even corners, how far from it counts as lit, and whether it is the darkest."""
    side = max(2, min(image.shape) // 25)
    ends = (slice(side), slice(-side, None))
    corners = np.sort([image[rows, columns] for rows in ends for columns in ends], axis=None)
    # The tightest 45% of the corners' values: two corners may hold a logo or part of the disc.
    count = int(0.45 * corners.size)
    widths = corners[count:] - corners[:-count]
    start = int(widths.argmin())
    level, width = float(corners[start + count // 2]), float(widths[start])
    sample = image[::4, ::4]
    spread = float(np.percentile(np.abs(sample - level), 97))
    if not width < 0.03 * spread:
        return None
    tolerance = max(0.025 * spread, 3 * width)
    return level, tolerance, level < np.percentile(sample, 2) + tolerance


def _find_circle(lit: Mask, least_share: float) -> _Circle | None:
    """The circle that the lit pixels' outline follows for at least that share of its length."""
    solid = _largest_body(lit)
    points = np.concatenate([_outline(solid), _outline(lit)])
    if len(points) < 24:
        return None
    tolerance = max(1.0, min(lit.shape) / 250)
    circle = _best_candidate(points, tolerance, lit.shape)
    if circle is None:
        return None
    for _ in range(3):
        near = points[np.abs(np.hypot(*(points - circle[:2]).T) - circle.radius) < tolerance]
        if len(near) < 12:
            return None
        circle = _least_squares_circle(near)
    inside = disc_mask(lit.shape, circle.x, circle.y, circle.radius + 2 * tolerance)
    holds_the_light = np.count_nonzero(lit & inside) > 0.6 * np.count_nonzero(lit)
    holds_the_body = np.count_nonzero(solid & inside) >= 0.85 * np.count_nonzero(solid)
    found = holds_the_light and holds_the_body and _arc_share(circle, near, lit.shape) > least_share
    return circle if found else None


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


def _best_candidate(points: Array, tolerance: float, shape: tuple[int, ...]) -> _Circle | None:
    """Of circles through three points at random, the one that passes near the most points."""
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
    voters = points[:: max(1, len(points) // 300)] @ [1, 1j]
    misses = np.abs(np.abs(voters - centres[:, None]) - radii[:, None])
    best = np.count_nonzero(misses < tolerance, axis=1).argmax()
    return _Circle(centres[best].real, centres[best].imag, radii[best])


def _least_squares_circle(points: Array) -> _Circle:
    design = np.column_stack([2 * points, np.ones(len(points))])
    x, y, rest = np.linalg.lstsq(design, (points**2).sum(axis=1))[0]
    return _Circle(float(x), float(y), float(np.sqrt(rest + x * x + y * y)))


def _arc_share(circle: _Circle, near: Array, shape: tuple[int, ...]) -> float:
    """The share of the circle's part inside the frame along which points lie."""
    angles = (np.arange(_N_SECTORS) + 0.5) * 2 * np.pi / _N_SECTORS
    x, y = circle.x + circle.radius * np.cos(angles), circle.y + circle.radius * np.sin(angles)
    visible = (x > 1) & (x < shape[1] - 2) & (y > 1) & (y < shape[0] - 2)
    turns = np.arctan2(near[:, 1] - circle.y, near[:, 0] - circle.x) / (2 * np.pi)
    seen = np.bincount(np.floor(turns * _N_SECTORS).astype(int) % _N_SECTORS, minlength=_N_SECTORS)
    return float(np.count_nonzero(seen[visible]) / max(int(visible.sum()), _N_SECTORS // 6))


def _disc_field(circle: _Circle, contrast: Array, lit: Mask) -> Field:
    x, y, radius = circle
    rim = max(1.5, 0.02 * radius)
    mask = disc_mask(lit.shape, x, y, radius - rim)
    mask &= ~_flat_cuts(lit & disc_mask(lit.shape, x, y, radius), radius, rim)
    mask &= ~overlay_mask(contrast, disc_mask(lit.shape, x, y, radius + rim), mask)
    return Field(mask, "disc", (x, y), 2 * radius)


def _flat_cuts(lit: Mask, radius: float, rim: float) -> Mask:
    """What lies beyond the disc's straight, lit edges. A dark patch of tissue has no such edge."""
    contours, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.approxPolyDP(cv2.convexHull(np.concatenate(contours)), 1.0, True)[:, 0] @ [1, 1j]
    beyond = np.zeros(lit.shape, np.uint8)
    for start, end in zip(hull, np.roll(hull, -1), strict=True):
        if abs(end - start) < 0.4 * radius:
            continue
        inward = 1j * (end - start) / abs(end - start)
        inward *= np.sign(((hull.mean() - start) / inward).real)
        probes = np.linspace(start, end, 34)[1:-1] + 2.5 * inward
        rows = probes.imag.round().astype(int).clip(0, lit.shape[0] - 1)
        if lit[rows, probes.real.round().astype(int).clip(0, lit.shape[1] - 1)].mean() > 0.7:
            edge = np.array([2 * start - end, 2 * end - start]) + (rim - 0.5) * inward
            corners = np.concatenate([edge, edge[::-1] - radius * inward])
            cv2.fillConvexPoly(
                beyond, corners.view(float).reshape(4, 2).round().astype(np.int32), 1
            )
    return beyond.view(bool)
