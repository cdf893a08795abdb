"""The documentation's examples, run as a reader would run them."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import click
import numpy as np
import pytest
from commands import fail, read_json, succeed
from sample_files import write_mkt

import endosift
from endosift.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WHAT_EXAMPLES_GIVE = {
    "api.md": "ready[-1].tissue == results[-1].tissue and len(table) == len(camera)"
    " and accuracy > 0.7 and number == kept[-1] and pixels.shape == mask.shape",
    "cohorts.md": "len(cohort.outcomes) - len(cohort.failed) == len(done.counts) >= 6",
    "descriptors.md": "(texture.shape, vector.shape) == ((26,), (256,))"
    " and codes.shape == (len(descriptors), 256)",
    "formats.md": "last.index == len(camera) - 1",
    "live.md": "last_results[-1].frame == len(camera) - 1",
    "mosaics.md": "image[round(y), round(x)] > 0 and tissue in largest.tissue.classes",
    "raw-bundles.md": "(image.shape, histogram.shape) == ((512, 512), (10,))",
    "simulator.md": "truth.tissue in ('crypts', None)",
}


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
    shutil.copy(cohort / "tissue.csv", folder / "labels.csv")
    shutil.copytree(cohort / "recordings", folder / "recordings", dirs_exist_ok=True)
    shutil.copy(tissue_model, folder / "tissue.model")
    with endosift.open(cohort / "recordings" / "patient-01.mpeg") as recording:
        write_mkt(folder / "clip.mkt", np.array([frame.pixels for frame in recording][::2]))
    return folder


def test_the_tutorial_ends_in_a_validated_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in commands(ROOT / "docs" / "tutorial.md"):
        succeed(*command)
    metrics = read_json(tmp_path / "validation" / "metrics.json")["default"]
    assert metrics["recordings"]["accuracy"] == 1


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
    assert eval(WHAT_EXAMPLES_GIVE[page.name], names)


def reference():
    """Each name on the reference page, and each member that it lists."""
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name, members in re.findall(r"^::: (\S+)(?:\n +options: {members: \[(.*)\]})?", text, re.M):
        yield name
        yield from (f"{name}.{member}" for member in members.split(", ") if member)


def test_the_reference_lists_every_public_name():
    packages = (endosift, endosift.features, endosift.coding)
    public = {f"{package.__name__}.{name}" for package in packages for name in package.__all__}
    assert public - set(reference()) == {
        "endosift.__version__",
        "endosift.coding",
        "endosift.features",
    }


@pytest.mark.parametrize("name", list(reference()))
def test_a_public_function_documents_its_parameters_and_result(name):
    documented = resolve_name(name)
    text = inspect.getdoc(documented)
    assert text
    if inspect.isfunction(documented) or inspect.ismethod(documented):
        signature = inspect.signature(documented)
        listed = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", text, re.M | re.S)
        entries = re.findall(r"^(\w[\w, ]*?)(?: :|$)", listed[1] if listed else "", re.M)
        assert re.findall(r"\w+", " ".join(entries)) == [
            p for p in signature.parameters if p != "self"
        ]
        returns = signature.return_annotation not in (None, "None")
        assert returns == bool(re.search(r"^(Returns|Yields)\n-+", text, re.M))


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
    assert "Judge every frame" in (tmp_path / "reference" / "index.html").read_text("utf-8")
    assert "--tissue-model" in (tmp_path / "cli" / "index.html").read_text(encoding="utf-8")
