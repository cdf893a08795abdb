"""Reading alone, beside the library that decodes each format; and going backwards in a video."""

from collections.abc import Iterator
from pathlib import Path

import inputs
import numpy as np
from harness import Case

import endosift
from endosift.io.discovery import find_recordings


def cases() -> Iterator[Case]:
    import tifffile
    from PIL import Image

    stack, stills = inputs.recording(260, 10_000, ".tif"), inputs.stills()
    yield Case(
        "Find, open and read 10,000 frames of 260 px, 16-bit TIFF",
        lambda: _read(stack),
        "tifffile, whole into memory",
        lambda: tifffile.imread(stack),
    )
    yield Case(
        "Find, open and read 10,000 PNG files of 260 px",
        lambda: _read(stills),
        "Pillow",
        lambda: sum(np.asarray(Image.open(path)).size for path in stills.glob("*.png")),
    )
    video = endosift.open(inputs.recording(576, 5000))
    indices = np.random.default_rng(0).integers(video.count(), size=100).tolist()
    yield Case(
        "100 frames at random from an MPEG of 5,000",
        lambda: [video.frame(index) for index in indices],
        "One pass over the video",
        lambda: sum(1 for _ in video),
    )


def _read(path: Path) -> int:
    (found,) = find_recordings([path])
    return sum(1 for _ in endosift.open(found))
