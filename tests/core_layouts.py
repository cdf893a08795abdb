"""Layouts of cores and flat fields with known truth, independent of the package's simulator."""

import numpy as np


def hexagonal(across=24, pitch=5.0, jitter=0.08, angle=0.0, seed=0, margin=4.0):
    """A disc of cores `across` pitches wide, `margin` pitches from the frame's top left."""
    rows, columns = np.mgrid[-across : across + 1, -across : across + 1]
    sites = ((columns + rows % 2 / 2) + 1j * rows * np.sqrt(3) / 2).ravel()
    sites = sites[abs(sites) <= across / 2] * np.exp(1j * angle)
    centres = np.column_stack([sites.real, sites.imag])
    centres += np.random.default_rng(seed).normal(0, jitter, centres.shape)
    return (centres + across / 2 + margin) * pitch


def spots(centres, brightness, width, shape):
    """Draw a Gaussian spot of deviation `width` at each centre."""
    image = np.zeros(shape)
    reach = np.arange(-int(4 * width) - 1, int(4 * width) + 2)
    x, y = (np.rint(centres[:, axis, None]).astype(int) + reach for axis in (0, 1))
    across, down = (
        np.exp(-((pixels - centres[:, axis, None]) ** 2) / (2 * width**2))
        * ((pixels >= 0) & (pixels < shape[1 - axis]))
        for axis, pixels in enumerate((x, y))
    )
    light = np.reshape(brightness, (-1, 1, 1)) * down[:, :, None] * across[:, None, :]
    np.add.at(image, (y[:, :, None] % shape[0], x[:, None, :] % shape[1]), light)
    return image


def flat_field(across=40, pitch=5.0, *, noise=1.0, offset=10.0, width=0.22, seed=0, **layout):
    """A flat field, its true centres, and each core's peak brightness."""
    rng = np.random.default_rng(seed)
    centres = hexagonal(across, pitch, seed=seed, **layout)
    brightness = 150 * np.exp(rng.normal(0, 0.1, len(centres)))
    shape = (round((across + 8) * pitch), round((across + 11) * pitch))
    image = spots(centres, brightness, width * pitch, shape)
    return image + offset + rng.normal(0, noise, shape), centres, brightness
