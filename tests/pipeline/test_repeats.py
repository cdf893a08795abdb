import numpy as np
import pytest
from films import film, push_all
from hypothesis import given
from hypothesis import strategies as st

from endosift import Analyzer
from endosift.pipeline.repeats import WINDOW, RepeatFinder

seeds = st.integers(0, 10_000)


def marked(steps):
    finder = RepeatFinder()
    first = finder.start(steps[: WINDOW - 1])
    later = [is_copy for step in steps[WINDOW - 1 :] for is_copy in finder.push(step)]
    return first + later + finder.flush()


def steps_of(copies, seed, real=15.0, copy=0.2):
    """The steps of a recording that stores each frame so many times, and which are to repeats."""
    rng = np.random.default_rng(seed)
    truth = [index > 0 for count in copies for index in range(count)][1:]
    sizes = np.where(
        truth, copy * rng.uniform(0.6, 1.4, len(truth)), real * rng.lognormal(0, 0.4, len(truth))
    )
    return sizes.tolist(), truth


@given(seeds, st.sampled_from([[2], [3], [4], [6], [2, 3], [1, 2], [1, 1, 1, 2], [3, 3, 2]]))
def test_follows_whole_and_fractional_cadences(seed, pattern):
    steps, truth = steps_of(pattern * 40, seed)
    assert marked(steps) == truth


@given(seeds, st.integers(2, 70), st.sampled_from([1, 3]))
def test_follows_a_slip(seed, place, count):
    copies = [2] * 80
    copies[place] = count
    steps, truth = steps_of(copies, seed)
    assert marked(steps) == truth


@given(seeds)
def test_copies_may_differ_more_than_the_real_frames_of_another_clip(seed):
    steps, truth = steps_of([2] * 60, seed, real=12, copy=0.98)
    assert marked(steps) == truth
    still = np.random.default_rng(seed).normal(0.77, 0.05, 120).tolist()
    assert not any(marked(still))


@given(seeds)
def test_a_probe_that_starts_and_stops_has_no_repeats(seed):
    rng = np.random.default_rng(seed)
    speeds = np.repeat(rng.choice([0.8, 6, 30], 30), rng.integers(4, 20, 30))
    assert not any(marked((speeds * rng.lognormal(0, 0.2, len(speeds))).tolist()))


@given(seeds, st.sampled_from([0.4, 0.7, 1.0]))
def test_a_jerky_probe_has_no_repeats(seed, spread):
    assert not any(marked(np.random.default_rng(seed).lognormal(2, spread, 300).tolist()))


def test_a_cadence_outlasts_a_black_stretch():
    steps, truth = steps_of([2] * 120, 0)
    steps[61:141] = [0.0] * 80
    assert marked(steps) == truth


@given(seeds, st.sampled_from([2, 3]), st.integers(20, 50), st.integers(1, 12))
def test_a_probe_that_stops_dead_keeps_its_frames(seed, period, start, length):
    steps, truth = steps_of([period] * 80, seed)
    stop = slice(period * start - 1, period * (start + length) - 1)
    steps[stop] = np.random.default_rng(seed).uniform(0.15, 0.3, period * length).tolist()
    assert marked(steps) == truth


@given(seeds)
def test_copies_of_a_still_probe_may_differ_as_much_as_its_frames(seed):
    steps, truth = steps_of([2] * 80, seed, real=40, copy=0.02)
    steps[61:81] = np.random.default_rng(seed).uniform(0.6, 1.1, 20).tolist()
    assert marked(steps) == truth


@given(seeds)
def test_a_fractional_cadence_is_found_around_a_still_stretch(seed):
    steps, truth = steps_of([2, 3] * 30, seed, real=40, copy=0.05)
    steps[10:19] = [0.6] * 9
    found = marked(steps)
    assert (found[:9], found[21:]) == (truth[:9], truth[21:])


@pytest.mark.parametrize("ending", ["flush", "drop"])
def test_a_frame_that_waits_for_the_next_step_is_not_lost(ending):
    frames = [frame for frame in film(20) for _ in range(2)]
    analyzer = Analyzer()
    results = [result for frame in [*frames, frames[-1]] for result in analyzer.push(frame)]
    results += getattr(analyzer, ending)()
    assert [(r.frame, r.repeat_of) for r in results[38:41]] == [(38, None), (39, 38), (40, 38)]


def test_a_cadence_that_shows_late_is_picked_up():
    steps, truth = steps_of([2] * 100, 0)
    steps[:40] = [0.3] * 40
    assert marked(steps)[100:] == truth[100:]


@pytest.mark.parametrize(("n_frames", "copies"), [(3, 2), (30, 2), (30, 3), (60, 1)])
@pytest.mark.parametrize("speed", [0, 4])
def test_a_repeat_names_its_frame_and_carries_its_results(n_frames, copies, speed):
    frames = [frame for frame in film(n_frames, speed=speed) for _ in range(copies)]
    results = push_all(Analyzer(), frames)
    assert [r.repeat_of for r in results] == [
        n - n % copies if n % copies else None for n in range(len(frames))
    ]
    for result in results:
        assert result.motion_score == results[result.frame - result.frame % copies].motion_score
