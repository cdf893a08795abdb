"""Frames to an ImageJ TIFF, an MP4 or a folder of images, streaming and atomically."""

import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.atomic import atomic_file, atomic_folder
from endosift.io.files import has_suffix, read_head
from endosift.io.readers import READERS
from endosift.io.recording import USUAL_FPS, Frame

#: The file by which a folder of exported frames is known, so that it is not taken for a recording.
EXPORT_MARK = ".endosift-export"
#: The suffixes of outputs that are one file, each with the usual one of its format.
FILE_SUFFIXES = {".tif": ".tif", ".tiff": ".tif", ".mp4": ".mp4"}

# A single file says the same in its header.
_EXPORT_TAG, _TAG_WITHIN_BYTES = "endosift export", 2048
_IMAGEJ_TYPES = (np.uint8, np.uint16, np.int16, np.float32)
_LARGEST_WITH_DIRECTORIES = 2**32 - 2**27
_DIRECTORY_BYTES = 256


def write_frames(
    path: str | Path,
    frames: Iterable[Frame],
    *,
    fps: float | None = None,
    pixel_size: float | None = None,
    force: bool = False,
    is_export: bool = False,
) -> int:
    """Write frames in the format that the path's suffix names, and return how many there were.

    Parameters
    ----------
    path : path
        ``.tif`` or ``.tiff`` for an ImageJ stack at the frames' own depth, with their names or
        numbers as slice labels; ``.mp4`` for 8-bit H.264; otherwise a folder of lossless images.
    frames : iterable of Frame
        Of one shape and type, except for a folder. Those with a `file` keep that name.
    fps, pixel_size : float, optional
        Frames per second and micrometres per pixel, stored where the format has a place for them.
    force : bool
        Whether an earlier output may be replaced.
    is_export : bool
        Whether to mark the output, so that a search for recordings passes over it.
    """
    path = Path(path)
    suffix, tag = path.suffix.lower(), _EXPORT_TAG if is_export else "endosift"
    if suffix in FILE_SUFFIXES:
        with atomic_file(path, force=force) as partial:
            if suffix == ".mp4":
                return _write_mp4(partial, _alike(path, frames), fps or USUAL_FPS, tag)
            return _write_stack(partial, _alike(path, frames), fps, pixel_size, tag)
    if any(suffix in reader.suffixes for reader in READERS):
        raise InputError(f"{path}: endosift does not write {suffix}. Use .tif, .mp4 or a folder.")
    with atomic_folder(path, force=force) as partial:
        if is_export:
            (partial / EXPORT_MARK).touch()
        return _write_images(partial, _at_least_one(path, frames), pixel_size)


def is_exported_file(path: Path) -> bool:
    """Whether a file is a stack or a film that `write_frames` marked as an export."""
    try:
        is_ours = path.suffix.lower() in FILE_SUFFIXES
        return is_ours and _EXPORT_TAG.encode() in read_head(path, _TAG_WITHIN_BYTES)
    except InputError:
        return False


def _at_least_one(path: Path, frames: Iterable[Frame]) -> Iterator[Frame]:
    rest = iter(frames)
    first = next(rest, None)
    if first is None:
        raise InputError(f"{path}: there are no frames to write. Select more frames.")
    return chain([first], rest)


def _alike(path: Path, frames: Iterable[Frame]) -> Iterator[Frame]:
    layouts = set()
    for frame in _at_least_one(path, frames):
        layouts.add((frame.pixels.shape, frame.pixels.dtype))
        if len(layouts) > 1:
            raise InputError(
                f"{path}: frame {frame.index} differs in size or depth from those before it. "
                "Write a folder of images instead."
            )
        yield frame


def _imagej_options(pixel_size: float | None, **metadata: Any) -> dict[str, Any]:
    if not pixel_size:
        return {"imagej": True, "metadata": metadata}
    resolution = (1 / pixel_size, 1 / pixel_size)
    return {"imagej": True, "metadata": {**metadata, "unit": "um"}, "resolution": resolution}


def _write_stack(
    path: Path, frames: Iterator[Frame], fps: float | None, pixel_size: float | None, tag: str
) -> int:
    import tifffile

    labels = []
    # The header holds the count and the labels, so the pixels wait on disk until those are known.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        for frame in frames:
            pixels = frame.pixels
            pixels = pixels if pixels.dtype in _IMAGEJ_TYPES else pixels.astype(np.float32)
            spool.write(pixels.tobytes())
            labels.append(frame.file or f"frame {frame.index}")
        size = spool.tell() + _DIRECTORY_BYTES * len(labels)
        spool.seek(0)
        timing = {"finterval": 1 / fps, "fps": fps} if fps else {}
        tifffile.imwrite(
            path,
            (
                np.frombuffer(spool.read(pixels.nbytes), pixels.dtype).reshape(pixels.shape)
                for _ in labels
            ),
            shape=(len(labels), *pixels.shape),
            dtype=pixels.dtype,
            photometric="minisblack",
            software=tag,
            truncate=size > _LARGEST_WITH_DIRECTORIES,
            **_imagej_options(pixel_size, axes="TYX", Labels=labels, **timing),
        )
    return len(labels)


def _write_mp4(path: Path, frames: Iterator[Frame], fps: float, tag: str) -> int:
    import av

    count = 0
    rate = Fraction(fps).limit_denominator(1001) or Fraction(1, 1001)
    with av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate, {"crf": "16", "preset": "fast"})
        assert isinstance(stream, av.VideoStream)
        stream.metadata["handler_name"] = tag
        stream.codec_context.pix_fmt = "yuv420p"
        for count, frame in enumerate(frames, 1):
            picture = av.VideoFrame.from_ndarray(_yuv420(frame.pixels), format="yuv420p")
            picture.pts = count - 1
            if count == 1:
                stream.codec_context.width = picture.width
                stream.codec_context.height = picture.height
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return count


def _yuv420(pixels: Array) -> Array:
    """Return limited-range planes without colour, padded with black to an even size."""
    height, width = (length + length % 2 for length in pixels.shape)
    planes = np.full((height * 3 // 2, width), 128, np.uint8)
    planes[:height] = 16
    planes[: pixels.shape[0], : pixels.shape[1]] = np.rint(16 + 219 * _brightness(pixels))
    return planes


def _brightness(pixels: Array) -> Array:
    """Return 0 to 1. Deep frames are stretched by their percentiles; blanked pixels stay black."""
    values = pixels.astype(np.float32)
    if pixels.dtype == np.uint8:
        return values / 255
    lit = np.isfinite(values) & (values != 0)
    if not lit.any():
        return np.zeros_like(values)
    low, high = np.percentile(values[lit], (0.5, 99.5))
    stretched = np.clip((values - low) / (high - low), 0, 1) if high > low else 0.5
    return np.where(lit, stretched, 0)


def _write_images(folder: Path, frames: Iterator[Frame], pixel_size: float | None) -> int:
    count = 0
    for frame in frames:
        write_image(folder / _image_name(frame, folder), frame.pixels, pixel_size)
        count += 1
    return count


def write_image(path: Path, pixels: Array, pixel_size: float | None) -> None:
    """Write one grey image: a PNG, or else a TIFF from which ImageJ reads the pixel size."""
    import tifffile
    from PIL import Image

    pixels = np.ascontiguousarray(pixels)
    if path.suffix.lower() == ".png":
        Image.fromarray(pixels).save(path, compress_level=1)
    else:
        options = _imagej_options(pixel_size) if pixels.dtype in _IMAGEJ_TYPES else {}
        tifffile.imwrite(path, pixels, photometric="minisblack", **options)


def _image_name(frame: Frame, folder: Path) -> str:
    """A still keeps its name, with the suffix of a lossless format if it had another."""
    suffix = ".png" if frame.pixels.dtype in (np.uint8, np.uint16) else ".tif"
    if frame.file is None:
        return f"frame_{frame.index:06d}{suffix}"
    own = Path(Path(frame.file).name)
    if own.suffix.lower() in (suffix, ".tif", ".tiff"):
        name = own.name
    else:
        name = (own.stem if has_suffix(own) else own.name) + suffix
    # Of a.jpg and a.png, the later becomes a.png.png.
    return own.name + suffix if (folder / name).exists() else name
