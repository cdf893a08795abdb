"""Pixels or core values to numbers."""

from typing import TYPE_CHECKING

from endosift.features._exports import export_lazily

if TYPE_CHECKING:
    from endosift.features.entropy import entropy as entropy
    from endosift.features.gabor import gabor as gabor
    from endosift.features.glcm import glcm as glcm
    from endosift.features.hog import hog as hog
    from endosift.features.lbp import dense_lbp as dense_lbp
    from endosift.features.lbp import lbp as lbp
    from endosift.features.sift import dense_sift as dense_sift
    from endosift.features.silbp import silbp as silbp

export_lazily(
    __name__,
    dense_lbp="lbp",
    dense_sift="sift",
    entropy="entropy",
    gabor="gabor",
    glcm="glcm",
    hog="hog",
    lbp="lbp",
    silbp="silbp",
)
