"""Sparse irregular local binary patterns: texture straight from the values of cores."""

import numpy as np

from endosift._jit import kernel
from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.geometry.sectors import BLOCK

# In units of the precision at the largest value: rounding of both sides, and of the interpolation.
_TIE = 4


def silbp(values: Array, bundle: Bundle, order: int = 1) -> Array:
    """Histogram the rotation-invariant uniform patterns around a bundle's cores.

    The cores `order` steps from a core fall into 8 x `order` equal sectors. A sector's value is
    their mean, or is interpolated around the ring where it has none, and it counts as 1 unless it
    is below the central core by more than rounding. Cores nearer the rim than `order` are skipped.

    Parameters
    ----------
    values : (n,) array
        One for each core, corrected for gain and background, as `Bundle.sample` gives them.
    bundle : Bundle
    order : int
        The ring's distance, in edges of the mesh.

    Returns
    -------
    (8 * order + 2,) array
        Shares that sum to 1. Bin k holds the uniform patterns with k ones, and the last bin all
        other patterns.

    References
    ----------
    Leonovych et al., "Texture descriptors for classifying sparse, irregularly sampled optical
    endomicroscopy images".

    Examples
    --------
    >>> from endosift.geometry.lattice import assumed_lattice
    >>> bundle = Bundle(assumed_lattice())
    >>> silbp(np.ones(len(bundle.centres)), bundle)
    array([0., 0., 0., 0., 0., 0., 0., 0., 1., 0.])
    """
    values = bundle.check_values(values)
    sectors = bundle.sectors(order)
    single = np.can_cast(values.dtype, np.float32)
    pool: Array = np.empty(len(values) + len(sectors.ends), np.float32 if single else np.float64)
    own = pool[: len(values)]
    own[:] = values
    largest = np.maximum(own.max(), -own.min())
    if not np.isfinite(largest):
        raise InputError("the core values hold NaN or infinity. Replace or drop those frames.")
    _average(own, sectors.members, sectors.ends, pool[len(values) :])
    counts = np.zeros(8 * order + 2, np.int64)
    _count_patterns(
        pool,
        sectors.sources,
        sectors.single_blends if single else sectors.blends,
        sectors.n_coded,
        -_TIE * np.finfo(pool.dtype).eps * largest,
        np.empty((8 * order + 2, BLOCK), pool.dtype),
        np.empty((4, BLOCK), np.int32),
        counts,
    )
    return counts / sectors.n_coded


@kernel
def _average(values: Array, members: Array, ends: Array, means: Array) -> None:
    start = 0
    for sector in range(len(ends)):
        total = np.float64(0)
        for member in range(start, ends[sector]):
            total += values[members[np.uint64(member)]]
        means[sector] = total / (ends[sector] - start)
        start = ends[sector]


@kernel
def _count_patterns(
    pool: Array,
    sources: Array,
    blends: Array,
    n_coded: int,
    floor: float,
    gathered: Array,
    state: Array,
    counts: Array,
) -> None:
    """Code a block of cores at a time: gather, then sweep the sectors with cores side by side."""
    n_sectors = blends.shape[1]
    centre, following = gathered[0], gathered[n_sectors + 1]
    ones, rises, later, codes = state[0], state[1], state[2], state[3]
    for block in range(len(sources)):
        for row in range(n_sectors + 1):
            source, target = sources[block, row], gathered[row]
            for i in range(BLOCK):
                target[i] = pool[source[i]]
        for i in range(BLOCK):
            following[i] = gathered[1, i]
            later[i] = following[i] - centre[i] >= floor
            ones[i] = rises[i] = 0
        # Going backwards, the next full sector is always the last one seen.
        for sector in range(n_sectors - 1, -1, -1):
            value, blend = gathered[sector + 1], blends[block, sector]
            for i in range(BLOCK):
                here, ahead, share = value[i], following[i], blend[i]
                bit = np.int32(here - centre[i] + share * (ahead - here) >= floor)
                # An exact choice of one or the other; a condition becomes a slow masked store.
                empty = np.ceil(share)
                following[i] = here - empty * here + empty * ahead
                ones[i] += bit
                rises[i] += bit > later[i]
                later[i] = bit
        for i in range(BLOCK):
            codes[i] = ones[i] if rises[i] <= 1 else n_sectors + 1
        for i in range(min(BLOCK, n_coded - block * BLOCK)):
            counts[np.uint32(codes[i])] += 1
