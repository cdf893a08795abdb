"""Timing whole processes. Peak memory needs a POSIX system."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*command: object, repeats: int = 3, **environment: str) -> Cost:
    """The median wall time of a command, and the peak memory of its largest process."""
    costs = []
    for _ in range(repeats):
        start = time.perf_counter()
        words, quiet = [str(word) for word in command], subprocess.DEVNULL
        process = subprocess.Popen(words, stdout=quiet, stderr=quiet, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, words)
        costs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return Cost(*map(median, zip(*costs, strict=True)))


def endosift(*arguments: object, **options) -> Cost:
    return cost(Path(sys.executable).with_name("endosift"), *arguments, **options)


def peer(script: str, path: Path, **options) -> Cost:
    return cost(
        sys.executable, Path(__file__).with_name("peer_scripts.py"), script, path, **options
    )


def limit_row(
    work: str, value: float, unit: str, limit: float | None, at_least: bool = False
) -> str:
    """A line of a table whose targets are absolute."""
    if limit is None:
        return f"| {work} | {value:.3g} {unit} | |"
    missed = value < limit if at_least else value > limit
    aim = f"{'at least' if at_least else 'at most'} {limit:g}{', **miss**' * missed}"
    return f"| {work} | {value:.3g} {unit} | {aim} |"


LIMIT_HEADER = "| Work | Measured | Target |\n|---|--:|---|"
