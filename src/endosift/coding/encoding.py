"""Descriptors to codes."""

from collections import deque
from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from endosift._types import Array
from endosift.coding.codebook import Codebook, as_rows
from endosift.coding.search import nearest_words
from endosift.coding.settings import CODERS, CoderSettings
from endosift.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_LENGTH_RATIO = 1.5
_BATCH_ENTRIES = 2**20
_recent: deque[tuple[object, Codebook]] = deque(maxlen=2)
_coder = cache(resolve_name)


def encode(
    descriptors: Array,
    words: Array | Codebook,
    method: str = "lsc",
    *,
    k: int | None = None,
    penalty: float = 0.1,
    sigma: float = 0.5,
    solver: str = "active-set",
) -> "csr_array":
    """Express each descriptor as weights on a few words, summing to 1 (Kamen et al.).

    Parameters
    ----------
    descriptors : (n, d) array
        Rows of about unit length, or zero.
    words : (n_words, d) array or Codebook
    method : {"lsc", "llc", "sc", "bow"}
        Locality-constrained sparse coding, locality-constrained linear coding, sparse coding, or
        the nearest word.
    k : int, optional
        How many of the nearest words LLC (5 by default) and LSC (10) may use. `n_words` gives
        the full problem. BoW always uses one word, and SC all.
    penalty : float
        The weight of the penalty, lambda, in SC, LSC and full LLC.
    sigma : float
        A word's locality penalty is ``exp(distance / sigma)``, in LSC and full LLC.
    solver : {"active-set", "admm"}
        For SC and LSC. Either warns if it does not converge.

    Returns
    -------
    (n, n_words) float32 scipy.sparse.csr_array

    Examples
    --------
    >>> encode(np.array([[0.6, 0.8]]), np.eye(2), "bow").toarray().tolist()
    [[0.0, 1.0]]
    """
    from scipy.sparse import csr_array, vstack

    settings, codebook = CoderSettings(method, k, penalty, sigma, solver), as_codebook(words)
    parts = []
    for indices, weights in code_batches(descriptors, codebook, settings):
        starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
        codes = csr_array((weights.ravel(), indices.ravel(), starts), (len(indices), len(codebook)))
        if not weights.all():
            codes.eliminate_zeros()
        parts.append(codes)
    if len(parts) == 1:
        return parts[0]
    return vstack(parts) if parts else csr_array((0, len(codebook)), dtype=np.float32)


def code_batches(
    descriptors: Array, codebook: Codebook, settings: CoderSettings
) -> Iterator[tuple[Array, Array]]:
    """Yield the (n, k) words and weights of successive descriptors, in bounded memory."""
    k, coder = settings.n_nearest(len(codebook)), _coder(CODERS[settings.method].function)
    descriptors = as_rows(descriptors, "descriptors")
    if descriptors.shape[1] != codebook.words.shape[1]:
        raise InputError(
            f"The descriptors have {descriptors.shape[1]} entries and the words "
            f"{codebook.words.shape[1]}. Use the descriptor that the codebook was fitted on."
        )
    squares, batch = _squared_lengths(descriptors), _BATCH_ENTRIES // k + 1
    for start in range(0, len(descriptors), batch):
        rows = slice(start, start + batch)
        neighbours = nearest_words(descriptors[rows], squares[rows], codebook, k)
        yield neighbours.indices, coder(neighbours, settings)


def as_codebook(words: Array | Codebook) -> Codebook:
    """Wrap plain words. The last two are remembered by content, with their tables."""
    if isinstance(words, Codebook):
        return words
    words = as_rows(words, "words")
    content = words.shape, words.tobytes()
    for known, codebook in tuple(_recent):
        if known == content:
            return codebook
    _recent.append((content, codebook := Codebook(words)))
    return codebook


def _squared_lengths(descriptors: Array) -> Array:
    squares: Array = np.vecdot(descriptors, descriptors)
    usable = (squares <= _MAX_LENGTH_RATIO**2) & (squares >= _MAX_LENGTH_RATIO**-2) | (squares == 0)
    if not usable.all():
        row = usable.argmin()
        raise InputError(
            f"Descriptor {row} has length {np.sqrt(squares[row]):.3g}. "
            "Scale every descriptor to unit length."
        )
    return squares
