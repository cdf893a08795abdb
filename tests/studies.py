"""Small studies, and the app on them."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from threading import Event

import cv2
from commands import read_rows
from serving import request

import endosift
from endosift.web.app import serve_app


def copy_of(cohort, folder, n_patients=6):
    """A folder with the cohort's first recordings. Returns each one's patient and true tissue."""
    folder.mkdir(parents=True)
    rows = {row["path"]: row for row in read_rows(cohort / "tissue.csv")}
    for path in sorted(rows)[:n_patients]:
        shutil.copy(cohort / path, folder)
    return {p.name: rows[f"recordings/{p.name}"] for p in sorted(folder.iterdir())}


def add_stills(cohort, folder, numbers=range(6)):
    """Unrelated images, one from each of the cohort's patients."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        path = cohort / "recordings" / f"patient-0{number + 1}.mpeg"
        frame = next(endosift.frames(path)).result.frame
        cv2.imwrite(folder / f"image{number}.png", endosift.open(path).frame(frame).pixels)


@contextmanager
def running_app(folder):
    """Yield the address of a study's pages, served from this process."""
    with serve_app(folder, 0, Event()) as address:
        yield study_address(address)


@contextmanager
def app_process(folder, port=0):
    """Yield `endosift app` as a process of its own, and the address that it printed."""
    command = [sys.executable, "-m", "endosift", "app", folder, "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def study_address(address):
    return address + request(address)[1]["Location"].removesuffix("recordings")


def ask(address, path, body=None):
    """The JSON answer to a request that must succeed."""
    status, _, content = request(address, path, body)
    assert status == 200, content
    return json.loads(content)
