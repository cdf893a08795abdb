"""Histograms of oriented gradients on a regular grid."""

from endosift._types import Array, Mask
from endosift.features.gradients import Layout, oriented_histograms

_LAYOUT = Layout((1.0, 1.0), signed=False, blended=False)


def hog(image: Array, patch: int = 20, step: int = 10, mask: Mask | None = None) -> Array:
    """Describe each patch as one HOG block: 2x2 cells of 8 orientations over half a turn.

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
    (n, 32) float32 array
        Descriptors of unit length, ordered by cell row, cell column and orientation.
    """
    return oriented_histograms(image, patch, step, mask, _LAYOUT)
