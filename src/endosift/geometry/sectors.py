"""The ring around each core, divided into equal sectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.grid import index_type
from endosift.geometry.mesh import Mesh

BLOCK = 256
"""Tables are cut into blocks of this many cores, whose working set fits the fastest cache."""


@dataclass(frozen=True)
class Sectors:
    """Where the value of each sector of each interior core comes from.

    A source below the number of cores is a core. The others count on through the crowded
    sectors, whose values are means. Each core's sectors are turned so that its first is not empty,
    which no rotation-invariant code can tell.

    Attributes
    ----------
    n_coded : int
        The cores that have a whole ring. The last block is padded beyond them.
    sources : (blocks, 1 + sectors, BLOCK) array
        The core itself, then each sector's source; an empty sector repeats the one before it.
    blends : (blocks, sectors, BLOCK) array
        How far an empty sector lies from that source towards the next full sector; else 0.
    members, ends : arrays
        The cores of the crowded sectors, end to end, and where each sector stops.
    """

    n_coded: int
    sources: Array
    blends: Array
    members: Array
    ends: Array

    @cached_property
    def single_blends(self) -> Array:
        """`blends` as float32."""
        return self.blends.astype(np.float32)


def divide_rings(centres: Array, mesh: Mesh, order: int) -> Sectors:
    """Divide each ring of `order` into 8 x `order` sectors, the first centred on +x."""
    cores = np.flatnonzero(mesh.interior(order))
    if not cores.size:
        raise InputError(
            f"none of the {len(centres)} cores is {order} or more steps from the rim. "
            "Use a lower order or a larger field."
        )
    count = 8 * order
    owners, members = mesh.rings(cores, order)
    x, y = (centres[members] - centres[cores[owners]]).T
    # Rows run downwards, so anticlockwise on the screen is towards -y.
    sector = np.floor(np.arctan2(-y, x) * count / (2 * np.pi) + 0.5).astype(np.intp) % count
    first = np.minimum.reduceat(sector, np.searchsorted(owners, np.arange(len(cores))))
    slots = owners * count + sector - first[owners]

    sizes = np.bincount(slots, minlength=len(cores) * count)
    crowded = sizes > 1
    sources = np.zeros(len(sizes), np.intp)
    sources[slots] = members
    sources[crowded] = len(centres) + np.arange(crowded.sum())
    sharing = crowded[slots]
    previous, blends = _bridge_gaps(sizes)
    table = np.column_stack([cores, sources[previous].reshape(-1, count)])
    return Sectors(
        n_coded=len(cores),
        sources=_in_blocks(table.astype(index_type(int(table.max()) + 1))),
        blends=_in_blocks(blends.reshape(-1, count)),
        members=members[sharing][np.argsort(slots[sharing], kind="stable")].astype(np.uint32),
        ends=np.cumsum(sizes[crowded]),
    )


def _bridge_gaps(sizes: Array) -> tuple[Array, Array]:
    """Find the last full slot up to each slot, and the share of the way to the next full one.

    Every core's first slot is full, so a gap at the end of one ring measures up to the start of
    the next, which is as far as once round to its own.
    """
    full = np.append(np.flatnonzero(sizes), len(sizes))
    rank = np.cumsum(sizes > 0)
    previous, following = full[rank - 1], full[rank]
    return previous, (np.arange(len(sizes)) - previous) / (following - previous)


def _in_blocks(table: Array) -> Array:
    padded = np.pad(table, ((0, -len(table) % BLOCK), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, BLOCK, table.shape[1]).swapaxes(1, 2))
