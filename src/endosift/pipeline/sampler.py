"""Looking at a stored recording out of turn, to settle what its first frames cannot."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.geometry.view import checked_frame
from endosift.io.hints import Hints
from endosift.io.readers import open_with

_N_SAMPLES = 8


@dataclass(frozen=True)
class Sampler:
    """Opens a recording again, so that the frames which are being analysed are not disturbed."""

    path: Path
    hints: Hints
    n_frames: int

    def frames(self, start: int) -> Iterator[Array]:
        """A few frames from all over the recording after `start`."""
        if start >= self.n_frames:
            return
        with open_with(self.path, self.hints) as recording:
            for index in range(start, self.n_frames, 1 + self.n_frames // _N_SAMPLES):
                with closing(recording.frames(index)) as frames:
                    yield from (checked_frame(frame.pixels) for frame in islice(frames, 1))

    def colour(self, index: int) -> Array | None:
        """How far red and blue lie apart in a frame, over their sum; None for a grey file."""
        try:
            red, blue = (self._channel(index, channel) for channel in (0, 2))
        except InputError:
            return None
        return np.asarray(np.abs(red - blue) / np.maximum(red + blue, 0.1 * red.max() + 1e-9))

    def _channel(self, index: int, channel: int) -> Array:
        with open_with(self.path, replace(self.hints, channel=channel)) as recording:
            return recording.frame(index).pixels.astype(np.float32)
