"""Gabor responses on a regular grid."""

from functools import lru_cache

import numpy as np

from endosift._types import Array, Mask
from endosift.features.patches import frame_patches, unit_rows

_CYCLES_PER_PATCH = (1.5, 3.0, 6.0)
_N_ORIENTATIONS = 6


def gabor(image: Array, patch: int = 20, step: int = 10, mask: Mask | None = None) -> Array:
    """Describe each patch by the amplitudes of Gabor filters centred on its four quarters.

    The filters have 1.5, 3 and 6 cycles per patch in 6 orientations, and end at the edge of the
    patch.

    Parameters
    ----------
    image : (height, width) array
        Grey values of any depth.
    patch, step : int
        The side of a patch and the spacing of the grid, in pixels, from the top left corner.
    mask : (height, width) bool array, optional
        Patches that leave it are skipped, as flat patches are.

    Returns
    -------
    (n, 72) float32 array
        Descriptors of unit length, ordered by quarter, frequency and orientation.
    """
    values = frame_patches(image, patch, step, mask).reshape(-1, patch**2)
    return unit_rows(np.abs((values @ _bank(int(patch))).view(np.complex128)))


@lru_cache(maxsize=8)
def _bank(patch: int) -> Array:
    """Return the filters as columns, with real and imaginary parts side by side."""
    y, x = (np.indices((patch, patch)).reshape(2, -1) + 0.5) / patch
    angles = np.pi * np.arange(_N_ORIENTATIONS) / _N_ORIENTATIONS
    filters = []
    for centre_y, centre_x in ((0.25, 0.25), (0.25, 0.75), (0.75, 0.25), (0.75, 0.75)):
        envelope = np.exp(-((y - centre_y) ** 2 + (x - centre_x) ** 2) / (2 * 0.15**2))
        for cycles in _CYCLES_PER_PATCH:
            for angle in angles:
                wave = np.exp(2j * np.pi * cycles * (x * np.cos(angle) + y * np.sin(angle)))
                # Without its mean, a filter ignores brightness.
                weights = envelope * (wave - np.average(wave, weights=envelope))
                filters.append(weights / np.linalg.norm(weights))
    return np.stack(filters, axis=1).view(np.float64)
