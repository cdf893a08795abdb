"""What every descriptor promises about its input."""

import subprocess
import sys

import numpy as np
import pytest
from feature_oracles import holed_disc, texture
from numpy.testing import assert_allclose, assert_array_equal

from endosift import features
from endosift.errors import InputError


@pytest.fixture(params=["lbp", "glcm", "entropy", "dense_sift", "hog", "dense_lbp", "gabor"])
def describe(request):
    return getattr(features, request.param)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: (image.astype(np.uint16) * 16).astype(">u2"),
        lambda image: image.astype(np.int16) * 100 - 20000,
        lambda image: image.astype(np.float32) / 255,
        lambda image: image * 1e-60 + 1e-54,
    ],
    ids=["uint16", "12 bits, big-endian", "int16", "float32", "float64"],
)
def test_depth_gain_and_offset_do_not_matter(describe, convert):
    image = texture() // 15 * 15
    assert_allclose(describe(convert(image)), describe(image), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "outside"),
    [(np.uint8, 255), (np.int16, -32768), (np.float32, np.nan), (float, np.inf)],
)
def test_what_lies_outside_the_mask_changes_nothing(describe, dtype, outside):
    image, mask = texture().astype(dtype), holed_disc()
    expected = describe(image, mask=mask)
    image[~mask] = outside
    assert_array_equal(describe(image, mask=mask), expected)


def test_memory_layout_does_not_matter(describe):
    image, mask = texture(), holed_disc()
    expected = describe(image, mask=mask)
    frozen = np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape)
    for variant in (np.asfortranarray(image), np.repeat(image, 2, axis=1)[:, ::2], frozen):
        assert_array_equal(describe(variant, mask=np.asfortranarray(mask * 255)), expected)


@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (np.zeros((30, 30, 3)), None, "2-D"),
        (np.zeros((30, 30), complex), None, "grey values"),
        (np.zeros((0, 30)), None, "No pixel"),
        (texture(), np.zeros((48, 56), bool), "No pixel"),
        (texture(), np.ones((56, 48), bool), "mask has shape"),
        (np.where(texture() == 255, np.nan, 1.0), None, "NaN"),
        (np.where(texture() == 255, -np.inf, 1.0), None, "infinite"),
    ],
)
def test_unusable_input_is_refused(describe, image, mask, message):
    with pytest.raises(InputError, match=message):
        describe(image, mask=mask)


def test_the_package_is_light_and_its_modules_never_hide_its_functions():
    script = """
import sys, inspect
from endosift import coding, features
assert "numba" not in sys.modules
import endosift.features.binary_patterns, endosift.features.local
from endosift.features.cooccurrence import MEASURES
assert all(map(inspect.isfunction, [features.lbp, features.glcm, features.hog, features.entropy]))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
