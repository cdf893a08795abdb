"""Finding the centre of every core in a flat field."""

import cv2
import numpy as np

from endosift._types import Array, Mask

# Lengths are in pitches.
_SMOOTHING = 0.18
_SURROUND = 0.6
_CLOSEST = 0.55
_WEAKEST = 0.1
_NOISE_MARGIN = 2.5


def find_centres(image: Array, pitch: float) -> Array:
    """Locate the cores of a flat field to a fraction of a pixel.

    Parameters
    ----------
    image : (height, width) float32 array
    pitch : float
        The rough distance between cores in pixels.

    Returns
    -------
    (n, 2) array
        The x and y of each core, from the top down.
    """
    scale = 2.0 if pitch < 4.3 else 1 / max(int(pitch / 6), 1)
    if scale != 1:
        method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=method)
    pitch *= scale
    band = _blur(image, _SMOOTHING * pitch)
    band -= _blur(image, _SURROUND * pitch)
    centres, strengths = _peaks(band)
    cells = Cells(image.shape, pitch)
    keep = strengths > _threshold(band, centres, strengths, cells)
    centres, strengths = centres[keep], strengths[keep]
    centres = centres[_strongest_nearby(centres, strengths, image.shape, pitch)]
    centres = centres[_inside_outline(centres, image.shape, pitch)]
    return (centres + 0.5) / scale - 0.5


class Cells:
    """A coarse grid of square cells, for statistics over the cores near each core."""

    def __init__(self, shape: tuple[int, ...], side: float) -> None:
        self.shape = (max(round(shape[0] / side), 1), max(round(shape[1] / side), 1))
        self._scale = np.divide(self.shape, shape)[::-1]

    def of(self, points: Array) -> Array:
        """The flat index of the cell that holds each x and y."""
        columns, rows = ((points + 0.5) * self._scale).astype(np.intp).T
        return np.ravel_multi_index((rows, columns), self.shape, mode="clip")

    def shrink(self, image: Array) -> Array:
        """The mean of an image in each cell."""
        return cv2.resize(image, self.shape[::-1], interpolation=cv2.INTER_AREA)

    def local_mean(self, points: Array, values: Array, weights: Array, sigma: float) -> Array:
        """For each point, the weighted mean of the values within about `sigma` cells."""
        cells, size = self.of(points), self.shape[0] * self.shape[1]
        sums, totals = (
            _blur(np.bincount(cells, terms, size).reshape(self.shape), sigma).take(cells)
            for terms in (values * weights, weights)
        )
        means: Array = sums / np.maximum(totals, np.finfo(float).tiny)
        return means


def _blur(image: Array, sigma: float) -> Array:
    side = 2 * int(3 * sigma + 1) + 1
    return cv2.GaussianBlur(image, (side, side), sigma)


def _disc(radius: float) -> Array:
    offsets = np.arange(-int(radius), int(radius) + 1)
    return np.asarray(np.hypot(offsets[:, None], offsets) <= radius, np.uint8)


def _peaks(band: Array) -> tuple[Array, Array]:
    """Fit a paraboloid to each local maximum, for its top and its lesser curvature.

    That curvature measures a spot whatever lies under it, and is near zero on edges and ridges.
    """
    inner = band[1:-1, 1:-1]
    tops = np.zeros(band.shape, bool)
    highest = cv2.dilate(band, np.ones((3, 3), np.uint8))[1:-1, 1:-1]
    tops[1:-1, 1:-1] = (inner == highest) & (inner > band[1:-1, :-2]) & (inner > band[:-2, 1:-1])
    places, width = np.flatnonzero(tops), band.shape[1]
    steps = np.arange(-1, 2)
    patch = band.take(np.add.outer(np.add.outer(steps * width, steps), places)).astype(float)
    dx, dy = (patch[1, 2] - patch[1, 0]) / 2, (patch[2, 1] - patch[0, 1]) / 2
    xx = 2 * patch[1, 1] - patch[1, 0] - patch[1, 2]
    yy = 2 * patch[1, 1] - patch[0, 1] - patch[2, 1]
    xy = (patch[0, 2] + patch[2, 0] - patch[0, 0] - patch[2, 2]) / 4
    strengths = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    spot = strengths > 1e-3 * (xx + yy)
    shifts = np.array([yy * dx - xy * dy, xx * dy - xy * dx])[:, spot] / (xx * yy - xy**2)[spot]
    rows, columns = np.divmod(places[spot], width)
    return np.column_stack([columns, rows]) + shifts.T.clip(-0.75, 0.75), strengths[spot]


def _threshold(band: Array, centres: Array, strengths: Array, cells: Cells) -> Array:
    """Set the strength that a core must have: above the surround's noise, and near its peers'."""
    squares = band * band
    energy = _blur(cells.shrink(squares), 2.0)
    skew = _blur(cells.shrink(squares * band), 2.0) / (energy**1.5 + 1e-30)
    places = cells.of(centres)
    # Weighting by strength lets the cores at the rim outvote the many faint peaks beyond it.
    peers = cells.local_mean(centres, strengths, strengths, 3.0)
    typical = np.average(peers, weights=strengths**2) if len(peers) else 0
    surround = (skew.take(places) < 0.1) & (peers < 0.6 * typical)
    noise = np.median(strengths[surround]) if surround.sum() > 0.01 * len(strengths) else 0
    floor = min(max(_NOISE_MARGIN * noise, 0.01 * typical), 0.5 * typical)
    return np.maximum(_WEAKEST * peers, floor)


def _pixels(points: Array) -> tuple[Array, Array]:
    columns, rows = np.rint(points).astype(np.intp).T
    return rows, columns


def _strongest_nearby(
    centres: Array, strengths: Array, shape: tuple[int, ...], pitch: float
) -> Mask:
    """Keep one peak of a core that carries light in several lobes."""
    ranks = np.empty(len(strengths), np.float32)
    ranks[np.argsort(strengths)] = np.arange(1, len(ranks) + 1)
    canvas = np.zeros(shape, np.float32)
    np.maximum.at(canvas, _pixels(centres), ranks)
    best: Mask = cv2.dilate(canvas, _disc(_CLOSEST * pitch))[_pixels(centres)] == ranks
    return best


def _inside_outline(centres: Array, shape: tuple[int, ...], pitch: float) -> Mask:
    """Keep the peaks that pack a large area, and none that stand alone or in a line."""
    unit = 4
    places = _pixels(centres * unit / pitch + 2 * unit)
    area = np.zeros([int((length / pitch + 5) * unit) for length in shape], np.uint8)
    area[places] = 1
    area = cv2.morphologyEx(cv2.dilate(area, _disc(0.8 * unit)), cv2.MORPH_OPEN, _disc(1.1 * unit))
    _, labels = cv2.connectedComponents(area, connectivity=4)
    parts = labels[places]
    sizes = np.bincount(parts, parts > 0, 1)
    large: Mask = sizes[parts] > 0.1 * sizes.max()
    return large
