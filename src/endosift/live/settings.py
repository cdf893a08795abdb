"""How a live source is opened and paced."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from endosift._settings import Checked, Positive


@dataclass(frozen=True)
class LiveSettings(Checked):
    """Settings of a live source.

    Attributes
    ----------
    max_lag : float
        Seconds that a frame may wait before frames are dropped to catch up. With infinity, the
        source waits for the analysis instead.
    speed : float
        How many times faster than its own pace a file is replayed.
    format : str, optional
        FFmpeg's name for the kind of device or stream: `v4l2`, `dshow`, `avfoundation`...
    options : mapping
        FFmpeg's options for that format, such as `video_size` and `framerate`.
    """

    max_lag: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    speed: Positive = 1.0
    format: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def never_drops(self) -> bool:
        return math.isinf(self.max_lag)
