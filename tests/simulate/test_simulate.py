from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay, KDTree

import endosift
from endosift.errors import InputError
from endosift.io.labels import read_labels
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.frames import simulate_bundle, simulate_frames
from endosift.simulate.schedule import schedule
from endosift.simulate.settings import MOTIONS, NOISES, PRESETS, TISSUES, Simulation

SMALL = Simulation(n_patients=2, n_frames=12, size=128, noise_share=0.25, motion_share=0.25)
CLEAN = replace(SMALL, n_frames=4, noise_share=0, motion_share=0)


def pictures(settings, patient=0):
    return np.array([frame.pixels for frame in simulate_frames(settings, patient)])


def likeness(frames):
    """The correlation of each frame's middle with the next one's."""
    return np.diagonal(np.corrcoef(frames[:, 24:-24, 24:-24].reshape(len(frames), -1)), 1)


def test_the_seed_and_the_patient_fix_the_frames():
    frames = pictures(CLEAN)
    assert np.array_equal(frames, pictures(replace(CLEAN, n_patients=5)))
    assert not np.array_equal(frames, pictures(CLEAN, 2))
    assert not np.array_equal(frames, pictures(replace(CLEAN, seed=1)))


@given(st.integers(1, 300), st.floats(0, 0.5), st.floats(0, 0.5), st.integers(0, 99))
def test_the_shares_are_exact(n, noise, motion, seed):
    settings = replace(SMALL, n_frames=n, noise_share=noise, motion_share=motion)
    counts = Counter(truth.quality for truth in schedule(settings, 0, np.random.default_rng(seed)))
    assert counts.total() == n
    assert counts["noise"] == round(noise * n)
    assert abs(counts["motion"] - motion * n) <= 1


def test_the_paper_preset_has_its_class_shares():
    paper = PRESETS["paper"]
    truths = schedule(paper, 0, np.random.default_rng(0))
    shares = [np.mean([t.quality == q for t in truths]) for q in ("informative", "noise", "motion")]
    assert shares == pytest.approx([0.89, 0.07, 0.035], abs=0.004)
    assert (paper.n_patients, paper.fps, paper.tissues) == (9, 8, ("elastin",))


def test_a_still_probe_shows_every_tissue_steadily_but_never_twice_the_same():
    n = len(TISSUES)
    settings = replace(CLEAN, n_frames=2 * n, tissues=TISSUES, tissues_per_patient=n)
    frames = list(simulate_frames(replace(settings, paces=("still",))))
    assert tuple(frame.truth.tissue for frame in frames[::2]) == TISSUES
    steadiness = likeness(np.array([frame.pixels for frame in frames]))[::2]
    assert steadiness.min() > 0.5
    assert steadiness.max() < 1


@pytest.mark.parametrize("kind", MOTIONS)
def test_motion_changes_the_picture(kind):
    moving = pictures(replace(CLEAN, motions=(kind,), motion_share=1))
    assert likeness(moving).mean() < 0.8


@pytest.mark.parametrize("kind", NOISES)
def test_noise_fills_the_disc_at_its_own_level(kind):
    frames = pictures(replace(CLEAN, noises=(kind,), noise_share=1))[:, 24:-24, 24:-24]
    low, high = {"dark": (0, 8), "saturated": (200, 255)}.get(kind, (10, 180))
    assert low <= frames.mean() <= high


def test_grain_buries_the_tissue_and_stills_are_unrelated():
    steady = replace(CLEAN, paces=("still",))
    assert (
        likeness(pictures(replace(steady, grain=3))).max() < 0.4 < likeness(pictures(steady)).min()
    )
    assert likeness(pictures(replace(CLEAN, paces=("apart",)))).mean() < 0.4


def test_a_bundle_drifts_as_far_as_asked():
    settings = replace(CLEAN, raw=True, bundle_drift=5)
    x, y = np.rint(simulate_bundle(settings).centres).astype(int).T
    frames = pictures(settings)
    assert frames[0, y, x].mean() > 1.3 * frames[0, y - 3, x + 4].mean()
    assert frames[-1, y - 3, x + 4].mean() > 1.3 * frames[-1, y, x].mean()


@pytest.mark.parametrize("file_format", ["mpeg", "mp4", "tif"])
def test_a_cohort_reads_back_as_its_frames_and_labels(tmp_path, file_format):
    settings, ticks = replace(SMALL, format=file_format), []
    paths = simulate_cohort(tmp_path / "cohort", settings, progress=ticks.append)
    frames = list(simulate_frames(settings, 1))
    with endosift.open(paths[1]) as recording:
        stored = np.array([frame.pixels for frame in recording], float)
        assert recording.fps == pytest.approx(24)
    expected = np.repeat([frame.pixels for frame in frames], 2, axis=0)
    assert np.abs(stored - expected).mean() <= (0 if file_format == "tif" else 4)
    assert sum(ticks) == 24
    for name in ("triage", "tissue"):
        labels = [None] * len(stored)
        for row in read_labels(tmp_path / "cohort" / f"{name}.csv"):
            if row.patient == "patient-02":
                assert row.path.samefile(paths[1])
                for index in range(row.first_frame, row.last_frame + 1):
                    labels[index] = row.label
        truths = [frame.truth for frame in frames]
        tissues = [t.tissue if t.quality == "informative" else None for t in truths]
        assert labels[1::2] == ([t.quality for t in truths] if name == "triage" else tissues)


def test_a_raw_cohort_has_its_flat_field_and_true_centres(tmp_path):
    paths = simulate_cohort(tmp_path / "raw", replace(CLEAN, raw=True, size=200))
    centres = np.loadtxt(tmp_path / "raw" / "centres.csv", delimiter=",", skiprows=1)
    flat, dark = (tifffile.imread(tmp_path / "raw" / name) for name in ("flat.tif", "dark.tif"))
    found = endosift.Bundle.from_flat_field(flat, dark).centres
    errors = KDTree(found).query(centres)[0]
    assert np.mean(errors < 1) >= 0.998
    assert np.median(errors) < 0.1
    x, y = np.rint(centres).astype(int).T
    for path in paths:
        stack = tifffile.imread(path)
        assert (stack.shape, stack.dtype) == ((4, 200, 200), np.uint16)
        assert stack[0, y, x].mean() > 1.5 * stack[0, y + 2, x].mean()


def test_raw_cores_are_packed_irregularly_at_the_pitch_asked_for():
    centres = simulate_bundle(replace(CLEAN, raw=True, size=400, pitch=6)).centres
    inside = np.hypot(*(centres - 200).T) < 165
    neighbours = np.diff(Delaunay(centres).vertex_neighbor_vertices[0])[inside]
    assert np.isin(neighbours, (5, 6, 7)).mean() > 0.99
    assert 0.8 < np.mean(neighbours == 6) < 0.99
    assert np.median(KDTree(centres).query(centres, 7)[0][:, 1:]) == pytest.approx(6, rel=0.03)


def test_a_failure_leaves_nothing_and_a_cohort_is_not_overwritten(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate_cohort(tmp_path / "cohort", CLEAN, progress=interrupt)
    assert not list(tmp_path.iterdir())
    one = replace(CLEAN, n_patients=1)
    simulate_cohort(tmp_path / "cohort", one)
    with pytest.raises(InputError, match="`force`"):
        simulate_cohort(tmp_path / "cohort", one)
    assert simulate_cohort(tmp_path / "cohort", one, force=True)[0].is_file()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tissues": ("liver",)}, "Choose from elastin"),
        ({"noises": ()}, "noises is empty"),
        ({"n_frames": 0}, "n_frames is 0"),
        ({"fps": float("nan")}, "fps is nan"),
        ({"size": 129}, "even"),
        ({"fps": 8}, "MPEG-1 cannot play"),
        ({"noise_share": 0.9}, "more than 1"),
        ({"tissues_per_patient": 3}, "Give 1 to 2"),
    ],
)
def test_bad_settings_say_what_to_give(change, message):
    with pytest.raises(InputError, match=message):
        replace(SMALL, **change)
