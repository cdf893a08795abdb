"""Commands as whole processes, beside a peer script or the cost of only reading the file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import inputs
from harness import HEADER, row
from processes import FIGURE_HEADER, cost, endosift, figure_row, peer

OUT = inputs.FOLDER / "out"
_SIZES = [(260, 300), (576, 1), (576, 300), (1280, 300), (260, 10_000)]


def analyze(path: Path, *options: object, **timing) -> float:
    return endosift(
        "analyze", path, "-o", OUT / "results", "--force", "--jobs", 1, *options, **timing
    ).seconds


def lines() -> Iterator[str]:
    yield HEADER
    yield from _long_recordings()
    yield from _sizes()
    yield from _other_commands()
    yield "\n" + FIGURE_HEADER
    yield from _figures()


def _long_recordings() -> Iterator[str]:
    for copies, kind in ((2, "each stored twice"), (1, "all distinct")):
        path, work = (
            inputs.recording(576, 5000, copies=copies),
            f"5,000 frames of 576 px MPEG, {kind}",
        )
        ours = analyze(path, "--no-report")
        script = peer("triage", path, repeats=1).seconds
        yield row(
            f"`analyze --no-report`, {work}", ours, "PyAV, scikit-image, scikit-learn", script
        )
        yield row("The same", ours, "PyAV decoding alone", peer("decode", path).seconds)
        yield row("The same with the report", analyze(path), "without it", ours)


def _sizes() -> Iterator[str]:
    for suffix, script, kind in (
        (".mpeg", "decode", "8-bit MPEG"),
        (".tif", "read", "16-bit TIFF"),
    ):
        for size, n_frames in _SIZES + [(576, 10_000)] * (suffix == ".mpeg"):
            path = inputs.recording(size, n_frames, suffix, copies=min(2, n_frames))
            work = f"`analyze --no-report`, {n_frames:,} of {size} px, {kind}"
            yield row(
                work, analyze(path, "--no-report"), "reading alone", peer(script, path).seconds
            )


def _other_commands() -> Iterator[str]:
    path, raw = inputs.recording(576, 300), inputs.FOLDER / "raw"
    floor, cohort = peer("decode", path).seconds, inputs.cohort()
    analyze(path)
    commands = {
        "`info`": ("info", path),
        "`export` to TIFF": (
            "export",
            path,
            "--results",
            OUT / "results" / path.stem,
            "-o",
            OUT / "e.tif",
            "--force",
        ),
        "`features`, LBP": (
            "features",
            path,
            "--descriptor",
            "lbp",
            "-o",
            OUT / "f.csv",
            "--force",
        ),
    }
    for name, command in commands.items():
        yield row(f"{name}, 300 of 576 px", endosift(*command).seconds, "reading alone", floor)
    floor = cost(sys.executable, "-c", "import av, cv2, numba, sklearn.linear_model").seconds
    for verb in ("train", "evaluate"):
        for task in ("triage", "tissue"):
            method = ("--method", "default")
            ours = endosift(
                verb, task, cohort / f"{task}.csv", *method, "-o", OUT / f"{verb}-{task}", "--force"
            )
            yield row(
                f"`{verb} {task}`, 8 recordings of 120 frames",
                ours.seconds,
                "its imports alone",
                floor,
            )
    ours = endosift(
        "simulate",
        "-o",
        raw,
        "--raw",
        "--size",
        1024,
        "--patients",
        1,
        "--frames",
        300,
        "--force",
        repeats=1,
    )
    path = raw / "recordings" / "patient-01.tif"
    floor, bundle = peer("read", path).seconds, ("--bundle", OUT / "bundle")
    yield row("`simulate`, 300 raw frames of 1,024 px", ours.seconds, "reading alone", floor)
    commands = {
        "`calibrate`, with its picture": ("calibrate", raw / "flat.tif", "-o", bundle[1]),
        "`reconstruct` those": ("reconstruct", path, *bundle, "-o", OUT / "grid.tif"),
        "`analyze --no-report` those": ("analyze", path, *bundle, "-o", OUT / "raw", "--no-report"),
    }
    for name, command in commands.items():
        yield row(name, endosift(*command, "--force").seconds, "reading alone", floor)


def _figures() -> Iterator[str]:
    path = inputs.recording(576, 5000)
    for method in ("default", "lsc"):
        seconds = analyze(path, "--no-report", "--tissue-model", inputs.tissue_model(method))
        yield figure_row(
            f"`analyze` with `{method}` tissue, 576 px", 2500 / seconds, "distinct frames/s"
        )
    yield from _deep()
    yield figure_row("`--help`", endosift("--help").seconds, "s")
    colon = Path(os.environ.get("ENDOSIFT_DATA", ""), "colon", "colon.mpeg")
    clip, name = (
        (colon, "the real colon clip")
        if colon.exists()
        else (inputs.recording(576, 260), "260 frames")
    )
    yield figure_row(f"`analyze` of {name}, with the report", analyze(clip), "s")
    with tempfile.TemporaryDirectory() as cache:
        seconds = analyze(
            clip, "--tissue-model", inputs.tissue_model(), repeats=1, NUMBA_CACHE_DIR=cache
        )
    yield figure_row("The same with a tissue model and nothing compiled yet", seconds, "s")
    with tempfile.TemporaryDirectory() as cache:
        seconds = endosift("demo", "-o", OUT / "demo", repeats=1, NUMBA_CACHE_DIR=cache).seconds
    yield figure_row("`demo`, with nothing compiled yet", seconds, "s")


def _deep() -> Iterator[str]:
    options = (
        "--tissue-model",
        inputs.tissue_model("deep"),
        "--no-report",
        "--no-triage",
        "--force",
    )
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), "2")
    start_up, whole = (
        endosift(
            "analyze", inputs.recording(576, n), "-o", OUT / "deep", *options, repeats=1, **threads
        ).seconds
        for n in (2, 2000)
    )
    work = "`analyze` with `deep` tissue on two cores, once started"
    yield figure_row(work, 999 / (whole - start_up), "distinct frames/s")
    yield figure_row("Its start-up", start_up, "s")
