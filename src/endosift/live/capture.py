"""A capture device or a stream, through PyAV."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.conversion import GreyScale, Placement
from endosift.io.hints import choose, colour_channel, positive
from endosift.io.limits import MAX_FRAME_PIXELS
from endosift.io.video_decoding import is_untimed, open_input, stated_rate
from endosift.io.video_pixels import Deinterlacer, colour_pixels, grey_pixels, orientation_of
from endosift.live.settings import LiveSettings
from endosift.live.source import Arrival, Source
from endosift.pipeline.settings import Settings

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

# By default FFmpeg would collect up to five seconds of a stream before it gave us the first frame.
_OPTIONS = {"analyzeduration": "200000", "max_pixels": str(MAX_FRAME_PIXELS)}
_DAMAGE = "The stream held damaged frames, which are not analysed."
_ANSWER_SECONDS = 10.0
# These ask a server for the stream. The others wait for a sender, who may come at any time.
_ASKING = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp")


class Capture(Source):
    """The first video stream at an address. It is opened only once the analysis is ready for it."""

    def __init__(self, address: str, settings: Settings, live: LiveSettings) -> None:
        self._address, self._live = "pipe:0" if address == "-" else address, live
        self.shown = without_secrets(address)
        self.name, self.warnings = "live", []
        self.fps, self.pixel_size = settings.fps, settings.pixel_size
        self._channel = settings.channel
        choose(self.shown, "plane", 1, settings.plane)
        self._origin: float | None = None
        self._n_frames, self._is_untimed = 0, False
        self._progressive, self._placement = Deinterlacer(self._samples), Placement()
        self._grey_scale: GreyScale | None = None

    def arrivals(self, stop: Event) -> Iterator[Arrival]:
        import av

        with self._open() as container:
            if not container.streams.video:
                raise InputError(f"{self.shown}: has no video. Name another device or stream.")
            self._describe(container, container.streams.video[0])
            try:
                for packet in _packets(container, stop):
                    yield from self._decode(packet, perf_counter())
            except av.FFmpegError as error:
                raise InputError(
                    f"{self.shown}: the source failed ({error.strerror}). Check its connection."
                ) from None

    def _describe(self, container: "InputContainer", stream: "VideoStream") -> None:
        self._is_untimed, stated = is_untimed(container), stated_rate(container, stream)
        if self._is_untimed:
            asked = positive(stream.average_rate) if "framerate" in self._live.options else None
            self.fps = self.fps or asked or stated
        else:
            self.fps = stated or self.fps
        self._placement = Placement(positive(stream.sample_aspect_ratio) or 1)

    def _open(self) -> "InputContainer":
        import av

        patience, began = _ANSWER_SECONDS if self._asks_a_server() else None, perf_counter()
        options = {**_OPTIONS, **self._live.options}
        try:
            return open_input(
                self._address, format=self._live.format, options=options, timeout=(patience, None)
            )
        except (av.FFmpegError, ValueError) as error:
            # Each protocol reports being interrupted as another error.
            if patience and perf_counter() - began > 0.9 * patience:
                raise InputError(
                    f"{self.shown}: sent no picture for {patience:g} seconds. Check that the "
                    "source is switched on and streaming."
                ) from None
            raise InputError(
                f"{self.shown}: cannot be opened ({getattr(error, 'strerror', error)}). "
                "Check the address, `format` and `input_option`."
            ) from None

    def _asks_a_server(self) -> bool:
        said = f"{self._address} {dict(self._live.options)}"
        is_patient = "listen" in said or "timeout" in said
        return self._address.partition("://")[0].lower() in _ASKING and not is_patient

    def _decode(self, packet: "Packet[VideoStream]", clock: float) -> Iterator[Arrival]:
        import av

        try:
            frames: Sequence[VideoFrame | None] = packet.decode()
        except av.InvalidDataError:
            frames = [None]
        for frame in frames:
            pixels = None if frame is None or frame.is_corrupt else self._pixels(frame)
            if pixels is None and _DAMAGE not in self.warnings:
                self.warnings.append(_DAMAGE)
            time, can_wait = self._time(frame, clock), self._live.never_drops
            yield Arrival(pixels, clock, time, can_wait=can_wait, damaged=pixels is None)

    def _time(self, frame: "VideoFrame | None", clock: float) -> float | None:
        self._n_frames += 1
        if self._is_untimed and self.fps:
            return (self._n_frames - 1) / self.fps
        if frame is None:
            return None
        time = clock if self._is_untimed or frame.time is None else frame.time
        self._origin = time if self._origin is None else self._origin
        return time - self._origin

    def _pixels(self, frame: "VideoFrame") -> Array:
        if self._grey_scale is None:
            self._grey_scale = GreyScale.of([colour_pixels(frame)] if self._channel is None else [])
            self._placement = Placement(self._placement.aspect, orientation_of(frame))
            if self._grey_scale.warning:
                self.warnings.append(f"The stream: {self._grey_scale.warning}")
        return self._placement(self._grey_scale(self._progressive(frame)))

    def _samples(self, frame: "VideoFrame") -> Array:
        if self._channel is not None:
            return colour_channel(self.shown, colour_pixels(frame), self._channel)
        is_mapped = self._grey_scale and self._grey_scale.colour_map
        return colour_pixels(frame) if is_mapped else grey_pixels(frame)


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
