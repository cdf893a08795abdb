"""What happens in each frame of a recording."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from endosift.simulate.settings import Simulation


@dataclass(frozen=True)
class Truth:
    """What a simulated frame shows.

    Attributes
    ----------
    quality
        "informative", "noise" or "motion".
    kind
        The pace of an informative frame, or the kind of noise or motion.
    tissue
        The scene in front of the probe, whether or not it can be seen.
    """

    quality: str
    kind: str
    tissue: str


def schedule(settings: Simulation, patient: int, rng: np.random.Generator) -> list[Truth]:
    """Spread runs of noise and motion, in their exact shares, over stretches of clean frames."""
    n = settings.n_frames
    n_noise = round(settings.noise_share * n)
    n_motion = min(round(settings.motion_share * n), n - n_noise)
    artefacts = _runs(rng, "noise", settings.noises, n_noise, 0.5 * settings.fps)
    artefacts += _runs(rng, "motion", settings.motions, n_motion, 0.3 * settings.fps)
    stretches = _runs(rng, "informative", settings.paces, n - n_noise - n_motion, settings.fps)
    frames = [frame for run in stretches for frame in run]
    # Runs go between pairs of clean frames, since one clean frame alone cannot be told from a jump.
    places = 2 * rng.integers(1, max(len(frames) // 2, 2), len(artefacts))
    for index in np.argsort(places)[::-1]:
        frames[places[index] : places[index]] = artefacts[index]
    shown = settings.tissues_per_patient
    tissues = settings.tissues
    return [
        Truth(quality, kind, tissues[(patient + index * shown // n) % len(tissues)])
        for index, (quality, kind) in enumerate(frames)
    ]


def _runs(
    rng: np.random.Generator, quality: str, kinds: tuple[str, ...], total: int, longest: float
) -> list[list[tuple[str, str]]]:
    """Split `total` frames into runs, whose kinds take turns in a random order."""
    runs = []
    turns = cycle(rng.permutation(kinds).tolist())
    while total > 0:
        kind = next(turns)
        length = 1 if kind == "jump" else min(int(rng.integers(1, max(int(longest), 1) + 1)), total)
        runs.append([(quality, kind)] * length)
        total -= length
    return runs
