"""The Python interface to one recording: results, clean frames, and a model on single frames."""

import pickle
import threading

import cv2
import numpy as np
import pytest
from commands import fail, run, succeed
from films import disc, film
from sample_files import write_tiff

import endosift
from endosift.io.tables import read_table
from endosift.simulate.frames import simulate_bundle, simulate_frames
from endosift.simulate.settings import Simulation


@pytest.fixture(scope="module")
def path(cohort):
    return cohort / "recordings" / "patient-01.mpeg"


@pytest.fixture(scope="module")
def model(tissue_model):
    return endosift.load_model(tissue_model)


def rows(*arguments, **options):
    return endosift.analyze(*arguments, **options).rows()


@pytest.mark.parametrize(
    "form",
    [np.array, list, tuple, iter, lambda frames: np.stack([frames] * 3, axis=-1)],
    ids=["array", "list", "tuple", "iterator", "colour"],
)
def test_frames_in_memory_give_the_rows_of_their_file(form, tmp_path):
    frames = film(10)
    assert rows(form(frames)) == rows(write_tiff(tmp_path / "clip.tif", np.array(frames)))


def test_one_image_and_stills_of_several_sizes():
    small, large = film(1)[0], film(1, shape=(260, 260))[0]
    assert [row["quality"] for row in rows(small)] == ["informative"]
    assert [row["quality"] for row in rows([small, large], stills=True)] == ["informative"] * 2


def test_an_open_recording_will_do(path):
    assert rows(endosift.open(path)) == rows(path)


@pytest.mark.parametrize(
    "source", [None, 3, [], np.zeros(9), np.zeros((0, 64, 64)), np.zeros((2, 2, 64, 64)), ["a.tif"]]
)
def test_what_is_no_recording_is_refused(source):
    with pytest.raises(endosift.InputError, match="frame"):
        endosift.analyze(source)


def test_clean_frames_are_the_distinct_informative_ones(path, model):
    results = endosift.analyze(path, model)
    kept = list(endosift.frames(path, model))
    wanted = [r for r in results if r.quality == "informative" and r.repeat_of is None]
    assert 0 < len(kept) < len(results) / 2
    assert [frame.result for frame in kept] == wanted


def test_a_clean_frame_holds_its_field_and_nothing_else():
    inside = disc((200, 260), 120, 100, 180)
    frames = np.array(film(6, shape=(200, 260), mask=inside), np.uint16) * 100 + 700
    kept = next(endosift.frames(frames, settings=endosift.Settings(pixel_size=0.5)))
    assert (kept.pixels.shape, kept.pixels.dtype) == (kept.mask.shape, np.uint16)
    assert 0.9 < kept.mask.sum() / inside.sum() < 1
    assert kept.pixels[kept.mask].min() > 700
    assert not kept.pixels[~kept.mask].any()
    assert kept.pixel_size == 0.5
    assert np.array_equal(pickle.loads(pickle.dumps(kept)).pixels, kept.pixels)


def test_progress_and_cancellation():
    cancel, seen = threading.Event(), []

    def progress(step, done, total):
        seen.append((done, total))
        if done == 3:
            cancel.set()

    with pytest.raises(endosift.Cancelled):
        endosift.analyze(film(8), progress=progress, cancel=cancel)
    assert seen == [(0, 8), (1, 8), (2, 8), (3, 8)]


def test_results_show_a_summary_and_keep_names_as_text():
    results = endosift.Results(
        [endosift.FrameResult(0, tissue="<b>"), endosift.FrameResult(1, repeat_of=0)]
    )
    assert repr(results) == "<results of 2 frames: 1 <b>, 1 repeats>"
    assert "&lt;b&gt;" in results._repr_html_()


def test_a_model_gives_one_frame_what_the_engine_gives_it(path, model):
    frame = next(endosift.frames(path, model, settings=endosift.Settings(window=1)))
    expected = [frame.result.probabilities[name] for name in model.classes]
    assert model.predict(frame).probabilities == pytest.approx(expected)
    assert model.classifier.probabilities(model.embed(frame)) == pytest.approx(expected)


def test_a_pixel_size_brings_an_array_to_the_models_scale(cohort):
    sized = endosift.Settings(pixel_size=1.0)
    model = endosift.train(cohort / "tissue.csv", "lbp", settings=sized, jobs=1)
    image = film(1, shape=(256, 256))[0]
    for size in (1.0, 2.0):
        (result,) = endosift.analyze(image, model, settings=endosift.Settings(pixel_size=size))
        probabilities, _ = model.predict(image, pixel_size=size)
        assert probabilities == pytest.approx(list(result.probabilities.values()))
    assert not np.allclose(model.embed(image, pixel_size=1), model.embed(image, pixel_size=2))


def test_a_model_refuses_what_the_engine_refuses(model):
    settings = Simulation(n_frames=1, noise_share=0, motion_share=0, raw=True, pitch=4)
    raw = next(iter(simulate_frames(settings))).pixels
    for frame, cause in [(raw, "visible cores"), (0 * raw, "blank"), (raw[None], "2-D")]:
        with pytest.raises(endosift.InputError, match=cause):
            model.predict(frame)
    with pytest.raises(endosift.InputError, match="pixel_size"):
        model.embed(film(1)[0], pixel_size=-1)
    bundle = endosift.Bundle.from_flat_field(*simulate_bundle(settings)[:2])
    assert model.predict(raw, bundle=bundle).probabilities.sum() == pytest.approx(1)


def values(row):
    return [float(value) for name, value in row.items() if name.startswith("default_")]


def test_features_of_a_label_table_are_those_of_training(tmp_path):
    lines = ["path,label,patient,first_frame,last_frame"]
    for n, label in enumerate("abab"):
        frames = film(5, shape=(132, 132), seed=n, grain=3 + (label == "a"))
        write_tiff(tmp_path / f"{n}.tif", np.array(frames))
        lines.append(f"{n}.tif,{label},p{n},1,3")
    table, out = tmp_path / "labels.csv", tmp_path / "features.csv"
    table.write_text("\n".join(lines))
    model = endosift.train(table, jobs=1)
    expected = [model.embed(frame) for frame in endosift.frames(tmp_path / "0.tif")]

    succeed("features", table, "--descriptor", "default", "-o", out)
    found = list(read_table(out))
    assert [
        (r["recording"], r["frame"], r["label"], r["patient"], r["quality"]) for r in found
    ] == [
        (f"{n}.tif", str(frame), label, f"p{n}", "informative")
        for n, label in enumerate("abab")
        for frame in (1, 2, 3)
    ]
    assert values(found[0]) == pytest.approx(expected[1], abs=1e-4)

    succeed("features", tmp_path / "0.tif", "--descriptor", "default", "-o", out, "--force")
    assert values(next(iter(read_table(out)))) == pytest.approx(expected[0], abs=1e-4)
    mixed = (table, tmp_path / "0.tif", "--descriptor", "lbp", "-o", tmp_path / "mixed.csv")
    assert "not both" in fail("features", *mixed)


def test_features_of_a_label_table_name_a_damaged_image(tmp_path):
    for n, pixels in enumerate(film(3)):
        cv2.imwrite(str(tmp_path / f"{n}.png"), pixels)
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:2000])
    table, out = tmp_path / "labels.csv", tmp_path / "features.csv"
    table.write_text("path,label,patient\n0.png,a,p\n1.png,a,p\n2.png,b,q\n")
    ran = run("features", table, "--descriptor", "entropy", "-o", out)
    assert ran.exit_code == 0 and "1.png: is damaged" in ran.stderr
    assert [row["recording"] for row in read_table(out)] == ["0.png", "2.png"]
