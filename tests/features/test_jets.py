import numpy as np
import pytest
from scipy import ndimage

from endosift.errors import InputError
from endosift.features.jets import N_LINKS, N_STATISTICS, fill_outside, jet_statistics

N_TONES, FIRST, OCTAVE, LINKS = 8, 13, 37, 40
STEP = [-0.5, 0, 0.5]


def texture(shape, sigma=1.5, seed=0):
    image = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)
    return ((image - image.min()) / np.ptp(image)).astype(np.float32)


def blur(plane, sigma):
    return ndimage.gaussian_filter(plane, sigma, mode="mirror", truncate=3)


def derive(plane, taps, axis):
    return ndimage.correlate1d(plane, taps, axis, mode="mirror")


def halve(plane):
    taps = np.array([1, 4, 6, 4, 1]) / 16
    return derive(derive(plane, taps, -1), taps, -2)[..., ::2, ::2]


def jet(smooth):
    """Shapes, energy and axis, from the Hessian's eigenvalues and its form along the gradient."""
    dy, dx = (derive(derive(smooth, STEP, a), [1 / 6, 4 / 6, 1 / 6], 1 - a) for a in (0, 1))
    dxy = derive(derive(smooth, STEP, 0), STEP, 1)
    wide_yy, wide_xx = (derive(smooth, np.array([1, 8, -18, 8, 1]) / 12, a) for a in (0, 1))
    trace = ndimage.correlate(smooth, [[1, 4, 1], [4, -20, 4], [1, 4, 1]], mode="mirror") / 6
    dxx, dyy = (trace + wide_xx - wide_yy) / 2, (trace - wide_xx + wide_yy) / 2
    low, high = np.linalg.eigvalsh(np.array([[dxx, dxy], [dxy, dyy]]).T).T
    slope, moves = 2 * np.hypot(dx, dy), np.hypot(dx, dy) > 1e-9
    angle = np.arctan2(dy, dx)
    along = dxx * np.cos(angle) ** 2 + dxy * np.sin(2 * angle) + dyy * np.sin(angle) ** 2
    shapes = [slope, low + high, high - low, (2 * along - low - high) * moves, abs(low + high)]
    energy = np.sqrt(slope**2 + 2 * (low**2 + high**2)) + 1e-3
    return np.array(shapes), energy, slope * np.exp(2j * angle)


def octave(log_image):
    """The eight measures, and the octave's own statistics."""
    smooth = blur(log_image, 1)
    shapes, energy, axis = jet(smooth)
    energy, axis = blur(energy, 3), blur(axis, 3)
    measures = np.array([*shapes / energy, np.log(energy), abs(axis) / energy, smooth])
    correlations = np.corrcoef(measures.reshape(8, -1))[np.triu_indices(8, 1)]
    return measures, [*measures.mean(axis=(1, 2)), *correlations, abs(axis.mean()) / energy.mean()]


def links(measures, finer):
    return np.corrcoef(measures.reshape(8, -1), finer.reshape(5, -1))[:8, 8:].ravel()


@pytest.mark.bounds
def test_the_grain_and_the_first_two_octaves_match_their_definition():
    image = texture((25, 29))
    log_image = np.log(image.astype(float) + 0.1)
    (first, of_first), (second, of_second) = octave(log_image), octave(halve(log_image))
    grain = jet(log_image)[0] / np.exp(first[5])
    ours = jet_statistics(image)
    assert ours.shape == (N_STATISTICS,) and ours.dtype == np.float32
    own = [*grain.mean(axis=(1, 2)), *of_first, *of_second]
    np.testing.assert_allclose(ours[N_TONES : FIRST + 2 * OCTAVE], own, atol=5e-3)
    linked = [*links(first, grain), *links(second, halve(first[:5]))]
    np.testing.assert_allclose(ours[-N_LINKS - LINKS :][: 2 * LINKS], linked, atol=5e-3)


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
    steady = np.r_[: FIRST + 3 * OCTAVE, -N_LINKS:-LINKS]
    moved, apart = (np.linalg.norm((each - ours)[steady]) for each in (turned, other))
    assert moved < 0.15 * apart


def test_stripes_share_a_direction_and_blobs_do_not():
    last = FIRST + OCTAVE - 1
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
