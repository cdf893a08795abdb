import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from endosift.geometry.filters import gaussian, halve, logarithm, pad, resize

pytestmark = pytest.mark.bounds
sides = st.integers(1, 24)


@given(sides, sides, st.sampled_from([1, 3, 4]))
def test_the_blur_equals_scipys(height, width, sigma):
    image = np.random.default_rng(0).random((height, width), np.float32)
    expected = ndimage.gaussian_filter(image, sigma, mode="mirror", truncate=3)
    np.testing.assert_allclose(gaussian(image, sigma), expected, atol=1e-5)


@given(sides, sides, st.floats(0.56, 0.99))
def test_shrinking_averages_areas_as_opencv_does(height, width, factor):
    image = np.random.default_rng(0).integers(256, size=(height + 8, width + 8), dtype=np.uint8)
    ours = resize(image, factor)
    expected = cv2.resize(image.astype(np.float32), ours.shape[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@given(sides, sides)
def test_halving_and_padding_equal_opencvs(height, width):
    image = np.random.default_rng(0).random((height, width), np.float32)
    halved, padded = cv2.pyrDown(image), cv2.copyMakeBorder(image, *[2] * 4, cv2.BORDER_REFLECT_101)
    for kernel, expected in ((halve, halved), (pad, padded)):
        ours = np.empty_like(expected)
        kernel(image, ours)
        np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_the_logarithm_is_as_good_as_single_precision():
    values = np.geomspace(1e-6, 1e6, 999, dtype=np.float32)
    ours = np.empty_like(values)
    logarithm(values, ours)
    np.testing.assert_allclose(ours, np.log(values.astype(float)), rtol=2e-7, atol=2e-7)
