"""Checking that a folder's images are a film, before anything temporal is read into them."""

from typing import Any

from endosift.errors import InputError
from endosift.io.recording import Recording
from endosift.models.triage import builtin_triage
from endosift.pipeline.stream import FrameStream

_N_PAIRS = 24


def check_sequence(recording: Recording, stream: FrameStream) -> None:
    """Raise if the images differ in size, or if neighbours seldom show the same scene."""
    n_pairs = len(recording.files) - 1
    starts = range(0, n_pairs, 1 + n_pairs // _N_PAIRS)
    frames = [recording.frame(start + offset) for start in starts for offset in (0, 1)]
    if len({frame.pixels.shape for frame in frames}) > 1:
        raise InputError("its images differ in size. If they are unrelated, give --stills.")
    model = builtin_triage()
    described = [view and model.describe(view) for view in stream.views_of(frames)]
    pairs = [
        pair
        for pair in zip(described[::2], described[1::2], strict=True)
        if all(here and model.judge(here, None, None).quality != "noise" for here in pair)
    ]
    count, half = len(pairs), len(pairs) // 2
    near = _n_matching(pairs)
    far = _n_matching([(pairs[n][0], pairs[n - half][1]) for n in range(count)])
    # Shuffled frames of a probe that hardly moved match often, but no more as neighbours.
    shuffled = count >= 8 and near < 0.75 * count and near < far + 0.2 * count
    if shuffled or (count >= 2 and near < 0.35 * count):
        raise InputError(
            f"only {near} of {count} sampled pairs of neighbouring images show the same scene. "
            "If they are unrelated, give --stills."
        )


def _n_matching(pairs: list[tuple[Any, Any]]) -> int:
    return sum(builtin_triage().compare(first, second).same_scene for first, second in pairs)
