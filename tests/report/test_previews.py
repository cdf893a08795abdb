import gc
import weakref

import numpy as np
from reports import scripted, textured_view

from endosift.report.pictures import decode
from endosift.report.previews import Previews


def collected(results, view, **options):
    previews = Previews(**options)
    for result in results:
        previews.add(result, view)
    return previews


def test_a_short_recording_keeps_every_frame_at_full_size():
    pictures = collected(scripted("iinmi"), textured_view(576)).pictures()
    assert list(pictures) == [0, 1, 2, 3, 4]
    assert decode(pictures[0]).shape == (576, 576)


def test_pictures_shrink_before_any_is_lost():
    view = textured_view(576)
    one = len(collected(scripted("i"), view).pictures()[0])
    pictures = collected(scripted("i" * 20), view, budget=12 * one).pictures()
    assert len(pictures) == 20
    assert decode(pictures[0]).shape == (288, 288)
    assert sum(map(len, pictures.values())) <= 12 * one


def test_a_long_recording_is_thinned_evenly_within_the_budget():
    pictures = collected(scripted("i" * 30_000), textured_view(), budget=300_000).pictures()
    assert 100_000 < sum(map(len, pictures.values())) <= 300_000
    gaps = np.diff([*pictures, 30_000])
    assert min(pictures) == 0
    assert gaps.max() <= 2 * 30_000 / len(pictures)


def test_rejected_and_uncertain_frames_keep_their_pictures_longest():
    script = ("i" * 48 + "m?") * 40
    pictures = collected(scripted(script), textured_view(), budget=1_000_000).pictures()
    flawed = {frame for frame, letter in enumerate(script) if letter != "i"}
    assert len(pictures) < len(script) / 4
    assert flawed <= pictures.keys()


def test_a_dark_frame_is_not_stretched_to_bright_static():
    view = textured_view()
    view.pixels = np.random.default_rng(0).integers(4, size=view.pixels.shape).astype(np.uint8)
    dark, grainy = results = scripted("nn")
    dark.reason = "dark"
    pictures = collected(results, view).pictures()
    assert decode(pictures[dark.frame]).max() < 16 < decode(pictures[grainy.frame]).mean()


def test_nothing_outside_the_field_is_pictured(tmp_path):
    previews = collected(scripted("i"), textured_view(200), full_frames=tmp_path / "frames")
    for picture in (previews.pictures()[0], (tmp_path / "frames" / "000000.jpg").read_bytes()):
        assert decode(picture)[:16, :16].max() == 0
        assert decode(picture)[90:110, 90:110].mean() > 50


def test_the_best_frames_are_clean_and_cover_classes_and_time():
    results = scripted("in?m" * 250, ["a", "b", "c"])
    best = [result for result, _ in collected(results, textured_view()).best()]
    assert [result.tissue for result in best] == list("aabbcc")
    assert all(result.quality == "informative" and not result.review for result in best)
    assert np.diff([result.frame for result in best]).min() > 40


def test_a_frame_corrected_to_noise_is_not_among_the_best():
    results = scripted("ii")
    previews = collected(results, textured_view())
    results[0].quality = "noise"
    assert [result.frame for result, _ in previews.best()] == [1]


def test_few_views_are_kept_alive():
    previews, alive = Previews(), weakref.WeakSet()
    for result in scripted("i" * 500, ["a", "b"]):
        view = textured_view(32)
        alive.add(view)
        previews.add(result, view)
    gc.collect()
    assert len(alive) <= 2 * 12 + 1
