from contextlib import suppress

import cv2
import numpy as np
import pytest
from films import disc, film, whole_mask
from hypothesis import given
from hypothesis import strategies as st
from tissue_sets import read_stills

import endosift
from endosift.errors import InputError
from endosift.geometry.field import Field, given_field
from endosift.geometry.finding import find_field
from endosift.geometry.levels import is_lit
from endosift.geometry.view import View
from endosift.io.labels import read_labels

SHAPE = (240, 320)


@given(st.floats(130, 190), st.floats(100, 140), st.floats(120, 290), st.sampled_from([1, 6]))
def test_finds_an_off_centre_disc_even_where_the_frame_cuts_it(x, y, diameter, n_frames):
    truth = disc(SHAPE, x, y, diameter)
    field = find_field(film(n_frames, SHAPE, mask=truth))
    assert field.kind == "disc"
    assert (*field.centre, field.diameter) == pytest.approx((x, y, diameter), abs=1)
    assert not (whole_mask(field) & ~truth).any()
    assert field.mask.sum() > 0.93 * truth.sum()


@pytest.mark.parametrize("angle", [0, 0.6, np.pi / 2, 4])
def test_leaves_out_a_flat_cut_at_any_angle(angle):
    rows, columns = np.mgrid[: SHAPE[0], : SHAPE[1]]
    kept = (columns - 160) * np.cos(angle) + (rows - 120) * np.sin(angle) < 85
    truth = disc(SHAPE, 160, 120, 220) & kept
    field = find_field(film(1, SHAPE, mask=truth))
    assert not (whole_mask(field) & ~truth).any()
    assert field.mask.sum() > 0.9 * truth.sum()


@pytest.mark.parametrize("aspect", [0.75, 0.91, 0.97, 1.03, 1.07, 1.125, 1.33])
def test_follows_a_disc_that_oblong_pixels_have_stretched(aspect):
    rows, columns = np.ogrid[: SHAPE[0], : SHAPE[1]]
    truth = np.hypot((columns - 160) / aspect, rows - 120) <= 112
    field = find_field(film(1, SHAPE, mask=truth))
    assert not (whole_mask(field) & ~truth).any()
    assert field.mask.sum() > 0.93 * truth.sum()


def test_keeps_a_dark_patch_of_tissue_at_the_rim():
    truth = disc(SHAPE, 160, 120, 220)
    (frame,) = film(1, SHAPE, mask=truth & ~disc(SHAPE, 70, 120, 130))
    assert find_field([frame]).mask.sum() > 0.93 * truth.sum()


@pytest.mark.parametrize("patch", [np.s_[90:150], np.s_[60:170, 110:190], np.s_[130:, 170:]])
def test_finds_the_rim_around_nearly_black_tissue(patch):
    truth, bright = disc(SHAPE, 160, 120, 220), np.zeros(SHAPE, np.uint8)
    bright[patch] = film(1, SHAPE, mask=truth)[0][patch]
    field = find_field([np.maximum(bright, np.random.default_rng(0).poisson(1.5, SHAPE) * truth)])
    assert (*field.centre, field.diameter) == pytest.approx((160, 120, 220), abs=1.5)


def patchy(seed, share):
    """Blobs on a ground that is exactly black over a share of the picture."""
    blobs = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SHAPE), (0, 0), 12)
    return np.rint(255 * (blobs - np.quantile(blobs, share)).clip(0) / blobs.max()).astype(
        np.uint16
    )


def test_black_patches_make_no_disc_of_a_rectangle():
    assert {find_field([patchy(seed, 0.3)]).kind for seed in range(40)} == {"rectangle"}


def test_black_patches_seldom_change_the_disc_of_a_real_still(data):
    stills, diameters = read_stills(read_labels(data / "oesophagus" / "labels.csv")), []
    for pixels in stills:
        crushed = np.maximum(pixels - np.percentile(pixels[pixels > 0], 10), 0)
        with suppress(InputError):
            diameters.append(find_field([crushed.astype(np.uint8)]).diameter)
    assert np.count_nonzero(np.abs(np.array(diameters) - 282) < 8) >= 0.99 * len(stills)


def test_real_tiles_are_rectangles_whichever_way_they_lie(data):
    tiles = read_stills(read_labels(data / "histology" / "labels.csv"))
    kinds = {find_field([np.rot90(tile, turns)]).kind for tile in tiles for turns in range(4)}
    assert kinds == {"rectangle"}


@pytest.mark.parametrize("place", [(4, 30), (215, 30), (4, 222), (215, 222)])
@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize("n_frames", [1, 8])
def test_masks_text_that_reaches_into_the_disc(place, boxed, n_frames):
    truth = disc(SHAPE, 160, 120, 232)
    ink = np.zeros(SHAPE, np.uint8)
    cv2.putText(ink, "DOE JANE 1957", place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255)
    left, top, width, height = cv2.boundingRect(ink)
    frames = film(n_frames, SHAPE, mask=truth, speed=30)
    for frame in frames:
        if boxed:
            frame[top - 3 : top + height + 3, left - 3 : left + width + 3] = 0
        np.maximum(frame, ink, out=frame)
    assert (truth & (ink > 0)).any()
    field = find_field(frames)
    assert not (whole_mask(field) & (ink > 0)).any()
    assert field.mask.sum() > 0.85 * truth.sum()


def test_finds_a_disc_on_white_and_on_a_noisy_pedestal():
    truth = disc(SHAPE, 150, 120, 200)
    (frame,) = film(1, SHAPE, mask=truth)
    pedestal = np.random.default_rng(0).normal(400, 6, SHAPE)
    for image in (np.where(truth, frame, 255), (pedestal + 8.0 * frame).astype(np.uint16)):
        assert find_field([image]).diameter == pytest.approx(200, abs=1.5)


def test_a_picture_without_a_surround_is_a_rectangle():
    field = find_field(film(1, SHAPE, mask=np.ones(SHAPE, bool)))
    assert (field.kind, field.diameter, field.mask.all()) == ("rectangle", 240, True)


@pytest.mark.parametrize("n_frames", [1, 3])
@pytest.mark.parametrize("edges", [np.s_[40:200, 50:270], np.s_[:, 30:], np.s_[12:-12, 12:-12]])
def test_a_dark_edge_without_a_disc_is_cut_off(edges, n_frames):
    box = np.zeros(SHAPE, bool)
    box[edges] = True
    assert np.array_equal(find_field(film(n_frames, SHAPE, mask=box)).frame_mask, box)


@pytest.mark.parametrize("share", [0.3, 0.6, 0.8])
def test_a_still_with_black_patches_keeps_what_is_lit(share):
    stills = [patchy(seed, share) for seed in range(12)]
    kept = [find_field([still]).frame_mask[still > 0].mean() for still in stills]
    assert np.mean(kept) > 0.98


def test_a_given_rectangle():
    assert given_field("50,40,220,160", SHAPE).box == np.s_[40:200, 50:270]


@pytest.mark.parametrize("text", ["", "1,2", "a,b,c", "1,2,nan", "900,900,20", "5,5,-1"])
def test_a_bad_field_is_refused(text):
    with pytest.raises(InputError, match="field"):
        given_field(text, SHAPE)


def test_the_fill_outside_the_disc_changes_nothing():
    (frame,) = film(1)
    views = []
    for fill in (-32768, -1, 0):
        pixels = np.where(frame > 0, frame.astype(np.int16) * 20, np.int16(fill))
        views.append(View(pixels, find_field([pixels])))
    for view in views[1:]:
        assert np.array_equal(view.stretched, views[0].stretched)
        assert np.array_equal(view.scaled(0.37)[0], views[0].scaled(0.37)[0])


def test_the_stretch_follows_the_percentiles_inside_the_field():
    (frame,) = film(1)
    view = View(frame, find_field([frame]))
    low, high = np.percentile(view.pixels[view.mask], [0.5, 99.5])
    expected = np.clip((view.pixels - low) / (high - low), 0, 1) * 255 * view.mask
    assert np.abs(view.stretched - expected).max() < 4


@given(st.floats(0.1, 2))
def test_a_scaled_mask_holds_no_pixel_that_the_surround_touched(factor):
    view = View(np.full((150, 171), 9, np.uint8), Field.disc((150, 171), 85, 75, 140))
    view.limits = (0.0, 9.0)
    image, mask = view.scaled(factor)
    assert image[mask].min() > 0.99
    assert not image[~mask].any()


def test_the_inscribed_square():
    square = Field.disc((512, 512), 255.5, 255.5, 509).square
    assert square.mask.shape == (360, 360)
    assert square.mask.all()


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16), np.uint16(257), 1 / 255])
def test_black_with_a_logo_and_codec_blocks_is_not_lit_at_any_depth(scale):
    black = np.random.default_rng(0).integers(0, 4, (30, 40), np.uint8).repeat(8, 0).repeat(8, 1)
    black[5:15, 5:60] = 255
    assert not is_lit(black * scale)
    assert is_lit(film(1)[0] * scale)


def test_real_stills_have_their_disc_and_lose_their_time_stamp(data):
    for path in sorted((data / "artefacts").glob("*.*g")):
        with endosift.open(path) as recording:
            field = find_field([recording.frame(0).pixels])
        assert field.kind == "disc"
        assert 0.93 < field.diameter / min(field.shape) < 1.03
        if path.name == "informative-3.png":
            assert not whole_mask(field)[9:32, 9:183].any()
