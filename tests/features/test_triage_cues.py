import numpy as np
import pytest
from artefacts import disc, seen, tissue

from endosift.features.cues import exposure, structure
from endosift.features.streaks import streaks
from endosift.geometry.field import Field
from endosift.geometry.matching import Matcher
from endosift.geometry.thumbnail import thumbnail
from endosift.geometry.view import View

FIELD = disc(258)


@pytest.fixture(scope="module")
def scene():
    return tissue(3)


def coarse(pixels):
    small = thumbnail(View(pixels, FIELD))
    return small.coarse, small.grid


def match(first, second):
    (first, grid), (second, _) = coarse(first), coarse(second)
    matcher = Matcher(grid.coarse_mask)
    return matcher.match((first, matcher.spectrum(first)), (second, matcher.spectrum(second)))


def test_structure_equals_a_plain_variogram(scene):
    small = thumbnail(View(seen(scene, 0, 0, size=258), FIELD))
    image = np.where(small.grid.mask, small.image, np.nan)
    down = [np.nanmean((image[d:] - image[:-d]) ** 2) for d in (2, 3, 6, 12)]
    down[-1] = max(down[-1], np.nanmean((image[:, 12:] - image[:, :-12]) ** 2))
    assert structure(small) == pytest.approx(np.diff(np.log(down)), abs=1e-3)


def test_nothing_outside_the_field_counts(scene):
    frame = seen(scene, 0, 0, size=258)
    masked = np.zeros_like(frame)
    masked[FIELD.box] = frame[FIELD.box] * FIELD.mask
    assert np.array_equal(coarse(frame)[0], coarse(masked)[0])
    assert exposure(View(frame, FIELD)) == exposure(View(masked, FIELD))


def test_exposure_counts_levels_and_clipping():
    frame = np.tile(np.repeat(np.uint8([10, 20, 255, 255]), 25), (100, 1))
    assert exposure(View(frame, Field.rectangle(frame.shape))) == (3, 0.5, 1.0)


@pytest.mark.parametrize(("dx", "dy"), [(0, 0), (24, 0), (-40, 12), (8, -100), (-68, -68)])
def test_matching_finds_the_shift(scene, dx, dy):
    found = match(seen(scene, 300, 300, size=258), seen(scene, 300 - dx, 300 - dy, size=258))
    assert found.shift == (dx // 4, dy // 4)
    assert found.strength > 0.8


def test_a_fixed_speckle_does_not_make_strangers_match(scene):
    speckle = np.random.default_rng(0).normal(1, 0.1, (258, 258))
    frames = [seen(scene, x, 0, size=258) * speckle for x in (0, 500)]
    assert match(*frames).strength < 0.35


def test_streaks_grow_with_shear_but_not_with_one_edge(scene):
    found = [streaks(*coarse(seen(scene, 300, 300, shear, 258))).mean for shear in (0, 0.6, 2)]
    assert found[0] < 0.15 < found[1] < 0.6 < found[2] <= 1
    edged = seen(scene, 300, 300, size=258) / 4
    edged[129:] += 190
    assert streaks(*coarse(edged)).mean < 0.4
