import numpy as np
import pytest
from scipy import ndimage

from endosift.errors import InputError
from endosift.features.jets import fill_outside, jet_statistics

N_TONES, OCTAVE = 8, 29
STEP = [-0.5, 0, 0.5]


def texture(shape, sigma=1.5, seed=0):
    image = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)
    return ((image - image.min()) / np.ptp(image)).astype(np.float32)


def first_octave(image):
    """From the Hessian's eigenvalues and its form along the gradient, in float64."""

    def blur(plane, sigma):
        return ndimage.gaussian_filter(plane, sigma, mode="mirror", truncate=3)

    def derive(plane, taps, axis):
        return ndimage.correlate1d(plane, taps, axis, mode="mirror")

    smooth = blur(np.log(image.astype(float) + 0.1), 1)
    dy, dx = (derive(derive(smooth, STEP, a), [1 / 6, 4 / 6, 1 / 6], 1 - a) for a in (0, 1))
    dxy = derive(derive(smooth, STEP, 0), STEP, 1)
    wide_yy, wide_xx = (derive(smooth, np.array([1, 8, -18, 8, 1]) / 12, a) for a in (0, 1))
    trace = ndimage.correlate(smooth, [[1, 4, 1], [4, -20, 4], [1, 4, 1]], mode="mirror") / 6
    dxx, dyy = (trace + wide_xx - wide_yy) / 2, (trace - wide_xx + wide_yy) / 2
    low, high = np.linalg.eigvalsh(np.array([[dxx, dxy], [dxy, dyy]]).T).T
    slope, moves = 2 * np.hypot(dx, dy), np.hypot(dx, dy) > 1e-9
    angle = np.arctan2(dy, dx)
    along = dxx * np.cos(angle) ** 2 + dxy * np.sin(2 * angle) + dyy * np.sin(angle) ** 2
    energy = blur(np.sqrt(slope**2 + 2 * (low**2 + high**2)) + 1e-3, 3)
    axis = blur(slope * np.cos(2 * angle), 3) + 1j * blur(slope * np.sin(2 * angle), 3)
    shapes = np.array([slope, low + high, high - low, (2 * along - low - high) * moves]) / energy
    measures = np.array([*shapes, np.log(energy), abs(axis) / energy, smooth]).reshape(7, -1)
    correlations = np.corrcoef(measures)[np.triu_indices(7, 1)]
    return np.array([*measures.mean(axis=1), *correlations, abs(axis.mean()) / energy.mean()])


@pytest.mark.bounds
def test_the_first_octave_matches_its_definition():
    image = texture((21, 26))
    ours = jet_statistics(image)
    assert ours.shape == (N_TONES + 4 * OCTAVE,) and ours.dtype == np.float32
    np.testing.assert_allclose(ours[N_TONES:][:OCTAVE], first_octave(image), atol=3e-3)


def test_quarter_turns_and_mirrors_change_nothing_where_the_pyramid_is_symmetric():
    image = texture((97, 81))
    expected = jet_statistics(image)[N_TONES:]
    for changed in (np.rot90(image), image[::-1], image.T):
        np.testing.assert_allclose(jet_statistics(changed)[N_TONES:], expected, atol=1e-3)


def test_any_rotation_changes_far_less_than_another_texture_does():
    image = texture((161, 161), (1.5, 4))
    mask = np.hypot(*np.mgrid[-80:81, -80:81]) < 76
    ours = jet_statistics(image, mask)
    turned = jet_statistics(ndimage.rotate(image, 33, reshape=False, mode="nearest"), mask)
    other = jet_statistics(texture((161, 161), 2.5), mask)
    # The last octave of so small an image has too few pixels to be steady.
    moved, apart = (np.linalg.norm((each - ours)[:-OCTAVE]) for each in (turned, other))
    assert moved < 0.15 * apart


def test_stripes_share_a_direction_and_blobs_do_not():
    last = N_TONES + OCTAVE - 1
    assert jet_statistics(texture((96, 96), (30, 1.5)))[last] > 0.6
    assert jet_statistics(texture((96, 96)))[last] < 0.1


def test_pixels_outside_the_mask_have_no_effect():
    image, mask = texture((60, 70)), np.hypot(*np.mgrid[-30:30, -35:35]) < 28
    spoiled = np.asfortranarray(np.where(mask, image, np.nan))
    np.testing.assert_array_equal(jet_statistics(spoiled, mask), jet_statistics(image, mask))


def test_filling_leaves_no_edge_at_the_rim():
    ramp = np.tile(np.linspace(0, 1, 80, dtype=np.float32), (80, 1))
    mask = np.hypot(*np.mgrid[-40:40, -40:40]) < 30
    filled = fill_outside(ramp * mask, mask)
    np.testing.assert_array_equal(filled[mask], ramp[mask])
    assert abs(filled - ramp)[ndimage.binary_dilation(mask)].max() < 0.05


@pytest.mark.parametrize("image", [np.zeros((40, 40)), np.ones((40, 40)), texture((2, 3), 0.3)])
def test_flat_and_tiny_images_give_finite_values(image):
    assert np.isfinite(jet_statistics(image)).all()


def test_nan_in_the_field_is_refused():
    with pytest.raises(InputError, match="NaN"):
        jet_statistics(np.full((20, 20), np.nan))
