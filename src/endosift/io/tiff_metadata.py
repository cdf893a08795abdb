"""Pixel size, frame rate and channels, as ImageJ, OME and plain TIFF state them."""

import re
from typing import TYPE_CHECKING, Any

from endosift.io.recording import positive

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_MICROMETRES = {
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "\\u00b5m", "micron", "microns"), 1.0),
    **{"micrometer": 1.0, "micrometre": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "inch": 25400.0},
}
_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3}
_COARSEST_MICROSCOPE = 20.0


def pixel_size(tiff: "TiffFile", page: "TiffPage") -> float | None:
    """Return micrometres per pixel, unless the resolution is only a screen's or a printer's."""
    ome = _ome_pixels(page)
    if size := _scaled(ome.get("PhysicalSizeX"), ome.get("PhysicalSizeXUnit", "um"), _MICROMETRES):
        return size
    imagej = tiff.imagej_metadata or {}
    unit = str(imagej.get("unit") or _TAG_UNITS.get(page.resolutionunit))
    pixels, units = page.tags.valueof("XResolution", default=(0, 1))[:2]
    size = _scaled(units / pixels if pixels else None, unit, _MICROMETRES)
    if size and unit in ("inch", "cm"):
        is_scanner = unit == "inch" and pixels / units % 300 == 0
        return None if size > _COARSEST_MICROSCOPE or is_scanner else size
    return size


def frame_rate(tiff: "TiffFile", page: "TiffPage") -> float | None:
    """Return frames per second, if stated."""
    imagej, ome = tiff.imagej_metadata or {}, _ome_pixels(page)
    interval = _scaled(imagej.get("finterval"), imagej.get("tunit", "s"), _SECONDS) or _scaled(
        ome.get("TimeIncrement"), ome.get("TimeIncrementUnit", "s"), _SECONDS
    )
    return 1 / interval if interval else positive(imagej.get("fps"))


def interleaves_channels(tiff: "TiffFile", page: "TiffPage") -> bool:
    """Whether the pages alternate between channels.

    Channels alone do not count: that is how many programs label a plain stack.
    """
    if imagej := tiff.imagej_metadata:
        return bool(1 < imagej.get("channels", 1) < imagej.get("images", 1))
    channels, times, slices = (int(_ome_pixels(page).get(f"Size{axis}", 1)) for axis in "CTZ")
    return channels > page.samplesperpixel and times * slices > 1


def _ome_pixels(page: "TiffPage") -> dict[str, str]:
    element = re.search(r"<(?:\w+:)?Pixels\s[^>]*", page.description) if page.is_ome else None
    return dict(re.findall(r'\s(\w+)="([^"]*)"', element[0])) if element else {}


def _scaled(value: Any, unit: Any, factors: dict[str, float]) -> float | None:
    return positive((positive(value) or 0) * factors.get(str(unit).casefold(), 0))
