import pickle
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from coding_oracles import unit_vectors
from feature_oracles import holed_disc, texture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from endosift import coding, features
from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.training.transformers import (
    BagOfCodes,
    CoreDescriptor,
    DescriptorCoder,
    FrameDescriptor,
    LocalDescriptor,
)

FRAMES = [texture((48, 56)), texture((60, 50), seed=1), np.zeros((30, 30), np.uint8)]


@pytest.mark.parametrize("method", ["bow", "sc", "llc", "lsc"])
def test_the_coder_passes_the_estimator_checks(method):
    coder = DescriptorCoder(method, n_words=4, k=3)
    results = estimator_checks.check_estimator(coder, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    "transformer", [FrameDescriptor(), LocalDescriptor(), BagOfCodes()], ids=str
)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_the_others_pass_the_checks_that_need_no_table(transformer, check):
    check(type(transformer).__name__, transformer)


def test_frames_are_described_inside_their_masks():
    image, mask = texture(), holed_disc()
    frames = [np.ma.array(image, mask=~mask), image]
    rows = FrameDescriptor("glcm", {"levels": 8}).fit_transform(frames)
    assert_array_equal(rows, [features.glcm(image, 3, 8, mask), features.glcm(image, 3, 8)])
    sets = LocalDescriptor("hog", 12, 6).fit_transform(frames)
    assert_array_equal(sets[0], features.hog(image, 12, 6, mask))
    assert FrameDescriptor("entropy").transform(np.stack([image] * 3)).shape == (3, 1)


def test_core_values_are_described_by_silbp():
    rng = np.random.default_rng(0)
    bundle = Bundle(5.0 * np.argwhere(np.ones((12, 12))) + rng.uniform(1, 2, (144, 2)))
    values = rng.random((3, 144))
    rows = clone(CoreDescriptor(bundle, order=2)).fit_transform(values)
    assert_array_equal(rows[1], features.silbp(values[1], bundle, 2))
    assert len(CoreDescriptor(bundle, order=2).get_feature_names_out()) == rows.shape[1]


def test_a_pipeline_equals_the_functions_and_survives_cloning_and_pickling():
    pipeline = make_pipeline(LocalDescriptor(), BagOfCodes("llc", n_words=8, k=3, pooling="max"))
    rows = pipeline.fit_transform(FRAMES)
    codebook, settings = pipeline[-1].codebook_, coding.CoderSettings("llc", k=3)
    expected = [
        coding.encode_and_pool(features.dense_sift(f), codebook, settings, "max") for f in FRAMES
    ]
    assert_array_equal(rows, expected)
    assert_array_equal(clone(pipeline).fit_transform(FRAMES), rows)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).transform(FRAMES), rows)
    assert len(pipeline.get_feature_names_out()) == 8


@pytest.mark.parametrize(
    ("transformer", "last"),
    [
        (FrameDescriptor("lbp", {"n_points": 8, "radius": 1}), "lbp_9"),
        (FrameDescriptor("glcm"), "glcm_deviation"),
        (FrameDescriptor("entropy"), "entropy"),
        (FrameDescriptor(partial(features.lbp, n_points=4)), "feature_5"),
    ],
)
def test_descriptors_name_the_columns_of_a_data_frame(transformer, last):
    table = clone(transformer).set_output(transform="pandas").fit_transform(FRAMES)
    assert table.columns[-1] == last
    assert_array_equal(table, transformer.transform(FRAMES))


def test_a_pipeline_of_patches_gives_a_data_frame():
    pipeline = make_pipeline(LocalDescriptor(), BagOfCodes("bow", n_words=4))
    with config_context(transform_output="pandas"):
        assert pipeline.fit_transform(FRAMES).shape == (3, 4)
    assert pipeline[0].get_feature_names_out()[-1] == "sift_127"


def test_the_coder_scales_rows_to_unit_length():
    rows = unit_vectors(50)
    coder = DescriptorCoder(n_words=16, tree=True).fit(512 * rows)
    expected = coding.encode(rows, coder.codebook_).toarray()
    assert_allclose(coder.transform(7 * rows).toarray(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: BagOfCodes().transform([unit_vectors(5)]), NotFittedError, "not fitted"),
        (lambda: BagOfCodes(n_words=8).fit([unit_vectors(50)]), InputError, "only 8 words"),
        (lambda: BagOfCodes(pooling="sum").fit([unit_vectors(50)]), InputError, "mean, max"),
        (lambda: BagOfCodes().fit(unit_vectors(500)), InputError, "descriptors of a frame"),
        (lambda: LocalDescriptor("surf").transform(FRAMES), InputError, "sift, hog"),
        (lambda: FrameDescriptor().transform(FRAMES[0]), InputError, "sequence of 2-D"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_example_learns_its_classes(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/custom_descriptor.py", run_name="__main__")
    scores = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert float(scores["sorted levels"]) > 0.9
