"""Sizes past which input is refused, before any memory is spent on it."""

from pathlib import Path

from endosift.errors import InputError

MEGABYTE = 1 << 20

MAX_FRAME_PIXELS = 40_000_000
MAX_MODEL_BYTES = 512 * MEGABYTE
MAX_MODEL_JSON_BYTES = 8 * MEGABYTE
MAX_ARCHIVE_MEMBERS = 4096
MAX_TABLE_ROWS = 500_000
MAX_TABLE_BYTES = 64 * MEGABYTE
MAX_SHEET_CELLS = 8_000_000


def check_frame_size(path: Path, height: int, width: int) -> tuple[int, int]:
    """Return the shape that a header declares, if frames of that size may be decoded."""
    if height < 1 or width < 1:
        raise InputError(f"{path}: its frames have no pixels. Export the recording again.")
    if height * width > MAX_FRAME_PIXELS:
        raise InputError(
            f"{path}: frames of {width}x{height} are over the limit of {MAX_FRAME_PIXELS:,} "
            "pixels. Crop or shrink them."
        )
    return int(height), int(width)
