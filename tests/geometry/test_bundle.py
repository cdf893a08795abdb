import pickle

import numpy as np
import pytest
from core_layouts import hexagonal
from scipy.interpolate import LinearNDInterpolator
from scipy.ndimage import map_coordinates
from scipy.spatial import Delaunay

from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.geometry.calibration import Response
from endosift.io.container import save_container

CENTRES = hexagonal()
RAW = np.random.default_rng(0).integers(0, 120, (160, 170)).astype(np.uint8)


def calibrated(window=1):
    dark, gain = np.random.default_rng(0).uniform(0.5, 2, (2, len(CENTRES))).astype(np.float32)
    return Bundle(CENTRES, Response(RAW.shape, window, 100.0, dark, gain))


def pixel_positions(bundle, size):
    grid = bundle.grid(size)
    return grid.origin + grid.step * np.stack(np.mgrid[:size, :size][::-1], axis=-1)


@pytest.mark.parametrize(
    "centres",
    [
        hexagonal(90, jitter=0.12),
        hexagonal(jitter=0.2) * 1e-4 + 5,
        np.random.default_rng(0).random((3000, 2)) * [900, 100],
    ],
    ids=["bundle", "tiny units", "random"],
)
def test_neighbours_are_those_of_qhull(centres):
    bundle = Bundle(centres)
    triangles = Delaunay((centres - centres.mean(axis=0)) / centres.std()).simplices
    sides = np.linalg.norm(centres[triangles] - centres[np.roll(triangles, 1, axis=1)], axis=2)
    assert bundle.pitch == pytest.approx(np.median(sides), rel=0.01)
    expected = triangles[sides.max(axis=1) <= 2 * bundle.pitch]
    found = bundle.mesh.triangles[bundle.mesh.short]
    assert set(map(frozenset, found.tolist())) == set(map(frozenset, expected.tolist()))


def test_a_square_grid_of_whole_numbers_is_triangulated():
    bundle = Bundle(np.argwhere(np.ones((30, 20))) * 4)
    assert (bundle.pitch, bundle.mesh.short.sum()) == (4, 2 * 29 * 19)
    assert bundle.mesh.interior(2).sum() == 26 * 16


@pytest.mark.bounds
def test_sample_is_bilinear_up_to_the_edges_of_the_frame():
    centres = np.r_[CENTRES[:20], [[0, 0], [169, 159], [169.4, 3.2], [-0.5, 159.5]]]
    expected = map_coordinates(RAW.astype(float), centres.T[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(Bundle(centres).sample(RAW), expected, atol=1e-4)


@pytest.mark.bounds
@pytest.mark.parametrize("window", [1, 2, 3])
def test_sample_averages_a_window_and_corrects_it(window):
    bundle = calibrated(window)
    offsets = np.argwhere(np.ones((window, window))) - (window - 1) / 2
    readings = [map_coordinates(RAW * 1.0, (CENTRES + o).T[::-1], order=1) for o in offsets]
    expected = (np.mean(readings, axis=0) - bundle.response.dark) * bundle.response.gain
    np.testing.assert_allclose(bundle.sample(RAW), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "i8", "f2", "f4", "f8"])
def test_sample_takes_any_depth_and_layout(dtype):
    bundle, raw = calibrated(), RAW.astype(dtype)
    raw.flags.writeable = False
    for frame in (raw, np.asfortranarray(raw), np.repeat(raw, 2, axis=1)[:, ::2]):
        values = bundle.sample(frame)
        assert values.dtype == np.float32
        np.testing.assert_array_equal(values, bundle.sample(RAW))


@pytest.mark.parametrize(
    ("bundle", "raw", "message"),
    [
        (calibrated(), RAW.T, "160x170 px, but the bundle was calibrated on 170x160"),
        (Bundle(CENTRES), RAW[:100], "outside the 170x100"),
        (Bundle(CENTRES), RAW[0], "2-D"),
        (Bundle(CENTRES), RAW * np.nan, "NaN"),
    ],
)
def test_sample_refuses(bundle, raw, message):
    with pytest.raises(InputError, match=message):
        bundle.sample(raw)


@pytest.mark.parametrize("size", [pytest.param(17, marks=pytest.mark.bounds), 200])
def test_reconstruct_is_delaunay_interpolation(size):
    bundle = Bundle(CENTRES)
    values = np.random.default_rng(0).random(len(CENTRES))
    image, mask = bundle.reconstruct(values, size), bundle.mask(size)
    expected = LinearNDInterpolator(CENTRES, values)(pixel_positions(bundle, size))
    assert (image.shape, image.dtype) == ((size, size), np.float32)
    np.testing.assert_allclose(image[mask], expected[mask], atol=1e-5)
    assert not image[~mask].any()
    assert mask.sum() > 0.95 * np.isfinite(expected).sum()


def test_holes_are_filled_and_bays_are_not():
    x, y = (CENTRES - 80).T
    bundle = Bundle(CENTRES[(np.hypot(x + 25, y) > 12) & ((x < 10) | (abs(y) > 15))])
    mask = bundle.mask(120)
    assert mask[60, 35]
    assert not mask[60, 100]
    image = bundle.reconstruct(bundle.centres[:, 0], 120)
    np.testing.assert_allclose(image[mask], pixel_positions(bundle, 120)[mask][:, 0], atol=1e-3)


def test_more_cores_than_16_bits_can_index():
    bundle = Bundle(hexagonal(275))
    assert len(bundle.centres) > 1 << 16
    image, mask = bundle.reconstruct(bundle.centres[:, 1], 256), bundle.mask(256)
    np.testing.assert_allclose(image[mask], pixel_positions(bundle, 256)[mask][:, 1], atol=1e-2)


@pytest.mark.parametrize(
    ("centres", "message"),
    [
        (np.ones((5, 3)), "x and y"),
        ([(0, 0), (1, 1)], "3 or more"),
        ([(0, 0), (1, 1), (0, np.nan)], "NaN"),
        ([(0, 0), (1, 2), (4, 0), (1, 2)], r"two cores lie at \(1, 2\)"),
        ([(0, 0), (1, 1), (2, 2), (3, 3)], "one line"),
        (np.arange(50)[:, None] * [1, 0.37], "one line"),
        (np.r_[CENTRES, [[1e12, 0]]], "far from the rest"),
    ],
)
def test_bad_centres(centres, message):
    with pytest.raises(InputError, match=message):
        Bundle(centres).mask(8)


def test_reconstruct_refuses():
    with pytest.raises(InputError, match="one number for each"):
        Bundle(CENTRES).reconstruct(np.ones(5))
    with pytest.raises(InputError, match="size"):
        Bundle(CENTRES).reconstruct(np.ones(len(CENTRES)), size=0)


@pytest.mark.parametrize("bundle", [Bundle(CENTRES), calibrated(2)], ids=["plain", "calibrated"])
def test_a_bundle_survives_a_file_and_a_trip_to_a_worker(bundle, tmp_path):
    bundle.save(tmp_path / "a.bundle")
    for copy in (Bundle.load(tmp_path / "a.bundle"), pickle.loads(pickle.dumps(bundle))):
        assert (copy.digest, copy.shape, copy.pitch) == (bundle.digest, bundle.shape, bundle.pitch)
        np.testing.assert_array_equal(copy.sample(RAW), bundle.sample(RAW))
    with pytest.raises(InputError, match="force"):
        bundle.save(tmp_path / "a.bundle")


def test_digests_differ():
    bundles = [Bundle(CENTRES), Bundle(CENTRES + 0.01), calibrated(1), calibrated(2)]
    assert len({bundle.digest for bundle in bundles}) == 4


@pytest.mark.parametrize(
    "damage",
    [
        {"shape": [100, 170]},
        {"shape": [-160, -170]},
        {"shape": [160]},
        {"shape": [160, 10**30]},
        {"window": 0},
        {"window": 10**6},
        {"centres": CENTRES - 50},
        {"centres": CENTRES[:, :1]},
        {"gain": np.ones(3, np.float32)},
        {"dark": np.full(len(CENTRES), np.nan, np.float32)},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    parts = vars(calibrated().response) | {"centres": CENTRES, "shape": [160, 170]} | damage
    camera = {key: parts.pop(key) for key in ("shape", "window", "level")}
    save_container(tmp_path / "bad.bundle", "bundle", {"camera": camera}, parts)
    with pytest.raises(InputError, match=r"bad\.bundle"):
        Bundle.load(tmp_path / "bad.bundle")
