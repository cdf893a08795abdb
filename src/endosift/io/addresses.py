"""Addresses: paths that name one recording of a file or folder that holds several.

The part follows a ``#``: ``slide.ome.tif#1`` is a file's second series, and ``p01#Ch2`` is the
images ``Ch2_000001.tif``, ``Ch2_000002.tif``... of the folder ``p01``. Any other path is its own
address, also where a real file or folder has a ``#`` in its name.
"""

import os
from pathlib import Path


def address_of(path: Path, part: str | None) -> Path:
    """Return the address of one part of a file or folder."""
    if part is None:
        return path
    named = path.resolve() if path.name in ("", "..") else path
    return named.parent / f"{named.name}#{part}"


def split_address(address: Path) -> tuple[Path, str | None]:
    """Return the file or folder that an address lies in, and the part that it names, if any."""
    name, _, part = address.name.rpartition("#")
    if name and part and not os.path.lexists(address) and os.path.lexists(address.parent / name):
        return address.parent / name, part
    return address, None


def on_disk(address: Path) -> Path:
    """Return the file or folder behind an address, or behind an image such as ``p01#Ch2/a.tif``."""
    return split_address(split_address(address.parent)[0] / address.name)[0]
