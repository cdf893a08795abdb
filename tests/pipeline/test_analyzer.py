import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from films import film, push_all
from sample_files import write_folder, write_tiff

import endosift
from endosift import Analyzer, InputError, Settings
from endosift.io.recording import Frame
from endosift.models.tissue import Prediction
from endosift.models.verdicts import uncertain_reason


def rows(frames, **options):
    return [result.row() for result in push_all(Analyzer(**options), frames)]


class StandInTissue:
    classes, recipe = ("a", "b"), SimpleNamespace(window=5, contrast="frame")

    def uncertain_reason(self, view, is_novel, confidence):
        return uncertain_reason(confidence, self.least_confidence, is_novel)


class ScriptedTissue(StandInTissue):
    """Gives the first class these probabilities in turn, and prunes where one is None."""

    least_confidence = 0.6

    def __init__(self, *script):
        self.script = iter(script)

    def prunes(self, view):
        self.probability = next(self.script)
        return self.probability is None

    def predict(self, view):
        return Prediction(np.array([self.probability, 1 - self.probability]), False)


def voted(*script, **settings):
    analyzer = Analyzer(ScriptedTissue(*script), triage_model=None, settings=Settings(**settings))
    return "".join(result.tissue or "-" for result in push_all(analyzer, film(len(script))))


def test_black_frames_go_out_at_once_and_then_the_delay_is_one_frame():
    analyzer = Analyzer()
    (black,) = analyzer.push(np.zeros((200, 200), np.uint8))
    assert (black.quality, black.reason) == ("noise", "dark")
    ready = [[result.frame for result in analyzer.push(frame)] for frame in film(40)]
    assert ready == [[]] * 31 + [list(range(1, 32))] + [[n] for n in range(32, 40)]
    assert [result.frame for result in analyzer.flush()] == [40]


def test_a_reused_buffer_and_any_layout_give_the_same_rows():
    frames = film(36)
    buffer = np.empty_like(frames[0])

    def reused():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    read_only = [np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape) for frame in frames]
    strided = [frame.repeat(2, axis=1)[:, ::2] for frame in frames]
    for variant in (reused(), read_only, strided, map(np.asfortranarray, frames)):
        assert rows(variant) == rows(frames)


@pytest.mark.parametrize("scale", [np.uint16(257), np.uint16(16), np.int32(9), 1 / 255])
def test_the_depth_does_not_change_a_verdict(cohort, tissue_model, scale):
    with endosift.open(cohort / "recordings" / "patient-01.mpeg") as recording:
        frames = [frame.pixels for frame in recording]

    def verdicts(frames):
        return [
            (r["repeat_of"], r["quality"], r["tissue"])
            for r in rows(frames, tissue_model=tissue_model)
        ]

    assert verdicts(frame * scale for frame in frames) == verdicts(frames)


@pytest.mark.parametrize("value", [0, 128, 255, np.nan])
def test_flat_frames_are_noise_wherever_they_come(value, tissue_model):
    flat = np.full((200, 200), value, np.float32)
    results = rows([flat, *film(4), flat], tissue_model=tissue_model)
    for row in (results[0], results[-1]):
        assert (row["quality"], row["tissue"]) == ("noise", None)
        assert 0.5 <= row["noise_score"] <= 1


def test_one_frame_is_judged_alone():
    assert [row["quality"] for row in rows(film(1))] == ["informative"]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([np.zeros((9, 9, 3))], "2-D"),
        ([np.arange(100.0).reshape(10, 10)], "at least 16"),
        ([*film(1), *film(1, (100, 100))], "`stills`"),
    ],
)
def test_unusable_frames_are_refused(frames, message):
    with pytest.raises(InputError, match=message):
        rows(frames)


def test_nothing_is_compared_across_a_dropped_frame():
    analyzer, (first, second) = Analyzer(), (film(34, seed=seed) for seed in (1, 2))
    results = [result for frame in first for result in analyzer.push(frame)] + analyzer.drop()
    assert [result.frame for result in results] == list(range(35))
    results += analyzer.push(second[0]) + analyzer.drop() + analyzer.flush()
    assert [result.quality for result in results[33:]] == ["informative", "dropped"] * 2


def test_voting():
    assert voted(0.9, 0.9, 0.1, 0.9, 0.1, 0.1, 0.1) == "aaaaabb"
    assert voted(0.9, 0.9, 0.1, 0.9, 0.1, 0.1, 0.1, centred=True) == "aaabbbb"
    assert voted(0.9, 0.9, 0.1, stills=True) == "aab"
    assert voted(0.6, 0.1) == "ab", "a tie goes to the mean probability"
    assert voted(0.6, 0.6, 0.0) == "aaa", "a majority beats the mean probability"
    assert voted(0.9, 0.9, None, None, None, None, 0.4) == "aa----b"


class Brightness(StandInTissue):
    """A tissue model that calls dim frames a, and bright ones b."""

    least_confidence = 0.5

    def prunes(self, view):
        return False

    def predict(self, view):
        return Prediction(np.array([0.1, 0.9] if view.sample.mean() > 100 else [0.9, 0.1]), False)


TWO_SITES = [frame // 2 for frame in film(36)] + film(4, seed=1)


@pytest.mark.parametrize(("gap", "expected"), [(0.1, "aabb"), (0.9, "aabb"), (5, "bbbb")])
def test_a_gap_in_time_is_a_break(gap, expected):
    analyzer = Analyzer(Brightness(), triage_model=None)
    times = [0.1 * n + (gap - 0.1) * (n >= 36) for n in range(40)]
    results = [r for pushed in zip(TWO_SITES, times, strict=True) for r in analyzer.push(*pushed)]
    assert "".join(result.tissue for result in results + analyzer.flush()) == "a" * 36 + expected


def test_a_slow_camera_does_not_pause():
    analyzer = Analyzer(Brightness(), triage_model=None, settings=Settings(fps=0.2))
    assert "".join(result.tissue for result in push_all(analyzer, TWO_SITES))[36:] == "aabb"


@pytest.mark.parametrize("first", [0, 26], ids=["after the start", "during the start"])
def test_nothing_is_voted_across_a_pause(first):
    analyzer = Analyzer(Brightness(), triage_model=None, settings=Settings(centred=True))
    results = [result for frame in TWO_SITES[first:36] for result in analyzer.push(frame)]
    results += analyzer.pause() + push_all(analyzer, TWO_SITES[36:])
    assert "".join(result.tissue for result in results) == "a" * (36 - first) + "bbbb"
    assert [result.frame for result in results] == list(range(40 - first))


@pytest.mark.parametrize("centred", [False, True])
def test_no_result_is_later_than_the_declared_delay(centred):
    analyzer, n_ready = Analyzer(Brightness(), settings=Settings(centred=centred)), 0
    for n, frame in enumerate(film(50)):
        n_ready += len(analyzer.push(frame))
        assert n < 32 or 0 < n + 1 - n_ready <= analyzer.delay == 2 + 2 * centred


def test_frames_are_registered_without_triage():
    frames = [Frame(n, None, pixels) for n, pixels in enumerate(film(4, speed=12))]
    matches = [f.after.match for _, f in Analyzer(triage_model=None).run(frames) if f.after]
    # 12 px of a 192 px field are 4 of the 64 at which frames are matched.
    assert [match.shift for match in matches] == [(-4, 0)] * 3


@pytest.mark.parametrize("stills", [False, True])
def test_any_number_of_threads_gives_the_same_rows(cohort, tissue_model, stills):
    frames = list(endosift.open(cohort / "recordings" / "patient-01.mpeg"))
    frames[41] = replace(frames[41], damaged=True)
    settings = Settings(stills=stills, centred=True)
    one, *others = (
        [
            result.row()
            for result, _ in Analyzer(tissue_model, settings=settings).run(frames, threads=n)
        ]
        for n in (1, 2, 16)
    )
    assert len(one) == len(frames) and any(row["tissue"] for row in one)
    assert others == [one, one]


def test_a_failure_on_another_thread_is_raised():
    class Refusing(Brightness):
        def predict(self, view):
            raise InputError("no scale")

    frames = [Frame(n, None, pixels) for n, pixels in enumerate(film(20))]
    with pytest.raises(InputError, match="no scale"):
        list(Analyzer(Refusing()).run(frames, threads=2))


def test_working_ahead_changes_no_result(tissue_model):
    analyzer, results = Analyzer(tissue_model), []
    for frame in film(40):
        results += analyzer.push(frame)
        analyzer.work_ahead()
    assert [r.row() for r in results + analyzer.flush()] == rows(
        film(40), tissue_model=tissue_model
    )


def test_warming_up_uses_no_frame(tissue_model):
    analyzer = Analyzer(tissue_model)
    analyzer.warm_up((200, 200))
    assert [r.row() for r in push_all(analyzer, film(5))] == rows(
        film(5), tissue_model=tissue_model
    )


def test_analyze_gives_the_rows_of_the_table(tmp_path):
    path = write_tiff(tmp_path / "film.tif", np.array(film(6)))
    table = endosift.analyze(path, settings=Settings(fps=8)).to_pandas()
    assert table["time"].tolist() == [n / 8 for n in range(6)]
    assert set(table["quality"]) == {"informative"}


def test_unrelated_images_are_not_taken_for_a_film(tmp_path):
    unrelated = write_folder(tmp_path / "unrelated", [film(1, seed=seed)[0] for seed in range(8)])
    with pytest.raises(InputError, match=r"unrelated: .* 0 of 7 sampled pairs .*`stills`"):
        endosift.analyze(unrelated)
    assert {result.quality for result in endosift.analyze(unrelated, stills=True)} == {
        "informative"
    }
    assert len(endosift.analyze(write_folder(tmp_path / "film", film(8)))) == 8


def test_shuffled_views_of_two_places_are_not_taken_for_a_film(tmp_path):
    frames = film(20, speed=0, seed=1) + film(20, speed=0, seed=2)
    with_runs = write_folder(tmp_path / "film", frames)
    assert len(endosift.analyze(with_runs)) == 40
    np.random.default_rng(0).shuffle(frames)
    with pytest.raises(InputError, match="`stills`"):
        endosift.analyze(write_folder(tmp_path / "shuffled", frames))


def test_real_stills_that_often_show_one_place_are_not_taken_for_a_film(data):
    with pytest.raises(InputError, match="`stills`"):
        endosift.analyze(data / "oesophagus" / "p01")


def test_two_threads_agree(tissue_model):
    model = endosift.load_model(tissue_model)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: rows(film(40), tissue_model=model), range(2))
    assert first == second == rows(film(40), tissue_model=model)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_after_a_first_call():
    expected, context = rows(film(4)), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(rows(film(4))), daemon=True)
    child.start()
    assert queue.get(timeout=120) == expected


def python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout


def test_kernels_run_without_a_writable_cache():
    script = """
import numba.core.caching, numpy, endosift
def refuse(self): raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
print(endosift.features.entropy(numpy.arange(256, dtype='u1').reshape(16, 16)))"""
    assert float(python(script)) == 8


def test_prediction_and_help_import_nothing_heavy(cohort, tissue_model):
    script = f"""
import sys, endosift.cli
assert 'numpy' not in sys.modules
endosift.analyze({str(cohort / "recordings" / "patient-01.mpeg")!r}, {str(tissue_model)!r})
print(*{{'sklearn', 'matplotlib', 'torch', 'pydicom'}} & set(sys.modules))"""
    assert python(script).split() == []
