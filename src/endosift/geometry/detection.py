"""Finding the centre of every core in a flat field."""

from functools import cache

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.cores import Pattern

# Each smoothing, in pitches, with the least skew that cores need to have a single top under it.
_SMOOTHINGS = {0.125: 0.45, 0.17: 0.1, 0.22: -np.inf}
_CORES_PER_CELL = 2 / 3**0.5
_CLOSEST = 0.55  # pitches between two cores
_FINEST_PIXELS = 0.55  # Finer smoothing pulls centres towards the middles of pixels.
_WEAKEST = 0.1  # of the strength of the cores nearby
_NOISE_MARGIN = 1.8


def find_centres(image: Array, pattern: Pattern) -> Array:
    """Locate the cores of a flat field to a fraction of a pixel.

    Parameters
    ----------
    image : (height, width) float32 array
    pattern : Pattern
        The rough spacing and shape of its cores.

    Returns
    -------
    (n, 2) array
        The x and y of each core, from the top down.
    """
    scale = 2.0 if pattern.pitch < 4.3 else 1 / max(int(pattern.pitch / 8), 1)
    if scale != 1:
        method = cv2.INTER_LANCZOS4 if scale > 1 else cv2.INTER_AREA
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=method)
    pitch = pattern.pitch * scale
    cells = Cells(image.shape, pitch)

    @cache
    def peaks(smoothing: float) -> _Peaks:
        return _Peaks(image, max(smoothing * pitch, _FINEST_PIXELS * scale), cells)

    surround = peaks(min(_SMOOTHINGS)).noisy_surround()
    # The finest smoothing parts close cores best; noise and lobes call for a coarser one.
    for smoothing in [s for s, skew in _SMOOTHINGS.items() if pattern.skew >= skew]:
        centres, clean = _select(peaks(smoothing), surround, image.shape, pitch)
        if clean:
            break
    unscaled: Array = (centres + 0.5) / scale - 0.5
    return unscaled


class Cells:
    """A coarse grid of square cells, for statistics over the cores near each core."""

    def __init__(self, shape: tuple[int, ...], side: float) -> None:
        self.shape = (max(round(shape[0] / side), 1), max(round(shape[1] / side), 1))
        self._scale = np.divide(self.shape, shape)[::-1]

    def of(self, points: Array) -> Array:
        """The flat index of the cell that holds each x and y."""
        columns, rows = ((points + 0.5) * self._scale).astype(np.intp).T
        cells: Array = np.ravel_multi_index((rows, columns), self.shape, mode="clip")
        return cells

    def shrink(self, image: Array) -> Array:
        """The mean of an image in each cell."""
        return cv2.resize(image, self.shape[::-1], interpolation=cv2.INTER_AREA)

    def local_mean(self, points: Array, values: Array, sigma: float) -> Array:
        """For each point, the mean of the values within about `sigma` cells."""
        cells, size = self.of(points), self.shape[0] * self.shape[1]
        sums, totals = (
            _blur(np.bincount(cells, terms, size).reshape(self.shape), sigma).take(cells)
            for terms in (values, np.ones(len(values)))
        )
        means: Array = sums / np.maximum(totals, np.finfo(float).tiny)
        return means


class _Peaks:
    """The spots of an image at one scale, with the usual strength of those in each cell."""

    def __init__(self, image: Array, sigma: float, cells: Cells) -> None:
        band = _blur(image, sigma)
        band -= _blur(band, sigma)
        self.centres, self.strengths = _fit_maxima(band)
        self.places = cells.of(self.centres)
        best = np.zeros(cells.shape, np.float32)
        np.maximum.at(best.ravel(), self.places, self.strengths.astype(np.float32))
        usual = cv2.medianBlur(best, 5)
        # Weighting makes this a core's strength, however much of the image is surround.
        self.typical = float(np.quantile(usual, 0.5, weights=usual + 1e-30, method="inverted_cdf"))
        # Dilation holds the faint peaks just beyond the rim to the standard of the cores.
        self.peers = cv2.dilate(usual, np.ones((5, 5), np.uint8))

    def noisy_surround(self) -> Mask:
        """Mark the cells with the faintest peaks if those are noise, and not dimly lit cores.

        Noise has more peaks than a bundle has room for, or peaks that are feeble and uneven.
        """
        if not len(self.places):
            return np.zeros(self.peers.shape, bool)
        level = np.percentile(self.peers.take(self.places), 3)
        cells: Mask = self.peers <= level
        faint = self.strengths[cells.take(self.places)]
        low, middle, high = np.percentile(faint, [25, 50, 75])
        crowding = len(faint) / cells.sum() / _CORES_PER_CELL
        uneven, feeble = high - low > 0.5 * middle, level < 0.2 * self.typical
        return cells & bool(crowding > 1.25 or (uneven and (feeble or crowding > 1.05)))

    def noise(self, surround: Mask) -> float:
        """Measure the strength of noise, as a share of a typical core's."""
        if not self.typical:
            return np.inf
        dense = np.median(self.peers[surround]) if surround.any() else 0
        # In a dim image of whole numbers, noise is a sprinkling of pixels one level up.
        lone = self.strengths[self.peers.take(self.places) == 0]
        sparse = np.median(lone) if len(lone) > 0.01 * len(self.places) else 0
        return float(max(dense, sparse * (sparse < 0.3 * self.typical)) / self.typical)


def _select(
    peaks: _Peaks, surround: Mask, shape: tuple[int, ...], pitch: float
) -> tuple[Array, bool]:
    """Choose the peaks that are cores, and say whether they were clearly so."""
    noise = peaks.noise(surround)
    # A "surround" that is nearly as strong as the cores is part of a noisy bundle.
    floor = peaks.typical * np.clip(_NOISE_MARGIN * noise if noise < 0.7 else 0, 0.04, 0.7)
    keep = peaks.strengths > _WEAKEST * peaks.peers.take(peaks.places)
    keep[keep] = _inside_outline(peaks.centres[keep], peaks.strengths[keep] > floor, shape, pitch)
    centres = peaks.centres[keep]
    single = _strongest_nearby(centres, peaks.strengths[keep], shape, pitch)
    clean = noise < 0.15 and (~single).sum() < 0.03 * len(single)
    return centres[single], bool(clean)


def _blur(image: Array, sigma: float) -> Array:
    side = 2 * int(3 * sigma + 1) + 1
    return cv2.GaussianBlur(image, (side, side), sigma)


def _disc(radius: float) -> Array:
    offsets = np.arange(-int(radius), int(radius) + 1)
    return np.asarray(np.hypot(offsets[:, None], offsets) <= radius, np.uint8)


def _fit_maxima(band: Array) -> tuple[Array, Array]:
    """Fit a paraboloid to each local maximum, for its top and its lesser curvature.

    That curvature measures a spot whatever lies under it, and is near zero on edges and ridges.
    """
    inner = band[1:-1, 1:-1]
    tops = np.zeros(band.shape, bool)
    highest = cv2.dilate(band, np.ones((3, 3), np.uint8))[1:-1, 1:-1]
    tops[1:-1, 1:-1] = (inner == highest) & (inner > band[1:-1, :-2]) & (inner > band[:-2, 1:-1])
    places, width = np.flatnonzero(tops & (band > 0)), band.shape[1]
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


def _inside_outline(centres: Array, clear: Mask, shape: tuple[int, ...], pitch: float) -> Mask:
    """Keep the peaks within a large area that the `clear` ones pack, and none beyond it."""
    unit, margin = 4, 4
    places = _pixels((centres / pitch + margin) * unit)
    area: Array = np.zeros(
        [int((length / pitch + 2 * margin) * unit) for length in shape], np.uint8
    )
    area[places[0][clear], places[1][clear]] = 1
    # Peaks that stand alone or in a line are too thin to outlast the opening.
    area = cv2.morphologyEx(cv2.dilate(area, _disc(0.8 * unit)), cv2.MORPH_OPEN, _disc(1.1 * unit))
    labels: Array = cv2.connectedComponents(area, connectivity=4)[1]
    sizes = np.bincount(labels[places], labels[places] > 0, 1)
    area = (sizes > 0.1 * sizes.max()).take(labels, mode="clip").astype(np.uint8)
    inner = cv2.erode(cv2.dilate(area, _disc(2 * unit)), _disc(2.5 * unit))
    inside: Mask = np.where(clear, area[places] | inner[places], inner[places]) > 0
    return inside
