"""The app's server, asked as its pages ask: training again, and a study of 1,000 recordings."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event
from unittest.mock import patch
from urllib.request import urlopen

import inputs
import numpy as np
import tifffile
from processes import FIGURE_HEADER, figure_row

from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation
from endosift.web.app import serve_app
from endosift.workflows.study.study import STUDY_FOLDER

_CHANGES = count()


class Client:
    """Asks about one study."""

    def __init__(self, address: str) -> None:
        self._address = urlopen(address).url.removesuffix("recordings")

    def ask(self, path: str, body: object = None) -> bytes:
        with urlopen(
            self._address + path, (body is not None and json.dumps(body).encode()) or None
        ) as answer:
            return answer.read()

    def seconds(self, path: str, body: object = None) -> float:
        start = time.perf_counter()
        self.ask(path, body)
        return time.perf_counter() - start

    def recordings(self) -> list[dict]:
        return json.loads(self.ask("recordings/list"))["recordings"]

    def change(self, kind: str, **content: object) -> float:
        changes = [{"id": str(next(_CHANGES)), "kind": kind, **content}]
        return self.seconds("changes", {"changes": changes})

    def label(self, key: str, runs: list[tuple[int, int, str]]) -> float:
        return self.change("labels", recording=key, edit={"runs": runs})

    def job(self, path: str) -> float:
        start, number = time.perf_counter(), str(json.loads(self.ask(path, {}))["job"])
        while number not in (status := json.loads(self.ask("status")))["ended"]:
            time.sleep(0.05)
        assert status["ended"][number], status["job"]
        return time.perf_counter() - start

    def wait(self) -> None:
        while json.loads(self.ask("status"))["job"]:
            time.sleep(0.05)


@contextmanager
def fresh_study(folder: Path) -> Iterator[Client]:
    shutil.rmtree(folder / STUDY_FOLDER, ignore_errors=True)
    with serve_app(folder, 0, Event()) as address:
        yield Client(address)


def lines() -> Iterator[str]:
    yield FIGURE_HEADER
    yield from _training()
    yield from _many_recordings()


def _training() -> Iterator[str]:
    folder = inputs.FOLDER / "study-of-2000-frames"
    settings = Simulation(n_patients=20, n_frames=100, noise_share=0, motion_share=0, seed=4)
    if not folder.exists():
        simulate_cohort(folder, settings)
    with (
        TemporaryDirectory() as home,
        patch.dict(os.environ, ENDOSIFT_HOME=home, ENDOSIFT_CACHE_MB="2000"),
        fresh_study(folder) as client,
    ):
        keys = [row["key"] for row in client.recordings()]
        tissues = dict(zip(keys, settings.tissues * 10, strict=True))
        client.change("details", details={key: {"patient": key} for key in keys})
        # Each frame is stored twice.
        rounds = {
            "Train on 1,750 frames of 20 patients": dict.fromkeys(keys, 179) | {keys[0]: 79},
            "Again, with no frame newly labelled": {},
            "Again, with 50 more frames of one recording": {keys[0]: 179},
            "Again, with 10 more frames of each recording": dict.fromkeys(keys, 199),
        }
        for work, last_frames in rounds.items():
            client.ask("cancel", {})
            client.wait()
            for key, last in last_frames.items():
                client.label(key, [(0, last, tissues[key])])
            yield figure_row(work, client.job("train") + client.seconds("train/parts"), "s")
        start = time.perf_counter()
        client.wait()
        yield figure_row("Then renew all 2,000 verdicts", time.perf_counter() - start, "s")


def _many_recordings() -> Iterator[str]:
    folder = inputs.FOLDER / "study-of-1000-recordings"
    if not folder.exists():
        folder.mkdir(parents=True)
        film = np.array(list(islice(inputs.distinct_frames(128), 100)))
        for number in range(1000):
            frames = np.roll(film, number, axis=0)[:20]
            tifffile.imwrite(folder / f"clip{number}.tif", frames, metadata={"number": number})
    with fresh_study(folder) as client:
        yield figure_row(
            "1,000 recordings: find and list them", client.seconds("recordings/list"), "s"
        )
        keys = [row["key"] for row in client.recordings()]
        client.job("analyze")
        runs = [(frame, frame, ("a", "b")[frame % 2]) for frame in range(20)]
        table = "".join(
            f"../clip{n}.tif,{label},{a},{b}\n" for n in range(1000) for a, b, label in runs
        )
        (folder / STUDY_FOLDER / "labels.csv").write_text(
            f"path,label,first_frame,last_frame\n{table}"
        )
        digest = json.loads((folder / STUDY_FOLDER / "results/clip0/summary.json").read_bytes())[
            "input_digest"
        ]
        picture = f"picture?recording={keys[0]}&digest={digest}&frame="
        work = {
            "list them again, analysed and with 20,000 rows of labels": lambda n: client.seconds(
                "recordings/list"
            ),
            "open one for review": lambda n: client.seconds(f"review?recording={keys[n]}"),
            "send a frame": lambda n: client.seconds(f"{picture}{n}"),
            "save a label": lambda n: client.label(keys[n], [(0, 0, "noise")]),
            "save a patient code": lambda n: client.change(
                "details", details={keys[n]: {"patient": "p"}}
            ),
        }
        for name, timed in work.items():
            yield figure_row(f"1,000 recordings: {name}", 1000 * median(map(timed, range(5))), "ms")
