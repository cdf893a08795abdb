"""Colours that colour-blind readers can tell apart (Okabe and Ito's, and Paul Tol's)."""

from collections.abc import Iterable
from itertools import cycle

QUALITY_COLOURS = {
    "informative": "#009E73",
    "noise": "#505A6B",
    "motion": "#E69F00",
    "dropped": "#C3C9D2",
}
SUPPORT_COLOUR, AGAINST_COLOUR = "#FFB000", "#1E88E5"
OUTSIDE_COLOUR = "#B5D3EE"
CLASS_COLOURS = (
    "#0072B2",
    "#CC79A7",
    "#DDCC77",
    "#D55E00",
    "#332288",
    "#56B4E9",
    "#882255",
    "#999933",
)


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """Give each class a colour, in the order given; they repeat after eight."""
    return dict(zip(classes, cycle(CLASS_COLOURS)))


def bgr(colour: str) -> tuple[int, ...]:
    """Turn ``#RRGGBB`` into OpenCV's order: blue, green, red."""
    return tuple(bytes.fromhex(colour[1:]))[::-1]
