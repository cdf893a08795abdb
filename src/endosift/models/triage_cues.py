"""The built-in triage features: a few cues with a physical meaning, for a linear classifier."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.features.cues import Exposure, exposure, structure
from endosift.features.matching import Match, Matcher
from endosift.features.streaks import Streaks, streaks
from endosift.features.thumbnail import Window, thumbnail
from endosift.geometry.view import View

_FEW_LEVELS = (14, 30)
_MOSTLY_CLIPPED = (0.55, 0.85)
_AMPLE_STEP = 0.6
_LEAST_STRUCTURE = 0.5
_SAME_SCENE = 0.55
_STREAKED = 0.45
_PLAINLY_STREAKED = 0.6
_PLAINLY_MORE = 0.2
_N_OWN_CUES = 2


class Description(NamedTuple):
    """The cues of one frame, and what it takes to match it with another."""

    exposure: Exposure
    structure: Array
    fine: Streaks
    coarse: Streaks
    pattern: tuple[Array, Array]
    window: Window


class Link(NamedTuple):
    """Two neighbouring frames.

    Attributes
    ----------
    match
        How well they agree once aligned.
    streaks
        The most streaked band of the earlier and of the later frame.
    telling
        Whether both show structure. That a frame does not match noise says nothing about it.
    """

    match: Match
    streaks: tuple[float, float]
    telling: bool

    @property
    def same_scene(self) -> bool:
        """Whether the two frames overlap, as neighbours in a recording do."""
        return self.match.strength >= _SAME_SCENE


class CueDescriber:
    """Noise is a lack of structure; motion is streaks, and a failure to match either neighbour."""

    def describe(self, view: View) -> Description:
        small, light = thumbnail(view), exposure(view)
        fine, coarse = small.window.details(small.image)
        return Description(
            light,
            # Stretching a black or white frame turns codec blocks into structure.
            np.minimum(structure(small), _AMPLE_STEP) * _well_exposed(light),
            streaks(fine, small.window),
            streaks(coarse, small.window),
            (coarse, _matcher(small.window).spectrum(coarse)),
            small.window,
        )

    def compare(self, earlier: Description, later: Description) -> Link:
        return Link(
            _matcher(later.window).match(earlier.pattern, later.pattern),
            (earlier.coarse.most, later.coarse.most),
            bool(min(earlier.structure.sum(), later.structure.sum()) > _LEAST_STRUCTURE),
        )

    def noise_features(self, here: Description) -> Array:
        return here.structure

    def motion_features(self, here: Description, before: Link | None, after: Link | None) -> Array:
        """Two cues of the frame itself, then five that are 0 if no neighbour can vouch for it."""
        own = [here.coarse.most, (here.coarse.mean + here.fine.mean) / 2]
        witnesses = _witnesses(here, before, after)
        if not witnesses:
            return np.array([*own, 0, 0, 0, 0, 0])
        strengths, their_streaks = zip(*witnesses, strict=True)
        misfit, rise = 1 - max(strengths), here.coarse.most - min(their_streaks)
        # Fine or grainy detail matches less well, both by chance and when it should.
        fineness = here.coarse.power**0.5
        return np.array([*own, 1, len(witnesses) == 1, misfit, rise, fineness])

    def noise_reason(self, here: Description) -> str:
        light = here.exposure
        if light.brightness > 0.75 or (light.clipped > 0.3 and light.brightness > 0.5):
            return "saturated"
        return "dark" if light.n_levels < _FEW_LEVELS[1] else "grain"

    def motion_reason(self, here: Description, before: Link | None, after: Link | None) -> str:
        streaked = max(here.coarse.most, here.fine.most) >= _STREAKED
        return "streak" if streaked or not _witnesses(here, before, after) else "jump"


def without_neighbours(motion_features: Array) -> Array:
    """Rows of motion features as they would be if their frames were stills."""
    return motion_features * (np.arange(motion_features.shape[1]) < _N_OWN_CUES)


def _witnesses(
    here: Description, before: Link | None, after: Link | None
) -> list[tuple[float, float]]:
    """The match with, and the streaks of, each neighbour that says something about this frame."""
    found = [
        (link.match.strength, link.streaks[side])
        for side, link in enumerate((before, after))
        if link is not None and link.telling
    ]
    # Where every neighbour is plainly the deformed one, the mismatch is theirs.
    limit = max(_PLAINLY_STREAKED, here.coarse.most + _PLAINLY_MORE)
    return found if any(theirs < limit for _, theirs in found) else []


def _well_exposed(light: Exposure) -> float:
    """1 for a usable range, falling to 0 for a frame that is black, flat or mostly white."""
    return _ramp(light.n_levels, *_FEW_LEVELS) * (1 - _ramp(light.clipped, *_MOSTLY_CLIPPED))


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


@lru_cache(maxsize=8)
def _matcher(window: Window) -> Matcher:
    return Matcher(window.coarse_mask)
