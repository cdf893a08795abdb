import os
import threading
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from commands import contents, fail, read_rows, run, succeed
from sweeps import along, sweep

import endosift
from endosift.report.scale_bars import with_scale_bar
from endosift.simulate.sweeps import Sweep


@cache
def two_sites():
    """A rest and a sweep of 120 px, and then, after a cut, a rest somewhere else."""
    first = along(np.append(np.zeros(30), np.linspace(0, 120, 20)) - 60, bend=0.001)
    second = sweep("whorls", n_frames=4)
    return np.stack([*first.frames(), *along(np.zeros(10), scene=second.scene).frames()])


@pytest.fixture
def clip(tmp_path):
    np.save(tmp_path / "clip.npy", two_sites())
    return tmp_path / "clip.npy"


def bar_pixels(picture):
    """The longest run of white in the lowest quarter of a picture."""
    rows = np.pad(picture[-len(picture) // 4 :] == 255, ((0, 0), (1, 1)))
    return max(np.diff(np.flatnonzero(np.diff(row)))[::2].max(initial=0) for row in rows)


def test_the_command_writes_pictures_with_their_scale_and_the_places_of_frames(clip, tmp_path):
    assert "2 mosaics" in succeed("mosaic", clip, "-o", tmp_path / "out", "--pixel-size", 1.25)
    folder = tmp_path / "out" / "clip"
    pictures = {f"mosaic-00{n}.{kind}" for n in (1, 2) for kind in ("tif", "png")}
    assert set(contents(folder)) == {*pictures, "positions.csv"}
    with tifffile.TiffFile(folder / "mosaic-001.tif") as file:
        image, page = file.asarray(), file.pages[0]
        assert (file.imagej_metadata["unit"], page.resolution) == ("um", pytest.approx((0.8, 0.8)))
    assert (
        bar_pixels(cv2.imread(str(folder / "mosaic-001.png"), 0)[len(image) :].repeat(4, 0)[::-1])
        == 50 / 1.25
    )
    rows = read_rows(folder / "positions.csv")
    assert [int(row["mosaic"]) for row in rows] == [1] * 50 + [2] * 10
    for row in rows[:50:7]:
        here = cv2.getRectSubPix(
            image.astype(np.float32), (64, 64), (float(row["x"]), float(row["y"]))
        )
        assert (
            np.corrcoef(here.ravel(), two_sites()[int(row["frame"]), 48:112, 48:112].ravel())[0, 1]
            > 0.8
        )


def test_earlier_mosaics_and_analyses_are_not_lost(clip, tmp_path):
    succeed("mosaic", clip, "-o", tmp_path / "out")
    assert "already exists" in fail("mosaic", clip, "-o", tmp_path / "out")
    succeed("mosaic", clip, "-o", tmp_path / "out", "--force")
    succeed("analyze", clip, "-o", tmp_path / "results", "--no-report")
    assert "results of an analysis" in fail("mosaic", clip, "-o", tmp_path / "results", "--force")


def test_a_recording_with_no_mosaic_does_not_stop_the_others(clip, tmp_path):
    np.save(tmp_path / "black.npy", np.zeros((5, 64, 64), np.uint8))
    result = run(
        "mosaic", tmp_path / "black.npy", tmp_path / "lost.tif", clip, "-o", tmp_path / "out"
    )
    assert result.exit_code == 1
    assert "no frame is informative" in result.stderr and "lost.tif" in result.stderr
    assert [folder.name for folder in (tmp_path / "out").iterdir()] == ["clip"]


def test_python_gets_the_same_mosaics_and_can_cancel(clip, tmp_path):
    mosaics, cancel = endosift.mosaic(two_sites()), threading.Event()
    mosaics.save(tmp_path / "saved")
    succeed("mosaic", clip, "-o", tmp_path / "out")
    assert contents(tmp_path / "saved") == contents(tmp_path / "out" / "clip")
    assert mosaics._repr_html_().count("<img") == 2
    with pytest.raises(endosift.Cancelled):
        endosift.mosaic(
            clip, cancel=cancel, progress=lambda step, *_: step == "Blending" and cancel.set()
        )


def test_the_area_seen_and_the_views_count_tissue_and_not_time(clip, tmp_path):
    succeed("analyze", clip, "-o", tmp_path / "out", "--pixel-size", 2, "--no-report")
    (row,) = read_rows(tmp_path / "out" / "cohort.csv")
    disc = np.pi * 78.5**2
    assert float(row["area_fields"]) == pytest.approx(2 + 120 * 157 / disc, rel=0.05)
    assert float(row["area_mm2"]) == pytest.approx((2 * disc + 120 * 157) * 4e-6, rel=0.08)
    done = endosift.export(
        clip, tmp_path / "views.tif", results=tmp_path / "out" / "clip", views=True
    )
    assert done.n_frames in (2, 3)


def test_the_tissue_map_names_each_place_and_doubts_the_border(tmp_path):
    tissues = ("epithelium", "nuclei")
    for tissue in tissues:
        for patient in range(3):
            frames = Sweep.over(tissue, "eight", n_frames=6, size=160, seed=patient + 1).frames()
            (folder := tmp_path / "labelled" / tissue / f"{tissue}{patient}").mkdir(parents=True)
            for n, pixels in enumerate(frames):
                cv2.imwrite(str(folder / f"{n}.png"), pixels)
    model = endosift.train(tmp_path / "labelled", stills=True)
    # The first tissue fills the lower half of the scene.
    truth = along(
        1j * np.linspace(150, -150, 40), scene=Sweep.over(tissues, "eight", size=160).scene
    )
    mosaics = endosift.mosaic(truth.frames(), model)
    (mosaic,), ends = mosaics, [0, -1]
    assert [mosaic.tissue.at(*mosaic.positions[n])[0] for n in ends] == list(tissues)
    assert any(mosaic.tissue.at(*position)[1] for position in mosaic.positions[12:28])
    mosaics.save(tmp_path / "out")
    picture = cv2.imread(str(tmp_path / "out" / "tissue-001.png")).astype(int)
    below, above = (
        picture[int(y) - 9 : int(y) + 9, int(x)].mean(0) for x, y in mosaic.positions[ends]
    )
    assert below[0] > below[2] + 20 and above[2] > above[0]


@pytest.mark.parametrize(("pixel_size", "length"), [(0.4, 20), (1.0, 100), (13.0, 1000)])
def test_a_scale_bar_is_as_long_as_it_says(pixel_size, length):
    picture = with_scale_bar(np.zeros((600, 600), np.uint8), pixel_size)
    assert bar_pixels(picture) == round(length / pixel_size)


@pytest.mark.skipif("ENDOSIFT_DATA" not in os.environ, reason="needs the real data")
def test_the_colon_clip_gives_one_long_mosaic():
    mosaics = endosift.mosaic(Path(os.environ["ENDOSIFT_DATA"], "colon", "colon.mpeg"))
    assert max(len(each.frames) for each in mosaics) >= 90
    assert mosaics[0].frames[-1] < 34
