"""From a raw recording to one on a grid, without the pattern of cores."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.geometry.view import bundle_field
from endosift.io.atomic import refuse_input
from endosift.io.readers import open_recording
from endosift.io.recording import Frame, Recording
from endosift.io.writers import write_frames
from endosift.pipeline.tasks import Progress, silent


def reconstruct(
    recording: str | Path,
    bundle_path: str | Path,
    output: str | Path,
    *,
    size: int | None = None,
    fps: float | None = None,
    pixel_size: float | None = None,
    channel: int | None = None,
    plane: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> int:
    """Reconstruct every frame of a raw recording, and return how many there were.

    Frames of 8 or 16 unsigned bits keep their depth, and all others become float32. A damaged
    frame keeps its place, and is black.

    Parameters
    ----------
    recording, bundle_path : path
    output : path
        A ``.tif``, an ``.mp4`` or a folder.
    size : int, optional
        The side of a frame. By default a pitch is 3 px, as in analysis.
    fps, pixel_size : float, optional
        Frames per second and micrometres per raw pixel, for a file that does not state them.
    channel, plane : int, optional
        Which to read, from 0, of a file that has several.
    force : bool
        Whether an earlier output may be replaced.
    progress : Progress
    """
    bundle = Bundle.load(bundle_path)
    size = bundle_field(bundle).shape[0] if size is None else size
    step = bundle.grid(size).step
    with open_recording(
        recording, fps=fps, pixel_size=pixel_size, channel=channel, plane=plane
    ) as raw:
        refuse_input(Path(output), [Path(bundle_path), *raw.files])
        return write_frames(
            output,
            _reconstructed(raw, bundle, size, progress),
            fps=raw.fps,
            pixel_size=raw.pixel_size and raw.pixel_size * step,
            force=force,
        )


def _reconstructed(
    raw: Recording, bundle: Bundle, size: int, progress: Progress
) -> Iterator[Frame]:
    for done, frame in enumerate(raw, 1):
        try:
            values = bundle.sample(frame.pixels)
        except InputError as error:
            raise InputError(f"{raw.path}, frame {frame.index}: {error}") from error
        pixels = _at_depth(bundle.reconstruct(values, size), frame.pixels)
        yield replace(frame, pixels=pixels, file=None)
        progress("Reconstructing", done, raw.n_frames)
    for sentence in raw.warnings:
        logging.getLogger("endosift").warning(sentence)


def _at_depth(image: Array, raw: Array) -> Array:
    if raw.dtype not in (np.uint8, np.uint16):
        return image
    pixels: Array = np.rint(image).clip(0, np.iinfo(raw.dtype).max).astype(raw.dtype)
    return pixels
