"""Video files, through PyAV."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, ClassVar, NamedTuple

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.conversion import Placement
from endosift.io.files import damaged, reading
from endosift.io.hints import positive
from endosift.io.limits import check_frame_size
from endosift.io.recording import Frame, Recording, timed_frame
from endosift.io.video_decoding import VideoDecoder, is_untimed, stated_rate
from endosift.io.video_length import is_cut_off
from endosift.io.video_pixels import Deinterlacer, colour_pixels, grey_pixels, orientation_of

_N_EXAMPLES = 4


class _Cursor(NamedTuple):
    """An open pass, and the process that may use it: a fork shares its place in the file."""

    process: int
    last: int
    frames: Generator[Frame]


class VideoRecording(Recording):
    """The first video stream of a file. Frames are counted and timed as they are decoded."""

    format = "video"
    suffixes: ClassVar[tuple[str, ...]] = (
        *(".264", ".265", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc"),
        *(".m1v", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpe"),
        *(".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
    )
    holds_stills = False

    def _open(self) -> None:
        self._open_stream(VideoDecoder(self._file))
        if is_cut_off(self._file, self._demuxer):
            raise InputError(f"{self.path}: the video is cut off. Copy or export it again.")
        self._open_picture()

    def _open_stream(self, decoder: VideoDecoder) -> None:
        self._decoder = decoder
        self._cursor: _Cursor | None = None
        with decoder.stream() as (container, stream):
            codec = stream.codec_context
            if codec.width:
                check_frame_size(self.path, codec.height, codec.width)
            self._demuxer, self._is_untimed = container.format.name, is_untimed(container)
            self._is_intra_only = bool(codec.codec.intra_only)
            self.fps = stated_rate(container, stream)
            seconds = 0 if self._is_untimed else (container.duration or 0) / 1e6
            self.n_frames = stream.frames or round(seconds * (self.fps or 0)) or None
            # Encoders write a rate into a bare stream whether or not they were told one.
            self.fps = (self._is_untimed and self._hints.fps) or self.fps
            self._set_spacing(positive(stream.sample_aspect_ratio), 1, in_um=False)

    def _open_picture(self) -> None:
        with closing(self._decoder.pictures()) as pictures:
            first = next((picture.frame for picture in pictures if picture.frame), None)
        if first is None:
            raise damaged(self.path, "video file")
        self._stored_shape = check_frame_size(self.path, first.height, first.width)
        self._placement = Placement(self._placement.aspect, orientation_of(first))

    def count(self) -> int:
        """Return the exact number of frames, which takes one pass of the decoder."""
        if self._decoder.count is None:
            with reading(self.path, "video file"):
                for _ in self._decoder.pictures():
                    pass
        self.n_frames = self._decoder.count
        return super().count()

    def frame(self, index: int) -> Frame:
        """Return the frame that iteration gives at `index`, carrying on from the last if near."""
        cursor, self._cursor = self._cursor, None
        if index >= 0:
            first = self._decoder.first_to_decode(index - 1)
            is_near = cursor and cursor.process == os.getpid() and first - 1 <= cursor.last < index
            # A pass that has been closed yields nothing.
            for frames in (cursor.frames if cursor and is_near else None, self.frames(index)):
                for frame in frames or ():
                    if frames and frame.index == index:
                        self._cursor = _Cursor(os.getpid(), index, frames)
                        return frame
        return super().frame(index)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_cursor": None}

    def _read(self, start: int) -> Iterator[Frame]:
        needs_colour = self._hints.channel is not None or self._grey_scale.colour_map
        convert = colour_pixels if needs_colour else grey_pixels
        progressive = Deinterlacer(convert)
        for index, time, frame in self._decoder.pictures(max(0, start - 1)):
            if frame is None:
                pixels, progressive = None, Deinterlacer(convert)
            else:
                pixels = progressive(frame)
            if index >= start:
                untimed = self._is_untimed
                yield self._frame(index, pixels) if untimed else timed_frame(index, time, pixels)
        self.n_frames = self._decoder.count

    def _grey(self, samples: Array) -> Array:
        return self._grey_scale(samples)

    def _examples(self) -> list[Array]:
        frames = self._decoder.examples(_N_EXAMPLES) if self._hints.channel is None else []
        return list(map(colour_pixels, frames))

    def _damage_warning(self) -> str:
        traces = " The frames up to the next key frame may show traces of it."
        return super()._damage_warning() + ("" if self._is_intra_only else traces)
