"""Video files, through PyAV."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from endosift.errors import InputError
from endosift.io.files import damaged, reading
from endosift.io.limits import MAX_FRAME_PIXELS, check_frame_size
from endosift.io.recording import Frame, Recording, positive
from endosift.io.video_length import is_cut_off
from endosift.io.video_pixels import grey_pixels

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

# Only self-contained formats: FFmpeg would also follow playlists to other files and hosts, and
# render text files as video.
_OPTIONS = {
    "format_whitelist": "asf,avi,dv,flv,h264,hevc,ivf,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,"
    "nut,ogg",
    "protocol_whitelist": "file",
    "max_pixels": str(MAX_FRAME_PIXELS),
}


def open_input(address: Any, **options: Any) -> "InputContainer":
    """Open a file, device or stream for reading, whatever the encoding of its metadata."""
    import av

    if int(av.__version__.split(".")[0]) < 19:  # Python 3.11's PyAV is strict unless told.
        options["metadata_errors"] = "ignore"
    container: InputContainer = av.open(address, "r", **options)
    return container


class VideoRecording(Recording):
    """The first video stream of a file. Frames are counted and timed as they are decoded."""

    format = "video"
    suffixes = (
        *(".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".hevc", ".m1v", ".m2ts", ".m2v"),
        *(".m4v", ".mkv", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mts", ".mxf", ".nut"),
        *(".ogv", ".ts", ".vob", ".webm", ".wmv"),
    )
    holds_stills = False

    def _open(self) -> None:
        self._count: int | None = None
        self._cursor: tuple[int, Generator[Frame]] | None = None
        with self._stream() as (container, stream):
            if is_cut_off(self.path, container.format.name):
                raise InputError(f"{self.path}: the video is cut off. Copy or export it again.")
            if stream.codec_context.width:
                check_frame_size(self.path, stream.codec_context.height, stream.codec_context.width)
            self.fps = positive(stream.average_rate) or positive(stream.guessed_rate)
            seconds = (container.duration or 0) / 1e6
            self.n_frames = stream.frames or round(seconds * (self.fps or 0)) or None
        with closing(self._decode()) as decoded:
            first, _ = next(decoded)
        self.shape = check_frame_size(self.path, first.height, first.width)

    def count(self) -> int:
        """Return the exact number of frames, which takes one pass of the decoder."""
        if self._count is None:
            with reading(self.path, "video file"):
                self._count = sum(1 for _ in self._decode())
        return self._count

    def frame(self, index: int) -> Frame:
        """Return the frame that iteration gives at `index`.

        Seeking is inexact in MPEG, so this decodes up to the frame. It carries on from the last
        call where it can: ask for frames in rising order.
        """
        cursor, self._cursor = self._cursor, None
        frames = cursor[1] if cursor and cursor[0] < index else self.frames(max(index, 0))
        for frame in frames if index >= 0 else ():
            if frame.index == index:
                self._cursor = index, frames
                return frame
        return super().frame(index)

    def _read(self, start: int) -> Iterator[Frame]:
        for index, (frame, time) in enumerate(self._decode()):
            if index >= start:
                yield Frame(index, time, grey_pixels(frame))

    @contextmanager
    def _stream(self) -> Iterator[tuple["InputContainer", "VideoStream"]]:
        import av

        address = f"file:{self.path.absolute()}"
        with open_input(address, options=_OPTIONS) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover]
            if not streams:
                raise damaged(self.path, "video file")
            streams[0].codec_context.thread_count = 1
            yield container, streams[0]

    def _decode(self) -> Generator[tuple["VideoFrame", float | None]]:
        with self._stream() as (container, stream):
            # AVI stores no presentation times, and those that FFmpeg makes up are out of order.
            by_decoding_time = container.format.name == "avi"
            clock = _Clock(positive(stream.average_rate) or self.fps)
            count = 0
            for packet in container.demux(stream):
                # An empty packet within a stream marks a skipped frame, but would end decoding.
                if packet.size == 0 and packet.dts is not None:
                    continue
                frames = stream.decode(packet) if not packet.is_corrupt else None
                if frames is None or any(frame.is_corrupt for frame in frames):
                    raise InputError(
                        f"{self.path}: the video is cut off or damaged near frame {count}. "
                        "Copy or export it again."
                    )
                for frame in frames:
                    ticks = frame.dts if by_decoding_time else frame.pts
                    yield frame, clock.time(ticks, float(stream.time_base or 0))
                    count += 1
            if not count:
                raise damaged(self.path, "video file")
            self._count = self.n_frames = count


class _Clock:
    """Times that start at 0 and never run backwards, whatever the time stamps do."""

    def __init__(self, fps: float | None) -> None:
        self._interval = 1 / fps if fps else None
        self._origin: float | None = None
        self._last: float | None = None

    def time(self, ticks: int | None, seconds_per_tick: float) -> float | None:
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
            if self._origin is None or (ticks - self._origin) * seconds_per_tick <= last:
                self._origin = ticks - expected / seconds_per_tick
            self._last = (ticks - self._origin) * seconds_per_tick
        return round(self._last, 9)
