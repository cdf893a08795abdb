"""Sub-pixel registration of two frames. Points are complex numbers, x + iy."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from endosift._jit import fast_kernel, kernel
from endosift._types import Array

_MOST_STEPS = 12
_SETTLED = 0.12  # Pixels. The error that is left after such a step is several times smaller.
_USUAL_STRAIN = 0.06
_PIXELS_A_BLOB = 12.0
_CHUNK = 512


class Affine(NamedTuple):
    """The map from z to ``shift + turn * z + strain * conj(z)``.

    `turn` rotates and magnifies; `strain` stretches one axis and squeezes the other.

    Examples
    --------
    >>> move = Affine(shift=10, turn=1j)
    >>> move(2), move.inverse()(10 + 2j)
    ((10+2j), (2+0j))
    """

    shift: complex = 0j
    turn: complex = 1 + 0j
    strain: complex = 0j

    def __call__(self, point: complex) -> complex:
        return self.shift + self.turn * point + self.strain * point.conjugate()

    def apply(self, points: Array) -> Array:
        """Map a whole array of points."""
        return self.shift + self.turn * points + self.strain * points.conj()

    def after(self, first: "Affine") -> "Affine":
        """The map that applies `first`, and then this one."""
        return Affine(
            self(first.shift),
            self.turn * first.turn + self.strain * first.strain.conjugate(),
            self.turn * first.strain + self.strain * first.turn.conjugate(),
        )

    def inverse(self) -> "Affine":
        """The map that undoes this one."""
        area = abs(self.turn) ** 2 - abs(self.strain) ** 2
        linear = Affine(0j, self.turn.conjugate() / area, -self.strain / area)
        return Affine(-linear(self.shift), linear.turn, linear.strain)

    def scaled(self, factor: float) -> "Affine":
        """The same map for pictures that are `factor` times as large."""
        return Affine(self.shift * factor, self.turn, self.strain)

    def matrix(self, centre: complex = 0j) -> Array:
        """The (2, 3) matrix of the same map for pixels, when points are measured from `centre`."""
        origin = centre + self(-centre)
        across, down = self.turn + self.strain, 1j * (self.turn - self.strain)
        return np.array(
            [(across.real, down.real, origin.real), (across.imag, down.imag, origin.imag)]
        )

    @property
    def deformation(self) -> float:
        """The largest relative change of any length."""
        return abs(abs(self.turn) - 1) + abs(self.strain)


class Alignment(NamedTuple):
    """Two images, laid over each other.

    Attributes
    ----------
    map
        From a point of the first image to the same tissue in the second.
    correlation
        Of the aligned images, where they overlap.
    n_pixels
        In the overlap.
    middle, spread
        The centre of the overlap in the first image, and its deviation along x and y.
    """

    map: Affine
    correlation: float
    n_pixels: float
    middle: complex
    spread: complex


def blanks(mask: Array, rim: int) -> Array:
    """What to add to an image so that `align` ignores all but the inside of its mask.

    That is NaN outside the mask and on its outermost `rim` pixels, and 0 elsewhere.
    """
    inside = cv2.erode(mask.astype(np.uint8), np.ones((3, 3)), iterations=rim, borderValue=0)
    return np.where(inside, np.float32(0), np.float32(np.nan))


def align(first: Array, second: Array, guess: Affine, centre: complex) -> Alignment:
    """Refine an affine map between two images to a fraction of a pixel.

    Parameters
    ----------
    first, second : (height, width) float32 arrays
        Band-passed, of equal contrast, and NaN where they show nothing.
    guess : Affine
        From `first` to `second`, right to within about half the width of their detail. Along any
        direction in which the images say nothing, such as a straight edge, it is kept.
    centre : complex
        The pixel from which points are measured, in both images.
    """
    matrix, moved = guess.matrix(centre), np.zeros(6)
    for _ in range(_MOST_STEPS):
        warped = warp(second, matrix, first.shape, np.nan)
        change, fit = _improve(_products(first, warped, centre), centre, matrix, moved)
        if change < _SETTLED:
            break
    (a, b, x), (c, d, y) = matrix.tolist()
    whole = Affine(complex(x, y), complex(a + d, c - b) / 2, complex(a - d, c + b) / 2)
    return Alignment(Affine(whole(centre) - centre, whole.turn, whole.strain), *fit)


def warp(image: Array, matrix: Array, shape: tuple[int, ...], outside: float = 0.0) -> Array:
    """An image of `shape`, each of whose pixels is the bilinear sample where `matrix` sends it."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, shape[::-1], None, flags, cv2.BORDER_CONSTANT, (outside,))


@fast_kernel
def _products(first: Array, second: Array, centre: complex) -> Array:
    """Sum over the overlap the products of these terms, two by two.

    0 to 5: the gradient along x times 1, x and y, and the same along y. 6 and 7: the images.
    8 to 10: 1, x and y. Only the sums that `_improve` reads are made.
    """
    width, fs, ss = first.shape[1], first.reshape(-1), second.reshape(-1)
    sums, terms = np.zeros((11, 11)), np.empty((11, _CHUNK), np.float32)
    both, wide, zero = (fs + ss) * np.float32(0.25), np.float32(width), np.float32(0)
    x0, y0 = np.float32(centre.real), np.float32(centre.imag)
    for start in range(width, len(fs) - width, _CHUNK):
        n = min(_CHUNK, len(fs) - width - start)
        f, s, left, right = fs[start:], ss[start:], both[start - 1 :], both[start + 1 :]
        above, below = both[start - width :], both[start + width :]
        for i in range(n):
            terms[0, i], terms[3, i] = right[i] - left[i], below[i] - above[i]
        for i in range(n):
            terms[6, i], terms[7, i] = f[i], s[i]
        for i in range(n):
            row = np.floor((np.float32(start + i) + np.float32(0.5)) / wide)
            x, y = np.float32(start + i) - row * wide - x0, row - y0
            gx, gy, a, b, one = terms[0, i], terms[3, i], terms[6, i], terms[7, i], np.float32(1)
            if np.isnan(gx + gy + a + b):
                gx = gy = a = b = one = zero
            terms[0, i], terms[1, i], terms[2, i] = gx, gx * x, gx * y
            terms[3, i], terms[4, i], terms[5, i] = gy, gy * x, gy * y
            terms[6, i], terms[7, i] = a, b
            terms[8, i], terms[9, i], terms[10, i] = one, one * x, one * y
        for j in range(11):
            for k in range(0 if j < 8 else 8, j + 1):
                total = zero
                for i in range(n):
                    total += terms[j, i] * terms[k, i]
                sums[j, k] += total
                sums[k, j] = sums[j, k]
    return sums


@kernel
def _improve(
    sums: Array, centre: complex, matrix: Array, moved: Array
) -> tuple[float, tuple[float, float, complex, complex]]:
    """Take one Gauss-Newton step. Returns its size in pixels, and then how the images fitted."""
    n = max(sums[8, 8], 1.0)
    step = _step(sums, moved, (sums[6, 6] + sums[7, 7] - 2 * sums[6, 7]) / n)
    for i in range(6):
        moved[i] += step[i]
    dx = step[0] - step[1] * centre.real - step[2] * centre.imag
    dy = step[3] - step[4] * centre.real - step[5] * centre.imag
    for row in matrix:
        a, b = row[0], row[1]
        row[0] += a * step[1] + b * step[4]
        row[1] += a * step[2] + b * step[5]
        row[2] += a * dx + b * dy
    x, y = sums[8, 9] / n, sums[8, 10] / n
    spread = complex(abs(sums[9, 9] / n - x * x) ** 0.5, abs(sums[10, 10] / n - y * y) ** 0.5)
    across, down = complex(step[1], step[4]), complex(step[2], step[5])
    change = abs(complex(step[0], step[3]) + across * x + down * y)
    change += abs(across) * spread.real + abs(down) * spread.imag
    correlation = sums[6, 7] / math.sqrt(sums[6, 6] * sums[7, 7] + 1e-12)
    return change, (correlation, sums[8, 8], complex(x, y), spread)


@kernel
def _step(sums: Array, moved: Array, misfit: float) -> Array:
    """Solve for the change of x and then of y, each as a multiple of 1, x and y."""
    system = sums[:6, :7].copy()
    for i in range(6):
        # Neighbouring differences are not independent, so the guess counts against whole blobs.
        stiffness = (_PIXELS_A_BLOB * abs(misfit) + 1e-3) / (_USUAL_STRAIN**2 if i % 3 else 25.0)
        system[i, i] += stiffness
        system[i, 6] -= sums[i, 7] + stiffness * moved[i]
    for pivot in range(6):
        for i in range(6):
            ratio = system[i, pivot] / system[pivot, pivot] if i != pivot else 0.0
            for j in range(7):
                system[i, j] -= ratio * system[pivot, j]
    for i in range(6):
        system[i, 6] /= system[i, i]
    return system[:, 6]
