from dataclasses import replace

import cv2
import numpy as np
import pytest
from sweeps import FLAWLESS, along, analyzed, path_error, sweep

from endosift.pipeline.analyzer import Analyzer
from endosift.pipeline.placement import LONGEST_BRIDGE
from endosift.pipeline.settings import Settings


def rows(frames, **options):
    return [result for result, _ in analyzed(frames, **options)]


def places(results):
    return np.array([complex(result.x, result.y) for result in results])


def mosaics(results):
    return [result.mosaic for result in results]


def grain(n_frames, size=160):
    rng = np.random.default_rng(1)
    noise = rng.normal(120, 60, (n_frames, size, size)).clip(0, 255).astype(np.uint8)
    return [cv2.GaussianBlur(frame, (0, 0), 0.7) for frame in noise]


@pytest.mark.parametrize("disc", [True, False])
def test_a_camera_is_followed_to_a_fraction_of_a_pixel(disc):
    truth = np.arange(30) * (3.3 - 1.7j)
    results = rows(along(truth, **FLAWLESS, disc=disc).frames(), disc=disc)
    assert set(mosaics(results)) == {1}
    assert np.abs(places(results) - truth).max() < 0.7


def test_scan_distortion_does_not_bend_the_path():
    truth = sweep(n_frames=120, twist=0.0)
    assert path_error(places(rows(truth.frames())), truth.path) < 0.03 * truth.size


def test_a_resting_probe_neither_drifts_nor_sees_new_tissue():
    results = rows(along(np.zeros(100), bend=0.0).frames())
    assert np.abs(places(results)).max() < 0.5
    assert sum(result.new_area for result in results) == pytest.approx(1, abs=0.02)


def test_tissue_that_is_swept_again_and_again_counts_once():
    path = 100j * np.sin(np.linspace(0, 8 * np.pi, 200))
    area = sum(result.new_area for result in rows(along(path).frames()))
    assert area == pytest.approx(1 + 200 / 157 / (np.pi / 4), rel=0.1)


@pytest.mark.parametrize(("n_rejected", "last"), [(3, 1), (LONGEST_BRIDGE + 1, 2)])
def test_a_mosaic_bridges_a_few_rejected_frames(n_rejected, last):
    truth = np.arange(30) * 2.5
    frames = list(along(truth, **FLAWLESS).frames())
    results = rows([*frames[:12], *grain(n_rejected), *frames[18:]], triage="builtin")
    assert mosaics(results) == [1] * 12 + [None] * n_rejected + [last] * 12
    assert results[-1].x == pytest.approx(truth[-1] - (last - 1) * truth[18], abs=1)


@pytest.mark.parametrize("n_rejected", [0, 2])
def test_two_places_seen_through_one_dirty_probe_are_not_joined(n_rejected):
    here = along(np.arange(10) * 1.0 - 150, pattern=0.25)
    there = replace(here, path=here.path + 300)
    frames = [*here.frames(), *grain(n_rejected), *there.frames()]
    found = mosaics(rows(frames, triage="builtin" if n_rejected else None))
    assert found == [1] * 10 + [None] * n_rejected + [2] * 10


def test_noise_is_never_joined():
    assert mosaics(rows(grain(40))) == list(range(1, 41))


@pytest.mark.parametrize("lattice", ["stripes", "squares", "hexagons"])
@pytest.mark.parametrize("period", [9, 23, 50])
def test_a_periodic_scene_is_never_joined_at_a_wrong_shift(lattice, period):
    angles = {"stripes": [0.3], "squares": [0, np.pi / 2], "hexagons": [0, np.pi / 3, -np.pi / 3]}
    y, x = np.mgrid[:480, :480] * (2 * np.pi / period)
    waves = np.mean([np.cos(x * np.cos(a) + y * np.sin(a)) for a in angles[lattice]], axis=0)
    truth = along(np.arange(8) * (19 + 11j) - 60, scene=(1 + 0.6 * waves).astype(np.float32))
    results = rows(truth.frames())
    joined = np.diff(mosaics(results)) == 0
    assert np.all(np.abs(np.diff(places(results) - truth.path))[joined] < 3)


def test_a_pause_ends_a_mosaic_and_stills_have_none():
    frames = list(along(np.arange(40) * 2.0).frames())
    analyzer = Analyzer()
    results = [row for pixels in frames[:36] for row in analyzer.push(pixels)] + analyzer.pause()
    results += [row for pixels in frames[36:] for row in analyzer.push(pixels)] + analyzer.flush()
    assert mosaics(results) == [1] * 36 + [2] * 4
    (still,) = Analyzer(settings=Settings(stills=True)).push(frames[0])
    assert (still.quality, still.mosaic, still.new_area) == ("informative", None, None)
