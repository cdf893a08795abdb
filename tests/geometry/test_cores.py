import subprocess
import sys

import cv2
import numpy as np
import pytest
from core_layouts import flat_field, hexagonal, spots
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from endosift.geometry.cores import find_pattern, shows_cores
from endosift.io.readers import open_recording
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import NOISES, TISSUES, Simulation


def jpeg(image, quality=50):
    coded = cv2.imencode(".jpg", image.clip(0, 255).astype("u1"), [1, quality])[1]
    return cv2.imdecode(coded, cv2.IMREAD_GRAYSCALE)


def mosaic(spacing, jitter, size=320):
    """Dark cells with bright walls."""
    seeds = hexagonal(int(1.5 * size / spacing), spacing, jitter, margin=-0.25 * size / spacing)
    nearest = KDTree(seeds).query(np.argwhere(np.ones((size, size))), 2)[0]
    return 40 + 150 * np.exp(-(np.diff(nearest).reshape(size, size) ** 2) / 4)


@pytest.mark.parametrize("pitch", [3, 3.5, 5, 8, 12, 18])
def test_cores_are_seen_under_a_scene_and_their_pitch_is_near(pitch):
    flat = flat_field(60, pitch, angle=0.3)[0]
    scene = gaussian_filter(np.random.default_rng(0).normal(size=flat.shape), 2 * pitch)
    assert find_pattern(flat).pitch == pytest.approx(pitch, rel=0.04)
    assert shows_cores(jpeg(flat * np.where(scene > 0, 1, 0.1)))


def test_depth_layout_and_missing_pixels_change_nothing():
    flat = flat_field()[0]
    holed = flat.copy()
    holed[80, 80], holed[96, 90] = np.nan, np.inf
    for image in (flat / 1e5, (flat * 200).astype(">u2"), flat.T, flat - 5000, holed):
        assert shows_cores(image)


@pytest.mark.parametrize("jitter", [0, 0.1, 0.2])
@pytest.mark.parametrize("spacing", [8, 12, 20])
def test_a_regular_mosaic_of_cells_is_not_a_bundle(spacing, jitter):
    assert not shows_cores(mosaic(spacing, jitter))
    assert not shows_cores(255 - mosaic(spacing, jitter))


def test_other_patterns_are_not_cores():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:300, :300]
    grain = rng.normal(size=x.shape)
    patterns = {
        "black": 0 * x,
        "white noise": grain,
        "band-passed noise": gaussian_filter(grain, 1) - gaussian_filter(grain, 1.3),
        "stripes": np.sin(x + 0.3 * y),
        "chequers": (x // 4 + y // 4) % 2,
        "codec blocks": jpeg(5 + 4 * grain, 20),
        "scattered nuclei": spots(rng.random((2000, 2)) * 299, 100, 1.5, x.shape),
        "tiny": grain[:5, :200],
    }
    assert [name for name, image in patterns.items() if shows_cores(image)] == []


@pytest.mark.parametrize("tissue", TISSUES)
def test_simulated_frames_show_cores_only_when_raw(tissue):
    settings = {"tissues": (tissue,), "n_frames": 4, "size": 200}
    for raw in (False, True):
        noise = {"noises": NOISES, "noise_share": 0 if raw else 0.5}
        frames = [f.pixels for f in simulate_frames(Simulation(**settings, **noise, raw=raw))]
        assert {shows_cores(image) for image in [*frames, np.mean(frames, axis=0)]} == {raw}


def test_real_raw_frames_show_cores(data):
    paths = sorted((data / "bundles").glob("*.tif"))
    assert paths
    for path in paths:
        pixels = open_recording(path).frame(0).pixels
        assert shows_cores(pixels), path.name
        assert shows_cores(jpeg(pixels)), path.name


def test_real_reconstructed_frames_show_none(data):
    paths = [*data.glob("artefacts/*.[jp]*"), *sorted(data.glob("[oh]*/*/*"))[::8]]
    frames = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    clip = [frame.pixels for frame in open_recording(data / "colon" / "colon.mpeg")]
    assert not any(map(shows_cores, [*frames, *clip[::10], np.mean(clip[:32], axis=0)]))


def test_neither_the_check_nor_a_bundle_loads_scipys_algorithms():
    script = """
import sys, numpy as np
from endosift.geometry.bundle import Bundle
from endosift.geometry.cores import shows_cores
points = np.random.default_rng(0).random((300, 2)) * 99
shows_cores(points @ points.T), Bundle(points).sectors(1)
print([name for name in ("spatial", "ndimage", "sparse", "fft") if f"scipy.{name}" in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
