"""The second half of the field stage: taking out text, cards and frozen pictures."""

from collections import deque
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from endosift._types import Array
from endosift.errors import naming
from endosift.geometry.cores import check_reconstructed
from endosift.geometry.field import Box, Field, given_field
from endosift.geometry.finding import Outline, find_outline
from endosift.geometry.levels import floored
from endosift.geometry.no_image import FreezeWatch, is_card
from endosift.geometry.text import find_text, shared_text, without
from endosift.geometry.text_watch import BLOCK, TextWatch
from endosift.pipeline.outlines import OutlinedFrame, measured, rejected, without_picture
from endosift.pipeline.results import FrameResult
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import Break, PushedFrame, Stage

LOOKAHEAD = 3 * BLOCK
"""The stored frames of a file that wait, so that text is blanked from its very first frame."""

_LEAST_LEFT = 0.25


class ScreenedFrame(NamedTuple):
    """A whole frame, and the part of it that may be judged and shown."""

    result: FrameResult
    pixels: Array
    field: Field


def field_within(outline: Outline, text: Collection[Box], settings: Settings) -> Field | None:
    """The field that is left around text, or None if too little is."""
    if text and _is_mostly_text(outline, text):
        return None
    if settings.field is None:
        field = outline.field(text)
    else:
        given = given_field(settings.field, outline.mask.shape)
        field = given.restricted(without(outline.mask, text)[given.box])
        field.size, field.text = given.size, sorted(text)
    field.pitch = settings.pitch or field.pitch
    if settings.scale_bar and outline.bar_length:
        field.pixel_size = settings.scale_bar / outline.bar_length
    return field


def _is_mostly_text(outline: Outline, text: Collection[Box]) -> bool:
    left = without(outline.mask, text)
    top, bottom, first, last = Box.around(left)
    is_narrow = min(bottom - top, last - first) < Field.SMALLEST_SIDE
    return bool(is_narrow or left.sum() < _LEAST_LEFT * outline.mask.sum())


class _Segment:
    """A stretch of a film with one outline."""

    def __init__(self, outline: Outline, settings: Settings) -> None:
        self.outline, self._settings = outline, settings
        self.text = TextWatch(outline.mask)
        self._freeze = FreezeWatch(outline.mask, outline.disc is not None)
        self._field_without = lru_cache(4)(partial(field_within, outline, settings=settings))

    def push(self, pixels: Array) -> int:
        """Take the next frame. Returns how many of the last frames are known to show no tissue."""
        count, lines = self._freeze.push(pixels), self.text.lines
        if self.text.push(pixels, search=not count) and is_card(pixels, self.outline.mask):
            count = 1
        if count:
            self.text.take_back(count)
        if self.text.lines != lines:
            self._freeze.watch_only(without(self.outline.mask, self.text.lines))
        return count

    def field(self, lines: frozenset[Box]) -> Field | None:
        """Without the text that was known when a frame came, and what has been found since."""
        text = lines | self.text.lines if self._settings.blanks_text else frozenset()
        return self._field_without(text)


@dataclass(slots=True)
class _Waiting:
    frame: OutlinedFrame
    segment: _Segment
    lines: frozenset[Box]
    has_tissue: bool = True


class FilmScreening(Stage[OutlinedFrame, ScreenedFrame]):
    """Screens a film. What is found holds for every frame that still waits.

    Frames wait until the end of the call that brought them, and for `delay` more frames.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting: deque[_Waiting | Break] = deque()
        self._segment: _Segment | None = None

    def push(self, frame: OutlinedFrame) -> list[ScreenedFrame | Break]:
        if self._segment is None or self._segment.outline is not frame.outline:
            self._finish_segment()
            self._segment = _Segment(frame.outline, self._settings)
        count = self._segment.push(frame.pixels)
        self._waiting.append(_Waiting(frame, self._segment, self._segment.text.lines))
        if count:
            for item in [item for item in self._waiting if isinstance(item, _Waiting)][-count:]:
                item.has_tissue = False
        return []

    def interrupt(self, gap: Break) -> list[ScreenedFrame | Break]:
        self._waiting.append(gap)
        return []

    def flush(self) -> list[ScreenedFrame | Break]:
        self._finish_segment()
        return self._release(0)

    def feed(
        self, items: Iterable[OutlinedFrame | Break], *, last: bool = False
    ) -> list[ScreenedFrame | Break]:
        return super().feed(items, last=last) + self._release(self.delay)

    def _finish_segment(self) -> None:
        if self._segment is not None:
            self._segment.text.search_block()

    def _release(self, keep: int) -> list[ScreenedFrame | Break]:
        ready: list[ScreenedFrame | Break] = []
        while len(self._waiting) > keep:
            item = self._waiting.popleft()
            if isinstance(item, Break):
                ready.append(item)
            elif item.has_tissue and (field := item.segment.field(item.lines)):
                ready.append(ScreenedFrame(*item.frame[:2], field))
            else:
                ready.append(rejected(item.frame.result))
        return ready


def _naming(result: FrameResult) -> AbstractContextManager[None]:
    return naming(result.file) if result.file else nullcontext()


class StillScreening(Stage[PushedFrame, ScreenedFrame]):
    """Screens stills, each followed by a break. Up to `delay` of one size share their text."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting: list[OutlinedFrame | Break] = []
        self._shape: tuple[int, ...] = ()

    def push(self, frame: PushedFrame) -> list[ScreenedFrame | Break]:
        result, pixels = frame
        ready = self.flush() if pixels.shape != self._shape else []
        self._shape = pixels.shape
        if reason := without_picture(pixels):
            return ready + self.interrupt(rejected(result, reason))
        with _naming(result):
            return ready + self._hold(OutlinedFrame(result, pixels, self._outline(pixels)))

    def interrupt(self, gap: Break) -> list[ScreenedFrame | Break]:
        return self._hold(gap)

    def flush(self) -> list[ScreenedFrame | Break]:
        waiting, self._waiting = self._waiting, []
        stills = [item for item in waiting if not isinstance(item, Break)]
        texts = iter(self._texts(stills))
        ready: list[ScreenedFrame | Break] = []
        for item in waiting:
            ready += [item] if isinstance(item, Break) else self._screened(item, next(texts))
        return ready

    def _hold(self, item: OutlinedFrame | Break) -> list[ScreenedFrame | Break]:
        self._waiting.append(item)
        return self.flush() if len(self._waiting) > self.delay else []

    def _outline(self, pixels: Array) -> Outline:
        image = floored(pixels)
        # Raw frames do not come alone, and the check costs as much as the field.
        is_first = all(isinstance(item, Break) for item in self._waiting)
        if is_first and not self._settings.reconstructed:
            check_reconstructed(image)
        if self._settings.field is not None:
            outline = Outline.of(given_field(self._settings.field, pixels.shape))
        else:
            outline = find_outline([pixels], image)
        return measured(outline, pixels, self._settings)

    def _texts(self, stills: list[OutlinedFrame]) -> list[list[Box]]:
        if not self._settings.blanks_text:
            return [[] for _ in stills]
        pictures = [(still.pixels, still.outline.mask) for still in stills]
        return shared_text(pictures, [find_text(*picture) for picture in pictures])

    def _screened(self, still: OutlinedFrame, text: list[Box]) -> list[ScreenedFrame | Break]:
        with _naming(still.result):
            field = field_within(still.outline, text, self._settings)
        if field is None:
            return [rejected(still.result)]
        return [ScreenedFrame(still.result, still.pixels, field), Break()]
