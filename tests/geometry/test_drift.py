from dataclasses import replace

import cv2
import numpy as np
import pytest
from core_layouts import flat_field, spots

import endosift
from endosift import Bundle
from endosift.errors import InputError
from endosift.simulate.frames import simulate_bundle, simulate_frames
from endosift.simulate.settings import NOISES, Simulation

FLAT, CENTRES, GAINS = flat_field(across=50, noise=0.2)
SCENE = 0.6 + 0.3 * np.sin(CENTRES[:, 0] / 9) * np.cos(CENTRES[:, 1] / 13)
RAW = Simulation(n_frames=30, size=256, pitch=4, raw=True, noises=NOISES, noise_share=0.3)


@pytest.fixture
def bundle():
    return Bundle.from_flat_field(FLAT, centres=CENTRES)


def moved(shift, degrees=0.0, scale=1.0, scene=SCENE):
    points, middle = CENTRES @ (1, 1j), CENTRES.mean(axis=0) @ (1, 1j)
    points = (points - middle) * scale * np.exp(1j * np.radians(degrees)) + middle + shift
    return spots(np.column_stack([points.real, points.imag]), GAINS * scene, 1.1, FLAT.shape) + 10


def error(bundle, frame, scene=SCENE, **options):
    return np.std(bundle.sample(frame, **options) / bundle.response.level - scene)


@pytest.mark.parametrize(
    "movement", [(2,), (1.4j,), (5,), (2.5 + 4.3j,), (-14 + 11j,), (1 - 1j, 0.6), (0, 0, 1.01)]
)
def test_cores_are_read_where_they_have_moved_to(bundle, movement):
    assert error(bundle, moved(0)) < 0.03
    assert (
        error(bundle, moved(*movement)) < 0.03 < error(bundle, moved(*movement), follow_drift=False)
    )


def test_a_steady_bundle_is_read_exactly_as_calibrated_even_after_a_drift(bundle):
    expected = bundle.sample(moved(0), follow_drift=False)
    bundle.sample(moved(3))
    assert np.array_equal(bundle.sample(moved(0)), expected)


def test_a_frame_that_is_lit_only_in_part_is_followed(bundle):
    scene = SCENE * (CENTRES[:, 0] < 80)
    noise = np.random.default_rng(0).normal(0, 1, FLAT.shape)
    assert error(bundle, moved(7 - 3j, scene=scene) + noise, scene) < 0.03


def test_frames_without_cores_are_not_refused(bundle):
    rng = np.random.default_rng(0)
    for frame in (0 * FLAT, 0 * FLAT + 255, rng.normal(10, 2, FLAT.shape)):
        assert np.isfinite(bundle.sample(frame)).all()
        assert error(bundle, moved(2)) < 0.03


def test_cores_that_leave_the_sensor_take_a_neighbours_value(bundle):
    assert error(bundle, moved(-28)) < 0.05


def test_a_bundle_that_is_largely_off_the_sensor_is_refused():
    flat = simulate_bundle(RAW).flat
    with pytest.raises(InputError, match="off the sensor"):
        Bundle.from_flat_field(flat).sample(np.pad(flat, ((0, 0), (0, 60)), "edge")[:, 60:])


def test_a_turned_probe_is_refused(bundle):
    with pytest.raises(InputError, match="does not fit"):
        bundle.sample(moved(0, 20))


def test_a_drifting_recording_is_judged_like_a_steady_one():
    def qualities(settings):
        analyzer = endosift.Analyzer(bundle=Bundle.from_flat_field(*simulate_bundle(settings)[:2]))
        results = [r for frame in simulate_frames(settings) for r in analyzer.push(frame.pixels)]
        return np.array([result.quality for result in results + analyzer.flush()])

    assert np.mean(qualities(replace(RAW, bundle_drift=6)) == qualities(RAW)) > 0.95


def test_another_probes_bundle_is_refused():
    other = Bundle.from_flat_field(*simulate_bundle(replace(RAW, seed=1))[:2])
    with pytest.raises(InputError, match="another probe"):
        other.sample(next(simulate_frames(RAW)).pixels)


@pytest.mark.parametrize("name", ["fujikura", "paper", "cropped", "colour"])
def test_real_targets_are_followed_and_their_mirror_images_refused(data, name):
    def read(kind):
        with endosift.open(data / "bundles" / f"{name}-{kind}.tif") as recording:
            return recording.frame(0).pixels

    bundle, target = Bundle.from_flat_field(read("flat")), read("target")
    expected = bundle.sample(target)
    shifted = cv2.warpAffine(target, np.float32([[1, 0, 2], [0, 1, -5]]), target.shape[::-1])
    assert np.corrcoef(bundle.sample(shifted), expected)[0, 1] > 0.99
    with pytest.raises(InputError, match="does not fit"):
        bundle.sample(target[::-1])
