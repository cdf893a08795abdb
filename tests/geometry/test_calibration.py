import cv2
import numpy as np
import pytest
import tifffile
from core_layouts import flat_field, hexagonal, spots
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from endosift.errors import InputError
from endosift.features.core_patterns import silbp
from endosift.geometry.bundle import Bundle
from endosift.geometry.gaps import dead_cores
from endosift.io.readers import open_recording
from endosift.simulate.frames import simulate_bundle
from endosift.simulate.settings import Simulation

FLAT, CENTRES, BRIGHTNESS = flat_field()
REAL = {
    "fujikura": (5.15, 27_600, 28_200),
    "paper": (5.12, 27_700, 28_250),
    "thin": (9.93, 9_400, 9_950),
    "cropped": (7.76, 22_500, 23_700),
    "colour": (4.61, 17_000, 17_700),
}


def distances(points, to):
    return KDTree(to).query(points)[0]


def assert_found(bundle, centres, share=0.998, error=0.1):
    misses = distances(centres, bundle.centres)
    assert np.mean(misses < bundle.pitch / 3) >= share
    assert np.median(misses) <= error
    assert distances(bundle.centres, centres).max() < bundle.pitch / 2


def usual_share(bundle):
    return np.mean(abs(bundle.mesh.degrees[bundle.mesh.interior(2)] - 6) <= 1)


@pytest.mark.parametrize("pitch", [3.5, 4.4, 6, 9, 12])
def test_simulated_cores_are_found(pitch):
    flat, centres, _ = flat_field(50, pitch, angle=0.2)
    assert_found(Bundle.from_flat_field(flat), centres)
    flat, dark, centres = simulate_bundle(Simulation(raw=True, pitch=pitch, size=int(50 * pitch)))
    assert_found(Bundle.from_flat_field(flat, dark), centres)


def test_a_large_pitch_is_searched_at_half_size():
    flat, centres, _ = flat_field(30, 18, jitter=0.04)
    assert_found(Bundle.from_flat_field(flat), centres, error=0.15)


def bright_ring(flat):
    y, x = np.indices(flat.shape)
    radius = np.hypot(x - 120, y - 120)
    return flat + 200 * np.exp(-((radius - 115) ** 2) / 8) + 60 / (1 + np.exp(108 - radius))


def specks(flat):
    return flat + spots(np.array([[8, 9], [240, 30], [244, 34], [20, 230.0]]), 400, 1.1, flat.shape)


HARDER = {
    "noisy": lambda flat: flat + np.random.default_rng(1).normal(0, 12, flat.shape),
    "saturated": lambda flat: np.minimum(flat, 90),
    "uneven": lambda flat: flat * np.linspace(0.05, 1, flat.shape[1]),
    "dim": lambda flat: (flat / 12).astype(np.uint8),
    "offset": lambda flat: (flat + 30000).astype(np.uint16),
    "tiny units": lambda flat: flat * 1e-12,
    "bright surround": bright_ring,
    "specks": specks,
    "small in the frame": lambda flat: np.pad(flat, (0, 700), constant_values=10),
    "colour": lambda flat: np.dstack([flat, flat / 2, flat / 3, 0 * flat + 255]).astype(np.uint8),
}


@pytest.mark.parametrize("name", HARDER)
def test_harder_flat_fields(name):
    assert_found(Bundle.from_flat_field(HARDER[name](FLAT)), CENTRES, share=0.99, error=0.15)


def test_cores_that_fill_the_frame_under_uneven_light():
    bundle = Bundle.from_flat_field(FLAT[60:180, 60:180] * np.linspace(0.15, 1, 120))
    inside = CENTRES[(abs(CENTRES - 119.5) < 58).all(axis=1)] - 60
    assert np.mean(distances(inside, bundle.centres) < 1) > 0.995
    assert not bundle.response.dark.any()


def test_flat_topped_cores_are_found_once():
    centres = hexagonal(30, 10, jitter=0.04)
    image = (distances(np.argwhere(np.ones((380, 380)))[:, ::-1], centres) < 3.8).reshape(380, 380)
    assert_found(Bundle.from_flat_field(gaussian_filter(image * 1.0, 0.6)), centres, error=0.2)


def test_dead_cores_are_left_out_and_counted():
    dead = [200, 500, 800, 801, 1100]
    flat = FLAT - spots(CENTRES[dead], BRIGHTNESS[dead] * [1, 1, 1, 1, 0.85], 1.1, FLAT.shape)
    for bundle in (Bundle.from_flat_field(flat), Bundle.from_flat_field(flat, centres=CENTRES)):
        assert_found(bundle, np.delete(CENTRES, dead, axis=0))
        assert len(dead_cores(bundle)) == len(dead)
        assert distances(CENTRES[dead], dead_cores(bundle)).max() < 2


@pytest.mark.parametrize("with_dark", [False, True])
def test_gain_and_dark_level_are_corrected(with_dark):
    centres = hexagonal(40, 8)
    gains = np.random.default_rng(0).uniform(100, 200, len(centres))
    dark = np.full((384, 384), 20.0) + with_dark * np.linspace(0, 30, 384)
    scene = 0.5 + 0.4 * np.sin(centres[:, 0] / 60)
    flat, raw = (dark + spots(centres, gains * light, 1.6, dark.shape) for light in (1, scene))
    bundle = Bundle.from_flat_field(flat, dark if with_dark else None)
    expected = scene[KDTree(centres).query(bundle.centres)[1]]
    np.testing.assert_allclose(bundle.sample(raw) / bundle.response.level, expected, atol=0.005)
    np.testing.assert_allclose(bundle.sample(dark), 0, atol=1e-3)
    assert silbp(bundle.sample(flat), bundle)[8] == 1


def test_frames_on_a_narrower_scale_than_the_flat_field_are_refused():
    bundle = Bundle.from_flat_field(FLAT * 16)
    for raw in (FLAT.astype(np.uint8), FLAT / 1000):
        with pytest.raises(InputError, match="same depth"):
            bundle.sample(raw)
    assert np.isfinite(bundle.sample(0 * FLAT)).all()


@pytest.mark.parametrize(
    ("image", "dark", "message"),
    [
        (np.zeros((200, 200)), None, "no cores"),
        (np.random.default_rng(0).random((200, 200)), None, "no cores"),
        (gaussian_filter(FLAT, 4), None, "no cores"),
        (FLAT[100:108, 100:108], None, "no cores"),
        (0 * FLAT, FLAT, "no cores"),
        (FLAT, 0 * FLAT + 500, "no brighter than the dark"),
        (FLAT, FLAT[1:], "dark frame is 255x239"),
        (FLAT * np.nan, None, "NaN"),
        (np.stack([FLAT] * 5), None, "Average a stack"),
    ],
)
def test_images_that_cannot_calibrate(image, dark, message):
    with pytest.raises(InputError, match=message):
        Bundle.from_flat_field(image, dark)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n9,2\n5,8.25\n",
        "1.5,2\n9,2\n\n5,8.25",
        "\ufeffCores\n ;Area;Y;X\n1;7;2;1,5\n2;7;2;9\n3;7;8,25;5\n;;;\n",
        "# x\ty\n1.5e0\t2\n9\t2\n5\t8.25\n",
    ],
)
def test_centres_from_a_table(text, tmp_path):
    (tmp_path / "cores.csv").write_text(text, "utf-8")
    assert Bundle.from_csv(tmp_path / "cores.csv").centres.tolist() == [[1.5, 2], [9, 2], [5, 8.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n", "no columns x and y"),
        ("x,y\n1,2\n3,\n", "row 3"),
        ("x,y\n1,2\nnan,4\n", "row 3"),
        ("x,y\n", "3 or more"),
        ("x,y\n1,2\n1,2\n3,4\n", "two cores"),
    ],
)
def test_bad_tables_of_centres(text, message, tmp_path):
    (tmp_path / "cores.csv").write_text(text)
    with pytest.raises(InputError, match=rf"cores\.csv.*{message}"):
        Bundle.from_csv(tmp_path / "cores.csv")


@pytest.mark.parametrize("name", REAL)
def test_real_flat_fields(data, name):
    pitch, fewest, most = REAL[name]
    bundle = Bundle.from_flat_field(tifffile.imread(data / "bundles" / f"{name}-flat.tif"))
    assert fewest <= len(bundle.centres) <= most
    assert bundle.pitch == pytest.approx(pitch, rel=0.03)
    assert usual_share(bundle) >= 0.995
    assert bundle.mesh.degrees.min() >= 2


@pytest.mark.parametrize("pitch", [3.5, 12])
@pytest.mark.parametrize("name", REAL)
def test_real_flat_fields_at_other_sizes(data, name, pitch):
    flat = open_recording(data / "bundles" / f"{name}-flat.tif").frame(0).pixels
    own_pitch, fewest, most = REAL[name]
    method = cv2.INTER_AREA if pitch < own_pitch else cv2.INTER_CUBIC
    factor = pitch / own_pitch
    resized = cv2.resize(flat, None, fx=factor, fy=factor, interpolation=method)
    bundle = Bundle.from_flat_field(np.rot90(resized))
    assert fewest <= len(bundle.centres) <= most
    assert usual_share(bundle) >= 0.995
