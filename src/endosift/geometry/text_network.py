"""A small convolutional network that says where a picture holds text.

It has about 19,000 weights, which `tools/train_text_network.py` fits to simulated pictures.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endosift._jit import fast_kernel, read_only
from endosift._lanes import WIDTH, if_less, load, load_one, spread, store
from endosift._types import Array
from endosift.io.container import load_container

WEIGHTS_PATH = Path(__file__).with_name("text_network.model")
CELL = 8
"""The side, in pixels, of the squares that get one score each."""


class Layer(NamedTuple):
    """A convolution with zero padding. All but the last are followed by a ReLU."""

    height: int
    width: int
    stride: int
    channels: int

    @property
    def padding(self) -> tuple[int, int]:
        return (self.height - 1) // 2, (self.width - 1) // 2


LAYERS = (
    Layer(4, 4, 2, 8),
    Layer(3, 3, 2, 16),
    Layer(3, 3, 2, 24),
    Layer(3, 3, 1, 24),
    Layer(1, 7, 1, 24),
    Layer(3, 3, 1, 8),
    Layer(3, 3, 1, 8),
)
"""The first channel of the last layer is the score; the kernel computes eight at a time."""

_RUN = 8


def text_scores(picture: Array) -> Array:
    """The log odds that each cell of a picture lies on a line of text.

    Parameters
    ----------
    picture : (height, width) float32 array
        Scaled so that its tissue runs from about -0.5 to 0.5.

    Returns
    -------
    (ceil(height / 8), ceil(width / 8)) float32 array
    """
    height, width = (-(-length // CELL) * CELL for length in picture.shape)
    planes = _padded(height, width, 1, LAYERS[0])
    planes[1 : 1 + picture.shape[0], 1 : 1 + picture.shape[1], 0] = picture
    for number, (layer, (weights, biases)) in enumerate(zip(LAYERS, _weights(), strict=True)):
        height, width = height // layer.stride, width // layer.stride
        is_last = number == len(LAYERS) - 1
        following = layer if is_last else LAYERS[number + 1]
        top, left = following.padding
        output = _padded(height, width, layer.channels, following)
        floor = -np.inf if is_last else 0.0
        _convolve(planes, weights, biases, layer.stride, floor, output, top, left, height, width)
        output[:, left + width :] = 0
        planes = output
    return planes[top : top + height, left : left + width, 0]


def _padded(height: int, width: int, channels: int, reader: Layer) -> Array:
    """Zeros with room for the padding of `reader`, and for runs that overshoot a row's end."""
    shape = (height + reader.height, width + reader.width + _RUN * reader.stride, channels)
    return np.zeros(shape, np.float32)


@cache
def _weights() -> list[tuple[Array, Array]]:
    """Each layer's weights as (channels / 8, height, width * inputs, 8), and its biases."""
    container, inputs, layers = load_container(WEIGHTS_PATH, "text"), 1, []
    for number, layer in enumerate(LAYERS):
        shape = (layer.height, layer.width, inputs, layer.channels)
        weights = container.array(f"weights_{number}", np.float32, shape)
        grouped = weights.reshape(layer.height, layer.width * inputs, -1, WIDTH)
        biases = container.array(f"biases_{number}", np.float32, (layer.channels,))
        layers.append((read_only(grouped.transpose(2, 0, 1, 3)), read_only(biases)))
        inputs = layer.channels
    return layers


@fast_kernel
def _convolve(
    planes: Array,
    weights: Array,
    biases: Array,
    stride: int,
    floor: float,
    output: Array,
    top: int,
    left: int,
    height: int,
    width: int,
) -> None:
    """Eight channels of eight neighbouring pixels at a time, whose sums stay in registers."""
    n_groups, n_rows, n_taps, _ = weights.shape
    step, channels, lowest = stride * planes.shape[2], output.shape[2], spread(floor)
    for y in range(height):
        for x in range(0, width, _RUN):
            for group in range(n_groups):
                a = b = c = d = e = f = g = h = load(biases, group * WIDTH)
                for row in range(n_rows):
                    start = (y * stride + row) * planes.shape[1] * planes.shape[2] + x * step
                    first = (group * n_rows + row) * n_taps
                    for tap in range(n_taps):
                        weight, at = load(weights, (first + tap) * WIDTH), start + tap
                        a = a + weight * load_one(planes, at)
                        b = b + weight * load_one(planes, at + step)
                        c = c + weight * load_one(planes, at + 2 * step)
                        d = d + weight * load_one(planes, at + 3 * step)
                        e = e + weight * load_one(planes, at + 4 * step)
                        f = f + weight * load_one(planes, at + 5 * step)
                        g = g + weight * load_one(planes, at + 6 * step)
                        h = h + weight * load_one(planes, at + 7 * step)
                at = ((top + y) * output.shape[1] + left + x) * channels + group * WIDTH
                for sums in (a, b, c, d, e, f, g, h):
                    store(output, at, if_less(sums, lowest, lowest, sums))
                    at += channels
