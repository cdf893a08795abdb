"""Finding each descriptor's nearest words, among all of them or down a tree."""

from dataclasses import dataclass

import numpy as np

from endosift._jit import inlined, kernel
from endosift._lanes import (
    WIDTH,
    bits_at_most,
    if_less,
    least,
    load,
    lowest_bit,
    minimum,
    spread,
    store,
)
from endosift._types import Array
from endosift.coding.codebook import BLOCK, Codebook
from endosift.coding.selection import PADDING, keep_least, kth_least
from endosift.errors import InputError

_CHUNK = 768
_STEPS = np.arange(2 * WIDTH, dtype=np.float32)
_LEAST_BEAM = 4
_MAX_EXPONENT = 300


@dataclass(frozen=True)
class Neighbours:
    """What a coder is given: descriptors, and the k words that each may use, in no set order.

    Attributes
    ----------
    descriptors : (n, d) float32 array
    codebook : Codebook
    indices : (n, k) int32 array
    distances : (n, k) float32 array
        Squared.
    """

    descriptors: Array
    codebook: Codebook
    indices: Array
    distances: Array

    @property
    def complete(self) -> bool:
        """Whether every descriptor has all words, which are then in the codebook's order."""
        return bool(self.indices.shape[1] == len(self.codebook))

    def locality(self, sigma: float) -> Array:
        """Return exp(distance / sigma), which makes far words costly."""
        exponents: Array = np.sqrt(self.distances, dtype=np.float64)
        exponents *= 1 / sigma
        if exponents.max(initial=0) > _MAX_EXPONENT:
            raise InputError(
                f"exp(distance / sigma) overflows with sigma {sigma:g}. "
                "Raise sigma, and use words of about unit length."
            )
        return np.exp(exponents, out=exponents)


def nearest_words(descriptors: Array, squares: Array, codebook: Codebook, k: int) -> Neighbours:
    """Search for checked descriptors, whose squared lengths are `squares`."""
    shape = (len(descriptors), k)
    indices, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
    if codebook.nodes is not None and k < len(codebook):
        beam = max(2 * k, _LEAST_BEAM)
        values, nodes = _lists(2 * beam)
        parents = np.empty_like(nodes)
        _descend(descriptors, codebook.tree, beam, values, nodes, parents, indices, distances)
    else:
        _search_all(descriptors, codebook, indices, distances)
        np.maximum(distances + squares[:, None], 0, out=distances)
    return Neighbours(descriptors, codebook, indices, distances)


def _lists(size: int) -> tuple[Array, Array]:
    return np.empty(size + PADDING, np.float32), np.empty(size + PADDING, np.int32)


def _search_all(descriptors: Array, codebook: Codebook, indices: Array, scores: Array) -> None:
    """Score a chunk at a time, so that the products are still in the cache when they are read."""
    k, n_words, squares = indices.shape[1], len(codebook), codebook.squares
    buffer = np.empty((min(_CHUNK, len(descriptors)), squares.size), np.float32)
    values, labels = _lists(squares.size)
    for start in range(0, len(descriptors), _CHUNK):
        rows = slice(start, start + _CHUNK)
        products = buffer[: len(indices[rows])]
        np.matmul(descriptors[rows], codebook.projection, out=products)
        if k == 1:
            _select_one(products, squares, _STEPS, indices[rows], scores[rows])
        elif k <= BLOCK and k < n_words:
            _select(products, squares, values, labels, indices[rows], scores[rows])
        else:
            products += squares
            indices[rows] = np.arange(k) if k == n_words else products.argpartition(k)[:, :k]
            scores[rows] = np.take_along_axis(products, indices[rows], axis=1)


@kernel
def _select_one(
    products: Array, squares: Array, steps: Array, indices: Array, scores: Array
) -> None:
    """Pick the least score of each row, the first in a tie, in one pass over it."""
    far = spread(np.inf)
    for row in range(len(products)):
        left = right = far
        left_start = right_start = start = spread(0.0)
        for word in range(0, squares.size, 2 * WIDTH):
            at = row * squares.size + word
            a = load(products, at) + load(squares, word)
            b = load(products, at + WIDTH) + load(squares, word + WIDTH)
            left_start, left = if_less(a, left, start, left_start), minimum(a, left)
            right_start, right = if_less(b, right, start, right_start), minimum(b, right)
            start = start + spread(2.0 * WIDTH)
        scores[row, 0] = best = least(minimum(left, right))
        left = if_less(spread(best), left, far, left_start + load(steps, 0))
        right = if_less(spread(best), right, far, right_start + load(steps, WIDTH))
        indices[row, 0] = least(minimum(left, right))


@kernel
def _select(
    products: Array, squares: Array, values: Array, labels: Array, indices: Array, scores: Array
) -> None:
    """Pick the least scores of each row.

    The words fall into 32 interleaved groups. The k-th least of the groups' minima bounds the
    k-th least score, and few more than k scores are within that bound.
    """
    k = indices.shape[1]
    for row in range(len(products)):
        _group_minima(products, row, squares, values)
        limit, count = spread(kth_least(values, BLOCK, k)), 0
        for start in range(0, squares.size, BLOCK):
            within, at = 0, row * squares.size + start
            for lane in range(0, BLOCK, WIDTH):
                score = load(products, at + lane) + load(squares, start + lane)
                within |= bits_at_most(score, limit) << lane
            while within:
                word = np.uintp(start + lowest_bit(within))
                values[np.uintp(count)] = products[row, word] + squares[word]
                labels[np.uintp(count)] = word
                count += 1
                within &= within - 1
        keep_least(values, labels, count, k)
        for i in range(k):
            indices[row, i], scores[row, i] = labels[i], values[i]


@inlined
def _group_minima(products: Array, row: int, squares: Array, minima: Array) -> None:
    a = b = c = d = spread(np.inf)
    for block in range(squares.size // BLOCK):
        word, at = block * BLOCK, row * squares.size + block * BLOCK
        a = minimum(a, load(products, at) + load(squares, word))
        b = minimum(b, load(products, at + WIDTH) + load(squares, word + WIDTH))
        c = minimum(c, load(products, at + 2 * WIDTH) + load(squares, word + 2 * WIDTH))
        d = minimum(d, load(products, at + 3 * WIDTH) + load(squares, word + 3 * WIDTH))
    store(minima, 0, a)
    store(minima, WIDTH, b)
    store(minima, 2 * WIDTH, c)
    store(minima, 3 * WIDTH, d)


@kernel
def _descend(
    descriptors: Array, tree: Array, beam: int, values: Array, nodes: Array, parents: Array,
    indices: Array, distances: Array,
) -> None:  # fmt: skip
    """Keep the `beam` nearest nodes of each level, and at the end the k nearest words."""
    k, first_word = indices.shape[1], len(tree) // 2 - 1
    for row in range(len(descriptors)):
        nodes[0], count = -1, 1
        while nodes[0] < first_word:
            for i in range(count):
                parents[i] = nodes[i]
            count *= 2
            for i in range(count):
                nodes[i] = 2 * parents[i // 2] + 2 + i % 2
            if nodes[0] >= first_word or count > beam:
                for i in range(count):
                    values[i] = squared_distance(descriptors, row, tree, nodes[i])
                keep_least(values, nodes, count, beam if nodes[0] < first_word else k)
                count = min(count, beam)
        for i in range(k):
            indices[row, i], distances[row, i] = nodes[i] - first_word, values[i]


@inlined
def squared_distance(left: Array, i: int, right: Array, j: int) -> float:
    """Measure from a row of one array to a row of another."""
    square = np.float32(0)
    for column in range(left.shape[1]):
        difference = left[np.uintp(i), column] - right[np.uintp(j), column]
        square += difference * difference
    return square  # type: ignore[return-value]
