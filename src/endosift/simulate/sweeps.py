"""A probe that sweeps over one scene along a known path, to test mosaics against the truth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.field import disc_mask
from endosift.simulate.scenes import paint_scene
from endosift.simulate.textures import CANVAS, FIELD, blur, clouds, look_up, pixel_grid

PATHS = ("eight", "spiral", "wander", "pauses")

_MARGIN = 1.25  # Fields, for the field itself and its distortion.
_WAVES = 4


@dataclass(frozen=True)
class Sweep:
    """A simulated sweep: the scene, the probe's path, and what spoils the frames.

    Parameters
    ----------
    scene : (height, width) float32 array
        The true tissue, at the frames' scale and with a mean of about 1.
    path : (n,) complex array
        The true centre of each frame in `scene`, as x + iy.
    size : int
        The side of a frame, in pixels.
    disc : bool
        Whether the field is a disc, or else the whole frame.
    scan : float
        The share of the time between frames that scanning the rows takes. A camera has 0.
    drag : float
        How far the rim pulls the tissue along, as a share of the last few frames' mean step.
    bend : float
        The deviation, in fields, of a smooth random deformation that changes with time.
    twist : float
        The deviation of the probe's rotation between frames, in radians.
    gain, grain, vignetting, pattern : float
        The deviation of the frames' gain, and of each pixel's noise; the loss of light at the rim;
        and the deviation of the pattern that is fixed to the probe. All are shares of the signal.
    seed : int

    Examples
    --------
    >>> sweep = Sweep.over("crypts", "eight", n_frames=40, size=128)
    >>> next(sweep.frames()).shape, sweep.path.shape
    ((128, 128), (40,))
    """

    scene: Array
    path: Array
    size: int = 300
    disc: bool = True
    scan: float = 0.8
    drag: float = 0.25
    bend: float = 0.003
    twist: float = 0.002
    gain: float = 0.15
    grain: float = 0.08
    vignetting: float = 0.3
    pattern: float = 0.03
    seed: int = 0

    @classmethod
    def over(
        cls,
        tissue: str | Sequence[str],
        path: str,
        *,
        n_frames: int = 150,
        size: int = 300,
        reach: float = 0.85,
        seed: int = 0,
    ) -> "Sweep":
        """A sweep along one of `PATHS`, over a simulated tissue or several side by side.

        The path goes up to `reach` fields from the middle of the scene, along each axis.
        """
        rng, tissues = (
            np.random.default_rng([seed, 3]),
            [tissue] if isinstance(tissue, str) else tissue,
        )
        count = math.ceil((2 * reach + _MARGIN) * FIELD / CANVAS)
        scene = np.block(
            [[_side_by_side(tissues, rng) for _ in range(count)] for _ in range(count)]
        )
        side = round(len(scene) * size / FIELD)
        how = cv2.INTER_CUBIC if size > FIELD else cv2.INTER_AREA
        centres = side * (0.5 + 0.5j) + size * reach * _path(path, n_frames, rng)
        return cls(cv2.resize(scene, (side, side), interpolation=how), centres, size, seed=seed)

    @property
    def points(self) -> Array:
        """Each pixel of a frame as x + iy, from the frame's centre."""
        steps = np.arange(self.size, dtype=np.float32) - (self.size - 1) / 2
        return np.asarray(steps + 1j * steps[:, None], np.complex64)

    def frames(self) -> Iterator[Array]:
        """Yield each frame as uint8."""
        rng = np.random.default_rng([self.seed, 4])
        points, middle = self.points, (self.size - 1) / 2
        light = 1 - self.vignetting * np.abs(points / middle - complex(*rng.normal(0, 0.1, 2))) ** 2
        light *= 1 + self.pattern * (clouds(rng, 2, self.size) + clouds(rng, 20, self.size)) / 1.4
        light *= 170 / np.percentile(self.scene[::4, ::4], 99.5)
        inside = disc_mask(points.shape, middle, middle, middle - 1) | (not self.disc)
        level = 0.0
        for values in self._readings(points):
            level = 0.8 * level + 0.6 * self.gain * rng.normal()
            grain = 2.4 * blur(rng.standard_normal(points.shape, np.float32), 0.7)
            values += self.grain * np.sqrt(np.maximum(values, 0)) * grain
            yield np.rint(values * light * np.exp(level)).clip(0, 255).astype(np.uint8) * inside

    def under(self, cores: Array) -> Iterator[Array]:
        """Yield for each frame the brightness under cores, given as x + iy in diameters."""
        # OpenCV limits each side of a map to 32,767 entries.
        folded = np.resize(cores * self.size, (len(cores) // 256 + 1, 256))
        return (values.ravel()[: len(cores)] for values in self._readings(folded))

    def _readings(self, points: Array) -> Iterator[Array]:
        """Yield for each frame the brightness of the scene under a 2-D array of its `points`."""
        rng = np.random.default_rng([self.seed, 5])
        points = points.astype(np.complex64)
        waves = rng.uniform(3, 9, _WAVES) * np.exp(2j * np.pi * rng.random(_WAVES)) / self.size
        phases = (points[..., None] * waves.conj()).real + rng.uniform(0, 7, _WAVES)
        modes = np.sin(phases).astype(np.complex64)
        rim = np.abs(2 * points / self.size) ** 3
        delay = self.scan * points.imag / self.size
        velocity = _gradient(self.path)
        bend, pull, turn = np.zeros(_WAVES, complex), 0j, 1 + 0j
        for centre, speed, change in zip(self.path, velocity, _gradient(velocity), strict=True):
            bend = 0.95 * bend + 0.22 * self.bend * (rng.normal(size=(_WAVES, 2)) @ (1, 1j))
            pull += 0.5 * (complex(speed) - pull)
            moved = points * turn + modes @ (self.size * bend).astype(np.complex64)
            moved += complex(centre) + delay * (complex(speed) + delay * complex(change) / 2)
            moved -= self.drag * pull * rim
            yield look_up(self.scene, moved.real, moved.imag)
            turn *= complex(np.exp(1j * rng.normal(0, self.twist)))


def _gradient(values: Array) -> Array:
    return np.asarray(np.gradient(values) if len(values) > 1 else 0 * values)


def _side_by_side(tissues: Sequence[str], rng: np.random.Generator) -> Array:
    """Each tissue fills a sector of the scene, with winding borders."""
    scenes = [paint_scene(tissue, rng)[..., 0] for tissue in tissues]
    if len(scenes) == 1:
        return scenes[0]
    x, y = (steps - CANVAS / 2 + 25 * clouds(rng, 150) for steps in pixel_grid())
    sectors = (np.arctan2(y, x) / (2 * np.pi) % 1 * len(scenes)).astype(int) % len(scenes)
    return np.asarray(sum(scene * blur(sectors == n, 6) for n, scene in enumerate(scenes)))


def _path(kind: str, n_frames: int, rng: np.random.Generator) -> Array:
    """Points within 1 of the origin along each axis."""
    if kind not in PATHS:
        raise InputError(f"the path is {kind}. Choose from {', '.join(PATHS)}.")
    time = np.linspace(0, 1, n_frames)
    if kind == "pauses":
        pace = np.clip(np.sin(2 * np.pi * (3 * time + rng.random())) + 0.4, 0, 0.7)
        time = np.cumsum(pace) / pace.sum()
    if kind == "spiral":
        points = (0.25 + 0.75 * time) * np.exp(4j * np.pi * time)
    elif kind == "wander":
        turns = np.array([-3, -2, -1, 1, 2, 3, 7])
        sizes = (rng.normal(size=(len(turns), 2)) @ (1, 1j)) / np.abs(turns)
        points = np.exp(1.6j * np.pi * time[:, None] * turns) @ sizes
    else:
        points = np.sin(2 * np.pi * time) + 0.6j * np.sin(4 * np.pi * time)
    points = points * np.exp(2j * np.pi * rng.random())
    return np.asarray(points / np.abs(points.view(float)).max())
