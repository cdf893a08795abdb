"""The first half of the engine: from pushed pixels to distinct frames within their field."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.geometry.cores import shows_cores
from endosift.geometry.field import Field, given_field
from endosift.geometry.finding import find_field, full_scale, is_lit, mean_frame
from endosift.geometry.view import Limits, RawView, View, bundle_field, checked_frame
from endosift.pipeline.repeats import WINDOW, RepeatFinder
from endosift.pipeline.settings import Settings

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.io.recording import Frame


@dataclass
class Step:
    """A frame's place in its recording, and what the stream made of it.

    Exactly one of `view` (a distinct frame), `repeat_of`, `blank` (why a frame that came before
    any field could be found is noise) and `dropped` is set.
    """

    index: int
    time: float | None
    file: str | None
    view: View | None = None
    repeat_of: int | None = None
    blank: str | None = None
    dropped: bool = False


class FrameStream:
    """Fixes the field and the cadence of repeats from the first lit frames, then follows them."""

    def __init__(
        self, settings: Settings, bundle: Bundle | None = None, limits: Limits | None = None
    ) -> None:
        self.field: Field | None = None
        self._settings, self._bundle, self._limits = settings, bundle, limits
        self._held: list[tuple[Step, Array | None]] = []
        self._repeats = RepeatFinder()
        self._undecided: deque[tuple[Step, View | None]] = deque()
        self._shape: tuple[int, ...] | None = None
        self._n_frames = self._last_distinct = 0
        self._last_sample: Array | None = None

    def push(self, pixels: Array, time: float | None = None, file: str | None = None) -> list[Step]:
        """Take the next frame, and return the steps that are now ready, in order."""
        pixels = self._checked(pixels)
        step = self._next_step(time, file)
        if self.field is not None and not self._settings.stills:
            view = self._view(pixels, self.field)
            self._undecided.append((step, view))
            return self._placed(self._repeats.push(self._change(view)))
        if not self._held and not is_lit(pixels):
            step.blank = "saturated" if pixels.min() > 0.9 * full_scale(pixels) else "dark"
            return [step]
        self._held.append((step, pixels.copy()))
        return self._release() if self._settings.stills or len(self._held) >= WINDOW else []

    def drop(self, time: float | None = None) -> list[Step]:
        """Note a frame that was lost."""
        step = self._next_step(time, None)
        step.dropped = True
        if not self._held:
            return [*self.flush(), step]
        self._held.append((step, None))
        return self.flush() if len(self._held) >= WINDOW else []

    def flush(self) -> list[Step]:
        """Release what is held back. A frame pushed after this is distinct."""
        steps = self._release() + self._placed(self._repeats.flush())
        self._last_sample = None
        return steps

    def views_of(self, frames: Sequence[Frame]) -> list[View | None]:
        """Any frames of the recording, in the field that they share; None for those not lit."""
        images = {n: self._checked(frame.pixels) for n, frame in enumerate(frames)}
        lit = {n: pixels for n, pixels in images.items() if is_lit(pixels)}
        if not lit:
            return [None] * len(frames)
        field = self._find_field(list(lit.values()))
        return [self._view(lit[n], field) if n in lit else None for n in images]

    def _release(self) -> list[Step]:
        """Fix the field and the cadence from the frames that are held back."""
        held, self._held = self._held, []
        if not held:
            return []
        file = held[0][0].file
        with naming(file) if file and self._settings.stills else nullcontext():
            field = self._find_field([pixels for _, pixels in held if pixels is not None])
        self.field = field
        views = [None if pixels is None else self._view(pixels, field) for _, pixels in held]
        self._last_sample = None
        changes = [self._change(view) for view in views]
        self._undecided += zip((step for step, _ in held), views, strict=True)
        return self._placed([False, *self._repeats.start(changes[1:])])

    def _next_step(self, time: float | None, file: str | None) -> Step:
        if time is None and self._settings.fps and not self._settings.stills:
            time = self._n_frames / self._settings.fps
        self._n_frames += 1
        return Step(self._n_frames - 1, time, file)

    def _checked(self, pixels: Array) -> Array:
        pixels = checked_frame(pixels)
        if self._shape not in (None, pixels.shape) and not self._settings.stills:
            raise InputError(
                f"frame {self._n_frames} has another size than those before it. "
                "If the images are unrelated, give --stills."
            )
        self._shape = pixels.shape
        return pixels

    def _find_field(self, frames: list[Array]) -> Field:
        if self._bundle is not None:
            return bundle_field(self._bundle)
        if not self._settings.reconstructed and shows_cores(mean_frame(frames)):
            raise InputError(
                "these are raw frames with visible cores. Run `endosift calibrate` on a flat field "
                "(or on this recording) and give --bundle; if they are not, give --reconstructed."
            )
        text = self._settings.field
        field = find_field(frames) if text is None else given_field(text, frames[0].shape)
        field.pitch = self._settings.pitch or field.pitch
        return field

    def _view(self, pixels: Array, field: Field) -> View:
        view = View(pixels, field) if self._bundle is None else RawView(pixels, self._bundle)
        view.recording_limits = self._limits
        if self._settings.pixel_size is not None:
            shrinkage = 1.0 if self._bundle is None else self._bundle.pitch / field.pitch
            view.pixel_size = self._settings.pixel_size * shrinkage
        return view

    def _change(self, view: View | None) -> float:
        last, self._last_sample = self._last_sample, None if view is None else view.sample
        if view is None or last is None:
            return math.nan
        return cv2.norm(view.sample, last, cv2.NORM_L1) / last.size

    def _placed(self, copies: list[bool]) -> list[Step]:
        """The oldest undecided steps, now that it is known which of them are copies."""
        steps = []
        for is_copy in copies:
            step, view = self._undecided.popleft()
            if view is not None and is_copy:
                step.repeat_of = self._last_distinct
            elif view is not None:
                step.view, self._last_distinct = view, step.index
            steps.append(step)
        return steps
