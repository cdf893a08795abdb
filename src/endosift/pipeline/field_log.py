"""Which field each stretch of a recording had."""

from typing import Any

from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.pipeline.results import FrameResult


class FieldLog:
    """Notes the field of each distinct frame.

    Attributes
    ----------
    main : Field or None
        That of the stretch with the most informative frames.
    pixel_size : float or None
        Micrometres per stored pixel of that stretch, if a scale bar gave them.
    stretches : list of dict
        For JSON: each field of a film, with its first and last distinct frame.
    """

    def __init__(self, stills: bool) -> None:
        self.main: Field | None = None
        self.pixel_size: float | None = None
        self.stretches: list[dict[str, Any]] = []
        self._stills = stills
        self._latest: Field | None = None
        self._count, self._most = 0, -1

    def add(self, result: FrameResult, view: View) -> None:
        """Take the next distinct frame."""
        if view.field is not self._latest:
            self._latest, self._count = view.field, 0
            if not self._stills:
                self.stretches.append({"first_frame": result.frame} | view.field.summary())
        if self.stretches:
            self.stretches[-1]["last_frame"] = result.frame
        self._count += result.quality == "informative"
        if self._count > self._most:
            self.main, self.pixel_size, self._most = view.field, view.pixel_size, self._count
