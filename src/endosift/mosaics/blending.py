"""Blending placed frames into one picture, with no seams and no blur.

A few frames, spaced out, first make a sharp but grainy reference. Each frame is then warped
locally onto it, and counts at each place as far as it agrees with it there. So grain averages
out, while tissue that deformed or changed under the probe keeps the look of one moment.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.mosaics.adjusting import FrameMap
from endosift.mosaics.canvas import Box, Canvas
from endosift.mosaics.store import CELL, FrameStore, binned, blur, rescaled, rim_distance
from endosift.mosaics.warping import Layer, enlarged, remap

_REFERENCE_SPACING = 0.25  # Fields.
_FEWEST_VIEWS, _MOST_VIEWS = 8, 24
_GRAIN_LEFT = 0.004  # Of the detail's power, once enough views have been averaged.
_TOLERANCE = 1.5  # A frame counts half where its misfit is this many times that of grain.
_GRAIN_PAIRS = 4
_BLACK = 0.01
_DETAIL_SIGMAS = (0.7, 4.0)


class Blender:
    """Blends the mosaics of one store, whose frames have these maps and gains.

    Attributes
    ----------
    outline : complex array
        The rim of a frame, in fields from its centre.
    """

    def __init__(self, store: FrameStore, maps: Sequence[FrameMap], gains: Array) -> None:
        self._store, self._maps, self._gains = store, maps, gains.astype(np.float32)
        self._diameter = store.diameter / store.binning
        self._centre = rescaled(store.centre, 1 / store.binning)
        rims = cv2.findContours(
            store.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        hull = cv2.convexHull(np.concatenate(rims))
        corners = cv2.approxPolyDP(hull, store.diameter / 400, closed=True)[:, 0]
        self.outline = (corners @ (1, 1j) - store.centre) / store.diameter
        inside = binned(store.mask.astype(np.float32), store.binning) > 0.999
        self._depth = rim_distance(inside)
        cover = [blur(inside.astype(np.float32), sigma) for sigma in _DETAIL_SIGMAS]
        self._per_cover = [1 / np.where(inside, each, np.float32(np.nan)) for each in cover]
        box_cover = cv2.blur(inside.astype(np.float32), (7, 7))
        self._per_box = 1 / np.where(box_cover > 0.6, box_cover, np.float32(np.nan))

    def in_cells(self, places: Array) -> Array:
        """Places in a mosaic, from fields to cells. These line up with a lone frame's pixels."""
        return np.asarray((places * self._diameter + self._centre + 0.5 + 0.5j) / CELL)

    def box(self, frames: Sequence[int]) -> Box:
        """The cells that these frames cover. Half a cell is spare, for interpolation and warps."""
        places = np.concatenate([self._maps[n].forwards(self.outline) for n in frames])
        return Box.around(self.in_cells(places), margin=0.8)

    def blend(self, frames: Sequence[int], cell: int, on_frame: Callable[[], None]) -> Array:
        """The picture of `box(frames)`, with `cell` pixels along a cell. NaN was not seen."""
        box, layers = self.box(frames), [self._layer(n) for n in frames]
        grain, n_views = self._measure_grain(layers)
        spaced = self._spaced(layers)
        chosen = self._choose(spaced, layers, box, n_views)
        reference, brightness = self._reference(spaced), self._brightness(chosen)
        sums = np.zeros((2, box.height * cell, box.width * cell), np.float32)
        for placed in chosen:
            on_frame()
            small = self._small(placed)
            layer, misfits = placed.fitted(
                self._detail(small), reference.mean(placed.box.scaled(CELL))
            )
            weights = _weights(self._feather(layer), misfits / grain)
            gains = _local_gains(self._cell_means(layer, small), brightness.mean(layer.box))
            part = layer.box.scaled(cell).within(box.scaled(cell))
            drawn = self._drawn(layer, weights, gains * self._gains[layer.frame], cell)
            _accumulate(*drawn, sums, part[0].start, part[1].start)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.divide(sums[0], sums[1], out=sums[0]))

    def _layer(self, frame: int) -> Layer:
        box, frame_map = self.box([frame]), self._maps[frame]
        places = (box.centres() * CELL - self._centre - 0.5 - 0.5j) / self._diameter
        sources = self._centre + frame_map.backwards(places) * self._diameter
        return Layer(frame, box, sources.astype(np.complex64), frame_map.affine.turn)

    def _measure_grain(self, layers: Sequence[Layer]) -> tuple[float, float]:
        """The usual misfit of two frames in a row, and how many views that much grain needs."""
        pairs, misfits, powers = list(pairwise(layers)), [], []
        for earlier, later in pairs[:: len(pairs) // _GRAIN_PAIRS + 1]:
            detail, reference = self._detail(self._small(later)), self._reference([earlier])
            fitted, found = later.fitted(detail, reference.mean(later.box.scaled(CELL)))
            misfits += found[(self._feather(fitted) > 0.2) & (found > 0)].tolist()
            powers.append(np.nanmean(detail**2))
        if not misfits:
            return 1.0, _FEWEST_VIEWS
        grain = float(np.median(misfits)) + 1e-7
        needed = grain / 2 / (_GRAIN_LEFT * float(np.mean(powers)) + 1e-12)
        # Each further view of a raw bundle fills in between the cores.
        fewest = _FEWEST_VIEWS if self._store.cores is None else _MOST_VIEWS
        return grain, min(max(needed, fewest), _MOST_VIEWS)

    def _spaced(self, layers: Sequence[Layer]) -> list[Layer]:
        """Frames of which no two lie close together."""
        spaced, taken = [], np.empty(0, complex)
        for layer in layers:
            place = self._maps[layer.frame].affine.shift
            if not np.any(np.abs(taken - place) < _REFERENCE_SPACING):
                spaced.append(layer)
                taken = np.append(taken, place)
        return spaced

    def _choose(
        self, first: Sequence[Layer], layers: Sequence[Layer], box: Box, n_views: float
    ) -> list[Layer]:
        """The `first` frames, and those others that show places which still lack views."""
        counts, chosen = np.zeros((box.height, box.width), np.uint16), {}
        for n, layer in enumerate([*first, *layers]):
            seen, part = self._feather(layer) > 0, counts[layer.box.within(box)]
            views = part[seen]
            is_wanted = np.sum(views == 0) > 0.01 * views.size or np.mean(views < n_views) > 0.6
            if (n < len(first) or is_wanted) and layer.frame not in chosen:
                chosen[layer.frame] = layer
                part += seen
        return [chosen[frame] for frame in sorted(chosen)]

    def _reference(self, layers: Sequence[Layer]) -> Canvas:
        """The frames' detail, each place nearly all from the frame that saw it most centrally."""
        reference = Canvas()
        for layer in layers:
            detail, box = self._detail(self._small(layer)), layer.box.scaled(CELL)
            fitted = layer if layer is layers[0] else layer.fitted(detail, reference.mean(box))[0]
            weights = cv2.pow(fitted.warped(self._depth, 0) + 0.02, 12)
            reference.add(box, fitted.warped(detail), weights)
        return reference

    def _brightness(self, layers: Sequence[Layer]) -> Canvas:
        """The mean of the frames in each cell, which passes smoothly from one to the next."""
        brightness = Canvas()
        for layer in layers:
            means = self._cell_means(layer, self._small(layer))
            brightness.add(layer.box, means, self._feather(layer) + 1e-3)
        return brightness

    def _small(self, layer: Layer) -> Array:
        return np.asarray(self._store.small(layer.frame) * self._gains[layer.frame])

    def _detail(self, small: Array) -> Array:
        """A band of the root, in which grain is about as strong in the dark as in the light."""
        root = cv2.patchNaNs(np.sqrt(np.maximum(small, 0) + _BLACK), 0)
        sharp, soft = (blur(root, sigma) for sigma in _DETAIL_SIGMAS)
        return np.asarray(sharp * self._per_cover[0] - soft * self._per_cover[1])

    def _feather(self, layer: Layer) -> Array:
        """For each cell, from 0 at the frame's rim to 1 in its middle."""
        return layer.at_cells(self._depth, 0)

    def _cell_means(self, layer: Layer, small: Array) -> Array:
        return layer.at_cells(cv2.blur(cv2.patchNaNs(small.copy(), 0), (7, 7)) * self._per_box)

    def _drawn(
        self, layer: Layer, weights: Array, gains: Array, cell: int
    ) -> tuple[Array, Array, Array]:
        """A frame's light, gain and weight at every pixel of its box."""
        store = self._store
        shrinkage = max(round(store.binning * CELL / cell - 0.2), 1)
        pixels = (layer.sources + (0.5 + 0.5j)) * (store.binning / shrinkage) - (0.5 + 0.5j)
        x, y = enlarged(pixels.real, cell), enlarged(pixels.imag, cell)
        # Beyond the middles of the outermost cells nothing is interpolated.
        edge = cell // 2
        x[:edge] = x[len(x) - edge :] = x[:, :edge] = x[:, x.shape[1] - edge :] = -2
        values = remap(binned(store.light(layer.frame), shrinkage), x, y, np.nan)
        # Neighbouring cells can differ a thousandfold, which would show as an edge between them.
        weights = enlarged(weights**0.25, cell)
        for _ in range(2):
            weights *= weights
        if store.cores is not None and shrinkage == 1:
            weights *= remap(store.cores.confidence, x, y, 0)
        return values, enlarged(gains, cell), weights


def _weights(feather: Array, misfits: Array) -> Array:
    """Each cell's weight. It all but vanishes a cell short of the rim, lest the rim show."""
    agreement = 1 / (1 + np.minimum(misfits / _TOLERANCE, 6) ** 4)
    return np.asarray((np.maximum(feather - 0.1, 0) + 1e-3 * feather + 1e-5) * agreement)


def _local_gains(own: Array, wanted: Array) -> Array:
    """What gives a frame's cells the mosaic's broad brightness, so that it leaves no seam."""
    both = cv2.patchNaNs(np.dstack([wanted + 0 * own, own + 0 * wanted]) + _BLACK, 0)
    both = blur(both, 1.2) + 0.02 * blur(both, 3.0) + 1e-5
    return np.asarray((both[..., 0] / both[..., 1]).clip(0.4, 2.5))


@fast_kernel
def _accumulate(
    values: Array, gains: Array, weights: Array, sums: Array, top: int, left: int
) -> None:
    """Add to the sums of light and of weight, from a corner on."""
    zero = np.float32(0)
    for row in range(len(values)):
        value, gain, weight = values[row], gains[row], weights[row]
        light, total = sums[0, top + row, left:], sums[1, top + row, left:]
        for i in range(len(value)):
            known = not np.isnan(value[i])
            light[i] += value[i] * gain[i] * weight[i] if known else zero
            total[i] += weight[i] if known else zero
