"""This checkout beside another version of endosift, whose checkout ENDOSIFT_BASELINE names."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import inputs
from harness import duration
from processes import cost, peer

OUT = inputs.FOLDER / "out" / "versions"
CHECKOUTS = {"ours": Path(__file__).parents[1], "baseline": os.environ.get("ENDOSIFT_BASELINE")}


def lines() -> Iterator[str]:
    if CHECKOUTS["baseline"] is None:
        yield "Set ENDOSIFT_BASELINE to the checkout of another version."
        return
    yield "| Work | This version | The other | Ratio |\n|---|--:|--:|--:|"
    yield from _analysing()
    yield from _training()


def run(version: str, *arguments: object, **options) -> float:
    source = str(Path(CHECKOUTS[version], "src"))
    command = (sys.executable, "-m", "endosift", *arguments, "--force")
    return cost(*command, PYTHONPATH=source, **options).seconds


def both(work: str, *arguments: object, **options) -> str:
    """`{}` in an argument stands for the version, which keeps their models and outputs apart."""
    ours, other = (
        run(version, *(str(word).format(version) for word in arguments), **options)
        for version in CHECKOUTS
    )
    return f"| {work} | {duration(ours)} | {duration(other)} | {other / ours:.3g}x |"


def _analysing() -> Iterator[str]:
    model, film = OUT / "{}.model", inputs.recording(576, 4000, copies=1)
    both("", "train", "tissue", inputs.cohort() / "tissue.csv", "-o", model, repeats=1)
    quiet = ("-o", OUT / "{}", "--no-report")
    work = "`analyze --no-report`, 4,000 distinct frames of 576 px"
    yield both(f"{work}, one core", "analyze", film, *quiet, "-j", 1)
    for jobs, cores in ((1, "one core"), (2, "two cores")):
        command = ("analyze", film, *quiet, "--tissue-model", model, "-j", jobs)
        yield both(f"The same with the default tissue model, {cores}", *command)
    yield f"| Decoding those frames alone | {duration(peer('decode', film).seconds)} | | |"
    for work, arguments in {
        "10,000 stills of 260 px": (inputs.stills(), "--stills"),
        "10,000 frames of 260 px, 16-bit TIFF": (inputs.recording(260, 10_000, ".tif"),),
    }.items():
        yield both(f"{work}, one core", "analyze", *arguments, *quiet, "-j", 1, repeats=1)


def _training() -> Iterator[str]:
    real = Path(os.environ.get("ENDOSIFT_DATA", ""), "oesophagus", "labels.csv")
    if real.exists():
        train = ("train", "tissue", real, "-o", OUT / "{}-real.model")
        yield both("`train tissue`, the real oesophagus stills, two cores", *train)
        shutil.rmtree(Path(os.environ["ENDOSIFT_HOME"], "cache"), ignore_errors=True)
        cached = {"ENDOSIFT_CACHE_MB": "2000"}
        yield both("The same, filling the cache", *train, repeats=1, **cached)
        yield both("The same again", *train, **cached)
        evaluate = ("evaluate", "tissue", real, "-o", OUT / "{}-evaluation")
        yield both("`evaluate tissue` after it", *evaluate, **cached)
    train = ("train", "tissue", inputs.long_labels(), "-o", OUT / "{}-long.model")
    yield both("`train tissue`, 30,000 frames of 576 px, two cores", *train, repeats=1)
