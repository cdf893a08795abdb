from threading import Thread
from time import perf_counter

import numpy as np
import pytest

from endosift.live.inbox import MOST_FRAMES, Inbox
from endosift.live.source import Arrival

PIXELS = np.zeros((4, 4), np.uint8)


def filled(count, age, max_lag):
    inbox = Inbox(max_lag)
    for number in range(count):
        inbox.put(Arrival(PIXELS, perf_counter() - age, number / 10))
    inbox.close()
    return inbox


def emptied(inbox):
    """The time of every frame, and whether it was kept."""
    frames = []
    while not inbox.exhausted:
        if taken := inbox.take(timeout=1):
            frames += [(time, False) for time in taken[0].times()] + [(taken[1].time, True)]
    return [time for time, _ in frames], [kept for _, kept in frames]


def test_a_short_backlog_loses_nothing():
    assert emptied(filled(20, age=0, max_lag=3600))[1] == [True] * 20


def test_a_stale_backlog_is_dropped_in_one_jump_to_the_newest_frame():
    times, kept = emptied(filled(5, age=2, max_lag=1))
    assert kept == [False] * 4 + [True]
    assert times == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


def test_the_queue_is_bounded_when_nothing_is_taken_and_every_frame_is_accounted_for():
    times, kept = emptied(filled(10_000, age=0, max_lag=3600))
    assert sum(kept) <= MOST_FRAMES
    assert kept == sorted(kept)
    assert times == pytest.approx(np.arange(10_000) / 10)


def test_frames_that_can_wait_are_never_dropped():
    inbox = Inbox(max_lag=1)

    def fill():
        for number in range(2 * MOST_FRAMES):
            inbox.put(Arrival(PIXELS, perf_counter() - 5, number, can_wait=True))
        inbox.close()

    Thread(target=fill).start()
    assert emptied(inbox) == (list(range(2 * MOST_FRAMES)), [True] * 2 * MOST_FRAMES)
