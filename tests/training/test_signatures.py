import cv2
import numpy as np
import pytest
from films import film

from endosift.geometry.field import Field
from endosift.geometry.finding import find_field
from endosift.geometry.view import View
from endosift.training import signatures
from endosift.training.signatures import MOST_BITS_APART, bits_apart, signature

CHANGES = {
    "none": lambda image: image,
    "half the size and brightness": lambda image: (
        cv2.resize(image, (120, 120), interpolation=3) // 2
    ),
    "inscribed square": lambda image: image[42:-42, 42:-42],
    "cropped off centre": lambda image: image[45:, :-30],
    "a strip masked": lambda image: image * (np.arange(240) > 40)[:, None].astype(np.uint8),
}


def view_of(image):
    return View(image, find_field([image]))


def frame(seed):
    return film(1, (240, 240), seed=seed, grain=3)[0].astype(np.uint8)


@pytest.fixture(scope="module")
def known():
    return np.array([signature(view_of(frame(seed))) for seed in range(12)])


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_recognised_and_another_frame_is_not(known, change):
    def apart(seed):
        content = cv2.imencode(".jpg", CHANGES[change](frame(seed)), (cv2.IMWRITE_JPEG_QUALITY, 60))
        return bits_apart(view_of(cv2.imdecode(content[1], cv2.IMREAD_GRAYSCALE)), known)

    assert sum(apart(seed) <= MOST_BITS_APART for seed in range(12)) >= 11
    assert min(apart(seed) for seed in range(12, 24)) > MOST_BITS_APART + 10


@pytest.mark.parametrize("shape", [(200, 200), (16, 900), (16, 16)])
def test_a_blank_or_thin_frame_matches_nothing(known, shape):
    view = View(np.full(shape, 90, np.uint8), Field.rectangle(shape))
    assert signature(view).tobytes() == bytes(32)
    assert bits_apart(view, np.vstack([known, signature(view)])) > MOST_BITS_APART


@pytest.mark.bounds
def test_the_search_finds_the_fewest_sure_bits_that_differ():
    signs, sure, stored = np.random.default_rng(0).integers(2**64, size=(3, 6, 4), dtype=np.uint64)
    expected = np.bitwise_count((signs[:, None] ^ stored) & sure[:, None]).sum(axis=2).min()
    assert signatures._nearest(signs, sure, stored.T.copy()) == expected


def test_signatures_stay_as_stored_models_have_them():
    y, x = np.indices((150, 150))
    image = (128 + 50 * np.sin(x * x / 300 + y / 7) + 50 * np.cos(x * y / 410)).astype(np.uint8)
    pinned = "914032dc2c031424addb18d3ee982c0ed7ea2d50867dff3dcaf85957bff974ea"
    stored = np.frombuffer(bytes.fromhex(pinned), "<u8")
    assert np.bitwise_count(signature(View(image, Field.rectangle(image.shape))) ^ stored).sum() < 4
