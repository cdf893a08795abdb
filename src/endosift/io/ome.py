"""The series of an OME-TIFF, from its XML.

tifffile's own series would open any path that the XML names, and fill what is missing with zeros.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, XMLPullParser

import numpy as np

from endosift._types import Array
from endosift.io.tiff_metadata import AXES, MICROMETRES, SECONDS, Series, places_along, scaled

_MOST_PLANES_ELSEWHERE = 1_000_000


def ome_series(xml: str, file: Path, count: int, *, header_only: bool = False) -> list[Series]:
    """Return each series that has a picture among the `count` pages of `file`.

    Every file of a set can list all the planes of the set. `header_only` skips that list.
    """
    if header_only:
        xml = re.split(r"<(?:\w+:)?(?:TiffData|Plane)\b", xml, maxsplit=1)[0]
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    parser.feed(xml)
    _, root = next(parser.read_events())  # type: ignore[misc]
    assert isinstance(root, Element)
    found, first, files = [], 0, _Files(file, root, count)
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        series = _series(pixels, files, first)
        first += len(series.pictures)
        if series.is_here.any():
            found.append(series)
    return found


class _Files:
    """Tells the file that is being read from the others of its set."""

    def __init__(self, file: Path, root: Element, count: int) -> None:
        self.count, self.room = count, count + _MOST_PLANES_ELSEWHERE
        self._file, self._uuid = file, root.get("UUID")
        # A file that has been renamed, and states no identity, is the only file that it names.
        self._is_alone = len({uuid.text for uuid in root.iterfind(".//{*}UUID")}) == 1

    def name_of(self, data: Element) -> str:
        """Return "" for this file, or else a name in its folder."""
        uuid = data.find("{*}UUID")
        if uuid is None or self._is_alone or (uuid.text or "").strip() == self._uuid:
            return ""
        name = PureWindowsPath(uuid.get("FileName", "")).name
        return "" if name.casefold() == self._file.name.casefold() else name


def _series(pixels: Element, files: _Files, first: int) -> Series:
    channel = pixels.find("{*}Channel")
    sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in AXES}
    samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    sizes["C"] = max(1, sizes["C"] // samples)
    axes = pixels.get("DimensionOrder", "XYCZT")[:1:-1]
    runs = list(_runs(pixels, axes, sizes, files, first))
    names = [name for name, positions, _ in runs for _ in positions]
    interval = scaled(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"), SECONDS)
    across, down = (
        scaled(pixels.get(key), pixels.get(f"{key}Unit", "um"), MICROMETRES)
        for key in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return Series(
        tuple(sizes.values()),
        places_along(
            axes, [sizes[axis] for axis in axes], np.concatenate([run[1] for run in runs])
        ),
        np.concatenate([run[2] for run in runs]),
        names if any(names) else (),
        _times(pixels),
        1 / interval if interval else None,
        (across, down),
    )


def _runs(
    pixels: Element, axes: str, sizes: dict[str, int], files: _Files, first: int
) -> Iterator[tuple[str, Array, Array]]:
    """Yield each run of planes: its file, its positions in the series, and its pages."""
    total = math.prod(sizes.values())
    unstated = Element("TiffData", IFD=str(first), PlaneCount=str(total))
    for data in pixels.findall("{*}TiffData") or [unstated]:
        name, page, start = files.name_of(data), int(data.get("IFD", 0)), 0
        for axis in axes:
            start = start * sizes[axis] + int(data.get(f"First{axis}", 0))
        stated = data.get("PlaneCount", data.get("NumPlanes", 1 if "IFD" in data.attrib else 0))
        length = min(int(stated) or files.count, total - start, files.room)
        steps = np.arange(max(0, length if name else min(length, files.count - page)))
        files.room -= len(steps)
        yield name, start + steps, page + steps


def _times(pixels: Element) -> dict[tuple[int, ...], float]:
    return {
        tuple(int(plane.get(f"The{axis}", 0)) for axis in AXES): float(seconds) * SECONDS[unit]
        for plane in pixels.iterfind("{*}Plane")
        if (seconds := plane.get("DeltaT"))
        and (unit := plane.get("DeltaTUnit", "s").casefold()) in SECONDS
    }
