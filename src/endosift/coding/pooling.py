"""A frame's codes to one vector."""

import numpy as np

from endosift._types import Array
from endosift.coding.codebook import Codebook
from endosift.coding.encoding import as_codebook, code_batches
from endosift.coding.settings import POOLINGS, CoderSettings, check_choice


def encode_and_pool(
    descriptors: Array, codebook: Codebook | Array, coder: CoderSettings, pooling: str = "mean"
) -> Array:
    """Code a frame's descriptors, and pool the codes word by word.

    Parameters
    ----------
    descriptors : (n, d) array
    codebook : Codebook or (n_words, d) array
    coder : CoderSettings
    pooling : {"mean", "max"}
        Each word's mean weight, or its greatest positive weight.

    Returns
    -------
    (n_words,) float32 array
        Of unit length; zero if there are no descriptors.
    """
    check_choice("pooling", pooling, POOLINGS)
    codebook = as_codebook(codebook)
    pooled = np.zeros(len(codebook))
    combine = np.add if pooling == "mean" else np.maximum
    for indices, weights in code_batches(descriptors, codebook, coder):
        combine.at(pooled, indices.ravel(), weights.ravel().astype(np.float64))
    return (pooled / (np.linalg.norm(pooled) or 1)).astype(np.float32)
