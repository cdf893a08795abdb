from dataclasses import replace

import cv2
import numpy as np
import pytest
from sweeps import FLAWLESS, along, analyzed, detail_correlation, mosaics_of, path_error, sweep

import endosift
from endosift.mosaics.building import MosaicBuilder
from endosift.mosaics.canvas import Box, Canvas
from endosift.mosaics.solving import Differences, solve
from endosift.mosaics.views import distinct_views
from endosift.pipeline.results import FrameResult
from endosift.simulate.frames import simulate_bundle, simulate_frames
from endosift.simulate.settings import Simulation
from endosift.simulate.sweeps import Sweep


def blended(truth, convert=lambda pixels: pixels):
    (mosaic,) = mosaics_of(analyzed(map(convert, truth.frames()), disc=truth.disc))
    return mosaic, mosaic.positions @ (1, 1j)


def against_scene(mosaic, positions, truth):
    """The mosaic over the true scene, at the pixels well inside it."""
    offset = np.mean(truth.path - positions)
    matrix = np.array([[1, 0, -offset.real], [0, 1, -offset.imag]])
    scene = cv2.warpAffine(truth.scene, matrix, mosaic.image.shape[::-1])
    inside = cv2.erode((mosaic.image > 0).astype(np.uint8), np.ones((9, 9))) > 0
    return np.where(inside, mosaic.image / np.maximum(scene, 1e-3), np.nan)


@pytest.mark.parametrize(("path", "disc"), [("eight", True), ("spiral", False)])
def test_a_distorted_sweep_gives_the_true_path_and_detail(path, disc):
    truth = sweep(path=path, n_frames=100, disc=disc)
    mosaic, positions = blended(truth)
    assert path_error(positions, truth.path) < 0.012 * truth.size
    assert detail_correlation(mosaic.image, positions, truth, side=48) > 0.95


def test_loops_close_along_a_long_path_although_the_probe_twists():
    angles = np.sqrt(np.arange(5, 500) * 1.6 * np.pi)
    spiral = 96 * 0.45 * angles / (2 * np.pi) * np.exp(1j * angles)
    scene = Sweep.over("nuclei", "eight", size=96, reach=3.7).scene
    truth = Sweep(scene, spiral + len(scene) * (0.5 + 0.5j), 96, twist=0.005)
    assert path_error(blended(truth)[1], truth.path) < 0.04 * truth.size


def test_vignetting_a_fixed_pattern_and_gains_leave_no_trace():
    flaws = FLAWLESS | {"gain": 0.2, "vignetting": 0.45, "pattern": 0.08, "grain": 0.0}
    truth = along(np.linspace(-80, 80, 50) + 25j * np.sin(np.linspace(0, 9, 50)), **flaws)
    ratio = np.log(against_scene(*blended(truth), truth))
    first = next(truth.frames()) / cv2.getRectSubPix(truth.scene, (160, 160), (160, 240))
    assert np.std(np.log(first[first > 0])) > 0.14
    assert np.nanstd(ratio) < 0.06


def test_a_dead_patch_is_filled_in_and_a_tenfold_change_of_gain_is_undone():
    truth, numbers = along(np.linspace(-90, 90, 40) + 0j, **FLAWLESS, grain=0.0), iter(range(40))

    def spoil(pixels):
        pixels = pixels * np.float32(0.1 if next(numbers) >= 20 else 1)
        pixels[70:84, 60:85] *= 0.1
        return pixels

    ratio = np.log(against_scene(*blended(truth, spoil), truth))
    assert np.nanpercentile(np.abs(ratio - np.nanmean(ratio)), 99.9) < 0.3


def test_tissue_that_deforms_under_a_resting_probe_stays_as_sharp_as_a_frame():
    def energy(image):
        middle = cv2.getRectSubPix(
            image.astype(np.float32), (90, 90), tuple(np.divide(image.shape[::-1], 2))
        )
        return np.std(middle - cv2.GaussianBlur(middle, (0, 0), 2)) / middle.mean()

    truth = along(np.zeros(40), **FLAWLESS | {"bend": 0.02, "grain": 0.0})
    frames = list(truth.frames())
    assert energy(np.mean(frames, axis=0)) < 0.6 * energy(frames[0])
    assert energy(blended(truth)[0].image) > 0.8 * energy(frames[0])


def test_a_probe_that_turns_is_followed():
    base, angles = sweep(), np.radians(np.arange(40) * 2.0)
    turns = [
        cv2.getRotationMatrix2D((180 + 3 * n, 240), np.degrees(a), 1) for n, a in enumerate(angles)
    ]
    turned = [cv2.warpAffine(base.scene, turn, (480, 480)) for turn in turns]
    frames = [cv2.getRectSubPix(t, (160, 160), (180 + 3 * n, 240)) for n, t in enumerate(turned)]
    (mosaic,) = mosaics_of(analyzed(frames))
    assert mosaic.angles - mosaic.angles[0] == pytest.approx(angles, abs=0.02)
    assert np.hypot(*np.diff(mosaic.positions[[0, -1]], axis=0)[0]) == pytest.approx(117, abs=1.5)


@pytest.mark.parametrize(
    "convert",
    [
        lambda p: p.astype(np.int16) * 30 - 2000,
        lambda p: p * np.float32(1e-6),
        lambda p: p + np.uint16(9000),
    ],
)
def test_the_depth_and_offset_of_the_pixels_do_not_matter(convert):
    truth = along(np.arange(20) * (5 + 2j))
    mosaic, positions = blended(truth, convert)
    assert detail_correlation(mosaic.image, positions, truth, side=48) > 0.9


def test_a_raw_bundle_that_moves_shows_finer_detail_than_one_frame():
    settings = Simulation(n_frames=1, size=280, raw=True, pitch=5.0, noise_share=0, motion_share=0)
    flat, dark, centres = simulate_bundle(settings)
    bundle = endosift.Bundle.from_flat_field(flat, dark, centres=centres)
    truth = along(np.linspace(0, 30, 40) * np.exp(1j * np.linspace(0, 3, 40)), **FLAWLESS)
    # The mosaic has 3 px for each pitch, so that is the scale at which the scene is laid out.
    truth = replace(truth, size=np.ptp(centres, axis=0).max() * 3 / bundle.pitch + 1)
    frames = [frame.pixels for frame in simulate_frames(settings, sweep=truth)][:-1]

    def finest(pixels):
        (mosaic,) = endosift.mosaic(pixels, bundle=bundle, triage_model=None)
        return detail_correlation(
            mosaic.image,
            mosaic.positions @ (1, 1j),
            replace(truth, path=truth.path[: len(pixels)]),
            48,
            (0.3, 1.2),
        )

    assert finest(frames) > max(finest(frames[:1]) + 0.1, 0.85)


def test_a_resting_probe_stores_few_frames_and_places_all():
    builder = MosaicBuilder()
    for _, frame in analyzed(along(np.zeros(80)).frames()):
        builder.add(frame)
    assert builder.n_steps <= 3 * 16
    (mosaic,) = builder.mosaics()
    assert mosaic.frames == list(range(80))
    assert mosaic.fields == pytest.approx(1, abs=0.06)


def test_a_mosaic_over_the_limit_is_made_smaller_and_says_its_scale():
    truth, builder = along(np.arange(30) * 6.0 - 90, **FLAWLESS), MosaicBuilder()
    for _, frame in analyzed(truth.frames()):
        frame.view.pixel_size = 2.0
        builder.add(frame)
    (mosaic,) = builder.mosaics(20_000)
    assert mosaic.image.size <= 20_000
    assert np.ptp(mosaic.positions[:, 0]) * mosaic.pixel_size == pytest.approx(348, abs=2)
    assert mosaic.scale * mosaic.pixel_size == 2


def test_only_the_largest_mosaics_are_kept_and_they_are_the_same():
    sites = [
        along(np.arange(n) * 12.0 + 170j * y - 170)
        for n, y in ((3, 0), (8, 1), (2, -1), (5, 0), (1, 1))
    ]
    pairs = analyzed(frame for site in sites for frame in site.frames())
    everything, largest = mosaics_of(pairs), mosaics_of(pairs, n_largest=2)
    assert [mosaic.number for mosaic in largest] == [2, 4]
    for mosaic in largest:
        steps = [
            np.diff(each.positions, axis=0) for each in (mosaic, everything[mosaic.number - 1])
        ]
        assert steps[0] == pytest.approx(steps[1], abs=0.3)


@pytest.mark.bounds
def test_the_kernels_keep_within_their_arrays():
    (mosaic,) = mosaics_of(analyzed(along([0, 7 + 3j], size=40, **FLAWLESS).frames()))
    assert np.diff(mosaic.positions, axis=0)[0] == pytest.approx((7, 3), abs=0.5)


def test_the_solver_agrees_with_dense_least_squares():
    rng = np.random.default_rng(0)
    first, second = np.arange(1, 13) % 6, np.arange(12) % 6
    terms = [rng.normal(size=(12, 4, n)) for n in (2, 2, 3)]
    targets, weights = rng.normal(size=(12, 4)), rng.uniform(1, 2, 12)
    own, shared = solve(
        [Differences(first, second, *terms, targets)], 4 * weights, np.ones((6, 2)), 1, 99
    )
    dense = np.zeros((12, 4, 15))
    for n in range(12):
        dense[n, :, 2 * first[n] : 2 * first[n] + 2] += terms[0][n]
        dense[n, :, 2 * second[n] : 2 * second[n] + 2] -= terms[1][n]
        dense[n, :, 12:] = terms[2][n]
    rows = np.vstack([(dense * np.sqrt(weights)[:, None, None]).reshape(-1, 15), np.eye(15)])
    wanted = np.linalg.lstsq(rows, np.append(targets * np.sqrt(weights)[:, None], np.zeros(15)))[0]
    assert np.append(own, shared) == pytest.approx(wanted)


def test_the_canvas_is_a_weighted_mean_across_its_tiles():
    canvas, ones = Canvas(), np.ones((200, 300), np.float32)
    canvas.add(Box(-150, -20, 300, 200), 2 * ones, ones)
    canvas.add(Box(0, 100, 300, 200), 6 * ones, 3 * ones)
    expected = np.full((330, 460), np.nan)
    expected[:200, :300], expected[120:320, 150:450], expected[120:200, 150:300] = 2, 6, 5
    np.testing.assert_array_equal(canvas.mean(Box(-150, -20, 460, 330)), expected)


def test_views_are_the_best_frames_half_a_field_apart():
    rng = np.random.default_rng(0)
    results = [
        FrameResult(n, motion_score=rng.random(), mosaic=1 + n % 2, x=x, y=y)
        for n, (x, y) in enumerate(rng.uniform(-300, 300, (300, 2)))
    ]
    wanted = []
    for one in sorted(results, key=lambda result: result.motion_score):
        if all(o.mosaic != one.mosaic or np.hypot(o.x - one.x, o.y - one.y) >= 100 for o in wanted):
            wanted.append(one)
    assert distinct_views(results, 200) == sorted(wanted, key=lambda result: result.frame)
    assert len(distinct_views([FrameResult(0), FrameResult(1)], 200)) == 2
