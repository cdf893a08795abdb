"""Tables of core centres from other software."""

from pathlib import Path

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.sheets import read_sheets


def read_centres(path: Path) -> Array:
    """Read the columns `x` and `y` of a CSV file or workbook, or two bare columns of numbers."""
    sheets = read_sheets(path, lambda cells: _names_axes(cells) or _is_point(cells))
    if not sheets:
        raise InputError(f"{path}: has no columns x and y. Give one row for each core, in pixels.")
    header, centres, columns = sheets[0].header, [], [0, 1]
    if _is_point(header):
        centres.append(_numbers(header))
    else:
        columns = [_names(header).index(axis) for axis in "xy"]
    for number, cells in sheets[0].rows:
        point = [cells[column] for column in columns if column < len(cells)]
        if _is_point(point):
            centres.append(_numbers(point))
        elif "".join(cells).strip():
            raise InputError(
                f"{path} row {number}: x and y must both be numbers. Mend or delete it."
            )
    return np.array(centres)


def _names(cells: list[str]) -> list[str]:
    return [cell.strip("# \t").casefold() for cell in cells]


def _names_axes(cells: list[str]) -> bool:
    return {"x", "y"} <= set(_names(cells))


def _numbers(cells: list[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells]


def _is_point(cells: list[str]) -> bool:
    try:
        return len(cells) == 2 and bool(np.isfinite(_numbers(cells)).all())
    except ValueError:
        return False
