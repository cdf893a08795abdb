"""What a user says about a file, where the file leaves something open."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from endosift._types import Array
from endosift.errors import InputError

_AXIS_NAMES = {"channel": "channels (axis C)", "plane": "planes in depth (axis Z)"}
_MOST_LISTED = 8


@dataclass(frozen=True)
class Hints:
    """The options of `endosift.open`."""

    fps: float | None = None
    pixel_size: float | None = None
    width: int | None = None
    channel: int | None = None
    plane: int | None = None
    stills: bool = False

    def __post_init__(self) -> None:
        for name in ("fps", "pixel_size", "width"):
            if (value := getattr(self, name)) is not None and positive(value) is None:
                raise InputError(f"`{name}` must be a number above 0, not {value}.")
        for name in _AXIS_NAMES:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= 0):
                raise InputError(f"`{name}` must be a whole number from 0, not {value}.")


class AxisError(InputError):
    """A file has several channels or planes, and none of them has been chosen."""

    axis: str
    size: int


def choose(path: Path | str, axis: str, size: int, given: int | None) -> int:
    """Return the index to read along a file's `axis`, which is "channel" or "plane"."""
    if (given is None and size == 1) or (given is not None and given < size):
        return int(given or 0)
    if size == 1:
        error = AxisError(f"{path}: has only one {axis}, so `{axis}` cannot be {given}.")
    else:
        error = AxisError(
            f"{path}: has {size} {_AXIS_NAMES[axis]}. Set `{axis}` to the one to read, from 0 to "
            f"{size - 1}."
        )
    error.axis, error.size = axis, size
    raise error


def colour_channel(path: Path | str, samples: Array, channel: int) -> Array:
    """Return red, green or blue, for a format with no other channels. Grey has only channel 0."""
    colours = np.atleast_3d(samples)
    return colours[..., choose(path, "channel", 3 if colours.shape[2] >= 3 else 1, channel)]


def positive(value: Any) -> float | None:
    """Return a header's value as a rate or a size, or None if it cannot be one."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 1e-9 < number < 1e9 else None


def listed(names: Collection[str], conjunction: str = "and") -> str:
    """Word a list, of which only the first few are spelled out."""
    shown = list(islice(names, _MOST_LISTED))
    last = f"{len(names) - len(shown)} more" if len(names) > len(shown) else shown.pop()
    return f"{', '.join(shown)} {conjunction} {last}" if shown else last
