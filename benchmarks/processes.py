"""Timing whole processes, and watching their memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*command: object, repeats: int = 3, memory: bool = False, **environment: str) -> Cost:
    """A command's median wall time and, if asked, its processes' peak resident memory."""
    costs = []
    for _ in range(repeats):
        start, peak = time.perf_counter(), 0
        words, quiet = [str(word) for word in command], subprocess.DEVNULL
        process = psutil.Popen(words, stdout=quiet, stderr=quiet, env=os.environ | environment)
        while memory and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
        process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, words)
        costs.append((time.perf_counter() - start, peak / 1e6))
    return Cost(*map(median, zip(*costs, strict=True)))


def endosift(*arguments: object, **options) -> Cost:
    return cost(Path(sys.executable).with_name("endosift"), *arguments, **options)


def peer(script: str, path: Path, **options) -> Cost:
    return cost(
        sys.executable, Path(__file__).with_name("peer_scripts.py"), script, path, **options
    )


def figure_row(work: str, value: float, unit: str) -> str:
    """A line of a table of figures that have no peer."""
    return f"| {work} | {value:.3g} {unit} |"


FIGURE_HEADER = "| Work | Measured |\n|---|--:|"
