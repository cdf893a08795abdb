"""Noise and motion made without the simulator, on which the built-in triage was trained."""

import cv2
import numpy as np

from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.models.triage import builtin_triage
from endosift.pipeline.registration import RegistrationStage
from endosift.pipeline.results import FrameResult
from endosift.pipeline.stages import FrameInField


def stretched(image):
    low, high = np.percentile(image, (0.5, 99.5))
    return (np.clip((image - low) / (high - low), 0, 1) * 255).round().astype(np.uint8)


def grain(rng, size, pitches=1.0):
    sigma = pitches * max(size / 180, 1.5)
    return cv2.GaussianBlur(rng.standard_normal((size, size)), (0, 0), sigma)


def broken_lines(rng, size):
    image = grain(rng, size, 0.5)
    image /= image.std()
    for row, start, length in rng.integers(0, size, (40, 3)):
        image[row : row + 2, start : start + length // 2] += rng.choice((-3, 3))
    return stretched(image)


def blocks(rng, size):
    coarse = rng.integers(0, 7, (size // 16 + 1,) * 2).astype(np.uint8)
    return np.kron(coarse, np.ones((16, 16), np.uint8))[:size, :size]


def glare(rng, size):
    speckle = grain(rng, size, 0.5)
    return np.clip(250 + 15 * speckle / speckle.std(), 0, 255).astype(np.uint8)


NOISE_MAKERS = {
    "white": (lambda rng, size: rng.integers(0, 256, (size, size), np.uint8), "grain"),
    "grain": (lambda rng, size: stretched(grain(rng, size)), "grain"),
    "lines": (broken_lines, "grain"),
    "blocks": (blocks, "dark"),
    "glare": (glare, "saturated"),
}


def tissue(seed, size=900):
    """Blobs of many sizes, with no direction."""
    rng = np.random.default_rng(seed)
    layers = [s * cv2.GaussianBlur(rng.normal(size=(size, size)), (0, 0), s) for s in (3, 6, 12)]
    return stretched(sum(layers))


def strands(seed, size=900):
    """Thin winding lines of brightness 1 on black."""
    rng, canvas = np.random.default_rng(seed), np.zeros((size, size), np.uint8)
    for _ in range(70):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.08, 40).cumsum()
        path = 9 * np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0)
        path += rng.uniform(0, size, 2) - path.mean(axis=0)
        cv2.polylines(canvas, [path.astype(np.int32)], False, 255, 1, cv2.LINE_AA)
    lines = cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), 0.7)
    return lines / np.percentile(lines[lines > 10], 90)


def under_bubble(frame, level, rim=0.0, centre=(0.53, 0.48), radius=0.42):
    """A frame with a flat disc over most of it, and perhaps a bright rim around that."""
    y, x = np.indices(frame.shape) / len(frame)
    beyond = np.hypot(x - centre[0], y - centre[1]) - radius
    covered = np.where(beyond < 0, level, frame) + rim * np.exp(-((beyond / 0.012) ** 2))
    return cv2.GaussianBlur(covered, (0, 0), 1).clip(0, 255).astype(np.uint8)


def seen(scene, x, y, shear=0.0, size=256):
    """The part of a scene under a probe at x, y that moves sideways as it scans."""
    placing = np.array([[1, shear, x - shear * size / 2], [0, 1, y]], float)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(scene, placing, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)


def disc(size):
    return Field.disc((size, size), (size - 1) / 2, (size - 1) / 2, size - 2)


def verdicts(frames, field=None):
    """The built-in verdicts on a run of distinct frames."""
    field, stage = field or disc(len(frames[0])), RegistrationStage()
    pushed = [FrameInField(FrameResult(n), View(frame, field)) for n, frame in enumerate(frames)]
    return [
        builtin_triage().judge(f.view, f.before, f.after) for f in stage.feed(pushed, last=True)
    ]
