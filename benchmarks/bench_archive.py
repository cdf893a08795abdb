"""What a large archive costs beyond its frames: 10,000 stills, and 1,000 recordings' results."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import inputs
import numpy as np
from processes import FIGURE_HEADER, endosift, figure_row

OUT = inputs.FOLDER / "out"


def lines() -> Iterator[str]:
    yield FIGURE_HEADER
    command = (
        "analyze",
        inputs.stills(),
        "--stills",
        "-o",
        OUT / "stills",
        "--no-report",
        "--jobs",
        1,
    )
    first, again = endosift(*command, "--force", repeats=1), endosift(*command)
    yield figure_row("`analyze --stills`, 10,000 PNG files of 260 px", first.seconds, "s")
    yield figure_row("The same again, with nothing to do", again.seconds, "s")
    archive, results = _archive(), OUT / "archive"
    shutil.rmtree(results, ignore_errors=True)
    command = ("analyze", archive, "-o", results)
    work = "`analyze` with reports, 1,000 recordings of 5 frames"
    yield figure_row(work, endosift(*command, repeats=1).seconds, "s")
    yield figure_row("The same again, with nothing to do", endosift(*command).seconds, "s")
    one = endosift("analyze", archive / "p0" / "clip0.npy", "-o", results, "--force")
    yield figure_row("One recording into that folder", one.seconds, "s")
    whole = endosift("export", archive, "--results", results, "-o", OUT / "clean", "--force")
    yield figure_row("`export` of all 1,000", whole.seconds, "s")


def _archive() -> Path:
    """Four recordings for each of 250 patients, no two of the same content."""
    folder, film = inputs.FOLDER / "archive", inputs.distinct_frames(260)
    if not (folder / "p249" / "clip3.npy").exists():
        for patient, clip in np.ndindex(250, 4):
            (folder / f"p{patient}").mkdir(parents=True, exist_ok=True)
            np.save(folder / f"p{patient}" / f"clip{clip}.npy", film[patient :: clip + 1][:5])
    return folder
