"""The local descriptors that a codebook can be fitted on, by name."""

from collections.abc import Callable

from endosift._types import Array
from endosift.features.binary_patterns import dense_lbp
from endosift.features.gabor_filters import gabor
from endosift.features.hog_blocks import hog
from endosift.features.sift import dense_sift

#: Each is ``f(image, patch=20, step=10, mask=None)`` and returns (n, d) float32 rows of length 1.
LOCAL_DESCRIPTORS: dict[str, Callable[..., Array]] = {
    "sift": dense_sift,
    "hog": hog,
    "lbp": dense_lbp,
    "gabor": gabor,
}
