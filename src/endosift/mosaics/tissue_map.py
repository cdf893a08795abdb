"""The tissue class of each place in a mosaic, from all the frames that saw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from endosift._types import Array, Mask
from endosift.models.tissue import TissueModel
from endosift.mosaics.store import rim_distance
from endosift.pipeline.results import FrameResult

_CELLS_ACROSS = 24
_MOST_CELLS = 512


@dataclass(frozen=True, eq=False, repr=False)
class TissueMap:
    """The class of each place in a mosaic, on a grid that is coarser than its picture.

    A model judges whole frames, so a border between tissues is only sharp to about half a field.

    Attributes
    ----------
    classes : tuple of str
    probabilities : (rows, columns, classes) float32 array
        The mean over the frames that saw each cell, each counting most at its own centre.
    uncertain : (rows, columns) bool array
        Where no class is probable enough, or most of those frames were uncertain.
    cell : int
        The side of a cell, in pixels of the mosaic.
    """

    classes: tuple[str, ...]
    probabilities: Array
    uncertain: Mask
    cell: int

    def at(self, x: float, y: float) -> tuple[str, bool]:
        """Give the class at one pixel of the mosaic.

        Parameters
        ----------
        x, y : float
            The pixel's column and row.

        Returns
        -------
        tissue : str
        uncertain : bool
        """
        cell = int(y // self.cell), int(x // self.cell)
        return self.classes[int(self.probabilities[cell].argmax())], bool(self.uncertain[cell])

    def __repr__(self) -> str:
        return f"<TissueMap of {', '.join(self.classes)}>"


def map_tissue(
    shape: tuple[int, ...],
    outline: Array,
    positions: Array,
    results: Sequence[FrameResult],
    model: TissueModel,
) -> TissueMap:
    """Spread each frame's opinion over its field. Labels may add to the model's classes."""
    opinions = [_opinion(result) for result in results]
    classes = tuple(dict.fromkeys(chain(model.classes, *opinions)))
    cell = max(round(np.ptp(outline) / _CELLS_ACROSS), -(-max(shape) // _MOST_CELLS), 1)
    footprint = _footprint(outline / cell)
    side, (n_rows, n_columns) = len(footprint), (-(-length // cell) for length in shape)
    sums = np.zeros((n_rows + side, n_columns + side, len(classes) + 2), np.float32)
    corners = (positions // cell).astype(int).clip(0, (n_columns, n_rows))
    for (left, top), opinion, result in zip(corners, opinions, results, strict=True):
        values = np.array([*(opinion.get(name, 0) for name in classes), bool(result.uncertain), 1])
        sums[top : top + side, left : left + side] += footprint[..., None] * values
    sums = sums[side // 2 :, side // 2 :][:n_rows, :n_columns]
    means = sums[..., :-1] / np.maximum(sums[..., -1:], 1e-9)
    is_unsure = (means[..., -1] > 0.5) | (means[..., :-1].max(axis=2) < model.least_confidence)
    return TissueMap(classes, means[..., :-1], is_unsure, cell)


def _opinion(result: FrameResult) -> Mapping[str, float]:
    """A frame's label, or else its own probabilities: those of a vote lag behind the probe."""
    is_labelled = result.tissue is not None and result.confidence is None
    return {str(result.tissue): 1.0} if is_labelled else result.unvoted


def _footprint(outline: Array) -> Array:
    """A frame's weight around its centre. A faint skirt allows for its distortion and rotation."""
    reach = int(1.4 * np.hypot(*outline.T).max()) + 2
    inside = np.zeros((2 * reach + 1,) * 2, np.uint8)
    cv2.fillConvexPoly(inside, np.rint(outline + reach).astype(np.int32), (1,))
    beyond = cv2.distanceTransform(1 - inside, cv2.DIST_L2, 5)
    return np.asarray(rim_distance(inside) ** 2 + 1e-3 / (1 + beyond) ** 2)
