"""Bag of words."""

import numpy as np

from endosift._types import Array
from endosift.coding.search import Neighbours
from endosift.coding.settings import CoderSettings


def bow(neighbours: Neighbours, settings: CoderSettings) -> Array:
    """Put all the weight on the nearest word."""
    return np.ones(neighbours.indices.shape, np.float32)
