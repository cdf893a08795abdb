"""An assumed layout of cores, for frames that arrive on a grid and show none."""

import cv2
import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.geometry.field import Field

PITCHES_ACROSS = 180
_JITTER = 0.1
_ROW_HEIGHT = np.sqrt(3) / 2


def assumed_lattice(seed: int = 0) -> Array:
    """Lay out cores hexagonally, 180 pitches across a disc of diameter 1 centred on the origin.

    Each coordinate has Gaussian jitter with a deviation of 0.1 pitch.

    Returns
    -------
    (n, 2) array
        The x and y of about 29,400 cores.
    """
    radius = PITCHES_ACROSS / 2
    sites = _sites(radius, radius)
    sites = sites[np.hypot(*sites.T) <= radius]
    jitter = np.random.default_rng(seed).normal(0, _JITTER, sites.shape)
    lattice: Array = (sites + jitter) / PITCHES_ACROSS
    return lattice


class LatticeSampler:
    """A stored lattice laid over one field, at that field's pitch.

    Cores outside the mask are dropped. Where the field reaches beyond the lattice's disc, as the
    corners of a rectangle do, the lattice goes on with the same jitter over again.

    Parameters
    ----------
    lattice : (n, 2) array
        From `assumed_lattice`.
    field : Field

    Attributes
    ----------
    bundle : Bundle
        The cores, in the pixels of the field's box.
    """

    def __init__(self, lattice: Array, field: Field) -> None:
        self._shape = field.mask.shape
        middle = (np.array(self._shape[::-1]) - 1) / 2
        centres = _extend(lattice * PITCHES_ACROSS, *middle / field.pitch) * field.pitch + middle
        centres = centres[((centres >= 0) & (centres < 2 * middle)).all(axis=1)]
        # A core reads its own pixel and those to the right and below.
        whole = cv2.erode(field.mask.astype(np.uint8), np.ones((2, 2), np.uint8), anchor=(0, 0))
        columns, rows = centres.astype(np.intp).T
        centres = centres[whole[rows, columns] > 0]
        if len(centres) < 3:
            raise InputError(f"the field is too small for cores {field.pitch:g} px apart.")
        self.bundle = Bundle(centres)

    def sample(self, pixels: Array) -> Array:
        """Read the cores from a frame that is cropped to the field's box, as float32."""
        if pixels.shape != self._shape:
            raise InputError(f"expected pixels of the field's {self._shape}, not {pixels.shape}.")
        return self.bundle.sample(pixels)


def _sites(half_width: float, half_height: float) -> Array:
    """List, row by row, the sites of a regular lattice of pitch 1 that cover a centred box."""
    across, down = int(half_width) + 1, int(half_height / _ROW_HEIGHT) + 1
    rows, columns = np.mgrid[-down : down + 1, -across : across + 1]
    return np.column_stack([(columns + rows % 2 / 2).ravel(), rows.ravel() * _ROW_HEIGHT])


def _extend(cores: Array, half_width: float, half_height: float) -> Array:
    """Add cores beyond the stored disc, to cover a centred box. All lengths are in pitches."""
    rows = np.rint(cores[:, 1] / _ROW_HEIGHT)
    columns = np.rint(cores[:, 0] - rows % 2 / 2)
    jitter = cores - np.column_stack([columns + rows % 2 / 2, rows * _ROW_HEIGHT])
    sites = _sites(half_width, half_height)
    sites = sites[np.hypot(*sites.T) > PITCHES_ACROSS / 2]
    return np.concatenate([cores, sites + np.resize(jitter, sites.shape)])
