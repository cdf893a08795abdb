"""Open recordings in napari, which finds this module through ``napari.yaml``.

napari is not imported: a layer's data only has to index like an array.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.addresses import on_disk
from endosift.io.discovery import find_recordings
from endosift.io.hints import AxisError, Hints
from endosift.io.readers import is_recording_file, open_with
from endosift.io.recording import Recording

Layer = tuple["LazyFrames", dict[str, Any], str]

_CONTRAST_FRAMES = 3


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Layer]] | None:
    """Return the reader, for the files of recordings, and for folders of images."""
    return read_layers if _addresses(path) else None


def read_layers(path: str | list[str]) -> list[Layer]:
    """Return an image layer for each series, channel and plane, in micrometres where known."""
    opened = (_opened(address, Hints(), address.name) for address in _addresses(path))
    return [_layer(recording, name) for each in opened for recording, name in each]


class LazyFrames:
    """A recording as a (frames, height, width) array, whose frames are decoded when indexed."""

    ndim = 3

    def __init__(self, recording: Recording) -> None:
        self.shape, self.dtype = (recording.count(), *recording.shape), recording.dtype
        self.size = int(np.prod(self.shape))
        self._recording, self._lock = recording, Lock()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        keys = key if isinstance(key, tuple) else (key,)
        first, *rest = (slice(None), *keys) if not keys or keys[0] is Ellipsis else keys
        indices = np.arange(len(self))[first]
        stack = np.zeros((indices.size, *self.shape[1:]), self.dtype)
        for picture, index in zip(stack, indices.flat, strict=True):
            with self._lock:
                pixels = self._recording.frame(int(index)).pixels
            # The images of a folder may differ in size.
            height, width = np.minimum(pixels.shape, picture.shape)
            picture[:height, :width] = pixels[:height, :width]
        return np.asarray(stack[(slice(None) if indices.ndim else 0, *rest)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def _addresses(path: str | list[str]) -> list[Path]:
    """The recordings that these very files and folders are, without those in subfolders."""
    paths = [Path(each) for each in (path if isinstance(path, list) else [path])]
    try:
        found = find_recordings(each for each in paths if each.is_dir() or is_recording_file(each))
    except InputError:
        return []
    return [each for each in found if {*paths, paths[0].parent} & {on_disk(each)}]


def _opened(address: Path, hints: Hints, name: str) -> Iterator[tuple[Recording, str]]:
    try:
        yield open_with(address, hints), name
    except AxisError as error:
        if getattr(hints, error.axis) is not None:
            raise
        for index in range(error.size):
            chosen = replace(hints, **{error.axis: index})  # type: ignore[arg-type]
            yield from _opened(address, chosen, f"{name} {error.axis} {index}")


def _layer(recording: Recording, name: str) -> Layer:
    frames, size = LazyFrames(recording), recording.pixel_size
    # Without limits, napari would look for them in far more frames.
    sample = frames[np.linspace(0, len(frames) - 1, _CONTRAST_FRAMES).astype(int)]
    low, high = map(float, np.nanpercentile(sample, [0.5, 99.9]))
    options = {
        "name": name,
        "rgb": False,
        "scale": (1, size or 1, size or 1),
        "contrast_limits": (low, high if high > low else low + 1),
        "metadata": {"fps": recording.fps, "pixel_size": size, "warnings": recording.warnings},
    }
    return frames, options | ({"units": ("pixel", "um", "um")} if size else {}), "image"
