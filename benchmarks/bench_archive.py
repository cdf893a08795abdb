"""What a large archive costs beyond its frames: 10,000 stills, and 1,000 recordings' results."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import inputs
import numpy as np
from processes import LIMIT_HEADER, endosift, limit_row

OUT = inputs.FOLDER / "out"


def lines() -> Iterator[str]:
    yield LIMIT_HEADER
    command = ("analyze", _stills(), "--stills", "-o", OUT / "stills", "--no-report", "--jobs", 1)
    first, again = endosift(*command, "--force", repeats=1), endosift(*command)
    yield limit_row("`analyze --stills`, 10,000 PNG files of 260 px", first.seconds, "s", None)
    yield limit_row("The same again, with nothing to do", again.seconds, "s", None)
    archive, results = _archive(), OUT / "archive"
    shutil.rmtree(results, ignore_errors=True)
    command = ("analyze", archive, "-o", results)
    work = "`analyze` with reports, 1,000 recordings of 5 frames"
    yield limit_row(work, endosift(*command, repeats=1).seconds, "s", None)
    yield limit_row("The same again, with nothing to do", endosift(*command).seconds, "s", None)
    one = endosift("analyze", archive / "p0" / "clip0.npy", "-o", results, "--force")
    yield limit_row("One recording into that folder", one.seconds, "s", None)
    whole = endosift("export", archive, "--results", results, "-o", OUT / "clean", "--force")
    yield limit_row("`export` of all 1,000", whole.seconds, "s", None)


def _stills() -> Path:
    folder, film = inputs.FOLDER / "10000-stills", inputs.distinct_frames(260)
    if not (folder / "im_9999.png").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(10_000):
            cv2.imwrite(str(folder / f"im_{number}.png"), film[number * 37 % len(film)])
    return folder


def _archive() -> Path:
    """Four recordings for each of 250 patients, no two of the same content."""
    folder, film = inputs.FOLDER / "archive", inputs.distinct_frames(260)
    if not (folder / "p249" / "clip3.npy").exists():
        for patient, clip in np.ndindex(250, 4):
            (folder / f"p{patient}").mkdir(parents=True, exist_ok=True)
            np.save(folder / f"p{patient}" / f"clip{clip}.npy", film[patient :: clip + 1][:5])
    return folder
