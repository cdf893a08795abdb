"""From files through a codec to reports, exports and models: only tissue comes out."""

import base64
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from commands import read_json, run, succeed, write_rows
from films import film
from screen_films import FONTS, SCREEN, on_screen

import endosift
from endosift.simulate.export import write_video
from endosift.simulate.screens import Caption, interlude

NAME = Caption("DOE, JANE", (0.5, 0.35), 17, font=FONTS[1])


def procedure():
    """Snow, a disc in a window, a name that comes late, a move, and a closing card."""
    late = replace(NAME, frames=range(40, 99))
    first = on_screen("black window", captions=[late, replace(NAME, place=(0.12, 0.05))])
    moved = on_screen("black window", captions=[NAME], place=(0.8, 0.5))
    snow, card = (interlude(kind, SCREEN, 40) for kind in ("snow", "grey card"))
    return [*snow, *first, *moved[::-1], *card]


@pytest.mark.parametrize("suffix", [".mpeg", ".mp4"])
def test_no_output_of_a_procedure_shows_its_name(suffix, tmp_path):
    screens, path = procedure(), tmp_path / f"film{suffix}"
    write_video(path, (screen.pixels for screen in screens), SCREEN, fps=24)
    succeed("analyze", path, "-o", tmp_path / "results", "--full-frames")
    results, rows = tmp_path / "results" / "film", endosift.analyze(path)
    empty = [n for n, screen in enumerate(screens) if not screen.tissue.any()]
    assert [row.frame for row in rows if row.reason == "no image"] == empty
    assert not {int(each.stem) for each in (results / "frames").iterdir()} & set(empty)

    summary = read_json(results / "summary.json")
    assert summary["fields"][0]["first_frame"] == 40
    assert summary["fields"][-1]["centre"][0] == pytest.approx(316.5, abs=1)
    assert summary["field"]["diameter"] == pytest.approx(212, abs=2)

    succeed("export", path, "--results", results, "-o", tmp_path / "kept.tif")
    kept = [row.frame for row in rows if row.quality == "informative" and row.repeat_of is None]
    assert len(kept) > 50
    for index, pixels in zip(kept, tifffile.imread(tmp_path / "kept.tif"), strict=True):
        assert not pixels[screens[index].text].any()
        assert np.count_nonzero(pixels) > 0.7 * screens[index].tissue.sum()
    noise = run("export", path, "--results", results, "--keep", "noise", "-o", tmp_path / "n.tif")
    assert "no frame is 'noise'" in noise.output


def test_the_report_blanks_the_name_in_every_picture(tmp_path):
    screens = on_screen(captions=[replace(NAME, backing=255, level=0)], shape=(224, 224))
    tifffile.imwrite(
        tmp_path / "film.tif", [s.pixels // 2 + 127 * (s.pixels == 255) for s in screens]
    )
    succeed("analyze", tmp_path / "film.tif", "-o", tmp_path)
    page = (tmp_path / "film" / "report.html").read_text(encoding="utf-8")
    pictures = re.findall(r"/9j/[A-Za-z0-9+/=]{200,}", page)
    assert len(pictures) > 32
    for picture in pictures:
        pixels = cv2.imdecode(np.frombuffer(base64.b64decode(picture), np.uint8), 0)
        assert not cv2.erode((pixels > 240).view(np.uint8), np.ones((2, len(pixels) // 4))).any()


def test_the_scale_bar_gives_the_pixel_size(tmp_path):
    screens = on_screen(captions=[Caption("20 um", (0.9, 0.93), 13)])[:12]
    frames = np.array([screen.pixels for screen in screens])
    frames[:, 222:225, 412:452] = 255
    tifffile.imwrite(tmp_path / "bar.tif", frames)
    succeed("analyze", tmp_path / "bar.tif", "-o", tmp_path, "--scale-bar", 20)
    assert read_json(tmp_path / "bar" / "summary.json")["pixel_size"] == pytest.approx(0.5, 0.01)
    with pytest.raises(endosift.InputError, match="no scale bar"):
        endosift.analyze(frames[:, :, :400], settings=endosift.Settings(scale_bar=20))


def tiles(folder, shapes):
    rows = []
    for n, shape in enumerate(shapes):
        (tile,) = film(1, shape, seed=n, mask=np.ones(shape, bool), grain=2 + n % 2 * 3)
        cv2.imwrite(str(folder / f"{n}.png"), tile)
        rows.append({"path": f"{n}.png", "label": "ab"[n % 2], "patient": f"p{n % 4}"})
    return write_rows(folder / "labels.csv", rows)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("odd", [(96, 140), (200, 200), (24, 24), (8, 300)])
def test_one_odd_still_stops_no_training(odd, tmp_path):
    model = endosift.train(tiles(tmp_path, [(96, 96)] * 23 + [odd]), jobs=1)
    assert model.scale.pixel_size is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_thumbnail_among_large_stills_is_enlarged_until_it_can_be_described(tmp_path):
    model = endosift.train(tiles(tmp_path, [(420, 420)] * 7 + [(20, 20)]), jobs=1)
    assert model.scale.any_size


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rectangles_of_several_sizes_keep_the_size_of_their_pixels(tmp_path):
    model = endosift.train(tiles(tmp_path, [(96, 96), (96, 96), (120, 160)] * 8), jobs=1)
    for label, grain in (("a", 2), ("b", 5)):
        (tile,) = film(1, (240, 300), seed=99, mask=np.ones((240, 300), bool), grain=grain)
        assert endosift.analyze(tile[None], model, triage_model=None)[0].tissue == label


def test_of_two_moving_discs_the_grey_one_is_the_tissue(tmp_path):
    endoscope, probe = (on_screen(place=(x, 0.5))[:12] for x in (0, 1))
    frames = [
        (a.pixels[..., None] * (1, 0.6, 0.5) + b.pixels[..., None]).astype(np.uint8)
        for a, b in zip(endoscope, probe, strict=True)
    ]
    tifffile.imwrite(tmp_path / "room.tif", np.array(frames), photometric="rgb")
    succeed("analyze", tmp_path / "room.tif", "-o", tmp_path)
    field = read_json(tmp_path / "room" / "summary.json")["field"]
    assert field["centre"][0] == pytest.approx(367.5, abs=1)
