"""A file, replayed at its own pace."""

from collections.abc import Iterator
from pathlib import Path
from threading import Event
from time import perf_counter

from endosift.io.addresses import split_address
from endosift.io.recording import USUAL_FPS, Recording
from endosift.live.settings import LiveSettings
from endosift.live.source import Arrival, Source


class Replay(Source):
    """Hands out each frame of a recording when its time comes."""

    def __init__(self, recording: Recording, settings: LiveSettings) -> None:
        self._recording, self._settings = recording, settings
        file, part = split_address(recording.path)
        name = file.stem if part is None else f"{file.stem}_{part}"
        self.name, self.path = name, recording.path
        self.shown = str(recording.path)
        self.fps, self.pixel_size = recording.fps, recording.pixel_size
        self.warnings = recording.warnings
        self.example = recording.frame(0).pixels
        if self.fps is None:
            self.warnings.append(
                f"{self.path.name}: states no frame rate, so it is replayed at {USUAL_FPS:g} "
                "frames a second. Set `fps` for another."
            )

    def arrivals(self, stop: Event) -> Iterator[Arrival]:
        start, can_wait = None, self._settings.never_drops
        with self._recording:
            for frame in self._recording:
                start = start or perf_counter()
                time = frame.index / USUAL_FPS if frame.time is None else frame.time
                due = start + time / self._settings.speed
                if stop.wait(due - perf_counter()):
                    return
                pixels = None if frame.damaged else frame.pixels
                yield Arrival(pixels, due, frame.time, can_wait=can_wait, damaged=frame.damaged)

    def files(self) -> list[Path]:
        return self._recording.files

    def digest(self) -> str:
        return self._recording.digest()
