import cv2
import numpy as np
import pytest
from artefacts import disc, grain, seen, tissue

from endosift.features.blur import octaves
from endosift.features.cues import exposure, structure
from endosift.features.strands import strand_score
from endosift.features.streaks import skewness, streaks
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


def plain_streaks(image, mask):
    """The mean alignment over bands of 5 rows of blocks, each 4 px square."""
    inner = cv2.erode(mask, np.ones((3, 3), np.uint8), borderValue=0)
    gradient = (cv2.Scharr(image, -1, 1, 0) + 1j * cv2.Scharr(image, -1, 0, 1)) / 32 * inner
    direction, power, share = (
        each.reshape(16, 4, 16, 4).mean(axis=(1, 3))
        for each in (gradient**2, abs(gradient) ** 2, inner)
    )
    votes = direction * share / (power + 0.1 * share * power.sum() / share.sum() + 1e-12)
    bands = [slice(top, top + 5) for top in range(12)]
    return sum(abs(votes[band].sum()) for band in bands) / sum(share[band].sum() for band in bands)


def plain_banded_fit(first, second):
    """The correlation when each of 7 bands, of two eighths of the power, slides up to 2 px."""
    powers = (first**2 + second**2).sum(axis=1) / 2
    eighths, padded = 8 * powers.cumsum() / powers.sum(), np.pad(second, 2)
    bands = [abs(eighths - middle) <= 1.00001 for middle in range(1, 8)]
    slid = np.lib.stride_tricks.sliding_window_view(padded, first.shape)
    best = [(slid * first)[:, :, band].sum(axis=(2, 3)).max() for band in bands]
    return sum(best) / sum(powers[band].sum() for band in bands)


@pytest.mark.bounds
def test_streaks_and_skewness_equal_their_plain_versions(scene):
    small = thumbnail(View(seen(scene, 300, 300, 0.7, 258), FIELD))
    expected = plain_streaks(small.coarse, small.grid.coarse_mask)
    assert streaks(small.coarse, small.grid).mean == pytest.approx(expected, abs=1e-4)
    inner = cv2.erode(small.grid.mask.view(np.uint8), np.ones((9, 9), np.uint8), borderValue=0)
    values = small.fine[inner > 0]
    cubes = np.clip((values - values.mean()) / values.std(), -3, 3) ** 3
    assert skewness(small) == pytest.approx(cubes.mean(), abs=1e-3)


@pytest.mark.bounds
def test_the_match_equals_its_plain_version(scene):
    frames = seen(scene, 300, 300, size=258), seen(scene, 340, 276, 0.2, 258)
    (first, grid), (second, _) = map(coarse, frames)
    found = match(*frames)
    back = np.float32([[1, 0, -found.shift[0]], [0, 1, -found.shift[1]]])
    shared = grid.coarse_mask * cv2.warpAffine(grid.coarse_mask, back, (64, 64))
    fit = plain_banded_fit(first * shared, cv2.warpAffine(second, back, (64, 64)) * shared)
    expected = np.tanh(np.arctanh(fit) * np.sqrt(shared.sum() / grid.coarse_mask.sum()))
    assert found.strength == pytest.approx(expected, abs=1e-3)


@pytest.mark.bounds
def test_the_fine_octave_equals_its_plain_version(scene):
    frame = seen(scene, 0, 0, size=128)
    small = thumbnail(View(frame, Field.rectangle(frame.shape)))
    sizes = abs(cv2.Laplacian(cv2.Laplacian(small.halved_root, -1), -1))[2:-2, 2:-2]
    expected = np.minimum(sizes, 1.5 * np.minimum(sizes, 1.5 * sizes.mean()).mean()).mean()
    assert octaves(small).fine == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("shape", [np.positive, np.exp, lambda x: -np.exp(x), lambda x: -(x**2)])
def test_grain_scores_no_strands_however_skewed_it_is(shape):
    rng = np.random.default_rng(0)
    noises = [shape(each / each.std()) for each in (grain(rng, 258, 0.5) for _ in range(30))]
    scores = [strand_score(View(noise, FIELD)) for noise in noises]
    assert np.mean(scores) < 0.5
    assert np.std(scores) < 1.1
