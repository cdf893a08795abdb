"""The picture by which a user checks a calibration."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from endosift._types import Array
from endosift.geometry.bundle import Bundle
from endosift.report.palette import AGAINST_COLOUR, CLASS_COLOURS, SUPPORT_COLOUR

_CORE_COLOUR, _BAR_COLOUR = "#E4002B", CLASS_COLOURS[0]
_ZOOM_PITCHES = 20
_LAYOUT = [
    ["whole", "whole", "middle", "rim"],
    ["whole", "whole", "neighbours", "distances"],
]


def neighbour_counts(bundle: Bundle) -> Array:
    """Count the neighbours of each core two or more steps in, where the outline adds none."""
    counts: Array = bundle.mesh.degrees[bundle.mesh.interior(2)]
    return counts


def draw_calibration(path: Path, flat: Array, bundle: Bundle, dead: Array) -> None:
    """Save a PNG of the cores over the flat field, two zooms, and the mesh's distributions."""
    figure = Figure(figsize=(15, 7.6), layout="constrained")
    axes = figure.subplot_mosaic(_LAYOUT)  # type: ignore[arg-type]
    figure.suptitle(
        f"{len(bundle.centres):,} cores (red) at a pitch of {bundle.pitch:.2f} px; "
        f"about {len(dead):,} dead (blue)",
        fontsize=14,
    )
    whole = axes["whole"]
    _draw_cores(whole, flat, bundle.centres, dead, area=min(8000 / len(bundle.centres), 6))
    whole.set(title="The flat field", xlabel="x, px", ylabel="y, px")
    middle = bundle.centres.mean(axis=0)
    # The core furthest out is where a stray one would be.
    outermost = bundle.centres[np.argmax(np.hypot(*(bundle.centres - middle).T))]
    reach = _ZOOM_PITCHES * bundle.pitch / 2
    inwards = 0.4 * reach * np.sign(middle - outermost)
    for name, place in {"middle": middle, "rim": outermost + inwards}.items():
        _draw_cores(axes[name], flat, bundle.centres, dead, area=9)
        whole.add_patch(_zoom(axes[name], flat, place, reach))
        axes[name].set_title(f"At the {name}")
    _draw_neighbours(axes["neighbours"], neighbour_counts(bundle))
    _draw_distances(axes["distances"], bundle)
    figure.savefig(path, dpi=120, format="png", metadata={"Software": None})


def _draw_cores(axes: Axes, flat: Array, centres: Array, dead: Array, area: float) -> None:
    low, high = np.percentile(flat, (0.5, 99.8))
    axes.imshow(flat, cmap="gray", vmin=low, vmax=high)
    axes.autoscale(False)
    axes.scatter(centres[:, 0], centres[:, 1], s=area, color=_CORE_COLOUR, linewidths=0)
    axes.scatter(
        dead[:, 0], dead[:, 1], s=14 + 8 * area, facecolors="none", edgecolors=AGAINST_COLOUR
    )


def _zoom(axes: Axes, flat: Array, place: Array, reach: float) -> Rectangle:
    """Show the square around `place` at its own contrast, and return its outline."""
    side = min(round(2 * reach), *flat.shape)
    left, top = np.clip(place - side / 2, 0, np.subtract(flat.shape[::-1], side)).astype(int)
    axes.set(xlim=(left - 0.5, left + side - 0.5), ylim=(top + side - 0.5, top - 0.5))
    axes.images[0].set_clim(*np.percentile(flat[top : top + side, left : left + side], (0, 99.8)))
    return Rectangle((left - 0.5, top - 0.5), side, side, fill=False, color=SUPPORT_COLOUR, lw=1.5)


def _draw_neighbours(axes: Axes, counts: Array) -> None:
    shares = np.bincount(counts.clip(3, 9), minlength=10)[3:] / max(len(counts), 1)
    bars = axes.bar(["≤3", "4", "5", "6", "7", "8", "≥9"], shares, color=_BAR_COLOUR)
    axes.bar_label(bars, [f"{share:.1%}" if share >= 5e-4 else "" for share in shares])
    axes.set(title="Neighbours of an interior core", xlabel="Neighbours", ylabel="Share of cores")
    _style(axes)


def _draw_distances(axes: Axes, bundle: Bundle) -> None:
    start, end = bundle.centres[bundle.mesh.edges.T]
    lengths = np.hypot(*(start - end).T)
    weights = np.ones(len(lengths)) / len(lengths)
    limits = (0.4 * bundle.pitch, 2 * bundle.pitch)
    axes.hist(lengths, bins=60, range=limits, weights=weights, color=_BAR_COLOUR)
    axes.set(title="Distance between neighbours", xlabel="Distance, px", ylabel="Share of pairs")
    _style(axes)


def _style(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
