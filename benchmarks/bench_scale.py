"""How time and memory grow with cores, with a recording's length, and with a training set."""

from collections.abc import Iterator

import inputs
from processes import LIMIT_HEADER, endosift, limit_row

from endosift.io.tables import write_table

OUT = inputs.FOLDER / "out"


def lines() -> Iterator[str]:
    yield LIMIT_HEADER
    cohort = [inputs.recording(576, 3000, copies=1, patient=patient) for patient in range(10)]
    one, two = (
        endosift("analyze", *cohort, "-o", OUT / "cohort", "--force", "--jobs", jobs, repeats=1)
        for jobs in (1, 2)
    )
    yield limit_row(
        "`analyze`, 10 recordings of 3,000 frames: two cores against one",
        one.seconds / two.seconds,
        "times",
        1.7,
        True,
    )
    short, long = (
        endosift("analyze", path, "-o", OUT / "length", "--force", repeats=1, memory=True)
        for path in (cohort[0], inputs.recording(576, 30_000, copies=1))
    )
    yield limit_row(
        "`analyze` with the report, 30,000 distinct frames: memory", long.megabytes, "MB", 400
    )
    yield limit_row("Its time against 3,000 frames", long.seconds / short.seconds, "times", 12)
    rows = [{"path": path, "label": "ab"[n % 2], "patient": n} for n, path in enumerate(cohort)]
    write_table(OUT / "labels.csv", list(rows[0]), rows)
    for method, limit in (("lsc", 300), ("default", None)):
        command = (
            "train",
            "tissue",
            OUT / "labels.csv",
            "--method",
            method,
            "-o",
            OUT / "big.model",
        )
        cost = endosift(*command, "--force", "--jobs", 2, repeats=1, memory=True)
        yield limit_row(
            f"`train tissue --method {method}`, 30,000 frames of 576 px, two cores",
            cost.seconds,
            "s",
            limit,
        )
        yield limit_row(
            "Its memory, over all processes",
            cost.megabytes / 1000,
            "GB",
            2,
        )
