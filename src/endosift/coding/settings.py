"""The coders by name, and their settings."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral

from endosift.errors import InputError


@dataclass(frozen=True)
class Coder:
    """A way to turn a descriptor into weights on its nearest words.

    Attributes
    ----------
    function : str
        Where to import ``f(neighbours, settings) -> (n, k) float32 weights`` from.
    k : int or None
        How many words it uses by default; None is all of them.
    adjustable : bool
        Whether the user's `k` applies.
    """

    function: str
    k: int | None
    adjustable: bool = True


CODERS = {
    "bow": Coder("endosift.coding.bow:bow", k=1, adjustable=False),
    "sc": Coder("endosift.coding.sparse:sc", k=None, adjustable=False),
    "llc": Coder("endosift.coding.llc:llc", k=5),
    "lsc": Coder("endosift.coding.sparse:lsc", k=10),
}
SOLVERS = ("active-set", "admm")
POOLINGS = ("mean", "max")


@dataclass(frozen=True)
class CoderSettings:
    """How descriptors are coded.

    Parameters
    ----------
    method : {"lsc", "llc", "sc", "bow"}
    k : int, optional
        How many of the nearest words LLC (5 by default) and LSC (10) may use.
    penalty : float
        The weight of the penalty, lambda, in SC, LSC and full LLC.
    sigma : float
        A word's locality penalty is ``exp(distance / sigma)``.
    solver : {"active-set", "admm"}
        For SC and LSC.
    """

    method: str = "lsc"
    k: int | None = None
    penalty: float = 0.1
    sigma: float = 0.5
    solver: str = "active-set"

    def __post_init__(self) -> None:
        check_choice("method", self.method, CODERS)
        check_choice("solver", self.solver, SOLVERS)
        if self.k is not None and not (isinstance(self.k, Integral) and self.k >= 1):
            raise InputError(f"k is {self.k!r}. Give a whole number of at least 1.")
        for name, value in (("penalty", self.penalty), ("sigma", self.sigma)):
            if not 0 < value < math.inf:
                raise InputError(f"{name} is {value!r}. Give a finite number above 0.")

    def n_nearest(self, n_words: int) -> int:
        """Return how many of a codebook's words each code may use, or refuse too many."""
        coder = CODERS[self.method]
        k = int(self.k or coder.k or n_words)
        if k > n_words:
            raise InputError(
                f"k is {k}, but the codebook has only {n_words} words. Lower k, or use more words."
            )
        return k if coder.adjustable else coder.k or n_words


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a setting that is not one of its choices."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")
