import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from endosift.geometry.registration import Affine, align, blanks

CENTRE = 23.5 + 19.5j
POINTS = np.arange(48) + 1j * np.arange(40)[:, None] - CENTRE
RIM = blanks(np.abs(POINTS) < 21, rim=1)


def seen(scene, points):
    return map_coordinates(scene, [points.imag + 50, points.real + 50]).astype(np.float32) + RIM


def test_maps_compose_and_invert_as_their_matrices_do():
    first, second = Affine(1 + 2j, 0.9 + 0.3j, 0.1j), Affine(-3j, 1.1 - 0.2j, 0.05)
    a, b = (np.vstack([each.matrix(CENTRE), (0, 0, 1)]) for each in (first, second))
    assert second.after(first).matrix(CENTRE) == pytest.approx((b @ a)[:2])
    assert first.inverse().matrix(CENTRE) == pytest.approx(np.linalg.inv(a)[:2])


@pytest.mark.bounds
def test_a_known_map_is_found_to_a_twentieth_of_a_pixel():
    scene = 6 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=(100, 100)), (0, 0), 1.7)
    truth = Affine(5.3 - 2.6j, 1.02 + 0.03j, 0.02 - 0.03j)
    found = align(seen(scene, truth.apply(POINTS)), seen(scene, POINTS), Affine(5 - 3j), CENTRE)
    assert np.abs(found.map.apply(POINTS) - truth.apply(POINTS))[RIM == 0].max() < 0.05
    assert found.correlation > 0.99


def test_along_a_straight_edge_the_guess_is_kept():
    scene = np.tile(np.sin(np.arange(100) / 2.5), (100, 1))
    found = align(seen(scene, POINTS + 0.7), seen(scene, POINTS), Affine(2j), CENTRE)
    assert found.map.shift == pytest.approx(0.7 + 2j, abs=0.05)


def test_images_that_do_not_overlap_have_no_correlation():
    image = seen(np.random.default_rng(0).normal(size=(100, 100)), POINTS)
    found = align(image, image, Affine(500), CENTRE)
    assert (found.correlation, found.n_pixels) == (0, 0)
