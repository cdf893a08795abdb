"""The words that descriptors are coded with."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from endosift._jit import read_only
from endosift._types import Array
from endosift.errors import InputError
from endosift.features.frame import check_count

if TYPE_CHECKING:
    from endosift.io.container import Container

MAX_DESCRIPTORS = 100_000
#: The flat search reads the words in blocks of this many.
BLOCK = 32
_MAX_TABLE_WORDS = 2048
_MAX_VALUE = 1e6


class Codebook:
    """Words, and optionally the binary tree whose leaves they are.

    Parameters
    ----------
    words : (n_words, d) array
    nodes : (n_words - 2, d) array, optional
        The centres of the tree's inner nodes, level by level and without the root: the children
        of node i are 2i + 2 and 2i + 3, counting on into the words. With them, the nearest words
        are found by descending the tree, which is approximate.
    """

    def __init__(self, words: Array, nodes: Array | None = None) -> None:
        self.words = _own_rows(words, "words")
        self.nodes = None if nodes is None else _own_rows(nodes, "tree nodes")
        n_words, size = self.words.shape
        if not n_words:
            raise InputError("The codebook has no words. Give at least one.")
        if self.nodes is not None:
            _check_tree_size(n_words)
            if self.nodes.shape != (n_words - 2, size):
                raise InputError(
                    f"The tree nodes have shape {self.nodes.shape}, but these words need "
                    f"{(n_words - 2, size)}. Fit the codebook again."
                )

    def __len__(self) -> int:
        return len(self.words)

    def __reduce__(self) -> tuple[type["Codebook"], tuple[Array, Array | None]]:
        # Workers rebuild the tables, which are far larger than the words.
        return Codebook, (self.words, self.nodes)

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        """Return what a model file stores, with `prefix` before each name."""
        tree = {} if self.nodes is None else {f"{prefix}nodes": self.nodes}
        return {f"{prefix}words": self.words, **tree}

    @classmethod
    def from_container(cls, container: "Container", prefix: str = "") -> "Codebook":
        """Load what `arrays` gave. The tree is implied by the shapes, so no index is stored."""
        words = container.array(f"{prefix}words", np.float32, (None, None))
        name = f"{prefix}nodes"
        nodes = container.array(name, np.float32, (None, None)) if name in container else None
        try:
            return cls(words, nodes)
        except InputError as error:
            raise container.invalid("its codebook has the wrong shape or scale") from error

    @cached_property
    def squares(self) -> Array:
        """The words' squared lengths, followed by infinity up to a whole number of blocks."""
        squares = np.square(self.words, dtype=np.float64).sum(axis=1)
        padding = np.full(-len(self) % BLOCK, np.inf)
        return read_only(np.concatenate([squares, padding]), np.float32)

    @cached_property
    def projection(self) -> Array:
        """A (d, len(squares)) matrix P such that ``x @ P + squares`` ranks words by distance."""
        return np.ascontiguousarray(np.pad(-2 * self.words, ((0, -len(self) % BLOCK), (0, 0))).T)

    @cached_property
    def gaps(self) -> Array:
        """The squared distances between all words; empty if there are too many to tabulate."""
        words = self.words[: len(self) if len(self) <= _MAX_TABLE_WORDS else 0].astype(np.float64)
        gram = words @ words.T
        squares = np.diag(gram)
        return read_only(np.maximum(squares[:, None] + squares - 2 * gram, 0), np.float32)

    @cached_property
    def tree(self) -> Array:
        """The inner nodes followed by the words."""
        return np.concatenate(list(self.arrays().values())[::-1])


def fit_codebook(
    descriptors: Array, n_words: int = 256, *, tree: bool = False, seed: int = 0
) -> Codebook:
    """Cluster descriptors into words.

    Parameters
    ----------
    descriptors : (n, d) array
        At most 100,000 are used, drawn at random.
    n_words : int
        With `tree`, a power of 2.
    tree : bool
        Split in two again and again (a vocabulary tree), instead of flat k-means.
    seed : int
        The same seed gives the same words.

    Returns
    -------
    Codebook
    """
    from endosift.coding.kmeans import flat_centres, tree_centres

    n_words = check_count("n_words", n_words, 1, MAX_DESCRIPTORS)
    if tree:
        _check_tree_size(n_words)
    rng, sample = np.random.default_rng(seed), as_rows(descriptors, "descriptors")
    if len(sample) > MAX_DESCRIPTORS:
        sample = sample[np.sort(rng.choice(len(sample), MAX_DESCRIPTORS, replace=False))]
    if len(sample) < n_words:
        raise InputError(
            f"{len(sample)} descriptors are too few for {n_words} words. "
            "Use more frames, smaller patches or fewer words."
        )
    _check_values(sample, "descriptors")
    if not tree:
        return Codebook(flat_centres(sample, n_words, rng))
    centres = tree_centres(sample, n_words, rng)
    return Codebook(centres[-n_words:], centres[:-n_words])


def as_rows(array: Array, name: str) -> Array:
    """Return vectors as the rows of a read-only float32 array, or refuse another shape."""
    array = np.asarray(array)
    if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in "buif":
        raise InputError(
            f"The {name} have shape {array.shape} and type {array.dtype}. "
            "Give a 2-D array of numbers, with one in each row."
        )
    return read_only(array, np.float32)


def _own_rows(array: Array, name: str) -> Array:
    rows = as_rows(np.array(array), name)
    _check_values(rows, name)
    return rows


def _check_values(rows: Array, name: str) -> None:
    if not -_MAX_VALUE <= rows.min(initial=0) <= rows.max(initial=0) <= _MAX_VALUE:
        raise InputError(f"The {name} hold NaN or huge values. Give rows of about unit length.")


def _check_tree_size(n_words: int) -> None:
    if n_words < 2 or n_words & (n_words - 1):
        raise InputError(f"A tree cannot have {n_words} words. Use a power of 2, such as 256.")
