"""Finding the field of view in frames that do not state it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.geometry.field import Field
from endosift.geometry.outline import PLAIN_RIM, WHOLE_RIM, Disc, find_disc
from endosift.geometry.overlays import overlay_mask


class _Surround(NamedTuple):
    """Its level, how far from that a pixel is lit, and whether nothing is much darker."""

    level: float
    plainly_lit: float
    faintly_lit: float
    is_dark: bool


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
    contrast = np.abs(image - np.float32(surround.level))
    lit = contrast > surround.plainly_lit
    disc, share = find_disc(lit)
    # Nearly black tissue hides part of the rim, which can still show against a clean surround.
    if surround.is_dark and share < WHOLE_RIM:
        faint = contrast > surround.faintly_lit
        faint_disc, faint_share = find_disc(faint)
        if faint_share > max(PLAIN_RIM, share + 0.1):
            disc, share, lit = faint_disc, faint_share, faint
    if disc is not None and share > (0.3 if surround.is_dark else PLAIN_RIM):
        return _disc_field(disc, contrast, lit)
    if surround.is_dark and _border(lit).mean() < 0.4:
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


def _surround(image: Array) -> _Surround | None:
    """The surround, if the corners are even."""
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
    plainly, faintly = (max(share * spread, 3 * width) for share in (0.025, 0.003))
    return _Surround(level, plainly, faintly, level < np.percentile(sample, 2) + plainly)


def _disc_field(disc: Disc, contrast: Array, lit: Mask) -> Field:
    rim = max(1.5, 0.02 * disc.radius)
    mask = disc.mask(lit.shape, -rim)
    mask &= ~_flat_cuts(lit & disc.mask(lit.shape), disc.radius, rim)
    mask &= ~overlay_mask(contrast, disc.mask(lit.shape, rim), mask)
    return Field(mask, "disc", (disc.x, disc.y), 2 * disc.radius * disc.aspect**0.5)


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
