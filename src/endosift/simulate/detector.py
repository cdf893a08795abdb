"""What each core reports, with tissue in front of it or without."""

import numpy as np

from endosift._types import Array
from endosift.simulate.optics import Optics
from endosift.simulate.textures import blur, clouds, step

_MAP = 64


class Detector:
    """The signal of each core in one patient's recording, where full scale is 1."""

    def __init__(self, optics: Optics, rng: np.random.Generator, grain: float = 0.0) -> None:
        self._rng, self._grain = rng, grain
        self._cores = cores = optics.cores
        self._line = ((cores.imag + 0.5) * optics.size / optics.pitch * 1.5).astype(np.intp)
        self._speckle = self._normal()
        column, row = ((np.stack([cores.real, cores.imag]) + 0.5) * (_MAP - 1)).astype(np.intp)
        self._cell = row * _MAP + column
        self._blotches = clouds(rng, rng.uniform(8, 40), _MAP)[row, column]
        vignette = 1 - rng.uniform(0, 1.4) * np.abs(cores - complex(*rng.normal(0, 0.08, 2))) ** 2
        residue = rng.uniform(0, 0.04) * self._speckle + rng.uniform(0, 0.04) * self._blotches
        self._pattern = (vignette * (1 + residue) * self._dirt()).astype(np.float32)
        self._shot = float(np.exp(rng.uniform(np.log(0.02), np.log(0.14))))
        # Wider spots average more cores, which weakens their grain against any glow.
        self._glow = min(0.4 * optics.pitch / optics.spread, 1)
        self._level = rng.uniform(0.08, 0.22)

    def tissue(self, brightness: Array) -> Array:
        """Tissue through the probe's fixed pattern, with shot noise."""
        light = np.maximum(brightness * self._pattern, 0)
        noisy = light + self._shot * np.sqrt(light + 0.1) * self._normal()
        if deviation := self._grain * float(brightness.std()):
            # The detector's offset keeps its noise above zero, and its gain keeps the level.
            noisy = (noisy + deviation * (3 + self._normal())) / (1 + 3 * deviation)
        return np.asarray(noisy * (self._level * self._rng.uniform(0.95, 1.05)))

    def noise(self, kind: str, brightness: Array) -> Array:
        """A frame with no usable signal."""
        rng = self._rng
        if kind == "defocus":
            return self.tissue(self._defocused(brightness, rng.uniform(0.035, 0.07)))
        if kind == "bubble":
            return self.tissue(self._under_bubble(brightness))
        if kind == "dark":
            level = rng.uniform(0.002, 0.02)
            return np.asarray(level * (self._pattern + rng.uniform(0.4, 1) * self._normal()))
        if kind == "saturated":
            speckle = self._speckle + rng.uniform(0, 0.5) * (self._blotches + self._normal())
            speckle += rng.uniform(-0.2, 1.2) + rng.random() ** 3 * 2 * brightness
            return np.asarray(1 + rng.uniform(0.03, 0.35) * speckle)
        if kind == "sparks":
            return 0.03 * rng.poisson(rng.uniform(0.05, 1.5), len(self._cores)).astype(np.float32)
        # Out of contact, a trace of the probe's own glow and of distant tissue remains.
        glow = rng.uniform(0, 1) ** 2 * (4 * self._pattern + 0.15 * np.minimum(brightness, 3))
        grain = self._normal() + rng.uniform(0, 0.7) * self._speckle + self._glow * glow
        if kind == "lines":
            grain += self._broken_lines()
        if kind == "hum":
            wave = complex(rng.normal(0, 15), rng.uniform(60, 250))
            grain += rng.uniform(0.4, 1.2) * np.sin((self._cores * wave.conjugate()).real)
        return np.asarray(0.03 + 0.005 * grain)

    def _defocused(self, brightness: Array, sigma: float) -> Array:
        """Blur the scene by `sigma` diameters. The probe's dirt and its grain stay sharp."""
        sums, counts = (
            blur(np.bincount(self._cell, weights, _MAP**2).reshape(_MAP, _MAP), sigma * _MAP)
            for weights in (brightness, None)
        )
        return np.asarray(sums.take(self._cell) / counts.take(self._cell))

    def _under_bubble(self, brightness: Array) -> Array:
        """A bubble over most of the field: a dim haze, inside a bright or a dark rim."""
        rng = self._rng
        radius = rng.uniform(0.39, 0.52)
        centre = rng.uniform(0, 0.12 + radius - 0.39) * np.exp(2j * np.pi * rng.random())
        offset = (self._cores - centre) * np.exp(2j * np.pi * rng.random())
        beyond = np.abs(offset + rng.uniform(0, 0.04) * offset.conj()) - radius
        haze = rng.uniform(0.03, 0.6) * self._defocused(brightness, rng.uniform(0.08, 0.2))
        rim = np.exp(-((beyond / rng.uniform(0.008, 0.025)) ** 2))
        seen = haze + (brightness - haze) * step(beyond, rng.uniform(0.003, 0.012))
        return np.asarray(seen + rim * (rng.uniform(0, 2.5) * brightness.mean() - seen))

    def _normal(self) -> Array:
        return self._rng.standard_normal(len(self._cores), np.float32)

    def _dirt(self) -> Array:
        """The transmission of each core, under up to three specks or scratches."""
        rng = self._rng
        clear = np.ones(len(self._cores))
        for _ in range(rng.integers(0, 4)):
            offset = self._cores - complex(*rng.uniform(-0.4, 0.4, 2))
            offset *= np.exp(2j * np.pi * rng.random())
            length, width = rng.uniform(0.01, 0.14), rng.uniform(0.006, 0.018)
            shade = np.exp(-((offset.real / length) ** 2) - (offset.imag / width) ** 2)
            clear *= 1 - shade * np.clip(rng.uniform(0.3, 0.8) + 0.2 * self._speckle, 0, 1)
        return clear

    def _broken_lines(self) -> Array:
        """Offsets that last for part of a scan line."""
        rng = self._rng
        n_lines, n_pieces = self._line.max() + 1, int(rng.integers(2, 12))
        offsets = rng.normal(0, rng.uniform(1, 4), (n_lines, n_pieces + 1))
        offsets *= rng.random(offsets.shape) < rng.uniform(0.05, 0.6)
        piece = (self._cores.real + 0.5) * n_pieces + rng.random(n_lines)[self._line]
        return np.asarray(offsets[self._line, np.minimum(piece.astype(np.intp), n_pieces)])
