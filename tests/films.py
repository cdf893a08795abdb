"""Frames whose field, movement and repeats are known exactly."""

import cv2
import numpy as np


def disc(shape, x, y, diameter):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(columns - x, rows - y) <= diameter / 2


def scene(seed=0, size=640, grain=4):
    noise = np.random.default_rng(seed).normal(size=(size, size))
    smooth = cv2.GaussianBlur(noise, (0, 0), grain)
    return np.clip(130 + 45 * smooth / smooth.std(), 25, 240)


def film(n_frames=12, shape=(200, 200), speed=3, seed=0, mask=None, grain=4):
    """A probe that drifts over one scene, with fresh noise in each frame."""
    rng, tissue = np.random.default_rng(seed), scene(seed, max(shape) + 440, grain)
    if mask is None:
        mask = disc(shape, (shape[1] - 1) / 2, (shape[0] - 1) / 2, min(shape) - 8)
    frames = []
    for index in range(n_frames):
        left = abs((index * speed + 400) % 800 - 400)
        pixels = tissue[20 : 20 + shape[0], left : left + shape[1]] + rng.normal(0, 2, shape)
        frames.append((pixels * mask).astype(np.uint8))
    return frames


def push_all(analyzer, frames):
    return [result for frame in frames for result in analyzer.push(frame)] + analyzer.flush()


def whole_mask(field):
    mask = np.zeros(field.shape, bool)
    mask[field.box] = field.mask
    return mask
