"""The delay of `live` beyond one distinct frame, at 576x576 with triage and a tissue model.

It simulates an MPEG export, trains the default tissue model on other simulated patients, and
replays the export in real time while it writes the tables and the report, and while another
process polls the page as a browser would. A frame's figure runs from the moment that the next
distinct frame is due until the frame's JSON line is written.

    python benchmarks/live_latency.py [--frames N] [--no-page] [--tissue-model FILE]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from endosift.cli import main as endosift
from endosift.live.opening import open_source
from endosift.live.settings import LiveSettings
from endosift.models.loading import as_tissue_model, as_triage_model
from endosift.pipeline.recordings import Analysis
from endosift.simulate.cohort import simulate_cohort, simulate_recording
from endosift.simulate.settings import Simulation
from endosift.web.live import serve_live
from endosift.workflows.live import LiveOutputs, run_live

SIZE = 576
POLLER = """
import http.client, json, sys, time
connection, after, shown = http.client.HTTPConnection(sys.argv[1].split("/")[2]), -1, -1
while True:
    connection.request("GET", f"/{sys.argv[1].split('/')[3]}/state?after={after}&shown={shown}")
    state = json.load(connection.getresponse())
    if state["status"] == "ended":
        break
    after = state["history"][-1][0] if state["history"] else after
    shown = state["verdict"]["frame"] if state["verdict"] else -1
    time.sleep(0.04)
"""


def trained_model(folder: Path) -> Path:
    simulate_cohort(folder / "cohort", Simulation(n_patients=4, n_frames=20, size=SIZE, seed=1))
    table, model = folder / "cohort" / "tissue.csv", folder / "tissue.model"
    endosift(["train", "tissue", str(table), "-o", str(model), "-j", "1"], standalone_mode=False)
    return model


def replay(clip: Path, model: Path, page: bool) -> list[tuple[float, float, bool, str]]:
    """For each distinct frame: when it was due and written, if start-up was over, its quality."""
    analysis, frames = Analysis(as_tissue_model(model), as_triage_model("builtin")), []
    source = open_source(str(clip), analysis.read_options.settings, LiveSettings())
    with ExitStack() as stack, (clip.parent / "lines.json").open("w") as lines:

        def sink(deliveries):
            for each in deliveries:
                print(json.dumps(each.result.row()), file=lines, flush=True)
                if each.result.repeat_of is None:
                    started = each.work is not None
                    frames.append((each.arrived, perf_counter(), started, each.result.quality))

        def note(message):
            print(message, file=sys.stderr)
            if message.startswith("Live page"):
                poller = subprocess.Popen([sys.executable, "-c", POLLER, message.split()[-1]])
                stack.enter_context(poller)

        outputs = LiveOutputs(output=clip.parent / "results")
        run_live(
            source, analysis, LiveSettings(), outputs,
            sink=sink, note=note, should_stop=lambda: False, page=serve_live if page else None,
        )  # fmt: skip
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=600, help="distinct frames, 12 a second")
    parser.add_argument("--no-page", action="store_true")
    parser.add_argument("--tissue-model", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["ENDOSIFT_HOME"] = name
        clip = Path(name, "clip.mpeg")
        simulate_recording(clip, Simulation(n_frames=options.frames, size=SIZE))
        model = options.tissue_model or trained_model(Path(name))
        frames = replay(clip, model, not options.no_page)
    due, written, started, qualities = map(np.array, zip(*frames, strict=True))
    first = int(started.argmax())
    beyond = 1000 * (written[first:-1] - due[first + 1 :])
    median, high = np.percentile(beyond, [50, 99])
    print(
        f"First verdict after {written[0] - due[0]:.2f} s; in step after {first} distinct frames."
    )
    print(f"{len(beyond)} distinct frames measured, {np.sum(qualities == 'dropped')} dropped.")
    print(
        f"Delay beyond one distinct frame: median {median:.1f} ms, 99th percentile {high:.1f} ms, "
        f"longest {beyond.max():.1f} ms."
    )


if __name__ == "__main__":
    main()
