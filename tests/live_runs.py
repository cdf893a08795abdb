"""Sources for live tests, and `endosift live` as a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

import cv2
from reports import textured_view

from endosift.live.state import Delivery, LiveState
from endosift.pipeline.results import FrameResult
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation


@cache
def simulated(n_frames=40):
    return [frame.pixels for frame in simulate_frames(Simulation(n_frames=n_frames, size=128))]


def live_state(clock, tissue="tumour"):
    state = LiveState([tissue], clock=lambda: clock[0])
    state.hear(0.0)
    result = FrameResult(7, tissue=tissue, probabilities={tissue: 1.0}, uncertain=True)
    state.post(Delivery(result, FrameWithNeighbours(result, textured_view(200)), 0.0, 0.09, 0.004))
    return state


def encoded(pixels, suffix=".png"):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def add_images(folder, frames, first=0):
    for number, pixels in enumerate(frames, first):
        (folder / f"frame{number}.png").write_bytes(encoded(pixels))


@contextmanager
def live_process(*arguments):
    command = [sys.executable, "-c", "from endosift.cli import main; main()", "live"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def note_with(process, words):
    """Wait for a line on stderr that holds the words, and return it."""
    lines = []
    for line in process.stderr:
        if words in line:
            return line.strip()
        lines.append(line)
    raise AssertionError(f"the run ended without saying {words!r}:\n{''.join(lines)}")


def next_rows(process, count):
    return [json.loads(process.stdout.readline()) for _ in range(count)]
