"""Mosaics beside PyFibreBundle's: the path, the fine detail, the time, and long recordings."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import inputs
import numpy as np
import pybundle
from harness import Case
from processes import FIGURE_HEADER, figure_row
from processes import endosift as command

import endosift
from endosift.io.atomic import atomic_file
from endosift.simulate.export import export_recording
from endosift.simulate.settings import Simulation
from endosift.simulate.sweeps import PATHS, Sweep

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sweeps import detail_correlation, path_error

# Other tissues, or other paths over them, and other seeds than those that guided the design.
TISSUES = ("elastin", "stroma", "epithelium", "crypts", "nuclei", "vessels", "whorls", "elongated")
FIRST_SEED = 400
KNOWN_FIELD = endosift.Settings(field="149.5,149.5,297")


def cases() -> Iterator[Case]:
    frames = list(Sweep.over("crypts", "eight", size=576, seed=FIRST_SEED).frames())
    yield Case(
        "150 simulated frames of 576 px: triaged, placed and blended",
        lambda: endosift.mosaic(frames),
        "PyFibreBundle",
        lambda: theirs(frames),
    )


def lines() -> Iterator[str]:
    for reach in (0.85, 1.7):
        yield from accuracy(reach)
    yield from growth()


def theirs(frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """PyFibreBundle's mosaic at its defaults, and each frame's centre in it as x + iy."""
    mosaic, centres = pybundle.Mosaic(8 * len(frames[0])), []
    for frame in frames:
        mosaic.add(frame)
        # Its X counts rows, and it measures from the corner of a pixel.
        centres.append(complex(mosaic.currentY - 0.5, mosaic.currentX - 0.5))
    return mosaic.get_mosaic(), np.array(centres)


def accuracy(reach: float) -> Iterator[str]:
    yield f"\n| 150 simulated frames of 300 px, {2 * reach:g} fields across | Error of the path, px | PyFibreBundle's | Fine detail | PyFibreBundle's |\n|---|--:|--:|--:|--:|"  # noqa: E501
    rows = []
    for seed, (tissue, path) in enumerate(zip(TISSUES, cycle(PATHS)), FIRST_SEED):
        truth = Sweep.over(tissue, path, reach=reach, seed=seed)
        frames = list(truth.frames())
        mosaics = endosift.mosaic(frames, triage_model=None, settings=KNOWN_FIELD)
        ours = max(mosaics, key=lambda mosaic: len(mosaic.frames))
        placed = replace(truth, path=truth.path[ours.frames])
        found = [(ours.image, ours.positions @ (1, 1j), placed), (*theirs(frames), truth)]
        errors = [path_error(centres, known.path) for _, centres, known in found]
        rows.append([*errors, *(detail_correlation(*each) for each in found)])
        yield _accuracy_row(f"{tissue}, {path}: {len(ours.frames)} frames joined", rows[-1])
    yield _accuracy_row("Mean", np.mean(rows, axis=0))


def _accuracy_row(name: str, values: list[float]) -> str:
    return "| {} | {:.1f} | {:.1f} | {:.3f} | {:.3f} |".format(name, *values)


def growth() -> Iterator[str]:
    yield f"\n{FIGURE_HEADER}"
    output = inputs.FOLDER / "out" / "mosaics"
    short, long = (
        command("mosaic", _long_sweep(n), "-o", output, "--force", repeats=1, memory=True)
        for n in (1_000, 10_000)
    )
    yield figure_row("`mosaic`, one sweep of 10,000 frames of 576 px", long.seconds, "s")
    yield figure_row("Its time against 1,000 frames", long.seconds / short.seconds, "times")
    yield figure_row("Its memory", long.megabytes, "MB")


def _long_sweep(n_frames: int, size: int = 576) -> Path:
    """An outward spiral at a thirtieth of a field a frame, whose turns overlap by half."""
    path = inputs.FOLDER / f"sweep-{size}-{n_frames}.mp4"
    if not path.exists():
        angles = np.sqrt(np.arange(30, n_frames + 30) * 4 * np.pi / 15)
        centres = size * angles / (4 * np.pi) * np.exp(1j * angles)
        scene = Sweep.over("nuclei", "eight", size=size, reach=np.abs(centres).max() / size).scene
        sweep = Sweep(scene, centres + len(scene) * (0.5 + 0.5j), size)
        with atomic_file(path) as partial:
            export_recording(
                partial, sweep.frames(), Simulation(size=size, format="mp4", repeats=1)
            )
    return path
