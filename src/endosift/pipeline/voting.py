"""Smoothing tissue verdicts over neighbouring frames, and one verdict for many frames."""

from collections.abc import Sequence

import numpy as np

from endosift._types import Array


def majority(probabilities: Sequence[Array] | Array) -> tuple[int, Array]:
    """The class that most frames chose, and their mean probabilities, which also break ties."""
    table = np.asarray(probabilities)
    mean = table.mean(axis=0)
    votes = np.bincount(table.argmax(axis=1), minlength=mean.size)
    return int(np.argmax(votes + mean / 2)), mean


def reach(window: int, centred: bool) -> tuple[int, int]:
    """How many distinct frames before and after a frame take part in its vote."""
    after = (window - 1) // 2 if centred else 0
    return window - 1 - after, after
