"""The built-in triage features: a few cues with a physical meaning, for a linear classifier."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.features.blur import Octaves, bubble_edge, finest_detail, octaves
from endosift.features.cues import Exposure, exposure, structure
from endosift.features.strands import moving_score, resting_score, strand_score
from endosift.features.streaks import Streaks, skewness, streaks
from endosift.geometry.matching import Neighbour
from endosift.geometry.thumbnail import thumbnail
from endosift.geometry.view import View
from endosift.models.triage_describer import TriageDescriber

_AMPLE_STEP = 0.6
_CLEAR_STEP = 0.33
_LEAST_STRUCTURE = 0.5
_AMPLE_STRUCTURE = 0.8
_STREAKED = 0.45
_PLAINLY_STREAKED = 0.6
_PLAINLY_MORE = 0.2
_ORIENTED = 0.25
_PARTLY_CLIPPED = 0.3
_PLAINLY_STEEP = 1.6
_MOSTLY_GRAIN = -0.2
_WALL_DISCOUNT = 0.2
_GRAIN_DISCOUNT = 0.4
_FAR_CLEARER = 4.0

# Each pair gives the values at which a sign counts for nothing, and in full.
_FEW_LEVELS = (14, 30)
_MOSTLY_CLIPPED = (0.55, 0.85)
_LOST_DETAIL = (0.105, 0.078)
_STEEP = (1.15, 1.5)
_SLOPING = (0.85, 1.05)
_CELL_SIZED = (-0.35, -0.22)
_FINE_OCTAVE_ALONE = (-0.24, -0.3)
_NOTHING_BUT_GRAIN = (-0.31, -0.37)
_BUBBLE_EDGE = (0.2, 0.32)
_SMALL_CELLS = (-0.1, 0.2)
_MOVING_MATCH = (0.4, 0.6)
_STRANDS = (2.0, 4.0)
_SHARED_STRANDS = (2.45, 4.45)
_GRAINY = (0.05, -0.25)
_BRIGHT_WALLS = (0.0, 0.25)


class _FirstSigns(NamedTuple):
    """What both versions measure in a frame."""

    exposure: Exposure
    structure: Array
    fine: Streaks
    coarse: Streaks


class _SecondSigns(NamedTuple):
    """What version 2 adds.

    Attributes
    ----------
    blur
        From 0 to 1, for defocus or a bubble.
    structure
        That of version 1, scaled down to 0 by blur.
    above_grain
        The log ratio of the middle octave of detail to the fine one: about -0.5 for grain.
    in_doubt
        Whether the frame might be mistaken for noise, and so is worth a closer look.
    walls
        From 0 to 1, for fine detail that is thin bright lines.
    """

    blur: float
    structure: Array
    above_grain: float
    in_doubt: bool
    walls: float


class FirstCues:
    """Noise is a lack of structure; motion is streaks, and a failure to match either neighbour."""

    version = 1
    n_features = (3, 7)
    n_own_cues = 2

    def noise_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array:
        return view.derived(_first_signs).structure

    def motion_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array:
        """Cues of the frame itself, then those that are 0 if no neighbour can vouch for it."""
        features = np.zeros(self.n_features[1])
        features[: self.n_own_cues] = self._own_cues(view)
        if witnesses := self._witnesses(view, before, after):
            features[self.n_own_cues :] = self._witnessed_cues(view, witnesses)
        return features

    def noise_reason(self, view: View) -> str:
        light = view.derived(_first_signs).exposure
        if light.brightness > 0.75 or (light.clipped > _PARTLY_CLIPPED and light.brightness > 0.5):
            return "saturated"
        return "dark" if light.n_levels < _FEW_LEVELS[1] else "grain"

    def motion_reason(self, view: View, before: Neighbour | None, after: Neighbour | None) -> str:
        here = view.derived(_first_signs)
        streaked = max(here.coarse.most, here.fine.most) >= _STREAKED
        return "streak" if streaked or not self._witnesses(view, before, after) else "jump"

    def _own_cues(self, view: View) -> list[float]:
        here = view.derived(_first_signs)
        return [here.coarse.most, (here.coarse.mean + here.fine.mean) / 2]

    def _witnessed_cues(self, view: View, witnesses: list[Neighbour]) -> list[float]:
        here = view.derived(_first_signs).coarse
        misfit = 1 - max(each.match.strength for each in witnesses)
        rise = here.most - min(_most_streaked(each.view) for each in witnesses)
        # Fine or grainy detail matches less well, both by chance and when it should.
        return [1, len(witnesses) == 1, misfit, rise, here.power**0.5]

    def _witnesses(self, view: View, *neighbours: Neighbour | None) -> list[Neighbour]:
        """The neighbours that say something about this frame, which noise does not."""
        found = [each for each in neighbours if each and self.shows_tissue(each.view)]
        # Where every neighbour is plainly the deformed one, the mismatch is theirs.
        limit = max(_PLAINLY_STREAKED, _most_streaked(view) + _PLAINLY_MORE)
        any_clean = any(_most_streaked(each.view) < limit for each in found)
        return found if any_clean and self._can_be_compared(view) else []

    def shows_tissue(self, view: View) -> bool:
        """Whether a frame is clear enough that failing to match it means something."""
        return sum(view.derived(_first_signs).structure.tolist()) > _LEAST_STRUCTURE

    def _can_be_compared(self, view: View) -> bool:
        return self.shows_tissue(view)


class SecondCues(FirstCues):
    """The first cues, with signs of blur, of tissue under grain, and of elongated cells."""

    version = 2
    n_features = (3, 7)
    n_own_cues = 1

    def noise_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array:
        """The frame's structure. Tissue that is found under grain counts as clear structure."""
        signs = view.derived(_second_signs)
        if not signs.in_doubt:
            return signs.structure
        found = _tissue_under_grain(view, before, after)
        return np.asarray(np.maximum(signs.structure, _CLEAR_STEP * found))

    def noise_reason(self, view: View) -> str:
        is_white = view.derived(_first_signs).exposure.brightness > 0.95
        is_blurred = view.derived(_second_signs).blur > 0.25
        return "blur" if is_blurred and not is_white else super().noise_reason(view)

    def _own_cues(self, view: View) -> list[float]:
        # Elongated cells line up as streaks do, but they keep their thin bright walls.
        discount = _WALL_DISCOUNT * view.derived(_second_signs).walls
        return [sum(super()._own_cues(view)) * (1 - discount)]

    def _witnessed_cues(self, view: View, witnesses: list[Neighbour]) -> list[float]:
        witnessed, alone, misfit, *others = super()._witnessed_cues(view, witnesses)
        # Grain differs from frame to frame, and so accounts for part of a misfit.
        misfit *= 1 - _GRAIN_DISCOUNT * _ramp(view.derived(_second_signs).above_grain, *_GRAINY)
        # Streaks come again, since they count for less where a neighbour can vouch for the frame.
        return [witnessed, alone, misfit, *others, *self._own_cues(view)]

    def shows_tissue(self, view: View) -> bool:
        signs = view.derived(_second_signs)
        if (growth := sum(signs.structure.tolist())) > _LEAST_STRUCTURE:
            # Under heavy grain even clean frames match poorly.
            return signs.above_grain > _MOSTLY_GRAIN or growth > _AMPLE_STRUCTURE
        return signs.in_doubt and signs.above_grain > 0

    def _can_be_compared(self, view: View) -> bool:
        # Tissue that motion has squeezed is as fine as grain, but it runs one way.
        return self.shows_tissue(view) or view.derived(_first_signs).fine.most > _ORIENTED


CUE_DESCRIBERS: dict[int, TriageDescriber] = {1: FirstCues(), 2: SecondCues()}
"""By version. Stored models depend on every value that each gives."""


def without_neighbours(motion_features: Array) -> Array:
    """Rows of the newest motion features as they would be if their frames were stills."""
    return motion_features * (np.arange(motion_features.shape[1]) < SecondCues.n_own_cues)


def _first_signs(view: View) -> _FirstSigns:
    small, light = thumbnail(view), exposure(view)
    return _FirstSigns(
        light,
        # Stretching a black or white frame turns codec blocks into structure.
        np.minimum(structure(small), _AMPLE_STEP) * _well_exposed(light),
        streaks(small.fine, small.grid),
        streaks(small.coarse, small.grid),
    )


def _second_signs(view: View) -> _SecondSigns:
    small, first = thumbnail(view), view.derived(_first_signs)
    detail, growth = octaves(small), sum(first.structure.tolist())
    exposed = _well_exposed(first.exposure)
    bubble = _ramp(bubble_edge(small), *_BUBBLE_EDGE) if exposed else 0.0
    # Clipping removes detail as defocus does, and skews grain as strands do.
    unclipped = exposed > 0.9 and first.exposure.clipped < _PARTLY_CLIPPED
    defocus = _defocus(view, detail) if unclipped and growth > _LEAST_STRUCTURE else 0.0
    blur = max(bubble, defocus)
    # Faint strands on an uneven ground can pass for defocus, unless the ground is far stronger.
    is_plain = bubble or (defocus and detail.broad > _PLAINLY_STEEP * detail.middle)
    return _SecondSigns(
        blur,
        first.structure * (1 - blur),
        math.log(detail.middle / detail.fine),
        in_doubt=unclipped and not is_plain and growth * (1 - blur) < _AMPLE_STRUCTURE,
        walls=_ramp(skewness(small), *_BRIGHT_WALLS),
    )


def _defocus(view: View, detail: Octaves) -> float:
    """1 where broad shapes remain, but nothing finer except grain."""
    lost = _ramp(detail.middle_detail, *_LOST_DETAIL)
    steepness = detail.broad / detail.middle
    steep = _ramp(steepness, *_STEEP)
    above_grain = math.log(detail.middle / detail.fine)
    if not lost or above_grain > _MOSTLY_GRAIN or steepness > _PLAINLY_STEEP:
        return lost * steep
    # Very small cells would pass for grain, but they hold less of the finest detail.
    coarseness = math.log(detail.fine / finest_detail(thumbnail(view)))
    cells = _ramp(coarseness, *_CELL_SIZED) * _ramp(above_grain, *_FINE_OCTAVE_ALONE)
    only_grain = _ramp(above_grain - coarseness / 4, *_NOTHING_BUT_GRAIN)
    return lost * max(steep, only_grain * _ramp(steepness, *_SLOPING)) * (1 - cells)


def _tissue_under_grain(view: View, *neighbours: Neighbour | None) -> float:
    """The best sign of tissue in a frame that looks like grain, from 0 to 1."""
    best = 0.0
    for sign in _signs_of_tissue(view, [each for each in neighbours if each]):
        if (best := max(best, sign)) == 1:
            break
    return best


def _signs_of_tissue(view: View, neighbours: list[Neighbour]) -> Iterator[float]:
    """One by one, with the dearest last."""
    signs = view.derived(_second_signs)
    yield _ramp(signs.above_grain, *_SMALL_CELLS)
    # The probe's own pattern matches at no shift, and blurred shapes match at any.
    moved = [each.match for each in neighbours if any(each.match.shift)]
    yield from (_ramp(match.strength, *_MOVING_MATCH) * (1 - signs.blur) for match in moved)
    own = strand_score(view)
    yield _ramp(own, *_STRANDS)
    others = [each.view for each in neighbours if each.view.derived(_second_signs).in_doubt]
    # A neighbour whose strands are far clearer shows something else, and matches only by chance.
    others = [each for each in others if strand_score(each) < max(own, 0) + _FAR_CLEARER]
    for score in (moving_score, resting_score):
        together = sum(score(view, each) for each in others) / math.sqrt(len(others) or 1)
        yield _ramp(together + own / 2, *_SHARED_STRANDS)


def _most_streaked(view: View) -> float:
    return view.derived(_first_signs).coarse.most


def _well_exposed(light: Exposure) -> float:
    """1 for a usable range, falling to 0 for a frame that is black, flat or mostly white."""
    return _ramp(light.n_levels, *_FEW_LEVELS) * (1 - _ramp(light.clipped, *_MOSTLY_CLIPPED))


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)
