"""How time and memory grow with cores, with a recording's length, and with a training set."""

from collections.abc import Iterator

import inputs
from processes import FIGURE_HEADER, endosift, figure_row

OUT = inputs.FOLDER / "out"


def lines() -> Iterator[str]:
    yield FIGURE_HEADER
    cohort = [inputs.recording(576, 3000, copies=1, patient=patient) for patient in range(10)]
    one, two = (
        endosift("analyze", *cohort, "-o", OUT / "cohort", "--force", "--jobs", jobs, repeats=1)
        for jobs in (1, 2)
    )
    yield figure_row(
        "`analyze`, 10 recordings of 3,000 frames: two cores against one",
        one.seconds / two.seconds,
        "times",
    )
    short, long = (
        endosift("analyze", path, "-o", OUT / "length", "--force", repeats=1, memory=True)
        for path in (cohort[0], inputs.recording(576, 30_000, copies=1))
    )
    yield figure_row(
        "`analyze` with the report, 30,000 distinct frames: memory", long.megabytes, "MB"
    )
    yield figure_row("Its time against 3,000 frames", long.seconds / short.seconds, "times")
    for method in ("lsc", "default"):
        command = (
            "train",
            "tissue",
            inputs.long_labels(),
            "--method",
            method,
            "-o",
            OUT / "big.model",
        )
        cost = endosift(*command, "--force", "--jobs", 2, repeats=1, memory=True)
        yield figure_row(
            f"`train tissue --method {method}`, 30,000 frames of 576 px, two cores",
            cost.seconds,
            "s",
        )
        yield figure_row("Its memory, over all processes", cost.megabytes / 1000, "GB")
