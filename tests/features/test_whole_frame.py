import numpy as np
import pytest
from feature_oracles import holed_disc, matrix_measures, slow_glcm, slow_lbp_bins, texture
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from skimage.feature import graycomatrix, local_binary_pattern
from skimage.measure import shannon_entropy

from endosift.errors import InputError
from endosift.features import entropy, glcm, lbp


def shares(bins, n_points):
    return np.bincount(bins[bins >= 0].astype(int), minlength=n_points + 2) / (bins >= 0).sum()


@pytest.mark.parametrize(("n_points", "radius"), [(8, 1), (8, 3), (24, 3), (12, 1.5), (40, 5)])
def test_lbp_matches_scikit_image_away_from_ties_and_edges(n_points, radius):
    image = np.random.default_rng(0).integers(0, 65536, (50, 61), np.uint16)
    edge = int(np.ceil(radius))
    bins = local_binary_pattern(image, n_points, radius, "uniform")[edge:-edge, edge:-edge]
    assert_allclose(lbp(image, n_points, radius), shares(bins, n_points), atol=1e-3)


@pytest.mark.bounds
@pytest.mark.parametrize(("n_points", "radius"), [(8, 1), (24, 3), (5, 2.5)])
def test_lbp_counts_ties_as_ones_and_only_whole_rings(n_points, radius):
    image, mask = texture((24, 27)) // 64 + 100, holed_disc((24, 27))
    expected = shares(slow_lbp_bins(image, n_points, radius, mask), n_points)
    assert_allclose(lbp(image, n_points, radius, mask), expected, atol=1e-12)


@pytest.mark.parametrize("value", [0, 0.1, 255, -3e7])
def test_a_flat_frame_has_plain_features(value):
    image = np.full((20, 20), value, np.float32)
    assert lbp(image)[24] == 1
    assert entropy(image) == 0
    assert glcm(image).tolist() == [0, 1, 1, 0, 1, 0, 0]


def test_lbp_ignores_quarter_turns():
    image = texture()
    assert_allclose(lbp(np.rot90(image)), lbp(image), atol=1e-3)


def test_one_hot_pixel_does_not_turn_the_rest_into_ties():
    image = texture().astype(np.float32)
    before = lbp(image)
    image[0, 0] = 1e9
    assert_allclose(lbp(image), before, atol=1e-3)


def test_glcm_matches_scikit_image():
    image = texture()
    straight = graycomatrix(image, [3], [0, np.pi / 2], symmetric=True)
    diagonal = graycomatrix(image, [3 * 2**0.5], [np.pi / 4, 3 * np.pi / 4], symmetric=True)
    expected = matrix_measures((straight + diagonal).sum(axis=(2, 3)))
    assert_allclose(glcm(image, levels=256), expected, rtol=1e-10)


@pytest.mark.bounds
@given(st.integers(0, 99), st.integers(1, 12), st.sampled_from([2, 7, 32, 100]), st.integers(2, 14))
def test_masked_glcm_matches_the_definition(seed, distance, levels, width):
    image = texture((30, width), seed)
    mask = np.random.default_rng(seed).random(image.shape) < 0.8
    expected = slow_glcm(image.astype(int) * levels // 256, distance, levels, mask)
    assert_allclose(glcm(image, distance, levels, mask), expected, rtol=1e-9)


@pytest.mark.bounds
def test_entropy_matches_scikit_image():
    image, mask = texture((47, 55)) // 3, holed_disc((47, 55))
    assert entropy(image) == pytest.approx(shannon_entropy(image))
    assert entropy(image, mask) == pytest.approx(shannon_entropy(image[mask]))


def test_deep_frames_are_cut_into_equal_steps_of_their_range():
    image = np.random.default_rng(0).integers(-500, 3000, (40, 40), np.int16)
    counts, _ = np.histogram(image, 256)
    assert entropy(image) == pytest.approx(shannon_entropy(np.repeat(np.arange(256), counts)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lbp(texture((6, 40))), "ring fits"),
        (lambda: lbp(texture(), radius=0), "radius"),
        (lambda: lbp(texture(), radius=np.nan), "radius"),
        (lambda: lbp(texture(), n_points=2.5), "n_points"),
        (lambda: lbp(texture(), mask=np.eye(48, 56)), "No ring"),
        (lambda: glcm(texture((3, 3))), "smaller distance"),
        (lambda: glcm(texture(), distance=0), "distance"),
        (lambda: glcm(texture(), levels=257), "levels"),
    ],
)
def test_settings_that_cannot_work_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
