"""A focus covers its share of the area swept, and frames are labelled by what they show."""

import numpy as np
import pytest

from endosift.simulate.focus import with_focus
from endosift.simulate.scanning import Scanner
from endosift.simulate.schedule import Truth
from endosift.simulate.textures import CANVAS


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_a_focus_is_where_the_truth_says_and_as_large(share):
    def new_scanner(cores):
        return Scanner(cores, 12, np.random.default_rng(5))

    def scanned(scene):
        scanner = new_scanner(cores)
        return np.array([scanner.scan(scene, "informative", "fast") for _ in range(80)])

    points = np.random.default_rng(0).uniform(-0.5, 0.5, (3000, 2)) @ (1, 1j)
    cores, black = points[abs(points) < 0.5], np.zeros((CANVAS, CANVAS, 2), np.float32)
    truths = [Truth("informative", "fast", "bright")] * 80
    scene, truths = with_focus(
        {"dark": black, "bright": black + 1}, truths, share, cores, new_scanner
    )
    values = scanned(scene)
    clear = abs(values.mean(axis=1) - 1 / 3) > 0.05
    labelled = np.array([truth.tissue == "bright" for truth in truths])
    assert labelled.any() and np.array_equal(labelled[clear], values.mean(axis=1)[clear] > 1 / 3)

    down, across = (
        scanned(black + index[..., None]) // 8 for index in np.indices(black.shape[:2], np.float32)
    )
    _, first_seen = np.unique(down * CANVAS + across, return_index=True)
    assert values.ravel()[first_seen].mean() == pytest.approx(share, rel=0.25)
