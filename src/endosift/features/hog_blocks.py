"""Histograms of oriented gradients on a regular grid."""

from endosift._types import Array, Mask
from endosift.features.gradients import Layout, oriented_histograms

_LAYOUT = Layout((1.0, 1.0), signed=False, blended=False)


def hog(image: Array, patch: int = 20, step: int = 10, mask: Mask | None = None) -> Array:
    """Describe each patch as one HOG block: 2x2 cells of 8 orientations over half a turn.

    The arguments are those of `dense_sift`.

    Returns
    -------
    (n, 32) float32 array
        Descriptors of unit length, ordered by cell row, cell column and orientation.
    """
    return oriented_histograms(image, patch, step, mask, _LAYOUT)
