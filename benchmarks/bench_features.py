"""LBP and GLCM beside scikit-image, and dense SIFT beside VLFeat."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Case
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from vlfeat import DenseSift

from endosift import features


def tissue_like(shape, dtype=np.uint8, seed=0):
    """Structure at several scales under grain, stretched to the full range of its type."""
    rng = np.random.default_rng(seed)
    image = sum(size * gaussian_filter(rng.normal(size=shape), size) for size in (1, 3, 9))
    low, high = np.percentile(image, [0.5, 99.5])
    return (np.clip((image - low) / (high - low), 0, 1) * np.iinfo(dtype).max).astype(dtype)


def skimage_lbp(image, n_points):
    patterns = local_binary_pattern(image, n_points, 3, "uniform")[3:-3, 3:-3]
    return np.bincount(patterns.astype(np.intp).ravel(), minlength=n_points + 2) / patterns.size


def skimage_glcm(image, levels):
    """The same seven measures; its diagonal step is 2 pixels where ours is 3."""
    shift = 8 * image.itemsize - (levels.bit_length() - 1)
    grey = (image >> shift).astype(np.uint8) if shift else image
    matrices = graycomatrix(grey, [3], np.pi / 4 * np.arange(4), levels, symmetric=True)
    matrix = matrices.sum(axis=3, keepdims=True)
    names = ("contrast", "ASM", "homogeneity", "entropy", "mean", "std")
    contrast, energy, homogeneity, nats, mean, deviation = (
        graycoprops(matrix, name).item() for name in names
    )
    maximum = matrix.max() / matrix.sum()
    return np.array([contrast, energy, homogeneity, nats / np.log(2), maximum, mean, deviation])


def _frames(usual):
    """Yield each frame with its description."""
    for shape, dtype in [
        (usual, np.uint8),
        (usual, np.uint16),
        ((128, 128), np.uint8),
        ((1024, 1024), np.uint16),
    ]:
        image = tissue_like(shape, dtype)
        name = f"{shape[1]}x{shape[0]}, {8 * image.itemsize}-bit"
        yield image, name


def cases() -> Iterator[Case]:
    for image, name in _frames((360, 360)):
        for n_points in (8, 24):
            yield Case(
                f"LBP, radius 3, {n_points} points, {name}",
                partial(features.lbp, image, n_points, 3),
                "scikit-image",
                partial(skimage_lbp, image, n_points),
            )
        for levels in (256, 32):
            yield Case(
                f"GLCM and measures, {levels} levels, {name}",
                partial(features.glcm, image, 3, levels),
                "scikit-image",
                partial(skimage_glcm, image, levels),
            )
    for image, name in _frames((336, 464)):
        yield Case(
            f"Dense SIFT, {name}",
            partial(features.dense_sift, image),
            "VLFeat",
            partial(DenseSift(image.shape), image.astype(np.float32)),
        )
