"""Slow, obvious versions of the descriptors, and pictures to try them on."""

import numpy as np
from scipy import ndimage


def texture(shape=(48, 56), seed=0, blur=1.0):
    """A uint8 picture that spans 0 to 255."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return np.rint((field - field.min()) / np.ptp(field) * 255).astype(np.uint8)


def holed_disc(shape=(48, 56)):
    y, x = np.indices(shape)
    mask = np.hypot(y - shape[0] / 2, x - shape[1] / 2) < 0.58 * min(shape)
    mask[shape[0] // 5, shape[1] // 3] = False
    return mask


def slow_lbp_bins(image, n_points, radius, mask):
    """Each pixel's bin, or -1 where its ring leaves the mask."""
    y, x = np.indices(image.shape)
    image, valid, bits = image.astype(float), mask.copy(), []
    for angle in 2 * np.pi * np.arange(n_points) / n_points:
        at = [y - radius * np.sin(angle), x + radius * np.cos(angle)]
        bits.append(ndimage.map_coordinates(image, at, order=1, mode="nearest") >= image - 1e-9)
        valid &= ndimage.map_coordinates(mask * 1.0, at, order=1, mode="grid-constant") > 1 - 1e-9
    changes = (bits != np.roll(bits, 1, axis=0)).sum(axis=0)
    return np.where(valid, np.where(changes <= 2, np.sum(bits, axis=0), n_points + 1), -1)


def slow_glcm(grey, distance, levels, mask):
    counts = np.zeros((levels, levels))
    for dx, dy in distance * np.array([(1, 0), (1, 1), (0, 1), (-1, 1)]):
        for y, x in np.argwhere(mask):
            if y + dy < mask.shape[0] and 0 <= x + dx < mask.shape[1] and mask[y + dy, x + dx]:
                counts[grey[y, x], grey[y + dy, x + dx]] += 1
    return matrix_measures(counts + counts.T)


def matrix_measures(counts):
    p = counts / counts.sum()
    i, j = np.indices(p.shape)
    mean = (p * i).sum()
    return [
        (p * (i - j) ** 2).sum(),
        (p**2).sum(),
        (p / (1 + (i - j) ** 2)).sum(),
        -(p[p > 0] * np.log2(p[p > 0])).sum(),
        p.max(),
        mean,
        np.sqrt((p * (i - mean) ** 2).sum()),
    ]


def corners(image, patch, step, mask):
    return [
        (top, left)
        for top in range(0, image.shape[0] - patch + 1, step)
        for left in range(0, image.shape[1] - patch + 1, step)
        if mask[top : top + patch, left : left + patch].all()
        and np.ptp(image[top : top + patch, left : left + patch]) > 0
    ]


def orientation_planes(image, mask, period):
    dy, dx = np.gradient(image.astype(float))
    length = np.hypot(dx, dy) * ndimage.binary_erosion(mask)
    position = np.arctan2(dy, dx) / period * 8
    gaps = np.abs((position[..., None] - np.arange(8) + 4) % 8 - 4)
    return length[..., None] * np.maximum(1 - gaps, 0)


def clipped(histograms):
    vector = np.minimum(np.ravel(histograms) / np.linalg.norm(histograms), 0.2)
    return vector / np.linalg.norm(vector)


def slow_sift(image, patch, step, mask):
    planes = orientation_planes(image, mask, 2 * np.pi)
    offsets = np.arange(4)[:, None] - 1.5

    def weights(start, n):
        in_cells = (np.arange(n) - start - (patch - 1) / 2) / (patch / 4)
        return np.maximum(1 - np.abs(in_cells - offsets), 0) * np.exp(-(offsets**2) / 8)

    height, width = image.shape
    return [
        clipped(np.einsum("vy,ux,yxo->vuo", weights(top, height), weights(left, width), planes))
        for top, left in corners(image, patch, step, mask)
    ]


def slow_hog(image, patch, step, mask):
    planes, cell = orientation_planes(image, mask, np.pi), patch // 2
    return [
        clipped(planes[y : y + patch, x : x + patch].reshape(2, cell, 2, cell, 8).sum(axis=(1, 3)))
        for y, x in corners(image, patch, step, mask)
    ]
