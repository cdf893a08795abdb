"""Calibration and reconstruction beside PyFibreBundle, and SILBP beside a SciPy sparse product."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pybundle
from harness import Case
from scipy import sparse

from endosift import Bundle, features
from endosift.geometry.lattice import assumed_lattice
from endosift.simulate.frames import simulate_bundle
from endosift.simulate.settings import Simulation

SIZE = 512


def flat_field(side, pitch, dtype):
    """A simulated bundle on a 1280x960 sensor."""
    flat = simulate_bundle(Simulation(raw=True, size=side, pitch=pitch)).flat
    flat = np.pad(flat, ((0, 960 - side), (0, 1280 - side)), constant_values=flat[0, 0])
    return (flat >> 4).astype(dtype) if dtype == np.uint8 else flat


def calibrate(flat):
    """Everything up to the first reconstruction: cores, gains, the mesh and the grid."""
    bundle = Bundle.from_flat_field(flat)
    bundle.grid(SIZE)
    return bundle


def peer_calibrate(flat, pitch):
    """The same, though told the pitch."""
    return pybundle.calib_tri_interp(flat, pitch, SIZE, normalise=flat, filterSize=None, mask=True)


def sample_and_reconstruct(bundle, raw):
    return bundle.reconstruct(bundle.sample(raw), SIZE)


def sector_matrix(bundle, order):
    """The sparse matrix from core values to the values of every sector, empty ones included."""
    table, n_cores = bundle.sectors(order), len(bundle.centres)
    sizes = np.diff(table.ends, prepend=0)
    means = sparse.csr_array(
        (np.repeat(1 / sizes, sizes), table.members, np.r_[0, table.ends]), (len(sizes), n_cores)
    )
    pool = sparse.vstack([sparse.eye_array(n_cores), means], "csr")
    before, blends = (
        blocks.swapaxes(1, 2).reshape(-1, 8 * order)[: table.n_coded]
        for blocks in (table.sources[:, 1:], table.blends)
    )
    after = before
    for _ in range(8 * order):
        after = np.where(blends > 0, np.roll(after, -1, axis=1), before)
    near, far = (sparse.diags_array(share.ravel()) for share in (1 - blends, blends))
    matrix = (near @ pool[before.ravel()] + far @ pool[after.ravel()]).astype(np.float32)
    matrix.eliminate_zeros()
    return matrix


def sparse_silbp(matrix, values, bundle, order):
    sectors = (matrix @ values).reshape(-1, 8 * order)
    bits = sectors >= values[bundle.mesh.interior(order), None]
    changes = (bits != np.roll(bits, 1, axis=1)).sum(axis=1)
    codes = np.where(changes <= 2, bits.sum(axis=1), 8 * order + 1)
    return np.bincount(codes, minlength=8 * order + 2) / len(codes)


def cases() -> Iterator[Case]:
    for side, pitch, dtype in [(944, 5.15, np.uint8), (944, 5.15, np.uint16), (944, 10, np.uint8)]:
        flat = flat_field(side, pitch, dtype)
        bundle, theirs = calibrate(flat), peer_calibrate(flat, pitch)
        name = f"{len(bundle.centres):,} cores, {8 * flat.itemsize}-bit"
        yield Case(
            f"Calibration with mesh and grid, {name}",
            partial(calibrate, flat),
            "PyFibreBundle",
            partial(peer_calibrate, flat, pitch),
        )
        yield Case(
            f"Sampling and reconstruction to {SIZE}x{SIZE}, {name}",
            partial(sample_and_reconstruct, bundle, flat),
            "PyFibreBundle, Numba",
            partial(pybundle.recon_tri_interp, flat, theirs, numba=True),
        )
    lattice = assumed_lattice()
    for radius, order in [(0.3735, 1), (0.15, 1), (0.5, 1), (0.3735, 2)]:
        bundle = Bundle(lattice[np.hypot(*lattice.T) <= radius])
        values = np.random.default_rng(0).random(len(bundle.centres), np.float32)
        matrix = sector_matrix(bundle, order)
        ours = partial(features.silbp, values, bundle, order)
        assert abs(ours() - sparse_silbp(matrix, values, bundle, order)).sum() < 1e-3
        yield Case(
            f"SILBP, order {order}, {len(values):,} cores",
            ours,
            "SciPy sparse product, the sums alone",
            partial(matrix.dot, values),
        )
        if radius == 0.3735:
            whole = partial(sparse_silbp, matrix, values, bundle, order)
            yield Case("The same", ours, "SciPy and NumPy, to the histogram", whole)
