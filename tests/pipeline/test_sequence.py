import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

import endosift
from endosift.errors import InputError
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation

CLEAN = Simulation(n_frames=14, size=192, tissues=("crypts",), noise_share=0, motion_share=0)


def pictures(**changes):
    return [frame.pixels for frame in simulate_frames(replace(CLEAN, **changes))]


def analysed(folder, images):
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"image_{number}.png"), image)
    return endosift.analyze(folder)


@pytest.mark.parametrize("n_frames", [4, 14, 60])
def test_unrelated_stills_of_one_patient_are_refused(tmp_path, n_frames):
    with pytest.raises(InputError, match="set `stills`"):
        analysed(tmp_path, pictures(paces=("apart",), n_frames=n_frames))


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_stills_are_refused_though_most_show_one_place(tmp_path, seed):
    images = pictures(paces=("still",), n_frames=10) + pictures(paces=("apart",), n_frames=4)
    with pytest.raises(InputError, match="set `stills`"):
        analysed(tmp_path, np.random.default_rng(seed).permutation(images))


@pytest.mark.parametrize(
    "changes",
    [
        {"n_frames": 3},
        {"paces": ("still",)},
        {"n_frames": 60, "noise_share": 0.2, "motion_share": 0.3},
        {"n_frames": 24, "motions": ("jump",), "motion_share": 0.2},
        {"tissues": ("nerves",), "grain": 3},
    ],
)
def test_films_pass_whether_short_still_jerky_or_grainy(tmp_path, changes):
    images = pictures(**changes)
    assert len(analysed(tmp_path, images)) == len(images)


@pytest.mark.parametrize("first", [0, 14, 28])
def test_real_stills_of_a_probe_that_hardly_moved_are_refused(data, tmp_path, first):
    for path in sorted((data / "oesophagus" / "p01").iterdir())[first : first + 14]:
        shutil.copy(path, tmp_path)
    with pytest.raises(InputError, match="set `stills`"):
        endosift.analyze(tmp_path)
