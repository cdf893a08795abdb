"""Placing all frames at once: scan distortion is undone, and loops are closed.

Points are complex numbers, x + iy, and lengths are in diameters of the field.

References
----------
Vercauteren et al., Medical Image Analysis, 2006.
"""

import cmath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from endosift.geometry.registration import Affine
from endosift.geometry.tracking import AMPLE_EVIDENCE, LEAST_EVIDENCE, Overlap, is_unique
from endosift.mosaics.adjusting import Adjustment, FrameMap, Link, TrackedFrame
from endosift.mosaics.store import FrameStore

_NEAR = 0.6
_STRIDES = (0.12, 0.3)
_LOOP_SPACING = 0.15
_MOST_DRIFT = 0.3
_MOST_VISITS = 150
_MOST_ROUNDS = 4
_SHARE_OF_TURN = 0.3  # One link's rotation is too rough to steer by alone.
_EXPECTED_EVIDENCE = 0.36  # Less will do where the overlap is already known, and only refined.
_AROUND = [complex(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]


def place_frames(
    store: FrameStore, frames: Sequence[TrackedFrame], on_frame: Callable[[], None]
) -> tuple[list[FrameMap], list[Link]]:
    """Each stored frame's map to its mosaic, and the links between frames that decided them."""
    adjustment, mosaics = Adjustment(frames), [frame.mosaic for frame in frames]
    links = list(_Linker(store, mosaics, adjustment.maps).chain(on_frame))
    adjustment.fit(links)
    adjustment.doubt_slight_twists()
    adjustment.fit(links)
    linker = _Linker(store, mosaics, adjustment.maps)
    links += linker.strides(on_frame)
    loops = list(linker.loops())
    # Closed loops straighten the path and pin down the distortion, and so may bring more in reach.
    for _ in range(_MOST_ROUNDS):
        adjustment.fit(links + loops)
        more = list(_Linker(store, mosaics, adjustment.maps).loops()) if loops else []
        if len(more) <= 1.02 * len(loops) + 1:
            break
        loops = more
    return adjustment.maps, [link for link in links + loops if link.overlap.evidence]


class _Linker:
    """Registers pairs of stored frames that overlap, if the maps so far are about right."""

    def __init__(self, store: FrameStore, mosaics: Sequence[int], maps: Sequence[FrameMap]) -> None:
        self._store, self._mosaics, self._maps = store, mosaics, [each.linear for each in maps]
        self._places = np.array([each.shift for each in self._maps])
        self._travelled = np.cumsum(np.abs(np.diff(self._places, prepend=0)))

    def chain(self, on_frame: Callable[[], None]) -> Iterator[Link]:
        """Link each frame to the one stored before it; weakly, by their poses, if need be."""
        for later in range(1, len(self._maps)):
            on_frame()
            if self._mosaics[later] == self._mosaics[later - 1]:
                assumed = Overlap(self._guess(later, later - 1), 0, 0, 0j, 0.2 + 0.2j)
                link = self._link(later, later - 1, _STRIDES[0], _EXPECTED_EVIDENCE)
                yield link or Link(later, later - 1, assumed, 0.01)

    def strides(self, on_frame: Callable[[], None]) -> Iterator[Link]:
        """Link each frame to some a few steps back."""
        for later, mosaic in enumerate(self._mosaics):
            on_frame()
            back = np.searchsorted(self._travelled, self._travelled[later] - np.array(_STRIDES))
            for earlier in set(np.minimum(back, later - 2).tolist()):
                if earlier >= 0 and self._mosaics[earlier] == mosaic:
                    yield from filter(None, [self._link(later, earlier, 0, _EXPECTED_EVIDENCE)])

    def loops(self) -> Iterator[Link]:
        """Link a frame to an earlier visit now and then.

        Each such link shows how far the path has drifted. The frames after it are moved back by
        that much, so that the next link is found however long the path. This changes the maps.
        """
        for _, frames in groupby(range(len(self._maps)), self._mosaics.__getitem__):
            visits: defaultdict[complex, list[int]] = defaultdict(list)
            correction, looked = Affine(), -np.inf
            for later in frames:
                self._maps[later] = correction.after(self._maps[later])
                self._places[later] = self._maps[later].shift
                square = complex(np.round(self._places[later] / _NEAR))
                if self._travelled[later] - looked >= _LOOP_SPACING:
                    looked = self._travelled[later]
                    if link := self._loop(
                        later, [n for step in _AROUND for n in visits[square + step]]
                    ):
                        correction = self._drift(link).after(correction)
                        yield link
                if len(visits[square]) < _MOST_VISITS:
                    visits[square].append(later)

    def _drift(self, link: Link) -> Affine:
        """The shift, and some of the turn, that put a link's later frame where the link does."""
        own, wanted = self._maps[link.first], self._maps[link.second].after(link.overlap.map)
        turn = cmath.rect(1, _SHARE_OF_TURN * cmath.phase(wanted.turn / own.turn))
        return Affine(wanted.shift - turn * own.shift, turn)

    def _loop(self, later: int, nearby: list[int]) -> Link | None:
        """A link to the nearest of these frames that the probe had left in between."""
        distances = np.abs(self._places[nearby] - self._places[later])
        has_left = self._travelled[later] - self._travelled[nearby] > 2 * distances + _STRIDES[-1]
        if not has_left.any():
            return None
        earlier = nearby[np.where(has_left, distances, np.inf).argmin()]
        if (link := self._link(later, earlier, _MOST_DRIFT, LEAST_EVIDENCE)) is None:
            return None
        repetition = self._store.registrar.repetition(self._store.detail(later))
        return link if is_unique(link.overlap, repetition) else None

    def _link(self, later: int, earlier: int, reach: float, needed: float) -> Link | None:
        """Refine the guess; failing that, search for a match within `reach` of it."""
        guess, registrar = self._guess(later, earlier), self._store.registrar
        if abs(guess.shift) > _NEAR:
            return None
        first, second = self._store.detail(later), self._store.detail(earlier)
        overlap = registrar.refine(first, second, guess)
        if reach and overlap.evidence < AMPLE_EVIDENCE:
            found = registrar.search(first, second, guess.turn / abs(guess.turn))
            if abs(found.map.shift - guess.shift) < reach and found.evidence > overlap.evidence:
                overlap = found
        if overlap.evidence < needed:
            return None
        # The probe's own pattern pulls a small shift towards none.
        trust = min(0.15 + abs(overlap.map.shift) / _STRIDES[0], 1)
        return Link(later, earlier, overlap, trust * min(overlap.evidence / 1.5, 1) ** 2)

    def _guess(self, later: int, earlier: int) -> Affine:
        return self._maps[earlier].inverse().after(self._maps[later])
