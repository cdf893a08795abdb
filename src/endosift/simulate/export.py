"""Simulated frames to a file, through a real codec."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import tifffile

from endosift._types import Array
from endosift.simulate.settings import Simulation

_CODECS = {
    ".mpeg": ("mpeg1video", {"qmin": "3", "qmax": "3", "g": "12", "bf": "0"}),
    ".mp4": ("libx264", {"crf": "21", "preset": "ultrafast"}),
}


def export_recording(path: Path, frames: Iterable[Array], settings: Simulation) -> None:
    """Write each of a patient's frames `settings.copies` times, in the format of the settings."""
    stored = (pixels for pixels in frames for _ in range(settings.copies))
    if settings.suffix == ".tif":
        _write_stack(path, stored, settings)
    else:
        write_video(path, stored, (settings.size, settings.size), fps=settings.file_fps)


def _write_stack(path: Path, frames: Iterable[Array], settings: Simulation) -> None:
    tifffile.imwrite(
        path,
        iter(frames),
        shape=(settings.n_frames * settings.copies, settings.size, settings.size),
        dtype=np.uint16 if settings.raw else np.uint8,
        imagej=True,
        metadata={"axes": "TYX", "finterval": 1 / settings.file_fps},
    )


def write_video(path: Path, frames: Iterable[Array], shape: tuple[int, int], *, fps: float) -> None:
    """Write 8-bit frames of an even height and width as MPEG-1 (`.mpeg`) or H.264 (`.mp4`)."""
    (codec, options), (height, width) = _CODECS[path.suffix], shape
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options | {"threads": "1"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = shape
        stream.codec_context.pix_fmt = "yuv420p"
        planes = np.full((height * 3 // 2, width), 128, np.uint8)
        limited_range = np.rint(np.linspace(16, 235, 256)).astype(np.uint8)
        for pixels in frames:
            limited_range.take(pixels, out=planes[:height])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.copy(), "yuv420p")))
        container.mux(stream.encode())
