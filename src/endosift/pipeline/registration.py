"""The registration stage: each distinct frame is matched with the ones before and after it."""

from endosift.geometry.matching import Neighbour, match_views
from endosift.pipeline.stages import FrameInField, FrameWithNeighbours, Stage


class RegistrationStage(Stage[FrameInField, FrameWithNeighbours]):
    """Holds each distinct frame, and gathers its repeats, until the next one is known."""

    delay = 1

    def __init__(self) -> None:
        self.waiting: FrameWithNeighbours | None = None

    def push(self, frame: FrameInField) -> list[FrameWithNeighbours]:
        earlier = self.waiting
        if earlier is not None and frame.result.repeat_of is not None:
            earlier.repeats.append(frame.result)
            return []
        self.waiting = later = FrameWithNeighbours(*frame)
        if earlier is None:
            return []
        match = match_views(earlier.view, later.view)
        earlier.after, later.before = Neighbour(later.view, match), Neighbour(earlier.view, match)
        return [earlier]

    def flush(self) -> list[FrameWithNeighbours]:
        waiting, self.waiting = self.waiting, None
        return [] if waiting is None else [waiting]
