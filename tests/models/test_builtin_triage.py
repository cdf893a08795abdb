import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from artefacts import NOISE_MAKERS, disc, grain, seen, strands, tissue, under_bubble, verdicts

import endosift
from endosift.geometry.bundle import Bundle
from endosift.geometry.field import Field
from endosift.geometry.matching import match_views
from endosift.geometry.view import View
from endosift.models.triage import BUILTIN_PATH, builtin_triage
from endosift.simulate.frames import simulate_bundle, simulate_frames
from endosift.simulate.settings import Simulation
from endosift.training.triage.builtin import (
    UNSEEN_NOISES,
    UNSEEN_TISSUES,
    build_triage,
    simulated_frames,
    training_simulation,
)


@pytest.fixture(scope="module")
def scene():
    return tissue(0)


def qualities(frames):
    return [verdict.quality[0] for verdict in verdicts(frames)]


def through_jpeg(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 40))[1], 0)


@pytest.mark.parametrize("size", [250, 576, 1000])
@pytest.mark.parametrize("kind", NOISE_MAKERS)
def test_each_kind_of_noise_is_rejected_with_its_reason(kind, size):
    make, reason = NOISE_MAKERS[kind]
    frame = make(np.random.default_rng(size), size)
    for verdict in verdicts([frame, through_jpeg(frame)]):
        assert (verdict.quality, verdict.reason) == ("noise", reason)


@pytest.mark.parametrize(
    ("value", "dtype", "reason"),
    [
        (0, np.uint8, "dark"),
        (90, np.uint8, "dark"),
        (255, np.uint8, "saturated"),
        (4095, np.uint16, "saturated"),
        (-32768, np.int16, "dark"),
        (0, np.float32, "dark"),
        (1, np.float64, "saturated"),
    ],
)
def test_flat_frames_are_noise_with_finite_scores(value, dtype, reason):
    for verdict in verdicts([np.full((200, 200), value, dtype)] * 2):
        assert (verdict.quality, verdict.reason) == ("noise", reason)
        assert np.isfinite([verdict.noise_score, verdict.motion_score]).all()


def test_the_depth_of_a_picture_changes_nothing(scene):
    rng = np.random.default_rng(1)
    frames = [seen(scene, 0, 0), seen(scene, 9, 0), seen(scene, 200, 0, shear=2)]
    frames += [make(rng, 256) for make, _ in NOISE_MAKERS.values()]
    expected = verdicts(frames)
    for convert in (
        lambda frame: frame * np.uint16(257),
        lambda frame: frame * np.uint16(16),
        lambda frame: frame / 255,
    ):
        for ours, theirs in zip(verdicts([convert(f) for f in frames]), expected, strict=True):
            assert ours[:2] == theirs[:2]
            assert ours[2:4] == pytest.approx(theirs[2:4], abs=0.05)


@pytest.mark.parametrize("step", [0, 10, 60, 100])
def test_clean_movement_is_kept_from_still_to_fast(scene, step):
    frames = [seen(scene, n * step, n * step / 4, shear=step / 600) for n in range(5)]
    assert qualities(frames) == ["i"] * 5


def test_a_sheared_frame_is_a_streak_and_its_neighbours_are_kept(scene):
    found = verdicts([seen(scene, 300 + 8 * n, 50, shear=1.2 * (n == 2)) for n in range(5)])
    assert [verdict.reason for verdict in found] == [None, None, "streak", None, None]


def test_a_frame_from_elsewhere_is_a_jump_but_a_cut_is_not(scene):
    here = [seen(scene, 8 * n, 0) for n in range(4)]
    there = [seen(scene, 600, 600 + 8 * n) for n in range(2)]
    found = verdicts([*here[:2], there[0], *here[2:]])
    assert [verdict.reason for verdict in found] == [None, None, "jump", None, None]
    assert qualities(here + there) == ["i"] * 6


@pytest.mark.parametrize("pattern", ["nin", "in", "mim", "nim", "im", "iimii"])
def test_a_clean_frame_is_not_blamed_for_its_neighbours(scene, pattern):
    rng = np.random.default_rng(2)
    makers = {
        "i": lambda: seen(scene, 300, 300),
        "n": lambda: NOISE_MAKERS["grain"][0](rng, 256),
        "m": lambda: seen(scene, 300, rng.uniform(0, 600), shear=2),
    }
    assert qualities([makers[letter]() for letter in pattern]) == list(pattern)


def test_a_still_is_judged_by_its_streaks(scene):
    assert qualities([seen(scene, 300, 300, shear=0.3)]) == ["i"]
    assert qualities([seen(scene, 300, 300, shear=2)]) == ["m"]


def test_oriented_tissue_that_persists_is_kept(scene):
    oriented = cv2.resize(scene[:, :300], (900, 900))
    assert qualities([seen(oriented, 9 * n, 4 * n) for n in range(4)]) == ["i"] * 4


def grainy_film(seed, signal, step, pattern=0.3):
    """Strands under grain of deviation 1, seen through a probe with a fixed pattern of its own."""
    rng, scene = np.random.default_rng(seed), strands(seed)
    fixed, *changing = (each / each.std() for each in (grain(rng, 256, 0.5) for _ in range(7)))
    frames = [
        signal * seen(scene, 300 + n * step, 300 + n * step // 2) + noise + pattern * fixed
        for n, noise in enumerate(changing)
    ]
    return [(100 + 20 * frame).clip(0, 255).astype(np.uint8) for frame in frames]


@pytest.mark.parametrize(("signal", "step"), [(4, 0), (4, 20), (2, 0), (2, 50), (1.4, 0), (1.4, 8)])
def test_strands_on_grain_are_kept(signal, step):
    for seed in range(3):
        assert qualities(grainy_film(seed, signal, step)) == ["i"] * 6


def test_strands_too_faint_for_a_still_are_kept_because_they_move():
    films = [grainy_film(seed, 1.0, 8) for seed in range(4)]
    alone = [qualities([frame]) for film in films for frame in film]
    assert np.mean([q == "i" for film in films for q in qualities(film)]) > 0.9
    assert np.mean([q == ["i"] for q in alone]) < 0.8


@pytest.mark.parametrize("pattern", [0, 1, 3])
def test_grain_is_noise_however_well_the_probes_pattern_matches(pattern):
    found = [
        verdict.reason
        for seed in range(6)
        for verdict in verdicts(grainy_film(seed, 0, 0, pattern))
    ]
    assert found.count("grain") >= len(found) - 1


def test_small_sharp_cells_are_not_grain():
    settings = Simulation(n_frames=30, size=192, noise_share=0.5, motion_share=0.2, seed=11)
    for truth, frame in simulated_frames(settings):
        verdict = builtin_triage().judge(frame.view, frame.before, frame.after)
        assert verdict.quality == truth.quality or truth.quality == "motion"


@pytest.mark.parametrize("noise", [0, 3])
def test_heavy_defocus_is_blur_with_or_without_grain(scene, noise):
    rng = np.random.default_rng(0)
    frames = [seen(cv2.GaussianBlur(scene, (0, 0), 0.04 * 256), 20 * n, 0) for n in range(4)]
    frames = [(frame + noise * rng.normal(size=frame.shape)).astype(np.float32) for frame in frames]
    assert [verdict[:2] for verdict in verdicts(frames)] == [("noise", "blur")] * 4


def test_soft_tissue_and_the_frames_beside_a_blurred_one_are_kept(scene):
    frames = [seen(scene, 8 * n, 0) for n in range(5)]
    assert qualities([cv2.GaussianBlur(frame, (0, 0), 2) for frame in frames]) == ["i"] * 5
    frames[1], frames[3] = cv2.GaussianBlur(frames[1], (0, 0), 10), under_bubble(frames[3], 10)
    assert qualities(frames) == list("inini")


@pytest.mark.parametrize(("level", "rim"), [(5, 0), (20, 200), (128, 120), (200, -150)])
def test_a_large_bubble_is_blur_but_a_small_one_is_not(scene, level, rim):
    frame = seen(scene, 100, 100)
    assert verdicts([under_bubble(frame, level, rim)])[0][:2] == ("noise", "blur")
    assert qualities([under_bubble(frame, level, rim, radius=0.2)]) == ["i"]


@pytest.mark.parametrize("kind", ["defocus", "bubble"])
def test_simulated_blur_is_rejected(kind):
    settings = Simulation(n_frames=6, size=256, noises=(kind,), noise_share=1, motion_share=0)
    settings = replace(settings, tissues=UNSEEN_TISSUES)
    frames = [frame.pixels for patient in range(6) for frame in simulate_frames(settings, patient)]
    field = Field.disc((256, 256), 127.5, 127.5, 236)
    assert np.mean([verdicts([frame], field)[0].reason == "blur" for frame in frames]) >= 0.75


def test_stills_of_elongated_cells_are_mostly_kept():
    settings = Simulation(n_frames=5, size=256, tissues=("elongated",), paces=("apart",), seed=5)
    settings = replace(settings, noise_share=0, motion_share=0)
    frames = [frame.pixels for patient in range(8) for frame in simulate_frames(settings, patient)]
    field = Field.disc((256, 256), 127.5, 127.5, 236)
    assert (
        np.mean([verdicts([frame], field)[0].quality == "informative" for frame in frames]) >= 0.85
    )


@pytest.mark.parametrize("shape", [(16, 16), (17, 400), (150, 150), (480, 641)])
def test_rectangles_of_any_shape_get_finite_scores(scene, shape):
    frames = [scene[n : n + shape[0], : shape[1]] for n in range(2)]
    found = verdicts(frames, Field.rectangle(shape))
    assert np.isfinite([verdict[2:4] for verdict in found]).all()
    assert min(shape) < 100 or {verdict.quality for verdict in found} == {"informative"}


def test_a_match_tells_neighbours_from_strangers(scene):
    field = disc(256)
    first, near, far = (View(seen(scene, x, 0), field) for x in (0, 40, 600))
    assert match_views(first, near).same_scene
    assert not match_views(first, far).same_scene


def test_raw_frames_are_judged_through_their_bundle():
    settings = Simulation(n_frames=40, noise_share=0.25, motion_share=0.2, raw=True, pitch=4)
    analyzer = endosift.Analyzer(bundle=Bundle.from_flat_field(*simulate_bundle(settings)[:2]))
    frames = list(simulate_frames(settings))
    results = [r for frame in frames for r in analyzer.push(frame.pixels)] + analyzer.flush()
    pairs = list(zip(results, frames, strict=True))
    assert np.mean([result.quality == frame.truth.quality for result, frame in pairs]) >= 0.9
    assert {r.reason for r, frame in pairs if frame.truth.kind == "saturated"} == {"saturated"}


def test_scenes_that_it_was_not_trained_on():
    model, right = builtin_triage(), []
    settings = Simulation(n_frames=30, size=256, tissues=UNSEEN_TISSUES, motion_share=0.25)
    for patient in range(4):
        for truth, frame in simulated_frames(settings, patient):
            verdict = model.judge(frame.view, frame.before, frame.after)
            right.append(verdict.quality == truth.quality)
    assert np.mean(right) >= 0.93


def test_training_leaves_out_some_scenes_and_noise():
    for settings in map(training_simulation, range(100)):
        assert not set(settings.tissues + settings.noises) & {*UNSEEN_TISSUES, *UNSEEN_NOISES}


def test_a_short_rebuild_agrees_with_the_model_that_ships():
    rebuilt, shipped = build_triage(n_patients=5), builtin_triage()
    settings = replace(training_simulation(1), seed=0)
    cases = [(f.view, f.before, f.after) for _, f in simulated_frames(settings)]
    assert np.mean([rebuilt.judge(*c).quality == shipped.judge(*c).quality for c in cases]) > 0.9
    assert BUILTIN_PATH.stat().st_size < 10_000


def labels(folder):
    with (folder / "labels.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_colon_clip(data):
    results = endosift.analyze(data / "colon" / "colon.mpeg")
    rejected = {"informative": [], "motion": [], "unsure": []}
    for row in labels(data / "colon"):
        run = results[int(row["first_frame"]) : int(row["last_frame"]) + 1 : 2]
        rejected[row["label"]] += [result.quality != "informative" for result in run]
    assert sum(rejected["motion"]) >= 7
    assert np.mean(rejected["informative"]) <= 0.01


def test_the_oral_stills(data):
    rejected = {"informative": 0, "motion": 0, "unsure": 0}
    for row in labels(data / "artefacts"):
        (result,) = endosift.analyze(data / "artefacts" / row["path"], stills=True)
        rejected[row["label"]] += result.quality != "informative"
    assert rejected["motion"] >= 5
    assert rejected["informative"] <= 1


def test_real_stills_of_elongated_cells(data):
    results = endosift.analyze(data / "oesophagus" / "p00", stills=True)
    assert sum(result.quality != "informative" for result in results) <= 9
