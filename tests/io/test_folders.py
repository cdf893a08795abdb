"""The single images of a folder are sorted into recordings by their names."""

import numpy as np
import pytest
from PIL import Image
from sample_files import pictures, read, write_folder, write_hdf5, write_mat, write_tiff

from endosift.errors import InputError
from endosift.io import image, tiff
from endosift.io.discovery import find_recordings
from endosift.io.labels import read_labels
from endosift.io.readers import open_recording


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "p").mkdir()
    return tmp_path / "p"


def fill(folder, names):
    for name in names:
        Image.fromarray(pictures(1, (8, 8))[0]).save(folder / name)


def runs(folder, **options):
    found = find_recordings([folder], **options)
    return {
        path.name: [file.name for file in open_recording(path, **options).files] for path in found
    }


def series(template, numbers=range(1, 7)):
    return [template.format(number) for number in numbers]


@pytest.mark.parametrize(
    "templates",
    [
        {"Ch1": "Ch1_{:06}.tif", "Ch2": "Ch2_{:06}.tif"},
        {"img_t_c0": "img_t{:03}_c0.png", "img_t_c1": "img_t{:03}_c1.png"},
        {"img_0": "img_{}_0.png", "img_1": "img_{}_1.png"},
        {"DAPI": "DAPI-{}.png", "FITC": "FITC-{}.png"},
        {"clip2": "clip2_{}.png", "clip10": "clip10_{}.png"},
        {"2024-01-01": "2024-01-01_{}.png", "2024-01-02": "2024-01-02_{}.png"},
        {"p01": "p01_1{}.png", "p02": "p02_2{}.png"},
        {"f": "f{}.png", "f-2": "f{}.tif"},
        {"s_z0_ch00": "s_{}_z0_ch00.tif", "s_z0_ch01": "s_{}_z0_ch01.tif"}
        | {"s_z1_ch00": "s_{}_z1_ch00.tif"},
    ],
    ids=lambda templates: next(iter(templates)),
)
def test_each_pattern_of_names_is_a_recording(templates, folder):
    expected = {f"p#{part}": series(template) for part, template in templates.items()}
    fill(folder, [name for names in expected.values() for name in names])
    assert runs(folder) == expected
    with pytest.raises(InputError, match=f"holds {len(expected)} recordings.*p#"):
        open_recording(folder)
    assert list(runs(folder, stills=True)) == ["p"]


@pytest.mark.parametrize(
    "names",
    [
        ["t0.png", "t0.25.png", "t0.5.png", "t0.75.png", "t1.png", "t1.125.png", "t10.png"],
        ["t0,25.png", "t0,5.png", "t1,0.png"],
        series("t{:.2e}.png", [0.05, 0.5, 1, 5, 10, 20]),
        series("scan1.{}.png", range(8, 13)),
        [f"2024-03-05_12-{n // 4:02}-{n % 4 * 15:02}.png" for n in range(12)],
        [f"cam_12h{n // 60:02}m{n % 60:02}s.png" for n in range(130)],
        [f"{n // 5}_{n % 5 * 200:03}.png" for n in range(40)],
        [f"frame{n}_t{n / 12:.3f}.png" for n in range(30)],
        [f"im_{n}_{n % 3}.png" for n in range(12)],
        ["apple.png", "fig1.png", "fig2.png", "pear.png", "plum.png"],
        series("c{}.png"),
    ],
    ids=lambda names: names[1],
)
def test_one_recording_in_order_of_value(names, folder):
    fill(folder, names)
    assert runs(folder) == {"p": names}
    assert not open_recording(folder).warnings


@pytest.mark.parametrize("stills", [False, True])
def test_masks_are_named_and_left_out(stills, folder):
    frames = series("im{:03}.tif")
    fill(folder, [*frames, *series("im{:03}_masks.tif", [3, 4])])
    np.save(folder / "im003_seg.npy", {"masks": 1})
    assert runs(folder, stills=stills) == {"p": frames}
    assert find_recordings(sorted(folder.iterdir()), stills=stills) == [folder]
    (warning,) = open_recording(folder, stills=stills).warnings
    assert "im003_masks.tif, im003_seg.npy and im004_masks.tif" in warning


def test_strays_are_left_out_of_a_film_but_not_of_stills(folder):
    fill(folder, [*series("f{}.png"), "background.png", "f3 - Copy.png"])
    assert runs(folder) == {"p": series("f{}.png")}
    assert "background.png and f3 - Copy.png" in open_recording(folder).warnings[0]
    assert open_recording(folder, stills=True).count() == 8


def test_a_run_is_found_by_its_images_and_its_images_by_the_run(folder):
    fill(folder, series("Ch1_{}.png") + series("Ch2_{}.png"))
    assert find_recordings([folder / "Ch2_*.png"]) == [folder.with_name("p#Ch2")]
    assert open_recording(folder.with_name("p#Ch2") / "Ch2_3.png").files == [folder / "Ch2_3.png"]
    with pytest.raises(InputError, match="no part Ch3"):
        open_recording(folder.with_name("p#Ch3"))


def test_a_real_name_with_a_hash_is_no_address(folder):
    other = write_folder(folder.with_name("p#2"), pictures(2))
    assert np.array_equal(read(other), pictures(2))


@pytest.mark.parametrize("content", [b"", b"junk" * 99])
@pytest.mark.parametrize("number", [0, 2])
def test_a_bad_image_costs_only_itself(number, content, folder):
    (write_folder(folder, pictures(4), ".tif") / f"frame{number}.tif").write_bytes(content)
    write_tiff(folder / "stack.tif", pictures(2))
    assert find_recordings([folder]) == [folder, folder / "stack.tif"]
    assert np.array_equal(read(folder), pictures(4) * (np.arange(4) != number)[:, None, None])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_finding_stills_parses_none_of_them(suffix, folder, monkeypatch):
    write_folder(folder, pictures(3), suffix)
    monkeypatch.delattr(image.ImageRecording, "_image")
    monkeypatch.delattr(tiff, "open_tiff")
    assert find_recordings([folder]) == [folder]


@pytest.mark.parametrize("name", ["#recycle", "@Recycle", "$RECYCLE.BIN", "#snapshot"])
def test_the_bin_of_a_network_drive_is_skipped(name, folder):
    write_folder(write_folder(folder, pictures(2)) / name, pictures(2))
    assert find_recordings([folder]) == [folder]


def test_masks_and_a_bin_are_not_trained_on(folder):
    for name in ("#recycle", "tumour"):
        fill(write_folder(folder / name / "p1", pictures(2)), ["frame1_mask.png"])
    rows = read_labels(folder)
    assert [(row.label, row.path.name) for row in rows] == [
        ("tumour", f"frame{n}.png") for n in (0, 1)
    ]
    assert "frame1_mask.png" in rows.warnings[0]


def test_what_is_skipped_is_named(folder):
    (folder / "a.seq").write_bytes(b"\xed\xfe\0\0Norpix seq")
    with pytest.raises(InputError, match=r"no recordings.*\(\.seq\): a\.seq"):
        find_recordings([folder])
    with pytest.raises(InputError, match="NorPix"):
        open_recording(folder / "a.seq")
    write_mat(folder / "fit.mat", np.ones((3, 3, 5)))
    stack, skipped = write_hdf5(folder / "a.h5", pictures(3), times=np.arange(3)), []
    assert find_recordings([folder], on_skipped=skipped.append) == [stack]
    assert ["a.seq" in skipped[0], "fit.mat" in skipped[1]] == [True, True]


def test_only_stills_with_the_same_header_are_read_without_parsing(folder, monkeypatch):
    frames = pictures(4, (32, 32), np.uint16, 4000)
    for number, frame in enumerate(frames):
        write_tiff(folder / f"{number}.tif", frame, byteorder=">" if number == 2 else "<")
    recording, parsed, open_tiff = open_recording(folder), [], tiff.open_tiff
    monkeypatch.setattr(tiff, "open_tiff", lambda path: parsed.append(path.name) or open_tiff(path))
    assert np.array_equal([frame.pixels for frame in recording], frames)
    assert parsed == ["2.tif"]
