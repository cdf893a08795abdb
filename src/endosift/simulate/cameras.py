"""Core signals to pixels: a clinical system's display, or a camera that shows the cores."""

import cv2
import numpy as np

from endosift._types import Array
from endosift.simulate.optics import Optics
from endosift.simulate.settings import NO_SIGNALS, Simulation

_FULL_SCALE = 4095
_DARK_LEVEL = 60
_READ_NOISE = 4


class Display:
    """A clinical export: an 8-bit disc, stretched frame by frame, with marks in the corners."""

    def __init__(self, settings: Simulation, rng: np.random.Generator) -> None:
        pitch = max(settings.size / rng.uniform(110, 190), 1.3)
        self.optics = Optics(settings.size, pitch, False, rng)
        self._rng = rng
        inside = np.flatnonzero(self.optics.disc)
        self._sample = inside[:: len(inside) // 4000 + 1]
        self._overlay = _overlay(settings.size) * ~self.optics.disc * np.uint8(settings.overlay)
        self._offset = float(np.clip(rng.uniform(0.3, 1.6), 0, 1))
        self._gamma = rng.uniform(0.75, 1.2)
        self._tail = rng.uniform(0.003, 0.015)

    def expose(self, signal: Array, kind: str) -> Array:
        """Draw one frame."""
        image = self.optics.interpolate(signal)
        if kind == "white":
            image = self._rng.standard_normal(image.shape, np.float32)
        # The automatic contrast gives up on a frame with no light or too much.
        if kind not in ("dark", "saturated"):
            sample = image.ravel()[self._sample]
            tail = int(self._tail * len(sample))
            low, high = np.sort(sample)[[tail, -1 - tail]].tolist()
            low *= 1 if kind in NO_SIGNALS else self._offset
            image = np.clip((image - low) / max(high - low, 1e-6), 0, 1) ** self._gamma
        pixels = cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)
        return np.asarray(pixels * self.optics.disc + self._overlay)


class RawCamera:
    """A 12-bit camera on which each core is a spot with a gain of its own."""

    def __init__(self, settings: Simulation, rng: np.random.Generator) -> None:
        shared = np.random.default_rng([settings.seed, 0])
        self.optics = Optics(settings.size, settings.pitch, True, shared)
        self._rng = rng
        light = 1 - 0.9 * np.abs(self.optics.cores - complex(*shared.normal(0, 0.06, 2))) ** 2
        self._gain = light * shared.normal(1, 0.08, len(light)).clip(0.7, 1.3)
        self._slide = settings.bundle_drift / max(settings.n_frames - 1, 1) * np.array([0.8, -0.6])

    def expose(self, signal: Array, kind: str) -> Array:
        """Draw one frame, and let the bundle drift on."""
        # Too much light fills the camera's wells across most of each spot.
        light = self._gain * np.maximum(signal, 0) * (6 if kind == "saturated" else 1)
        pixels = self._read(light, _READ_NOISE)
        if self._slide.any():
            self.optics.slide(self._slide)
        return pixels

    def flat_field(self) -> Array:
        """The mean of many frames of even light."""
        return self._read(0.6 * self._gain, _READ_NOISE / 2)

    def dark_frame(self) -> Array:
        """The mean of many frames with no light."""
        return self._read(0 * self._gain, _READ_NOISE / 4)

    def _read(self, light: Array, noise: float) -> Array:
        counts = self.optics.spots(light) * _FULL_SCALE + _DARK_LEVEL
        counts += noise * self._rng.standard_normal(counts.shape, np.float32)
        return np.asarray(np.rint(counts).clip(0, _FULL_SCALE).astype(np.uint16))


def _overlay(size: int) -> Array:
    """A made-up logo and a scale bar, drawn large and shrunk to the frame."""
    marks = np.zeros((1000, 1000), np.uint8)
    cv2.putText(marks, "SimScope", (16, 48), cv2.FONT_HERSHEY_SIMPLEX, 0.95, 255, 2)
    cv2.rectangle(marks, (896, 930), (979, 935), 255, -1)
    cv2.putText(marks, "20 um", (896, 972), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    return cv2.resize(marks, (size, size), interpolation=cv2.INTER_AREA)
