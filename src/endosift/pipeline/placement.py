"""The placement stage: each kept frame gets its mosaic, its place in it, and its new area."""

from endosift.geometry.coverage import Coverage
from endosift.geometry.field import Field
from endosift.geometry.tracking import Pose, Tracker
from endosift.pipeline.stages import FrameWithNeighbours, Stage

LONGEST_BRIDGE = 12
"""The most rejected frames in a row that a mosaic can span."""

_FARTHEST = 100  # Fields from a mosaic's start, which bounds the size of its picture.


class PlacementStage(Stage[FrameWithNeighbours, FrameWithNeighbours]):
    """Joins kept frames into mosaics where they surely overlap. Stills have no place."""

    def __init__(self, stills: bool = False) -> None:
        self._stills = stills
        self._maps: tuple[Field, Tracker, Coverage] | None = None
        self._mosaic = 0
        self._n_steps = LONGEST_BRIDGE + 1

    def push(self, frame: FrameWithNeighbours) -> list[FrameWithNeighbours]:
        self._n_steps += 1
        if frame.result.quality == "informative" and not self._stills:
            self._place(frame)
            self._n_steps = 0
        return [frame]

    def flush(self) -> list[FrameWithNeighbours]:
        self._n_steps = LONGEST_BRIDGE + 1
        return []

    def _place(self, frame: FrameWithNeighbours) -> None:
        field, row = frame.view.field, frame.result
        if self._maps is None or self._maps[0] is not field:
            self._maps = field, Tracker(frame.view), Coverage(field)
            self._n_steps = LONGEST_BRIDGE + 2
        _, tracker, coverage = self._maps
        pose = self._follow(tracker, frame)
        if pose is None or abs(pose.position) > _FARTHEST:
            pose = tracker.start(frame.view)
            self._mosaic += 1
        frame.pose, place = pose, pose.position * field.diameter
        row.mosaic, row.x, row.y = self._mosaic, round(place.real, 2), round(place.imag, 2)
        row.new_area = coverage.add(self._mosaic, place, pose.turn)

    def _follow(self, tracker: Tracker, frame: FrameWithNeighbours) -> Pose | None:
        if self._n_steps > LONGEST_BRIDGE + 1:
            return None
        match = frame.before.match if frame.before and self._n_steps == 1 else None
        return tracker.follow(frame.view, match, self._n_steps)
