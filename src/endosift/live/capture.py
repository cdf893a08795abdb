"""A capture device or a stream, through PyAV."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING

from endosift.errors import InputError
from endosift.io.hints import positive
from endosift.io.limits import MAX_FRAME_PIXELS
from endosift.io.video_decoding import open_input
from endosift.io.video_pixels import grey_pixels
from endosift.live.settings import LiveSettings
from endosift.live.source import Arrival, Source
from endosift.pipeline.settings import Settings

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer

# By default FFmpeg would collect up to five seconds of a stream before it gave us the first frame.
_OPTIONS = {"analyzeduration": "200000", "max_pixels": str(MAX_FRAME_PIXELS)}


class Capture(Source):
    """The first video stream at an address. It is opened only once the analysis is ready for it."""

    def __init__(self, address: str, settings: Settings, live: LiveSettings) -> None:
        self._address, self._live = "pipe:0" if address == "-" else address, live
        self.shown = without_secrets(address)
        self.name, self.warnings = "live", []
        self.fps, self.pixel_size = settings.fps, settings.pixel_size
        self._origin: float | None = None

    def arrivals(self, stop: Event) -> Iterator[Arrival]:
        import av

        with self._open() as container:
            if not container.streams.video:
                raise InputError(f"{self.shown}: has no video. Name another device or stream.")
            self.fps = positive(container.streams.video[0].average_rate) or self.fps
            try:
                for packet in _packets(container, stop):
                    yield from self._decode(packet, perf_counter())
            except av.FFmpegError as error:
                raise InputError(
                    f"{self.shown}: the source failed ({error.strerror}). Check its connection."
                ) from None

    def _open(self) -> "InputContainer":
        import av

        try:
            return open_input(
                self._address,
                format=self._live.format,
                options={**_OPTIONS, **self._live.options},
            )
        except (av.FFmpegError, ValueError) as error:
            raise InputError(
                f"{self.shown}: cannot be opened ({getattr(error, 'strerror', error)}). "
                "Check the address, --format and --input-option."
            ) from None

    def _decode(self, packet: "Packet[VideoStream]", clock: float) -> Iterator[Arrival]:
        import av

        can_wait = self._live.never_drops
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            self.warnings[:] = ["The stream held damaged packets. They count as dropped frames."]
            yield Arrival(None, clock, can_wait=can_wait)
            return
        for frame in frames:
            time = clock if frame.time is None else frame.time
            self._origin = time if self._origin is None else self._origin
            yield Arrival(grey_pixels(frame), clock, time - self._origin, can_wait=can_wait)


def _packets(container: "InputContainer", stop: Event) -> Iterator["Packet[VideoStream]"]:
    while not stop.wait(0.002):
        # Some devices answer "try again" rather than wait for their next frame.
        with suppress(BlockingIOError):
            packets = container.demux(container.streams.video[0])
            yield from takewhile(lambda _: not stop.is_set(), packets)
            return


def without_secrets(address: str) -> str:
    """Return an address without its user name, password and query."""
    return re.sub(r"://.*@", "://", address).partition("?")[0]
