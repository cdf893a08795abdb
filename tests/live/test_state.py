from itertools import groupby

import pytest

from endosift.live.state import HISTORY, Delivery, LiveState
from endosift.pipeline.results import FrameResult


class Run:
    """A board on a clock that the test moves, whose verdicts come one frame late."""

    def __init__(self):
        self.now, self.arrivals = 0.0, []
        self.state = LiveState([], clock=lambda: self.now)

    def frames(self, count, interval=0.1, judged=True, is_backlog=False):
        for _ in range(count):
            self.now += interval
            self.state.hear(self.now, is_backlog=is_backlog)
            if judged and self.arrivals:
                result = FrameResult(len(self.arrivals) - 1)
                arrived = self.arrivals[-1]
                self.state.post(Delivery(result, None, arrived, self.now - arrived, 0.001))
            self.arrivals.append(self.now)

    def shown(self):
        state, _ = self.state.snapshot()
        return state["status"], state["verdict"] and state["verdict"]["frame"]


def test_a_verdict_is_shown_only_while_it_is_current():
    run = Run()
    assert run.shown() == ("waiting", None)
    run.frames(3, judged=False)
    assert run.shown() == ("starting", None)
    run.frames(3)
    assert run.shown() == ("live", 4)
    run.now += 1.1
    assert run.shown() == ("stalled", None)
    run.frames(1)
    assert run.shown() == ("starting", None), "this verdict is on a frame from before the stall"
    run.frames(1)
    assert run.shown() == ("live", 6)
    run.state.end("ended")
    assert run.shown() == ("ended", None)


def test_the_verdict_held_back_until_the_end_does_not_end_a_stall():
    run = Run()
    run.frames(5)
    run.now += 9
    run.state.post(Delivery(FrameResult(4), None, run.arrivals[-1], 9, None))
    assert run.shown() == ("stalled", None)


def test_a_slow_source_is_not_a_stalled_one():
    run = Run()
    run.frames(5, interval=2)
    run.now += 3
    assert run.shown() == ("live", 3)
    run.now += 6
    assert run.shown() == ("stalled", None)


@pytest.mark.parametrize("backlog", [0, 200])
def test_a_slow_source_has_a_steady_status_and_its_true_delay(backlog):
    run, statuses = Run(), []
    run.frames(backlog, interval=0.01, is_backlog=True)
    run.now += 2.5
    for _ in range(12):
        run.frames(1, interval=0)
        for _ in range(5):
            run.now += 0.5
            statuses.append(run.shown()[0])
    expected = ["live"] if backlog else ["starting", "live"]
    assert [status for status, _ in groupby(statuses)] == expected
    assert run.state.snapshot()[0]["delay"] == pytest.approx(2.5)


def test_the_history_is_bounded_and_sent_once():
    run = Run()
    run.frames(1001)
    assert len(run.state.snapshot()[0]["history"]) == HISTORY
    assert [row[0] for row in run.state.snapshot(after=997)[0]["history"]] == [998, 999]
    assert run.state.counts == {"informative": 1000}
