import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from endosift.geometry.filters import gaussian, resize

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
