"""Single images, folders, TIFF and arrays."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import pictures, write_animation, write_folder, write_npy, write_pages, write_tiff

from endosift.errors import InputError
from endosift.io.readers import open_recording

GREY = pictures(1)[0]
DEEP = pictures(1, dtype=np.uint16, top=65535)[0]


def read(path):
    return np.array([frame.pixels for frame in open_recording(path)])


def saved(image, path, **options):
    image.save(path, **options)
    return read(path)[0]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_grey_stays_exact_in_any_mode(mode, suffix, tmp_path):
    assert np.array_equal(saved(Image.fromarray(GREY).convert(mode), tmp_path / f"a{suffix}"), GREY)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".gif"])
def test_a_palette_is_looked_up(suffix, tmp_path):
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    assert np.array_equal(saved(image, tmp_path / f"a{suffix}"), GREY)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk(suffix, tmp_path):
    pixels = saved(Image.fromarray(GREY).convert("CMYK"), tmp_path / f"a{suffix}")
    assert np.abs(pixels - GREY.astype(int)).mean() < 2


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_every_bit(channels, tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([DEEP] * channels).squeeze()))
    assert np.array_equal(read(tmp_path / "a.png"), [DEEP])


@pytest.mark.parametrize("channel", [0, 1, 2])
@pytest.mark.parametrize("pixels", [GREY, DEEP, GREY.astype(np.float32) / 255])
def test_one_primary_colour_keeps_its_range_and_depth(pixels, channel, tmp_path):
    colour = np.zeros((*pixels.shape, 3), pixels.dtype)
    colour[..., channel] = pixels
    assert np.array_equal(read(write_tiff(tmp_path / "a.tif", colour, photometric="rgb")), [pixels])


def test_green_survives_jpeg_and_a_white_caption(tmp_path):
    colour = GREY[..., None] * np.array([0, 1, 0], np.uint8)
    colour[:2, :12] = 255
    pixels = saved(Image.fromarray(colour), tmp_path / "a.jpg", quality=95)
    assert np.abs(pixels[4:] - GREY[4:].astype(int)).mean() < 4


def test_viridis_becomes_rising_luminance(tmp_path):
    from matplotlib import colormaps

    ramp = colormaps["viridis"](np.tile(np.arange(256), (8, 1)), bytes=True)
    levels = saved(Image.fromarray(ramp), tmp_path / "a.png")[0].astype(int)
    assert np.diff(levels).min() >= 0
    assert np.abs(levels - ramp[0, :, :3] @ [0.299, 0.587, 0.114]).max() < 0.6


def test_min_is_white_is_turned_round(tmp_path):
    assert np.array_equal(
        read(write_tiff(tmp_path / "a.tif", ~DEEP, photometric="miniswhite")), [DEEP]
    )


def test_an_imagej_lookup_table_leaves_the_values(tmp_path):
    table = np.random.default_rng(0).integers(0, 65535, (3, 256), np.uint16)
    path = write_tiff(tmp_path / "a.tif", GREY, imagej=True, photometric=None, colormap=table)
    assert np.array_equal(read(path), [GREY])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize(
    "options", [{}, {"photometric": None}, {"photometric": None, "imagej": True}, {"ome": True}]
)
def test_three_or_four_frames_are_not_colours(count, options, tmp_path):
    frames = pictures(count)
    assert np.array_equal(read(write_tiff(tmp_path / "a.tif", frames, **options)), frames)


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_stack_of_rgba_pages(planar, tmp_path):
    frames = pictures(3)
    rgba = np.stack([frames] * 3 + [np.full_like(frames, 255)], 1 if planar == "separate" else 3)
    path = write_tiff(tmp_path / "a.tif", rgba, photometric="rgb", planarconfig=planar)
    assert np.array_equal(read(path), frames)


def test_thumbnails_are_not_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for frame in pictures(3):
            tiff.write(frame)
            tiff.write(frame[::4, ::4], subfiletype=1)
    assert np.array_equal(read(tmp_path / "a.tif"), pictures(3))


def test_pages_of_two_sizes_are_an_error(tmp_path):
    with pytest.raises(InputError, match="size changes at frame 1"):
        read(write_pages(tmp_path / "a.tif", [GREY, GREY[1:]]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, None),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (2400, 2400), "resolutionunit": "inch"}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ({"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}, 0.5),
        ({"imagej": True, "resolution": (2, 2)}, None),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "micron"}}, 0.5),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "\\u00B5m"}}, 0.5),
        ({"imagej": True, "resolution": (2000, 2000), "metadata": {"unit": "mm"}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeXUnit": "µm"}}, 0.5),
    ],
)
def test_pixel_size_needs_real_units(options, expected, tmp_path):
    recording = open_recording(write_tiff(tmp_path / "a.tif", GREY, **options))
    assert recording.pixel_size == pytest.approx(expected)


def test_an_animation_keeps_each_frames_time(tmp_path):
    path = write_animation(tmp_path / "a.gif", pictures(3), duration=[100, 300, 50])
    assert [frame.time for frame in open_recording(path)] == pytest.approx([0, 0.1, 0.4])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif"])
def test_a_cut_off_image_is_an_error_alone_and_one_damaged_frame_among_others(suffix, tmp_path):
    path = write_folder(tmp_path, pictures(3), suffix) / f"frame1{suffix}"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=path.name):
        read(path)
    recording = open_recording(tmp_path)
    assert [frame.damaged for frame in recording] == [False, True, False]
    assert recording.warnings == [f"{tmp_path.name}: {path.name} is damaged, and not analysed."]


def test_a_folder_gives_its_single_images_in_natural_order(tmp_path):
    for name in ("frame10.png", "Frame3.TIF", "frame2.png"):
        Image.fromarray(GREY[: len(name)]).save(tmp_path / name)
    for name in ("Thumbs.db", "._frame2.png", ".DS_Store", "labels.csv", "README"):
        (tmp_path / name).write_bytes(b"clutter")
    write_tiff(tmp_path / "stack.tif", pictures(2))
    write_folder(tmp_path / "inner.png", pictures(1))
    recording = open_recording(tmp_path)
    assert [frame.file for frame in recording] == ["frame2.png", "Frame3.TIF", "frame10.png"]
    assert [len(frame.pixels) for frame in recording] == [10, 10, 11]
    assert recording.shape == (10, 48)


def test_a_folder_without_images_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no single images"):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    ("shape", "count"), [((8, 9), 1), ((8, 9, 3), 1), ((3, 8, 9), 3), ((2, 8, 9, 3), 2)]
)
def test_array_shapes(shape, count, tmp_path):
    assert read(write_npy(tmp_path / "a.npy", np.ones(shape))).shape == (count, 8, 9)


@pytest.mark.parametrize(
    "array",
    [
        np.ones(9),
        np.ones((0, 8, 9)),
        np.ones((2, 2, 8, 9)),
        np.ones((8, 9), complex),
        np.array([{}]),
    ],
)
def test_other_arrays_are_refused(array, tmp_path):
    with pytest.raises(InputError, match=r"a\.npy"):
        open_recording(write_npy(tmp_path / "a.npy", array))
