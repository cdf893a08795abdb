"""Recognise a picture that was drawn in a colour map such as jet, and recover its signal."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from endosift._types import Array
from endosift.io.colour import sole_channel, to_grey

# Only maps whose luminance misleads. That of viridis, hot and their kind rises with the signal.
_MATPLOTLIB = (
    *("jet", "turbo", "hsv", "rainbow", "gist_rainbow", "gist_ncar", "nipy_spectral", "brg"),
    *("coolwarm", "bwr", "seismic", "RdBu", "RdYlBu", "RdYlGn", "Spectral", "cool", "terrain"),
)
_OPENCV = ("JET", "RAINBOW")
# Distances in RGB, of 255. Compression moves a pixel well off its map's curve.
_LEAST_COLOUR = 24
_TYPICAL_MISS, _LARGE_MISS = 14, 45
_LEAST_SPAN = 32
_TABLE_BITS = 6


def find_colour_map(pictures: Sequence[Array]) -> str | None:
    """Return the name of the map that RGB pictures are drawn in; ``_r`` marks a reversed one."""
    grids = [_grid(picture) for picture in pictures]
    colours = np.concatenate([grid.reshape(-1, 3) for grid in grids])
    coloured = colours[np.ptp(colours, axis=1) > _LEAST_COLOUR]
    lit = np.count_nonzero(colours.max(axis=1) > 2 * _LEAST_COLOUR)
    # A logo or a caption is not the picture.
    if len(coloured) < max(0.3 * lit, 16) or _is_one_hue(coloured):
        return None
    name = _nearest_map(coloured[:: 1 + len(coloured) // 200])
    if name is None:
        return None
    corners = np.concatenate([grid[[0, -1, 0, -1], [0, 0, -1, -1]] for grid in grids])
    distances = _distances(corners, _maps()[name])
    is_reversed = (distances[:, -4:].min(axis=1) + _LARGE_MISS < distances[:, 0]) & (
        distances[:, -4:].min(axis=1) < _TYPICAL_MISS
    )
    return f"{name}_r" if is_reversed.mean() > 0.7 else name


def signal_of(rgb: Array, name: str) -> Array:
    """Return each pixel's place along a colour map, as uint8. Grey text and borders stay grey."""
    cells = (_as_bytes(rgb) >> (8 - _TABLE_BITS)).astype(np.int32)
    index = (cells[..., 0] << 2 * _TABLE_BITS) | (cells[..., 1] << _TABLE_BITS) | cells[..., 2]
    return np.asarray(_table(name).take(index))


def _as_bytes(picture: Array) -> Array:
    rgb = picture[..., :3]
    if rgb.dtype.kind == "f":
        return np.asarray(np.nan_to_num(rgb).clip(0, 1) * 255, np.uint8)
    return rgb if rgb.itemsize == 1 else np.asarray(rgb >> 8 * (rgb.itemsize - 1), np.uint8)


def _grid(picture: Array) -> Array:
    rows, columns = (np.linspace(0, side - 1, 24).astype(int) for side in picture.shape[:2])
    return _as_bytes(picture[np.ix_(rows, columns)]).astype(np.float32)


def _is_one_hue(colours: Array) -> bool:
    """Whether this is grey with a tint, which needs no look at the maps."""
    mean = colours.mean(axis=0)
    off_axis = colours - np.outer(colours @ mean / (mean @ mean), mean)
    return sole_channel(mean) == 1 or float(np.abs(off_axis).mean()) < 4


def _nearest_map(colours: Array) -> str | None:
    curves = np.stack([curve[1::3] for curve in _maps().values()])
    distances = _distances(colours, curves.reshape(-1, 3)).reshape(len(colours), len(curves), -1)
    misses = distances.min(axis=2)
    best = int(misses.clip(0, _LARGE_MISS).mean(axis=0).argmin())
    typical, large = np.percentile(misses[:, best], [50, 85])
    span = 3 * np.ptp(np.percentile(distances[:, best].argmin(axis=1), [2, 98]))
    name = list(_maps())[best]
    # The pale middle of a diverging map is close to the colours of stained tissue.
    limit = _TYPICAL_MISS if np.ptp(curves[best], axis=1).min() > 100 else _TYPICAL_MISS / 2
    return name if typical < limit and large < 3 * limit and span > _LEAST_SPAN else None


def _distances(colours: Array, curve: Array) -> Array:
    squares = np.square(colours).sum(axis=1)[:, None] + np.square(curve).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(squares - 2 * colours @ curve.T, 0)))


@cache
def _maps() -> dict[str, Array]:
    import cv2
    from matplotlib import colormaps

    ramp = np.arange(256, dtype=np.uint8)
    maps = {name: colormaps[name](ramp, bytes=True)[:, :3] for name in _MATPLOTLIB}
    for name in _OPENCV:
        bgr = cv2.applyColorMap(ramp[None], getattr(cv2, f"COLORMAP_{name}"))
        maps[f"OpenCV {name.lower()}"] = bgr[0, :, ::-1]
    return {name: curve.astype(np.float32) for name, curve in maps.items()}


@cache
def _table(name: str) -> Array:
    from scipy.spatial import KDTree

    curve = _maps()[name.removesuffix("_r")][:: -1 if name.endswith("_r") else 1]
    step = 1 << (8 - _TABLE_BITS)
    cells = np.indices([1 << _TABLE_BITS] * 3).reshape(3, -1).T * step + (step - 1) / 2
    distance, place = KDTree(curve).query(cells)
    from_grey = np.linalg.norm(cells - cells.mean(axis=1, keepdims=True), axis=1)
    is_grey = (from_grey < distance) & (distance > _TYPICAL_MISS)
    grey = to_grey(cells.astype(np.uint8)[None])[0]
    return np.asarray(np.where(is_grey, grey, place), np.uint8)
