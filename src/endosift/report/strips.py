"""Draw a recording's segments as a small timeline, of one size however long the recording."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from endosift.report.palette import bgr
from endosift.report.pictures import png

WIDTH, HEIGHT = 600, 16


def strip(segments: Sequence[Mapping[str, Any]], column: str, colours: Mapping[str, str]) -> bytes:
    """Draw one column of ``segments.csv`` as a PNG.

    Where several segments fall on one pixel, it is divided from the bottom up by their shares,
    so that brief rejections in a long recording are neither lost nor exaggerated.
    """
    ends = np.array([0, *(int(segment["last_frame"]) + 1 for segment in segments)])
    edges = np.arange(WIDTH + 1) * ends[-1] // WIDTH
    starts, stops = edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)
    heights = (np.arange(HEIGHT)[::-1, None] + 0.5) / HEIGHT
    image = np.full((HEIGHT, WIDTH, 3), bgr("#EEF1F5"), np.uint8)
    below = np.zeros(WIDTH)
    for value, colour in colours.items():
        frames = np.diff(ends) * [segment.get(column) == value for segment in segments]
        before, after = np.interp([starts, stops], ends, [0, *np.cumsum(frames)])
        share = (after - before) / (stops - starts)
        image[(below <= heights) & (heights < below + share)] = bgr(colour)
        below += share
    return png(image)
