"""The field stage on what recorders make of a film: windows, names, cards and moves."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from screen_films import DISC, FONTS, SCREEN, on_screen, rectangles, shown, tissue

from endosift.errors import InputError
from endosift.simulate.screens import Caption, interlude

BESIDE = Caption("DOE, JANE", (0.13, 0.06), 15)
NAME = Caption("DOE, JANE", (0.5, 0.35), 15)


def assert_only_tissue(screens, least=0.9, **options):
    seen = shown(screens, **options)
    assert seen.leaks(screens) == []
    assert seen.kept(screens).min() > least
    assert seen.strays(screens) < 0.01
    return seen


@pytest.mark.parametrize(
    "layout", ["plain", "grey window", "black window", "header", "pillarbox", "wallpaper"]
)
def test_finds_the_disc_on_a_screen(layout):
    screens = on_screen(layout, captions=[BESIDE], place=(0.6, 1))
    field = assert_only_tissue(screens).fields[0]
    assert (field.kind, field.diameter) == ("disc", pytest.approx(212, abs=2))


@pytest.mark.parametrize("layout", ["grey window", "black window", "header", "endoscope"])
def test_finds_the_disc_of_one_screenshot(layout):
    screens = on_screen(layout, tissue()[:1], captions=[BESIDE], place=(0.9, 1))
    assert_only_tissue(screens, stills=True)


@pytest.mark.parametrize("gap", [0, 12])
def test_takes_the_disc_and_not_the_endoscope_beside_it(gap):
    screens = on_screen("endoscope", captions=[BESIDE], place=(1, 0.5))
    for screen in screens:
        screen.pixels[:, 258 - gap : 262] = screen.pixels[:, 250:251] if gap == 0 else 0
    assert_only_tissue(screens)


def test_follows_oblong_pixels_with_a_name_beside_the_disc():
    name = replace(NAME, place=(0.2, 0.3), size=18)
    assert_only_tissue(on_screen(captions=[name], zoom=(27 / 32, 1)))


def test_finds_a_rectangle_in_a_window():
    screens = rectangles("grey window", shape=SCREEN, captions=[BESIDE])
    assert assert_only_tissue(screens, least=0.99).fields[0].size == (152, 144)


def test_two_moving_discs_stop_it_with_the_field_of_each():
    left, right = (on_screen(place=(x, 0.5)) for x in (0, 1))
    frames = [a.pixels + b.pixels for a, b in zip(left, right, strict=True)]
    with pytest.raises(InputError, match=r"`field` to 11\d,12\d,20\d or 36\d,12\d,20\d"):
        shown(frames)


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize(("level", "size"), [(255, 13), (0, 22), (110, 18)])
def test_blanks_a_name_on_the_tissue(font, level, size):
    name = replace(NAME, font=font, level=level, size=size)
    assert_only_tissue(on_screen(captions=[name], shape=DISC.shape), least=0.7)


@pytest.mark.parametrize(
    "style",
    [
        {"text": "{clock}"},
        {"opacity": 0.4},
        {"backing": 0},
        {"text": "DOE", "size": 64},
        {"place": (0.3, 0.2)},
        {"frames": range(40, 99)},
        {"frames": range(40, 99), "opacity": 0.4},
        {"frames": range(43, 44)},
    ],
    ids=str,
)
def test_blanks_text_of_any_kind_from_its_first_frame(style):
    assert_only_tissue(on_screen(captions=[replace(NAME, **style)]), least=0.5)


@pytest.mark.parametrize("film", [on_screen, rectangles])
def test_blanks_a_name_as_it_appears_live_and_starts_a_segment(film):
    screens = film(captions=[replace(NAME, frames=range(40, 99))])
    fields = assert_only_tissue(screens, least=0.75, live=True).fields
    assert fields[39].mask.sum() > fields[40].mask.sum()
    assert fields[39].diameter == fields[40].diameter


def test_blanks_a_slanted_watermark():
    ink = np.asarray(Image.fromarray(replace(NAME, size=22).ink(SCREEN)).rotate(35))
    screens = [
        screen._replace(pixels=(screen.pixels + 0.8 * ink * (255 - screen.pixels)).astype(np.uint8))
        for screen in on_screen()
    ]
    assert not any(field.frame_mask[ink > 0.3].any() for field in shown(screens).fields)


def test_gives_back_the_tissue_under_a_message_that_has_gone():
    frames = (tissue() + tissue()[::-1]) * 2
    screens = on_screen(frames=frames, captions=[replace(NAME, frames=range(20))])
    kept = assert_only_tissue(screens, least=0.75).kept(screens)
    assert kept[-1] > kept[0] + 0.05


@pytest.mark.parametrize("kind", ["snow", "bars", "black card", "grey card", "picture card"])
@pytest.mark.parametrize("length", [6, 24])
def test_an_interlude_is_no_image_and_costs_no_tissue(kind, length):
    film, other = on_screen(), list(interlude(kind, SCREEN, length))
    screens = other + film[:40] + other + film[40:] + other
    seen = assert_only_tissue(screens)
    reasons = {r.reason for r, s in zip(seen.results, screens, strict=True) if not s.tissue.any()}
    assert reasons == {"no image"}
    assert len({id(field) for field in seen.fields if field}) == 1


@pytest.mark.parametrize("kind", ["bars", "black card", "grey card", "picture card"])
def test_cards_around_a_rectangular_film(kind):
    film = rectangles()
    card = list(interlude(kind, film[0].pixels.shape, 12, replace(NAME, size=14)))
    screens = card + film + card
    assert np.median(assert_only_tissue(screens, least=0.4).kept(screens)) == 1


def test_a_card_that_fades_in_is_no_image():
    film, card = on_screen(), list(interlude("black card", SCREEN, 4))
    fade = [(film[52 + n].pixels * (1 - n / 12) + card[0].pixels * (n / 12)) for n in range(12)]
    seen = shown([*film[:52], *(pixels.astype(np.uint8) for pixels in fade), *card])
    assert [result.reason for result in seen.results[-4:]] == ["no image"] * 4
    assert not any(field.frame_mask[card[0].text].any() for field in seen.fields[53:] if field)


@pytest.mark.parametrize("at", [10, 44])
@pytest.mark.parametrize(
    "change", [{"place": (0.56, 0.5)}, {"place": (1, 0.5)}, {"zoom": (0.8, 0.8)}], ids=str
)
@pytest.mark.parametrize("order", [1, -1])
def test_follows_a_disc_that_moves_or_changes_size(at, change, order):
    before, after = (on_screen(captions=[BESIDE], **each) for each in ({}, change)[::order])
    fields = assert_only_tissue(before[:at] + after[at:]).fields
    assert fields[at - 1] is not fields[at]


def test_a_frozen_picture_is_no_image_though_a_clock_runs_on_it():
    frames = tissue()[:21] + [tissue()[20]] * 30 + tissue()[22:]
    results = shown(on_screen(frames=frames, captions=[replace(NAME, text="{clock}")])).results
    frozen = {result.frame for result in results if result.reason == "no image"}
    assert set(range(21, 51)) <= frozen <= set(range(16, 51))


@pytest.mark.parametrize("copies", [1, 8])
def test_a_probe_at_rest_is_not_frozen(copies):
    rng, scene = np.random.default_rng(0), tissue()[0] * 0.9 + 10
    noisy = [np.rint((scene + rng.normal(0, 0.5, DISC.shape)) * DISC) for _ in range(64 // copies)]
    frames = [pixels.astype(np.uint8) for pixels in noisy for _ in range(copies)]
    assert all(shown(frames).fields)


@pytest.mark.parametrize("kind", ["elastin", "nuclei", "epithelium", "vessels"])
def test_clean_tissue_keeps_one_whole_field(kind):
    screens = on_screen(frames=tissue(kind, "fast"), shape=DISC.shape)
    assert len({id(field) for field in assert_only_tissue(screens, 0.95).fields}) == 1


@pytest.mark.parametrize("scale", [np.uint16(16), np.int16(20), np.float32(1 / 255), 1.0])
def test_any_depth_is_screened_alike(scale):
    screens = on_screen("grey window", captions=[replace(NAME, frames=range(40, 99))])
    screens += interlude("grey card", SCREEN, 4)
    assert_only_tissue([s._replace(pixels=s.pixels * scale) for s in screens], least=0.75)


@pytest.mark.parametrize("stills", [False, True])
def test_text_is_blanked_in_a_field_that_is_set(stills):
    screens = on_screen(captions=[NAME])
    x, y = shown(screens).fields[0].centre
    seen = assert_only_tissue(screens, least=0.75, field=f"{x},{y},204", stills=stills)
    assert {(field.kind, field.diameter) for field in seen.fields} == {("disc", 204)}


def test_the_full_field_keeps_every_pixel():
    fields = shown(on_screen(captions=[NAME]), field="full").fields
    assert all(field.mask.all() for field in fields)


def test_stills_of_one_folder_show_text_too_faint_for_any_alone():
    frames = [tissue(kind, "fast")[n] for kind in ("nuclei", "epithelium") for n in (0, 20, 40, 60)]
    screens = on_screen(frames=frames, captions=[replace(NAME, level=120, size=13)])
    assert shown(screens, stills=True, live=True).leaks(screens)
    assert_only_tissue(screens, least=0.75, stills=True)


def test_one_name_or_card_among_stills_costs_the_others_nothing():
    stills = on_screen(frames=tissue("epithelium", "fast")[::8])
    screens = [*stills, NAME.on(stills[0]), *interlude("grey card", SCREEN, 1)]
    assert assert_only_tissue(screens, least=0.75, stills=True).kept(screens)[:-1].min() > 0.95
