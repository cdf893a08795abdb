import numpy as np
import pytest
from films import film
from scipy.signal import correlate
from screen_films import DISC, FONTS, on_screen, tissue

from endosift.geometry.scale_bar import find_scale_bar
from endosift.geometry.text import find_text, without
from endosift.geometry.text_network import LAYERS, WEIGHTS_PATH, text_scores
from endosift.io.container import load_container
from endosift.simulate.screens import Caption


def slow_scores(picture):
    arrays = load_container(WEIGHTS_PATH).arrays
    planes = np.pad(picture, [(0, -length % 8) for length in picture.shape])[..., None]
    for n, layer in enumerate(LAYERS):
        padded = np.pad(planes, [(each, each) for each in (*layer.padding, 0)])
        kernels = np.moveaxis(arrays[f"weights_{n}"], -1, 0)
        sums = np.concatenate([correlate(padded, each, "valid") for each in kernels], axis=-1)
        sums = sums[:: layer.stride, :: layer.stride] + arrays[f"biases_{n}"]
        planes = np.maximum(sums, 0)
    return sums[..., 0]


@pytest.mark.parametrize("shape", [pytest.param((7, 13), marks=pytest.mark.bounds), (40, 150)])
def test_the_network_agrees_with_plain_correlations(shape):
    picture = np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)
    assert text_scores(picture) == pytest.approx(slow_scores(picture), abs=1e-3)


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize("kind", ["crypts", "epithelium", "elastin"])
def test_one_picture_shows_its_name_and_nothing_else(font, kind):
    name = Caption("Smith, John", (0.5, 0.4), 16, 0 if kind == "crypts" else 255, font=font)
    (screen,) = on_screen(frames=tissue(kind, "fast")[:1], captions=[name], shape=DISC.shape)
    left = without(DISC, find_text(screen.pixels, DISC))
    assert not left[screen.text].any()
    assert left.sum() > 0.75 * DISC.sum()


@pytest.mark.parametrize(("ground", "ink"), [(0, 255), (230, 0)])
@pytest.mark.parametrize("ticks", [False, True])
def test_measures_a_scale_bar_and_no_other_line(ground, ink, ticks):
    (screen,) = on_screen(frames=tissue()[:1])
    screen.pixels[~screen.tissue] = ground
    pixels = Caption("50 um", (0.87, 0.93), 13, ink).on(screen).pixels
    pixels[[10, 31], 10:110] = pixels[10:32, [10, 109]] = pixels[250, 20:100] = ink
    assert find_scale_bar(pixels) is None
    pixels[222:225, 395:440], pixels[222:225, 440] = ink, (ink + ground) // 2
    if ticks:
        pixels[219:228, [395, 439]] = ink
    assert find_scale_bar(pixels) == pytest.approx((394.5, 440, 223), abs=0.1)


def test_tissue_has_no_scale_bar():
    assert not any(find_scale_bar(pixels) for pixels in [*tissue("elastin", "fast")[::8], *film(3)])


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize("size", [20, 28, 40])
def test_no_stroke_of_a_letter_is_a_scale_bar(font, size):
    (screen,) = on_screen(frames=tissue()[:1])
    for text, y in (("FEET", 0.15), ("LZ 75", 0.5), ("DOE, J", 0.85)):
        screen = Caption(text, (0.14, y), size, font=font).on(screen)
    assert find_scale_bar(screen.pixels) is None
