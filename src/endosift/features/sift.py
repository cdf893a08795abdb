"""Upright SIFT on a regular grid."""

import math

from endosift._types import Array, Mask
from endosift.features.gradients import Layout, oriented_histograms

# Lowe's Gaussian window, two cells wide, taken at the centre of each cell.
_WINDOW = tuple(math.exp(-((offset / 2) ** 2) / 2) for offset in (-1.5, -0.5, 0.5, 1.5))
_LAYOUT = Layout(_WINDOW, signed=True, blended=True)


def dense_sift(image: Array, patch: int = 20, step: int = 10, mask: Mask | None = None) -> Array:
    """Describe each patch by 4x4 histograms of 8 gradient orientations (Kamen et al.).

    Parameters
    ----------
    image : (height, width) array
        Grey values of any depth. Gain and offset do not matter.
    patch, step : int
        The side of a patch and the spacing of the grid, in pixels, from the top left corner.
    mask : (height, width) bool array, optional
        Patches that leave it are skipped, as flat patches are.

    Returns
    -------
    (n, 128) float32 array
        Descriptors of unit length, row by row; n may be 0. Entries are ordered by cell row, cell
        column and orientation, which turns from +x towards +y (downwards), as in VLFeat.

    Examples
    --------
    >>> import numpy as np
    >>> dense_sift(np.random.default_rng(0).random((40, 50))).shape
    (12, 128)
    """
    return oriented_histograms(image, patch, step, mask, _LAYOUT)
