"""A capture device or a stream, through PyAV."""

import re
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING

from endosift.errors import InputError
from endosift.io.limits import MAX_FRAME_PIXELS
from endosift.io.recording import positive
from endosift.io.video_pixels import grey_pixels
from endosift.live.settings import LiveSettings
from endosift.live.source import Arrival, Source
from endosift.pipeline.settings import Settings

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

_OPEN_SECONDS = 20.0
# By default FFmpeg would collect up to five seconds of a stream before it gave us the first frame.
_OPTIONS = {"analyzeduration": "200000", "max_pixels": str(MAX_FRAME_PIXELS)}


class Capture(Source):
    """The first video stream at an address. It is opened only once the analysis is ready for it."""

    def __init__(self, address: str, settings: Settings, live: LiveSettings) -> None:
        self._address, self._live = "pipe:0" if address == "-" else address, live
        self.shown = without_secrets(address)
        self.name, self.warnings = "live", []
        self.fps, self.pixel_size = settings.fps, settings.pixel_size

    def arrivals(self, stop: Event) -> Iterator[Arrival]:
        import av

        with self._open() as container:
            if not container.streams.video:
                raise InputError(f"{self.shown}: has no video. Name another device or stream.")
            self.fps = positive(container.streams.video[0].average_rate) or self.fps
            origin = None
            try:
                for frame, clock in self._decode(container, stop):
                    time = clock if frame.time is None else frame.time
                    origin = time if origin is None else origin
                    yield Arrival(grey_pixels(frame), clock, time - origin)
            except av.FFmpegError as error:
                raise InputError(
                    f"{self.shown}: the source failed ({error.strerror}). Check its connection."
                ) from None

    def _open(self) -> "InputContainer":
        import av

        try:
            return av.open(
                self._address,
                "r",
                format=self._live.format,
                options={**_OPTIONS, **self._live.options},
                metadata_errors="ignore",
                timeout=(_OPEN_SECONDS, None),
            )
        except (av.FFmpegError, ValueError) as error:
            raise InputError(
                f"{self.shown}: cannot be opened ({getattr(error, 'strerror', error)}). "
                "Check the address, --format and --input-option."
            ) from None

    def _decode(
        self, container: "InputContainer", stop: Event
    ) -> Iterator[tuple["VideoFrame", float]]:
        import av

        stream = container.streams.video[0]
        while not stop.is_set():
            # Some devices answer "try again" rather than wait for their next frame.
            with suppress(BlockingIOError):
                for packet in container.demux(stream):
                    clock = perf_counter()
                    if stop.is_set():
                        return
                    try:
                        yield from ((frame, clock) for frame in packet.decode())
                    except av.InvalidDataError:
                        self._warn_of_damage()
                return
            stop.wait(0.002)

    def _warn_of_damage(self) -> None:
        if not self.warnings:
            self.warnings.append("The stream held damaged packets, which were skipped.")


def without_secrets(address: str) -> str:
    """Return an address without its user name, password and query."""
    return re.sub(r"://.*@", "://", address).partition("?")[0]
