"""Checking that a folder's images are a film, before anything temporal is read into them."""

from itertools import combinations

import numpy as np

from endosift.errors import InputError
from endosift.geometry.matching import SAME_SCENE, match_views
from endosift.geometry.view import View, checked_frame
from endosift.io.recording import Recording
from endosift.models.triage import builtin_triage
from endosift.models.triage_cues import SecondCues
from endosift.pipeline.field import FieldStage

_N_RUNS = 4
_RUN = 10
_FEW_MISSES = 0.1
_BY_CHANCE = 0.4
_N_SHUFFLES = 2000
_SIGNIFICANCE = 0.002


def check_sequence(recording: Recording, field_stage: FieldStage) -> None:
    """Raise if the images differ in size, or if they are in no order.

    In a film nearly every frame shows the same scene as the next. Where that fails, the folder is
    either a jerky film or stills of a few places, and only in a film do neighbours match better
    than other pairs.
    """
    views = _clear_views(recording, field_stage)
    starts = [index for index in views if index + 1 in views]
    n_matching = sum(match_views(views[index], views[index + 1]).same_scene for index in starts)
    if len(starts) < 2 or n_matching >= (1 - _FEW_MISSES) * len(starts):
        return
    if not _in_order(views, starts):
        raise InputError(
            f"its images do not follow one another as a film's do: {n_matching} of {len(starts)} "
            "sampled pairs of neighbours show the same scene. If they are unrelated, set `stills`."
        )


def _clear_views(recording: Recording, field_stage: FieldStage) -> dict[int, View]:
    """A few runs of images, by index, less those too noisy or streaked to match any other."""
    firsts = np.linspace(0, max(len(recording.files) - _RUN, 0), _N_RUNS).astype(int).tolist()
    length = min(_RUN, len(recording.files))
    indices = sorted({first + step for first in firsts for step in range(length)})
    images = [checked_frame(recording.frame(index).pixels) for index in indices]
    if len({image.shape for image in images}) > 1:
        raise InputError("its images differ in size. If they are unrelated, set `stills`.")
    model, cues = builtin_triage(), SecondCues()
    return {
        index: view
        for index, view in zip(indices, field_stage.views_of(images), strict=True)
        if view and cues.shows_tissue(view) and model.judge(view).quality == "informative"
    }


def _in_order(views: dict[int, View], starts: list[int]) -> bool:
    """Whether the pairs that begin at `starts` match better than those of a shuffled folder."""
    indices = sorted({*starts, *(index + 1 for index in starts)})
    strengths = np.zeros((len(indices),) * 2)
    for i, j in combinations(range(len(indices)), 2):
        strengths[i, j] = strengths[j, i] = match_views(
            views[indices[i]], views[indices[j]]
        ).strength
    # A handful of images can prove nothing, but need not be refused if all speak for a film.
    matched = strengths.max(axis=1) >= SAME_SCENE
    beside = np.abs(np.take(indices, strengths.argmax(axis=1)) - indices) == 1
    if matched.mean() >= 0.75 and beside[matched].all():
        return True
    orders = np.tile(np.arange(len(indices)), (_N_SHUFFLES + 1, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    firsts, likeness = (
        np.searchsorted(indices, starts),
        np.arctanh(strengths.clip(_BY_CHANCE, 0.999)),
    )
    totals = likeness[orders[:, firsts], orders[:, firsts + 1]].sum(axis=1)
    return bool(np.mean(totals[1:] >= totals[0] - 1e-9) <= _SIGNIFICANCE)
