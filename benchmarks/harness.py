"""Timing our code beside a peer's: alternately, in one process, on one thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

_ROUNDS = 7
_ROUND_SECONDS = 0.05


@dataclass(frozen=True)
class Case:
    """The same work done two ways. `target` is the ratio of the peer's time to ours to reach."""

    work: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]
    target: float | None = None


def measure(*functions: Callable[[], object]) -> list[float]:
    """Each function's seconds a call: the median of several rounds, after a call to warm up."""
    for function in functions:
        function()
    rounds = [[_round(function) for function in functions] for _ in range(_ROUNDS)]
    return [median(times) for times in zip(*rounds, strict=True)]


def row(work: str, ours: float, peer_name: str, peer: float, target: float | None) -> str:
    """A line of the Markdown table, which calls a miss a miss."""
    ratio = peer / ours
    aim = "" if target is None else f"{target:g}x" + ("" if ratio >= target else ", **miss**")
    return f"| {work} | {duration(ours)} | {peer_name} | {duration(peer)} | {ratio:.3g}x | {aim} |"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


HEADER = "| Work | endosift | Peer | Its time | Ratio | Target |\n|---|--:|---|--:|--:|---|"


def _round(function: Callable[[], object]) -> float:
    start, n_calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < _ROUND_SECONDS or not n_calls:
        function()
        n_calls += 1
    return elapsed / n_calls
