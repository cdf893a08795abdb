"""The default model on patients that it has not seen, simulated and real."""

from itertools import permutations

import numpy as np
import pytest
from frame_changes import DISC_CHANGES, agreement
from tissue_sets import read_stills, simulated_rows, simulated_stills, train_on

from endosift.errors import InputError
from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.io.labels import read_labels
from endosift.models.loading import load_model
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation

TISSUES = ("epithelium", "nuclei", "elastin")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Two patients a class."""
    path = tmp_path_factory.mktemp("trust") / "tissue.model"
    train_on(simulated_rows(path.parent / "cohort", TISSUES)).save(path)
    return load_model(path)


@pytest.fixture(scope="module")
def unseen():
    return simulated_stills(TISSUES, n_patients=6)


def test_unseen_patients_are_classified_and_mostly_familiar(model, unseen):
    predictions = [model.predict(pixels) for pixels, _ in unseen]
    found = [model.classes[each.probabilities.argmax()] for each in predictions]
    assert np.mean([a == b for a, (_, b) in zip(found, unseen, strict=True)]) >= 0.95
    assert np.mean([each.is_novel for each in predictions]) < 0.3


@pytest.mark.parametrize("change", DISC_CHANGES)
def test_simulated_frames_keep_their_class(model, unseen, change):
    assert agreement(model, [pixels for pixels, _ in unseen], change) >= 0.95


def test_gain_and_offset_change_nothing(model, unseen):
    pixels, field = unseen[0][0], Field.disc((256, 256), 128, 128, 230)
    deep = model.encoder(View(pixels.astype(np.uint16) * 40 + 900, field))
    np.testing.assert_allclose(deep, model.encoder(View(pixels, field)), atol=0.01)


def test_a_frame_that_is_nan_outside_its_disc_is_as_one_that_is_black_there(model, unseen):
    pixels = unseen[0][0].astype(np.float32)
    holed = np.where(pixels == 0, np.nan, pixels)
    assert np.isnan(holed).mean() > 0.1
    np.testing.assert_array_equal(*(model.predict(each).probabilities for each in (pixels, holed)))


@pytest.mark.parametrize("shape", [(256, 256, 3), (256,), (0, 0)])
def test_what_is_not_a_frame_is_refused(model, shape):
    for ask in (model.predict, model.evidence):
        with pytest.raises(InputError, match="must be 2-D"):
            ask(np.ones(shape, np.uint8))


def test_noise_is_novel(model):
    noise = Simulation(n_frames=8, size=256, noise_share=1, motion_share=0, noises=("grain",))
    assert np.mean([model.predict(each.pixels).is_novel for each in simulate_frames(noise)]) > 0.8


def test_evidence_leans_to_the_half_that_shows_the_class(model, unseen):
    frames, leanings = {tissue: pixels for pixels, tissue in unseen}, []
    for left, right in permutations(TISSUES, 2):
        joined = np.hstack([frames[left][:, :128], frames[right][:, 128:]])
        regions = model.evidence(View(joined, Field.disc((256, 256), 128, 128, 220)), left).map
        leanings.append(regions[:, :2].mean() - regions[:, 3:].mean())
    assert np.median(leanings) > 0.2


@pytest.fixture(scope="module")
def real(data):
    """A model of twelve oesophagus patients, and frames of the other six."""
    rows = read_labels(data / "oesophagus" / "labels.csv")
    tested = [row for row in rows if row.fold in "02"]
    return train_on([row for row in rows if row.fold not in "02"][::4]), read_stills(tested[::5])


@pytest.mark.parametrize("change", DISC_CHANGES)
def test_real_frames_keep_their_class(real, change):
    # The sample is small: benchmarks/tissue_checks.py measures the share on every frame.
    assert agreement(*real, change) >= 0.9


def test_histology_is_novel_to_an_oesophagus_model_and_new_patients_are_not(real, data):
    model, frames = real
    assert np.mean([model.predict(pixels).is_novel for pixels in frames]) < 0.15
    tiles = read_stills(read_labels(data / "histology" / "labels.csv")[::16])
    assert all(model.predict(pixels).is_novel for pixels in tiles)
