"""What ImageJ, Micro-Manager, ScanImage and tifffile say about a TIFF's pages."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from endosift._types import Array
from endosift.io.hints import positive

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

AXES = "TZC"
_MU = "\N{GREEK SMALL LETTER MU}"
MICROMETRES = {
    **dict.fromkeys(("um", f"{_MU}m", "\\u00b5m", "micron", "microns"), 1.0),
    **dict.fromkeys(("micrometer", "micrometre", "micrometers", "micrometres"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0},
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", f"{_MU}s", "\\u00b5s", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    "ns": 1e-9,
}
_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_COARSEST_MICROSCOPE = 20.0


class UnknownAxisError(Exception):
    """A stack has an axis that is not time, depth or channel. The argument is its letter."""


@dataclass(frozen=True)
class Series:
    """The pictures of one stack, and the place of each in time, depth and channel.

    Attributes
    ----------
    sizes : tuple of int
        The declared lengths of the axes T, Z and C.
    places : ndarray, shape (n, 3)
        Each picture's index along those axes.
    pictures : ndarray, shape (n,)
        Each picture's number in its file.
    files : sequence of str
        The name of the file that holds each picture, or "" for this one; empty if all are here.
    times : mapping
        Seconds, by place.
    means_channels : bool
        Whether a lone channel axis is meant. Many programs label a plain stack so.
    """

    sizes: tuple[int, ...]
    places: Array
    pictures: Array
    files: Sequence[str] = ()
    times: dict[tuple[int, ...], float] | None = None
    fps: float | None = None
    spacing: tuple[float | None, float | None] = (None, None)
    means_channels: bool = False

    @property
    def is_here(self) -> Array:
        return np.array(self.files) == "" if self.files else np.ones(len(self.pictures), bool)


def regular_series(axes: str, shape: Sequence[int], count: int, first: int = 0) -> Series:
    """Return the series whose `count` pictures run through `axes`, the last one fastest."""
    sizes = dict(zip(axes, shape, strict=True))
    places = places_along(axes, shape, np.arange(count))
    return Series(tuple(sizes.get(axis, 1) for axis in AXES), places, first + np.arange(count))


def places_along(axes: str, shape: Sequence[int], positions: Array) -> Array:
    """Return the (n, 3) indices in T, Z and C of positions in an array with these axes."""
    places = np.zeros((len(positions), 3), np.int64)
    for axis, size in zip(axes[::-1], shape[::-1], strict=True):
        positions, places[:, AXES.index(axis)] = np.divmod(positions, size)
    return places


def imagej_series(tiff: "TiffFile", count: int) -> Series:
    """The stack of ImageJ or Micro-Manager, which may leave out its length."""
    stated = tiff.imagej_metadata or {}
    sizes = {"C": int(stated.get("channels", 1)), "Z": int(stated.get("slices", 1))}
    total = max(count, int(stated.get("images", 0)))
    sizes["T"] = max(int(stated.get("frames", 1)), -(-total // math.prod(sizes.values())))
    order = str(stated.get("order", "")).upper().removeprefix("XY")[::-1]
    axes = order if sorted(order) == sorted(AXES) else AXES
    interval = scaled(stated.get("finterval"), stated.get("tunit", "s"), SECONDS)
    return replace(
        regular_series(axes, [sizes[axis] for axis in axes], count),
        fps=1 / interval if interval else positive(stated.get("fps")),
    )


def scanimage_series(page: "TiffPage", count: int) -> Series | None:
    """ScanImage's stack, if it wrote this page. It lists its settings as lines of MATLAB."""
    text = f"{page.software}\n{page.description}"

    def numbers(*names: str) -> list[float]:
        lines = (re.search(rf"\.{name}\s*=(.*)", text) for name in names)
        value = next((line[1] for line in lines if line), "").replace("true", "1")
        return [float(number) for number in re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", value)]

    def first(*names: str) -> float:
        return next(iter(numbers(*names)), 0)

    n_channels = len(numbers("channelSave", "channelsSave")) or int(first("numberOfChannelsSave"))
    if not n_channels:
        return None
    rate = first("scanFrameRate", r"acq\.frameRate") / (first("logAverageFactor") or 1)
    is_fast = first(r"hFastZ\.enable", "fastZEnable")
    n_planes = int(first("actualNumSlices", "numSlices", "stackNumSlices", "numberOfZSlices")) or 1
    if is_fast:
        n_planes = int(first("numFramesPerVolumeWithFlyback", "numFramesPerVolume")) or n_planes
        rate = first("scanVolumeRate") or rate / n_planes
    elif ".hStackManager.enable" in text and not first(r"hStackManager\.enable"):
        n_planes = 1
    sizes = {"T": -(-count // (n_planes * n_channels)), "Z": n_planes, "C": n_channels}
    axes = "TZC" if is_fast else "ZTC"
    series = regular_series(axes, [sizes[axis] for axis in axes], count)
    return replace(series, fps=positive(rate), means_channels=True)


def described_stack(page: "TiffPage") -> tuple[list[int], str]:
    """Return the shape and the axes, if any, of the array that tifffile wrote from this page on."""
    description = page.shaped_description or ""
    stated = json.loads(description) if description.startswith("{") else {}
    shape = [int(size) for size in stated.get("shape", ())]
    axes = str(stated.get("axes", "")).upper()
    # Editors copy the description along when they crop a picture.
    if not shape or math.prod(shape) % page.size or page.imagewidth not in shape[-2:]:
        return [], ""
    return shape, axes if len(axes) == len(shape) else ""


def shaped_series(page_at: Callable[[int], "TiffPage"], count: int, per_page: int) -> list[Series]:
    """The arrays that tifffile wrote. Those that only continue the one before are joined to it."""
    found: list[Series] = []
    first, size = 0, page_at(0).size // per_page
    while first < count:
        page = page_at(first // per_page)
        shape, axes = _leading_axes(*described_stack(page), page.size // per_page)
        if math.prod(shape) == 1 and not found:
            return []
        series = regular_series(axes, shape, min(math.prod(shape), count - first), first)
        series = replace(series, means_channels=True)
        is_named = '"name"' in page.description
        if (
            found
            and not is_named
            and page.size // per_page == size
            and (joined := _joined(found[-1], series))
        ):
            found[-1] = joined
        else:
            found.append(series)
        first, size = first + math.prod(shape), page.size // per_page
    return found


def _leading_axes(shape: list[int], axes: str, picture_size: int) -> tuple[list[int], str]:
    """Drop the axes within a picture, and name the others. Nameless ones are T, then Z, then C."""
    leading = next((n for n in range(len(shape)) if math.prod(shape[n:]) <= picture_size), 0)
    kept = [n for n in range(leading) if shape[n] > 1]
    letters = [axes[n] if axes else "Q" for n in kept]
    n_nameless = sum(letter in "QI" for letter in letters)
    spare = [axis for axis in ("TZC" if n_nameless > 2 else "TCZ") if axis not in letters]
    named = [spare.pop(0) if letter in "QI" and spare else letter for letter in letters]
    if strange := [axis for n, axis in enumerate(named) if axis not in AXES or axis in named[:n]]:
        raise UnknownAxisError(strange[0])
    return [shape[n] for n in kept], "".join(named)


def _joined(earlier: Series, later: Series) -> Series | None:
    if earlier.sizes[1:] != later.sizes[1:]:
        return None
    return replace(
        earlier,
        sizes=(earlier.sizes[0] + later.sizes[0], *earlier.sizes[1:]),
        places=np.concatenate([earlier.places, later.places + np.array([earlier.sizes[0], 0, 0])]),
        pictures=np.concatenate([earlier.pictures, later.pictures]),
    )


def resolution(tiff: "TiffFile", page: "TiffPage") -> tuple[float | None, float | None, bool]:
    """Return a pixel's width and height, and whether they are micrometres or only a ratio."""
    imagej = tiff.imagej_metadata or {}
    unit = str(imagej.get("unit") or _TAG_UNITS.get(page.resolutionunit))
    # Micro-Manager names the unit that it would like shown, and counts pixels per centimetre.
    unit = "cm" if _TAG_UNITS.get(page.resolutionunit) == "cm" else unit
    ratios = (page.tags.valueof(f"{axis}Resolution", default=(0, 1))[:2] for axis in "XY")
    across, down = (positive(units / pixels) if pixels else None for pixels, units in ratios)
    size = scaled(across, unit, MICROMETRES)
    is_scanner = unit == "inch" and across is not None and round(1 / across, 6) % 300 == 0
    if not size or is_scanner or (unit in ("inch", "cm") and size > _COARSEST_MICROSCOPE):
        return across, down, False
    return size, scaled(down, imagej.get("yunit", unit), MICROMETRES), True


def in_unknown_units(tiff: "TiffFile") -> list[str]:
    """Name what ImageJ's metadata states in a unit that cannot be converted."""
    imagej = tiff.imagej_metadata or {}
    known = {
        "pixel size": str(imagej.get("unit") or "um").casefold()
        in {*MICROMETRES, "pixel", "pixels"},
        "frame interval": str(imagej.get("tunit") or "s").casefold()
        in {*SECONDS, "frame", "frames"},
    }
    return [quantity for quantity, is_known in known.items() if not is_known]


def scaled(value: Any, unit: Any, factors: dict[str, float]) -> float | None:
    """Return a stated length or time in micrometres or seconds; None if the unit is unknown."""
    return positive((positive(value) or 0) * factors.get(str(unit).casefold(), 0))
