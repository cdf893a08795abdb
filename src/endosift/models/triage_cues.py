"""The built-in triage features: a few cues with a physical meaning, for a linear classifier."""

from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.features.cues import Exposure, exposure, structure
from endosift.features.streaks import Streaks, streaks
from endosift.geometry.matching import Neighbour
from endosift.geometry.thumbnail import thumbnail
from endosift.geometry.view import View

_FEW_LEVELS = (14, 30)
_MOSTLY_CLIPPED = (0.55, 0.85)
_AMPLE_STEP = 0.6
_LEAST_STRUCTURE = 0.5
_STREAKED = 0.45
_PLAINLY_STREAKED = 0.6
_PLAINLY_MORE = 0.2
_N_OWN_CUES = 2


class Cues(NamedTuple):
    """What one frame shows of noise and motion."""

    exposure: Exposure
    structure: Array
    fine: Streaks
    coarse: Streaks


class CueDescriber:
    """Noise is a lack of structure; motion is streaks, and a failure to match either neighbour."""

    version = 1
    n_features = (3, 7)

    def noise_features(self, view: View) -> Array:
        return view.derived(_cues).structure

    def motion_features(
        self, view: View, before: Neighbour | None, after: Neighbour | None
    ) -> Array:
        """Two cues of the frame itself, then five that are 0 if no neighbour can vouch for it."""
        here = view.derived(_cues)
        own = [here.coarse.most, (here.coarse.mean + here.fine.mean) / 2]
        witnesses = _witnesses(here, before, after)
        if not witnesses:
            return np.array([*own, 0, 0, 0, 0, 0])
        strengths, their_streaks = zip(*witnesses, strict=True)
        misfit, rise = 1 - max(strengths), here.coarse.most - min(their_streaks)
        # Fine or grainy detail matches less well, both by chance and when it should.
        fineness = here.coarse.power**0.5
        return np.array([*own, 1, len(witnesses) == 1, misfit, rise, fineness])

    def noise_reason(self, view: View) -> str:
        light = view.derived(_cues).exposure
        if light.brightness > 0.75 or (light.clipped > 0.3 and light.brightness > 0.5):
            return "saturated"
        return "dark" if light.n_levels < _FEW_LEVELS[1] else "grain"

    def motion_reason(self, view: View, before: Neighbour | None, after: Neighbour | None) -> str:
        here = view.derived(_cues)
        streaked = max(here.coarse.most, here.fine.most) >= _STREAKED
        return "streak" if streaked or not _witnesses(here, before, after) else "jump"


def without_neighbours(motion_features: Array) -> Array:
    """Rows of motion features as they would be if their frames were stills."""
    return motion_features * (np.arange(motion_features.shape[1]) < _N_OWN_CUES)


def _cues(view: View) -> Cues:
    small, light = thumbnail(view), exposure(view)
    return Cues(
        light,
        # Stretching a black or white frame turns codec blocks into structure.
        np.minimum(structure(small), _AMPLE_STEP) * _well_exposed(light),
        streaks(small.fine, small.grid),
        streaks(small.coarse, small.grid),
    )


def _witnesses(here: Cues, *neighbours: Neighbour | None) -> list[tuple[float, float]]:
    """The match with, and the streaks of, each neighbour that says something about this frame."""
    others = [(each.match, each.view.derived(_cues)) for each in neighbours if each is not None]
    # That a frame does not match noise says nothing about it.
    found = [
        (match.strength, theirs.coarse.most)
        for match, theirs in others
        if min(here.structure.sum(), theirs.structure.sum()) > _LEAST_STRUCTURE
    ]
    # Where every neighbour is plainly the deformed one, the mismatch is theirs.
    limit = max(_PLAINLY_STREAKED, here.coarse.most + _PLAINLY_MORE)
    return found if any(theirs < limit for _, theirs in found) else []


def _well_exposed(light: Exposure) -> float:
    """1 for a usable range, falling to 0 for a frame that is black, flat or mostly white."""
    return _ramp(light.n_levels, *_FEW_LEVELS) * (1 - _ramp(light.clipped, *_MOSTLY_CLIPPED))


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)
