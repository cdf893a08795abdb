"""Logos, scale bars, names and time stamps that are burnt in beside the disc and reach into it."""

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.levels import quantile


def overlay_mask(contrast: Array, disc_and_rim: Mask, disc: Mask) -> Mask:
    """Mark a padded box over each overlay, following lines of text as far into the disc as they go.

    `contrast` is the mean frame's distance from the level of its surround. Overlays are recognised
    by what stands out beyond `disc_and_rim`.
    """
    covered = np.zeros(contrast.shape, bool)
    tissue = quantile(contrast[::4, ::4][disc[::4, ::4]], 0.5) if disc[::4, ::4].any() else 0.0
    outside = np.where(disc_and_rim, np.float32(0), contrast)
    if outside.max() <= 0.5 * tissue:
        return covered
    marks = outside > max(0.3 * float(outside.max()), 0.5 * tissue)
    pad = max(2, min(contrast.shape) // 100)
    words = cv2.dilate(marks.view(np.uint8), np.ones((1, 2 * pad + 1), np.uint8))
    for contour in cv2.findContours(words, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        rows, columns = slice(top, top + height), slice(left, left + width)
        if np.count_nonzero(marks[rows, columns]) < 3 * pad:  # A speck of codec ringing.
            continue
        if height >= 0.25 * min(contrast.shape):  # A window or another picture.
            continue
        # Ink that is no brighter than the tissue cannot be followed by its level.
        if (level := 0.75 * outside[rows, columns].max()) > 1.2 * tissue:
            ink = (contrast[rows] > level).any(axis=0)
            columns = _follow(ink, columns, longest_gap=max(2 * pad, height))
        rows = slice(max(0, top - pad), rows.stop + pad)
        covered[rows, max(0, columns.start - pad) : columns.stop + pad] = True
    return covered


def _follow(ink: Mask, columns: slice, longest_gap: int) -> slice:
    """Widen `columns` over the columns with ink on either side, up to the first long gap."""
    ink = ink.copy()
    ink[columns] = True
    inked = np.flatnonzero(ink)
    runs = np.split(inked, np.flatnonzero(np.diff(inked) > longest_gap) + 1)
    run = next(run for run in runs if run[-1] >= columns.start)
    return slice(int(run[0]), int(run[-1]) + 1)
