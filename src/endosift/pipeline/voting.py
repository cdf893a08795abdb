"""Smoothing tissue verdicts over neighbouring frames, and one verdict for many frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.models.verdicts import winner


class Voting(NamedTuple):
    """How many distinct frames vote on a frame's tissue, and whether it is their middle or last."""

    window: int
    centred: bool

    @property
    def after(self) -> int:
        """The number of later frames that vote."""
        return (self.window - 1) // 2 if self.centred else 0

    @property
    def before(self) -> int:
        """The number of earlier frames that vote."""
        return self.window - 1 - self.after


def majority(
    probabilities: Sequence[Array] | Array, choices: Array | None = None
) -> tuple[int, Array]:
    """The class that most frames chose, and their mean probabilities.

    A frame's choice is its likeliest class, unless `choices` are given.
    """
    table = np.asarray(probabilities)
    mean = table.mean(axis=0)
    choices = table.argmax(axis=1) if choices is None else choices
    return winner(np.bincount(choices, minlength=mean.size), mean), mean
