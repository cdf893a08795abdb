"""Colour maps, hue, values below zero and orientation."""

import cv2
import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image, ImageOps
from sample_files import grainy, read, write_folder, write_npy, write_tiff, write_video

from endosift.io.readers import open_recording

SIGNAL = grainy(6)
LUMINANCE = [0.299, 0.587, 0.114]


def drawn(name, signal=SIGNAL):
    if name == "opencv":
        return np.array([cv2.applyColorMap(frame, cv2.COLORMAP_JET)[..., ::-1] for frame in signal])
    return np.ascontiguousarray(colormaps[name](signal, bytes=True)[..., :3])


def write_rgb(path, frames):
    return write_tiff(path, frames, photometric="rgb")


def warnings_of(path, **options):
    recording = open_recording(path, **options)
    list(recording)
    return " ".join(recording.warnings)


@pytest.mark.parametrize("name", ["jet", "opencv", "turbo", "nipy_spectral", "coolwarm"])
def test_a_colour_map_gives_its_signal(name, tmp_path):
    path = write_rgb(tmp_path / "a.tif", drawn(name))
    assert np.abs(read(path) - SIGNAL.astype(int)).mean() < 1.5
    assert "colour map" in warnings_of(path)


@pytest.mark.parametrize("kind", ["video", "jpeg"])
def test_jet_survives_compression_a_black_surround_and_a_dark_start(kind, tmp_path):
    signal = np.array([cv2.resize(frame, None, fx=2, fy=2) for frame in SIGNAL.repeat(4, axis=0)])
    signal[:3] = 0
    frames = drawn("jet", signal)
    frames[:, :, :24] = signal[:, :, :24] = 0
    if kind == "video":
        path = write_video(tmp_path / "a.mpg", frames, "mpeg1video", "yuv420p", 25)
    else:
        path = write_folder(tmp_path / "a", frames, ".jpg")
    pixels = read(path)
    assert np.corrcoef(pixels[3:].ravel(), signal[3:].ravel())[0, 1] > 0.98
    assert pixels[0, :, 40:].max() < 8 and np.median(pixels[:, :, :16]) < 3


def test_a_reversed_map_is_told_by_its_background(tmp_path):
    signal = np.pad(SIGNAL, ((0, 0), (8, 8), (8, 8)))
    pixels = read(write_rgb(tmp_path / "a.tif", drawn("jet_r", signal)))
    assert np.abs(pixels - signal.astype(int)).mean() < 1.5


@pytest.mark.parametrize("name", ["viridis", "magma", "hot", "copper", "bone", "cividis"])
def test_maps_that_rise_in_luminance_are_read_by_it_without_a_warning(name, tmp_path):
    frames = drawn(name)
    path = write_rgb(tmp_path / "a.tif", frames)
    assert np.abs(read(path) - frames @ LUMINANCE).max() <= 1
    assert not warnings_of(path)


def test_photographs_and_stained_tissue_are_read_by_luminance(tmp_path):
    from skimage import data

    for name in ("immunohistochemistry", "astronaut", "coffee", "rocket"):
        picture = getattr(data, name)()
        path = write_npy(tmp_path / f"{name}.npy", picture)
        assert np.abs(read(path)[0] - picture @ LUMINANCE).max() <= 1
    assert not warnings_of(tmp_path / "immunohistochemistry.npy")


@pytest.mark.parametrize("kind", ["tiff", "video"])
def test_contrast_in_hue_is_warned_of_and_a_channel_gets_at_it(kind, tmp_path):
    red, green = SIGNAL, SIGNAL[::-1, ::-1].swapaxes(1, 2).reshape(SIGNAL.shape)
    frames = np.stack([red, green, np.zeros_like(red)], axis=3)
    if kind == "tiff":
        path = write_rgb(tmp_path / "a.tif", frames)
    else:
        path = write_video(tmp_path / "a.mkv", frames, layout="bgr0")
    assert "contrast is in its hue" in warnings_of(path)
    assert np.array_equal(read(path, channel=0), red) and not warnings_of(path, channel=0)


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("i2", -32768), ("i2", -5000), ("i2", -2500), ("i4", -70000), ("f4", -9000)],
)
def test_values_below_zero_are_read_as_with_no_offset(dtype, offset, tmp_path):
    signal = SIGNAL.astype(int) * 16
    assert np.array_equal(
        read(write_tiff(tmp_path / "a.tif", (signal + offset).astype(dtype))), signal
    )


def test_noise_about_zero_and_negative_corners_stay(tmp_path):
    frames = SIGNAL.astype(np.int16) - 10
    frames[:, :8] = -1000
    assert np.array_equal(read(write_tiff(tmp_path / "a.tif", frames)), frames)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(orientation, tmp_path):
    image = Image.fromarray(SIGNAL[0])
    exif = image.getexif()
    exif[0x0112] = orientation
    image.save(tmp_path / "a.png", exif=exif)
    write_tiff(tmp_path / "a.tif", SIGNAL[0], extratags=[(0x0112, "H", 1, orientation)])
    with Image.open(tmp_path / "a.png") as saved:
        upright = np.array(ImageOps.exif_transpose(saved))
    for name in ("a.png", "a.tif"):
        assert np.array_equal(read(tmp_path / name), [upright])
        assert open_recording(tmp_path / name).shape == upright.shape


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_squeezed_disc_comes_out_round(name, tmp_path):
    squeezed = cv2.ellipse(np.zeros((60, 120), np.uint8), (60, 30), (40, 20), 0, 0, 360, 255, -1)
    Image.fromarray(squeezed).save(tmp_path / name, dpi=(200, 100))
    rows, columns = np.nonzero(read(tmp_path / name)[0] > 127)
    assert np.ptp(rows) == pytest.approx(np.ptp(columns), abs=2)
