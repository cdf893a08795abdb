"""Tissue as the probe would see it without a bundle: one painter for each kind."""

from collections.abc import Callable

import numpy as np

from endosift._types import Array
from endosift.simulate.settings import FORMER_NAMES
from endosift.simulate.textures import (
    CANVAS,
    blur,
    borders,
    clouds,
    elongate,
    look_up,
    nearest,
    pixel_grid,
    scatter,
    spots,
    step,
    strands,
    warp,
)


def paint_scene(tissue: str, rng: np.random.Generator) -> Array:
    """Paint one patient's tissue on a canvas three fields wide.

    Returns float32 of shape (height, width, 2), with a mean of 1: the layer in focus, and another
    beneath it.
    """
    sharp = _PAINTERS[FORMER_NAMES.get(tissue, tissue)](rng)
    sharp *= np.exp(rng.uniform(0.04, 0.13) * (clouds(rng, 4) + clouds(rng, 11)))
    # Tissue is not flat, so parts of it lie out of focus.
    focus = step(clouds(rng, 130) + rng.uniform(0, 1.5), 1.0) * rng.uniform(0.4, 0.75) + 0.25
    scene = focus * sharp + (1 - focus) * blur(sharp, rng.uniform(5, 10))
    scene += rng.uniform(0, 0.5) * scene.mean()
    uneven = clouds(rng, 150) + 0.35 * clouds(rng, 45)
    scene *= np.exp(rng.uniform(0.05, 0.35) * uneven)
    scene = blur(scene / scene.mean(), rng.uniform(0.5, 1.1))
    return np.dstack([scene, np.rot90(scene)])


def _elastin(rng: np.random.Generator) -> Array:
    """Bright elastin strands round dark alveoli, with a few macrophages."""
    near = strands(rng, int(rng.integers(45, 110)), (2, 5), 0.09, 330)
    far = blur(strands(rng, 90, (2, 7), 0.12, 250), 3.0)
    cells = spots(rng, scatter(rng, rng.uniform(90, 250), 0.5), 5)
    return np.asarray(0.04 + near * np.exp(0.35 * clouds(rng, 40)) + 0.4 * far + 0.7 * cells)


def _nuclei(rng: np.random.Generator) -> Array:
    """Crowded dark nuclei in a stained background."""
    spacing = rng.uniform(11, 17)
    nuclei = spots(rng, scatter(rng, spacing, 0.3), 0.3 * spacing)
    return np.asarray((1 - 0.85 * nuclei) * np.exp(0.15 * clouds(rng, 20)))


def _whorls(rng: np.random.Generator) -> Array:
    """Spindle cells wound round centres."""
    centres = scatter(rng, rng.uniform(80, 130), 0.22)
    _, cell = nearest(centres)
    x, y = pixel_grid()
    dx, dy = x - centres[:, 0].astype(np.float32)[cell], y - centres[:, 1].astype(np.float32)[cell]
    along = np.abs(np.arctan2(dy, dx) + 1) * rng.uniform(5, 9) + cell * 37 % 600
    layers = look_up(clouds(rng, rng.uniform(3, 4.5)), np.hypot(dx, dy), along)
    return warp(rng, np.exp(0.4 * blur(layers, 0.7)), 60, 0.08)


def _epithelium(rng: np.random.Generator) -> Array:
    """Squamous cells with bright borders, and the odd capillary loop."""
    seeds = scatter(rng, rng.uniform(11, 26), 0.22)
    _, cell = nearest(seeds)
    walls = blur(borders(cell), 1.1) * np.exp(0.3 * clouds(rng, 14))
    cells = rng.uniform(0.25, 0.42, len(seeds)).astype(np.float32)[cell] + 1.1 * walls
    loops = blur(spots(rng, scatter(rng, 260, 0.4), 13), 3.0) * np.exp(0.4 * clouds(rng, 6))
    return warp(rng, cells + rng.uniform(0, 1.2) * loops, 90, 0.1)


def _villi(rng: np.random.Generator) -> Array:
    """Broad dark folds of epithelium between pools of dye."""
    folds = elongate(clouds(rng, rng.uniform(70, 170)), rng.uniform(1, 2.5))
    height = folds + rng.uniform(0.02, 0.06) * clouds(rng, 14)
    pool = step(height - rng.uniform(0.1, 1), rng.uniform(0.03, 0.2))
    debris = blur(spots(rng, scatter(rng, 30, 0.5), 3), 1.2)
    stroma = step(-height - rng.uniform(0.6, 1.2), 0.2) * np.exp(0.4 * clouds(rng, 7))
    walls = blur(borders(nearest(scatter(rng, 15, 0.25))[1]), 1.3)
    return np.asarray(0.16 + 0.12 * walls + pool * (1 - 0.6 * debris) + 0.5 * stroma)


def _stroma(rng: np.random.Generator) -> Array:
    """Wavy collagen that runs mostly one way, and so resembles a motion streak."""
    fibres = elongate(clouds(rng, rng.uniform(4, 8)), rng.uniform(1.5, 3))
    cells = spots(rng, scatter(rng, 32, 0.5), 3)
    return warp(rng, np.exp(0.33 * fibres) * (1 - 0.6 * cells), 70, 0.2)


def _crypts(rng: np.random.Generator) -> Array:
    """Round glands with goblet cells, in a bright lamina propria."""
    spacing = rng.uniform(85, 140)
    distance, _ = nearest(scatter(rng, spacing, 0.12))
    radius = blur(distance, 3.0) / spacing + 0.012 * clouds(rng, 16)
    outside = step(radius - rng.uniform(0.36, 0.44), 0.025)
    goblets = blur(spots(rng, scatter(rng, 19, 0.35), 4), 1.5)
    gland = 0.35 * (1 - 0.6 * goblets) * (0.4 + 0.6 * step(radius - 0.09, 0.03))
    return warp(rng, gland + 0.6 * outside * np.exp(0.35 * clouds(rng, 7)), 120, 0.1)


def _vessels(rng: np.random.Generator) -> Array:
    """Bright capillaries that carry dark blood cells through dim stroma."""
    lumen = blur(strands(rng, int(rng.integers(14, 30)), (7, 18), 0.16, CANVAS / 2), 1.5)
    blood = spots(rng, scatter(rng, 12, 0.35), 2.5)
    return np.asarray(0.3 * np.exp(0.22 * clouds(rng, 13)) + lumen * (1 - 0.7 * blood))


def _nerves(rng: np.random.Generator) -> Array:
    """A few thin bright strands on an even ground."""
    thin = strands(rng, int(rng.integers(22, 60)), (1, 3), rng.uniform(0.02, 0.08), 520)
    return np.asarray(rng.uniform(0.02, 0.15) + thin)


def _elongated(rng: np.random.Generator) -> Array:
    """Squamous cells that are two to four times as long as they are wide, and lie one way."""
    walls = borders(nearest(scatter(rng, rng.uniform(11, 20), 0.25))[1])
    walls = blur(elongate(walls, rng.uniform(2.3, 4)), 1.1) * np.exp(0.3 * clouds(rng, 14))
    return warp(rng, rng.uniform(0.15, 0.6) + walls, 110, 0.12)


_PAINTERS: dict[str, Callable[[np.random.Generator], Array]] = {
    "elastin": _elastin,
    "nuclei": _nuclei,
    "whorls": _whorls,
    "epithelium": _epithelium,
    "villi": _villi,
    "stroma": _stroma,
    "crypts": _crypts,
    "vessels": _vessels,
    "nerves": _nerves,
    "elongated": _elongated,
}
