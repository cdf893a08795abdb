"""The field stage: from pushed pixels to frames within their field."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.geometry.cores import check_reconstructed
from endosift.geometry.field import Field, given_field
from endosift.geometry.finding import find_field, full_scale, is_lit, mean_frame
from endosift.geometry.view import Limits, View, bundle_field, view_of
from endosift.pipeline.repeats import WINDOW
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import Break, FrameInField, PushedFrame, Stage

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle


class FieldStage(Stage[PushedFrame, FrameInField]):
    """Fixes the field from the first lit frames. A still has its own, and a break after it."""

    def __init__(
        self, settings: Settings, bundle: Bundle | None = None, limits: Limits | None = None
    ) -> None:
        self.field: Field | None = None
        self._settings, self._bundle, self._limits = settings, bundle, limits
        self._held: list[PushedFrame | Break] = []
        self._shape: tuple[int, ...] | None = None

    def push(self, frame: PushedFrame) -> list[FrameInField | Break]:
        result, pixels = frame
        if not self._settings.stills:
            self._check_shape(frame)
            if self.field is not None:
                return [FrameInField(result, self._view(pixels, self.field))]
        if not self._held and not is_lit(pixels):
            reason = "saturated" if pixels.min() > 0.9 * full_scale(pixels) else "dark"
            result.quality, result.reason = "noise", reason
            result.noise_score, result.motion_score = 1.0, 0.0
            return [Break(result)]
        if self._settings.stills:
            with naming(result.file) if result.file else nullcontext():
                self.field = self._find_field([pixels])
            return [FrameInField(result, self._view(pixels, self.field)), Break()]
        return self._hold(PushedFrame(result, pixels.copy()))

    def interrupt(self, gap: Break) -> list[FrameInField | Break]:
        return self._hold(gap) if self._held else [gap]

    def flush(self) -> list[FrameInField | Break]:
        held, self._held = self._held, []
        if not held:
            return []
        frames = [item.pixels for item in held if not isinstance(item, Break)]
        self.field = field = self._find_field(frames)
        return [
            item
            if isinstance(item, Break)
            else FrameInField(item.result, self._view(item.pixels, field))
            for item in held
        ]

    def views_of(self, images: Sequence[Array]) -> list[View | None]:
        """Any frames of the recording, in the field that they share; None for those not lit."""
        lit = {n: pixels for n, pixels in enumerate(images) if is_lit(pixels)}
        if not lit:
            return [None] * len(images)
        field = self._find_field(list(lit.values()))
        return [self._view(lit[n], field) if n in lit else None for n in range(len(images))]

    def _hold(self, item: PushedFrame | Break) -> list[FrameInField | Break]:
        self._held.append(item)
        return self.flush() if len(self._held) >= WINDOW else []

    def _check_shape(self, frame: PushedFrame) -> None:
        if self._shape not in (None, frame.pixels.shape):
            raise InputError(
                f"frame {frame.result.frame} has another size than those before it. "
                "If the images are unrelated, set `stills`."
            )
        self._shape = frame.pixels.shape

    def _find_field(self, frames: list[Array]) -> Field:
        if self._bundle is not None:
            return bundle_field(self._bundle)
        if not self._settings.reconstructed:
            check_reconstructed(mean_frame(frames))
        text = self._settings.field
        field = find_field(frames) if text is None else given_field(text, frames[0].shape)
        field.pitch = self._settings.pitch or field.pitch
        return field

    def _view(self, pixels: Array, field: Field) -> View:
        view = view_of(pixels, self._bundle or field, self._settings.pixel_size)
        view.recording_limits = self._limits
        return view
