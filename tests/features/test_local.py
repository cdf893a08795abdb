import cv2
import numpy as np
import pytest
from feature_oracles import corners, holed_disc, slow_hog, slow_lbp_bins, slow_sift, texture
from numpy.testing import assert_allclose

from endosift.errors import InputError
from endosift.features import dense_lbp, dense_sift, gabor, hog
from endosift.features.local import LOCAL_DESCRIPTORS

each_descriptor = pytest.mark.parametrize(
    "describe", LOCAL_DESCRIPTORS.values(), ids=list(LOCAL_DESCRIPTORS)
)


@pytest.mark.bounds
@pytest.mark.parametrize(("patch", "step"), [(20, 10), (16, 8), (18, 7), (9, 13), (4, 9)])
def test_sift_matches_the_definition(patch, step):
    image, mask = texture((41, 50)), holed_disc((41, 50))
    expected = slow_sift(image, patch, step, mask)
    assert_allclose(dense_sift(image, patch, step, mask), expected, atol=3e-5)


def test_sift_is_close_to_opencv():
    image = texture((101, 101), blur=3)
    points = [
        cv2.KeyPoint(x + 9.5, y + 9.5, 20 / 6, 0) for y, x in 10 * np.argwhere(np.ones((9, 9)))
    ]
    theirs = cv2.SIFT_create().compute(image, points)[1].reshape(-1, 16, 8)
    theirs = theirs[:, :, -np.arange(8)].reshape(-1, 128)  # Its angles turn the other way.
    cosines = (dense_sift(image) * theirs).sum(axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.mean() > 0.96


@pytest.mark.bounds
@pytest.mark.parametrize(("patch", "step"), [(20, 10), (8, 11)])
def test_hog_matches_the_definition(patch, step):
    image, mask = texture((40, 50)), holed_disc((40, 50))
    assert_allclose(hog(image, patch, step, mask), slow_hog(image, patch, step, mask), atol=5e-5)


@pytest.mark.bounds
def test_lbp_patches_hold_the_roots_of_their_counts():
    image, mask = texture((30, 33)) // 16, holed_disc((30, 33))
    bins = np.array([slow_lbp_bins(image, 8, radius, mask) for radius in (1, 2, 3)])
    counts = np.array(
        [
            (bins[:, y : y + 12, x : x + 12, None] == np.arange(10)).sum(axis=(1, 2)).ravel()
            for y, x in corners(image, 12, 6, mask)
        ]
    )
    expected = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    assert_allclose(dense_lbp(image, 12, 6, mask), expected, atol=1e-6)


@pytest.mark.parametrize(("band", "cycles"), list(enumerate([1.5, 3, 6])))
@pytest.mark.parametrize("orientation", [0, 2, 5])
def test_gabor_finds_the_frequency_and_direction_of_a_grating(band, cycles, orientation):
    y, x = np.indices((20, 20)) / 20
    angle = np.pi * orientation / 6
    grating = np.cos(2 * np.pi * cycles * (x * np.cos(angle) + y * np.sin(angle)) + 1)
    amplitudes = gabor(grating).reshape(4, 18).sum(axis=0)
    assert divmod(amplitudes.argmax(), 6) == (band, orientation)


@each_descriptor
def test_patches_that_are_flat_or_leave_the_mask_are_skipped(describe):
    image, mask = texture((90, 100)), holed_disc((90, 100))
    image[40:70, 30:70] = 255
    descriptors = describe(image, mask=mask)
    assert descriptors.dtype == np.float32
    assert len(descriptors) == len(corners(image, 20, 10, mask)) < 72 - 6
    assert_allclose(np.linalg.norm(descriptors, axis=1), 1, atol=1e-5)


@each_descriptor
def test_a_frame_that_is_flat_but_for_rounding_has_no_descriptors(describe):
    image = np.where(texture() > 128, np.float32(1), np.nextafter(np.float32(1), 0))
    assert describe(image).shape == (0, describe(texture()).shape[1])


@each_descriptor
@pytest.mark.parametrize(
    ("options", "message"),
    [({"patch": 49}, "smaller than a patch"), ({"step": 0}, "step"), ({"patch": 8.5}, "patch")],
)
def test_grids_that_cannot_work_are_refused(describe, options, message):
    with pytest.raises(InputError, match=message):
        describe(texture(), **options)
