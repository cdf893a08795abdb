"""Simulated sweeps, and the measures by which placements and mosaics are judged."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from endosift.mosaics.building import MosaicBuilder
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
    """The RMS distance between two paths of x + iy, once one is laid on the other.

    Nothing in the frames says where a mosaic lies, or which way is up once the probe twists.
    """
    found, truth = np.asarray(found) - np.mean(found), truth - truth.mean()
    errors = found * np.exp(1j * np.angle(np.vdot(found, truth))) - truth
    return float(np.sqrt(np.mean(np.abs(errors) ** 2)))


def mosaics_of(pairs, **options):
    builder = MosaicBuilder(**options)
    for _, frame in pairs:
        if frame is not None:
            builder.add(frame)
    return list(builder.mosaics())


def fine_detail(image, sigmas=(1, 4)):
    image = image.astype(np.float32)
    return cv2.GaussianBlur(image, (0, 0), sigmas[0]) - cv2.GaussianBlur(image, (0, 0), sigmas[1])


def detail_correlation(image, positions, truth, side=96, sigmas=(1, 4)):
    """The mean correlation with the scene's fine detail, in a window at every fifth position.

    Each window may slide a little, so that the error of the path is not counted twice.
    """
    ours, theirs, scores = fine_detail(image, sigmas), fine_detail(truth.scene, sigmas), []
    for found, true in zip(positions[::5], truth.path[::5], strict=True):
        window = cv2.getRectSubPix(ours, (side, side), (found.real, found.imag))
        for reach, steps in ((side // 2, [0]), (1, np.linspace(-0.5, 0.5, 5))):
            centres = [true + complex(x, y) for x in steps for y in steps]
            size = (side + 2 * reach,) * 2
            areas = [cv2.getRectSubPix(theirs, size, (c.real, c.imag)) for c in centres]
            peaks = [
                cv2.minMaxLoc(cv2.matchTemplate(a, window, cv2.TM_CCOEFF_NORMED)) for a in areas
            ]
            best = int(np.argmax([peak[1] for peak in peaks]))
            true = centres[best] + complex(*peaks[best][3]) - reach * (1 + 1j)
        scores.append(peaks[best][1])
    return float(np.mean(scores))
