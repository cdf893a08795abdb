"""From a flat field to the cores' centres, dark levels and gains."""

from dataclasses import dataclass

import cv2
import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.cores import find_pattern
from endosift.geometry.detection import Cells, find_centres
from endosift.geometry.sampling import LARGEST_WINDOW, Sampler
from endosift.io.colour import to_grey

_FEWEST_CORES = 30
_DEAD_SHARE = 0.25
_PITCHES_PER_WINDOW = 0.28


@dataclass(frozen=True)
class Response:
    """What a flat field tells about each core. A core's value is (reading - dark) x gain.

    Attributes
    ----------
    shape : (height, width)
        Of the raw frames.
    window : int
        The side in pixels of the square that is averaged for a reading.
    level : float
        The median core's value in the flat field.
    dark, gain : (n,) float32 arrays
        The gain brings every core of the flat field to `level`.
    """

    shape: tuple[int, int]
    window: int
    level: float
    dark: Array
    gain: Array


def grey_image(image: Array, name: str) -> Array:
    """Check a grey or colour image, and return it as float32 grey."""
    image = np.asarray(image)
    is_image = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
    if not is_image or not image.size or image.dtype.kind not in "biuf":
        raise InputError(
            f"the {name} must be one grey or colour image, not {image.dtype} of shape "
            f"{image.shape}. Average a stack of frames first."
        )
    grey = to_grey(image).astype(np.float32)
    if not np.isfinite(grey).all():
        raise InputError(f"the {name} holds NaN or infinity. Replace those pixels.")
    return grey


def locate_cores(flat: Array, dark: Array | None) -> tuple[Array, float]:
    """Find the centres of the cores, and their rough pitch."""
    light = flat if dark is None else flat - dark
    if pattern := find_pattern(light):
        # At a unit scale no power of a pixel leaves the range of float32.
        centres = find_centres(light / np.abs(light).max(), pattern)
        if len(centres) >= _FEWEST_CORES:
            return centres, pattern.pitch
    raise InputError(
        "no cores are visible in this image. Calibration needs a raw, focused picture of the "
        "evenly lit bundle, with cores 3 to 20 px apart."
    )


def measure_cores(
    flat: Array, dark: Array | None, centres: Array, pitch: float
) -> tuple[Array, Response]:
    """Measure each core's dark level and gain. Dead cores are left out of the centres returned."""
    window = min(max(round(_PITCHES_PER_WINDOW * pitch), 1), LARGEST_WINDOW)
    sample = Sampler(centres, flat.shape, window)
    readings = sample(flat)
    cells = Cells(flat.shape, max(2 * pitch, 2))
    if dark is None:
        levels = np.full_like(readings, _surround_level(flat, centres, cells))
    else:
        levels = sample(dark)
    light = readings - levels
    peers = cells.local_mean(centres, light, 2.0)
    alive = light > _DEAD_SHARE * np.maximum(peers, 0.1 * abs(np.median(light)))
    if alive.mean() < 0.5:
        raise InputError(
            "most cores are no brighter than the dark level. Check that the flat field is lit, "
            "and that it and the dark frame are not swapped."
        )
    level = np.median(light[alive])
    shape = (flat.shape[0], flat.shape[1])
    return centres[alive], Response(
        shape, window, float(level), levels[alive], level / light[alive]
    )


def _surround_level(flat: Array, centres: Array, cells: Cells) -> float:
    """Take the darker part of the bundle's surround for the camera's dark level.

    The answer is 0 where there is no surround, or where it is as bright as the bundle.
    """
    bundle = np.zeros(cells.shape, np.uint8)
    bundle.flat[cells.of(centres)] = 1
    means = cells.shrink(flat)
    surround = means[cv2.dilate(bundle, np.ones((3, 3), np.uint8)) == 0]
    if surround.size < 0.02 * means.size:
        return 0.0
    level = float(np.percentile(surround, 20))
    return level if level < np.percentile(means[bundle > 0], 5) else 0.0
