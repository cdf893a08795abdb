from types import SimpleNamespace

import numpy as np
import pytest

from endosift.geometry.coverage import Coverage, place_weights
from endosift.geometry.field import Field

DISC = Field.disc((200, 200), 99.5, 99.5, 200)


def crescent(distance):
    """The share of a disc of diameter 1 that another, this far away, leaves uncovered."""
    return 1 - 2 / np.pi * (np.arccos(distance) - distance * np.sqrt(1 - distance**2))


def frames(*places):
    return [SimpleNamespace(mosaic=mosaic, x=x, y=y) for mosaic, x, y in places]


@pytest.mark.bounds
@pytest.mark.parametrize("step", [0, 30, -60j, 90 + 90j])
def test_new_area_is_the_crescent_between_two_discs(step):
    coverage = Coverage(DISC)
    assert coverage.add(1, 0j) == 1
    assert coverage.add(1, complex(step)) == pytest.approx(crescent(abs(step) / 200), abs=0.02)


def test_new_area_follows_the_shape_and_turn_of_a_rectangle():
    coverage = Coverage(Field.rectangle((100, 200)))
    coverage.add(1, 0j)
    assert coverage.add(1, 0j, 1j) == pytest.approx(0.5, abs=0.02)


def test_another_mosaic_and_another_lap_of_the_map_are_new():
    coverage = Coverage(DISC)
    coverage.add(1, 0j)
    assert coverage.add(2, 0j) == 1
    assert all(coverage.add(2, complex(x)) == 1 for x in range(210, 20_000, 210))


def test_a_resting_probe_weighs_as_much_as_one_frame_elsewhere():
    weights = place_weights(frames(*[(1, 0, 0)] * 100, (1, 900, 0), (2, 0, 0)), 300)
    assert weights == pytest.approx([0.01] * 100 + [1, 1])


def test_weights_add_up_to_the_area_swept_whatever_the_speed():
    slow, fast = np.arange(0, 600, 2.0), np.arange(600, 1201, 40.0)
    weights = place_weights(frames(*[(1, x, -x / 1e3) for x in (*slow, *fast)]), 300)
    assert weights.sum() == pytest.approx(1 + 4 / (np.pi / 4), rel=0.08)


def test_frames_with_no_place_weigh_one():
    assert place_weights(frames((None, None, None), (None, None, None)), 300).tolist() == [1, 1]
    assert place_weights([], 300).size == 0
