"""Simulated recordings and models for the benchmarks, made once and kept in a temporary folder."""

import os
import tempfile
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from endosift.io.atomic import atomic_file
from endosift.io.recording import Frame
from endosift.io.tables import write_table
from endosift.io.writers import write_frames
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.export import export_recording
from endosift.simulate.frames import simulate_frames
from endosift.simulate.settings import Simulation
from endosift.workflows.train import train

FOLDER = Path(tempfile.gettempdir()) / "endosift-benchmarks"
os.environ["ENDOSIFT_HOME"] = str(FOLDER / "home")
# Repeated runs must do the work each time. The rows that time the cache turn it on.
os.environ["ENDOSIFT_CACHE_MB"] = "0"
FILM = Simulation(n_frames=300, noise_share=0.07, motion_share=0.04, seed=2027)


@cache
def distinct_frames(size: int, patient: int = 0) -> list[np.ndarray]:
    return [pixels for pixels, _ in simulate_frames(replace(FILM, size=size), patient)]


def recording(
    size: int, n_frames: int, suffix: str = ".mpeg", copies: int = 2, patient: int = 0
) -> Path:
    """An 8-bit MPEG or a 16-bit TIFF. A long one plays its 300 distinct frames to and fro."""
    copies = copies if suffix == ".mpeg" else 1
    path = FOLDER / f"{size}px-{n_frames}-{copies}-{patient}{suffix}"
    if not path.exists():
        film = distinct_frames(size, patient)
        frames = islice(cycle(film + film[-2:0:-1]), -(-n_frames // copies))
        if suffix == ".tif":
            deep = (Frame(n, None, pixels * np.uint16(16)) for n, pixels in enumerate(frames))
            write_frames(path, deep, fps=12)
        else:
            with atomic_file(path) as partial:
                export_recording(
                    partial, frames, replace(FILM, size=size, repeats=copies, fps=24 / copies)
                )
    return path


def stills() -> Path:
    folder, film = FOLDER / "10000-stills", distinct_frames(260)
    if not (folder / "im_9999.png").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(10_000):
            cv2.imwrite(str(folder / f"im_{number}.png"), film[number * 37 % len(film)])
    return folder


def long_labels() -> Path:
    """Ten recordings of 3,000 distinct frames, in two classes."""
    paths = [recording(576, 3000, copies=1, patient=patient) for patient in range(10)]
    rows = [{"path": path, "label": "ab"[n % 2], "patient": n} for n, path in enumerate(paths)]
    write_table(FOLDER / "long.csv", list(rows[0]), rows)
    return FOLDER / "long.csv"


def cohort() -> Path:
    folder = FOLDER / "cohort"
    if not folder.exists():
        simulate_cohort(folder, Simulation(size=576, seed=1))
    return folder


def tissue_model(method: str = "default") -> Path:
    path = FOLDER / f"{method}.model"
    if not path.exists():
        train(cohort() / "tissue.csv", method).save(path)
    return path
