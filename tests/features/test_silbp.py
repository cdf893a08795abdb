import math
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest
from core_layouts import hexagonal
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from endosift.errors import InputError
from endosift.features.core_patterns import silbp
from endosift.geometry.bundle import Bundle
from endosift.io.readers import open_recording


def reference_mesh(centres):
    triangles = [list(combinations(sorted(t), 2)) for t in Delaunay(centres).simplices.tolist()]
    length = {e: math.dist(centres[e[0]], centres[e[1]]) for sides in triangles for e in sides}
    pitch = np.median(list(length.values()))
    uses = Counter(e for t in triangles if max(length[e] for e in t) <= 2 * pitch for e in t)
    neighbours = defaultdict(set)
    for a, b in uses:
        neighbours[a].add(b)
        neighbours[b].add(a)
    rim = {core for edge, count in uses.items() if count == 1 for core in edge}
    return neighbours, rim | (set(range(len(centres))) - set(neighbours))


def reference(values, centres, order):
    neighbours, rim = reference_mesh(centres)
    count = 8 * order
    histogram = np.zeros(count + 2)
    for core, (x, y) in enumerate(centres):
        ring, inside = {core}, set()
        for _ in range(order):
            inside |= ring
            ring = set().union(*(neighbours[member] for member in ring)) - inside
        if inside & rim:
            continue
        sectors = defaultdict(list)
        for member in ring:
            turn = math.atan2(y - centres[member, 1], centres[member, 0] - x) / math.tau
            sectors[round(turn * count) % count].append(float(values[member]))
        means = [sum(members) / len(members) for members in sectors.values()]
        bits = np.interp(range(count), list(sectors), means, period=count) >= values[core] - 1e-9
        histogram[bits.sum() if (bits != np.roll(bits, 1)).sum() <= 2 else -1] += 1
    return histogram / histogram.sum()


def levels(count, top=12, seed=0):
    """Few grey levels, so that ties are everywhere."""
    return np.random.default_rng(seed).integers(0, top, count)


LAYOUTS = {
    "regular": hexagonal(jitter=0),
    "jittered": hexagonal(jitter=0.15, angle=0.4),
    "holed": np.delete(hexagonal(), [100, 101, 102, 250, 300, 322], axis=0),
    "random": np.random.default_rng(1).random((1500, 2)) * 100,
}


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_equals_the_reference(layout, order):
    centres = LAYOUTS[layout]
    if layout == "regular":  # Its rim has edges of exactly two pitches, which rounding decides.
        centres = centres + np.random.default_rng(0).normal(0, 1e-3, centres.shape)
    values = levels(len(centres))
    expected = reference(values, centres, order)
    for dtype in (np.uint8, np.float32, np.float64):
        np.testing.assert_array_equal(silbp(values.astype(dtype), Bundle(centres), order), expected)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", ["paper", "colour"])
def test_equals_the_reference_on_a_real_bundle(data, name, order):
    flat, target = (
        open_recording(data / "bundles" / f"{name}-{kind}.tif").frame(0).pixels
        for kind in ("flat", "target")
    )
    whole = Bundle.from_flat_field(flat)
    corner = (whole.centres < whole.centres.mean(axis=0)).all(axis=1)
    centres, values = whole.centres[corner], np.rint(whole.sample(target)[corner]).astype(float)
    np.testing.assert_array_equal(
        silbp(values, Bundle(centres), order), reference(values, centres, order)
    )


@pytest.mark.bounds
@pytest.mark.parametrize("order", [1, 2])
def test_equals_the_reference_on_a_tiny_bundle(order):
    centres = hexagonal(8, jitter=0.2)
    values = np.random.default_rng(0).normal(size=len(centres))
    np.testing.assert_allclose(
        silbp(values, Bundle(centres), order), reference(values, centres, order)
    )


JITTERED = Bundle(LAYOUTS["jittered"])
COUNT = len(JITTERED.centres)


@given(
    gain=st.floats(0.01, 1000),
    offset=st.floats(-100, 100),
    order=st.integers(1, 3),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_gain_and_offset_change_nothing(gain, offset, order, dtype):
    values = levels(COUNT).astype(dtype)
    changed = values * dtype(gain) + dtype(offset * gain)
    np.testing.assert_array_equal(silbp(changed, JITTERED, order), silbp(values, JITTERED, order))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_quarter_turns_change_nothing(layout, order):
    centres = LAYOUTS[layout]
    values = levels(len(centres))
    expected = silbp(values, Bundle(centres), order)
    for _ in range(3):
        centres = np.column_stack([centres[:, 1], 200 - centres[:, 0]])
        np.testing.assert_array_equal(silbp(values, Bundle(centres), order), expected)


def test_the_order_of_cores_changes_nothing():
    values, shuffle = levels(COUNT), np.random.default_rng(0).permutation(COUNT)
    shuffled = silbp(values[shuffle], Bundle(JITTERED.centres[shuffle]))
    np.testing.assert_array_equal(shuffled, silbp(values, JITTERED))


def test_other_monotonic_maps_do_change_it():
    values = levels(COUNT).astype(float)
    assert abs(silbp(np.exp(values), JITTERED) - silbp(values, JITTERED)).sum() > 0.05


@pytest.mark.parametrize("level", [0, 0.1, -7, 65535])
@pytest.mark.parametrize("order", [1, 3])
def test_a_flat_frame_is_all_ones(level, order):
    assert silbp(np.full(COUNT, level, np.float32), JITTERED, order)[8 * order] == 1


def test_a_ramp_lights_half_of_each_ring():
    bundle = Bundle(LAYOUTS["regular"])
    assert silbp(bundle.centres @ [1, 0.1], bundle)[4] == 1


def test_strided_and_read_only_values():
    values = levels(2 * COUNT).astype(np.float32)[::2]
    values.flags.writeable = False
    np.testing.assert_array_equal(silbp(values, JITTERED), silbp(values.copy(), JITTERED))


@pytest.mark.parametrize(
    ("values", "order", "message"),
    [
        (np.ones(COUNT - 1), 1, "one number for each"),
        (np.r_[np.ones(COUNT - 1), np.nan], 1, "NaN"),
        (np.ones(COUNT), 0, "from 1 up"),
        (np.ones(COUNT), 1.5, "whole number"),
        (np.ones(COUNT), 40, "steps from the rim"),
    ],
)
def test_bad_input(values, order, message):
    with pytest.raises(InputError, match=message):
        silbp(values, JITTERED, order)
