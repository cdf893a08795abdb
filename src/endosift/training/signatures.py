"""Recognising a frame again after masking, cropping, resizing and a codec.

A signature is 32 bytes: the signs of the low spatial frequencies in a window about the frame's
strongest central spot. The spot moves with the tissue, so a crop does not shift the window. The
scale of a crop is unknown, so a frame under test is tried at many scales, and about many spots.
Models store signatures, so how one is made must never change.
"""

from functools import cache

import cv2
import numpy as np

from endosift._jit import inlined, kernel
from endosift._types import Array, Mask
from endosift.geometry.view import View

N_WORDS = 4
BLANK = np.zeros(N_WORDS, np.uint64)
#: Of the 128 surest bits, unrelated frames differ in about 64.
MOST_BITS_APART = 20

_SIDE = 96
_WINDOW = 41
_CENTRAL = 10
_SLACK = 4
_SPOT_SIGMAS = (1.5, 3.0)
_LEAST_STRENGTH = 0.002
_LEAST_INSIDE = 0.85
_N_LOWEST_SKIPPED = 8
_SCALES = 1.05 ** np.arange(-11, 9)
_SPOTS_TRIED = 24


def signature(view: View) -> Array:
    """A frame's signature, as `N_WORDS` uint64. A blank frame's is `BLANK`, and matches nothing."""
    image, spots = _spots(view, _SIDE)
    if not len(spots):
        return BLANK
    offsets = np.abs(spots - np.array(image.shape) / 2).max(axis=1)
    first: Array = _packed(_spectra(image, spots[[np.maximum(offsets, _CENTRAL).argmin()]]) > 0)[0]
    return first


def bits_apart(view: View, signatures: Array) -> int:
    """How near a frame comes to the nearest of `signatures`, at any scale and about any spot.

    Only the half of the bits counts whose frequencies are strongest, which noise does not flip.
    """
    spectra = np.concatenate([_trials(view, _SIDE * scale) for scale in _SCALES])
    strengths = np.abs(spectra)
    sure = strengths >= np.sort(strengths, axis=1)[:, 32 * N_WORDS, None]
    known = np.ascontiguousarray(signatures[signatures.any(axis=1)].T)
    return int(_nearest(_packed(spectra > 0), _packed(sure), known))


def _trials(view: View, side: float) -> Array:
    """The spectra about the spots that could have been central before a crop to this side."""
    image, spots = _spots(view, side)
    shape = np.array(image.shape)
    reach = _CENTRAL + _SLACK + np.abs(_SIDE - shape) / 2
    return _spectra(image, spots[(np.abs(spots - shape / 2) <= reach).all(axis=1)][:_SPOTS_TRIED])


def _spots(view: View, side: float) -> tuple[Array, Array]:
    """The frame's detail with its longer side brought to `side`, and its spots, strongest first."""
    image, mask = view.scaled(side / max(view.mask.shape))
    # The rim would look alike in all frames of a probe.
    image -= np.float32(cv2.mean(image, mask.view(np.uint8))[0]) * mask
    fine, coarse = (cv2.GaussianBlur(image, (0, 0), sigma) for sigma in _SPOT_SIGMAS)
    strength = np.abs(fine - coarse)
    inside = cv2.blur(mask.astype(np.float32), (_WINDOW,) * 2, borderType=cv2.BORDER_CONSTANT)
    is_spot = strength >= np.maximum(
        cv2.dilate(strength, np.ones((5, 5), np.uint8)), _LEAST_STRENGTH
    )
    places = np.flatnonzero(is_spot & (inside > _LEAST_INSIDE))
    places = places[np.argsort(-strength.ravel()[places], kind="stable")]
    # Clipping keeps one bright spot or edge, which many frames have, from deciding most bits.
    detail, limit = image - coarse, 2 * cv2.mean(strength, mask.view(np.uint8))[0]
    return detail.clip(-limit, limit) * mask, np.column_stack(np.divmod(places, image.shape[1]))


def _spectra(image: Array, spots: Array) -> Array:
    """The cosine transform about each spot, with fine detail raised to equal the coarse."""
    padded = np.pad(image, _WINDOW // 2)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (_WINDOW,) * 2)[*spots.T]
    windows -= windows.mean(axis=(1, 2), keepdims=True)
    waves, rows, columns = _waves()
    spectra: Array = (waves @ windows @ waves.T)[:, rows, columns] * np.hypot(rows, columns) ** 0.5
    return spectra


@cache
def _waves() -> tuple[Array, Array, Array]:
    """The cosines along one axis, and the pairs of them that a signature holds."""
    places, orders = (np.arange(_WINDOW) + 0.5) / _WINDOW, np.arange(_WINDOW // 2)
    waves = np.cos(np.pi * np.outer(orders, places))
    lowest = np.argsort(np.add.outer(orders**2, orders**2), axis=None, kind="stable")
    chosen = lowest[_N_LOWEST_SKIPPED : _N_LOWEST_SKIPPED + 64 * N_WORDS]
    return waves.astype(np.float32), *np.divmod(chosen, len(orders))


def _packed(bits: Mask) -> Array:
    return np.ascontiguousarray(np.packbits(bits, axis=1)).view("<u8")


@kernel
def _nearest(signs: Array, sure: Array, known: Array) -> int:
    least = 64 * N_WORDS
    for trial in range(len(signs)):
        for n in range(known.shape[1]):
            apart = 0
            for word in range(N_WORDS):
                apart += _count_ones((signs[trial, word] ^ known[word, n]) & sure[trial, word])
            least = min(least, apart)
    return least


@inlined
def _count_ones(word: np.uint64) -> int:
    """Written so that the compiler recognises it, and uses the processor's own instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
