"""Checking that a folder's images are a film, before anything temporal is read into them."""

from endosift.errors import InputError
from endosift.geometry.matching import match_views
from endosift.geometry.view import View, checked_frame
from endosift.io.recording import Recording
from endosift.models.triage import builtin_triage
from endosift.pipeline.field import FieldStage

_N_PAIRS = 24
_N_ROUNDS = 4


def check_sequence(recording: Recording, field_stage: FieldStage) -> None:
    """Raise if the images differ in size, or if neighbours seldom show the same scene.

    Pairs of neighbours are sampled in rounds, and a plain film needs only the first.
    """
    n_pairs = len(recording.files) - 1
    stride = 1 + n_pairs // _N_PAIRS
    count = near = far = 0
    for first in sorted({stride * n // _N_ROUNDS for n in range(_N_ROUNDS)}):
        pairs = _lit_pairs(recording, field_stage, range(first, n_pairs, stride))
        distant = [(pair[0], pairs[n - len(pairs) // 2][1]) for n, pair in enumerate(pairs)]
        count, near, far = count + len(pairs), near + _n_matching(pairs), far + _n_matching(distant)
        if near >= 0.75 * count:
            return
    # Shuffled frames of a probe that hardly moved match often, but no more as neighbours.
    shuffled = count >= 8 and near < far + 0.2 * count
    if shuffled or (count >= 2 and near < 0.35 * count):
        raise InputError(
            f"only {near} of {count} sampled pairs of neighbouring images show the same scene. "
            "If they are unrelated, set `stills`."
        )


def _lit_pairs(
    recording: Recording, field_stage: FieldStage, starts: range
) -> list[tuple[View, View]]:
    """Each of these images with the next, unless either is noise."""
    frames = [recording.frame(start + offset) for start in starts for offset in (0, 1)]
    if len({frame.pixels.shape for frame in frames}) > 1:
        raise InputError("its images differ in size. If they are unrelated, set `stills`.")
    model, views = builtin_triage(), field_stage.views_of([checked_frame(f.pixels) for f in frames])
    return [
        (first, second)
        for first, second in zip(views[::2], views[1::2], strict=True)
        if first and second and all(model.judge(v).quality != "noise" for v in (first, second))
    ]


def _n_matching(pairs: list[tuple[View, View]]) -> int:
    return sum(match_views(first, second).same_scene for first, second in pairs)
