"""What the engine's stages share: their contract, and the things that pass between them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from endosift._types import Array
from endosift.geometry.matching import Neighbour
from endosift.geometry.tracking import Pose
from endosift.geometry.view import View
from endosift.pipeline.results import FrameResult

_In = TypeVar("_In")
_Out = TypeVar("_Out")


@dataclass(frozen=True)
class Break:
    """A gap in a recording, across which nothing is compared or voted.

    `result` is the row of the frame that made it, such as a dropped one. A pause has none.
    """

    result: FrameResult | None = None


class PushedFrame(NamedTuple):
    """A frame as it came, with its row. The pixels are the caller's, who may reuse them."""

    result: FrameResult
    pixels: Array


class FrameInField(NamedTuple):
    """A stored frame, cropped to its field."""

    result: FrameResult
    view: View


@dataclass(eq=False)
class FrameWithNeighbours:
    """A distinct frame, the rows of its repeats, and the distinct frames on either side."""

    result: FrameResult
    view: View
    repeats: list[FrameResult] = field(default_factory=list)
    before: Neighbour | None = None
    after: Neighbour | None = None
    #: Where it lies in its mosaic, once it has been kept and placed.
    pose: Pose | None = None


class Stage(ABC, Generic[_In, _Out]):
    """One step on a frame's way. Frames and breaks leave it in the order in which they came."""

    #: The most frames that it holds back, once the start of the recording is past.
    delay: int = 0

    @abstractmethod
    def push(self, frame: _In) -> Iterable[_Out | Break]:
        """Take the next frame, and give what is now ready."""

    def flush(self) -> Iterable[_Out | Break]:
        """Give all that is held back. The next frame is unrelated to those before it."""
        return ()

    def interrupt(self, gap: Break) -> Iterable[_Out | Break]:
        """Take a break, and give what is now ready."""
        return [*self.flush(), gap]

    def feed(self, items: Iterable[_In | Break], *, last: bool = False) -> list[_Out | Break]:
        """Take what the stage before gave. After the `last` items, nothing is held back."""
        ready: list[_Out | Break] = []
        for item in items:
            ready += self.interrupt(item) if isinstance(item, Break) else self.push(item)
        return [*ready, *self.flush()] if last else ready
