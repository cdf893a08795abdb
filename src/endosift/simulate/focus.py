"""A focus of disease in healthy tissue, which covers a known share of the area that is swept."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from endosift._types import Array
from endosift.simulate.scanning import Scanner
from endosift.simulate.schedule import Truth
from endosift.simulate.textures import pixel_grid, step

_CELL = 32
_N_POINTS = 512
_LEAST_IN_VIEW = 1 / 3


def with_focus(
    scenes: dict[str, Array],
    truths: Sequence[Truth],
    share: float,
    cores: Array,
    new_scanner: Callable[[Array], Scanner],
) -> tuple[Array, list[Truth]]:
    """Set a round patch of the second scene into the first, where the probe will pass.

    `new_scanner` makes scanners of given cores that all move alike. A frame's truth is the disease
    if that fills a third of its field.
    """
    (healthy, background), (disease, lesion) = scenes.items()
    x, y = np.broadcast_arrays(*pixel_grid())
    points = cores[:: -(-len(cores) // _N_POINTS)]
    seen = _seen(x, truths, new_scanner(points)) + 1j * _seen(y, truths, new_scanner(points))
    kept = seen[[truth.quality == "informative" for truth in truths]]
    kept = kept if len(kept) else seen
    centre = kept[len(kept) // 2].mean()
    swept = np.unique((kept / _CELL).round()) * _CELL
    radius = np.quantile(np.abs(swept - centre), share)
    inside = step(radius - np.abs(x + 1j * y - centre), 4)[..., None].astype(np.float32)
    in_view = (np.abs(seen - centre) < radius).mean(axis=1)
    return background * (1 - inside) + lesion * inside, [
        replace(truth, tissue=disease if shown >= _LEAST_IN_VIEW else healthy)
        for truth, shown in zip(truths, in_view, strict=True)
    ]


def _seen(coordinate: Array, truths: Sequence[Truth], scanner: Scanner) -> Array:
    """One coordinate of the place under each core in each frame, found by scanning a map of it."""
    scene = np.dstack([coordinate, coordinate]).astype(np.float32)
    return np.array([scanner.scan(scene, truth.quality, truth.kind) for truth in truths])
