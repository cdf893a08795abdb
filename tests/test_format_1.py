"""Files of format version 1, made from simulated data, which every later version must open.

Never regenerate them: they stand for what users have stored.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import read_json
from fuzzing import fuzz, n_cases

import endosift
from endosift import Bundle, features
from endosift.geometry.field import Field
from endosift.geometry.finding import find_field
from endosift.geometry.matching import Neighbour, match_views
from endosift.geometry.view import RawView, View
from endosift.io.container import load_container, save_container
from endosift.models.textures import TEXTURES
from endosift.models.tissue import TissueModel
from endosift.models.tissue_recipes import METHODS

FOLDER = Path(__file__).with_name("format_1")
MODELS = sorted(path.name for path in FOLDER.glob("*.model"))
EVERY_MODEL = [pytest.param(n, marks=[pytest.mark.extras] * ("deep" in n)) for n in MODELS]
PLAIN_MODELS = [name for name in MODELS if "deep" not in name]


@pytest.fixture(autouse=True)
def backbone(monkeypatch):
    monkeypatch.setenv("ENDOSIFT_BACKBONE", str(FOLDER / "backbone"))


def results_of(name):
    raw = name.startswith("raw")
    kind = "tissue_model" if "tissue" in name else "triage_model"
    results = endosift.analyze(
        FOLDER / ("raw.tif" if raw else "sweep.tif" if "builtin" in name else "recording.tif"),
        **{"triage_model": None, kind: FOLDER / name},
        bundle=FOLDER / "probe.bundle" if raw else None,
    )
    return [result.row() for result in results]


def frames_of(name):
    with endosift.open(FOLDER / name) as recording:
        return [frame.pixels for frame in recording]


def first_frame(name):
    return frames_of(name)[0]


def views_for(name):
    """Frames in stated fields: as trained on, three times as large, and a rectangle."""
    if name.startswith("raw"):
        bundle = Bundle.load(FOLDER / "probe.bundle")
        return [RawView(pixels, bundle) for pixels in frames_of("raw.tif")[::2]]
    frames = frames_of("recording.tif")[::2]
    large = np.kron(frames[0], np.ones((3, 3), np.uint8))
    return [
        *(View(pixels, Field.disc(pixels.shape, 63.5, 63.5, 120)) for pixels in frames),
        View(large, Field.disc(large.shape, 190, 193, 355)),
        View(frames[0], Field.rectangle(frames[0].shape, (24, 20, 81, 90))),
    ]


def features_of(model, view):
    if isinstance(model, TissueModel):
        return model.encoder(view)
    describer = model.describer
    return [
        *describer.noise_features(view, None, None),
        *describer.motion_features(view, None, None),
    ]


def test_every_method_is_pinned():
    recipes = [load_container(FOLDER / name) for name in MODELS]
    pinned = {(each.kind, each.meta["recipe"]["method"]) for each in recipes}
    triage = {("triage", method) for method in ("default", *TEXTURES)}
    assert pinned == triage | {("tissue", method) for method in METHODS}


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_model_gives_the_results_that_it_gave(name):
    expected = read_json(FOLDER / "expected.json")[name]
    for row, stored in zip(results_of(name), expected, strict=True):
        assert {key: row[key] for key in stored} == pytest.approx(stored, abs=0.001)


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_model_computes_the_features_that_it_computed(name):
    model = endosift.load_model(FOLDER / name)
    found = [features_of(model, view) for view in views_for(name)]
    with np.load(FOLDER / "features.npz") as stored:
        np.testing.assert_allclose(found, stored[name], rtol=1e-3, atol=1e-3)


def changed(name, folder, change):
    stored = load_container(FOLDER / name)
    change(stored.meta, stored.arrays)
    save_container(folder / name, stored.kind, stored.meta, stored.arrays)
    return folder / name


@pytest.mark.parametrize("name", ["tissue-default.model", "tissue-lbp.model", "triage-lbp.model"])
def test_features_of_a_later_version_are_refused(name, tmp_path):
    def change(meta, arrays):
        meta["versions"] = {meta["recipe"]["method"]: 99}

    with pytest.raises(endosift.InputError, match="needs version 99"):
        endosift.load_model(changed(name, tmp_path, change))


@pytest.mark.parametrize("name", ["tissue-default.model", "tissue-llc.model", "triage-glcm.model"])
def test_a_wrong_feature_count_is_refused_on_loading(name, tmp_path):
    def change(meta, arrays):
        arrays.update({key: array[1:] for key, array in arrays.items() if "weights" in key})

    with pytest.raises(endosift.InputError, match=r"damaged: it expects \d+ features"):
        endosift.load_model(changed(name, tmp_path, change))


@pytest.mark.parametrize("framing", [{"square": True}, {"contrast": "recording"}])
def test_silbp_keeps_its_cores_in_any_framing(framing, tmp_path):
    name = "raw-tissue-silbp.model"
    path = changed(name, tmp_path, lambda meta, arrays: meta["recipe"].update(framing))
    results = endosift.analyze(
        FOLDER / "raw.tif", path, triage_model=None, bundle=FOLDER / "probe.bundle"
    )
    assert [result.row() for result in results] == results_of(name)


def test_the_bundle_gives_the_values_that_it_gave():
    bundle = Bundle.load(FOLDER / "probe.bundle")
    expected = read_json(FOLDER / "expected.json")["probe.bundle"]
    assert bundle.sample(first_frame("raw.tif"))[::50] == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", PLAIN_MODELS)
def test_a_damaged_model_is_refused_or_predicts(name, tmp_path):
    pixels = first_frame("recording.tif")
    view = View(pixels, find_field([pixels]))
    if name.startswith("raw"):
        view = RawView(first_frame("raw.tif"), Bundle.load(FOLDER / "probe.bundle"))

    def use(path):
        model = endosift.load_model(path)
        if isinstance(model, TissueModel):
            scores = model.predict(view).probabilities
        else:
            scores = model.judge(view, Neighbour(view, match_views(view, view)))[2:4]
        assert np.isfinite(scores).all()

    outcomes = fuzz(shutil.copy(FOLDER / name, tmp_path), use, n_cases(1200) // len(MODELS))
    assert min(outcomes["loaded"], outcomes["refused"]) > 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_bundle_is_refused_or_samples(tmp_path):
    raw = first_frame("raw.tif")

    def use(path):
        bundle = Bundle.load(path)
        values = bundle.sample(raw)
        assert bundle.reconstruct(values, size=32).shape == (32, 32)
        assert features.silbp(values, bundle).sum() == pytest.approx(1)

    outcomes = fuzz(shutil.copy(FOLDER / "probe.bundle", tmp_path), use, n_cases(200))
    assert min(outcomes["loaded"], outcomes["refused"]) > 0
