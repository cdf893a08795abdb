"""An irregular fibre bundle, and how its cores become pixels."""

import numpy as np

from endosift._types import Array
from endosift.simulate.textures import blur

_PATCH_AREA = 500


class Optics:
    """The cores of one bundle, laid on a square frame.

    Attributes
    ----------
    cores
        Each core's place as x + iy, in diameters from the centre of the disc.
    centres
        The same as (n, 2) of x, y in pixels, where the centre of the first pixel is 0, 0.
    spread
        The deviation of a core's Gaussian spot, in pixels.
    """

    def __init__(self, size: int, pitch: float, raw: bool, rng: np.random.Generator) -> None:
        self.size = size
        self.pitch = pitch
        diameter = size * rng.uniform(0.96, 0.99) - (3 * pitch if raw else 2)
        centre = (size - 1) / 2 + rng.uniform(-0.004, 0.004, 2) * size
        across = diameter / pitch
        points = _packed(across, rng) if raw else _lattice(across, 0.13, rng)
        self.cores = points[np.abs(points) <= across / 2] / across
        self.centres = np.stack([self.cores.real, self.cores.imag], axis=1) * diameter + centre
        y, x = np.ogrid[:size, :size]
        self.disc = np.hypot(x - centre[0], y - centre[1]) <= diameter / 2
        self._pixels, self._weights = _corners(self.centres, size)
        self.spread = pitch * (0.21 if raw else 0.33 + 0.55 * rng.random() ** 2.5)
        coverage = self.spots(np.ones(len(self.cores), np.float32))
        self._normaliser = self.disc / np.maximum(coverage, np.float32(1e-6))

    def slide(self, step: Array) -> None:
        """Move the bundle's image on the sensor by (x, y) pixels."""
        self.centres = self.centres + step
        self._pixels, self._weights = _corners(self.centres, self.size)

    def spots(self, values: Array) -> Array:
        """Draw each core as a Gaussian spot whose peak is about its value."""
        image = np.zeros(self.size**2, np.float32)
        np.add.at(image, self._pixels, (self._weights * values.astype(np.float32)).ravel())
        area = 2 * np.pi * (self.spread**2 + 1 / 6)
        return blur(image.reshape(self.size, self.size), self.spread) * float(area)

    def interpolate(self, values: Array) -> Array:
        """Fill the disc smoothly between the cores, as a clinical system does."""
        return np.asarray(self.spots(values) * self._normaliser)


def _lattice(across: float, jitter: float, rng: np.random.Generator) -> Array:
    """A jittered hexagonal lattice of unit pitch, a little wider than the bundle."""
    half = int(0.6 * across) + 4
    row, column = np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1)
    points = (column + row % 2 / 2 + 0.75**0.5 * 1j * row) * np.exp(2j * np.pi * rng.random())
    points = points[np.abs(points) < across / 2 + 2]
    return np.asarray(points + rng.normal(0, jitter, (len(points), 2)) @ (1, 1j))


def _packed(across: float, rng: np.random.Generator) -> Array:
    """Cores as drawn glass packs them: hexagonal patches, with 5 or 7 neighbours at the seams."""
    from scipy.spatial import KDTree

    patches = KDTree(rng.uniform(-0.5, 0.5, (int(across**2 / _PATCH_AREA) + 2, 2)) * across)
    lattices = [_lattice(across, 0.05, rng).view(float).reshape(-1, 2) for _ in range(5)]
    points = np.concatenate(
        [xy[patches.query(xy)[1] % len(lattices) == n] for n, xy in enumerate(lattices)]
    )
    for _ in range(4):
        first, second = KDTree(points).query_pairs(1.6, output_type="ndarray").T
        for _ in range(12):
            _push_apart(points.view(complex)[:, 0], first, second)
    points += rng.normal(0, 0.025, points.shape)
    return np.asarray(points @ (1, 1j))


def _push_apart(points: Array, first: Array, second: Array) -> None:
    gap = points[first] - points[second]
    push = 0.3 * gap * np.maximum(1 / np.abs(gap) - 1, 0)
    np.add.at(points, first, push)
    np.add.at(points, second, -push)


def _corners(centres: Array, size: int) -> tuple[Array, Array]:
    """The four pixels round each centre, flattened, and their bilinear weights as (4, n)."""
    (left, top), (right, down) = np.divmod(centres.clip(0, size - 1.001).T, 1)
    first = (top * size + left).astype(np.intp)
    pixels = np.concatenate([first, first + 1, first + size, first + size + 1])
    weights = [(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down]
    return pixels, np.stack(weights).astype(np.float32)
