"""Timing our code beside a peer's: alternately, in one process, on one thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

_ROUNDS = 7
_ROUND_SECONDS = 0.05


@dataclass(frozen=True)
class Case:
    """The same work done two ways."""

    work: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]


def measure(*functions: Callable[[], object]) -> list[float]:
    """Each function's seconds a call: the median of several rounds, after a call to warm up."""
    for function in functions:
        function()
    rounds = [[_round(function) for function in functions] for _ in range(_ROUNDS)]
    return [median(times) for times in zip(*rounds, strict=True)]


def row(work: str, ours: float, peer_name: str, peer: float) -> str:
    """A line of the Markdown table."""
    return f"| {work} | {duration(ours)} | {peer_name} | {duration(peer)} | {peer / ours:.3g}x |"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


HEADER = "| Work | endosift | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|"


def _round(function: Callable[[], object]) -> float:
    start, n_calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < _ROUND_SECONDS or not n_calls:
        function()
        n_calls += 1
    return elapsed / n_calls
