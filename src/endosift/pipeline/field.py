"""The field stage: from pushed pixels to frames within their field."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from endosift._types import Array
from endosift.errors import FieldError, InputError
from endosift.geometry.cores import check_reconstructed, shows_cores
from endosift.geometry.field import Field, disc_mask, given_field
from endosift.geometry.finding import find_outline
from endosift.geometry.levels import floored, is_lit, mean_frame
from endosift.geometry.view import Limits, View, bundle_field, view_of
from endosift.pipeline.outlines import OutlineStage, rejected, unlit
from endosift.pipeline.results import FrameResult
from endosift.pipeline.sampler import Sampler
from endosift.pipeline.screening import LOOKAHEAD, FilmScreening, ScreenedFrame, StillScreening
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import Break, FrameInField, PushedFrame, Stage

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle


class FieldStage(Stage[PushedFrame, FrameInField]):
    """Crops each frame to its tissue, and passes a break wherever the field changes.

    Frames without tissue become breaks, so nothing can picture them. A still has its own field, and
    a break after it. Raw frames have their bundle's.
    """

    def __init__(
        self,
        settings: Settings,
        bundle: Bundle | None = None,
        limits: Limits | None = None,
        sampler: Sampler | None = None,
    ) -> None:
        self.field: Field | None = None
        self.pixel_size = settings.pixel_size
        self._settings, self._bundle, self._limits = settings, bundle, limits
        self._outlines = OutlineStage(settings, sampler)
        self._film, self._stills = FilmScreening(settings), StillScreening(settings)
        self._shape: tuple[int, ...] | None = None

    def look_ahead(self) -> None:
        """Let frames wait for what later ones show. Their pixels must then stay as they are."""
        self._film.delay = self._stills.delay = LOOKAHEAD

    def push(self, frame: PushedFrame) -> list[FrameInField | Break]:
        return self.feed([frame])

    def feed(
        self, items: Iterable[PushedFrame | Break], *, last: bool = False
    ) -> list[FrameInField | Break]:
        items = [self._checked(item) for item in items]
        if self._bundle is not None:
            screened = [each for item in items for each in self._raw(item, self._bundle)]
        elif self._settings.stills:
            screened = self._stills.feed(items, last=last)
        else:
            screened = self._film.feed(self._outlines.feed(items, last=last), last=last)
        return [each for item in screened for each in self._cropped(item)]

    def views_of(self, images: Sequence[Array]) -> list[View | None]:
        """Any frames of the recording, in the outline that they share; None for those not lit."""
        lit = {n: pixels for n, pixels in enumerate(images) if is_lit(pixels)}
        if not lit:
            return [None] * len(images)
        field = self._shared_field(list(lit.values()))
        return [self._view(lit[n], field) if n in lit else None for n in range(len(images))]

    def _shared_field(self, frames: list[Array]) -> Field:
        if self._bundle is not None:
            return bundle_field(self._bundle)
        if not self._settings.reconstructed:
            check_reconstructed(mean_frame(frames))
        if self._settings.field is not None:
            return given_field(self._settings.field, frames[0].shape)
        return find_outline(frames).field()

    def _checked(self, item: PushedFrame | Break) -> PushedFrame | Break:
        if isinstance(item, Break) or self._settings.stills:
            return item
        if self._shape not in (None, item.pixels.shape):
            raise InputError(
                f"frame {item.result.frame} has another size than those before it. "
                "If the images are unrelated, set `stills`."
            )
        self._shape = item.pixels.shape
        return item

    def _raw(self, item: PushedFrame | Break, bundle: Bundle) -> list[ScreenedFrame | Break]:
        if isinstance(item, Break):
            return [item]
        if (self.field is None or self._settings.stills) and (reason := unlit(item.pixels)):
            return [rejected(item.result, reason)]
        self.field = bundle_field(bundle)
        return [ScreenedFrame(*item, self.field), *[Break()] * self._settings.stills]

    def _cropped(self, item: ScreenedFrame | Break) -> list[FrameInField | Break]:
        if isinstance(item, Break):
            return [item]
        is_new = self.field not in (None, item.field) and not self._settings.stills
        self.pixel_size = self._pixel_size_of(item)
        self.field = item.field
        return [*[Break()] * is_new, FrameInField(item.result, self._view(item.pixels, item.field))]

    def _pixel_size_of(self, frame: ScreenedFrame) -> float | None:
        field, settings = frame.field, self._settings
        if known := settings.pixel_size or field.pixel_size:
            return known
        if settings.scale_bar is None:
            return None
        if self.field is not None and self.pixel_size is not None and not settings.stills:
            return self.pixel_size * self.field.diameter / field.diameter
        place = frame.result.file or f"frame {frame.result.frame}"
        raise FieldError(
            f"{place} shows no scale bar with a label, or several that differ. "
            "Set `pixel_size` in place of `scale_bar`."
        )

    def _view(self, pixels: Array, field: Field) -> View:
        view = view_of(pixels, self._bundle or field, self.pixel_size)
        view.recording_limits = self._limits
        return view


def warm_up_search(frames: Array) -> None:
    """Compile and load all that finding and following a field in such frames needs."""
    height, width = frames.shape[1:]
    disc = disc_mask((height, width), width / 2, height / 2, 0.45 * min(height, width))
    shows_cores(floored(frames[0]))
    film = [PushedFrame(FrameResult(n), frames[n // 4 % len(frames)] * disc) for n in range(8)]
    FieldStage(Settings(reconstructed=True)).feed(film, last=True)
