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
from endosift.geometry.finding import find_field
from endosift.geometry.view import RawView, View
from endosift.models.tissue import TissueModel

FOLDER = Path(__file__).with_name("format_1")
MODELS = sorted(path.name for path in FOLDER.glob("*.model"))


def results_of(name):
    raw = name.startswith("raw")
    kind = "tissue_model" if "tissue" in name else "triage_model"
    results = endosift.analyze(
        FOLDER / ("raw.tif" if raw else "recording.tif"),
        **{"triage_model": None, kind: FOLDER / name},
        bundle=FOLDER / "probe.bundle" if raw else None,
    )
    return [result.row() for result in results]


def first_frame(name):
    with endosift.open(FOLDER / name) as recording:
        return recording.frame(0).pixels


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_results_that_it_gave(name):
    expected = read_json(FOLDER / "expected.json")[name]
    for row, stored in zip(results_of(name), expected, strict=True):
        assert {key: row[key] for key in stored} == pytest.approx(stored, abs=0.03)


def test_the_bundle_gives_the_values_that_it_gave():
    bundle = Bundle.load(FOLDER / "probe.bundle")
    expected = read_json(FOLDER / "expected.json")["probe.bundle"]
    assert bundle.sample(first_frame("raw.tif"))[::50] == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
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
            here = model.describe(view)
            scores = model.judge(here, model.compare(here, here), None)[2:4]
        assert np.isfinite(scores).all()

    outcomes = fuzz(shutil.copy(FOLDER / name, tmp_path), use, n_cases(600) // len(MODELS))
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
