"""The grid of square patches that every local descriptor shares."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from endosift._jit import inlined, kernel
from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.features.frame import EPSILON, MaskedFrame, check_count, masked_frame


def frame_patches(image: Array, patch: int = 20, step: int = 10, mask: Mask | None = None) -> Array:
    """Cut out the patches that `dense_sift` describes, for a descriptor of your own.

    Returns
    -------
    (n, patch, patch) float64 array
        Scaled so that the field spans 0 to 1.
    """
    frame = masked_frame(image, mask)
    patches = cut_patches(frame.pixels, usable_patches(frame, patch, step), patch, step)
    values: Array = np.subtract(patches, frame.low, dtype=np.float64)
    values *= frame.scale
    return values


def usable_patches(frame: MaskedFrame, patch: int, step: int) -> Mask:
    """Mark the patches that lie inside the mask and are not flat.

    Entry (i, j) is the patch whose top left pixel is in row ``i * step`` and column ``j * step``.
    """
    patch, step = check_count("patch", patch, 4), check_count("step", step, 1)
    height, width = frame.pixels.shape
    if patch > min(height, width):
        raise InputError(
            f"The image, {width}x{height} px, is smaller than a patch of {patch} px. "
            "Use a smaller patch."
        )
    usable = np.empty(((height - patch) // step + 1, (width - patch) // step + 1), bool)
    slack = 4 * (frame.rounding + EPSILON * (frame.high - frame.low))
    _mark_usable(frame.pixels, frame.mask, patch, step, slack, np.empty(width, bool), usable)
    return usable


def cut_patches(image: Array, usable: Mask, patch: int, step: int) -> Array:
    """Copy the marked patches out of an image, row by row, as (n, patch, patch)."""
    patches: Array = sliding_window_view(image, (patch, patch))[::step, ::step][usable]
    return patches


def unit_rows(descriptors: Array) -> Array:
    """Scale rows to unit length, as float32, and drop those that have no length."""
    lengths = np.linalg.norm(descriptors, axis=1)
    kept = lengths > 0
    return np.asarray(descriptors[kept] / lengths[kept, None], np.float32)


@kernel
def _mark_usable(
    pixels: Array, mask: Mask, patch: int, step: int, slack: float, whole: Mask, usable: Mask
) -> None:
    for i in range(usable.shape[0]):
        whole[:] = True
        for y in range(i * step, i * step + patch):
            for x in range(whole.size):
                whole[x] &= mask[y, x]
        for j in range(usable.shape[1]):
            inside = True
            for x in range(patch):
                inside &= whole[np.uintp(j * step + x)]
            usable[i, j] = inside and _varies(pixels, i * step, j * step, patch, slack)


@inlined
def _varies(pixels: Array, top: int, left: int, patch: int, slack: float) -> bool:
    corner = np.float64(pixels[top, left])
    for y in range(top + patch - 1, top - 1, -1):
        for x in range(left, left + patch):
            if abs(np.float64(pixels[y, x]) - corner) > slack:
                return True
    return False
