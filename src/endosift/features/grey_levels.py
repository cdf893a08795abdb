"""Entropy of a frame's grey levels."""

import numpy as np

from endosift._types import Array, Mask
from endosift.features.frame import masked_frame, quantise
from endosift.features.histogram import histogram


def entropy(image: Array, mask: Mask | None = None) -> float:
    """Measure the entropy of the grey levels, which Kamen et al. prune frames by.

    Parameters
    ----------
    image : (height, width) array
        uint8 values are the 256 levels. Any other type is cut into 256 equal steps from its
        least to its greatest value inside the mask.
    mask : (height, width) bool array, optional
        The pixels to count.

    Returns
    -------
    float
        Bits, from 0 to 8.

    Examples
    --------
    >>> entropy(np.arange(16, dtype=np.uint8).reshape(4, 4))
    4.0
    """
    frame = masked_frame(image, mask)
    grey = quantise(frame, 256)
    counts = histogram(grey if mask is None else grey[frame.mask], 256)
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ np.log2(1 / shares))
