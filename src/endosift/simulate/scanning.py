"""Where the probe is as it scans each row. Lengths are in diameters of the field."""

import cv2
import numpy as np

from endosift._types import Array
from endosift.simulate.textures import CANVAS, FIELD

_ROWS = np.linspace(-0.5, 0.5, 1025)
_ROAM = (CANVAS / FIELD - 1.2) / 2
_SPEEDS = {"still": (0.0, 0.0), "drift": (0.05, 0.7), "fast": (1.2, 3.0)}  # A second.
_FASTEST_STEP = 0.33
_CLEAN_STRAIN = 0.22
_STRAIN_CHANGE = 0.08
_WAVES = 4
_FOLD = 256  # OpenCV limits each side of a map to 32,767 entries, so the cores fill rows of this.


class Scanner:
    """A hand-held probe that draws one row after another.

    Points are complex numbers, x + iy. Any movement during a scan moves later rows against
    earlier ones, so clean movement shears a frame a little and a jerk deforms it.
    """

    def __init__(self, cores: Array, fps: float, rng: np.random.Generator) -> None:
        self._n_cores = len(cores)
        self._cores = cores = np.pad(cores, (0, -len(cores) % _FOLD)).astype(np.complex64)
        self._row = np.rint((cores.imag + 0.5) * (len(_ROWS) - 1)).astype(np.intp)
        self._fps = fps
        self._rng = rng
        self._zoom = rng.uniform(0.85, 1.15)
        self._oblique = 0.25 * rng.random() ** 1.5 * self._direction()
        self._duty = rng.uniform(0.4, 1)
        self._softness = rng.uniform(0.1, 1)
        waves = rng.uniform(3, 7, (_WAVES, 1)) * np.exp(2j * np.pi * rng.random((_WAVES, 1)))
        phases = (cores * waves.conj()).real + rng.uniform(0, 2 * np.pi, (_WAVES, 1))
        self._modes = np.sin(phases).astype(np.complex64)
        self._bend = np.zeros(_WAVES, complex)
        self._kind = ""
        self._velocity = self._strain = 0j
        self._depth = rng.uniform(0, 2 * np.pi)
        self._land()

    def scan(self, scene: Array, quality: str, kind: str) -> Array:
        """Move on by one frame, and return the brightness of the scene under each core."""
        if kind in ("jump", "apart") or (quality == "noise" and self._rng.random() < 0.3):
            self._land()
        jerks = quality == "motion" and kind not in ("smear", "press")
        path = self._jerk(kind) if jerks else self._glide(kind)
        self._kind = kind
        if kind != "still":
            self._yield(4.0 if quality == "motion" else 1.0)
        moved = self._cores + (path - path.mean()).astype(np.complex64)[self._row]
        bend = self._bend + self._dent() if kind == "press" else self._bend
        moved += bend.astype(np.complex64) @ self._modes
        values = self._smear(scene, moved) if kind == "smear" else self._sample(scene, moved)
        if jerks:
            self._move((path[-1] - path[0]) / 2)
        if kind == "jump":
            self._land()
        return values

    def _direction(self) -> complex:
        return complex(np.exp(2j * np.pi * self._rng.random()))

    def _land(self) -> None:
        """Touch down somewhere else, at another angle."""
        self._position = complex(*self._rng.uniform(-_ROAM, _ROAM, 2))
        self._turn = self._direction()

    def _move(self, step: complex) -> None:
        target = self._position + step * self._turn
        x, y = target.real, target.imag
        if max(abs(x), abs(y)) > _ROAM:
            self._velocity = -abs(self._velocity) * target / abs(target) / self._turn
        self._position = complex(*np.clip((x, y), -_ROAM - 0.2, _ROAM + 0.2))

    def _glide(self, kind: str) -> Array:
        """The path of clean movement, at a nearly steady velocity."""
        if kind != self._kind:
            speed = self._rng.uniform(*_SPEEDS.get(kind, _SPEEDS["drift"]))
            self._velocity = min(speed / self._fps, _FASTEST_STEP) * self._direction()
        self._velocity *= np.exp(1j * self._rng.normal(0, 0.8 / np.sqrt(self._fps)))
        step = self._velocity * self._rng.uniform(0.7, 1.1)
        self._move(step)
        strain = min(self._duty, _CLEAN_STRAIN / (abs(step) + 1e-9)) * step
        # A hand has inertia, so the shear of one frame is close to that of the last.
        change = strain - self._strain
        self._strain += change * min(1, _STRAIN_CHANGE / (abs(change) + 1e-9))
        return np.asarray(self._strain * (_ROWS + self._rng.normal(0, 0.3) * _ROWS**2))

    def _dent(self) -> Array:
        """A push that kneads the tissue in all directions for one frame."""
        phases = np.exp(2j * np.pi * self._rng.random(_WAVES))
        return np.asarray(self._rng.uniform(0.04, 0.08) * phases)

    def _jerk(self, kind: str) -> Array:
        """The path of a movement that deforms a band of rows, or all of them."""
        rng = self._rng
        sign = rng.choice((-1, 1))
        if kind == "jump":
            centre, height = rng.uniform(-0.25, 0.25), 0.06
            peak = rng.uniform(3, 8) * self._direction()
        else:
            centre, height = rng.uniform(-0.25, 0.25), rng.uniform(0.2, 0.7)
            peak = {
                "shear": complex(sign * rng.uniform(0.9, 3.0), rng.uniform(-0.5, 0.4)),
                "stretch": complex(rng.normal(0, 0.35), -rng.uniform(0.65, 1.15)),
                "squeeze": complex(rng.normal(0, 0.7), rng.uniform(1.3, 3.5)),
                "shake": sign * complex(rng.uniform(1.3, 2.8), rng.normal(0, 0.5)),
            }[kind]
        velocity = peak * np.exp(-(((_ROWS - centre) / height) ** 4))
        if kind == "shake":
            velocity = peak * np.sin(2 * np.pi * (rng.uniform(0.7, 2.5) * _ROWS + rng.random()))
        path = np.cumsum(velocity) / len(_ROWS)
        self._move((path[-1] - path[0]) / 2)
        return path

    def _yield(self, force: float) -> None:
        """Soft tissue bends and twists under the probe, and other layers come into focus."""
        rng = self._rng
        pace = force * self._softness * np.sqrt(12 / self._fps)
        self._bend = 0.9 * self._bend + 0.003 * pace * (rng.normal(size=(_WAVES, 2)) @ (1, 1j))
        self._turn *= np.exp(1j * rng.normal(0, 0.015 * pace))
        self._depth += rng.normal(0, 0.35 * pace)

    def _smear(self, scene: Array, points: Array) -> Array:
        """A camera that exposes all cores at once blurs along the movement instead."""
        step = self._rng.uniform(0.1, 0.3) * self._direction()
        self._move(step)
        shares = np.linspace(-0.5, 0.5, 16).tolist()
        return np.asarray(np.mean([self._sample(scene, points + s * step) for s in shares], axis=0))

    def _sample(self, scene: Array, points: Array) -> Array:
        points = (points + self._oblique * points.conj()) * complex(FIELD * self._zoom * self._turn)
        points += FIELD * self._position + CANVAS * (0.5 + 0.5j)
        places = points.view(np.float32).reshape(-1, _FOLD, 2)
        layers = cv2.remap(scene, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)
        near, deep = layers.reshape(-1, 2)[: self._n_cores].T
        share = float(0.17 * (1 + np.sin(self._depth)))
        return np.asarray((1 - share) * near + share * deep)
