"""What every live source provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from endosift._types import Array
from endosift.io.files import files_digest


@dataclass(frozen=True, slots=True, eq=False)
class Arrival:
    """A frame as it reaches us.

    Attributes
    ----------
    pixels : array or None
        None for a frame that was dropped.
    clock : float
        When it arrived, by `time.perf_counter`.
    time : float or None
        Seconds into the recording.
    can_wait : bool
        The source waits until there is room for this frame, which is then never dropped.
    damaged : bool
        It came in time, but cannot be used.
    """

    pixels: Array | None
    clock: float
    time: float | None = None
    file: str | None = None
    can_wait: bool = False
    damaged: bool = False


class Source(ABC):
    """Frames that come at their own pace.

    Attributes
    ----------
    name : str
        For the page's title and the results' folder.
    shown : str
        The source as messages name it, without any password.
    path : Path or None
        Where the frames can be read again; None for a device or stream.
    example : array or None
        A frame like those to come, where one is known before the start.
    warnings : list of str
        Grows while the source runs.
    """

    name: str
    shown: str
    warnings: list[str]
    path: Path | None = None
    example: Array | None = None
    fps: float | None = None
    pixel_size: float | None = None

    @abstractmethod
    def arrivals(self, stop: Event) -> Iterator[Arrival]:
        """Yield frames as they come, until the source ends or `stop` is set."""

    def files(self) -> list[Path]:
        """The files that the frames so far came from, in order; none for a device or stream."""
        return []

    def digest(self) -> str | None:
        """What `Recording.digest` gives for the frames so far; None for a device or stream."""
        return files_digest(self.files()) if self.files() else None
