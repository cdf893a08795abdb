"""Simulated sweeps, and the measures by which placements and mosaics are judged."""

from dataclasses import replace
from functools import cache

import numpy as np

from endosift.pipeline.analyzer import Analyzer
from endosift.pipeline.settings import Settings
from endosift.simulate.sweeps import Sweep

FLAWLESS = dict.fromkeys(("scan", "drag", "bend", "twist", "gain", "vignetting", "pattern"), 0.0)


@cache
def _sweep(tissue, path, n_frames, size, seed):
    return Sweep.over(tissue, path, n_frames=n_frames, size=size, seed=seed)


def sweep(tissue="nuclei", path="eight", n_frames=80, size=160, seed=0, **flaws):
    return replace(_sweep(tissue, path, n_frames, size, seed), **flaws)


def along(path, **flaws):
    """A sweep along a path given in pixels from the middle of the scene."""
    base = sweep()
    return replace(base, path=len(base.scene) * (0.5 + 0.5j) + np.asarray(path, complex), **flaws)


def analyzed(frames, *, triage=None, disc=True):
    """The engine's pairs for frames whose field is known."""
    frames = list(frames)
    middle = (len(frames[0]) - 1) / 2
    field = f"{middle},{middle},{2 * middle - 2}" if disc else "full"
    analyzer = Analyzer(triage_model=triage, settings=Settings(field=field, reconstructed=True))
    pairs = [pair for pixels in frames for pair in analyzer.feed(analyzer.admit(pixels))]
    return pairs + analyzer.feed([], last=True)


def path_error(found, truth):
    """The RMS distance between two paths of x + iy, once their means coincide."""
    errors = np.asarray(found) - truth
    return float(np.sqrt(np.mean(np.abs(errors - errors.mean()) ** 2)))
