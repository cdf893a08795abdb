"""The documentation's examples, run as a reader would run them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from commands import fail, read_json, succeed
from sample_files import write_mkt

import endosift
from endosift.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("endosift ")]


@pytest.fixture(scope="module")
def desk(tmp_path_factory, cohort, tissue_model):
    """A folder with the files that the examples name."""
    folder = tmp_path_factory.mktemp("desk") / "files"
    succeed("simulate", "-o", folder, "--raw", "--patients", 1, "--frames", 4)
    shutil.copy(folder / "recordings" / "patient-01.tif", folder / "raw.tif")
    shutil.copy(tissue_model, folder / "tissue.model")
    with endosift.open(cohort / "recordings" / "patient-01.mpeg") as recording:
        write_mkt(folder / "clip.mkt", np.array([frame.pixels for frame in recording][::2]))
    return folder


def test_the_tutorial_ends_in_a_validated_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in commands(ROOT / "docs" / "tutorial.md"):
        succeed(*command)
    assert read_json(tmp_path / "validation" / "metrics.json")["default"]["accuracy"] > 0.8


def test_the_guide_to_raw_bundles(desk, monkeypatch):
    monkeypatch.chdir(desk)
    for command in commands(ROOT / "docs" / "raw-bundles.md")[:3]:
        succeed(*command)
    assert read_json(desk / "results" / "raw" / "summary.json")["n_frames"] == 4


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_every_command_parses(page):
    for arguments in commands(page):
        command = main
        while isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        assert command.make_context(command.name, arguments).args == []


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, desk, monkeypatch):
    monkeypatch.chdir(desk)
    with endosift.open("clip.mkt") as recording:
        camera = [(frame.pixels, frame.time) for frame in recording]
    names = {"camera": camera, "image": camera[0][0], "mask": camera[0][0] > 0}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 4


def test_the_demo_names_its_report_and_keeps_out_of_other_folders(tmp_path):
    report = Path(succeed("demo", "-o", tmp_path / "demo").removeprefix("Report: ").strip())
    summary = read_json(report.with_name("summary.json"))
    assert report.exists()
    assert min(summary["counts"].values()) > 0
    assert "holds other files" in fail("demo", "-o", tmp_path)


@pytest.mark.extras
def test_the_site_builds(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True
    )
    assert "--tissue-model" in (tmp_path / "cli" / "index.html").read_text(encoding="utf-8")
