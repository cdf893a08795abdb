"""Decode a video from any frame on, exactly as a pass from its start would.

Time stamps cannot be trusted to find a frame, least of all in MPEG. So each pass notes where the
key frames lie in the file, and a checksum of every frame. A later pass starts at a key frame that
has been seen, and falls back to an earlier one if a checksum differs.
"""

import io
import math
import zlib
from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from endosift.io.files import damaged
from endosift.io.hints import positive
from endosift.io.limits import MAX_FRAME_PIXELS

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

# Only self-contained formats: FFmpeg would also follow playlists to other files and hosts, and
# render text files as video.
_OPTIONS = {
    "format_whitelist": "asf,avi,dv,flv,h264,hevc,ivf,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,"
    "mpegts,mpegvideo,mxf,nut,ogg",
    "protocol_whitelist": "file",
    "max_pixels": str(MAX_FRAME_PIXELS),
}
_BARE_STREAMS = {"h264", "hevc", "m4v", "mjpeg", "mpegvideo", "mpjpeg", "rawvideo", "image2pipe"}
_MPEG_STREAMS = {"mpeg", "mpegts"}
_LEAST_CHECKPOINT_GAP = 8
# A decoder holds back at most this many frames, so damage shows within them.
_REORDERING = 16
_MOST_LOST_FRAMES = 1000
_DAMAGED = -1


def open_input(address: Any, **options: Any) -> "InputContainer":
    """Open a file, device or stream for reading, whatever the encoding of its metadata."""
    import av

    if int(av.__version__.split(".")[0]) < 19:  # Older versions are strict unless told.
        options["metadata_errors"] = "ignore"
    container: InputContainer = av.open(address, "r", **options)
    return container


def is_untimed(container: "InputContainer") -> bool:
    """Whether this is a bare run of pictures, whose times and rate FFmpeg makes up."""
    return container.format.name in _BARE_STREAMS or container.format.name.endswith("_pipe")


def stated_rate(container: "InputContainer", stream: "VideoStream") -> float | None:
    """Return the frames per second that a video itself states."""
    if is_untimed(container):
        has_header = stream.codec_context.name in ("h264", "hevc", "mpeg1video", "mpeg2video")
        return positive(stream.codec_context.framerate) if has_header else None
    return positive(stream.average_rate) or positive(stream.guessed_rate)


class Picture(NamedTuple):
    """A decoded frame, or None in the place of one that is damaged."""

    number: int
    time: float | None
    frame: "VideoFrame | None"


class _Anchor(NamedTuple):
    """How to find a key frame's packet again: it is `later` packets after the one at `position`.

    Small packets share one position in the file, or have none.
    """

    position: int
    later: int
    checksum: int
    pts: int | None
    dts: int | None


class _Checkpoint(NamedTuple):
    number: int
    anchor: _Anchor
    clock: "_Clock"


class _Decoded(NamedTuple):
    frame: "VideoFrame | None"
    ticks: int | None
    anchor: _Anchor | None = None


class VideoDecoder:
    """The first video stream of a file, or of the given (offset, length) pieces of a file."""

    def __init__(self, path: Path, pieces: Sequence[tuple[int, int]] = ()) -> None:
        self.count: int | None = None
        self._path, self._pieces = path, pieces
        self._times, self._checksums = array("d"), array("q")
        self._checkpoints: list[_Checkpoint] = []

    @contextmanager
    def stream(self) -> Iterator[tuple["InputContainer", "VideoStream"]]:
        """Open the file afresh."""
        import av

        with ExitStack() as stack:
            source: str | _Pieces = f"file:{self._path.absolute()}"
            if self._pieces:
                source = _Pieces(stack.enter_context(self._path.open("rb")), self._pieces)
            container = stack.enter_context(open_input(source, options=_OPTIONS))
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover]
            if not streams:
                raise damaged(self._path, "video file")
            codec = streams[0].codec_context
            codec.thread_count = 1
            if codec.name == "mjpeg":  # It would hide its errors without marking the frame.
                codec.options = {"err_detect": "explode"}
            yield container, streams[0]

    def pictures(self, start: int = 0) -> Generator[Picture]:
        """Yield the pictures from number `start` on."""
        for checkpoint in [*reversed(self._checkpoints_before(start)), None]:
            with closing(self._pass(checkpoint)) as pictures:
                for picture in pictures:
                    if picture is None:
                        break
                    if picture.number >= start:
                        start = picture.number + 1
                        yield picture
                else:
                    return
        raise damaged(self._path, "video file")

    def first_to_decode(self, number: int) -> int:
        """Return the number of the picture at which `pictures` would start decoding."""
        return max((point.number for point in self._checkpoints_before(number)), default=0)

    def examples(self, count: int) -> list["VideoFrame"]:
        """Return whichever frames are quickest to reach, from all over the video."""
        import av

        frames = []
        with self.stream() as (container, stream):
            for step in range(count if container.duration else 1):
                with suppress(av.FFmpegError):
                    if step:
                        elapsed = (container.duration or 0) * step // count
                        container.seek((container.start_time or 0) + elapsed)
                    frames += list(islice(container.decode(stream), 1))
        return frames

    def _checkpoints_before(self, number: int) -> list[_Checkpoint]:
        end = bisect_right(self._checkpoints, number, key=lambda point: point.number)
        return self._checkpoints[max(0, end - 2) : end]

    def _pass(self, checkpoint: _Checkpoint | None) -> Generator[Picture | None]:
        """Decode to the end. None stands for a picture that differs from an earlier pass's."""
        with self.stream() as (container, stream):
            rate, tick = stated_rate(container, stream), float(stream.time_base or 0)
            number = checkpoint.number if checkpoint else 0
            clock = copy(checkpoint.clock) if checkpoint else _Clock(rate, tick)
            decoded = _decode(container, stream, checkpoint and checkpoint.anchor)
            if checkpoint:  # What is shown before the key frame needs the one before it.
                decoded = dropwhile(lambda item: not (item.frame and item.frame.key_frame), decoded)
            if container.format.name in _MPEG_STREAMS and rate:
                decoded = _with_lost_frames(decoded, 1 / (rate * tick))
            for frame, ticks, anchor in decoded:
                if anchor:
                    self._add_checkpoint(_Checkpoint(number, anchor, copy(clock)))
                yield self._compared(Picture(number, clock.time(ticks), frame))
                number += 1
        if number < max(1, len(self._checksums)):
            yield None
        self.count = number

    def _add_checkpoint(self, checkpoint: _Checkpoint) -> None:
        last = self._checkpoints[-1].number if self._checkpoints else 0
        if checkpoint.number >= last + _LEAST_CHECKPOINT_GAP:
            self._checkpoints.append(checkpoint)

    def _compared(self, picture: Picture) -> Picture | None:
        number, time, frame = picture
        checksum = _DAMAGED if frame is None else _checksum(frame)
        if number >= len(self._checksums):
            # Unlike appending, this is harmless if two threads both do it.
            self._times[number : number + 1] = array("d", [math.nan if time is None else time])
            self._checksums[number : number + 1] = array("q", [checksum])
        time = None if math.isnan(self._times[number]) else self._times[number]
        return Picture(number, time, frame) if self._checksums[number] == checksum else None


def _checksum(frame: "VideoFrame") -> int:
    plane = frame.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, abs(plane.line_size))
    palette = bytes(frame.planes[1]) if frame.format.has_palette else b""
    return zlib.crc32(rows[8::47, : plane.width].tobytes() + palette)


def _packets(
    container: "InputContainer", stream: "VideoStream"
) -> Iterator[tuple["Packet[VideoStream]", _Anchor | None]]:
    """Yield each packet, with an anchor if it is a key frame's."""
    position, later = None, 0
    for packet in container.demux(stream):
        # An empty packet within a stream marks a skipped frame, but would end decoding.
        if packet.size == 0 and packet.dts is not None:
            continue
        is_placed = packet.pos is not None and packet.pos != position
        position, later = (packet.pos, 0) if is_placed else (position, later + 1)
        if packet.is_keyframe and position is not None:
            checksum = zlib.crc32(memoryview(packet)[:4096])
            yield packet, _Anchor(position, later, checksum, packet.pts, packet.dts)
        else:
            yield packet, None


def _packets_from(
    container: "InputContainer", stream: "VideoStream", wanted: _Anchor
) -> Iterator[tuple["Packet[VideoStream]", _Anchor | None]]:
    """Yield the packets from an anchor's on; none if it cannot be found."""
    import av

    with suppress(av.FFmpegError):  # Where seeking fails, skipping packets is still cheap.
        if container.format.name in _MPEG_STREAMS or is_untimed(container):
            container.seek(max(0, wanted.position - 4096), unsupported_byte_offset=True)
        elif stamps := [stamp for stamp in (wanted.pts, wanted.dts) if stamp is not None]:
            container.seek(min(stamps), stream=stream)
    packets = _packets(container, stream)
    for packet, anchor in packets:
        if anchor and anchor[:3] == wanted[:3]:
            return chain([(packet, anchor)], packets)
        if anchor and anchor.position > wanted.position:
            break
    return iter(())


def _decode(
    container: "InputContainer", stream: "VideoStream", start: _Anchor | None
) -> Iterator[_Decoded]:
    """Yield the frames in the order of showing, with None for each that is damaged."""
    packets = _packets_from(container, stream, start) if start else _packets(container, stream)
    anchors: deque[_Anchor] = deque(maxlen=_REORDERING)
    lost: list[int | None] = []
    for packet, anchor in packets:
        frames = _frames_of(packet, trusts_flag=container.format.name != "mpegts")
        if frames is None:
            lost.append(_ticks(container, packet))
        elif anchor:
            anchors.append(anchor)
        for frame in frames or ():
            ticks = _ticks(container, frame)
            later = [stamp for stamp in lost if stamp is not None and ticks and stamp > ticks]
            earlier = sorted((stamp for stamp in lost if stamp not in later), key=lambda x: x or 0)
            yield from (_Decoded(None, stamp) for stamp in earlier)
            lost = list(later)
            yield _Decoded(None if frame.is_corrupt else frame, ticks, _anchor_of(frame, anchors))
    yield from (_Decoded(None, None) for _ in lost)


def _ticks(container: "InputContainer", item: "Packet[VideoStream] | VideoFrame") -> int | None:
    # AVI stores no presentation times, and those that FFmpeg makes up are out of order.
    if container.format.name == "avi":
        return item.dts
    return None if is_untimed(container) else item.pts


def _frames_of(packet: "Packet[VideoStream]", trusts_flag: bool) -> "list[VideoFrame] | None":
    """Return None for a packet that cannot be decoded. MPEG-TS flags the neighbour of a bad one."""
    import av

    if packet.is_corrupt and trusts_flag:
        return None
    try:
        return packet.decode()
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return None


def _anchor_of(frame: "VideoFrame", anchors: deque[_Anchor]) -> _Anchor | None:
    while frame.key_frame and anchors:
        if (anchor := anchors.popleft()).pts == frame.pts:
            return None if frame.is_corrupt else anchor
    return None


def _with_lost_frames(decoded: Iterator[_Decoded], interval: float) -> Iterator[_Decoded]:
    """Keep the places of frames that vanished next to damage, so that later numbers stay right."""
    last: float | None = None
    since_damage = _REORDERING
    for item in decoded:
        since_damage = 0 if item.frame is None else since_damage + 1
        if since_damage < _REORDERING and last is not None and item.ticks is not None:
            n_lost = round((item.ticks - last) / interval) - 1
            yield from [_Decoded(None, None)] * (n_lost if n_lost < _MOST_LOST_FRAMES else 0)
        if item.ticks is not None:
            last = item.ticks
        elif last is not None:
            last += interval
        yield item


class _Clock:
    """Times that start at 0 and never run backwards, whatever the time stamps do."""

    def __init__(self, fps: float | None, seconds_per_tick: float) -> None:
        self._interval, self._tick = 1 / fps if fps else None, seconds_per_tick
        self._origin: float | None = None
        self._last: float | None = None

    def time(self, ticks: int | None) -> float | None:
        if self._last is None:
            expected = 0.0
        elif self._interval is None and ticks is None:
            return None
        else:
            expected = self._last + (self._interval or 0)
        if ticks is None:
            self._last = expected
        else:
            last = self._last or 0
            if self._origin is None or (ticks - self._origin) * self._tick <= last:
                self._origin = ticks - expected / self._tick
            self._last = (ticks - self._origin) * self._tick
        return round(self._last, 9)


class _Pieces(io.RawIOBase):
    """Pieces of a file, read as if they were one file."""

    def __init__(self, file: BinaryIO, pieces: Sequence[tuple[int, int]]) -> None:
        self._file, self._pieces, self._position = file, pieces, 0
        self._ends = np.cumsum([length for _, length in pieces]).tolist()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._ends[-1])[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        piece = bisect_right(self._ends, self._position)
        if piece == len(self._pieces):
            return b""
        left = self._ends[piece] - self._position
        self._file.seek(sum(self._pieces[piece]) - left)
        data = self._file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data
