"""Following a bundle that has moved on the sensor since it was calibrated.

Points are complex numbers, x + iy, in pixels.
"""

from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel
from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.cores import find_pattern

_N_PROBES = 500
_RING = np.append(0, np.exp(2j * np.pi * np.arange(6) / 6))
_MOST_STEPS = 12
_GAIN = 1.4  # A spot is more pointed than the paraboloid that a ring measures.
_SIGNIFICANT = 2.0
_WELL_LIT = 0.5
_LEAST_FIT = 0.25
_LEAST_FIT_IF_TURNED = 0.8
_SUDDEN_FALL = 0.92

# In pitches.
_RING_RADIUS = 1 / 3
_NEGLIGIBLE = 0.04
_PATCH = 20
_REACH = 30


class Drift(NamedTuple):
    """A movement that takes the core calibrated at z to ``z + shift + twist * z``.

    The twist's real part is a change of magnification, and its imaginary part a turn in radians.
    """

    shift: complex = 0j
    twist: complex = 0j

    def at(self, points: Array) -> Array:
        """How far the cores at these points have moved."""
        return self.shift + self.twist * points


class DriftFollower:
    """Finds where a bundle's cores lie in each raw frame, starting from where they last were.

    Parameters
    ----------
    centres : (n, 2) array
        The calibrated x and y of the cores.
    pitch : float
        In pixels.
    """

    def __init__(self, centres: Array, pitch: float) -> None:
        self._cores, self._pitch = centres @ (1, 1j), pitch
        self._probes = _some(self._cores)
        self._drift = Drift()
        self._usual_fit = np.inf

    def follow(self, raw: Array) -> Drift:
        """Find the drift in a uint8, uint16 or float32 frame.

        A frame that shows no cores, such as a dark one, keeps the drift of the last that did. A
        drift too small to matter is exactly none, so that a steady bundle is read as calibrated.

        Raises
        ------
        InputError
            If the frame shows cores, but not those of this bundle.
        """
        fit, step = self._survey(raw, self._probes, self._drift)
        # Where cores are packed regularly, the next row of them fits nearly as well.
        if not fit > max(_SUDDEN_FALL * self._usual_fit, 0):
            drift = self._find_again(raw)
        else:
            self._usual_fit = max(self._usual_fit, fit)
            moved = self._matters(step)
            drift = self._settle(raw, self._probes, self._drift) if moved else self._drift
        if drift != self._drift and self._matters(Drift(*np.subtract(drift, self._drift))):
            self._drift = drift if self._matters(drift) else Drift()
        return self._drift

    def _matters(self, drift: Drift) -> bool:
        return any(drift) and bool(abs(drift.at(self._probes)).max() > _NEGLIGIBLE * self._pitch)

    def _find_again(self, raw: Array) -> Drift:
        """Recognise a well-lit patch of cores by their layout, and check the fit all over."""
        if find_pattern(raw) is None:
            return self._drift
        spots, strength = _spots(raw, self._pitch)
        distances = abs(self._cores - self._brightest_place(strength)) / self._pitch
        even = spots / (strength + 0.2 * strength.mean() + 1e-30)
        far = Drift(_best_shift(even, self._cores[distances <= _PATCH], self._pitch))
        starts = [self._drift, *(self._outwards(spots, distances, d) for d in (self._drift, far))]
        trials = [self._checked(spots, strength, start) for start in starts]
        best = max(fit for fit, _ in trials)
        fit, drift = next(trial for trial in trials if trial[0] > best - 0.01)
        # Noise lowers the fit too, but only a turned bundle can be found in part.
        turned = abs(drift.twist) * np.ptp(self._cores.real) > self._pitch
        if fit < (_LEAST_FIT_IF_TURNED if turned else _LEAST_FIT):
            raise InputError(
                "the bundle does not fit the cores in this frame: it is another probe's, or the "
                "probe has been turned or plugged in again. Calibrate with a new flat field, or "
                "with this recording."
            )
        self._usual_fit = self._survey(raw, self._probes, drift)[0]
        return drift

    def _checked(self, spots: Array, strength: Array, drift: Drift) -> tuple[float, Drift]:
        """Refine a drift on the cores that are well lit, and say how well the worst part fits."""
        light = _at(strength, self._cores + drift.at(self._cores))
        probes = _some(self._cores[light >= _WELL_LIT * np.percentile(light, 99)])
        drift = self._settle(spots, probes, drift)
        parts = _ninths(probes) if len(probes) > _N_PROBES // 2 else [probes]
        return min(self._survey(spots, part, drift)[0] for part in parts), drift

    def _brightest_place(self, strength: Array) -> complex:
        """The middle of the patch with the most well-lit cores."""
        lit = strength > _WELL_LIT * np.percentile(_at(strength, self._probes), 99)
        side = round(2 * _PATCH * self._pitch)
        around = cv2.blur(lit.astype(np.float32), (side, side), borderType=cv2.BORDER_CONSTANT)
        return complex(self._probes[_at(around, self._probes).argmax()])

    def _outwards(self, spots: Array, distances: Array, drift: Drift) -> Drift:
        """Refine a drift on ever wider circles of cores, so that a turn is caught while small."""
        for radius in _PATCH * 1.6 ** np.arange(-1, 5):
            drift = self._settle(spots, _some(self._cores[distances <= radius]), drift)
        return drift

    def _settle(self, image: Array, probes: Array, drift: Drift) -> Drift:
        for _ in range(_MOST_STEPS):
            _, step = self._survey(image, probes, drift)
            if not any(step):
                break
            drift = Drift(drift.shift + step.shift, drift.twist + step.twist)
        return drift

    def _survey(self, image: Array, probes: Array, drift: Drift) -> tuple[float, Drift]:
        """Say how well these cores sit on bright spots, from -1 to 1, and which way is uphill."""
        radius = _RING_RADIUS * self._pitch
        places = _ring_places(probes, drift.shift, drift.twist, radius)
        rings = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        fit, shift, twist = _fit_rings(rings.astype(np.float32, copy=False), probes)
        return fit, Drift(_GAIN * radius * shift, _GAIN * radius * twist)


@fast_kernel
def _ring_places(probes: Array, shift: complex, twist: complex, radius: float) -> Array:
    """The x and y of each core where the drift puts it, and of six points around it."""
    places = np.empty((len(probes), len(_RING), 2), np.float32)
    for core in range(len(probes)):
        for point in range(len(_RING)):
            place = probes[core] * (1 + twist) + shift + radius * _RING[point]
            places[core, point, 0], places[core, point, 1] = place.real, place.imag
    return places


@fast_kernel
def _fit_rings(rings: Array, probes: Array) -> tuple[float, complex, complex]:
    """The mean pointedness of the rings' middles, and the least-squares drift up their slopes."""
    n = len(probes)
    peaks, slopes, contrasts = np.zeros(n), np.zeros(n, np.complex128), np.full(n, 1e-30)
    for core in range(n):
        peak, slope = float(rings[core, 0]), 0j
        for point in range(1, len(_RING)):
            peak -= rings[core, point] / 6
            slope += rings[core, point] / 6 * _RING[point]
        contrast = np.sqrt(peak**2 + 4 * (slope.real**2 + slope.imag**2))
        if 1e-12 < contrast < np.inf:
            peaks[core], slopes[core] = peak / contrast, slope * (1 / contrast)
            contrasts[core] = contrast
    # Unlit cores show only noise, and a hot pixel must not outweigh the lit ones.
    weights = np.minimum(contrasts, 5 * contrasts.mean()) ** 2
    weights /= weights.sum()
    middle = (weights * probes).sum()
    arms = probes - middle
    inertia = (weights * (arms.real**2 + arms.imag**2)).sum() + 1e-30
    twist = _sum_beyond_chance(weights * slopes * np.conj(arms)) / inertia
    return (weights * peaks).sum(), _sum_beyond_chance(weights * slopes) - twist * middle, twist


@fast_kernel
def _sum_beyond_chance(terms: Array) -> complex:
    total, power = 0j, 0.0
    for term in terms:
        total += term
        power += term.real**2 + term.imag**2
    return total if abs(total) > _SIGNIFICANT * np.sqrt(power) else 0j


def _ninths(points: Array) -> list[Array]:
    """Nine groups of neighbouring points, of equal size."""
    columns = np.array_split(points[points.real.argsort()], 3)
    return [part for each in columns for part in np.array_split(each[each.imag.argsort()], 3)]


def _some(cores: Array) -> Array:
    """At most `_N_PROBES` of the cores, from all over."""
    return np.random.default_rng(0).permutation(cores)[:_N_PROBES]


def _whole(points: Array) -> Array:
    """The nearest pixels, as a row of x and a row of y."""
    return np.rint([points.real, points.imag]).astype(np.intp)


def _at(image: Array, points: Array) -> Array:
    columns, rows = _whole(points)
    return np.asarray(image.take(np.ravel_multi_index((rows, columns), image.shape, mode="clip")))


def _spots(raw: Array, pitch: float) -> tuple[Array, Array]:
    """The pattern of cores without the scene's shading or pixel noise, and its local strength."""
    image = np.nan_to_num(raw.astype(np.float32), posinf=0, neginf=0)
    near, far = (cv2.GaussianBlur(image, (0, 0), share * pitch) for share in (0.18, 0.35))
    spots = near - far
    return spots, cv2.blur(np.abs(spots), (round(3 * pitch),) * 2)


def _best_shift(spots: Array, cores: Array, pitch: float) -> complex:
    """The shift, in whole pixels and within reach, that puts the cores on the most light."""
    reach = round(_REACH * pitch)
    pixels = _whole(cores)
    corner = pixels.min(axis=1, keepdims=True)
    width, height = np.ptp(pixels, axis=1) + 1
    layout = np.zeros((height, width), np.float32)
    layout[tuple(pixels - corner)[::-1]] = 1
    placing = np.hstack([np.eye(2), reach - corner])
    around = cv2.warpAffine(spots, placing, (width + 2 * reach, height + 2 * reach))
    steps = np.arange(-reach, reach + 1)
    shifts = steps + 1j * steps[:, None]
    # A perfect lattice fits equally well at many shifts, and the shortest is the likeliest.
    scores = cv2.matchTemplate(around, layout, cv2.TM_CCORR) * (1 - 0.2 * np.abs(shifts) / reach)
    return complex(shifts.flat[scores.argmax()])
