"""The first half of the field stage: where the picture lies in each frame of a film."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from endosift._types import Array
from endosift.geometry.cores import check_reconstructed
from endosift.geometry.field import given_field
from endosift.geometry.finding import Outline, SeveralPicturesError, find_outline
from endosift.geometry.levels import full_scale, is_lit, mean_frame
from endosift.geometry.no_image import is_bars, is_card
from endosift.geometry.outline_watch import OutlineWatch, first_outline
from endosift.geometry.scale_bar import find_scale_bar
from endosift.pipeline.repeats import WINDOW
from endosift.pipeline.results import FrameResult
from endosift.pipeline.sampler import Sampler
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import Break, PushedFrame, Stage

NO_IMAGE = "no image"

_MOST_COLOUR = 0.04


class OutlinedFrame(NamedTuple):
    """A whole frame and its outline, which is one object for as long as it does not change."""

    result: FrameResult
    pixels: Array
    outline: Outline


def rejected(result: FrameResult, reason: str = NO_IMAGE) -> Break:
    """The break for a frame that is noise, and is never pictured."""
    result.quality, result.reason = "noise", reason
    result.noise_score, result.motion_score = 1.0, 0.0
    return Break(result)


def without_picture(pixels: Array) -> str | None:
    """Why a frame has no field to find, or None if it may have one."""
    return NO_IMAGE if is_bars(pixels) or is_card(pixels) else unlit(pixels)


def unlit(pixels: Array) -> str | None:
    """Whether a frame is all dark or all saturated; None if it is neither."""
    if is_lit(pixels):
        return None
    return "saturated" if pixels.min() > 0.9 * full_scale(pixels) else "dark"


def measured(outline: Outline, image: Array, settings: Settings) -> Outline:
    """An outline with the length of its scale bar, if the pixel size is to come from that."""
    if settings.scale_bar is None or settings.pixel_size is not None:
        return outline
    bar = find_scale_bar(image)
    return replace(outline, bar_length=bar.length if bar else None)


class OutlineStage(Stage[PushedFrame, OutlinedFrame]):
    """Finds the outline from 32 frames, checks it in each later one, and finds it again if it goes.

    In a recording that has a disc, a rectangle is something else, such as snow or the endoscope's
    picture, and its frames are `no image`.
    """

    def __init__(self, settings: Settings, sampler: Sampler | None = None) -> None:
        self._settings, self._sampler = settings, sampler
        self._held: list[PushedFrame | Break] = []
        self._outline: Outline | None = None
        self._watch: OutlineWatch | None = None
        self._disc: Outline | None = None
        self._disc_watch: OutlineWatch | None = None
        self._has_disc = False

    def push(self, frame: PushedFrame) -> list[OutlinedFrame | Break]:
        result, pixels = frame
        disc, watch = self._disc, self._disc_watch
        if watch is not None and watch is not self._watch and watch.is_back(pixels):
            ready = self.flush()
            self._outline = self._disc = disc
            self._watch = self._disc_watch = watch
            return [*ready, self._outlined(frame)]
        if not self._held and self._fits(pixels):
            return [self._outlined(frame)]
        self._watch = None
        reason = without_picture(pixels)
        if reason == NO_IMAGE or (reason and not self._held):
            return self.interrupt(rejected(result, reason))
        return self._hold(PushedFrame(result, pixels.copy()))

    def interrupt(self, gap: Break) -> list[OutlinedFrame | Break]:
        return self._hold(gap) if self._held else [gap]

    def flush(self) -> list[OutlinedFrame | Break]:
        ready: list[OutlinedFrame | Break] = []
        while self._held:
            ready += self._settle()
        return ready

    def _hold(self, item: PushedFrame | Break) -> list[OutlinedFrame | Break]:
        self._held.append(item)
        return self._settle() if len(self._held) >= WINDOW else []

    def _fits(self, pixels: Array) -> bool:
        if self._settings.field is not None:
            return self._outline is not None
        return self._watch is not None and self._watch.fits(pixels)

    def _outlined(self, frame: PushedFrame) -> OutlinedFrame | Break:
        outline = self._outline
        assert outline is not None
        is_found = self._settings.field is None
        if outline.disc is None and ((self._has_disc and is_found) or is_bars(frame.pixels)):
            return rejected(frame.result, without_picture(frame.pixels) or NO_IMAGE)
        return OutlinedFrame(*frame, outline)

    def _settle(self) -> list[OutlinedFrame | Break]:
        """Give the held frames that share the first one's outline, and take the others anew."""
        held, self._held = self._held, []
        places = [n for n, item in enumerate(held) if not isinstance(item, Break)]
        try:
            count = self._find([item for item in held if not isinstance(item, Break)])
        except SeveralPicturesError:
            if not self._has_disc:
                raise
            return [item if isinstance(item, Break) else rejected(item.result) for item in held]
        end = [*places, len(held)][count]
        ready = [item if isinstance(item, Break) else self._outlined(item) for item in held[:end]]
        return ready + self.feed(held[end:])

    def _find(self, pushed: list[PushedFrame]) -> int:
        """Take the outline of the first frames, and say how many they are."""
        frames = [frame.pixels for frame in pushed]
        image = mean_frame(frames)
        if self._outline is None and not self._settings.reconstructed:
            check_reconstructed(image)
        if self._settings.field is not None:
            given = Outline.of(given_field(self._settings.field, image.shape))
            self._outline = measured(given, image, self._settings)
            return len(frames)
        outline, count = first_outline(frames, image, partial(self._choose, pushed[0].result.frame))
        known = [each for each in (self._outline, self._disc) if each and each.is_like(outline)]
        image = image if count == len(frames) else mean_frame(frames[:count])
        self._outline = known[0] if known else measured(outline, image, self._settings)
        self._watch = OutlineWatch(outline, frames[count - 1])
        if outline.disc is None:
            self._has_disc = self._has_disc or self._disc_follows(frames[count:])
        else:
            self._disc, self._disc_watch = self._outline, self._watch
            self._has_disc |= outline.is_plain_disc
        return count

    def _choose(self, index: int, error: SeveralPicturesError) -> Outline:
        """Of several pictures, the one that is known already, or else the only grey one."""
        chosen = [each for each in error.outlines if self._disc and each.is_like(self._disc)]
        colour = None if chosen or self._sampler is None else self._sampler.colour(index)
        if colour is not None:
            chosen = [each for each in error.outlines if colour[each.mask].mean() < _MOST_COLOUR]
        if len(chosen) != 1:
            raise error
        return chosen[0]

    def _disc_follows(self, later: list[Array]) -> bool:
        return _share_a_disc(later[:: 1 + len(later) // 3]) or self._disc_in_samples

    @cached_property
    def _disc_in_samples(self) -> bool:
        return self._sampler is not None and _share_a_disc(self._sampler.frames(WINDOW))


def _share_a_disc(frames: Iterable[Array]) -> bool:
    """Whether two of the frames have the same disc, which a round cell would not give."""
    seen: list[Outline] = []
    for outline in (find_outline([pixels]) for pixels in frames):
        if outline.is_plain_disc:
            if any(outline.is_like(other) for other in seen):
                return True
            seen.append(outline)
    return False
